"""Fresh random numbers in bulk, for samplers: eight xoshiro256++ generators (Blackman and Vigna, 2021) side by side."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline
from lehr.jit.vector_math import log_ratio
from lehr.jit.vectors import convert, lane, load, lowest_bit, reinterpret, splat, store, to_bits, where

# Buffers must extend to the next multiple of this.
AT_ONCE = 16

_TOP = 2**31 - 1
_TAIL = 2**14
_CELLS = 2**15
_ONE = np.uint64(1)


def new_words(generator: np.random.Generator) -> NDArray[np.uint64]:
    """The state of the generators."""
    return generator.bit_generator.random_raw(32)


@inline
def _rotated(words: Any, bits: int) -> Any:
    return (words << bits) | (words >> (64 - bits))


@inline
def _step(state: Any) -> tuple[Any, Any]:
    """The next state, and 512 random bits."""
    a, b, c, d = state
    c, d, bits = c ^ a, d ^ b, _rotated(a + d, 23) + a
    return (a ^ d, b ^ c, c ^ (b << 17), _rotated(d, 45)), bits


@inline
def _load_state(words: NDArray[np.uint64]) -> Any:
    return load(words, 0, 8), load(words, 8, 8), load(words, 16, 8), load(words, 24, 8)


@inline
def _store_state(words: NDArray[np.uint64], state: Any) -> None:
    for k in range(4):
        store(words, 8 * k, state[k])


@inline
def _ranks(bits: Any) -> Any:
    """Sixteen numbers from 0 to `_TOP`. They are signed, as those convert to floats faster."""
    return reinterpret(reinterpret(bits, np.uint32) >> 1, np.int32)


@inline
def fill_uniform(words: NDArray[np.uint64], variates: NDArray[np.float64], count: int) -> None:
    """Numbers from [0, 1)."""
    state = _load_state(words)
    for place in range(0, count, 8):
        state, bits = _step(state)
        store(variates, place, convert(reinterpret(bits >> 11, np.int64), variates) * 2.0**-53)
    _store_state(words, state)


@inline
def fill_logistic(words: NDArray[np.uint64], variates: NDArray[np.float32], count: int) -> None:
    """Variates log(u / (1 − u)). Both tails keep their relative precision, out to probabilities of 2⁻⁶²."""
    state = _load_state(words)
    for place in range(0, count, AT_ONCE):
        state, bits = _step(state)
        ranks = _ranks(bits)
        above, below = convert(ranks, variates), convert(ranks ^ _TOP, variates)
        if to_bits(((ranks + _TAIL) & _TOP) < 2 * _TAIL):
            # Near either end 31 bits are coarse, so as many again place u within its cell.
            state, bits = _step(state)
            above += (convert(_ranks(bits), variates) + 0.5) * 2.0**-31
            below += (convert(_ranks(bits) ^ _TOP, variates) + 0.5) * 2.0**-31
        else:
            above, below = above + 0.5, below + 0.5
        store(variates, place, log_ratio(above, below))
    _store_state(words, state)


@inline
def find_cuts(scale: float, cuts: NDArray[np.int16]) -> None:
    """For `fill_levels`: the 15-bit cell of the probability that `scale` times a logistic variate is beyond ±k."""
    for k in range(len(cuts)):
        cuts[k] = min(2 * _CELLS / (1 + math.exp((k + 1) / scale)), _CELLS - 1)


@inline
def fill_levels(
    words: NDArray[np.uint64], scale: float, cuts: NDArray[np.int16], levels: NDArray[Any], first: int, count: int
) -> None:
    """Write `count` numbers floor(scale × logistic variate), clipped to a few levels. Up to 31 more may follow them.

    Comparing 15 random bits with the cuts decides nearly all of them, for a third of the work of logarithms. The few
    that fall in a cut's own cell are placed within it by more bits.
    """
    state = _load_state(words)
    for place in range(first, first + count, 32):
        state, bits = _step(state)
        halves = reinterpret(bits, np.int16)
        cells, signs = halves & (_CELLS - 1), halves >> 15
        sizes = splat(0, halves, 32)
        undecided = cells < 0
        for cut in cuts:
            sizes = where(cells < cut, sizes + 1, sizes)
            undecided |= cells == cut
        # The floor of a negative number is its whole part less one, which inverting the bits gives.
        store(levels, place, convert(sizes ^ signs, levels))
        pending = to_bits(undecided)
        while pending:
            k = lowest_bit(pending)
            pending &= pending - _ONE
            state, bits = _step(state)
            tail = (lane(cells, k) + (np.float64(lane(bits, 0) >> np.uint64(12)) + 0.5) * 2.0**-52) / _CELLS
            levels[place + k] = np.int64(min(scale * math.log(2 / tail - 1), len(cuts))) ^ lane(signs, k)
    _store_state(words, state)
