"""Finding a problem's temperatures from two short walks.

The first takes every move, and its uphill changes say how hot is hot. The second descends, and the smallest uphill
changes that it meets say how cold is frozen.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.run.schedules import RUNGS, temperature_accepting
from lehr.search.team import FROZEN, Team
from lehr.search.walk import HOTTEST

_SHARE = 0.1
_HOT_STEPS = 256
_DESCENT_STEPS_PER_VARIABLE = 20
_MOST_LOGGED = 2**18
_FEWEST_STEPS = 4

_HOT_ACCEPTANCE = 0.2
# Changes below this share of the usual one are taken to be rounding, or the ever shorter steps of reals.
_NEGLIGIBLE = 1e-7
# The coldest temperature is this many times below the fourth smallest uphill change, and more for a larger state.
_FREEZING = 4.0


class Pilot:
    """Runs the walks on a team, which is then as it was but for its record.

    Attributes:
        lengths: The steps of the walks that have yet to begin.
    """

    def __init__(self, team: Team, steps_in_all: int | None) -> None:
        self._team, self._usual = team, team.walk
        wanted = _HOT_STEPS, _HOT_STEPS + _DESCENT_STEPS_PER_VARIABLE * team.job.size
        allowed = math.inf if steps_in_all is None else _SHARE * steps_in_all / len(team.walkers)
        self.lengths = [
            int(max(min(length, allowed * part), _FEWEST_STEPS))
            for length, part in zip(wanted, (0.3, 0.7), strict=True)
        ]
        self._uphill: list[NDArray[np.float64]] = []

    def next_walk(self, seconds_left: float | None) -> tuple[int, float | None] | None:
        """Set the team up for a walk and return its steps and seconds, or `None` when both are done."""
        team = self._team
        if team.walk is not self._usual:
            changes = team.walk.changes
            self._uphill.append(changes[(changes > 0) & (changes < math.inf)])
            team.walk, team.temperatures = self._usual, FROZEN
            team.send_to(None)
        if not self.lengths:
            return None
        steps = self.lengths.pop(0)
        team.walk = self._usual._replace(changes=np.zeros(min(1 << steps.bit_length(), _MOST_LOGGED)))
        team.temperatures = np.full(1, HOTTEST) if self.lengths else FROZEN
        return steps, None if seconds_left is None else _SHARE * seconds_left / 2

    @property
    def uphill(self) -> NDArray[np.float64]:
        """Uphill changes from random states, or failing those from any."""
        return next((changes for changes in self._uphill if len(changes)), np.empty(0))

    def ladder(self) -> NDArray[np.float64]:
        team, random = self._team, self.uphill
        if not len(random):
            # Nothing but level ground and forbidden states was seen, so only the cost's size gives a hint.
            size = abs(team.keeper.best) if 0 < abs(team.keeper.best) < math.inf else 1.0
            return np.geomspace(size / 10, size / 10_000, RUNGS)
        floor = _NEGLIGIBLE * random.max()
        every = np.concatenate(self._uphill)
        hot = temperature_accepting(_HOT_ACCEPTANCE, random[random >= floor])
        # Where most moves are harmless and a few break a rule, the few must be possible too.
        hot = max(hot, np.quantile(random, 0.9) / 8)
        smallest = np.sort(every[every >= floor])[:4].max()
        cold = smallest / (_FREEZING + math.log(team.job.size))
        return np.geomspace(hot, min(cold, hot / 4), RUNGS)
