"""Chained Lin-Kernighan (Martin, Otto and Felten, 1991): a descent, then kicks, by regions when the tour is large.

In a region's own circuit, each stretch of the tour that runs outside is one fixed edge. Reversals are then no longer
than a region, whatever the size of the tour, and regions can go to different cores.

Candidate lists hold few of the jumps between clusters. So between rounds the ends of the longest edges are kicked as
a region of their own, at one scale after another.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import kernel
from lehr.jit.scalars import widened
from lehr.run.budget import MAX_STEPS, now
from lehr.run.stages import Stage
from lehr.tours.candidates import CandidateTask
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, ROUNDING, Circuit, stops_to_nodes
from lehr.tours.construction import greedy_tour
from lehr.tours.distances import Cities, Floats, Geometry
from lehr.tours.job import PendingTours, TourIncumbent, TourJob
from lehr.tours.lin_kernighan import KICK_SECONDS, LkTask
from lehr.tours.nearest import KdTree
from lehr.tours.subtours import joined

_LARGEST_REGION, _SMALLEST_REGION, _DEFAULT_REGIONS = 12_000, 400, 4
_NODES_PER_KICK, _MIN_KICKS = 6, 100
_MERGING_SECONDS_PER_NODE = 1e-7
# An edge is a jump if it is this many times as long as that to a node's median candidate.
_JUMP, _MEDIAN_RANK = 1.5, 3
_MIN_JUMPS, _MAX_JUMPS, _SCALE_RATIO, _KICKS_PER_JUMP = 4, 1000, 3, 1
# After this many fruitless kicks for each node, the search begins again from a greedy tour with much noise.
_PATIENCE, _RESTART_NOISE = 20, 1.0


class _TourPartition:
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

    def merged(self, regions: list["_RegionTask"]) -> Cities:
        """The tour with every region's changes. Changes that were sound apart may together leave subtours to join."""
        links = np.zeros((len(self.order), 2), np.int32)
        links[self.order] = np.column_stack([np.roll(self.order, 1), np.roll(self.order, -1)])
        for region in regions:
            if region.improver:
                _relink(self.owners, region.nodes, region.outside, region.improver.order, links)
        order = joined(self.circuit, links)
        return self.order if order is None else order


def _bisected(circuit: Circuit, count: int, generator: np.random.Generator) -> list[Cities]:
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


class _RegionTask:
    """A task that improves one region. It sets itself up, so that this too is shared among the cores."""

    step_seconds = KICK_SECONDS

    def __init__(self, partition: _TourPartition, index: int, generator: np.random.Generator, *, kicks: bool) -> None:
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


