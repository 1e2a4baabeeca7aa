"""The posterior of probit regression as a density, with its Laplace approximation."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lehr.api.samples import Samples
from lehr.base.options import positive_number
from lehr.jit.decorators import kernel
from lehr.mcmc.density import Density
from lehr.mcmc.parameters import Floats
from lehr.probit.likelihood import in_blocks, log_posterior, new_workspace

_NEWTON_STEPS, _CONVERGED = 100, 1e-3
# Three standard deviations from its mode a normal log density has fallen by 4.5.
_PROBED_WIDTHS, _CLIFF = 3.0, 100.0
_OWN_NAMES = ("intercept", "coefficients")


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
        self._signed, self._blocks = signed, in_blocks(signed)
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
        return _log_posterior(self.source(x, gradient, float)[0], x, gradient), gradient

    def source(self, x: Floats, gradient: Floats, dtype: Any) -> tuple[Any, object]:
        return new_workspace(self._blocks, len(self._signed), self._precisions), None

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


@kernel
def _log_posterior(rows: Any, x: Floats, gradient: Floats) -> float:
    return log_posterior(rows, x, gradient, True)  # type: ignore[no-any-return]
