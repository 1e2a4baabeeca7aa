"""The loop of the row-weighting search.

Each iteration picks a violated row, or the objective, and shifts the variable that serves it best. If that costs
more than it gains, a chain of further shifts mends what it broke. If the chain gains nothing either, it is undone, and
the weight of what was picked rises. Rises grow with time, which amounts to a decay of old weights.

The moves are those of Lin, Zou and Cai's Local-MIP (2024), and the chains those of Davies, Didier and Perron's
ViolationLS (2024).
"""

import math
from typing import Any

import numpy as np

from lehr.constrained.draws import draw
from lehr.constrained.jumps.layout import LONGEST_CHAIN, JumpLayout, JumpState
from lehr.constrained.jumps.moves import (
    draw_share,
    lifting_shift,
    move_to,
    note_change,
    recount,
    shift_cost,
    tight_shift,
)
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import maximum, minimum, widened

STEP_WORK = 8192
_OBJECTIVE, _NONE = -1, -1
_LEAST_TENURE, _TENURES = 3, 10
# In entries visited for each entry of the problem.
_RECOUNT_EVERY, _FIRST_PATIENCE = 1000, 3000
_PATIENCE_GROWTH = 1.2
_HEAVIEST = 1e50
_GAIN = 1e-9


@inline
def _is_tabu(state: JumpState, i: Any, shift: float) -> bool:
    variable = state.variables[i]
    return (variable["may_rise"] if shift > 0 else variable["may_fall"]) > state.counters["moves"]  # type: ignore[no-any-return]


@subroutine
def _best_shift(layout: JumpLayout, state: JumpState, k: int, length: int) -> tuple[int, float, float]:
    """Of some variables of row k or of the objective, the best to shift that is not in the chain; and its cost."""
    first = 0 if k == _OBJECTIVE else widened(layout.entries.row_starts[k])
    count = len(layout.priced) if k == _OBJECTIVE else widened(layout.entries.row_starts[k + 1]) - first
    best, best_shift, least = _NONE, 0.0, math.inf
    at, wanted, visited = draw(state.counters, count), state.counters["breadth"], 0
    while visited < count and wanted:
        at, visited = at + 1 if at + 1 < count else 0, visited + 1
        if k == _OBJECTIVE:
            i = np.uint64(layout.priced[np.uint64(at)])
            shift = lifting_shift(layout, state, i)
        else:
            i, entry = (
                np.uint64(layout.entries.row_variables[np.uint64(first + at)]),
                layout.entries.row_entries[np.uint64(first + at)],
            )
            shift = tight_shift(layout, state, state.rows[k], state.variables[i], entry)
        if shift == 0 or _is_tabu(state, i, shift):
            continue
        for link in range(length):
            shift = 0.0 if state.chain[link] == i else shift
        if shift:
            wanted -= 1
            cost = shift_cost(layout, state, i, shift)
            if cost < least:
                best, best_shift, least = widened(i), shift, cost
    state.counters["work"] += 8 + 2 * visited
    return best, best_shift, least


@inline
def _save_best(state: JumpState) -> None:
    for k in range(state.counters["changes"]):
        i = state.changes[k]
        state.best[i], state.variables[i]["changed"] = state.variables[i]["value"], False
    state.counters["changes"] = 0


@inline
def _is_record(layout: JumpLayout, state: JumpState) -> bool:
    counters = state.counters
    if counters["broken"]:
        return counters["best"] == math.inf and counters["distance"] < counters["nearest"] * (1 - _GAIN)  # type: ignore[no-any-return]
    return counters["energy"] + _GAIN * (layout.scale + 1e-3 * abs(counters["energy"])) < counters["best"]  # type: ignore[no-any-return]


@inline
def _note_record(layout: JumpLayout, state: JumpState) -> None:
    counters = state.counters
    if not _is_record(layout, state):
        return
    if counters["broken"]:
        counters["nearest"] = counters["distance"]
    else:
        # The objective only begins to count once a state is feasible.
        counters["weight"] = counters["weight"] or counters["bump"] / layout.scale
        counters["best"] = counters["energy"]
    counters["restart_at"] = counters["work"] + counters["patience"]
    _save_best(state)


@inline
def _next_to_mend(state: JumpState) -> int:
    """The latest row that the chain has made worse and that is still violated, a hard one if there is any."""
    counters, found, kept = state.counters, _NONE, 0
    for at in range(counters["fresh"]):
        k = state.fresh[at]
        if state.rows[k]["place"]:
            state.fresh[kept] = k
            harder = found == _NONE or state.rows[k]["place"] > 0 or state.rows[state.fresh[found]]["place"] < 0
            found, kept = kept if harder else found, kept + 1
    counters["fresh"] = kept
    if found == _NONE:
        return _NONE
    k, counters["fresh"] = state.fresh[found], kept - 1
    state.fresh[found] = state.fresh[kept - 1]
    return widened(k)


