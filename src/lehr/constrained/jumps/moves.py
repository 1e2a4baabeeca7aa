"""The cost of shifting one variable, the shifts worth trying, and their effect on a walk's state."""

import math
from typing import Any

import numpy as np

from lehr.constrained.draws import draw
from lehr.constrained.jumps.layout import JumpLayout, JumpState
from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum, widened

# A broken row costs this many units on top of its violation, so that a big-M row counts however little it is broken.
_STEP = 0.5
_WHOLE = 1e-9


@inline
def draw_share(state: JumpState) -> float:
    return (draw(state.counters, 2**30) + 0.5) / 2**30


@inline
def _charges(row: Any, total: float) -> tuple[float, float]:
    """At this sum, by how many units a hard side is broken, and what is paid for a soft one."""
    excess = maximum(maximum(total - row["high"], row["low"] - total), 0.0)
    if row["soft"]:
        price = row["over"] if total > row["high"] else row["under"]
        if price >= 0:
            return 0.0, price * excess * (excess if row["squared"] else 1.0)
    return excess * row["unit"], 0.0


@inline
def _change_of_sum(layout: JumpLayout, state: JumpState, entry: int, shift: float) -> float:
    curved = shift * layout.entries.squares[entry] if len(layout.entries.squares) else 0.0
    return shift * (state.slopes[entry] + curved)  # type: ignore[no-any-return]


@inline
def shift_cost(layout: JumpLayout, state: JumpState, i: Any, shift: float) -> float:
    """The change in the weighted objective and violations."""
    variable, starts, cost = state.variables[i], layout.entries.columns.starts, 0.0
    energy = shift * (variable["gradient"] + 0.5 * shift * variable["curvature"])
    for entry in range(starts[i], starts[i + np.uint64(1)]):
        row = state.rows[layout.entries.columns.places[entry]]
        before, paid = _charges(row, row["sum"])
        after, due = _charges(row, row["sum"] + _change_of_sum(layout, state, entry, shift))
        cost += row["weight"] * (after - before + _STEP * (after > 0) - _STEP * (before > 0))
        energy += due - paid
    state.counters["work"] += 4 + widened(starts[i + np.uint64(1)]) - widened(starts[i])
    state.counters["tried"] += 1
    return cost + state.counters["weight"] * energy  # type: ignore[no-any-return]


@inline
def set_sum(state: JumpState, k: int, total: float) -> None:
    """Give a row its sum, and keep the totals and the lists of violated rows."""
    row, counters = state.rows[k], state.counters
    before, paid = _charges(row, row["sum"])
    after, due = _charges(row, total)
    row["sum"] = total
    counters["distance"] += after - before
    counters["energy"] += due - paid
    if (after > before or due > paid) and counters["fresh"] < len(state.fresh):
        state.fresh[counters["fresh"]] = k
        counters["fresh"] += 1
    if row["place"] > 0 and after == 0:
        counters["broken"] -= 1
        last = state.broken[row["place"] - 1] = state.broken[counters["broken"]]
        state.rows[last]["place"] = row["place"]
        row["place"] = 0
    elif row["place"] < 0 and due == 0:
        counters["paying"] -= 1
        last = state.paying[-row["place"] - 1] = state.paying[counters["paying"]]
        state.rows[last]["place"] = row["place"]
        row["place"] = 0
    if row["place"] == 0 and after > 0:
        state.broken[counters["broken"]] = k
        counters["broken"] += 1
        row["place"] = counters["broken"]
    elif row["place"] == 0 and due > 0:
        state.paying[counters["paying"]] = k
        counters["paying"] += 1
        row["place"] = -counters["paying"]


@inline
def note_change(state: JumpState, i: Any) -> None:
    if not state.variables[i]["changed"]:
        state.variables[i]["changed"], state.changes[state.counters["changes"]] = True, i
        state.counters["changes"] += 1


@subroutine
def move_to(layout: JumpLayout, state: JumpState, i: Any, value: float) -> None:
    variable, counters, following = state.variables[i], state.counters, i + np.uint64(1)
    shift, columns, partners, couplings = (
        value - variable["value"],
        layout.entries.columns,
        layout.entries.partners,
        layout.couplings,
    )
    counters["energy"] += shift * (variable["gradient"] + 0.5 * shift * variable["curvature"])
    variable["value"] = value
    variable["gradient"] += shift * variable["curvature"]
    for entry in range(columns.starts[i], columns.starts[following]):
        k = columns.places[entry]
        set_sum(state, k, state.rows[k]["sum"] + _change_of_sum(layout, state, entry, shift))
    for k in range(partners.starts[i], partners.starts[following]):
        state.slopes[partners.places[k]] += shift * partners.values[k]
    for k in range(couplings.starts[i], couplings.starts[following]):
        state.variables[couplings.places[k]]["gradient"] += shift * couplings.values[k]
    counters["work"] += 8 + 2 * widened(columns.starts[following] - columns.starts[i])
    counters["work"] += widened(couplings.starts[following] - couplings.starts[i]) // 2
    counters["work"] += widened(partners.starts[following] - partners.starts[i]) // 2
    note_change(state, i)


