"""Hopfield recall: asynchronous descent on the dense binary kernels, with the known bits of a pattern clamped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.dense import DenseLayout, DenseState, add_flipped_rows, visit_vector
from lehr.binary.model import SpinModel
from lehr.boltzmann.bits import Signs
from lehr.jit.decorators import kernel, subroutine
from lehr.jit.vectors import CACHE_LINE, aligned_zeros, lanes_of, load
from lehr.run.budget import Budget
from lehr.run.driver import run_work
from lehr.run.stages import Stage

# Probes that take turns on each band of the matrix, and so share it while it is in the cache.
_RUNS = 16


class HopfieldWeights:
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

    def __init__(self, memory: HopfieldWeights, probes: Signs, threads: int) -> None:
        batches = -(-len(probes) // _RUNS)
        tasks = [_RecallTask(memory, rows) for rows in np.array_split(probes, min(threads, batches))]
        self._stages = [Stage(tasks, steps=-(-batches // len(tasks)))]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        return self._stages.pop() if self._stages else None


class _RecallTask:
    """Some probes, which are replaced by their answers. A step settles one batch of them."""

    def __init__(self, memory: HopfieldWeights, probes: Signs) -> None:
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
