"""Searches that flip only to mend a false clause. One step is about as much work as a sweep.

The firm clauses are the hard ones, or all if none is hard. `_walk` is probSAT (Balint and Schöning, 2012) on those.
`_weigh` descends on weights that grow where it is stuck: a weight for each firm clause (Morris, 1993), and one pressure
on all soft ones, which rises while they cost no less than in the best state (Zheng, Chen, Li and He, 2024).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.search import NOT_STARTED
from lehr.polynomial.encoding import Model
from lehr.run.jit import inline, kernel, subroutine
from lehr.run.random import Dice, new_dice, pick, uniform
from lehr.run.vectors import aligned_zeros

# The entries of `Walker.tally`. The first two count the false soft and firm clauses.
_SOFT, _FIRM, _ENERGY, _BEST, _SOFT_ENERGY, _CHANGED, _PROMISING, _PRESSURE, _FLIPS, _CREDIT = range(10)
# Work is counted in visits to a literal, so that the clock has no say in a result.
_VISIT_SECONDS, _VISITS_PER_FLIP = 4e-9, 8
_SAMPLED = 24
# At this pressure all weights are halved, so that old lessons fade.
_MOST_PRESSURE = 1000
_MOST_BREAKS = 63
# With no hard clause, a search that leaves more than this share of the weight false after so many steps gives up.
# The clauses are then far from satisfiable, and annealing makes better use of the time.
_HOPELESS, _TRIAL_STEPS = 0.015, 100


class Clauses(NamedTuple):
    """A model's terms, and for each literal the terms that hold it. An active term is a false clause.

    Attributes:
        chances: The relative chance of a flip that breaks so many firm clauses.
        scale: One over the mean weight of the soft clauses, or 0 if there is none.
    """

    starts: NDArray[np.uint64]
    literals: NDArray[np.uint32]
    list_starts: NDArray[np.uint64]
    lists: NDArray[np.uint32]
    weights: NDArray[np.int64]
    firm: NDArray[np.uint8]
    chances: NDArray[np.float64]
    scale: float
    any_hard: bool


class Walker(NamedTuple):
    """The state of one search.

    Attributes:
        supports: For each clause, how many variables satisfy it, and the exclusive or of their numbers.
        false: The false soft clauses in one row, and the firm ones in another. `places` says where each stands.
        changed: The variables that may differ from the best state, each marked in `marks[0]`.
        promising: Every variable with a gain, and some that had one, each marked in `marks[1]`.
        gains: What flipping each variable would save in the soft clauses, and in the firm ones, by `loads`.
    """

    up: NDArray[np.uint8]
    best: NDArray[np.uint8]
    supports: NDArray[np.uint32]
    false: NDArray[np.uint32]
    places: NDArray[np.uint32]
    changed: NDArray[np.uint32]
    promising: NDArray[np.uint32]
    marks: NDArray[np.uint8]
    gains: NDArray[np.int64]
    loads: NDArray[np.int64]
    flipped_at: NDArray[np.int64]
    tally: NDArray[np.int64]
    dice: Dice


def as_clauses(model: Model) -> Clauses:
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
        size, count = len(clauses.list_starts) // 2, len(clauses.weights)
        self.walker = Walker(
            up=generator.integers(0, 2, size, np.uint8),
            best=np.zeros(size, np.uint8),
            supports=np.zeros((count, 2), np.uint32),
            false=np.zeros((2, count), np.uint32),
            places=np.zeros(count, np.uint32),
            changed=np.zeros(size, np.uint32),
            promising=np.zeros(size, np.uint32),
            marks=np.zeros((2, size), np.uint8),
            gains=np.zeros((2, size), np.int64),
            loads=np.where(clauses.firm, increment, clauses.weights),
            flipped_at=np.zeros(size, np.int64),
            tally=aligned_zeros((_CREDIT + 1,), np.int64),
            dice=new_dice(generator),
        )
        self.walker.tally[_BEST] = NOT_STARTED
        self.best_energies = self.walker.tally[_BEST : _BEST + 1]
        self._steps, self._hopeless = 0, math.inf if clauses.any_hard else _HOPELESS * clauses.weights.sum()

    @property
    def evaluations(self) -> int:
        return int(self.walker.tally[_FLIPS])

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return self.walker.best[None] > 0

    def advance(self, first: int, last: int, total: int) -> bool:
        if self.best_energies[0] == NOT_STARTED:
            _begin(self.clauses, self.walker)
        on_trial = min(last - first, max(_TRIAL_STEPS - self._steps, 0))
        self._search(on_trial)
        if self._steps >= _TRIAL_STEPS and self.best_energies[0] > self._hopeless:
            return True
        self._search(last - first - on_trial)
        return False

    def _search(self, steps: int) -> None:
        self._steps += steps
        self.walker.tally[_CREDIT] += steps * math.ceil(self.step_seconds / _VISIT_SECONDS)
        self.walks = self.walks and not _walk(self.clauses, self.walker)
        if not self.walks:
            _weigh(self.clauses, self.walker, self.increment)


@inline
def _break(clauses: Clauses, walker: Walker, clause: Any) -> None:
    kind, tally = clauses.firm[clause], walker.tally
    walker.false[kind, np.uint64(tally[kind])], walker.places[clause] = clause, tally[kind]
    tally[kind] += 1
    tally[_ENERGY] += clauses.weights[clause]
    tally[_SOFT_ENERGY] += 0 if kind else clauses.weights[clause]


@inline
def _mend(clauses: Clauses, walker: Walker, clause: Any) -> None:
    kind, tally = clauses.firm[clause], walker.tally
    tally[kind] -= 1
    last = walker.false[kind, np.uint64(tally[kind])]
    walker.false[kind, walker.places[clause]], walker.places[last] = last, walker.places[clause]
    tally[_ENERGY] -= clauses.weights[clause]
    tally[_SOFT_ENERGY] -= 0 if kind else clauses.weights[clause]


@inline
def _gain(clauses: Clauses, walker: Walker, i: Any) -> Any:
    return walker.gains[_FIRM, i] + walker.gains[_SOFT, i] * (walker.tally[_PRESSURE] * clauses.scale)


@inline
def _offer(clauses: Clauses, walker: Walker, i: Any) -> None:
    if not walker.marks[1, i] and _gain(clauses, walker, i) > 0:
        walker.marks[1, i], walker.promising[walker.tally[_PROMISING]] = 1, i
        walker.tally[_PROMISING] += 1


@inline
def _credit(clauses: Clauses, walker: Walker, clause: Any, load: int) -> None:
    """Add to the gains of all of a clause's variables, and note those that are now promising."""
    walker.tally[_CREDIT] -= 1 + np.int64(clauses.starts[clause + 1] - clauses.starts[clause])
    for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
        i = clauses.literals[k] >> 1
        walker.gains[clauses.firm[clause], i] += load
        if load >= 0:
            _offer(clauses, walker, i)


