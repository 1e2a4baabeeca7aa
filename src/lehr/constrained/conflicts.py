"""Rows over binary variables that do nothing but forbid pairs of them to be on together."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.rows import Vector

# Long rows are multiplied out into pairs only while that takes no more than this, or than a few times the rows do.
_MOST_PAIRS, _PAIRS_PER_TERM = 20_000_000, 8


def has_only_hard_linear_rows(form: StandardForm) -> bool:
    return bool(form.binary.all() and len(form.low) and not form.products.nnz and not form.soft.any())


def upper_rows(
    form: StandardForm, chosen: NDArray[np.bool_], *, widened: bool = True
) -> tuple[sparse.csr_array, Vector]:
    """Every finite side of some rows, as matrix @ x ≤ limits, which may be `widened` by the tolerance."""
    tolerance = form.tolerance * widened
    above, below = chosen & np.isfinite(form.high), chosen & np.isfinite(form.low)
    matrix = form.matrix if above.all() else form.matrix[above]
    if below.any():
        matrix = sparse.vstack([matrix, -form.matrix[below]], format="csr")
    return matrix, np.r_[(form.high + tolerance)[above], (tolerance - form.low)[below]]


def conflict_graph(matrix: sparse.csr_array, limits: Vector) -> sparse.csr_array | None:
    """The pairs that rows matrix @ x ≤ limits forbid, as a symmetric matrix; `None` if they forbid anything else.

    No row may be empty.
    """
    starts, lengths = matrix.indptr[:-1], np.diff(matrix.indptr)
    if (matrix.data < 0).any():
        return None
    totals, least = np.add.reduceat(matrix.data, starts), np.minimum.reduceat(matrix.data, starts)
    binding = totals > limits
    exclusive = (np.maximum.reduceat(matrix.data, starts) <= limits) & ((lengths == 2) | (2 * least > limits))
    pairs = np.square(lengths[binding], dtype=np.float64).sum()
    if (binding & ~exclusive).any() or pairs > max(_MOST_PAIRS, _PAIRS_PER_TERM * matrix.nnz):
        return None
    pattern = (matrix if binding.all() else matrix[binding]).astype(bool)
    return without_loops(pattern.T.tocsr() @ pattern)


def without_loops(edges: sparse.csr_array, owners: NDArray[np.int32] | None = None) -> sparse.csr_array:
    """Drop the diagonal in place, or all the edges whose ends have one owner."""
    owners = np.arange(edges.shape[0], dtype=np.int32) if owners is None else owners
    edges.data[np.repeat(owners, np.diff(edges.indptr)) == owners[edges.indices]] = 0
    edges.eliminate_zeros()
    return edges
