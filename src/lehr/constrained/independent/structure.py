"""Finding an independent set in a standard form, and choosing the search for it.

A variable is in the set when it has the value that the objective prefers. So a vertex cover is the same problem.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lehr.constrained.conflicts import conflict_graph, has_only_hard_linear_rows, upper_rows
from lehr.constrained.delegation import SearchHeuristic
from lehr.constrained.heuristic import Fit, Heuristic
from lehr.constrained.independent.penalties import PenalisedSet
from lehr.constrained.independent.search import MOST_TABU_VERTICES, Flags, SetHeuristic, bit_graph
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Vector
from lehr.run.families import SolveOptions

# The general heuristics run as well on a small form, which they may close, or one whose long rows give a tight LP.
_LEAST_SPECIALIST_TERMS, _LONGEST_MEAN_ROW = 10_000, 6
# Tabu search wins where sets are small: up to this size for one that is drawn at random (Caro and Wei's bound).
_LARGEST_TABU_SET = 25


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form = presolved.form
    if presolved.infeasible or presolved.coarse or form.couplings.nnz or not form.linear.all():
        return []
    if not has_only_hard_linear_rows(form) or (np.isfinite(form.low) & np.isfinite(form.high)).any():
        return []
    (matrix, limits), flipped = upper_rows(form, np.ones(len(form.low), bool)), form.linear > 0
    if flipped.any():
        matrix, limits = matrix @ sparse.diags_array(1.0 - 2 * flipped, format="csr"), limits - matrix @ flipped
    edges = conflict_graph(matrix, limits)
    if edges is None or not edges.nnz:
        return []
    worths, empty = np.abs(form.linear), float(form.linear @ flipped)
    if options.top < 2 and _LEAST_SPECIALIST_TERMS <= matrix.nnz <= _LONGEST_MEAN_ROW * len(limits):
        return [specialist(edges, worths, flipped, empty, options)]
    return [SetHeuristic(bit_graph(edges, worths, empty), flipped, Fit.GOOD)] if suits_tabu(edges) else []


def suits_tabu(edges: sparse.csr_array) -> bool:
    return edges.shape[0] <= MOST_TABU_VERTICES and bool((1 / (1 + np.diff(edges.indptr))).sum() <= _LARGEST_TABU_SET)


def specialist(
    edges: sparse.csr_array, worths: Vector, flipped: Flags, empty: float, options: SolveOptions
) -> Heuristic:
    if suits_tabu(edges):
        return SetHeuristic(bit_graph(edges, worths, empty), flipped, Fit.SPECIALIST)
    return SearchHeuristic(PenalisedSet(edges, worths, flipped, empty), options)
