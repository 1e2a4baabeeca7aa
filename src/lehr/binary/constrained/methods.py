"""The methods for a `Qubo` with constraints, by name."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.constrained.annealing import Annealing
from lehr.binary.constrained.findings import Findings
from lehr.binary.constrained.reduction import Reduction
from lehr.binary.encoding import clamped_states, listed_states
from lehr.binary.exact import decode
from lehr.binary.problems import Qubo
from lehr.run.errors import InputError
from lehr.run.families import Request
from lehr.run.stages import Outcome, Search, Stage, Status

SCHEDULED = ("auto", "anneal")
MAX_EXACT = 30
# "auto" lists every state if their number times that of the rows and variables is no more than this.
_LISTED_CELLS, _BLOCK_CELLS = 2**22, 2**18


def methods_for(problem: Qubo) -> list[str]:
    return ["auto", "anneal", "exact"]


def begin_search(problem: Qubo, request: Request) -> Search:
    fixed, up = clamped_states(problem, {} if request.clamp is None else request.clamp)
    reduction, budget = Reduction(problem, fixed, up), request.budget
    given = np.zeros((0, problem.size)) if request.start is None else listed_states(problem, "start", request.start)
    starts = given[:, reduction.free].astype(np.int8)
    small = reduction.size <= math.log2(_LISTED_CELLS / (1 + reduction.size + len(reduction.low)))
    if request.method == "exact" or not reduction.size or (request.method == "auto" and small):
        return Listing(reduction, request.top, starts)
    if budget.steps is None and (budget.seconds is None or reduction.hopeless):
        # With no hope of a feasible state, the usual work is enough to find a near one.
        request = request._replace(
            budget=replace(
                budget,
                steps=request.schedule.own_steps,
                seconds=None,
                target=None if reduction.hopeless else budget.target,
            )
        )
    return Annealing(reduction, request, starts)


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
