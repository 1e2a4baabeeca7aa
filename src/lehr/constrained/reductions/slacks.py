"""Slack variables, and those that stand for an absolute value, become the prices of soft rows."""

import numpy as np

from lehr.constrained.reductions.completion import ranks, unrivalled
from lehr.constrained.reductions.draft import Draft
from lehr.constrained.reductions.terms import Mask, Sums, marked, no_terms, scaled_range
from lehr.constrained.rows import Indices, Vector


def price_slacks(draft: Draft) -> None:
    """A slack is in one row, and rests where it costs least. It leaves there only as far as the row demands.

    Several alike that ease one side of a row are the row's subject, as in a knapsack, and stay.
    """
    couplings, binary = draft.couplings, draft.binary
    lone = (draft.degrees == 1) & ~draft.multiplied
    lone[couplings.rows[couplings.rows != couplings.columns]] = False
    if not lone.any():
        return
    rows, variables, weights = entries = draft.terms.where(lone[draft.terms.columns] & draft.hard[draft.terms.rows])
    costs, curvatures = draft.linear[variables], couplings.totals(couplings.values, draft.size)[variables]
    lower, upper = draft.lower[variables], draft.upper[variables]
    rests, sound = _rests(costs, curvatures, lower, upper)
    down, up = scaled_range(weights, lower - rests, upper - rests)
    raises, lowers = (up > 0) & np.isfinite(draft.low[rows]), (down < 0) & np.isfinite(draft.high[rows])

    rank, squared = ranks(draft.integer, binary)[variables], curvatures > 0
    chosen = sound & unrivalled(rows, rank, raises) & unrivalled(rows, rank, lowers)
    if not chosen.any():
        return
    chosen &= draft.unit_steps(entries) & (~draft.integer[variables] | (rests % 1 == 0))
    # A row's two prices are both squared, or neither.
    chosen &= ~(squared & marked(rows[chosen & ~squared], draft.height)[rows])
    # An equation with one slack simply defines it.
    alone = np.bincount(rows[chosen], minlength=draft.height)[rows] == 1
    chosen &= ~(alone & (draft.low == draft.high)[rows] & ~squared & (rank > 1))
    # A few binary variables that happen to be in one row each are no reason to give a model soft rows.
    if draft.hard.all() and not (chosen & (rank > 1)).any() and not draft.is_most_of_objective(chosen.sum()):
        return
    if not chosen.any():
        return

    prices = np.where(squared, curvatures / 2 / weights**2, np.abs(costs / weights))
    draft.constant += float((costs + curvatures * rests / 2)[chosen] @ rests[chosen])
    order = np.flatnonzero(chosen)[np.argsort(variables[chosen])]
    sides = np.where(raises, draft.low[rows], -np.inf)[chosen], np.where(lowers, draft.high[rows], np.inf)[chosen]
    draft.drop_variables(
        variables[order], draft.completion(variables[order], rests[order], entries.where(chosen), *sides)
    )
    settled = entries.totals(weights * rests * chosen, draft.height)
    draft.low -= settled
    draft.high -= settled
    raises, lowers = raises & chosen, lowers & chosen
    limits = np.full((2, draft.height), [[-np.inf], [np.inf]])
    limits[0, rows[raises]] = (draft.low[rows] - np.where(raises, up, 0))[raises]
    limits[1, rows[lowers]] = (draft.high[rows] - np.where(lowers, down, 0))[lowers]
    _keep_limits(draft, np.arange(draft.height), *limits)
    draft.under[rows[raises]], draft.over[rows[lowers]] = prices[raises], prices[lowers]
    draft.squared[rows[chosen]] = squared[chosen]


def _rests(costs: Vector, curvatures: Vector, lower: Vector, upper: Vector) -> tuple[Vector, Mask]:
    """Where each variable costs least, and whether its cost from there is linear or a square."""
    vertices = -costs / np.where(curvatures > 0, curvatures, 1)
    idle = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0))
    rests = np.where(curvatures > 0, vertices, np.where(costs > 0, lower, np.where(costs < 0, upper, idle)))
    sound = (curvatures >= 0) & np.isfinite(rests) & (lower <= rests) & (rests <= upper)
    return np.where(sound, rests, idle), sound


def _keep_limits(draft: Draft, rows: Indices, low: Vector, high: Vector) -> None:
    """Add hard copies of soft rows, where a bound on the slack limits how far they can be broken."""
    if np.isfinite(low).any() or np.isfinite(high).any():
        least, most = draft.activities()
        binds = (least[rows] < low) | (most[rows] > high)
        draft.add_rows(draft.sums(rows[binds]), low[binds], high[binds], draft.tolerance[rows[binds]])


def price_absolute_values(draft: Draft) -> None:
    """With w ≥ b₁ − s and w ≥ b₂ + k·s as its only rows, a costly w is a price on both sides of the sum s."""
    chosen = (draft.degrees == 2) & (draft.linear != 0) & draft.plain & ~draft.binary
    if not chosen.any():
        return
    rows, variables, weights = entries = draft.terms.where(chosen[draft.terms.columns])
    # Rows are divided by these, to read w + s ≥ b for the variable or its negative, whichever is pushed down.
    divisors = weights * np.sign(draft.linear[variables])
    floors, ceilings = scaled_range(1 / divisors, draft.low[rows], draft.high[rows])
    fit = np.isfinite(floors) & np.isinf(ceilings) & (draft.hard & ~draft.quadratic_rows)[rows]
    fit &= draft.unit_steps(entries)
    ends = np.argsort(variables, kind="stable").reshape(-1, 2)
    lengths = draft.lengths[rows[ends]]
    ends = ends[fit[ends].all(axis=1) & (lengths[:, 0] == lengths[:, 1]) & (lengths[:, 0] > 1)]
    if not len(ends):
        return
    one, other = (draft.others(rows[each], variables[each], 1 / divisors[each]) for each in ends.T)
    ratios = -other.values / one.values
    slopes = ratios[one.starts(len(ends))[:-1]]
    unlike = (one.columns != other.columns) | (np.abs(ratios - slopes[one.rows]) > 1e-15 * np.abs(ratios))
    if not len(kept := np.flatnonzero((slopes > 0) & ~marked(one.rows[unlike], len(ends)))):
        return

    (first, second), slopes, names = ends[kept].T, slopes[kept], variables[ends[kept, 0]]
    costs, entries = draft.linear[names], entries.where(marked(ends[kept], entries.size))
    least, most = scaled_range(np.sign(costs), draft.lower[names], draft.upper[names])
    crossing = (slopes * floors[first] + floors[second]) / (1 + slopes)
    base = np.maximum(least, np.where(draft.integer[names], np.ceil(crossing), crossing))
    draft.constant += float(np.abs(costs) @ base)
    tolerance = np.minimum(*(draft.tolerance[rows[each]] / np.abs(weights[each]) for each in (first, second)))
    draft.drop_variables(names, draft.completion(names, -np.inf * costs, entries))
    draft.drop_rows(entries.rows)
    high = (base - floors[second]) / slopes
    sums = Sums(one.picked(kept), no_terms(), len(kept))
    soft = draft.add_rows(sums, np.minimum(floors[first] - base, high), high, tolerance / np.maximum(slopes, 1))
    _keep_limits(draft, soft, floors[first] - most, (most - floors[second]) / slopes)
    draft.under[soft], draft.over[soft] = np.abs(costs), np.abs(costs) * slopes
