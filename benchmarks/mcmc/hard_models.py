"""Densities that defeat a sampler with no settings, each as a Numba function with its gradient."""

import json
import math

import numba
import numpy as np

from benchmarks.mcmc.models import POSITIVE, Posterior

FREE = (None, None)
_STEPS_A_YEAR = 4


@numba.njit
def arma(x, y):
    mu, phi, theta, sigma = x
    miss, by_mu, by_phi, by_theta = y[0] - mu - phi * mu, -1 - phi, -mu, 0.0
    squares, on_mu, on_phi, on_theta = miss**2, miss * by_mu, miss * by_phi, 0.0
    for t in range(1, len(y)):
        by_mu, by_phi, by_theta = -1 - theta * by_mu, -y[t - 1] - theta * by_phi, -miss - theta * by_theta
        miss = y[t] - mu - phi * y[t - 1] - theta * miss
        squares, on_mu = squares + miss**2, on_mu + miss * by_mu
        on_phi, on_theta = on_phi + miss * by_phi, on_theta + miss * by_theta
    variance = sigma**2
    value = -(mu**2) / 200 - (phi**2 + theta**2) / 8 - math.log1p(variance / 6.25)
    on_sigma = squares / sigma**3 - len(y) / sigma - 2 * sigma / (6.25 + variance)
    gradient = -on_mu / variance - mu / 100, -on_phi / variance - phi / 4, -on_theta / variance - theta / 4, on_sigma
    return value - squares / (2 * variance) - len(y) * math.log(sigma), np.array(gradient)


@numba.njit
def _rates(theta, state, out):
    """Of the logs of prey and predators, in rows: the value, and then its derivatives by the six parameters."""
    prey, predators = math.exp(state[0, 0]), math.exp(state[1, 0])
    out[0, 0], out[1, 0] = theta[0] - theta[1] * predators, theta[3] * prey - theta[2]
    for k in range(1, state.shape[1]):
        out[0, k], out[1, k] = -theta[1] * predators * state[1, k], theta[3] * prey * state[0, k]
    out[0, 1], out[0, 2] = out[0, 1] + 1, out[0, 2] - predators
    out[1, 3], out[1, 4] = out[1, 3] - 1, out[1, 4] + prey


@numba.njit
def _runge_kutta(theta, state, work):
    slope, trial, total = work[0], work[1], work[2]
    _rates(theta, state, slope)
    for reach, weight in (0.5, 1.0), (0.5, 2.0), (1.0, 2.0):
        for i in range(2):
            for k in range(7):
                trial[i, k] = state[i, k] + reach / _STEPS_A_YEAR * slope[i, k]
                total[i, k] = weight * slope[i, k] + (total[i, k] if weight > 1 else 0.0)
        _rates(theta, trial, slope)
    for i in range(2):
        for k in range(7):
            state[i, k] += (total[i, k] + slope[i, k]) / (6 * _STEPS_A_YEAR)


@numba.njit
def lotka_volterra(x, log_counts):
    """The counts are of successive years. Steps of fixed length overflow where the cycles are fast."""
    state, work, gradient, value = np.zeros((2, 7)), np.zeros((3, 2, 7)), np.zeros(8), 0.0
    for k, (mean, scale) in enumerate(((1.0, 0.5), (0.05, 0.05), (1.0, 0.5), (0.05, 0.05))):
        value, gradient[k] = value - ((x[k] - mean) / scale) ** 2 / 2, (mean - x[k]) / scale**2
    for k in range(4, 8):
        miss = math.log(x[k]) - (math.log(10) if k < 6 else -1)
        value, gradient[k] = value - miss**2 / 2 - math.log(x[k]), -(miss + 1) / x[k]
    for i in range(2):
        state[i, 0], state[i, 5 + i] = math.log(x[4 + i]), 1 / x[4 + i]
    for year in range(len(log_counts)):
        for _ in range(_STEPS_A_YEAR if year else 0):
            _runge_kutta(x, state, work)
        for i in range(2):
            sigma = x[6 + i]
            miss = (log_counts[year, i] - state[i, 0]) / sigma
            value -= miss**2 / 2 + math.log(sigma)
            gradient[6 + i] += (miss**2 - 1) / sigma
            for k in range(6):
                gradient[k] += miss / sigma * state[i, 1 + k]
    return value, gradient


