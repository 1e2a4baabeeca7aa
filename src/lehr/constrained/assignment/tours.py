"""A tour in the position formulation: an assignment one of whose two matrices is a cycle or a path.

A path's two ends may have linear costs, which are the legs from and to a first city that the model has fixed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.assignment.costs import AssignmentCosts, are_whole
from lehr.constrained.assignment.grid import AssignmentGrid
from lehr.constrained.rows import Indices, Vector
from lehr.run.families import Family

_NOISE = 2.0**-43


class AssignmentTour:
    """A `Translation`. With a path, the last city is a depot that closes it.

    Args:
        order: The positions along the tour.
        transposed: Whether the positions are the places, and the cities the items.
    """

    def __init__(
        self, costs: AssignmentCosts, grid: AssignmentGrid, legs: Vector, order: Indices, *, transposed: bool
    ) -> None:
        from lehr.tours.problem import Tsp

        self.problem, self._grid, self._order, self._transposed = Tsp.from_matrix(legs), grid, order, transposed
        tour = np.arange(len(legs))
        self.offset = float(costs.energies(self._places(tour)[None])[0] - self.problem.evaluate(tour))

    @property
    def family(self) -> Family[Any]:
        from lehr.tours.methods import FAMILY

        return FAMILY

    def state(self, solution: NDArray[Any]) -> NDArray[Any]:
        return self._grid.states(self._places(solution)[None])[0]  # type: ignore[no-any-return]

    def solution(self, state: NDArray[Any]) -> NDArray[Any]:
        places = self._grid.places(state)
        cities = (np.argsort(places) if self._transposed else places)[self._order]
        return np.append(cities, np.arange(len(cities), self.problem.size))

    def _places(self, tour: NDArray[Any]) -> NDArray[Any]:
        cities = np.zeros(len(self._order), np.int64)
        cities[self._order] = np.roll(tour, -1 - tour.argmax())[: len(cities)]
        return np.argsort(cities) if self._transposed else cities


def as_tour(costs: AssignmentCosts, grid: AssignmentGrid) -> AssignmentTour | None:
    if not grid.is_full or costs.items < costs.size or not costs.flows.any():
        return None
    for transposed in False, True:
        links, lengths = (costs.distances, costs.flows) if transposed else (costs.flows, costs.distances)
        linear, order = costs.linear.T if transposed else costs.linear, _chain(np.count_nonzero(links, axis=0) > 0)
        if order is not None and (legs := _legs(links, lengths, linear[order], order)) is not None:
            return AssignmentTour(costs, grid, legs, order, transposed=transposed)
    return None


def _chain(linked: NDArray[Any]) -> Indices | None:
    """The vertices in order, if the graph is one path or one cycle."""
    from scipy.sparse.csgraph import depth_first_order

    degrees = linked.sum(axis=1)
    if degrees.max() > 2:
        return None
    order: Indices = depth_first_order(linked, degrees.argmin(), return_predecessors=False)
    return order if len(order) == len(linked) else None


def _legs(links: Vector, lengths: Vector, linear: Vector, order: Indices) -> Vector | None:
    """The matrix between the cities, if all links weigh the same, and only a path's ends have costs of their own."""
    closed = links[:, order[-1], order[0]].any()
    weights = links[:, order, np.roll(order, -1)][:, : None if closed else -1]
    noise = _NOISE * np.abs(linear).max()
    # A constant for a city or for a position is paid by every tour.
    linear = linear - linear[1]
    linear = linear - linear[:, :1]
    if np.abs(linear if closed else linear[1:-1]).max() > noise or not np.allclose(weights, weights[:, :1], _NOISE, 0):
        return None
    legs = np.tensordot(weights[:, 0], lengths, 1)
    if closed:
        return legs
    legs = np.pad(legs, (0, 1))
    legs[-1, :-1], legs[:-1, -1] = linear[0], linear[0 if np.abs(linear[0] - linear[-1]).max() <= noise else -1]
    # The depot's legs are known only up to a constant, and the search for tours does best on true distances.
    shift = (legs[:-1, :-1] - linear[0, :, None] - linear[0])[~np.eye(len(order), dtype=bool)].max() / 2
    legs[-1, :-1] += np.ceil(shift) if are_whole(legs) else shift
    legs[:-1, -1] += legs[-1, 0]
    return legs
