"""Clauses under flips: which are false, what each flip would gain, and the best state so far, all kept up to date.

The firm clauses are the hard ones, or all if none is hard.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.search import NOT_STARTED
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.random import RngState, new_rng_state
from lehr.polynomial.encoding import TermModel

# The entries of `ClauseState.counters`. The first two count the false soft and firm clauses.
SOFT, FIRM, ENERGY, BEST, SOFT_ENERGY, CHANGED, PROMISING, MULTIPLIER, FLIPS, WORK_LEFT = range(10)
MOST_BREAKS = 63

# What a flip is charged beyond the literals that it visits.
_VISITS_PER_FLIP = 8


class Clauses(NamedTuple):
    """A model's terms, and for each literal the terms that hold it. An active term is a false clause.

    Attributes:
        probabilities: The relative probability of a flip that breaks so many firm clauses.
        scale: One over the mean weight of the soft clauses, or 0 if there is none.
    """

    starts: NDArray[np.uint64]
    literals: NDArray[np.uint32]
    list_starts: NDArray[np.uint64]
    lists: NDArray[np.uint32]
    weights: NDArray[np.int64]
    firm: NDArray[np.uint8]
    probabilities: NDArray[np.float64]
    scale: float
    any_hard: bool


class ClauseState(NamedTuple):
    """The state of one search.

    Attributes:
        true_literals: For each clause, how many variables satisfy it, and the exclusive or of their numbers.
        false: The false soft clauses in one row, and the firm ones in another. `places` says where each stands.
        changed: The variables that may differ from the best state, each marked in `marks[0]`.
        promising: Every variable with a positive score, and some that had one, each marked in `marks[1]`.
        penalties: The dynamic weight of each clause.
        scores: What flipping each variable would save in the soft clauses, and in the firm ones, by `penalties`.
    """

    up: NDArray[np.uint8]
    best: NDArray[np.uint8]
    true_literals: NDArray[np.uint32]
    false: NDArray[np.uint32]
    places: NDArray[np.uint32]
    changed: NDArray[np.uint32]
    promising: NDArray[np.uint32]
    marks: NDArray[np.uint8]
    scores: NDArray[np.int64]
    penalties: NDArray[np.int64]
    flipped_at: NDArray[np.int64]
    counters: NDArray[np.int64]
    rng_state: RngState


def as_clauses(model: TermModel) -> Clauses:
    products, firm = model.products, model.hard if model.hard.any() else ~model.hard
    length, breaks = products.degrees[firm].mean(), np.arange(MOST_BREAKS + 1.0)
    # The published settings for random clauses of each length.
    base = np.interp(length, [4, 5, 6, 7], [2.85, 3.7, 5.1, 5.4])
    starts, lists = products.by_literal
    return Clauses(
        products.starts.view(np.uint64),
        products.literals.view(np.uint32),
        starts.view(np.uint64),
        lists.view(np.uint32),
        model.weights,
        firm.view(np.uint8),
        (0.9 + breaks) ** -2.06 if length < 3.5 else base**-breaks,
        0.0 if firm.all() else float(1 / model.weights[~firm].mean()),
        bool(model.hard.any()),
    )


def new_clause_state(clauses: Clauses, generator: np.random.Generator, increment: int) -> ClauseState:
    size, count = len(clauses.list_starts) // 2, len(clauses.weights)
    state = ClauseState(
        up=generator.integers(0, 2, size, np.uint8),
        best=np.zeros(size, np.uint8),
        true_literals=np.zeros((count, 2), np.uint32),
        false=np.zeros((2, count), np.uint32),
        places=np.zeros(count, np.uint32),
        changed=np.zeros(size, np.uint32),
        promising=np.zeros(size, np.uint32),
        marks=np.zeros((2, size), np.uint8),
        scores=np.zeros((2, size), np.int64),
        penalties=np.where(clauses.firm, increment, clauses.weights),
        flipped_at=np.zeros(size, np.int64),
        counters=aligned_zeros((WORK_LEFT + 1,), np.int64),
        rng_state=new_rng_state(generator),
    )
    state.counters[BEST] = NOT_STARTED
    return state


@inline
def _falsify(clauses: Clauses, state: ClauseState, clause: Any) -> None:
    kind, counters = clauses.firm[clause], state.counters
    state.false[kind, np.uint64(counters[kind])], state.places[clause] = clause, counters[kind]
    counters[kind] += 1
    counters[ENERGY] += clauses.weights[clause]
    counters[SOFT_ENERGY] += 0 if kind else clauses.weights[clause]


@inline
def _satisfy(clauses: Clauses, state: ClauseState, clause: Any) -> None:
    kind, counters = clauses.firm[clause], state.counters
    counters[kind] -= 1
    last = state.false[kind, np.uint64(counters[kind])]
    state.false[kind, state.places[clause]], state.places[last] = last, state.places[clause]
    counters[ENERGY] -= clauses.weights[clause]
    counters[SOFT_ENERGY] -= 0 if kind else clauses.weights[clause]


@inline
def score_of(clauses: Clauses, state: ClauseState, i: Any) -> Any:
    return state.scores[FIRM, i] + state.scores[SOFT, i] * (state.counters[MULTIPLIER] * clauses.scale)


@inline
def _offer(clauses: Clauses, state: ClauseState, i: Any) -> None:
    if not state.marks[1, i] and score_of(clauses, state, i) > 0:
        state.marks[1, i], state.promising[state.counters[PROMISING]] = 1, i
        state.counters[PROMISING] += 1


@inline
def add_to_scores(clauses: Clauses, state: ClauseState, clause: Any, penalty: int) -> None:
    """Add to the scores of all of a clause's variables, and note those that are now promising."""
    state.counters[WORK_LEFT] -= 1 + np.int64(clauses.starts[clause + 1] - clauses.starts[clause])
    for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
        i = clauses.literals[k] >> 1
        state.scores[clauses.firm[clause], i] += penalty
        if penalty >= 0:
            _offer(clauses, state, i)


