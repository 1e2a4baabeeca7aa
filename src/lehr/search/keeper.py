"""The record that each task keeps of its best states, whatever the method.

It is kept as costs arrive, so a step can be abandoned halfway and lose nothing. Kernels update the ledger, and call
back to Python for what is rare: a look at the clock, a NaN, a state to copy.
"""

import heapq
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import holding_gil, inline
from lehr.jit.hooks import PYTHON, call
from lehr.jit.vectors import aligned_zeros
from lehr.run.budget import now
from lehr.run.interrupt import abandon_if_stopping
from lehr.search.job import Job

LEDGER = np.dtype(
    [
        # Costs are signed so that less is better. Python hears of every cost below the bar.
        *((name, np.float64) for name in ("best", "bar", "target")),
        # Another thread sets the alarm, as no count of calls can bound the time that a user's function takes.
        *((name, np.int64) for name in ("evaluations", "alarm", "best_length", "unsaved", "next_copy")),
    ]
)
CHECK_IN, REVIEW, NAN, KEEP = range(4)

# A stretch with fewer evaluations and seconds than these is mostly the cost of calling the kernel.
_TELLING_COUNT, _TELLING_SECONDS = 128, 3e-4


def new_record(dtype: np.dtype[np.void]) -> Any:
    return aligned_zeros((1,), dtype)[0]


@inline
def notify(listener: int, event: int, index: int) -> Any:
    """Call the `Keeper` that is running this kernel."""
    return call(PYTHON, listener, event, index)


class Keeper:
    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, job.problem
        ledgers = aligned_zeros((1,), LEDGER)
        self.ledger, self.alarm = ledgers[0], ledgers["alarm"]
        self.ledger["best"], self.ledger["target"] = math.inf, job.target
        self.ledger["bar"] = math.inf if job.top > 1 else -math.inf
        # A heap with the worst on top: minus the cost, and the state's bytes.
        self._runners_up: list[tuple[float, bytes]] = []
        self._known: set[bytes] = set()

    @property
    def best(self) -> float:
        return float(self.ledger["best"])

    @property
    def evaluations(self) -> int:
        return int(self.ledger["evaluations"])

    @property
    def at_target(self) -> bool:
        return bool(self.ledger["best"] <= self.ledger["target"])

    def nudge(self) -> None:
        self.alarm[0] = True

    def solution(self) -> Any:
        """A copy of the best state, which there is if `best` is finite."""
        raise NotImplementedError

    def runners_up(self) -> list[tuple[float, NDArray[Any]]]:
        return [(-gain, np.frombuffer(key, self.problem.space.dtype).copy()) for gain, key in self._runners_up]

    def run(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call a kernel whose last argument is its listener."""
        listener = self._listen
        began, before = now(), self.evaluations
        (kernel if self.job.compiled else holding_gil(kernel))(*arguments, id(listener))
        seconds, count = now() - began, self.evaluations - before
        if count and (
            count >= _TELLING_COUNT or not count * self.job.evaluation_seconds <= seconds <= _TELLING_SECONDS
        ):
            self.job.evaluation_seconds = max(seconds / count, 1e-9)

    def _listen(self, event: int, index: int) -> float:
        if event != CHECK_IN:
            return self._hear(event, index)
        abandon_if_stopping()
        self.alarm[0] = False
        return 0.0

    def _hear(self, event: int, index: int) -> float:
        raise NotImplementedError

    def _archive(self, state: NDArray[Any], cost: float) -> None:
        key = (state + 0).tobytes()
        if key in self._known or cost == math.inf:
            return
        self._known.add(key)
        heapq.heappush(self._runners_up, (-cost, key))
        if len(self._runners_up) > self.job.top:
            self._known.remove(heapq.heappop(self._runners_up)[1])
        if len(self._runners_up) == self.job.top:
            self.ledger["bar"] = -self._runners_up[0][0]
