"""How long the successive generations of "auto" are.

Short generations come first: they hit easy targets early, and show cheaply which tactics suit the problem. Lengths then
grow quickly, since one long anneal beats many short ones, until it no longer does; from there they creep up, so that
a run of minutes has both many tries and long ones.
"""

from typing import NamedTuple

from lehr.run.budget import Budget

_SHORTEST = 32
_PROBE, _PROBE_SHARE = 200, 1 / 24
_GROWTH, _GROWTH_TO_TARGET = 8, 1.6
_SATURATION_PER_VARIABLE, _LEAST_SATURATION = 8, 2000
_CREEP = 1 / 4
# With a target and no other limit, the search gives up after this many times the usual work.
_PERSISTENCE = 16


class Generation(NamedTuple):
    """Attributes:
    sweeps: The length of each episode.
    share: Its part of a search with no time limit.
    last: Whether it takes all the rest of the budget.
    saturated: Whether longer episodes would no longer be much better.
    """

    sweeps: int
    share: float
    last: bool
    saturated: bool


class Generations:
    def __init__(self, budget: Budget, size: int, usual: int) -> None:
        self.budget = budget
        self.saturation = max(_SATURATION_PER_VARIABLE * size, _LEAST_SATURATION)
        self.fixed = budget.steps or (usual if budget.seconds is None and budget.target is None else None)
        self.allowance = self.fixed or _PERSISTENCE * usual
        self.previous: Generation | None = None
        self.spent = 0

    def next(self, affordable: float | None) -> Generation | None:
        """The next generation, given how many sweeps the time that is left would pay for."""
        previous = self.previous
        if previous and previous.last and (self.fixed or affordable is None or affordable < _SHORTEST / 2):
            return None
        timed = affordable is not None and not self.fixed
        left = affordable if timed else self.fixed or self.allowance - self.spent
        assert left is not None
        if previous is None:
            probe = min(_PROBE, int(_PROBE_SHARE * min(left, left if affordable is None else affordable)))
            sweeps = (
                _SHORTEST
                if self.budget.target is not None and not self.fixed
                else probe
                if probe >= _SHORTEST / 2
                else left
            )
        elif self.fixed or previous.last:
            sweeps = left
        elif previous.saturated:
            sweeps = previous.sweeps + _CREEP * self.saturation
        else:
            sweeps = min(
                previous.sweeps * (_GROWTH if self.budget.target is None else _GROWTH_TO_TARGET), self.saturation
            )
        saturated = sweeps >= self.saturation and not self.fixed and not (previous and previous.last)
        # A generation that is only a rehearsal must leave time for a much longer one.
        last = sweeps * (2.5 if saturated or self.budget.target is not None else 6) > left
        sweeps = max(1, int(left if last else sweeps))
        self.spent += sweeps
        self.previous = Generation(sweeps, sweeps / self.allowance * (0.96 if self.fixed else 1), last, saturated)
        return self.previous
