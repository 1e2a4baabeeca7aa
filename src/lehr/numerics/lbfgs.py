"""The two-loop recursion of L-BFGS (Nocedal, 1980), which turns a gradient into a search direction in place.

The caller applies the initial inverse Hessian between the two loops. `s` is a ring buffer of steps, and `y` one of the
gradient's change over each. The latest `pairs` lie before `head`, and negative indices wrap round. `factors[0]` holds
each pair's rho = 1 / (s · y), and `factors[1]` is scratch for the alphas.
"""

from lehr.jit.decorators import inline
from lehr.numerics.linear import Array, combine, dot


@inline
def first_loop(direction: Array, s: Array, y: Array, factors: Array, head: int, pairs: int) -> None:
    for k in range(head - 1, head - 1 - pairs, -1):
        factors[1, k] = factors[0, k] * dot(s[k], direction)
        combine(direction, 1.0, -factors[1, k], y[k])


@inline
def second_loop(direction: Array, s: Array, y: Array, factors: Array, head: int, pairs: int) -> None:
    for k in range(head - pairs, head):
        combine(direction, 1.0, factors[1, k] - factors[0, k] * dot(y[k], direction), s[k])
