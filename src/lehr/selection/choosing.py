"""Choosing features under nested cross-validation: a race among the models on all rows, and one in each outer fold.

Estimators cannot be stored, so a checkpoint has only the summary. The search under way is replayed from its cached
scores, and a single step may take minutes, so saving and Ctrl-C are handled here between batches of subsets.
"""

import copy
import math
import numbers
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lehr.api.result import Stop
from lehr.base.errors import InputError
from lehr.base.options import flag, one_of, whole_number
from lehr.numerics.random import stream
from lehr.run.budget import Budget, now
from lehr.run.calls import Call, CheckpointPath, calling
from lehr.run.interrupt import Interrupt
from lehr.run.stages import RunSummary
from lehr.run.workers import Workers
from lehr.selection.dataset import Dataset, Floats, Masks, Rows
from lehr.selection.folds import CVSplitter, Fold
from lehr.selection.models import OF_CLASSES, OF_NUMBERS, DistributedScorer, GivenModel, SubsetModel, default_models
from lehr.selection.search import SubsetConstraints, SubsetSearch, SubsetSearchState, generator_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_PENALTY = 0.002
_PILOT_SHARE = 0.2
_RANKING_ROWS, _MAX_TEST_ROWS = 5000, 20_000
# Of a race's time, what is kept for scoring its choice.
_SCORING_SHARE = 0.1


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
        min_rows = min(len(fold.train) for searched, _ in plan for fold in searched)
        models = [model] if model else default_models(data, scoring, min_rows)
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


class SelectionProblem(NamedTuple):
    """What all races have in common. Rows are thinned to equal classes if `balanced`."""

    data: Dataset
    groups: Rows | None
    models: Sequence[SubsetModel]
    constraints: SubsetConstraints
    balanced: bool
    generations: int | None
    population: int | None


@dataclass
class ModelRace:
    """A search for each model, on one set of folds.

    Attributes:
        generator: The splitter's, as the race left it for the next.
        folds: A checksum of the rows that the searches' scores come from.
        unseen: The scores of its choice and of all features on rows that it never saw. `None` until it is over.
    """

    states: list[SubsetSearchState]
    generator: np.random.Generator
    began: float | None = None
    folds: int | None = None
    unseen: list[tuple[float, float]] | None = None

    @property
    def leader(self) -> int:
        return int(np.argmax([state.fitness for state in self.states]))

    @property
    def best(self) -> SubsetSearchState:
        return self.states[self.leader]

    def summary(self) -> RunSummary:
        fields = {"searches": [state.summary() for state in self.states], "rng": self.generator.bit_generator.state}
        return fields | {"began": self.began, "folds": self.folds, "unseen": self.unseen}

    @classmethod
    def restored(cls, saved: RunSummary) -> Self:
        states = [SubsetSearchState.restored(search) for search in saved["searches"]]
        return cls(states, generator_in(saved["rng"]), saved["began"], saved["folds"], saved["unseen"])

    def reopen(self) -> None:
        """Run it again, from the best that it found."""
        self.began = self.unseen = None
        for state in self.states:
            state.runs = 0


