"""Wedelin's (1995) heuristic for set partitioning, as in crew scheduling, where no local search gets feasible.

It is coordinate ascent on the Lagrangian dual. Each row in turn sets its price midway between its two least reduced
costs, and then pushes those apart by a perturbation. That grows until the negative reduced costs form a partition.
Runs are repeated with random settings, in the ranges of Bastert, Hummel and de Vries's (2010) generalisation.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.groups import CountingRows
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.decorators import kernel
from lehr.numerics.random import RngState, new_rng_state, pick
from lehr.run.families import SolveOptions

# With fewer one-hot rows to a variable, the annealer's moves keep most of them.
_FEWEST_ROWS = 2.5
# Couplings are left out of the costs, so they may total no more than this share of them.
_SLIGHT = 0.05
# The perturbation's growth in each sweep, and the sweeps after which a run is given up.
_GROWTH, _MOST_SWEEPS = 3e-5, 3000
_MEMORIES, _PUSHES, _NOISE = (0.4, 0.8), (0.5, 8.0), 1e-4


class _Run(NamedTuple):
    """Costs are in units of the mean cost of covering a row.

    Attributes:
        reduced: Each variable's cost, less its rows' prices and plus their perturbations.
        perturbations: One for each entry.
        memory: The share of a perturbation that outlasts a sweep.
        push: The part of a perturbation that owes nothing to the gap between the two least costs.
    """

    reduced: Vector
    perturbations: Vector
    order: NDArray[np.int64]
    rng_state: RngState
    memory: float
    push: float


@kernel
def _sweep(rows: SparseRows, run: _Run, strength: float) -> int:
    """Returns how many rows it found broken."""
    reduced, perturbations, order, fading, broken = run.reduced, run.perturbations, run.order, 1 - run.memory, 0
    for place in range(len(order)):
        other = place + pick(run.rng_state, len(order) - place)
        row, order[other] = order[other], order[place]
        order[place] = row
        least, second, winner, on = math.inf, math.inf, -1, 0
        for k in range(rows.starts[row], rows.starts[row + 1]):
            on += reduced[rows.places[k]] < 0
            cost = reduced[rows.places[k]] - fading * perturbations[k]
            if cost < least:
                least, second, winner = cost, least, np.int64(k)  # type: ignore[assignment]
            elif cost < second:
                second = cost
        broken += on != 1
        price, gap = (least + second) / 2, strength * (second - least + run.push)
        for k in range(rows.starts[row], rows.starts[row + 1]):
            change = (-gap if np.int64(k) == winner else gap) - fading * perturbations[k]
            perturbations[k] += change
            reduced[rows.places[k]] += change - price
    return broken


class PartitionWalk(Walk):
    """Its steps are sweeps of the rows."""

    best, evaluations = math.inf, 0

    def __init__(self, form: StandardForm, rows: SparseRows, generator: np.random.Generator) -> None:
        self._form, self._rows, self._generator, self.goal = form, rows, generator, -math.inf
        unit = np.abs(form.linear).sum() / form.matrix.nnz or 1
        self._costs = np.r_[form.linear / unit, np.zeros(len(rows.places) - form.matrix.nnz)]
        self._found, self._sweeps, self._run = np.zeros((0, form.size), np.int8), 0, self._new_run()

    @property
    def step_seconds(self) -> float:
        return float(3e-6 + 3e-9 * len(self._rows.places))

    def advance(self, first: int, last: int, total: int) -> bool:
        for _ in range(first, last):
            self._sweeps += 1
            self.evaluations += self._form.size
            settled = not _sweep(self._rows, self._run, _GROWTH * self._sweeps) and self._is_feasible()
            if settled or self._sweeps == _MOST_SWEEPS:
                self._sweeps, self._run = 0, self._new_run()
            if self.best <= self.goal:
                return True
        return False

    def found(self) -> NDArray[Any]:
        return self._found if len(self._found) or not self.evaluations else self._state()

    def _state(self) -> NDArray[np.int8]:
        return (self._run.reduced[None, : self._form.size] < 0).astype(np.int8)

    def _is_feasible(self) -> bool:
        """Keeps the state if it is the best so far."""
        (violation,), (energy,) = self._form.scores(self._state())
        if not violation and energy < self.best:
            self._found, self.best = self._state(), float(energy)
        return not violation

    def _new_run(self) -> _Run:
        generator = self._generator
        return _Run(
            reduced=self._costs + _NOISE * generator.standard_normal(len(self._costs)),
            perturbations=np.zeros(len(self._rows.places)),
            order=np.arange(len(self._form.low)),
            rng_state=new_rng_state(generator),
            memory=generator.uniform(*_MEMORIES),
            push=math.exp(generator.uniform(*np.log(_PUSHES))),
        )


class PartitionHeuristic(Heuristic):
    """Walks go on from turn to turn. A row of at most one gets a slack variable."""

    fit = Fit.GOOD

    def __init__(self, form: StandardForm, optional: NDArray[np.bool_]) -> None:
        self._form, self._optional, self._walks = form, optional, list[PartitionWalk]()

    def walks(self, turn: Turn) -> Sequence[Walk]:
        if not self._walks:
            slacks = sparse.eye_array(len(self._form.low), format="csr")[:, self._optional]
            rows = SparseRows.of(sparse.hstack([self._form.matrix, slacks]))
            self._walks = [PartitionWalk(self._form, rows, turn.generator(k)) for k in range(turn.runs)]
        for walk in self._walks:
            walk.goal = turn.goal
        return self._walks


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form = presolved.form
    if presolved.infeasible or not form.binary.all() or form.matrix.nnz < _FEWEST_ROWS * form.size:
        return []
    if np.abs(form.couplings.data).sum() > _SLIGHT * np.abs(form.linear).sum():
        return []
    counts = CountingRows(form)
    fits = (counts.counting & (counts.most == 1) & (counts.lengths > 1)).all()
    return (
        [PartitionHeuristic(form, ~counts.one_hot)]
        if fits and counts.lengths[counts.one_hot].sum() >= _FEWEST_ROWS * form.size
        else []
    )
