"""The baselines: the best of some random tours, or of some nearest-neighbour tours from different cities."""

import numpy as np

from lehr.run.restarts import most_tasks, unbroken_length
from lehr.run.stages import Stage
from lehr.tours.job import Job

_USUAL_SECONDS = 0.1


class Guesses:
    def __init__(self, job: Job, kind: str) -> None:
        budget = job.budget
        runs = min(budget.runs or (budget.threads if budget.seconds else 1), most_tasks(budget, 0))
        self._job, self._guessers = job, [_Guesser(job, kind, run) for run in range(runs)]
        self._usual = 1 if kind == "nearest" else max(1, int(_USUAL_SECONDS / self._guessers[0].step_seconds))
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        begun, self._begun = self._begun, True
        return None if begun else Stage(self._guessers, unbroken_length(self._job.budget, self._usual), seconds_left)

    def collect(self) -> None:
        self._job.evaluations = sum(guesser.tours for guesser in self._guessers)


class _Guesser:
    def __init__(self, job: Job, kind: str, run: int) -> None:
        self._job, self._kind, self._run = job, kind, run
        self._new_generator, self._record, self.tours = job.reserve_generator(), job.new_record(), 0
        self._generator: np.random.Generator | None = None
        size, scanning = job.circuit.size, kind == "nearest" and job.circuit.geometry.table is not None
        self.step_seconds = 5e-5 + size * (2e-7 + 2e-9 * size * scanning)

    def advance(self, first: int, last: int, total: int) -> None:
        self._generator = self._generator or self._new_generator()
        for _ in range(first, max(last, first + (not self.tours))):
            self._record.offer(self._job.made_tour(self._kind, self._generator, roam=bool(self._run or self.tours)))
            self.tours += 1
