"""The best feasible states of a small problem, by checking every state."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.exact import decode
from lehr.constrained.findings import Findings
from lehr.constrained.reduction import Reduction
from lehr.run.stages import Outcome, Stage, Status

MAX_EXACT = 30

# A block has about this many states times rows and variables.
_BLOCK_CELLS = 2**18


class Listing:
    """A `Search` through every state, which is its own task. A step is a block of states."""

    tolerance, step_seconds = 0.0, 0.004

    def __init__(self, reduction: Reduction, top: int, starts: NDArray[Any]) -> None:
        if reduction.size > MAX_EXACT:
            raise InputError(
                f"method 'exact' takes at most {MAX_EXACT} free variables, not {reduction.size:,}; use 'auto'"
            )
        self.problem, self._size, self._reduction = reduction.problem, reduction.size, reduction
        self._findings = Findings(reduction, top, starts)
        self._block = 1 << min(self._size, (_BLOCK_CELLS // (1 + self._size + len(reduction.low))).bit_length())
        self._listed: int | None = None

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._listed is not None:
            return None
        self._listed = 0
        return Stage([self], 2**self._size // self._block, seconds_left)

    def advance(self, first: int, last: int, total: int) -> None:
        for _ in range(first, last):
            self._findings.add(decode(np.arange(self._block) + (self._listed or 0), self._size), 0)
            self._listed = (self._listed or 0) + self._block

    def status(self) -> Status:
        return Status(self._reduction.value(self._findings.best), math.nan, self._listed or 0)

    def solution(self) -> NDArray[np.int8]:
        return self._findings.solution()

    def finish(self) -> Outcome:
        return self._findings.outcome()
