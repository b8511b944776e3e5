"""Tables for people and JSON for scripts. Users' text is never read as markup or as terminal codes."""

import re
import sys
from collections.abc import Iterable, Sequence

import msgspec

UNWRAPPED = 100_000  # columns, so that grep finds a long name in a pipe


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def complain(message: str) -> None:
    """A mistyped command line is quoted back, so an address in it loses its password here."""
    print(printable(re.sub(r"(://[^:/@\s]*:)\S*(?=@)|(password=)\S+", r"\1\2***", message)), file=sys.stderr)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value).decode())
    # JSON need not escape these control characters, but a terminal may obey them.
    print(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with > has its column aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*[Text(printable(cell)) for cell in row])
    Console(width=None if sys.stdout.isatty() else UNWRAPPED).print(table)
