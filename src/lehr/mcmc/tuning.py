"""Step sizes that seek a rate of acceptance, by stochastic approximation."""

import math
from typing import NamedTuple

from lehr.jit.decorators import inline
from lehr.mcmc.parameters import Floats


class Tuner(NamedTuple):
    """One rung's log step sizes, and how far an acceptance may move them now; 0 once warm-up is over."""

    log_steps: Floats
    gain: float


@inline
def step_of(tuner: Tuner, kind: int) -> float:
    return math.exp(tuner.log_steps[kind])


@inline
def tune(tuner: Tuner, kind: int, chance: float, wanted: float) -> None:
    tuner.log_steps[kind] += tuner.gain * (chance - wanted)


@inline
def chance_of(log_ratio: float) -> float:
    """Metropolis and Hastings' rule. A ratio of two infinities is a refusal."""
    return 1.0 if log_ratio >= 0 else math.exp(log_ratio) if log_ratio < 0 else 0.0
