"""The kernel: Metropolis sweeps on the objective plus penalties that adapt after every sweep.

A soft row costs its weight times its violation. The weights rise where rows are broken, and all move together so that
the number broken follows a falling course. A wide row, such as a knapsack's, also has the term of an augmented
Lagrangian. Its multiplier prices the row's resource, so that single flips near the bound cost next to nothing, and
its stiffness holds the sum within about one coefficient of the bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.constrained.structure import LANES, Layout, Lists
from lehr.run.acceptance import variate
from lehr.run.jit import inline, kernel
from lehr.run.random import below, next_word
from lehr.run.scalars import copy_range, greater, lesser, widened
from lehr.run.schedules import rung_at
from lehr.run.vectors import load, multiply_add, store

# `lucky` is the temperature of the last gain, `broken` counts rows, `flips` the moves that changed the energy, and
# `noted` the flips since the best state was last brought up to date.
TALLY = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "nearest", "lucky", "bar")]
    + [(name, np.int64) for name in ("broken", "noted", "flips", "tried")]
    + [("word", np.uint64)]
)
# `pending` is a move's change in the sum. The multiplier is `stiffness` times `shift`, and any violation costs `step`.
ROW = np.dtype(
    [
        (name, np.float64)
        for name in ("sum", "pending", "low", "high", "unit", "weight", "stiffness", "shift", "step", "cost")
    ]
)
_STEP = 0.2
# The share of rows broken at first, the number at the end, and the mean square distance of a wide row from its bound.
_FIRST_BROKEN, _LAST_BROKEN, _SPREAD = 0.03, 1.5, 0.4
# Of very few rows, no more than this share may be broken on average.
_MOST_BROKEN = 0.6
_PRICING, _LEAST_STIFFNESS, _LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 0.05, 0.01, 1e12
# A refused flip looks for a partner one time in so many, unless it costs this many temperatures.
_PAIRING, _PAIRING_REACH = 8, 8.0
_RECOUNT = 256


class Walker(NamedTuple):
    """One run's state.

    Attributes:
        fields: What turning each variable on adds to the objective.
        chosen, holders: The variable that is on in each group, and one that is on in each slot, or −1.
        best: The best feasible state, or until there is one the nearest to being so.
        others, energies: The best distinct feasible states, if they are wanted. One must be below `bar` to join them.
        activity: The flips made on each rung.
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
def _breach(row: Any, total: float) -> float:
    return greater(greater(total - row["high"], row["low"] - total), 0.0) * row["unit"]  # type: ignore[no-any-return]


@inline
def _penalty(row: Any, total: float) -> float:
    breach, shifted = _breach(row, total), _breach(row, total + row["shift"])
    return row["weight"] * (breach + row["step"] * (breach > 0)) + 0.5 * row["stiffness"] * shifted * shifted  # type: ignore[no-any-return]


@inline
def _coupling(layout: Layout, i: int, j: int) -> float:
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
def _cost(layout: Layout, walker: Walker, count: int) -> float:
    """Of flipping the first few variables of `walker.move` together."""
    move, columns, cost = walker.move, layout.columns, 0.0
    for a in range(count):
        i = np.uint64(move[a])
        sign = 1.0 - 2 * walker.bits[i]
        cost += sign * walker.fields[i]
        for b in range(a):
            cost += sign * (1 - 2 * walker.bits[np.uint64(move[b])]) * _coupling(layout, move[a], move[b])
        for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
            walker.rows[columns.places[k]]["pending"] += sign * columns.values[k]
    for a in range(count * (len(walker.rows) > 0)):
        for k in range(columns.starts[np.uint64(move[a])], columns.starts[np.uint64(move[a] + 1)]):
            row = walker.rows[columns.places[k]]
            cost += _penalty(row, row["sum"] + row["pending"]) - row["cost"] if row["pending"] else 0.0
            row["pending"] = 0
    return cost


@inline
def _make(layout: Layout, walker: Walker, count: int) -> None:
    tally, fields, pairs, columns = walker.tally, walker.fields, layout.couplings, layout.columns
    before = tally["energy"]
    for a in range(count):
        i = np.uint64(walker.move[a])
        sign = 1.0 - 2 * walker.bits[i]
        walker.bits[i] ^= 1
        tally["energy"] += sign * fields[i]
        if len(layout.matrix):
            line = layout.matrix[i]
            for k in range(0, len(line), LANES):
                store(fields, k, multiply_add(load(line, k, LANES), sign, load(fields, k, LANES)))
        else:
            for k in range(pairs.starts[i], pairs.starts[i + np.uint64(1)]):
                fields[pairs.places[k]] += sign * pairs.values[k]
        for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
            row = walker.rows[columns.places[k]]
            tally["broken"] -= _breach(row, row["sum"]) > 0
            row["sum"] += sign * columns.values[k]
            tally["broken"] += _breach(row, row["sum"]) > 0
            row["cost"] = _penalty(row, row["sum"])
        group, slot = layout.group_of[i], layout.slots[i]
        if group >= 0 and sign > 0:
            walker.chosen[group] = i
        if slot >= 0 and (sign > 0 or walker.holders[slot] == walker.move[a]):
            walker.holders[slot] = walker.move[a] if sign > 0 else -1
        walker.journal[lesser(tally["noted"], len(walker.journal) - 1)] = i
        tally["noted"] += 1
    tally["flips"] += tally["energy"] != before
    if not tally["broken"] and tally["energy"] < tally["best"]:
        tally["best"] = tally["energy"]
        _keep(walker)
    if not tally["broken"] and tally["energy"] < tally["bar"]:
        _enlist(walker)


