"""Dual fixing: a variable that can go one way with no loss to the objective or to any row goes all the way."""

import numpy as np

from lehr.constrained.reductions.draft import Draft
from lehr.constrained.reductions.terms import marked, no_terms, scaled_range


def fix_dominated_columns(draft: Draft, *, keep_all: bool) -> None:
    """If the way has no end, the variable meets all its rows, which go; and if it gains, the model is unbounded."""
    (rows, columns, values), couplings, free = draft.terms, draft.couplings, draft.active & ~draft.multiplied
    has_low, has_high, rising = np.isfinite(draft.low)[rows], np.isfinite(draft.high)[rows], values > 0
    may_fall = free & ~marked(columns[np.where(rising, has_low, has_high)], draft.size)
    may_rise = free & ~marked(columns[np.where(rising, has_high, has_low)], draft.size)
    if not (may_fall | may_rise).any():
        return
    couplings = couplings.where((may_fall | may_rise)[couplings.rows])
    slopes = scaled_range(couplings.values, draft.lower[couplings.columns], draft.upper[couplings.columns])
    least, most = (draft.linear + couplings.totals(each, draft.size) for each in slopes)
    concave = marked(couplings.rows[(couplings.rows == couplings.columns) & (couplings.values < 0)], draft.size)
    bottomless, topless = np.isinf(draft.lower), np.isinf(draft.upper)
    if (may_fall & bottomless & ((least > 0) | concave)).any() or (may_rise & topless & ((most < 0) | concave)).any():
        # All that is left to find out is whether any state is feasible.
        draft.unbounded, draft.linear, draft.couplings = True, np.zeros(draft.size), no_terms()
        draft.edits += 1
        return
    if keep_all:
        return
    falls, rises = may_fall & (least >= 0), may_rise & (most <= 0)
    down = falls & ~bottomless
    up = rises & ~topless & ~down
    draft.upper[down], draft.lower[up] = draft.lower[down], draft.upper[up]
    draft.edits += int((down | up).any())
    if (endless := (falls | rises) & ~down & ~up & draft.plain).any():
        variables, entries = np.flatnonzero(endless), draft.terms.where(endless[columns])
        wishes = np.clip(0, draft.lower[variables], draft.upper[variables])
        draft.drop_variables(variables, draft.completion(variables, wishes, entries))
        draft.drop_rows(entries.rows)
