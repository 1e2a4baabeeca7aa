"""Variables that an equation defines are replaced by their definitions."""

from typing import NamedTuple

import numpy as np

from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.terms import (
    Sums,
    Terms,
    changes,
    marked,
    no_terms,
    pair_code,
    scattered,
    unbeaten,
)
from lehr.constrained.rows import Indices, Vector

# A smaller share of its row's total than this would make a coefficient magnify rounding.
_LEAST_PIVOT = 1e-4
# A sum of integers is worth copying into this many rows, since no move of one variable can keep its equation.
_MOST_COPIES = 12


class _Copies(NamedTuple):
    copies: Indices
    originals: Indices

    def __call__(self, values: Vector) -> None:
        values[self.copies] = values[self.originals]


def merge_aliases(draft: Draft) -> None:
    """Variables that rows x − y = 0 make equal become one, also in products."""
    pairs = (draft.low == 0) & (draft.high == 0) & draft.hard
    if not pairs.any() or not (pairs := pairs & (draft.lengths == 2) & ~draft.quadratic_rows).any():
        return
    _, columns, values = draft.terms.where(pairs[draft.terms.rows])
    ends, leaders = columns.reshape(-1, 2)[values[0::2] == -values[1::2]], np.arange(draft.size)
    while len(ends := ends[leaders[ends[:, 0]] != leaders[ends[:, 1]]]):
        np.minimum.at(leaders, leaders[ends].max(axis=1), leaders[ends].min(axis=1))
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
    if not len(copies := np.flatnonzero(leaders != np.arange(draft.size))):
        return
    originals = leaders[copies]
    np.maximum.at(draft.lower, originals, draft.lower[copies])
    np.minimum.at(draft.upper, originals, draft.upper[copies])
    np.add.at(draft.linear, originals, draft.linear[copies])
    draft.integer[originals[draft.integer[copies]]] = True
    whole = originals[draft.integer[originals]]
    draft.lower[whole], draft.upper[whole] = np.ceil(draft.lower[whole] - 1e-9), np.floor(draft.upper[whole] + 1e-9)
    if (draft.lower > draft.upper + 1e-9).any():
        raise InfeasibleError
    draft.upper = np.maximum(draft.lower, draft.upper)
    terms, products, (rows, columns, values) = draft.terms, draft.products, draft.couplings
    draft.terms = no_terms().plus(terms._replace(columns=leaders[terms.columns]))
    draft.products = no_terms().plus(products._replace(columns=pair_code(*leaders[np.array(products.factors)])))
    draft.couplings = no_terms().plus(Terms(leaders[rows], leaders[columns], values))
    draft.drop_variables(copies, _Copies(copies, originals))


def substitute_definitions(draft: Draft, *, keep_all: bool) -> None:
    """The defining row stays, to keep the variable's bounds. Binary variables stay too: they are what is decided.

    A variable that the objective pushes without limit against its one row is defined by that row as well.
    """
    pivots, levels = _pivots(draft, keep_all)
    if not pivots.size:
        return
    order = np.argsort(pivots.columns)
    (rows, variables, weights), levels = Terms._make(each[order] for each in pivots), levels[order]
    sums = Sums(draft.others(rows, variables, -1 / weights), draft.products.picked(rows, -1 / weights), len(rows))
    constants, costs = levels / weights, draft.linear[variables]
    uses = draft.terms.where(marked(variables, draft.size)[draft.terms.columns])
    largest = np.zeros(len(rows))
    np.maximum.at(largest, np.searchsorted(variables, uses.columns), np.abs(uses.values))
    limits = draft.lower[variables] - constants, draft.upper[variables] - constants, draft.tolerance[rows] / largest
    step = draft.completion(variables, np.zeros(len(rows)), Terms(rows, variables, weights), levels, levels)

    draft.drop_rows(rows)
    draft.drop_variables(variables, step)
    uses = uses.where(~marked(rows, draft.height)[uses.rows])
    places = np.searchsorted(variables, uses.columns)
    draft.terms = draft.terms.plus(sums.terms.picked(places, uses.values).moved(uses.rows))
    settled = uses.totals(uses.values * constants[places], draft.height)
    draft.low -= settled
    draft.high -= settled
    draft.constant += float(costs @ constants)
    draft.add_to_objective(*(each.picked(np.arange(len(rows)), costs) for each in (sums.terms, sums.products)))
    draft.add_rows(sums, *limits)


def _pivots(draft: Draft, keep_all: bool) -> tuple[Terms, Vector]:
    """Entries of which none has its variable in another's row, and the level at which each row holds."""
    terms, candidates = draft.terms, draft.active & ~draft.binary
    if not candidates.any():
        return no_terms(), np.zeros(0)
    degrees, equations = draft.degrees, draft.low == draft.high
    endless = np.isinf(np.where(draft.linear > 0, draft.lower, draft.upper)) & (draft.linear != 0) & (degrees == 1)
    fit = (candidates & draft.plain)[terms.columns] & draft.hard[terms.rows]
    fit &= equations[terms.rows] | (endless & (not keep_all))[terms.columns]
    if not fit.any():
        return no_terms(), np.zeros(0)
    rows, variables, weights = entries = terms.where(fit)
    levels = np.where(weights * draft.linear[variables] > 0, draft.low[rows], draft.high[rows])
    copies, lengths = degrees[variables] - 1, draft.lengths[rows]
    reals = terms.totals(~draft.integer[terms.columns], draft.height)[rows] - ~draft.integer[variables]
    steady = np.abs(weights) >= _LEAST_PIVOT * terms.totals(np.abs(terms.values), draft.height)[rows]
    fit = np.isfinite(levels) & draft.unit_steps(entries) & (steady | draft.integer[variables] | (copies == 0))
    cheap = (copies == 1) | (lengths == 2) | ((reals == 0) & (copies <= _MOST_COPIES))
    fit &= (copies == 0) | (cheap & ~draft.quadratic_rows[rows])

    growth = copies * (lengths - 2.0)
    merits = scattered(entries.size) / 4 - growth - draft.integer[variables]
    best = np.flatnonzero(fit)
    for keys in variables, rows:
        best = best[np.lexsort((-merits[best], keys[best]))]
        best = best[changes(keys[best])]
    owners, definers = np.full(draft.height, -1), np.full(draft.size, -1)
    owners[rows[best]] = definers[variables[best]] = best
    one, other = owners[terms.rows], definers[terms.columns]
    clash = (one >= 0) & (other >= 0) & (one != other)
    best = best[unbeaten(one[clash], other[clash], merits)[best]]
    best = best[np.argsort(growth[best], kind="stable")]
    chosen = marked(best[np.cumsum(growth[best]) <= max(draft.most_terms - terms.size, 0)], entries.size)
    return entries.where(chosen), levels[chosen]
