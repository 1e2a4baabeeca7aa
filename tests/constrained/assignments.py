"""Quadratic assignments, as matrices and multiplied out."""

import functools

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr


def matrices(items, places, seed, *, symmetric=False, scale=1):
    rng = np.random.default_rng(seed)
    flow, distance = rng.integers(-9, 30, (items, items)), rng.integers(0, 50, (places, places))
    return flow * scale, distance + symmetric * distance.T, rng.integers(-500, 500, (items, places)) * scale


def in_bits(flow, distance, linear, seed=0, *, extra=0, kept=None):
    """With variables and rows shuffled, and noise on the pairs that the rows forbid. Labels are (item, place)."""
    (items, places), rng = linear.shape, np.random.default_rng(seed)
    item, place = np.divmod(np.arange(linear.size), places)
    rows = np.r_[item == np.arange(items)[:, None], place == np.arange(places)[:, None]].astype(float)
    clashing = (rows.T @ rows == 1) * rng.integers(0, 99, (linear.size, linear.size)) * np.abs(flow).max()
    objective = np.kron(flow, distance) + np.diag(linear.ravel()) + clashing + extra
    order = rng.permutation(np.flatnonzero(np.ones(linear.shape) if kept is None else kept))
    shuffle, low = rng.permutation(len(rows)), np.r_[np.ones(items), np.full(places, items == places)]
    return lehr.Qubo(
        sparse.csr_array(objective[np.ix_(order, order)]),
        labels=list(zip(item[order].tolist(), place[order].tolist(), strict=True)),
        constraints=LinearConstraint(rows[np.ix_(shuffle, order)], low[shuffle], 1),
    )


def layout(scale=1.0):
    return lehr.QuadraticAssignment(*matrices(40, 40, 0, symmetric=True, scale=scale))


def few_items(scale=1.0):
    return lehr.QuadraticAssignment(*matrices(7, 8, 0, scale=scale), maximize=True)


def layout_in_bits(scale=1.0):
    return in_bits(*matrices(18, 19, 0, scale=scale))


def couplings_in_bits(scale=1.0):
    extra = np.random.default_rng(0).integers(0, 900, (18 * 18, 18 * 18))
    return in_bits(*matrices(18, 18, 0, scale=scale), extra=extra * scale)


@functools.cache
def tour_in_bits(scale=1.0):
    return in_bits(np.roll(np.eye(36), 1, axis=1) * scale / 3, matrices(36, 36, 0)[1], np.zeros((36, 36)))


def tiny():
    return [(lehr.QuadraticAssignment(*np.zeros((2, 0, 0))), 0), (lehr.QuadraticAssignment([[2]], [[3]], [[1]]), 7)]
