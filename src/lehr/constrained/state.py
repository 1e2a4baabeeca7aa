"""One run's state, and its records of the best states that it has met."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.scalars import copy_range, maximum

# `gain_temperature` is that of the last gain, `broken` counts rows, `flips` the moves that changed the energy, and
# `noted` the flips since the best state was last saved. `quota` is how many more may join the k best in this sweep.
COUNTERS = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "nearest", "gain_temperature", "cutoff")]
    + [(name, np.int64) for name in ("broken", "noted", "flips", "tried", "quota")]
    + [("word", np.uint64)]
)


class ConstrainedState(NamedTuple):
    """One run's state.

    Attributes:
        fields: What turning each variable on adds to the objective.
        chosen, holders: The variable that is on in each group, and one that is on in each slot, or −1.
        best: The best feasible state, or until there is one the nearest to being so.
        others, energies: The best distinct feasible states, if wanted. One must be below `cutoff` to join them.
        activity: The flips and the sweeps made on each rung.
    """

    bits: NDArray[np.int8]
    fields: NDArray[np.float64]
    rows: NDArray[np.void]
    chosen: NDArray[np.int32]
    holders: NDArray[np.int32]
    best: NDArray[np.int8]
    others: NDArray[np.int8]
    energies: NDArray[np.float64]
    journal: NDArray[np.uint32]
    move: NDArray[np.int64]
    activity: NDArray[np.float64]
    counters: Any


def best_found(state: ConstrainedState) -> NDArray[np.int8]:
    return np.vstack([state.best, state.others[state.energies < np.inf]])


@inline
def add_to_best_k(state: ConstrainedState) -> None:
    energy, worst = state.counters["energy"], 0
    for k in range(len(state.energies)):
        # The running total of fractions is not quite the same on each visit to a state.
        same = abs(state.energies[k] - energy) <= 1e-6 * abs(energy) + 1e-6 * abs(state.counters["best"])
        for i in range(len(state.bits) * same):
            same &= state.others[k, i] == state.bits[i]
        if same:
            return
        worst = k if state.energies[k] > state.energies[worst] else worst
    state.counters["quota"] -= 1
    copy_range(state.bits, state.others[worst], 0, len(state.bits))
    state.energies[worst] = state.counters["cutoff"] = energy
    for other in state.energies:
        state.counters["cutoff"] = maximum(state.counters["cutoff"], other)


@inline
def save_best(state: ConstrainedState) -> None:
    """Copying only what changed keeps a long run of improvements from costing the square of the size."""
    if state.counters["noted"] > len(state.journal):
        copy_range(state.bits, state.best, 0, len(state.bits))
    else:
        for k in range(state.counters["noted"]):
            state.best[state.journal[k]] = state.bits[state.journal[k]]
    state.counters["noted"] = 0
