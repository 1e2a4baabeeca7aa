"""Pilot runs that find a problem's temperatures.

The first takes every move, and its uphill changes set the highest temperature. The second descends, and the smallest
uphill changes that it meets set the lowest. The third anneals across that range: at temperature T, a state whose cost
has E still to fall has about E / T unfrozen variables. Each temperature gets time in proportion to that number, which
skips the gap between hard and soft constraints as well as the frozen end.
"""

import math
from collections.abc import Sequence

import numpy as np

from lehr.numerics.linear import Array
from lehr.numerics.schedules import RUNGS, temperature_accepting
from lehr.search.metropolis import HOTTEST
from lehr.search.walker_task import FROZEN, WalkerTask

# The most of the budget that each walk may take.
_SHARES = 0.02, 0.04, 0.07
_HOT_STEPS, _DESCENT_STEPS_PER_VARIABLE, _FEWEST_STEPS = 256, 20, 4
_MOST_LOGGED = 2**18
_TRIAL_RUNGS = 64
_FEWEST_TRIAL_STEPS_PER_VARIABLE = 10

_HOT_ACCEPTANCE = 0.2
# Changes below this share of the largest are taken to be rounding, or the ever shorter steps of reals.
_NEGLIGIBLE = 1e-7
# The coldest temperature is this many times below the fourth smallest uphill change, and more for a larger state.
_FREEZING = 4.0
# A temperature gets its full time when this share of the variables is unfrozen, and never less than the floor.
_UNFROZEN, _FLOOR = 0.12, 0.05


class TemperaturePilot:
    """Runs the walks on tasks, which are then as they were but for their records.

    Attributes:
        uphill: Uphill changes from random states, or failing those from any.
        ladder: The temperatures found, once `next_walk` has returned `None`.
    """

    def __init__(self, tasks: Sequence[WalkerTask], steps: int | None, *, trial: bool) -> None:
        """`steps` is the length of each run to come, if it is known. `trial` says whether to make the third walk."""
        self._tasks, self._steps, self._trial, self._walks = tasks, steps, trial, 0
        self._size = tasks[0].job.size
        self.uphill: Array = np.zeros(0)
        self.ladder: Array = FROZEN

    def next_walk(self, seconds_left: float | None) -> tuple[Sequence[WalkerTask], int | None, float | None] | None:
        """Learn from the last walk and set up the next. Returns its tasks, steps and seconds."""
        first, walk = self._tasks[0], self._walks
        changes = first.walk.changes[(first.walk.changes > 0) & (first.walk.changes < math.inf)]
        if walk == 1 or (walk == 2 and not len(self.uphill)):
            self.uphill = changes
        if walk == 2:
            self.ladder = self._range(changes)
        elif walk == 3:
            self.ladder = self._weighted()
        for task in self._tasks:
            task.observe(1, 1)
            task.temperatures = FROZEN
            task.restart_from(None)
        self._walks += 1
        if walk == 3 or (walk == 2 and not self._trial):
            return None
        seconds = seconds_left and _SHARES[walk] * seconds_left
        return self._set_trial(seconds) if walk == 2 else self._set_probe(walk, seconds)

    def _set_probe(self, walk: int, seconds: float | None) -> tuple[Sequence[WalkerTask], int, float | None]:
        task, steps = self._tasks[0], _HOT_STEPS + walk * _DESCENT_STEPS_PER_VARIABLE * self._size
        if self._steps:
            steps = max(min(steps, int(_SHARES[walk] * self._steps * len(self._tasks))), _FEWEST_STEPS)
        task.observe(min(1 << steps.bit_length(), _MOST_LOGGED), 1)
        task.temperatures = FROZEN if walk else np.full(1, HOTTEST)
        return [task], steps, seconds

    def _set_trial(self, seconds: float | None) -> tuple[Sequence[WalkerTask], int | None, float | None] | None:
        steps = self._steps and int(_SHARES[2] * self._steps)
        if steps is not None and steps < max(_FEWEST_TRIAL_STEPS_PER_VARIABLE * self._size, 4 * _TRIAL_RUNGS):
            return None
        for task in self._tasks:
            task.observe(1, _TRIAL_RUNGS)
            task.temperatures = np.geomspace(self.ladder[0], self.ladder[-1], _TRIAL_RUNGS)
        return self._tasks, steps, seconds

    def _range(self, cold_changes: Array) -> Array:
        random, best = self.uphill, abs(self._tasks[0].scorer.best)
        if not len(random):
            # Nothing but plateaus and forbidden states was seen, so only the cost's size gives a hint.
            return np.geomspace(0.1, 1e-4, RUNGS) * (best if 0 < best < math.inf else 1.0)
        floor, every = _NEGLIGIBLE * random.max(), np.concatenate([random, cold_changes])
        # Where most moves are harmless and a few break a rule, the few must be possible too.
        hot = max(temperature_accepting(_HOT_ACCEPTANCE, random[random >= floor]), np.quantile(random, 0.9) / 8)
        cold = np.sort(every[every >= floor])[:4].max() / (_FREEZING + math.log(self._size))
        return np.geomspace(hot, min(cold, hot / 4), RUNGS)

    def _weighted(self) -> Array:
        costs = np.array([task.walk.costs for task in self._tasks])
        costs = costs[np.isfinite(costs[:, -1])]
        if not len(costs):
            return self.ladder
        # A rung that a time limit skipped has an infinite cost, and so takes that of the one before.
        excess = np.minimum.accumulate(costs, axis=1) - costs.min(axis=1, keepdims=True)
        temperatures = self._tasks[0].temperatures
        # A longer run is likely to get at least one of the smallest steps further.
        excess = excess.mean(axis=0) + temperatures[-1] * (_FREEZING + math.log(self._size))
        weights = _FLOOR + np.minimum(excess / temperatures / (_UNFROZEN * self._size), 1)
        along = np.r_[0, np.cumsum(weights[1:] + weights[:-1])]
        return np.exp(np.interp(np.linspace(0, along[-1], RUNGS), along, np.log(temperatures)))
