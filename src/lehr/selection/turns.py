"""A fit's searches, one turn after another, each a race among the models on one set of folds."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.run.calls import Call
from lehr.run.interrupt import Interrupt
from lehr.run.workers import Workers
from lehr.selection.dataset import Dataset, Rows
from lehr.selection.folds import Dealer, Fold
from lehr.selection.hosting import HostedJudge
from lehr.selection.models import Model
from lehr.selection.search import Record, Remembered, Search, Terms

_PILOT_SHARE = 0.2
_RANKING_ROWS, _MOST_TEST_ROWS = 5000, 20_000
# Of a trial's time, what is kept for scoring its choice until that has been measured.
_SCORING_SHARE = 0.1


class Rules(NamedTuple):
    """What all turns have in common. Rows are thinned to equal classes if `balanced`."""

    data: Dataset
    groups: Rows | None
    models: Sequence[Model]
    terms: Terms
    balanced: bool
    generations: int | None
    population: int | None


class Turn(NamedTuple):
    """One race.

    Attributes:
        records: One for each model.
        generator: The dealer's, as it was when the turn began, or once that is over, when it ended.
        unseen: The scores of its choice and of all features on rows that it never saw. `None` until it is over.
    """

    records: list[Record]
    generator: np.random.Generator
    deadline: float | None
    unseen: list[tuple[float, float]] | None = None

    @property
    def leader(self) -> int:
        return int(np.argmax([record.fitness for record in self.records]))

    @property
    def best(self) -> Record:
        return self.records[self.leader]


class Contest:
    """Plays the turns. A checkpoint holds them and the scores remembered in the last, as estimators cannot be held."""

    def __init__(self, rules: Rules, call: Call) -> None:
        self._rules, self._call, self._interrupt = rules, call, Interrupt(saves=True)
        self.turns: list[Turn] = []
        self._searches: list[Search] = []
        self._recalled: list[Remembered] = []
        if call.checkpoint and call.checkpoint.resumes:
            self.turns, self._recalled = call.checkpoint.load()
        else:
            self._save()

    def play(
        self, plan: Sequence[tuple[Sequence[Fold], Fold | None]], generator: np.random.Generator, end: float | None
    ) -> None:
        """Given the folds to search on and the unseen one for each turn, and when time is up. Ctrl-C is raised."""
        turns, rules, assessed = self.turns, self._rules, any(unseen for _, unseen in plan)
        with self._interrupt if self._call.checkpoint else nullcontext(), Workers(self._call.threads) as workers:
            try:
                for k, (folds, unseen) in enumerate(plan):
                    if k == len(turns):
                        # The search that chooses has a double share of the time, as it also pays for warming up.
                        share = (1 - _SCORING_SHARE * assessed) / (len(plan) - k if k else (len(plan) + 1) / 2)
                        records = [Record(stream(self._call.seed + k), rules.terms.required) for _ in rules.models]
                        deadline = None if end is None else now() + share * (end - now())
                        self._searches, self._recalled = [], []
                        turns.append(Turn(records, turns[-1].generator if k else generator, deadline))
                    if turns[k].unseen is None:
                        turns[k] = self._finished(turns[k], folds, unseen, workers)
                self._searches, self._recalled = [], []
            finally:
                self._interrupt.deferred = True
                self._save()

    def _finished(self, turn: Turn, folds: Sequence[Fold], unseen: Fold | None, workers: Workers) -> Turn:
        rules, seed, generator = self._rules, self._call.seed, copy.deepcopy(turn.generator)
        data, dealer = rules.data, Dealer(rules.data.strata, rules.groups, generator)

        def thinned(folds: Sequence[Fold], model: Model, most_test: int | None = None) -> Sequence[Fold]:
            most = model.most_rows
            return folds if most is None else dealer.thinned(folds, most, most_test or most, rules.balanced)

        strengths = data.strengths(dealer.thinned(folds[-1:], _RANKING_ROWS, 0, rules.balanced)[0].train)
        searches = []
        for model, record in zip(rules.models, turn.records, strict=True):
            judge = HostedJudge(
                model.judge(data, thinned(folds, model), workers, seed), self._call.session, self._watched
            )
            searches.append(Search(data, judge, rules.terms, strengths, record, self._unbroken))
        for search, remembered in zip(searches, self._recalled, strict=False):
            search.recall(remembered)
        self._searches = searches
        self._race(turn)
        scores: list[tuple[float, float]] = []
        if unseen:
            leader = rules.models[turn.leader]
            masks = np.array([turn.best.support[data.owners], np.ones(len(data.owners), bool)])
            final = leader.judge(data, thinned([unseen], leader, _MOST_TEST_ROWS), workers, seed)
            scores += zip(*HostedJudge(final, None, self._watched).rate(masks).tolist(), strict=True)
        for record in turn.records:
            record.openings = []
        return turn._replace(generator=generator, unseen=scores)

    def _race(self, turn: Turn) -> None:
        """Several models each get a short search, and the best of them a full one."""
        rules, pilots = self._rules, int(len(self._searches) > 1)

        def run(search: Search, share: float, runs: int) -> None:
            if search.record.runs < runs:
                seconds = None if turn.deadline is None else share * (turn.deadline - now())
                search.run(share, rules.generations, rules.population, seconds)

        for search in self._searches:
            run(search, _PILOT_SHARE, pilots)
        run(self._searches[turn.leader], 1, pilots + 1)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Around the rating of a batch. Before it, the records agree with the remembered scores."""
        if self._call.checkpoint and self._call.checkpoint.due:
            self._save()
        yield
        # Some estimators catch Ctrl-C and return half fitted, and such a score must not be remembered.
        if self._interrupt.requested:
            raise KeyboardInterrupt

    @contextmanager
    def _unbroken(self) -> Iterator[None]:
        self._interrupt.deferred = True
        yield
        self._interrupt.deferred = False
        if self._interrupt.requested:
            raise KeyboardInterrupt

    def _save(self) -> None:
        if self._call.checkpoint:
            remembered = [search.remembered() for search in self._searches]
            self._call.checkpoint.save((self.turns, remembered or self._recalled), dict)
