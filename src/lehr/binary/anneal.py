"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983) of a binary problem. One step is one sweep."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lehr.binary.freezing import find_freezing
from lehr.binary.job import Job
from lehr.binary.layouts import choose_layout
from lehr.binary.replicas import Replicas
from lehr.binary.search import BatchSearch, BatchTask, make_batches
from lehr.run.acceptance import variates
from lehr.run.budget import Budget
from lehr.run.random import stream
from lehr.run.restarts import Restarts
from lehr.run.stages import Stage

# Kept back from a time limit for the closing descent and for scoring the answer.
_CLOSING_SWEEPS = 8


class AnnealTask(BatchTask):
    """Cools a batch from random states, anew in every stage. Each run keeps its best state across stages."""

    def __init__(self, replicas: Replicas, step_seconds: float, ladder: NDArray[np.float64], rule: str) -> None:
        super().__init__(replicas, step_seconds)
        self.ladder = ladder
        self.rule = rule
        self.cooling = False

    def advance(self, first: int, last: int, total: int) -> None:
        if not self.cooling:
            self.replicas.restart()
        self.replicas.sweep(self.ladder, variates(self.rule), first, last, total)
        self.evaluations += (last - first) * self.replicas.runs * self.replicas.size
        self.temperature = float(self.ladder[max(last * len(self.ladder) - 1, 0) // total])
        self.cooling = last < total
        if not self.cooling:
            self.replicas.polish()


class Annealing(BatchSearch):
    def __init__(self, job: Job, rule: str) -> None:
        encoding, budget, seed, schedule = job.encoding, job.budget, job.seed, job.schedule
        layout = choose_layout(encoding.model, budget.runs)
        if not len(encoding.model.weights):
            # With no couplings the closing descent is exact, and there is nothing to spend a budget on.
            budget = Budget(steps=1, runs=budget.runs)
        elif budget.steps is None and budget.seconds is None:
            budget = replace(budget, steps=schedule.own_steps)
        self.sweep_seconds = layout.sweep_seconds(min(budget.runs or layout.batch_size, layout.batch_size))
        usual = usual_sweeps(encoding.model.size, self.sweep_seconds)
        planned = budget.steps or (budget.seconds / self.sweep_seconds if budget.seconds else usual)
        freezing = find_freezing(layout, stream(seed, 0), planned)
        unit = encoding.energy_unit
        ladder = schedule.ladder(freezing.ladder * unit, freezing.uphill * unit, budget.steps) / unit
        batches = make_batches(layout, budget, seed)
        super().__init__(encoding, [AnnealTask(batch, self.sweep_seconds, ladder, rule) for batch in batches])
        self.restarts = Restarts(budget, usual)
        self.turns = -(-len(batches) // budget.threads)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if seconds_left is not None:
            seconds_left -= (1 + self.turns) * _CLOSING_SWEEPS * self.sweep_seconds
        return self.restarts.next_stage(self.tasks, seconds_left)


def usual_sweeps(size: int, sweep_seconds: float) -> int:
    """The length of a run when no budget is given: it grows with the problem, up to about a second."""
    return max(100, min(300 + 8 * size, int(1 / sweep_seconds)))
