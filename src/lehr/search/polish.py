"""The local polish of reals: L-BFGS (Nocedal, 1980), projected onto the bounds, with gradients by finite differences.

SciPy's version spends some fifty times longer between calls than a compiled cost takes. This one measures each variable
in its own range, takes central differences once forward ones stop helping, and ends when those do too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.numerics.lbfgs import first_loop, second_loop
from lehr.numerics.linear import combine, dot
from lehr.search.job import Job
from lehr.search.keeper import new_record
from lehr.search.scoring import Scorer, Sheet, score

_COURSE = np.dtype(
    [
        *((name, np.float64) for name in ("cost", "scaling")),
        *((name, np.int64) for name in ("pairs", "head", "sides", "moved")),
    ]
)
_SHORTEST_MEMORY, _LONGEST_MEMORY = 8, 96
_MOST_SHEET_NUMBERS = 2**18
# Differences are taken over these shares of a variable's size, which counts as at least a little of its range.
_FORWARD, _CENTRAL, _LEAST_SIZE = 1.5e-8, 1e-6, 1e-3
_FIRST_MOVE = 0.02
_MOST_TRIALS = 24
_STALL = 1e-14


class Descent(NamedTuple):
    """The polish's state. `sides` in the course is 1 or 2 for forward or central differences, and 3 once it is over.

    Attributes:
        slope: The gradient, and `way` the direction of search, in units of each variable's range.
        moves: A ring of the latest `pairs` moves, before its `head`, and `turns` of how the slope changed over each.
    """

    course: Any
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    x: NDArray[np.float64]
    slope: NDArray[np.float64]
    way: NDArray[np.float64]
    moves: NDArray[np.float64]
    turns: NDArray[np.float64]
    weights: NDArray[np.float64]


@kernel
def _polish(state: Descent, sheet: Sheet, until: int, listener: int) -> None:
    course, ledger = state.course, sheet.ledger
    while course["sides"] < 3 and ledger["evaluations"] < until and ledger["best"] > ledger["target"]:
        _find_slope(state, sheet, listener)
        before = course["cost"]
        _search_line(state, sheet, _find_way(state), listener)
        if not before - course["cost"] > _STALL * abs(before):
            course["sides"] += course["sides"] == 1 or not course["pairs"]
            course["pairs"] = course["moved"] = 0


@inline
def _find_slope(state: Descent, sheet: Sheet, listener: int) -> None:
    course, x, sides, first = state.course, state.x, state.course["sides"], 0
    head = course["head"]
    turn = state.turns[head]
    while first < len(x):
        count = minimum(len(x) - first, len(sheet.rows) >> 1)
        for row in range(count * sides):
            i = first + (row >> sides - 1)
            low, high = state.low[i], state.high[i]
            reach = (_FORWARD if sides == 1 else _CENTRAL) * maximum(abs(x[i]), _LEAST_SIZE * (high - low))
            backward = row & 1 == 1 if sides == 2 else high - x[i] < minimum(reach, x[i] - low)
            copy_range(x, sheet.genes[row], 0, len(x))
            sheet.genes[row, i] = maximum(x[i] - reach, low) if backward else minimum(x[i] + reach, high)
        score(sheet, count * sides, listener)
        for k in range(count):
            i, rise, run = first + k, 0.0, 0.0
            for row in range(k * sides, (k + 1) * sides):
                if sheet.costs[row] < math.inf:
                    rise += (sheet.costs[row] - course["cost"]) * (1 if sheet.genes[row, i] > x[i] else -1)
                    run += abs(sheet.genes[row, i] - x[i])
            slope = rise / run * (state.high[i] - state.low[i]) if run else 0.0
            blocked = x[i] == (state.low[i] if slope > 0 else state.high[i])
            turn[i] = 0.0 if blocked else slope - state.slope[i]
            state.slope[i] = 0.0 if blocked else slope
        first += count
    curvature = dot(state.moves[head], turn)
    if course["moved"] and curvature > 0:
        state.weights[0, head], course["scaling"] = 1 / curvature, curvature / dot(turn, turn)
        # The head of the ring is always being written.
        course["pairs"], course["head"] = (
            minimum(course["pairs"] + 1, len(state.moves) - 1),
            (head + 1) % len(state.moves),
        )


@inline
def _find_way(state: Descent) -> float:
    """Returns the cost's rate of change along the way."""
    way, pairs, head = state.way, state.course["pairs"], state.course["head"]
    copy_range(state.slope, way, 0, len(way))
    first_loop(way, state.moves, state.turns, state.weights, head, pairs)
    combine(way, state.course["scaling"] if pairs else _FIRST_MOVE / math.sqrt(dot(way, way)), 0.0, state.slope)
    second_loop(way, state.moves, state.turns, state.weights, head, pairs)
    for i in range(len(way)):
        way[i] = -way[i] if state.slope[i] else 0.0
    return dot(way, state.slope)


