"""Making a child from two parents. Each kind has a class of its own, so that only the one in use is compiled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.run.errors import InputError
from lehr.run.jit import by_class, inline
from lehr.run.random import Dice, pick, roll, uniform
from lehr.run.scalars import copy_range, greater, lesser
from lehr.run.vectors import from_bits, lanes_of, load, store, where
from lehr.search.spaces import Permutation, Reals, Space

Genes = NDArray[Any]
# A blended gene may lie this share of its parents' distance beyond either (Eshelman and Schaffer, 1993).
_OVERREACH = 0.5


class _Cuts(NamedTuple):
    dice: Dice
    twice: bool


class _Uniform(NamedTuple):
    dice: Dice


class _Ordered(NamedTuple):
    dice: Dice
    taken: NDArray[np.bool_]


class _Blend(NamedTuple):
    dice: Dice
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def new_crossover(name: str | None, space: Space, dice: Dice) -> Any:
    fitting = ["order"] if isinstance(space, Permutation) else ["uniform", "one-point", "two-point"]
    fitting = ["blend"] * isinstance(space, Reals) + fitting
    name = name or fitting[0]
    if name not in fitting:
        raise InputError(f"crossover {name!r} does not fit {space}; use {' or '.join(map(repr, fitting))}")
    if name == "order":
        return _Ordered(dice, np.zeros(space.size, np.bool_))
    if name == "blend":
        return _Blend(dice, space.low, space.high)
    return _Uniform(dice) if name == "uniform" else _Cuts(dice, name == "two-point")


@inline
def _cut(rule: _Cuts, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    first, last = 0, 1 + pick(rule.dice, shared - 1)
    if rule.twice and shared > 2:
        other = 1 + pick(rule.dice, shared - 2)
        other += other >= last
        first, last = lesser(last, other), greater(last, other)
    copy_range(mother, child, 0, len(child))
    copy_range(father, child, first, last)


@inline
def _mix(rule: _Uniform, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    lanes = lanes_of(child)
    for k in range(0, len(child), lanes):
        store(child, k, where(from_bits(roll(rule.dice), lanes), load(mother, k, lanes), load(father, k, lanes)))
    copy_range(mother, child, shared, len(child))


@inline
def _order(rule: _Ordered, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    """Davis's order crossover: a stretch stays where the mother has it, and the rest follow in the father's order."""
    i, j = pick(rule.dice, shared), pick(rule.dice, shared)
    first, last = lesser(i, j), greater(i, j) + 1
    for k in range(shared):
        child[k], rule.taken[mother[k]] = mother[k], first <= k < last
    place = 0
    for k in range(shared):
        if not rule.taken[father[k]]:
            place = last if place == first else place
            child[place] = father[k]
            place += 1


@inline
def _blend(rule: _Blend, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    for k in range(shared):
        share = (1 + 2 * _OVERREACH) * uniform(rule.dice) - _OVERREACH
        child[k] = lesser(greater(mother[k] + share * (father[k] - mother[k]), rule.low[k]), rule.high[k])
    copy_range(mother, child, shared, len(child))


# cross(rule, mother, father, child, shared) crosses the first `shared` genes. The child has the mother's length.
cross = by_class({_Cuts: _cut, _Uniform: _mix, _Ordered: _order, _Blend: _blend})
