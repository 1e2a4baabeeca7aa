"""Seeded problems for tests."""

import numpy as np
from scipy import sparse

import lehr


def twelve_unit_weights():
    """A small frustrated network with known figures: E = −½ sᵀWs has its minimum at −22.5."""
    upper = np.triu(np.random.default_rng(12).normal(size=(12, 12)).round(1), 1)
    return upper + upper.T


def twelve_units():
    return lehr.Ising(-twelve_unit_weights() / 2)


def weights_of(kind, generator, shape):
    return {
        "unit": lambda: generator.choice([-1, 1], shape),
        "integer": lambda: generator.integers(-500, 501, shape),
        "large": lambda: generator.integers(-(10**6), 10**6, shape),
        "huge": lambda: generator.integers(-(10**14), 10**14, shape),
        "float": lambda: generator.normal(size=shape),
        "mixed": lambda: generator.normal(size=shape) * 10 ** generator.uniform(-6, 6, shape),
    }[kind]()


def random_problem(size, seed, *, form="ising", kind="integer", density=0.5):
    generator = np.random.default_rng(seed)
    matrix = np.triu(weights_of(kind, generator, (size, size)) * (generator.random((size, size)) < density), 1)
    linear = weights_of(kind, generator, size)
    if form == "maxcut":
        return lehr.MaxCut(matrix)
    if form == "ising":
        return lehr.Ising(matrix, linear, offset=3)
    return lehr.Qubo(matrix + np.diag(linear), offset=-2, maximize=form == "max-qubo")


def lattice_matrix(side, dimensions, weights):
    """The edges of a periodic lattice; `weights` makes their values from their number."""
    sites = np.arange(side**dimensions).reshape((side,) * dimensions)
    here = np.tile(sites.ravel(), dimensions)
    there = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in range(dimensions)])
    places = np.minimum(here, there), np.maximum(here, there)
    return sparse.coo_array((weights(len(here)), places), shape=(sites.size,) * 2)


def spin_glass(side, seed, *, dimensions=3, kind="unit"):
    generator = np.random.default_rng(seed)
    return lehr.Ising(lattice_matrix(side, dimensions, lambda count: weights_of(kind, generator, count)))


def planted(matrix, seed):
    """An Ising problem with these coupling sizes, signed so that one hidden state satisfies all; and its minimum."""
    matrix = sparse.coo_array(matrix)
    hidden = np.random.default_rng(seed).choice([-1, 1], matrix.shape[0])
    matrix.data = -np.abs(matrix.data) * hidden[matrix.row] * hidden[matrix.col]
    return lehr.Ising(matrix), -np.abs(matrix.data).sum()
