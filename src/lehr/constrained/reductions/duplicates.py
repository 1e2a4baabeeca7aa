"""Rows that are multiples of one another, such as the two halves of an equation, become one."""

import numpy as np

from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.terms import changes, marked, scaled_range, scattered
from lehr.constrained.rows import Indices, Vector


def merge_duplicate_rows(draft: Draft) -> None:
    terms, starts, lengths = draft.terms, draft.starts, draft.lengths
    rows = np.flatnonzero((lengths > 0) & ~draft.quadratic_rows)
    leading = np.ones(draft.height)
    leading[rows] = terms.values[starts[rows]]
    shapes = terms._replace(values=terms.values / leading[terms.rows])
    hashes = terms.totals(shapes.values * scattered(draft.size)[terms.columns], draft.height)
    if changes(np.sort(hashes[rows])).all():
        return
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    heads = changes(hashes[rows])
    leaders = rows[heads][np.cumsum(heads) - 1]
    alike = (rows != leaders) & (lengths[rows] == lengths[leaders])
    rows, leaders = rows[alike], leaders[alike]
    one, other = shapes.picked(rows), shapes.picked(leaders)
    alike = ~marked(one.rows[(one.columns != other.columns) | (one.values != other.values)], len(rows))
    heads_of_groups = np.unique(leaders[alike])
    rows, leaders = (np.concatenate([heads_of_groups, each[alike]]) for each in (rows, leaders))
    order = np.argsort(leaders, kind="stable")
    rows, leaders = rows[order], leaders[order]
    _merge(draft, rows[draft.hard[rows]], leaders[draft.hard[rows]], leading)
    left = draft.lengths[rows] > 0
    _merge(draft, rows[left], leaders[left], leading)


def _merge(draft: Draft, rows: Indices, groups: Indices, leading: Vector) -> None:
    """Merge each group into its first row, unless a soft side would have to share its place."""
    is_head = changes(groups)
    if is_head.all():
        return
    heads, places = np.flatnonzero(is_head), np.cumsum(is_head) - 1
    factors = leading[rows[heads]][places] / leading[rows]
    low, high = scaled_range(factors, draft.low[rows], draft.high[rows])
    units, prices = np.abs(factors) ** (1 + draft.squared[rows]), np.array([draft.under[rows], draft.over[rows]])
    bounded = np.isfinite([low, high])
    prices = np.where(bounded, np.where(factors > 0, prices, prices[::-1]) / units, np.inf)
    soft = np.isfinite(prices)
    squared, linear = (np.logical_or.reduceat(soft.any(axis=0) & (draft.squared[rows] == way), heads) for way in (1, 0))
    crowded = np.logical_or.reduceat(soft, heads, axis=1) & (np.add.reduceat(bounded, heads, axis=1, dtype=int) > 1)
    low, high = np.maximum.reduceat(low, heads), np.minimum.reduceat(high, heads)
    tolerances = draft.tolerance[rows] * np.abs(factors)
    if (~squared & ~linear & (low - high > 2 * np.maximum.reduceat(tolerances, heads))).any():
        raise InfeasibleError
    merged = ~crowded.any(axis=0) & ~(squared & linear) & (low <= high)
    kept = rows[heads[merged]]
    draft.low[kept], draft.high[kept], draft.squared[kept] = low[merged], high[merged], squared[merged]
    draft.under[kept], draft.over[kept] = np.minimum.reduceat(prices, heads, axis=1)[:, merged]
    draft.tolerance[kept] = np.minimum.reduceat(tolerances, heads)[merged]
    draft.drop_rows(rows[merged[places] & ~is_head])
