"""Candidate lists, with the node potentials that level them and the lower bound that they give.

The nearest few nodes are not enough: in a cluster or on a line they all lie in one direction. So a list also holds the
nearest nodes that no nearer one hides, where a node hides whatever is closer to it than to the list's owner. These
surround the owner wherever anything does. The rule needs distances alone, so it serves matrices as well as points.

A potential is subtracted from every edge at its node, so it changes all tours alike. In a matrix, some cities may be
expensive from everywhere, as when a row includes a set-up time, and would be on no list. Potentials level that out.
"""

import math
from typing import Any

import numpy as np

from lehr.jit.decorators import inline, kernel
from lehr.run.budget import now
from lehr.run.stages import Stage
from lehr.tours.circuit import NEIGHBOURS, NO_NODE, ROUNDING, Circuit, weight
from lehr.tours.distances import CHEBYSHEV, MANHATTAN, Floats
from lehr.tours.job import TourJob
from lehr.tours.nearest import KdTree, NearestWorkspace, find_nearest, insert_sorted, new_finder, search_seconds

# With this many unhidden neighbours, a node is taken to be surrounded.
_SURROUNDING = 3

_MIN_NODES_PER_TASK = 256
# Shares of nodes on fewer than two lists. Above the first, potentials are needed; above the second, badly.
_UNBALANCED, _VERY_UNBALANCED = 0.05, 0.12
# An edge that is this many times the usual length may stand for "forbidden", and says nothing of its node.
_FORBIDDING = 1e3
# At the end of a path or of a fixed edge, all other edges may be forbidden, and potentials of that size would swamp
# the digits of a length. So there they are fitted with edges capped at this many times the usual length.
_LENGTH_CAP = 1e6
_MAX_LISTINGS, _MAX_TIME = 16, 0.3
# Up to this many cities a listing is so quick that a few are always made.
_SMALL, _LISTINGS_WHEN_SMALL = 1500, 6


class CandidateTask:
    """A task that fills in the lists of some nodes, a step for each."""

    def __init__(self, circuit: Circuit, tree: KdTree, nodes: range) -> None:
        self._circuit, self._nodes = circuit, nodes
        self.step_seconds = search_seconds(circuit, tree)
        self._finder = new_finder(circuit, tree, NEIGHBOURS)

    def advance(self, first: int, last: int, total: int) -> None:
        nodes = self._nodes[first:last]
        _list_candidates(self._circuit, self._finder, nodes.start, nodes.stop)


@kernel
def _list_candidates(circuit: Circuit, finder: NearestWorkspace, first: int, last: int) -> None:
    for node in range(first, last):
        near, lengths = circuit.near[node], circuit.near_lengths[node]
        for rank in range(NEIGHBOURS):
            lengths[rank] = np.inf
        find_nearest(circuit, finder, node, NEIGHBOURS, 0, circuit.fixed[node, 0])
        for other in finder.found:
            if other != NO_NODE:
                insert_sorted(near, lengths, NEIGHBOURS, other, weight(circuit, node, other))
        if not circuit.doubled and lengths[-1] < np.inf:
            _surround(circuit, finder, node)


@inline
def _surround(circuit: Circuit, finder: NearestWorkspace, node: int) -> None:
    screens = 0
    for rank in range(NEIGHBOURS):
        other, length = circuit.near[node, rank], circuit.near_lengths[node, rank]
        hidden = False
        for screen in range(screens):
            hidden = hidden or weight(circuit, finder.screens[screen], other) < length
        if not hidden:
            finder.screens[screens] = other
            screens += 1
    while screens < _SURROUNDING:
        find_nearest(circuit, finder, node, 1, screens, circuit.fixed[node, 0])
        if finder.found[0] == NO_NODE:
            break
        finder.screens[screens] = finder.found[0]
        screens += 1
        _admit(circuit, finder, node, finder.found[0], screens)


@inline
def _admit(circuit: Circuit, finder: NearestWorkspace, node: int, other: int, screens: int) -> None:
    """Put a node on a list, in place of the farthest that is not a screen."""
    near, lengths = circuit.near[node], circuit.near_lengths[node]
    leaving = 0
    for rank in range(NEIGHBOURS):
        if near[rank] == other and lengths[rank] < np.inf:
            return
        kept = False
        for screen in range(screens):
            kept = kept or near[rank] == finder.screens[screen]
        leaving = leaving if kept else rank
    for rank in range(leaving, NEIGHBOURS - 1):
        near[rank], lengths[rank] = near[rank + 1], lengths[rank + 1]
    insert_sorted(near, lengths, NEIGHBOURS, other, weight(circuit, node, other))


def _lower_bound(job: TourJob) -> float:
    """A weak bound on an incumbent's length, plus rounding. It ends the search at once on a line, circle or grid."""
    problem, circuit = job.problem, job.circuit
    bound = -math.inf
    # The tree finds neighbours in a straight line, so by these two metrics a list may miss the nearest.
    if problem.closed and not problem.chains and circuit.geometry.kind not in (MANHATTAN, CHEBYSHEV):
        bound = float(circuit.near_lengths[:, : 2 - circuit.doubled].sum()) / 2
    if circuit.geometry.is_metric:
        bound = max(bound, _diameter_bound(job) - job.offset)
    return bound if problem.whole else bound + ROUNDING * abs(bound)


