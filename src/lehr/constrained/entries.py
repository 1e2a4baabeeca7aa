"""Rows as local searches read them: one entry for each variable in a row, whether alone or as a product's factor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.rows import Indices, Vector
from lehr.constrained.sparse_rows import SparseRows


class RowEntries(NamedTuple):
    """An entry's slope is what a small step of its variable adds to its row, which depends on the other factors.

    Attributes:
        columns: The entries by variable, with their rows and their linear coefficients.
        row_starts, row_variables, row_entries: The same by row, with each one's place among the entries of `columns`.
        squares: For each entry, the coefficient of its variable's square; empty if there are no squares.
        partners: For each variable, the entries whose slopes it bears on, and by how much for each unit.
    """

    columns: SparseRows
    row_starts: NDArray[np.uint32]
    row_variables: NDArray[np.uint32]
    row_entries: NDArray[np.uint32]
    squares: Vector
    partners: SparseRows

    @classmethod
    def of(cls, matrix: sparse.csr_array, products: sparse.csr_array, pairs: Indices) -> "RowEntries":
        """The arguments are as in `StandardForm`."""
        height, size, terms = max(matrix.shape[0], 1), matrix.shape[1], products.tocoo()
        first, second = pairs[terms.col].T.astype(np.int64)
        columns = matrix.T.tocsr()
        columns.sort_indices()
        partners, squares = sparse.csr_array((size, 1)), np.zeros(0)
        if terms.nnz:
            own = np.repeat(np.arange(size), np.diff(columns.indptr)) * height + columns.indices
            wanted = np.r_[own, first * height + terms.row, second * height + terms.row]
            keys, entries = np.unique(wanted, return_inverse=True)
            values = np.bincount(entries[: len(own)], columns.data, len(keys)).astype(np.float64)
            starts = np.searchsorted(keys, np.arange(size + 1) * height)
            columns, entries = sparse.csr_array((values, keys % height, starts), columns.shape), entries[len(own) :]
            partners = sparse.csr_array((np.tile(terms.data, 2), (np.r_[second, first], entries)), (size, len(keys)))
            if (first == second).any():
                squares = np.bincount(entries[: terms.nnz], terms.data * (first == second), len(keys)).astype(float)
        by_row = sparse.csr_array((np.arange(columns.nnz), columns.indices, columns.indptr), columns.shape).T.tocsr()
        return cls(
            columns=SparseRows.of(columns),
            row_starts=by_row.indptr.astype(np.uint32),
            row_variables=by_row.indices.astype(np.uint32),
            row_entries=by_row.data.astype(np.uint32),
            squares=squares,
            partners=SparseRows.of(partners),
        )
