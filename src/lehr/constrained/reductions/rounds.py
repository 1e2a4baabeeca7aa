"""The order in which reductions are tried."""

from lehr.constrained.reductions.domains import drop_redundant_rows, settle_variables, tighten_bounds
from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.scaling import normalise_rows

_MOST_ROUNDS = 8


def tidy(draft: Draft) -> bool:
    """Do the least that keeps the promises of a `StandardForm`. Returns false if a constant row is broken."""
    settle_variables(draft)
    normalise_rows(draft)
    return drop_redundant_rows(draft)


def reduce(draft: Draft, *, keep_all: bool) -> None:
    """Raises `InfeasibleError` if that is proved."""
    for _ in range(_MOST_ROUNDS):
        edits = draft.edits
        _tighten(draft, reals=False)
        if draft.edits == edits:
            break
    _tighten(draft, reals=True)


def _tighten(draft: Draft, *, reals: bool) -> None:
    tighten_bounds(draft, reals=reals)
    if not tidy(draft) or (draft.low - draft.tolerance > draft.high + draft.tolerance)[draft.hard].any():
        raise InfeasibleError
