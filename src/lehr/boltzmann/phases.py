"""The correlations in a phase of Boltzmann learning: exact, by Gibbs chains, or by mean field."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.binary import mean_field
from lehr.binary.mean_field import LANES
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.exact import ENUMERATED, enumeration_seconds, marginalise, roles_in
from lehr.boltzmann.gibbs import GibbsReplicas, QuantisedNetwork, independent_draws, sweep_seconds
from lehr.boltzmann.network import NetworkModel, Wiring
from lehr.jit.vectors import aligned_zeros

_FEWEST_SWEEPS, _USUAL_SWEEPS, _MOST_SWEEPS = 2, 6, 24
# Free chains take more sweeps until a step moves them this share of the way to where their neighbours are.
_WANTED_TRAVEL = 0.8
_ANNEAL = np.r_[np.linspace(0, 1, 25), np.ones(4)]
# Mean fields cool from 5 to the temperature of learning, and then settle.
_COOLING = np.r_[np.geomspace(5, 1, 6), np.ones(3)]
_RELEASED, _BLOCK_ROWS = 0.2, 256
# A field of this size holds a mean at ±1 against any field.
_CLAMP = np.float32(1e9)


class PhaseStatistics(NamedTuple):
    """Each row's means. Only an exact phase knows their covariances, summed by the rows' shares, and their log sums."""

    means: NDArray[Any]
    covariances: Any = 0.0
    sums: Any = np.nan


class Phase(Protocol):
    row_seconds: float

    def __call__(self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64]) -> PhaseStatistics: ...


class ExactPhase:
    def __init__(self, wiring: Wiring, rows: Signs) -> None:
        self._rows, (self._roles, self.bits) = rows, roles_in(wiring, rows)
        seconds = enumeration_seconds(rows, self.bits)
        self.row_seconds = 2 * float(seconds.mean()) + _product_seconds(wiring.size)

    def __call__(self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64]) -> PhaseStatistics:
        rows, roles = self._rows[at], self._roles[at]
        counted = (roles == ENUMERATED).any()
        terms = network.weights, network.biases, network.wiring.groups, rows, roles
        sums, means, covariances = marginalise(*terms, shares=shares if counted else None)
        return PhaseStatistics(means, covariances if counted else 0.0, sums)


class SampledPhase:
    """A chain for each row, persistent (as in persistent contrastive divergence; Tieleman, 2008) or annealed afresh."""

    def __init__(self, network: NetworkModel, rows: Signs, generator: np.random.Generator, *, persistent: bool) -> None:
        self._rows, self._generator = rows, generator
        self.states = independent_draws(network, rows, generator) if persistent else None
        self._all_free = not rows.any()
        self._sweeps = _USUAL_SWEEPS if persistent else len(_ANNEAL)
        self.row_seconds = self._sweeps * sweep_seconds(rows.shape[1]) + _product_seconds(rows.shape[1])

    def __call__(self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64]) -> PhaseStatistics:
        rows, kept = self._rows[at], self.states
        starts = None if kept is None else kept[at]
        replicas = GibbsReplicas(QuantisedNetwork.of(network), rows, self._generator, starts)
        replicas.anneal(_ANNEAL if kept is None else np.ones(1 + self._sweeps))
        if kept is not None:
            if self._all_free:
                now = replicas.states[:, : network.wiring.n_visible]
                travel, apart = np.count_nonzero(now != kept[at, : now.shape[1]]), np.count_nonzero(now[1:] != now[:-1])
                self._sweeps += 1 if travel < _WANTED_TRAVEL * apart else -1
                self._sweeps = min(max(self._sweeps, _FEWEST_SWEEPS), _MOST_SWEEPS)
            kept[at] = replicas.states
        # Units with no link among them can stand at their means, which halves the noise and changes no correlation.
        summed = (rows == 0) & network.wiring.unlinked[0]
        return PhaseStatistics(np.where(summed, np.tanh(replicas.fields), replicas.states))


class MeanFieldPhase:
    """Mean-field annealing (Peterson and Anderson, 1987), by the binary family's kernel.

    Free of all clamps, means would always find the same one mode. So in joint learning the free phase `releases` a
    few variables of each pattern at random, and the network learns to predict any part from the rest.
    """

    def __init__(self, wiring: Wiring, rows: Signs, generator: np.random.Generator, *, releases: bool = False) -> None:
        self._rows, self._generator, self._releases = rows, generator, releases
        self._starts = np.r_[0, np.cumsum(wiring.links.sum(axis=1))].astype(np.uint32)
        self._neighbours = np.nonzero(wiring.links)[1].astype(np.uint32)
        self.row_seconds = len(_COOLING) * (1e-6 + 1e-9 * wiring.size + 1e-10 * len(self._neighbours))

    def __call__(self, network: NetworkModel, at: NDArray[np.intp], shares: NDArray[np.float64]) -> PhaseStatistics:
        wiring, rows, groups, generator = network.wiring, self._rows[at], network.wiring.groups, self._generator
        if self._releases:
            released = generator.random(rows.shape) < _RELEASED
            released[:, groups.members] = groups.spread(released[:, groups.members[groups.starts[:-1]]])
            rows[released] = 0
        latest = np.where(rows == 0, generator.uniform(-0.1, 0.1, rows.shape), rows)
        graph = mean_field.MeanFieldGraph(
            self._starts, self._neighbours, -network.weights[wiring.links], -network.biases
        )
        order = np.flatnonzero(wiring.singles & (rows == 0).any(axis=0)).astype(np.uint32)
        rng_state, clamps, steps = generator.bit_generator.random_raw(1), _in_lanes(rows * _CLAMP), len(_COOLING)
        # The kernel leaves out the groups, which take their turn between its sweeps.
        changes, chunk = np.zeros_like(clamps[0]), steps if rows[:, groups.members].all() else 1
        for step in range(0, steps, chunk):
            means = _in_lanes(latest)
            for own, clamp in zip(means, clamps, strict=True):
                mean_field.sweep_means(
                    graph, own, changes, clamp, order, rng_state, 0.0, _COOLING, step, step + chunk, steps
                )
            latest = means.transpose(0, 2, 1).reshape(-1, wiring.size)[: len(rows)]
            if chunk == 1:
                updated = wiring.independent(network.fields(latest) / _COOLING[step], rows)[0]
                latest[:, groups.members] = updated[:, groups.members]
        return PhaseStatistics(latest)


def settled_means(network: NetworkModel, rows: Signs, generator: np.random.Generator) -> NDArray[np.float64]:
    """The visible units' mean fields, given visible rows."""
    phase = MeanFieldPhase(network.wiring, network.wiring.with_hidden(rows), generator)
    narrow = network.copy(np.float32)
    blocks = np.array_split(np.arange(len(rows)), 1 + len(rows) // _BLOCK_ROWS)
    return np.concatenate([phase(narrow, at, np.ones(len(at))).means[:, : rows.shape[1]] for at in blocks], dtype=float)


def _in_lanes(rows: NDArray[Any]) -> NDArray[np.float32]:
    """Blocks of a few rows, with the rows as the last axis."""
    blocks = aligned_zeros((-(-len(rows) // LANES), rows.shape[1], LANES), np.float32)
    blocks[:] = np.resize(rows, (len(blocks), LANES, rows.shape[1])).transpose(0, 2, 1)
    return blocks


def _product_seconds(size: int) -> float:
    return 2e-8 * size + 6e-11 * size**2
