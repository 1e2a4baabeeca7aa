"""Dividing a large tour into regions that are improved apart, and putting it together again.

In a region's own circuit, each stretch of the tour that runs outside is one fixed edge. Reversals are then no longer
than a region, whatever the size of the tour, and regions can go to different cores.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import kernel
from lehr.tours.circuit import NEIGHBOURS, NOBODY, Circuit, stops_to_nodes
from lehr.tours.distances import Cities, Floats, Geometry
from lehr.tours.kicks import KICK_SECONDS, Improver
from lehr.tours.subtours import joined


class Division:
    """A tour cut into regions of equal size, along new borders each time."""

    def __init__(self, circuit: Circuit, order: Cities, count: int, generator: np.random.Generator) -> None:
        self.circuit, self.order, size = circuit, order, circuit.size
        parts = _halved(circuit.geometry, np.arange(circuit.hub >> circuit.doubled, dtype=np.int32), count, generator)
        self.members = [stops_to_nodes(circuit, part) for part in parts]
        self.members[-1] = np.append(self.members[-1], np.arange(circuit.hub, size, dtype=np.int32))
        self.homes, self.numbers, self.places = np.empty((3, size), np.int32)
        for region, nodes in enumerate(self.members):
            self.homes[nodes], self.numbers[nodes] = region, np.arange(len(nodes))
        self.places[order] = np.arange(size)

    def long_crossings(self, order: Cities) -> NDArray[np.intp]:
        """The ends of edges that reach past their nodes' neighbours into another region, as few regions hold both."""
        onward, legs = np.roll(order, -1), self.circuit.legs(order)
        long = (self.homes[order] != self.homes[onward]) & (legs > self.circuit.near_lengths[order, -1])
        return np.union1d(order[long], onward[long])

    def merged(self, regions: list["Region"]) -> Cities:
        """The tour with every region's changes. Changes that were sound apart may together leave subtours to join."""
        links = np.empty((len(self.order), 2), np.int32)
        links[self.order] = np.column_stack([np.roll(self.order, 1), np.roll(self.order, -1)])
        for region in regions:
            if region.improver:
                _relink(self.homes, region.nodes, region.outside, region.improver.order, links)
        order = joined(self.circuit, links)
        return self.order if order is None else order


def _halved(geometry: Geometry, cities: Cities, count: int, generator: np.random.Generator) -> list[Cities]:
    """Split cities by which of two of them they are nearer to, and by how much, until there are `count` parts."""
    if count == 1:
        return [cities]
    one, other = (np.full(len(cities), pole) for pole in generator.choice(cities, 2, replace=False))
    share = len(cities) * (count // 2) // count
    side = np.zeros(len(cities), bool)
    side[np.argpartition(geometry.between(one, cities) - geometry.between(other, cities), share)[:share]] = True
    return _halved(geometry, cities[side], count // 2, generator) + _halved(
        geometry, cities[~side], count - count // 2, generator
    )


class Region:
    """A task that improves one region. It sets itself up, so that this too is shared among the cores."""

    step_seconds = KICK_SECONDS

    def __init__(self, division: Division, index: int, generator: np.random.Generator, *, kicks: bool) -> None:
        self._division, self._generator, self._kicks = division, generator, kicks
        self.nodes = division.members[index]
        self.outside = np.empty((0, 2), np.int32)
        self.improver: Improver | None = None

    def advance(self, first: int, last: int, total: int) -> bool:
        self.improver = self.improver or self._begin()
        return self.improver.advance(first, last, total)

    def _begin(self) -> Improver:
        division, nodes = self._division, self.nodes
        whole, places = division.circuit, np.sort(division.places[nodes])
        order = division.numbers[division.order[places]]
        self.outside = np.full((len(nodes), 2), NOBODY, np.int32)
        leaving = np.diff(places, append=places[0] + whole.size) > 1
        tails, heads = order[leaving], np.roll(order, -1)[leaving]
        self.outside[tails, 0], self.outside[heads, 1] = heads, tails
        hub = int(np.searchsorted(nodes, whole.hub))
        circuit = whole._replace(
            geometry=whole.geometry.of(nodes[: hub : 1 + whole.doubled] >> whole.doubled),
            hub=hub,
            constrained=True,
            fixed=self.outside.copy(),
            near=np.zeros((len(nodes), NEIGHBOURS), np.int32),
            near_lengths=np.full((len(nodes), NEIGHBOURS), np.inf),
        )
        _restrict(whole, division.homes, division.numbers, nodes, circuit.fixed, circuit.near, circuit.near_lengths)
        return Improver(circuit, order, order[: 0 if self._kicks else None], self._generator, kicks=self._kicks)


@kernel
def _restrict(
    whole: Circuit, homes: Cities, numbers: Cities, nodes: Cities, fixed: Cities, near: Cities, lengths: Floats
) -> None:
    """Fill in the fixed edges and the neighbours that lie within the region, by its own numbers."""
    for number in range(len(nodes)):
        node, kept = nodes[number], 0
        for other in whole.fixed[node]:
            if other != NOBODY and homes[other] == homes[node]:
                fixed[number, np.int64(fixed[number, 0] != NOBODY)] = numbers[other]
        for rank in range(NEIGHBOURS):
            other = whole.near[node, rank]
            if homes[other] == homes[node]:
                near[number, kept], lengths[number, kept] = numbers[other], whole.near_lengths[node, rank]
                kept += 1


@kernel
def _relink(homes: Cities, nodes: Cities, outside: Cities, order: Cities, links: Cities) -> None:
    """Replace the links that lie within a region by those of its improved order."""
    for place in range(len(order)):
        number, slot = order[place], 0
        node = nodes[number]
        for other in order[place - 1], order[place + 1 if place + 1 < len(order) else 0]:
            if other != outside[number, 0] and other != outside[number, 1]:
                slot += homes[links[node, slot]] != homes[node]
                links[node, slot] = nodes[other]
                slot += 1
