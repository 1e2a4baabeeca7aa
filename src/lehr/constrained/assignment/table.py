"""The table of what every swap would cost, kept up to date in vector code.

After items u and v are swapped, the entry of any other two changes by a product of two differences (Taillard, 1991).
The entries of u and v take one more product of the flows with a vector, so that a move takes about 1.5 n² operations.

Only a triangle is kept, in strips as wide as a vector. Strip b has a vector for each row down to its own last column.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.assignment.costs import AssignmentCosts, are_whole
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import by_class, inline
from lehr.jit.scalars import minimum, widened
from lehr.jit.vectors import (
    CACHE_LINE,
    aligned_zeros,
    convert,
    from_bits,
    lanes_of,
    load,
    lowest_bit,
    smallest,
    splat,
    store,
    to_bits,
    where,
)

_NO_INTEGER = 2**31 - 1


class SwapFactors(NamedTuple):
    """An `AssignmentCosts` in the narrowest exact type, padded to whole vectors. `linear` has a row for each place."""

    flows: NDArray[Any]
    distances: NDArray[Any]
    signs: Indices
    linear: NDArray[Any]


class SwapLayout(NamedTuple):
    """What all walks share.

    Attributes:
        terms: One of the classes in `EXCHANGES`.
        products: How many products of two gaps each entry changes by.
        unit: The energy that a cost of 1 stands for.
        never: More than any swap costs.
        first_table, first_fields, first_cost: Those of the identity permutation.
        swaps: For each vector of the table, a bit for each lane that is a swap, and not its mirror image or padding.
        items: The rows of the table end here, as swapping two empty places is no move.
    """

    terms: Any
    products: int
    unit: float
    never: Any
    first_table: NDArray[Any]
    first_fields: Vector
    first_cost: float
    swaps: NDArray[np.uint16]
    items: int

    @classmethod
    def of(cls, costs: AssignmentCosts) -> "SwapLayout":
        # Making a matrix symmetric brings halves.
        scale = 1 if are_whole(costs.distances, costs.linear) else 2
        # Only differences along a row count, and a penalty for the row's own rule may be far larger than they are.
        linear = costs.linear - costs.linear.min(axis=1, keepdims=True)
        flows, distances, linear = parts = costs.flows, scale * costs.distances, scale * linear.T
        whole = are_whole(*parts) and all(np.abs(part).max() < _NO_INTEGER for part in parts)
        # Sums may wrap around on their way, as long as each swap's cost fits.
        dtype = np.int32 if whole and scale * costs.widest_swap() < _NO_INTEGER else np.float64
        short = dtype == np.int32 and np.abs(flows).max() < 2**15
        flows = _padded(flows, dtype, np.int16 if short else dtype)
        terms = SwapFactors(flows, _padded(distances, dtype, dtype), costs.signs, _padded(linear, dtype, dtype))
        return cls.with_terms(costs, terms, np.zeros(0), dtype, scale)

    @classmethod
    def with_terms(cls, costs: AssignmentCosts, terms: Any, fields: Vector, dtype: Any, scale: int) -> "SwapLayout":
        identity, lanes = np.arange(costs.size), _lanes(dtype)

        def in_strips(matrix: NDArray[Any], kind: Any) -> NDArray[Any]:
            whole = _padded(matrix, dtype, kind)
            return np.concatenate([whole[: left + lanes, left : left + lanes] for left in range(0, len(whole), lanes)])

        real = (identity[:, None] < identity) & (identity[:, None] < costs.items)
        return cls(
            terms=terms,
            products=len(costs.signs),
            unit=1 / scale,
            never=dtype(_NO_INTEGER if dtype == np.int32 else np.inf),
            first_table=in_strips(scale * costs.swap_costs(identity), dtype).ravel(),
            first_fields=fields,
            first_cost=scale * float(costs.energies(identity[None, : costs.items])[0]),
            swaps=(in_strips(real, bool) @ (1 << np.arange(lanes))).astype(np.uint16),
            items=costs.items,
        )


def _lanes(dtype: Any) -> int:
    return CACHE_LINE // int(np.dtype(dtype).itemsize)


def _width(size: int, dtype: Any) -> int:
    return size + -size % _lanes(dtype)


def _padded(matrices: NDArray[Any], dtype: Any, kind: Any) -> NDArray[Any]:
    """Square matrices of some kind, as wide as a table of this type."""
    size = matrices.shape[-1]
    array = aligned_zeros((*matrices.shape[:-2], _width(size, dtype), _width(size, dtype)), kind)
    array[..., :size, :size] = matrices
    return array


class SwapTable(NamedTuple):
    """One permutation and its table.

    Attributes:
        fields: Whatever else the layout's terms keep up to date.
        allowed: The layout's `swaps`, less those that are tabu.
        flow_gaps, distance_gaps: For each term and item, the difference between the two that are being swapped.
        shifts: What each item would pay for moving from one of the two places to the other.
        changes: Room for a row.
        least, least_allowed: For each strip, the least cost in each lane.
    """

    places: NDArray[np.uint32]
    costs: NDArray[Any]
    fields: Vector
    allowed: NDArray[np.uint16]
    flow_gaps: NDArray[Any]
    distance_gaps: NDArray[Any]
    shifts: NDArray[Any]
    changes: NDArray[Any]
    least: NDArray[Any]
    least_allowed: NDArray[Any]

    @classmethod
    def of(cls, layout: SwapLayout, size: int) -> "SwapTable":
        """That of the identity permutation."""
        dtype = layout.first_table.dtype
        width = _width(size, dtype)
        table = cls(
            aligned_zeros((size,), np.uint32),
            aligned_zeros(layout.first_table.shape, dtype),
            aligned_zeros(layout.first_fields.shape, np.float64),
            aligned_zeros(layout.swaps.shape, np.uint16),
            *(aligned_zeros((layout.products * width,), dtype) for _ in range(2)),
            *(aligned_zeros((width,), dtype) for _ in range(4)),
        )
        table.places[:], table.costs[:], table.allowed[:] = np.arange(size), layout.first_table, layout.swaps
        table.fields[:] = layout.first_fields
        return table


@inline
def entry(table: SwapTable, row: int, column: int) -> Any:
    """Where a swap is in `costs`. The row must not be below the column's strip."""
    lanes = lanes_of(table.costs)
    strip = column // lanes
    return np.uint64((lanes // 2 * strip * (strip + 1) + row) * lanes + column % lanes)


@inline
def _flows(layout: SwapLayout, table: SwapTable, term: int, row: int, left: int) -> Any:
    width = len(table.shifts)
    return convert(load(layout.terms.flows, (term * width + row) * width + left, lanes_of(table.costs)), table.costs)


@inline
def _set_gaps(layout: SwapLayout, table: SwapTable, u: int, v: int) -> None:
    """Set the gaps and shifts, before the two change places."""
    lanes, width, size = lanes_of(table.costs), len(table.shifts), len(table.places)
    here, there = widened(table.places[u]), widened(table.places[v])
    for left in range(0, width, lanes):
        own = load(layout.terms.linear, there * width + left, lanes) - load(
            layout.terms.linear, here * width + left, lanes
        )
        store(table.shifts, left, own)
    for term in range(len(layout.terms.signs)):
        at = term * width
        for left in range(0, width, lanes):
            gaps = _flows(layout, table, term, u, left) - _flows(layout, table, term, v, left)
            store(table.flow_gaps, at + left, gaps)
            far = load(layout.terms.distances, (at + there) * width + left, lanes)
            store(table.changes, left, far - load(layout.terms.distances, (at + here) * width + left, lanes))
        for item in range(size):
            table.distance_gaps[np.uint64(at + item)] = table.changes[table.places[item]]
        for left in range(0, layout.items, lanes):
            even = odd = splat(0, table.costs, lanes)
            for item in range(0, layout.items, 2):
                even += _flows(layout, table, term, item, left) * table.distance_gaps[np.uint64(at + item)]
                odd += _flows(layout, table, term, item + 1, left) * table.distance_gaps[np.uint64(at + item + 1)]
            store(table.shifts, left, load(table.shifts, left, lanes) + (even + odd) * layout.terms.signs[term])


@inline
def _shift_swaps_of(layout: SwapLayout, table: SwapTable, item: int, direction: int) -> None:
    """Add to the swaps of one of the two items what they change by beyond the rule for all others."""
    lanes, width = lanes_of(table.costs), len(table.shifts)
    for left in range(0, width, lanes):
        change = load(table.shifts, left, lanes) - table.shifts[item]
        for term in range(len(layout.terms.signs)):
            gaps = load(table.distance_gaps, term * width + left, lanes)
            change += _flows(layout, table, term, item, left) * gaps * (1 + layout.terms.signs[term])
        store(table.changes, left, change * direction)
        if item < left + lanes:
            at = entry(table, item, left)
            store(table.costs, at, load(table.costs, at, lanes) + change * direction)
    top = entry(table, 0, item)
    for row in range(minimum((item // lanes + 1) * lanes, layout.items)):
        table.costs[top + np.uint64(row * lanes)] += table.changes[row]


@inline
def _updated(table: SwapTable, at: int, row: Any, flows: Any, distances: Any) -> Any:
    costs = load(table.costs, at, lanes_of(flows))
    costs -= (flows - table.flow_gaps[row]) * (distances - table.distance_gaps[row])
    store(table.costs, at, costs)
    return costs


@inline
def _update_all(layout: SwapLayout, table: SwapTable, shunned: Any) -> None:
    lanes, width = lanes_of(table.costs), len(table.shifts)
    for left in range(0, width, lanes):
        top, rows = widened(entry(table, 0, left)), minimum(left + lanes, layout.items)
        for at in range(width, len(table.flow_gaps), width):
            flows, distances = load(table.flow_gaps, at + left, lanes), load(table.distance_gaps, at + left, lanes)
            for row in range(rows):
                _updated(table, top + row * lanes, np.uint64(at + row), flows, distances)
        flows, distances = load(table.flow_gaps, left, lanes), load(table.distance_gaps, left, lanes)
        least = allowed = never = splat(layout.never, table.costs, lanes)
        for row in range(rows):
            costs = _updated(table, top + row * lanes, np.uint64(row), flows, distances)
            least = where(costs < least, costs, least)
            mask = from_bits(table.allowed[np.uint64(top // lanes + row)], lanes)
            costs = where(mask, where(costs == shunned, never, costs), never)
            allowed = where(costs < allowed, costs, allowed)
        store(table.least, left, where(from_bits(layout.swaps[top // lanes], lanes), least, never))
        store(table.least_allowed, left, allowed)


@inline
def _exchange_factored(terms: SwapFactors, layout: SwapLayout, table: SwapTable, u: int, v: int) -> None:
    lanes, back = lanes_of(table.costs), -table.costs[entry(table, u, v)]
    _set_gaps(layout, table, u, v)
    for side in range(2):
        _shift_swaps_of(layout, table, v if side else u, 1 - 2 * side)
    table.places[u], table.places[v] = table.places[v], table.places[u]
    flows, distances = table.flow_gaps, table.distance_gaps
    for at in range(0, len(flows), len(table.shifts)):
        distances[at + u], distances[at + v] = distances[at + v], distances[at + u]
        back += (flows[at + u] - flows[at + v]) * (distances[at + u] - distances[at + v])
    table.costs[entry(table, u, v)] = back
    if u // lanes == v // lanes:
        table.costs[entry(table, v, u)] = back


# Each exchanges two items' places, and leaves the table right but for the products of the gaps.
EXCHANGES: dict[type, Callable[..., None]] = {SwapFactors: _exchange_factored}
_exchange = by_class(EXCHANGES)


@inline
def swap(layout: SwapLayout, table: SwapTable, u: int, v: int, shunned: Any) -> Any:
    """Exchange the places of items u < v, and return what that cost. No swap that now costs `shunned` is allowed."""
    cost = table.costs[entry(table, u, v)]
    _exchange(layout.terms, layout, table, u, v)
    _update_all(layout, table, shunned)
    return cost


@inline
def least_of(minima: NDArray[Any]) -> Any:
    lanes = lanes_of(minima)
    least = load(minima, 0, lanes)
    for left in range(lanes, len(minima), lanes):
        more = load(minima, left, lanes)
        least = where(more < least, more, least)
    return smallest(least)


@inline
def swap_costing(
    table: SwapTable, minima: NDArray[Any], masks: NDArray[np.uint16], cost: Any, start: int
) -> tuple[int, int]:
    """A swap that has the least of some minima for its cost, among those of the masks. Ties are broken by `start`."""
    lanes, width = lanes_of(table.costs), len(minima)
    left = start - start % lanes
    while not to_bits(load(minima, left, lanes) == cost):
        left = left + lanes if left + lanes < width else 0
    column = left + lowest_bit(to_bits(load(minima, left, lanes) == cost))
    top = entry(table, 0, column)
    for step in range(column):
        row = column - 1 - step if start & 1 else step
        at = top + np.uint64(row * lanes)
        if table.costs[at] == cost and masks[at // np.uint64(lanes)] >> column % lanes & 1:
            return row, column
    return 0, 0
