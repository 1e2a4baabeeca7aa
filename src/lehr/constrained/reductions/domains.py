"""Reductions that follow from bounds: fixed variables, singleton rows and redundant rows."""

import numpy as np

from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.propagation import implied_bounds
from lehr.constrained.reductions.terms import Terms, scaled_range


def tighten_bounds(draft: Draft, *, reals: bool) -> None:
    """Keep what propagation finds. Until the end, a real keeps only a fixing: its own bounds say what it is for."""
    _bound_by_singleton_rows(draft)
    lower, upper = implied_bounds(draft)
    kept = draft.integer | (lower == upper) | reals
    draft.lower[kept], draft.upper[kept] = lower[kept], upper[kept]


def settle_variables(draft: Draft) -> None:
    """Take out fixed variables, make binary the integers that have two values, and use that x² = x for those."""
    span = draft.upper - draft.lower
    variables = np.flatnonzero(draft.active & ((span == 0) | (draft.integer & (span == 1) & (draft.lower != 0))))
    if len(variables):
        draft.rescale(variables, span[variables], draft.lower[variables])
    couplings, products = draft.couplings, draft.products
    if couplings.size and (squares := (couplings.rows == couplings.columns) & draft.binary[couplings.rows]).any():
        draft.linear[couplings.rows[squares]] += couplings.values[squares] / 2
        draft.couplings = couplings.where(~squares)
    first, second = products.factors
    if products.size and (squares := (first == second) & draft.binary[first]).any():
        draft.terms = draft.terms.plus(Terms(products.rows, first, products.values).where(squares))
        draft.products = products.where(~squares)


def drop_redundant_rows(draft: Draft) -> bool:
    """Drop each row that no state can break, and charge for the constant ones. Returns whether all can hold.

    A row that stays keeps both of its sides if it is an equation, by which heuristics know it.
    """
    least, most = draft.activities()
    hard_low, hard_high = np.isinf(draft.under), np.isinf(draft.over)
    broken = (hard_low & (most < draft.low - draft.tolerance)) | (hard_high & (least > draft.high + draft.tolerance))
    idle_low = (least >= draft.low - hard_low * draft.tolerance) | (draft.under == 0)
    idle_high = (most <= draft.high + hard_high * draft.tolerance) | (draft.over == 0)
    constant = (draft.lengths == 0) & ~draft.quadratic_rows
    for excess, prices, paid in (draft.low, draft.under, ~hard_low), (-draft.high, draft.over, ~hard_high):
        if (paid := paid & constant & (excess > draft.tolerance)).any():
            draft.constant += float(prices[paid] @ excess[paid] ** (1 + draft.squared[paid]))
    gone = ((idle_low & idle_high) | constant) & (~constant | np.isfinite(draft.low) | np.isfinite(draft.high))
    equation = (draft.low == draft.high) & hard_low & hard_high
    idle_low, idle_high = idle_low & ~equation, idle_high & ~equation
    draft.low[idle_low], draft.under[idle_low] = -np.inf, np.inf
    draft.high[idle_high], draft.over[idle_high] = np.inf, np.inf
    draft.drop_rows(gone)
    return not (broken & constant).any()


def _bound_by_singleton_rows(draft: Draft) -> None:
    single = (draft.lengths == 1) & draft.hard & ~draft.quadratic_rows
    if not single.any():
        return
    rows, variables, values = draft.terms.where(single[draft.terms.rows])
    ends = draft.low[rows] / values, draft.high[rows] / values
    (least, most), allowance = scaled_range(np.ones(len(rows)), *ends), draft.tolerance[rows] / np.abs(values)
    whole = draft.integer[variables]
    least, most = np.where(whole, np.ceil(least - allowance), least), np.where(whole, np.floor(most + allowance), most)
    lower, upper = draft.lower.copy(), draft.upper.copy()
    np.maximum.at(lower, variables, least)
    np.minimum.at(upper, variables, most)
    # Where bounds cross, the rows stay, for propagation to judge with their tolerances.
    sound = lower <= upper
    if (~sound & draft.integer).any():
        raise InfeasibleError
    draft.lower[sound], draft.upper[sound] = lower[sound], upper[sound]
    draft.drop_rows(rows[sound[variables]])
