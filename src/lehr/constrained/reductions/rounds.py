"""The order in which reductions are tried."""

import numpy as np

from lehr.constrained.reductions.definitions import merge_aliases, substitute_definitions
from lehr.constrained.reductions.domains import drop_redundant_rows, settle_variables, tighten_bounds
from lehr.constrained.reductions.dominance import fix_dominated_columns
from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.duplicates import merge_duplicate_rows
from lehr.constrained.reductions.linearising import split_conflicts, split_disjunctions
from lehr.constrained.reductions.patterns import compute_gates, fold_soft_rows, rewrite_as_clauses
from lehr.constrained.reductions.scaling import normalise_rows
from lehr.constrained.reductions.slacks import price_absolute_values, price_slacks

# Rounds go on while they change something, until they have been through this many terms in all.
_FEWEST_ROUNDS, _MOST_ROUNDS, _TERMS = 2, 10, 2_000_000


def tidy(draft: Draft) -> bool:
    """Do the least that keeps the promises of a `StandardForm`. Returns false if a row has gone that cannot hold."""
    settle_variables(draft)
    normalise_rows(draft)
    crossed = draft.low - draft.high > 2 * draft.tolerance
    draft.low = np.minimum(draft.low, draft.high)
    return drop_redundant_rows(draft) and not crossed.any()


def reduce(draft: Draft, *, keep_all: bool) -> None:
    """Raises `InfeasibleError` if that is proved."""
    size = draft.terms.size + draft.products.size + 1
    tighten_bounds(draft, reals=False)
    _tidy_or_raise(draft)
    for _ in range(min(max(_TERMS // size, _FEWEST_ROUNDS), _MOST_ROUNDS)):
        edits = draft.edits
        _rewrite(draft, keep_all)
        if draft.edits == edits:
            break
        tighten_bounds(draft, reals=False)
        _tidy_or_raise(draft)
    if not draft.integer[draft.active].all():
        tighten_bounds(draft, reals=True)
        _tidy_or_raise(draft)


def _rewrite(draft: Draft, keep_all: bool) -> None:
    edits = draft.edits
    merge_aliases(draft)
    if draft.edits != edits:
        settle_variables(draft)
    rewrite_as_clauses(draft)
    split_conflicts(draft)
    fold_soft_rows(draft)
    split_disjunctions(draft)
    merge_duplicate_rows(draft)
    if not keep_all:
        compute_gates(draft)
        price_absolute_values(draft)
        price_slacks(draft)
    substitute_definitions(draft, keep_all=keep_all)
    fix_dominated_columns(draft, keep_all=keep_all)


def _tidy_or_raise(draft: Draft) -> None:
    if not tidy(draft):
        raise InfeasibleError
