"""Row weighting and an augmented Lagrangian, both updated after every sweep.

A hard row costs its weight times its violation. The weights rise where rows are broken, and all move together so that
the number broken follows a falling schedule. A wide row, such as a knapsack's, also has the term of an augmented
Lagrangian. Its multiplier prices the row's resource, so that single flips near the bound cost next to nothing, and
its penalty parameter `rho` holds the sum within about one coefficient of the bound.
"""

import math
from typing import Any

from lehr.constrained.annealing.state import LEAST_WEIGHT, AnnealState, save_best
from lehr.constrained.annealing.structure import AnnealLayout
from lehr.jit.decorators import inline
from lehr.jit.scalars import maximum, minimum

# The share of rows broken at first, the number at the end, and the mean square distance of a wide row from its bound.
_FIRST_BROKEN, _LAST_BROKEN, _SPREAD = 0.03, 1.5, 0.4
# Of very few rows, no more than this share may be broken on average.
_MOST_BROKEN = 0.6
_MULTIPLIER_STEP, _MIN_RHO, _MOST_WEIGHT = 0.1, 0.05, 1e12


@inline
def violation_of(row: Any, total: float) -> float:
    return maximum(maximum(total - row["high"], row["low"] - total), 0.0) * row["unit"]  # type: ignore[no-any-return]


@inline
def penalty_of(row: Any, total: float) -> float:
    violation, shifted = violation_of(row, total), violation_of(row, total + row["shift"])
    return row["weight"] * (violation + row["step"] * (violation > 0)) + 0.5 * row["rho"] * shifted * shifted  # type: ignore[no-any-return]


@inline
def update_penalties(
    layout: AnnealLayout, state: AnnealState, laxity: float, temperature: float, progress: float, rate: float
) -> None:
    rows, counters, broken, distance = state.rows[: layout.hard], state.counters, 0.0, 0.0
    for k in range(len(rows) * (counters["broken"] > 0)):
        violation = violation_of(rows[k], rows[k]["sum"])
        if violation > 0:
            share = minimum(violation, 1.0) if layout.tight[k] else 1.0
            rows[k]["weight"] *= 1 + rate * share
            broken, distance = broken + share, distance + violation
    if 0 < distance < counters["nearest"] and counters["best"] == math.inf:
        counters["nearest"] = distance
        save_best(state)
    fewest = minimum(_LAST_BROKEN, _MOST_BROKEN * maximum(len(rows), 1))
    wanted = fewest * maximum(_FIRST_BROKEN * len(rows) / fewest, 1.0) ** maximum(1 - progress / 0.8, 0.0)
    wanted *= laxity
    factor = math.exp(rate * (minimum((broken - wanted) / wanted, 1.0) - broken / maximum(len(rows), 1)))
    for row in rows:
        row["weight"] = minimum(maximum(row["weight"] * factor, LEAST_WEIGHT * temperature), _MOST_WEIGHT * temperature)
        row["cost"] = penalty_of(row, row["sum"]) if row["cost"] else 0.0
    for k in layout.wide:
        row = rows[k]
        shifted = row["sum"] + row["shift"]
        off = row["sum"] - minimum(maximum(shifted, row["low"]), row["high"])
        rho = row["rho"] * (1 + rate * minimum((off * row["unit"]) ** 2 / (_SPREAD * layout.crowding) - 1, 2.0))
        rho = minimum(maximum(rho, _MIN_RHO * temperature), _MOST_WEIGHT * temperature)
        row["shift"], row["rho"] = (row["shift"] + _MULTIPLIER_STEP * off) * row["rho"] / rho, rho
        row["cost"] = penalty_of(row, row["sum"])


@inline
def raise_walls(layout: AnnealLayout, state: AnnealState, wall: float) -> None:
    for row in state.rows[: layout.hard]:
        row["weight"], row["step"], row["rho"], row["cost"] = wall, 1.0, 0.0, 0.0
    state.counters["walled"] = 1


@inline
def recount(layout: AnnealLayout, state: AnnealState) -> None:
    """Add up the rows afresh, so that rounding cannot build up in them. A product is in the slopes of both factors."""
    entries, broken = layout.entries, 0
    for k in range(len(state.rows)):
        total = 0.0
        for place in range(entries.row_starts[k], entries.row_starts[k + 1]):
            entry = entries.row_entries[place]
            total += (entries.columns.values[entry] + state.slopes[entry]) * state.bits[entries.row_variables[place]]
        state.rows[k]["sum"], state.rows[k]["cost"] = total / 2, penalty_of(state.rows[k], total / 2)
        broken += k < layout.hard and violation_of(state.rows[k], total / 2) > 0
    state.counters["broken"] = broken
