"""The search of a constrained problem: heuristics take turns, and share one pool of the best states."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.search import summarise
from lehr.constrained.form import Presolved
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.pool import FeasiblePool, MixedPool
from lehr.constrained.portfolio import PlannedTurn, TurnPlanner
from lehr.constrained.presolved import PresolvedModel
from lehr.run.budget import now
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, most_tasks
from lehr.run.stages import Outcome, RunSummary, Stage, Status

USUAL_RUNS = 4
_USUAL_SECONDS, _SWEEPS_PER_VARIABLE, _FEWEST_SWEEPS = 0.4, 400, 200
_SHORTEST_TURN, _SWEEPS_OF_SHORTEST_TURN = 0.002, 10
# Checking a state for `top` at the end takes about as long as this many sweeps.
_CHECKING_SWEEPS, MOST_KEPT = 0.7, 1000


def usual_sweeps(presolved: Presolved) -> int:
    """The length of a run when no limit is given."""
    affordable = int(_USUAL_SECONDS / presolved.sweep_seconds)
    return max(min(_SWEEPS_PER_VARIABLE * presolved.size, affordable), _FEWEST_SWEEPS)


def _evaluations(walks: Sequence[Walk]) -> int:
    return sum(walk.evaluations for walk in walks)


class ConstrainedSearch:
    """A `Search` by some heuristics. If there are specialists among them, the others are left out.

    Args:
        whole: Whether the only heuristic plans the whole search itself, in one turn.
    """

    def __init__(
        self,
        presolved: Presolved,
        heuristics: Sequence[Heuristic],
        options: SolveOptions,
        starts: NDArray[Any],
        *,
        whole: bool = False,
    ) -> None:
        budget = options.budget
        self.problem, self.tolerance = presolved.problem, 1e6 * presolved.problem.rounding
        self._presolved, self._options = presolved, options
        self._heuristics = [each for each in heuristics if each.fit == Fit.SPECIALIST] or list(heuristics)
        self._whole = whole = whole or self._heuristics[0].whole
        if isinstance(presolved, PresolvedModel) and not presolved.form.integer.all():
            self._pool: FeasiblePool = MixedPool(presolved, presolved.form, options.top, starts)
        else:
            self._pool = FeasiblePool(presolved, options.top, starts)
        runs = budget.runs or (budget.threads if budget.seconds else USUAL_RUNS)
        self._runs = min(runs, most_tasks(budget, presolved.sweep_seconds))

        # With `steps`, or with no limit, the work is counted in estimated seconds, so that a seed repeats.
        self._timed = budget.seconds is not None and budget.steps is None
        patience = PERSISTENCE if budget.target is not None and not presolved.infeasible else 1
        self._allowance = (budget.steps or patience * usual_sweeps(presolved)) * presolved.sweep_seconds
        self._work_left = self._allowance
        self._persists = (budget.seconds, budget.steps, budget.target) == (None, None, None) and not whole
        self._planner = self._new_planner()

        self._turn: Turn | None = None
        self._walks: Sequence[Walk] = ()
        # The last stage's walks. Another family's search may count their work only after the stage.
        self._counted: Sequence[Walk] = ()
        self._current = self._turns = self._stages_done = self._tried = 0
        self._turn_ends = 0.0

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        self._collect()
        if seconds_left is not None and self._options.top > 1:
            checking = _CHECKING_SWEEPS * self._presolved.sweep_seconds * min(self._options.top, MOST_KEPT)
            seconds_left = max(seconds_left - checking * (1 + self._runs) / 2, seconds_left / 2)
        while not self._is_settled():
            self._turn = turn = self._turn or self._next_turn(seconds_left)
            if turn is None:
                break
            left = seconds_left if self._whole else self._turn_ends - now() if turn.timed else None
            begins = left is None or left > 0 or not self._stages_done
            stage = self._heuristics[self._current].next_stage(turn, self._stages_done, left) if begins else None
            if stage:
                self._walks = self._heuristics[self._current].watched(stage)
                self._stages_done += 1
                self._planner.used()
                self._tried += _evaluations(self._counted) - _evaluations(self._walks)
                self._counted = self._walks
                return stage if self._whole else self._within_search(stage, turn, seconds_left)
            self._turn = None
        return None

    def _within_search(self, stage: Stage, turn: Turn, seconds_left: float | None) -> Stage:
        if turn.timed:
            return replace(stage, share=0, closing=turn.last)
        work = (stage.steps or 0) * max(task.step_seconds for task in stage.tasks)
        return replace(stage, seconds=seconds_left, share=min(work, turn.seconds) / self._allowance)

    def _new_planner(self) -> TurnPlanner:
        shortest = max(_SHORTEST_TURN, _SWEEPS_OF_SHORTEST_TURN * self._presolved.sweep_seconds)
        return TurnPlanner(self._heuristics, shortest, to_target=self._options.budget.target is not None)

    def _next_turn(self, seconds_left: float | None) -> Turn | None:
        left = seconds_left if self._timed and seconds_left is not None else self._work_left
        if not self._turns and seconds_left is not None:
            # A search must begin, however long its set-up took.
            left = max(left, _SHORTEST_TURN)
        if self._whole:
            planned = None if self._turns else PlannedTurn(0, left, last=True)
        else:
            planned = self._planner.next(left)
        if not planned and self._persists and self._pool.best == math.inf and not self._presolved.infeasible:
            # Before saying that nothing is feasible, it tries once more for longer.
            self._work_left, self._persists, self._planner = PERSISTENCE * self._allowance, False, self._new_planner()
            planned = self._planner.next(self._work_left)
        if not planned:
            return None
        self._current, self._stages_done, self._turn_ends = planned.heuristic, 0, 0.0
        if self._timed:
            self._turn_ends = now() + planned.seconds
        else:
            self._work_left -= planned.seconds
        self._turns += 1
        return Turn(
            pool=self._pool,
            seed=self._options.seed,
            number=self._turns - 1,
            runs=self._runs,
            seconds=planned.seconds,
            timed=self._timed,
            goal=self._goal(),
            last=planned.last,
            top=self._options.top,
        )

    def _bound(self) -> float:
        return max([self._presolved.floor, *(each.bound for each in self._heuristics)])

    def _goal(self) -> float:
        """The energy at which to stop: the target's, or one that cannot be beaten unless the k best are wanted."""
        bounded = self._options.top < 2 and self._bound() < math.inf
        return max(self._bound() + self.problem.rounding if bounded else -math.inf, self._target())

    def _target(self) -> float:
        problem, target = self.problem, self._options.budget.target
        if target is None:
            return -math.inf
        return float((-1 if problem.maximize else 1) * (target - self._presolved.value(0)) - problem.rounding)

    def _is_settled(self) -> bool:
        hopeless = self._pool.best == self._bound() == math.inf
        return (hopeless or self._pool.best <= self._goal()) and self._turns > 0

    def _collect(self) -> None:
        record = self._pool.kept[0]
        for index, walk in enumerate(self._walks):
            self._pool.add(walk.found(), index % self._runs)
        self._walks = ()
        if self._pool.kept[0][:2] < (record.violation, record.energy - self.problem.rounding):
            self._planner.improved(self._current)

    def status(self) -> Status:
        walks = self._walks
        energy = math.inf if self._presolved.infeasible else min([self._pool.best, *(walk.best for walk in walks)])
        tried = self._tried + _evaluations(self._counted)
        return Status(self._presolved.value(energy), walks[0].temperature if walks else math.nan, tried)

    def solution(self) -> NDArray[Any]:
        leader, entries = min(self._walks, key=lambda walk: walk.best, default=None), self._pool.kept
        if leader and leader.best < self._pool.best:
            entries = self._pool.merged(self._pool.scored(leader.found()[:1]))
        return self._presolved.solution(self._pool.state(entries[0]))

    def summary(self) -> RunSummary:
        pool = self._pool
        entries = pool.merged(entry for walk in self._walks for entry in pool.scored(walk.found()))
        solutions = (self._presolved.solution(pool.state(entry)) for entry in entries)
        return summarise(self.problem, solutions, self._options.top)

    def finish(self) -> Outcome:
        """A run that met no feasible state has an infinitely bad value."""
        self._collect()
        self._heuristics[self._current].finish(self._pool)
        presolved, pool, problem, top = self._presolved, self._pool, self.problem, self._options.top
        if isinstance(presolved, PresolvedModel) and pool.best < math.inf and top > 1 and not self._whole:
            pool.fill(presolved.form, min(top, MOST_KEPT))
        if pool.best == math.inf:
            misses = [presolved.solution(state) for state in pool.elites()]
            values = presolved.value(np.full(max(len(pool.runs), 1), math.inf))
            return Outcome(
                misses[0], values, infeasible=presolved.infeasible or self._bound() == math.inf, misses=misses
            )
        # A proof that nothing is feasible, beside a state that is, has been made with other tolerances.
        optimal = pool.best <= self._bound() + problem.rounding < math.inf and presolved.resolves
        if isinstance(pool, MixedPool):
            pool.prefer_exact(self._target())
        solutions = [presolved.solution(pool.state(each)) for each in pool.kept[: max(top, 1)] if not each.violation]
        energies, exact = np.array(list(pool.runs.values()) or [pool.best]), problem.evaluate(solutions[0])
        values = (np.minimum if problem.maximize else np.maximum)(presolved.value(energies), exact)
        values[energies.argmin()] = exact
        return Outcome(solutions[0], values, solutions[:top], optimal=optimal)
