"""Importance sampling from the mixture of some patterns' reconstructions.

Tables with hard rules give an RBM narrow modes, which chains cannot leave and annealing seldom finds. The mixture
has a component in each mode that holds data, so it can measure their mass, and move chains between them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import log_mean_exp
from lehr.boltzmann.rbm.model import RbmModel, sum_softplus


class ReconstructionMixture:
    """It has a part for each row of a CSR array, and one draw from each part."""

    def __init__(self, rbm: RbmModel, patterns: Any, generator: np.random.Generator) -> None:
        self._rbm, self._generator = rbm, generator
        hidden = self._drawn(patterns @ rbm.weights.T + rbm.hidden_biases)
        self._fields = hidden @ rbm.weights + rbm.visible_biases
        self._draws = generator.permutation(self._drawn(self._fields))

    def least_log_z(self) -> float:
        """The log of the weight that the mixture reaches."""
        return float(log_mean_exp(self._log_ratios(self._draws)))

    def jumps(self, states: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Each state or one of its share of the draws, chosen by their weights, which leaves the model invariant."""
        offered = len(self._draws) // len(states) * len(states)
        choices = np.r_[states.astype(np.float32), self._draws[:offered]]
        ratios = self._log_ratios(choices).reshape(-1, len(states))
        picks = (ratios + self._generator.gumbel(size=ratios.shape)).argmax(axis=0)
        return choices[picks * len(states) + np.arange(len(states))] > 0  # type: ignore[no-any-return]

    def _drawn(self, fields: NDArray[np.float32]) -> NDArray[np.float32]:
        return (2 * self._generator.random(fields.shape, np.float32) - 1 < np.tanh(fields / 2)).astype(np.float32)

    def _log_ratios(self, states: NDArray[np.float32]) -> NDArray[np.float64]:
        """The model's log weights, less the mixture's log probabilities."""
        rbm, parts = self._rbm, states @ self._fields.T - sum_softplus(self._fields).astype(np.float32)
        peaks = parts.max(axis=1)
        probs = peaks + np.log(np.exp(np.maximum(parts - peaks[:, None], -30)).mean(axis=1))
        return states @ rbm.visible_biases + sum_softplus(states @ rbm.weights.T + rbm.hidden_biases) - probs  # type: ignore[no-any-return]
