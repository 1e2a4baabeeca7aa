"""The distribution as kernels see it: in a frame, unbounded, and perhaps blended with a reference distribution.

A point is a row of its coordinates, their gradient, and then four numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import by_class, inline, subroutine
from lehr.jit.hooks import follow
from lehr.mcmc.calls import Hooked
from lehr.mcmc.frames import Frame, stretch
from lehr.mcmc.parameters import Bounds, Floats, bind

# The log density is that of the reference less beta times the energy. The last is what the user's function returned.
LOG_DENSITY, REFERENCE, ENERGY, VALUE = range(-4, 0)
ALARM, EVALUATIONS, DIVERGED, SATURATED, STEPS_TAKEN = range(5)
CHECK_IN, FAULT, UNCOVERED, NAN_RATIO = range(4)
# The built reference is Student's t with this many degrees of freedom, so that it reaches modes far outside its radius.
TAILS = 5.0


class Target(NamedTuple):
    """A density, and one chain's room for evaluating it.

    Attributes:
        source: What gives the value at `x`, and writes its `gradient`.
        sloped: Whether gradients are wanted.
        coldness: One over the temperature.
        radius: The scale of the built reference, or 0.
        reference: The link to the user's reference, whose context is 0 if there is none.
        room: Four vectors of scratch.
        counters: Whether the `ALARM` asks for a look at the clock, and counts of what has happened.
        listener: The link to the Python function that hears of a `CHECK_IN`, or of something wrong at `x`.
    """

    source: Any
    bounds: Bounds
    frame: Frame
    sloped: bool
    coldness: Floats
    radius: float
    reference: Any
    x: Floats
    gradient: Floats
    room: Floats
    counters: NDArray[np.int64]
    listener: Any


@inline
def _call_hook(hooked: Hooked, x: Floats, gradient: Floats, sloped: bool) -> Any:
    return follow(hooked.link, np.int64(sloped), 0)


# How each class of source is evaluated. A compiled likelihood adds its own, and is merged into the kernels.
SOURCES: dict[type, Any] = {Hooked: _call_hook}
_call_source = by_class(SOURCES)


@inline
def locate(target: Target, point: Floats) -> Any:
    """Set `x` to a point's parameters, and return the log Jacobian."""
    frame, y = target.frame, target.room[0]
    stretch(frame, point, y, target.room[1])
    for k in range(len(y)):
        y[k] = frame.centre[k] + frame.scales[k] * y[k]
    return bind(target.bounds, y, target.x, target.room[2], target.room[3])


@inline
def squared_length(vector: Floats, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += vector[k] * vector[k]
    return total


@inline
def log_student(squared: float, size: int, tails: float) -> float:
    """Student's log density, less its constant, at a squared distance from its centre."""
    return -(tails + size) / 2 * math.log1p(squared / tails)


@subroutine
def evaluate(target: Target, point: Floats, beta: float) -> Any:
    """Fill in a point from its coordinates, and return its log density."""
    size, counters = len(target.x), target.counters
    if counters[ALARM]:
        follow(target.listener, CHECK_IN, 0)
    jacobian, value = locate(target, point), -math.inf
    point[REFERENCE] = squared = 0.0
    if target.radius:
        squared = squared_length(point, size) / target.radius**2
        point[REFERENCE] = log_student(squared, size, TAILS)
    if jacobian > -math.inf:
        counters[EVALUATIONS] += 1
        value = _call_source(target.source, target.x, target.gradient, target.sloped)
        if not value < math.inf:
            follow(target.listener, FAULT, 0)
        if target.reference["context"]:
            point[REFERENCE] = follow(target.reference, 0, 0) + jacobian
            # Hotter rungs go so far out that a reference's density may merely have underflowed.
            if beta == 1 and value > -math.inf and not point[REFERENCE] > -math.inf:
                follow(target.listener, UNCOVERED, 0)
    point[VALUE] = value
    if value == -math.inf or point[REFERENCE] == -math.inf:
        point[ENERGY], point[LOG_DENSITY] = math.inf, -math.inf
        return -math.inf
    point[ENERGY] = point[REFERENCE] - (target.coldness[0] * value + jacobian)
    point[LOG_DENSITY] = point[REFERENCE] - beta * point[ENERGY]
    if target.sloped:
        free, gradient = target.room[0], point[size : 2 * size]
        for k in range(size):
            if math.isnan(target.gradient[k]):
                follow(target.listener, FAULT, 0)
            free[k] = (
                beta
                * target.frame.scales[k]
                * (target.coldness[0] * target.gradient[k] * target.room[2, k] + target.room[3, k])
            )
        stretch(target.frame, free, gradient, target.room[1])
        if target.radius:
            pull = (1 - beta) * (TAILS + size) / (TAILS + squared) / target.radius**2
            for k in range(size):
                gradient[k] -= pull * point[k]
    return point[LOG_DENSITY]
