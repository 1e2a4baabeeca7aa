"""Rows in their plainest form: whole coefficients with no common factor where possible, positive if all one sign."""

from typing import Any

import numpy as np

from lehr.constrained.reductions.draft import Draft
from lehr.constrained.reductions.terms import Terms, changes, marked
from lehr.constrained.rows import Vector

_ROUNDING, _LARGEST_RATIO = 1e-15, 1e6


def normalise_rows(draft: Draft) -> None:
    """A row whose sum is whole gets whole bounds on its hard sides, and needs no tolerance."""
    if (draft.terms.values != 1).any() and ((divisors := _divisors(draft)) != 1).any():
        _divide(draft, divisors)
    if not (
        draft.tolerance.any() or (draft.low != np.rint(draft.low)).any() or (draft.high != np.rint(draft.high)).any()
    ):
        return
    sizes = sum(each.totals(np.abs(each.values), draft.height) for each in (draft.terms, draft.products))
    whole = draft.whole_rows() & (sizes > 0) & (sizes < 2**53)
    draft.low = np.where(whole & np.isinf(draft.under), np.ceil(draft.low - draft.tolerance) + 0.0, draft.low)
    draft.high = np.where(whole & np.isinf(draft.over), np.floor(draft.high + draft.tolerance) + 0.0, draft.high)
    draft.tolerance[whole] = 0
    if len(rows := np.flatnonzero((draft.low > draft.high) & ~draft.hard)):
        # A hard side has been rounded past a soft one.
        draft.add_rows(draft.sums(rows), -np.inf, draft.high[rows], like=rows)
        draft.high[rows] = np.inf


def _divisors(draft: Draft) -> Vector:
    """For linear rows of integers, the common factor, or the least coefficient if it divides the others."""
    rows, columns, values = draft.terms
    divisors, filled = np.ones(draft.height), np.flatnonzero(draft.lengths)
    divisors[filled] = np.minimum.reduceat(np.abs(values), draft.starts[filled])
    divisors[rows[~draft.integer[columns]]] = 1
    odd = draft.terms.where((divisors != 1)[rows])
    if odd.size:
        sizes, heads = np.abs(odd.values), np.flatnonzero(changes(odd.rows))
        ratios, least = sizes / divisors[odd.rows], divisors[odd.rows[heads]]
        uneven = (np.abs(ratios - np.rint(ratios)) > _ROUNDING * ratios) | (ratios > _LARGEST_RATIO)
        whole = (sizes == np.rint(sizes)) & (sizes < 2**53)
        common = np.gcd.reduceat(np.where(whole, sizes, 1).astype(np.int64), heads)
        fractional = np.where(np.logical_or.reduceat(uneven, heads), 1, least)
        divisors[odd.rows[heads]] = np.where(np.logical_and.reduceat(whole, heads), common, fractional)
    for bounds, prices in (draft.low, draft.under), (draft.high, draft.over):
        # Prices that are whole should stay so.
        divisors[np.isfinite(prices) & (divisors > 1) & (bounds / divisors != np.rint(bounds / divisors))] = 1
    divisors[filled] *= np.where(marked(rows[values > 0], draft.height)[filled], 1, -1)
    divisors[draft.products.rows] = 1
    return divisors


def _divide(draft: Draft, divisors: Vector) -> None:
    rows, columns, values = draft.terms
    sizes, values = np.abs(divisors), values / divisors[rows]
    draft.terms = Terms(rows, columns, np.where((sizes != 1)[rows], np.rint(values), values))

    def turned(one: Any, other: Any) -> tuple[Vector, Vector]:
        return np.where(divisors < 0, other, one), np.where(divisors < 0, one, other)

    draft.low, draft.high = turned(draft.low / divisors, draft.high / divisors)
    units = sizes ** (1 + draft.squared)
    draft.under, draft.over = turned(draft.under * units, draft.over * units)
    draft.tolerance /= sizes
