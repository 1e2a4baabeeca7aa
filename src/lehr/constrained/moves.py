"""Choosing, pricing and making moves of one to four flips."""

import numpy as np

from lehr.constrained.penalties import penalty_of, violation_of
from lehr.constrained.state import ConstrainedState, add_to_best_k, save_best
from lehr.constrained.structure import LANES, ConstraintLayout, SparseRows
from lehr.jit.decorators import inline
from lehr.jit.scalars import minimum, widened
from lehr.jit.vectors import load, multiply_add, store
from lehr.numerics.random import below, next_word


@inline
def _coupling(layout: ConstraintLayout, i: int, j: int) -> float:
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
def flip_cost(columns: SparseRows, state: ConstrainedState, i: np.uint64) -> float:
    sign = 1.0 - 2 * state.bits[i]
    cost = sign * state.fields[i]
    for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row = state.rows[columns.places[k]]
        cost += penalty_of(row, row["sum"] + sign * columns.values[k]) - row["cost"]
    return cost  # type: ignore[no-any-return]


@inline
def move_cost(layout: ConstraintLayout, state: ConstrainedState, count: int) -> float:
    """Of flipping the first few variables of `state.move` together."""
    move, columns, cost = state.move, layout.columns, 0.0
    for a in range(count):
        i = np.uint64(move[a])
        sign = 1.0 - 2 * state.bits[i]
        cost += sign * state.fields[i]
        for b in range(a):
            cost += sign * (1 - 2 * state.bits[np.uint64(move[b])]) * _coupling(layout, move[a], move[b])
        for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
            state.rows[columns.places[k]]["pending"] += sign * columns.values[k]
    for a in range(count * (len(state.rows) > 0)):
        for k in range(columns.starts[np.uint64(move[a])], columns.starts[np.uint64(move[a] + 1)]):
            row = state.rows[columns.places[k]]
            cost += penalty_of(row, row["sum"] + row["pending"]) - row["cost"] if row["pending"] else 0.0
            row["pending"] = 0
    return cost


@inline
def apply_move(layout: ConstraintLayout, state: ConstrainedState, count: int) -> None:
    counters, fields, pairs, columns = state.counters, state.fields, layout.couplings, layout.columns
    before = counters["energy"]
    for a in range(count):
        i = np.uint64(state.move[a])
        sign = 1.0 - 2 * state.bits[i]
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
            counters["broken"] -= violation_of(row, row["sum"]) > 0
            row["sum"] += sign * columns.values[k]
            counters["broken"] += violation_of(row, row["sum"]) > 0
            row["cost"] = penalty_of(row, row["sum"])
        group, slot = layout.group_of[i], layout.slots[i]
        if group >= 0 and sign > 0:
            state.chosen[group] = i
        if slot >= 0 and (sign > 0 or state.holders[slot] == state.move[a]):
            state.holders[slot] = state.move[a] if sign > 0 else -1
        state.journal[minimum(counters["noted"], len(state.journal) - 1)] = i
        counters["noted"] += 1
    counters["flips"] += counters["energy"] != before
    if not counters["broken"] and counters["energy"] < counters["best"]:
        counters["best"] = counters["energy"]
        save_best(state)
    if not counters["broken"] and counters["energy"] < counters["cutoff"] and counters["quota"] > 0:
        add_to_best_k(state)


@inline
def partner(layout: ConstraintLayout, state: ConstrainedState, i: int, word: np.uint64) -> int:
    """A variable whose flip works against that of i in one of its rows, if possible one that the flip breaks."""
    columns, rows, sign = layout.columns, layout.rows, 1 - 2 * state.bits[i]
    first, count = widened(columns.starts[i]), widened(columns.starts[i + 1]) - widened(columns.starts[i])
    k = first + below(word, count)
    for _ in range(count - 1):
        row = state.rows[columns.places[k]]
        if violation_of(row, row["sum"] + sign * columns.values[k]) > violation_of(row, row["sum"]):
            break
        k = k + 1 if k + 1 < first + count else first
    push, place = sign * columns.values[k], columns.places[k]
    start, end = widened(rows.starts[place]), widened(rows.starts[place + 1])
    k = start + below(next_word(word), end - start)
    for _ in range(minimum(end - start, 32)):
        j = widened(rows.places[k])
        if (1 - 2 * state.bits[j]) * rows.values[k] * push < 0 and layout.group_of[j] < 0:
            return j
        k = k + 1 if k + 1 < end else start
    return -1


@inline
def _in_slot(layout: ConstraintLayout, group: int, slot: int) -> int:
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
def reassignment(layout: ConstraintLayout, state: ConstrainedState, group: int, word: np.uint64) -> int:
    """Write a move that turns on another of the group's variables, and return how many it flips."""
    move, start, old = state.move, widened(layout.groups.starts[group]), widened(state.chosen[group])
    last = widened(layout.groups.starts[group + 1]) - 1
    new = widened(layout.groups.places[start + below(word, last - start)])
    new = widened(layout.groups.places[last]) if new == old else new
    move[0], move[1] = old, new
    if layout.slots[new] >= 0 and layout.slots[old] >= 0 and below(next_word(word), 1000) < 1000 * layout.exchanging:
        holder = widened(state.holders[layout.slots[new]])
        if holder >= 0 and holder != old:
            move[1], move[2], move[3] = holder, new, _in_slot(layout, layout.group_of[holder], layout.slots[old])
            if move[3] >= 0:
                return 4
            move[1] = new
    return 2
