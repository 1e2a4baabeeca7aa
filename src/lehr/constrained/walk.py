"""The kernel: Metropolis sweeps on the objective plus the penalties."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.moves import flip_cost, make, move_cost, partner, reassignment
from lehr.constrained.penalties import adapt, recount
from lehr.constrained.structure import Layout
from lehr.constrained.walker import Walker
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum, minimum, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import next_word
from lehr.numerics.schedules import rung_at

# A refused flip looks for a partner one time in so many, unless it costs this many temperatures.
_PAIRING, _PAIRING_REACH = 8, 8.0
_RECOUNT = 256
# Copying a state into the runners-up at every gain would cost the square of the size, so each sweep has a quota.
_FEWEST_LISTED, _LISTED_BITS = 4, 2**18


@inline
def _sweep(layout: Layout, walker: Walker, variates: NDArray[np.float32], temperature: float) -> None:
    starts, word = layout.columns.starts, walker.tally["word"]
    # Where only wide rows bear on a flip, a partner can make up for little more than their coupling and the stiffness.
    reach = _PAIRING_REACH * temperature + layout.coupling if len(layout.wide) == len(walker.rows) else math.inf
    for k in layout.wide:
        reach += (walker.rows[k]["stiffness"] + walker.rows[k]["weight"]) * layout.crowding / len(layout.wide)
    for i in range(len(walker.bits)):
        word, at, count = next_word(word), np.uint64(i), 1
        allowance, group = temperature * variate(variates, word), widened(layout.group_of[at])
        if group >= 0:
            if walker.bits[at]:
                continue
            word = next_word(word)
            count = reassignment(layout, walker, group, word)
            word = next_word(word)
        else:
            cost, walker.move[0] = flip_cost(layout.columns, walker, at), i
            if cost > allowance:
                unlucky = (word >> np.uint64(40)) % np.uint64(_PAIRING) > 0
                if (cost > reach) | unlucky | (starts[at] == starts[at + np.uint64(1)]):
                    continue
                word = next_word(word)
                walker.move[1], count = partner(layout, walker, i, word), 2
                word = next_word(word)
                if walker.move[1] < 0:
                    continue
        if count == 1 or move_cost(layout, walker, count) <= allowance:
            make(layout, walker, count)
    walker.tally["word"] = word
    walker.tally["tried"] += len(walker.bits)


@kernel
def walk(
    layout: Layout,
    walker: Walker,
    variates: NDArray[np.float32],
    ladder: NDArray[np.float64],
    goal: float,
    first: int,
    last: int,
    total: int,
) -> None:
    """Sweeps `first` up to `last` of `total`, unless a feasible state reaches the goal."""
    rate = minimum(maximum(40 / total, 0.01), 0.3)
    for step in range(first, last):
        if walker.tally["best"] <= goal:
            return
        if walker.tally["tried"] % (_RECOUNT * len(walker.bits)) == 0:
            recount(layout, walker)
        rung, flips, best = rung_at(step, total, len(ladder)), walker.tally["flips"], walker.tally["best"]
        walker.tally["quota"] = _FEWEST_LISTED + _LISTED_BITS // len(walker.bits)
        _sweep(layout, walker, variates, ladder[rung])
        # A quench leaves the penalties as they stand.
        if ladder[rung] > 0:
            adapt(layout, walker, ladder[rung], step / total, rate)
        part = rung * len(walker.activity) // len(ladder)
        walker.activity[part, 0] += walker.tally["flips"] - flips
        walker.activity[part, 1] += 1
        walker.tally["lucky"] = ladder[rung] if walker.tally["best"] < best else walker.tally["lucky"]
