"""Sweeps of a polynomial with one replica in each vector lane, as in `binary/lanes.py`.

A word for each term says in which replicas it is active. For spins, a flip just toggles the words of its terms. For
bits, a variable needs the product of each term's other literals, which is that of those already visited times that of
those still to come. A backward pass lists the latter, so a sweep costs the same for each literal of any term.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.lanes import LaneState, keep_best
from lehr.binary.model import FIELD_LIMITS
from lehr.binary.replicas import SpinReplicas
from lehr.jit.decorators import kernel
from lehr.jit.vectors import CACHE_LINE, convert, from_bits, lanes_of, load, splat, to_bits, where
from lehr.numerics.acceptance import Cooling, begin_sweep, draw_thresholds
from lehr.numerics.random import next_word
from lehr.polynomial.encoding import TermModel

_ALL = np.uint64(2**64 - 1)
_FITS_IN_CACHE = 200_000


class TermLists(NamedTuple):
    """For each variable, the terms that hold it and their weights. Sums may wrap around on the way to one that fits.

    Attributes:
        negations: −1 where the literal is true with its variable down, else 0.
        weights: With the sign of a flip upwards for bits; doubled for spins.
        totals: The weight of all of a variable's terms.
    """

    starts: NDArray[np.uint64]
    terms: NDArray[np.uint32]
    negations: NDArray[np.int8]
    weights: NDArray[Any]
    totals: NDArray[Any]


class TermLayout:
    """A `SpinLayout` of the binary family, whose search for temperatures and whose annealing then serve polynomials."""

    def __init__(self, model: TermModel) -> None:
        self.model: Any = model
        products, strongest = model.products, (model.fields + model.strengths).max(initial=0)
        self.field_type = next((kind for kind, limit in FIELD_LIMITS.items() if strongest <= limit), np.int64)
        self.batch_size = CACHE_LINE // np.dtype(self.field_type).itemsize
        starts, terms = products.by_literal
        negations = np.repeat(np.tile(np.array([0, -1], np.int8), model.size), np.diff(starts))
        weights = model.weights[terms] * (2 if products.parity else negations | 1)
        totals = products.by_variable(model.weights[products.owners])
        self.lists = TermLists(
            starts[::2].astype(np.uint64),
            terms.view(np.uint32),
            negations,
            weights.astype(self.field_type),
            totals.astype(self.field_type),
        )

    def sweep_seconds(self, runs: int) -> float:
        per_literal = 2e-9 if self.model.products.parity else 3.5e-9
        slowdown = 1 if len(self.model.weights) < _FITS_IN_CACHE else 3
        return float(2e-7 + 2e-8 * self.model.size + per_literal * slowdown * len(self.lists.terms))

    def replicas(self, runs: int, generator: np.random.Generator) -> "TermReplicas":
        return TermReplicas(self, runs, generator)


class TermReplicas(SpinReplicas):
    layout: TermLayout

    def __init__(self, layout: TermLayout, runs: int, generator: np.random.Generator) -> None:
        super().__init__(layout, runs, layout.batch_size, generator)
        self.spins, self.best_spins = np.zeros((2, self.size), np.uint64)
        self.batch = LaneState(self.spins, self._energies, self.best_spins, self._best_energies)
        self.active = np.zeros(len(layout.model.weights), np.uint64)
        self._ahead = np.zeros(0 if layout.model.products.parity else len(layout.lists.terms), np.uint64)

    def restart(self, states: NDArray[np.bool_] | None = None) -> None:
        if states is None:
            self.spins[:] = self.generator.bit_generator.random_raw(self.size)
        else:
            rows = states[np.arange(64) % len(states)]
            self.spins[:] = np.packbits(rows, axis=0, bitorder="little").T.copy().view("<u8")[:, 0]
        self._measure()

    def return_to_best(self) -> None:
        self.spins[:] = self.best_spins
        self._measure()

    def states(self, runs: ArrayLike, *, best: bool = True) -> NDArray[np.bool_]:
        words = self.best_spins if best else self.spins
        return np.asarray(words & (np.uint64(1) << np.asarray(runs, np.uint64))[:, None] != 0)

    def flip_costs(self, runs: int) -> NDArray[np.float64]:
        states = self.states(np.arange(min(runs, self.runs)), best=False)
        return np.array([self.layout.model.flip_costs(state) for state in states], np.float64)

    def copy_runs(self, sources: NDArray[np.intp], targets: NDArray[np.intp]) -> None:
        states = self.states(np.arange(self.runs), best=False)
        states[targets] = states[sources]
        self.restart(states)

    def _cool(self, cooling: Cooling) -> None:
        # Thresholds are made for half of a flip's cost, and these kernels compare all of it.
        cooling = cooling._replace(ladder=2 * cooling.ladder)
        if self.layout.model.products.parity:
            _sweep_spins(self.layout.lists, self.batch, self.active, cooling)
        else:
            _sweep_bits(self.layout.lists, self.batch, self.active, self._ahead, cooling)

    def _measure(self) -> None:
        model = self.layout.model
        _measure(self.layout.lists, self.batch, self.active, model.weights, model.products.parity)


@kernel
def _sweep_spins(lists: TermLists, batch: LaneState, active: NDArray[np.uint64], cooling: Cooling) -> None:
    lanes, word = lanes_of(lists.weights), cooling.word[0]
    for step in range(cooling.first, cooling.last):
        word = begin_sweep(cooling, step, word)
        energies = load(batch.energies, 0, lanes)
        for i in range(len(batch.spins)):
            costs = splat(lists.totals[i], lists.weights, lanes)
            for k in range(lists.starts[i], lists.starts[i + 1]):
                costs -= where(from_bits(active[lists.terms[k]], lanes), splat(lists.weights[k], costs, lanes), 0)
            word = next_word(word)
            taken = costs <= draw_thresholds(cooling, word)
            flips = to_bits(taken)
            if flips:
                batch.spins[i] ^= flips
                energies += convert(where(taken, costs, 0), energies)
                for k in range(lists.starts[i], lists.starts[i + 1]):
                    active[lists.terms[k]] ^= flips
        keep_best(batch, energies)
    cooling.word[0] = word


@kernel
def _sweep_bits(
    lists: TermLists, batch: LaneState, active: NDArray[np.uint64], ahead: NDArray[np.uint64], cooling: Cooling
) -> None:
    lanes, word = lanes_of(lists.weights), cooling.word[0]
    for step in range(cooling.first, cooling.last):
        word = begin_sweep(cooling, step, word)
        energies = load(batch.energies, 0, lanes)
        for term in range(len(active)):
            active[term] = _ALL
        for i in range(len(batch.spins) - 1, -1, -1):
            up = batch.spins[i]
            for k in range(lists.starts[i], lists.starts[i + 1]):
                ahead[k] = later = active[lists.terms[k]]
                active[lists.terms[k]] = later & (up ^ np.uint64(lists.negations[k]))
        for term in range(len(active)):
            active[term] = _ALL
        for i in range(len(batch.spins)):
            rise = splat(0, lists.weights, lanes)
            for k in range(lists.starts[i], lists.starts[i + 1]):
                others = from_bits(active[lists.terms[k]] & ahead[k], lanes)
                rise += where(others, splat(lists.weights[k], rise, lanes), 0)
            costs = where(from_bits(batch.spins[i], lanes), splat(0, rise, lanes) - rise, rise)
            word = next_word(word)
            taken = costs <= draw_thresholds(cooling, word)
            batch.spins[i] = up = batch.spins[i] ^ to_bits(taken)
            energies += convert(where(taken, costs, 0), energies)
            for k in range(lists.starts[i], lists.starts[i + 1]):
                active[lists.terms[k]] &= up ^ np.uint64(lists.negations[k])
        keep_best(batch, energies)
    cooling.word[0] = word


@kernel
def _measure(
    lists: TermLists, batch: LaneState, active: NDArray[np.uint64], weights: NDArray[np.int64], parity: bool
) -> None:
    lanes = lanes_of(lists.weights)
    for term in range(len(active)):
        active[term] = np.uint64(0) if parity else _ALL
    for i in range(len(batch.spins)):
        for k in range(lists.starts[i], lists.starts[i + 1]):
            true, so_far = batch.spins[i] ^ np.uint64(lists.negations[k]), active[lists.terms[k]]
            active[lists.terms[k]] = so_far ^ true if parity else so_far & true
    energies = splat(0, weights, lanes)
    for term in range(len(active)):
        energies = where(from_bits(active[term], lanes), energies + weights[term], energies)
    keep_best(batch, energies)
