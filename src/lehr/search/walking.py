"""The methods that walk: descent, random search, annealing and tempering."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.numerics.schedules import quench
from lehr.numerics.tempering import distances, new_ladder, spaced
from lehr.run.restarts import Restarts, unbroken_length
from lehr.run.stages import Stage
from lehr.search.job import Job
from lehr.search.pilot import Pilot
from lehr.search.plan import Plan
from lehr.search.team import Team, divide
from lehr.search.walk import Exchange

_BATCH_RUNS = 32
_PATIENCE_PER_VARIABLE, _LEAST_PATIENCE = 8, 32
# An anneal on the problem's own temperatures ends with this share of descent.
_QUENCH = 0.03
# "auto" spends its last share of the budget cooling the best state again, from this far down the ladder.
_REFINING, _REHEAT = 0.15, 0.55
_TUNING_SHARES = 0.03, 0.07, 0.15
_FEWEST_RUNGS, _MOST_RUNGS = 6, 32


class Walking(Plan):
    def __init__(self, job: Job, teams: list[Team]) -> None:
        super().__init__(job)
        self.teams = teams
        self.keepers += [team.keeper for team in teams]
        # A batch costs about as much as one call, however many walkers it serves.
        self.usual_steps = job.usual_moves // (4 if job.problem.batch else len(teams[0].walkers) // len(teams[0].runs))
        teams[0].warm_up()

    def values(self) -> Sequence[float]:
        return [value for team in self.teams if team.keeper.evaluations for value in team.values]

    def temperature(self) -> float:
        return self.teams[0].temperature

    def team_stage(self, steps: int | None, seconds: float | None, share: float = 1.0) -> Stage:
        self.polish_next = True
        return self.stage(self.teams, steps, seconds, share, len(self.teams[0].walkers))


def _teams(job: Job, rule: str = "metropolis") -> list[Team]:
    runs = job.budget.runs or (_BATCH_RUNS if job.problem.batch else job.runs)
    return [Team(job, part, rule) for part in divide(job, runs)]


class Descents(Walking):
    """Takes every move that is no worse, and starts afresh when stuck, or with `random` at every step."""

    def __init__(self, job: Job, *, random: bool) -> None:
        super().__init__(job, _teams(job))
        self._begun = False
        patience = 0 if random else _LEAST_PATIENCE + _PATIENCE_PER_VARIABLE * job.size
        for team in self.teams:
            team.walk = team.walk._replace(patience=patience, scramble=1 if job.redraws else job.size)
            team.walkers["forced"] = random

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        if self._begun:
            return None
        self._begun = True
        return self.team_stage(unbroken_length(self.job.budget, self.usual_steps), seconds_left)


class Heated(Walking):
    """A method that needs temperatures, and finds them first unless the schedule gives them."""

    def __init__(self, job: Job, teams: list[Team]) -> None:
        super().__init__(job, teams)
        schedule, budget = job.schedule, job.budget
        self._pilot: Pilot | None = None
        self._natural: NDArray[np.float64] | None = None
        self._uphill = np.zeros(0)
        if schedule.own_steps or (schedule.hot is not None and schedule.cold is not None):
            self._natural = np.ones(1)
        else:
            steps = budget.steps or (None if budget.seconds else self.usual_steps)
            if budget.target is not None and not budget.steps:
                # The target may be easy, and then a long look round would be most of the wait.
                steps = self.usual_steps // 2
            self._pilot = Pilot(teams, steps, trial=schedule.shape == "auto")

    def heated_stage(self, seconds_left: float | None) -> Stage | None:
        raise NotImplementedError

    def ladder(self, steps: int | None) -> NDArray[np.float64]:
        assert self._natural is not None
        return self.job.schedule.ladder(self._natural, self._uphill, steps)

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        if self._pilot:
            if walk := self._pilot.next_walk(seconds_left):
                return self.stage(*walk, share=0, weight=len(self.teams[0].walkers))
            self._natural, self._uphill, self._pilot = self._pilot.ladder, self._pilot.uphill, None
        return self.heated_stage(seconds_left)


class Annealing(Heated):
    """Independent anneals. With `refine`, all runs end by cooling the best state again from partway down."""

    def __init__(self, job: Job, rule: str = "metropolis", *, refine: bool = False) -> None:
        super().__init__(job, _teams(job, rule))
        self._restarts = Restarts(job.budget, self.usual_steps)
        self._refine = refine and job.schedule.is_default
        # The steps, the most seconds and the share of the refinement that is due.
        self._refining: tuple[int | None, float | None, float] | None = None

    def heated_stage(self, seconds_left: float | None) -> Stage | None:
        if self._refining:
            (steps, seconds, share), self._refining = self._refining, None
            self._set_out(self.solution(), steps, _REHEAT)
            left = None if seconds_left is None else min(seconds_left, seconds or seconds_left)
            return self.team_stage(steps, left, share)
        if not (plan := self._restarts.next_stage(self.teams, seconds_left)):
            return None
        steps, seconds, share = plan.steps, plan.seconds, plan.share
        if self._refine and (steps is None or steps * _REFINING >= 1):
            # A good start is worth more than a fresh anneal may find, so it gets half of the budget.
            part = 0.5 if self.job.starts and not self.job.confined else _REFINING
            most = None if seconds == seconds_left else seconds and seconds * part
            self._refining = steps and int(steps * part), most, share * part
            steps, seconds = steps and steps - int(steps * part), seconds and seconds * (1 - part)
            share *= 1 - part
        self._set_out(None, steps, 0)
        return self.team_stage(steps, seconds, share)

    def _set_out(self, state: object, steps: int | None, skipped: float) -> None:
        ladder = self.ladder(steps)
        if self.job.schedule.is_default:
            ladder = ladder[int(skipped * len(ladder)) :]
            quench(ladder, _QUENCH)
        for team in self.teams:
            team.temperatures = ladder
            team.send_to(state)


class Tempering(Heated):
    """Each run is a ladder of walkers that swap temperatures. The rungs are spaced anew after each tuning stage."""

    def __init__(self, job: Job) -> None:
        schedule = job.schedule
        listed = None if isinstance(schedule.shape, str) else np.unique(schedule.shape)[::-1]
        rungs = min(max(round(2 * math.sqrt(job.size)), _FEWEST_RUNGS), _MOST_RUNGS) if listed is None else len(listed)
        job.check_room("the ladders", job.runs * rungs, 32)
        teams = [Team(job, range(run, run + 1), walkers_per_run=rungs) for run in range(job.runs)]
        interval = max(job.size // 4, 4)
        for team in teams:
            # Equal rungs keep every walker at the temperature that the pilot sets.
            team.swaps = Exchange(new_ladder(np.ones(rungs)), interval, np.zeros(rungs), np.zeros(rungs))
        super().__init__(job, teams)
        self._swaps = [team.swaps for team in teams if team.swaps]
        self._listed = listed
        self._shares = [*(_TUNING_SHARES if listed is None and schedule.shape == "auto" else ())]
        self._shares.append(1 - sum(self._shares))
        self._betas: NDArray[np.float64] | None = None

    def heated_stage(self, seconds_left: float | None) -> Stage | None:
        if not self._shares:
            return None
        if self._betas is None:
            ladder = self.ladder(None) if self._listed is None else self._listed
            ladder = ladder[np.linspace(0, len(ladder) - 1, len(self.teams[0].walkers)).round().astype(int)]
            self._betas = 1 / np.maximum(ladder, 1e-9 * ladder[0] or 1e-100)
        elif self._betas[-1] > self._betas[0]:
            self._betas = spaced(self._betas, distances([swaps.ladder for swaps in self._swaps]), len(self._betas), 0.3)
        self._swaps = [swaps._replace(ladder=new_ladder(self._betas, swaps.ladder)) for swaps in self._swaps]
        for team, swaps in zip(self.teams, self._swaps, strict=True):
            team.swaps, team.temperatures = swaps, np.ones(1)
            team.walkers["heat"][swaps.ladder.replicas] = 1 / self._betas
        steps, share = unbroken_length(self.job.budget, self.usual_steps), self._shares.pop(0)
        seconds = seconds_left and seconds_left * share / (share + sum(self._shares))
        return self.team_stage(steps and max(1, round(steps * share)), seconds, share)
