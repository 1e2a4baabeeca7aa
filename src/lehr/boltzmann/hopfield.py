"""Hopfield's associative memory (1982), with Hebb's rule or the projection rule of Personnaz, Guyon and Dreyfus.

Recall is asynchronous descent on the dense binary kernels, with the known bits of a pattern clamped.
"""

import math
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.binary.dense import DenseLayout, DenseState, add_flipped_rows, visit_vector
from lehr.binary.model import SpinModel
from lehr.binary.problems import Ising
from lehr.boltzmann.bits import CODINGS, Coding, Signs, read_bits, unmasked, written_as
from lehr.boltzmann.saving import SavedModel
from lehr.jit.decorators import kernel, subroutine
from lehr.jit.vectors import CACHE_LINE, aligned_zeros, lanes_of, load
from lehr.run.budget import Budget
from lehr.run.driver import run_work
from lehr.run.stages import Stage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BITS = 2**14
_LARGEST = 2**15 - 1
# The share of a stored bit's field that coarse rounding may change, as a root mean square over the patterns.
_MARGIN_LOST = 0.03
# Projections onto single bits leave nothing but rounding errors off the diagonal, which must not be magnified.
_FINEST_UNIT = 2.0**-30
# Probes that take turns on each band of the matrix, and so share it while it is in the cache.
_RUNS = 16


