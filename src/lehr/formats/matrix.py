"""The matrix Q of xᵀQx: Matrix Market, NumPy's `.npy` and `.npz`, SciPy's sparse `.npz`, or a table of numbers."""

import io
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lehr.binary.problems import Qubo
from lehr.formats import detection, npy, statements
from lehr.formats.entries import read_counted
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.source import NPY, ZIP, Source
from lehr.formats.tables.table import read_square

_BANNER = re.compile(r"%+MatrixMarket(.*)", re.IGNORECASE)
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}


def is_container(source: Source) -> bool:
    """Say whether the file declares itself a matrix, as a table of numbers cannot."""
    return source.data.startswith((NPY, ZIP)) or bool(_BANNER.search(source.head[:200]))


def read(request: ReadRequest) -> Qubo:
    matrix, labels = read_matrix(request)
    return Qubo(matrix, request.offset, bool(request.maximize), labels=labels)


def read_unmarked(request: ReadRequest) -> Qubo:
    """Read a matrix whose format nobody named, unless it may as well be a graph or distances."""
    matrix, labels = read_matrix(request)
    problem = Qubo(matrix, request.offset, bool(request.maximize), labels=labels)
    pairs, diagonal = problem.quadratic.data, problem.linear
    if not len(pairs) or statements.says_quadratic(request):
        return problem
    entries = sparse.csr_array(matrix, dtype=np.float64)
    positive = request.maximize is None and entries.data.min() >= 0
    if not diagonal.any():
        sign = "its diagonal is zero"
    elif positive and (not (entries != entries.T).nnz or diagonal.min() == diagonal.max() > pairs.max()):
        sign = "no entry is negative"
    elif statements.says_graph(request):
        sign = "a comment speaks of a graph"
    else:
        return problem
    dense = not request.source.data.startswith(ZIP) and not _BANNER.search(request.source.head[:200])
    tour = ", --format distances for a tour," if dense and entries.data.min() >= 0 else ""
    raise request.source.error(
        f"this square matrix can mean several problems, as {sign}; "
        f"give --format maxcut for a graph's maximum cut{tour} or --format matrix for a QUBO"
    )


def read_matrix(request: ReadRequest) -> tuple[Any, Sequence[Hashable]]:
    """Return a dense or sparse matrix, and the labels that the file gives its rows, or else numbers from 0."""
    matrix, labels = _read_square(request)
    return matrix, range(matrix.shape[0] if matrix.ndim else 0) if labels is None else labels


def _read_square(request: ReadRequest) -> tuple[Any, Sequence[Hashable] | None]:
    source = request.source
    if source.data.startswith(NPY):
        return npy.read(source), None
    if source.data.startswith(ZIP):
        with source.blamed(".npz", Exception):
            return _read_npz(source), None
    if banner := _BANNER.search(source.head):
        return _read_market(request, banner[1].lower().split())
    if detection.has_named_rows(source):
        square, labels, columns = read_square(request.table())
        return NumberRows(square.as_numbers(columns)).table(0, len(square), len(square)), labels
    rows = request.rows
    if len(rows) != rows.width(0) != rows.width(len(rows) - 1):
        raise rows.error(0, "the lines differ in length, unlike a matrix's; for adjacency lists give --format adjlist")
    table = rows.table(0, len(rows), rows.width(0))
    if len(rows) != rows.width(0):
        raise rows.error(
            0,
            f"a matrix must be square, but {len(rows):,} rows of {rows.width(0):,} numbers start here; "
            "if they are edges, give --column source=1 --column target=2 --column weight=3 or the like",
        )
    return table, _names_above(request)


def _names_above(request: ReadRequest) -> Sequence[Hashable] | None:
    """The names of a square's columns. Words with only spaces between them may as well be a title."""
    size = len(request.rows)
    if len(request.rows.headings) < size or not detection.has_delimited_words(request.source, size):
        return None
    table = request.table()
    return read_square(table)[1] if table.headed and len(table) == table.width == size else None


def _read_npz(source: Source) -> Any:
    arrays = npy.read_archive(source)
    if len(arrays) == 1:
        return arrays.popitem()[1]
    if "format" not in arrays:
        raise source.error(f"the archive holds the arrays {', '.join(arrays)}; save the one matrix Q alone")
    if others := arrays.keys() - _SPARSE_PARTS:
        raise source.error(f"the archive holds {', '.join(sorted(others))} beside the matrix; save the matrix alone")
    source.check_size(int(arrays["shape"].max()), arrays["data"].size)
    matrix = sparse.load_npz(io.BytesIO(source.data))
    # SciPy's compiled code trusts the indices, and a damaged one would crash it.
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _read_market(request: ReadRequest, banner: list[str]) -> tuple[Any, Sequence[Hashable]]:
    rows = request.rows
    kind = re.fullmatch(
        "matrix (coordinate|array) (real|double|integer|unsigned-integer|pattern) (general|symmetric)", " ".join(banner)
    )
    if not kind:
        raise request.source.error(f"'{' '.join(banner)}' is not a real, general or symmetric, Matrix Market matrix")
    layout, field, symmetry = kind.groups()
    size, columns, *count = rows.counts(0, "rows columns entries" if layout == "coordinate" else "rows columns")
    if size != columns:
        raise rows.error(0, f"a matrix must be square, not {size:,} by {columns:,}")
    if layout == "coordinate":
        entries = read_counted(request, 0, size, count[0], width=2 if field == "pattern" else 3)
        return entries.matrix() if symmetry == "general" else entries.undirected().symmetric_matrix(), entries.labels
    expected = size * size if symmetry == "general" else size * (size + 1) // 2
    request.source.check_size(size, expected, rows.line(0))
    values = rows.table(1, len(rows), 1)[:, 0]
    if len(values) != expected:
        raise rows.error(0, f"the header promises {expected:,} entries, but {len(values):,} follow")
    if symmetry == "general":
        return values.reshape(size, size).T, range(1, size + 1)
    matrix = np.zeros((size, size), values.dtype)
    i, j = np.triu_indices(size)
    matrix[i, j] = matrix[j, i] = values
    return matrix, range(1, size + 1)
