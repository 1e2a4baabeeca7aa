"""The simulated annealer of dwave-samplers and neal: the same parameters and Markov chain, on Lehr's kernels."""

import functools
import math
import secrets
import warnings
from collections.abc import Callable, Hashable, Sequence
from time import perf_counter_ns
from typing import Any

import dimod
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.binary.coefficients import sums_exactly
from lehr.binary.encoding import integer_model
from lehr.binary.model import SpinModel, coupling_strengths
from lehr.binary.problems import LARGEST_TOTAL
from lehr.binary.reads import ReadSchedule, run_reads
from lehr.dimod.samples import given_states, integer, keywords, ordered_labels, sample_set
from lehr.jit.decorators import kernel
from lehr.run.budget import MAX_STEPS, MAX_THREADS, usable_cores

_SEED_BITS = 31

_SCHEDULE_TYPES = ("linear", "geometric", "custom")
_USUAL_SWEEPS = 1000
_LAST_EXCITATIONS = 0.01

# Rounding may move a bias by half this share of the lowest temperature, or of the smallest bias if that is more.
_RESOLUTION = 2.0**-13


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
        self.parameters = {name: [] for name in sorted(keywords(SimulatedAnnealingSampler.sample))}
        self.parameters["beta_schedule_type"] = ["beta_schedule_options"]
        self.properties = {"beta_schedule_options": _SCHEDULE_TYPES}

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
        biases = _Biases(bqm, labels)
        betas, beta_range = _schedule(biases, beta_schedule_type, beta_range, beta_schedule, num_sweeps, hold)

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
    return _natural_range(_Biases(bqm, ordered_labels(bqm)))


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


class _Biases:
    """A dimod model's biases over spins, with couplings listed under their lower variable as in a `SpinModel`.

    Going through `lehr.Ising` would be shorter, but building its sparse matrix takes longer than a small anneal.

    Attributes:
        values: The couplings and then the fields.
        sizes: Their absolute values.
        smallest: The least size that is not zero; infinite if there is none.
    """

    def __init__(self, bqm: Any, labels: Sequence[Hashable]) -> None:
        spins = bqm if bqm.vartype is dimod.SPIN else bqm.change_vartype(dimod.SPIN, inplace=False)
        fields, (heads, tails, weights), _ = spins.to_numpy_vectors(None if isinstance(labels, range) else labels)
        self.starts = np.zeros(len(fields) + 1, np.int64)
        self.rows, self.columns = np.empty((2, len(weights)), np.int32)
        self.values = np.empty(len(weights) + len(fields))
        self.values[len(weights) :] = fields
        pairs = np.asarray(heads, np.int32), np.asarray(tails, np.int32), np.asarray(weights, np.float64)
        _sort_by_row(*pairs, self.starts, self.rows, self.columns, self.values)
        self.sizes = np.abs(self.values)
        self.smallest, total, self._whole_quarters = _survey(self.sizes)
        if not total + abs(float(bqm.offset)) < LARGEST_TOTAL:
            raise InputError(f"the model's biases and offset must be finite, and add up to less than {LARGEST_TOTAL:g}")

    def model(self, lowest_temperature: float) -> tuple[SpinModel, float]:
        """An integer model that behaves the same down to this temperature, and the size of its unit."""
        # Whole biases over bits are whole quarters over spins.
        quarters = 4 * self.values
        if self._whole_quarters and sums_exactly(quarters):
            quarters = quarters.astype(np.int64)
        coarsest = 4 * _RESOLUTION * max(lowest_temperature, self.smallest)
        model, unit, _ = integer_model(self.starts, self.columns, quarters, coarsest=coarsest)
        return model, unit / 4


def _natural_range(biases: _Biases) -> list[float]:
    """From where the costliest flip is taken half the time, to where a sweep rarely makes even the cheapest."""
    if biases.smallest == math.inf:
        warnings.warn("every bias of the model is zero, so beta_range is arbitrary: [0.1, 1]", stacklevel=4)
        return [0.1, 1]
    weights, fields = biases.sizes[: len(biases.columns)], biases.sizes[len(biases.columns) :]
    largest_field = float((coupling_strengths(biases.starts, biases.columns, weights) + fields).max())
    # The cheapest flips are taken to be those of the variables that touch a smallest bias.
    weakest, cheap = weights == biases.smallest, fields == biases.smallest
    cheap[biases.columns[weakest]] = True
    cheap[biases.rows[weakest]] = True
    rarity = np.count_nonzero(cheap) / _LAST_EXCITATIONS
    return [math.log(2) / (2 * largest_field), math.log(rarity) / (2 * biases.smallest)]


