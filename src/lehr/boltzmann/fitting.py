"""Fitting a network to patterns, by the method that suits them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Stop
from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.course import Course, Settings
from lehr.boltzmann.gradients import Contrast, PseudoLikelihood
from lehr.boltzmann.learners import BatchLearner, WholeLearner
from lehr.boltzmann.lesson import Lesson
from lehr.boltzmann.network import Network, Wiring
from lehr.boltzmann.phases import ExactPhase, MeanFieldPhase, Phase, SampledPhase
from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.run.calls import CheckpointPath

METHODS = ("auto", "exact", "persistent", "annealed", "mean-field", "pseudo-likelihood")
# The rough times of an exact gradient that "auto" and "exact" put up with.
_CHEAP_SECONDS, _BEARABLE_SECONDS = 0.004, 2.0
_CHAINS = 64


class Fit(NamedTuple):
    network: Network
    method: str
    weight_decay: float
    history: NDArray[np.void]
    stop: Stop
    seed: int
    seconds: float


def fit_network(
    wiring: Wiring,
    patterns: Signs,
    weights: NDArray[np.float64],
    method: str,
    settings: Settings,
    outputs: slice | None = None,
    *,
    given: Mapping[str, Any],
    checkpoint: CheckpointPath,
) -> Fit:
    """With `outputs`, only the chance of those visible units given the others is learned.

    `given` has the data and the options by the user's names for them, and tells a checkpoint which fit it belongs to.
    """
    lesson, method = Lesson(wiring, patterns, weights, outputs), one_of("method", method, METHODS)
    with settings.sitting({**given, "wiring": wiring}, checkpoint, lesson) as (settings, call):
        method, learner = new_learner(lesson, method, settings)
        course = Course(learner, lesson.weights, settings)
        network, stop = course.run(call)
        network = lesson.surveyed(network, call.seed)
        return Fit(network, method, course.decay, course.history, stop, call.seed, now() - settings.began)


def new_learner(lesson: Lesson, method: str, settings: Settings) -> tuple[str, WholeLearner | BatchLearner]:
    wiring, joint, generator = lesson.wiring, lesson.outputs is None, stream(settings.seed, 2)
    if method == "pseudo-likelihood":
        if not (joint and lesson.clamped.all()):
            raise InputError("method 'pseudo-likelihood' needs n_hidden=0, no missing values and joint training")
        return method, WholeLearner(lesson, PseudoLikelihood(lesson), settings)
    if method == "mean-field":
        settled = MeanFieldPhase(wiring, lesson.clamped, generator)
        released = MeanFieldPhase(wiring, lesson.clamped if joint else lesson.free, generator, releases=joint)
        return method, BatchLearner(lesson, Contrast(settled, released, None), settings)
    clamped, free = lesson.exact_phases
    exact = Contrast(clamped, free, 1 if joint else None)
    seconds = exact.seconds(len(lesson.weights))
    if method == "exact" and seconds > _BEARABLE_SECONDS:
        raise InputError(
            f"method 'exact' would sum over up to 2^{max(clamped.bits.max(), free.bits.max()):.0f} states, for "
            f"{len(lesson.weights):,} distinct patterns at every step; use 'auto' or 'persistent'"
        )
    if method == "exact" or (method == "auto" and seconds < _CHEAP_SECONDS):
        return "exact", WholeLearner(lesson, exact, settings)

    def cheaper(phase: ExactPhase, rows: Signs) -> Phase:
        sampled = SampledPhase(lesson.blank_network(), rows, generator, persistent=method != "annealed")
        return (
            phase
            if not phase.bits.any() or (method == "auto" and phase.row_seconds < 3 * sampled.row_seconds)
            else sampled
        )

    chains = lesson.free.repeat(_CHAINS, axis=0) if joint else lesson.free
    released_phase = (
        SampledPhase(lesson.blank_network(), chains, generator, persistent=method != "annealed")
        if joint
        else cheaper(free, chains)
    )
    contrast = Contrast(cheaper(clamped, lesson.clamped), released_phase, _CHAINS if joint else None)
    return "annealed" if method == "annealed" else "persistent", BatchLearner(lesson, contrast, settings)
