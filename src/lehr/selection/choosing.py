"""Choosing features, and scoring the choice on rows that the search never saw."""

import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.api.result import Stop
from lehr.base.errors import InputError
from lehr.base.options import flag, one_of, whole_number
from lehr.numerics.random import stream
from lehr.run.budget import Budget, now
from lehr.run.calls import CheckpointPath, calling
from lehr.selection.dataset import Dataset, Floats, Masks, Rows
from lehr.selection.folds import Dealer, Fold
from lehr.selection.hosting import GivenModel
from lehr.selection.metrics import OF_CLASSES, OF_NUMBERS
from lehr.selection.models import Model, usual_models
from lehr.selection.search import Terms
from lehr.selection.turns import Contest, Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_PENALTY = 0.002


@dataclass(eq=False)
class Selection:
    """The chosen features, and how good they are.

    Attributes:
        support: Whether each feature is chosen.
        model: The name of what rated the subsets, and `scoring` of the score.
        search_score: The search's own score of them, which flatters.
        unseen: For each set of rows that a search never saw, the score of its choice and that of all features.
        nested: Whether those searches are repeats on parts of the rows. If not, there was only the one.
        choices: What each of them chose.
        evaluations: How many subsets were scored, by all searches.
        trace: The subsets scored and the best score less penalties, at each gain of the search that chose.
    """

    names: list[str]
    support: Masks
    model: str
    scoring: str
    search_score: float
    trace: list[tuple[int, float]] = field(repr=False)
    nested: bool
    seed: int
    unseen: list[tuple[float, float]] = field(default_factory=list, repr=False)
    choices: list[Masks] = field(default_factory=list, repr=False)
    evaluations: int = 0
    seconds: float = 0.0
    stop: Stop = "done"

    @property
    def features(self) -> list[str]:
        return [self.names[k] for k in np.flatnonzero(self.support)]

    @property
    def scores(self) -> dict[str, float]:
        """The means on unseen rows and their standard errors. They are NaN if the choice was not assessed."""
        chosen, every = np.array(self.unseen if len(self.unseen) > 1 else [(math.nan, math.nan)] * 2).T
        scores = {}
        for name, each in ("score", chosen), ("all_features_score", every), ("gain", chosen - every):
            unit = abs(each).max() or 1.0
            scores[name] = float(each.mean())
            scores[f"{name}_error"] = float(unit * (each / unit).std(ddof=1) / math.sqrt(len(each)))
        return scores

    @property
    def stability(self) -> Floats:
        """The share of the searches that chose each feature."""
        return np.mean([self.support, *self.choices], axis=0)  # type: ignore[no-any-return]

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        from lehr.plots.selection import plot_selection

        return plot_selection(self, path)


def classifies(scoring: object) -> bool | None:
    """Whether a score is one of classes, if it is known."""
    return scoring in OF_CLASSES if isinstance(scoring, str) and scoring in (*OF_CLASSES, *OF_NUMBERS) else None


def select(
    data: Dataset,
    model: Model | None = None,
    *,
    scoring: str | None = None,
    cv: int | Sequence[tuple[Rows, Rows]] = 5,
    groups: Rows | None = None,
    penalty: Any = None,
    max_features: int | None = None,
    required: Any = (),
    assess: bool = True,
    generations: int | None = None,
    population: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    checkpoint: CheckpointPath = None,
    executor: Any = None,
) -> Selection:
    """The options are `GeneticSelector`'s. With a model, `scoring` only names its score."""
    budget = Budget.checked(seconds=seconds, steps=None, runs=None, target=None, threads=threads)
    generations = None if generations is None else whole_number("generations", generations, 1)
    population = None if population is None else whole_number("population", population, 2, 100_000)
    cv, assess = cv if isinstance(cv, list) else whole_number("cv", cv, 2), flag("assess", assess)
    scoring = scoring or ("r2" if data.classes is None else "balanced_accuracy")
    if model is None:
        one_of("scoring", scoring, OF_NUMBERS if data.classes is None else OF_CLASSES)
    terms = _terms(data, scoring, penalty, max_features, required)
    given = {"call": "select", "data": data, "data.groups": groups, "cv": cv, "scoring": scoring}
    given |= {"estimator": GivenModel(model), "required": terms.required, "max_features": max_features}
    given |= {"penalty": terms.penalties, "assess": assess, "generations": generations, "population": population}
    given |= {"seconds": budget.seconds}
    with calling(given, seed=seed, threads=budget.threads, checkpoint=checkpoint, executor=executor) as call:
        began, generator = now(), stream(call.seed)
        folds, trials = Dealer(data.strata, groups, generator).plan(cv, assess)
        plan: list[tuple[Sequence[Fold], Fold | None]] = [(folds, None), *trials] if folds else [*trials]
        fewest_rows = min(len(fold.train) for searched, _ in plan for fold in searched)
        models = [model] if model else usual_models(data, scoring, fewest_rows)
        rules = Rules(data, groups, models, terms, scoring == "balanced_accuracy", generations, population)
        contest = Contest(rules, call)
        turns = contest.turns
        try:
            contest.play(plan, generator, None if budget.seconds is None else began + budget.seconds)
            stop: Stop = "time" if any(turn.best.cut_short for turn in turns) else "done"
        except KeyboardInterrupt:
            if not turns or not turns[0].best.trace:
                raise
            # The scores of only some folds would not be the promised ones.
            stop, turns = "interrupted", [turns[0]._replace(unseen=None)]
        best, name = turns[0].best, models[turns[0].leader].name
        return Selection(
            *(list(data.names), best.support, name, scoring, best.score, best.trace, bool(folds), call.seed),
            unseen=[pair for turn in turns for pair in turn.unseen or ()],
            choices=[turn.best.support for turn in turns[1:]],
            evaluations=sum(record.evaluations for turn in turns for record in turn.records),
            seconds=now() - began,
            stop=stop,
        )


def _terms(data: Dataset, scoring: str, penalty: Any, max_features: int | None, required: Any) -> Terms:
    count, needed = len(data.names), np.zeros(len(data.names), bool)
    for each in () if required is None else [required] if np.isscalar(required) else required:
        if isinstance(each, str) and each not in data.names:
            raise InputError(f"required names {each!r}, which is not one of the features")
        place = data.names.index(each) if isinstance(each, str) else each
        needed[whole_number("an index in required", place, 0, count - 1)] = True
    most = count if max_features is None else whole_number("max_features", max_features, 1)
    if needed.sum() > most:
        raise InputError(f"{needed.sum()} features are required, but max_features is {most}")
    if penalty is None and data.classes is None:
        # In a score of unknown units, any penalty might swamp it.
        penalty = _USUAL_PENALTY * data.outcomes.std() ** OF_NUMBERS[scoring] if scoring in OF_NUMBERS else 0
    elif penalty is None:
        penalty = _USUAL_PENALTY
    elif hasattr(penalty, "keys") and isinstance(next(iter(penalty.keys()), 0), str):
        penalty = [penalty.get(name) for name in data.names]
    listed = [penalty] * count if np.ndim(penalty) == 0 else list(penalty)
    if len(listed) != count or not all(isinstance(each, numbers.Real) and 0 <= float(each) < 1e300 for each in listed):
        raise InputError(f"penalty must be a number from 0 up, or one for each of {count} features: {penalty!r:.80}")
    free = np.flatnonzero(data.varies & ~needed)
    return Terms(needed, free, min(most - int(needed.sum()), len(free)), np.array(listed, float))
