"""The figures as plain data: what `--json` prints, and what the tables and the chart are made from."""

import statistics
from pathlib import Path
from typing import Any

import msgspec


class Line(msgspec.Struct):
    name: str
    values: list[float]
    """One for each run."""
    settings: dict[str, Any] = {}
    error: str | None = None
    ratio: float | None = None

    @property
    def median(self) -> float | None:
        """None if any run failed: the runs that happened to pass are no measure."""
        return None if self.error else statistics.median(self.values)


class Verdict(msgspec.Struct):
    goal: str
    met: bool | None
    line: int = 0
    """The index of the line that the target was judged against."""


class Comparison(msgspec.Struct):
    """One figure of one workload. Leafwork's line comes first."""

    name: str
    group: str
    title: str
    unit: str
    higher_is_better: bool
    lines: list[Line]
    verdict: Verdict | None = None

    def take_ratios(self, plain: bool = False) -> None:
        """Sets each other line's ratio: how many times as fast the first is or, if `plain`, the quotient."""
        ours, *others = self.lines
        for line in others:
            if ours.median and line.median:
                quotient = ours.median / line.median
                line.ratio = quotient if plain or self.higher_is_better else 1 / quotient


class Results(msgspec.Struct):
    environment: dict[str, str]
    comparisons: list[Comparison] = []
    timeline: list[dict[str, float]] = []
    """For a steady flow: one row for each period, which maps column headings to figures."""

    @classmethod
    def read(cls, path: Path) -> "Results":
        return msgspec.json.decode(path.read_bytes(), type=cls)