@inline
def _flip(clauses: Clauses, walker: Walker, i: Any, weighing: bool) -> None:
    supports, tally, starts = walker.supports, walker.tally, clauses.list_starts
    falling, rising = 2 * i + 1 - walker.up[i], 2 * i + walker.up[i]
    walker.up[i] ^= 1
    for k in range(starts[falling], starts[falling + 1]):
        clause = clauses.lists[k]
        if supports[clause, 0] == 0:
            _mend(clauses, walker, clause)
            if weighing:
                _credit(clauses, walker, clause, -walker.loads[clause])
                walker.gains[clauses.firm[clause], i] -= walker.loads[clause]
        elif weighing and supports[clause, 0] == 1:
            walker.gains[clauses.firm[clause], supports[clause, 1]] += walker.loads[clause]
            _offer(clauses, walker, supports[clause, 1])
        supports[clause, 0] += 1
        supports[clause, 1] ^= i
    for k in range(starts[rising], starts[rising + 1]):
        clause = clauses.lists[k]
        supports[clause, 0] -= 1
        supports[clause, 1] ^= i
        if supports[clause, 0] == 0:
            _break(clauses, walker, clause)
            if weighing:
                walker.gains[clauses.firm[clause], i] += walker.loads[clause]
                _credit(clauses, walker, clause, walker.loads[clause])
        elif weighing and supports[clause, 0] == 1:
            walker.gains[clauses.firm[clause], supports[clause, 1]] -= walker.loads[clause]
    tally[_FLIPS] += 1
    tally[_CREDIT] -= (_VISITS_PER_FLIP + np.int64(starts[2 * i + 2] - starts[2 * i])) * (1 + weighing)
    walker.flipped_at[i] = tally[_FLIPS]
    if not walker.marks[0, i]:
        walker.marks[0, i], walker.changed[tally[_CHANGED]] = 1, i
        tally[_CHANGED] += 1
    if tally[_ENERGY] < tally[_BEST]:
        for place in range(tally[_CHANGED]):
            j = walker.changed[place]
            walker.best[j], walker.marks[0, j] = walker.up[j], 0
        tally[_BEST], tally[_CHANGED] = tally[_ENERGY], 0


