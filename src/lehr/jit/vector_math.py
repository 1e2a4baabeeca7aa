"""Elementary functions of vectors. LLVM would call the C library lane by lane, so they are built from arithmetic."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lehr.jit.decorators import inline
from lehr.jit.vectors import convert, lanes_of, reinterpret, splat, where

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
# Adding this to a float64 rounds it to a whole number, which then stands in the low bits.
_ROUNDER = 1.5 * 2.0**52


@intrinsic
def quotient(_: Any, left: Any, right: Any) -> Any:
    """One vector of floats divided by another."""
    return left(left, left), lambda context, builder, _, arguments: builder.fdiv(*arguments)


def _instruction(operation: str) -> Any:
    """A function of floats that processors have an instruction for."""

    def typed(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind, name = arguments[0].type, f"llvm.{operation}.v{vector.lanes}f{vector.dtype.bitwidth}"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), arguments
            )

        return vector(vector), generate

    return intrinsic(typed)


floor, square_root, magnitude = map(_instruction, ("floor", "sqrt", "fabs"))


@intrinsic
def add_lanes(_: Any, vector: Any) -> Any:
    """The sum of a vector whose lanes number a power of two, by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, index = arguments[0], context.get_value_type(types.int32)
        while (half := sums.type.count // 2) > 0:
            picks = (ir.Constant(ir.VectorType(index, half), list(range(k, k + half))) for k in (0, half))
            sums = (builder.fadd if vector.is_float else builder.add)(
                *(builder.shuffle_vector(sums, sums, pick) for pick in picks)
            )
        return builder.extract_element(sums, index(0))

    return vector.dtype(vector), generate


@inline
def decay(exponents: Any) -> Any:
    """exp(x) for float64 x ≤ 0, to 14 digits. Below 1e-260 it is 0, which keeps slow denormal numbers out of sums."""
    shifted = exponents * (1 / _LOG_2) + _ROUNDER
    rest = exponents - (shifted - _ROUNDER) * _LOG_2
    series = splat(0, rest, lanes_of(rest))
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    scaled = reinterpret(reinterpret(series, np.int64) + (reinterpret(shifted, np.int64) << 52), np.float64)
    return where(exponents > -600.0, scaled, 0)


@inline
def rough_tanh(x: Any) -> Any:
    """A Padé approximant, within 2e-4 of tanh."""
    x = where(x > 4.6, 4.6, where(x < -4.6, -4.6, x))
    square = x * x
    numerator = ((square + 378) * square + 17325) * square + 135135
    return quotient(x * numerator, ((square * 28 + 3150) * square + 62370) * square + 135135)


@inline
def log_ratio(numerator: Any, denominator: Any) -> Any:
    """log(numerator / denominator) for positive, normal float32, to their precision."""
    # Moving a power of two across leaves a ratio between 2/3 and 3/2, where the series of 2 artanh converges quickly.
    powers = (reinterpret(numerator, np.int32) - reinterpret(denominator, np.int32) + (1 << 22)) >> 23
    near = reinterpret(reinterpret(denominator, np.int32) + (powers << 23), np.float32)
    z = quotient(numerator - near, numerator + near)
    square = z * z
    return convert(powers, z) * _LOG_2 + z * (
        (((square * (2 / 9) + 2 / 7) * square + 2 / 5) * square + 2 / 3) * square + 2
    )
