"""The walks over a roster, and the way between their lines and a standard form's states."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rosters.blocks import RosterBlocks, chronological, find_blocks
from lehr.constrained.rosters.diagram import LONGEST_SHORT_ROW, Diagram, diagram_of
from lehr.constrained.rosters.lines import Beam, Rules, StaffLines
from lehr.constrained.rosters.prices import PROGRESS, SHORTEST_STRETCH, STRETCH_RANGE, Cover, Market, roster_steps
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.sparse_rows import SparseRows
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.random import new_rng_state
from lehr.run.families import SolveOptions
from lehr.run.stages import Stage

_FIRST_CYCLE_SWEEPS, _HARD_COVER = 30, 10
_NODE_SECONDS, _LAYER_SECONDS = 5e-9, 2e-7
_DIAGRAM_SECONDS, _SUM_SECONDS, _SHORTEST_PREPARATION = 2e-3, 3e-9, 0.25


def _sides(form: StandardForm, rows: Indices) -> tuple[Vector, Vector, Vector, Vector]:
    """Some rows' bounds, the hard ones widened by their tolerance, and their prices."""
    low, high, tolerance = form.low[rows], form.high[rows], form.tolerance[rows]
    under, over = np.where(low > -np.inf, form.under[rows], np.inf), np.where(high < np.inf, form.over[rows], np.inf)
    return low - tolerance * np.isinf(under), high + tolerance * np.isinf(over), under, over


def _owners(form: StandardForm, blocks: RosterBlocks, order: Indices) -> Indices:
    """The block that keeps each row, or −1 if it is left to prices, as soft windows and squared rows are."""
    places, starts = np.argsort(order)[form.matrix.indices], form.matrix.indptr[:-1]
    spans = np.maximum.reduceat(places, starts) - np.minimum.reduceat(places, starts)
    totals = ~form.squared & (spans > LONGEST_SHORT_ROW * np.bincount(blocks.of_variables)[blocks.of_rows])
    return np.where(~form.soft | totals, blocks.of_rows, -1)


def cover_of(form: StandardForm, rows: Indices, order: Indices) -> Cover:
    matrix, largest = form.matrix[rows][:, order], form.largest[rows]
    low, high, under, over = _sides(form, rows)
    charges = np.r_[form.under, form.over] * np.tile(form.largest ** (1 + form.squared), 2)
    soft = charges[np.isfinite(np.r_[form.low, form.high]) & np.isfinite(charges) & (charges > 0)]
    costs, hard = np.abs(form.linear[form.linear != 0]), np.isinf(np.r_[under, over]) & np.isfinite(np.r_[low, high])
    sizes = [np.quantile(each, [0.25, 0.95]) for each in (soft, costs) if len(each)] or [np.ones(2)]
    return Cover(
        costs=form.linear[order],
        columns=SparseRows.of(matrix.T),
        low=low,
        high=high,
        under=under,
        over=over,
        squared=form.squared[rows],
        scales=largest**-2.0,
        rates=1 / np.diff(matrix.indptr),
        finest=float(np.min(sizes)),
        dearest=float(np.max(sizes)) * (_HARD_COVER if hard.any() else 1),
    )


class RosterWalk(Walk):
    def __init__(
        self, rules: Rules, cover: Cover, order: Indices, start: NDArray[Any], generator: np.random.Generator
    ) -> None:
        self._rules, self._cover, self._order, self.goal = rules, cover, order, -math.inf
        size, rows, firsts = len(order), len(cover.low), rules.starts[:-1]
        self.lines = StaffLines(
            np.zeros(size, np.int8), np.zeros(size, np.uint32), -rules.limits, np.zeros(rules.limits.shape)
        )
        self.lines.nodes[firsts] = rules.layers[firsts, 0]
        self.beam = Beam.of(rules)
        self.beam.chosen[:] = start[order] > 0.5
        stretch = float(
            np.minimum(np.diff(rules.starts), (SHORTEST_STRETCH + STRETCH_RANGE / 2) * rules.memories).mean()
        )
        self._visit_seconds = stretch * (_LAYER_SECONDS + _NODE_SECONDS * len(rules.children) / size)
        progress = aligned_zeros((1,), PROGRESS)[0]
        progress["best"] = progress["nearest"] = math.inf
        progress["cycle"] = _FIRST_CYCLE_SWEEPS * size / stretch
        self.market = Market(
            np.zeros(rows), np.zeros(rows), np.zeros(size, np.int8), progress, new_rng_state(generator)
        )

    @property
    def step_seconds(self) -> float:
        return self._visit_seconds

    @property
    def best(self) -> float:
        return math.inf if self.market.progress["nearest"] else float(self.market.progress["best"])

    @property
    def evaluations(self) -> int:
        return int(self.beam.labels[0])

    def advance(self, first: int, last: int, total: int) -> bool:
        roster_steps(self._rules, self._cover, self.lines, self.beam, self.market, self.goal, last - first)
        return self.best <= self.goal

    def found(self) -> NDArray[Any]:
        state = np.zeros(len(self._order), np.int8)
        state[self._order] = self.market.best
        return state[None][: int(self.market.progress["nearest"] < math.inf)]


class RosterHeuristic(Heuristic):
    """Its first turns make the diagrams. Then its walks go on from turn to turn."""

    fit = Fit.GOOD

    def __init__(self, form: StandardForm, blocks: RosterBlocks) -> None:
        self._form, self._blocks, self._order = form, blocks, np.zeros(0, np.int64)
        self._owners = blocks.of_rows
        self._diagrams: list[Diagram] = []
        self._walks: list[RosterWalk] = []

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        if not self._walks and not self.prepare(max(turn.seconds, _SHORTEST_PREPARATION)):
            return None
        return super().next_stage(turn, stages_done, seconds_left)

    def prepare(self, seconds: float) -> bool:
        """Make diagrams for about so long, by estimate, and say whether all are made."""
        form, of_variables = self._form, self._blocks.of_variables
        if not len(self._order):
            self._order = chronological(form, self._blocks)
            self._owners = _owners(form, self._blocks, self._order)
        for block in range(len(self._diagrams), of_variables.max() + 1):
            if seconds < 0:
                return False
            rows, variables = np.flatnonzero(self._owners == block), self._order[of_variables[self._order] == block]
            if (diagram := diagram_of(form.matrix[rows][:, variables], *_sides(form, rows))) is None:
                self.exhausted = True
                return False
            self._diagrams.append(diagram)
            seconds -= _DIAGRAM_SECONDS + _SUM_SECONDS * diagram.work
        return True

    @functools.cached_property
    def _parts(self) -> tuple[Rules, Cover]:
        rules, self._diagrams = Rules.of(self._diagrams), []
        return rules, cover_of(self._form, np.flatnonzero(self._owners < 0), self._order)

    def new_walk(self, start: NDArray[Any], generator: np.random.Generator) -> RosterWalk:
        return RosterWalk(*self._parts, self._order, start, generator)

    def walks(self, turn: Turn) -> Sequence[Walk]:
        start = turn.pool.elites(1)[0]
        self._walks = self._walks or [self.new_walk(start, turn.generator(index)) for index in range(turn.runs)]
        for walk in self._walks:
            walk.goal = turn.goal
        return self._walks


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    blocks = find_blocks(presolved.form)
    return [RosterHeuristic(presolved.form, blocks)] if blocks else []
