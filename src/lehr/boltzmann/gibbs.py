"""Gibbs sampling of a network's replicas, each with its own clamped units, on the binary family's dense kernel.

A clamped unit is given a threshold that no flip can meet. Groups add one move of their own, as no single flip keeps
one unit on. Annealing blends the network with one of independent units, and keeps each replica's importance weight.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.dense import DenseState, add_flipped_rows, visit_vector
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.network import NetworkModel, UnitGroups
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes
from lehr.jit.vectors import CACHE_LINE, aligned_zeros, convert, load, splat, where
from lehr.numerics.variates import AT_ONCE, fill_logistic, fill_uniform, new_words

_LARGEST_WEIGHT, _LARGEST_FIELD = 2**15 - 2, 2**29
_ALWAYS, _NEVER = 2.0**30, -(2.0**30)


class QuantisedNetwork(NamedTuple):
    """A network in the dense kernel's terms: energies of whole multiples of `unit`, with 16 bits for a weight."""

    network: NetworkModel
    matrix: NDArray[np.int16]
    unit: float

    @classmethod
    def of(cls, network: NetworkModel) -> "QuantisedNetwork":
        size, weights = network.wiring.size, network.weights
        largest = max(float(weights.max()), -float(weights.min()), 1e-6)
        unit = max(largest / _LARGEST_WEIGHT, (size * largest + float(np.abs(network.biases).max())) / _LARGEST_FIELD)
        matrix = aligned_zeros((size, -(-size // CACHE_LINE) * CACHE_LINE), np.int16)
        matrix[:, :size] = np.rint(weights * (-1 / unit))
        return cls(network, matrix, unit)


class _UnitGibbsWorkspace(NamedTuple):
    """`movable` marks the units that single flips may change, and `free` all that are not clamped."""

    free: NDArray[np.bool_]
    movable: NDArray[np.int8]
    base_biases: NDArray[np.float32]
    rng_state: NDArray[np.uint64]
    variates: NDArray[np.float32]
    uniforms: NDArray[np.float64]
    probs: NDArray[np.float64]
    log_weights: NDArray[np.float64]


def sweep_seconds(size: int) -> float:
    """The rough time that one replica's sweep takes."""
    return 1e-7 + size * (7e-9 + 1.2e-11 * size)


class GibbsReplicas:
    """A replica for each row, whose zeros are free. They start from `states`, or from the independent network.

    Attributes:
        log_weights: Each replica's log importance weight since it started.
    """

    def __init__(
        self, quantised: QuantisedNetwork, rows: Signs, generator: np.random.Generator, states: Signs | None = None
    ) -> None:
        network, (size, width), count = quantised.network, quantised.matrix.shape, len(rows)
        self._quantised, self._groups, self._size = quantised, network.wiring.groups, size
        self.step_seconds = count * sweep_seconds(size)
        spins, fields = aligned_zeros((count, width), np.int8), aligned_zeros((count, width), np.int32)
        spins[:, :size] = independent_draws(network, rows, generator) if states is None else states
        local_fields = network.fields(spins[:, :size])
        fields[:, :size] = np.rint(local_fields * (-1 / quantised.unit))
        doubled = np.einsum("ij,ij->i", spins[:, :size], local_fields + network.biases)
        energies = (doubled / (-2 * quantised.unit)).astype(np.int64)
        self._batch = DenseState(spins, fields, energies, spins, energies, np.zeros(CACHE_LINE, np.int64))
        self.log_weights = np.zeros(count)
        self._workspace = work = _UnitGibbsWorkspace(
            free=np.ascontiguousarray(rows == 0),
            movable=np.zeros((count, width), np.int8),
            base_biases=np.zeros(width, np.float32),
            rng_state=new_words(generator),
            variates=np.zeros(width, np.float32),
            uniforms=np.zeros(len(self._groups.starts) + AT_ONCE),
            probs=np.zeros(size),
            log_weights=self.log_weights,
        )
        work.movable[:, :size] = work.free & network.wiring.singles
        work.base_biases[:size] = network.base_biases

    @property
    def states(self) -> Signs:
        return self._batch.spins[:, : self._size]

    @property
    def fields(self) -> NDArray[np.float32]:
        return self._batch.fields[:, : self._size].astype(np.float32) * np.float32(-self._quantised.unit)

    def anneal(self, betas: NDArray[np.float64]) -> None:
        """Sweep once at each beta after the first, which is where the replicas stand."""
        _anneal(self._quantised.matrix, self._quantised.unit, self._groups, self._batch, self._workspace, betas)


def independent_draws(network: NetworkModel, rows: Signs, generator: np.random.Generator) -> Signs:
    """The rows, with their zeros drawn from the network of base biases alone."""
    groups = network.wiring.groups
    states = np.where(generator.logistic(size=rows.shape) < 2 * network.base_biases, np.int8(1), np.int8(-1))
    if len(groups.members):
        scores = 2 * network.base_biases[groups.members] + generator.gumbel(size=(len(rows), len(groups.members)))
        scores[rows[:, groups.members] != 0] = -np.inf
        states[:, groups.members] = np.where(scores == groups.spread(groups.reduce(np.maximum, scores)), 1, -1)
    return np.where(rows == 0, states, rows)


@inline
def _move_groups(
    matrix: NDArray[np.int16],
    unit: float,
    groups: UnitGroups,
    batch: DenseState,
    work: _UnitGibbsWorkspace,
    run: int,
    beta: float,
) -> None:
    spins, fields, probs = batch.spins[run], batch.fields[run], work.probs
    fill_uniform(work.rng_state, work.uniforms, len(groups.starts) - 1)
    for group in range(len(groups.starts) - 1):
        first, last, old, peak = groups.starts[group], groups.starts[group + 1], 0, -math.inf
        for k in range(first, last):
            i = groups.members[k]
            old = i if spins[i] > 0 else old
            probs[k] = (
                2 * ((1 - beta) * work.base_biases[i] - beta * unit * fields[i]) if work.free[run, i] else -math.inf
            )
            peak = max(peak, probs[k])
        if not work.free[run, old]:
            continue
        total = 0.0
        for k in range(first, last):
            probs[k] = total = total + math.exp(probs[k] - peak)
        k = first
        while probs[k] <= work.uniforms[group] * total:
            k += 1
        new = groups.members[k]
        if new != old:
            batch.energies[run] += 2 * (np.int64(fields[new]) - fields[old])
            spins[old], spins[new], batch.flipped[0], batch.flipped[1] = -1, 1, old, new
            add_flipped_rows(matrix, batch, run, 2)


@kernel
def _anneal(
    matrix: NDArray[np.int16],
    unit: float,
    groups: UnitGroups,
    batch: DenseState,
    work: _UnitGibbsWorkspace,
    betas: NDArray[np.float64],
) -> None:
    size, width = matrix.shape
    for run in range(len(batch.energies)):
        for step in range(1, len(betas)):
            beta, energy, base_total = betas[step], batch.energies[run], splat(0, work.base_biases, AT_ONCE)
            scale = 1 / (unit * max(beta, 1e-12))
            fill_logistic(work.rng_state, work.variates, size)
            for start in range(0, size, AT_ONCE):
                place = run * width + start
                held = convert(load(batch.spins, place, AT_ONCE), base_total) * load(work.base_biases, start, AT_ONCE)
                base_total += held
                limits = (load(work.variates, start, AT_ONCE) * 0.5 - held * (1 - beta)) * scale
                limits = where(limits > _NEVER, where(limits < _ALWAYS, limits, _ALWAYS), _NEVER)
                limits = where(load(work.movable, place, AT_ONCE) > 0, limits, _NEVER)
                flips = visit_vector(matrix, batch, run, start, convert(limits, batch.fields))
                if flips:
                    add_flipped_rows(matrix, batch, run, flips)
            work.log_weights[run] -= (beta - betas[step - 1]) * (energy * unit + add_lanes(base_total))
            _move_groups(matrix, unit, groups, batch, work, run, beta)
