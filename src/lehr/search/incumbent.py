"""Each task's incumbent and runners-up, whatever the method.

They are kept as costs arrive, so a step can be abandoned halfway and lose nothing. Kernels update the record, and call
back to Python for what is rare: a look at the clock, a NaN, a state to copy.
"""

import heapq
import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import holding_gil, inline
from lehr.jit.hooks import PYTHON, call
from lehr.jit.vectors import aligned_zeros
from lehr.run.budget import now
from lehr.run.interrupt import abandon_if_stopping
from lehr.search.job import ProblemJob

Scoring = TypeVar("Scoring", bound="IncumbentRecord")
POLL, REVIEW, NAN, KEEP = range(4)

# A stretch with fewer evaluations and seconds than these is mostly the cost of calling the kernel.
_MIN_TIMED_COUNT, _MIN_TIMED_SECONDS = 128, 3e-4


def struct_type(*, floats: str = "", integers: str = "") -> np.dtype[np.void]:
    """A record of 64-bit fields with these names, which are separated by spaces."""
    return np.dtype([(name, np.float64) for name in floats.split()] + [(name, np.int64) for name in integers.split()])


def new_struct(dtype: np.dtype[np.void], **fields: float) -> Any:
    struct = aligned_zeros((1,), dtype)[0]
    for name, value in fields.items():
        struct[name] = value
    return struct


# Costs are signed so that less is better. Python is told of every cost below the threshold. Another thread sets the
# alarm, as no count of calls can bound the time that a user's function takes.
_RECORD = struct_type(floats="best top_threshold target", integers="evaluations alarm best_length unsaved next_copy")


@inline
def notify(listener: int, event: int, index: int) -> Any:
    """Call the `IncumbentRecord` that is running this kernel."""
    return call(PYTHON, listener, event, index)


class IncumbentRecord:
    def __init__(self, job: ProblemJob) -> None:
        self.job, self.problem = job, job.problem
        records = aligned_zeros((1,), _RECORD)
        self.record, self.alarm = records[0], records["alarm"]
        self.record["best"], self.record["target"] = math.inf, job.target
        self.record["top_threshold"] = math.inf if job.options.top > 1 else -math.inf
        # A heap with the worst on top: minus the cost, and the state's bytes.
        self._runners_up: list[tuple[float, bytes]] = []
        self._known: set[bytes] = set()
        # Under a checkpoint, the latest states to which a slow cost was put, with its values.
        self.recent: list[tuple[Any, float]] = []

    @property
    def best(self) -> float:
        return float(self.record["best"])

    @property
    def evaluations(self) -> int:
        return int(self.record["evaluations"])

    @property
    def at_target(self) -> bool:
        return bool(self.record["best"] <= self.record["target"])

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
        reliable = count >= _MIN_TIMED_COUNT or not count * self.job.evaluation_seconds <= seconds <= _MIN_TIMED_SECONDS
        if count and reliable:
            self.job.evaluation_seconds = max(seconds / count, 1e-9)

    def _listen(self, event: int, index: int) -> float:
        if event != POLL:
            return self._handle_event(event, index)
        abandon_if_stopping()
        self.alarm[0] = False
        return 0.0

    def _handle_event(self, event: int, index: int) -> float:
        raise NotImplementedError

    def _archive(self, state: NDArray[Any], cost: float) -> None:
        key = (state + 0).tobytes()
        if key in self._known or cost == math.inf:
            return
        self._known.add(key)
        heapq.heappush(self._runners_up, (-cost, key))
        if len(self._runners_up) > self.job.options.top:
            self._known.remove(heapq.heappop(self._runners_up)[1])
        if len(self._runners_up) == self.job.options.top:
            self.record["top_threshold"] = -self._runners_up[0][0]


class CostTask(Generic[Scoring]):
    """A task each of whose steps makes `step_evaluations` calls of the user's functions."""

    scorer: Scoring
    step_evaluations = 1

    @property
    def step_seconds(self) -> float:
        return self.scorer.job.evaluation_seconds * self.step_evaluations

    def nudge(self) -> None:
        self.scorer.alarm[0] = True
