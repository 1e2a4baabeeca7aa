"""Rastrigin's function in 30 dimensions: about 10³⁰ local minima, and a global minimum of 0. Five methods compared."""

import numba
import numpy as np

import lehr


@numba.njit
def rastrigin(x, centre):
    total = 0.0
    for k in range(len(x)):
        z = x[k] - centre[k]
        total += z * z + 10 - 10 * np.cos(2 * np.pi * z)
    return total


problem = lehr.Problem(rastrigin, lehr.Reals(-5.12, 5.12, 30), data=np.linspace(-2, 2, 30))
for method in "random", "descent", "genetic", "anneal", "auto":
    result = lehr.solve(problem, method=method)
    print(f"{method:8} {result.value:10.3g} after {result.evaluations:,} evaluations and {result.seconds:.2f} s")
