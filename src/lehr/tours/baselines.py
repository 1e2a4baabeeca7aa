"""The baselines: the best of some random tours, or of some nearest-neighbour tours from different cities."""

import numpy as np

from lehr.run.restarts import most_tasks, unbroken_length
from lehr.run.stages import Stage
from lehr.tours.job import PendingTours, TourJob, TourMethod

_DEFAULT_SECONDS = 0.1


class BaselineTourSearch(TourMethod):
    def __init__(self, job: TourJob, kind: str) -> None:
        budget = job.budget
        runs = min(budget.runs or (budget.threads if budget.seconds else 1), most_tasks(budget, 0))
        self._job, self._tasks = job, [_BaselineTourTask(job, kind, run) for run in range(runs)]
        self._default_steps = 1 if kind == "nearest" else max(1, int(_DEFAULT_SECONDS / self._tasks[0].step_seconds))
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        begun, self._begun = self._begun, True
        steps = unbroken_length(self._job.budget, self._default_steps)
        return None if begun else Stage(self._tasks, steps, seconds_left)

    def pending(self) -> PendingTours:
        return PendingTours(sum(task.tours for task in self._tasks) - self._job.evaluations)


class _BaselineTourTask:
    def __init__(self, job: TourJob, kind: str, run: int) -> None:
        self._job, self._kind, self._run = job, kind, run
        self._new_generator, self._incumbent, self.tours = job.reserve_generator(), job.new_incumbent(), 0
        self._generator: np.random.Generator | None = None
        size, scanning = job.circuit.size, kind == "nearest" and job.circuit.geometry.table is not None
        self.step_seconds = 5e-5 + size * (2e-7 + 2e-9 * size * scanning)

    def advance(self, first: int, last: int, total: int) -> None:
        self._generator = self._generator or self._new_generator()
        for _ in range(first, max(last, first + (not self.tours))):
            any_start = bool(self._run or self.tours)
            self._incumbent.offer(self._job.made_tour(self._kind, self._generator, any_start=any_start))
            self.tours += 1
