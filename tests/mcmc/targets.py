"""Distributions whose marginals are known, and a test of draws against them."""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import stats

import lehr
from lehr.numerics.diagnostics import diagnose

COVARIANCE = np.array([[1e-4, 0.0095, 0], [0.0095, 1, -20], [0, -20, 1e4]])
MEAN = np.array([3.0, -50, 1000])


class Case(NamedTuple):
    """Each marginal is a function of the draws, with its distribution."""

    density: lehr.Density
    marginals: list
    log_evidence: float


@numba.njit
def gaussian(x, data):
    mean, precision = data
    gradient, value = np.zeros(len(x)), 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            gradient[i] -= precision[i, j] * (x[j] - mean[j])
        value += gradient[i] * (x[i] - mean[i]) / 2
    return value, gradient


def normal_density(mean, covariance):
    return lehr.Density(gaussian, len(mean), (np.array(mean, float), np.linalg.inv(covariance)), gradient=True)


def correlated():
    """Scales ten thousand apart, far from where chains start."""
    rows = [*np.eye(3), np.array([100, -1, 0])]
    marginals = [
        (lambda x, row=row: x @ row, stats.norm(row @ MEAN, math.sqrt(row @ COVARIANCE @ row))) for row in rows
    ]
    return Case(normal_density(MEAN, COVARIANCE), marginals, np.linalg.slogdet(2 * math.pi * COVARIANCE)[1] / 2)


@numba.njit
def _bounded(x):
    rate, share, debt = x[0], (x[1] - 2) / 3, 1 - x[2]
    value = math.log(rate) - 3 * rate + math.log(share) - 0.5 * math.log(1 - share) - debt
    return value, np.array([1 / rate - 3, (1 / share + 0.5 / (1 - share)) / 3, 1.0])


def skewed():
    """Every kind of bound, and a density that is infinite at one."""
    bounds = {"rate": (0, None), "share": (2, 5), "debt": (None, 1)}
    density = lehr.Density(_bounded, ["rate", "share", "debt"], gradient=True, bounds=bounds)
    laws = stats.gamma(2, scale=1 / 3), stats.beta(2, 0.5, 2, 3), stats.expon()
    picks = (lambda x: x[..., 0], lambda x: x[..., 1], lambda x: 1 - x[..., 2])
    return Case(density, list(zip(picks, laws, strict=True)), math.log(1 / 9 * 3 * 4 / 3))


@numba.njit
def _curved(x):
    rest = x[1] - 0.5 * x[0] ** 2
    return -(x[0] ** 2) / 2 - rest**2 / 2, np.array([rest * x[0] - x[0], -rest])


def banana():
    marginals = [(lambda x: x[..., 0], stats.norm()), (lambda x: x[..., 1] - 0.5 * x[..., 0] ** 2, stats.norm())]
    return Case(lehr.Density(_curved, 2, gradient=True), marginals, math.log(2 * math.pi))


@numba.njit
def two_modes(x, gap):
    """Weights 0.8 and 0.2 at the origin and `gap` away along the diagonal, and an integral of 1."""
    near = far = 0.0
    for each in x:
        near, far = near - each**2 / 2, far - (each - gap / math.sqrt(len(x))) ** 2 / 2
    return np.logaddexp(near + math.log(0.8), far + math.log(0.2)) - len(x) / 2 * math.log(2 * math.pi)


def worst_misfit(draws, marginals):
    """The largest error in the share of draws below a decile or so, in standard errors."""
    shares, misfits = np.array([0.05, 0.25, 0.5, 0.75, 0.95]), []
    for pick, law in marginals:
        below = diagnose((pick(draws)[:, :, None] <= law.ppf(shares)).astype(float))
        misfits.append(np.abs(below.mean - shares) / np.sqrt(shares * (1 - shares) / below.ess))
    return np.max(misfits)