class LinKernighanSearch:
    """Improves the present run's incumbent. Its kicks may be allowed in several batches.

    Attributes:
        descent_seconds: How long the searches of the first descent took, summed over cores.
    """

    def __init__(self, job: TourJob, whole_kicks: float) -> None:
        self._job, self._whole_kicks = job, whole_kicks
        self._incumbent = self._current = job.incumbents[-1]
        self._kicks, self._deadline, self._failed_kicks = 0.0, math.inf, 0.0
        self._descended, self._jumps_due = False, True
        self._scales: list[int] = []
        self._partition: _TourPartition | None = None
        self._regions: list[_RegionTask] = []
        self._whole: LkTask | None = None
        self._unsettled: NDArray[np.intp] = np.zeros(0, np.intp)
        self.descent_seconds = 0.0

    def allow(self, kicks: float, seconds: float | None) -> None:
        self._kicks, self._deadline = kicks, now() + (math.inf if seconds is None else seconds)
        self._current, self._failed_kicks = self._incumbent, 0

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job, size = self._job, self._job.circuit.size
        self.collect()
        if job.solved:
            return None
        job.lower_ceiling(self._incumbent.order)
        if len(self._unsettled):
            self._whole = LkTask(job.circuit, self._current.order, self._unsettled, job.generator())
            self._unsettled = self._unsettled[:0]
            return Stage([self._whole], MAX_STEPS, seconds_left, share=0)
        if self._failed_kicks > _PATIENCE * size:
            self._current = TourIncumbent(job, greedy_tour(job.circuit, job.tree, _RESTART_NOISE, job.generator()))
            self._failed_kicks, self._descended = 0, False
        if not self._descended:
            self._descended = True
            return Stage(self._tasks(kicks=False), MAX_STEPS, seconds_left, share=0)
        seconds = self._deadline - now() - _MERGING_SECONDS_PER_NODE * size
        if self._kicks < 1 or seconds <= 0:
            job.timed_out |= self._kicks >= 1
            return None
        tasks: list[LkTask] | list[_RegionTask]
        if jumps := self._divide_by_jumps():
            tasks, kicks = self._regions, min(self._kicks, _KICKS_PER_JUMP * jumps)
        else:
            tasks = self._tasks(kicks=True)
            kicks = min(self._kicks, max(size // _NODES_PER_KICK, _MIN_KICKS * len(tasks)))
        self._kicks, self._failed_kicks = self._kicks - kicks, self._failed_kicks + kicks
        steps, share = math.ceil(kicks / len(tasks)), kicks / self._whole_kicks
        return Stage(tasks, steps, None if seconds == math.inf else seconds, share)

    def _divide_by_jumps(self) -> int:
        """Set up the next scale that is due, and return its number of jumps, or 0 when it is the whole tour's turn."""
        circuit, order = self._job.circuit, self._current.order
        weights, onward = circuit.weights(order), np.roll(order, -1)
        if self._jumps_due:
            nearest, median = circuit.near_lengths[:, 0], circuit.near_lengths[:, _MEDIAN_RANK]
            reach = _JUMP * median - (_JUMP - 1) * np.where(nearest < np.inf, nearest, 0)
            count = min(int((weights > np.minimum(reach[order], reach[onward])).sum()), _MAX_JUMPS)
            scales = range(int(math.log(max(count, 1), _SCALE_RATIO)) + 1)
            self._scales = [jumps for k in scales if (jumps := count // _SCALE_RATIO**k) >= _MIN_JUMPS]
        self._jumps_due = not self._scales
        if self._jumps_due:
            return 0
        jumps = self._scales.pop()
        longest = np.argpartition(weights, -jumps)[-jumps:]
        ends = np.union1d(order[longest] >> circuit.doubled, onward[longest] >> circuit.doubled)
        self._divide([ends], kicks=True, sparse=True)
        return jumps

    def _tasks(self, *, kicks: bool) -> list[LkTask] | list[_RegionTask]:
        job, order = self._job, self._current.order
        # Without a time limit the threads must not change the result, so the size alone sets the count.
        usual = _DEFAULT_REGIONS if len(order) > _LARGEST_REGION / 3 else 1
        turn = job.budget.threads if job.budget.seconds else usual
        count = min(turn * math.ceil(len(order) / _LARGEST_REGION / turn), len(order) // _SMALLEST_REGION)
        if count < 2:
            self._whole = LkTask(job.circuit, order, order[:0] if kicks else order, job.generator(), kicks=kicks)
            return [self._whole]
        self._divide(_bisected(job.circuit, count, job.generator()), kicks=kicks, sparse=False)
        return self._regions

    def _divide(self, parts: list[NDArray[np.int32]], *, kicks: bool, sparse: bool) -> None:
        job = self._job
        self._partition = _TourPartition(job.circuit, self._current.order, parts, sparse=sparse)
        self._regions = [_RegionTask(self._partition, k, job.generator(), kicks=kicks) for k in range(len(parts))]

    def _improvers(self) -> list[LkTask]:
        return [self._whole] if self._whole else [region.improver for region in self._regions if region.improver]

    def pending(self) -> PendingTours:
        tour = self._whole.order if self._whole else None
        if self._partition:
            tour = self._partition.merged(self._regions)
        return PendingTours(sum(improver.searches for improver in self._improvers()), tour)

    def collect(self) -> None:
        pending, length = self.pending(), self._current.length
        if pending.tour is not None:
            self._current.offer(pending.tour)
        if self._partition:
            self._unsettled = self._partition.unsettled(self._current.order)
        if self._current.length < length - ROUNDING * abs(length):
            self._failed_kicks = 0
        if self._current.length < self._incumbent.length:
            self._incumbent.offer(self._current.order)
        self._job.evaluations += pending.evaluations
        self.descent_seconds = self.descent_seconds or sum(improver.seconds for improver in self._improvers())
        self._partition, self._regions, self._whole = None, [], None