@numba.njit
def centred_schools(x, data):
    y, sigma = data
    mu, tau, gradient = x[8], x[9], np.empty(10)
    value = -math.log1p(tau**2 / 25) - mu**2 / 50 - 8 * math.log(tau)
    gradient[8], gradient[9] = -mu / 25, -2 * tau / (25 + tau**2) - 8 / tau
    for j in range(8):
        effect, miss = (x[j] - mu) / tau, (y[j] - x[j]) / sigma[j]
        value -= (effect**2 + miss**2) / 2
        gradient[j] = miss / sigma[j] - effect / tau
        gradient[8] += effect / tau
        gradient[9] += effect**2 / tau
    return value, gradient


@numba.njit
def neals_funnel(x, scale):
    precision, squares = math.exp(-x[0]), (x[1:] ** 2).sum()
    gradient = -precision * x
    gradient[0] = precision * squares / 2 - x[0] / scale**2 - (len(x) - 1) / 2
    return -((x[0] / scale) ** 2 + (len(x) - 1) * x[0] + precision * squares) / 2, gradient


@numba.njit
def normal_mixture(x, data):
    weights, centres, widths = data
    terms, gradient = np.log(weights) - len(x) * np.log(widths), np.zeros(len(x))
    for k in range(len(weights)):
        for j in range(len(x)):
            terms[k] -= ((x[j] - centres[k, j]) / widths[k]) ** 2 / 2
    largest, total = terms.max(), 0.0
    for k in range(len(weights)):
        share = math.exp(terms[k] - largest)
        total += share
        for j in range(len(x)):
            gradient[j] += share * (centres[k, j] - x[j]) / widths[k] ** 2
    return largest + math.log(total), gradient / total


def mixture_case(name, weights, centres, widths):
    """What it reports are each draw's nearest component and its distance from that, in widths."""
    weights, centres, widths = (np.array(each, float) for each in (weights, centres, widths))
    size = centres.shape[1]

    def reported(x):
        distances = (((x[..., None, :] - centres) / widths[:, None]) ** 2).sum(axis=-1)
        nearest = distances.argmin(axis=-1)[..., None] == np.arange(len(weights))
        return np.concatenate([nearest, distances.min(axis=-1, keepdims=True)], axis=-1)

    posterior = Posterior(name, normal_mixture, (weights, centres, widths), [FREE] * size, reported)
    return posterior, np.r_[weights, size], np.sqrt(np.r_[weights * (1 - weights), 2 * size])


def hard_posteriors(folder):
    """Each with the true means and standard deviations of what it reports."""

    def read(name):
        data = json.loads((folder / f"{name}.data.json").read_text())
        reference = np.genfromtxt(folder / f"{name}.reference.csv", delimiter=",", names=True)
        return {key: np.array(each, float) for key, each in data.items()}, reference["mean"], reference["sd"]

    series, *truth = read("arma11")
    yield Posterior("arma11", arma, series["y"], [FREE] * 3 + [POSITIVE]), *truth
    pelts, *truth = read("lotka_volterra")
    log_counts = np.log(np.r_[[pelts["y_init"]], pelts["y"]])
    yield Posterior("lotka_volterra", lotka_volterra, log_counts, [POSITIVE] * 8), *truth
    schools, means, sds = read("eight_schools_noncentered")
    data, bounds = (schools["y"], schools["sigma"]), [FREE] * 9 + [POSITIVE]
    with_neck = Posterior(
        "centred eight schools", centred_schools, data, bounds, lambda x: np.dstack([x, x[..., 9] < 1])
    )
    yield with_neck, np.r_[means, 0.196], np.r_[sds, 0.397]
    yield Posterior("Neal's funnel, 10 dimensions", neals_funnel, 3.0, [FREE] * 10, lambda x: x[..., :1]), [0], [3]
    yield mixture_case("two modes", [0.8, 0.2], [[0], [20]], [1, 1])
    yield mixture_case("two modes, widths 1 and 0.1", [0.5, 0.5], [[0], [8]], [1, 0.1])
    direction = np.random.default_rng(0).normal(size=10)
    centres = np.outer([0, 20], direction / np.linalg.norm(direction))
    yield mixture_case("two modes, 10 dimensions", [0.8, 0.2], centres, [1, 1])
    yield mixture_case("two modes, 10 dimensions, widths 1 and 0.5", [0.3, 0.7], centres, [1, 0.5])
    centres = np.random.default_rng(0).uniform(0, 10, (12, 2))
    yield mixture_case("12 modes, 2 dimensions", [1 / 12] * 12, centres, [0.05] * 12)
