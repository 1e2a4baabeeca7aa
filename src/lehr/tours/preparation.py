"""Getting a circuit ready for local search: its lists of neighbours, and the tolls that make them good ones.

A toll is taken off every edge at a node, so it changes all tours alike. In a matrix, some cities may be dear from
everywhere, as when a row includes a set-up time, and would then be on nobody's list. Tolls level that out.
"""

from typing import Any

import numpy as np

from lehr.run.budget import now
from lehr.run.stages import Stage
from lehr.tours.bounds import lower_bound
from lehr.tours.circuit import NEIGHBOURS, NOBODY
from lehr.tours.job import Job
from lehr.tours.neighbours import Listing

_FEWEST_NODES_PER_TASK = 256
# Shares of the nodes that are on fewer than two lists. Above the first, tolls are needed; above the second, badly.
_LOPSIDED, _VERY_LOPSIDED = 0.05, 0.12
# An edge that is this many times the usual length may stand for "forbidden", and says nothing of its node.
_FORBIDDING = 1e3
# At the end of a path or of a fixed edge, all other edges may be forbidden, and tolls of that size would swamp the
# digits of a length. So such problems are tolled as if no edge were more than this many times the usual length.
_LONGEST_TOLLED = 1e6
_MOST_LISTINGS, _MOST_TIME = 16, 0.3
# Up to this many cities a listing is so quick that a few are always made.
_SMALL, _LISTINGS_WHEN_SMALL = 1500, 6


def _longest_tolled(job: Job) -> float:
    problem, nearest = job.problem, np.abs(job.circuit.near_lengths[: job.circuit.hub, 0])
    if problem.geometry.table is None or (problem.closed and not problem.chains) or not nearest.any():
        return np.inf
    return _LONGEST_TOLLED * float(np.median(nearest[nearest > 0]))


class Preparation:
    def __init__(self, job: Job) -> None:
        self._job, self._listings, self._began = job, 0, now()
        self._longest = np.inf

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job = self._job
        if self._listings == 1:
            self._longest = _longest_tolled(job)
        if self._listings and not self._balance(seconds_left):
            self._list_the_hub()
            job.floor = lower_bound(job)
            return None
        self._listings, hub = self._listings + 1, job.circuit.hub
        steps = max(-(-hub // job.budget.threads), min(hub, _FEWEST_NODES_PER_TASK))
        parts = [range(first, min(first + steps, hub)) for first in range(0, hub, steps)]
        return Stage([Listing(job.circuit, job.tree, part) for part in parts], steps, share=0)

    def _balance(self, seconds_left: float | None) -> bool:
        """Move the tolls towards each node's shortest edges, if that is worth listing the neighbours again."""
        circuit, hub = self._job.circuit, self._job.circuit.hub
        hurried = seconds_left is not None and now() - self._began > _MOST_TIME * seconds_left
        if circuit.geometry.table is None or hurried or self._listings == _MOST_LISTINGS:
            return False
        neglected = (np.bincount(circuit.near[circuit.near_lengths < np.inf], minlength=hub) < 2).mean()
        if neglected < _LOPSIDED and (self._job.problem.size > _SMALL or self._listings >= _LISTINGS_WHEN_SMALL):
            return False
        # Whole steps over whole lists remove large offsets, and half steps over the shortest edges then settle.
        ranks, share = (NEIGHBOURS, 1.0) if neglected > _VERY_LOPSIDED else (2, 0.5)
        lengths = np.minimum(circuit.near_lengths[:hub, :ranks], self._longest)
        shortest = lengths[:, : 2 - circuit.doubled]
        ordinary = lengths - shortest[:, -1:] <= _FORBIDDING * np.abs(shortest).mean()
        typical = lengths.mean(axis=1, where=ordinary)
        self._charge(slice(hub), share * (typical - np.median(typical) / 2))
        return True

    def _list_the_hub(self) -> None:
        """Any city may end an open path, but the hub is made to seem far, or every chain would run through it."""
        circuit, hub = self._job.circuit, self._job.circuit.hub
        if hub == circuit.size:
            return
        near, lengths = circuit.near[:hub], circuit.near_lengths[:hub]
        tolls = circuit.tolls[:hub] if len(circuit.tolls) else np.zeros(hub)
        third = np.where(lengths[:, 2] < np.inf, lengths[:, 2], lengths[:, 0])
        nearest, third = np.minimum([lengths[:, 0], third], self._longest)
        self._charge(slice(hub, None), -np.median(tolls + third + 2 * (third - nearest)))
        hubs = hub + (circuit.doubled & ~np.arange(hub))
        free = circuit.fixed[hubs, 1] == NOBODY
        near[free, NEIGHBOURS - 2], lengths[free, NEIGHBOURS - 2] = (
            hubs[free],
            -(tolls + self._job.circuit.tolls[hub])[free],
        )
        ranks = np.argsort(lengths, kind="stable")
        near[:], lengths[:] = np.take_along_axis(near, ranks, 1), np.take_along_axis(lengths, ranks, 1)

    def _charge(self, nodes: slice, amounts: Any) -> None:
        job = self._job
        tolls = job.circuit.tolls.copy() if len(job.circuit.tolls) else np.zeros(job.circuit.size)
        tolls[nodes] += np.rint(amounts) if job.problem.whole else amounts
        job.circuit = job.circuit._replace(tolls=tolls)
        job.offset = job.reduction.settled_length + float((tolls * (job.circuit.fixed == NOBODY).sum(axis=1)).sum())
