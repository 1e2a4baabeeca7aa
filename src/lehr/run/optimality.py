"""Whether a proof that was made on rounded weights holds for the problem itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Encodings take weights that are this close, as a share of the largest, to be equal.
_MERGED = 2.0**-44
# Floats this close, as a share of their own size, are two roundings of one number.
_NOISE = 2.0**-50


def resolves(tolerance: float, *coefficients: NDArray[Any]) -> bool:
    """Whether a search's error is smaller than every coefficient, and than every difference between two.

    Args:
        tolerance: How far the search's value of a state may be from the problem's. Zero is exact arithmetic.
    """
    if not tolerance:
        return True
    sizes = np.sort(np.abs(np.concatenate([[0.0], *(each.ravel() for each in coefficients)])))
    sizes = sizes[sizes < np.inf]
    error, gaps = tolerance + _MERGED * sizes.sum(), np.diff(sizes)
    if not (sizes % 1).any():
        # Whole numbers that differed by one may have become the same float.
        return bool(error < 0.5)
    return bool(error < gaps[gaps > _NOISE * sizes[1:]].min())
