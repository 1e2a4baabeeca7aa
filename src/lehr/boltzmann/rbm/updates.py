"""The kernel that trains an RBM, on the centred gradient (Melchior, Fischer and Wiskott, 2016).

A batch's patterns and the cold chains form one stack of hidden means, with opposite signs. The gradient of a visible
unit's weights is the sum of the stack's rows in which that unit is on, so it is as sparse a sum as a field is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.adam import BIAS_HASTE, Pace, adapt, pace_at
from lehr.boltzmann.rbm.sweeps import TILE, Chains, Layer, Lists, add_rows, sweep
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes, rough_tanh
from lehr.jit.vectors import load, splat, store, transposed
from lehr.numerics.tempering import Ladder, exchange
from lehr.numerics.variates import fill_uniform

# So many visible units are updated together, and copied to the other direction's tiles in squares.
BLOCK = 8
_CENTRE_RATE = 0.05


class Moving(NamedTuple):
    """For one layer: the units' usual values, room for the biases' slopes, and Adam's averages of those."""

    centres: NDArray[np.float32]
    slopes: NDArray[np.float32]
    averages: NDArray[np.float32]


class Trainer(NamedTuple):
    """All that the kernel changes.

    Attributes:
        averages: Adam's, for each tile and block of weights.
        cold: The replicas at the model's own temperature.
        columns: For each visible unit, the rows of the stack in which it is on.
    """

    down: Layer
    up: Layer
    visible: Moving
    hidden: Moving
    averages: NDArray[np.float32]
    chains: Chains
    cold: NDArray[np.int64]
    uniforms: NDArray[np.float64]
    columns: Lists
    stack: NDArray[np.float32]
    block: NDArray[np.float32]


@inline
def _exchange_all(trainer: Trainer, ladders: Ladder) -> None:
    chains, rungs = trainer.chains, len(ladders.betas)
    for k in range(len(ladders.replicas)):
        own = Ladder(
            ladders.betas,
            ladders.replicas[k],
            ladders.refusals[k],
            ladders.fresh[k],
            ladders.heated[k],
            ladders.counts[k],
        )
        fill_uniform(chains.words, trainer.uniforms, rungs)
        exchange(own, chains.energies[k * rungs :], trainer.uniforms)
        for rung in range(rungs):
            chains.betas[k * rungs + own.replicas[rung]] = own.betas[rung]
        trainer.cold[k] = k * rungs + own.replicas[-1]


@inline
def _list_columns(trainer: Trainer, patterns: Lists, batch: NDArray[np.intp]) -> None:
    """By a counting sort, which also gives the visible biases' slopes."""
    columns, slopes, cold = trainer.columns, trainer.visible.slopes, len(trainer.cold)
    for i in range(len(slopes)):
        columns.ends[i], slopes[i] = 0, 0
    for placing in range(2):
        for row in range(len(batch) + cold):
            lists = patterns if row < len(batch) else trainer.chains.visible
            which = batch[row] if row < len(batch) else trainer.cold[row - len(batch)]
            share = np.float32(1 / len(batch) if row < len(batch) else -1 / cold)
            for k in range(lists.starts[which], lists.ends[which]):
                unit = lists.units[np.uint64(k)]
                if placing:
                    columns.units[np.uint64(columns.ends[unit])] = row
                else:
                    slopes[unit] += share
                columns.ends[unit] += 1
        end = 0
        for i in range(len(slopes) * (1 - placing)):
            columns.starts[i], columns.ends[i], end = end, end, end + columns.ends[i]


@inline
def _stack_means(trainer: Trainer, patterns: Lists, batch: NDArray[np.intp], tile: int) -> Any:
    """Returns the sum of the rows, which is the slope of the tile's hidden biases."""
    place, stack, cold = tile * TILE, trainer.stack, len(trainer.cold)
    centres, total = load(trainer.hidden.centres, place, TILE), splat(0, trainer.stack, TILE)
    for row in range(len(batch)):
        store(
            stack,
            row * TILE,
            add_rows(trainer.up.tiles[tile], patterns, batch[row], load(trainer.up.biases, place, TILE)),
        )
    for k in range(cold):
        store(stack, (len(batch) + k) * TILE, load(trainer.chains.fields[tile], trainer.cold[k] * TILE, TILE))
    for row in range(len(batch) + cold):
        share = 1 / len(batch) if row < len(batch) else -1 / cold
        distances = (rough_tanh(load(stack, row * TILE, TILE) * 0.5) * 0.5 + 0.5 - centres) * share
        store(stack, row * TILE, distances)
        total += distances
        if row == len(batch) - 1:
            store(trainer.hidden.centres, place, centres + total * _CENTRE_RATE)
    return total


@inline
def _update_tile(trainer: Trainer, tile: int, total: Any, pace: Pace) -> None:
    down, up, block, place = trainer.down, trainer.up, trainer.block, tile * TILE
    weights, size = up.tiles[tile], BLOCK * TILE
    for first in range(0, trainer.averages.shape[1] * BLOCK, BLOCK):
        for k in range(BLOCK):
            store(
                block,
                k * TILE,
                add_rows(trainer.stack, trainer.columns, first + k, total * -trainer.visible.centres[first + k]),
            )
        adapt(weights, first * TILE, block, trainer.averages[tile, first // BLOCK], size, pace)
        # The biases take up what the new weights would add at the centres.
        hidden_biases = load(up.biases, place, TILE)
        for k in range(BLOCK):
            changes = load(block, k * TILE, TILE)
            hidden_biases -= changes * trainer.visible.centres[first + k]
            down.biases[first + k] -= add_lanes(changes * load(trainer.hidden.centres, place, TILE))
        store(up.biases, place, hidden_biases)
        target = (first // TILE * down.tiles.shape[1] + place) * TILE + first % TILE
        for column in range(0, TILE, BLOCK):
            transposed(weights, first * TILE + column, down.tiles, target + column * TILE, TILE)


@kernel
def train(
    trainer: Trainer,
    ladders: Ladder | None,
    patterns: Lists,
    batches: NDArray[np.intp],
    rates: NDArray[np.float64],
    decay: float,
    sweeps: int,
    updates: int,
) -> None:
    for step in range(len(batches)):
        for _ in range(sweeps):
            if ladders is not None:
                _exchange_all(trainer, ladders)
            sweep(trainer.down, trainer.up, trainer.chains, True, ladders is not None)
        _list_columns(trainer, patterns, batches[step])
        pace = pace_at(rates[step], decay, updates + step)
        for tile in range(len(trainer.up.tiles)):
            total = _stack_means(trainer, patterns, batches[step], tile)
            store(trainer.hidden.slopes, tile * TILE, total)
            _update_tile(trainer, tile, total, pace)
        pace = pace_at(rates[step] * BIAS_HASTE, 0.0, updates + step)
        for layer, moving in ((trainer.down, trainer.visible), (trainer.up, trainer.hidden)):
            adapt(layer.biases, 0, moving.slopes, moving.averages, len(moving.slopes), pace)
