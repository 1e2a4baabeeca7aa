"""How much work a call may do, and the clock that it is held to."""

import os
import time
from dataclasses import dataclass
from typing import Self

from lehr.run.jit import compile_seconds
from lehr.run.options import finite_number, positive_number, whole_number

MAX_STEPS = 10**12
MAX_RUNS = 10**6
MAX_THREADS = 4096


@dataclass(frozen=True)
class Budget:
    """The limits of one call. `None` leaves the choice to the method."""

    seconds: float | None = None
    steps: int | None = None
    runs: int | None = None
    target: float | None = None
    threads: int = 1

    @classmethod
    def checked(cls, *, seconds: object, steps: object, runs: object, target: object, threads: object) -> Self:
        return cls(
            seconds=None if seconds is None else positive_number("seconds", seconds),
            steps=None if steps is None else whole_number("steps", steps, 1, MAX_STEPS),
            runs=None if runs is None else whole_number("runs", runs, 1, MAX_RUNS),
            target=None if target is None else finite_number("target", target),
            threads=usable_cores() if threads is None else whole_number("threads", threads, 1, MAX_THREADS),
        )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def now() -> float:
    """Seconds on a clock that stands still while kernels compile."""
    return time.perf_counter() - compile_seconds()