def _schedule(
    biases: _Biases, kind: Any, beta_range: Any, custom: Any, num_sweeps: Any, hold: int
) -> tuple[NDArray[np.float64], Any]:
    """The betas as dwave-samplers defines them, each to be held for `hold` sweeps, and the `beta_range` to report."""
    if one_of("beta_schedule_type", kind, _SCHEDULE_TYPES) == "custom":
        return _custom(custom, beta_range, num_sweeps, hold), beta_range
    if custom is not None:
        raise InputError(f"beta_schedule needs beta_schedule_type='custom', not {kind!r}")
    sweeps = _USUAL_SWEEPS if num_sweeps is None else integer("num_sweeps", num_sweeps, 0, MAX_STEPS)
    if sweeps % hold:
        raise InputError(f"num_sweeps ({sweeps}) must be a multiple of num_sweeps_per_beta ({hold})")
    if beta_range is None:
        beta_range = _natural_range(biases)
    return _between(*_ends(beta_range), sweeps // hold, kind), beta_range


def _ends(beta_range: Any) -> tuple[float, float]:
    error: type[Exception] = InputError
    try:
        if len(beta_range) == 2 and all(beta >= 0 for beta in beta_range):
            first, last = map(float, beta_range)
            return first, last
    except TypeError:
        error = TypeError
    raise error(f"beta_range must be two numbers that are not negative, not {beta_range!r}")


def _between(first: float, last: float, count: int, kind: str) -> NDArray[np.float64]:
    if count == 1:
        return np.array([last])
    if kind == "geometric" and min(first, last) == 0:
        raise InputError("a geometric schedule cannot have 0 in its beta_range; use beta_schedule_type='linear'")
    progress = np.arange(count) / (count - 1)
    if max(first, last) == math.inf:
        return np.where(progress == 0, first, np.where(progress == 1, last, math.inf))
    if kind == "linear":
        return first + (last - first) * progress
    return np.exp(math.log(first) + (math.log(last) - math.log(first)) * progress)


def _custom(custom: Any, beta_range: Any, num_sweeps: Any, hold: int) -> NDArray[np.float64]:
    try:
        betas = np.asarray(() if custom is None else custom, np.float64)
    except (TypeError, ValueError):
        betas = np.empty(0)
    if betas.ndim != 1 or not len(betas):
        raise InputError("beta_schedule_type='custom' needs a beta_schedule that is a list of one or more numbers")
    if not betas.min() >= 0:
        raise InputError(f"betas must not be negative or NaN, but beta_schedule has {betas.min()}")
    if num_sweeps is not None and num_sweeps != len(betas) * hold:
        raise InputError(f"num_sweeps is {num_sweeps!r}, but beta_schedule makes {len(betas) * hold}; leave it out")
    if beta_range is not None and (beta_range[0], beta_range[-1]) != (betas[0], betas[-1]):
        raise InputError(f"beta_range is {beta_range!r}, but beta_schedule goes from {betas[0]} to {betas[-1]}")
    return betas


@kernel
def _survey(sizes: NDArray[np.float64]) -> tuple[float, float, bool]:
    smallest, total, whole = math.inf, 0.0, True
    for size in sizes:
        smallest = size if 0 < size < smallest else smallest
        total += size
        whole &= 4 * size == np.floor(4 * size)
    return smallest, total, whole


@kernel
def _sort_by_row(
    heads: NDArray[np.int32],
    tails: NDArray[np.int32],
    weights: NDArray[np.float64],
    starts: NDArray[np.int64],
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
) -> None:
    """A counting sort. Each of `starts` first marks its row's end, and moves back as the row fills."""
    for k in range(len(weights)):
        starts[min(heads[k], tails[k])] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for k in range(len(weights) - 1, -1, -1):
        row = min(heads[k], tails[k])
        starts[row] -= 1
        rows[starts[row]], columns[starts[row]], values[starts[row]] = row, max(heads[k], tails[k]), weights[k]
