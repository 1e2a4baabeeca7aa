"""An RBM's features, likelihood and block Gibbs sampling. A layer's state is a list of the units that are on.

Weights lie in tiles of 64 columns, once for each direction. A field is then a sum of whole rows of a tile, which is
held in registers, and all replicas take their turn on a tile while it is in the cache.
"""

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.bits import Signs
from lehr.boltzmann.exact import ENUMERATED, SUMMED
from lehr.boltzmann.inference import exact_log_partition, is_enumerable
from lehr.boltzmann.network import UnitGroups
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vectors import aligned_zeros, load, lowest_bit, store, to_bits
from lehr.numerics.variates import fill_logistic, new_words
from lehr.run.workers import Workers

TILE = 64
_ONE = np.uint64(1)
_JOB_CELLS = 2**17


class RbmLayer(NamedTuple):
    """What the other layer does to this one.

    Attributes:
        tiles: The weights, by tile of this layer, unit of the other, and place in the tile.
        base_biases: The biases at infinite temperature. The padding's are such that it is never on.
    """

    tiles: NDArray[np.float32]
    biases: NDArray[np.float32]
    base_biases: NDArray[np.float32]


class ActiveUnits(NamedTuple):
    """List r is `units[starts[r] : ends[r]]`."""

    units: NDArray[np.uint32]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]


class RbmChains(NamedTuple):
    """Replicas of an RBM.

    Attributes:
        fields: The hidden units' latest fields, by tile and replica.
        energies: Each replica's energy, less that which the base biases alone would give it.
    """

    visible: ActiveUnits
    hidden: ActiveUnits
    betas: NDArray[np.float32]
    fields: NDArray[np.float32]
    energies: NDArray[np.float64]
    rng_state: NDArray[np.uint64]
    variates: NDArray[np.float32]


