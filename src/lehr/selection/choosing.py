"""Choosing features, and scoring the choice on rows that the search never saw."""

import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.api.result import Stop
from lehr.base.errors import InputError
from lehr.base.options import flag, one_of, whole_number
from lehr.numerics.random import stream
from lehr.run.budget import Budget, now
from lehr.run.calls import CheckpointPath, calling
from lehr.selection.dataset import Dataset, Floats, Masks, Rows
from lehr.selection.folds import CVSplitter, Fold
from lehr.selection.metrics import OF_CLASSES, OF_NUMBERS
from lehr.selection.models import GivenModel, SubsetModel, default_models
from lehr.selection.nested_cv import NestedCV, SelectionProblem
from lehr.selection.search import SubsetConstraints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_PENALTY = 0.002


@dataclass(eq=False)
class FeatureSelection:
    """The chosen features, and how good they are.

    Attributes:
        support: Whether each feature is chosen.
        model: The name of what scored the subsets, and `scoring` of the score.
        search_score: The search's own score of them, which is optimistically biased.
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
    unseen: list[tuple[float, float]] = field(repr=False)
    choices: list[Masks] = field(repr=False)
    evaluations: int
    seconds: float
    stop: Stop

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
        """Draw the search, the scores and the features. With a `path`, save the figure there."""
        from lehr.plots.selection import plot_selection

        return plot_selection(self, path)


def classifies(scoring: object) -> bool | None:
    """Whether a score is one of classes, if it is known."""
    return scoring in OF_CLASSES if isinstance(scoring, str) and scoring in (*OF_CLASSES, *OF_NUMBERS) else None


def select(
    data: Dataset,
    model: SubsetModel | None = None,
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
) -> FeatureSelection:
    """The options are `GeneticSelector`'s. With a model, `scoring` only names its score."""
    budget = Budget.checked(seconds=seconds, steps=None, runs=None, target=None, threads=threads)
    generations = None if generations is None else whole_number("generations", generations, 1)
    population = None if population is None else whole_number("population", population, 2, 100_000)
    cv, assess = cv if isinstance(cv, list) else whole_number("cv", cv, 2), flag("assess", assess)
    scoring = scoring or ("r2" if data.classes is None else "balanced_accuracy")
    if model is None:
        one_of("scoring", scoring, OF_NUMBERS if data.classes is None else OF_CLASSES)
    constraints = _constraints(data, scoring, penalty, max_features, required)
    given = {"call": "select", "data": data, "data.groups": groups, "cv": cv, "scoring": scoring}
    given |= {"estimator": GivenModel(model), "required": constraints.required, "max_features": max_features}
    given |= {"penalty": constraints.penalties, "assess": assess, "generations": generations, "population": population}
    given |= {"seconds": budget.seconds}
    with calling(given, seed=seed, threads=budget.threads, checkpoint=checkpoint, executor=executor) as call:
        began, generator = now(), stream(call.seed)
        folds, outer_folds = CVSplitter(data.strata, groups, generator).plan(cv, assess)
        plan: list[tuple[Sequence[Fold], Fold | None]] = [(folds, None), *outer_folds] if folds else [*outer_folds]
        fewest_rows = min(len(fold.train) for searched, _ in plan for fold in searched)
        models = [model] if model else default_models(data, scoring, fewest_rows)
        problem = SelectionProblem(
            data, groups, models, constraints, scoring == "balanced_accuracy", generations, population
        )
        nested = NestedCV(problem, plan, call)
        races = nested.races
        try:
            nested.run(generator, None if budget.seconds is None else began + budget.seconds)
            stop = nested.stop
        except KeyboardInterrupt:
            if not races or not races[0].best.trace:
                raise
            # The scores of only some folds would not be the promised ones.
            stop, races = "interrupted", [replace(races[0], unseen=None)]
        return FeatureSelection(
            names=list(data.names),
            support=races[0].best.support,
            model=models[races[0].leader].name,
            scoring=scoring,
            search_score=races[0].best.score,
            trace=races[0].best.trace,
            nested=bool(folds),
            seed=call.seed,
            unseen=[pair for race in races for pair in race.unseen or ()],
            choices=[race.best.support for race in races[1:]],
            evaluations=sum(state.evaluations for race in races for state in race.states),
            seconds=now() - began,
            stop=stop,
        )


def _constraints(
    data: Dataset, scoring: str, penalty: Any, max_features: int | None, required: Any
) -> SubsetConstraints:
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
        penalty = _DEFAULT_PENALTY * data.outcomes.std() ** OF_NUMBERS[scoring] if scoring in OF_NUMBERS else 0
    elif penalty is None:
        penalty = _DEFAULT_PENALTY
    elif hasattr(penalty, "keys") and isinstance(next(iter(penalty.keys()), 0), str):
        penalty = [penalty.get(name) for name in data.names]
    listed = [penalty] * count if np.ndim(penalty) == 0 else list(penalty)
    if len(listed) != count or not all(isinstance(each, numbers.Real) and 0 <= float(each) < 1e300 for each in listed):
        raise InputError(f"penalty must be a number from 0 up, or one for each of {count} features: {penalty!r:.80}")
    free = np.flatnonzero(data.varies & ~needed)
    return SubsetConstraints(needed, free, min(most - int(needed.sum()), len(free)), np.array(listed, float))
