"""Marginals of rows with unknown units: by enumeration where they have few states, and otherwise by AIS."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.ais import anneal, log_mean_exp
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.exact import ENUMERATED, enumeration_seconds, marginalise, roles_in, state_seconds
from lehr.boltzmann.gibbs import GibbsReplicas, QuantisedNetwork, sweep_seconds
from lehr.boltzmann.network import NetworkModel, UnitGroups, Wiring
from lehr.numerics.random import stream
from lehr.run.interrupt import abandon_if_stopping
from lehr.run.workers import Workers

_JOB_SECONDS, _JOB_CELLS, _ROWS_TIMED = 0.02, 2**18, 2000
_CHAINS, _AIS_STEPS, _MEASUREMENTS, _THINNING = 16, 200, 25, 4
_ROWS_AT_ONCE, _SHARDS = 128, 8
# Enumeration is preferred while it takes at most this many times as long as sampling.
_PATIENCE = 2


class Inference:
    """A network that no longer changes. It is also an `AisModel`."""

    def __init__(self, network: NetworkModel, seed: int) -> None:
        self.network, self.wiring, self.seed = network, network.wiring, seed
        self.sweep_seconds = sweep_seconds(self.wiring.size)
        self._blank = np.zeros((1, self.wiring.size), np.int8)

    @functools.cached_property
    def _quantised(self) -> QuantisedNetwork:
        return QuantisedNetwork.of(self.network)

    @property
    def fantasies(self) -> Signs:
        return self.network.fantasies

    @property
    def least_log_z(self) -> float:
        return self.network.least_log_z

    @property
    def independent_log_z(self) -> float:
        return float(self._independent_sums(self._blank)[0])

    def replicas(self, count: int, generator: np.random.Generator, states: Signs | None = None) -> GibbsReplicas:
        return GibbsReplicas(self._quantised, self._blank.repeat(count, axis=0), generator, states)

    def exact_log_z(self, seconds: float, threads: int) -> float | None:
        (roles,), (bits,) = roles_in(self.wiring, self._blank)
        if not is_enumerable(bits, self.wiring.size, seconds):
            return None
        network = self.network
        return exact_log_partition(network.weights, network.biases, self.wiring.groups, roles, bits, threads)

    def marginalise(self, rows: Signs, threads: int, *, with_means: bool = True) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each row, the log of the total weight of the states that agree with it, and the visible units' means."""
        sums, means = np.zeros(len(rows)), np.zeros((len(rows), self.wiring.n_visible * with_means))
        with Workers(threads) as workers:
            for first in range(0, len(rows), length := 8 * _JOB_CELLS // self.wiring.size):
                block = slice(first, first + length)
                self._marginalise_block(self.wiring.with_hidden(rows[block]), first, workers, sums[block], means[block])
        return sums, means

    def _marginalise_block(
        self, rows: Signs, first: int, workers: Workers, sums: NDArray[Any], means: NDArray[Any]
    ) -> None:
        """Fill `sums` and `means`, which may have no columns."""
        network, width, (roles, bits) = self.network, means.shape[1], roles_in(self.wiring, rows)
        seconds = enumeration_seconds(rows, bits)
        enumerable = seconds <= _PATIENCE * _sampling_seconds(self.wiring)
        easy, hard = np.flatnonzero(enumerable), np.flatnonzero(~enumerable)
        costs = np.cumsum(seconds[easy] / _JOB_SECONDS + self.wiring.size / _JOB_CELLS).astype(int)
        jobs = np.split(easy, np.flatnonzero(np.diff(costs)) + 1)

        def enumerate_states(job: int) -> None:
            at = jobs[job]
            found = marginalise(
                network.weights, network.biases, self.wiring.groups, rows[at], roles[at], with_means=width > 0
            )
            sums[at], means[at] = found[0], found[1][:, :width]

        _run_all(enumerate_states, len(jobs), workers)
        for start in range(0, len(hard), _ROWS_AT_ONCE):
            at = hard[start : start + _ROWS_AT_ONCE]
            sums[at], sampled = self._sample(rows[at], stream(self.seed, first, start), workers, width > 0)
            means[at] = sampled[:, :width]

    def draw_given(self, rows: Signs, generator: np.random.Generator, threads: int) -> Signs:
        """One draw of the unknown visible units of each row."""
        draws, gapped = rows.copy(), np.flatnonzero((rows == 0).any(axis=1))
        with Workers(threads) as workers:
            for start in range(0, len(gapped), _ROWS_AT_ONCE):
                at = gapped[start : start + _ROWS_AT_ONCE]
                shards, logs = self._anneal_forward(self.wiring.with_hidden(rows[at]), generator, workers)
                picks = _CHAINS * np.arange(len(at)) + (logs + generator.gumbel(size=logs.shape)).argmax(axis=1)
                draws[at] = np.concatenate([shard.states for shard in shards])[picks, : rows.shape[1]]
        return draws

    def filled(self, rows: Signs, generator: np.random.Generator) -> Signs:
        """Likely states of the whole network that agree with its rows, from one short anneal each."""
        replicas = GibbsReplicas(self._quantised, rows, generator)
        replicas.anneal(np.linspace(0, 1, _MEASUREMENTS))
        return replicas.states

    def _independent_sums(self, rows: Signs) -> NDArray[Any]:
        base_biases = self.network.base_biases
        return self.wiring.independent(np.broadcast_to(base_biases, rows.shape), rows)[1] + rows @ base_biases  # type: ignore[no-any-return]

    def _anneal_forward(
        self, rows: Signs, generator: np.random.Generator, workers: Workers
    ) -> tuple[list[GibbsReplicas], NDArray[np.float64]]:
        parts = np.array_split(rows, min(_SHARDS, len(rows)))
        shards = [GibbsReplicas(self._quantised, part.repeat(_CHAINS, axis=0), generator) for part in parts]
        anneal(shards, np.linspace(0, 1, _AIS_STEPS + 1), workers)
        return shards, np.concatenate([shard.log_weights for shard in shards]).reshape(len(rows), _CHAINS)

    def _sample(
        self, rows: Signs, generator: np.random.Generator, workers: Workers, with_means: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        shards, logs = self._anneal_forward(rows, generator, workers)
        sums, repeated = log_mean_exp(logs), rows.repeat(_CHAINS, axis=0)
        totals = np.zeros(repeated.shape)
        for _ in range(_MEASUREMENTS * with_means):
            anneal(shards, np.ones(1 + _THINNING), workers)
            # Rao-Blackwellisation: a unit's mean given all the others is less noisy than its state.
            totals += self.wiring.independent(np.concatenate([shard.fields for shard in shards]), repeated)[0]
        shares = np.exp(logs - sums[:, None]) / (_CHAINS * _MEASUREMENTS)
        means = np.einsum("rc,rci->ri", shares, totals.reshape(len(rows), _CHAINS, -1))
        return sums + self._independent_sums(rows), np.clip(means, -1, 1)


def marginal_seconds(wiring: Wiring, rows: Signs) -> float:
    """The rough time that `Inference.marginalise` takes for one of these rows, on average."""
    some = wiring.with_hidden(rows[:: 1 + len(rows) // _ROWS_TIMED])
    return float(np.minimum(enumeration_seconds(some, roles_in(wiring, some)[1]), _sampling_seconds(wiring)).mean())


def _sampling_seconds(wiring: Wiring) -> float:
    return _CHAINS * (_AIS_STEPS + _MEASUREMENTS * _THINNING) * sweep_seconds(wiring.size)


def is_enumerable(bits: float, size: int, seconds: float) -> bool:
    """Whether 2^bits states of so many units take no longer than annealing may."""
    return bool(bits <= np.log2(_PATIENCE * seconds / state_seconds(size)))


def exact_log_partition(
    weights: NDArray[Any], biases: NDArray[Any], groups: UnitGroups, roles: NDArray[np.int8], bits: float, threads: int
) -> float:
    """The sum over all states, in short jobs that each fix the first few enumerated units."""
    rows = np.zeros((1, len(biases)), np.int8)
    singles = [[unit] for unit in np.setdiff1d(np.flatnonzero(roles == ENUMERATED), groups.members)]
    for digit in (*groups.listed(), *singles):
        if 2**bits / len(rows) * state_seconds(len(biases)) < _JOB_SECONDS:
            break
        values = 2 * np.eye(len(digit) + (digit[0] not in groups.members), len(digit), dtype=np.int8) - 1
        rows = rows.repeat(len(values), axis=0)
        rows[:, digit] = np.tile(values, (len(rows) // len(values), 1))
    sums = np.zeros(len(rows))

    def enumerate_states(job: int) -> None:
        row = rows[job : job + 1]
        sums[job] = marginalise(weights, biases, groups, row, roles * (row == 0), with_means=False)[0][0]

    with Workers(threads) as workers:
        _run_all(enumerate_states, len(rows), workers)
    return float(np.logaddexp.reduce(sums))


def _run_all(job: Any, count: int, workers: Workers) -> None:
    for first in range(0, count, _SHARDS):
        abandon_if_stopping()
        workers.run(job, range(first, min(first + _SHARDS, count)))
