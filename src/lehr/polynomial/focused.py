"""Searches that flip only to mend a false clause. One step is about as much work as a sweep.

`_walk` is probSAT (Balint and Schöning, 2012) on the firm clauses.
`_weigh` descends on weights that grow where it is stuck: a weight for each firm clause (Morris, 1993), and one pressure
on all soft ones, which rises while they cost no less than in the best state (Zheng, Chen, Li and He, 2024).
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
    CREDIT,
    ENERGY,
    FIRM,
    FLIPS,
    MOST_BREAKS,
    PRESSURE,
    PROMISING,
    SOFT,
    SOFT_ENERGY,
    Clauses,
    Walker,
    credit,
    find_gains,
    flip,
    gain_of,
    new_walker,
    take_stock,
)

# Work is counted in visits to a literal, so that the clock has no say in a result.
_VISIT_SECONDS = 4e-9
_SAMPLED = 24
# At this pressure all weights are halved, so that old lessons fade.
_MOST_PRESSURE = 1000
# With no hard clause, a search that leaves more than this share of the weight false after so many steps gives up.
# The clauses are then far from satisfiable, and annealing makes better use of the time.
_HOPELESS, _TRIAL_STEPS = 0.015, 100


class FocusedTask:
    """One run, which goes on from stage to stage.

    Args:
        walks: Whether to walk until the firm clauses hold, and only then to weigh.
        increment: What a false firm clause gains where the search is stuck, against 1 for the mean soft clause.
    """

    temperature = math.nan

    def __init__(
        self, clauses: Clauses, step_seconds: float, generator: np.random.Generator, walks: bool, increment: int
    ) -> None:
        self.clauses, self.step_seconds, self.walks, self.increment = clauses, step_seconds, walks, increment
        self.walker = new_walker(clauses, generator, increment)
        self.best_energies = self.walker.tally[BEST : BEST + 1]
        self._steps, self._hopeless = 0, math.inf if clauses.any_hard else _HOPELESS * clauses.weights.sum()

    @property
    def evaluations(self) -> int:
        return int(self.walker.tally[FLIPS])

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.walker.best[None] > 0

    def advance(self, first: int, last: int, total: int) -> bool:
        if self.best_energies[0] == NOT_STARTED:
            take_stock(self.clauses, self.walker)
        on_trial = min(last - first, max(_TRIAL_STEPS - self._steps, 0))
        self._search(on_trial)
        if self._steps >= _TRIAL_STEPS and self.best_energies[0] > self._hopeless:
            return True
        self._search(last - first - on_trial)
        return False

    def _search(self, steps: int) -> None:
        self._steps += steps
        self.walker.tally[CREDIT] += steps * math.ceil(self.step_seconds / _VISIT_SECONDS)
        self.walks = self.walks and not _walk(self.clauses, self.walker)
        if not self.walks:
            _weigh(self.clauses, self.walker, self.increment)


@kernel
def _walk(clauses: Clauses, walker: Walker) -> bool:
    """Return whether the firm clauses all hold."""
    tally = walker.tally
    while tally[CREDIT] > 0 and tally[FIRM]:
        clause = walker.false[FIRM, pick(walker.rng_state, tally[FIRM])]
        chosen, total = 0, 0.0
        for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
            opposite, breaks = clauses.literals[k] ^ 1, 0
            first, last = clauses.list_starts[opposite], clauses.list_starts[opposite + 1]
            for place in range(first, last):
                other = clauses.lists[place]
                breaks += (walker.supports[other, 0] == 1) & clauses.firm[other]
            tally[CREDIT] -= 1 + np.int64(last - first) // 2
            chance = clauses.chances[min(breaks, MOST_BREAKS)]
            total += chance
            chosen = np.int64(opposite >> 1) if uniform(walker.rng_state) * total <= chance else chosen  # type: ignore[assignment]
        flip(clauses, walker, chosen, False)
    if tally[FIRM]:
        return False
    find_gains(clauses, walker)
    return True


@inline
def _better(clauses: Clauses, walker: Walker, i: Any, chosen: Any) -> Any:
    """The variable with the greater gain, or else the one that has rested longer."""
    if chosen < 0:
        return i
    lead = gain_of(clauses, walker, i) - gain_of(clauses, walker, chosen)
    return i if lead > 0 or (lead == 0 and walker.flipped_at[i] < walker.flipped_at[chosen]) else chosen


@inline
def _raise_weights(clauses: Clauses, walker: Walker, increment: int) -> None:
    tally = walker.tally
    for place in range(tally[FIRM]):
        walker.loads[walker.false[FIRM, place]] += increment
        credit(clauses, walker, walker.false[FIRM, place], increment)
    if tally[SOFT_ENERGY] >= tally[BEST] or not clauses.scale:
        tally[PRESSURE] += 1
        if tally[PRESSURE] >= (_MOST_PRESSURE if clauses.scale else _MOST_PRESSURE + len(walker.up)):
            tally[PRESSURE] //= 2
            for clause in range(len(walker.loads)):
                if clauses.firm[clause]:
                    walker.loads[clause] = (walker.loads[clause] + increment) // 2
            find_gains(clauses, walker)
        for place in range(tally[SOFT]):
            credit(clauses, walker, walker.false[SOFT, place], 0)


@kernel
def _weigh(clauses: Clauses, walker: Walker, increment: int) -> None:
    tally = walker.tally
    while tally[CREDIT] > 0 and tally[ENERGY]:
        chosen, seen = -1, 0
        while seen < min(tally[PROMISING], _SAMPLED):
            place = seen if tally[PROMISING] <= _SAMPLED else pick(walker.rng_state, tally[PROMISING])
            i = np.int64(walker.promising[place])
            if gain_of(clauses, walker, i) > 0:
                chosen, seen = _better(clauses, walker, i, chosen), seen + 1
            else:
                tally[PROMISING] -= 1
                walker.marks[1, i], walker.promising[place] = 0, walker.promising[tally[PROMISING]]
        tally[CREDIT] -= seen
        if chosen < 0:
            _raise_weights(clauses, walker, increment)
            kind = FIRM if tally[FIRM] else SOFT
            clause = walker.false[kind, pick(walker.rng_state, tally[kind])]
            for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
                chosen = _better(clauses, walker, np.int64(clauses.literals[k] >> 1), chosen)
        flip(clauses, walker, chosen, True)
