"""Local search by random moves: descent, random search, simulated annealing and parallel tempering.

Annealing is that of Kirkpatrick, Gelatt and Vecchi (1983), and tempering that of Hukushima and Nemoto (1996).
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.numerics.schedules import quench
from lehr.numerics.tempering import distances, new_ladder, spaced
from lehr.run.restarts import Restarts, unbroken_length
from lehr.run.stages import Stage
from lehr.run.workers import split_evenly
from lehr.search.job import ProblemJob
from lehr.search.metropolis import ExchangeState
from lehr.search.pilot import TemperaturePilot
from lehr.search.problem_search import ProblemSearch
from lehr.search.walker_task import WalkerTask

_BATCH_RUNS, _MAX_TASKS = 32, 64
_PATIENCE_PER_VARIABLE, _LEAST_PATIENCE = 8, 32
# An anneal on the problem's own temperatures ends with this share of descent.
_QUENCH = 0.03
# "auto" spends its last share of the budget cooling the best state again, from this far down the ladder.
_REFINING, _REHEAT = 0.15, 0.55
_TUNING_SHARES = 0.03, 0.07, 0.15
_FEWEST_RUNGS, _MOST_RUNGS = 6, 32


class _WalkSearch(ProblemSearch):
    def __init__(self, job: ProblemJob, tasks: list[WalkerTask]) -> None:
        super().__init__(job)
        self.tasks = tasks
        self.incumbents += [task.scorer for task in tasks]
        # A batch costs about as much as one call, however many walkers it serves.
        evaluations_per_step = 4 if job.problem.batch else len(tasks[0].walkers) // len(tasks[0].runs)
        self.default_steps = job.rest_of(job.default_moves // evaluations_per_step)
        tasks[0].warm_up()

    def values(self) -> Sequence[float]:
        return [value for task in self.tasks if task.scorer.evaluations for value in task.values]

    def temperature(self) -> float:
        return self.tasks[0].temperature

    def walker_stage(self, steps: int | None, seconds: float | None, share: float = 1.0) -> Stage:
        self.polish_next = True
        return self.stage(self.tasks, steps, seconds, share, len(self.tasks[0].walkers))


def _tasks(job: ProblemJob) -> list[WalkerTask]:
    """A batch function scores all runs at once, and otherwise tasks are what threads share out."""
    runs = job.budget.runs or (_BATCH_RUNS if job.problem.batch else job.runs)
    job.check_memory("the runs", runs, 32)
    count = 1 if job.problem.batch else min(runs, _MAX_TASKS)
    return [WalkerTask(job, range(part[0], part[-1] + 1)) for part in split_evenly(range(runs), count)]


class RandomDescentSearch(_WalkSearch):
    """Takes every move that is no worse, and starts afresh when stuck, or with `random` at every step."""

    def __init__(self, job: ProblemJob, *, random: bool) -> None:
        super().__init__(job, _tasks(job))
        self._begun = False
        patience = 0 if random else _LEAST_PATIENCE + _PATIENCE_PER_VARIABLE * job.size
        for task in self.tasks:
            task.walk = task.walk._replace(patience=patience, scramble=1 if job.redraws else job.size)
            task.walkers["forced"] = random

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        if self._begun:
            return None
        self._begun = True
        return self.walker_stage(unbroken_length(self.job.budget, self.default_steps), seconds_left)


class _ThermalSearch(_WalkSearch):
    """A method that needs temperatures, and finds them first unless the schedule gives them."""

    def __init__(self, job: ProblemJob, tasks: list[WalkerTask]) -> None:
        super().__init__(job, tasks)
        schedule, budget = job.options.schedule, job.budget
        self._pilot: TemperaturePilot | None = None
        self._natural: NDArray[np.float64] | None = None
        self._uphill = np.zeros(0)
        if schedule.own_steps or (schedule.hot is not None and schedule.cold is not None):
            self._natural = np.ones(1)
        else:
            steps = budget.steps or (None if budget.seconds else self.default_steps)
            if budget.target is not None and not budget.steps:
                # The target may be easy, and then a long pilot run would be most of the wait.
                steps = self.default_steps // 2
            self._pilot = TemperaturePilot(tasks, steps, trial=schedule.shape == "auto")

    def thermal_stage(self, seconds_left: float | None) -> Stage | None:
        raise NotImplementedError

    def ladder(self, steps: int | None) -> NDArray[np.float64]:
        assert self._natural is not None
        return self.job.options.schedule.ladder(self._natural, self._uphill, steps)

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        if self._pilot:
            if walk := self._pilot.next_walk(seconds_left):
                return self.stage(*walk, share=0, weight=len(self.tasks[0].walkers))
            self._natural, self._uphill, self._pilot = self._pilot.ladder, self._pilot.uphill, None
        return self.thermal_stage(seconds_left)


class WalkAnnealingSearch(_ThermalSearch):
    """Independent anneals. With `refine`, all runs end by cooling the best state again from partway down."""

    def __init__(self, job: ProblemJob, *, refine: bool = False) -> None:
        super().__init__(job, _tasks(job))
        self._restarts = Restarts(job.budget, self.default_steps)
        self._refine = refine and job.options.schedule.is_default
        # The steps, the most seconds and the share of the refinement that is due.
        self._refining: tuple[int | None, float | None, float] | None = None

    def thermal_stage(self, seconds_left: float | None) -> Stage | None:
        if self._refining:
            (steps, seconds, share), self._refining = self._refining, None
            self._restart(self.best_state(), steps, _REHEAT)
            left = None if seconds_left is None else min(seconds_left, seconds or seconds_left)
            return self.walker_stage(steps, left, share)
        if not (plan := self._restarts.next_stage(self.tasks, seconds_left)):
            return None
        steps, seconds, share = plan.steps, plan.seconds, plan.share
        if self._refine and (steps is None or steps * _REFINING >= 1):
            # A good start is worth more than a fresh anneal may find, so it gets half of the budget.
            part = 0.5 if self.job.starts and not self.job.confined else _REFINING
            most = None if seconds == seconds_left else seconds and seconds * part
            self._refining = steps and int(steps * part), most, share * part
            steps, seconds = steps and steps - int(steps * part), seconds and seconds * (1 - part)
            share *= 1 - part
        self._restart(None, steps, 0)
        return self.walker_stage(steps, seconds, share)

    def _restart(self, state: object, steps: int | None, skipped: float) -> None:
        ladder = self.job.rest_of_ladder(self.ladder(steps), skipped)
        if self.job.options.schedule.is_default:
            quench(ladder, _QUENCH)
        for task in self.tasks:
            task.temperatures = ladder
            task.restart_from(state)


class WalkTemperingSearch(_ThermalSearch):
    """Each run is a ladder of walkers that swap temperatures. The rungs are spaced anew after each tuning stage."""

    def __init__(self, job: ProblemJob) -> None:
        schedule = job.options.schedule
        listed = None if isinstance(schedule.shape, str) else np.unique(schedule.shape)[::-1]
        rungs = min(max(round(2 * math.sqrt(job.size)), _FEWEST_RUNGS), _MOST_RUNGS) if listed is None else len(listed)
        job.check_memory("the ladders", job.runs * rungs, 32)
        tasks = [WalkerTask(job, range(run, run + 1), walkers_per_run=rungs) for run in range(job.runs)]
        interval = max(job.size // 4, 4)
        for task in tasks:
            # Equal rungs keep every walker at the temperature that the pilot sets.
            task.swaps = ExchangeState(new_ladder(np.ones(rungs)), interval, np.zeros(rungs), np.zeros(rungs))
        super().__init__(job, tasks)
        self._swaps = [task.swaps for task in tasks if task.swaps]
        self._listed = listed
        self._shares = [*(_TUNING_SHARES if listed is None and schedule.shape == "auto" else ())]
        self._shares.append(1 - sum(self._shares))
        self._betas: NDArray[np.float64] | None = None

    def thermal_stage(self, seconds_left: float | None) -> Stage | None:
        if not self._shares:
            return None
        if self._betas is None:
            ladder = self.ladder(None) if self._listed is None else self._listed
            ladder = ladder[np.linspace(0, len(ladder) - 1, len(self.tasks[0].walkers)).round().astype(int)]
            self._betas = 1 / np.maximum(ladder, 1e-9 * ladder[0] or 1e-100)
        elif self._betas[-1] > self._betas[0]:
            self._betas = spaced(self._betas, distances([swaps.ladder for swaps in self._swaps]), len(self._betas), 0.3)
        self._swaps = [swaps._replace(ladder=new_ladder(self._betas, swaps.ladder)) for swaps in self._swaps]
        for task, swaps in zip(self.tasks, self._swaps, strict=True):
            task.swaps, task.temperatures = swaps, np.ones(1)
            task.walkers["multiplier"][swaps.ladder.replicas] = 1 / self._betas
        steps, share = unbroken_length(self.job.budget, self.default_steps), self._shares.pop(0)
        seconds = seconds_left and seconds_left * share / (share + sum(self._shares))
        return self.walker_stage(steps and max(1, round(steps * share)), seconds, share)
