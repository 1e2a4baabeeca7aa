"""A population of formulas, with a few places for each size so that small ones keep their say.

A child takes the place of the worst of its size if it is better. The others go on as they are, which is replication.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range
from lehr.numerics.random import pick, scrambled, uniform
from lehr.search.genetic.selection import Selection, choose
from lehr.symbolic import codes as c
from lehr.symbolic.sheets import Sheet, reach
from lehr.symbolic.trees import Tree, simplify
from lehr.symbolic.tuning import FLOOR, Solver, tune
from lehr.symbolic.variation import GRAFT, GUIDE, SHAKE, Draft, grow, guide, vary

EXACT = 10 * FLOOR
# Formulas whose losses differ by less than this part are taken to be one formula.
_SAME = 1e-4
# Anywhere in the data's box, values may spread over at most so many of the target's standard deviations.
_WILDEST = 200.0
_STEPS, _IMMIGRANT_STEPS = 6, 20
_BIRTH_WORK = 300


class Pool(NamedTuple):
    """The places for size s are a block of `niche` rows. An empty one has an infinite loss.

    Attributes:
        costs: What parents are chosen by: the log loss, plus `parsimony` for each node.
        wary: Whether formulas that may have a pole are kept out.
    """

    codes: NDArray[np.int64]
    values: NDArray[np.float64]
    losses: NDArray[np.float64]
    costs: NDArray[np.float64]
    niche: int
    parsimony: float
    wary: bool


def new_pool(largest: int, niche: int, parsimony: float, *, wary: bool) -> Pool:
    count = largest * niche
    codes, values, (losses, costs) = (
        np.zeros((count, largest), np.int64),
        np.zeros((count, largest)),
        np.full((2, count), np.inf),
    )
    return Pool(codes, values, losses, costs, niche, parsimony, wary)


class Nursery(NamedTuple):
    """What breeding needs besides a pool and a sheet.

    Attributes:
        kinds: The kinds of variation, each as often as it should be drawn.
        seen: Hashes of the shapes that have been tried.
        barred: Whether a code may be used only with a constant. Variation can put anything in a constant's place.
        births: How many children have been fitted.
    """

    draft: Draft
    mother: Tree
    father: Tree
    child: Tree
    solver: Solver
    selection: Selection
    kinds: NDArray[np.int64]
    seen: NDArray[np.uint64]
    barred: NDArray[np.bool_]
    deepest: int
    most_constants: int
    births: NDArray[np.int64]


@subroutine
def _consider(pool: Pool, sheet: Sheet, nursery: Nursery, size: int, steps: int) -> None:
    child, worst = nursery.child, (size - 1) * pool.niche
    for place in range(worst, worst + pool.niche):
        worst = place if pool.losses[place] > pool.losses[worst] else worst
    loss = tune(sheet, child, size, nursery.solver, steps, pool.losses[worst] if steps == _STEPS else math.inf)
    nursery.births[0] += 1
    if not loss < pool.losses[worst]:
        return
    # An exact fit speaks for itself.
    if pool.wary and loss > EXACT and not reach(sheet, child, size) * abs(nursery.solver.outer[0]) < _WILDEST:
        return
    for place in range(len(pool.losses)):
        if abs(pool.losses[place] - loss) < _SAME * loss:
            if place < size * pool.niche:
                return
            pool.losses[place] = pool.costs[place] = math.inf
    copy_range(child.codes, pool.codes[worst], 0, size)
    copy_range(child.values, pool.values[worst], 0, size)
    pool.losses[worst], pool.costs[worst] = loss, math.log(loss) + pool.parsimony * size


@inline
def _parent(pool: Pool, nursery: Nursery, tree: Tree) -> int:
    """Returns its size, or 0 if the tournament met only empty places."""
    place = choose(nursery.selection, pool.costs, nursery.draft.rng_state)
    if pool.costs[place] == math.inf:
        return 0
    size = simplify(pool.codes[place], pool.values[place], place // pool.niche + 1, tree)
    # With other constants a tree can simplify in another way, and outgrow the sheet.
    return size if size <= pool.codes.shape[1] else 0


@inline
def _is_allowed(pool: Pool, nursery: Nursery, size: int) -> bool:
    codes, constants = nursery.child.codes, 0
    for node in range(size):
        constants += codes[node] == c.CONSTANT
        if codes[node] < c.VARIABLE and nursery.barred[codes[node]] and codes[node - 1] != c.CONSTANT:
            return False
    return (
        0 < size <= pool.codes.shape[1]
        and nursery.child.depths[size - 1] <= nursery.deepest
        and constants <= nursery.most_constants
    )


@kernel
def breed(pool: Pool, sheet: Sheet, nursery: Nursery, work: int, random_share: float) -> None:
    """Breed until the sheet has counted so much work. A share of the children have no parents."""
    draft, mother, father, child, seen = nursery.draft, nursery.mother, nursery.father, nursery.child, nursery.seen
    while sheet.work[0] < work:
        kind, draft.length[0] = nursery.kinds[pick(draft.rng_state, len(nursery.kinds))], 0
        size = _parent(pool, nursery, mother) if uniform(draft.rng_state) >= random_share else 0
        other_size = _parent(pool, nursery, father) if size and kind <= GRAFT else size
        if not other_size:
            grow(draft, sheet, 1 + pick(draft.rng_state, 6))
        elif kind == GUIDE:
            guide(draft, sheet, mother, size, pool.codes.shape[1] - size, nursery.solver)
        else:
            vary(draft, sheet, kind, mother, size, father, other_size)
        sheet.work[0] += _BIRTH_WORK + 15 * size
        size = simplify(draft.codes, draft.values, draft.length[0], child) if draft.length[0] else 0
        if _is_allowed(pool, nursery, size):
            key = scrambled(child.keys[size - 1] + np.uint64(size))
            slot = key & np.uint64(len(seen) - 1)
            # A shape with constants may do better from another start.
            if seen[slot] != key or (child.tuned[size - 1] and (kind == SHAKE or uniform(draft.rng_state) < 0.1)):
                seen[slot] = key
                _consider(pool, sheet, nursery, size, _STEPS)


@kernel
def admit(pool: Pool, sheet: Sheet, nursery: Nursery, codes: NDArray[np.int64], values: NDArray[np.float64]) -> None:
    """Fit a formula from elsewhere to this sheet's rows, and give it a place if it earns one."""
    size = simplify(codes, values, len(codes), nursery.child)
    if _is_allowed(pool, nursery, size):
        _consider(pool, sheet, nursery, size, _IMMIGRANT_STEPS)


def front_of(pool: Pool) -> list[int]:
    """The places of the formulas that no smaller one matches, from the smallest up."""
    losses = pool.losses.reshape(-1, pool.niche)
    least = losses.min(axis=1)
    sizes = np.flatnonzero(least < np.r_[np.inf, np.minimum.accumulate(least)[:-1]])
    return (sizes * pool.niche + losses.argmin(axis=1)[sizes]).tolist()  # type: ignore[no-any-return]


def genes_at(pool: Pool, place: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    size = place // pool.niche + 1
    return pool.codes[place, :size].copy(), pool.values[place, :size].copy()