class Hopfield(SavedModel):
    """A memory of patterns, which recalls them from noisy or partial copies.

    Args:
        patterns: Rows or images of 0 and 1, −1 and 1, or booleans, with up to 16,384 bits each.
        rule: `"projection"`, which holds several times as many patterns and lets them resemble each other, or `"hebb"`.

    Attributes:
        rule: The rule that was used.

    >>> memory = Hopfield([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]])
    >>> memory.recall([1, 1, np.nan, 0, np.nan, 0])
    array([1, 1, 1, 0, 0, 0])
    """

    def __init__(self, patterns: ArrayLike, *, rule: str = "projection") -> None:
        self.rule = one_of("rule", rule, _RULES)
        signs, self._coding = _read(patterns)
        self._signs = np.atleast_2d(signs)
        if not signs.size or not signs.ndim:
            raise InputError(f"patterns must hold at least one row of bits, but has shape {signs.shape}")
        if not signs.all():
            raise InputError(f"patterns to store must be whole, but {np.argwhere(signs == 0)[0].tolist()} is missing")
        rows = self._signs.reshape(len(self._signs), -1)
        if rows.shape[1] > MAX_BITS:
            raise InputError(f"patterns have {rows.shape[1]:,} bits each; the limit is {MAX_BITS:,}")
        whole_weights, self._divisor = _RULES[rule](rows.astype(np.float64))
        self._memory = _HopfieldWeights(whole_weights)

    def __repr__(self) -> str:
        return f"<Hopfield: {len(self._signs):,} patterns of {self._signs[0].size:,} bits, by the {self.rule} rule>"

    @property
    def patterns(self) -> NDArray[Any]:
        """The stored patterns, as they were given."""
        return written_as(self._signs > 0, self._coding)

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """The symmetric matrix W, with no diagonal. It is read-only."""
        weights: NDArray[np.float64] = -self._memory.matrix[:, : self._signs[0].size] / self._divisor
        weights.flags.writeable = False
        return weights

    def recall(self, patterns: ArrayLike, *, threads: int | None = None) -> NDArray[Any]:
        """Flip bits in turn until none lowers the energy, from one pattern or from each of many.

        In a pattern with NaN, only those bits are found and the others stay. In a whole one, every bit may change.

        Args:
            patterns: One pattern or many. The answer has the same shape and coding.
            threads: How many threads to use; by default, one for each core.
        """
        budget = Budget.checked(seconds=None, steps=None, runs=None, target=None, threads=threads)
        signs, coding = _read(patterns)
        found = self._memory.recall(self._rows(signs)[0], budget).reshape(signs.shape)
        # Ones and NaN alone do not show how the user writes a bit that is off.
        shown = coding != "0/1" or signs.min(initial=0) < 0
        return written_as(found > 0, coding if shown else self._coding)

    def energy(self, patterns: ArrayLike) -> Any:
        """−½ sᵀWs over the signs s of `patterns`: a float for one pattern, and an array for many."""
        rows, leading = self._rows(_read(patterns)[0])
        if not rows.all():
            raise InputError("a pattern with missing bits has no energy; recall it first")
        return (-0.5 * np.einsum("ij,ij->i", rows @ self.weights, rows)).reshape(leading)[()]

    def to_ising(self) -> Ising:
        """The problem whose value is this energy."""
        return Ising(-self.weights / 2)

    def plot_weights(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the weights as a heat map. Save it if `path` is given."""
        from lehr.plots.networks import plot_matrices

        return plot_matrices({f"weights by the {self.rule} rule": self.weights}, path)

    def _rows(self, signs: Signs) -> tuple[Signs, tuple[int, ...]]:
        """A row for each pattern, and the shape in which the patterns lay."""
        shape, size = self._signs.shape[1:], self._signs[0].size
        for fitting in shape, (size,):
            if signs.shape[-len(fitting) :] == fitting:
                return signs.reshape(-1, size), signs.shape[: -len(fitting)]
        raise InputError(f"patterns has shape {signs.shape}, but each must have the stored ones' shape {shape}")

    def _stored(self) -> dict[str, Any]:
        return {"patterns": self._signs, "coding": self._coding, "rule": self.rule}

    @classmethod
    def _restored(cls, entries: dict[str, Any]) -> Self:
        memory = cls(entries["patterns"], rule=entries["rule"])
        one_of("coding", entries["coding"], CODINGS)
        memory._coding = entries["coding"]
        return memory


def _read(patterns: ArrayLike) -> tuple[Signs, Coding]:
    try:
        array = np.asarray(unmasked(patterns))
        numbers = array if array.dtype.kind in "biuf" else np.array(array.tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"patterns must be a regular array of bits: {error}") from None
    return read_bits("patterns", numbers)


def _hebb(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """The mean product of each two bits, as whole numbers and their divisor."""
    counts = rows.T @ rows
    np.fill_diagonal(counts, 0)
    return counts, len(rows)


def _projection(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """The projection P onto the patterns' span, rounded. A stored bit's field is 1 − P[i, i] times its sign."""
    basis, size = linalg.orth(rows.T), rows.shape[1]
    if basis.shape[1] == size > 1:
        raise InputError(
            f"{len(rows):,} patterns are too many for {size:,} bits: every state would be a memory. "
            f"Store at most about {size // 2:,}, or learn their distribution with a BoltzmannMachine"
        )
    weights = basis @ basis.T
    margins = 1 - weights.diagonal()
    np.fill_diagonal(weights, 0)
    # Descent is twice as fast if whole fields fit 16 bits, and not only each weight.
    whole, divisor = _rounded(weights, np.abs(weights).sum(axis=1).max() * _LARGEST / (_LARGEST - size / 2))
    errors = np.sqrt(np.square(rows @ whole / divisor - rows * margins).mean(axis=0))
    if (errors <= _MARGIN_LOST * margins + _FINEST_UNIT).all():
        return whole, divisor
    return _rounded(weights, np.abs(weights).max())


def _rounded(weights: NDArray[np.float64], largest: float) -> tuple[NDArray[np.float64], float]:
    """Whole numbers at a scale where `largest` fits 16 bits. It is a power of two, so energies are exact in floats."""
    divisor = 2.0 ** -math.ceil(math.log2(max(largest / _LARGEST, _FINEST_UNIT)))
    return np.rint(weights * divisor), divisor


_RULES = {"projection": _projection, "hebb": _hebb}


class _HopfieldWeights:
    """Whole, symmetric weights with no diagonal, laid out for descent on −½ sᵀWs."""

    def __init__(self, weights: NDArray[Any]) -> None:
        size = len(weights)
        above, places = ~np.tri(size, dtype=bool), np.arange(size, dtype=np.int32)
        starts = np.append(0, np.cumsum(places[::-1], dtype=np.int64))
        columns = np.broadcast_to(places, above.shape)[above]
        layout = DenseLayout(SpinModel(starts, columns, -weights[above].astype(np.int64), np.zeros(size, np.int64)))
        self.matrix = layout.matrix
        self.fields_at_rest = np.zeros(self.matrix.shape[1], layout.field_type)
        self.fields_at_rest[:size] = weights.sum(axis=1)

    def recall(self, probes: Signs, budget: Budget) -> Signs:
        """The local minimum that each row descends to."""
        probes = np.array(probes, order="C")
        # For one batch, the driver would take longer than the work.
        if len(probes) <= _RUNS:
            _RecallTask(self, probes).advance(0, 1, 1)
        elif run_work(_RecallWork(self, probes, budget.threads), budget, "recall", progress=False) == "interrupted":
            raise KeyboardInterrupt
        return probes


class _RecallWork:
    activity = "recalling"

    def __init__(self, memory: _HopfieldWeights, probes: Signs, threads: int) -> None:
        batches = -(-len(probes) // _RUNS)
        tasks = [_RecallTask(memory, rows) for rows in np.array_split(probes, min(threads, batches))]
        self._stages = [Stage(tasks, steps=-(-batches // len(tasks)))]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        return self._stages.pop() if self._stages else None


class _RecallTask:
    """Some probes, which are replaced by their answers. A step settles one batch of them."""

    def __init__(self, memory: _HopfieldWeights, probes: Signs) -> None:
        self._memory, self._probes = memory, probes
        self.step_seconds = min(_RUNS, len(probes)) * (1e-6 + 5e-11 * memory.matrix.size)

    def advance(self, first: int, last: int, total: int) -> None:
        rest, probes = self._memory.fields_at_rest, self._probes[first * _RUNS : last * _RUNS]
        spins, wanted = aligned_zeros((2, min(_RUNS, len(probes)), len(rest)), np.int8)
        fields, thresholds = aligned_zeros((2, *spins.shape), rest.dtype)
        energies = np.zeros(len(spins), np.int64)
        batch = DenseState(spins, fields, energies, spins, energies, np.zeros(CACHE_LINE, np.int64))
        _recall(self._memory.matrix, rest, batch, wanted, thresholds, np.iinfo(rest.dtype).min, probes)


@subroutine
def _move_to(matrix: NDArray[Any], batch: DenseState, wanted: Signs, runs: int, undecided: int) -> None:
    """Flip spins to the wanted signs, where 0 stands for `undecided`."""
    band = len(batch.flipped)
    for start in range(0, len(matrix), band):
        for run in range(runs):
            count = 0
            for i in range(start, min(start + band, len(matrix))):
                sign = wanted[run, i] + undecided * (wanted[run, i] == 0)
                batch.flipped[count] = i
                count += sign != batch.spins[run, i]
                batch.spins[run, i] = sign
            if count:
                add_flipped_rows(matrix, batch, run, count)


@kernel
def _recall(
    matrix: NDArray[Any],
    fields_at_rest: NDArray[Any],
    batch: DenseState,
    wanted: Signs,
    thresholds: NDArray[Any],
    never: int,
    probes: Signs,
) -> None:
    size, width = matrix.shape
    lanes = lanes_of(batch.fields)
    for first in range(0, len(probes), _RUNS):
        runs, partial = min(_RUNS, len(probes) - first), 0
        for run in range(runs):
            for i in range(size):
                wanted[run, i], batch.spins[run, i] = probes[first + run, i], -1
                batch.fields[run, i] = fields_at_rest[i]
        _move_to(matrix, batch, wanted, runs, -1)
        for run in range(runs):
            for i in range(size):
                partial |= wanted[run, i] == 0
        if partial:
            # The known bits' own field is halfway between the fields with all the others off and with all on.
            for run in range(runs):
                for i in range(size):
                    thresholds[run, i] = batch.fields[run, i]
            _move_to(matrix, batch, wanted, runs, 1)
            for run in range(runs):
                for i in range(size):
                    guess = 2 * (thresholds[run, i] + batch.fields[run, i] < 0) - 1
                    wanted[run, i] += guess * (wanted[run, i] == 0)
            _move_to(matrix, batch, wanted, runs, 0)
        for run in range(runs):
            clamped = 0
            for i in range(size):
                clamped |= probes[first + run, i] == 0
            for i in range(size):
                thresholds[run, i] = never if clamped & (probes[first + run, i] != 0) else -1
        moved = True
        while moved:
            moved = False
            for start in range(0, size, lanes):
                for run in range(runs):
                    count = visit_vector(matrix, batch, run, start, load(thresholds, run * width + start, lanes))
                    if count:
                        add_flipped_rows(matrix, batch, run, count)
                        moved = True
        for run in range(runs):
            for i in range(size):
                probes[first + run, i] = batch.spins[run, i]