def _padded(count: int) -> int:
    return -(-count // TILE) * TILE


def _new_layer(weights: NDArray[Any], biases: NDArray[Any], base_biases: NDArray[Any]) -> RbmLayer:
    """`weights` has a column for each of the layer's units."""
    others, width = _padded(len(weights)), _padded(len(biases))
    layer = RbmLayer(aligned_zeros((width // TILE, others, TILE), np.float32), *np.full((2, width), -1e30, np.float32))
    for tile, first in zip(layer.tiles, range(0, width, TILE), strict=True):
        part = weights[:, first : first + TILE]
        tile[: len(part), : part.shape[1]] = part
    layer.biases[: len(biases)], layer.base_biases[: len(biases)] = biases, base_biases
    return layer


def new_chains(
    down: RbmLayer, up: RbmLayer, count: int, generator: np.random.Generator, on: NDArray[np.bool_] | None
) -> RbmChains:
    """Replicas with these visible states, or drawn from the base biases."""
    visible, hidden = (
        ActiveUnits(np.zeros(count * width, np.uint32), np.arange(count) * width, np.arange(count) * width)
        for width in (len(down.biases), len(up.biases))
    )
    chains = RbmChains(
        visible=visible,
        hidden=hidden,
        betas=np.full(count, on is not None, np.float32),
        fields=aligned_zeros((len(up.tiles), count, TILE), np.float32),
        energies=np.zeros(count),
        rng_state=new_words(generator),
        variates=aligned_zeros((count * TILE,), np.float32),
    )
    if on is not None:
        visible.units.reshape(count, -1)[:, : on.shape[1]] = np.argsort(~on, axis=1, kind="stable")
        visible.ends[:] += on.sum(axis=1)
    _start(down, up, chains, on is None)
    return chains


def as_bits(lists: ActiveUnits, size: int) -> NDArray[np.bool_]:
    units = lists.units.reshape(len(lists.starts), -1)
    rows, places = np.nonzero(np.arange(units.shape[1]) < (lists.ends - lists.starts)[:, None])
    on = np.zeros((len(units), size), bool)
    on[rows, units[rows, places]] = True
    return on


@inline
def add_rows(rows: NDArray[np.float32], lists: ActiveUnits, which: int, total: Any) -> Any:
    for k in range(lists.starts[which], lists.ends[which]):
        total += load(rows, np.int64(lists.units[np.uint64(k)]) * TILE, TILE)
    return total


@inline
def _draw(layer: RbmLayer, given: ActiveUnits, drawn: ActiveUnits, chains: RbmChains, fields: Any) -> None:
    """The hidden layer keeps its `fields`, and the visible one passes `None`."""
    count = len(chains.betas)
    for replica in range(count):
        drawn.ends[replica] = drawn.starts[replica]
    for tile in range(len(layer.tiles)):
        fill_logistic(chains.rng_state, chains.variates, count * TILE)
        for replica in range(count):
            local_fields = add_rows(layer.tiles[tile], given, replica, load(layer.biases, tile * TILE, TILE))
            if fields is not None:
                store(fields, (tile * count + replica) * TILE, local_fields)
            base_biases = load(layer.base_biases, tile * TILE, TILE)
            on = to_bits(
                (local_fields - base_biases) * chains.betas[replica] + base_biases
                > load(chains.variates, replica * TILE, TILE)
            )
            end = drawn.ends[replica]
            while on:
                drawn.units[np.uint64(end)] = tile * TILE + lowest_bit(on)
                on, end = on & (on - _ONE), end + 1
            drawn.ends[replica] = end


@subroutine
def sweep(down: RbmLayer, up: RbmLayer, chains: RbmChains, both: bool, with_energies: bool) -> None:
    """Draw the hidden layer, after the visible one if `both`."""
    visible, hidden = chains.visible, chains.hidden
    if both:
        _draw(down, hidden, visible, chains, None)
    _draw(up, visible, hidden, chains, chains.fields)
    for replica in range(len(chains.betas) * with_energies):
        gain = 0.0
        for k in range(visible.starts[replica], visible.ends[replica]):
            i = visible.units[np.uint64(k)]
            gain += down.biases[i] - down.base_biases[i]
        for k in range(hidden.starts[replica], hidden.ends[replica]):
            j = np.uint64(hidden.units[np.uint64(k)])
            gain += chains.fields[j // np.uint64(TILE), replica, j % np.uint64(TILE)] - up.base_biases[j]
        chains.energies[replica] = -gain


@kernel
def _start(down: RbmLayer, up: RbmLayer, chains: RbmChains, both: bool) -> None:
    sweep(down, up, chains, both, True)


@kernel
def _anneal(
    down: RbmLayer, up: RbmLayer, chains: RbmChains, betas: NDArray[np.float64], log_weights: NDArray[np.float64]
) -> None:
    for step in range(1, len(betas)):
        for replica in range(len(log_weights)):
            log_weights[replica] -= (betas[step] - betas[step - 1]) * chains.energies[replica]
            chains.betas[replica] = betas[step]
        sweep(down, up, chains, True, True)


@kernel
def _fill_fields(layer: RbmLayer, given: ActiveUnits, fields: NDArray[np.float32]) -> None:
    """A row of `fields` for each list."""
    for tile in range(len(layer.tiles)):
        for row in range(len(fields)):
            biases = load(layer.biases, tile * TILE, TILE)
            store(fields[row], tile * TILE, add_rows(layer.tiles[tile], given, row, biases))


def lists_of(patterns: Any) -> ActiveUnits:
    """From a CSR array that stores only the units that are on."""
    bounds = patterns.indptr.astype(np.int64)
    return ActiveUnits(patterns.indices.astype(np.uint32), bounds[:-1], bounds[1:])


def sweep_seconds(n_visible: int, n_hidden: int) -> float:
    """The rough time that one replica's sweep takes."""
    return 2e-7 + 2e-9 * (n_visible + n_hidden) + 1.5e-11 * n_visible * n_hidden


def sum_softplus(fields: NDArray[np.float32]) -> NDArray[np.float64]:
    """Σ log(1 + exp(field)) along each row, in functions that NumPy has vector code for."""
    return (np.maximum(fields, 0) + np.log(1 + np.exp(-np.abs(fields)))).sum(axis=1, dtype=float)  # type: ignore[no-any-return]


@dataclass(eq=False)
class RbmModel:
    """Visible bits v and hidden bits h have the weight exp(hᵀWv + aᵀv + bᵀh). It is an `AisModel`.

    Attributes:
        base_biases: The log odds of each visible unit in the data, from which AIS starts.
        fantasies: Typical visible states, from which reverse AIS starts.
        least_log_z: A lower bound, from the weight near the training patterns.
    """

    weights: NDArray[np.float32]
    visible_biases: NDArray[np.float32]
    hidden_biases: NDArray[np.float32]
    base_biases: NDArray[np.float32]
    fantasies: Signs = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    least_log_z: float = -np.inf

    @functools.cached_property
    def layers(self) -> tuple[RbmLayer, RbmLayer]:
        return self.new_layers()

    def new_layers(self) -> tuple[RbmLayer, RbmLayer]:
        """The visible layer and the hidden one."""
        return (
            _new_layer(self.weights, self.visible_biases, self.base_biases),
            _new_layer(self.weights.T, self.hidden_biases, self._hidden_base_biases),
        )

    @property
    def _hidden_base_biases(self) -> NDArray[np.float32]:
        """The hidden units' mean fields, clipped, so as not to shut out a unit that is seldom on."""
        return np.clip(self.hidden_biases + self.weights @ (1 + np.tanh(self.base_biases / 2)) / 2, -2, 2)  # type: ignore[no-any-return]

    @property
    def sweep_seconds(self) -> float:
        return sweep_seconds(*self.weights.T.shape)

    @property
    def independent_log_z(self) -> float:
        return float(np.logaddexp(0, np.r_[self.base_biases, self._hidden_base_biases].astype(float)).sum())

    def replicas(self, count: int, generator: np.random.Generator, states: Signs | None = None) -> "_RbmReplicas":
        return _RbmReplicas(self, new_chains(*self.layers, count, generator, None if states is None else states > 0))

    def exact_log_z(self, seconds: float, threads: int) -> float | None:
        few, many = sorted(self.weights.shape)
        weights, biases = self.weights, (self.hidden_biases, self.visible_biases)
        if not is_enumerable(few, few + many, seconds):
            return None
        if len(weights) > few:
            weights, biases = weights.T, biases[::-1]
        # As a network of ±1 units, with the smaller layer first.
        weights, own = weights.astype(float) / 4, np.concatenate(biases).astype(float) / 2
        roles = np.repeat(np.array([ENUMERATED, SUMMED], np.int8), (few, many))
        couplings = np.pad(weights, [(0, 0), (few, 0)])
        fields = own + np.r_[weights.sum(axis=1), weights.sum(axis=0)]
        offset = float(weights.sum() + own.sum())
        return exact_log_partition(couplings, fields, UnitGroups.of([]), roles, few, threads) + offset

    def features(self, patterns: Any, threads: int) -> NDArray[np.float32]:
        """The probability that each hidden unit is on."""
        probs = np.zeros((patterns.shape[0], len(self.weights)), np.float32)

        def finish(rows: slice, fields: NDArray[np.float32]) -> None:
            with np.errstate(over="ignore"):
                np.reciprocal(1 + np.exp(-fields), out=probs[rows])

        self._with_fields(patterns, finish, threads)
        return probs

    def log_sums(self, patterns: Any, threads: int) -> NDArray[np.float64]:
        """The log of each pattern's weight, summed over the hidden states."""
        sums: NDArray[np.float64] = patterns @ self.visible_biases.astype(float)

        def finish(rows: slice, fields: NDArray[np.float32]) -> None:
            sums[rows] += sum_softplus(fields)

        self._with_fields(patterns, finish, threads)
        return sums

    def _with_fields(self, patterns: Any, finish: Any, threads: int) -> None:
        (units, starts, ends), up = lists_of(patterns), self.layers[1]
        length = max(_JOB_CELLS // len(up.biases), 1)

        def job(first: int) -> None:
            rows = slice(first, first + length)
            fields = np.zeros((len(starts[rows]), len(up.biases)), np.float32)
            _fill_fields(up, ActiveUnits(units, starts[rows], ends[rows]), fields)
            finish(rows, fields[:, : len(self.weights)])

        with Workers(threads) as workers:
            workers.run(job, range(0, len(starts), length))


class _RbmReplicas:
    def __init__(self, rbm: RbmModel, chains: RbmChains) -> None:
        self._rbm, self._chains = rbm, chains
        self.log_weights, self.step_seconds = np.zeros(len(chains.betas)), len(chains.betas) * rbm.sweep_seconds

    @property
    def states(self) -> Signs:
        return 2 * as_bits(self._chains.visible, len(self._rbm.visible_biases)).view(np.int8) - 1

    def anneal(self, betas: NDArray[np.float64]) -> None:
        _anneal(*self._rbm.layers, self._chains, betas, self.log_weights)
