"""A standard form, and the state of one walk over it, as the kernel takes them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.entries import RowEntries
from lehr.constrained.form import StandardForm
from lehr.constrained.model import MAX_INTEGER
from lehr.constrained.rows import Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.vectors import aligned_zeros

Places = NDArray[np.uint32]

LONGEST_CHAIN = 24

# `low` and `high` include half of the tolerance, `margin`. `unit` scales a violation to coefficients of about 1.
# `under` and `over` are the prices of soft sides, and negative for hard ones. `place` is in the list of broken or of
# paying rows, counted from 1, and negative for the latter.
ROW = np.dtype(
    [(name, np.float64) for name in ("sum", "low", "high", "weight", "unit", "margin", "under", "over")]
    + [("place", np.int32), ("soft", np.bool_), ("squared", np.bool_)],
    align=True,
)
# `gradient` and `curvature` are the objective's. A variable may not rise or fall before the move of that number.
VARIABLE = np.dtype(
    [(name, np.float64) for name in ("value", "gradient", "curvature", "lower", "upper")]
    + [("may_rise", np.int64), ("may_fall", np.int64), ("integer", np.bool_), ("changed", np.bool_)],
    align=True,
)
# `distance` is the total violation, and `nearest` its least so far. `weight` is the objective's, and `bump` what a
# weight rises by. `work` counts entries visited, and `changes` the variables that differ from the best state.
COUNTERS = np.dtype(
    [(name, np.float64) for name in ("energy", "best", "distance", "nearest", "weight", "bump", "growth", "noise")]
    + [(name, np.int64) for name in ("broken", "paying", "fresh", "changes", "moves", "tried", "depth", "breadth")]
    + [(name, np.int64) for name in ("work", "allowed", "recount_at", "restart_at", "patience")]
    + [("word", np.uint64)]
)


class JumpLayout(NamedTuple):
    """The rows and the objective.

    Attributes:
        couplings: The objective's, less its diagonal.
        priced: The variables that are in the objective.
        scale: A usual change of the energy by one move.
    """

    entries: RowEntries
    couplings: SparseRows
    linear: Vector
    priced: Places
    scale: float


class JumpState(NamedTuple):
    """One walk's state.

    Attributes:
        slopes: For each entry, what a small step of its variable adds to its row.
        broken, paying: The hard rows and the soft rows that are violated.
        fresh: The rows that the present chain has broken, the latest last.
        chain, undo: The variables that it has moved, and their values before.
        best: The best feasible state, or until there is one the nearest to being so.
        changes: The variables that may differ from it.
    """

    variables: NDArray[np.void]
    rows: NDArray[np.void]
    slopes: Vector
    broken: Places
    paying: Places
    fresh: Places
    chain: Places
    undo: Vector
    best: Vector
    changes: Places
    counters: Any


def lay_out(form: StandardForm) -> JumpLayout:
    couplings = form.couplings - sparse.diags_array(form.couplings.diagonal())
    return JumpLayout(
        entries=RowEntries.of(form.matrix, form.products, form.pairs),
        couplings=SparseRows.of(couplings),
        linear=form.linear,
        priced=np.flatnonzero((form.linear != 0) | (np.diff(form.couplings.indptr) > 0)).astype(np.uint32),
        scale=_usual_change(form),
    )


def _usual_change(form: StandardForm) -> float:
    prices = np.minimum(form.under, form.over)
    sizes = np.abs(np.r_[form.linear, form.couplings.data, (prices * form.largest)[np.isfinite(prices)]])
    return float(sizes[sizes > 0].mean()) if sizes.any() else 1.0


def new_state(form: StandardForm, layout: JumpLayout, start: NDArray[Any], generator: np.random.Generator) -> JumpState:
    """The kernel works out the sums, the slopes and the weights when it begins."""
    variables, rows = np.zeros(form.size, VARIABLE), np.zeros(len(form.low), ROW)
    variables["value"], variables["integer"], variables["curvature"] = start, form.integer, form.couplings.diagonal()
    variables["lower"] = np.maximum(form.lower, np.minimum(form.upper, 0) - MAX_INTEGER)
    variables["upper"] = np.minimum(form.upper, np.maximum(form.lower, 0) + MAX_INTEGER)
    rows["soft"], rows["squared"] = form.soft, form.squared
    rows["margin"] = np.where(np.isinf(form.under) | np.isinf(form.over), form.tolerance / 2, 0)
    rows["low"] = form.low - rows["margin"] * np.isinf(form.under)
    rows["high"] = form.high + rows["margin"] * np.isinf(form.over)
    rows["under"], rows["over"] = (np.where(np.isinf(prices), -1, prices) for prices in (form.under, form.over))
    totals = abs(form.matrix).sum(axis=1) + abs(form.products).sum(axis=1)
    counts = np.diff(form.matrix.indptr) + np.diff(form.products.indptr)
    rows["unit"] = np.maximum(counts, 1) / np.where(totals > 0, totals, 1)
    counters = aligned_zeros((1,), COUNTERS)[0]
    counters["best"] = counters["nearest"] = math.inf
    counters["word"] = generator.bit_generator.random_raw()
    return JumpState(
        variables=variables,
        rows=rows,
        slopes=layout.entries.columns.values.copy()
        if len(layout.entries.partners.places)
        else layout.entries.columns.values,
        broken=np.zeros(len(rows) + 1, np.uint32),
        paying=np.zeros(len(rows) + 1, np.uint32),
        fresh=np.zeros(8 * LONGEST_CHAIN, np.uint32),
        chain=np.zeros(LONGEST_CHAIN, np.uint32),
        undo=np.zeros(LONGEST_CHAIN),
        best=np.array(start, np.float64),
        changes=np.zeros(form.size, np.uint32),
        counters=counters,
    )
