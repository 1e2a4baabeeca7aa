"""Simulated annealing with adaptive penalties. A short pilot finds the temperatures, and independent runs follow."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import acceptance_rule
from lehr.constrained.bit_pool import BitPool
from lehr.constrained.presolve import PresolvedQubo
from lehr.constrained.structure import LANES, ConstraintStructure
from lehr.constrained.sweeps import COUNTERS, ConstrainedState, anneal_sweeps, best_found, new_rows
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.acceptance import variates
from lehr.numerics.random import stream
from lehr.numerics.schedules import RUNGS, quench, temperature_after
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, Restarts, most_tasks
from lehr.run.stages import Outcome, RunSummary, Stage, Status

_PILOT_RUNGS, _PILOT_RANGE = 32, 1e-5
# Runs begin and end where the pilot's flips have fallen to these shares of the most.
_HOT, _COLD = 0.4, 0.004
# A pilot that saw fewer rungs than this shows nothing, and runs span these shares of a usual flip's cost instead.
_FEWEST_RUNGS_SEEN, _GUESS = 16, (0.3, 0.03)

_USUAL_RUNS, _USUAL_SECONDS, _SWEEPS_PER_VARIABLE, _FEWEST_SWEEPS = 4, 0.4, 400, 200
_PILOT_SHARE, _FEWEST_PILOT_SWEEPS, _MOST_PILOT_SWEEPS = 0.06, 64, 4096
# The part of the budget that goes to looking for a state with no conflict at all, which adaptive weights find soonest.
_STRICT_SHARE = 0.3
_QUENCH = 0.005
# Each run lists at most so many states for `top`.
_MOST_KEPT = 1000
# Checking them at the end takes about this long for each variable and coefficient of each.
_CHECKING_SECONDS = 8e-9


class StageParameters(NamedTuple):
    """What the runs of a stage are to do. They stop at a feasible state whose energy is down to the `goal`."""

    structure: ConstraintStructure
    ladder: NDArray[np.float64]
    variates: NDArray[np.float32]
    goal: float
    top: int = 0


class ConstrainedAnnealTask:
    """A task whose steps are sweeps. It sets out from `start`, or from a random state, when it is first advanced."""

    def __init__(self, parameters: StageParameters, generator: np.random.Generator, start: NDArray[Any] | None) -> None:
        self.parameters, self._generator, self._start = parameters, generator, start
        self.state: ConstrainedState | None = None
        self.temperature = math.nan

    @property
    def step_seconds(self) -> float:
        return self.parameters.structure.sweep_seconds

    def advance(self, first: int, last: int, total: int) -> bool:
        structure, ladder, variates, goal, _ = self.parameters
        self.state = state = self.state or self._new_state()
        anneal_sweeps(structure.layout, state, variates, ladder, goal, first, last, total)
        self.temperature = temperature_after(ladder, last, total)
        return self.at_goal

    @property
    def at_goal(self) -> bool:
        return self.state is not None and bool(self.state.counters["best"] <= self.parameters.goal)

    def _new_state(self) -> ConstrainedState:
        structure = self.parameters.structure
        problem, layout = structure.problem, structure.layout
        bits = structure.initial_state(self._generator, self._start)
        fields, on = aligned_zeros((problem.size + LANES,), np.float64), np.flatnonzero(bits)
        fields[: problem.size] = problem.linear + problem.couplings @ bits
        chosen, holders = np.zeros(len(layout.groups.starts), np.int32), np.full(structure.n_slots + 1, -1, np.int32)
        # Variables in no group or slot write to the spare last place.
        chosen[layout.group_of[on]] = holders[layout.slots[on]] = on
        counters = aligned_zeros((1,), COUNTERS)[0]
        counters["energy"], counters["nearest"] = (fields[on] + problem.linear[on]).sum() / 2, math.inf
        counters["best"] = math.inf if problem.violations(bits[:, None])[0] else counters["energy"]
        counters["cutoff"] = math.inf if self.parameters.top else -math.inf
        counters["word"] = self._generator.bit_generator.random_raw()
        return ConstrainedState(
            bits=bits,
            fields=fields,
            rows=new_rows(layout, self.parameters.ladder[0] or 1.0),
            chosen=chosen,
            holders=holders,
            best=bits.copy(),
            others=np.zeros((self.parameters.top, problem.size), np.int8),
            energies=np.full(self.parameters.top, math.inf),
            journal=np.zeros(problem.size // 8 + 1, np.uint32),
            move=aligned_zeros((4,), np.int64),
            activity=np.zeros((_PILOT_RUNGS, 2)),
            counters=counters,
        )


def _any_at_goal(runs: Sequence[Any]) -> bool:
    return any(run.at_goal for run in runs)


def pilot_ladder(largest_cost: float) -> NDArray[np.float64]:
    return np.geomspace(1, _PILOT_RANGE, _PILOT_RUNGS) * 2 * largest_cost


def natural_ladder(pilots: Sequence[ConstrainedAnnealTask], uphill: NDArray[np.float64]) -> NDArray[np.float64]:
    """From where the flips begin to die down to where they have, or to below the last gains if those came later."""
    states = [run.state for run in pilots if run.state]
    flips, sweeps = sum((state.activity for state in states), np.zeros((_PILOT_RUNGS, 2))).T
    if np.count_nonzero(sweeps) < _FEWEST_RUNGS_SEEN:
        return np.median(uphill) * np.geomspace(*_GUESS, RUNGS)
    # A pilot that was short of time has skipped rungs.
    flips = np.interp(np.arange(_PILOT_RUNGS), np.flatnonzero(sweeps), flips[sweeps > 0] / sweeps[sweeps > 0])
    # The multipliers' swings make flips at any temperature, so only those beyond the coldest rungs' count.
    activity = np.maximum(flips - np.quantile(flips[-_PILOT_RUNGS // 3 :], 0.9), 0)
    activity = np.minimum(activity / (np.sort(activity)[-3] or 1), 1)
    activity[:3] = 1
    rising = np.minimum.accumulate(activity)[::-1] + 1e-9 * np.arange(_PILOT_RUNGS)
    cold, hot = np.exp(np.interp([_COLD, _HOT], rising, np.log(pilots[0].parameters.ladder[::-1])))
    if gained := [state.counters["gain_temperature"] for state in states if state.counters["gain_temperature"]]:
        cold = min(cold, max(float(np.median(gained)) / 1.5, cold / 8))
    return np.geomspace(hot, min(cold, hot / 4), RUNGS)


class ConstrainedAnnealSearch:
    """Searches for a state with no conflict if there may be one, then makes a pilot run, then anneals."""

    def __init__(self, presolved: PresolvedQubo, options: SolveOptions, starts: NDArray[Any]) -> None:
        budget, schedule = options.budget, options.schedule
        self.problem, self.tolerance = presolved.problem, 1e6 * presolved.problem.rounding
        self._presolved, self._options = presolved, options
        self._structure = ConstraintStructure(presolved)
        self._pool = BitPool(presolved, options.top, starts)
        self._tried = 0

        rule = acceptance_rule(options)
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
        stage = self._strict_stage(seconds_left)
        if stage is None:
            natural = self._natural
            stage = self._pilot_stage(seconds_left) if natural is None else self._cooling_stage(natural, seconds_left)
        # A stage ends for all runs once one has reached the goal.
        return stage and replace(stage, settled=partial(_any_at_goal, stage.tasks))

    def _strict_stage(self, seconds_left: float | None) -> Stage | None:
        if not self._strict:
            return None
        structure, restarts = self._strict
        self._configure(structure=structure)
        left = seconds_left and seconds_left - (1 - _STRICT_SHARE) * (self._options.budget.seconds or 0)
        if stage := restarts.next_stage(self._runs, left):
            return Stage(self._runs, stage.steps, stage.seconds, share=0, closing=False)
        self._strict = None
        return None

    def _pilot_stage(self, seconds_left: float | None) -> Stage:
        budget, self._piloting = self._options.budget, True
        self._configure(ladder=pilot_ladder(self._uphill.max()))
        steps = budget.steps or (budget.seconds / self._structure.sweep_seconds if budget.seconds else self._usual)
        steps = int(min(max(_PILOT_SHARE * steps, _FEWEST_PILOT_SWEEPS), _MOST_PILOT_SWEEPS))
        seconds = seconds_left and 3 * _PILOT_SHARE * seconds_left
        return Stage(self._runs[:_USUAL_RUNS], steps, seconds, share=0, closing=False)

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
        return Stage(self._runs, stage.steps, stage.seconds, stage.share, closing=stage.seconds == seconds_left)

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
