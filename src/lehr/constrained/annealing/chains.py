"""Ejection chains (Glover, 1996): a move, and then the cheapest mending of each row that is broken on the way.

They close the cycles of a flow, make room under a capacity, and follow implications, all of which single moves can do
only by way of penalties. A chain is kept as soon as its whole cost passes the Metropolis test, and is otherwise undone.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.annealing.moves import flip, move_cost, reassignment
from lehr.constrained.annealing.penalties import violation_of
from lehr.constrained.annealing.state import AnnealState
from lehr.constrained.annealing.structure import AnnealLayout
from lehr.jit.decorators import inline
from lehr.jit.scalars import minimum, widened
from lehr.numerics.acceptance import variate
from lehr.numerics.random import below, next_word

# To mend a row, so many of its entries are looked at, and about so many moves are tried.
_MOST_ENTRIES, _MOST_TRIED = 256, 64


@inline
def _write_move(layout: AnnealLayout, state: AnnealState, i: int) -> int:
    if layout.group_of[i] >= 0:
        return reassignment(layout, state, i, layout.exchanging == 1)
    state.move[0] = i
    return 1


@inline
def _best_mending(
    layout: AnnealLayout, state: AnnealState, place: int, variates: NDArray[np.float32], temperature: float
) -> int:
    """The variable to flip, or to choose in its group, to bring a row nearer its bounds; −1 if there is none."""
    entries, counters, row, groups = layout.entries, state.counters, state.rows[place], layout.groups
    start, end = widened(entries.row_starts[place]), widened(entries.row_starts[place + 1])
    word, push = next_word(counters["word"]), 1.0 if row["sum"] < row["low"] else -1.0
    k, best, least, tried = start + below(word, end - start), -1, math.inf, 0
    for _ in range(minimum(end - start, _MOST_ENTRIES)):
        k = k + 1 if k + 1 < end else start
        i = widened(entries.row_variables[k])
        if push * (1 - 2 * state.bits[i]) * state.slopes[entries.row_entries[k]] <= 0:
            continue
        group = widened(layout.group_of[i])
        if state.stamps[i if group < 0 else widened(state.chosen[group])] == counters["chains"]:
            continue
        # To turn off a variable of a group, any other may be turned on.
        leaving = group >= 0 and state.bits[i] > 0
        first = widened(groups.starts[group]) if leaving else 0
        size = widened(groups.starts[group + 1]) - first if leaving else 1
        member = below(word, size)
        for _ in range(minimum(size, _MOST_TRIED)):
            member = member + 1 if member + 1 < size else 0
            j = widened(groups.places[first + member]) if leaving else i
            if leaving and j == i:
                continue
            word, tried = next_word(word), tried + 1
            cost = move_cost(layout, state, _write_move(layout, state, j)) - temperature * variate(variates, word)
            best, least = (j, cost) if cost < least else (best, least)
        if tried >= _MOST_TRIED:
            break
    counters["word"] = word
    counters["tried"] += tried
    counters["credit"] -= tried + minimum(end - start, _MOST_ENTRIES) / 8
    return best


@inline
def try_chain(layout: AnnealLayout, state: AnnealState, variates: NDArray[np.float32], temperature: float) -> bool:
    """Begin at a random variable. Returns whether the state has changed."""
    counters, columns, word = state.counters, layout.entries.columns, next_word(state.counters["word"])
    i, counters["word"] = below(word, len(state.bits)), next_word(word)
    counters["chains"] += 1
    counters["credit"] -= 1
    if layout.group_of[i] >= 0 and state.bits[i]:
        return False
    allowed, energy, length, waiting = temperature * variate(variates, counters["word"]), counters["energy"], 0, 0
    while i >= 0 and length + len(state.move) <= len(state.trail):
        count = _write_move(layout, state, i)
        allowed -= move_cost(layout, state, count)
        for j in state.move[:count]:
            flip(layout, state, j)
            state.trail[length], state.stamps[j] = j, counters["chains"]
            length += 1
            for place in columns.places[columns.starts[j] : columns.starts[j + 1]]:
                row = state.rows[place]
                if place < layout.hard and waiting < len(state.fresh) and violation_of(row, row["sum"]) > 0:
                    state.fresh[waiting] = place
                    waiting += 1
        counters["credit"] -= 1 + 2 * count * layout.flip_work
        if allowed >= 0:
            return True
        i = -1
        while waiting and i < 0:
            # Taking the rows at random lets both ends of a broken path move, and so meet.
            counters["word"] = next_word(counters["word"])
            k = below(counters["word"], waiting)
            row = state.rows[state.fresh[k]]
            if violation_of(row, row["sum"]) > 0:
                i = _best_mending(layout, state, widened(state.fresh[k]), variates, temperature)
            if i < 0:
                waiting -= 1
                state.fresh[k] = state.fresh[waiting]
    for k in range(length):
        flip(layout, state, state.trail[length - 1 - k])
    counters["energy"] = energy
    return False
