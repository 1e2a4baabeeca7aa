"""The distance between two cities, for every metric, without forming a matrix."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import maximum, minimum

Cities = NDArray[np.int32]
Floats = NDArray[np.float64]

PLANE, NARROW_TABLE, WIDE_TABLE, SPACE, MANHATTAN, CHEBYSHEV, SPHERE = range(7)
_EXACT, _NEAREST, _UP, _ABOVE = range(4)
# The mean radius in kilometres, and TSPLIB's own constants.
_EARTH, _TSPLIB_EARTH, _TSPLIB_PI = 6371.0088, 6378.388, 3.141592


class _DistanceMetric(NamedTuple):
    kind: int
    rounding: int = _EXACT
    columns: int | None = None
    factor: float = 1.0


METRICS = {
    "euclidean": _DistanceMetric(SPACE),
    "manhattan": _DistanceMetric(MANHATTAN),
    "chebyshev": _DistanceMetric(CHEBYSHEV),
    "geographic": _DistanceMetric(SPHERE, _EXACT, 2, _EARTH),
    "EUC_2D": _DistanceMetric(SPACE, _NEAREST, 2),
    "EUC_3D": _DistanceMetric(SPACE, _NEAREST, 3),
    "CEIL_2D": _DistanceMetric(SPACE, _UP, 2),
    "ATT": _DistanceMetric(SPACE, _UP, 2, 0.1),
    "GEO": _DistanceMetric(SPHERE, _ABOVE, 2, _TSPLIB_EARTH),
    "GEOM": _DistanceMetric(SPHERE, _ABOVE, 2, 6_378_388.0),
    "MAN_2D": _DistanceMetric(MANHATTAN, _NEAREST, 2),
    "MAN_3D": _DistanceMetric(MANHATTAN, _NEAREST, 3),
    "MAX_2D": _DistanceMetric(CHEBYSHEV, _NEAREST, 2),
    "MAX_3D": _DistanceMetric(CHEBYSHEV, _NEAREST, 3),
}


class Geometry(NamedTuple):
    """Distances as kernels see them. One type serves every metric, so each kernel is compiled once.

    Attributes:
        factor: What multiplies a squared distance in space, or an angle on the sphere.
        unit: What the user's distances are to ours. Points are scaled by a power of two so that squares stay finite.
        points: A row for each city; on the sphere, its unit vector.
        narrow, wide: A matrix, in the first type that holds it exactly.
        rows: Each city's row of that matrix.
    """

    kind: int
    rounding: int = _EXACT
    factor: float = 1.0
    unit: float = 1.0
    points: Floats = np.zeros((0, 0))
    narrow: NDArray[np.float32] = np.zeros((0, 0), np.float32)
    wide: Floats = np.zeros((0, 0))
    rows: Cities = np.zeros(0, np.int32)

    @property
    def table(self) -> NDArray[Any] | None:
        return self.narrow if self.kind == NARROW_TABLE else self.wide if self.kind == WIDE_TABLE else None

    @property
    def is_metric(self) -> bool:
        """Whether no detour is shorter than the direct way. Rounding to the nearest may break that."""
        if self.table is not None or self.rounding != _NEAREST:
            return self.table is None
        straight = self.kind in (MANHATTAN, CHEBYSHEV) or np.count_nonzero(np.ptp(self.points, axis=0)) <= 1
        return bool(straight and (self.points % 1 == 0).all())

    def of(self, cities: NDArray[Any]) -> "Geometry":
        """The same distances for these cities, numbered from 0."""
        if self.table is None:
            return self._replace(points=self.points[cities])
        return self._replace(rows=self.rows[cities])

    def between(self, origins: NDArray[Any], destinations: NDArray[Any]) -> Floats:
        lengths = np.zeros(len(origins))
        _measure(self, np.array(origins, np.int32), np.array(destinations, np.int32), lengths)
        return lengths


def of_points(points: Floats, name: str) -> Geometry:
    metric = METRICS[name]
    if metric.columns not in (None, points.shape[1]):
        raise InputError(f"metric {name!r} needs {metric.columns} numbers for each point, not {points.shape[1]}")
    kind, unit = metric.kind, 1.0
    if kind == SPHERE:
        points = _on_sphere(points, name)
    elif metric.rounding == _EXACT and points.size:
        # A coordinate that never varies must not set the scale.
        points = np.where(np.ptp(points, axis=0) > 0, points, 0)
        unit = 2.0 ** math.frexp(np.abs(points).max())[1]
        points = points / unit
    if kind == SPACE and points.shape[1] == 2 and metric.factor == 1:
        kind = PLANE
    return Geometry(kind, metric.rounding, metric.factor, unit, np.array(points, order="C"))


def of_table(table: NDArray[Any]) -> Geometry:
    rows = np.arange(len(table), dtype=np.int32)
    if table.dtype == np.float32:
        return Geometry(NARROW_TABLE, narrow=table, rows=rows)
    return Geometry(WIDE_TABLE, wide=table, rows=rows)


def _on_sphere(points: Floats, name: str) -> Floats:
    if name == "GEO":
        degrees = np.trunc(points)
        latitude, longitude = (_TSPLIB_PI * (degrees + 5 * (points - degrees) / 3) / 180).T
    else:
        for column, (word, limit) in enumerate([("latitude", 90), ("longitude", 360)]):
            if (outside := np.abs(points[:, column]) > limit).any():
                raise InputError(
                    f"point {outside.argmax()} has the {word} {points[outside.argmax(), column]:g}, beyond ±{limit}; "
                    "give (latitude, longitude) in degrees"
                )
        latitude, longitude = np.radians(points).T
    cosine = np.cos(latitude)
    return np.column_stack([cosine * np.cos(longitude), cosine * np.sin(longitude), np.sin(latitude)])


@inline
def distance(geometry: Geometry, a: int, b: int) -> Any:
    """From city `a` to city `b`, in the geometry's `unit`."""
    if geometry.kind == PLANE:
        x, y = geometry.points[a, 0] - geometry.points[b, 0], geometry.points[a, 1] - geometry.points[b, 1]
        length = math.sqrt(x * x + y * y)
    elif geometry.kind == NARROW_TABLE:
        return np.float64(geometry.narrow[geometry.rows[a], geometry.rows[b]])
    elif geometry.kind == WIDE_TABLE:
        return geometry.wide[geometry.rows[a], geometry.rows[b]]
    else:
        length = _general_distance(geometry.points, geometry.kind, geometry.factor, a, b)
    if geometry.rounding == _EXACT:
        return length
    if geometry.rounding == _UP:
        return np.ceil(length)
    return np.floor(length + (0.5 if geometry.rounding == _NEAREST else 1.0))


@subroutine
def _general_distance(points: Floats, kind: int, factor: float, a: int, b: int) -> Any:
    total = 0.0
    for axis in range(points.shape[1]):
        step = abs(points[a, axis] - points[b, axis])
        total = maximum(total, step) if kind == CHEBYSHEV else total + (step if kind == MANHATTAN else step * step)
    if kind == SPHERE:
        return 2 * factor * math.asin(minimum(math.sqrt(total) / 2, 1.0))
    return math.sqrt(total * factor) if kind == SPACE else total


@kernel
def _measure(geometry: Geometry, origins: Cities, destinations: Cities, lengths: Floats) -> None:
    for k in range(len(lengths)):
        lengths[k] = distance(geometry, origins[k], destinations[k])
