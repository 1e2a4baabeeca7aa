"""Walkers whose every candidate is scored in full. Each has a row of the buffer on which to try moves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.numerics.random import pick
from lehr.search.job import ProblemJob
from lehr.search.moves import GROW, RESTART, SHRINK, STEP, MoveSet, alter, draw, resize
from lehr.search.scoring import CandidateScorer, CandidateState, score

_FIRST_STEP = 0.1
# These balance where a step is taken about one time in three.
_STEP_GROWTH, _STEP_DECAY = 1.5, 0.82
_SHORTEST_STEP = 1e-12


class RowWalkerState(NamedTuple):
    """The walkers' positions, and the reach of each one's steps along each variable, if they take any."""

    buffer: CandidateState
    moves: Any
    genes: NDArray[Any]
    lengths: NDArray[np.int64]
    steps: NDArray[np.float64]
    redraws: bool


@inline
def attempt_rows(rows: RowWalkerState, walkers: NDArray[np.void], listener: int) -> None:
    buffer, moves = rows.buffer, rows.moves
    for w in range(len(walkers)):
        walker, x, length = walkers[w], buffer.genes[w], rows.lengths[w]
        first, last, position = 0, moves.size, pick(moves.rng_state, length)
        if walker["forced"] and rows.redraws:
            walker["kind"], length = RESTART, moves.shortest + pick(moves.rng_state, moves.size - moves.shortest + 1)
            for k in range(length):
                draw(moves, x, k)
        elif GROW <= walker["kind"] <= SHRINK:
            length = resize(moves, x, length, walker["kind"])
        else:
            step = rows.steps[w, position] if walker["kind"] == STEP else 0.0
            first, last = alter(moves, x, w, length, walker["kind"], position, step)
        buffer.lengths[w], walker["position"], walker["first"], walker["last"] = length, position, first, last
    score(buffer, len(walkers), listener)
    for w in range(len(walkers)):
        walker, kept, tried = walkers[w], rows.genes[w], buffer.genes[w]
        walker["candidate"], walker["taken"] = buffer.costs[w], buffer.costs[w] <= walker["limit"]
        if walker["taken"]:
            rows.lengths[w], kept, tried = buffer.lengths[w], tried, kept
        copy_range(kept, tried, walker["first"], walker["last"])
        if walker["kind"] == STEP:
            step = rows.steps[w, walker["position"]] * (_STEP_GROWTH if walker["taken"] else _STEP_DECAY)
            rows.steps[w, walker["position"]] = minimum(maximum(step, _SHORTEST_STEP), 1.0)


class RowWalkers(CandidateScorer):
    def __init__(self, job: ProblemJob, walkers: NDArray[np.void], generator: np.random.Generator) -> None:
        super().__init__(job, len(walkers))
        self._walkers, self._moves = walkers, MoveSet(self, generator)
        self.kinds = self._moves.kinds + ([GROW, SHRINK] if job.problem.space.varies else [])
        steps = np.zeros((len(walkers), job.size if STEP in self.kinds else 0))
        genes, lengths = np.zeros_like(self.buffer.genes), self.buffer.lengths.copy()
        self.positions = RowWalkerState(self.buffer, self._moves.state, genes, lengths, steps, job.redraws)

    def place(self, states: Sequence[Any]) -> None:
        self.write(states)
        self.positions.genes[:], self.positions.lengths[:] = self.buffer.genes, self.buffer.lengths
        self.positions.steps[:] = _FIRST_STEP
        self._walkers["cost"] = self.score_all()
