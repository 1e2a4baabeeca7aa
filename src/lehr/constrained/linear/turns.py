"""The heuristic that polishes the pool's reals, solves the relaxation, and searches large neighbourhoods."""

import math
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn
from lehr.constrained.linear import proofs
from lehr.constrained.linear.highs import lp_seconds
from lehr.constrained.linear.lns import NeighbourhoodWalk, has_many_reals
from lehr.constrained.linear.neighbourhoods import RowGraph
from lehr.constrained.linear.program import nonlinear_pairs, tangent
from lehr.constrained.linear.subproblems import Allowance, PolishingWalk, RelaxationWalk, SubproblemWalk
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Vector
from lehr.run.budget import Budget, now
from lehr.run.families import SolveOptions
from lehr.run.stages import Stage

_FEW_PRODUCTS, _PRODUCTS_PER_VARIABLE, _MOST_PRODUCTS = 100, 3, 100_000
_LEAST_LIMIT_TO_IMPORT = 1.0
# A stage is one step, so callbacks and checkpoints wait for its end.
_SHORTEST_STAGE, _LONGEST_STAGE, _LPS_OF_FIRST_STAGE = 0.03, 3.0, 4
# When no limit is given: the least work for the last turn, and the most for the reals of one state or of a whole LP.
_USUAL_SECONDS, _POLISHING_SECONDS, _LP_SECONDS = 1.0, 5.0, 60.0
_SMALL, _SLIGHT = 4000, 0.05


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    form, budget = presolved.form, options.budget
    if options.method != "auto" or presolved.infeasible:
        return []
    needed = not form.integer.all() or proofs.may_be_unbounded(form)
    brief = budget.steps is None and (budget.seconds or math.inf) < _LEAST_LIMIT_TO_IMPORT
    searches = (needed or not brief or "scipy.optimize" in sys.modules) and _has_linear_neighbourhoods(form)
    return [LinearHeuristic(form, budget, searches=searches, proves=not presolved.coarse)] if searches or needed else []


def _are_few(products: int, form: StandardForm) -> bool:
    return products <= min(_FEW_PRODUCTS + _PRODUCTS_PER_VARIABLE * form.size, _MOST_PRODUCTS)


def _has_linear_neighbourhoods(form: StandardForm) -> bool:
    """A variable that is squared in a row is never free. Reals alone are taken in parts only if they are many."""
    squared = form.pairs[form.pairs[:, 0] == form.pairs[:, 1], 0]
    parts = np.delete(form.integer, squared).any() or has_many_reals(form)
    return bool(len(form.low) and _are_few(len(form.pairs), form) and parts)


def _is_nearly_linear(form: StandardForm, state: Vector) -> bool:
    sizes = np.abs(state)
    return bool((abs(form.couplings) @ sizes).sum() < _SLIGHT * np.abs(form.linear).sum())


