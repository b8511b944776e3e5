"""The size of a run. The defaults are those of the full run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    seed: int = 1
    jobs: int = 1_000_000
    kills: int = 200
    crashes: int = 20
    lease: float = 3.0
    stall_timeout: float = 90.0
