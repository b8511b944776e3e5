"""The BPMN files that the benchmarks run."""

from pathlib import Path

MODELS = Path(__file__).parent
