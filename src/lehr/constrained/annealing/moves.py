"""Moves of one to four flips: proposing them, what they cost, and making them."""

import numpy as np

from lehr.constrained.annealing.penalties import penalty_of, violation_of
from lehr.constrained.annealing.state import AnnealState
from lehr.constrained.annealing.structure import LANES, AnnealLayout
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import inline
from lehr.jit.scalars import minimum, widened
from lehr.jit.vectors import load, multiply_add, store
from lehr.numerics.random import below, next_word


@inline
def _coupling(layout: AnnealLayout, i: int, j: int) -> float:
    if len(layout.matrix):
        return layout.matrix[np.uint64(i), np.uint64(j)]  # type: ignore[no-any-return]
    pairs = layout.couplings
    low, high = widened(pairs.starts[np.uint64(i)]), widened(pairs.starts[np.uint64(i + 1)])
    while high - low > 8:
        middle = (low + high) >> 1
        low, high = (middle, high) if pairs.places[np.uint64(middle)] <= j else (low, middle)
    found = 0.0
    for k in range(low, high):
        found = pairs.values[np.uint64(k)] if pairs.places[np.uint64(k)] == j else found
    return found


@inline
def flip_cost(columns: SparseRows, state: AnnealState, i: np.uint64) -> float:
    sign = 1.0 - 2 * state.bits[i]
    cost = sign * state.fields[i]
    for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row = state.rows[columns.places[k]]
        cost += penalty_of(row, row["sum"] + sign * state.slopes[k]) - row["cost"]
    return cost  # type: ignore[no-any-return]


@inline
def _add_products(layout: AnnealLayout, state: AnnealState, i: int, j: int, sign: float) -> None:
    """What flipping both adds to the rows that have their product, beyond the two slopes."""
    columns, partners = layout.entries.columns, layout.entries.partners
    low, high = widened(partners.starts[i]), widened(partners.starts[i + 1])
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if partners.places[middle] < columns.starts[j] else (low, middle)
    while low < partners.starts[i + 1] and partners.places[low] < columns.starts[j + 1]:
        state.rows[columns.places[partners.places[low]]]["pending"] += sign * partners.values[low]
        low += 1


@inline
def move_cost(layout: AnnealLayout, state: AnnealState, count: int) -> float:
    """Of flipping the first few variables of `state.move` together."""
    move, columns, cost = state.move, layout.entries.columns, 0.0
    for a in range(count):
        i = np.uint64(move[a])
        sign = 1.0 - 2 * state.bits[i]
        cost += sign * state.fields[i]
        for b in range(a):
            both = sign * (1 - 2 * state.bits[np.uint64(move[b])])
            if layout.group_of[i] < 0 or layout.group_of[i] != layout.group_of[np.uint64(move[b])]:
                cost += both * _coupling(layout, move[a], move[b])
            if len(layout.entries.partners.places):
                _add_products(layout, state, move[a], move[b], both)
        for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
            state.rows[columns.places[k]]["pending"] += sign * state.slopes[k]
    for a in range(count * (len(state.rows) > 0)):
        for k in range(columns.starts[np.uint64(move[a])], columns.starts[np.uint64(move[a] + 1)]):
            row = state.rows[columns.places[k]]
            cost += penalty_of(row, row["sum"] + row["pending"]) - row["cost"] if row["pending"] else 0.0
            row["pending"] = 0
    return cost


