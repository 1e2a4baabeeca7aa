"""How long the successive generations of "auto" are.

Short pilots come first: they hit easy targets early, and show cheaply which heuristics suit the problem. Lengths then
grow quickly, since one long anneal beats many short ones, until it no longer does. From there they creep up, so that
a run of minutes has both many tries and long ones.
"""

from typing import NamedTuple

from lehr.run.budget import Budget
from lehr.run.restarts import PERSISTENCE

_SHORTEST = 16
_PILOT, _PILOT_SHARE, _PILOT_TO_TARGET = 200, 1 / 24, 64
_GROWTH, _GROWTH_TO_TARGET = 8, 1.6
_SATURATION_PER_VARIABLE, _LEAST_SATURATION = 8, 1500
_CREEP = 1 / 4


class Generation(NamedTuple):
    """The plan for one set of restarts.

    Attributes:
        sweeps: The length of each restart.
        share: Its part of a search with no time limit.
        last: Whether it takes all the rest of the budget.
        trial: Whether it is a very short first one, made only to learn from.
        saturated: Whether longer restarts would no longer be much better.
        final_reheat: Whether it only uses up time that the last one left over.
    """

    sweeps: int
    share: float
    last: bool
    trial: bool = False
    saturated: bool = False
    final_reheat: bool = False


class GenerationPlanner:
    def __init__(self, budget: Budget, size: int, usual: int, *, trial: bool) -> None:
        self._trial = trial
        self._has_target = budget.target is not None
        self._saturation = max(_SATURATION_PER_VARIABLE * size, _LEAST_SATURATION)
        self._steps = budget.steps or (None if budget.seconds or self._has_target else usual)
        self._allowance = self._steps or 2 * PERSISTENCE * usual
        self._spent = 0
        self._previous: Generation | None = None

    def next(self, affordable: float | None, *, recombining: bool = False) -> Generation | None:
        """The next generation, given how many sweeps the time that is left would pay for.

        While `recombining` does most of the work, many short anneals feed it better than a few long ones.
        """
        previous, saturation = self._previous, _LEAST_SATURATION if recombining else self._saturation
        left = self._steps or (self._allowance - self._spent if affordable is None else affordable)
        if previous and previous.last:
            spare = affordable is not None and not self._steps and left >= max(_SHORTEST, self._spent / 50)
            return Generation(int(left), 0, last=True, final_reheat=True) if spare else None
        sweeps = self._after(previous, left, saturation) if previous else self._first(left, affordable)
        saturated = sweeps >= saturation and not self._steps
        # A pilot must leave time for a much longer generation.
        last = sweeps * (2.5 if saturated or self._has_target else 16) > left
        length = max(1, int(left if last else sweeps))
        self._spent += length
        share = length / self._allowance * (1 - _PILOT_SHARE if self._steps else 1)
        trial = self._trial and not (previous or last or self._has_target)
        self._previous = Generation(length, share, last, trial, saturated)
        return self._previous

    def _first(self, left: float, affordable: float | None) -> float:
        if self._has_target and not self._steps:
            return _PILOT_TO_TARGET
        if not self._trial:
            return left if self._steps else _PILOT * _GROWTH
        pilot = min(_PILOT, _PILOT_SHARE * min(left, left if affordable is None else affordable))
        return pilot if pilot >= _SHORTEST else left

    def _after(self, previous: Generation, left: float, saturation: int) -> float:
        if self._steps:
            return left
        if previous.sweeps >= saturation:
            return previous.sweeps + _CREEP * saturation
        return min(previous.sweeps * (_GROWTH_TO_TARGET if self._has_target else _GROWTH), saturation)
