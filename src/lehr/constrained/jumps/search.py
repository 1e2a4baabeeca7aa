"""The walks of the row-weighting search, and where they start."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.jumps.kernel import STEP_WORK, jump_steps
from lehr.constrained.jumps.layout import JumpLayout, JumpState, lay_out, new_state
from lehr.constrained.presolved import PresolvedModel
from lehr.run.families import SolveOptions

_ENTRY_SECONDS = 4e-9


class JumpWalk(Walk):
    """It sets out from `start` when it is first advanced."""

    def __init__(
        self, form: StandardForm, layout: JumpLayout, start: NDArray[Any], generator: np.random.Generator, goal: float
    ) -> None:
        self._form, self._layout, self._start, self._generator, self.goal = form, layout, start, generator, goal
        self.state: JumpState | None = None

    @property
    def step_seconds(self) -> float:
        return STEP_WORK * _ENTRY_SECONDS

    @property
    def best(self) -> float:
        return float(self.state.counters["best"]) if self.state else math.inf

    @property
    def evaluations(self) -> int:
        return int(self.state.counters["tried"]) if self.state else 0

    def advance(self, first: int, last: int, total: int) -> bool:
        self.state = self.state or new_state(self._form, self._layout, self._start, self._generator)
        jump_steps(self._layout, self.state, self.goal, last - first)
        return self.best <= self.goal

    def found(self) -> NDArray[Any]:
        return self.state.best[None].copy() if self.state else np.zeros((0, self._form.size))


class JumpHeuristic(Heuristic):
    """Walks go on from turn to turn. The one that is furthest behind moves to the best state of the pool."""

    def __init__(self, form: StandardForm) -> None:
        self._form, self.fit = form, Fit.POSSIBLE if form.binary.all() else Fit.GOOD
        self._layout: JumpLayout | None = None
        self._walks: list[JumpWalk] = []

    def walks(self, turn: Turn) -> Sequence[Walk]:
        form, pool = self._form, turn.pool
        self._layout = layout = self._layout or lay_out(form)

        def setting_out(start: NDArray[Any], index: int) -> JumpWalk:
            return JumpWalk(form, layout, start, turn.generator(index), turn.goal)

        if not self._walks:
            starts = pool.elites(turn.runs) if pool.warm else pool.elites(1)
            self._walks = [setting_out(starts[index % len(starts)], index) for index in range(turn.runs)]
        behind = max(range(turn.runs), key=lambda index: self._walks[index].best)
        if pool.best < self._walks[behind].best:
            self._walks[behind] = setting_out(pool.elites(1)[0], behind)
        for walk in self._walks:
            walk.goal = turn.goal
        return self._walks


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    return [JumpHeuristic(presolved.form)]
