"""Independent runs of a given Markov chain, each reported as it ends: no descent, and no memory of better states.

Variables are visited in the model's order, or at random. Every kernel makes the same chain, so the choice among them
is one of speed alone. It is made from sizes and temperatures, so a seed gives one result whatever the threads.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.binary.dense import DenseLayout
from lehr.binary.lanes import Graph, LaneLayout, sweep_batches
from lehr.binary.layouts import fills_matrix
from lehr.binary.model import FIELD_LIMITS, SpinModel
from lehr.jit.decorators import inline, kernel
from lehr.jit.vectors import CACHE_LINE, lanes_of, load, lowest_bit, splat, to_bits
from lehr.numerics.exact_acceptance import LONGEST_BLOCK, ExactCooling, begin_exact_sweep, claim_thresholds
from lehr.numerics.random import next_word, stream
from lehr.run.interrupt import Interrupt
from lehr.run.workers import Workers

# Reads go to a thread in groups of about this much work, and a kernel returns about this often.
_GROUP_SECONDS = 0.004
_CHUNK_SECONDS = 0.01
_MOST_SPINS_IN_GROUP = 2**20
_PROBED_RUNGS = 16
# Below this many variables, one read is over before another kernel could be chosen and set up.
_TINY = 32

Chunks = Iterable[ExactCooling]

_ONE = np.uint64(1)
_FRACTION_SHIFT = np.uint64(11)


class ReadSchedule(NamedTuple):
    """What each read goes through: `sweeps` sweeps, spread evenly over temperatures in the model's units."""

    ladder: NDArray[np.float64]
    sweeps: int
    heat_bath: bool
    at_random: bool


class Sweeper(Protocol):
    """One kernel, which takes `batch_size` reads at a time."""

    model: SpinModel
    batch_size: int
    field_type: type[np.signedinteger[Any]]

    def sweep_seconds(self, flip_share: float) -> float:
        """A rough time for one sweep of a batch, if this share of the visits ends in a flip."""

    def lay_out(self) -> Any:
        """The model as the kernel wants it. Only the sweeper that is chosen pays for this."""

    def run(self, layout: Any, up: NDArray[np.bool_], chunks: Chunks, generator: np.random.Generator) -> None:
        """Take the states, a row each, through all the chunks, in place."""


