"""The plan of "lin-kernighan": a descent, then rounds of kicks, by regions when the tour is large or cores are many."""

import math

import numpy as np

from lehr.run.budget import MAX_STEPS, now
from lehr.run.stages import Stage
from lehr.tours.distances import Cities
from lehr.tours.job import Job, Record
from lehr.tours.kicks import KICK_SECONDS, Improver
from lehr.tours.regions import Division, Region
import os

_LARGEST_REGION, _SMALLEST_REGION = int(os.environ.get("REG",5000)), 400
_NODES_PER_KICK, _FEWEST_KICKS = 6, 100
_MERGING_SECONDS_PER_NODE = 1e-7


class Iteration:
    """Improves a run's record. Its kicks may be given out in several lots.

    Attributes:
        descent_seconds: How long the searches of the first descent took, summed over cores.
    """

    def __init__(self, job: Job, record: Record, whole_kicks: float) -> None:
        self._job, self._record, self._whole_kicks = job, record, whole_kicks
        self._kicks, self._deadline = 0.0, math.inf
        self._descended = False
        self._division: Division | None = None
        self._regions: list[Region] = []
        self._whole: Improver | None = None
        self.descent_seconds = 0.0

    def allow(self, kicks: float, seconds: float | None) -> None:
        self._kicks, self._deadline = kicks, now() + (math.inf if seconds is None else seconds)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job = self._job
        self.collect()
        division, self._division = self._division, None
        if job.solved:
            return None
        job.lower_ceiling(self._record.order)
        if division and len(waiting := division.long_crossings(self._record.order)):
            self._whole = Improver(job.circuit, self._record.order, waiting, job.generator())
            return Stage([self._whole], MAX_STEPS, seconds_left, share=0)
        if not self._descended:
            self._descended = True
            return Stage(self._tasks(kicks=False), MAX_STEPS, seconds_left, share=0)
        seconds = self._deadline - now() - _MERGING_SECONDS_PER_NODE * job.circuit.size
        if self._kicks < 1 or seconds <= 0:
            return None
        tasks = self._tasks(kicks=True)
        kicks = min(self._kicks, max(job.circuit.size // _NODES_PER_KICK, _FEWEST_KICKS * len(tasks)))
        self._kicks -= kicks
        steps, share = math.ceil(kicks / len(tasks)), kicks / self._whole_kicks
        return Stage(tasks, steps, None if seconds == math.inf else seconds, share)

    def _tasks(self, *, kicks: bool) -> list[Improver] | list[Region]:
        job, order = self._job, self._record.order
        # Without a time limit the threads must not change the result, so the size alone sets the count.
        turn = job.budget.threads if job.budget.seconds else 4 if len(order) > _LARGEST_REGION else 1
        count = min(turn * math.ceil(len(order) / _LARGEST_REGION / turn), len(order) // _SMALLEST_REGION)
        if count < 2:
            self._whole = Improver(job.circuit, order, order[: 0 if kicks else None], job.generator(), kicks=kicks)
            return [self._whole]
        self._division = Division(job.circuit, order, count, job.generator())
        self._regions = [Region(self._division, index, job.generator(), kicks=kicks) for index in range(count)]
        return self._regions

    def collect(self) -> None:
        improvers = [region.improver for region in self._regions if region.improver]
        if self._division and self._regions:
            self._record.offer(self._division.merged(self._regions))
        elif self._whole:
            improvers = [self._whole]
            self._record.offer(self._whole.order)
        self._job.evaluations += sum(improver.searches for improver in improvers)
        self.descent_seconds = self.descent_seconds or sum(improver.seconds for improver in improvers)
        self._regions, self._whole = [], None
