"""One run's state, and its records of the best states that it has met."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.scalars import copy_range, maximum

# `lucky` is the temperature of the last gain, `broken` counts rows, `flips` the moves that changed the energy, and
# `noted` the flips since the best state was last brought up to date. `quota` is how many more states may join
# the runners-up in this sweep.
TALLY = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "nearest", "lucky", "bar")]
    + [(name, np.int64) for name in ("broken", "noted", "flips", "tried", "quota")]
    + [("word", np.uint64)]
)


class Walker(NamedTuple):
    """One run's state.

    Attributes:
        fields: What turning each variable on adds to the objective.
        chosen, holders: The variable that is on in each group, and one that is on in each slot, or −1.
        best: The best feasible state, or until there is one the nearest to being so.
        others, energies: The best distinct feasible states, if they are wanted. One must be below `bar` to join them.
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
    tally: Any


@inline
def enlist(walker: Walker) -> None:
    energy, worst = walker.tally["energy"], 0
    for k in range(len(walker.energies)):
        # The running total of fractions is not quite the same on each visit to a state.
        same = abs(walker.energies[k] - energy) <= 1e-6 * abs(energy) + 1e-6 * abs(walker.tally["best"])
        for i in range(len(walker.bits) * same):
            same &= walker.others[k, i] == walker.bits[i]
        if same:
            return
        worst = k if walker.energies[k] > walker.energies[worst] else worst
    walker.tally["quota"] -= 1
    copy_range(walker.bits, walker.others[worst], 0, len(walker.bits))
    walker.energies[worst] = walker.tally["bar"] = energy
    for other in walker.energies:
        walker.tally["bar"] = maximum(walker.tally["bar"], other)


@inline
def keep(walker: Walker) -> None:
    """Copying only what changed keeps a long run of improvements from costing the square of the size."""
    if walker.tally["noted"] > len(walker.journal):
        copy_range(walker.bits, walker.best, 0, len(walker.bits))
    else:
        for k in range(walker.tally["noted"]):
            walker.best[walker.journal[k]] = walker.bits[walker.journal[k]]
    walker.tally["noted"] = 0
