"""Turn the points, matrices and city numbers that users have into checked arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.tours.limits import MAX_CITIES, MAX_COORDINATES, MAX_MATRIX_CITIES

_LARGEST = 1e290
# Rounded metrics are not rescaled, so their squares must stay finite.
LARGEST_ROUNDED = 1e150
_WHOLE_IN_FLOAT32 = 2**24
_BLOCK = 256


def as_points(points: Any, largest: float = _LARGEST) -> NDArray[np.float64]:
    array = _numbers("points", points)
    if array.ndim == 1 and not len(array):
        array = array.reshape(0, 2)
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(f"points must have a row of coordinates for each city, not the shape {array.shape}")
    if len(array) > MAX_CITIES or array.size > MAX_COORDINATES:
        raise InputError(
            f"there are {len(array):,} points of {array.shape[1]:,} coordinates; "
            f"the limits are {MAX_CITIES:,} points and {MAX_COORDINATES:,} coordinates in all"
        )
    array = array.astype(np.float64)
    _check_range("points", array, largest)
    return array


def as_table(matrix: Any) -> tuple[NDArray[Any], bool, bool]:
    """A copy with a zero diagonal, whether all of it is whole numbers, and whether it is symmetric."""
    array = _numbers("the matrix", matrix)
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        raise InputError(f"the matrix must be square, not of shape {array.shape}; for coordinates use lehr.Tsp(points)")
    if len(array) > MAX_MATRIX_CITIES:
        raise InputError(f"the matrix has {len(array):,} cities; the limit is {MAX_MATRIX_CITIES:,}")
    whole = array.dtype.kind != "f"
    narrow = np.can_cast(array.dtype, np.float32) or (whole and _magnitude(array) <= _WHOLE_IN_FLOAT32)
    table = array.astype(np.float32 if narrow else np.float64, order="C")
    np.fill_diagonal(table, 0)
    symmetric, checked = True, whole
    # Blocks keep the transposed reads in the cache, and temporary arrays small.
    for top in range(0, len(table), _BLOCK):
        band = table[top : top + _BLOCK]
        if not checked:
            _check_range("the matrix", band, _LARGEST, top)
            whole = (whole or not top) and bool((band == np.rint(band)).all())
        symmetric = symmetric and all(
            np.array_equal(band[:, left : left + _BLOCK], table[left : left + _BLOCK, top : top + _BLOCK].T)
            for left in range(top, len(table), _BLOCK)
        )
    return table, whole, symmetric


def as_cities(name: str, cities: Any, size: int) -> NDArray[np.intp]:
    """An array, of any shape, of city numbers from 0."""
    array = _numbers(name, cities, "city numbers")
    usable = (array >= 0) & (array < size) & (array == np.rint(array))
    if not usable.all() or array.dtype == bool:
        found = array.ravel()[usable.argmin()]
        raise InputError(f"{name} has {found}, which is not one of the {size:,} cities; they are numbered from 0")
    return array.astype(np.intp)


def as_labels(labels: Any, given: Any, size: int) -> Sequence[Hashable]:
    """The cities' names: those given, a data frame's index, or their numbers."""
    if labels is None and hasattr(given, "columns") and hasattr(given, "index"):
        labels = given.index
    if labels is None or (isinstance(labels, range) and len(labels) == size):
        return range(size) if labels is None else labels
    if isinstance(labels, str | set) or not hasattr(labels, "__len__") or len(labels) != size:
        raise InputError(f"labels must list a name for each of the {size:,} cities")
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


def _numbers(name: str, given: Any, what: str = "real numbers") -> NDArray[Any]:
    if hasattr(given, "tocsr") or np.ma.is_masked(given):
        raise InputError(f"{name} must have every entry, so it cannot be sparse or masked")
    try:
        array = np.asarray(given)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold {what}, in rows of equal length ({error})") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold {what}, not {array.ravel()[:1].tolist()!r:.60}")
    return array


def _magnitude(array: NDArray[Any]) -> float:
    return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def _check_range(name: str, rows: NDArray[Any], largest: float, first_row: int = 0) -> None:
    if not _magnitude(rows) <= largest:
        row, column = np.argwhere(~(np.abs(rows, dtype=np.float64) <= largest))[0]
        raise InputError(
            f"row {first_row + row}, column {column} of {name} is {rows[row, column]}; "
            f"it must be a finite number within ±{largest:g}"
        )
