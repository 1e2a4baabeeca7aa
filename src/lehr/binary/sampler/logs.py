"""What the Gibbs kernel records as it goes: draws, monitored variables and energies."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.numerics.tempering import Ladder


class GibbsLog(NamedTuple):
    """What to write down after every `every` steps, from the `skipped`-th time on, for as long as there are rows.

    On a ladder, `states` is for the coldest rung and `energies` for the coldest few. Otherwise both are for the first
    few replicas.

    Attributes:
        places: Where the layout keeps the variables to write down.
        states: Indexed by chain, row and variable.
        energies: Indexed by chain or rung, and row.
        down: What stands for a spin that is down. One that is up is 1.
    """

    places: NDArray[np.uint32]
    states: NDArray[np.int8]
    energies: NDArray[np.int64]
    every: int = 1
    skipped: int = 0
    down: int = -1


NO_LOG = GibbsLog(np.zeros(0, np.uint32), np.zeros((0, 0, 0), np.int8), np.zeros((0, 0), np.int64))


@inline
def write_lanes(groups: NDArray[Any], lanes: int, gathered: NDArray[Any], log: GibbsLog, row: int, first: int) -> None:
    """From rows of words with a bit for each replica. `gathered` is scratch for one such row."""
    down = np.int8(log.down)
    for chain in range(len(log.states)):
        group, bit = divmod(first + chain, lanes)
        if chain == 0 or bit == 0:
            spins = groups[group]
            for i in range(len(log.places)):
                gathered[i] = spins[log.places[i]]
        state, mask = log.states[chain, row], np.uint64(1) << np.uint64(bit)
        for i in range(len(state)):
            state[i] = np.int8(1) if gathered[i] & mask else down


@inline
def write_rows(rows: NDArray[np.int8], log: GibbsLog, row: int, first: int) -> None:
    for chain in range(len(log.states)):
        spins, state, down = rows[first + chain], log.states[chain, row], np.int8(log.down)
        for i in range(len(state)):
            state[i] = spins[log.places[i]]
        for i in range(len(state) if down >= 0 else 0):
            state[i] = max(state[i], down)


@inline
def row_to_write(energies: NDArray[np.int64], ladder: Ladder, log: GibbsLog, step: int) -> int:
    """If a row is due, fill in its energies and return it."""
    if not log.energies.size:
        return -1
    times, early = divmod(step + 1, log.every)
    row = times - 1 - log.skipped
    if early or not 0 <= row < log.energies.shape[1]:
        return -1
    for k in range(len(log.energies)):
        log.energies[k, row] = energies[ladder.replicas[k - len(log.energies)] if len(ladder.betas) else k]
    return row
