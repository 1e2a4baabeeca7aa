"""The simulated annealer of dwave-samplers and neal: the same parameters and Markov chain, on Lehr's kernels."""

import functools
import secrets
import warnings
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

import dimod
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.binary.reads import ReadSchedule, run_reads
from lehr.dimod.betas import SCHEDULE_TYPES, integer, natural_range, schedule
from lehr.dimod.biases import Biases
from lehr.dimod.samples import given_states, ordered_labels, sample_set
from lehr.run.budget import MAX_STEPS, MAX_THREADS, usable_cores

_SEED_BITS = 31


class SimulatedAnnealingSampler(dimod.Sampler, dimod.Initialized):  # type: ignore[misc]
    """A replacement for `dwave.samplers.SimulatedAnnealingSampler`, whose reads have the same distribution.

    Attributes:
        parameters: The keywords that `sample` takes, in dimod's form.
        properties: The choices for `beta_schedule_type`, under "beta_schedule_options".

    >>> SimulatedAnnealingSampler().sample_ising({"a": 1}, {("a", "b"): -1}, num_reads=10).first.energy.item()
    -2.0
    """

    parameters: dict[str, list[str]] = {}  # noqa: RUF012  # dimod wants them on the class; each sampler has its own.
    properties: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self) -> None:
        self.parameters = {
            "beta_range": [],
            "beta_schedule": [],
            "beta_schedule_type": ["beta_schedule_options"],
            "initial_states": [],
            "initial_states_generator": [],
            "interrupt_function": [],
            "num_reads": [],
            "num_sweeps": [],
            "num_sweeps_per_beta": [],
            "proposal_acceptance_criteria": [],
            "randomize_order": [],
            "seed": [],
            "threads": [],
        }
        self.properties = {"beta_schedule_options": SCHEDULE_TYPES}

    def sample(
        self,
        bqm: Any,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], object] | None = None,
        beta_schedule: ArrayLike | None = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        *,
        threads: int | None = None,
        **unknown: Any,
    ) -> Any:
        """Anneal a `dimod.BinaryQuadraticModel` once for each read.

        Args:
            bqm: The model.
            beta_range: The first and last inverse temperature; by default, `default_beta_range(bqm)`. A schedule of
                one beta uses the last.
            num_reads: How many independent anneals. By default one for each initial state, or else one.
            num_sweeps: Sweeps per read; 1,000 by default. With 0 the initial states are returned.
            num_sweeps_per_beta: How many sweeps each beta is held for. It must divide `num_sweeps`.
            beta_schedule_type: "geometric" or "linear" across `beta_range`, or "custom".
            seed: From 0 to 2³¹ − 1. A seed gives one result whatever the threads.
            interrupt_function: Called once for each finished read. A true result makes that read the last.
            beta_schedule: The betas of a "custom" schedule, which may include 0 and infinity.
            initial_states: Where the reads begin, as anything that `dimod.as_samples` takes.
            initial_states_generator: What too few of them are made up with: "random" states, "tile" to repeat them,
                or "none" for an error.
            randomize_order: Pick the variable of each update at random, instead of going through the sorted labels.
            proposal_acceptance_criteria: "Metropolis" or "Gibbs".
            threads: How many threads to use; by default, one for each core.
            **unknown: Ignored with a warning, as dimod's interface requires.

        Returns:
            A `dimod.SampleSet` with each read's last state. Its `info` has "beta_range", "beta_schedule_type", "seed"
            and "timing".
        """
        began = perf_counter_ns()
        self.remove_unknown_kwargs(**unknown)
        labels = ordered_labels(bqm)
        seed = secrets.randbits(_SEED_BITS) if seed is None else integer("seed", seed, 0, 2**_SEED_BITS - 1)
        threads = usable_cores() if threads is None else integer("threads", threads, 1, MAX_THREADS)
        start = given_states(initial_states, labels)
        reads = (len(start) or 1) if num_reads is None else integer("num_reads", num_reads, 1)
        start = _extended(start, reads, initial_states_generator)
        if interrupt_function and not callable(interrupt_function):
            raise TypeError(f"interrupt_function must be a function, not {interrupt_function!r}")
        enough = functools.partial(_says_stop, interrupt_function) if interrupt_function else None
        rule = one_of(
            "proposal_acceptance_criteria", str(proposal_acceptance_criteria).title(), ("Metropolis", "Gibbs")
        )
        hold = integer("num_sweeps_per_beta", num_sweeps_per_beta, 1, MAX_STEPS)
        biases = Biases(bqm, labels)
        betas, beta_range = schedule(biases, beta_schedule_type, beta_range, beta_schedule, num_sweeps, hold)

        prepared = perf_counter_ns()
        up = np.empty((reads, 0), np.bool_)
        if labels:
            with np.errstate(divide="ignore", over="ignore"):
                temperatures = 1 / np.abs(betas)
                model, unit = biases.model(float(temperatures.min(initial=1e300)))
                chain = ReadSchedule(temperatures / unit, len(betas) * hold, rule == "Gibbs", bool(randomize_order))
            up = run_reads(model, chain, reads, start, seed=seed, threads=threads, enough=enough)

        sampled = perf_counter_ns()
        info = {"beta_range": beta_range, "beta_schedule_type": beta_schedule_type, "seed": seed}
        samples = sample_set(bqm, labels, up, info)
        samples.info["timing"] = {
            "preprocessing_ns": prepared - began,
            "sampling_ns": sampled - prepared,
            "postprocessing_ns": perf_counter_ns() - sampled,
        }
        return samples


Neal = SimulatedAnnealingSampler


def default_beta_range(bqm: Any) -> list[float]:
    """The first and last inverse temperature that `SimulatedAnnealingSampler` picks for a model.

    Args:
        bqm: A `dimod.BinaryQuadraticModel`.
    """
    return natural_range(Biases(bqm, ordered_labels(bqm)))


def _extended(start: NDArray[np.bool_], reads: int, generator: str) -> NDArray[np.bool_]:
    if one_of("initial_states_generator", generator, ("none", "tile", "random")) == "random" or len(start) >= reads:
        return start[:reads]
    if generator == "none" or not len(start):
        raise InputError(
            f"there are {len(start)} initial_states for {reads} reads, and initial_states_generator={generator!r} "
            "cannot make up the rest"
        )
    return start[np.arange(reads) % len(start)]


def _says_stop(interrupt_function: Callable[[], object]) -> bool:
    try:
        return bool(interrupt_function())
    except Exception as error:
        # dwave-samplers takes an exception for "stop" too, and scripts may rely on keeping their reads.
        warnings.warn(f"sampling stopped because interrupt_function raised {error!r}", stacklevel=4)
        return True
