"""MCMC diagnostics: split R-hat and effective sample size (ESS) (Vehtari et al., 2021).

Series are indexed by chain, draw and quantity. Every chain counts as two halves, so that a drift shows as disagreement.
"""

import functools
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MIN_DRAWS = 4
# Series are scaled to about 1, so a variance below this is that of a constant.
_ROUNDING = 1e-28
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
        # Differences keep large integers exact, and make a constant exactly zero. In a narrow type they could wrap.
        origins = part[:, 0, 0]
        wide = np.float64 if part.dtype.itemsize < 8 else None
        shifted = np.ascontiguousarray(np.subtract(part, origins[:, None, None], dtype=wide), np.float64)
        scales = np.maximum(np.abs(shifted).max(axis=(1, 2)), np.finfo(np.float64).tiny)
        shifted /= scales[:, None, None]
        mean, sd, error, ess, r_hat = columns[:, first : first + width]
        mean[:], sd[:] = origins + scales * shifted.mean(axis=(1, 2)), scales * shifted.std(axis=(1, 2))
        if draws >= _MIN_DRAWS:
            half = draws // 2
            ess[:], r_hat[:] = _ess_and_r_hat(np.concatenate([shifted[:, :, :half], shifted[:, :, -half:]], axis=1))
            error[:] = sd / np.sqrt(ess)
    return Diagnosis(*columns)


def by_ranks(series: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The bulk effective size and the rank-normalised R-hat, which hold for heavy tails and see unequal spreads too."""
    if series.shape[1] < _MIN_DRAWS or _is_binary(series):
        # The ranks of two values are just those values on another scale.
        return diagnose(series)[-2:]
    ess, r_hat = np.zeros((2, series.shape[2]))
    for columns, halves in _in_halves(series):
        ess[columns], bulk = _ess_and_r_hat(_normal_scores(halves))
        folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
        tails = _r_hat(folded.var(axis=2).mean(axis=1), folded.mean(axis=2), folded.shape[2])[0]
        r_hat[columns] = np.maximum(bulk, tails)
    return ess, r_hat


def tail_ess(series: NDArray[Any]) -> NDArray[np.float64]:
    """The smaller of the effective sizes for the 5% and 95% quantiles."""
    if series.shape[1] < _MIN_DRAWS or _is_binary(series):
        return diagnose(series).ess
    ess = np.zeros(series.shape[2])
    for columns, halves in _in_halves(series):
        limits = np.quantile(halves, [0.05, 0.95], axis=(1, 2), keepdims=True)
        ess[columns] = np.minimum(*(_ess_and_r_hat((halves <= limit).astype(np.float64))[0] for limit in limits))
    return ess


def _is_binary(series: NDArray[Any]) -> bool:
    """Whether it holds only bits, or only spins."""
    if series.dtype != np.int8:
        return False
    low, high = series.min(initial=0), series.max(initial=0)
    return bool(high <= 1 and (low == 0 or (low == -1 and series.all())))


def _in_halves(series: NDArray[Any]) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Some quantities at a time, by quantity, half chain and draw."""
    width, half = max(1, _NUMBERS_AT_ONCE // series[:, :, 0].size), series.shape[1] // 2
    for first in range(0, series.shape[2], width):
        part = np.moveaxis(series[:, :, first : first + width], 2, 0)
        yield slice(first, first + width), np.concatenate([part[:, :, :half], part[:, :, -half:]], axis=1)


def _normal_scores(halves: NDArray[Any]) -> NDArray[np.float64]:
    """Equal values share their mean rank."""
    rows = halves.reshape(len(halves), -1)
    quantiles, scores = _normal_quantiles(rows.shape[1]), np.zeros(rows.shape)
    for row, scored in zip(rows, scores, strict=True):
        order = np.argsort(row)
        ends = np.flatnonzero(np.r_[np.diff(row[order]) != 0, True]) + 1
        counts = np.diff(ends, prepend=0)
        scored[order] = np.repeat(quantiles[2 * ends - counts - 1], counts)
    return scores.reshape(halves.shape)


@functools.lru_cache(maxsize=2)
def _normal_quantiles(count: int) -> NDArray[np.float64]:
    """Blom's, for every whole and half rank."""
    shares = (np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    # Importing SciPy's version would take longer than most runs do.
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float64, len(shares))


def _r_hat(variances: NDArray[np.float64], means: NDArray[np.float64], length: int) -> tuple[Any, Any, Any]:
    """R-hat, and the variance within half chains and over all, from their mean plain variance and their means."""
    within, pooled = variances * length / (length - 1), variances + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(pooled > _ROUNDING, np.sqrt(pooled / within), 1), within, pooled


def _ess_and_r_hat(halves: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    _, count, length = halves.shape
    means = halves.mean(axis=2)
    padded = 2 << (length - 1).bit_length()
    spectra = np.fft.rfft(halves - means[:, :, None], padded)
    power = (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=1)
    covariances = np.fft.irfft(power, padded)[:, : length - length % 2] / length
    r_hat, within, pooled = _r_hat(covariances[:, 0], means, length)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = 1 - (within[:, None] - covariances) / pooled[:, None]
    correlations[:, 0] = 1
    # Geyer's initial monotone sequence: sums of successive pairs fall and stay positive, so whatever does not is noise.
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    # Half of the next even lag counts too. Without it, chains that alternate would seem better than they are.
    ended = pairs <= 0
    last = np.where(ended.any(axis=1), correlations[np.arange(len(pairs)), 2 * ended.argmax(axis=1)], 0)
    total = count * length
    time = np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1 + np.maximum(last, 0), 1 / np.log10(max(total, 10)))
    return np.where(pooled > _ROUNDING, total / time, total), r_hat