@inline
def _search_line(state: Descent, sheet: Sheet, rate: float, listener: int) -> None:
    """Move to the best of a few points along the way. They cost little beside a gradient, so the search is close."""
    course, x, trial, found = state.course, state.x, sheet.genes[0], sheet.genes[1]
    before, length = course["cost"], 1.0
    course["moved"] = False
    for _ in range(_MOST_TRIALS if -math.inf < rate < 0 else 0):
        for i in range(len(x)):
            low, high = state.low[i], state.high[i]
            trial[i] = minimum(maximum(x[i] + length * state.way[i] * (high - low), low), high)
        score(sheet, 1, listener)
        cost = sheet.costs[0]
        # Where a parabola through what is known has its bottom, as a multiple of this length.
        bend = cost - before - rate * length
        factor = minimum(maximum(-rate * length / (2 * bend), 0.1), 4.0) if bend > 0 else 4.0
        if cost < course["cost"]:
            course["cost"], course["moved"] = cost, True
            copy_range(trial, found, 0, len(x))
            if 0.7 < factor < 1.4:
                break
        elif course["moved"]:
            break
        length *= factor
    for i in range(len(x) * course["moved"]):
        width = state.high[i] - state.low[i]
        state.moves[course["head"], i] = (found[i] - x[i]) / width if width else 0.0
        x[i] = found[i]


class Polisher:
    """A task that polishes one state after another. Its steps are evaluations."""

    def __init__(self, job: Job) -> None:
        space, size = job.problem.space, job.size
        self.job, self.scorer = job, Scorer(job, max(2, min(_MOST_SHEET_NUMBERS // size, 32 * size)))
        memory = max(min(3 * size, _LONGEST_MEMORY, _MOST_SHEET_NUMBERS // size), _SHORTEST_MEMORY)
        self._state = Descent(
            *(new_record(_COURSE), space.low, space.high, *np.zeros((3, size))),
            *(*np.zeros((2, memory, size)), np.zeros((2, memory))),
        )
        self._allowed = 0

    @property
    def step_seconds(self) -> float:
        return self.job.evaluation_seconds

    @property
    def point(self) -> tuple[NDArray[np.float64], float]:
        return self._state.x.copy(), float(self._state.course["cost"])

    def begin(self, x: NDArray[np.float64], cost: float) -> None:
        course = self._state.course
        self._state.x[:], self._allowed = x, self.scorer.evaluations
        course["cost"], course["pairs"], course["moved"], course["sides"] = cost, 0, 0, 1 if cost < math.inf else 3

    def run_until(self, evaluations: int) -> bool:
        """Go on until the scorer has made so many evaluations, or a few more. Returns whether the polish is over."""
        self.scorer.run(_polish, self._state, self.scorer.sheet, evaluations)
        return bool(self._state.course["sides"] == 3) or self.scorer.at_target

    def nudge(self) -> None:
        self.scorer.nudge()

    def advance(self, first: int, last: int, total: int) -> bool:
        self._allowed += last - first
        return self.run_until(self._allowed)
