"""What rates subsets: a model, which is set up on folds as a judge."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lehr.run.interrupt import abandon_if_stopping
from lehr.run.workers import Workers
from lehr.selection.dataset import Dataset, Floats, Masks
from lehr.selection.folds import Fold
from lehr.selection.metrics import scores_of
from lehr.selection.neighbours import Neighbours
from lehr.selection.ridge import Ridge

# A call is short enough to answer Ctrl-C, and long enough to be worth waking a thread for.
_CALL_SECONDS, _BATCH_SECONDS, _WORTH_SHARING = 0.01, 0.05, 1e-3
_WHOLE_BLOCKS = 16
_SEARCH_SECONDS = 0.4


class Judge(Protocol):
    @property
    def batch(self) -> int:
        """How many subsets to rate at once. Those of a batch that is stopped are lost."""

    def affordable(self, features: int) -> int:
        """How many subsets a search should try by default. It follows from sizes alone, so that seeds repeat."""

    def rate(self, masks: Masks) -> Floats:
        """The score of each subset of the columns on each of the folds' tests."""

    def errand(self) -> Callable[[Masks], Floats]:
        """`rate`, as a snapshot can hold it, for one of an executor's workers."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def most_rows(self) -> int | None:
        """How many rows are enough for it to learn from, or `None` for all."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """What tells it from another of its name."""

    def judge(self, data: Dataset, folds: Sequence[Fold], workers: Workers, seed: int) -> Judge: ...


@dataclass(frozen=True)
class Compiled:
    """Ridge regression if there is an `alpha`, nearest neighbours if there is a `k`, and otherwise the nearest mean."""

    metric: str
    scaled: bool = True
    k: int | None = None
    alpha: float | None = None
    most_rows: int | None = None

    @property
    def name(self) -> str:
        return "ridge" if self.alpha else f"{self.k} nearest neighbours" if self.k else "nearest mean"

    @property
    def settings(self) -> Mapping[str, Any]:
        return vars(self)

    def judge(self, data: Dataset, folds: Sequence[Fold], workers: Workers, seed: int) -> Judge:
        return _CompiledJudge(self, data, folds, workers)


def usual_models(data: Dataset, metric: str, fewest_rows: int) -> list[Model]:
    """A linear model and one that can bend, on scaled columns. The search finds out which suits the data."""
    most_rows = int(np.clip(10**7 // len(data.columns), 2000, 20_000))
    return [
        Compiled(metric, alpha=1.0 if data.classes is None else None, most_rows=most_rows),
        Compiled(metric, k=min(5, max(fewest_rows // 3, 1)), most_rows=1000),
    ]


def rate_afresh(model: Model, data: Dataset, folds: Sequence[Fold], seed: int, masks: Masks) -> Floats:
    return model.judge(data, folds, Workers(1), seed).rate(masks)


class _CompiledJudge:
    def __init__(self, model: Compiled, data: Dataset, folds: Sequence[Fold], workers: Workers) -> None:
        self._metric, self._workers = model.metric, workers
        self._truths = [[data.outcomes[rows] for rows in fold.tests] for fold in folds]
        self._sizes = [sum(map(len, fold.tests)) for fold in folds]
        self._width = len(data.columns) / len(data.names)
        self._predictors = [
            Ridge(data, train, np.concatenate(tests), model.alpha, model.scaled)
            if model.alpha
            else Neighbours(data, train, np.concatenate(tests), model.k, model.scaled)
            for train, tests in folds
        ]
        self._usual_seconds = self._seconds(min(len(data.names) / 2, 20) * self._width)
        self.batch = math.ceil(_BATCH_SECONDS / self._usual_seconds)

    def affordable(self, features: int) -> int:
        # Breeding and handling a chromosome take time in step with its length.
        seconds = self._usual_seconds + 6e-8 * features
        fitting = _SEARCH_SECONDS * max(features / 100, 1) ** 0.5 / seconds
        return int(np.clip(fitting, min(300 + 30 * features, 3000), min(2000 * features, 50_000)))

    def _seconds(self, columns: float) -> float:
        return sum(each.seconds(columns, rows) for each, rows in zip(self._predictors, self._sizes, strict=True))

    def rate(self, masks: Masks) -> Floats:
        masks = np.ascontiguousarray(masks)
        seconds = self._seconds(np.count_nonzero(masks) / len(masks))
        step = max(int(_CALL_SECONDS * len(self._sizes) / seconds), 1)
        jobs = [(fold, first) for first in range(0, len(masks), step) for fold in range(len(self._sizes))]
        places = np.cumsum([0, *map(len, self._truths)]).tolist()
        scores = np.zeros((len(masks), places[-1]))

        def work(job: int) -> None:
            fold, first = jobs[job]
            predictions, left = self._predictions(fold, masks[first : first + step]), 0
            for place, truth in enumerate(self._truths[fold], places[fold]):
                part, left = predictions[:, left : left + len(truth)], left + len(truth)
                scores[first : first + step, place] = scores_of(self._metric, part, truth)

        self._workers.run(work, range(len(jobs)), alone=seconds * len(masks) < _WORTH_SHARING)
        return scores

    def errand(self) -> Callable[[Masks], Floats]:
        alone = copy.copy(self)
        alone._workers = Workers(1)
        return alone.rate

    def _predictions(self, fold: int, masks: Masks) -> Floats:
        predictor, rows, parts = self._predictors[fold], self._sizes[fold], []
        step = rows
        if len(masks) == 1 and isinstance(predictor, Neighbours):
            step = _WHOLE_BLOCKS * (1 + int(_CALL_SECONDS / predictor.seconds(masks.sum(), _WHOLE_BLOCKS)))
        for first in range(0, rows, step):
            abandon_if_stopping()
            parts.append(predictor.predict(masks, first, min(first + step, rows)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)
