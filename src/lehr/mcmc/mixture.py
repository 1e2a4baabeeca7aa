"""A mixture of Student's t distributions in unconstrained coordinates: the reference for tempering between modes."""

import math
from typing import Any, NamedTuple

import numpy as np

from lehr.jit.decorators import inline
from lehr.mcmc.parameters import Floats

# So few degrees of freedom reach far outside a component's scale.
REFERENCE_DF = 5.0


class Mixture(NamedTuple):
    """Component k makes (y − centres[k]) × whitenings[k] a standard t.

    Attributes:
        log_factors: Each component's weight times its normalising constant, in logs.
    """

    weights: Floats
    centres: Floats
    whitenings: Floats
    log_factors: Floats

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        components = generator.choice(len(self.weights), count, p=self.weights)
        points = standard_student(count, self.centres.shape[1], generator)
        for k in np.unique(components):
            rows = components == k
            points[rows] = self.centres[k] + np.linalg.solve(self.whitenings[k].T, points[rows].T).T
        return points


def new_mixture(weights: Floats, centres: Floats, whitenings: Floats) -> Mixture:
    log_factors = np.log(weights) + np.linalg.slogdet(whitenings)[1] - log_student_normaliser(centres.shape[1])
    return Mixture(*(np.array(each, order="C") for each in (weights, centres, whitenings, log_factors)))


def no_mixture() -> Mixture:
    return Mixture(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0, 0)), np.zeros(0))


def standard_student(count: int, size: int, generator: np.random.Generator) -> Floats:
    widths = np.sqrt(REFERENCE_DF / generator.chisquare(REFERENCE_DF, (count, 1)))
    return widths * generator.standard_normal((count, size))


def log_student_normaliser(size: int) -> float:
    log_gammas = math.lgamma(REFERENCE_DF / 2) - math.lgamma((REFERENCE_DF + size) / 2)
    return log_gammas + size / 2 * math.log(REFERENCE_DF * math.pi)


@inline
def log_student(squared: float, size: int, df: float) -> float:
    """Student's log density, less its constant, at a squared distance from its centre."""
    return -(df + size) / 2 * math.log1p(squared / df)


@inline
def log_mixture(mixture: Mixture, y: Floats, scratch: Floats) -> Any:
    size, largest, total = len(y), -math.inf, 0.0
    for component in range(len(mixture.weights)):
        for k in range(size):
            scratch[k] = 0.0
        for j in range(size):
            row, offset = mixture.whitenings[component, j], y[j] - mixture.centres[component, j]
            for k in range(size):
                scratch[k] += offset * row[k]
        squared = 0.0
        for k in range(size):
            squared += scratch[k] * scratch[k]
        term = mixture.log_factors[component] + log_student(squared, size, REFERENCE_DF)
        if term > largest:
            largest, total = term, total * math.exp(largest - term) + 1
        elif term > -math.inf:
            total += math.exp(term - largest)
    return largest + math.log(total)
