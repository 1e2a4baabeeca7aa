"""Every kind of tour as one kind: a closed, symmetric circuit through nodes, some of whose edges are fixed.

An open path gains a hub, which is at no distance from any city. With asymmetric distances a city becomes two nodes
that a fixed edge joins, an even one to arrive at and an odd one to leave from (Jonker and Volgenant, 1983). Cities at
one point become one node, since otherwise they would fill each other's lists of neighbours.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import inline, kernel
from lehr.run.scalars import lesser
from lehr.tours.distances import Cities, Floats, Geometry, distance
from lehr.tours.limits import MAX_EXACT_CITIES
from lehr.tours.problem import Tsp
from lehr.tours.tree import Tree, planted

NEIGHBOURS = 8
NOBODY = -1
# Sums of floats may be wrong by this share, so a smaller gain may be none.
ROUNDING = 1e-13


class Circuit(NamedTuple):
    """What kernels know of a problem.

    Attributes:
        hub: The first node that is no city. There are none from here on if the tour is closed.
        doubled: 1 if each city is two nodes, otherwise 0.
        fixed: Up to two nodes that each must stay joined to, and `NOBODY` for the rest.
        near: Each node's candidates for an edge, the nearest first.
        near_lengths: Their distances; infinite where a list is not full.
        tolls: Nothing, or for each node what is taken off the length of its edges.
        ceiling: What any longer edge counts as.
    """

    geometry: Geometry
    hub: int
    doubled: int
    constrained: bool
    fixed: Cities
    near: Cities
    near_lengths: Floats
    tolls: Floats = np.empty(0)
    ceiling: float = np.inf

    @property
    def size(self) -> int:
        return len(self.near)

    def legs(self, order: Cities) -> Floats:
        """The length of the edge after each place. Fixed edges count as minus infinity, so no gain can remove them."""
        lengths = np.empty(len(order))
        _measure_legs(self, order, lengths)
        return lengths

    def length(self, order: Cities) -> float:
        """The length of a tour, less that of the fixed edges."""
        legs = self.legs(order)
        return float((legs[legs > -np.inf] if self.constrained else legs).sum())


@inline
def leg(circuit: Circuit, a: int, b: int) -> Any:
    if circuit.doubled:
        if (a ^ b) & 1 == 0:
            return np.inf
        a, b = (a, b) if a & 1 else (b, a)
    length = 0.0
    if a < circuit.hub and b < circuit.hub:
        length = distance(circuit.geometry, a >> circuit.doubled, b >> circuit.doubled)
    if len(circuit.tolls):
        length -= circuit.tolls[a] + circuit.tolls[b]
    return lesser(length, circuit.ceiling)


@inline
def arc(circuit: Circuit, a: int, b: int) -> Any:
    """From one stop to another, where a stop is a city or the hub, however many nodes it has."""
    return leg(circuit, a << circuit.doubled | circuit.doubled, b << circuit.doubled)


def stops_to_nodes(circuit: Circuit, stops: NDArray[Any]) -> Cities:
    return ((2 * stops[:, None] + [0, 1]).ravel() if circuit.doubled else stops).astype(np.int32)


def nodes_to_stops(circuit: Circuit, nodes: Cities) -> Cities:
    if not circuit.doubled:
        return nodes.copy()
    forwards = (nodes[0] ^ nodes[1] == 1) == (nodes[0] & 1 == 0)
    stops: Cities = nodes[nodes & 1 == 0] >> 1
    return stops if forwards else stops[::-1].copy()


@inline
def removal_gain(circuit: Circuit, a: int, b: int) -> Any:
    if circuit.constrained and (circuit.fixed[a, 0] == b or circuit.fixed[a, 1] == b):
        return -np.inf
    return leg(circuit, a, b)


@kernel
def _measure_legs(circuit: Circuit, order: Cities, lengths: Floats) -> None:
    for place in range(len(order)):
        lengths[place] = removal_gain(circuit, order[place], order[place + 1 if place + 1 < len(order) else 0])


class Reduction:
    """A problem's circuit, whose neighbours are still to be found, and the way between its tours and the problem's."""

    def __init__(self, problem: Tsp) -> None:
        self.problem = problem
        self._twin = _twins(problem)
        self.cities = np.flatnonzero(self._twin == np.arange(problem.size))
        self.tree = Tree()
        if problem.geometry.table is None:
            order, self.tree = planted(problem.geometry.points[self.cities])
            self.cities = self.cities[order]
        self._place = np.full(problem.size, NOBODY, np.int32)
        self._place[self.cities] = np.arange(len(self.cities))
        doubled = int(not problem.symmetric)
        size = len(self.cities) + (not problem.closed) << doubled
        fixed = self._fixed(size, doubled)
        self.circuit = Circuit(
            problem.geometry.of(self.cities),
            len(self.cities) << doubled,
            doubled,
            bool((fixed != NOBODY).any()),
            fixed,
            np.zeros((size, NEIGHBOURS), np.int32),
            np.full((size, NEIGHBOURS), np.inf),
        )

    def _fixed(self, size: int, doubled: int) -> Cities:
        problem, hub = self.problem, len(self.cities)
        edges = [edge for chain in problem.chains for edge in itertools.pairwise(self._place[chain].tolist())]
        if not problem.closed and problem.first is not None:
            edges.append((hub, self._place[problem.first]))
        if problem.last is not None:
            edges.append((self._place[problem.last], hub))
        fixed = np.full((size, 2), NOBODY, np.int32)
        if doubled:
            fixed[:, 0] = np.arange(size) ^ 1
        for a, b in edges:
            ends = (2 * a + 1, 2 * b) if doubled else (a, b)
            for node, other in ends, ends[::-1]:
                fixed[node, int(fixed[node, 0] != NOBODY)] = other
        return fixed

    def nodes_of(self, tour: NDArray[Any]) -> Cities:
        places = self._place[tour]
        places = places[places != NOBODY]
        if not self.problem.closed:
            places = np.append(places, len(self.cities))
        return stops_to_nodes(self.circuit, places)

    def node_of(self, city: int) -> int:
        """The node from which a city is left."""
        return int(self._place[self._twin[city]] << self.circuit.doubled | self.circuit.doubled)

    def tour_of(self, nodes: Cities) -> NDArray[np.intp]:
        problem, stops = self.problem, nodes_to_stops(self.circuit, nodes)
        tour = self.cities[stops if problem.closed else np.roll(stops, -stops.argmax())[1:]]
        if len(tour) < problem.size:
            places = np.empty(problem.size, np.intp)
            places[tour] = np.arange(len(tour))
            tour = np.argsort(places[self._twin], kind="stable")
        turned = problem.symmetric and not problem.closed and (tour[-1] == problem.first or tour[0] == problem.last)
        return tour[::-1] if turned else tour


def _twins(problem: Tsp) -> NDArray[np.intp]:
    """For each city, the one that stands for all at its point. A city with a constraint stands for itself alone."""
    twins = np.arange(problem.size)
    # Rounding can make it pay to visit a point twice, which an exact answer must allow for.
    if problem.geometry.table is None and problem.size > MAX_EXACT_CITIES:
        free = np.delete(twins, [city for chain in problem.chains for city in chain])
        points = problem.geometry.points[free]
        # Sorting along one slanted line brings equal points together, several times faster than sorting by rows.
        slant = np.einsum("ij,j->i", points, np.sqrt(np.arange(points.shape[1]) + np.pi))
        if (np.diff(np.sort(slant)) == 0).any():
            order = np.argsort(slant, kind="stable")
            heads = np.r_[True, np.diff(points[order], axis=0).any(axis=1)]
            twins[free[order]] = free[order[heads]][np.cumsum(heads) - 1]
    return twins
