"""The table of what every swap would cost, kept up to date in vector code.

After items u and v are swapped, the entry of any other two changes by a product of two differences (Taillard, 1991).
The entries of u and v take one more product of the flows with a vector, so that a move takes about 1.5 n² operations.

Only a triangle is kept, in strips as wide as a vector. Strip b has a vector for each row down to its own last column.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.assignment.costs import AssignmentCosts
from lehr.constrained.rows import Indices
from lehr.jit.decorators import inline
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


class SwapLayout(NamedTuple):
    """An `AssignmentCosts` in the narrowest exact type, with rows that are padded to whole vectors.

    Attributes:
        linear: A row for each place.
        unit: The energy that a cost of 1 stands for.
        never: More than any swap costs.
        first_table, first_cost: Those of the identity permutation.
        swaps: For each vector of the table, a bit for each lane that is a swap, and not its mirror image or padding.
        items: The rows of the table end here, as swapping two empty places is no move.
    """

    flows: NDArray[Any]
    distances: NDArray[Any]
    signs: Indices
    linear: NDArray[Any]
    unit: float
    never: Any
    first_table: NDArray[Any]
    first_cost: float
    swaps: NDArray[np.uint16]
    items: int

    @classmethod
    def of(cls, costs: AssignmentCosts) -> "SwapLayout":
        size, identity = costs.size, np.arange(costs.size)
        # Making a matrix symmetric brings halves.
        scale = 2 if (costs.distances % 1).any() or (costs.linear % 1).any() else 1
        # Only differences along a row count, and a penalty for the row's own rule may be far larger than they are.
        linear = costs.linear - costs.linear.min(axis=1, keepdims=True)
        parts = costs.flows, scale * costs.distances, scale * linear
        whole = not any((part % 1).any() or np.abs(part).max() >= _NO_INTEGER for part in parts)
        # Sums may wrap around on their way, as long as each swap's cost fits.
        dtype = np.dtype(np.int32 if whole and scale * costs.widest_swap() < _NO_INTEGER else np.float64)
        short = dtype == np.int32 and np.abs(costs.flows).max() < 2**15
        lanes = CACHE_LINE // dtype.itemsize
        width = -(-size // lanes) * lanes

        def padded(matrices: NDArray[Any], kind: Any = dtype) -> NDArray[Any]:
            array = aligned_zeros((*matrices.shape[:-2], width, width), kind)
            array[..., :size, :size] = matrices
            return array

        def in_strips(matrix: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([matrix[: left + lanes, left : left + lanes] for left in range(0, width, lanes)])

        real = (identity[:, None] < identity) & (identity[:, None] < costs.items)
        return cls(
            flows=padded(parts[0], np.int16 if short else dtype),
            distances=padded(parts[1]),
            signs=costs.signs,
            linear=padded(parts[2].T),
            unit=1 / scale,
            never=dtype.type(_NO_INTEGER if dtype == np.int32 else np.inf),
            first_table=in_strips(padded(scale * costs.swap_costs(identity))).ravel(),
            first_cost=scale * float(costs.energies(identity[None, : costs.items])[0]),
            swaps=(in_strips(padded(real, bool)) @ (1 << np.arange(lanes))).astype(np.uint16),
            items=costs.items,
        )


class SwapTable(NamedTuple):
    """One permutation and its table.

    Attributes:
        allowed: The layout's `swaps`, less those that are tabu.
        flow_gaps, distance_gaps: For each term and item, the difference between the two that are being swapped.
        shifts: What each item would pay for moving from one of the two places to the other.
        changes: Room for a row.
        least, least_allowed: For each strip, the least cost in each lane.
    """

    places: NDArray[np.uint32]
    costs: NDArray[Any]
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
        dtype, (terms, width, _) = layout.first_table.dtype, layout.flows.shape
        table = cls(
            aligned_zeros((size,), np.uint32),
            aligned_zeros(layout.first_table.shape, dtype),
            aligned_zeros(layout.swaps.shape, np.uint16),
            *(aligned_zeros((terms * width,), dtype) for _ in range(2)),
            *(aligned_zeros((width,), dtype) for _ in range(4)),
        )
        table.places[:], table.costs[:], table.allowed[:] = np.arange(size), layout.first_table, layout.swaps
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
    return convert(load(layout.flows, (term * width + row) * width + left, lanes_of(table.costs)), table.costs)


@inline
def _set_gaps(layout: SwapLayout, table: SwapTable, u: int, v: int) -> None:
    """Set the gaps and shifts, before the two change places."""
    lanes, width, size = lanes_of(table.costs), len(table.shifts), len(table.places)
    here, there = widened(table.places[u]), widened(table.places[v])
    for left in range(0, width, lanes):
        own = load(layout.linear, there * width + left, lanes) - load(layout.linear, here * width + left, lanes)
        store(table.shifts, left, own)
    for term in range(len(layout.signs)):
        at = term * width
        for left in range(0, width, lanes):
            gaps = _flows(layout, table, term, u, left) - _flows(layout, table, term, v, left)
            store(table.flow_gaps, at + left, gaps)
            far = load(layout.distances, (at + there) * width + left, lanes)
            store(table.changes, left, far - load(layout.distances, (at + here) * width + left, lanes))
        for item in range(size):
            table.distance_gaps[np.uint64(at + item)] = table.changes[table.places[item]]
        for left in range(0, layout.items, lanes):
            even = odd = splat(0, table.costs, lanes)
            for item in range(0, layout.items, 2):
                even += _flows(layout, table, term, item, left) * table.distance_gaps[np.uint64(at + item)]
                odd += _flows(layout, table, term, item + 1, left) * table.distance_gaps[np.uint64(at + item + 1)]
            store(table.shifts, left, load(table.shifts, left, lanes) + (even + odd) * layout.signs[term])


@inline
def _shift_swaps_of(layout: SwapLayout, table: SwapTable, item: int, direction: int) -> None:
    """Add to the swaps of one of the two items what they change by beyond the rule for all others."""
    lanes, width = lanes_of(table.costs), len(table.shifts)
    for left in range(0, width, lanes):
        change = load(table.shifts, left, lanes) - table.shifts[item]
        for term in range(len(layout.signs)):
            gaps = load(table.distance_gaps, term * width + left, lanes)
            change += _flows(layout, table, term, item, left) * gaps * (1 + layout.signs[term])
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
def swap(layout: SwapLayout, table: SwapTable, u: int, v: int, shunned: Any) -> Any:
    """Exchange the places of items u < v, and return what that cost. No swap that now costs `shunned` is allowed."""
    lanes, cost = lanes_of(table.costs), table.costs[entry(table, u, v)]
    _set_gaps(layout, table, u, v)
    for side in range(2):
        _shift_swaps_of(layout, table, v if side else u, 1 - 2 * side)
    table.places[u], table.places[v] = table.places[v], table.places[u]
    back, flows, distances = -cost, table.flow_gaps, table.distance_gaps
    for at in range(0, len(flows), len(table.shifts)):
        distances[at + u], distances[at + v] = distances[at + v], distances[at + u]
        back += (flows[at + u] - flows[at + v]) * (distances[at + u] - distances[at + v])
    table.costs[entry(table, u, v)] = back
    if u // lanes == v // lanes:
        table.costs[entry(table, v, u)] = back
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
