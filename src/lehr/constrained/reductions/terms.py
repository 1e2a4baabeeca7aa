"""Sparse matrices as three plain arrays. On a small model, SciPy's checks would take longer than all of presolve."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.rows import Indices, Vector

Mask = NDArray[np.bool_]

# A sum of fractions that is below this share of its terms' sizes is a zero, rounded.
_CANCELLED = 1e-14


class Terms(NamedTuple):
    """Nonzero entries, in order of row and then of column. The column of a product is its `pair_code`."""

    rows: Indices
    columns: Indices
    values: Vector

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Terms":
        matrix.sum_duplicates()
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        return cls(rows, matrix.indices.astype(np.int64), matrix.data.astype(np.float64)).where(matrix.data != 0)

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def factors(self) -> tuple[Indices, Indices]:
        """The two variables of each product."""
        return self.columns >> 32, self.columns & 0xFFFFFFFF

    def where(self, chosen: Mask) -> "Terms":
        return self if chosen.all() else Terms(self.rows[chosen], self.columns[chosen], self.values[chosen])

    def plus(self, *others: "Terms") -> "Terms":
        """The others may be in any order, and hold zeros and repeats."""
        if not any(each.size for each in others):
            return self
        rows, columns, values = map(np.concatenate, zip(self, *others, strict=True))
        wide = columns.max() >> 32
        order = np.lexsort((columns, rows)) if wide else np.argsort(rows << 32 | columns, kind="stable")
        rows, columns, values = rows[order], columns[order], values[order]
        heads = np.flatnonzero(changes(rows) | changes(columns))
        if len(heads) < len(rows):
            sums = cancelled(np.add.reduceat(values, heads), np.add.reduceat(np.abs(values), heads))
            rows, columns, values = rows[heads], columns[heads], sums
        return Terms(rows, columns, values).where(values != 0)

    def above(self, other: "Terms") -> "Terms":
        """With later rows added."""
        if not other.size:
            return self
        return Terms._make(map(np.concatenate, zip(self, other, strict=True)))

    def starts(self, height: int) -> Indices:
        """Where each row begins, and the last ends."""
        return np.searchsorted(self.rows, np.arange(height + 1))

    def picked(self, rows: Indices, factors: Any = 1.0) -> "Terms":
        """The matrix whose row k is row `rows[k]` of this one, times `factors[k]`."""
        first = np.searchsorted(self.rows, rows)
        lengths = np.searchsorted(self.rows, rows, "right") - first
        owners = np.repeat(np.arange(len(rows)), lengths)
        places = np.arange(len(owners)) + (first + lengths - np.cumsum(lengths))[owners]
        return Terms(owners, self.columns[places], self.values[places] * np.full(len(rows), factors)[owners])

    def moved(self, rows: Indices) -> "Terms":
        """With row k as row `rows[k]`."""
        return Terms(rows[self.rows], self.columns, self.values)

    def totals(self, weights: Any, height: int) -> Vector:
        """For each row, the sum of a number for each of its entries."""
        return np.bincount(self.rows, weights, height).astype(np.float64, copy=False)

    def as_csr(self, height: int, width: int) -> sparse.csr_array:
        parts = self.values, self.columns.astype(np.int32), self.starts(height).astype(np.int32)
        return sparse.csr_array(parts, (height, width))


class Sums(NamedTuple):
    """Copies of some rows' terms."""

    terms: Terms
    products: Terms
    height: int

    def at(self, values: Vector) -> Vector:
        """For a row of values for each variable, a row of sums for each row."""
        sums: Vector = self.terms.as_csr(self.height, len(values)) @ values
        if self.products.size:
            first, second = self.products.factors
            np.add.at(sums, self.products.rows, self.products.values[:, None] * values[first] * values[second])
        return sums


def linear_sums(height: int, *parts: tuple[Any, Any, Any]) -> Sums:
    """From parts of rows, columns and values, the last of which may be one number."""
    terms = (Terms(rows, columns, np.full(len(rows), values, float)) for rows, columns, values in parts)
    return Sums(no_terms().plus(*terms), no_terms(), height)


def no_terms() -> Terms:
    return Terms(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


def pair_code(first: Indices, second: Indices) -> Indices:
    codes: Indices = np.minimum(first, second) << 32 | np.maximum(first, second)
    return codes


def changes(keys: NDArray[Any]) -> Mask:
    """Which entries differ from the one before."""
    heads = np.ones(len(keys), np.bool_)
    heads[1:] = keys[1:] != keys[:-1]
    return heads


def marked(places: Any, size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[places] = True
    return mask


def scattered(size: int) -> Vector:
    """Numbers between −1 and 1 with no pattern, for hashing and for breaking ties."""
    return np.sin(np.arange(1.0, size + 1) ** 2)


def unbeaten(one: Indices, other: Indices, ranks: Vector) -> Mask:
    """Of items with distinct ranks, those that outrank all that they are paired with."""
    return ~marked(np.where(ranks[one] < ranks[other], one, other), len(ranks))


def cancelled(sums: Vector, sizes: Vector) -> Vector:
    """Sums, with zero for those that are only the rounding of terms of these total sizes."""
    return np.where((np.abs(sums) <= _CANCELLED * sizes) & (np.abs(sums) < 0.5), 0.0, sums)


def product_range(lower: Vector, upper: Vector, first: Indices, second: Indices) -> tuple[Vector, Vector]:
    """The least and the greatest value of each product of two variables."""
    with np.errstate(invalid="ignore"):
        corners = np.array([one[first] * other[second] for one in (lower, upper) for other in (lower, upper)])
    corners[np.isnan(corners)] = 0
    least = corners.min(axis=0)
    return np.where(first == second, np.maximum(least, 0), least), corners.max(axis=0)


def scaled_range(factors: Vector, least: Vector, most: Vector) -> tuple[Vector, Vector]:
    """Intervals times factors that are not zero."""
    one, other = factors * least, factors * most
    return np.minimum(one, other), np.maximum(one, other)
