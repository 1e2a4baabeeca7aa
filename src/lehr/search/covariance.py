"""CMA-ES, the evolution strategy that learns a covariance, with the constants of Hansen's tutorial (arXiv 1604.00772).

It needs no smoothness and does not care how the axes are turned, and a large population sees through ripples. The
covariance is kept as its Cholesky factor (Krause, Arbonès and Igel, 2016), which spares finding eigenvectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, minimum
from lehr.numerics.linear import Array, combine, dot
from lehr.numerics.random import RngState, new_rng_state, uniform
from lehr.search.keeper import new_record
from lehr.search.scoring import Sheet, score

_COURSE = np.dtype(
    [
        *((name, np.float64) for name in ("spread", "best", "best_median")),
        *((name, np.int64) for name in ("idle", "over")),
    ]
)
_NARROWEST, _WIDEST = 1e-11, 10.0
_FLAT = 1e-12


class Strategy(NamedTuple):
    """A search of the unit cube, stretched over the bounds. Points beyond it are mirrored back, and need no penalty.

    Attributes:
        axes: A candidate's step from the mean is the sum of these rows, each times one of its `normals`.
        path: A fading sum of the normals that were selected, and `drift` one of the steps.
        order: The candidates, the best first.
    """

    course: Any
    rng_state: RngState
    low: Array
    high: Array
    mean: Array
    best: Array
    path: Array
    drift: Array
    spare: Array
    axes: Array
    normals: Array
    steps: Array
    costs: Array
    order: NDArray[np.int64]
    weights: Array
    mass: float
    path_rate: float
    drift_rate: float
    damping: float
    rank_one: float
    rank_many: float


def new_strategy(
    generator: np.random.Generator, low: Array, high: Array, mean: Array, spread: float, doublings: int
) -> Strategy:
    n, course = len(mean), new_record(_COURSE)
    course["spread"], course["best"], course["best_median"] = spread, math.inf, math.inf
    population = (4 + int(3 * math.log(n))) << doublings
    weights = np.log((population + 1) / 2 / np.arange(1, population // 2 + 1))
    weights /= weights.sum()
    mass = 1 / (weights @ weights)
    path_rate, rank_one = (mass + 2) / (n + mass + 5), 2 / ((n + 1.3) ** 2 + mass)
    vectors: list[Any] = [mean, low.copy(), np.zeros(n), np.zeros(n), np.zeros(n), np.eye(n)]
    candidates: list[Any] = [*np.zeros((2, population, n)), np.zeros(population), np.arange(population), weights]
    drift_rate = (4 + mass / n) / (n + 4 + 2 * mass / n)
    damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + path_rate
    rank_many = min(0.99 - rank_one, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))
    constants = mass, path_rate, drift_rate, damping, rank_one, rank_many
    return Strategy._make([course, new_rng_state(generator), low, high, *vectors, *candidates, *constants])


@kernel
def advance_strategy(state: Strategy, sheet: Sheet, until: int, listener: int) -> None:
    """Make whole generations until the search has converged, or the sheet has seen so many evaluations."""
    course, ledger, costs = state.course, sheet.ledger, state.costs
    while not course["over"] and ledger["evaluations"] < until and ledger["best"] > ledger["target"]:
        _try_candidates(state, sheet, listener)
        _sort(state.order, costs)
        least, median = costs[state.order[0]], costs[state.order[len(state.weights) - 1]]
        course["idle"] = 0 if median < course["best_median"] else course["idle"] + 1
        course["best_median"] = minimum(course["best_median"], median)
        width = _learn(state)
        stalled = course["idle"] > 60 + 30 * len(state.mean) / len(costs)
        flat = least == math.inf or costs[state.order[-1]] - least <= _FLAT * abs(least)
        course["over"] = stalled or flat or not _NARROWEST < width < _WIDEST


@inline
def _try_candidates(state: Strategy, sheet: Sheet, listener: int) -> None:
    course, n, first = state.course, len(state.mean), 0
    while first < len(state.costs):
        count = minimum(len(state.costs) - first, len(sheet.rows))
        for row in range(count):
            normals, step = state.normals[first + row], state.steps[first + row]
            for k in range(n):
                if k % 2 == 0:
                    radius, angle = (
                        math.sqrt(-2 * math.log(1 - uniform(state.rng_state))),
                        math.tau * uniform(state.rng_state),
                    )
                    normals[minimum(k + 1, n - 1)], normals[k] = radius * math.sin(angle), radius * math.cos(angle)
                combine(step, 1.0 if k else 0.0, normals[k], state.axes[k])
            for k in range(n):
                half = (state.mean[k] + course["spread"] * step[k]) / 2
                share = 1 - abs(1 - 2 * (half - np.floor(half)))
                sheet.genes[row, k] = minimum(state.low[k] + share * (state.high[k] - state.low[k]), state.high[k])
        score(sheet, count, listener)
        for row in range(count):
            state.costs[first + row] = cost = sheet.costs[row]
            if cost < course["best"]:
                course["best"], course["idle"] = cost, 0
                copy_range(sheet.genes[row], state.best, 0, n)
        first += count


@inline
def _sort(order: NDArray[np.int64], costs: Array) -> None:
    """Shell's sort."""
    gap = len(order)
    while gap > 1:
        gap = (gap + 1) // 3
        for k in range(gap, len(order)):
            held, place = order[k], k
            while place >= gap and costs[order[place - gap]] > costs[held]:
                order[place], place = order[place - gap], place - gap
            order[place] = held


