"""Five posteriors of posteriordb, each as a Numba function with its gradient."""

import json
import math
from typing import NamedTuple

import numba
import numpy as np

POSITIVE, UNIT = (0, None), (0, 1)


@numba.njit(cache=True)
def _half_cauchy(x, scale):
    return -math.log1p((x / scale) ** 2), -2 * x / (scale**2 + x**2)


@numba.njit
def eight_schools(x, data):
    y, sigma = data
    mu, tau, gradient = x[8], x[9], np.empty(10)
    value, gradient[9] = _half_cauchy(tau, 5.0)
    value, gradient[8] = value - mu**2 / 50, -mu / 25
    for j in range(8):
        miss = y[j] - mu - tau * x[j]
        pull = miss / sigma[j] ** 2
        value -= (x[j] ** 2 + miss * pull) / 2
        gradient[j] = pull * tau - x[j]
        gradient[8] += pull
        gradient[9] += pull * x[j]
    return value, gradient


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def regression(x, data):
    """Columns in rows, a normal prior of the given precision on their coefficients, and then sigma."""
    columns, y, precision = data
    sigma, misses, gradient = x[-1], y.copy(), np.empty(len(x))
    value, gradient[-1] = _half_cauchy(sigma, 2.5)
    for k in range(len(columns)):
        for i in range(len(y)):
            misses[i] -= x[k] * columns[k, i]
    squares = 0.0
    for i in range(len(y)):
        squares += misses[i] ** 2
    for k in range(len(columns)):
        total = 0.0
        for i in range(len(y)):
            total += misses[i] * columns[k, i]
        gradient[k], value = total / sigma**2 - precision * x[k], value - precision * x[k] ** 2 / 2
    gradient[-1] += squares / sigma**3 - len(y) / sigma
    return value - squares / (2 * sigma**2) - len(y) * math.log(sigma), gradient


@numba.njit
def garch(x, data):
    """The last parameter is beta1 as a share of 1 − alpha1."""
    y, first = data
    mu, alpha0, alpha1, share = x
    beta1, variance, value = share * (1 - alpha1), first**2, math.log(1 - alpha1)
    by_mu = by_alpha0 = by_alpha1 = by_beta1 = on_mu = on_alpha0 = on_alpha1 = on_beta1 = 0.0
    for t in range(len(y)):
        miss = y[t] - mu
        value -= (math.log(variance) + miss**2 / variance) / 2
        pull = (miss**2 / variance - 1) / (2 * variance)
        on_mu, on_alpha0 = on_mu + miss / variance + pull * by_mu, on_alpha0 + pull * by_alpha0
        on_alpha1, on_beta1 = on_alpha1 + pull * by_alpha1, on_beta1 + pull * by_beta1
        by_mu, by_alpha0 = beta1 * by_mu - 2 * alpha1 * miss, beta1 * by_alpha0 + 1
        by_alpha1, by_beta1 = beta1 * by_alpha1 + miss**2, beta1 * by_beta1 + variance
        variance = alpha0 + alpha1 * miss**2 + beta1 * variance
    return value, np.array([on_mu, on_alpha0, on_alpha1 - on_beta1 * share - 1 / (1 - alpha1), on_beta1 * (1 - alpha1)])


@numba.njit
def mixture(x, y):
    """The second parameter is the gap between the means."""
    low, gap, first, second, theta = x
    high, odds = low + gap, math.log((1 - theta) * first / (theta * second))
    value = (
        len(y) * math.log(theta / first)
        - (low**2 + high**2 + first**2 + second**2) / 8
        + 4 * math.log(theta * (1 - theta))
    )
    weight = on_low = on_high = on_first = on_second = 0.0
    product = 1.0
    for each in y:
        a, b = (each - low) / first, (each - high) / second
        lead = odds + (a * a - b * b) / 2
        minimum = math.exp(-abs(lead))
        value, product = value + max(odds - b * b / 2, -a * a / 2), product * (1 + minimum)
        share = (1 if lead > 0 else minimum) / (1 + minimum)
        weight, on_low, on_high = weight + share, on_low + (1 - share) * a, on_high + share * b
        on_first, on_second = on_first + (1 - share) * (a * a - 1), on_second + share * (b * b - 1)
    on_high = on_high / second - high / 4
    on_theta = (len(y) - weight + 4) / theta - (weight + 4) / (1 - theta)
    gradient = (
        on_low / first - low / 4 + on_high,
        on_high,
        on_first / first - first / 4,
        on_second / second - second / 4,
        on_theta,
    )
    return value + math.log(product), np.array(gradient)


class Posterior(NamedTuple):
    """`reported` turns draws into the quantities that posteriordb lists."""

    name: str
    log_prob: object
    data: object
    bounds: list
    reported: object = lambda x: x


def posteriors(folder):
    def read(name):
        return {
            key: np.array(each, float) for key, each in json.loads((folder / f"{name}.data.json").read_text()).items()
        }

    free, schools, kids, series = (
        (None, None),
        read("eight_schools_noncentered"),
        read("kidscore_momiq"),
        read("arK")["y"],
    )
    yield Posterior(
        "eight_schools_noncentered",
        eight_schools,
        (schools["y"], schools["sigma"]),
        [free] * 9 + [POSITIVE],
        lambda x: np.concatenate([x[..., 8:9] + x[..., 9:] * x[..., :8], x[..., 8:]], axis=-1),
    )
    columns = np.array([np.ones(len(kids["mom_iq"])), kids["mom_iq"]])
    yield Posterior("kidscore_momiq", regression, (columns, kids["kid_score"], 0.0), [free, free, POSITIVE])
    columns = np.array([np.ones(len(series) - 5), *(series[5 - lag : -lag] for lag in range(1, 6))])
    yield Posterior("arK", regression, (columns, series[5:], 0.01), [free] * 6 + [POSITIVE])
    prices = read("garch11")
    yield Posterior(
        "garch11",
        garch,
        (prices["y"], float(prices["sigma1"])),
        [free, POSITIVE, UNIT, UNIT],
        lambda x: np.concatenate([x[..., :3], x[..., 3:] * (1 - x[..., 2:3])], axis=-1),
    )
    yield Posterior(
        "low_dim_gauss_mix",
        mixture,
        read("low_dim_gauss_mix")["y"],
        [free, POSITIVE, POSITIVE, POSITIVE, UNIT],
        lambda x: np.concatenate([x[..., :1], x[..., :1] + x[..., 1:2], x[..., 2:]], axis=-1),
    )
