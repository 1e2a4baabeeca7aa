"""Walkers whose every candidate is scored in full. Each has a row of the sheet on which to try moves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.numerics.random import pick
from lehr.search.job import Job
from lehr.search.moves import GROW, RESTART, SHRINK, STEP, Moves, alter, draw, resize
from lehr.search.scoring import Scorer, Sheet, score

_FIRST_STEP = 0.1
# These balance where a step is taken about one time in three.
_STEP_GROWTH, _STEP_DECAY = 1.5, 0.82
_SHORTEST_STEP = 1e-12


class Rows(NamedTuple):
    """Where the walkers stand, and the reach of each one's steps along each variable, if they take any."""

    sheet: Sheet
    rules: Any
    genes: NDArray[Any]
    lengths: NDArray[np.int64]
    steps: NDArray[np.float64]
    redraws: bool


@inline
def attempt_rows(rows: Rows, walkers: NDArray[np.void], listener: int) -> None:
    sheet, rules = rows.sheet, rows.rules
    for w in range(len(walkers)):
        walker, x, length = walkers[w], sheet.genes[w], rows.lengths[w]
        first, last, position = 0, rules.size, pick(rules.rng_state, length)
        if walker["forced"] and rows.redraws:
            walker["kind"], length = RESTART, rules.shortest + pick(rules.rng_state, rules.size - rules.shortest + 1)
            for k in range(length):
                draw(rules, x, k)
        elif GROW <= walker["kind"] <= SHRINK:
            length = resize(rules, x, length, walker["kind"])
        else:
            step = rows.steps[w, position] if walker["kind"] == STEP else 0.0
            first, last = alter(rules, x, w, length, walker["kind"], position, step)
        sheet.lengths[w], walker["position"], walker["first"], walker["last"] = length, position, first, last
    score(sheet, len(walkers), listener)
    for w in range(len(walkers)):
        walker, kept, tried = walkers[w], rows.genes[w], sheet.genes[w]
        walker["candidate"], walker["taken"] = sheet.costs[w], sheet.costs[w] <= walker["limit"]
        if walker["taken"]:
            rows.lengths[w], kept, tried = sheet.lengths[w], tried, kept
        copy_range(kept, tried, walker["first"], walker["last"])
        if walker["kind"] == STEP:
            step = rows.steps[w, walker["position"]] * (_STEP_GROWTH if walker["taken"] else _STEP_DECAY)
            rows.steps[w, walker["position"]] = minimum(maximum(step, _SHORTEST_STEP), 1.0)


class RowWalkers(Scorer):
    def __init__(self, job: Job, walkers: NDArray[np.void], generator: np.random.Generator) -> None:
        super().__init__(job, len(walkers))
        self._walkers, self._moves = walkers, Moves(self, generator)
        self.kinds = self._moves.kinds + [GROW, SHRINK] * job.problem.space.varies
        steps = np.zeros((len(walkers), job.size * (STEP in self.kinds)))
        kept = np.zeros_like(self.sheet.genes), self.sheet.lengths.copy()
        self.places = Rows(self.sheet, self._moves.rules, *kept, steps, job.redraws)

    def place(self, states: Sequence[Any]) -> None:
        self.write(states)
        self.places.genes[:], self.places.lengths[:] = self.sheet.genes, self.sheet.lengths
        self.places.steps[:] = _FIRST_STEP
        self._walkers["cost"] = self.score_all()