class LinearHeuristic(Heuristic):
    """A turn opens with the LPs that are due. If it is long enough, the rest goes to neighbourhoods.

    An objective with many products, or with squares, is searched by its `tangent`, and then only while nothing is
    feasible or its linear part outweighs the rest.
    """

    def __init__(self, form: StandardForm, budget: Budget, *, searches: bool, proves: bool) -> None:
        self._form, self._budget, self._searches, self._began = form, budget, searches, now()
        self.fit = Fit.POSSIBLE if form.couplings.nnz and form.integer.all() else Fit.GOOD
        self._proves, self._searched, self._step = proves, form, 0.0
        self._curved = not _are_few(form.couplings.nnz // 2, form) or bool(form.couplings.diagonal().any())
        self._root: RelaxationWalk | None = None
        self._polishers: list[PolishingWalk] = []
        self._walks: list[NeighbourhoodWalk] = []
        self._polished: set[int] = set()
        self._work_left = self._too_slow = 0.0

    @property
    def bound(self) -> float:  # type: ignore[override]
        bound = max((walk.bound for walk in self._all_walks()), default=-math.inf)
        return bound if bound == math.inf or (self._proves and not self._curved) else -math.inf

    @property
    def exhausted(self) -> bool:  # type: ignore[override]
        form = self._form
        polishes = (self._curved or not self._searches) and (not form.integer.all() or proofs.may_be_unbounded(form))
        solved = any(walk.closed for walk in self._polishers)
        return solved or not (polishes or (self._searches and not any(walk.closed for walk in self._walks)))

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        if self.exhausted:
            return None
        if not stages_done:
            unlimited = turn.last and not self._budget.steps and not turn.timed
            self._work_left = max(turn.seconds, _USUAL_SECONDS * unlimited)
        left = self._work_left if seconds_left is None else seconds_left
        if self._curved and self._searches:
            slight = _is_nearly_linear(self._form, turn.pool.elites(1)[0].astype(np.float64))
            self._searches, self.fit = slight or turn.pool.best == math.inf, Fit.GOOD if slight else self.fit
        if turn.timed and self._root and self._root.relaxed and not self._walks:
            # A first turn with no room for a dive would show nothing, and earn no longer one.
            left = max(left, min(_LPS_OF_FIRST_STAGE * self._root.seconds, self._limit_left() / 4))
        searches = self._searches and left >= _SHORTEST_STAGE and not any(walk.closed for walk in self._walks)
        if searches and not self._root and not self._walks:
            self._searched = tangent(self._form, turn.pool.elites(1)[0]) if self._curved else self._form
            self._step = proofs.energy_step(self._searched)
        walks = [] if stages_done else self._opening(turn, left, searches=searches)
        if not walks and searches:
            walks = self._searchers(turn, stages_done, left)
        return Stage(walks, 1) if walks else None

    def _all_walks(self) -> list[SubproblemWalk]:
        return [*self._polishers, *self._walks, *([self._root] if self._root else [])]

    @property
    def _judge(self) -> StandardForm | None:
        return self._form if self._curved else None

    def _limit_left(self) -> float:
        return (self._budget.seconds or 0) - (now() - self._began)

    def _opening(self, turn: Turn, left: float, *, searches: bool) -> list[SubproblemWalk]:
        """An LP that is cut short is lost, so these may outlast the turn."""
        form, elites, walks = self._form, turn.pool.elites(), list[SubproblemWalk]()
        limit = self._limit_left()
        patience = max(left, limit / 4) if turn.timed else 2 * left
        if (
            searches
            and not self._root
            and lp_seconds(form.matrix) < patience
            and not len(nonlinear_pairs(self._searched))
        ):
            self._root = RelaxationWalk(self._searched, self._step, self._judge)
            self._root.prepare(elites[0], Allowance(patience, timed=turn.timed), turn.generator(0))
            walks.append(self._root)
        if form.integer.all() and not (turn.pool.best < math.inf and proofs.may_be_unbounded(form)):
            return walks
        if form.integer.any():
            patience = patience if turn.timed else max(patience, _POLISHING_SECONDS)
        else:
            patience = max(left, 0.75 * limit) if turn.timed else _LP_SECONDS
        fresh: dict[int, NDArray[Any]] = {}
        for state in elites:
            fresh.setdefault(self._key(state), state)
        for walk in self._polishers:
            self._polished |= {self._key(walk.start), self._key(walk.incumbent.state)} if walk.finished else set()
        self._too_slow = max([self._too_slow, *(walk.too_slow for walk in self._polishers)])
        keys = [key for key in fresh if key not in self._polished][: self._width(turn) - len(walks) or 1]
        self._polishers = [PolishingWalk(form, fresh[key], self._too_slow) for key in keys]
        for key, walk in zip(keys, self._polishers, strict=True):
            walk.prepare(fresh[key], Allowance(patience, timed=turn.timed), turn.generator(1, key))
        return walks + self._polishers

    def _key(self, state: NDArray[Any]) -> int:
        """States with one key polish to the same state."""
        form = self._form
        local = form.couplings.nnz or len(form.pairs) or form.squared.any()
        return zlib.crc32((state if local else state[form.integer]).astype(np.float64).tobytes())

    def _width(self, turn: Turn) -> int:
        """Without the clock, a second walk cannot learn that the first has closed a small form."""
        return min(turn.runs, self._budget.threads if turn.timed else 1 + (self._form.nonzeros > _SMALL))

    def _searchers(self, turn: Turn, stages_done: int, left: float) -> list[SubproblemWalk]:
        form, elites, root = self._searched, turn.pool.elites(), self._root
        if not self._walks:
            graph = RowGraph(form)
            self._walks = [NeighbourhoodWalk(form, self._step, self._judge, graph) for _ in range(self._width(turn))]
            self._walks[0].whole_share = 1.0 if len(self._walks) > 1 else 0.5
            if turn.timed and not self._budget.portable:
                for walk in self._walks:
                    walk.records = self._walks[0].records
        seconds = left / math.ceil(left / _LONGEST_STAGE)
        self._work_left -= seconds
        if turn.timed:
            # What HiGHS has found is lost if the search ends before it returns.
            seconds -= min(0.03, seconds / 10)
        for number, walk in enumerate(self._walks):
            walk.prepare(elites[0], Allowance(seconds, timed=turn.timed), turn.generator(2, stages_done, number))
            walk.elites, walk.peers = elites, self._walks if turn.timed else ()
            walk.goal = max(turn.goal, self.bound)
            if root and root.relaxed:
                walk.relaxed, walk.lp_seconds = root.relaxed, root.seconds
        return list(self._walks)
