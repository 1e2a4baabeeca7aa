"""Simple numbers: small fractions, alone or with a power of π."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LARGEST_PRODUCT, _LARGEST_TERM = 120, 32


class Simple(NamedTuple):
    above: int
    below: int
    pis: int

    @property
    def value(self) -> float:
        return self.above * math.pi ** max(self.pis, 0) / (self.below * math.pi ** max(-self.pis, 0))

    @property
    def rivals(self) -> float:
        """Roughly how many numbers at least as simple lie within a factor of e."""
        return float(self.above * self.below * 6 ** abs(self.pis))


@functools.cache
def _table() -> tuple[dict[float, Simple], NDArray[np.float64], NDArray[np.float64]]:
    terms = range(1, _LARGEST_TERM + 1)
    pairs = [(p, q) for p in terms for q in terms if p * q <= _LARGEST_PRODUCT and math.gcd(p, q) == 1]
    numbers = sorted((Simple(p, q, pis) for p, q in pairs for pis in range(-3, 4)), key=lambda each: each.rivals)
    by_value = {each.value: each for each in numbers}
    return by_value, np.array(list(by_value)), np.array([each.rivals for each in numbers])


def recognised(value: float) -> Simple | None:
    """The simple number that is exactly this one's size."""
    return _table()[0].get(abs(value))


def simplest_near(value: float, doubt: float) -> float | None:
    """The simplest number within `doubt`, unless so wide a net was bound to catch one. 0 and ±1 save a node or two."""
    if abs(value) <= doubt:
        return 0.0
    _, values, rivals = _table()
    near = np.flatnonzero((np.abs(values - abs(value)) <= doubt) & ((rivals == 1) | (rivals * doubt < 0.1 * values)))
    return math.copysign(values[near[0]], value) if len(near) else None
