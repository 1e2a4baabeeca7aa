"""Focused local search for SAT and MaxSAT. One step is about as much work as a sweep.

`_probsat` is probSAT (Balint and Schöning, 2012) on the firm clauses. `_clause_weighting` descends on penalties that
grow at local minima: one for each firm clause (the breakout method of Morris, 1993), and one multiplier for all soft
ones, which rises while they cost no less than in the best state (SPB-MaxSAT: Zheng, Chen, Li and He, 2024).

The firm clauses are the hard ones, or all if none is hard.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.search import NOT_STARTED
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.random import RngState, new_rng_state, pick, uniform
from lehr.polynomial.encoding import TermModel

# The entries of `ClauseState.counters`. The first two count the false soft and firm clauses.
SOFT, FIRM, ENERGY, BEST, SOFT_ENERGY, CHANGED, PROMISING, MULTIPLIER, FLIPS, WORK_LEFT = range(10)
_MOST_BREAKS = 63

# What a flip is charged beyond the literals that it visits.
_VISITS_PER_FLIP = 8

# Work is counted in visits to a literal, so that the clock has no say in a result.
_VISIT_SECONDS = 4e-9
_SAMPLED = 24
# At this multiplier all penalties are halved, so that old ones fade.
_MAX_MULTIPLIER = 1000
# With no hard clause, a search that leaves more than this share of the weight false after so many steps gives up.
# The clauses are then far from satisfiable, and annealing makes better use of the time.
_HOPELESS, _TRIAL_STEPS = 0.015, 100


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
    """One search: the false clauses, what each flip would gain, and the best state so far, all kept up to date.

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
    length, breaks = products.degrees[firm].mean(), np.arange(_MOST_BREAKS + 1.0)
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


def _new_clause_state(clauses: Clauses, generator: np.random.Generator, increment: int) -> ClauseState:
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
def _score_of(clauses: Clauses, state: ClauseState, i: Any) -> Any:
    return state.scores[FIRM, i] + state.scores[SOFT, i] * (state.counters[MULTIPLIER] * clauses.scale)


@inline
def _offer(clauses: Clauses, state: ClauseState, i: Any) -> None:
    if not state.marks[1, i] and _score_of(clauses, state, i) > 0:
        state.marks[1, i], state.promising[state.counters[PROMISING]] = 1, i
        state.counters[PROMISING] += 1


@inline
def _add_to_scores(clauses: Clauses, state: ClauseState, clause: Any, penalty: int) -> None:
    """Add to the scores of all of a clause's variables, and note those that are now promising."""
    state.counters[WORK_LEFT] -= 1 + np.int64(clauses.starts[clause + 1] - clauses.starts[clause])
    for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
        i = clauses.literals[k] >> 1
        state.scores[clauses.firm[clause], i] += penalty
        if penalty >= 0:
            _offer(clauses, state, i)


@inline
def _flip(clauses: Clauses, state: ClauseState, i: Any, weighting: bool) -> None:
    true_literals, counters, starts = state.true_literals, state.counters, clauses.list_starts
    falling, rising = 2 * i + 1 - state.up[i], 2 * i + state.up[i]
    state.up[i] ^= 1
    for k in range(starts[falling], starts[falling + 1]):
        clause = clauses.lists[k]
        if true_literals[clause, 0] == 0:
            _satisfy(clauses, state, clause)
            if weighting:
                _add_to_scores(clauses, state, clause, -state.penalties[clause])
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
                _add_to_scores(clauses, state, clause, state.penalties[clause])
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
def _compute_scores(clauses: Clauses, state: ClauseState) -> None:
    for i in range(len(state.up)):
        state.scores[SOFT, i] = state.scores[FIRM, i] = 0
    for clause in range(len(state.penalties)):
        if state.true_literals[clause, 0] == 1:
            state.scores[clauses.firm[clause], state.true_literals[clause, 1]] -= state.penalties[clause]
    for kind in range(2):
        for place in range(state.counters[kind]):
            _add_to_scores(clauses, state, state.false[kind, place], state.penalties[state.false[kind, place]])
    state.counters[WORK_LEFT] -= len(state.penalties)


@kernel
def _initialize_counts(clauses: Clauses, state: ClauseState) -> None:
    for i in range(len(state.up)):
        state.best[i], literal = state.up[i], 2 * i + state.up[i]
        for k in range(clauses.list_starts[literal], clauses.list_starts[literal + 1]):
            state.true_literals[clauses.lists[k], 0] += 1
            state.true_literals[clauses.lists[k], 1] ^= i
    for clause in range(len(state.penalties)):
        if state.true_literals[clause, 0] == 0:
            _falsify(clauses, state, clause)
    _compute_scores(clauses, state)
    state.counters[BEST], state.counters[WORK_LEFT] = state.counters[ENERGY], 0


