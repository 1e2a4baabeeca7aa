"""A colouring problem as the kernel reads it. A cell is one colour of one vertex, numbered vertex · width + colour."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.rows import Vector

# Flags above any sum of weights, which must stay under `HEAVIEST` to leave room for those that a search adds.
CHOSEN, BARRED, HEAVIEST = 1 << 30, 1 << 29, 1 << 26
LANES = 16
# Every walk has a table of four bytes for each cell.
MAX_CELLS = 10**8


class ClashGraph(NamedTuple):
    """The cost of a colouring is the sum of its cells' fields, and of the weights of the edges between its cells.

    Attributes:
        shared: Whether only equal colours clash, and all alike. Then there is a row of edges for each vertex, and
            `places` are the cells of the first colour. Otherwise there is a row for each cell.
        twins: For each edge, the same one seen from its other end.
        fields: `BARRED` for a colour that a vertex may not have. A vector's worth of padding follows.
        free: The colours that can be exchanged for each other.
        order: The vertices, those with the most edges first.
        fewest: A search that meets no clash goes on with one colour less, down to this many.
        energies: By the number of colours, the energy of a colouring that costs nothing.
        unit: The energy of a unit of cost; ∞ if clashes are forbidden.
    """

    width: int
    shared: bool
    starts: NDArray[np.uint32]
    places: NDArray[np.uint32]
    weights: NDArray[np.int32]
    twins: NDArray[np.uint32]
    fields: NDArray[np.int32]
    free: NDArray[np.bool_]
    order: NDArray[np.int32]
    fewest: int
    energies: Vector
    unit: float

    @classmethod
    def of(
        cls, edges: sparse.csr_array, fields: NDArray[np.int32], fewest: int, energies: Vector, unit: float = math.inf
    ) -> "ClashGraph":
        """From a symmetric matrix over vertices or over cells, and a row of fields for each vertex."""
        (size, width), edges = fields.shape, edges.sorted_indices()
        shared = edges.shape[0] == size
        numbered = sparse.csr_array((np.arange(edges.nnz, dtype=np.uint32), edges.indices, edges.indptr), edges.shape)
        degrees = np.diff(edges.indptr[:: 1 if shared else width])
        return cls(
            width=width,
            shared=shared,
            starts=edges.indptr.astype(np.uint32),
            places=(edges.indices * (width if shared else 1)).astype(np.uint32),
            weights=edges.data.astype(np.int32),
            twins=numbered.tocsc().data,
            fields=np.r_[fields.ravel(), np.zeros(LANES, np.int32)],
            free=(fields == fields[:, -1:]).all(axis=0) & shared,
            order=np.argsort(-degrees, kind="stable").astype(np.int32),
            fewest=int(max(fewest, (fields < BARRED).argmax(axis=1).max(initial=0) + 1)),
            energies=np.asarray(energies, np.float64),
            unit=float(unit),
        )
