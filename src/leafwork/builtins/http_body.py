"""Reads the body of the REST connector's response, in bounded memory."""

import codecs
import gzip
import io
import zlib

import httpx

from leafwork.errors import Permanent
from leafwork.jobs.bounds import MAX_VALUE_BYTES

# httpx would unpack each chunk as a whole, however large it becomes. These two can be stopped at the limit.
ACCEPT_ENCODING = "gzip, deflate"
MAX_ENCODINGS = 3
_OTHER_ENCODINGS = {"br", "zstd", "compress"}

# UTF-32's marks come first, since one of them starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}


async def read_text(response: httpx.Response) -> str:
    received = bytearray()
    async for chunk in response.aiter_raw():
        received += chunk
        _check_length(received)
    content = bytes(received)
    names = [name.lower() for name in response.headers.get_list("Content-Encoding", split_commas=True)]
    if content and (len(names) > MAX_ENCODINGS or _OTHER_ENCODINGS.intersection(names)):
        raise Permanent(
            f"the response is encoded as {', '.join(names):.80}, and the connector reads only gzip and "
            f"deflate, {MAX_ENCODINGS} times over at most. Leave the Accept-Encoding header to it."
        )
    for name in reversed(names if content else ()):
        _check_length(content := _decompressed(content, name))
    marked = (name for name, marks in _BYTE_ORDER_MARKS.items() if content.startswith(marks))
    return content.decode(next(marked, response.encoding or "utf-8"), "replace")


def _check_length(content: bytes | bytearray) -> None:
    if len(content) > MAX_VALUE_BYTES:
        raise Permanent(f"the response is past the limit of {MAX_VALUE_BYTES >> 20} MiB.")


def _decompressed(content: bytes, encoding: str) -> bytes:
    """Stops one byte past the limit. Any other name is ignored, since some servers put a charset there."""
    try:
        if encoding in ("gzip", "x-gzip"):
            return gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_VALUE_BYTES + 1)
        if encoding == "deflate":
            try:
                return _inflated(content, zlib.MAX_WBITS)
            except zlib.error:  # some servers leave out zlib's header
                return _inflated(content, -zlib.MAX_WBITS)
    except (zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise httpx.DecodingError(f"its {encoding} data is damaged: {error}") from None
    return content


def _inflated(content: bytes, window_bits: int) -> bytes:
    stream = zlib.decompressobj(window_bits)
    inflated = stream.decompress(content, MAX_VALUE_BYTES + 1)
    if not stream.eof and len(inflated) <= MAX_VALUE_BYTES:
        raise EOFError("it ends too early")
    return inflated
