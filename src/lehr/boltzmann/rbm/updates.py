"""The kernel that trains an RBM, on the centred gradient (Melchior, Fischer and Wiskott, 2016).

A batch's patterns and the cold chains form one stack of hidden means, with opposite signs. The gradient of a visible
unit's weights is the sum of the stack's rows in which that unit is on, so it is as sparse a sum as a field is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.adam import BIAS_RATE_FACTOR, AdamRates, adam_rates, adam_step
from lehr.boltzmann.rbm.model import TILE, ActiveUnits, RbmChains, RbmLayer, add_rows, sweep
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes, rough_tanh
from lehr.jit.vectors import load, splat, store, transposed
from lehr.numerics.tempering import Ladder, exchange
from lehr.numerics.variates import fill_uniform

# So many visible units are updated together, and copied to the other direction's tiles in squares.
BLOCK = 8
_CENTRE_RATE = 0.05


class BiasState(NamedTuple):
    """For one layer: the units' usual values, the biases' gradients, and Adam's averages of those."""

    centres: NDArray[np.float32]
    gradients: NDArray[np.float32]
    averages: NDArray[np.float32]


class RbmState(NamedTuple):
    """All that the kernel changes.

    Attributes:
        averages: Adam's, for each tile and block of weights.
        cold: The replicas at the model's own temperature.
        columns: For each visible unit, the rows of the stack in which it is on.
    """

    down: RbmLayer
    up: RbmLayer
    visible: BiasState
    hidden: BiasState
    averages: NDArray[np.float32]
    chains: RbmChains
    cold: NDArray[np.int64]
    uniforms: NDArray[np.float64]
    columns: ActiveUnits
    stack: NDArray[np.float32]
    block: NDArray[np.float32]


@inline
def _exchange_all(state: RbmState, ladders: Ladder) -> None:
    chains, rungs = state.chains, len(ladders.betas)
    for k in range(len(ladders.replicas)):
        own = Ladder(
            ladders.betas,
            ladders.replicas[k],
            ladders.rejections[k],
            ladders.fresh[k],
            ladders.heated[k],
            ladders.counts[k],
        )
        fill_uniform(chains.rng_state, state.uniforms, rungs)
        exchange(own, chains.energies[k * rungs :], state.uniforms)
        for rung in range(rungs):
            chains.betas[k * rungs + own.replicas[rung]] = own.betas[rung]
        state.cold[k] = k * rungs + own.replicas[-1]


@inline
def _list_columns(state: RbmState, patterns: ActiveUnits, batch: NDArray[np.intp]) -> None:
    """By a counting sort, which also gives the visible biases' gradients."""
    columns, gradients, cold = state.columns, state.visible.gradients, len(state.cold)
    for i in range(len(gradients)):
        columns.ends[i], gradients[i] = 0, 0
    for placing in range(2):
        for row in range(len(batch) + cold):
            lists = patterns if row < len(batch) else state.chains.visible
            which = batch[row] if row < len(batch) else state.cold[row - len(batch)]
            share = np.float32(1 / len(batch) if row < len(batch) else -1 / cold)
            for k in range(lists.starts[which], lists.ends[which]):
                unit = lists.units[np.uint64(k)]
                if placing:
                    columns.units[np.uint64(columns.ends[unit])] = row
                else:
                    gradients[unit] += share
                columns.ends[unit] += 1
        end = 0
        for i in range(len(gradients) * (1 - placing)):
            columns.starts[i], columns.ends[i], end = end, end, end + columns.ends[i]


@inline
def _stack_means(state: RbmState, patterns: ActiveUnits, batch: NDArray[np.intp], tile: int) -> Any:
    """Returns the sum of the rows, which is the gradient of the tile's hidden biases."""
    place, stack, cold = tile * TILE, state.stack, len(state.cold)
    centres, total = load(state.hidden.centres, place, TILE), splat(0, state.stack, TILE)
    for row in range(len(batch)):
        fields = add_rows(state.up.tiles[tile], patterns, batch[row], load(state.up.biases, place, TILE))
        store(stack, row * TILE, fields)
    for k in range(cold):
        store(stack, (len(batch) + k) * TILE, load(state.chains.fields[tile], state.cold[k] * TILE, TILE))
    for row in range(len(batch) + cold):
        share = 1 / len(batch) if row < len(batch) else -1 / cold
        distances = (rough_tanh(load(stack, row * TILE, TILE) * 0.5) * 0.5 + 0.5 - centres) * share
        store(stack, row * TILE, distances)
        total += distances
        if row == len(batch) - 1:
            store(state.hidden.centres, place, centres + total * _CENTRE_RATE)
    return total


@inline
def _update_tile(state: RbmState, tile: int, total: Any, adam: AdamRates) -> None:
    down, up, block, place = state.down, state.up, state.block, tile * TILE
    weights, size = up.tiles[tile], BLOCK * TILE
    for first in range(0, state.averages.shape[1] * BLOCK, BLOCK):
        for k in range(BLOCK):
            centring = total * -state.visible.centres[first + k]
            store(block, k * TILE, add_rows(state.stack, state.columns, first + k, centring))
        adam_step(weights, first * TILE, block, state.averages[tile, first // BLOCK], size, adam)
        # The biases take up what the new weights would add at the centres.
        hidden_biases = load(up.biases, place, TILE)
        for k in range(BLOCK):
            changes = load(block, k * TILE, TILE)
            hidden_biases -= changes * state.visible.centres[first + k]
            down.biases[first + k] -= add_lanes(changes * load(state.hidden.centres, place, TILE))
        store(up.biases, place, hidden_biases)
        target = (first // TILE * down.tiles.shape[1] + place) * TILE + first % TILE
        for column in range(0, TILE, BLOCK):
            transposed(weights, first * TILE + column, down.tiles, target + column * TILE, TILE)


@kernel
def train(
    state: RbmState,
    ladders: Ladder | None,
    patterns: ActiveUnits,
    batches: NDArray[np.intp],
    rates: NDArray[np.float64],
    decay: float,
    sweeps: int,
    updates: int,
) -> None:
    for step in range(len(batches)):
        for _ in range(sweeps):
            if ladders is not None:
                _exchange_all(state, ladders)
            sweep(state.down, state.up, state.chains, True, ladders is not None)
        _list_columns(state, patterns, batches[step])
        adam = adam_rates(rates[step], decay, updates + step)
        for tile in range(len(state.up.tiles)):
            total = _stack_means(state, patterns, batches[step], tile)
            store(state.hidden.gradients, tile * TILE, total)
            _update_tile(state, tile, total, adam)
        adam = adam_rates(rates[step] * BIAS_RATE_FACTOR, 0.0, updates + step)
        for layer, own in ((state.down, state.visible), (state.up, state.hidden)):
            adam_step(layer.biases, 0, own.gradients, own.averages, len(own.gradients), adam)
