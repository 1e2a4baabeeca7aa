"""Simple numbers: small fractions, alone or with a power of π."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LARGEST_PRODUCT, _LARGEST_TERM = 120, 32


class SimpleNumber(NamedTuple):
    numerator: int
    denominator: int
    pi_power: int

    @property
    def value(self) -> float:
        above = self.numerator * math.pi ** max(self.pi_power, 0)
        return above / (self.denominator * math.pi ** max(-self.pi_power, 0))

    @property
    def complexity(self) -> float:
        """Roughly how many numbers at least as simple lie within a factor of e."""
        return float(self.numerator * self.denominator * 6 ** abs(self.pi_power))


@functools.cache
def _table() -> tuple[dict[float, SimpleNumber], NDArray[np.float64], NDArray[np.float64]]:
    terms = range(1, _LARGEST_TERM + 1)
    pairs = [(p, q) for p in terms for q in terms if p * q <= _LARGEST_PRODUCT and math.gcd(p, q) == 1]
    numbers = [SimpleNumber(p, q, pi_power) for p, q in pairs for pi_power in range(-3, 4)]
    numbers.sort(key=lambda each: each.complexity)
    by_value = {each.value: each for each in numbers}
    return by_value, np.array(list(by_value)), np.array([each.complexity for each in numbers])


def recognised(value: float) -> SimpleNumber | None:
    """The simple number that is exactly this one's size."""
    return _table()[0].get(abs(value))


def simplest_near(value: float, tolerance: float) -> float | None:
    """The simplest number within `tolerance`, unless that is so wide that a match could be chance."""
    # 0 and ±1 are always taken, as they save a node or two.
    if abs(value) <= tolerance:
        return 0.0
    _, values, complexity = _table()
    significant = (complexity == 1) | (complexity * tolerance < 0.1 * values)
    near = np.flatnonzero(significant & (np.abs(values - abs(value)) <= tolerance))
    return math.copysign(values[near[0]], value) if len(near) else None
