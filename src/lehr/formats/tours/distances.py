"""A square matrix of distances, from each row's city to each column's: `.npy`, or a table with or without names."""

import numpy as np
from numpy.typing import NDArray

from lehr.formats import npy
from lehr.formats.request import ReadRequest
from lehr.formats.source import NPY
from lehr.formats.tables.table import Table, read_square
from lehr.formats.tours.cities import Cities, check_count


def read(request: ReadRequest) -> Cities:
    source = request.source
    if source.data.startswith(NPY):
        matrix = npy.read(source)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise source.error(f"a matrix of distances must be square, not of shape {matrix.shape}")
        check_count(source, len(matrix), matrix=True)
        return Cities(range(1, len(matrix) + 1), matrix=matrix)
    table, labels, columns = read_square(request.table())
    check_count(source, len(table), matrix=True)
    matrix = table.numbers(columns, missing=True, skip=np.diag_indices(len(table)))
    return Cities(labels, matrix=_filled(request, table, columns, matrix))


def _filled(request: ReadRequest, table: Table, columns: list[int], matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Fill the diagonal, and a whole empty triangle as in a road atlas. Any other gap is an error."""
    np.fill_diagonal(matrix, 0)
    below = np.tri(len(matrix), k=-1, dtype=bool)
    for triangle in below, below.T:
        if len(matrix) > 1 and np.isnan(matrix[triangle]).all():
            matrix[triangle] = matrix.T[triangle]
            request.notes.append("one triangle is given, so distances are the same both ways")
    if (gaps := np.argwhere(np.isnan(matrix))).size:
        row, place = gaps[0].tolist()
        raise table.error(row, columns[place], "the distance is missing; give a large one if there is no connection")
    return matrix
