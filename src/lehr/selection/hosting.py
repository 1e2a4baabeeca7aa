"""What a checkpoint and an executor add to the rating of subsets."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lehr.numerics.random import stream
from lehr.run.budget import now
from lehr.selection.dataset import Floats, Masks
from lehr.selection.folds import Dealer
from lehr.selection.models import Compiled, Judge, Model, rate_afresh

if TYPE_CHECKING:
    from lehr.run.cluster.session import ExecutorSession

_BATCHES_PER_WORKER = 4
_PROBED_FEATURES = 3


@dataclass(frozen=True)
class GivenModel:
    """The user's model, or `None` for the usual ones, as a part of a call's `given`."""

    model: Model | None

    def identity(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its settings, and since those may be functions, the score of one subset on one fold."""
        from lehr.run.checkpoints.identity import described, probed

        model, data = self.model, given["data"]
        if model is None:
            return {"name": None}
        identity = described([*model.settings.items(), ("name", model.name)])
        if isinstance(model, Compiled):
            return identity
        folds = Dealer(data.strata, given["data.groups"], stream(0)).plan(given["cv"], assess=False)[0] or []
        mask = np.isin(data.owners, np.flatnonzero(data.varies)[:_PROBED_FEATURES])
        return identity | probed(lambda masks: rate_afresh(model, data, folds[:1], 0, masks)[0, 0], [mask[None]])


class HostedJudge:
    """Shares batches among an executor's workers where that pays, and rates each within the context `watched`."""

    def __init__(
        self, judge: Judge, session: "ExecutorSession | None", watched: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._judge, self._session, self._watched = judge, session, watched
        self.affordable, self.errand = judge.affordable, judge.errand
        self._seconds_each = 0.0

    @property
    def batch(self) -> int:
        return self._judge.batch * self._pieces

    @property
    def _pieces(self) -> int:
        return max(_BATCHES_PER_WORKER * self._session.size(), 1) if self._session else 1

    def rate(self, masks: Masks) -> Floats:
        rated: Sequence[tuple[Floats, float]] = []
        with self._watched():
            if self._session:
                pieces = np.array_split(masks, min(len(masks), self._pieces))
                rated = self._session.map(partial(_timed, self.errand()), pieces, self._seconds_each * len(masks))
            if len(rest := masks[sum(len(scores) for scores, _ in rated) :]):
                rated = [*rated, _timed(self._judge.rate, rest)]
        self._seconds_each = sum(seconds for _, seconds in rated) / len(masks)
        return np.concatenate([scores for scores, _ in rated])


def _timed(rate: Callable[[Masks], Floats], masks: Masks) -> tuple[Floats, float]:
    began = now()
    return rate(masks), now() - began
