"""How far Markov chains can be trusted: split R-hat and effective sample size (Gelman et al., 2013, chapter 11).

Series are indexed by chain, draw and quantity. Every chain counts as two halves, so that a drift shows as disagreement.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEWEST_DRAWS = 4
_NUMBERS_AT_ONCE = 2**20


class Diagnosis(NamedTuple):
    """A number for each quantity. All but the first two are NaN for fewer than four draws a chain.

    Attributes:
        error: The Monte Carlo standard error of the mean.
        ess: How many independent draws would give that error.
        r_hat: The spread of all draws over the spread within a half chain; near 1 if the chains agree.
    """

    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    error: NDArray[np.float64]
    ess: NDArray[np.float64]
    r_hat: NDArray[np.float64]


def diagnose(series: NDArray[Any]) -> Diagnosis:
    """A quantity that never changes has an R-hat of 1, and all of its draws count."""
    chains, draws, quantities = series.shape
    columns = np.full((len(Diagnosis._fields), quantities), np.nan)
    width = max(1, _NUMBERS_AT_ONCE // max(chains * draws, 1))
    for first in range(0, quantities if draws else 0, width):
        part = np.moveaxis(series[:, :, first : first + width], 2, 0)
        # Differences keep large integers exact, and make a constant exactly zero.
        origins = part[:, 0, 0]
        shifted = np.ascontiguousarray(part - origins[:, None, None], np.float64)
        scales = np.maximum(np.abs(shifted).max(axis=(1, 2)), np.finfo(np.float64).tiny)
        shifted /= scales[:, None, None]
        mean, sd, error, ess, r_hat = columns[:, first : first + width]
        mean[:], sd[:] = origins + scales * shifted.mean(axis=(1, 2)), scales * shifted.std(axis=(1, 2))
        if draws >= _FEWEST_DRAWS:
            half = draws // 2
            ess[:], r_hat[:] = _mixing(np.concatenate([shifted[:, :, :half], shifted[:, :, -half:]], axis=1))
            error[:] = sd / np.sqrt(ess)
    return Diagnosis(*columns)


def _mixing(halves: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    _, count, length = halves.shape
    means = halves.mean(axis=2)
    padded = 2 << (length - 1).bit_length()
    spectra = np.fft.rfft(halves - means[:, :, None], padded)
    power = (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=1)
    covariances = np.fft.irfft(power, padded)[:, : length - length % 2] / length
    within = covariances[:, 0] * length / (length - 1)
    pooled = covariances[:, 0] + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = 1 - (within[:, None] - covariances) / pooled[:, None]
        r_hat = np.sqrt(pooled / within)
    correlations[:, 0] = 1
    # Geyer's rule: sums of successive pairs fall and stay positive, so whatever does not is noise.
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    total = count * length
    time = np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1 / np.log10(max(total, 10)))
    return np.where(pooled > 0, total / time, total), np.where(pooled > 0, r_hat, 1)
