"""Bayesian probit regression, for the estimator and the command: the posterior, its Laplace approximation, predictions.

The log posterior and its gradient are vector code, in one pass over the rows. With t = ±z·β, Φ(−|t|) is exp(−t²/2)
times a smooth ratio that falls like 1/|t|. Keeping the two apart leaves log Φ and its derivative exact in any tail.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lehr.api.samplers import Hmc
from lehr.api.samples import Samples
from lehr.base.options import positive_number
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes, decay, quotient
from lehr.jit.vectors import aligned_zeros, convert, load, multiply_add, splat, store, where
from lehr.mcmc.density import Density
from lehr.mcmc.parameters import Floats
from lehr.mcmc.target import SOURCES
from lehr.probit.design import Design
from lehr.sampling import sample

BLOCK = 16
# The ratio is (|t| + knee)⁻¹ times a polynomial in (|t| − knee) / (|t| + knee).
_KNEE, _DEGREE = 4.0, 14
# Factors are multiplied together, and their logarithm taken once in so many blocks.
_BLOCKS_PER_LOGARITHM = 16
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_NEWTON_STEPS, _CONVERGED = 100, 1e-3
# Three standard deviations from its mode a normal log density has fallen by 4.5.
_PROBED_WIDTHS, _CLIFF = 3.0, 100.0
_OWN_NAMES = ("intercept", "coefficients")
# Trajectories diverge at a cliff unless their steps are short.
_SHORT_STEPS = Hmc(acceptance=0.95)
_NUMBERS_AT_ONCE = 2**21


class ProbitWorkspace(NamedTuple):
    """The design, each row negated where its outcome is 0, by block, column and row within the block.

    Attributes:
        padding: How many rows of zeros fill the last block.
        precisions: Those of the coefficients' normal priors.
        sums, products: One thread's scratch.
    """

    blocks: NDArray[np.float32]
    padding: int
    precisions: Floats
    series: Floats
    sums: Floats
    products: Floats


def _in_blocks(signed: NDArray[Any]) -> NDArray[np.float32]:
    count, columns = signed.shape
    blocks = aligned_zeros((-(-count // BLOCK), columns, BLOCK), np.float32)
    whole = count // BLOCK
    blocks[:whole] = signed[: whole * BLOCK].reshape(whole, BLOCK, columns).transpose(0, 2, 1)
    blocks[whole:, :, : count % BLOCK] = signed[whole * BLOCK :].T
    return blocks


@functools.cache
def _series() -> Floats:
    """The polynomial's coefficients, the highest first."""

    def smooth(u: Floats) -> Any:
        t = _KNEE * (1 + u) / (1 - u)
        return (t + _KNEE) * special.erfcx(t / math.sqrt(2)) / 2

    chebyshev = np.polynomial.chebyshev
    return np.array(chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, _DEGREE))[::-1])


@inline
def _log_posterior(rows: ProbitWorkspace, x: Floats, gradient: Floats, with_gradient: bool) -> Any:
    blocks, columns = rows.blocks, len(x)
    zeros = splat(0, x, BLOCK)
    ones, total = zeros + 1, rows.padding * math.log(2)
    squares, products = zeros, ones
    for column in range(columns):
        store(rows.sums, column * BLOCK, zeros)
    for block in range(len(blocks)):
        t, first = zeros, block * columns * BLOCK
        for column in range(columns):
            t = multiply_add(convert(load(blocks, first + column * BLOCK, BLOCK), x), splat(x[column], x, BLOCK), t)
        below = t < 0.0
        inverse = quotient(ones, where(below, zeros - t, t) + _KNEE)
        u, ratio = ones - inverse * (2 * _KNEE), zeros
        for power in range(_DEGREE + 1):
            ratio = multiply_add(ratio, u, splat(rows.series[power], x, BLOCK))
        ratio, exponent = ratio * inverse, t * t * -0.5
        gaussian = where(below, ones, decay(exponent))
        factor = where(below, ratio, ones - gaussian * ratio)
        squares, products = squares + where(below, exponent, zeros), products * factor
        mills_ratio = quotient(gaussian * _NORMAL_PEAK, factor)
        for column in range(columns):
            entries = convert(load(blocks, first + column * BLOCK, BLOCK), x)
            store(rows.sums, column * BLOCK, multiply_add(entries, mills_ratio, load(rows.sums, column * BLOCK, BLOCK)))
        if (block + 1) % _BLOCKS_PER_LOGARITHM == 0 or block + 1 == len(blocks):
            store(rows.products, 0, products)
            products = ones
            for lane in range(BLOCK):
                total += math.log(rows.products[lane])
    for column in range(columns):
        gradient[column] = add_lanes(load(rows.sums, column * BLOCK, BLOCK)) - rows.precisions[column] * x[column]
        total -= rows.precisions[column] * x[column] ** 2 / 2
    return total + add_lanes(squares)


SOURCES[ProbitWorkspace] = _log_posterior


@kernel
def _call_log_posterior(rows: Any, x: Floats, gradient: Floats) -> float:
    return _log_posterior(rows, x, gradient, True)  # type: ignore[no-any-return]


