"""Annealing under constraints: a short pilot finds the temperatures, and independent runs follow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.constrained.findings import Findings
from lehr.binary.constrained.reduction import Reduction
from lehr.binary.constrained.runs import Orders, Run, natural_ladder, pilot_ladder
from lehr.binary.constrained.structure import Structure
from lehr.binary.constrained.walk import Walker
from lehr.run.acceptance import variates
from lehr.run.budget import Budget
from lehr.run.families import Request
from lehr.run.methods import Anneal
from lehr.run.random import stream
from lehr.run.restarts import PERSISTENCE, Restarts
from lehr.run.stages import Outcome, Stage, Status

_USUAL_RUNS, _USUAL_SECONDS, _SWEEPS_PER_VARIABLE, _FEWEST_SWEEPS = 4, 0.4, 400, 200
_PILOT_SHARE, _FEWEST_PILOT_SWEEPS, _MOST_PILOT_SWEEPS = 0.06, 64, 4096
# The part of the budget that goes to looking for a state with no conflict at all, which adaptive weights find soonest.
_STRICT_SHARE = 0.3
_QUENCH = 0.005
# Each run lists at most so many states for `top`.
_MOST_KEPT = 1000


class Annealing:
    """A `Search`."""

    def __init__(self, reduction: Reduction, request: Request, starts: NDArray[Any]) -> None:
        self.problem, self._reduction, self._request = reduction.problem, reduction, request
        self._structure, self._findings, budget = (
            Structure(reduction),
            Findings(reduction, request.top, starts),
            request.budget,
        )
        self.tolerance, rounding = 1e6 * self.problem.rounding, self.problem.rounding
        floor = reduction.floor + rounding if request.top < 2 else -math.inf
        aim = -math.inf if budget.target is None else reduction.sign * (budget.target - reduction.value(0)) - rounding
        rule = (request.settings if isinstance(request.settings, Anneal) else Anneal()).rule
        self._orders = Orders(
            self._structure, np.ones(1), variates(rule), max(floor, aim), min(request.top, _MOST_KEPT)
        )
        self._runs = [
            Run(self._orders, stream(request.seed, 1, index), starts[index % len(starts)] if len(starts) else None)
            for index in range(budget.runs or (budget.threads if budget.seconds else _USUAL_RUNS))
        ]
        self._usual = max(
            min(_SWEEPS_PER_VARIABLE * reduction.size, int(_USUAL_SECONDS / self._structure.sweep_seconds)),
            _FEWEST_SWEEPS,
        )
        costs = np.abs(reduction.linear + reduction.couplings @ self._structure.opening(stream(request.seed, 0)))
        self._uphill = costs[costs > 0] if costs.any() else np.abs(reduction.couplings.data)
        # With no objective, the first feasible state is the target.
        self._restarts = Restarts(budget if len(self._uphill) else replace(budget, target=0), self._usual)
        schedule, self._warm, self._tried = request.schedule, len(starts) > 0, 0
        given = not len(self._uphill) or schedule.own_steps or None not in (schedule.hot, schedule.cold)
        self._natural, self._piloting = np.ones(1) if given else None, False
        self._persists = (
            budget.seconds is None and budget.steps is None and budget.target is None and len(self._uphill) > 0
        )
        strict = reduction.without_conflicts() if request.method == "auto" and schedule.is_default else None
        self._strict = strict and (Structure(strict), Restarts(_strict_part(budget), self._usual // PERSISTENCE))

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._piloting:
            self._natural, self._piloting = natural_ladder(self._runs) / (1 + self._warm), False
        self._collect()
        if self._findings.best <= self._orders.goal:
            return None
        if self._strict:
            structure, restarts = self._strict
            self._give(structure=structure)
            left = seconds_left and seconds_left - (1 - _STRICT_SHARE) * (self._request.budget.seconds or 0)
            if stage := restarts.next_stage(self._runs, left):
                return replace(stage, share=0)
            self._strict = None
        return (
            self._pilot_stage(seconds_left)
            if self._natural is None
            else self._cooling_stage(self._natural, seconds_left)
        )

    def _pilot_stage(self, seconds_left: float | None) -> Stage:
        budget, self._piloting = self._request.budget, True
        self._give(ladder=pilot_ladder(self._uphill.max()))
        steps = budget.steps or (budget.seconds / self._structure.sweep_seconds if budget.seconds else self._usual)
        steps = int(min(max(_PILOT_SHARE * steps, _FEWEST_PILOT_SWEEPS), _MOST_PILOT_SWEEPS))
        return Stage(self._runs[:_USUAL_RUNS], steps, seconds_left and 3 * _PILOT_SHARE * seconds_left, share=0)

    def _cooling_stage(self, natural: NDArray[np.float64], seconds_left: float | None) -> Stage | None:
        self._give()
        stage, schedule = self._restarts.next_stage(self._runs, seconds_left), self._request.schedule
        if not stage and self._persists and self._findings.best == math.inf and not self._reduction.hopeless:
            # Before saying that nothing is feasible, it tries once more for longer.
            stage, self._persists = Stage(self._runs, PERSISTENCE * self._usual, share=0), False
        if stage:
            ladder = schedule.ladder(natural, self._uphill, stage.steps)
            if schedule.is_default and len(self._uphill):
                ladder[len(ladder) - int(_QUENCH * len(ladder)) :] = 0
            self._give(ladder=ladder)
        return stage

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


def _strict_part(budget: Budget) -> Budget:
    steps = budget.steps and math.ceil(_STRICT_SHARE * budget.steps)
    return replace(budget, steps=steps, seconds=budget.seconds and _STRICT_SHARE * budget.seconds, target=0)
