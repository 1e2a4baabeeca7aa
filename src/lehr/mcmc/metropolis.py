"""Moves that need no gradient."""

import math
from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline
from lehr.jit.hooks import follow
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.mcmc.parameters import Bounds, Floats
from lehr.mcmc.target import LOG_DENSITY, NAN_RATIO, VALUE, Target, evaluate, log_student, squared_length
from lehr.mcmc.tuning import Tuner, chance_of, step_of, tune
from lehr.numerics.random import RngState, normal, uniform

# The kinds of step that a tuner holds: a random walk's, a redrawing's, and then one for each coordinate.
WALK, REDRAW, COORDINATES = range(3)
_WALK_ACCEPTANCE, _REDRAW_ACCEPTANCE = 0.27, 0.35
# Half of all steps on a slope are taken, so only a lower aim makes them grow until they reach the top.
_COORDINATE_ACCEPTANCE = 0.3
_FEWEST_TAILS = 6.0


class Walk(NamedTuple):
    """Proposals that adapt.

    Attributes:
        singly: Whether to move one coordinate after another, which finds their scales however far apart they are.
        redrawing: The share of moves that redraw the point from the frame's own bell, wholly or in part.
        moves: How many moves make a step.
    """

    singly: bool
    redrawing: float
    moves: int
    trial: Floats


class Proposed(NamedTuple):
    """The user's proposals, which `hook` makes in `state`. They are refused outside the bounds."""

    hook: Any
    state: Floats
    bounds: Bounds
    trial: Floats


def new_walk(size: int, *, singly: bool = False, redrawing: float = 0.0, moves: int = 1) -> Walk:
    return Walk(singly, redrawing, size if singly else moves, np.zeros(2 * size + 4))


@inline
def _consider(
    target: Target, rng_state: RngState, point: Floats, trial: Floats, beta: float, log_ratio: float
) -> float:
    chance = chance_of(evaluate(target, trial, beta) - point[LOG_DENSITY] + log_ratio)
    if uniform(rng_state) < chance:
        copy_range(trial, point, 0, len(point))
    return chance


@inline
def _gamma(rng_state: RngState, shape: float) -> Any:
    """Marsaglia and Tsang's method (2000), for a shape of at least 1."""
    base = shape - 1 / 3
    while True:
        z = normal(rng_state)
        cube = (1 + z / math.sqrt(9 * base)) ** 3
        if cube > 0 and math.log(1 - uniform(rng_state)) < z * z / 2 + base * (1 - cube + math.log(cube)):
            return base * cube


@inline
def _redraw(rng_state: RngState, point: Floats, trial: Floats, size: int, share: float) -> float:
    """A Crank-Nicolson step that keeps Student's distribution. With a share of 1 it forgets the point."""
    tails, squared = maximum(_FEWEST_TAILS, float(size)), squared_length(point, size)
    spread = share * math.sqrt((tails + squared) / (2 * _gamma(rng_state, (tails + size) / 2)))
    kept = math.sqrt(1 - share * share)
    for k in range(size):
        trial[k] = kept * point[k] + spread * normal(rng_state)
    return log_student(squared, size, tails) - log_student(squared_length(trial, size), size, tails)


@inline
def walk(mover: Walk, target: Target, rng_state: RngState, point: Floats, beta: float, tuner: Tuner) -> None:
    size, trial = len(target.x), mover.trial
    for move in range(mover.moves):
        log_ratio = 0.0
        if mover.singly:
            kind, wanted = COORDINATES + move, _COORDINATE_ACCEPTANCE
            copy_range(point, trial, 0, size)
            trial[move] += step_of(tuner, kind) * normal(rng_state)
        elif uniform(rng_state) < mover.redrawing:
            kind, wanted = REDRAW, _REDRAW_ACCEPTANCE
            tuner.log_steps[REDRAW] = minimum(tuner.log_steps[REDRAW], 0.5)
            log_ratio = _redraw(rng_state, point, trial, size, minimum(step_of(tuner, kind), 1.0))
        else:
            kind, wanted = WALK, _WALK_ACCEPTANCE
            step = step_of(tuner, kind)
            for k in range(size):
                trial[k] = point[k] + step * normal(rng_state)
        tune(tuner, kind, _consider(target, rng_state, point, trial, beta, log_ratio), wanted)


@inline
def propose(mover: Proposed, target: Target, rng_state: RngState, point: Floats, beta: float, tuner: Tuner) -> None:
    size = len(target.x)
    copy_range(point, mover.state, 0, size)
    log_ratio = follow(mover.hook, 0, 0)
    for k in range(size):
        if not mover.bounds.low[k] <= mover.state[k] <= mover.bounds.high[k]:
            return
    copy_range(mover.state, mover.trial, 0, size)
    _consider(target, rng_state, point, mover.trial, beta, log_ratio)
    if math.isnan(log_ratio) and mover.trial[VALUE] > -math.inf:
        follow(target.listener, NAN_RATIO, 0)
