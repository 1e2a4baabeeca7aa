"""The folds of nested cross-validation: the rows that a search may see, and those that score its choice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lehr.base.errors import InputError
from lehr.selection.dataset import Rows

_OUTER_FOLDS = 5
# From here on a fifth of the rows gives a good score by itself, and the search can spare it.
_ROWS_TO_HOLD_OUT, _PIECES = 2500, 10


class Fold(NamedTuple):
    """Rows to fit a model to, and sets of rows that each give it a score."""

    train: Rows
    tests: Sequence[Rows]


class OuterFold(NamedTuple):
    """The folds of a search, and one whose tests are in none of them."""

    folds: list[Fold]
    unseen: Fold


class CVSplitter:
    """Shuffled, stratified folds that keep groups whole."""

    def __init__(self, strata: Rows, groups: Rows | None, generator: np.random.Generator) -> None:
        self._strata, self._groups, self._generator = strata, groups, generator

    def plan(self, cv: int | Sequence[tuple[Rows, Rows]], assess: bool) -> tuple[list[Fold] | None, list[OuterFold]]:
        """The folds of the search that chooses, or `None` if that is the only outer fold's; and the outer folds."""
        if not isinstance(cv, int):
            folds = [Fold(train, [test]) for train, test in cv]
            return folds, self._outer_within(folds) if assess else []
        rows = np.arange(len(self._strata))
        if not assess:
            return self._folds(rows, cv), []
        outer = self._folds(rows, _OUTER_FOLDS)
        pieces = self._partition(outer[0].tests[0], _PIECES) if len(rows) >= _ROWS_TO_HOLD_OUT else []
        if len(pieces) == _PIECES:
            return None, [OuterFold(self._folds(outer[0].train, cv), Fold(outer[0].train, pieces))]
        return self._folds(rows, cv), [OuterFold(self._folds(fold.train, cv), fold) for fold in outer]

    def _folds(self, rows: Rows, count: int) -> list[Fold]:
        parts = self._partition(rows, count)
        if len(parts) < 2:
            raise InputError("there are too few groups to search on some and score on others; three is the least")
        # Ties between neighbours go to the earlier row, so no class may come first.
        others = (self._generator.permutation(np.concatenate(parts[:k] + parts[k + 1 :])) for k in range(len(parts)))
        return [Fold(train, [test]) for train, test in zip(others, parts, strict=True)]

    def _partition(self, rows: Rows, count: int) -> list[Rows]:
        rows, count = self._generator.permutation(rows), max(min(count, len(rows) // 2), 1)
        if self._groups is None:
            rows = rows[self._strata[rows].argsort(kind="stable")]
            return [rows[k::count] for k in range(count)]
        groups = np.unique(self._groups[rows], return_inverse=True)[1]
        members = np.zeros((groups.max() + 1, self._strata.max() + 1))
        np.add.at(members, (groups, self._strata[rows]), 1)
        shares, count = members / np.maximum(members.sum(axis=0), 1), min(count, len(members))
        held, places = np.zeros((count, shares.shape[1])), np.zeros(len(members), int)
        order = self._generator.permutation(len(members))
        # The largest groups go first, each to the part that has least of its classes.
        for rank, group in enumerate(order[(-members.sum(axis=1)[order]).argsort(kind="stable")]):
            places[group] = rank if rank < count else (held @ shares[group]).argmin()
            held[places[group]] += shares[group]
        return [rows[places[groups] == k] for k in range(count)]

    def _outer_within(self, folds: list[Fold]) -> list[OuterFold]:
        """Each searches within the training rows of the user's folds, so that it keeps any order or groups."""
        size, outer_folds = len(self._strata), []
        apart = np.bincount(np.concatenate([fold.tests[0] for fold in folds])).max() == 1
        for block in np.array_split(np.arange(len(folds) if apart else min(len(folds), _OUTER_FOLDS)), _OUTER_FOLDS):
            if not len(block):
                continue
            test, seen = np.concatenate([folds[k].tests[0] for k in block]), np.ones(size, bool)
            for k in block:
                seen &= np.bincount(folds[k].train, minlength=size) > 0
            seen[test] = False
            inner = [Fold(train[seen[train]], [rows[seen[rows]]]) for train, (rows,) in folds]
            if inner := [fold for fold in inner if len(fold.train) and len(fold.tests[0])]:
                outer_folds.append(OuterFold(inner, Fold(np.flatnonzero(seen), [test])))
        if len(outer_folds) > 1:
            return outer_folds
        # A single split has only its validation rows to spare.
        train, (test,) = folds[-1]
        if len(test := np.setdiff1d(test, train)) < 4:
            raise InputError("cv leaves too few rows outside its training rows to score the choice; set assess=False")
        return [OuterFold([Fold(train, [rest])], Fold(train, piece)) for rest, piece in self._folds(test, _OUTER_FOLDS)]

    def thinned(self, folds: Sequence[Fold], max_train: int, max_test: int, balanced: bool) -> list[Fold]:
        """No more than so many rows to train on in each fold, and to test on in all."""
        each = max(max_test // sum(len(fold.tests) for fold in folds), 2)
        return [
            Fold(self._sample(train, max_train, balanced), [self._sample(rows, each, balanced) for rows in tests])
            for train, tests in folds
        ]

    def _sample(self, rows: Rows, count: int, balanced: bool) -> Rows:
        if len(rows) <= count:
            return rows
        rows = self._generator.permutation(rows)
        strata = self._strata[rows]
        order, sizes, ranks = strata.argsort(kind="stable"), np.bincount(strata), np.zeros(len(rows))
        ranks[order] = np.arange(len(rows)) - (sizes.cumsum() - sizes)[strata[order]]
        return rows[np.sort((ranks if balanced else ranks / sizes[strata]).argsort(kind="stable")[:count])]
