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

from lehr.run.budget import now
from lehr.run.hooks import PYTHON, call
from lehr.run.interrupt import abandon_if_stopping
from lehr.run.jit import holding_gil, inline
from lehr.run.vectors import aligned_zeros
from lehr.search.job import Job

LEDGER = np.dtype(
    [
        # Costs are signed so that less is better. Python hears of every cost below the bar.
        *((name, np.float64) for name in ("best", "bar", "target")),
        *((name, np.int64) for name in ("evaluations", "next_check", "best_length", "unsaved", "next_copy")),
    ]
)
CHECK_IN, REVIEW, NAN, KEEP = range(4)

_CHECK_SECONDS = 0.005
# A plain function may turn slow at any call, and beside it looking at the clock costs little.
_MOST_UNCHECKED_PLAIN = 64
_UNCHECKED_GROWTH = 16


def new_record(dtype: np.dtype[np.void]) -> Any:
    return aligned_zeros((1,), dtype)[0]


@inline
def notify(listener: int, event: int, index: int) -> Any:
    """Call the `Keeper` that is running this kernel."""
    return call(PYTHON, listener, event, index)


class Keeper:
    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, job.problem
        self.ledger = new_record(LEDGER)
        self.ledger["best"], self.ledger["target"] = math.inf, job.target
        self.ledger["bar"] = math.inf if job.top > 1 else -math.inf
        self.ledger["next_check"] = self._unchecked = 1
        # A heap with the worst on top: minus the cost, and the state's bytes.
        self._runners_up: list[tuple[float, bytes]] = []
        self._known: set[bytes] = set()
        self._marked = 0.0, 0

    @property
    def best(self) -> float:
        return float(self.ledger["best"])

    @property
    def evaluations(self) -> int:
        return int(self.ledger["evaluations"])

    @property
    def at_target(self) -> bool:
        return bool(self.ledger["best"] <= self.ledger["target"])

    def solution(self) -> Any:
        """A copy of the best state, which there is if `best` is finite."""
        raise NotImplementedError

    def runners_up(self) -> list[tuple[float, NDArray[Any]]]:
        return [(-gain, np.frombuffer(key, self.problem.space.dtype).copy()) for gain, key in self._runners_up]

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Call a kernel whose last argument is its listener."""
        listener = self._listen
        self._marked = now(), self.evaluations
        result = (kernel if self.job.compiled else holding_gil(kernel))(*arguments, id(listener))
        self._measure()
        return result

    def _listen(self, event: int, index: int) -> float:
        if event != CHECK_IN:
            return self._hear(event, index)
        abandon_if_stopping()
        self._measure()
        most = math.inf if self.job.compiled or self.problem.own_moves or self.problem.batch else _MOST_UNCHECKED_PLAIN
        fitting = _CHECK_SECONDS / self.job.evaluation_seconds
        self._unchecked = max(1, int(min(fitting, most, self._unchecked * _UNCHECKED_GROWTH)))
        self.ledger["next_check"] = self.evaluations + self._unchecked
        return 0.0

    def _hear(self, event: int, index: int) -> float:
        raise NotImplementedError

    def _measure(self) -> None:
        (began, before), self._marked = self._marked, (now(), self.evaluations)
        # A short stretch is mostly the cost of calling the kernel.
        if (count := self._marked[1] - before) and 2 * count >= min(self._unchecked, 256):
            self.job.evaluation_seconds = max((self._marked[0] - began) / count, 1e-9)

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
