"""Simulated annealing with adaptive penalties. A short pilot finds the temperatures, and independent runs follow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Anneal
from lehr.constrained.pool import FeasiblePool
from lehr.constrained.presolve import PresolvedQubo
from lehr.constrained.state import ConstrainedState, best_found
from lehr.constrained.structure import ConstraintStructure
from lehr.constrained.tasks import ConstrainedAnnealTask, StageParameters, natural_ladder, pilot_ladder, stage_to_goal
from lehr.numerics.acceptance import variates
from lehr.numerics.random import stream
from lehr.numerics.schedules import quench
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, Restarts, most_tasks
from lehr.run.stages import Outcome, RunSummary, Stage, Status

_USUAL_RUNS, _USUAL_SECONDS, _SWEEPS_PER_VARIABLE, _FEWEST_SWEEPS = 4, 0.4, 400, 200
_PILOT_SHARE, _FEWEST_PILOT_SWEEPS, _MOST_PILOT_SWEEPS = 0.06, 64, 4096
# The part of the budget that goes to looking for a state with no conflict at all, which adaptive weights find soonest.
_STRICT_SHARE = 0.3
_QUENCH = 0.005
# Each run lists at most so many states for `top`.
_MOST_KEPT = 1000
# Checking them at the end takes about this long for each variable and coefficient of each.
_CHECKING_SECONDS = 8e-9


class ConstrainedAnnealSearch:
    """Searches for a state with no conflict if there may be one, then makes a pilot run, then anneals."""

    def __init__(self, presolved: PresolvedQubo, options: SolveOptions, starts: NDArray[Any]) -> None:
        budget, schedule = options.budget, options.schedule
        self.problem, self.tolerance = presolved.problem, 1e6 * presolved.problem.rounding
        self._presolved, self._options = presolved, options
        self._structure = ConstraintStructure(presolved)
        self._pool = FeasiblePool(presolved, options.top, starts)
        self._tried = 0

        rule = (options.settings if isinstance(options.settings, Anneal) else Anneal()).rule
        goal, kept = _goal(presolved, options), min(options.top, _MOST_KEPT)
        self._parameters = StageParameters(self._structure, np.ones(1), variates(rule), goal, kept)
        self._warm = len(starts) > 0
        runs = budget.runs or (budget.threads if budget.seconds else _USUAL_RUNS)
        self._runs = [
            ConstrainedAnnealTask(
                self._parameters, stream(options.seed, 1, index), starts[index % len(starts)] if self._warm else None
            )
            for index in range(min(runs, most_tasks(budget, self._structure.sweep_seconds)))
        ]

        self._usual = _usual_sweeps(self._structure)
        self._uphill = _uphill_costs(self._structure, options.seed)
        has_objective = len(self._uphill) > 0
        # With no objective, the first feasible state is the target.
        self._restarts = Restarts(budget if has_objective else replace(budget, target=0), self._usual)
        self._persists = has_objective and (budget.seconds, budget.steps, budget.target) == (None, None, None)
        needs_pilot = has_objective and not schedule.own_steps and None in (schedule.hot, schedule.cold)
        self._natural = None if needs_pilot else np.ones(1)
        self._piloting = False

        strict = presolved.without_conflicts() if options.method == "auto" and schedule.is_default else None
        self._strict = strict and _strict_plan(ConstraintStructure(strict), self._structure, budget)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._piloting:
            self._natural = natural_ladder(self._runs, self._uphill) / (2 if self._warm else 1)
            self._piloting = False
        self._collect()
        if self._pool.best <= self._parameters.goal:
            return None
        if seconds_left:
            problem = self._presolved
            cells = self._parameters.top * (problem.size + problem.matrix.nnz + problem.couplings.nnz)
            seconds_left = max(seconds_left - _CHECKING_SECONDS * cells * (1 + len(self._runs)) / 2, seconds_left / 2)
        if stage := self._strict_stage(seconds_left):
            return stage
        if self._natural is None:
            return self._pilot_stage(seconds_left)
        return self._cooling_stage(self._natural, seconds_left)

    def _strict_stage(self, seconds_left: float | None) -> Stage | None:
        if not self._strict:
            return None
        structure, restarts = self._strict
        self._configure(structure=structure)
        left = seconds_left and seconds_left - (1 - _STRICT_SHARE) * (self._options.budget.seconds or 0)
        if stage := restarts.next_stage(self._runs, left):
            return stage_to_goal(self._runs, stage.steps, stage.seconds, share=0)
        self._strict = None
        return None

    def _pilot_stage(self, seconds_left: float | None) -> Stage:
        budget, self._piloting = self._options.budget, True
        self._configure(ladder=pilot_ladder(self._uphill.max()))
        steps = budget.steps or (budget.seconds / self._structure.sweep_seconds if budget.seconds else self._usual)
        steps = int(min(max(_PILOT_SHARE * steps, _FEWEST_PILOT_SWEEPS), _MOST_PILOT_SWEEPS))
        return stage_to_goal(self._runs[:_USUAL_RUNS], steps, seconds_left and 3 * _PILOT_SHARE * seconds_left, share=0)

    def _cooling_stage(self, natural: NDArray[np.float64], seconds_left: float | None) -> Stage | None:
        self._configure()
        stage, schedule = self._restarts.next_stage(self._runs, seconds_left), self._options.schedule
        if not stage and self._persists and self._pool.best == math.inf and not self._presolved.infeasible:
            # Before saying that nothing is feasible, it tries once more for longer.
            stage, self._persists = Stage(self._runs, PERSISTENCE * self._usual, share=0), False
        if not stage:
            return None
        ladder = schedule.ladder(natural, self._uphill, stage.steps)
        if schedule.is_default and len(self._uphill):
            quench(ladder, _QUENCH)
        self._configure(ladder=ladder)
        return stage_to_goal(self._runs, stage.steps, stage.seconds, stage.share, closing=stage.seconds == seconds_left)

    def _configure(self, **changes: Any) -> None:
        for run in self._runs:
            run.parameters = self._parameters._replace(**changes)

    def _collect(self) -> None:
        for index, run in enumerate(self._runs):
            if run.state:
                self._pool.add(best_found(run.state), index)
                self._tried += int(run.state.counters["tried"])
                run.state = None

    def _states(self) -> list[ConstrainedState]:
        return [state for run in self._runs if (state := run.state)]

    def _leader(self) -> ConstrainedState | None:
        leader = min(self._states(), key=lambda state: state.counters["best"], default=None)
        if leader and leader.counters["best"] < self._pool.best and not self._presolved.infeasible:
            return leader
        return None

    def status(self) -> Status:
        leader, tried = self._leader(), self._tried + sum(int(state.counters["tried"]) for state in self._states())
        energy = float(leader.counters["best"]) if leader else self._pool.best
        return Status(self._presolved.value(energy), self._runs[0].temperature, tried)

    def solution(self) -> NDArray[np.int8]:
        leader = self._leader()
        return self._presolved.solution(leader.best) if leader else self._pool.solution()

    def summary(self) -> RunSummary:
        return self._pool.summary(list(map(best_found, self._states())))

    def finish(self) -> Outcome:
        self._collect()
        return self._pool.outcome()


def _goal(presolved: PresolvedQubo, options: SolveOptions) -> float:
    """The energy at which to stop: the target's, or one that cannot be beaten unless the k best are wanted."""
    rounding, target = presolved.problem.rounding, options.budget.target
    floor = presolved.floor + rounding if options.top < 2 else -math.inf
    return floor if target is None else max(floor, float(presolved.sign * (target - presolved.value(0)) - rounding))


