"""The options that the benchmark's commands share."""

import argparse
from pathlib import Path

from bench.servers import CACHE


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above zero")
    return float(text)


def whole(text: str) -> int:
    positive(text)
    return int(text)


def new_parser(module: str, description: str, runs: int | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    if runs:
        help = f"runs of each, of which the median counts (default {runs})"
        parser.add_argument("-r", "--runs", type=whole, default=runs, help=help)
    parser.add_argument("--json", action="store_true", help="print JSON, for bench.tables and bench.chart")
    return parser


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    # Not the system's temporary folder, which is often in memory, where fsync costs nothing.
    parser.add_argument("--data-dir", type=Path, default=CACHE, help="where servers write (bench/.cache)")
