"""Making a child from two parents. Each kind has a class of its own, so that only the one in use is compiled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import by_class, inline
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.jit.vectors import from_bits, lanes_of, load, store, where
from lehr.numerics.random import RngState, next_u64, pick, uniform
from lehr.search.spaces import Permutation, Reals, Space

Genes = NDArray[Any]
# A blended gene may lie this share of its parents' distance beyond either (Eshelman and Schaffer, 1993).
_OVERREACH = 0.5


class _Cuts(NamedTuple):
    rng_state: RngState
    twice: bool


class _Uniform(NamedTuple):
    rng_state: RngState


class _Ordered(NamedTuple):
    rng_state: RngState
    taken: NDArray[np.bool_]


class _Blend(NamedTuple):
    rng_state: RngState
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def new_crossover(name: str | None, space: Space, rng_state: RngState) -> Any:
    fitting = ["order"] if isinstance(space, Permutation) else ["uniform", "one-point", "two-point"]
    fitting = ["blend"] * isinstance(space, Reals) + fitting
    name = name or fitting[0]
    if name not in fitting:
        raise InputError(f"crossover {name!r} does not fit {space}; use {' or '.join(map(repr, fitting))}")
    if name == "order":
        return _Ordered(rng_state, np.zeros(space.size, np.bool_))
    if name == "blend":
        return _Blend(rng_state, space.low, space.high)
    return _Uniform(rng_state) if name == "uniform" else _Cuts(rng_state, name == "two-point")


@inline
def _cut(rule: _Cuts, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    first, last = 0, 1 + pick(rule.rng_state, shared - 1)
    if rule.twice and shared > 2:
        other = 1 + pick(rule.rng_state, shared - 2)
        other += other >= last
        first, last = minimum(last, other), maximum(last, other)
    copy_range(mother, child, 0, len(child))
    copy_range(father, child, first, last)


@inline
def _mix(rule: _Uniform, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    lanes = lanes_of(child)
    for k in range(0, len(child), lanes):
        store(
            child, k, where(from_bits(next_u64(rule.rng_state), lanes), load(mother, k, lanes), load(father, k, lanes))
        )
    copy_range(mother, child, shared, len(child))


@inline
def _order(rule: _Ordered, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    """Davis's order crossover: a stretch stays where the mother has it, and the rest follow in the father's order."""
    i, j = pick(rule.rng_state, shared), pick(rule.rng_state, shared)
    first, last = minimum(i, j), maximum(i, j) + 1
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
        share = (1 + 2 * _OVERREACH) * uniform(rule.rng_state) - _OVERREACH
        child[k] = minimum(maximum(mother[k] + share * (father[k] - mother[k]), rule.low[k]), rule.high[k])
    copy_range(mother, child, shared, len(child))


# cross(rule, mother, father, child, shared) crosses the first `shared` genes. The child has the mother's length.
cross = by_class({_Cuts: _cut, _Uniform: _mix, _Ordered: _order, _Blend: _blend})
