"""Adaptive penalties (row weighting) and an augmented Lagrangian, both updated after every sweep.

A soft row costs its weight times its violation. The weights rise where rows are broken, and all move together so that
the number broken follows a falling schedule. A wide row, such as a knapsack's, also has the term of an augmented
Lagrangian. Its multiplier prices the row's resource, so that single flips near the bound cost next to nothing, and
its penalty parameter `rho` holds the sum within about one coefficient of the bound.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.state import ConstrainedState, save_best
from lehr.constrained.structure import ConstraintLayout
from lehr.jit.decorators import inline
from lehr.jit.scalars import maximum, minimum

# `pending` is a move's change in the sum. The multiplier is `rho` times `shift`, and any violation costs `step`.
ROW = np.dtype(
    [(name, np.float64) for name in ("sum", "pending", "low", "high", "unit", "weight", "rho", "shift", "step", "cost")]
)
_STEP = 0.2
# The share of rows broken at first, the number at the end, and the mean square distance of a wide row from its bound.
_FIRST_BROKEN, _LAST_BROKEN, _SPREAD = 0.03, 1.5, 0.4
# Of very few rows, no more than this share may be broken on average.
_MOST_BROKEN = 0.6
_MULTIPLIER_STEP, _MIN_RHO, _LEAST_WEIGHT, _MOST_WEIGHT = 0.1, 0.05, 0.01, 1e12


def new_rows(layout: ConstraintLayout, temperature: float) -> NDArray[np.void]:
    rows = np.zeros(len(layout.low), ROW)
    rows["low"], rows["high"], rows["unit"], rows["step"] = layout.low, layout.high, layout.units, _STEP * ~layout.tight
    rows["weight"], rows["rho"][layout.wide] = 2 * temperature, temperature
    rows["weight"][layout.wide] = _LEAST_WEIGHT * temperature
    return rows


@inline
def violation_of(row: Any, total: float) -> float:
    return maximum(maximum(total - row["high"], row["low"] - total), 0.0) * row["unit"]  # type: ignore[no-any-return]


@inline
def penalty_of(row: Any, total: float) -> float:
    violation, shifted = violation_of(row, total), violation_of(row, total + row["shift"])
    return row["weight"] * (violation + row["step"] * (violation > 0)) + 0.5 * row["rho"] * shifted * shifted  # type: ignore[no-any-return]


@inline
def update_penalties(
    layout: ConstraintLayout, state: ConstrainedState, temperature: float, along: float, rate: float
) -> None:
    rows, counters, broken, distance = state.rows, state.counters, 0.0, 0.0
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
    wanted = fewest * maximum(_FIRST_BROKEN * len(rows) / fewest, 1.0) ** maximum(1 - along / 0.8, 0.0)
    factor = math.exp(rate * (minimum((broken - wanted) / wanted, 1.0) - broken / maximum(len(rows), 1)))
    for row in rows:
        row["weight"] = minimum(
            maximum(row["weight"] * factor, _LEAST_WEIGHT * temperature), _MOST_WEIGHT * temperature
        )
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
def recount(layout: ConstraintLayout, state: ConstrainedState) -> None:
    """Add up the rows afresh, so that rounding cannot build up in them."""
    rows, broken = layout.rows, 0
    for k in range(len(state.rows)):
        total = 0.0
        for entry in range(rows.starts[k], rows.starts[k + 1]):
            total += rows.values[entry] * state.bits[rows.places[entry]]
        state.rows[k]["sum"], state.rows[k]["cost"] = total, penalty_of(state.rows[k], total)
        broken += violation_of(state.rows[k], total) > 0
    state.counters["broken"] = broken
