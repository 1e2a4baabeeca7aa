"""Chained Lin-Kernighan (Martin, Otto and Felten, 1991): a descent, then kicks, by regions when the tour is large.

Lists of neighbours know little of the jumps between clusters. So between rounds the ends of the longest edges are
kicked as a small problem of their own, at one scale after another.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.run.budget import MAX_STEPS, now
from lehr.run.stages import Stage
from lehr.tours.circuit import ROUNDING
from lehr.tours.construction import greedy_tour
from lehr.tours.job import PendingTours, TourIncumbent, TourJob
from lehr.tours.kicks import LkTask
from lehr.tours.regions import RegionTask, TourPartition, bisected

_LARGEST_REGION, _SMALLEST_REGION, _DEFAULT_REGIONS = 12_000, 400, 4
_NODES_PER_KICK, _MIN_KICKS = 6, 100
_MERGING_SECONDS_PER_NODE = 1e-7
# An edge is a jump if it is this many times as long as that to a node's middling neighbour.
_JUMP, _MEDIAN_RANK = 1.5, 3
_MIN_JUMPS, _MAX_JUMPS, _SCALE_RATIO, _KICKS_PER_JUMP = 4, 1000, 3, 1
# After this many fruitless kicks for each node, the search begins again from a greedy tour with much noise.
_PATIENCE, _RESTART_NOISE = 20, 1.0


class LinKernighanSearch:
    """Improves the present run's incumbent. Its kicks may be given out in several lots.

    Attributes:
        descent_seconds: How long the searches of the first descent took, summed over cores.
    """

    def __init__(self, job: TourJob, whole_kicks: float) -> None:
        self._job, self._whole_kicks = job, whole_kicks
        self._incumbent = self._current = job.incumbents[-1]
        self._kicks, self._deadline, self._failed_kicks = 0.0, math.inf, 0.0
        self._descended, self._jumps_due = False, True
        self._scales: list[int] = []
        self._partition: TourPartition | None = None
        self._regions: list[RegionTask] = []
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
        tasks: list[LkTask] | list[RegionTask]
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

    def _tasks(self, *, kicks: bool) -> list[LkTask] | list[RegionTask]:
        job, order = self._job, self._current.order
        # Without a time limit the threads must not change the result, so the size alone sets the count.
        usual = _DEFAULT_REGIONS if len(order) > _LARGEST_REGION / 3 else 1
        turn = job.budget.threads if job.budget.seconds else usual
        count = min(turn * math.ceil(len(order) / _LARGEST_REGION / turn), len(order) // _SMALLEST_REGION)
        if count < 2:
            self._whole = LkTask(job.circuit, order, order[:0] if kicks else order, job.generator(), kicks=kicks)
            return [self._whole]
        self._divide(bisected(job.circuit, count, job.generator()), kicks=kicks, sparse=False)
        return self._regions

    def _divide(self, parts: list[NDArray[np.int32]], *, kicks: bool, sparse: bool) -> None:
        job = self._job
        self._partition = TourPartition(job.circuit, self._current.order, parts, sparse=sparse)
        self._regions = [RegionTask(self._partition, k, job.generator(), kicks=kicks) for k in range(len(parts))]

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
