"""Lists of `i j weight` lines, of which most formats are made."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from lehr.base.errors import FileError
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.tables.cells import as_labels


@dataclass(frozen=True)
class Entries:
    """Entry k stands on `line(k)` of the file. `i` and `j` are positions in `labels`. Without `weights`, each is 1."""

    request: ReadRequest
    line: Callable[[int], int | None]
    i: NDArray[np.int64]
    j: NDArray[np.int64]
    weights: NDArray[Any] | None
    labels: Sequence[Hashable]

    def error(self, entry: int, cause: str) -> FileError:
        return self.request.source.error(cause, self.line(entry))

    def matrix(self) -> coo_array:
        weights = np.ones(len(self.i), np.int64) if self.weights is None else self.weights
        return coo_array((weights, (self.i, self.j)), shape=(len(self.labels),) * 2)

    def symmetric_matrix(self) -> coo_array:
        """Return the matrix in which each entry off the diagonal also stands on the other side."""
        off, weights = self.i != self.j, self.matrix().data
        i, j = np.append(self.i, self.j[off]), np.append(self.j, self.i[off])
        return replace(self, i=i, j=j, weights=np.append(weights, weights[off])).matrix()

    def undirected(self) -> "Entries":
        """Return each pair once, with i <= j.

        A list with every pair in both directions is a whole symmetric matrix, and without weights the two
        directions of any pair are one edge. Any other repeat might be meant to add or to replace, so it is an error.
        """
        upper = replace(self, i=np.minimum(self.i, self.j), j=np.maximum(self.i, self.j))
        if not upper._repeats():
            return upper
        if self.weights is None:
            self.refuse_repeats()
            merged = upper.select(np.unique(upper._keys(), return_index=True)[1])
            self.request.notes.append(
                f"pairs listed in both directions and taken once: {len(self.i) - len(merged.i):,}"
            )
            return merged
        above, below = self.select(self.i < self.j), self.select(self.i > self.j)
        half = self.select(self.i <= self.j)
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
        pair = f"{self.labels[self.i[second]]} {self.labels[self.j[second]]}"
        where = f"already on line {line}" if (line := self.line(earlier)) else "listed twice"
        raise self.error(second, f"the pair {pair[:80]} is {where}; list each pair once, with its total weight")

    def _keys(self) -> NDArray[np.int64]:
        return self.i * len(self.labels) + self.j

    def _repeats(self) -> bool:
        return not np.diff(np.sort(self._keys())).all()

    def select(self, kept: NDArray[Any]) -> "Entries":
        return replace(
            self, i=self.i[kept], j=self.j[kept], weights=None if self.weights is None else self.weights[kept]
        )


def between_names(
    request: ReadRequest, line: Callable[[int], int | None], ends: list[str], weights: Any, vertices: Sequence[str] = ()
) -> Entries:
    """Entries from the names of their ends, two for each in turn. `vertices` may add some that no entry has."""
    names = list(dict.fromkeys([*vertices, *ends]))
    labels: Any = as_labels(names)
    if labels is not names:
        names = [name for _, name in sorted(zip(labels, names, strict=True))]
        labels = sorted(labels)
    places = {name: place for place, name in enumerate(names)}
    pairs = np.fromiter(map(places.__getitem__, ends), np.int64, len(ends))
    return Entries(request, line, pairs[0::2], pairs[1::2], weights, labels)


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
    i, j = pairs.T - base
    return Entries(request, lambda k: rows.line(first + k), i, j, weights, range(base, base + size))


def read_uncounted(request: ReadRequest, width: int = 3) -> Entries:
    """Read a list with no header, whose variables are the numbers that occur in it."""
    rows = request.rows
    pairs, weights = _parse(rows, 0, len(rows), width)
    numbers, positions = np.unique(pairs, return_inverse=True)
    low, high = int(numbers[0]), int(numbers[-1])
    labels = range(low, high + 1) if high - low < len(numbers) else numbers.tolist()
    return Entries(request, rows.line, positions[:, 0], positions[:, 1], weights, labels)


def _parse(rows: NumberRows, first: int, stop: int, width: int) -> tuple[NDArray[np.int64], NDArray[Any] | None]:
    table = rows.table(first, stop, width)
    pairs = table[:, :2]
    invalid = pairs < 0
    if table.dtype.kind == "f":
        invalid |= (pairs != np.rint(pairs)) | (pairs >= 2**53)
    if invalid.any():
        row, column = np.argwhere(invalid)[0]
        raise rows.error(first + row, f"{pairs[row, column]} cannot number a variable: use whole numbers from 0 or 1")
    weights = table[:, 2].copy() if width == 3 else None
    return pairs.astype(np.int64, copy=False), weights
