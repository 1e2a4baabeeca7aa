"""The built-in operators on vectors of float32, and their derivatives. Outside its domain, each gives NaN."""

import math
from typing import Any

import numpy as np

from lehr.jit.decorators import inline
from lehr.jit.vector_math import log_ratio, magnitude, quotient, square_root
from lehr.jit.vectors import lanes_of, multiply_add, reinterpret, splat, where
from lehr.symbolic import codes as c

# Adding this to a float32 rounds it to a whole number, which then stands in the low bits.
_ROUNDER = 1.5 * 2.0**23
# The first parts have so few bits that their whole multiples are exact.
_LOG_2, _PI = (0.693359375, math.log(2) - 0.693359375), (3.140625, math.pi - 3.140625)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(6, -1, -1))
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1))
_TINY = 1e-18


@inline
def _constant(value: float, like: Any) -> Any:
    return splat(value, like, lanes_of(like))


@inline
def _exp(x: Any) -> Any:
    shifted = multiply_add(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    rest, series = multiply_add(whole, -_LOG_2[1], multiply_add(whole, -_LOG_2[0], x)), _constant(0, x)
    for coefficient in _EXP_SERIES:
        series = multiply_add(series, rest, coefficient)
    scaled = reinterpret(reinterpret(series, np.int32) + (reinterpret(shifted, np.int32) << 23), np.float32)
    return where(x < -80, 0, where(x < 88, scaled, math.nan))


@inline
def _log(x: Any) -> Any:
    return where(x > 1e-37, log_ratio(x, _constant(1, x)) + x * 0, math.nan)


@inline
def _sine(x: Any, half_turns: float) -> Any:
    """sin(x + half_turns × π)."""
    shifted = multiply_add(x, 1 / math.pi, half_turns) + _ROUNDER
    whole = shifted - _ROUNDER - half_turns
    rest, series = multiply_add(whole, -_PI[1], multiply_add(whole, -_PI[0], x)), _constant(0, x)
    for coefficient in _SIN_SERIES:
        series = multiply_add(series, rest * rest, coefficient)
    return reinterpret(reinterpret(series * rest, np.int32) ^ (reinterpret(shifted, np.int32) << 31), np.float32)


@inline
def tanh(x: Any) -> Any:
    rest = _exp(magnitude(x) * -2)
    return quotient(where(x < 0, rest - 1, rest * -1 + 1), rest + 1)


@inline
def apply(code: int, a: Any, b: Any) -> Any:
    one = _constant(1, a)
    if code == c.ADD:
        return a + b
    if code == c.MULTIPLY:
        return a * b
    if code == c.SUBTRACT:
        return a - b
    if code == c.FROM:
        return b - a
    if code == c.DIVIDE:
        return quotient(a, b)
    if code == c.INVERSE:
        return quotient(one, a)
    if code == c.SQUARE:
        return a * a
    if code == c.SQRT:
        return square_root(a)
    if code == c.EXP:
        return _exp(a)
    if code == c.LOG:
        return _log(a)
    if code == c.SIN or code == c.COS:
        return _sine(a, 0.5 * (code == c.COS))
    if code == c.TANH:
        return tanh(a)
    if code == c.POWER:
        return _exp(_log(a) * b)
    if code == c.ABS:
        return magnitude(a)
    if code == c.MIN or code == c.MAX:
        return where((a > b) if code == c.MAX else (a < b), a, b) + a * 0
    left, right = a > 0, b > 0
    connective = left & right if code == c.AND else left | right if code == c.OR else left ^ right
    truth = a > b if code == c.GREATER else connective
    return where(a <= 0 if code == c.NOT else truth, one, 0) + (a + b) * 0


@inline
def partial_derivatives(code: int, a: Any, b: Any, value: Any) -> tuple[Any, Any]:
    """The derivatives by each operand, given the operator's value."""
    one = _constant(1, a)
    if code == c.MULTIPLY:
        return b, a
    if code == c.SUBTRACT:
        return one, one * -1
    if code == c.FROM:
        return one * -1, one
    if code == c.DIVIDE:
        inverse = quotient(one, b)
        return inverse, value * inverse * -1
    if code == c.INVERSE:
        return value * value * -1, one
    if code == c.SQUARE:
        return a + a, one
    if code == c.SQRT:
        return where(value > _TINY, quotient(one * 0.5, value), 0), one
    if code == c.EXP:
        return value, one
    if code == c.LOG:
        return quotient(one, a), one
    if code == c.SIN or code == c.COS:
        return _sine(a, 0.5 + 0.5 * (code == c.COS)), one
    if code == c.TANH:
        return one - value * value, one
    if code == c.POWER:
        return quotient(value * b, a), value * _log(a)
    if code == c.ABS:
        return where(a < 0, -1, one), one
    if code == c.MIN or code == c.MAX:
        return where(value == a, one, 0), where(value == a, 0, one)
    return one * 0, one * 0
