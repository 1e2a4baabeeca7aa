"""The temperatures at which a problem freezes, as a pilot run over a wide range shows them."""

from collections.abc import Sequence

import numpy as np

from lehr.constrained.annealing.state import PILOT_RUNGS, AnnealState
from lehr.constrained.annealing.structure import AnnealStructure
from lehr.constrained.rows import Vector
from lehr.numerics.schedules import RUNGS

_PILOT_RANGE = 1e-5
# Runs begin and end where the pilot's flips have fallen to these shares of the most.
_ACTIVITY = 0.4, 0.004
# Within walls, they span these shares of the pilot's fall in energy, and go on to the cold end in a tail of this share.
_EXCESS, _TAIL = (0.3, 0.04), 0.15
# A pilot that saw fewer rungs than this shows nothing, and runs span these shares of a usual flip's cost instead.
_FEWEST_RUNGS_SEEN, _GUESS = 16, (0.3, 0.03)


def uphill_costs(structure: AnnealStructure, generator: np.random.Generator) -> Vector:
    """The sizes of the energy's changes by single flips of a random state. There are none if it is constant."""
    form, soft = structure.form, structure.rows[structure.layout.hard :]
    costs = np.abs(form.linear + form.couplings @ structure.initial_state(generator))
    paid = structure.prices * form.largest[soft] ** (1 + form.squared[soft])
    costs = np.r_[costs if costs.any() else np.abs(form.couplings.data), paid]
    return costs[costs > 0]  # type: ignore[no-any-return]


def pilot_ladder(uphill: Vector) -> Vector:
    """It reaches below the usual costs even if a few, such as the prices of soft rows, are far larger."""
    hot = 2 * uphill.max()
    return np.geomspace(hot, min(_PILOT_RANGE * hot, float(np.quantile(uphill, 0.25)) / 100), PILOT_RUNGS)


def natural_ladder(pilots: Sequence[AnnealState], uphill: Vector) -> Vector:
    """From where the flips begin to die down to where they have, or to below the last gains if those came later."""
    flips, sweeps, energies, walled = sum((state.activity for state in pilots), np.zeros((PILOT_RUNGS, 4))).T
    if np.count_nonzero(sweeps) < _FEWEST_RUNGS_SEEN:
        return np.median(uphill) * np.geomspace(*_GUESS, RUNGS)
    # The multipliers' swings make flips at any temperature, so only those beyond the coldest rungs' count.
    flips, rungs = _means(flips, sweeps), pilot_ladder(uphill)
    activity = np.maximum(flips - np.quantile(flips[-PILOT_RUNGS // 3 :], 0.9), 0)
    activity = np.minimum(activity / (np.sort(activity)[-3] or 1), 1)
    activity[:3] = 1
    hot, cold = _where_fallen(activity, rungs, _ACTIVITY)
    if gained := [state.counters["gain_temperature"] for state in pilots if state.counters["gain_temperature"]]:
        cold = min(cold, max(float(np.median(gained)) / 1.5, cold / 8))
    if walled[: PILOT_RUNGS // 4].any() and np.ptp(energies := _means(energies, walled)):
        return _ladder_by_energy(energies, rungs, cold)
    return np.geomspace(hot, min(cold, hot / 4), RUNGS)


def _ladder_by_energy(energies: Vector, rungs: Vector, cold: float) -> Vector:
    """Chains freeze long before single flips do, which the energy shows and a count of flips does not."""
    excess = (energies - energies.min()) / np.ptp(energies)
    excess[: excess.argmax()] = 1
    hot, cool = _where_fallen(excess, rungs, _EXCESS)
    cool = min(cool, hot / 3)
    return np.exp(np.interp(np.linspace(0, 1, RUNGS), [0, 1 - _TAIL, 1], np.log([hot, cool, min(cold, cool / 2)])))


def _means(totals: Vector, counts: Vector) -> Vector:
    """A pilot that was short of time has skipped rungs."""
    return np.interp(np.arange(PILOT_RUNGS), np.flatnonzero(counts), totals[counts > 0] / counts[counts > 0])


def _where_fallen(shares: Vector, rungs: Vector, levels: tuple[float, float]) -> Vector:
    """The temperatures at which something has first fallen to each of some levels."""
    rising = np.minimum.accumulate(shares)[::-1] + 1e-9 * np.arange(PILOT_RUNGS)
    return np.exp(np.interp(levels, rising, np.log(rungs[::-1])))