class ProbitPosterior(Density):
    """Over an intercept and the coefficients of the columns once they are centred and scaled to unit variance.

    Each has a normal prior of standard deviation `prior_scale`. A constant column has no coefficient.
    """

    divergence_remedy = "a smaller prior scale"

    def __init__(self, features: Floats, outcomes: NDArray[np.bool_], prior_scale: float, names: Sequence[str]) -> None:
        self.varying = np.ptp(features, axis=0) > 0
        columns = features[:, self.varying]
        # Scaling first keeps the squares of huge and tiny columns in range.
        magnitudes = np.abs(columns).max(axis=0, initial=0)
        columns /= magnitudes
        self.means, self.spreads = columns.mean(axis=0), columns.std(axis=0)
        signed = np.column_stack([np.ones(len(columns)), (columns - self.means) / self.spreads])
        self.means, self.spreads = self.means * magnitudes, self.spreads * magnitudes
        signed[~outcomes] *= -1
        self._signed, self._blocks = signed, _in_blocks(signed)
        self._prior_scale = positive_number("prior_scale", prior_scale)
        self._precisions = np.full(signed.shape[1], self._prior_scale**-2)
        super().__init__(self._with_gradient, signed.shape[1], gradient=True)
        names = [f"{name}_" if name in _OWN_NAMES else name for name in names]
        self.compiled = True
        self._labels = ["intercept", *names]
        self.labels = ["intercept", *itertools.compress(names, self.varying)]

    @property
    def call_seconds(self) -> float:
        return 2e-7 + 2e-10 * self._blocks.size

    def identity(self, given: Mapping[str, Any]) -> dict[str, Any]:
        from lehr.run.checkpoints.identity import described

        # The intercept's column holds each row's sign.
        y = self._signed[:, :1]
        table = self._labels, self.varying, self.means, self.spreads, self._signed * y
        return described([("X", table), ("y", y), ("prior_scale", self._prior_scale)])

    def _with_gradient(self, x: Floats) -> tuple[float, Floats]:
        gradient = np.zeros(len(x))
        return _call_log_posterior(self.source(x, gradient, float)[0], x, gradient), gradient

    def source(self, x: Floats, gradient: Floats, dtype: Any) -> tuple[Any, object]:
        padding = len(self._blocks) * BLOCK - len(self._signed)
        sums, products = aligned_zeros((len(x) * BLOCK,), float), aligned_zeros((BLOCK,), float)
        return ProbitWorkspace(self._blocks, padding, self._precisions, _series(), sums, products), None

    def approximation(self) -> tuple[Floats, Floats]:
        return self._laplace

    def has_cliff(self) -> bool:
        """Whether a coefficient is free on one side and walled in on the other, as if a category has one outcome."""
        mode, covariance = self._laplace
        steps = _PROBED_WIDTHS * covariance / np.sqrt(np.diag(covariance))[:, None]
        lowest = min(self._with_gradient(mode + step)[0] for step in (*steps, *-steps))
        return lowest < self._with_gradient(mode)[0] - _CLIFF

    @functools.cached_property
    def _laplace(self) -> tuple[Floats, Floats]:
        """By Newton's method. The log posterior is concave, so halving a step that loses always ends."""
        mode = np.zeros(self.size)
        value, gradient = self._with_gradient(mode)
        for _ in range(_NEWTON_STEPS):
            t = self._signed @ mode
            mills_ratios = np.exp(-t * t / 2 - special.log_ndtr(t)) / math.sqrt(2 * math.pi)
            weighted = self._signed * np.sqrt(np.maximum(mills_ratios * (mills_ratios + t), 0))[:, None]
            curvatures, directions = np.linalg.eigh(weighted.T @ weighted)
            covariance = directions / (np.maximum(curvatures, 0) + self._precisions) @ directions.T
            step = covariance @ gradient
            if step @ gradient < _CONVERGED:
                break
            while not (tried := self._with_gradient(mode + step))[0] >= value:
                step /= 2
            mode, (value, gradient) = mode + step, tried
        return mode, covariance

    def in_users_units(self, samples: Samples) -> Samples:
        """The same draws as an intercept and a coefficient for every column as it was given."""
        coefficients = samples.draws[:, :, 1:] / self.spreads
        draws = np.zeros((*samples.values.shape, len(self._labels)))
        draws[:, :, 0] = samples.draws[:, :, 0] - coefficients @ self.means
        draws[:, :, 1:][:, :, self.varying] = coefficients
        parameters: dict[str, int | slice] = {"intercept": 0, "coefficients": slice(1, None)}
        return dataclasses.replace(samples, draws=draws, labels=self._labels, parameters=parameters)


def fit_probit(
    names: Sequence[str],
    columns: Sequence[NDArray[Any]],
    outcomes: NDArray[np.bool_],
    prior_scale: float,
    **options: Any,
) -> tuple[Design, Samples]:
    """Columns are float arrays, or arrays of strings. The options are `sample`'s."""
    design = Design.of(names, columns)
    posterior = ProbitPosterior(design.matrix(columns, len(outcomes)), outcomes, prior_scale, design.names)
    method = _SHORT_STEPS if posterior.has_cliff() else Hmc()
    return design, posterior.in_users_units(sample(posterior, method=method, **options))


def probabilities(samples: Samples, features: Floats, quantiles: Sequence[float] = ()) -> Floats:
    """For each row, the posterior predictive probabilities of outcomes 0 and 1, and then quantiles of the second."""
    draws = samples.draws.reshape(-1, samples.draws.shape[2])
    found, height = np.zeros((len(features), 2 + len(quantiles))), max(1, _NUMBERS_AT_ONCE // len(draws))
    for top in range(0, len(features), height):
        t, rows = features[top : top + height] @ draws[:, 1:].T + draws[:, 0], found[top : top + height]
        # The smaller probability is the one to average, as one minus it would round to 1.
        ones_likelier = t.mean(axis=1) > 0
        smaller = special.ndtr(np.where(ones_likelier[:, None], -t, t)).mean(axis=1)
        rows[:, 0] = np.where(ones_likelier, smaller, 1 - smaller)
        rows[:, 1] = np.where(ones_likelier, 1 - smaller, smaller)
        if len(quantiles):
            rows[:, 2:] = special.ndtr(np.quantile(t, quantiles, axis=1).T)
    return found
