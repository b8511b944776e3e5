"""The figures as plain data, and that data as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.contenders import LEAFWORK
from bench.series import Series, belongs
from bench.workloads import Target, Workload

Record = dict[str, Any]


def summarize(workload: Workload, measured: Sequence[Series]) -> Record:
    lines = [series for series in measured if belongs(workload, series.workload.name, series.contender)]
    lines.sort(key=lambda series: series.contender is not LEAFWORK)
    ours = next((series.median for series in lines if series.contender is LEAFWORK), None)
    return {
        "name": workload.name,
        "title": workload.title,
        "jobs": workload.jobs,
        "contenders": [_line(series, ours) for series in lines],
        "target": _verdict(workload.target, lines, ours),
    }


def _line(series: Series, ours: float | None) -> Record:
    is_peer = series.contender is not LEAFWORK
    return {
        "name": series.contender.name,
        "settings": series.settings,
        "rates": series.rates,
        "median": series.median,
        "ratio": ours / series.median if is_peer and ours and series.median else None,
        "error": series.error,
    }


def _verdict(target: Target, lines: Sequence[Series], ours: float | None) -> Record:
    """A target is judged only when Leafwork and every peer that it names were measured."""
    rivals = [(s.median, s.contender.name) for s in lines if s.contender.name in target.peers and s.median]
    judged = {name for _, name in rivals} == set(target.peers)
    ratio = ours / max(rivals)[0] if ours and judged else None
    met = None if ratio is None else ratio >= target.factor
    return {"factor": target.factor, "peers": target.peers, "ratio": ratio, "met": met}


def show(environment: Mapping[str, str], workloads: Sequence[Record], runs: int) -> None:
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 150
    for workload in workloads:
        console.print(f"\n{workload['title']}: {workload['jobs']:,} jobs", style="bold")
        console.print(_table(workload["contenders"]))
        console.print(_target_line(workload["target"]))
    console.print(
        f"\nRates are jobs a second, the median of {runs}. The ratio is Leafwork's rate to the peer's."
    )
    for name, fact in environment.items():
        console.print(f"{name:<16}{fact}")


def _table(lines: Sequence[Record]) -> Table:
    figures = (Column(header, justify="right", no_wrap=True) for header in ("rate", "spread", "ratio"))
    table = Table(
        Column("contender", no_wrap=True), *figures, "settings", box=box.SIMPLE_HEAD, show_edge=False
    )
    for line in lines:
        if line["error"]:
            table.add_row(line["name"], "failed", "", "", line["error"], style="red")
            continue
        table.add_row(
            line["name"],
            f"{line['median']:,.0f}",
            f"{min(line['rates']):,.0f} to {max(line['rates']):,.0f}",
            f"{line['ratio']:.2f}x" if line["ratio"] else "",
            " ".join(f"{knob}={value}" for knob, value in line["settings"].items()) or "defaults",
        )
    return table


def _target_line(target: Record) -> str:
    peers = " and ".join(target["peers"])
    goal = f"Target: {target['factor']:g}x {'the best of ' if len(target['peers']) > 1 else ''}{peers}"
    if target["met"] is None:
        return f"{goal}: not judged"
    return f"{goal}: {'met' if target['met'] else 'MISSED'} ({target['ratio']:.2f}x)"