@subroutine
def recount(layout: JumpLayout, state: JumpState) -> None:
    """Work everything out afresh from the values, so that rounding cannot build up."""
    variables, counters, columns = state.variables, state.counters, layout.entries.columns
    partners, couplings, energy = layout.entries.partners, layout.couplings, 0.0
    for entry in range(len(state.slopes) * (len(partners.places) > 0)):
        state.slopes[entry] = columns.values[entry]
    for i in range(len(variables)):
        value = variables[i]["value"]
        gradient = layout.linear[i] + variables[i]["curvature"] * value
        for k in range(couplings.starts[i], couplings.starts[i + 1]):
            gradient += couplings.values[k] * variables[couplings.places[k]]["value"]
        for k in range(partners.starts[i], partners.starts[i + 1]):
            state.slopes[partners.places[k]] += value * partners.values[k]
        variables[i]["gradient"] = gradient
        energy += value * (gradient + layout.linear[i]) / 2
    distance = 0.0
    for k in range(len(state.rows)):
        total = 0.0
        for at in range(layout.entries.row_starts[k], layout.entries.row_starts[k + 1]):
            entry = layout.entries.row_entries[at]
            # A product is in the slopes of both its factors.
            total += (
                variables[layout.entries.row_variables[at]]["value"] * (state.slopes[entry] + columns.values[entry]) / 2
            )
        set_sum(state, k, total)
        broken, paid = _charges(state.rows[k], total)
        distance, energy = distance + broken, energy + paid
    counters["energy"], counters["distance"] = energy, distance


@inline
def within_bounds(variable: Any, shift: float) -> float:
    return minimum(maximum(shift, variable["lower"] - variable["value"]), variable["upper"] - variable["value"])  # type: ignore[no-any-return]


@inline
def tight_shift(layout: JumpLayout, state: JumpState, row: Any, variable: Any, entry: int) -> float:
    """The shift at which a violated row just holds, or comes nearest to it."""
    rises, slope = row["sum"] < row["low"], state.slopes[entry]
    gap = (row["low"] if rises else row["high"]) - row["sum"]
    if not variable["integer"]:
        gap += row["margin"] if rises else -row["margin"]
    square = layout.entries.squares[entry] if len(layout.entries.squares) else 0.0
    if square:
        radicand = slope * slope + 4 * square * gap
        if radicand < 0:
            shift = -slope / (2 * square)
            return within_bounds(variable, np.rint(shift) if variable["integer"] else shift)
        # The nearer root, unless a bound is in its way.
        half = (slope + math.copysign(math.sqrt(radicand), slope)) / 2
        shift = gap / half if within_bounds(variable, gap / half) else -half / square
    elif slope:
        shift = gap / slope
    else:
        return 0.0
    if variable["integer"]:
        size = maximum(np.ceil(abs(shift) - _WHOLE), 1.0)
        # In a narrow row, falling short may be nearer than passing the other bound.
        passed = (size - abs(shift)) * abs(slope) - (row["high"] - row["low"])
        size -= size > 1 and passed > (abs(shift) - size + 1) * abs(slope)
        shift = math.copysign(size, shift)
    return within_bounds(variable, shift)


@inline
def lifting_shift(layout: JumpLayout, state: JumpState, i: Any) -> float:
    """A shift that improves the objective: as far as no row objects, or if one does at once, a random way."""
    variable, columns = state.variables[i], layout.entries.columns
    gradient, curvature, integer = variable["gradient"], variable["curvature"], variable["integer"]
    sign = -1.0 if gradient > 0 or (gradient == 0 and draw(state.counters, 2)) else 1.0
    reach = abs(within_bounds(variable, sign * math.inf))
    if curvature < 0 and not reach:
        sign = -sign
        reach = abs(within_bounds(variable, sign * math.inf))
    if integer and reach <= 1:
        return sign * reach
    if curvature > 0:
        least = abs(gradient) / curvature
        reach = minimum(reach, maximum(np.rint(least), 1.0) if integer else least)
    free = reach
    for entry in range(columns.starts[i], columns.starts[i + np.uint64(1)]):
        row, slope = state.rows[columns.places[entry]], sign * state.slopes[entry]
        room = (row["high"] - row["sum"] if slope > 0 else row["sum"] - row["low"]) - row["margin"] * (not integer)
        free = minimum(free, maximum(room, 0.0) / abs(slope)) if slope else free
    state.counters["work"] += widened(columns.starts[i + np.uint64(1)] - columns.starts[i])
    free = np.floor(free) if integer else free
    span = minimum(reach, 4 * (1 + abs(variable["value"])))
    if free > 1e-7 * span:
        # A curved row may object sooner than its tangent.
        size = free if not len(layout.entries.squares) or draw(state.counters, 2) else free * draw_share(state) ** 4
    elif integer:
        size = span ** (draw_share(state) ** 2)
    else:
        size = span if draw(state.counters, 3) == 0 else span * 1e-4 ** (draw_share(state) ** 2)
    return sign * (maximum(np.floor(size), 1.0) if integer else size)
