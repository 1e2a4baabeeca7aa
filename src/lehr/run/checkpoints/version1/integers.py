"""Format 1's `IntegerProblem`, which is a `Model` now: how it was known, and what its bits stood for.

The file holds neither the bounds that were searched nor the bits' weights, so they are worked out just as they were.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.run.checkpoints.identity import Identity, described

Vector = NDArray[np.float64]

_LARGEST, _MOST_ROUNDS, _PATIENCE, _MARGIN = 10**12, 1000, 10, 1e-11
_SPIN = 4


def identity(saved: Identity, model: Any) -> Identity:
    """A `Model` tidies its bounds, so it is enough that either the stated or the searched ones are the same."""
    kinds, (least, greatest) = _kinds(model), _searched_bounds(model)
    stated = described([("problem.low", model.low), ("problem.high", model.high)])
    searched = described([("problem.least", least), ("problem.greatest", greatest)])
    if searched.items() <= saved.items():
        stated = {name: saved[name] for name in stated}
    # Format 1 had nothing but hard linear rows.
    plain = model.constraints.plain and not model.sets and np.isin(model.integrality, (0, 1, _SPIN)).all()
    return stated | described([("problem.kinds", kinds if plain else None), ("problem.labels", list(model.labels))])


def decoder(model: Any) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """A variable was its least value plus some of 1, 2, 4, …, the last cut short to reach its greatest."""
    (least, greatest), steps = _searched_bounds(model), np.maximum(_kinds(model), 1)
    spans = ((greatest - least) / steps).astype(np.int64)
    counts = np.frexp(spans)[1]
    starts, owners = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(model.size), counts)
    powers = 2 ** (np.arange(len(owners)) - starts[owners])
    weights = np.minimum(powers, spans[owners] + 1 - powers) * steps[owners]
    dtype = np.int64 if model.integer.all() else np.float64
    return lambda bits: (least + np.bincount(owners, weights * bits, model.size)).astype(dtype)


def _kinds(model: Any) -> NDArray[np.int64]:
    """The step from one value to the next: 0 for a real, which had to be fixed."""
    return np.where(model.integrality == _SPIN, 2, model.integer).astype(np.int64)


def _searched_bounds(model: Any) -> tuple[Vector, Vector]:
    rows, kinds, values = model.constraints, _kinds(model), np.full(model.size, np.nan)
    matrix = sparse.csr_array(rows.matrix[:, : model.size])
    single = np.flatnonzero((np.diff(matrix.indptr) == 1) & (rows.low == rows.high))
    values[matrix.indices[matrix.indptr[single]]] = rows.low[single] / matrix.data[matrix.indptr[single]]
    values = np.where(model.low == model.high, model.low, np.clip(values, model.low, model.high))
    low = np.where(kinds == 0, values, np.where(model.low < -_LARGEST, -np.inf, model.low))
    high = np.where(kinds == 0, values, np.where(model.high > _LARGEST, np.inf, model.high))
    return _tightened(matrix.tocoo(), np.r_[rows.high, -rows.low], low, high, (kinds == 1) & (high > low + 1))


def _tightened(terms: Any, limits: Vector, low: Vector, high: Vector, chosen: Any) -> tuple[Vector, Vector]:
    rows = np.r_[terms.row, terms.row + terms.shape[0]]
    columns, weights = np.tile(terms.col, 2), np.r_[terms.data, -terms.data]
    useful = np.isfinite(limits[rows]) & np.isin(rows, rows[chosen[columns]])
    rows, columns, weights = rows[useful], columns[useful], weights[useful]
    rising, patience = weights > 0, _PATIENCE
    for _ in range(_MOST_ROUNDS):
        least = weights * np.where(rising, low[columns], high[columns])
        endless = ~np.isfinite(least)
        least[endless] = 0
        total, size, unknown = (np.bincount(rows, part, len(limits))[rows] for part in (least, np.abs(least), endless))
        room = (limits[rows] - (total - least) + _MARGIN * (size + np.abs(limits[rows]))) / weights
        known, new_low, new_high = chosen[columns] & (unknown == endless), low.copy(), high.copy()
        np.minimum.at(new_high, columns[known & rising], np.floor(room[known & rising]))
        np.maximum.at(new_low, columns[known & ~rising], np.ceil(room[known & ~rising]))
        new_high = np.maximum(new_high, low)
        new_low = np.minimum(new_low, new_high)
        patience -= np.isinf([low, high]).sum() == np.isinf([new_low, new_high]).sum()
        if not patience or np.array_equal([low, high], [new_low, new_high]):
            break
        low, high = new_low, new_high
    return low, high
