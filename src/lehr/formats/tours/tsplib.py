"""TSPLIB's symmetric and asymmetric travelling-salesman problems."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.formats.request import ReadRequest
from lehr.formats.tours.cities import Cities, check_count
from lehr.formats.tours.keywords import Keywords

_AXES = dict.fromkeys(("EUC_2D", "CEIL_2D", "MAN_2D", "MAX_2D", "ATT", "GEO"), 2) | dict.fromkeys(
    ("EUC_3D", "MAN_3D", "MAX_3D"), 3
)
# Whether the rows are those of the upper triangle, and whether they hold the diagonal. In a symmetric matrix the
# columns of one triangle are the rows of the other.
_TRIANGLES = {
    "UPPER_ROW": (True, False),
    "LOWER_COL": (True, False),
    "UPPER_DIAG_ROW": (True, True),
    "LOWER_DIAG_COL": (True, True),
    "LOWER_ROW": (False, False),
    "UPPER_COL": (False, False),
    "LOWER_DIAG_ROW": (False, True),
    "UPPER_DIAG_COL": (False, True),
}
_COORDINATES, _WEIGHTS = "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION"
_DISPLAY, _FIXED = "DISPLAY_DATA_SECTION", "FIXED_EDGES_SECTION"


def read(request: ReadRequest) -> Cities:
    file = Keywords(request.source)
    _check_kind(file)
    metric = file.word("EDGE_WEIGHT_TYPE") or ("EXPLICIT" if _WEIGHTS in file else "")
    if metric != "EXPLICIT" and metric not in _AXES:
        found = f"EDGE_WEIGHT_TYPE {metric} is not supported" if metric else "EDGE_WEIGHT_TYPE is missing"
        raise file.error("EDGE_WEIGHT_TYPE", f"{found}; it must be EXPLICIT or one of {', '.join(_AXES)}")
    if (size := file.dimension()) is not None:
        check_count(file.source, size, matrix=metric == "EXPLICIT", line=file.line("DIMENSION"))
    if metric != "EXPLICIT":
        if _WEIGHTS in file:
            raise file.error(_WEIGHTS, f"{_WEIGHTS} goes with EDGE_WEIGHT_TYPE EXPLICIT, not {metric}")
        labels, points = _read_nodes(file, _COORDINATES, size, _AXES[metric])
        return Cities(labels, points, metric, fixed_edges=_read_fixed_edges(file, labels))
    if size is None:
        raise file.source.error("DIMENSION is missing")
    matrix = _read_matrix(file, size)
    if file.word("TYPE") == "TSP" and (matrix != matrix.T).any():
        request.notes.append("TYPE is TSP, but the matrix is not symmetric")
    drawing = next((section for section in (_DISPLAY, _COORDINATES) if section in file), None)
    ids, shown = _read_nodes(file, drawing, size) if drawing else (range(1, size + 1), None)
    return Cities(ids, shown, matrix=matrix, fixed_edges=_read_fixed_edges(file, ids))


def _check_kind(file: Keywords) -> None:
    kind = file.word("TYPE")
    if not file.parts:
        raise file.source.error("there is no TSPLIB header; for bare coordinates give --format places")
    if kind == "TOUR":
        raise file.error("TYPE", "TYPE is TOUR: this is a solution, and the problem is in its .tsp file")
    if kind not in ("", "TSP", "ATSP"):
        raise file.error("TYPE", f"TYPE {kind} is not supported; only TSP and ATSP are")
    for name in file.parts:
        if name.endswith("_SECTION") and name not in (_COORDINATES, _WEIGHTS, _DISPLAY, _FIXED):
            raise file.error(name, f"{name} is not supported")


def _read_nodes(
    file: Keywords, section: str, size: int | None, axes: int | None = None
) -> tuple[Sequence[int], NDArray[np.float64]]:
    """Return the ids in rising order, and their coordinates."""
    rows = file.rows(section)
    table = rows.table(0, len(rows), 1 + (axes or (3 if rows.width(0) == 4 else 2)))
    if size is not None and len(table) != size:
        cut = "; the file looks cut short" if len(table) < size else ""
        raise file.error(section, f"DIMENSION is {size:,}, but {section} lists {len(table):,} cities{cut}")
    check_count(file.source, len(table))
    ids = table[:, 0]
    if (invalid := (ids < 0) | (ids % 1 != 0) | (ids >= 2**53)).any():
        raise rows.error(int(invalid.argmax()), f"{ids[invalid.argmax()]} cannot number a city: use whole numbers")
    order = np.argsort(ids, kind="stable")
    ids = ids[order].astype(np.int64)
    if (repeated := np.diff(ids) == 0).any():
        place = int(repeated.argmax())
        raise rows.error(order[place + 1], f"city {ids[place]} is already on line {rows.line(order[place])}")
    labels = range(ids[0], ids[-1] + 1) if ids[-1] - ids[0] < len(ids) else ids.tolist()
    return labels, table[order, 1:].astype(np.float64)


def _read_matrix(file: Keywords, size: int) -> NDArray[np.float64]:
    layout = file.word("EDGE_WEIGHT_FORMAT")
    if layout != "FULL_MATRIX" and layout not in _TRIANGLES:
        choices = ", ".join(["FULL_MATRIX", *_TRIANGLES])
        raise file.error("EDGE_WEIGHT_FORMAT", f"EDGE_WEIGHT_FORMAT must be one of {choices}, not {layout!r}")
    upper, diagonal = _TRIANGLES.get(layout, (False, False))
    expected = size * size if layout == "FULL_MATRIX" else size * (size - 1) // 2 + size * diagonal
    weights = file.stream(_WEIGHTS)
    if len(weights) != expected:
        cut = "; the file looks cut short" if len(weights) < expected else ""
        raise file.error(_WEIGHTS, f"{layout} of {size:,} cities has {expected:,} numbers, not {len(weights):,}{cut}")
    if layout == "FULL_MATRIX":
        matrix = weights.reshape(size, size)
    else:
        triangle = ~np.tri(size, k=-diagonal, dtype=bool) if upper else np.tri(size, k=diagonal - 1, dtype=bool)
        matrix = np.empty((size, size))
        matrix[triangle] = matrix.T[triangle] = weights
    np.fill_diagonal(matrix, 0)
    return matrix


def _read_fixed_edges(file: Keywords, labels: Sequence[int]) -> list[tuple[int, int]]:
    if _FIXED not in file:
        return []
    ends = file.stream(_FIXED).tolist()
    if ends[-1:] == [-1]:
        ends.pop()
    if len(ends) % 2:
        raise file.error(_FIXED, f"{_FIXED} must list pairs of cities, and then -1")
    cities = {label: city for city, label in enumerate(labels)}
    for end in ends:
        if end not in cities:
            raise file.error(_FIXED, f"{_FIXED} names {end:.15g}, but the cities run from {labels[0]} to {labels[-1]}")
    return [(cities[a], cities[b]) for a, b in zip(ends[::2], ends[1::2], strict=True)]
