"""What every search of a user's problem has in common: pooling its tasks' incumbents, and polishing reals."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.stages import Measured, Outcome, Stage, Status
from lehr.search.clamping import ClampedProblem
from lehr.search.incumbent import IncumbentRecord
from lehr.search.job import Job
from lehr.search.object_walkers import ObjectWalkers
from lehr.search.polish import PolishTask
from lehr.search.spaces import Reals
from lehr.search.states import copied

_POLISH_SHARE = 0.06
_POLISH_EVALUATIONS_PER_VARIABLE = 1000
_BARRIER_EVALUATIONS = 128


class ProblemSearch:
    """A `Search`. A subclass says what stages follow each other, and what its runs achieved.

    Attributes:
        incumbents: Those of all tasks that have been made.
        polish_next: Set along with a stage after which the best state is worth polishing.
    """

    tolerance = 0.0

    def __init__(self, job: Job) -> None:
        self.job = job
        self.problem = job.problem.outer if isinstance(job.problem, ClampedProblem) else job.problem
        self.incumbents: list[IncumbentRecord] = []
        self.polish_next = False
        space = job.problem.space
        # The user's moves may keep a constraint that a polish would break.
        self._polishes = isinstance(space, Reals) and not space.varies and not job.problem.own_moves
        self._polisher: PolishTask | None = None
        self._polished = math.inf

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        raise NotImplementedError

    def values(self) -> Sequence[float]:
        """The best signed cost of each run."""
        return []

    def temperature(self) -> float:
        return math.nan

    def generations(self) -> NDArray[np.void] | None:
        return None

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        due, self.polish_next = self.polish_next, False
        if self._polishes and due and self.best < self._polished:
            if self._polisher is None:
                self._polisher = PolishTask(self.job)
                self.incumbents.append(self._polisher.scorer)
            self._polisher.begin(self.best_state(), self.best)
            self._polished = self.best
            steps = None if seconds_left else _POLISH_EVALUATIONS_PER_VARIABLE * self.job.size
            return self.stage([self._polisher], steps, seconds_left, share=0)
        if self._polisher:
            self._polished = min(self._polished, self._polisher.scorer.best)
        if self._polishes and seconds_left is not None and self.job.budget.seconds:
            seconds_left = max(seconds_left - _POLISH_SHARE * self.job.budget.seconds, 0)
        return self.search_stage(seconds_left)

    def stage(
        self, tasks: Sequence[Measured], steps: int | None, seconds: float | None, share: float = 1.0, weight: int = 1
    ) -> Stage:
        """A stage whose steps are each `weight` evaluations."""
        has_barriers = self.job.budget.target is not None and seconds is None and len(tasks) > 1
        barrier_steps = max(1, _BARRIER_EVALUATIONS // weight) if has_barriers else None
        eager = self.job.budget.target is not None and seconds is not None and len(tasks) > 1
        return Stage(tasks, steps, seconds, share, eager, measured=True, barrier_steps=barrier_steps)

    @property
    def best(self) -> float:
        return min([self.job.first_cost, *(incumbent.best for incumbent in self.incumbents)])

    def status(self) -> Status:
        evaluations = sum(incumbent.evaluations for incumbent in self.incumbents)
        return Status(self.problem.sign * self.best, self.temperature(), evaluations)

    def solution(self) -> Any:
        return self._expand(self.best_state())

    def best_state(self) -> Any:
        """The best state of the job's problem, which lacks any clamped variables."""
        leader = min(self.incumbents, key=lambda incumbent: incumbent.best, default=None)
        if leader is None or leader.best >= self.job.first_cost:
            return copied(self.job.first, self.problem.data)
        return leader.solution()

    def finish(self) -> Outcome:
        totalled = self.job.problem.incremental and any(isinstance(each, ObjectWalkers) for each in self.incumbents)
        solution, best = self._rescored_best() if totalled else (self.best_state(), self.best)
        values = np.maximum(np.array(self.values() or [best], float), best)
        values[values.argmin()] = best
        top = self._top(solution)
        known = [self.problem.sign * cost + 0.0 for cost, _ in top[1:]]
        states = [self._expand(state) for _, state in top]
        return Outcome(self._expand(solution), self.problem.sign * values + 0.0, states, self.generations(), known)

    def _expand(self, state: Any) -> Any:
        return self.job.problem.expand(state) if isinstance(self.job.problem, ClampedProblem) else state

    def _rescored_best(self) -> tuple[Any, float]:
        """The best state by the cost itself, rather than by running totals."""
        job, sign = self.job, self.problem.sign
        choice = copied(job.first, self.problem.data), job.first_cost
        strayed = None
        for incumbent in sorted((each for each in self.incumbents if each.best < math.inf), key=lambda each: each.best):
            state = job.problem.checked("after your moves, x", incumbent.solution())
            cost = sign * job.problem.value_of(state)
            choice = (state, cost) if cost < choice[1] else choice
            allowed = (
                job.rounding * max(abs(incumbent.best), job.cost_scale) * (1 + math.sqrt(incumbent.evaluations) / 100)
            )
            if abs(cost - incumbent.best) <= allowed:
                break
            strayed = sign * incumbent.best, sign * cost
        if strayed:
            warnings.warn(
                f"the moves' changes add up to a cost of {strayed[0]!r}, where the cost is {strayed[1]!r}, so the "
                "search was misled. Problem(..., check=True) names the move",
                stacklevel=5,
            )
        return choice

    def _top(self, solution: Any) -> list[tuple[float, NDArray[Any]]]:
        if not self.job.options.top:
            return []
        found = sorted((pair for each in self.incumbents for pair in each.runners_up()), key=lambda pair: pair[0])
        distinct = {(pair[1] + 0).tobytes(): pair for pair in ((self.best, solution), *found)}
        return list(distinct.values())[: self.job.options.top]
