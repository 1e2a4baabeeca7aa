"""Assignments in the general form of Lawler (1963), whose couplings do not factor and are kept as one dense matrix.

A cell is an item at a place, numbered item by item. One more cell, which costs nothing, stands for an empty place.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.assignment.costs import AssignmentCosts
from lehr.constrained.assignment.table import EXCHANGES, SwapLayout, SwapTable, entry
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import inline
from lehr.jit.scalars import minimum, widened
from lehr.jit.vectors import aligned_zeros, lanes_of, load, store

# A dense matrix is made if it has this few entries, or takes no more memory than the sparse one.
_FEW_ENTRIES, _ENTRIES_PER_COUPLING = 2**21, 1.5
_LANES = 8


@dataclass(frozen=True, eq=False)
class LawlerCosts(AssignmentCosts):
    """The energy also has the coupling of each two cells that are taken."""

    couplings: Vector

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def move_seconds(self) -> float:
        return 2e-7 + 2.5e-9 * self.size * self.items

    def energies(self, rows: NDArray[Any]) -> Vector:
        cells, energies = (np.arange(self.items) * self.size + rows).T, super().energies(rows)
        for item in range(self.items):
            energies += self.couplings[cells[item], cells[:item]].sum(axis=0)
        return energies

    def swap_costs(self, places: NDArray[Any]) -> Vector:
        fields, mutual = self.fields(places)
        moved = fields[self._cells(places)]
        moved -= moved.diagonal()[:, None].copy()
        return moved + moved.T + mutual

    def fields(self, places: NDArray[Any]) -> tuple[Vector, Vector]:
        """What each cell would cost beside the taken ones, and what that miscounts for each swap."""
        cells = self._cells(places)
        taken = cells.diagonal()
        fields = self.couplings[taken].sum(axis=0)
        fields[: self.items * self.size] += self.linear[: self.items].ravel()
        return fields, self.couplings[np.ix_(taken, taken)] + self.couplings[cells, cells.T]

    def _cells(self, places: NDArray[Any]) -> Indices:
        """That of each item at each item's place."""
        return np.minimum(np.arange(self.size)[:, None] * self.size + places, self.items * self.size)  # type: ignore[no-any-return]


def lawler_costs(couplings: sparse.csr_array, variables: Indices, linear: Vector) -> LawlerCosts | None:
    """Given the variable of each item and place, or −1. There are none if the couplings are many and sparse."""
    (items, size), count = variables.shape, variables.size
    if count**2 > max(_FEW_ENTRIES, _ENTRIES_PER_COUPLING * couplings.nnz):
        return None
    dense, more = aligned_zeros((count + 1, count + _LANES - count % _LANES), np.float64), 0.0
    present, (item_of, place_of) = variables.ravel() >= 0, np.divmod(np.arange(count), size)
    for item, own in enumerate(variables):
        payable = present & (item_of != item) & (place_of != np.arange(size)[:, None]) & (own >= 0)[:, None]
        block = dense[item * size : (item + 1) * size, :count] = (
            couplings[own].toarray()[:, variables.ravel()] * payable
        )
        more += np.abs(block).max() * items / 2
    return LawlerCosts(**vars(AssignmentCosts.of_terms([], linear, more)), couplings=dense)


class SwapCouplings(NamedTuple):
    """The terms of a layout whose table keeps both results of `LawlerCosts.fields`, one after the other."""

    matrix: Vector


def lawler_layout(costs: LawlerCosts) -> SwapLayout:
    fields = np.concatenate(costs.fields(np.arange(costs.size)), axis=None)
    return SwapLayout.with_terms(costs, SwapCouplings(costs.couplings), fields, np.float64, 1)


@inline
def _cell(layout: SwapLayout, table: SwapTable, item: int, host: int) -> Any:
    size = len(table.places)
    return np.uint64(minimum(item * size + widened(table.places[np.uint64(host)]), layout.items * size))


@inline
def _exchange(terms: SwapCouplings, layout: SwapLayout, table: SwapTable, u: int, v: int) -> None:
    matrix, fields, lanes, size = terms.matrix, table.fields, lanes_of(table.costs), len(table.places)
    length = matrix.shape[1]
    entered, also_entered = matrix[_cell(layout, table, u, v)], matrix[_cell(layout, table, v, u)]
    vacated, also_vacated = matrix[_cell(layout, table, u, u)], matrix[_cell(layout, table, v, v)]
    for at in range(0, length, lanes):
        change = load(entered, at, lanes) - load(vacated, at, lanes)
        change += load(also_entered, at, lanes) - load(also_vacated, at, lanes)
        store(fields, at, load(fields, at, lanes) + change)
    table.places[u], table.places[v] = table.places[v], table.places[u]
    for other in range(size):
        table.shifts[other] = fields[_cell(layout, table, other, other)]
        for item in u, v:
            mutual = matrix[_cell(layout, table, item, item), _cell(layout, table, other, other)]
            mutual += matrix[_cell(layout, table, item, other), _cell(layout, table, other, item)]
            fields[length + item * size + other] = fields[length + other * size + item] = mutual
    for column in range(size):
        top = entry(table, 0, column)
        for row in range(minimum((column // lanes + 1) * lanes, layout.items)):
            moved = fields[_cell(layout, table, row, column)] + fields[_cell(layout, table, column, row)]
            moved += fields[np.uint64(length + column * size + row)] - table.shifts[np.uint64(row)]
            table.costs[top + np.uint64(row * lanes)] = moved - table.shifts[column]


EXCHANGES[SwapCouplings] = _exchange