class FocusedTask:
    """One run, which goes on from stage to stage.

    Args:
        uses_probsat: Whether to run probSAT until the firm clauses hold, and only then clause weighting.
        increment: What a false firm clause adds to its penalty at a local minimum, against 1 for the mean soft clause.
    """

    temperature = math.nan

    def __init__(
        self, clauses: Clauses, step_seconds: float, generator: np.random.Generator, uses_probsat: bool, increment: int
    ) -> None:
        self.clauses, self.step_seconds = clauses, step_seconds
        self.uses_probsat, self.increment = uses_probsat, increment
        self.state = _new_clause_state(clauses, generator, increment)
        self.best_energies = self.state.counters[BEST : BEST + 1]
        self._steps = 0
        self._hopeless = math.inf if clauses.any_hard else _HOPELESS * clauses.weights.sum()

    @property
    def evaluations(self) -> int:
        return int(self.state.counters[FLIPS])

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.state.best[None] > 0

    def advance(self, first: int, last: int, total: int) -> bool:
        if self.best_energies[0] == NOT_STARTED:
            _initialize_counts(self.clauses, self.state)
        on_trial = min(last - first, max(_TRIAL_STEPS - self._steps, 0))
        self._search(on_trial)
        if self._steps >= _TRIAL_STEPS and self.best_energies[0] > self._hopeless:
            return True
        self._search(last - first - on_trial)
        return False

    def _search(self, steps: int) -> None:
        self._steps += steps
        self.state.counters[WORK_LEFT] += steps * math.ceil(self.step_seconds / _VISIT_SECONDS)
        self.uses_probsat = self.uses_probsat and not _probsat(self.clauses, self.state)
        if not self.uses_probsat:
            _clause_weighting(self.clauses, self.state, self.increment)


@kernel
def _probsat(clauses: Clauses, state: ClauseState) -> bool:
    """Return whether the firm clauses all hold."""
    counters = state.counters
    while counters[WORK_LEFT] > 0 and counters[FIRM]:
        clause = state.false[FIRM, pick(state.rng_state, counters[FIRM])]
        chosen, total = 0, 0.0
        for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
            opposite, breaks = clauses.literals[k] ^ 1, 0
            first, last = clauses.list_starts[opposite], clauses.list_starts[opposite + 1]
            for place in range(first, last):
                other = clauses.lists[place]
                breaks += (state.true_literals[other, 0] == 1) & clauses.firm[other]
            counters[WORK_LEFT] -= 1 + np.int64(last - first) // 2
            probability = clauses.probabilities[min(breaks, _MOST_BREAKS)]
            total += probability
            chosen = np.int64(opposite >> 1) if uniform(state.rng_state) * total <= probability else chosen  # type: ignore[assignment]
        _flip(clauses, state, chosen, False)
    if counters[FIRM]:
        return False
    _compute_scores(clauses, state)
    return True


@inline
def _better(clauses: Clauses, state: ClauseState, i: Any, chosen: Any) -> Any:
    """The variable with the higher score, or else the one that was flipped longer ago."""
    if chosen < 0:
        return i
    lead = _score_of(clauses, state, i) - _score_of(clauses, state, chosen)
    return i if lead > 0 or (lead == 0 and state.flipped_at[i] < state.flipped_at[chosen]) else chosen


@inline
def _raise_penalties(clauses: Clauses, state: ClauseState, increment: int) -> None:
    counters = state.counters
    for place in range(counters[FIRM]):
        state.penalties[state.false[FIRM, place]] += increment
        _add_to_scores(clauses, state, state.false[FIRM, place], increment)
    if counters[SOFT_ENERGY] >= counters[BEST] or not clauses.scale:
        counters[MULTIPLIER] += 1
        if counters[MULTIPLIER] >= (_MAX_MULTIPLIER if clauses.scale else _MAX_MULTIPLIER + len(state.up)):
            counters[MULTIPLIER] //= 2
            for clause in range(len(state.penalties)):
                if clauses.firm[clause]:
                    state.penalties[clause] = (state.penalties[clause] + increment) // 2
            _compute_scores(clauses, state)
        for place in range(counters[SOFT]):
            _add_to_scores(clauses, state, state.false[SOFT, place], 0)


@kernel
def _clause_weighting(clauses: Clauses, state: ClauseState, increment: int) -> None:
    counters = state.counters
    while counters[WORK_LEFT] > 0 and counters[ENERGY]:
        chosen, seen = -1, 0
        while seen < min(counters[PROMISING], _SAMPLED):
            place = seen if counters[PROMISING] <= _SAMPLED else pick(state.rng_state, counters[PROMISING])
            i = np.int64(state.promising[place])
            if _score_of(clauses, state, i) > 0:
                chosen, seen = _better(clauses, state, i, chosen), seen + 1
            else:
                counters[PROMISING] -= 1
                state.marks[1, i], state.promising[place] = 0, state.promising[counters[PROMISING]]
        counters[WORK_LEFT] -= seen
        if chosen < 0:
            _raise_penalties(clauses, state, increment)
            kind = FIRM if counters[FIRM] else SOFT
            clause = state.false[kind, pick(state.rng_state, counters[kind])]
            for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
                chosen = _better(clauses, state, np.int64(clauses.literals[k] >> 1), chosen)
        _flip(clauses, state, chosen, True)
