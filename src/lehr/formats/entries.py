"""Lists of `i j weight` lines, of which most formats are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from lehr.formats.detection import SOURCES, TARGETS, WEIGHTS
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows


@dataclass(frozen=True)
class Entries:
    """Entry k comes from row `first + k` of the file. `i` and `j` are positions in `labels`."""

    request: ReadRequest
    first: int
    i: NDArray[np.int64]
    j: NDArray[np.int64]
    weights: NDArray[Any]
    labels: Sequence[int]

    def matrix(self) -> coo_array:
        return coo_array((self.weights, (self.i, self.j)), shape=(len(self.labels),) * 2)

    def symmetric_matrix(self) -> coo_array:
        """Return the matrix in which each entry off the diagonal also stands on the other side."""
        off = self.i != self.j
        i, j = np.append(self.i, self.j[off]), np.append(self.j, self.i[off])
        return replace(self, i=i, j=j, weights=np.append(self.weights, self.weights[off])).matrix()

    def undirected(self) -> "Entries":
        """Return each pair once, with i <= j.

        A list with every pair in both directions is a whole symmetric matrix. Any other repeat might be meant
        to add or to replace, so it is an error.
        """
        upper = replace(self, i=np.minimum(self.i, self.j), j=np.maximum(self.i, self.j))
        if not upper._repeats():
            return upper
        above, below = self._select(self.i < self.j), self._select(self.i > self.j)
        half = self._select(self.i <= self.j)
        if len(above.i) != len(below.i) or half._repeats() or (above.matrix() != below.matrix().T).nnz:
            upper.refuse_repeats()
        self.request.notes.append("every pair is listed in both directions and was taken once")
        return half

    def refuse_repeats(self) -> None:
        if not self._repeats():
            return
        keys = self._keys()
        order = np.argsort(keys, kind="stable")
        second = int(order[1:][np.diff(keys[order]) == 0].min())
        earlier = int(np.argmax(keys == keys[second]))
        rows = self.request.rows
        raise rows.error(
            self.first + second,
            f"the pair {self.labels[self.i[second]]} {self.labels[self.j[second]]} is already on line "
            f"{rows.line(self.first + earlier)}; list each pair once, with its total weight",
        )

    def _keys(self) -> NDArray[np.int64]:
        return self.i * len(self.labels) + self.j

    def _repeats(self) -> bool:
        return not np.diff(np.sort(self._keys())).all()

    def _select(self, kept: NDArray[np.bool_]) -> "Entries":
        return replace(self, i=self.i[kept], j=self.j[kept], weights=self.weights[kept])


def read_counted(
    request: ReadRequest, header: int, size: int, count: int, *, base: int = 1, width: int = 3, last: bool = True
) -> Entries:
    """Read the `count` entries over `size` variables that row `header` promises, and no more if they come `last`.

    Variables are numbered from `base`, unless the numbers only fit the other convention.
    """
    rows, first = request.rows, header + 1
    request.source.check_size(size, count, rows.line(header))
    pairs, weights = _parse(rows, first, len(rows) if last else min(first + count, len(rows)), width)
    if len(pairs) != count:
        cut = "; the file looks cut short" if len(pairs) < count else ""
        raise rows.error(header, f"the header promises {count:,} entries, but {len(pairs):,} follow{cut}")
    if count:
        fitting = 0 if pairs.min() == 0 else 1 if pairs.max() == size else base
        if pairs.max() >= size + fitting:
            row, column = np.argwhere(pairs >= size + fitting)[0]
            known = f"the {size:,} variables run from {fitting} to {size + fitting - 1}"
            if fitting != base:
                known += f", since line {rows.line(first + int(pairs.argmin()) // 2)} uses {fitting}"
            raise rows.error(first + row, f"variable {pairs[row, column]} is out of range: {known}")
        if fitting != base:
            request.notes.append(f"numbered from {fitting}")
        base = fitting
    return Entries(request, first, pairs[:, 0] - base, pairs[:, 1] - base, weights, range(base, base + size))


def check_headings(rows: NumberRows) -> None:
    """Refuse a list whose column names show that it is not `i j weight`."""
    names = [name.decode(errors="replace").lower() for name in rows.headings]
    ends = {*SOURCES, *TARGETS, "u", "v"}
    misplaced = len(names) == 3 and (names[2] in ends or not {*WEIGHTS}.isdisjoint(names[:2]))
    miscounted = 2 <= len(names) <= 3 and len(names) != rows.width(0) == rows.width(len(rows) - 1)
    if misplaced or miscounted:
        raise rows.error(0, "by their names, the columns are not two variables and a weight, in that order")


def read_uncounted(request: ReadRequest, width: int = 3) -> Entries:
    """Read a list with no header, whose variables are the numbers that occur in it."""
    rows = request.rows
    pairs, weights = _parse(rows, 0, len(rows), width)
    numbers, positions = np.unique(pairs, return_inverse=True)
    low, high = int(numbers[0]), int(numbers[-1])
    labels = range(low, high + 1) if high - low < len(numbers) else numbers.tolist()
    return Entries(request, 0, positions[:, 0], positions[:, 1], weights, labels)


def _parse(rows: NumberRows, first: int, stop: int, width: int) -> tuple[NDArray[np.int64], NDArray[Any]]:
    table = rows.table(first, stop, width)
    pairs = table[:, :2]
    invalid = pairs < 0
    if table.dtype.kind == "f":
        invalid |= (pairs != np.rint(pairs)) | (pairs >= 2**53)
    if invalid.any():
        row, column = np.argwhere(invalid)[0]
        raise rows.error(first + row, f"{pairs[row, column]} cannot number a variable: use whole numbers from 0 or 1")
    weights = table[:, 2].copy() if width == 3 else np.ones(len(table), np.int64)
    return pairs.astype(np.int64, copy=False), weights
