"""Metropolis sweeps on the objective plus adaptive penalties, with moves of one to four flips.

The penalties are row weighting and an augmented Lagrangian, both updated after every sweep.

A soft row costs its weight times its violation. The weights rise where rows are broken, and all move together so that
the number broken follows a falling schedule. A wide row, such as a knapsack's, also has the term of an augmented
Lagrangian. Its multiplier prices the row's resource, so that single flips near the bound cost next to nothing, and
its penalty parameter `rho` holds the sum within about one coefficient of the bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.sparse_rows import SparseRows
from lehr.constrained.structure import LANES, ConstraintLayout
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, maximum, minimum, widened
from lehr.jit.vectors import load, multiply_add, store
from lehr.numerics.acceptance import variate
from lehr.numerics.random import below, next_word
from lehr.numerics.schedules import rung_at

# `gain_temperature` is that of the last gain, `broken` counts rows, `flips` the moves that changed the energy, and
# `noted` the flips since the best state was last saved. `quota` is how many more may join the k best in this sweep.
COUNTERS = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "nearest", "gain_temperature", "cutoff")]
    + [(name, np.int64) for name in ("broken", "noted", "flips", "tried", "quota")]
    + [("word", np.uint64)]
)

# `pending` is a move's change in the sum. The multiplier is `rho` times `shift`, and any violation costs `step`.
_ROW = np.dtype(
    [(name, np.float64) for name in ("sum", "pending", "low", "high", "unit", "weight", "rho", "shift", "step", "cost")]
)
_STEP = 0.2
# The share of rows broken at first, the number at the end, and the mean square distance of a wide row from its bound.
_FIRST_BROKEN, _LAST_BROKEN, _SPREAD = 0.03, 1.5, 0.4
# Of very few rows, no more than this share may be broken on average.
_MOST_BROKEN = 0.6
_MULTIPLIER_STEP, _MIN_RHO, _LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 0.05, 0.01, 1e12

# A refused flip looks for a partner one time in so many, unless it costs this many temperatures.
_PAIRING, _PAIRING_REACH = 8, 8.0
_RECOUNT = 256
# Copying a state into the k best at every gain would cost the square of the size, so each sweep has a quota.
_FEWEST_LISTED, _LISTED_BITS = 4, 2**18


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
def _add_to_best_k(state: ConstrainedState) -> None:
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
def _save_best(state: ConstrainedState) -> None:
    """Copying only what changed keeps a long run of improvements from costing the square of the size."""
    if state.counters["noted"] > len(state.journal):
        copy_range(state.bits, state.best, 0, len(state.bits))
    else:
        for k in range(state.counters["noted"]):
            state.best[state.journal[k]] = state.bits[state.journal[k]]
    state.counters["noted"] = 0


def new_rows(layout: ConstraintLayout, temperature: float) -> NDArray[np.void]:
    rows = np.zeros(len(layout.low), _ROW)
    rows["low"], rows["high"], rows["unit"], rows["step"] = layout.low, layout.high, layout.units, _STEP * ~layout.tight
    rows["weight"], rows["rho"][layout.wide] = 2 * temperature, temperature
    rows["weight"][layout.wide] = _LEAST_WEIGHT * temperature
    return rows


@inline
def _violation_of(row: Any, total: float) -> float:
    return maximum(maximum(total - row["high"], row["low"] - total), 0.0) * row["unit"]  # type: ignore[no-any-return]


@inline
def _penalty_of(row: Any, total: float) -> float:
    violation, shifted = _violation_of(row, total), _violation_of(row, total + row["shift"])
    return row["weight"] * (violation + row["step"] * (violation > 0)) + 0.5 * row["rho"] * shifted * shifted  # type: ignore[no-any-return]


@inline
def _update_penalties(
    layout: ConstraintLayout, state: ConstrainedState, temperature: float, progress: float, rate: float
) -> None:
    rows, counters, broken, distance = state.rows, state.counters, 0.0, 0.0
    for k in range(len(rows) * (counters["broken"] > 0)):
        violation = _violation_of(rows[k], rows[k]["sum"])
        if violation > 0:
            share = minimum(violation, 1.0) if layout.tight[k] else 1.0
            rows[k]["weight"] *= 1 + rate * share
            broken, distance = broken + share, distance + violation
    if 0 < distance < counters["nearest"] and counters["best"] == math.inf:
        counters["nearest"] = distance
        _save_best(state)
    fewest = minimum(_LAST_BROKEN, _MOST_BROKEN * maximum(len(rows), 1))
    wanted = fewest * maximum(_FIRST_BROKEN * len(rows) / fewest, 1.0) ** maximum(1 - progress / 0.8, 0.0)
    factor = math.exp(rate * (minimum((broken - wanted) / wanted, 1.0) - broken / maximum(len(rows), 1)))
    for row in rows:
        row["weight"] = minimum(
            maximum(row["weight"] * factor, _LEAST_WEIGHT * temperature), _MOST_WEIGHT * temperature
        )
        row["cost"] = _penalty_of(row, row["sum"]) if row["cost"] else 0.0
    for k in layout.wide:
        row = rows[k]
        shifted = row["sum"] + row["shift"]
        off = row["sum"] - minimum(maximum(shifted, row["low"]), row["high"])
        rho = row["rho"] * (1 + rate * minimum((off * row["unit"]) ** 2 / (_SPREAD * layout.crowding) - 1, 2.0))
        rho = minimum(maximum(rho, _MIN_RHO * temperature), _MOST_WEIGHT * temperature)
        row["shift"], row["rho"] = (row["shift"] + _MULTIPLIER_STEP * off) * row["rho"] / rho, rho
        row["cost"] = _penalty_of(row, row["sum"])


@inline
def _recount(layout: ConstraintLayout, state: ConstrainedState) -> None:
    """Add up the rows afresh, so that rounding cannot build up in them."""
    rows, broken = layout.rows, 0
    for k in range(len(state.rows)):
        total = 0.0
        for entry in range(rows.starts[k], rows.starts[k + 1]):
            total += rows.values[entry] * state.bits[rows.places[entry]]
        state.rows[k]["sum"], state.rows[k]["cost"] = total, _penalty_of(state.rows[k], total)
        broken += _violation_of(state.rows[k], total) > 0
    state.counters["broken"] = broken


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
def _flip_cost(columns: SparseRows, state: ConstrainedState, i: np.uint64) -> float:
    sign = 1.0 - 2 * state.bits[i]
    cost = sign * state.fields[i]
    for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row = state.rows[columns.places[k]]
        cost += _penalty_of(row, row["sum"] + sign * columns.values[k]) - row["cost"]
    return cost  # type: ignore[no-any-return]


@inline
def _move_cost(layout: ConstraintLayout, state: ConstrainedState, count: int) -> float:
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
            cost += _penalty_of(row, row["sum"] + row["pending"]) - row["cost"] if row["pending"] else 0.0
            row["pending"] = 0
    return cost


@inline
def _apply_move(layout: ConstraintLayout, state: ConstrainedState, count: int) -> None:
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
            counters["broken"] -= _violation_of(row, row["sum"]) > 0
            row["sum"] += sign * columns.values[k]
            counters["broken"] += _violation_of(row, row["sum"]) > 0
            row["cost"] = _penalty_of(row, row["sum"])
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
        _save_best(state)
    if not counters["broken"] and counters["energy"] < counters["cutoff"] and counters["quota"] > 0:
        _add_to_best_k(state)


@inline
def _partner(layout: ConstraintLayout, state: ConstrainedState, i: int, word: np.uint64) -> int:
    """A variable whose flip works against that of i in one of its rows, if possible one that the flip breaks."""
    columns, rows, sign = layout.columns, layout.rows, 1 - 2 * state.bits[i]
    first, count = widened(columns.starts[i]), widened(columns.starts[i + 1]) - widened(columns.starts[i])
    k = first + below(word, count)
    for _ in range(count - 1):
        row = state.rows[columns.places[k]]
        if _violation_of(row, row["sum"] + sign * columns.values[k]) > _violation_of(row, row["sum"]):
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
def _reassignment(layout: ConstraintLayout, state: ConstrainedState, group: int, word: np.uint64) -> int:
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


@inline
def _sweep(
    layout: ConstraintLayout, state: ConstrainedState, variates: NDArray[np.float32], temperature: float
) -> None:
    starts, word = layout.columns.starts, state.counters["word"]
    # Where only wide rows bear on a flip, a partner can make up for little more than their coupling and the penalty.
    reach = _PAIRING_REACH * temperature + layout.coupling if len(layout.wide) == len(state.rows) else math.inf
    for k in layout.wide:
        reach += (state.rows[k]["rho"] + state.rows[k]["weight"]) * layout.crowding / len(layout.wide)
    for i in range(len(state.bits)):
        word, at, count = next_word(word), np.uint64(i), 1
        threshold, group = temperature * variate(variates, word), widened(layout.group_of[at])
        if group >= 0:
            if state.bits[at]:
                continue
            word = next_word(word)
            count = _reassignment(layout, state, group, word)
            word = next_word(word)
        else:
            cost, state.move[0] = _flip_cost(layout.columns, state, at), i
            if cost > threshold:
                skipped = (word >> np.uint64(40)) % np.uint64(_PAIRING) > 0
                if (cost > reach) | skipped | (starts[at] == starts[at + np.uint64(1)]):
                    continue
                word = next_word(word)
                state.move[1], count = _partner(layout, state, i, word), 2
                word = next_word(word)
                if state.move[1] < 0:
                    continue
        if count == 1 or _move_cost(layout, state, count) <= threshold:
            _apply_move(layout, state, count)
    state.counters["word"] = word
    state.counters["tried"] += len(state.bits)


@kernel
def anneal_sweeps(
    layout: ConstraintLayout,
    state: ConstrainedState,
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
        if state.counters["best"] <= goal:
            return
        if state.counters["tried"] % (_RECOUNT * len(state.bits)) == 0:
            _recount(layout, state)
        rung, flips, best = rung_at(step, total, len(ladder)), state.counters["flips"], state.counters["best"]
        state.counters["quota"] = _FEWEST_LISTED + _LISTED_BITS // len(state.bits)
        _sweep(layout, state, variates, ladder[rung])
        # A quench leaves the penalties as they stand.
        if ladder[rung] > 0:
            _update_penalties(layout, state, ladder[rung], step / total, rate)
        part = rung * len(state.activity) // len(ladder)
        state.activity[part, 0] += state.counters["flips"] - flips
        state.activity[part, 1] += 1
        if state.counters["best"] < best:
            state.counters["gain_temperature"] = ladder[rung]
