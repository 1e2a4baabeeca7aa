"""The quadratic assignment problem, as its matrices."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.coefficients import as_numbers, as_whole_state, by_label, checked_labels, matching, positions
from lehr.binary.problems import LARGEST_TOTAL
from lehr.constrained.assignment.costs import MAX_PLACES, are_whole
from lehr.run.checkpoints.identity import Identity, described
from lehr.run.families import Kind, Solvable

# The search works with halves, and with sums of a few totals.
_EXACT_TOTAL = 2**50


class QuadraticAssignment(Solvable):
    """The quadratic assignment problem (QAP) of Koopmans and Beckmann (1957): give each item a place of its own.

    With item i at place `p[i]`, the cost is Σ flow[i, j] · distance[p[i], p[j]] + Σ linear[i, p[i]], as in QAPLIB and
    `scipy.optimize.quadratic_assignment`. A solution is `p`, with places counted from 0.

    Args:
        flow: A square matrix over the items, symmetric or not. A data frame's index gives the labels.
        distance: A square matrix over the places, of which there may be more than items, up to 3,000.
        linear: The cost of each item, a row, at each place.
        maximize: Whether to seek the greatest sum, as in graph matching.
        labels: The items' names.

    >>> import lehr
    >>> flow, distance = [[0, 9, 1], [9, 0, 2], [1, 2, 0]], [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
    >>> result = lehr.solve(lehr.QuadraticAssignment(flow, distance))
    >>> result.solution.tolist(), result.value
    ([0, 1, 2], 32)
    """

    kind = Kind.ASSIGNMENT

    def __init__(
        self,
        flow: Any,
        distance: Any,
        linear: Any = None,
        *,
        maximize: bool = False,
        labels: Sequence[Hashable] | None = None,
    ) -> None:
        if maximize not in (False, True):
            raise InputError(f"maximize must be True or False, not {maximize!r}")
        item_names, place_names = _names(flow), _names(distance)
        flow, distance = (
            _matrix("flow", flow, item_names, item_names),
            _matrix("distance", distance, *[place_names] * 2),
        )
        items, places = len(flow), len(distance)
        linear = np.zeros((items, places)) if linear is None else _matrix("linear", linear, item_names, place_names)
        for name, matrix, shape in ("flow", flow, (items, items)), ("distance", distance, (places, places)):
            if matrix.shape != shape:
                raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}")
        if items > places:
            raise InputError(f"flow has {items:,} items, but distance has only {places:,} places for them")
        if linear.shape != (items, places):
            raise InputError(f"linear must have the shape {items, places} of items by places, not {linear.shape}")
        self.labels = checked_labels(item_names or range(items) if labels is None else labels)
        if len(self.labels) != items:
            raise InputError(f"labels must name each of the {items:,} items, not {len(self.labels):,}")
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(np.abs(flow).sum() * np.abs(distance).max(initial=0))
            total += float(np.abs(linear).max(axis=1, initial=0).sum())
        if not total < LARGEST_TOTAL:
            raise InputError(f"the costs add up to more than {LARGEST_TOTAL:g}; scale the problem down")
        matrices = flow, distance, linear
        whole = (
            total < _EXACT_TOTAL and are_whole(*matrices) and not any((abs(each) > 2**53).any() for each in matrices)
        )
        self.flow, self.distance, self.linear = (each.astype(np.int64 if whole else np.float64) for each in matrices)
        self.maximize, self.rounding = bool(maximize), 0 if whole else total * 2.0**-48

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.labels)

    def evaluate(self, solution: Any) -> float:
        """The cost of `solution`: a place for each item, in the order of `labels` or as `{label: place}`."""
        places = self.as_state("solution", solution)
        pairs = (self.flow * self.distance[np.ix_(places, places)]).sum()
        return (pairs + self.linear[np.arange(self.size), places].sum()).item()  # type: ignore[no-any-return]

    def as_state(self, name: str, state: Any) -> NDArray[np.int64]:
        """Check that the argument of this name gives every item a place of its own, and return an array."""
        return self._checked(name, as_whole_state(name, state, self.labels), self.labels)

    def clamped(self, clamp: Any) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """The items that `{label: place}` holds, and their places."""
        clamp = by_label(clamp, self.labels)
        if not isinstance(clamp, Mapping):
            raise InputError(f"clamp must map items to places, not be a {type(clamp).__name__}")
        items = positions("clamp", clamp, self.labels)
        return items, self._checked("clamp", as_whole_state("clamp", clamp, list(clamp)), list(clamp))

    def identity(self, given: Mapping[str, Any]) -> Identity:
        return described((name, getattr(self, name)) for name in ("labels", "flow", "distance", "linear", "maximize"))

    def _checked(self, name: str, places: NDArray[Any], labels: Sequence[Hashable]) -> NDArray[np.int64]:
        valid = (places >= 0) & (places < len(self.distance)) & (places % 1 == 0)
        if not valid.all():
            item, last = int(valid.argmin()), len(self.distance) - 1
            raise InputError(f"{name}[{labels[item]!r}] is {places[item]}; the places are numbered from 0 to {last}")
        places = places.astype(np.int64)
        shared = np.flatnonzero(np.bincount(places)[places] > 1)
        if len(shared):
            one, other = np.flatnonzero(places == places[shared[0]])[:2]
            raise InputError(f"{name} puts both {labels[one]!r} and {labels[other]!r} at place {places[one]}")
        return places

    def __repr__(self) -> str:
        return f"QuadraticAssignment({self.size:,} items, {len(self.distance):,} places)"


def _names(matrix: Any) -> list[Hashable] | None:
    return list(matrix.index) if hasattr(matrix, "reindex") else None


def _matrix(name: str, given: Any, rows: list[Hashable] | None, columns: list[Hashable] | None) -> NDArray[np.float64]:
    """A pandas frame's rows and columns are put in the order of these names, where it has the same ones."""
    if max(getattr(given, "shape", ()), default=0) > MAX_PLACES or (
        isinstance(given, list) and len(given) > MAX_PLACES
    ):
        raise InputError(f"{name} is too large; the limit is {MAX_PLACES:,} places")
    array = as_numbers(name, given.toarray() if hasattr(given, "toarray") else given).astype(np.float64)
    if array.ndim != 2:
        raise InputError(f"{name} must be a matrix, not of shape {array.shape}")
    for axis, (own, wanted) in enumerate(zip(getattr(given, "axes", ()), (rows, columns), strict=False)):
        if wanted and len(own) == len(wanted) and (order := matching(list(own), wanted)):
            array = array.take(order, axis)
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name}[{row}, {column}] is {array[row, column]}; every number must be finite")
    return array
