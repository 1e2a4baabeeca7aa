"""The travelling salesman problem over points or a matrix, and the checking of its arguments."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Result
from lehr.base.errors import InputError
from lehr.base.options import flag, one_of, whole_number
from lehr.run.families import Kind, Solvable
from lehr.tours.distances import METRICS, SPHERE, Geometry, of_points, of_table
from lehr.tours.limits import MAX_CITIES, MAX_COORDINATES, MAX_MATRIX_CITIES
from lehr.tours.result import TourResult

_LARGEST = 1e290
# Rounded metrics are not rescaled, so their squares must stay finite.
_LARGEST_ROUNDED = 1e150
_WHOLE_IN_FLOAT32 = 2**24
_BLOCK = 256
# From this size on, as many coordinates as points is hardly ever a coincidence.
_SURELY_A_MATRIX = 10


class Tsp(Solvable):
    """The shortest way to visit every city once. A solution lists the cities in order, numbered from 0.

    Args:
        points: A row of coordinates for each city. No matrix of distances is formed. A data frame is read by its
            column names, as a file of places is.
        metric: "euclidean", "manhattan", "chebyshev", or "geographic" for kilometres between (latitude, longitude) in
            degrees. TSPLIB's names, such as "EUC_2D", round as TSPLIB does. By default "geographic" for a frame with
            a latitude and a longitude, and otherwise "euclidean". Points that look like a matrix of distances need it.
        closed: Whether to return to the first city.
        first: The number of the city to begin at. By default a closed tour is written from city 0.
        last: The city at which an open path ends.
        fixed_edges: Pairs of cities that must follow each other; in that order if distances are asymmetric.
        labels: The cities' names; by default, a data frame's column of names, or its index.

    Attributes:
        points: The coordinates as given, or `None`.
        metric: The metric's name, or `None` for a matrix.
        labels: The cities' names, or their numbers if they have none.
        symmetric: Whether every distance is the same both ways.
        chains: The paths that the fixed edges form, and on an open path `first` and `last`, each at its proper end.

    >>> import lehr
    >>> lehr.solve(lehr.Tsp([(0, 0), (3, 4), (3, 0), (0, 4)])).value
    14.0
    """

    kind = Kind.TOUR
    maximize = False
    points: NDArray[np.float64] | None
    metric: str | None

    def __init__(
        self,
        points: Any,
        *,
        metric: str | None = None,
        closed: bool = True,
        first: int | None = None,
        last: int | None = None,
        fixed_edges: Any = (),
        labels: Sequence[Hashable] | None = None,
    ) -> None:
        stated = None if metric is None else one_of("metric", metric, METRICS)
        points, names, metric = _as_places(points, stated)
        self.metric = metric = metric or "euclidean"
        self.whole, self.symmetric = bool(METRICS[metric].rounding), True
        self.points = _as_points(points, _LARGEST_ROUNDED) if self.whole else _as_points(points)
        self.geometry: Geometry = of_points(self.points, metric)
        self.labels = _as_labels(names if labels is None else labels, len(self.points))
        self._constrain(closed, first, last, fixed_edges)

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        closed: bool = True,
        first: int | None = None,
        last: int | None = None,
        fixed_edges: Any = (),
        labels: Sequence[Hashable] | None = None,
        points: Any = None,
    ) -> Self:
        """A problem in which going from city i to city j costs `matrix[i, j]`. The diagonal is ignored.

        Args:
            matrix: A square array or data frame of finite costs, symmetric or not. A frame's columns are matched to
                its rows by name; the rows' names are its index or its first column.
            closed: Whether to return to the first city.
            first: The number of the city to begin at.
            last: The city at which an open path ends.
            fixed_edges: Pairs of cities that must follow each other; in that order if the matrix is asymmetric.
            labels: The cities' names; by default, those in a data frame.
            points: Coordinates, which are used only for drawing.
        """
        problem = cls.__new__(cls)
        names = None
        if hasattr(matrix, "columns"):
            from lehr.formats.tours.frames import read_matrix

            matrix, names = read_matrix(matrix)
        table, problem.whole, problem.symmetric = _as_table(matrix)
        problem.metric, problem.geometry = None, of_table(table)
        problem.points = None if points is None else _as_points(_as_places(points, "euclidean")[0])
        if problem.points is not None and len(problem.points) != len(table):
            raise InputError(f"there are {len(problem.points):,} points for a matrix of {len(table):,} cities")
        problem.labels = _as_labels(names if labels is None else labels, len(table))
        problem._constrain(closed, first, last, fixed_edges)
        return problem

    def _constrain(self, closed: bool, first: int | None, last: int | None, fixed_edges: Any) -> None:
        size, directed = self.size, not self.symmetric
        self.closed = flag("closed", closed)
        self.first = None if first is None else whole_number("first", first, 0, size - 1)
        self.last = None if last is None else whole_number("last", last, 0, size - 1)
        if last is not None and (self.closed or (first == last and size > 1)):
            raise InputError("last is for an open path (closed=False) that ends away from its first city")
        edges = _as_cities("fixed_edges", sorted(fixed_edges) if isinstance(fixed_edges, set) else fixed_edges, size)
        if edges.shape != (0,) and (edges.ndim != 2 or edges.shape[1] != 2):
            raise InputError("fixed_edges must be a list of pairs of cities, such as [(0, 3)]")
        self.fixed_edges = edges.reshape(-1, 2)
        self.chains = _chains_of(self.fixed_edges, directed=directed)
        if not self.closed:
            self.chains = _oriented(self.chains, self.first, self.last, directed=directed)
        for chain in self.chains:
            if len(chain) > 1 and chain[0] == chain[-1]:
                if not self.closed or len(chain) <= size:
                    whole = "tour of all the cities" if self.closed else "open path"
                    raise InputError(f"the fixed edges close a ring through city {chain[0]}, which no {whole} can keep")
                chain.pop()
            if self.last in chain and self.first in chain and len(chain) < size:
                raise InputError("the fixed edges lead from first to last, and leave other cities out")

    @property
    def size(self) -> int:
        """The number of cities."""
        return len(self.labels)

    @property
    def geographic(self) -> bool:
        """Whether `points` are latitudes and longitudes."""
        return self.geometry.kind == SPHERE

    @property
    def matrix(self) -> NDArray[Any] | None:
        """The costs of a problem made by `from_matrix`, with a zero diagonal; otherwise `None`."""
        return self.geometry.table

    def identity(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What a checkpoint knows the problem by."""
        from lehr.run.checkpoints.digests import digest
        from lehr.run.checkpoints.identity import described

        # Row by row, so that the type in which a matrix is held neither matters nor calls for a copy.
        rows = None if self.matrix is None else [digest(row.astype(np.float64)) for row in self.matrix]
        names = "metric", "points", "labels", "closed", "first", "last", "fixed_edges"
        return described([*((name, getattr(self, name)) for name in names), ("matrix", rows)])

    @cached_property
    def rounding(self) -> float:
        """About how far rounding may move a length, which is judged by the first city's nearest neighbour."""
        lengths = np.abs(self.geometry.between(np.zeros(self.size), np.arange(self.size)))
        if self.whole or not lengths.any():
            return 0.0
        return float(lengths[lengths > 0].min()) * self.size * self.geometry.unit * 2.0**-46

    def fixed_length(self) -> float:
        """The length of the chains, in the geometry's unit."""
        edges = np.array([edge for chain in self.chains for edge in pairwise(chain)], np.intp).reshape(-1, 2)
        return float(self.geometry.between(*edges.T).sum())

    def evaluate(self, solution: Any) -> float:
        """The length of `solution`, an order of the cities, as an exact `int` if all distances are whole numbers."""
        order = self.as_state("solution", solution)
        weights = self.geometry.between(order, np.roll(order, -1))
        if len(order) == 1 or not self.closed:
            weights = weights[:-1]
        if not self.whole:
            # An exact sum is the same wherever a closed tour begins.
            return math.fsum(weights.tolist()) * self.geometry.unit
        return int(weights.sum()) if np.abs(weights).sum() < 2**53 else sum(map(int, weights.tolist()))

    def as_state(self, name: str, state: Any) -> NDArray[np.intp]:
        """Check that the argument of this name is an allowed order of the cities, or maps each label to its place."""
        if isinstance(state, Mapping):
            if missing := [label for label in self.labels if label not in state]:
                raise InputError(f"{name} has no place for {missing[0]!r}")
            state = np.argsort(_as_cities(name, [state[label] for label in self.labels], self.size), kind="stable")
        order = _as_cities(name, state, self.size)
        if order.ndim != 1:
            raise InputError(f"{name} must be a list of cities, not of shape {order.shape}")
        if self.closed and len(order) == self.size + 1 and order[0] == order[-1]:
            order = order[:-1]
        visits = np.bincount(order, minlength=self.size)
        if (visits > 1).any():
            raise InputError(f"{name} visits city {self._name(visits.argmax())} more than once")
        if (visits < 1).any():
            raise InputError(f"{name} leaves out city {self._name(visits.argmin())}")
        for verb, city, end in ("begin", self.first, 0), ("end", self.last, -1):
            if not self.closed and city is not None and order[end] != city:
                raise InputError(f"{name} must {verb} at city {self._name(city)}, not {self._name(order[end])}")
        if len(self.fixed_edges):
            steps = np.diff(np.argsort(order)[self.fixed_edges])[:, 0]
            steps = np.abs(steps) if self.symmetric else steps
            closing = self.size - 1 if self.symmetric else 1 - self.size
            kept = np.isin(steps, [1, closing] if self.closed else [1])
            if not kept.all():
                a, b = map(self._name, self.fixed_edges[kept.argmin()])
                raise InputError(f"{name} lacks the fixed edge from city {a} to city {b}")
        return order

    def _name(self, city: Any) -> str:
        return repr(self.labels[city])

    def canonical(self, tour: NDArray[np.intp]) -> NDArray[np.intp]:
        """`tour` as results write it: from its first city, and where it is free to, towards the lower number."""
        if self.size < 2:
            return tour
        if self.closed:
            tour = np.roll(tour, -int((tour == (self.first or 0)).argmax()))
            return np.r_[tour[0], tour[:0:-1]] if self.symmetric and tour[1] > tour[-1] else tour
        free = self.symmetric and self.first is None and self.last is None
        return (tour[::-1] if free and tour[0] > tour[-1] else tour).copy()

    def present(self, result: Result) -> TourResult:
        return TourResult(**vars(result), points=self.points, closed=self.closed, geographic=self.geographic)

    def __repr__(self) -> str:
        distances = self.metric or ("symmetric matrix" if self.symmetric else "asymmetric matrix")
        return f"Tsp({self.size:,} cities, {distances}, {'closed' if self.closed else 'open'})"


