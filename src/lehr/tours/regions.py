"""Dividing a large tour into regions that are improved apart, and putting it together again.

In a region's own circuit, each stretch of the tour that runs outside is one fixed edge. Reversals are then no longer
than a region, whatever the size of the tour, and regions can go to different cores.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import kernel
from lehr.jit.scalars import widened
from lehr.tours.candidates import CandidateTask
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, Circuit, stops_to_nodes
from lehr.tours.distances import Cities, Floats, Geometry
from lehr.tours.kd_tree import KdTree
from lehr.tours.kicks import KICK_SECONDS, LkTask
from lehr.tours.subtours import joined


class TourPartition:
    """A tour, and the stops of its regions, each in ascending order.

    Attributes:
        sparse: Whether a region's nodes are so scattered that it needs lists of neighbours of its own.
    """

    def __init__(self, circuit: Circuit, order: Cities, parts: list[Cities], *, sparse: bool) -> None:
        self.circuit, self.order, self.sparse = circuit, order, sparse
        self.members = [stops_to_nodes(circuit, part) for part in parts]
        self.owners, self.numbers, self.places = np.full((3, circuit.size), NO_NODE, np.int32)
        for region, nodes in enumerate(self.members):
            self.owners[nodes], self.numbers[nodes] = region, np.arange(len(nodes))
        self.places[order] = np.arange(circuit.size)

    def unsettled(self, order: Cities) -> NDArray[np.intp]:
        """The nodes of the merged tour that a search of the whole should look at.

        Those are the ends of long edges between regions, or of the new edges of a sparse region.
        """
        onward = np.roll(order, -1)
        if self.sparse:
            chosen = np.isin(np.abs(self.places[order] - self.places[onward]), (1, len(order) - 1), invert=True)
        else:
            long = self.circuit.weights(order) > self.circuit.near_lengths[order, -1]
            chosen = long & (self.owners[order] != self.owners[onward])
        return np.union1d(order[chosen], onward[chosen])

    def merged(self, regions: list["RegionTask"]) -> Cities:
        """The tour with every region's changes. Changes that were sound apart may together leave subtours to join."""
        links = np.zeros((len(self.order), 2), np.int32)
        links[self.order] = np.column_stack([np.roll(self.order, 1), np.roll(self.order, -1)])
        for region in regions:
            if region.improver:
                _relink(self.owners, region.nodes, region.outside, region.improver.order, links)
        order = joined(self.circuit, links)
        return self.order if order is None else order


def bisected(circuit: Circuit, count: int, generator: np.random.Generator) -> list[Cities]:
    """The stops, in compact parts of equal size with random borders."""
    stops = np.arange(circuit.size >> circuit.doubled, dtype=np.int32)
    cities, dummy = np.split(stops, [circuit.dummy >> circuit.doubled])
    *parts, last = _halved(circuit.geometry, cities, count, generator)
    return [*parts, np.append(last, dummy)]


def _halved(geometry: Geometry, cities: Cities, count: int, generator: np.random.Generator) -> list[Cities]:
    """Split cities by which of two of them they are nearer to, and by how much, until there are `count` parts."""
    if count == 1:
        return [cities]
    one, other = (np.full(len(cities), pole) for pole in generator.choice(cities, 2, replace=False))
    share = len(cities) * (count // 2) // count
    side = np.zeros(len(cities), bool)
    side[np.argpartition(geometry.between(one, cities) - geometry.between(other, cities), share)[:share]] = True
    nearer = _halved(geometry, cities[side], count // 2, generator)
    return nearer + _halved(geometry, cities[~side], count - count // 2, generator)


class RegionTask:
    """A task that improves one region. It sets itself up, so that this too is shared among the cores."""

    step_seconds = KICK_SECONDS

    def __init__(self, partition: TourPartition, index: int, generator: np.random.Generator, *, kicks: bool) -> None:
        self._partition, self._generator, self._kicks = partition, generator, kicks
        self.nodes = partition.members[index]
        self.outside = np.zeros((0, 2), np.int32)
        self.improver: LkTask | None = None

    def advance(self, first: int, last: int, total: int) -> bool:
        self.improver = self.improver or self._begin()
        return self.improver.advance(first, last, total)

    def _begin(self) -> LkTask:
        partition, nodes = self._partition, self.nodes
        whole, places = partition.circuit, np.sort(partition.places[nodes])
        order = partition.numbers[partition.order[places]]
        self.outside = np.full((len(nodes), 2), NO_NODE, np.int32)
        leaving = np.diff(places, append=places[0] + whole.size) > 1
        tails, heads = order[leaving], np.roll(order, -1)[leaving]
        self.outside[tails, 0], self.outside[heads, 1] = heads, tails
        dummy = int(np.searchsorted(nodes, whole.dummy))
        circuit = whole._replace(
            geometry=whole.geometry.of(nodes[: dummy : 1 + whole.doubled] >> whole.doubled),
            dummy=dummy,
            potentials=whole.potentials[nodes] if len(whole.potentials) else whole.potentials,
            constrained=True,
            fixed=self.outside.copy(),
            near=np.zeros((len(nodes), NEIGHBOURS), np.int32),
            near_lengths=np.full((len(nodes), NEIGHBOURS), np.inf),
        )
        _restrict(whole, partition.owners, partition.numbers, nodes, circuit.fixed, circuit.near, circuit.near_lengths)
        if partition.sparse:
            CandidateTask(circuit, KdTree(), range(dummy)).advance(0, dummy, dummy)
        waiting = order[: 0 if self._kicks and not partition.sparse else None]
        return LkTask(circuit, order, waiting, self._generator, kicks=self._kicks)


@kernel
def _restrict(
    whole: Circuit, owners: Cities, numbers: Cities, nodes: Cities, fixed: Cities, near: Cities, lengths: Floats
) -> None:
    """Fill in the fixed edges and the neighbours that lie within the region, by its own numbers."""
    for number in range(len(nodes)):
        node, kept = nodes[number], 0
        for other in whole.fixed[node]:
            if other != NO_NODE and owners[other] == owners[node]:
                fixed[number, widened(fixed[number, 0] != NO_NODE)] = numbers[other]
        for rank in range(NEIGHBOURS):
            other = whole.near[node, rank]
            if owners[other] == owners[node]:
                near[number, kept], lengths[number, kept] = numbers[other], whole.near_lengths[node, rank]
                kept += 1


@kernel
def _relink(owners: Cities, nodes: Cities, outside: Cities, order: Cities, links: Cities) -> None:
    """Replace the links that lie within a region by those of its improved order."""
    for place in range(len(order)):
        number, slot = order[place], 0
        node = nodes[number]
        for other in order[place - 1], order[place + 1 if place + 1 < len(order) else 0]:
            if other != outside[number, 0] and other != outside[number, 1]:
                slot += owners[links[node, slot]] != owners[node]
                links[node, slot] = nodes[other]
                slot += 1
