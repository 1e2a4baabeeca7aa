"""The k best distinct states, from the good states that a search has found.

Every state can walk down to a local minimum. So if the local minima below some energy are known, a best-first search
outward from them meets exactly the states below that energy.
"""

import heapq
import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lehr.binary.excitations import NO_MOVE, Excitations
from lehr.binary.freezing import find_freezing
from lehr.binary.layouts import choose_layout
from lehr.binary.model import SpinModel
from lehr.numerics.acceptance import variates
from lehr.run.budget import now
from lehr.run.interrupt import is_stopping

# Long runs of a small model all end in its lowest minimum. Quenches of these lengths find the next ones.
_QUENCHES = (0, 0, 1, 2, 4, 8, 16, 32, 64) * 2
_QUENCH_SECONDS = 0.01
# The list goes on growing for this long even after Ctrl-C or the time limit.
_GRACE_SECONDS = 0.025


def best_distinct(
    model: SpinModel, found: Iterable[NDArray[np.bool_]], count: int, generator: np.random.Generator, *, mirrored: bool
) -> NDArray[np.bool_]:
    """Up to `count` states, a row each, from the lowest energy up. If `mirrored`, opposite states count once."""

    def key(state: NDArray[np.bool_]) -> bytes:
        return np.packbits(state ^ state[:1] if mirrored else state).tobytes()

    patience = now() + _GRACE_SECONDS
    moves, serials = Excitations(model), itertools.count()
    seeds = {
        key(state): state for state in moves.renumbered.shrink(np.array([*found, *_other_minima(model, generator)]))
    }
    # An entry is an energy, a serial number for ties, and a state with its energy and the move to make in it. Each
    # state has only its cheapest untried move on the frontier.
    energies = map(moves.renumbered.model.energy, seeds.values())
    frontier = [
        (energy, next(serials), state, energy, NO_MOVE) for energy, state in zip(energies, seeds.values(), strict=True)
    ]
    heapq.heapify(frontier)

    def offer_next(state: NDArray[np.bool_], energy: int, after: int) -> None:
        move, cost = moves.next_cheapest(state, after)
        if move != NO_MOVE:
            heapq.heappush(frontier, (energy + cost, next(serials), state, energy, move))

    chosen: dict[bytes, tuple[int, NDArray[np.bool_]]] = {}
    while frontier and len(chosen) < count and not (chosen and is_stopping() and now() > patience):
        energy, _, state, origin_energy, move = heapq.heappop(frontier)
        if move != NO_MOVE:
            offer_next(state, origin_energy, move)
            state = moves.apply(state, move)
        if key(state) not in chosen:
            chosen[key(state)] = energy, state
            offer_next(state, energy, NO_MOVE)
    return moves.renumbered.expand(
        np.array([state for _, state in sorted(chosen.values(), key=lambda entry: entry[0])])
    )


def listing_seconds(model: SpinModel, count: int) -> float:
    """A rough time for `best_distinct`, and for scoring its states."""
    terms = 2 * model.size + len(model.weights)
    return count and 2e-7 * terms + count * (8e-5 + 1e-8 * terms)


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