@inline
def _learn(state: Strategy) -> Any:
    """Move towards the better half of the candidates, and return the typical length of a step."""
    course, n, axes = state.course, len(state.mean), state.axes
    path_rate, drift_rate = state.path_rate, state.drift_rate
    squares = 0.0
    for k in range(n):
        squares += dot(axes[k], axes[k])
        combine(axes[k], math.sqrt(1 - state.rank_one - state.rank_many), 0.0, state.mean)
    for rank in range(len(state.weights)):
        normals, step, weight = state.normals[state.order[rank]], state.steps[state.order[rank]], state.weights[rank]
        combine(state.mean, 1.0, course["spread"] * weight, step)
        combine(state.path, 1.0 if rank else 1 - path_rate, _gain(path_rate, state.mass) * weight, normals)
        combine(state.drift, 1.0 if rank else 1 - drift_rate, _gain(drift_rate, state.mass) * weight, step)
        combine(state.spare, 0.0, math.sqrt(state.rank_many * weight), step)
        _absorb(axes, state.spare)
    length = math.sqrt(dot(state.path, state.path) / n) / (1 - 1 / (4 * n) + 1 / (21 * n * n))
    # While the spread is still growing fast, the drift would stretch the covariance as well.
    if length < 1.4 + 2 / (n + 1):
        combine(state.spare, 0.0, math.sqrt(state.rank_one), state.drift)
        _absorb(axes, state.spare)
    course["spread"] *= math.exp(minimum(path_rate / state.damping * (length - 1), 1.0))
    return course["spread"] * math.sqrt(squares)


@inline
def _gain(rate: float, mass: float) -> float:
    return math.sqrt(rate * (2 - rate) * mass)


@subroutine
def _absorb(axes: Array, vector: Array) -> None:
    """Add a vector's outer product to the covariance, by Givens rotations that use the vector up."""
    for k in range(len(vector)):
        axis, rest = axes[k][k:], vector[k:]
        radius = math.sqrt(axis[0] * axis[0] + rest[0] * rest[0])
        cosine, sine = axis[0] / radius, rest[0] / radius
        for j in range(len(rest) * (radius > 0)):
            axis[j], rest[j] = cosine * axis[j] + sine * rest[j], cosine * rest[j] - sine * axis[j]
