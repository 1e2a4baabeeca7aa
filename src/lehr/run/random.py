"""Random streams. Each task owns one, derived from the seed, and no global state is read or changed."""

import math
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.jit import inline
from lehr.run.options import whole_number
from lehr.run.vectors import aligned_zeros

# Knuth's MMIX constants.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)
# SplitMix64's (Steele, Lea and Flood, 2014; Stafford's variant 13).
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)

Dice = NDArray[np.uint64]


def checked_seed(seed: object) -> int:
    """The given seed, or a fresh one small enough to survive JSON and a spreadsheet."""
    return secrets.randbits(48) if seed is None else whole_number("seed", seed, 0)


def stream(seed: int, *key: int) -> np.random.Generator:
    """The generator of the task that `key` names. It does not depend on which other streams exist."""
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)))


@inline
def next_word(word: np.uint64) -> np.uint64:
    """One step of a linear congruential generator, cheap enough for an inner loop. Only the high bits are random."""
    return word * _MULTIPLIER + _INCREMENT


@inline
def below(word: np.uint64, bound: int) -> Any:
    """A whole number from 0 up to `bound`, which is below 2³², from a random word."""
    return np.int64(((word >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


def new_dice(generator: np.random.Generator) -> Dice:
    """The state of `roll`, for kernels that want one number at a time with every bit random."""
    dice = aligned_zeros((1,), np.uint64)
    dice[0] = generator.bit_generator.random_raw()
    return dice


@inline
def scrambled(word: Any) -> Any:
    word = (word ^ (word >> 30)) * _MIXERS[0]
    word = (word ^ (word >> 27)) * _MIXERS[1]
    return word ^ (word >> 31)


@inline
def roll(dice: Dice) -> Any:
    dice[0] += _STRIDE
    return scrambled(dice[0])


@inline
def uniform(dice: Dice) -> Any:
    """A number from [0, 1)."""
    return np.int64(roll(dice) >> 11) * 2.0**-53


@inline
def pick(dice: Dice, bound: int) -> int:
    """A whole number from 0 up to `bound`."""
    return np.int64(uniform(dice) * bound)  # type: ignore[return-value]


@inline
def normal(dice: Dice) -> Any:
    """By Box and Muller's method."""
    radius = math.sqrt(-2 * math.log(1 - uniform(dice)))
    return radius * math.cos(2 * math.pi * uniform(dice))
