"""Generated problems with constraints."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr

KNAPSACKS = ("uncorrelated", "weakly correlated", "strongly correlated")


def knapsack(size, seed, kind=KNAPSACKS[0]):
    """Pisinger's classes, with room for half of the weight. Also returns the optimum, by dynamic programming."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 1001, size)
    profits = rng.integers(1, 1001, size), np.maximum(weights + rng.integers(-100, 101, size), 1), weights + 100
    profits, best = profits[KNAPSACKS.index(kind)], np.zeros(weights.sum() // 2 + 1, np.int64)
    for weight, profit in zip(weights, profits, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + profit)
    return lehr.Qubo(profits, maximize=True, constraints=LinearConstraint(weights, ub=len(best) - 1)), best[-1]


def quadratic_knapsack(size, seed, density=0.5):
    """After Gallo, Hammer and Simeone."""
    rng = np.random.default_rng(seed)
    profits, weights = (
        np.triu(rng.integers(1, 101, (size, size)) * (rng.random((size, size)) < density)),
        rng.integers(1, 51, size),
    )
    return lehr.Qubo(
        profits, maximize=True, constraints=LinearConstraint(weights, ub=int(weights.sum() * rng.uniform(0.15, 0.7)))
    )


def portfolio(size, seed, held=50):
    """The variance less the return of equal stakes, in a market of five factors."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0.3, 0.6, (size, 5))
    risks = loadings @ loadings.T + np.diag(rng.uniform(0.5, 3, size))
    return lehr.Qubo(risks - np.diag(rng.normal(3, 2, size)), constraints=LinearConstraint(np.ones(size), held, held))


def random_edges(size, degree, rng, colours=None):
    ends = np.unique(np.sort(rng.integers(size, size=(2 * size * degree, 2)), axis=1), axis=0)
    ends = ends[ends[:, 0] != ends[:, 1] if colours is None else colours[ends[:, 0]] != colours[ends[:, 1]]]
    return rng.permutation(ends)[: size * degree // 2]


def bisection(size, seed, degree=6):
    edges = random_edges(size, degree, np.random.default_rng(seed))
    graph = sparse.csr_array((np.ones(len(edges), int), edges.T), (size, size))
    cut = sparse.diags_array((graph + graph.T).sum(axis=1), dtype=int) - 2 * graph
    return lehr.Qubo(cut, constraints=LinearConstraint(np.ones(size), size // 2, size // 2))


def one_each(rows, columns):
    return LinearConstraint(sparse.kron(sparse.eye_array(rows), np.ones((1, columns))), 1, 1)


def quadratic_assignment(size, seed):
    """Uniform flows and distances, as in Taillard's instances."""
    flows, distances = (
        each + each.T for each in np.triu(np.random.default_rng(seed).integers(100, size=(2, size, size)), 1)
    )
    places = LinearConstraint(sparse.kron(np.ones((1, size)), sparse.eye_array(size)), 1, 1)
    return lehr.Qubo(np.kron(flows, distances), constraints=[one_each(size, size), places])


def colouring(size, seed, degree=4, *, as_constraints=False):
    """A planted 3-colouring. Edges within a colour are either counted or forbidden."""
    rng = np.random.default_rng(seed)
    edges = random_edges(size, degree, rng, rng.integers(3, size=size))
    if not as_constraints:
        clashes = sparse.kron(sparse.csr_array((np.ones(len(edges)), edges.T), (size, size)), sparse.eye_array(3))
        return lehr.Qubo(clashes, constraints=one_each(size, 3))
    ends = sparse.csr_array((np.ones(edges.size), (np.arange(edges.size) // 2, edges.ravel())), (len(edges), size))
    return lehr.Qubo(
        np.zeros(3 * size),
        constraints=[one_each(size, 3), LinearConstraint(sparse.kron(ends, sparse.eye_array(3)), ub=1)],
    )


def multiple_knapsack(size, seed, rows=10):
    """After Chu and Beasley."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 1001, (rows, size))
    profits = (weights.mean(axis=0) + 500 * rng.random(size)).astype(int)
    return lehr.Qubo(profits, maximize=True, constraints=LinearConstraint(weights, ub=weights.sum(axis=1) // 4))


def set_cover(size, seed, rows=200):
    rng = np.random.default_rng(seed)
    covers = (rng.random((rows, size)) < 0.02) | np.eye(rows, size, dtype=bool)
    return lehr.Qubo(rng.integers(1, 101, size), constraints=LinearConstraint(sparse.csr_array(covers * 1), 1))


def generalised_assignment(size, seed, agents=10):
    """Chu and Beasley's type C."""
    rng = np.random.default_rng(seed)
    needs = rng.integers(5, 26, (size, agents))
    loads = sparse.kron(np.ones((1, size)), sparse.eye_array(agents)) @ sparse.diags_array(needs.ravel(), dtype=float)
    capacities = LinearConstraint(loads, ub=0.8 * needs.sum(axis=0) // agents)
    return lehr.Qubo(rng.integers(10, 51, size * agents), constraints=[one_each(size, agents), capacities])


def facility_location(size, seed, sites=20):
    """Each client goes to one open site. The sites' variables come last."""
    rng = np.random.default_rng(seed)
    clients, places = rng.random((size, 1, 2)), rng.random((sites, 2))
    costs = np.r_[100 * np.linalg.norm(clients - places, axis=2).ravel(), rng.uniform(100, 300, sites)].astype(int)
    served = LinearConstraint(sparse.hstack([one_each(size, sites).A, sparse.csr_array((size, sites))]), 1, 1)
    opened = sparse.hstack([sparse.eye_array(size * sites), -sparse.kron(np.ones((size, 1)), sparse.eye_array(sites))])
    return lehr.Qubo(costs, constraints=[served, LinearConstraint(opened, ub=0)])


def independent_set(size, seed, degree=6):
    rng = np.random.default_rng(seed)
    edges = random_edges(size, degree, rng)
    ends = sparse.csr_array((np.ones(edges.size), (np.arange(edges.size) // 2, edges.ravel())), (len(edges), size))
    return lehr.Qubo(rng.integers(1, 11, size), maximize=True, constraints=LinearConstraint(ends, ub=1))
