"""L-BFGS (Nocedal, 1980), one pass over the data at a time, so that it can be stopped, saved and resumed."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import kernel
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.numerics.lbfgs import first_loop, second_loop
from lehr.numerics.linear import dot
from lehr.run.budget import now
from lehr.run.trace import Trace

Vector = NDArray[np.float64]
# The objective, the log-likelihood, the objective's gradient, and a scale for each parameter's step if one is known.
ValueAndGradient = tuple[float, float, Vector, Vector | None]

_MEMORY = 12
_PATIENCE = 10
# No weight moves further in one step. A count grows as the exponential of its weight, which no parabola follows far.
_MAX_STEP = 3.0
# With no scales given, the first step is at most 1 long, and steps grow by this factor while the surface curves upward.
_GROWTH = 4.0


@kernel
def _direction(
    steps: Vector, changes: Vector, count: int, gradient: Vector, scales: Vector, rhos: Vector, step: Vector
) -> float:
    """The step from the last of `count` pairs and the given scales. Returns its gain to first order."""
    head, pairs = count % _MEMORY, minimum(count, _MEMORY)
    copy_range(gradient, step, 0, len(step))
    first_loop(step, steps, changes, rhos, head, pairs)
    for i in range(len(step)):
        step[i] *= scales[i]
    second_loop(step, steps, changes, rhos, head, pairs)
    for i in range(len(step)):
        step[i] = maximum(-_MAX_STEP, minimum(_MAX_STEP, step[i]))
    return dot(step, gradient)


class LearningCurve:
    """Rows of a pass's number, its time and the log-likelihood. A long one is thinned, but keeps its last row."""

    def __init__(self) -> None:
        self._trace = Trace()
        self._last: tuple[float, float, float] | None = None

    def add(self, number: float, time: float, likelihood: float) -> None:
        if self._last:
            self._trace.add(*self._last)
        self._last = number, time, likelihood

    def rows(self) -> list[tuple[float, float, float]]:
        return self._trace.ending_with(*self._last).tolist() if self._last else []


class LbfgsRun:
    """One start. A step is one pass over the data, at a point that is kept if it is better.

    Args:
        tolerance: The run is `done` when ten steps gain less than this each.
    """

    def __init__(
        self, objective: Callable[[Vector], ValueAndGradient], start: Vector, tolerance: float, step_seconds: float
    ) -> None:
        self._objective, self._tolerance, self.step_seconds = objective, tolerance, step_seconds
        self.point, self.value, self.done = start, -math.inf, False
        self.passes, self.curve = 0, LearningCurve()
        self._likelihood, self._scale = -math.inf, 1.0
        self._values: list[float] = []
        self._step, self._gradient = np.zeros((2, len(start)))
        self._steps, self._changes = np.zeros((2, _MEMORY, len(start)))
        self._rhos, self._pairs, self._predicted = np.zeros((2, _MEMORY)), 0, 0.0

    def advance(self, first: int, last: int, total: int) -> bool:
        for _ in range(first, last):
            if not self.done:
                self.try_step()
        return self.done

    def try_step(self) -> None:
        trial = self.point + self._step
        value, likelihood, gradient, scales = self._objective(trial)
        if math.isfinite(value + gradient.sum()) and value > self.value:
            self._likelihood = likelihood
            self._accept(trial, value, gradient, scales)
        elif self.passes:
            # Backtrack to the top of the parabola through the predicted and the actual gain.
            shrink = max(0.1, self._predicted / (2 * (self._predicted + self.value - value)))
            self._step *= shrink
            self._predicted *= shrink
        else:
            raise InputError(f"the fit diverged: its log-likelihood is {likelihood}. Start from milder weights")
        self.curve.add(self.passes, now(), float(self._likelihood))
        self.passes += 1
        self.done = self.done or not self._predicted > 1e-13 * (1 + abs(self.value))

    def _accept(self, point: Vector, value: float, gradient: Vector, scales: Vector | None) -> None:
        change = self._gradient - gradient
        # Where the surface curves upward, as it does on leaving a saddle, a pair would point downhill.
        if (curvature := (self._step * change).sum()) > 1e-3 * self._predicted:
            slot = self._pairs % _MEMORY
            self._steps[slot], self._changes[slot], self._rhos[0, slot] = self._step, change, 1 / curvature
            self._pairs += 1
            self._scale = float(curvature / (change * change).sum())
        else:
            self._scale = self._scale * _GROWTH if self.passes else 1 / max(math.sqrt((gradient * gradient).sum()), 1)
        self.point, self.value, self._gradient = point, value, gradient
        scales = np.full(len(point), self._scale) if scales is None else scales
        for pairs in self._pairs, 0:
            self._pairs = pairs
            self._predicted = _direction(self._steps, self._changes, pairs, gradient, scales, self._rhos, self._step)
            if self._predicted > 0:
                break
        self._values = [*self._values[-_PATIENCE:], value]
        self.done = len(self._values) > _PATIENCE and value - self._values[0] < _PATIENCE * self._tolerance