def _usual_sweeps(structure: ConstraintStructure) -> int:
    affordable = int(_USUAL_SECONDS / structure.sweep_seconds)
    return max(min(_SWEEPS_PER_VARIABLE * structure.problem.size, affordable), _FEWEST_SWEEPS)


def _uphill_costs(structure: ConstraintStructure, seed: int) -> NDArray[np.float64]:
    """The sizes of the objective's changes by single flips of a random state. There are none if it is constant."""
    problem = structure.problem
    costs = np.abs(problem.linear + problem.couplings @ structure.initial_state(stream(seed, 0)))
    return costs[costs > 0] if costs.any() else np.abs(problem.couplings.data)  # type: ignore[no-any-return]


def _strict_plan(
    strict: ConstraintStructure, plain: ConstraintStructure, budget: Budget
) -> tuple[ConstraintStructure, Restarts]:
    """With a row for each conflict a sweep takes longer, so there are fewer of them."""
    share = _STRICT_SHARE * plain.sweep_seconds / strict.sweep_seconds
    steps, seconds = budget.steps and math.ceil(_STRICT_SHARE * budget.steps), budget.seconds
    part = replace(budget, steps=steps, seconds=seconds and _STRICT_SHARE * seconds, target=0)
    return strict, Restarts(part, int(2 * share * _usual_sweeps(plain) / PERSISTENCE))
