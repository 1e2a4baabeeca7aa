"""What every search of a user's problem has in common: pooling its tasks' records, and polishing reals."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.stages import Measured, Outcome, Stage, Status
from lehr.search.job import Job
from lehr.search.keeper import Keeper
from lehr.search.polish import Polisher
from lehr.search.spaces import Reals
from lehr.search.state_walkers import StateWalkers
from lehr.search.states import copied

_POLISH_SHARE = 0.06
_POLISH_EVALUATIONS_PER_VARIABLE = 1000
_MEETING_EVALUATIONS = 128


class Plan:
    """A `Search`. A subclass says what stages follow each other, and what its runs achieved.

    Attributes:
        keepers: The records of all tasks that have been made.
        polish_next: Set along with a stage after which the best state is worth polishing.
    """

    tolerance = 0.0

    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, job.problem
        self.keepers: list[Keeper] = []
        self.polish_next = False
        space = job.problem.space
        # The user's moves may keep a constraint that a polish would break.
        self._polishes = isinstance(space, Reals) and not space.varies and not job.problem.own_moves
        self._polisher: Polisher | None = None
        self._polished = math.inf

    def search_stage(self, seconds_left: float | None) -> Stage | None:
        raise NotImplementedError

    def values(self) -> Sequence[float]:
        """The best signed cost of each run."""
        raise NotImplementedError

    def temperature(self) -> float:
        return math.nan

    def generations(self) -> NDArray[np.void] | None:
        return None

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        due, self.polish_next = self.polish_next, False
        if self._polishes and due and self.best < self._polished:
            if self._polisher is None:
                self._polisher = Polisher(self.job)
                self.keepers.append(self._polisher.scorer)
            self._polisher.begin(self.solution(), self.best)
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
        meets = self.job.budget.target is not None and seconds is None and len(tasks) > 1
        barrier_steps = max(1, _MEETING_EVALUATIONS // weight) if meets else None
        eager = self.job.budget.target is not None and seconds is not None and len(tasks) > 1
        return Stage(tasks, steps, seconds, share, eager, measured=True, barrier_steps=barrier_steps)

    @property
    def best(self) -> float:
        return min([self.job.first_cost, *(keeper.best for keeper in self.keepers)])

    def status(self) -> Status:
        evaluations = sum(keeper.evaluations for keeper in self.keepers)
        return Status(self.problem.sign * self.best, self.temperature(), evaluations)

    def solution(self) -> Any:
        leader = min(self.keepers, key=lambda keeper: keeper.best, default=None)
        if leader is None or leader.best >= self.job.first_cost:
            return copied(self.job.first, self.problem.data)
        return leader.solution()

    def finish(self) -> Outcome:
        totalled = self.problem.incremental and any(isinstance(keeper, StateWalkers) for keeper in self.keepers)
        solution, best = self._recounted() if totalled else (self.solution(), self.best)
        values = np.maximum(np.array(self.values() or [best], float), best)
        values[values.argmin()] = best
        top = self._top(solution)
        known = [self.problem.sign * cost + 0.0 for cost, _ in top[1:]]
        return Outcome(solution, self.problem.sign * values + 0.0, [x for _, x in top], self.generations(), known)

    def _recounted(self) -> tuple[Any, float]:
        """The best state by the cost itself, rather than by running totals."""
        job, sign = self.job, self.problem.sign
        choice = copied(job.first, self.problem.data), job.first_cost
        strayed = None
        for keeper in sorted((each for each in self.keepers if each.best < math.inf), key=lambda each: each.best):
            state = self.problem.checked("after your moves, x", keeper.solution())
            cost = sign * self.problem.value_of(state)
            choice = (state, cost) if cost < choice[1] else choice
            allowed = job.rounding * max(abs(keeper.best), job.cost_scale) * (1 + math.sqrt(keeper.evaluations) / 100)
            if abs(cost - keeper.best) <= allowed:
                break
            strayed = sign * keeper.best, sign * cost
        if strayed:
            warnings.warn(
                f"the moves' changes add up to a cost of {strayed[0]!r}, where the cost is {strayed[1]!r}, so the "
                "search was misled. Problem(..., check=True) names the move",
                stacklevel=5,
            )
        return choice

    def _top(self, solution: Any) -> list[tuple[float, NDArray[Any]]]:
        if not self.job.top:
            return []
        found = sorted((pair for keeper in self.keepers for pair in keeper.runners_up()), key=lambda pair: pair[0])
        distinct = {(pair[1] + 0).tobytes(): pair for pair in ((self.best, solution), *found)}
        return list(distinct.values())[: self.job.top]
