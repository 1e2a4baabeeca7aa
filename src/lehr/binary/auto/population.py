"""Annealing in which the runs of a batch compete: now and then the best replicas replace the worst.

This is population annealing (Hukushima and Iba, 2003) with truncation in place of Boltzmann weights, since only the
best state matters. Replicas are ranked by their mean energy since the last selection, which tells more about the
valley that they are in than one noisy reading does.
"""

import numpy as np
from numpy.typing import NDArray

from lehr.binary.anneal import AnnealTask
from lehr.binary.replicas import SpinReplicas

_SELECTIONS = 32
# Fewer runs than this would soon all descend from one, and gain less than they lose.
_FEWEST_RUNS = 8
_MOST_READINGS = 8
# Each reading returns to Python, so readings are at least this many seconds and sweeps apart.
_READING_SECONDS, _READING_SWEEPS = 1.5e-4, 2


class PopulationTask(AnnealTask):
    """One anneal of about `sweeps` sweeps, in which each selection replaces `share` of the replicas."""

    def __init__(
        self,
        replicas: SpinReplicas,
        ladder: NDArray[np.float64],
        share: float,
        sweeps: int,
        start: NDArray[np.bool_] | None = None,
    ) -> None:
        super().__init__(replicas, ladder, start=start)
        affordable = min(sweeps // _READING_SWEEPS, int(sweeps * self.step_seconds / _READING_SECONDS))
        self.readings_each = max(1, min(_MOST_READINGS, affordable // _SELECTIONS))
        self.readings = self.readings_each * max(1, min(_SELECTIONS, affordable))
        self.replaced = int(share * replicas.runs) if replicas.runs >= _FEWEST_RUNS else 0
        self.read = 0
        self.sums = np.zeros(replicas.runs)

    def sweep(self, first: int, last: int, total: int) -> None:
        while (
            self.replaced
            and self.read + 1 < self.readings
            and (due := (self.read + 1) * total // self.readings) <= last
        ):
            super().sweep(first, max(first, due), total)
            first, self.read = max(first, due), self.read + 1
            self.sums += self.replicas.energies
            if self.read % self.readings_each == 0:
                ranking = np.argsort(self.sums, kind="stable")
                self.replicas.copy_runs(ranking[: self.replaced], ranking[-self.replaced :])
                self.sums[:] = 0
        super().sweep(first, last, total)
