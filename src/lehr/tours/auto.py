"""How "auto", "lin-kernighan" and "genetic" spend a budget.

Kicks give a good tour soonest, and a population gives a far better one if there is time for it to converge. So a run
kicks briefly, breeds the largest population that fits, and kicks its best tour with what is left. A long budget
begins with smaller populations, which measure the speed and leave a good answer for Ctrl-C.
"""

import math

from lehr.base.errors import InputError
from lehr.run.budget import now, usable_cores
from lehr.run.calls import present_call
from lehr.run.restarts import PERSISTENCE
from lehr.run.stages import Stage
from lehr.tours.genetic import EaxSearch, member_seconds
from lehr.tours.iterated import LinKernighanSearch
from lehr.tours.job import PendingTours, TourJob, TourMethod
from lehr.tours.lin_kernighan import KICK_SECONDS

# With no limit given: the work for each node, up to a total, and then a little more for each.
_DEFAULT_SECONDS_PER_NODE, _DEFAULT_SECONDS, _MIN_SECONDS_PER_NODE = 1.2e-3, 4.0, 1.5e-5
_DESCENT_SECONDS_PER_NODE = 4.5e-6
_OPENING_SHARE, _OPENING_KICKS_PER_NODE = 0.02, 0.5
# A population below the minimum does no better than kicks, and one above the largest no better than two smaller ones.
_MIN_POPULATION, _FIRST_POPULATION, _LARGEST_USEFUL_POPULATION = 14, 24, 1000
_GROWTH, _GROWTH_TO_TARGET = 6, 2
_MARGIN = 0.9
MAX_POPULATION, _MAX_MEMBER_NODES = 10_000, 10**8


