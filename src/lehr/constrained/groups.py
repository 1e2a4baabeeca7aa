"""Finding the rows of a standard form that count binary variables: one-hot groups, and the slots that cross them."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import widened

# Rows of each of the commonest lengths get a chance to be taken first.
_LENGTHS_TRIED = 3


class Packing(NamedTuple):
    """Rows that share no variable.

    Attributes:
        rows: Their numbers in the form, ascending.
        owners: For each variable, the place in `rows` of the row that has it, or −1.
    """

    rows: NDArray[np.int64]
    owners: NDArray[np.int32]


class CountingRows:
    """What a form's rows say about how many variables are on. What is found owes little to their order.

    Attributes:
        counting: The hard, linear rows over binary variables whose coefficients are all equal.
        fewest, most: For those rows, how many of their variables may be on.
    """

    def __init__(self, form: StandardForm) -> None:
        self._matrix = matrix = form.matrix
        self.lengths = np.diff(matrix.indptr)
        filled, unit = np.flatnonzero(self.lengths), np.ones(len(self.lengths))
        starts, self.counting = matrix.indptr[filled], np.zeros(len(unit), bool)
        unit[filled] = np.maximum.reduceat(matrix.data, starts)
        self.counting[filled] = np.minimum.reduceat(matrix.data, starts) == unit[filled]
        self.counting &= (unit != 0) & ~form.soft & ~self.touching(~form.binary) & (np.diff(form.products.indptr) == 0)
        ends = np.array([form.low - form.tolerance, form.high + form.tolerance]) / np.where(unit, unit, 1)
        self.fewest = np.clip(np.ceil(ends.min(axis=0)), 0, self.lengths)
        self.most = np.clip(np.floor(ends.max(axis=0)), 0, self.lengths)

    @property
    def one_hot(self) -> NDArray[np.bool_]:
        return self.counting & (self.fewest == 1) & (self.most == 1)  # type: ignore[no-any-return]

    @functools.cached_property
    def groups(self) -> Packing:
        """One-hot rows that cover as many variables as can quickly be found."""
        return self.packing(self.one_hot)

    @functools.cached_property
    def slots(self) -> Packing:
        """Other rows of at most one, all of whose variables are in groups. Of a permutation, its columns."""
        fitting = self.counting & (self.most == 1) & ~self.touching(self.groups.owners < 0)
        fitting[self.groups.rows] = False
        return self.packing(fitting)

    def members(self) -> SparseRows:
        """Each group's variables, in the order of their slots. There are no values."""
        owners = self.groups.owners
        members = np.lexsort((self.slots.owners, owners))[np.count_nonzero(owners < 0) :]
        starts = np.r_[0, np.cumsum(self.lengths[self.groups.rows])]
        return SparseRows(starts.astype(np.uint32), members.astype(np.uint32), np.zeros(0))

    def grid(self) -> NDArray[np.uint32] | None:
        """If each group has one variable in every slot and no others, those variables, with a row for each group."""
        sizes, width = self.lengths[self.groups.rows], len(self.slots.rows)
        if not len(sizes) or (sizes != width).any():
            return None
        grid = self.members().places.reshape(-1, width)
        return grid if (self.slots.owners[grid] == np.arange(width)).all() else None

    def touching(self, variables: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows that have a linear term in any of some variables."""
        before: NDArray[np.int64] = np.r_[0, np.cumsum(variables[self._matrix.indices])]
        return before[self._matrix.indptr[1:]] > before[self._matrix.indptr[:-1]]  # type: ignore[no-any-return]

    def packing(self, fitting: NDArray[np.bool_]) -> Packing:
        """Some of these rows that share no variable, and cover many."""
        rows, size = np.flatnonzero(fitting), self._matrix.shape[1]
        part, lengths = self._matrix[rows], self.lengths[rows]
        degrees = np.bincount(part.indices, minlength=size)
        taken = np.ones(len(rows), bool)
        if degrees.max(initial=0) > 1:
            by_row, by_variable, taken = SparseRows.of(part), SparseRows.of(part.T), ~taken
            terms = np.bincount(lengths, lengths)
            for length in np.argsort(-terms, kind="stable")[: min(_LENGTHS_TRIED, np.count_nonzero(terms))]:
                order, marks = np.lexsort((-lengths, lengths != length)), np.zeros(len(rows), np.int8)
                _pack(by_row, by_variable, order, marks, degrees.copy(), np.zeros(size + 1, np.int64))
                taken = marks > 0 if lengths[marks > 0].sum() > lengths[taken].sum() else taken
        owners = np.full(size, -1, np.int32)
        owners[part[taken].indices] = np.repeat(np.arange(np.count_nonzero(taken)), lengths[taken])
        return Packing(rows[taken], owners)


@inline
def _open_row(columns: SparseRows, marks: NDArray[np.int8], variable: int) -> int:
    for k in range(columns.starts[variable], columns.starts[variable + 1]):
        if not marks[columns.places[k]]:
            return widened(columns.places[k])
    return -1


@kernel
def _pack(
    rows: SparseRows,
    columns: SparseRows,
    order: NDArray[np.int64],
    marks: NDArray[np.int8],
    chances: NDArray[np.int64],
    queue: NDArray[np.int64],
) -> None:
    """Mark rows 1 if taken and −1 if ruled out. A row that is some variable's last chance goes before the order.

    So rows that cross as a bipartite graph's vertices do are never mixed, however they are listed.
    """
    head = tail = place = 0
    while place < len(order):
        if head < tail:
            row, head = _open_row(columns, marks, queue[head]), head + 1
        else:
            row, place = order[place], place + 1
        if row < 0 or marks[row]:
            continue
        marks[row] = 1
        for variable in rows.places[rows.starts[row] : rows.starts[row + 1]]:
            for other in columns.places[columns.starts[variable] : columns.starts[variable + 1]]:
                if not marks[other]:
                    marks[other] = -1
                    for bereft in rows.places[rows.starts[other] : rows.starts[other + 1]]:
                        chances[bereft] -= 1
                        queue[tail] = bereft
                        tail += chances[bereft] == 1
