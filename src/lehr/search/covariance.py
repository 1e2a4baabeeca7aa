"""The evolution strategy that learns a covariance, as MA-ES (Beyer and Sendhoff, 2017), which needs no eigenvectors.

It needs no smoothness and does not care how the axes are turned, and a large population sees through ripples. The
constants are those of Hansen's tutorial on CMA-ES (arXiv 1604.00772).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import inline, kernel
from lehr.run.random import Dice, new_dice, uniform
from lehr.run.scalars import copy_range, lesser
from lehr.search.keeper import new_record
from lehr.search.linear import Array, combine, dot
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
        path: A fading sum of the normals that were selected, and `drift` the step that it stands for.
        order: The candidates, the best first.
    """

    course: Any
    dice: Dice
    low: Array
    high: Array
    mean: Array
    best: Array
    path: Array
    drift: Array
    axes: Array
    normals: Array
    steps: Array
    costs: Array
    order: NDArray[np.int64]
    weights: Array
    mass: float
    path_rate: float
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
    return Strategy(
        *(course, new_dice(generator), low, high, mean, low.copy(), np.zeros(n), np.zeros(n), np.eye(n)),
        *(np.zeros((population, n)), np.zeros((population, n)), np.zeros(population), np.arange(population)),
        *(weights, mass, path_rate, 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + path_rate),
        *(rank_one, min(1 - rank_one, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))),
    )


@kernel
def advance_strategy(state: Strategy, sheet: Sheet, until: int, listener: int) -> None:
    """Make whole generations until the search has converged, or the sheet has seen so many evaluations."""
    course, ledger, costs = state.course, sheet.ledger, state.costs
    while not course["over"] and ledger["evaluations"] < until and ledger["best"] > ledger["target"]:
        _try_candidates(state, sheet, listener)
        _sort(state.order, costs)
        least, median = costs[state.order[0]], costs[state.order[len(state.weights) - 1]]
        course["idle"] = 0 if median < course["best_median"] else course["idle"] + 1
        course["best_median"] = lesser(course["best_median"], median)
        width = _learn(state)
        stalled = course["idle"] > 60 + 30 * len(state.mean) / len(costs)
        flat = least == math.inf or costs[state.order[-1]] - least <= _FLAT * abs(least)
        course["over"] = stalled or flat or not _NARROWEST < width < _WIDEST


@inline
def _try_candidates(state: Strategy, sheet: Sheet, listener: int) -> None:
    course, n, first = state.course, len(state.mean), 0
    while first < len(state.costs):
        count = lesser(len(state.costs) - first, len(sheet.rows))
        for row in range(count):
            normals, step = state.normals[first + row], state.steps[first + row]
            for k in range(n):
                if k % 2 == 0:
                    radius, angle = math.sqrt(-2 * math.log(1 - uniform(state.dice))), math.tau * uniform(state.dice)
                    normals[lesser(k + 1, n - 1)], normals[k] = radius * math.sin(angle), radius * math.cos(angle)
                combine(step, 1.0 if k else 0.0, normals[k], state.axes[k])
            for k in range(n):
                half = (state.mean[k] + course["spread"] * step[k]) / 2
                share = 1 - abs(1 - 2 * (half - np.floor(half)))
                sheet.genes[row, k] = lesser(state.low[k] + share * (state.high[k] - state.low[k]), state.high[k])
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
    course, n, rate, path = state.course, len(state.mean), state.path_rate, state.path
    for rank in range(len(state.weights)):
        parent, weight = state.order[rank], state.weights[rank]
        combine(state.mean, 1.0, course["spread"] * weight, state.steps[parent])
        factor = math.sqrt(rate * (2 - rate) * state.mass) * weight
        combine(path, 1.0 if rank else 1 - rate, factor, state.normals[parent])
    for k in range(n):
        combine(state.drift, 1.0 if k else 0.0, path[k], state.axes[k])
    squares = 0.0
    for k in range(n):
        axis = state.axes[k]
        combine(axis, 1 - (state.rank_one + state.rank_many) / 2, state.rank_one / 2 * path[k], state.drift)
        for rank in range(len(state.weights)):
            parent = state.order[rank]
            combine(
                axis, 1.0, state.rank_many / 2 * state.weights[rank] * state.normals[parent, k], state.steps[parent]
            )
        squares += dot(axis, axis)
    usual_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
    course["spread"] *= math.exp(lesser(rate / state.damping * (math.sqrt(dot(path, path)) / usual_length - 1), 1.0))
    return course["spread"] * math.sqrt(squares)
