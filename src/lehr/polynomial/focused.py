"""Focused local search for SAT and MaxSAT. One step is about as much work as a sweep.

`_probsat` is probSAT (Balint and Schöning, 2012) on the firm clauses. `_clause_weighting` descends on penalties that
grow at local minima: one for each firm clause (the breakout method of Morris, 1993), and one multiplier for all soft
ones, which rises while they cost no less than in the best state (SPB-MaxSAT: Zheng, Chen, Li and He, 2024).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.search import NOT_STARTED
from lehr.jit.decorators import inline, kernel
from lehr.numerics.random import pick, uniform
from lehr.polynomial.clauses import (
    BEST,
    ENERGY,
    FIRM,
    FLIPS,
    MOST_BREAKS,
    MULTIPLIER,
    PROMISING,
    SOFT,
    SOFT_ENERGY,
    WORK_LEFT,
    Clauses,
    ClauseState,
    add_to_scores,
    compute_scores,
    flip,
    initialize_counts,
    new_clause_state,
    score_of,
)

# Work is counted in visits to a literal, so that the clock has no say in a result.
_VISIT_SECONDS = 4e-9
_SAMPLED = 24
# At this multiplier all penalties are halved, so that old ones fade.
_MAX_MULTIPLIER = 1000
# With no hard clause, a search that leaves more than this share of the weight false after so many steps gives up.
# The clauses are then far from satisfiable, and annealing makes better use of the time.
_HOPELESS, _TRIAL_STEPS = 0.015, 100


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
        self.state = new_clause_state(clauses, generator, increment)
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
            initialize_counts(self.clauses, self.state)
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
            probability = clauses.probabilities[min(breaks, MOST_BREAKS)]
            total += probability
            chosen = np.int64(opposite >> 1) if uniform(state.rng_state) * total <= probability else chosen  # type: ignore[assignment]
        flip(clauses, state, chosen, False)
    if counters[FIRM]:
        return False
    compute_scores(clauses, state)
    return True


@inline
def _better(clauses: Clauses, state: ClauseState, i: Any, chosen: Any) -> Any:
    """The variable with the higher score, or else the one that was flipped longer ago."""
    if chosen < 0:
        return i
    lead = score_of(clauses, state, i) - score_of(clauses, state, chosen)
    return i if lead > 0 or (lead == 0 and state.flipped_at[i] < state.flipped_at[chosen]) else chosen


@inline
def _raise_penalties(clauses: Clauses, state: ClauseState, increment: int) -> None:
    counters = state.counters
    for place in range(counters[FIRM]):
        state.penalties[state.false[FIRM, place]] += increment
        add_to_scores(clauses, state, state.false[FIRM, place], increment)
    if counters[SOFT_ENERGY] >= counters[BEST] or not clauses.scale:
        counters[MULTIPLIER] += 1
        if counters[MULTIPLIER] >= (_MAX_MULTIPLIER if clauses.scale else _MAX_MULTIPLIER + len(state.up)):
            counters[MULTIPLIER] //= 2
            for clause in range(len(state.penalties)):
                if clauses.firm[clause]:
                    state.penalties[clause] = (state.penalties[clause] + increment) // 2
            compute_scores(clauses, state)
        for place in range(counters[SOFT]):
            add_to_scores(clauses, state, state.false[SOFT, place], 0)


@kernel
def _clause_weighting(clauses: Clauses, state: ClauseState, increment: int) -> None:
    counters = state.counters
    while counters[WORK_LEFT] > 0 and counters[ENERGY]:
        chosen, seen = -1, 0
        while seen < min(counters[PROMISING], _SAMPLED):
            place = seen if counters[PROMISING] <= _SAMPLED else pick(state.rng_state, counters[PROMISING])
            i = np.int64(state.promising[place])
            if score_of(clauses, state, i) > 0:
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
        flip(clauses, state, chosen, True)
