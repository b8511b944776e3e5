"""Draw Leafwork beside its peers, from the results that `python -m bench --json` gave."""

import argparse
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.results import Comparison, Results
from bench.tables import rounded

CHART = Path(__file__).parent.parent / "docs" / "images" / "benchmarks.svg"
COLUMNS = 2
INCHES_A_ROW = 0.235

# The background is transparent, so each colour has to show on white and on near-black.
OURS, THEIRS, TEXT = "#2f9e5f", "#8b949e80", "#747d88"
STYLE = {
    "font.size": 9.5,
    "text.color": TEXT,
    "ytick.labelcolor": TEXT,
    "svg.hashsalt": "leafwork",  # the same results give the same file
}


def draw_panel(axes: Axes, comparison: Comparison, slots: int) -> None:
    """Each panel has a scale of its own, from zero."""
    lines = comparison.lines
    medians = [line.median for line in lines]
    colours = [OURS if line.name == "Leafwork" else THEIRS for line in lines]
    bars = axes.barh([line.name for line in lines], medians, height=0.7, color=colours)
    axes.bar_label(bars, [f"{rounded(median)} {comparison.unit}" for median in medians], padding=4)
    note = "" if comparison.higher_is_better else " (less is better)"
    axes.set_title(comparison.title + note, loc="left", x=-0.6, fontsize=10, fontweight="bold", pad=4)
    axes.set(xlim=(0, 1.45 * max(medians)), ylim=(slots - 0.5, -0.5), xticks=[], frame_on=False)
    axes.tick_params(length=0)


def draw(comparisons: list[Comparison]) -> Figure:
    rows = [comparisons[first : first + COLUMNS] for first in range(0, len(comparisons), COLUMNS)]
    slots = [max(len(comparison.lines) for comparison in row) for row in rows]
    # Two more rows for each title, so that all bars are equally thick.
    total = sum(slots) + 2 * len(rows)
    figure, top = Figure(figsize=(5 * COLUMNS, INCHES_A_ROW * total)), total
    for row, height in zip(rows, slots, strict=True):
        top -= height + 2
        for column, comparison in enumerate(row):
            box = (column + 0.38) / COLUMNS, (top + 0.5) / total, 0.6 / COLUMNS, height / total
            draw_panel(figure.add_axes(box), comparison, height)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("file", type=Path, metavar="JSON")
    parser.add_argument("-o", "--output", type=Path, default=CHART, help="(docs/images/benchmarks.svg)")
    options = parser.parse_args()
    found = Results.read(options.file).comparisons
    comparisons = [each for each in found if each.group == "peers" and len(each.lines) > 1]
    if not comparisons or not all(line.median for each in comparisons for line in each.lines):
        parser.error("the chart needs a run of the group `peers`, with the peers, in which nothing failed")
    # Tall panels go beside tall ones, which leaves few gaps.
    comparisons.sort(key=lambda each: (len(each.lines) < 3, not each.higher_is_better))
    with rc_context(STYLE):
        draw(comparisons).savefig(options.output, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
