"""Interval arithmetic (Keijzer, 2003): bounds on an operator's value. NaN means that it may be undefined."""

import math

from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum
from lehr.symbolic import codes as c

# A sine whose angle spans more radians than the first is fitting noise. Beyond the second, float32 loses its phase.
_WIDEST_ANGLE, _LARGEST_ANGLE = 150.0, 1000.0
_UNDEFINED = math.nan, math.nan


@inline
def _product(a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[float, float]:
    a, b, d, e = a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high
    return minimum(minimum(a, b), minimum(d, e)), maximum(maximum(a, b), maximum(d, e))


@inline
def _sine(a_low: float, a_high: float) -> tuple[float, float]:
    if not (a_high - a_low < _WIDEST_ANGLE and abs(a_low) < _LARGEST_ANGLE):
        return _UNDEFINED
    first, last, turns = math.sin(a_low), math.sin(a_high), (a_high - a_low) / math.tau
    return (
        -1.0 if (0.75 - a_low / math.tau) % 1 < turns else minimum(first, last),
        1.0 if (0.25 - a_low / math.tau) % 1 < turns else maximum(first, last),
    )


@subroutine
def bounds(code: int, a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[float, float]:
    """Given bounds on the left operand `a` and the right operand `b`. For points it is exact."""
    if code == c.ADD:
        return a_low + b_low, a_high + b_high
    if code == c.SUBTRACT:
        return a_low - b_high, a_high - b_low
    if code == c.FROM:
        return b_low - a_high, b_high - a_low
    if code == c.MULTIPLY:
        return _product(a_low, a_high, b_low, b_high)
    if code == c.DIVIDE:
        return _product(a_low, a_high, 1 / b_high, 1 / b_low) if b_low > 0 or b_high < 0 else _UNDEFINED
    if code == c.INVERSE:
        return (1 / a_high, 1 / a_low) if a_low > 0 or a_high < 0 else _UNDEFINED
    if code == c.SQUARE or code == c.ABS:
        a_low, a_high = maximum(maximum(a_low, -a_high), 0.0), maximum(a_high, -a_low)
        return (a_low * a_low, a_high * a_high) if code == c.SQUARE else (a_low, a_high)
    if code == c.SQRT:
        return math.sqrt(a_low), math.sqrt(a_high)
    if code == c.EXP:
        return math.exp(a_low), math.exp(a_high)
    if code == c.LOG or code == c.POWER:
        if not a_low > 0:
            return _UNDEFINED
        if code == c.LOG:
            return math.log(a_low), math.log(a_high)
        a_low, a_high = _product(math.log(a_low), math.log(a_high), b_low, b_high)
        return math.exp(a_low), math.exp(a_high)
    if code == c.SIN or code == c.COS:
        return _sine(a_low + (code == c.COS) * math.pi / 2, a_high + (code == c.COS) * math.pi / 2)
    if code == c.TANH:
        return math.tanh(a_low), math.tanh(a_high)
    if code == c.MIN:
        return minimum(a_low, b_low), minimum(a_high, b_high)
    if code == c.MAX:
        return maximum(a_low, b_low), maximum(a_high, b_high)
    if code == c.GREATER:
        surely, maybe = a_low > b_high, a_high > b_low
    elif code == c.NOT:
        surely, maybe = a_high <= 0, a_low <= 0
    elif code == c.AND:
        surely, maybe = a_low > 0 and b_low > 0, a_high > 0 and b_high > 0
    elif code == c.OR:
        surely, maybe = a_low > 0 or b_low > 0, a_high > 0 or b_high > 0
    else:
        surely, maybe = (a_low > 0 >= b_high) or (b_low > 0 >= a_high), (a_high > 0 >= b_low) or (b_high > 0 >= a_low)
    return 1.0 * surely, 1.0 * maybe
