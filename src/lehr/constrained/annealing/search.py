"""How annealing spends a turn of the portfolio, or a whole search."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lehr.constrained.annealing.runs import FEWEST_PILOT_SWEEPS, MOST_PILOT_SWEEPS, AnnealRuns
from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.search import usual_sweeps
from lehr.run.families import SolveOptions
from lehr.run.restarts import PERSISTENCE, Restarts
from lehr.run.stages import Stage

# The pilot's share of the sweeps of a last turn, and of an earlier one.
_PILOT_SHARE, _EARLY_PILOT_SHARE = 0.06, 0.5
# With so many couplings and hardly a row to mend, no other heuristic is worth a turn.
_MANY_COUPLINGS = 2000
_MOST_BITS, _COUPLINGS_PER_INTEGER, _MOST_BIT_TERMS = 4, 8, 4_000_000
_MOST_CONFLICTS = 20
# Charges of more sizes than this are distances or costs, which no state is likely to avoid altogether.
_MOST_CHARGES = 3


def _pilot_sweeps(wanted: float) -> int:
    return int(min(max(wanted, FEWEST_PILOT_SWEEPS), MOST_PILOT_SWEEPS))


class AnnealHeuristic(Heuristic):
    """Each turn is a run from hot to cold. A pilot goes first, and again whenever a far longer one is affordable."""

    fit = Fit.GOOD

    def __init__(self, runs: AnnealRuns) -> None:
        self._runs, self._piloted, self._share_left = runs, 0, 0.0

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        runs = self._runs
        if not stages_done:
            self._share_left, affordable = 1.0, max(turn.seconds / runs.sweep_seconds, 1)
            sweeps = _pilot_sweeps(affordable * (_PILOT_SHARE if turn.last else _EARLY_PILOT_SHARE))
            if runs.needs_pilot and sweeps > 4 * self._piloted:
                self._piloted, self._share_left = sweeps, max(1 - sweeps / affordable, 0.5)
                seconds = seconds_left and seconds_left * (3 * _PILOT_SHARE if turn.last else 1)
                return turn.until_goal(Stage(runs.pilots(turn, stages_done), sweeps, seconds))
        share, self._share_left = self._share_left, 0.0
        return turn.stage(runs.cooling(turn, stages_done), seconds_left, 1 if turn.timed else share) if share else None


class AnnealingAlone(Heuristic):
    """A pilot in each style, and in the best of them the restarts that the budget calls for. `steps` counts sweeps."""

    fit, whole = Fit.SPECIALIST, True

    def __init__(self, presolved: PresolvedModel, options: SolveOptions, styles: Sequence[AnnealRuns] = ()) -> None:
        self._styles, self._budget = styles or AnnealRuns.in_each_style(presolved.form, options), options.budget
        self._usual, budget, has_objective = usual_sweeps(presolved), options.budget, self._styles[0].has_objective
        # With no objective, the first feasible state is the target.
        self._restarts = Restarts(budget if has_objective else dataclasses.replace(budget, target=0), self._usual)
        unlimited = (budget.seconds, budget.steps, budget.target) == (None, None, None)
        self._persists = has_objective and unlimited and not presolved.infeasible

    def in_turns(self) -> list[Heuristic]:
        """The same annealing, for when it has company after all."""
        return [AnnealHeuristic(each) for each in self._styles]

    def next_stage(self, turn: Turn, stages_done: int, seconds_left: float | None) -> Stage | None:
        styles, budget = self._styles, self._budget
        if styles[0].needs_pilot and stages_done < len(styles):
            runs = styles[stages_done]
            steps = budget.steps or (budget.seconds / runs.sweep_seconds if budget.seconds else self._usual)
            sweeps, seconds = _pilot_sweeps(_PILOT_SHARE * steps), seconds_left and 3 * _PILOT_SHARE * seconds_left
            return turn.until_goal(Stage(runs.pilots(turn, stages_done), sweeps, seconds, share=0, closing=False))
        # With no pilots to judge by, the strictest style is the surest to end feasible.
        runs = min(reversed(styles), key=lambda each: each.pilot_score)
        self._styles, walks = [runs], runs.cooling(turn, stages_done)
        stage = self._restarts.next_stage(walks, seconds_left)
        if not stage and self._persists and turn.pool.best == math.inf:
            # Before saying that nothing is feasible, it tries once more for longer.
            stage, self._persists = Stage(walks, PERSISTENCE * self._usual, share=0), False
        if not stage:
            return None
        ladder, stage.closing = runs.ladder(stage.steps), stage.seconds == seconds_left
        for walk in walks:
            walk.parameters = walk.parameters._replace(ladder=ladder)
        return turn.until_goal(stage)


def without_conflicts(form: StandardForm) -> StandardForm | None:
    """If the objective only charges for some pairs being on together, the form in which they may not be."""
    if form.linear.any() or form.soft.any() or not 0 < form.couplings.nnz <= 2 * _MOST_CONFLICTS * form.size:
        return None
    pairs = sparse.triu(form.couplings, format="coo")
    if (pairs.data < 0).any() or len(np.unique(pairs.data)) > _MOST_CHARGES:
        return None
    ends, count = np.ravel(pairs.coords, "F"), pairs.nnz
    rows = sparse.csr_array((np.ones(len(ends)), ends, np.arange(0, len(ends) + 1, 2)), (count, form.size))
    added = {"low": -np.inf, "high": 1.0, "tolerance": 0.0, "under": np.inf, "over": np.inf, "squared": False}
    return dataclasses.replace(
        form,
        couplings=sparse.csr_array(pairs.shape),
        matrix=sparse.vstack([form.matrix, rows], "csr"),
        products=sparse.vstack([form.products, sparse.csr_array((count, len(form.pairs)))], "csr"),
        **{name: np.r_[getattr(form, name), np.full(count, value)] for name, value in added.items()},
    )


def _suits_bits(form: StandardForm) -> bool:
    """Whether it has many couplings between small integers, where annealing their bits beats the jump search."""
    small = form.integer.all() and (form.upper - form.lower < 2**_MOST_BITS).all()
    terms = (form.couplings.nnz + len(form.pairs)) * _MOST_BITS**2
    return bool(small and form.couplings.nnz >= _COUPLINGS_PER_INTEGER * form.size and terms <= _MOST_BIT_TERMS)


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    """A state with no conflict at all is found soonest by adaptive weights, so with the conflicts as rows."""
    form = presolved.form
    if not form.binary.all():
        return [AnnealHeuristic(each) for each in AnnealRuns.in_each_style(form, options)] if _suits_bits(form) else []
    styles, strict = AnnealRuns.in_each_style(form, options), without_conflicts(form)
    if strict:
        styles.insert(0, AnnealRuns.in_each_style(strict, options)[-1])
    if len(styles) == 1 and form.couplings.nnz >= _MANY_COUPLINGS:
        return [AnnealingAlone(presolved, options, styles)]
    return [AnnealHeuristic(each) for each in styles]
