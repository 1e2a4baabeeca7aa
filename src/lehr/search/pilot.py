"""Finding a problem's temperatures from three short walks.

The first takes every move, and its uphill changes say how hot is hot. The second descends, and the smallest uphill
changes that it meets say how cold is frozen. The third anneals across that range, and shows where there is something
left to settle: at temperature T, a state whose cost has E still to fall has about E / T loose variables. Time is given
to each temperature by that number, which skips the gap between hard and soft constraints as well as the dead cold end.
"""

import math
from collections.abc import Sequence

import numpy as np

from lehr.numerics.linear import Array
from lehr.numerics.schedules import RUNGS, temperature_accepting
from lehr.search.team import FROZEN, Team
from lehr.search.walk import HOTTEST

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
# A temperature gets its full time when this share of the variables is loose, and never less than the floor.
_LOOSE, _FLOOR = 0.12, 0.05


class Pilot:
    """Runs the walks on teams, which are then as they were but for their records.

    Attributes:
        uphill: Uphill changes from random states, or failing those from any.
        ladder: The temperatures found, once `next_walk` has returned `None`.
    """

    def __init__(self, teams: Sequence[Team], steps: int | None, *, trial: bool) -> None:
        """`steps` is the length of each run to come, if it is known. `trial` says whether to make the third walk."""
        self._teams, self._steps, self._trial, self._walks = teams, steps, trial, 0
        self._size = teams[0].job.size
        self.uphill: Array = np.zeros(0)
        self.ladder: Array = FROZEN

    def next_walk(self, seconds_left: float | None) -> tuple[Sequence[Team], int | None, float | None] | None:
        """Learn from the last walk and set up the next. Returns its teams, steps and seconds."""
        first, walk = self._teams[0], self._walks
        changes = first.walk.changes[(first.walk.changes > 0) & (first.walk.changes < math.inf)]
        if walk == 1 or (walk == 2 and not len(self.uphill)):
            self.uphill = changes
        if walk == 2:
            self.ladder = self._range(changes)
        elif walk == 3:
            self.ladder = self._weighted()
        for team in self._teams:
            team.observe(1, 1)
            team.temperatures = FROZEN
            team.send_to(None)
        self._walks += 1
        if walk == 3 or (walk == 2 and not self._trial):
            return None
        seconds = seconds_left and _SHARES[walk] * seconds_left
        return self._set_trial(seconds) if walk == 2 else self._set_probe(walk, seconds)

    def _set_probe(self, walk: int, seconds: float | None) -> tuple[Sequence[Team], int, float | None]:
        team, steps = self._teams[0], _HOT_STEPS + walk * _DESCENT_STEPS_PER_VARIABLE * self._size
        if self._steps:
            steps = max(min(steps, int(_SHARES[walk] * self._steps * len(self._teams))), _FEWEST_STEPS)
        team.observe(min(1 << steps.bit_length(), _MOST_LOGGED), 1)
        team.temperatures = FROZEN if walk else np.full(1, HOTTEST)
        return [team], steps, seconds

    def _set_trial(self, seconds: float | None) -> tuple[Sequence[Team], int | None, float | None] | None:
        steps = self._steps and int(_SHARES[2] * self._steps)
        if steps is not None and steps < max(_FEWEST_TRIAL_STEPS_PER_VARIABLE * self._size, 4 * _TRIAL_RUNGS):
            return None
        for team in self._teams:
            team.observe(1, _TRIAL_RUNGS)
            team.temperatures = np.geomspace(self.ladder[0], self.ladder[-1], _TRIAL_RUNGS)
        return self._teams, steps, seconds

    def _range(self, cold_changes: Array) -> Array:
        random, best = self.uphill, abs(self._teams[0].keeper.best)
        if not len(random):
            # Nothing but level ground and forbidden states was seen, so only the cost's size gives a hint.
            return np.geomspace(0.1, 1e-4, RUNGS) * (best if 0 < best < math.inf else 1.0)
        floor, every = _NEGLIGIBLE * random.max(), np.concatenate([random, cold_changes])
        # Where most moves are harmless and a few break a rule, the few must be possible too.
        hot = max(temperature_accepting(_HOT_ACCEPTANCE, random[random >= floor]), np.quantile(random, 0.9) / 8)
        cold = np.sort(every[every >= floor])[:4].max() / (_FREEZING + math.log(self._size))
        return np.geomspace(hot, min(cold, hot / 4), RUNGS)

    def _weighted(self) -> Array:
        costs = np.array([team.walk.costs for team in self._teams])
        costs = costs[np.isfinite(costs[:, -1])]
        if not len(costs):
            return self.ladder
        # A rung that a time limit skipped has an infinite cost, and so takes that of the one before.
        excess = np.minimum.accumulate(costs, axis=1) - costs.min(axis=1, keepdims=True)
        temperatures = self._teams[0].temperatures
        # A longer run is likely to get at least one of the smallest steps further.
        excess = excess.mean(axis=0) + temperatures[-1] * (_FREEZING + math.log(self._size))
        weights = _FLOOR + np.minimum(excess / temperatures / (_LOOSE * self._size), 1)
        along = np.r_[0, np.cumsum(weights[1:] + weights[:-1])]
        return np.exp(np.interp(np.linspace(0, along[-1], RUNGS), along, np.log(temperatures)))
