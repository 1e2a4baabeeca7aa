"""Every kind of tour as one kind: a closed, symmetric circuit through nodes, some of whose edges are fixed.

An open path gains a dummy node at no distance from any city. With asymmetric distances a city becomes two nodes
that a fixed edge joins, an even one to arrive at and an odd one to leave from (Jonker and Volgenant, 1983).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import minimum
from lehr.tours.distances import Cities, Floats, Geometry, distance

NEIGHBOURS = 8
NO_NODE = -1
# Sums of floats may be wrong by this share, so a smaller gain may be none.
ROUNDING = 1e-13


class Circuit(NamedTuple):
    """What kernels know of a problem.

    Attributes:
        dummy: The first node that is no city. There are none from here on if the tour is closed.
        doubled: 1 if each city is two nodes, otherwise 0.
        fixed: Up to two nodes that each must stay joined to, and `NO_NODE` for the rest.
        near: Each node's candidates for an edge, the nearest first.
        near_lengths: Their distances; infinite where a list is not full.
        potentials: Nothing, or for each node what is taken off the length of its edges.
        ceiling: What any longer edge counts as.
    """

    geometry: Geometry
    dummy: int
    doubled: int
    constrained: bool
    fixed: Cities
    near: Cities
    near_lengths: Floats
    potentials: Floats = np.zeros(0)
    ceiling: float = np.inf

    @property
    def size(self) -> int:
        return len(self.near)

    def weights(self, order: Cities) -> Floats:
        """The length of the edge after each place. Fixed edges count as minus infinity, so no gain can remove them."""
        lengths = np.zeros(len(order))
        _measure_edges(self, order, lengths)
        return lengths

    def length(self, order: Cities) -> float:
        """The length of a tour, less that of the fixed edges."""
        weights = self.weights(order)
        return float((weights[weights > -np.inf] if self.constrained else weights).sum())


@inline
def weight(circuit: Circuit, a: int, b: int) -> Any:
    if circuit.doubled:
        if (a ^ b) & 1 == 0:
            return np.inf
        a, b = (a, b) if a & 1 else (b, a)
    length = 0.0
    if a < circuit.dummy and b < circuit.dummy:
        length = distance(circuit.geometry, a >> circuit.doubled, b >> circuit.doubled)
    if len(circuit.potentials):
        length -= circuit.potentials[a] + circuit.potentials[b]
    return minimum(length, circuit.ceiling)


@inline
def arc(circuit: Circuit, a: int, b: int) -> Any:
    """From one stop to another, where a stop is a city or the dummy, however many nodes it has."""
    return weight(circuit, a << circuit.doubled | circuit.doubled, b << circuit.doubled)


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
    return weight(circuit, a, b)


@kernel
def _measure_edges(circuit: Circuit, order: Cities, lengths: Floats) -> None:
    for place in range(len(order)):
        lengths[place] = removal_gain(circuit, order[place], order[place + 1 if place + 1 < len(order) else 0])
