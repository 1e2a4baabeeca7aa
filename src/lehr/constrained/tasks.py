"""Runs of the kernel as tasks, and the temperatures that a pilot run shows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.penalties import new_rows
from lehr.constrained.state import COUNTERS, ConstrainedState
from lehr.constrained.structure import LANES, ConstraintStructure
from lehr.constrained.sweeps import anneal_sweeps
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.schedules import RUNGS, temperature_after
from lehr.run.stages import Stage

_PILOT_RUNGS, _PILOT_RANGE = 32, 1e-5
# Runs begin and end where the pilot's flips have fallen to these shares of the most.
_HOT, _COLD = 0.4, 0.004
# A pilot that saw fewer rungs than this shows nothing, and runs span these shares of a usual flip's cost instead.
_FEWEST_RUNGS_SEEN, _GUESS = 16, (0.3, 0.03)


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


def stage_to_goal(
    runs: Sequence[ConstrainedAnnealTask],
    steps: int | None,
    seconds: float | None,
    share: float,
    *,
    closing: bool = False,
) -> Stage:
    """A stage that ends for all runs once one has reached the goal."""
    return Stage(runs, steps, seconds, share, settled=partial(_any_at_goal, runs), closing=closing)


def _any_at_goal(runs: Sequence[ConstrainedAnnealTask]) -> bool:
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
