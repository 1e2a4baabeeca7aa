"""Kernels that look for modes: quasi-Newton climbs (L-BFGS), and the width of a peak along given directions."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.mcmc.parameters import Floats
from lehr.mcmc.target import EVALUATIONS, LOG_DENSITY, TargetState, evaluate
from lehr.numerics.lbfgs import first_loop, second_loop
from lehr.numerics.linear import combine, dot

_PAIRS, _MAX_ITERATIONS, _MAX_TRIALS = 12, 150, 30
# A climb has converged once two iterations in a row raise the log density by less than this.
_CONVERGED_GAIN = 2e-3
_FINITE_DIFFERENCE = 1e-7
# The best step on a quadratic gains half of what its slope promises. One that gains more is too short.
_SUFFICIENT_GAIN, _SHORT_STEP_GAIN = 1e-4, 0.65


class ClimbState(NamedTuple):
    """One chain's climbs, which go on until there are no more starts or its evaluations reach `limit`.

    Attributes:
        starts, firsts: Climb k starts from the highest of the rows from `firsts[k]` up to `firsts[k + 1]`.
        ends: A point for each climb. Its log density is minus infinity if the climb was not made.
        entries: Where each climb first slowed down, as it does on entering the typical set.
        s, y, factors: The memory of L-BFGS.
    """

    starts: Floats
    firsts: NDArray[np.int64]
    limit: int
    ends: Floats
    entries: Floats
    converged: NDArray[np.bool_]
    s: Floats
    y: Floats
    factors: Floats
    direction: Floats
    trials: Floats


def new_climbs(starts: Floats, candidates: NDArray[np.int64], limit: int) -> ClimbState:
    """`candidates` has the number of `starts` that each climb chooses among."""
    count, size = len(candidates), starts.shape[1]
    return ClimbState(
        starts=np.array(starts, order="C"),
        firsts=np.r_[0, np.cumsum(candidates)],
        limit=limit,
        ends=np.full((count, 2 * size + 4), -np.inf),
        entries=np.zeros((count, size)),
        converged=np.zeros(count, np.bool_),
        s=np.zeros((_PAIRS, size)),
        y=np.zeros((_PAIRS, size)),
        factors=np.zeros((2, _PAIRS)),
        direction=np.zeros(size),
        trials=np.zeros((2, 2 * size + 4)),
    )


@subroutine
def _evaluate_along(target: TargetState, point: Floats, direction: Floats, step: float, trial: Floats) -> Any:
    for k in range(len(direction)):
        trial[k] = point[k] + step * direction[k]
    return evaluate(target, trial, 1.0)


@subroutine
def _ensure_gradient(target: TargetState, point: Floats, trial: Floats) -> None:
    """Forward differences stand in for a gradient that the density lacks."""
    size = len(target.x)
    for k in range(0 if target.with_gradient else size):
        copy_range(point, trial, 0, size)
        step = _FINITE_DIFFERENCE * (1 + abs(point[k]))
        trial[k] += step
        rise = evaluate(target, trial, 1.0) - point[LOG_DENSITY]
        point[size + k] = rise / step if rise > -math.inf else 0.0


@inline
def _line_search(target: TargetState, point: Floats, direction: Floats, slope: float, trials: Floats) -> Any:
    """Leave a higher point in the first of `trials`, and return its gain, or 0."""
    step, gain = 1.0, 0.0
    for _ in range(_MAX_TRIALS):
        gain = _evaluate_along(target, point, direction, step, trials[0]) - point[LOG_DENSITY]
        if gain > _SUFFICIENT_GAIN * step * slope:
            break
        step *= maximum(0.1, step * slope / (2 * (step * slope - gain)))
    if not gain > 0:
        return 0.0
    for _ in range(_MAX_TRIALS if step == 1 and gain > _SHORT_STEP_GAIN * slope else 0):
        step *= 2.5
        further = _evaluate_along(target, point, direction, step, trials[1]) - point[LOG_DENSITY]
        if not further > gain:
            break
        gain = further
        copy_range(trials[1], trials[0], 0, len(point))
    return gain


@inline
def _climb(target: TargetState, climbs: ClimbState, index: int) -> bool:
    """Returns whether it converged."""
    size, point, direction, trial = len(target.x), climbs.ends[index], climbs.direction, climbs.trials[0]
    for row in range(climbs.firsts[index], climbs.firsts[index + 1]):
        copy_range(climbs.starts[row], trial, 0, size)
        if evaluate(target, trial, 1.0) > point[LOG_DENSITY]:
            copy_range(trial, point, 0, len(point))
    if point[LOG_DENSITY] == -math.inf:
        return False
    _ensure_gradient(target, point, trial)
    head, pairs, slow, scale, entered = 0, 0, 0, 1.0, False
    for _ in range(_MAX_ITERATIONS):
        if not entered:
            copy_range(point, climbs.entries[index], 0, size)
        gradient = point[size : 2 * size]
        copy_range(gradient, direction, 0, size)
        if not pairs:
            scale = 1 / math.sqrt(dot(gradient, gradient))
        first_loop(direction, climbs.s, climbs.y, climbs.factors, head, pairs)
        combine(direction, scale, 0.0, gradient)
        second_loop(direction, climbs.s, climbs.y, climbs.factors, head, pairs)
        slope = dot(direction, gradient)
        if scale == math.inf or (pairs and slope < _CONVERGED_GAIN**3):
            return True
        gain = _line_search(target, point, direction, slope, climbs.trials) if 0 < slope < math.inf else 0.0
        if not gain:
            if not pairs:
                return slope < math.inf and scale > 0
            pairs = 0
            continue
        _ensure_gradient(target, trial, climbs.trials[1])
        s, y = climbs.s[head], climbs.y[head]
        for k in range(size):
            s[k], y[k] = trial[k] - point[k], point[size + k] - trial[size + k]
        if dot(s, y) > 0:
            climbs.factors[0, head], scale = 1 / dot(s, y), dot(s, y) / dot(y, y)
            head, pairs = (head + 1) % _PAIRS, minimum(pairs + 1, _PAIRS)
        else:
            pairs = 0
        copy_range(trial, point, 0, len(point))
        entered = entered or gain < 2 * size
        slow = slow + 1 if gain < _CONVERGED_GAIN else 0
        if slow == 2:
            return True
    return False


@kernel
def climb(target: TargetState, climbs: ClimbState, first: int, last: int) -> None:
    for index in range(first, last):
        if target.counters[EVALUATIONS] < climbs.limit:
            climbs.converged[index] = _climb(target, climbs, index)


@kernel
def evaluate_each(target: TargetState, points: Floats) -> None:
    for k in range(len(points)):
        evaluate(target, points[k], 1.0)


@kernel
def measure_widths(target: TargetState, point: Floats, directions: Floats, widths: Floats, trial: Floats) -> Any:
    """Set the standard deviation along each direction, and return the most that the log density rose on the way.

    Each is measured over about its own length, so that kinks and flat tops do no harm. At a wall, one side serves.
    """
    centre, rise = evaluate(target, point, 1.0), 0.0
    for k in range(len(directions)):
        step = 1.0
        for _ in range(_MAX_TRIALS):
            ahead = _evaluate_along(target, point, directions[k], step, trial) - centre
            behind = _evaluate_along(target, point, directions[k], -step, trial) - centre
            rise = maximum(rise, maximum(ahead, behind))
            drop = -maximum(ahead, behind) if minimum(ahead, behind) == -math.inf else -(ahead + behind) / 2
            step *= maximum(1 / math.sqrt(2 * drop), 0.03) if drop > 1e-3 else 20.0
            if 0.2 < drop < 1.2:
                break
        widths[k] = step
    return rise