@inline
def _enlist(walker: Walker) -> None:
    energy, worst = walker.tally["energy"], 0
    for k in range(len(walker.energies)):
        # The running total of fractions is not quite the same on each visit to a state.
        same = abs(walker.energies[k] - energy) <= 1e-6 * abs(energy) + 1e-6 * abs(walker.tally["best"])
        for i in range(len(walker.bits) * same):
            same &= walker.others[k, i] == walker.bits[i]
        if same:
            return
        worst = k if walker.energies[k] > walker.energies[worst] else worst
    copy_range(walker.bits, walker.others[worst], 0, len(walker.bits))
    walker.energies[worst] = walker.tally["bar"] = energy
    for other in walker.energies:
        walker.tally["bar"] = greater(walker.tally["bar"], other)


@inline
def _keep(walker: Walker) -> None:
    """Copying only what changed keeps a long run of improvements from costing the square of the size."""
    if walker.tally["noted"] > len(walker.journal):
        copy_range(walker.bits, walker.best, 0, len(walker.bits))
    else:
        for k in range(walker.tally["noted"]):
            walker.best[walker.journal[k]] = walker.bits[walker.journal[k]]
    walker.tally["noted"] = 0


@inline
def _partner(layout: Layout, walker: Walker, i: int, word: np.uint64) -> int:
    """A variable whose flip works against that of i in one of its rows, if possible one that the flip breaks."""
    columns, rows, sign = layout.columns, layout.rows, 1 - 2 * walker.bits[i]
    first, count = widened(columns.starts[i]), widened(columns.starts[i + 1]) - widened(columns.starts[i])
    k = first + below(word, count)
    for _ in range(count - 1):
        row = walker.rows[columns.places[k]]
        if _breach(row, row["sum"] + sign * columns.values[k]) > _breach(row, row["sum"]):
            break
        k = k + 1 if k + 1 < first + count else first
    push, start, end = (
        sign * columns.values[k],
        widened(rows.starts[columns.places[k]]),
        widened(rows.starts[columns.places[k] + 1]),
    )
    k = start + below(next_word(word), end - start)
    for _ in range(lesser(end - start, 32)):
        j = widened(rows.places[k])
        if (1 - 2 * walker.bits[j]) * rows.values[k] * push < 0 and layout.group_of[j] < 0:
            return j
        k = k + 1 if k + 1 < end else start
    return -1


@inline
def _in_slot(layout: Layout, group: int, slot: int) -> int:
    """The group's variable in a slot, or −1."""
    members, low, high = (
        layout.groups.places,
        widened(layout.groups.starts[group]),
        widened(layout.groups.starts[group + 1]),
    )
    if layout.exchanging == 1:
        return widened(members[low + slot])
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if layout.slots[members[middle]] <= slot else (low, middle)
    return widened(members[low]) if layout.slots[members[low]] == slot else -1


@inline
def _reassignment(layout: Layout, walker: Walker, group: int, word: np.uint64) -> int:
    """Write a move that turns on another of the group's variables, and return how many it flips."""
    move, start, old = walker.move, widened(layout.groups.starts[group]), widened(walker.chosen[group])
    last = widened(layout.groups.starts[group + 1]) - 1
    new = widened(layout.groups.places[start + below(word, last - start)])
    new = widened(layout.groups.places[last]) if new == old else new
    move[0], move[1] = old, new
    if layout.slots[new] >= 0 and layout.slots[old] >= 0 and below(next_word(word), 1000) < 1000 * layout.exchanging:
        holder = widened(walker.holders[layout.slots[new]])
        if holder >= 0 and holder != old:
            move[1], move[2], move[3] = holder, new, _in_slot(layout, layout.group_of[holder], layout.slots[old])
            if move[3] >= 0:
                return 4
            move[1] = new
    return 2


