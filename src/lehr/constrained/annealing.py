"""Annealing under constraints: a short pilot finds the temperatures, and independent runs follow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Anneal
from lehr.constrained.findings import Findings
from lehr.constrained.reduction import Reduction
from lehr.constrained.runs import Orders, Run, natural_ladder, pilot_ladder, race
from lehr.constrained.structure import Structure
from lehr.constrained.walker import Walker
from lehr.numerics.acceptance import variates
from lehr.numerics.random import stream
from lehr.numerics.schedules import quench
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, Restarts, most_tasks
from lehr.run.stages import Outcome, Stage, Status

_USUAL_RUNS, _USUAL_SECONDS, _SWEEPS_PER_VARIABLE, _FEWEST_SWEEPS = 4, 0.4, 400, 200
_PILOT_SHARE, _FEWEST_PILOT_SWEEPS, _MOST_PILOT_SWEEPS = 0.06, 64, 4096
# The part of the budget that goes to looking for a state with no conflict at all, which adaptive weights find soonest.
_STRICT_SHARE = 0.3
_QUENCH = 0.005
# Each run lists at most so many states for `top`.
_MOST_KEPT = 1000
# Checking them at the end takes about this long for each variable and coefficient of each.
_CHECKING_SECONDS = 8e-9


class Annealing:
    """A `Search`."""

    def __init__(self, reduction: Reduction, options: SolveOptions, starts: NDArray[Any]) -> None:
        budget, schedule = options.budget, options.schedule
        self.problem, self.tolerance = reduction.problem, 1e6 * reduction.problem.rounding
        self._reduction, self._request, self._structure = reduction, options, Structure(reduction)
        self._findings, self._tried = Findings(reduction, options.top, starts), 0

        rule = (options.settings if isinstance(options.settings, Anneal) else Anneal()).rule
        goal, kept = _goal(reduction, options), min(options.top, _MOST_KEPT)
        self._orders, self._warm = Orders(self._structure, np.ones(1), variates(rule), goal, kept), len(starts) > 0
        runs = budget.runs or (budget.threads if budget.seconds else _USUAL_RUNS)
        self._runs = [
            Run(self._orders, stream(options.seed, 1, index), starts[index % len(starts)] if self._warm else None)
            for index in range(min(runs, most_tasks(budget, self._structure.sweep_seconds)))
        ]

        self._usual, self._uphill = _usual_sweeps(self._structure), _uphill_costs(self._structure, options.seed)
        has_objective = len(self._uphill) > 0
        # With no objective, the first feasible state is the target.
        self._restarts = Restarts(budget if has_objective else replace(budget, target=0), self._usual)
        self._persists = has_objective and (budget.seconds, budget.steps, budget.target) == (None, None, None)
        needs_pilot = has_objective and not schedule.own_steps and None in (schedule.hot, schedule.cold)
        self._natural, self._piloting = None if needs_pilot else np.ones(1), False

        strict = reduction.without_conflicts() if options.method == "auto" and schedule.is_default else None
        self._strict = strict and _strict_plan(Structure(strict), self._structure, budget)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._piloting:
            self._natural, self._piloting = natural_ladder(self._runs, self._uphill) / (1 + self._warm), False
        self._collect()
        if self._findings.best <= self._orders.goal:
            return None
        if seconds_left:
            problem = self._reduction
            cells = self._orders.top * (problem.size + problem.matrix.nnz + problem.couplings.nnz)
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
        self._give(structure=structure)
        left = seconds_left and seconds_left - (1 - _STRICT_SHARE) * (self._request.budget.seconds or 0)
        if stage := restarts.next_stage(self._runs, left):
            return race(self._runs, stage.steps, stage.seconds, share=0)
        self._strict = None
        return None

    def _pilot_stage(self, seconds_left: float | None) -> Stage:
        budget, self._piloting = self._request.budget, True
        self._give(ladder=pilot_ladder(self._uphill.max()))
        steps = budget.steps or (budget.seconds / self._structure.sweep_seconds if budget.seconds else self._usual)
        steps = int(min(max(_PILOT_SHARE * steps, _FEWEST_PILOT_SWEEPS), _MOST_PILOT_SWEEPS))
        return race(self._runs[:_USUAL_RUNS], steps, seconds_left and 3 * _PILOT_SHARE * seconds_left, share=0)

    def _cooling_stage(self, natural: NDArray[np.float64], seconds_left: float | None) -> Stage | None:
        self._give()
        stage, schedule = self._restarts.next_stage(self._runs, seconds_left), self._request.schedule
        if not stage and self._persists and self._findings.best == math.inf and not self._reduction.hopeless:
            # Before saying that nothing is feasible, it tries once more for longer.
            stage, self._persists = Stage(self._runs, PERSISTENCE * self._usual, share=0), False
        if not stage:
            return None
        ladder = schedule.ladder(natural, self._uphill, stage.steps)
        if schedule.is_default and len(self._uphill):
            quench(ladder, _QUENCH)
        self._give(ladder=ladder)
        return race(self._runs, stage.steps, stage.seconds, stage.share, closing=stage.seconds == seconds_left)

    def _give(self, **changes: Any) -> None:
        for run in self._runs:
            run.orders = self._orders._replace(**changes)

    def _collect(self) -> None:
        for index, run in enumerate(self._runs):
            if run.walker:
                self._findings.add(
                    np.r_[run.walker.best[None], run.walker.others[run.walker.energies < math.inf]], index
                )
                self._tried, run.walker = self._tried + int(run.walker.tally["tried"]), None

    def _walkers(self) -> list[Walker]:
        return [walker for run in self._runs if (walker := run.walker)]

    def _leader(self) -> Walker | None:
        leader = min(self._walkers(), key=lambda walker: walker.tally["best"], default=None)
        return (
            leader if leader and leader.tally["best"] < self._findings.best and not self._reduction.hopeless else None
        )

    def status(self) -> Status:
        leader, tried = self._leader(), self._tried + sum(int(walker.tally["tried"]) for walker in self._walkers())
        energy = float(leader.tally["best"]) if leader else self._findings.best
        return Status(self._reduction.value(energy), self._runs[0].temperature, tried)

    def solution(self) -> NDArray[np.int8]:
        leader = self._leader()
        return self._reduction.solution(leader.best) if leader else self._findings.solution()

    def finish(self) -> Outcome:
        self._collect()
        return self._findings.outcome()


def _goal(reduction: Reduction, options: SolveOptions) -> float:
    """The energy at which to stop: the target's, or one that cannot be beaten unless runners-up are wanted."""
    rounding, target = reduction.problem.rounding, options.budget.target
    floor = reduction.floor + rounding if options.top < 2 else -math.inf
    return floor if target is None else max(floor, float(reduction.sign * (target - reduction.value(0)) - rounding))


def _usual_sweeps(structure: Structure) -> int:
    affordable = int(_USUAL_SECONDS / structure.sweep_seconds)
    return max(min(_SWEEPS_PER_VARIABLE * structure.problem.size, affordable), _FEWEST_SWEEPS)


def _uphill_costs(structure: Structure, seed: int) -> NDArray[np.float64]:
    """The sizes of the objective's changes by single flips of a random state. There are none if it is constant."""
    problem = structure.problem
    costs = np.abs(problem.linear + problem.couplings @ structure.opening(stream(seed, 0)))
    return costs[costs > 0] if costs.any() else np.abs(problem.couplings.data)  # type: ignore[no-any-return]


def _strict_plan(strict: Structure, plain: Structure, budget: Budget) -> tuple[Structure, Restarts]:
    """With a row for each conflict a sweep takes longer, so there are fewer of them."""
    share = _STRICT_SHARE * plain.sweep_seconds / strict.sweep_seconds
    steps, seconds = budget.steps and math.ceil(_STRICT_SHARE * budget.steps), budget.seconds
    part = replace(budget, steps=steps, seconds=seconds and _STRICT_SHARE * seconds, target=0)
    return strict, Restarts(part, int(2 * share * _usual_sweeps(plain) / PERSISTENCE))
