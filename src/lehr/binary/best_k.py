"""The k best distinct states, from the good states that a search has found.

Every state can walk down to a local minimum. So if the local minima below some energy are known, a best-first search
outward from them meets exactly the states below that energy.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.excitations import Excitations
from lehr.binary.freezing import find_freezing
from lehr.binary.layouts import choose_layout
from lehr.binary.model import SpinModel
from lehr.numerics.acceptance import variates
from lehr.run.budget import now
from lehr.run.interrupt import is_stopping

# The search sets out from at most this many of the states that were found.
MOST_SEEDS = 256

# Long runs of a small model all end in its lowest minimum. Quenches of these lengths find the next ones.
_QUENCHES = (0, 0, 1, 2, 4, 8, 16, 32, 64) * 2
_QUENCH_SECONDS = 0.01
# The list goes on growing for this long even after Ctrl-C or the time limit.
_GRACE_SECONDS = 0.025


Scored = tuple[int, NDArray[np.bool_]]
# Moves out of one state in order of cost, each as the energy that it leads to and the variables that it flips.
Moves = Iterator[tuple[int, slice]]


def best_first(
    seeds: Iterable[Scored],
    expand: Callable[[int, NDArray[np.bool_], int, int], Iterable[Moves]],
    mirrored: bool = False,
) -> Iterator[Scored]:
    """Distinct states in the order in which best-first search meets them. If `mirrored`, opposite states count once.

    Args:
        expand: Given a new state's energy, the state, and the numbers of closed and open ones, returns lists of moves.
            Only the cheapest untried move of each list is on the frontier.
    """
    frontier: list[Any] = []
    serials, closed = itertools.count(), set()

    def push_next(parent: NDArray[np.bool_], moves: Moves) -> None:
        for energy, flipped in itertools.islice(moves, 1):
            heapq.heappush(frontier, (energy, next(serials), parent, flipped, moves))

    for energy, state in seeds:
        push_next(state, iter([(energy, slice(0))]))
    while frontier:
        energy, _, parent, flipped, moves = heapq.heappop(frontier)
        push_next(parent, moves)
        state = parent.copy()
        state[flipped] ^= True
        if (key := _key(state, mirrored)) not in closed:
            closed.add(key)
            yield energy, state
            for moves in expand(energy, state, len(closed), len(frontier)):
                push_next(state, moves)


def best_distinct(
    model: SpinModel, found: Iterable[NDArray[np.bool_]], count: int, generator: np.random.Generator, *, mirrored: bool
) -> NDArray[np.bool_]:
    """Up to `count` states, a row each, from the lowest energy up."""
    deadline = now() + _GRACE_SECONDS
    moves = Excitations(model)
    minima = moves.renumbered.shrink(np.array([*found, *_other_minima(model, generator)]))
    distinct = {_key(state, mirrored): state for state in minima}
    seeds = [(moves.renumbered.model.energy(state), state) for state in distinct.values()]
    chosen = []
    for scored in best_first(seeds, lambda energy, state, *_: [moves.cheapest_first(energy, state)], mirrored):
        chosen.append(scored)
        if len(chosen) == count or (is_stopping() and now() > deadline):
            break
    return moves.renumbered.expand(np.array([state for _, state in sorted(chosen, key=lambda entry: entry[0])]))


def _key(state: NDArray[np.bool_], mirrored: bool) -> bytes:
    return np.packbits(state ^ state[:1] if mirrored else state).tobytes()


def best_k_seconds(model: SpinModel, count: int) -> float:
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
