"""Bound propagation: the bounds on variables that linear constraints imply."""

import numpy as np
from numpy.typing import NDArray

from lehr.binary.constraints import Constraints

Vector = NDArray[np.float64]

_MOST_ROUNDS = 1000
_ROUNDS_WITHOUT_A_NEW_BOUND = 10
_MARGIN = 1e-11


def pinned(constraints: Constraints, low: Vector, high: Vector) -> Vector:
    """The one value that each variable's bounds, or an equation in it alone, leave it; NaN where they leave more."""
    matrix, values = constraints.matrix, np.full(len(low), np.nan)
    rows = np.flatnonzero((np.diff(matrix.indptr) == 1) & (constraints.low == constraints.high))
    values[matrix.indices[matrix.indptr[rows]]] = constraints.low[rows] / matrix.data[matrix.indptr[rows]]
    return np.where(low == high, low, np.clip(values, low, high))


def tightened(constraints: Constraints, low: Vector, high: Vector, chosen: NDArray[np.bool_]) -> tuple[Vector, Vector]:
    """Narrow the bounds of the `chosen` integers, one row at a time, without losing any feasible solution.

    Bounds never cross: where rows contradict each other, a variable is left one value, which breaks some row.
    """
    terms = constraints.matrix.tocoo()
    limits = np.concatenate([constraints.high, -constraints.low]) + np.tile(constraints.tolerance, 2)
    # Every row becomes two of the form sum ≤ limit.
    rows = np.concatenate([terms.row, terms.row + len(constraints)])
    columns, weights = np.tile(terms.col, 2), np.concatenate([terms.data, -terms.data])
    useful = np.isfinite(limits[rows]) & np.isin(rows, rows[chosen[columns]])
    rows, columns, weights = rows[useful], columns[useful], weights[useful]
    rising, patience = weights > 0, _ROUNDS_WITHOUT_A_NEW_BOUND
    for _ in range(_MOST_ROUNDS):
        least = weights * np.where(rising, low[columns], high[columns])
        endless = ~np.isfinite(least)
        least[endless] = 0
        total, size, unknown = (np.bincount(rows, part, len(limits))[rows] for part in (least, np.abs(least), endless))
        slack = limits[rows] - (total - least) + _MARGIN * (size + np.abs(limits[rows]))
        known = chosen[columns] & (unknown == endless)
        new_low, new_high = low.copy(), high.copy()
        np.minimum.at(new_high, columns[known & rising], np.floor(slack / weights)[known & rising])
        np.maximum.at(new_low, columns[known & ~rising], np.ceil(slack / weights)[known & ~rising])
        new_high = np.maximum(new_high, low)
        new_low = np.minimum(new_low, new_high)
        patience -= np.isinf([low, high]).sum() == np.isinf([new_low, new_high]).sum()
        if not patience or np.array_equal([low, high], [new_low, new_high]):
            break
        low, high = new_low, new_high
    return low, high
