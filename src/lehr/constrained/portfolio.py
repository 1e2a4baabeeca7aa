"""How "auto" shares the work among the heuristics that suit a constrained problem.

Turns come in rounds, each longer than the last. A heuristic's share of a round grows while it improves the best state,
and shrinks while others do.
"""

from collections.abc import Sequence
from typing import NamedTuple

from lehr.constrained.heuristic import Fit, Heuristic

_FIRST_SHARE, _LONGEST_FIRST_TURN, _FIRST_TURN_TO_TARGET = 1 / 16, 0.1, 0.005
_GROWTH, _GROWTH_TO_TARGET = 3.0, 2.0
_FIRST_WEIGHT = {Fit.POSSIBLE: 0.5, Fit.GOOD: 1.0, Fit.SPECIALIST: 1.0}
_LEAST_WEIGHT = {Fit.POSSIBLE: 0.06, Fit.GOOD: 0.25, Fit.SPECIALIST: 0.15}
_DECAY, _OVERTAKEN_DECAY = 0.3, 0.7


class PlannedTurn(NamedTuple):
    heuristic: int
    seconds: float
    last: bool


class TurnPlanner:
    """Plans turns, in seconds of the clock or of estimated work.

    Args:
        shortest: A turn shorter than this would get nowhere.
    """

    def __init__(self, heuristics: Sequence[Heuristic], shortest: float, *, to_target: bool) -> None:
        self._heuristics, self._shortest, self._to_target = heuristics, shortest, to_target
        self._weights = [_FIRST_WEIGHT[each.fit] for each in heuristics]
        self._waiting: list[int] = []
        self._improvers: list[int] = []
        self._round = self._round_left = 0.0
        self._last = self._used = False

    def next(self, left: float) -> PlannedTurn | None:
        self._waiting = [k for k in self._waiting if not self._heuristics[k].exhausted]
        if not self._waiting and not self._begin_round(left):
            return None
        # What a turn leaves unused in the last round goes to the turns after it.
        available = left if self._last else min(self._round_left, left)
        seconds = available * self._weights[self._waiting[0]] / sum(self._weights[k] for k in self._waiting)
        self._round_left -= seconds
        return PlannedTurn(self._waiting.pop(0), min(max(seconds, self._shortest), left), self._last)

    def used(self) -> None:
        """Note that the present turn was put to work."""
        self._used = True

    def improved(self, heuristic: int) -> None:
        self._improvers.append(heuristic)

    def _begin_round(self, left: float) -> bool:
        active = [k for k, each in enumerate(self._heuristics) if not each.exhausted]
        # A round that nobody used took no time, and would be offered again for ever.
        spent = self._last and (not self._used or left < max(self._shortest, self._round / 50))
        if not active or left <= 0 or spent:
            return False
        if self._round:
            self._reweigh(active)
            self._round *= _GROWTH_TO_TARGET if self._to_target else _GROWTH
        else:
            longest = _FIRST_TURN_TO_TARGET if self._to_target else _LONGEST_FIRST_TURN
            self._round = max(min(_FIRST_SHARE * left, longest * len(active)), self._shortest * len(active))
        # The next round must have room to be longer than this one.
        self._last = 2.5 * self._round > left
        self._round = self._round_left = left if self._last else self._round
        self._waiting, self._used = active, False
        return True

    def _reweigh(self, active: Sequence[int]) -> None:
        for k in active:
            if not self._improvers:
                # Those that have had little time may do better with more.
                self._weights[k] = (self._weights[k] * _FIRST_WEIGHT[self._heuristics[k].fit]) ** 0.5
            elif k == self._improvers[-1]:
                self._weights[k] = 1.0
            else:
                decay = _OVERTAKEN_DECAY if k in self._improvers else _DECAY
                self._weights[k] = max(decay * self._weights[k], _LEAST_WEIGHT[self._heuristics[k].fit])
        self._improvers = []
