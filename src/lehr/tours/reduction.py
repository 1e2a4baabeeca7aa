"""From a problem to its circuit, and back.

Cities that leave no choice get no node, since they would only fill the lists of neighbours. Those are all but one of
the cities at a point, and the inner cities of a chain of fixed edges, whose ends are then fixed to each other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.tours.circuit import NEIGHBOURS, NO_NODE, Circuit, nodes_to_stops, stops_to_nodes
from lehr.tours.distances import Cities
from lehr.tours.limits import MAX_EXACT_CITIES
from lehr.tours.nearest import KdTree, build_tree
from lehr.tours.problem import Tsp


class TourReduction:
    """A problem's circuit, whose neighbours are still to be found, and the way between its tours and the problem's.

    Attributes:
        cities: Those that have nodes, in the order of their nodes.
        settled_length: The part of every tour's length that the circuit leaves out, in the geometry's unit.
    """

    def __init__(self, problem: Tsp) -> None:
        self.problem = problem
        self._proxy = _representatives(problem)
        duplicates = np.flatnonzero(self._proxy != np.arange(problem.size))
        inner = [(city, chain[0], chain[-1]) for chain in problem.chains for city in chain[1:-1]]
        self._inner, self._heads, self._tails = np.array(inner, np.intp).reshape(-1, 3).T
        self._proxy[self._inner] = self._tails
        self.cities = np.flatnonzero(self._proxy == np.arange(problem.size))
        # TSPLIB's GEO puts a kilometre between cities at one point.
        self.settled_length = problem.fixed_length() + float(problem.geometry.between(duplicates, duplicates).sum())
        if problem.closed and problem.symmetric and problem.chains and len(self.cities) == 2:
            # The way back joins the same two nodes as the chain does, so it too looks fixed.
            self.settled_length += float(problem.geometry.between(self.cities[:1], self.cities[1:])[0])
        self.tree = KdTree()
        if problem.geometry.table is None:
            order, self.tree = build_tree(problem.geometry.points[self.cities])
            self.cities = self.cities[order]
        self._place = np.full(problem.size, NO_NODE, np.int32)
        self._place[self.cities] = np.arange(len(self.cities))
        doubled = int(not problem.symmetric)
        size = (len(self.cities) if problem.closed else len(self.cities) + 1) << doubled
        fixed = self._fixed(size, doubled)
        self.circuit = Circuit(
            geometry=problem.geometry.of(self.cities),
            dummy=len(self.cities) << doubled,
            doubled=doubled,
            constrained=bool((fixed != NO_NODE).any()),
            fixed=fixed,
            near=np.zeros((size, NEIGHBOURS), np.int32),
            near_lengths=np.full((size, NEIGHBOURS), np.inf),
        )

    def _fixed(self, size: int, doubled: int) -> Cities:
        problem, dummy = self.problem, len(self.cities)
        edges = [(self._place[chain[0]], self._place[chain[-1]]) for chain in problem.chains if len(chain) > 1]
        if not problem.closed and problem.first is not None:
            edges.append((dummy, self._place[problem.first]))
        if problem.last is not None:
            edges.append((self._place[problem.last], dummy))
        fixed = np.full((size, 2), NO_NODE, np.int32)
        if doubled:
            fixed[:, 0] = np.arange(size) ^ 1
        for a, b in edges:
            ends = (2 * a + 1, 2 * b) if doubled else (a, b)
            for node, other in ends, ends[::-1]:
                fixed[node, int(fixed[node, 0] != NO_NODE)] = other
        return fixed

    def nodes_of(self, tour: NDArray[Any]) -> Cities:
        places = self._place[tour]
        places = places[places != NO_NODE]
        if not self.problem.closed:
            places = np.append(places, len(self.cities))
        return stops_to_nodes(self.circuit, places)

    def node_of(self, city: int) -> int:
        """The node from which a city is left."""
        return int(self._place[self._proxy[city]] << self.circuit.doubled | self.circuit.doubled)

    def tour_of(self, nodes: Cities) -> NDArray[np.intp]:
        problem, stops = self.problem, nodes_to_stops(self.circuit, nodes)
        tour = self.cities[stops if problem.closed else np.roll(stops, -stops.argmax())[1:]]
        if len(tour) < problem.size:
            tour = self._with_every_city(tour)
        turned = problem.symmetric and not problem.closed and (tour[-1] == problem.first or tour[0] == problem.last)
        return tour[::-1] if turned else tour

    def _with_every_city(self, tour: NDArray[np.intp]) -> NDArray[np.intp]:
        places, ranks = np.zeros((2, self.problem.size), np.intp)
        places[tour] = np.arange(len(tour))
        places = places[self._proxy]
        steps = places[self._tails] - places[self._heads]
        forwards = (steps % len(tour) if self.problem.closed else steps) == 1
        # A chain's inner cities follow whichever of its ends comes first.
        count = len(self._inner)
        places[self._inner] = places[np.where(forwards, self._heads, self._tails)]
        ranks[self._inner] = np.where(forwards, 1 + np.arange(count), count - np.arange(count))
        return np.lexsort((ranks, places))


def _representatives(problem: Tsp) -> NDArray[np.intp]:
    """For each city, the one that stands for all at its point. A city with a constraint stands for itself alone."""
    duplicates = np.arange(problem.size)
    # Rounding can make it pay to visit a point twice, which an exact answer must allow for.
    if problem.geometry.table is None and problem.size > MAX_EXACT_CITIES:
        free = np.delete(duplicates, [city for chain in problem.chains for city in chain])
        points = problem.geometry.points[free]
        # Sorting along one slanted line brings equal points together, several times faster than sorting by rows.
        slant = np.einsum("ij,j->i", points, np.sqrt(np.arange(points.shape[1]) + np.pi))
        if (np.diff(np.sort(slant)) == 0).any():
            order = np.argsort(slant, kind="stable")
            heads = np.r_[True, np.diff(points[order], axis=0).any(axis=1)]
            duplicates[free[order]] = free[order[heads]][np.cumsum(heads) - 1]
    return duplicates
