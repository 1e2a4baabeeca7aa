"""Bounds on an operator's value, from bounds on its operands (Keijzer, 2003). NaN means that it may be undefined."""

import math

from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import maximum, minimum
from lehr.symbolic import codes as c

# A sine that turns more often than this over the data's range is fitting noise, and float32 could not place it.
_WIDEST_ANGLE, _LARGEST_ANGLE = 150.0, 1000.0
_UNDEFINED = math.nan, math.nan


@inline
def _product(low: float, high: float, least: float, most: float) -> tuple[float, float]:
    a, b, d, e = low * least, low * most, high * least, high * most
    return minimum(minimum(a, b), minimum(d, e)), maximum(maximum(a, b), maximum(d, e))


@inline
def _sine(low: float, high: float) -> tuple[float, float]:
    if not (high - low < _WIDEST_ANGLE and abs(low) < _LARGEST_ANGLE):
        return _UNDEFINED
    first, last, turns = math.sin(low), math.sin(high), (high - low) / math.tau
    return (
        -1.0 if (0.75 - low / math.tau) % 1 < turns else minimum(first, last),
        1.0 if (0.25 - low / math.tau) % 1 < turns else maximum(first, last),
    )


@subroutine
def bounds(code: int, low: float, high: float, least: float, most: float) -> tuple[float, float]:
    """The left operand lies from `low` to `high`, and the right from `least` to `most`. For points it is exact."""
    if code == c.ADD:
        return low + least, high + most
    if code == c.SUBTRACT:
        return low - most, high - least
    if code == c.FROM:
        return least - high, most - low
    if code == c.MULTIPLY:
        return _product(low, high, least, most)
    if code == c.DIVIDE:
        return _product(low, high, 1 / most, 1 / least) if least > 0 or most < 0 else _UNDEFINED
    if code == c.INVERSE:
        return (1 / high, 1 / low) if low > 0 or high < 0 else _UNDEFINED
    if code == c.SQUARE or code == c.ABS:
        low, high = maximum(maximum(low, -high), 0.0), maximum(high, -low)
        return (low * low, high * high) if code == c.SQUARE else (low, high)
    if code == c.SQRT:
        return math.sqrt(low), math.sqrt(high)
    if code == c.EXP:
        return math.exp(low), math.exp(high)
    if code == c.LOG or code == c.POWER:
        if not low > 0:
            return _UNDEFINED
        if code == c.LOG:
            return math.log(low), math.log(high)
        low, high = _product(math.log(low), math.log(high), least, most)
        return math.exp(low), math.exp(high)
    if code == c.SIN or code == c.COS:
        return _sine(low + (code == c.COS) * math.pi / 2, high + (code == c.COS) * math.pi / 2)
    if code == c.TANH:
        return math.tanh(low), math.tanh(high)
    if code == c.MIN:
        return minimum(low, least), minimum(high, most)
    if code == c.MAX:
        return maximum(low, least), maximum(high, most)
    if code == c.GREATER:
        surely, maybe = low > most, high > least
    elif code == c.NOT:
        surely, maybe = high <= 0, low <= 0
    elif code == c.AND:
        surely, maybe = low > 0 and least > 0, high > 0 and most > 0
    elif code == c.OR:
        surely, maybe = low > 0 or least > 0, high > 0 or most > 0
    else:
        surely, maybe = (low > 0 >= most) or (least > 0 >= high), (high > 0 >= least) or (most > 0 >= low)
    return 1.0 * surely, 1.0 * maybe