@inline
def flip(clauses: Clauses, state: ClauseState, i: Any, weighting: bool) -> None:
    true_literals, counters, starts = state.true_literals, state.counters, clauses.list_starts
    falling, rising = 2 * i + 1 - state.up[i], 2 * i + state.up[i]
    state.up[i] ^= 1
    for k in range(starts[falling], starts[falling + 1]):
        clause = clauses.lists[k]
        if true_literals[clause, 0] == 0:
            _satisfy(clauses, state, clause)
            if weighting:
                add_to_scores(clauses, state, clause, -state.penalties[clause])
                state.scores[clauses.firm[clause], i] -= state.penalties[clause]
        elif weighting and true_literals[clause, 0] == 1:
            state.scores[clauses.firm[clause], true_literals[clause, 1]] += state.penalties[clause]
            _offer(clauses, state, true_literals[clause, 1])
        true_literals[clause, 0] += 1
        true_literals[clause, 1] ^= i
    for k in range(starts[rising], starts[rising + 1]):
        clause = clauses.lists[k]
        true_literals[clause, 0] -= 1
        true_literals[clause, 1] ^= i
        if true_literals[clause, 0] == 0:
            _falsify(clauses, state, clause)
            if weighting:
                state.scores[clauses.firm[clause], i] += state.penalties[clause]
                add_to_scores(clauses, state, clause, state.penalties[clause])
        elif weighting and true_literals[clause, 0] == 1:
            state.scores[clauses.firm[clause], true_literals[clause, 1]] -= state.penalties[clause]
    counters[FLIPS] += 1
    counters[WORK_LEFT] -= (_VISITS_PER_FLIP + np.int64(starts[2 * i + 2] - starts[2 * i])) * (1 + weighting)
    state.flipped_at[i] = counters[FLIPS]
    if not state.marks[0, i]:
        state.marks[0, i], state.changed[counters[CHANGED]] = 1, i
        counters[CHANGED] += 1
    if counters[ENERGY] < counters[BEST]:
        for place in range(counters[CHANGED]):
            j = state.changed[place]
            state.best[j], state.marks[0, j] = state.up[j], 0
        counters[BEST], counters[CHANGED] = counters[ENERGY], 0


@subroutine
def compute_scores(clauses: Clauses, state: ClauseState) -> None:
    for i in range(len(state.up)):
        state.scores[SOFT, i] = state.scores[FIRM, i] = 0
    for clause in range(len(state.penalties)):
        if state.true_literals[clause, 0] == 1:
            state.scores[clauses.firm[clause], state.true_literals[clause, 1]] -= state.penalties[clause]
    for kind in range(2):
        for place in range(state.counters[kind]):
            add_to_scores(clauses, state, state.false[kind, place], state.penalties[state.false[kind, place]])
    state.counters[WORK_LEFT] -= len(state.penalties)


@kernel
def initialize_counts(clauses: Clauses, state: ClauseState) -> None:
    for i in range(len(state.up)):
        state.best[i], literal = state.up[i], 2 * i + state.up[i]
        for k in range(clauses.list_starts[literal], clauses.list_starts[literal + 1]):
            state.true_literals[clauses.lists[k], 0] += 1
            state.true_literals[clauses.lists[k], 1] ^= i
    for clause in range(len(state.penalties)):
        if state.true_literals[clause, 0] == 0:
            _falsify(clauses, state, clause)
    compute_scores(clauses, state)
    state.counters[BEST], state.counters[WORK_LEFT] = state.counters[ENERGY], 0