@inline
def flip(layout: AnnealLayout, state: AnnealState, variable: int) -> None:
    counters, fields, pairs, i = state.counters, state.fields, layout.couplings, np.uint64(variable)
    columns, partners, sign = layout.entries.columns, layout.entries.partners, 1.0 - 2 * state.bits[i]
    state.bits[i] ^= 1
    counters["energy"] += sign * fields[i]
    if len(layout.matrix):
        line = layout.matrix[i]
        for k in range(0, len(line), LANES):
            store(fields, k, multiply_add(load(line, k, LANES), sign, load(fields, k, LANES)))
    else:
        for k in range(pairs.starts[i], pairs.starts[i + np.uint64(1)]):
            fields[pairs.places[k]] += sign * pairs.values[k]
    for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row = state.rows[columns.places[k]]
        was_broken, cost = violation_of(row, row["sum"]) > 0, row["cost"]
        row["sum"] += sign * state.slopes[k]
        row["cost"] = penalty_of(row, row["sum"])
        if columns.places[k] < layout.hard:
            counters["broken"] += widened(violation_of(row, row["sum"]) > 0) - was_broken
        else:
            counters["energy"] += row["cost"] - cost
    for k in range(partners.starts[i], partners.starts[i + np.uint64(1)]):
        state.slopes[partners.places[k]] += sign * partners.values[k]
    group, slot = layout.group_of[i], layout.slots[i]
    if group >= 0 and sign > 0:
        state.chosen[group] = i
    if slot >= 0 and (sign > 0 or state.holders[slot] == variable):
        state.holders[slot] = variable if sign > 0 else -1
    state.journal[minimum(counters["noted"], len(state.journal) - 1)] = i
    counters["noted"] += 1


@inline
def partner(layout: AnnealLayout, state: AnnealState, i: int, word: np.uint64) -> int:
    """A variable whose flip works against that of i in one of its rows, if possible one that the flip breaks."""
    entries, columns, sign = layout.entries, layout.entries.columns, 1 - 2 * state.bits[i]
    first, count = widened(columns.starts[i]), widened(columns.starts[i + 1]) - widened(columns.starts[i])
    k = first + below(word, count)
    for _ in range(count - 1):
        row = state.rows[columns.places[k]]
        if violation_of(row, row["sum"] + sign * state.slopes[k]) > violation_of(row, row["sum"]):
            break
        k = k + 1 if k + 1 < first + count else first
    push, place = sign * state.slopes[k], columns.places[k]
    start, end = widened(entries.row_starts[place]), widened(entries.row_starts[place + 1])
    k = start + below(next_word(word), end - start)
    for _ in range(minimum(end - start, 32)):
        j = widened(entries.row_variables[k])
        if (1 - 2 * state.bits[j]) * state.slopes[entries.row_entries[k]] * push < 0 and layout.group_of[j] < 0:
            return j
        k = k + 1 if k + 1 < end else start
    return -1


@inline
def _in_slot(layout: AnnealLayout, group: int, slot: int) -> int:
    """The group's variable in a slot, or −1."""
    members, starts = layout.groups.places, layout.groups.starts
    low, high = widened(starts[group]), widened(starts[group + 1])
    if layout.exchanging == 1:
        return widened(members[low + slot])
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if layout.slots[members[middle]] <= slot else (low, middle)
    return widened(members[low]) if layout.slots[members[low]] == slot else -1


@inline
def other_member(layout: AnnealLayout, state: AnnealState, group: int, word: np.uint64) -> int:
    """At random, one of the group's variables that are off."""
    start, last = widened(layout.groups.starts[group]), widened(layout.groups.starts[group + 1]) - 1
    new = widened(layout.groups.places[start + below(word, last - start)])
    return widened(layout.groups.places[last]) if new == state.chosen[group] else new


@inline
def reassignment(layout: AnnealLayout, state: AnnealState, new: int, exchanging: bool) -> int:
    """Write the move that turns on a variable of a group, and return how many it flips."""
    move, old = state.move, widened(state.chosen[layout.group_of[new]])
    move[0], move[1] = old, new
    if layout.slots[new] >= 0 and layout.slots[old] >= 0 and exchanging:
        holder = widened(state.holders[layout.slots[new]])
        if holder >= 0 and holder != old:
            move[1], move[2], move[3] = holder, new, _in_slot(layout, layout.group_of[holder], layout.slots[old])
            if move[3] >= 0:
                return 4
            move[1] = new
    return 2
