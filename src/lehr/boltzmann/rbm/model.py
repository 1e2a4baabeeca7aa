"""An RBM that no longer changes: its features, its likelihood and its replicas."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.bits import Signs
from lehr.boltzmann.exact import ENUMERATED, SUMMED
from lehr.boltzmann.inference import exact_log_partition, is_enumerable
from lehr.boltzmann.network import UnitGroups
from lehr.boltzmann.rbm.gibbs import (
    ActiveUnits,
    RbmChains,
    RbmLayer,
    anneal,
    as_bits,
    fill_fields,
    new_chains,
    new_layer,
)
from lehr.run.workers import Workers

_JOB_CELLS = 2**17


def lists_of(patterns: Any) -> ActiveUnits:
    """From a CSR array that stores only the units that are on."""
    bounds = patterns.indptr.astype(np.int64)
    return ActiveUnits(patterns.indices.astype(np.uint32), bounds[:-1], bounds[1:])


def sweep_seconds(n_visible: int, n_hidden: int) -> float:
    """The rough time that one replica's sweep takes."""
    return 2e-7 + 2e-9 * (n_visible + n_hidden) + 1.5e-11 * n_visible * n_hidden


def sum_softplus(fields: NDArray[np.float32]) -> NDArray[np.float64]:
    """Σ log(1 + exp(field)) along each row, in functions that NumPy has vector code for."""
    return (np.maximum(fields, 0) + np.log(1 + np.exp(-np.abs(fields)))).sum(axis=1, dtype=float)  # type: ignore[no-any-return]


@dataclass(eq=False)
class RbmModel:
    """Visible bits v and hidden bits h have the weight exp(hᵀWv + aᵀv + bᵀh). It is an `AisModel`.

    Attributes:
        base_biases: The log odds of each visible unit in the data, from which AIS starts.
        fantasies: Typical visible states, from which reverse AIS starts.
        least_log_z: A lower bound, from the weight near the training patterns.
    """

    weights: NDArray[np.float32]
    visible_biases: NDArray[np.float32]
    hidden_biases: NDArray[np.float32]
    base_biases: NDArray[np.float32]
    fantasies: Signs = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    least_log_z: float = -np.inf

    @functools.cached_property
    def layers(self) -> tuple[RbmLayer, RbmLayer]:
        return self.new_layers()

    def new_layers(self) -> tuple[RbmLayer, RbmLayer]:
        """The visible layer and the hidden one."""
        return (
            new_layer(self.weights, self.visible_biases, self.base_biases),
            new_layer(self.weights.T, self.hidden_biases, self._hidden_base_biases),
        )

    @property
    def _hidden_base_biases(self) -> NDArray[np.float32]:
        """The hidden units' mean fields, clipped, so as not to shut out a unit that is seldom on."""
        return np.clip(self.hidden_biases + self.weights @ (1 + np.tanh(self.base_biases / 2)) / 2, -2, 2)  # type: ignore[no-any-return]

    @property
    def sweep_seconds(self) -> float:
        return sweep_seconds(*self.weights.T.shape)

    @property
    def independent_log_z(self) -> float:
        return float(np.logaddexp(0, np.r_[self.base_biases, self._hidden_base_biases].astype(float)).sum())

    def replicas(self, count: int, generator: np.random.Generator, states: Signs | None = None) -> "_RbmReplicas":
        return _RbmReplicas(self, new_chains(*self.layers, count, generator, None if states is None else states > 0))

    def exact_log_z(self, seconds: float, threads: int) -> float | None:
        few, many = sorted(self.weights.shape)
        weights, biases = self.weights, (self.hidden_biases, self.visible_biases)
        if not is_enumerable(few, few + many, seconds):
            return None
        if len(weights) > few:
            weights, biases = weights.T, biases[::-1]
        # As a network of ±1 units, with the smaller layer first.
        weights, own = weights.astype(float) / 4, np.concatenate(biases).astype(float) / 2
        roles = np.repeat(np.array([ENUMERATED, SUMMED], np.int8), (few, many))
        couplings = np.pad(weights, [(0, 0), (few, 0)])
        fields = own + np.r_[weights.sum(axis=1), weights.sum(axis=0)]
        offset = float(weights.sum() + own.sum())
        return exact_log_partition(couplings, fields, UnitGroups.of([]), roles, few, threads) + offset

    def features(self, patterns: Any, threads: int) -> NDArray[np.float32]:
        """The probability that each hidden unit is on."""
        probs = np.zeros((patterns.shape[0], len(self.weights)), np.float32)

        def finish(rows: slice, fields: NDArray[np.float32]) -> None:
            with np.errstate(over="ignore"):
                np.reciprocal(1 + np.exp(-fields), out=probs[rows])

        self._with_fields(patterns, finish, threads)
        return probs

    def log_sums(self, patterns: Any, threads: int) -> NDArray[np.float64]:
        """The log of each pattern's weight, summed over the hidden states."""
        sums: NDArray[np.float64] = patterns @ self.visible_biases.astype(float)

        def finish(rows: slice, fields: NDArray[np.float32]) -> None:
            sums[rows] += sum_softplus(fields)

        self._with_fields(patterns, finish, threads)
        return sums

    def _with_fields(self, patterns: Any, finish: Any, threads: int) -> None:
        (units, starts, ends), up = lists_of(patterns), self.layers[1]
        length = max(_JOB_CELLS // len(up.biases), 1)

        def job(first: int) -> None:
            rows = slice(first, first + length)
            fields = np.zeros((len(starts[rows]), len(up.biases)), np.float32)
            fill_fields(up, ActiveUnits(units, starts[rows], ends[rows]), fields)
            finish(rows, fields[:, : len(self.weights)])

        with Workers(threads) as workers:
            workers.run(job, range(0, len(starts), length))


class _RbmReplicas:
    def __init__(self, rbm: RbmModel, chains: RbmChains) -> None:
        self._rbm, self._chains = rbm, chains
        self.log_weights, self.step_seconds = np.zeros(len(chains.betas)), len(chains.betas) * rbm.sweep_seconds

    @property
    def states(self) -> Signs:
        return 2 * as_bits(self._chains.visible, len(self._rbm.visible_biases)).view(np.int8) - 1

    def anneal(self, betas: NDArray[np.float64]) -> None:
        anneal(*self._rbm.layers, self._chains, betas, self.log_weights)