def run_reads(
    model: SpinModel,
    chain: ReadSchedule,
    reads: int,
    start: NDArray[np.bool_],
    *,
    seed: int,
    threads: int,
    enough: Callable[[], bool] | None = None,
) -> NDArray[np.bool_]:
    """The last state of each read, a row each. Ctrl-C raises `KeyboardInterrupt`.

    Args:
        start: Where the first reads begin. The others begin at random.
        enough: Called on this thread once for each finished read. A true result makes that read the last.
    """
    with Interrupt() as interrupt, Workers(threads) as workers:
        sweeper, flip_share = choose_sweeper(model, chain, reads)
        batch_seconds = max(chain.sweeps, 1) * sweeper.sweep_seconds(flip_share)
        batches = min(int(_GROUP_SECONDS / batch_seconds), _MOST_SPINS_IN_GROUP // sweeper.batch_size // model.size)
        group = sweeper.batch_size * max(batches, 1)
        layout, up = sweeper.lay_out(), np.zeros((reads, model.size), np.bool_)

        def run_group(first: int) -> None:
            if interrupt.requested:
                return
            generator, states = stream(seed, first), up[first : first + group]
            random_words = generator.bit_generator.random_raw(-(-states.size // 64))
            states.ravel()[:] = np.unpackbits(random_words.view(np.uint8), count=states.size).view(np.bool_)
            states[: max(len(start) - first, 0)] = start[first : first + group]
            words = generator.bit_generator.random_raw(-(-len(states) // sweeper.batch_size))
            sweeper.run(layout, states, _chunks(sweeper, chain, words, interrupt), generator)

        wave = reads if enough is None else group * threads
        for first in range(0, reads, wave):
            last = min(first + wave, reads)
            workers.run(run_group, range(first, last, group))
            if interrupt.requested:
                raise KeyboardInterrupt
            if enough is not None:
                for read in range(first, last):
                    if enough():
                        return up[: read + 1]
    return up


def _chunks(
    sweeper: Sweeper, chain: ReadSchedule, words: NDArray[np.uint64], interrupt: Interrupt
) -> Iterator[ExactCooling]:
    """The chain in pieces that are short even if every visit flips. Where it is cut does not change the outcome."""
    length = max(1, int(_CHUNK_SECONDS / (len(words) * sweeper.sweep_seconds(1))))
    # Each sweep starts a new block, so a sweep's draws are spread evenly over as few blocks as will hold them.
    grain = max(16, CACHE_LINE // np.dtype(sweeper.field_type).itemsize)
    draws = sweeper.model.size * sweeper.batch_size
    block = -(-draws // (grain * -(-draws // LONGEST_BLOCK))) * grain
    thresholds, cursor = np.zeros(block, sweeper.field_type), np.zeros(2, np.int64)
    limit = float(FIELD_LIMITS[sweeper.field_type])
    for first in range(0, chain.sweeps, length):
        if interrupt.requested:
            return
        last = min(first + length, chain.sweeps)
        yield ExactCooling(chain.ladder, chain.heat_bath, first, last, chain.sweeps, words, thresholds, limit, cursor)


def choose_sweeper(model: SpinModel, chain: ReadSchedule, reads: int) -> tuple[Sweeper, float]:
    """The kernel that should finish first, and the share of visits that are expected to flip."""
    if reads == 1 and model.size < _TINY:
        return SingleSweeper(model, chain.at_random), 1
    flip_share = _flip_share(model, chain)
    if chain.at_random:
        return SingleSweeper(model, at_random=True), flip_share
    sweepers: list[Sweeper] = [SingleSweeper(model, at_random=False), LaneSweeper(model, reads)]
    if fills_matrix(model):
        sweepers.append(DenseSweeper(model, reads))
    return min(sweepers, key=lambda one: -(-reads // one.batch_size) * one.sweep_seconds(flip_share)), flip_share


def _flip_share(model: SpinModel, chain: ReadSchedule) -> float:
    """A guess, from how a spin glass with the same typical field behaves. Computing the fields counts as flips."""
    if chain.sweeps <= 2:
        return 1
    degree = max(2 * len(model.weights) / model.size, 1)
    field = (float(model.strengths.sum()) / degree**0.5 + float(np.abs(model.fields).sum())) / model.size
    stride = -(-len(chain.ladder) // _PROBED_RUNGS)
    heats = [min(rung / (field or 1), 1e3) ** 2 for rung in chain.ladder[stride // 2 :: stride].tolist()]
    return float(sum(heat / (heat + 2) for heat in heats)) / len(heats) / (1 + chain.heat_bath) + 2 / chain.sweeps


class LaneSweeper:
    """For many reads of a sparse model."""

    def __init__(self, model: SpinModel, reads: int) -> None:
        self.model = model
        # Idle lanes would still draw random numbers.
        self.field_type = np.promote_types(model.field_type, np.int32 if reads <= 16 else np.int8).type
        self.batch_size = CACHE_LINE // np.dtype(self.field_type).itemsize

    def lay_out(self) -> LaneLayout:
        return LaneLayout(self.model, CACHE_LINE, in_order=True, field_type=self.field_type)

    def sweep_seconds(self, flip_share: float) -> float:
        return LaneLayout.estimate(self.model) - 9e-8 + 1.2e-10 * self.batch_size * self.model.size

    def run(self, layout: LaneLayout, up: NDArray[np.bool_], chunks: Chunks, generator: np.random.Generator) -> None:
        spins = np.zeros((-(-len(up) // self.batch_size), self.model.size), f"uint{self.batch_size}")
        energies = np.zeros((2, self.batch_size), np.int64)
        _pack(up, layout.places, self.batch_size, spins)
        for chunk in chunks:
            sweep_batches(layout.graph, spins, energies, chunk)
        _unpack(spins, layout.places, self.batch_size, up)


class SingleSweeper:
    """For a few reads of a sparse model, and for visits in random order. It keeps one replica's fields up to date.

    Lanes visit every variable in all replicas at once and sum its field afresh. That is wasted on a few cold replicas,
    and it cannot give each replica a random order of its own.
    """

    batch_size = 1

    def __init__(self, model: SpinModel, at_random: bool) -> None:
        self.model, self.at_random = model, at_random
        self.field_type = np.promote_types(model.field_type, np.int32).type

    def lay_out(self) -> LaneLayout:
        return LaneLayout(self.model, in_order=True, field_type=self.field_type)

    def sweep_seconds(self, flip_share: float) -> float:
        visits = self.model.size * (2e-9 if self.at_random else 3e-10)
        return 1e-8 + visits + flip_share * (8e-9 * self.model.size + 8e-10 * len(self.model.weights))

    def run(self, layout: LaneLayout, up: NDArray[np.bool_], chunks: Chunks, generator: np.random.Generator) -> None:
        spins, fields = np.zeros((2, len(up), -(-self.model.size // 16) * 16), self.field_type)
        spins[:, layout.places] = 2 * up.view(np.int8) - 1
        _measure_fields(layout.graph, spins, fields)
        for chunk in chunks:
            _sweep_singly(layout.graph, spins, fields, chunk, self.at_random)
        np.greater(spins.take(layout.places, axis=1), 0, out=up)


class DenseSweeper:
    """For a dense model."""

    def __init__(self, model: SpinModel, reads: int) -> None:
        self.model, self.field_type = model, model.field_type
        self.batch_size = min(reads, DenseLayout.batch_size)

    def lay_out(self) -> DenseLayout:
        return DenseLayout(self.model)

    def sweep_seconds(self, flip_share: float) -> float:
        return self.batch_size * DenseLayout.estimate(self.model, flip_share)

    def run(self, layout: DenseLayout, up: NDArray[np.bool_], chunks: Chunks, generator: np.random.Generator) -> None:
        replicas = layout.replicas(len(up), generator)
        replicas.restart(up)
        for chunk in chunks:
            replicas.sweep_exactly(chunk)
        up[:] = replicas.states(np.arange(len(up)), best=False)


@kernel
def _pack(up: NDArray[np.bool_], places: NDArray[np.uint32], lanes: int, spins: NDArray[Any]) -> None:
    for read in range(len(up)):
        words, lane = spins[read // lanes], np.uint64(read % lanes)
        for i in range(len(places)):
            words[places[i]] |= np.uint64(up[read, i]) << lane


@kernel
def _unpack(spins: NDArray[Any], places: NDArray[np.uint32], lanes: int, up: NDArray[np.bool_]) -> None:
    for read in range(len(up)):
        words, lane = spins[read // lanes], np.uint64(read % lanes)
        for i in range(len(places)):
            up[read, i] = (np.uint64(words[places[i]]) >> lane) & np.uint64(1)


@kernel
def _measure_fields(graph: Graph, spins: NDArray[Any], fields: NDArray[Any]) -> None:
    """Spins are ±1, in the type of the fields. Both have a row per replica, in sweep order, padded to whole vectors."""
    for run in range(len(spins)):
        for i in range(len(graph.bases)):
            field = graph.bases[i]
            for k in range(graph.starts[i], graph.starts[i + 1]):
                field += graph.rises[k] * (spins[run, graph.neighbours[k]] > 0)
            fields[run, i] = field


@kernel
def _sweep_singly(
    graph: Graph, spins: NDArray[Any], fields: NDArray[Any], cooling: ExactCooling, at_random: bool
) -> None:
    """Sweep each replica with its own random word. `at_random` makes a sweep as many independent picks as variables."""
    size = len(graph.bases)
    lanes = lanes_of(fields)
    for run in range(len(spins)):
        own_spins, own_fields, word = spins[run], fields[run], cooling.word[run]
        for step in range(cooling.first, cooling.last):
            word = begin_exact_sweep(cooling, step, word)
            for start in range(0, size, lanes):
                word = next_word(word)
                place, count = claim_thresholds(cooling, word, lanes), min(lanes, size - start)
                if at_random:
                    for k in range(place, place + count):
                        word = next_word(word)
                        i = np.uint64(np.int64(np.int64(word >> _FRACTION_SHIFT) * (size * 2.0**-53)))
                        _offer(graph, own_spins, own_fields, i, cooling.thresholds[np.uint64(k)])
                    continue
                gains = load(own_spins, start, lanes) * load(own_fields, start, lanes)
                ready = to_bits(splat(0, gains, lanes) - gains <= load(cooling.thresholds, place, lanes))
                if ready:
                    for k in range(lowest_bit(ready), count):
                        threshold = cooling.thresholds[np.uint64(place + k)]
                        _offer(graph, own_spins, own_fields, np.uint64(start + k), threshold)
        cooling.word[run] = word


@inline
def _offer(graph: Graph, spins: NDArray[Any], fields: NDArray[Any], i: np.uint64, threshold: int) -> None:
    flipped = -spins[i]
    if flipped * fields[i] <= threshold:
        spins[i] = flipped
        k, end = np.uint64(graph.starts[i]), np.uint64(graph.starts[i + _ONE])
        # The lists have even lengths.
        while k < end:
            fields[graph.neighbours[k]] += flipped * graph.rises[k]
            fields[graph.neighbours[k + _ONE]] += flipped * graph.rises[k + _ONE]
            k += _ONE + _ONE
