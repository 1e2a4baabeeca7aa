"""Slow costs in plain Python. An executor shares out one run's candidates, and a checkpoint keeps each cost."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from lehr.run.budget import now
from lehr.run.calls import Call
from lehr.run.interrupt import abandon_if_stopping
from lehr.search.job import ProblemJob
from lehr.search.states import key_of

# Between saves, each worker gets so many slow candidates, or about a second of quick ones.
_EACH, _SECONDS = 4, 1.0
# A cost that rejects most states at once must still count as slow, and one whose first call was slow must not.
_FADING = 0.9


def slow_values(
    call: Call, job: ProblemJob, count: int, states_of: Callable[[int], Sequence[NDArray[Any]]], *, logged: bool
) -> list[tuple[NDArray[Any], float]]:
    """The first few of `count` candidates with their values, or none if they are best scored as usual.

    Args:
        states_of: Gives the first so many candidates.
        logged: Whether the checkpoint is to list each cost, which a step of a single candidate does not need.
    """
    saved, session = call.checkpoint, call.session
    if count > 1 and session and session.is_worth(count * job.evaluation_seconds):
        states = states_of(min(count, max(session.size() * _EACH, math.ceil(_SECONDS / job.evaluation_seconds))))
    elif saved and job.remembers_costs:
        states = states_of(1)
    else:
        return []
    key = key_of(states[0])
    known = saved.cost_of(key) if saved else None
    if (known := job.known.get(key, known)) is not None:
        values = [known]
    elif not (
        values := session.map(job.problem.value_of, states, len(states) * job.evaluation_seconds) if session else []
    ):
        abandon_if_stopping()
        began = now()
        values = [job.problem.value_of(states[0])]
        job.cost_seconds = max(now() - began, _FADING * job.cost_seconds)
    found = list(zip(states, values, strict=False))
    for k, (state, value) in enumerate(found if saved and logged else ()):
        saved.note_cost(key_of(state) if k else key, value)  # type: ignore[union-attr]
    return found
