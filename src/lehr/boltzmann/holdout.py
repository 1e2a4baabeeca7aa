"""Which patterns a fit holds out, and which of them a validation scores."""

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import systematic_sample

_FEWEST_TO_HOLD_OUT = 20
MOST_VALIDATED = 2000


def thinned(weights: NDArray[np.float64], most: int, generator: np.random.Generator) -> NDArray[np.float64]:
    """Shares for a sample of the patterns, if they are many."""
    if np.count_nonzero(weights) > most:
        weights = np.bincount(systematic_sample(weights, most, generator), minlength=len(weights)).astype(float)
    return weights / float(weights.sum())


def observations(weights: NDArray[np.float64]) -> NDArray[np.int64]:
    """How many observations each pattern stands for: its weight if all are whole, or else by the median weight."""
    whole = (weights % 1 == 0).all()
    return np.clip(np.rint(weights / (1 if whole else np.median(weights))), 1, 1e12).astype(np.int64)


def is_exhaustive(weights: NDArray[np.float64]) -> bool:
    """Whether the patterns are a short list to be learned as it stands, and not a sample.

    Among many rows, a pattern that occurs only once is a sign that others did not occur at all (Good, 1953).
    """
    sample = weights.sum() >= _FEWEST_TO_HOLD_OUT and (weights % 1 == 0).all() and (weights == 1).any()
    return len(weights) < _FEWEST_TO_HOLD_OUT and not sample


def held_out(
    weights: NDArray[np.float64], counts: NDArray[np.int64], share: float, generator: np.random.Generator
) -> NDArray[np.float64] | None:
    """The weights for training and for validation. Copies of a pattern are split independently."""
    if is_exhaustive(weights):
        return None
    held = generator.binomial(counts, min(share, MOST_VALIDATED / len(weights))) / counts
    return np.array([weights * (1 - held), weights * held]) if held.any() and (held < 1).any() else None
