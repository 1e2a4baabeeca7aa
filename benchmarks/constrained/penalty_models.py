"""Constrained problems rewritten as QUBOs with penalties, by dimod."""

import dimod
import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr
from benchmarks.constrained.instances import one_each


def with_penalties(problem, weight=None):
    """By `cqm_to_bqm`, whose default weight is ten times the largest coefficient."""
    sign, rows, pairs = -1 if problem.maximize else 1, problem.constraints, problem.quadratic.tocoo()
    cqm = dimod.ConstrainedQuadraticModel()
    terms = pairs.row, pairs.col, sign * pairs.data
    cqm.set_objective(dimod.BQM.from_numpy_vectors(sign * problem.linear, terms, sign * problem.offset, "BINARY"))
    for row, low, high in zip(rows.matrix, rows.low, rows.high, strict=True):
        sense, bound = ("==", low) if low == high else ("<=", high) if np.isfinite(high) else (">=", low)
        cqm.add_constraint_from_iterable(zip(row.tocoo().col.tolist(), row.data, strict=True), sense, bound)
    return dimod.cqm_to_bqm(cqm, weight)[0]


def shuffled(bqm, seed):
    """As an `Ising` or a `Qubo` whose variables are in a random order."""
    order = [bqm.variables[k] for k in np.random.default_rng(seed).permutation(bqm.num_variables).tolist()]
    linear, (first, second, values), offset = bqm.to_numpy_vectors(order)
    pairs = sparse.coo_array((values, (first, second)), (len(order),) * 2)
    if bqm.vartype is dimod.SPIN:
        return lehr.Ising(pairs, linear, offset, labels=order)
    return lehr.Qubo(pairs + sparse.diags_array(linear), offset, labels=order)


def tour(size, seed):
    """Random cities, with a variable for each city and position. Also returns the distances."""
    points = np.random.default_rng(seed).random((size, 2))
    distances = np.rint(1000 * np.linalg.norm(points - points[:, None], axis=2)).astype(int)
    steps = sparse.kron(distances, np.roll(np.eye(size, dtype=int), 1, axis=1))
    places = LinearConstraint(sparse.kron(np.ones((1, size)), sparse.eye_array(size)), 1, 1)
    return lehr.Qubo(steps, constraints=[one_each(size, size), places]), distances
