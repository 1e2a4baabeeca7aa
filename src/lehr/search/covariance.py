"""CMA-ES, the evolution strategy that learns a covariance, with the constants of Hansen's tutorial (arXiv 1604.00772).

It needs no smoothness and does not care how the axes are turned, and a large population sees through ripples.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_NARROWEST = 1e-11
_FLAT = 1e-12
_WORST_CONDITION = 1e-14


class Strategy:
    """A search of the unit cube. Points beyond it are mirrored back, so the bounds need no penalty."""

    def __init__(self, mean: Array, spread: float, doublings: int) -> None:
        n = len(mean)
        self.mean, self.spread = mean, spread
        self.population = (4 + int(3 * math.log(n))) << doublings
        weights = np.log((self.population + 1) / 2 / np.arange(1, self.population // 2 + 1))
        self._weights = weights / weights.sum()
        self._mass = mass = 1 / (self._weights**2).sum()
        self._spread_rate = (mass + 2) / (n + mass + 5)
        self._damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + self._spread_rate
        self._path_rate = (4 + mass / n) / (n + 4 + 2 * mass / n)
        self._rank_one = 2 / ((n + 1.3) ** 2 + mass)
        self._rank_many = min(1 - self._rank_one, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))
        self._usual_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        self._spread_path, self._path = np.zeros(n), np.zeros(n)
        self._covariance, self._axes, self._scales = np.eye(n), np.eye(n), np.ones(n)
        self._generation = self._gained = 0
        self.best: tuple[Array, float] = mean, math.inf
        self._best_median = math.inf

    def evolve(self, generator: np.random.Generator, rate: Callable[[Array], Array]) -> bool:
        """Make one generation, and return whether the search has converged."""
        normals = generator.standard_normal((self.population, len(self.mean)))
        steps = (normals * self._scales) @ self._axes.T
        points = 1 - abs(1 - (self.mean + self.spread * steps) % 2)
        costs = rate(points)
        order = costs.argsort(kind="stable")
        self._generation += 1
        if (least := costs[order[0]]) < self.best[1]:
            self.best, self._gained = (points[order[0]], float(least)), self._generation
        parents = order[: len(self._weights)]
        if (median := costs[parents[-1]]) < self._best_median:
            self._best_median, self._gained = median, self._generation
        self._learn(steps[parents], self._axes @ (self._weights @ normals[parents]))
        stalled = self._generation - self._gained > 60 + 30 * len(self.mean) / self.population
        flat = least == math.inf or costs[order[-1]] - least <= _FLAT * abs(least)
        return bool(stalled or flat or not _NARROWEST < self.spread * self._scales[-1] < 10)

    def _learn(self, steps: Array, whitened: Array) -> None:
        n, move = len(self.mean), self._weights @ steps
        self.mean = self.mean + self.spread * move
        self._spread_path = self._followed(self._spread_path, self._spread_rate, whitened)
        length = math.sqrt(self._spread_path @ self._spread_path) / self._usual_length
        # While the spread is still growing fast, the path would stretch the covariance as well.
        steady = length < (1.4 + 2 / (n + 1)) * math.sqrt(1 - (1 - self._spread_rate) ** (2 * self._generation))
        self._path = self._followed(self._path, self._path_rate, move * steady)
        self._covariance *= 1 - self._rank_one - self._rank_many
        self._covariance += (self._rank_many * self._weights * steps.T) @ steps
        self._covariance += self._rank_one * self._path[:, None] * self._path
        self.spread *= math.exp(min(self._spread_rate / self._damping * (length - 1), 1))
        if self._generation % (1 + int(0.5 / n / (self._rank_one + self._rank_many))) == 0:
            variances, self._axes = np.linalg.eigh(self._covariance)
            self._scales = np.sqrt(np.maximum(variances, _WORST_CONDITION * variances[-1]))

    def _followed(self, path: Array, rate: float, move: Array) -> Array:
        return (1 - rate) * path + math.sqrt(rate * (2 - rate) * self._mass) * move
