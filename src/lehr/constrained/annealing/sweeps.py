"""Metropolis sweeps on the objective plus adaptive penalties."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.annealing.chains import try_chain
from lehr.constrained.annealing.moves import flip, flip_cost, move_cost, other_member, partner, reassignment
from lehr.constrained.annealing.penalties import raise_walls, recount, update_penalties
from lehr.constrained.annealing.state import AnnealState, Style, note_state
from lehr.constrained.annealing.structure import AnnealLayout
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum, minimum, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import below, next_word
from lehr.numerics.schedules import rung_at

# A refused flip looks for a partner one time in so many, unless it costs this many temperatures.
_PAIRING, _PAIRING_REACH = 8, 8.0
_RECOUNT = 256
# Copying a state into the k best at every gain would cost the square of the size, so each sweep has a quota.
_FEWEST_LISTED, _LISTED_BITS = 4, 2**18


@inline
def _sweep(layout: AnnealLayout, state: AnnealState, variates: NDArray[np.float32], temperature: float) -> None:
    columns, counters, word = layout.entries.columns, state.counters, state.counters["word"]
    # Where only wide rows bear on a flip, a partner can make up for little more than their coupling and the penalty.
    reach = _PAIRING_REACH * temperature + layout.coupling if len(layout.wide) == len(state.rows) else math.inf
    for k in layout.wide:
        reach += (state.rows[k]["rho"] + state.rows[k]["weight"]) * layout.crowding / len(layout.wide)
    only_groups = len(state.rows) == 0 and len(state.holders) == 1
    for i in range(len(state.bits)):
        word, at, count = next_word(word), np.uint64(i), 1
        threshold, group = temperature * variate(variates, word), widened(layout.group_of[at])
        if group >= 0:
            if state.bits[at]:
                continue
            word = next_word(word)
            new, word = other_member(layout, state, group, word), next_word(word)
            if only_groups and state.fields[new] - state.fields[np.uint32(state.chosen[group])] > threshold:
                continue
            count = reassignment(layout, state, new, below(word, 1000) < 1000 * layout.exchanging)
        else:
            cost, state.move[0] = flip_cost(columns, state, at), i
            if cost > threshold:
                skipped = (word >> np.uint64(40)) % np.uint64(_PAIRING) > 0
                if (cost > reach) | skipped | (columns.starts[at] == columns.starts[at + np.uint64(1)]):
                    continue
                word = next_word(word)
                state.move[1], count = partner(layout, state, i, word), 2
                word = next_word(word)
                if state.move[1] < 0:
                    continue
        if count == 1 or move_cost(layout, state, count) <= threshold:
            before = counters["energy"]
            for k in range(count):
                flip(layout, state, state.move[k])
            counters["flips"] += counters["energy"] != before
            note_state(state)
    counters["word"] = word
    counters["tried"] += len(state.bits)


@kernel
def anneal_sweeps(
    layout: AnnealLayout,
    state: AnnealState,
    style: Style,
    variates: NDArray[np.float32],
    ladder: NDArray[np.float64],
    goal: float,
    first: int,
    last: int,
    total: int,
) -> None:
    """Sweeps `first` up to `last` of `total`, unless a feasible state reaches the goal."""
    counters, rate = state.counters, minimum(maximum(40 / total, 0.01), 0.3)
    for step in range(first, last):
        if counters["best"] <= goal:
            return
        if counters["sweeps"] % _RECOUNT == 0:
            recount(layout, state)
        rung, flips, best = rung_at(step, total, len(ladder)), counters["flips"], counters["best"]
        counters["quota"] = _FEWEST_LISTED + _LISTED_BITS // len(state.bits)
        _sweep(layout, state, variates, ladder[rung])
        counters["sweeps"] += 1
        counters["credit"] += style.chaining * len(state.bits)
        while counters["credit"] > 0:
            before = counters["energy"]
            if try_chain(layout, state, variates, ladder[rung]):
                counters["flips"] += counters["energy"] != before
                note_state(state)
        if style.wall and not counters["walled"] and not counters["broken"]:
            raise_walls(layout, state, style.wall)
        # A quench leaves the penalties as they stand.
        if ladder[rung] > 0 and not counters["walled"]:
            update_penalties(layout, state, style.laxity, ladder[rung], step / total, rate)
        part = rung * len(state.activity) // len(ladder)
        state.activity[part, 0] += counters["flips"] - flips
        state.activity[part, 1] += 1
        state.activity[part, 2] += counters["walled"] * counters["energy"]
        state.activity[part, 3] += counters["walled"]
        if counters["best"] < best:
            counters["gain_temperature"] = ladder[rung]