class NestedCV:
    """`plan` has the folds that each race searches on, and the unseen one that scores its choice."""

    def __init__(
        self, problem: SelectionProblem, plan: Sequence[tuple[Sequence[Fold], Fold | None]], call: Call
    ) -> None:
        self._problem, self._plan, self._call = problem, plan, call
        self._interrupt = Interrupt(saves=True)
        saved = call.checkpoint.inherit() if call.checkpoint else {}
        self.races = [ModelRace.restored(race) for race in saved.get("races", ())]
        # More seconds clear the `stop` of a fit that time has ended.
        if self._fraction == 1 and not saved["stop"]:
            for race in self.races:
                if race.best.cut_short:
                    race.reopen()
        self._save()

    @property
    def stop(self) -> Stop:
        return "time" if any(race.best.cut_short for race in self.races) else "done"

    @property
    def _fraction(self) -> float:
        return sum(race.unseen is not None for race in self.races) / len(self._plan)

    def run(self, generator: np.random.Generator, end: float | None) -> None:
        """Given the splitter's generator, and when time is up. Ctrl-C is raised."""
        races, plan = self.races, self._plan
        searching = 1 - _SCORING_SHARE if any(unseen for _, unseen in plan) else 1
        with self._interrupt if self._call.checkpoint else nullcontext(), Workers(self._call.threads) as workers:
            try:
                for k in range(len(plan)):
                    if k == len(races):
                        races.append(ModelRace(self._new_states(k), generator))
                    if races[k].unseen is None:
                        races[k].began = began = races[k].began or now()
                        # The search that chooses has a double share of the time, as it also pays for warming up.
                        share = searching / (len(plan) - k if k else (len(plan) + 1) / 2)
                        deadline = None if end is None else began + share * (end - began)
                        self._run_race(k, copy.deepcopy(generator), deadline, workers)
                    generator = races[k].generator
            finally:
                self._interrupt.deferred = True
                self._save()

    def _new_states(self, k: int) -> list[SubsetSearchState]:
        required = self._problem.constraints.required
        return [SubsetSearchState(stream(self._call.seed + k), required) for _ in self._problem.models]

    def _run_race(self, k: int, generator: np.random.Generator, deadline: float | None, workers: Workers) -> None:
        problem, race, (folds, unseen) = self._problem, self.races[k], self._plan[k]
        data, splitter = problem.data, CVSplitter(problem.data.strata, problem.groups, generator)

        def scorer(model: SubsetModel, folds: Sequence[Fold], max_test: int | None = None) -> DistributedScorer:
            if most := model.max_rows:
                folds = splitter.thinned(folds, most, max_test or most, problem.balanced)
            session = None if max_test else self._call.session
            return DistributedScorer(model.scorer(data, folds, workers, self._call.seed), session, self._watched)

        # Scores from other folds, as another version may split the rows, could have seen the unseen rows.
        checksum = zlib.crc32(np.concatenate([rows for fold in folds for rows in fold.tests]).astype("<i8").data)
        if race.folds not in (None, checksum):
            race.states = self._new_states(k)
        race.folds = checksum
        strengths = data.strengths(splitter.thinned(folds[-1:], _RANKING_ROWS, 0, problem.balanced)[0].train)
        searches = [
            SubsetSearch(data, scorer(model, folds), problem.constraints, strengths, state, self._uninterrupted)
            for model, state in zip(problem.models, race.states, strict=True)
        ]

        def run(search: SubsetSearch, share: float, runs: int) -> None:
            if search.state.runs < runs:
                seconds = None if deadline is None else share * (deadline - now())
                search.run(share, problem.generations, problem.population, seconds)

        # Several models each get a pilot run, and the best of them a full one.
        pilots = int(len(searches) > 1)
        for search in searches:
            run(search, _PILOT_SHARE, pilots)
        run(searches[race.leader], 1, pilots + 1)
        scores: list[tuple[float, float]] = []
        if unseen:
            masks = np.array([race.best.support[data.owners], np.ones(len(data.owners), bool)])
            final = scorer(problem.models[race.leader], [unseen], _MAX_TEST_ROWS)
            scores += zip(*final.score(masks).tolist(), strict=True)
        with self._uninterrupted():
            race.generator, race.unseen = generator, scores
            for state in race.states:
                state.opening, state.cache = None, {}

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Around the scoring of a batch. Before it, the searches' states agree with their caches."""
        if self._call.checkpoint and self._call.checkpoint.due:
            self._save()
        yield
        # Some estimators catch Ctrl-C and return half fitted, and such a score must not be cached.
        if self._interrupt.requested:
            raise KeyboardInterrupt

    @contextmanager
    def _uninterrupted(self) -> Iterator[None]:
        self._interrupt.deferred = True
        yield
        self._interrupt.deferred = False
        if self._interrupt.requested:
            raise KeyboardInterrupt

    def _save(self) -> None:
        if self._call.checkpoint:
            common = {"stop": self.stop if self._fraction == 1 else None, "fraction": self._fraction}
            self._call.checkpoint.save(None, lambda: common | {"races": [race.summary() for race in self.races]})
