"""Find the range of temperatures over which a model freezes.

The costs of single flips out of local minima give the model's scale. Glasses with no fields freeze from about a
quarter of the typical cost, but fields and penalties leave fewer variables to decide, and such models stay fluid
several times lower. So a short pilot run cools until the autocorrelation between sweeps shows that the replicas are
freezing. Time spent above that point is wasted, and so is time far below it; in between, cooling is linear.

Variables whose costs are far below that band are still fluid at its end, and get a band of their own, and so on down.
The constants were fitted together on generated spin glasses, graphs with hubs, penalty models and dense QUBOs, and on
public Max-Cut and QUBO files.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lehr.binary.replicas import SpinLayout, SpinReplicas
from lehr.numerics.acceptance import variates
from lehr.numerics.schedules import RUNGS

# Temperatures as shares of the typical cost: where the pilot starts, and where a band starts without a pilot.
_PILOT_START = 0.28
_BAND_START = 0.22
_BAND_DEPTH = 7
# Nothing is left to happen once the cheapest uphill flip costs this many times the temperature.
_FROZEN = 13
_PILOT_RUNS = 4
_PILOT_COOLING = 0.8
_PILOT_LEVELS = 10
_SETTLING_SWEEPS, _LAG_SWEEPS = 6, 10
# A replica is fluid while it covers this share of the distance to an unrelated one within `_LAG_SWEEPS`.
_FLUID = 0.74
_PILOT_SHARE = 0.1
_MOST_COSTS = 2**15


@dataclass(frozen=True)
class Freezing:
    """A model's own ladder of temperatures, and the uphill costs of random states, in its energy units."""

    ladder: NDArray[np.float64]
    uphill: NDArray[np.float64]


def find_freezing(layout: SpinLayout, generator: np.random.Generator, planned_sweeps: float) -> Freezing:
    """Probe a model with a small share of the sweeps that its runs will have."""
    model = layout.model
    pilot = layout.replicas(_PILOT_RUNS, generator)
    probed = max(1, min(_PILOT_RUNS, _MOST_COSTS // max(model.size, 1)))
    pilot.restart()
    uphill = _thinned(pilot.flip_costs(probed))
    pilot.descend(most_sweeps=2 if planned_sweeps < 200 else 20)
    # A field that outweighs all of a variable's couplings decides it at any temperature, and says nothing of scale.
    costs = np.abs(pilot.flip_costs(probed)) * (np.abs(model.fields) < model.strengths)
    sample = np.sort(_thinned(costs))
    if not len(sample):
        return Freezing(np.array([1.0]), uphill)
    levels = min(_PILOT_LEVELS, int(_PILOT_SHARE * planned_sweeps / (_SETTLING_SWEEPS + _LAG_SWEEPS)))
    if levels < 2:
        return Freezing(_ladder(sample, _BAND_START * _typical(sample)), uphill)
    importance, hot = costs.mean(axis=0), _PILOT_START * _typical(sample)
    # Large penalties can leave a model fluid right through their band. Then all the time goes to the costs below it.
    while sample[0] < hot / _BAND_DEPTH and _is_fluid(pilot, hot / _BAND_DEPTH, importance):
        sample = sample[sample < 2 * hot / _BAND_DEPTH]
        hot = min(hot / _BAND_DEPTH, 2 * _PILOT_START * _typical(sample))
    return Freezing(_ladder(sample, _melting_point(pilot, hot, importance, levels)), uphill)


def _thinned(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    positive = costs[costs > 0]
    # An odd stride does not fall in step with the rows of a lattice.
    return positive[:: len(positive) // _MOST_COSTS | 1]


def _typical(costs: NDArray[np.float64]) -> float:
    """The mean cost with each counted in proportion to itself, as it is in the energy."""
    return float(np.square(costs).sum() / costs.sum())


def _is_fluid(pilot: SpinReplicas, temperature: float, importance: NDArray[np.float64]) -> bool:
    runs, rule, ladder = np.arange(pilot.runs), variates("metropolis"), np.array([temperature])
    pilot.sweep(ladder, rule, 0, _SETTLING_SWEEPS, _SETTLING_SWEEPS)
    before = pilot.states(runs, best=False)
    pilot.sweep(ladder, rule, 0, _LAG_SWEEPS, _LAG_SWEEPS)
    after = pilot.states(runs, best=False)
    moved, apart = (((before != other).sum(axis=0) * importance).sum() for other in (after, after[runs - 1]))
    return bool(moved > _FLUID * apart)


def _melting_point(pilot: SpinReplicas, start: float, importance: NDArray[np.float64], levels: int) -> float:
    level = 0
    while level < levels and _is_fluid(pilot, start * _PILOT_COOLING**level, importance):
        level += 1
    # The point lies between the last fluid level and this one.
    return start * float(_PILOT_COOLING ** max(level - 0.5, 0))


def _ladder(costs: NDArray[np.float64], hot: float) -> NDArray[np.float64]:
    """Join linear bands from `hot` down, until few of the ascending costs are left below the last."""
    bands, shares = [], []
    left = len(costs)
    while left > len(costs) // 16:
        cold = min(max(hot / _BAND_DEPTH, costs[0] / _FROZEN), hot / 2)
        below = min(int(np.searchsorted(costs, 2 * cold)), left - 1)
        bands.append((hot, cold))
        # Strong variables matter most to the value, but weak ones must be put right too: each view gets half the time.
        shares.append((left - below) / len(costs) + costs[below:left].sum() / costs.sum())
        left = below
        hot = min(cold, _BAND_START * _typical(costs[:left])) if left else cold
    ends = np.cumsum(shares) / sum(shares)
    knots = np.column_stack([np.r_[0, ends[:-1]], ends]).ravel()
    return np.interp(np.linspace(0, 1, RUNGS), knots, np.ravel(bands))
