"""Tables for people and JSON for scripts. Users' text is never read as markup or as terminal codes."""

import logging
import sys
from collections.abc import Iterable, Sequence

import msgspec


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr)


def log_to_stderr() -> None:
    """Unless the app's module has set up logging itself."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if not logging.getLogger("leafwork").level:
        logging.getLogger("leafwork").setLevel(logging.INFO)


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value).decode()))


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
    Console().print(table)
