"""A sparse matrix as kernels read it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


class SparseRows(NamedTuple):
    """A sparse matrix by rows, whose entries ascend."""

    starts: NDArray[np.uint32]
    places: NDArray[np.uint32]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        matrix = sparse.csr_array(matrix, dtype=np.float64).sorted_indices()
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)