def _chains_of(edges: NDArray[Any], *, directed: bool) -> list[list[int]]:
    """The paths that the edges form. A cycle ends with the city that it began with."""
    onward: dict[int, list[int]] = defaultdict(list)
    entered: set[int] = set()
    for a, b in dict.fromkeys(tuple(edge if directed else sorted(edge)) for edge in edges.tolist()):
        if a == b:
            raise InputError(f"the fixed edge ({a}, {b}) joins a city to itself")
        onward[a].append(b)
        if not directed:
            onward[b].append(a)
        elif b in entered or len(onward[a]) > 1:
            raise InputError(f"two fixed edges {f'enter city {b}' if b in entered else f'leave city {a}'}")
        entered.add(b)
    for city, others in onward.items():
        if len(others) > 2:
            raise InputError(f"city {city} has {len(others)} fixed edges, but a tour gives it two")
    heads = [city for city, others in onward.items() if (city not in entered if directed else len(others) == 1)]
    chains = []
    for head in [*heads, *onward]:
        chain = [head]
        while onward.get(chain[-1]):
            chain.append(onward[chain[-1]].pop())
            if not directed:
                onward[chain[-1]].remove(chain[-2])
        if len(chain) > 1:
            chains.append(chain)
    return chains


def _oriented(chains: list[list[int]], first: int | None, last: int | None, *, directed: bool) -> list[list[int]]:
    """The chains of an open path, turned so that `first` heads one and `last` ends one, which may be of one city."""
    chains = list(chains)
    for name, city, end in ("first", first, 0), ("last", last, -1):
        if city is None:
            continue
        place = next((k for k, chain in enumerate(chains) if city in chain), None)
        if place is None:
            chains.append([city])
        elif chains[place][end] != city:
            if directed or chains[place][~end] != city:
                raise InputError(f"{name} is city {city}, but its fixed edges do not let the path stop there")
            chains[place] = chains[place][::-1]
    return chains