@inline
def _flip_cost(columns: Lists, walker: Walker, i: np.uint64) -> float:
    sign = 1.0 - 2 * walker.bits[i]
    cost = sign * walker.fields[i]
    for k in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row = walker.rows[columns.places[k]]
        cost += _penalty(row, row["sum"] + sign * columns.values[k]) - row["cost"]
    return cost  # type: ignore[no-any-return]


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
            count = _reassignment(layout, walker, group, word)
            word = next_word(word)
        else:
            cost, walker.move[0] = _flip_cost(layout.columns, walker, at), i
            if cost > allowance:
                unlucky = (word >> np.uint64(40)) % np.uint64(_PAIRING) > 0
                if (cost > reach) | unlucky | (starts[at] == starts[at + np.uint64(1)]):
                    continue
                word = next_word(word)
                walker.move[1], count = _partner(layout, walker, i, word), 2
                word = next_word(word)
                if walker.move[1] < 0:
                    continue
        if count == 1 or _cost(layout, walker, count) <= allowance:
            _make(layout, walker, count)
    walker.tally["word"] = word
    walker.tally["tried"] += len(walker.bits)


@inline
def _adapt(layout: Layout, walker: Walker, temperature: float, along: float, rate: float) -> None:
    rows, tally, broken, distance = walker.rows, walker.tally, 0.0, 0.0
    for k in range(len(rows) * (tally["broken"] > 0)):
        breach = _breach(rows[k], rows[k]["sum"])
        if breach > 0:
            share = lesser(breach, 1.0) if layout.tight[k] else 1.0
            rows[k]["weight"] *= 1 + rate * share
            broken, distance = broken + share, distance + breach
    if 0 < distance < tally["nearest"] and tally["best"] == math.inf:
        tally["nearest"] = distance
        _keep(walker)
    fewest = lesser(_LAST_BROKEN, _MOST_BROKEN * greater(len(rows), 1))
    wanted = fewest * greater(_FIRST_BROKEN * len(rows) / fewest, 1.0) ** greater(1 - along / 0.8, 0.0)
    factor = math.exp(rate * (lesser((broken - wanted) / wanted, 1.0) - broken / greater(len(rows), 1)))
    for row in rows:
        row["weight"] = lesser(greater(row["weight"] * factor, _LEAST_WEIGHT * temperature), _MOST_WEIGHT * temperature)
        row["cost"] = _penalty(row, row["sum"]) if row["cost"] else 0.0
    for k in layout.wide:
        row = rows[k]
        shifted = row["sum"] + row["shift"]
        off = row["sum"] - lesser(greater(shifted, row["low"]), row["high"])
        stiffness = row["stiffness"] * (
            1 + rate * lesser((off * row["unit"]) ** 2 / (_SPREAD * layout.crowding) - 1, 2.0)
        )
        stiffness = lesser(greater(stiffness, _LEAST_STIFFNESS * temperature), _MOST_WEIGHT * temperature)
        row["shift"], row["stiffness"] = (row["shift"] + _PRICING * off) * row["stiffness"] / stiffness, stiffness
        row["cost"] = _penalty(row, row["sum"])


@inline
def _recount(layout: Layout, walker: Walker) -> None:
    """Add up the rows afresh, so that rounding cannot build up in them."""
    rows, broken = layout.rows, 0
    for k in range(len(walker.rows)):
        total = 0.0
        for entry in range(rows.starts[k], rows.starts[k + 1]):
            total += rows.values[entry] * walker.bits[rows.places[entry]]
        walker.rows[k]["sum"], walker.rows[k]["cost"] = total, _penalty(walker.rows[k], total)
        broken += _breach(walker.rows[k], total) > 0
    walker.tally["broken"] = broken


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
    rate = lesser(greater(40 / total, 0.01), 0.3)
    for step in range(first, last):
        if walker.tally["best"] <= goal:
            return
        if walker.tally["tried"] % (_RECOUNT * len(walker.bits)) == 0:
            _recount(layout, walker)
        rung, flips, best = rung_at(step, total, len(ladder)), walker.tally["flips"], walker.tally["best"]
        _sweep(layout, walker, variates, ladder[rung])
        # A quench leaves the penalties as they stand.
        if ladder[rung] > 0:
            _adapt(layout, walker, ladder[rung], step / total, rate)
        walker.activity[rung * len(walker.activity) // len(ladder)] += walker.tally["flips"] - flips
        walker.tally["lucky"] = ladder[rung] if walker.tally["best"] < best else walker.tally["lucky"]


def new_rows(layout: Layout, temperature: float) -> NDArray[np.void]:
    rows = np.zeros(len(layout.low), ROW)
    rows["low"], rows["high"], rows["unit"], rows["step"] = layout.low, layout.high, layout.units, _STEP * ~layout.tight
    rows["weight"], rows["stiffness"][layout.wide] = 2 * temperature, temperature
    rows["weight"][layout.wide] = _LEAST_WEIGHT * temperature
    return rows
