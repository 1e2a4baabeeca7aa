"""A dimod ConstrainedQuadraticModel as an `IntegerProblem`, and its solutions as a `SampleSet`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import dimod
import numpy as np
from scipy import sparse

from lehr.binary.constraints import TOLERANCE, Constraints
from lehr.constrained.integers import CONTINUOUS, INTEGER, SPIN, IntegerProblem, IntegerVariables, refuse

_KINDS = {"BINARY": INTEGER, "INTEGER": INTEGER, "SPIN": SPIN, "REAL": CONTINUOUS}


def as_problem(cqm: Any, *, numbered: bool = False) -> IntegerProblem:
    """With `numbered`, constraints go by their places, as the labels that dimod makes up differ from run to run."""
    if not isinstance(cqm, dimod.ConstrainedQuadraticModel):
        raise TypeError(f"cqm must be a dimod.ConstrainedQuadraticModel, not {type(cqm).__name__}")
    labels = list(cqm.variables)
    places, size = {label: place for place, label in enumerate(labels)}, len(labels)
    low, high = (np.array(list(map(bound, labels)), np.float64) for bound in (cqm.lower_bound, cqm.upper_bound))
    kinds = np.array([_KINDS[cqm.vartype(label).name] for label in labels], np.int64)
    linear = np.zeros(size)
    for label, bias in cqm.objective.iter_linear():
        linear[places[label]] = bias
    Q = _matrix([(places[u], places[v], bias) for u, v, bias in cqm.objective.iter_quadratic()], size, size)
    variables = IntegerVariables(labels, low, high, kinds)
    return IntegerProblem(variables, Q, linear, float(cqm.objective.offset), False, _constraints(cqm, places, numbered))


def violations(cqm: Any, problem: IntegerProblem, state: Any) -> dict[Hashable, float]:
    """By the model's own labels."""
    labels = dict(zip(problem.constraints.names, cqm.constraints, strict=True))
    return {labels[name]: excess for name, excess in problem.violations(state).items()}


def cqm_sample_set(cqm: Any, problem: IntegerProblem, states: Any, info: dict[str, Any]) -> Any:
    """The rows and fields of Leap's hybrid CQM sampler."""
    names = list(problem.constraints.names)
    satisfied = np.array([[name not in broken for name in names] for broken in map(problem.violations, states)], bool)
    return dimod.SampleSet.from_samples(
        (np.asarray(states, np.float64), problem.labels),
        "INTEGER",
        energy=[float(problem.evaluate(state)) for state in states],
        info=info | {"constraint_labels": list(cqm.constraints)},
        sort_labels=False,
        is_satisfied=satisfied,
        is_feasible=satisfied.all(axis=1),
    )


def _constraints(cqm: Any, places: Mapping[Hashable, int], numbered: bool) -> Constraints:
    rows = dict(cqm.constraints)
    soft = [name for name, row in rows.items() if row.lhs.is_soft()]
    refuse(soft, "soft constraints are not supported", "leave out their weight, or add a penalty to the objective")
    quadratic = [name for name, row in rows.items() if any(bias for *_, bias in row.lhs.iter_quadratic())]
    refuse(quadratic, "quadratic constraints are not supported", "give each product a variable of its own")
    terms = [(i, places[label], bias) for i, row in enumerate(rows.values()) for label, bias in row.lhs.iter_linear()]
    limits = np.array([row.rhs - row.lhs.offset for row in rows.values()], np.float64)
    senses = np.array([row.sense.value for row in rows.values()], str)
    low, high = np.where(senses == "<=", -np.inf, limits), np.where(senses == ">=", np.inf, limits)
    matrix = _matrix(terms, len(rows), len(places))
    tolerance = _tolerance(matrix, np.array([row.rhs for row in rows.values()], np.float64))
    return Constraints(matrix, low, high, range(len(rows)) if numbered else list(rows), tolerance)


def _tolerance(matrix: sparse.coo_array, rhs: Any) -> Any:
    """That of `check_feasible`, except that no row passes when it is a unit or a cent over, or for being tiny."""
    totals, cents = np.bincount(matrix.row, np.abs(matrix.data), len(rhs)), 100 * matrix.data
    finer = np.bincount(matrix.row, ~np.isclose(cents, np.rint(cents), rtol=1e-14, atol=0), len(rhs)) > 0
    tolerance = np.minimum(1e-8, TOLERANCE * totals) + TOLERANCE * np.abs(np.nan_to_num(rhs, posinf=0, neginf=0))
    return np.where(finer, tolerance, np.minimum(tolerance, 1e-3))


def _matrix(terms: Sequence[tuple[int, int, float]], rows: int, columns: int) -> sparse.coo_array:
    i, j, values = np.array(terms, np.float64).reshape(-1, 3).T
    return sparse.coo_array((values, (i.astype(np.int64), j.astype(np.int64))), shape=(rows, columns))
