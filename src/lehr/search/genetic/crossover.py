"""Crossover: one- and two-point, uniform, order (OX) and blend (BLX-alpha).

Each kind has a class of its own, so that only the one in use is compiled.
"""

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
_BLEND_ALPHA = 0.5


class _PointCrossoverState(NamedTuple):
    rng_state: RngState
    twice: bool


class _UniformCrossoverState(NamedTuple):
    rng_state: RngState


class _OrderCrossoverState(NamedTuple):
    rng_state: RngState
    taken: NDArray[np.bool_]


class _BlendCrossoverState(NamedTuple):
    rng_state: RngState
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def new_crossover(name: str | None, space: Space, rng_state: RngState) -> Any:
    fitting = ["order"] if isinstance(space, Permutation) else ["uniform", "one-point", "two-point"]
    fitting = ["blend", *fitting] if isinstance(space, Reals) else fitting
    name = name or fitting[0]
    if name not in fitting:
        raise InputError(f"crossover {name!r} does not fit {space}; use {' or '.join(map(repr, fitting))}")
    if name == "order":
        return _OrderCrossoverState(rng_state, np.zeros(space.size, np.bool_))
    if name == "blend":
        return _BlendCrossoverState(rng_state, space.low, space.high)
    return (
        _UniformCrossoverState(rng_state) if name == "uniform" else _PointCrossoverState(rng_state, name == "two-point")
    )


@inline
def _point_crossover(rule: _PointCrossoverState, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    first, last = 0, 1 + pick(rule.rng_state, shared - 1)
    if rule.twice and shared > 2:
        other = 1 + pick(rule.rng_state, shared - 2)
        other += other >= last
        first, last = minimum(last, other), maximum(last, other)
    copy_range(mother, child, 0, len(child))
    copy_range(father, child, first, last)


@inline
def _uniform_crossover(rule: _UniformCrossoverState, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    lanes = lanes_of(child)
    for k in range(0, len(child), lanes):
        mask = from_bits(next_u64(rule.rng_state), lanes)
        store(child, k, where(mask, load(mother, k, lanes), load(father, k, lanes)))
    copy_range(mother, child, shared, len(child))


@inline
def _order_crossover(rule: _OrderCrossoverState, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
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
def _blend_crossover(rule: _BlendCrossoverState, mother: Genes, father: Genes, child: Genes, shared: int) -> None:
    for k in range(shared):
        share = (1 + 2 * _BLEND_ALPHA) * uniform(rule.rng_state) - _BLEND_ALPHA
        child[k] = minimum(maximum(mother[k] + share * (father[k] - mother[k]), rule.low[k]), rule.high[k])
    copy_range(mother, child, shared, len(child))


# cross(rule, mother, father, child, shared) crosses the first `shared` genes. The child has the mother's length.
cross = by_class(
    {
        _PointCrossoverState: _point_crossover,
        _UniformCrossoverState: _uniform_crossover,
        _OrderCrossoverState: _order_crossover,
        _BlendCrossoverState: _blend_crossover,
    }
)
