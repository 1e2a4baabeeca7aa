"""Exhaustive search for the best feasible states of a small problem."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.exact import decode, require_enumerable
from lehr.constrained.bit_pool import BitPool
from lehr.constrained.presolve import PresolvedQubo
from lehr.run.stages import Outcome, RunSummary, Stage, Status

MAX_EXACT = 30

# A block has about this many states times rows and variables.
_BLOCK_CELLS = 2**18


class ConstrainedExactSearch:
    """A `Search` through every state, which is its own task. A step is a block of states."""

    tolerance, step_seconds = 0.0, 0.004

    def __init__(self, presolved: PresolvedQubo, top: int, starts: NDArray[Any]) -> None:
        require_enumerable(presolved.size, MAX_EXACT)
        self.problem, self._size, self._presolved = presolved.problem, presolved.size, presolved
        self._pool = BitPool(presolved, top, starts)
        self._block = 1 << min(self._size, (_BLOCK_CELLS // (1 + self._size + len(presolved.low))).bit_length())
        self._visited: int | None = None

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._visited is not None:
            return None
        self._visited = 0
        return Stage([self], 2**self._size // self._block, seconds_left)

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            self._pool.add(decode(np.arange(self._block) + (self._visited or 0), self._size), 0)
            self._visited = (self._visited or 0) + self._block

    def status(self) -> Status:
        return Status(self._presolved.value(self._pool.best), math.nan, self._visited or 0)

    def solution(self) -> NDArray[np.int8]:
        return self._pool.solution()

    def summary(self) -> RunSummary:
        return self._pool.summary()

    def finish(self) -> Outcome:
        return self._pool.outcome(enumerated=self._visited == 2**self._size)
