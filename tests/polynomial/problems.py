"""Generated polynomials and clauses."""

import numpy as np

import lehr
from lehr.polynomial.problem import MaxSat


def random_terms(size, count, degrees, seed, largest=5):
    generator = np.random.default_rng(seed)
    return {
        tuple(generator.integers(size, size=generator.choice(degrees)).tolist()): int(weight)
        for weight in generator.integers(-largest, largest + 1, count)
    }


def scaled(terms, scale):
    return {key: scale * value for key, value in terms.items()}


def cubic_glass(scale=1.0):
    return lehr.Polynomial(scaled(random_terms(200, 600, [3], 0), scale), spins=True, labels=range(200))


def weighted_clauses(scale=1.0):
    """Too many to satisfy. Files hold only whole weights, but the search takes any."""
    problem = max_sat(200, random_clauses(200, 1600, 3, 0), scale * np.random.default_rng(0).integers(1, 9, 1600))
    problem.rounding = 1e-12 * scale
    problem.labels = range(200)
    return problem


def quartic_bits(scale=1.0):
    return lehr.Polynomial(scaled(random_terms(16, 60, [1, 2, 3, 4], 0), scale), labels=range(16))


def tiny():
    return [(lehr.Polynomial({}, offset=2), 2), (lehr.Polynomial({(0, 0, 0): -3}), -3), (max_sat(1, [[1], [-1]]), 1)]


def random_clauses(size, count, length, seed):
    generator = np.random.default_rng(seed)
    return (generator.integers(1, size + 1, (count, length)) * generator.choice([-1, 1], (count, length))).tolist()


def max_sat(size, clauses, weights=None, hard=0):
    """The first `hard` clauses are hard."""
    owners = np.repeat(np.arange(len(clauses)), list(map(len, clauses)))
    literals = np.array([literal for clause in clauses for literal in clause], np.int64)
    weights = np.ones(len(clauses), np.int64) if weights is None else np.array(weights)
    return MaxSat(size, owners, literals, weights, np.arange(len(clauses)) < hard)
