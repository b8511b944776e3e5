"""Print the results that `--json` gave as Markdown tables."""

import argparse
import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from bench.results import Comparison, Line, Results

Row = dict[str, str]
LEGEND = (
    "A figure is the median of its runs, with the least and the most. A ratio is how many times as fast "
    'Leafwork is or, beside "at most", its figure over the other.'
)


def rounded(value: float) -> str:
    """To three significant digits."""
    places = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{round(value, places):,.{max(places, 0)}f}"


def _figure(line: Line, unit: str) -> str:
    if line.median is None:
        return f"failed: {line.error}"
    spread = f" ({rounded(min(line.values))} to {rounded(max(line.values))})" if line.values[1:] else ""
    return f"{rounded(line.median)} {unit}{spread}"


def _rows(comparison: Comparison) -> Iterator[Row]:
    """A row for each line that is compared with Leafwork's."""
    lines, verdict = comparison.lines, comparison.verdict
    ours = _figure(lines[0], comparison.unit) if lines[0].name == "Leafwork" else ""
    rows = [
        {
            "Beside": line.name,
            "Its figure": _figure(line, comparison.unit),
            "Ratio": f"{line.ratio:.2f}x" if line.ratio else "",
            "Settings": " ".join(f"{knob}={value}" for knob, value in line.settings.items()),
        }
        for line in lines[bool(ours) :]
    ] or [{}]
    rows[0] |= {"Work": comparison.title, "Leafwork": ours}
    if verdict:
        word = {True: "met", False: "**missed**", None: "not judged"}[verdict.met]
        rows[max(verdict.line - 1, 0)]["Target"] = f"{verdict.goal}, {word}"
    yield from rows


def _tables(results: Results, *more: str) -> Iterator[tuple[str, list[list[str]]]]:
    """Each table's name and its cells, headings first. A column that would be empty is left out."""
    for group, comparisons in groupby(results.comparisons, lambda comparison: comparison.group):
        rows = [row for comparison in comparisons for row in _rows(comparison)]
        possible = "Work", "Leafwork", "Beside", "Its figure", "Ratio", "Target", *more
        headings = [heading for heading in possible if any(row.get(heading) for row in rows)]
        yield group, [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    if timeline := results.timeline:
        cells = [[f"{minute:g}", *map(rounded, rest)] for minute, *rest in map(dict.values, timeline)]
        yield "steady flow", [list(timeline[0]), *cells]


def show(results: Results, as_json: bool) -> None:
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(results)).decode())
        return
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 280
    for name, (headings, *rows) in _tables(results, "Settings"):
        table = Table(*headings, title=name, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
        for row in rows:
            table.add_row(*row)
        console.print(table, "")
    if results.comparisons:
        console.print(LEGEND)
    for name, fact in results.environment.items():
        console.print(f"{name:<16}{fact}")


def markdown(results: Results) -> Iterator[str]:
    for name, (headings, *rows) in _tables(results):
        head, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
        yield "\n".join([f"## {name.capitalize()}", "", head, "|---" * len(headings) + "|", *body, ""])
    yield "".join(f"- {name}: {fact}\n" for name, fact in results.environment.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tables", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    for path in parser.parse_args().files:
        print(*markdown(Results.read(path)), sep="\n")


if __name__ == "__main__":
    main()
