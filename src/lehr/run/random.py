"""Random streams. Each task owns one, derived from the seed, and no global state is read or changed."""

import secrets
from typing import Any

import numpy as np

from lehr.run.jit import inline
from lehr.run.options import whole_number

# Knuth's MMIX constants.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)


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
