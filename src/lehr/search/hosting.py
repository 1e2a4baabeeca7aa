"""Slow costs in plain Python. An executor shares out one run's candidates, and a checkpoint keeps each cost."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from lehr.run.budget import now
from lehr.run.calls import Call
from lehr.run.interrupt import abandon_if_stopping
from lehr.search.job import Job

_WORTH_KEEPING_SECONDS = 1e-3
# Between saves, each worker gets so many slow candidates, or about a second of quick ones.
_EACH, _SECONDS = 4, 1.0


def worth_hosting(call: Call, job: Job, count: int) -> int:
    """How many of so many candidates to pass to `hosted_values`. With none, they are scored as usual."""
    if count > 1 and call.session and call.session.is_worth(count * job.evaluation_seconds):
        return min(count, max(call.session.size() * _EACH, math.ceil(_SECONDS / job.evaluation_seconds)))
    slow = max(job.cost_seconds, job.evaluation_seconds) > _WORTH_KEEPING_SECONDS
    return int(call.checkpoint is not None and slow)


def hosted_values(call: Call, job: Job, states: Sequence[NDArray[Any]]) -> list[float]:
    """The values of at least the first state."""
    saved, value_of = call.checkpoint, job.problem.value_of
    if saved and (known := saved.cost_of(_key(states[0]))) is not None:
        found = [known]
    elif not (
        found := call.session.map(value_of, states, len(states) * job.evaluation_seconds) if call.session else []
    ):
        abandon_if_stopping()
        began = now()
        found, job.cost_seconds = [value_of(states[0])], now() - began
    if saved:
        for state, value in zip(states, found, strict=False):
            saved.note_cost(_key(state), value)
    return found


def _key(state: NDArray[Any]) -> str:
    return hashlib.sha256(state.tobytes()).hexdigest()[:32]
