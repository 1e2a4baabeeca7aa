"""What quadratic problems and polynomials share: named variables of two values, and exact or rounded sums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.binary.coefficients import Labels, as_whole_state, sums_exactly
from lehr.run.families import Solvable

LARGEST_TOTAL = 1e300


class TwoValued(Solvable):
    """A problem over bits or spins."""

    domain: tuple[int, int] = (0, 1)
    labels: Labels
    offset: float
    rounding: float

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.labels)

    def as_state(self, name: str, state: Any) -> NDArray[Any]:
        """Check that the argument of this name gives every variable a value of its domain, and return an array."""
        values = as_whole_state(name, state, self.labels)
        low, high = self.domain
        allowed = (values == low) | (values == high)
        if not allowed.all():
            place = int(np.argmin(allowed))
            raise InputError(f"{name}[{self.labels[place]!r}] is {values[place]}; it must be {low} or {high}")
        return values

    def _choose_arithmetic(self, coefficients: NDArray[Any], offset: float) -> type[np.int64] | type[np.float64]:
        """Set `offset` and `rounding`, and return the type for the coefficients: int64 if it sums them exactly."""
        with np.errstate(over="ignore"):
            total = float(np.abs(coefficients, dtype=np.float64).sum() + abs(offset))
        if not total < LARGEST_TOTAL:
            raise InputError(f"the coefficients add up to more than {LARGEST_TOTAL:g}; scale the problem down")
        whole = bool((coefficients == np.rint(coefficients)).all()) and sums_exactly(coefficients)
        self.offset = int(offset) if whole and offset == int(offset) else float(offset)
        self.rounding = 0 if isinstance(self.offset, int) else total * 2.0**-51
        return np.int64 if whole else np.float64
