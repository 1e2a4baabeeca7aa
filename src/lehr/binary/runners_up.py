"""The k best distinct states, from the good states that a search has found.

Every state can walk down to a local minimum by single flips. So if the local minima below some energy are known, a
best-first search outward from them meets exactly the states below that energy.
"""

import heapq
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lehr.binary.freezing import find_freezing
from lehr.binary.layouts import choose_layout
from lehr.binary.model import SpinModel
from lehr.run.acceptance import variates

# Long runs of a small model all end in its lowest minimum. Quenches of these lengths find the next ones.
_QUENCHES = (0, 0, 1, 2, 4, 8, 16, 32, 64) * 2
_QUENCH_SECONDS = 0.01


def best_distinct(
    model: SpinModel, found: Iterable[NDArray[np.bool_]], count: int, generator: np.random.Generator, *, mirrored: bool
) -> NDArray[np.bool_]:
    """Up to `count` states, a row each, from the lowest energy up. If `mirrored`, opposite states count once."""

    def key(state: NDArray[np.bool_]) -> bytes:
        return np.packbits(state ^ state[:1] if mirrored else state).tobytes()

    seeds = {key(state): state for state in (*found, *_other_minima(model, generator))}
    # An entry is an energy, a serial number for ties, and a state with a variable to flip in it, or -1.
    frontier = sorted((model.energy(state), serial, state, -1) for serial, state in enumerate(seeds.values()))[:count]
    serial = len(seeds)
    chosen: dict[bytes, tuple[int, NDArray[np.bool_]]] = {}
    while frontier and len(chosen) < count:
        energy, _, state, flip = heapq.heappop(frontier)
        if flip >= 0:
            state = state.copy()
            state[flip] ^= True
        if key(state) not in chosen:
            chosen[key(state)] = energy, state
            costs = model.flip_costs(state)
            cheapest = np.argpartition(costs, count)[:count] if count < model.size else np.arange(model.size)
            for serial, i in enumerate(cheapest.tolist(), serial + 1):  # noqa: B020
                heapq.heappush(frontier, (energy + int(costs[i]), serial, state, i))
    return np.array([state for _, state in sorted(chosen.values(), key=lambda entry: entry[0])])


def _other_minima(model: SpinModel, generator: np.random.Generator) -> Iterable[NDArray[np.bool_]]:
    if (10 * len(_QUENCHES) + sum(_QUENCHES)) * (1.5e-9 * model.size + 1e-9 * len(model.weights)) > _QUENCH_SECONDS:
        return
    layout = choose_layout(model)
    ladder = find_freezing(layout, generator, 0).ladder
    replicas = layout.replicas(layout.batch_size, generator)
    for sweeps in _QUENCHES:
        replicas.restart()
        replicas.sweep(ladder, variates("metropolis"), 0, sweeps, max(sweeps, 1))
        replicas.descend()
        yield from replicas.states(np.unique(replicas.energies, return_index=True)[1][:16], best=False)
