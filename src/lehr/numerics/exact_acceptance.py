"""Thresholds for the acceptance rules, drawn afresh for every move, as a sampler needs them.

They are made a block at a time, from 32-bit hashes of a random word, and each is used once. A move's probability
is right to 1 part in 10^5, give or take 10^-9.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.vectors import convert, lanes_of, load, multiply_add, reinterpret, splat, store, to_bits, where
from lehr.numerics.schedules import rung_at

# A block of this many thresholds stays in the fastest cache.
LONGEST_BLOCK = 1024

_LANES = 16
_SALTS = np.random.default_rng(0).integers(2**32, size=_LANES, dtype=np.uint32)
_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
# The multipliers of the "lowbias32" integer hash, by Chris Wellons.
_FIRST_MIX, _SECOND_MIX = np.uint32(0x7FEB352D), np.uint32(0x846CA68B)
_HALF_WORD = np.uint64(32)
_ALL_BITS = np.uint32(2**32 - 1)
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_MANTISSA_BITS = 23
# The minimax polynomial for log2(1 + f), with 1 + f from √½ to √2, from the first power of f up.
_C1, _C2, _C3, _C4, _C5, _C6 = 1.44271348, -0.72113186, 0.47934801, -0.36749001, 0.32215493, -0.20659174
# Below this temperature so few thresholds differ from 0 and −1 that looking for them beats taking every logarithm.
_COLD = 0.4


class ExactCooling(NamedTuple):
    """Sweeps `first` up to `last` of the `total` that a run down the ladder takes, as in `acceptance.Cooling`.

    A temperature may be infinite. At zero, exactly the moves that lower the energy are taken.

    Attributes:
        thresholds: Scratch for a block, in whole vectors of the kernel's fields and in multiples of 16.
        cursor: The present rung, and how much of the block has been used.
    """

    ladder: NDArray[np.float64]
    heat_bath: bool
    first: int
    last: int
    total: int
    word: NDArray[np.uint64]
    thresholds: NDArray[Any]
    limit: float
    cursor: NDArray[np.int64]


@inline
def for_word(cooling: ExactCooling, index: int) -> ExactCooling:
    """The same cooling for the chain that owns one of its random words."""
    ladder, heat_bath, first, last, total, word, thresholds, limit, cursor = cooling
    return ExactCooling(ladder, heat_bath, first, last, total, word[index:], thresholds, limit, cursor)


@inline
def begin_exact_sweep(cooling: ExactCooling, step: int, word: np.uint64) -> np.uint64:
    """Drop what is left of the block, which belongs to another temperature or another chain."""
    cooling.cursor[0] = rung_at(step, cooling.total, len(cooling.ladder))
    cooling.cursor[1] = len(cooling.thresholds)
    return word


@inline
def draw_exact_thresholds(cooling: ExactCooling, word: np.uint64) -> Any:
    lanes = lanes_of(cooling.thresholds)
    return load(cooling.thresholds, claim_thresholds(cooling, word, lanes), lanes)


@inline
def claim_thresholds(cooling: ExactCooling, word: np.uint64, count: int) -> int:
    """Where so many unused thresholds begin. The count must divide the block's length."""
    place: int = cooling.cursor[1]
    if place == len(cooling.thresholds):
        temperature = cooling.ladder[cooling.cursor[0]]
        fill_thresholds(cooling.thresholds, word, temperature, cooling.heat_bath, cooling.limit)
        place = 0
    cooling.cursor[1] = place + count
    return place


@kernel
def fill_thresholds(block: NDArray[Any], word: np.uint64, temperature: float, heat_bath: bool, limit: float) -> None:
    """Thresholds for half costs: the floor of half the temperature times an exponential or a logistic variate."""
    scale = np.float32(min(max(temperature * (math.log(2) / 2), 1e-20), 1e30))
    # The lowest threshold must refuse even the largest gain. Every type holds a little more than its limit.
    lowest, highest = (-limit - max(1, limit * 2.0**-20 // 1), limit) if temperature else (-1.0, -1.0)
    cold = 0 < temperature < _COLD
    # Only a uniform number within exp(−2 / T) of either end makes a threshold other than 0 or −1.
    rare = np.uint32(1.01 * 2**32 * math.exp(-2 / temperature) + 4 if cold else 0)
    for place in range(0, len(block), _LANES):
        word += _GOLDEN_STEP
        bits = load(_SALTS, 0, _LANES) + (word >> _HALF_WORD)
        bits = (bits ^ (bits >> 16)) * _FIRST_MIX
        bits = (bits ^ (bits >> 15) ^ word) * _SECOND_MIX
        if heat_bath:
            if cold and not to_bits(bits + rare < 2 * rare):
                store(block, place, convert(reinterpret(bits, np.int32) >> 31, block))
                continue
            scaled = (_log2_uniform(bits ^ _ALL_BITS) - _log2_uniform(bits)) * scale
            scaled = where(scaled > lowest, scaled, lowest)
            scaled = where(scaled < highest, scaled, highest)
            whole = convert(scaled, block)
            store(block, place, where(convert(whole, scaled) > scaled, whole - 1, whole))
        elif cold and not to_bits(bits < rare):
            store(block, place, splat(0, block, _LANES))
        else:
            scaled = _log2_uniform(bits) * -scale
            store(block, place, convert(where(scaled < highest, scaled, highest), block))


@inline
def _log2_uniform(bits: Any) -> Any:
    """The logarithm of the number between 0 and 1 that 32 random bits stand for."""
    number = convert(reinterpret((bits >> 1) | 1, np.int32), np.float32)
    pattern = reinterpret(number, np.int32) - (_ROOT_HALF_BITS + (31 << _MANTISSA_BITS))
    exponent = convert(pattern >> _MANTISSA_BITS, np.float32)
    f = reinterpret((pattern & (2**_MANTISSA_BITS - 1)) + _ROOT_HALF_BITS, np.float32) - 1
    series = multiply_add(multiply_add(multiply_add(f, _C6, _C5), f, _C4), f, _C3)
    return multiply_add(multiply_add(multiply_add(series, f, _C2), f, _C1), f, exponent)