def _as_places(points: Any, metric: str | None) -> tuple[Any, Any, str | None]:
    """The coordinates, the names that come with them, and the metric if it is stated or their columns show it."""
    names = None
    if hasattr(points, "columns"):
        from lehr.formats.tours.frames import read_places

        points, names, metric = read_places(points, metric)
    points = _numbers("points", points)
    if metric is None and points.ndim == 2 and (doubt := _other_meaning(points)):
        raise InputError(f'{doubt}, or give metric="euclidean" for points in {points.shape[1]:,} dimensions')
    return points, names, metric


def _other_meaning(points: NDArray[Any]) -> str:
    """What this array more likely is than a row of coordinates for each city, with the remedy. Otherwise ""."""
    rows, columns = points.shape
    if _looks_like_distances(points):
        return f"points is a square of {rows:,} × {rows:,}, as a matrix of distances is; use lehr.Tsp.from_matrix"
    if rows in (2, 3) and columns > 3:
        return f"points has {rows} rows of {columns:,}, as if each were an axis; transpose it to a row for each city"
    if columns in (3, 4) and rows > 4 and points[0, 0] in (0, 1) and (np.diff(points[:, 0]) == 1).all():
        return "the first column of points counts the rows, as if it numbered the cities; drop it"
    return ""


def _looks_like_distances(array: NDArray[Any]) -> bool:
    if not 2 < len(array) == array.shape[1]:
        return False
    if len(array) >= _SURELY_A_MATRIX:
        return True
    even_diagonal = len(np.unique(array.diagonal())) == 1
    return len(np.unique(array)) > 1 and (even_diagonal or np.allclose(array, array.T, atol=0))


def _as_points(points: Any, largest: float = _LARGEST) -> NDArray[np.float64]:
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


def _as_table(matrix: Any) -> tuple[NDArray[Any], bool, bool]:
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


def _as_cities(name: str, cities: Any, size: int) -> NDArray[np.intp]:
    """An array, of any shape, of city numbers from 0."""
    array = _numbers(name, cities, "city numbers")
    usable = (array >= 0) & (array < size) & (array == np.rint(array))
    if not usable.all() or array.dtype == bool:
        found = array.ravel()[usable.argmin()]
        raise InputError(f"{name} has {found}, which is not one of the {size:,} cities; they are numbered from 0")
    return array.astype(np.intp)


def _as_labels(labels: Any, size: int) -> Sequence[Hashable]:
    """The cities' names: those given, or their numbers."""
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
