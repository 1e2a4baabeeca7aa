"""Fitting a network to patterns, by the method that suits them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Stop
from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.gradients import Contrast, PseudoLikelihood
from lehr.boltzmann.network import NetworkModel, Wiring
from lehr.boltzmann.optimisers import AdamTask, LbfgsTask
from lehr.boltzmann.phases import ExactPhase, MeanFieldPhase, Phase, SampledPhase
from lehr.boltzmann.trainer import BoltzmannTrainer, FitOptions
from lehr.boltzmann.training_set import TrainingPatterns
from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.run.calls import CheckpointPath

METHODS = ("auto", "exact", "persistent", "annealed", "mean-field", "pseudo-likelihood")
# The rough times of an exact gradient that "auto" and "exact" put up with.
_CHEAP_SECONDS, _BEARABLE_SECONDS = 0.004, 2.0
_CHAINS = 64


class NetworkFit(NamedTuple):
    network: NetworkModel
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
    options: FitOptions,
    outputs: slice | None = None,
    *,
    given: Mapping[str, Any],
    checkpoint: CheckpointPath,
) -> NetworkFit:
    """With `outputs`, only the probability of those visible units given the others is learned.

    `given` has the data and the options by the user's names for them, and tells a checkpoint which fit it belongs to.
    """
    data, method = TrainingPatterns(wiring, patterns, weights, outputs), one_of("method", method, METHODS)
    given = {**given, "wiring.n_visible": wiring.n_visible, "wiring.links": wiring.links}
    given |= {"wiring.groups": (wiring.groups.starts, wiring.groups.members), "wiring.ties": wiring.ties}
    with options.calling(given, checkpoint, data) as (options, call):
        method, task = new_task(data, method, options)
        task.method = method
        trainer = BoltzmannTrainer(task, data.weights, options)
        network, stop = trainer.run(call)
        network = data.prepared_for_ais(network, call.seed)
        method, seconds = cast("LbfgsTask | AdamTask", trainer.task).method, now() - options.began
        return NetworkFit(network, method, trainer.decay, trainer.history, stop, call.seed, seconds)


def new_task(data: TrainingPatterns, method: str, options: FitOptions) -> tuple[str, LbfgsTask | AdamTask]:
    wiring, joint, generator = data.wiring, data.outputs is None, stream(options.seed, 2)
    if method == "pseudo-likelihood":
        if not (joint and data.clamped.all()):
            raise InputError("method 'pseudo-likelihood' needs n_hidden=0, no missing values and joint training")
        return method, LbfgsTask(data, PseudoLikelihood(data), options)
    if method == "mean-field":
        positive = MeanFieldPhase(wiring, data.clamped, generator)
        negative = MeanFieldPhase(wiring, data.clamped if joint else data.free, generator, releases=joint)
        return method, AdamTask(data, Contrast(positive, negative, None), options)
    clamped, free = data.exact_phases
    exact = Contrast(clamped, free, 1 if joint else None)
    seconds = exact.seconds(len(data.weights))
    if method == "exact" and seconds > _BEARABLE_SECONDS:
        raise InputError(
            f"method 'exact' would sum over up to 2^{max(clamped.bits.max(), free.bits.max()):.0f} states, for "
            f"{len(data.weights):,} distinct patterns at every step; use 'auto' or 'persistent'"
        )
    if method == "exact" or (method == "auto" and seconds < _CHEAP_SECONDS):
        return "exact", LbfgsTask(data, exact, options)

    def phase_for(rows: Signs, enumerated: ExactPhase | None) -> Phase:
        sampled = SampledPhase(data.blank_network(), rows, generator, persistent=method != "annealed")
        if enumerated is None:
            return sampled
        quick = method == "auto" and enumerated.row_seconds < 3 * sampled.row_seconds
        return enumerated if quick or not enumerated.bits.any() else sampled

    free_phase = phase_for(data.free.repeat(_CHAINS, axis=0), None) if joint else phase_for(data.free, free)
    contrast = Contrast(phase_for(data.clamped, clamped), free_phase, _CHAINS if joint else None)
    return "annealed" if method == "annealed" else "persistent", AdamTask(data, contrast, options)
