"""Block Gibbs sampling, a layer at a time. A layer's state is a list of the units that are on.

Weights lie in tiles of 64 columns, once for each direction. A field is then a sum of whole rows of a tile, which is
held in registers, and all replicas take their turn on a tile while it is in the cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.vectors import aligned_zeros, load, lowest_bit, store, to_bits
from lehr.numerics.variates import fill_logistic, new_words

TILE = 64
_ONE = np.uint64(1)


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


def padded(count: int) -> int:
    return -(-count // TILE) * TILE


def new_layer(weights: NDArray[Any], biases: NDArray[Any], base_biases: NDArray[Any]) -> RbmLayer:
    """`weights` has a column for each of the layer's units."""
    others, width = padded(len(weights)), padded(len(biases))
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
    fields, variates = (
        aligned_zeros((len(up.tiles), count, TILE), np.float32),
        aligned_zeros((count * TILE,), np.float32),
    )
    chains = RbmChains(
        visible,
        hidden,
        np.full(count, on is not None, np.float32),
        fields,
        np.zeros(count),
        new_words(generator),
        variates,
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
def anneal(
    down: RbmLayer, up: RbmLayer, chains: RbmChains, betas: NDArray[np.float64], log_weights: NDArray[np.float64]
) -> None:
    for step in range(1, len(betas)):
        for replica in range(len(log_weights)):
            log_weights[replica] -= (betas[step] - betas[step - 1]) * chains.energies[replica]
            chains.betas[replica] = betas[step]
        sweep(down, up, chains, True, True)


@kernel
def fill_fields(layer: RbmLayer, given: ActiveUnits, fields: NDArray[np.float32]) -> None:
    """A row of `fields` for each list."""
    for tile in range(len(layer.tiles)):
        for row in range(len(fields)):
            biases = load(layer.biases, tile * TILE, TILE)
            store(fields[row], tile * TILE, add_rows(layer.tiles[tile], given, row, biases))
