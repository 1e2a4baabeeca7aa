"""Linear programs solved by HiGHS, through `scipy.optimize.linprog` and `milp`, and estimates of its work."""

import math
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lehr.constrained.linear.calls import apart
from lehr.constrained.linear.program import LinearProgram
from lehr.constrained.rows import Vector

_OPTIMAL, _INFEASIBLE = 0, 2
_LARGEST_COST, _LARGEST_ENTRY = 1e7, 2.0**30
# With more rows and columns than this, the interior-point method is the safer choice.
_MOST_FOR_SIMPLEX = 500
_CALL_SECONDS, _ROOT_SECONDS, _NODE_SECONDS = 3e-3, 4e-5, 6e-7
# These searches within a search would repeat ours, and no node limit bounds them.
_LEAN = {
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
    "mip_detect_symmetry": False,
}


class HighsAnswer(NamedTuple):
    """What came of a program.

    Attributes:
        values: The best that were found, if any, and their `cost`.
        closed: Whether nothing costs less than the lesser of `cost` and the cutoff, to HiGHS's tolerances.
        work: Estimated seconds, from sizes and counts alone.
        duals: For a program that was solved as an LP, the change in cost for a unit more of each row's bound.
    """

    values: Vector | None
    cost: float
    closed: bool
    work: float
    duals: Vector | None = None


def optimizers() -> ModuleType:
    """`scipy.optimize`, which takes a fifth of a second to import."""
    from scipy import optimize

    return optimize  # type: ignore[no-any-return]


def lp_seconds(matrix: sparse.csr_array) -> float:
    """A rough time for an LP with this matrix."""
    return float(_CALL_SECONDS + matrix.nnz * (2e-6 + 1e-9 * min(matrix.shape)))


def milp_seconds(matrix: sparse.csr_array, nodes: int) -> float:
    return float(lp_seconds(matrix) + matrix.nnz * (_ROOT_SECONDS + _NODE_SECONDS * nodes))


def nodes_within(matrix: sparse.csr_array, seconds: float) -> int:
    """How many nodes are estimated to fit; less than 1 if the root does not."""
    return int(min((seconds - milp_seconds(matrix, 0)) / (_NODE_SECONDS * max(matrix.nnz, 100)), 1e9))


def cost_unit(costs: Vector) -> float:
    """The power of two that HiGHS sees as 1. Its tolerances are absolute."""
    sizes = np.abs(costs[costs != 0])
    return float(2 ** np.floor(np.log2(max(min(sizes.min(), 1), sizes.max() / _LARGEST_COST)))) if len(sizes) else 1.0


def solve_lp(program: LinearProgram, seconds: float = math.inf) -> HighsAnswer:
    """Without regard to integers."""
    (matrix, low, high, scales), unit = _scaled_rows(program), cost_unit(program.costs)
    equal = low == high
    above, below = np.flatnonzero(~equal & (high < np.inf)), np.flatnonzero(~equal & (low > -np.inf))
    rows = sparse.vstack([matrix[above], -matrix[below]]), np.r_[high[above], -low[below]], matrix[equal], low[equal]
    bounds = np.column_stack([program.lower, program.upper])
    method = "highs-ipm" if min(matrix.shape) > _MOST_FOR_SIMPLEX else "highs-ds"
    options = {"time_limit": max(seconds, 0.0), "threads": 1}
    result = apart(lambda: optimizers().linprog(program.costs / unit, *rows, bounds, method, options=options))
    if result.status != _OPTIMAL:
        return HighsAnswer(None, math.inf, result.status == _INFEASIBLE, lp_seconds(matrix))
    duals, marginals = np.zeros(len(low)), result.ineqlin.marginals
    duals[equal], duals[above] = result.eqlin.marginals, marginals[: len(above)]
    duals[below] -= marginals[len(above) :]
    return HighsAnswer(result.x, result.fun * unit, True, lp_seconds(matrix), duals * scales * unit)


def solve_milp(
    program: LinearProgram,
    *,
    nodes: int | None,
    seconds: float = math.inf,
    cutoff: float = math.inf,
    seed: int = 0,
    presolve: bool = True,
) -> HighsAnswer:
    """Look for values that cost no more than the cutoff."""
    (matrix, low, high, _), unit = _scaled_rows(program), cost_unit(program.costs)
    options = _LEAN | {"node_limit": nodes, "time_limit": max(seconds, 0.0), "presolve": presolve, "threads": 1}
    # An LP that passes its cutoff ends with a status that SciPy does not know.
    cutoff = cutoff if program.integer.any() else math.inf
    options |= {"mip_rel_gap": 0.0, "objective_bound": cutoff / unit, "random_seed": seed}
    result = apart(partial(_milp, program, unit, (matrix, low, high) if len(low) else None, options))
    closed = result.status in (_OPTIMAL, _INFEASIBLE)
    # SciPy counts the nodes only if something was found.
    counted = result.mip_node_count if result.x is not None else (nodes or 0) // (10 if closed else 1)
    work = milp_seconds(matrix, counted or 0) / (3 if closed and not result.mip_node_count else 1)
    return HighsAnswer(result.x, math.inf if result.x is None else result.fun * unit, closed, work)


def _milp(program: LinearProgram, unit: float, rows: Any, options: dict[str, Any]) -> Any:
    costs, bounds = program.costs / unit, (program.lower, program.upper)
    return optimizers().milp(costs, integrality=program.integer, bounds=bounds, constraints=rows, options=options)


def _scaled_rows(program: LinearProgram) -> tuple[sparse.csr_array, Vector, Vector, Vector]:
    """A row of small coefficients has a tolerance to match, and HiGHS refuses huge ones."""
    matrix = program.matrix
    largest = abs(matrix).max(axis=1).toarray().ravel() if matrix.nnz else np.zeros(len(program.low))
    largest = np.where(largest > 0, largest, 1)
    scales: Vector = np.exp2(np.round(np.log2(np.clip(largest, 1, _LARGEST_ENTRY) / largest)), dtype=np.float64)
    data = matrix.data * scales.repeat(np.diff(matrix.indptr))
    entries = data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse.csr_array(entries, matrix.shape), program.low * scales, program.high * scales, scales