def _diameter_bound(job: TourJob) -> float:
    """The length of the shortest tour of just two cities that lie far apart, and of the path's given ends."""
    problem, cities = job.problem, np.arange(job.circuit.dummy)

    def lengths_from(node: int) -> Floats:
        return job.circuit.geometry.between(np.full_like(cities, node), cities)

    one = int(lengths_from(0).argmax())
    other = int(lengths_from(one).argmax())
    span = float(lengths_from(one)[other])
    if problem.closed:
        return 2 * span
    lead, tail = (
        np.zeros(2) if end is None else lengths_from(job.reduction.node_of(end))[[one, other]]
        for end in (problem.first, problem.last)
    )
    return span + float((lead + tail[::-1]).min())


def _length_cap(job: TourJob) -> float:
    problem, nearest = job.problem, np.abs(job.circuit.near_lengths[: job.circuit.dummy, 0])
    if problem.geometry.table is None or (problem.closed and not problem.chains) or not nearest.any():
        return np.inf
    return _LENGTH_CAP * float(np.median(nearest[nearest > 0]))


class CandidateSearch:
    def __init__(self, job: TourJob) -> None:
        self._job, self._listings, self._began = job, 0, now()
        self._longest = np.inf

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job = self._job
        if self._listings == 1:
            self._longest = _length_cap(job)
        if self._listings and not self._balance(seconds_left):
            self._list_dummy()
            job.lower_bound = _lower_bound(job)
            return None
        self._listings, dummy = self._listings + 1, job.circuit.dummy
        steps = max(-(-dummy // job.budget.threads), min(dummy, _MIN_NODES_PER_TASK))
        parts = [range(first, min(first + steps, dummy)) for first in range(0, dummy, steps)]
        return Stage([CandidateTask(job.circuit, job.tree, part) for part in parts], steps, share=0)

    def _balance(self, seconds_left: float | None) -> bool:
        """Move the potentials towards each node's shortest edges, if that is worth listing the neighbours again."""
        circuit, dummy = self._job.circuit, self._job.circuit.dummy
        hurried = seconds_left is not None and now() - self._began > _MAX_TIME * seconds_left
        if circuit.geometry.table is None or hurried or self._listings == _MAX_LISTINGS:
            return False
        neglected = (np.bincount(circuit.near[circuit.near_lengths < np.inf], minlength=dummy) < 2).mean()
        if neglected < _UNBALANCED and (self._job.problem.size > _SMALL or self._listings >= _LISTINGS_WHEN_SMALL):
            return False
        # Whole steps over whole lists remove large offsets, and half steps over the shortest edges then settle.
        ranks, share = (NEIGHBOURS, 1.0) if neglected > _VERY_UNBALANCED else (2, 0.5)
        lengths = np.minimum(circuit.near_lengths[:dummy, :ranks], self._longest)
        shortest = lengths[:, : 2 - circuit.doubled]
        ordinary = lengths - shortest[:, -1:] <= _FORBIDDING * np.abs(shortest).mean()
        typical = lengths.mean(axis=1, where=ordinary)
        self._add_potentials(slice(dummy), share * (typical - np.median(typical) / 2))
        return True

    def _list_dummy(self) -> None:
        """Any city may end an open path, but the dummy is made to seem far, or every chain would run through it."""
        circuit, dummy = self._job.circuit, self._job.circuit.dummy
        if dummy == circuit.size:
            return
        near, lengths = circuit.near[:dummy], circuit.near_lengths[:dummy]
        potentials = circuit.potentials[:dummy] if len(circuit.potentials) else np.zeros(dummy)
        third = np.where(lengths[:, 2] < np.inf, lengths[:, 2], lengths[:, 0])
        nearest, third = np.minimum([lengths[:, 0], third], self._longest)
        self._add_potentials(slice(dummy, None), -np.median(potentials + third + 2 * (third - nearest)))
        dummies = dummy + (circuit.doubled & ~np.arange(dummy))
        free = circuit.fixed[dummies, 1] == NO_NODE
        near[free, NEIGHBOURS - 2] = dummies[free]
        lengths[free, NEIGHBOURS - 2] = -(potentials + self._job.circuit.potentials[dummy])[free]
        ranks = np.argsort(lengths, kind="stable")
        near[:], lengths[:] = np.take_along_axis(near, ranks, 1), np.take_along_axis(lengths, ranks, 1)

    def _add_potentials(self, nodes: slice, amounts: Any) -> None:
        job = self._job
        potentials = job.circuit.potentials.copy() if len(job.circuit.potentials) else np.zeros(job.circuit.size)
        potentials[nodes] += np.rint(amounts) if job.problem.whole else amounts
        job.circuit = job.circuit._replace(potentials=potentials)
        free_edges = (job.circuit.fixed == NO_NODE).sum(axis=1)
        job.offset = job.reduction.settled_length + float((potentials * free_edges).sum())
