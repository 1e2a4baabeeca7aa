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
from lehr.polynomial.encoding import Model

# The entries of `Walker.tally`. The first two count the false soft and firm clauses.
SOFT, FIRM, ENERGY, BEST, SOFT_ENERGY, CHANGED, PROMISING, PRESSURE, FLIPS, CREDIT = range(10)
MOST_BREAKS = 63

# What a flip is charged beyond the literals that it visits.
_VISITS_PER_FLIP = 8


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
    rng_state: RngState


def as_clauses(model: Model) -> Clauses:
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


def new_walker(clauses: Clauses, generator: np.random.Generator, increment: int) -> Walker:
    size, count = len(clauses.list_starts) // 2, len(clauses.weights)
    walker = Walker(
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
        tally=aligned_zeros((CREDIT + 1,), np.int64),
        rng_state=new_rng_state(generator),
    )
    walker.tally[BEST] = NOT_STARTED
    return walker


@inline
def _break(clauses: Clauses, walker: Walker, clause: Any) -> None:
    kind, tally = clauses.firm[clause], walker.tally
    walker.false[kind, np.uint64(tally[kind])], walker.places[clause] = clause, tally[kind]
    tally[kind] += 1
    tally[ENERGY] += clauses.weights[clause]
    tally[SOFT_ENERGY] += 0 if kind else clauses.weights[clause]


@inline
def _mend(clauses: Clauses, walker: Walker, clause: Any) -> None:
    kind, tally = clauses.firm[clause], walker.tally
    tally[kind] -= 1
    last = walker.false[kind, np.uint64(tally[kind])]
    walker.false[kind, walker.places[clause]], walker.places[last] = last, walker.places[clause]
    tally[ENERGY] -= clauses.weights[clause]
    tally[SOFT_ENERGY] -= 0 if kind else clauses.weights[clause]


@inline
def gain_of(clauses: Clauses, walker: Walker, i: Any) -> Any:
    return walker.gains[FIRM, i] + walker.gains[SOFT, i] * (walker.tally[PRESSURE] * clauses.scale)


@inline
def _offer(clauses: Clauses, walker: Walker, i: Any) -> None:
    if not walker.marks[1, i] and gain_of(clauses, walker, i) > 0:
        walker.marks[1, i], walker.promising[walker.tally[PROMISING]] = 1, i
        walker.tally[PROMISING] += 1


@inline
def credit(clauses: Clauses, walker: Walker, clause: Any, load: int) -> None:
    """Add to the gains of all of a clause's variables, and note those that are now promising."""
    walker.tally[CREDIT] -= 1 + np.int64(clauses.starts[clause + 1] - clauses.starts[clause])
    for k in range(clauses.starts[clause], clauses.starts[clause + 1]):
        i = clauses.literals[k] >> 1
        walker.gains[clauses.firm[clause], i] += load
        if load >= 0:
            _offer(clauses, walker, i)


@inline
def flip(clauses: Clauses, walker: Walker, i: Any, weighing: bool) -> None:
    supports, tally, starts = walker.supports, walker.tally, clauses.list_starts
    falling, rising = 2 * i + 1 - walker.up[i], 2 * i + walker.up[i]
    walker.up[i] ^= 1
    for k in range(starts[falling], starts[falling + 1]):
        clause = clauses.lists[k]
        if supports[clause, 0] == 0:
            _mend(clauses, walker, clause)
            if weighing:
                credit(clauses, walker, clause, -walker.loads[clause])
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
                credit(clauses, walker, clause, walker.loads[clause])
        elif weighing and supports[clause, 0] == 1:
            walker.gains[clauses.firm[clause], supports[clause, 1]] -= walker.loads[clause]
    tally[FLIPS] += 1
    tally[CREDIT] -= (_VISITS_PER_FLIP + np.int64(starts[2 * i + 2] - starts[2 * i])) * (1 + weighing)
    walker.flipped_at[i] = tally[FLIPS]
    if not walker.marks[0, i]:
        walker.marks[0, i], walker.changed[tally[CHANGED]] = 1, i
        tally[CHANGED] += 1
    if tally[ENERGY] < tally[BEST]:
        for place in range(tally[CHANGED]):
            j = walker.changed[place]
            walker.best[j], walker.marks[0, j] = walker.up[j], 0
        tally[BEST], tally[CHANGED] = tally[ENERGY], 0


@subroutine
def find_gains(clauses: Clauses, walker: Walker) -> None:
    for i in range(len(walker.up)):
        walker.gains[SOFT, i] = walker.gains[FIRM, i] = 0
    for clause in range(len(walker.loads)):
        if walker.supports[clause, 0] == 1:
            walker.gains[clauses.firm[clause], walker.supports[clause, 1]] -= walker.loads[clause]
    for kind in range(2):
        for place in range(walker.tally[kind]):
            credit(clauses, walker, walker.false[kind, place], walker.loads[walker.false[kind, place]])
    walker.tally[CREDIT] -= len(walker.loads)


@kernel
def take_stock(clauses: Clauses, walker: Walker) -> None:
    for i in range(len(walker.up)):
        walker.best[i], literal = walker.up[i], 2 * i + walker.up[i]
        for k in range(clauses.list_starts[literal], clauses.list_starts[literal + 1]):
            walker.supports[clauses.lists[k], 0] += 1
            walker.supports[clauses.lists[k], 1] ^= i
    for clause in range(len(walker.loads)):
        if walker.supports[clause, 0] == 0:
            _break(clauses, walker, clause)
    find_gains(clauses, walker)
    walker.tally[BEST], walker.tally[CREDIT] = walker.tally[ENERGY], 0
