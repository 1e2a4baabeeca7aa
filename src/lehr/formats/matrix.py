"""The matrix Q of xᵀQx: Matrix Market, NumPy's `.npy` and `.npz`, SciPy's sparse `.npz`, or a table of numbers."""

import io
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lehr.binary.problems import Qubo
from lehr.formats import detection, npy
from lehr.formats.entries import read_counted
from lehr.formats.request import ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.source import NPY, ZIP, Source
from lehr.formats.tables.table import read_square

_BANNER = re.compile(rb"%+MatrixMarket(.*)", re.IGNORECASE)


def is_container(source: Source) -> bool:
    """Say whether the file declares itself a matrix, as a table of numbers cannot."""
    return source.data.startswith((NPY, ZIP)) or bool(_BANNER.search(source.data[:200].replace(b"\0", b"")))


def read(request: ReadRequest) -> Qubo:
    matrix, labels = read_matrix(request)
    return Qubo(matrix, maximize=bool(request.maximize), labels=labels)


def read_matrix(request: ReadRequest) -> tuple[Any, Sequence[Hashable] | None]:
    """Return a dense or sparse matrix, and the labels that the file gives its rows."""
    source = request.source
    if source.data.startswith(NPY):
        return npy.read(source), None
    if source.data.startswith(ZIP):
        with source.blamed(".npz", Exception):
            return _read_npz(source), None
    if detection.has_named_rows(source):
        square, labels, columns = read_square(request.table())
        return NumberRows(square.as_numbers(columns)).table(0, len(square), len(square)), labels
    if banner := _BANNER.search(request.rows.comments):
        return _read_market(request, banner[1].decode(errors="replace").lower().split())
    rows = request.rows
    table = rows.table(0, len(rows), rows.width(0))
    if len(rows) != rows.width(0):
        raise rows.error(0, f"a matrix must be square, but {len(rows):,} rows of {rows.width(0):,} numbers start here")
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
    source.check_size(int(arrays["shape"].max()), arrays["data"].size)
    matrix = sparse.load_npz(io.BytesIO(source.data))
    # SciPy's compiled code trusts the indices, and a damaged one would crash it.
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _read_market(request: ReadRequest, banner: list[str]) -> tuple[Any, Sequence[int]]:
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
