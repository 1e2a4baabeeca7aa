"""Long quadratic rows that linear ones can replace, with no new variables."""

import numpy as np

from lehr.constrained.reductions.draft import Draft
from lehr.constrained.reductions.lowering import LARGEST_BIG_M, Conditions, lower_conditions
from lehr.constrained.reductions.terms import Sums, Terms, changes, linear_sums, marked, no_terms


def split_conflicts(draft: Draft) -> None:
    """Where no product of two binary variables may be 1, each pair gets a row x + y ≤ 1."""
    if not (products := draft.products).size:
        return
    (rows, _, values), (first, second), binary = products, products.factors, draft.binary
    low, high = draft.low - draft.tolerance, draft.high + draft.tolerance
    chosen = draft.quadratic_rows & draft.hard & (draft.lengths == 0) & (low <= 0) & (high >= 0)
    chosen &= marked(rows[values > 0], draft.height) != marked(rows[values < 0], draft.height)
    chosen[rows[~binary[first] | ~binary[second] | ((low[rows] <= values) & (values <= high[rows]))]] = False
    if chosen.any():
        first, second = products.where(chosen[rows]).factors
        places = np.arange(len(first))
        draft.drop_rows(chosen)
        draft.add_rows(linear_sums(len(places), (places, first, 1), (places, second, 1)), -np.inf, 1)


def split_disjunctions(draft: Draft) -> None:
    """A row whose products all share a binary variable is one linear row if that is 0, and another if it is 1."""
    if not (products := draft.products).size:
        return
    (first, second), heads, switches = products.factors, changes(products.rows), np.full(draft.height, -1)
    for factor in second, first:
        guesses = np.full(draft.height, -1)
        guesses[products.rows[heads]] = np.where(draft.binary[factor[heads]], factor[heads], -1)
        guesses[products.rows[(first != guesses[products.rows]) & (second != guesses[products.rows])]] = -1
        switches = np.where(guesses >= 0, guesses, switches)
    if (switches < 0).all():
        return
    least, most = draft.activities()
    limits = np.nan_to_num([draft.low, draft.high], posinf=0, neginf=0)
    rows = np.flatnonzero((switches >= 0) & (most - least + np.abs([least, *limits]).max(axis=0) < LARGEST_BIG_M / 4))
    if not len(rows):
        return
    switches, (terms, products, count) = switches[rows], draft.sums(rows)
    own = terms.columns == switches[terms.rows]
    shift, off = terms.totals(terms.values * own, count), terms.where(~own)
    on = off.plus(Terms(products.rows, np.add(*products.factors) - switches[products.rows], products.values))
    low, high = (np.concatenate([each[rows], each[rows] - shift]) for each in (draft.low, draft.high))
    both, sums = np.tile(rows, 2), Sums(off.plus(on._replace(rows=on.rows + count)), no_terms(), 2 * count)
    cases = draft.add_rows(sums, -np.inf, np.inf, draft.tolerance[both], like=both)
    draft.drop_rows(rows)
    conditions = Conditions(cases, np.tile(switches, 2), np.repeat([0.0, 1.0], count), low, high)
    lower_conditions(draft, conditions, draft.lower, draft.upper)
