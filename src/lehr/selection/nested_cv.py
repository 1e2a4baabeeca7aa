"""Nested cross-validation: a race among the models on all rows, and one within each outer fold.

Estimators cannot be stored, so a checkpoint has only the summary. The search under way is replayed from its cached
scores, and a single step may take minutes, so saving and Ctrl-C are handled here between batches of subsets.
"""

import copy
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lehr.api.result import Stop
from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.run.calls import Call
from lehr.run.interrupt import Interrupt
from lehr.run.stages import RunSummary
from lehr.run.workers import Workers
from lehr.selection.dataset import Dataset, Rows
from lehr.selection.folds import CVSplitter, Fold
from lehr.selection.models import DistributedScorer, SubsetModel
from lehr.selection.search import SubsetConstraints, SubsetSearch, SubsetSearchState, generator_in

_PILOT_SHARE = 0.2
_RANKING_ROWS, _MAX_TEST_ROWS = 5000, 20_000
# Of a race's time, what is kept for scoring its choice.
_SCORING_SHARE = 0.1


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
            if most := model.most_rows:
                folds = splitter.thinned(folds, most, max_test or most, problem.balanced)
            session = None if max_test else self._call.session
            return DistributedScorer(model.scorer(data, folds, workers, self._call.seed), session, self._watched)

        # Scores from other folds, as another version may deal them, could have seen the unseen rows.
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