@subroutine
def _find_gains(clauses: Clauses, walker: Walker) -> None:
    for i in range(len(walker.up)):
        walker.gains[_SOFT, i] = walker.gains[_FIRM, i] = 0
    for clause in range(len(walker.loads)):
        if walker.supports[clause, 0] == 1:
            walker.gains[clauses.firm[clause], walker.supports[clause, 1]] -= walker.loads[clause]
    for kind in range(2):
        for place in range(walker.tally[kind]):
            _credit(clauses, walker, walker.false[kind, place], walker.loads[walker.false[kind, place]])
    walker.tally[_CREDIT] -= len(walker.loads)


@kernel
def _begin(clauses: Clauses, walker: Walker) -> None:
    for i in range(len(walker.up)):
        walker.best[i], literal = walker.up[i], 2 * i + walker.up[i]
        for k in range(clauses.list_starts[literal], clauses.list_starts[literal + 1]):
            walker.supports[clauses.lists[k], 0] += 1
            walker.supports[clauses.lists[k], 1] ^= i
    for clause in range(len(walker.loads)):
        if walker.supports[clause, 0] == 0:
            _break(clauses, walker, clause)
    _find_gains(clauses, walker)
    walker.tally[_BEST], walker.tally[_CREDIT] = walker.tally[_ENERGY], 0


@kernel
def _walk(clauses: Clauses, walker: Walker) -> bool:
    """Return whether the firm clauses all hold."""
    tally = walker.tally
    while tally[_CREDIT] > 0 and tally[_FIRM]:
        clause = walker.false[_FIRM, pick(walker.dice, tally[_FIRM])]
        chosen, total = 0, 0.0
        for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
            opposite, breaks = clauses.literals[k] ^ 1, 0
            first, last = clauses.list_starts[opposite], clauses.list_starts[opposite + 1]
            for place in range(first, last):
                other = clauses.lists[place]
                breaks += (walker.supports[other, 0] == 1) & clauses.firm[other]
            tally[_CREDIT] -= 1 + np.int64(last - first) // 2
            chance = clauses.chances[min(breaks, _MOST_BREAKS)]
            total += chance
            chosen = np.int64(opposite >> 1) if uniform(walker.dice) * total <= chance else chosen  # type: ignore[assignment]
        _flip(clauses, walker, chosen, False)
    if tally[_FIRM]:
        return False
    _find_gains(clauses, walker)
    return True


@inline
def _better(clauses: Clauses, walker: Walker, i: Any, chosen: Any) -> Any:
    """The variable with the greater gain, or else the one that has rested longer."""
    if chosen < 0:
        return i
    lead = _gain(clauses, walker, i) - _gain(clauses, walker, chosen)
    return i if lead > 0 or (lead == 0 and walker.flipped_at[i] < walker.flipped_at[chosen]) else chosen


@inline
def _raise_weights(clauses: Clauses, walker: Walker, increment: int) -> None:
    tally = walker.tally
    for place in range(tally[_FIRM]):
        walker.loads[walker.false[_FIRM, place]] += increment
        _credit(clauses, walker, walker.false[_FIRM, place], increment)
    if tally[_SOFT_ENERGY] >= tally[_BEST] or not clauses.scale:
        tally[_PRESSURE] += 1
        if tally[_PRESSURE] >= (_MOST_PRESSURE if clauses.scale else _MOST_PRESSURE + len(walker.up)):
            tally[_PRESSURE] //= 2
            for clause in range(len(walker.loads)):
                if clauses.firm[clause]:
                    walker.loads[clause] = (walker.loads[clause] + increment) // 2
            _find_gains(clauses, walker)
        for place in range(tally[_SOFT]):
            _credit(clauses, walker, walker.false[_SOFT, place], 0)


@kernel
def _weigh(clauses: Clauses, walker: Walker, increment: int) -> None:
    tally = walker.tally
    while tally[_CREDIT] > 0 and tally[_ENERGY]:
        chosen, seen = -1, 0
        while seen < min(tally[_PROMISING], _SAMPLED):
            place = seen if tally[_PROMISING] <= _SAMPLED else pick(walker.dice, tally[_PROMISING])
            i = np.int64(walker.promising[place])
            if _gain(clauses, walker, i) > 0:
                chosen, seen = _better(clauses, walker, i, chosen), seen + 1
            else:
                tally[_PROMISING] -= 1
                walker.marks[1, i], walker.promising[place] = 0, walker.promising[tally[_PROMISING]]
        tally[_CREDIT] -= seen
        if chosen < 0:
            _raise_weights(clauses, walker, increment)
            kind = _FIRM if tally[_FIRM] else _SOFT
            clause = walker.false[kind, pick(walker.dice, tally[kind])]
            for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
                chosen = _better(clauses, walker, np.int64(clauses.literals[k] >> 1), chosen)
        _flip(clauses, walker, chosen, True)