class TourRunsSearch:
    """Independent runs, one after another, each on every core."""

    def __init__(self, job: TourJob, method: str, population: int | None = None) -> None:
        most = min(MAX_POPULATION, _MAX_MEMBER_NODES // job.circuit.size)
        if population and population > most:
            raise InputError(f"population must be at most {most:,} for a tour of this size, not {population:,}")
        self._job, self._method, self._population = job, method, population
        self._count = job.budget.runs or 1
        self._run: _TourRunSearch | None = None
        self._start: _FirstTourTask | None = None
        self._ended = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job = self._job
        while not (stage := self._run and self._run.next_stage(seconds_left)):
            if self._start:
                seconds = None if seconds_left is None else seconds_left / (1 + self._count - len(job.incumbents))
                self._run = _TourRunSearch(job, self._method, self._population, seconds)
                self._start = None
            elif job.solved:
                return None
            elif len(job.incumbents) == self._count:
                ended, self._ended = self._ended, True
                return Stage([_IdleTask()], None, 0, share=0) if job.timed_out and not ended else None
            else:
                self._run, self._start = None, _FirstTourTask(job)
                return Stage([self._start], 1, share=0)
        stage.share /= self._count
        return stage

    def collect(self) -> None:
        if self._run:
            self._run.part.collect()

    def pending(self) -> PendingTours:
        return self._run.part.pending() if self._run else PendingTours()


class _IdleTask:
    """The driver learns from a timed stage that time ended a search, so one that ran out between stages adds this."""

    step_seconds = KICK_SECONDS

    def advance(self, first: int, last: int, total: int) -> bool:
        return True


class _FirstTourTask:
    """Gives the next run's incumbent its first tour. That can be slow, and only a task can be given up halfway."""

    def __init__(self, job: TourJob) -> None:
        self._job, self._generator = job, job.generator()
        self.step_seconds = member_seconds(job.circuit.size)[0]

    def advance(self, first: int, last: int, total: int) -> None:
        job = self._job
        job.new_incumbent(job.first_tour(len(job.incumbents), "greedy", self._generator))


class _TourRunSearch:
    def __init__(self, job: TourJob, method: str, population: int | None, seconds: float | None) -> None:
        self._job, self._method, self._population = job, method, population
        self._deadline = math.inf if seconds is None else now() + seconds
        budget, size = job.budget, job.circuit.size
        self._generations = budget.steps if method == "genetic" else None
        # Work is in seconds of one core, as sizes predict them. A time limit alone leaves it unbounded.
        self._work = min(_DEFAULT_SECONDS_PER_NODE * size, _DEFAULT_SECONDS) + _MIN_SECONDS_PER_NODE * size
        if budget.steps and not self._generations:
            self._work = budget.steps * KICK_SECONDS
        elif not budget.steps:
            self._work *= math.inf if seconds is not None else PERSISTENCE if budget.target is not None else 1
            self._work *= job.share_left
        self._whole_work = self._work
        self._slowdown, self._last_population, self._began = 0.0, 0, 0.0
        self._kicking = LinKernighanSearch(job, self._work / KICK_SECONDS)
        self.part: TourMethod = self._kicking
        opening = min(_OPENING_SHARE * self._affordable(1) / KICK_SECONDS, _OPENING_KICKS_PER_NODE * size)
        self._kick(opening if method == "auto" else 0)
        self._closing = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        while not (stage := self.part.next_stage(seconds_left)):
            if self._closing or self._job.solved:
                return None
            self._measure()
            if population := self._next_population():
                self._breed(population)
            else:
                self._closing = True
                self._kick(0 if self._method == "genetic" and self._work < math.inf else self._work / KICK_SECONDS)
        return stage

    def _seconds(self) -> float | None:
        return None if self._deadline == math.inf else max(self._deadline - now(), 1e-9)

    def _affordable(self, slowdown: float) -> float:
        return min(self._work, (self._seconds() or math.inf) * self._cores() / slowdown)

    def _cores(self) -> int:
        threads, call = self._job.budget.threads, present_call()
        return threads if call and call.session else min(threads, usable_cores())

    def _measure(self) -> None:
        """Learn how much slower than predicted this problem runs on this machine."""
        size = self._job.circuit.size
        if isinstance(self.part, EaxSearch) and not self.part.resumed:
            self._slowdown = (now() - self._began) * self._cores() / (self.part.founded * sum(member_seconds(size)))
        else:
            # A start that is good already is soon descended from.
            self._slowdown = max(self._kicking.descent_seconds / (_DESCENT_SECONDS_PER_NODE * size), 0.7)

    def _next_population(self) -> int:
        job, last = self._job, self._last_population
        if self._method == "lin-kernighan" or (last and self._generations):
            return 0
        if job.population:
            return job.population_size
        most = min(_LARGEST_USEFUL_POPULATION, _MAX_MEMBER_NODES // job.circuit.size)
        fitting = _MARGIN * self._affordable(self._slowdown) / sum(member_seconds(job.circuit.size))
        if self._method == "genetic" and not last:
            fitting = max(fitting, _MIN_POPULATION)
        if self._population:
            return self._population if not last or (self._work == math.inf and fitting > self._population / 2) else 0
        if min(fitting, most) < max(_MIN_POPULATION, min(last, most) / 4):
            return 0
        if job.budget.target is not None and not self._generations:
            return int(min(max(_GROWTH_TO_TARGET * last, _FIRST_POPULATION), fitting, most))
        while self._work == math.inf and fitting / _GROWTH > max(_FIRST_POPULATION, last * 2):
            fitting /= _GROWTH
        return int(min(fitting, most))

    def _breed(self, population: int) -> None:
        cost = population * sum(member_seconds(self._job.circuit.size))
        share = 1.0 if self._generations else min(cost, self._work) / self._whole_work
        self._work, self._last_population, self._began = max(self._work - cost, 0), population, now()
        self.part = EaxSearch(self._job, population, self._seconds(), self._generations, share)

    def _kick(self, kicks: float) -> None:
        self._work -= kicks * KICK_SECONDS if kicks < math.inf else 0
        self._kicking.allow(round(kicks) if kicks < math.inf else kicks, self._seconds())
        self.part = self._kicking