@inline
def _try_chain(layout: JumpLayout, state: JumpState, k: int) -> bool:
    """Serve row k or the objective by a chain of shifts, and say whether that lowered the weighted cost."""
    counters, length, total, cheapest, least = state.counters, 0, 0.0, 0, math.inf
    counters["fresh"], enough = 0, -_GAIN * counters["bump"]
    i, shift, cost = _best_shift(layout, state, k, 0)
    while i != _NONE:
        variable = state.variables[i]
        state.chain[length], state.undo[length] = i, variable["value"]
        value = minimum(maximum(variable["value"] + shift, variable["lower"]), variable["upper"])
        move_to(layout, state, np.uint64(i), value)
        length, total = length + 1, total + cost
        if total < least:
            cheapest, least = length, total
        if not counters["broken"]:
            _note_record(layout, state)
        if total < enough or length == counters["depth"]:
            break
        i = _NONE
        while i == _NONE:
            broken = _next_to_mend(state)
            if broken == _NONE:
                break
            i, shift, cost = _best_shift(layout, state, broken, length)
    # A chain that changes nothing crosses a plateau, and now and then a dear one leaves a valley.
    kept = cheapest if least <= -enough or draw_share(state) < counters["noise"] else 0
    for link in range(length - 1, kept - 1, -1):
        move_to(layout, state, np.uint64(state.chain[link]), state.undo[link])
    counters["moves"] += 1
    for link in range(kept):
        variable, until = (
            state.variables[state.chain[link]],
            counters["moves"] + _LEAST_TENURE + draw(state.counters, _TENURES),
        )
        if variable["value"] > state.undo[link]:
            variable["may_fall"] = until
        else:
            variable["may_rise"] = until
    return bool(least < enough)


@inline
def _raise_weight(layout: JumpLayout, state: JumpState, k: int) -> None:
    counters = state.counters
    if k != _OBJECTIVE and state.rows[k]["place"] >= 0:
        state.rows[k]["weight"] += counters["bump"]
    elif not counters["broken"]:
        counters["weight"] = counters["weight"] * 1.02 + 0.1 * counters["bump"] / layout.scale
        counters["weight"] = minimum(counters["weight"], 1e9 * counters["bump"] / layout.scale)
    counters["bump"] *= counters["growth"]
    if counters["bump"] > _HEAVIEST:
        for row in state.rows:
            row["weight"] /= _HEAVIEST
        counters["weight"], counters["bump"] = counters["weight"] / _HEAVIEST, counters["bump"] / _HEAVIEST


@inline
def _pick(layout: JumpLayout, state: JumpState) -> int:
    """A broken row; or, while the energy is no better than the best, sometimes a paying row or the objective."""
    counters = state.counters
    lagging = counters["energy"] >= counters["best"]
    if counters["broken"] and (not lagging or draw(state.counters, counters["broken"] + 1)):
        return widened(state.broken[draw(state.counters, counters["broken"])])
    if counters["paying"] and (not len(layout.priced) or draw(state.counters, 2)):
        return widened(state.paying[draw(state.counters, counters["paying"])])
    return _OBJECTIVE


@inline
def _kick(state: JumpState, i: Any) -> None:
    """Give a variable a random value of about its present size. Nothing else is brought up to date."""
    variable = state.variables[i]
    span = 2 * (1 + abs(variable["value"]))
    low, high = (
        maximum(variable["lower"], variable["value"] - span),
        minimum(variable["upper"], variable["value"] + span),
    )
    value = low + draw_share(state) * (high - low + variable["integer"])
    variable["value"] = np.floor(value) if variable["integer"] else value
    note_change(state, i)


@inline
def _restart(layout: JumpLayout, state: JumpState, entries: int) -> None:
    """Set out with even weights from near the best state, and with new settings, as no one choice suits all."""
    counters = state.counters
    for k in range(counters["changes"]):
        state.variables[state.changes[k]]["value"] = state.best[state.changes[k]]
    _save_best(state)
    for _ in range(int((2 * len(state.variables)) ** draw_share(state)) if counters["patience"] else 0):
        _kick(state, draw(state.counters, len(state.variables)))
    for row in state.rows:
        row["weight"] = 1.0
    counters["bump"], counters["weight"] = 1.0, (counters["best"] < math.inf) / layout.scale
    counters["depth"] = 2 + int((LONGEST_CHAIN - 2) ** draw_share(state) ** 1.5)
    counters["breadth"] = 8 << draw(state.counters, 4)
    counters["growth"] = 1 + 0.003 * 0.002 ** draw_share(state)
    counters["noise"] = 0.05 * 0.01 ** draw_share(state)
    counters["patience"] = int(_PATIENCE_GROWTH * counters["patience"]) or _FIRST_PATIENCE * entries
    counters["restart_at"], counters["recount_at"] = counters["work"] + counters["patience"], 0


@kernel
def jump_steps(layout: JumpLayout, state: JumpState, goal: float, steps: int) -> None:
    """Work for so many steps, unless a feasible state reaches the goal."""
    counters, entries = state.counters, len(state.slopes) + len(state.variables) + len(layout.couplings.places) // 8
    counters["allowed"] += steps * STEP_WORK
    while counters["work"] < counters["allowed"] and counters["best"] > goal:
        if counters["work"] >= counters["restart_at"]:
            _restart(layout, state, entries)
        if counters["work"] >= counters["recount_at"]:
            recount(layout, state)
            counters["recount_at"] = counters["work"] + _RECOUNT_EVERY * entries
        _note_record(layout, state)
        k = _pick(layout, state)
        if not _try_chain(layout, state, k):
            _raise_weight(layout, state, k)
