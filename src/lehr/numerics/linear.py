"""Two operations on vectors of reals, for kernels. Calls to BLAS would cost more than they save at these sizes."""

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import subroutine

Array = NDArray[np.float64]


@subroutine
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@subroutine
def combine(total: Array, kept: float, factor: float, term: Array) -> None:
    """total = kept × total + factor × term."""
    for k in range(len(total)):
        total[k] = kept * total[k] + factor * term[k]
