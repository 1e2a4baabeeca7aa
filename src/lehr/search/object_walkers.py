"""Walkers whose states only the user's moves understand. Costs are running totals, and a step copies nothing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import inline
from lehr.jit.hooks import follow, new_links
from lehr.jit.user_functions import name_of
from lehr.run.interrupt import abandon_if_stopping
from lehr.search.incumbent import KEEP, NAN, POLL, REVIEW, IncumbentRecord, notify
from lehr.search.job import ProblemJob
from lehr.search.own_moves import MoveHooks
from lehr.search.problem import Move
from lehr.search.states import copied, shown

# Running totals are compared with the cost itself when they come this near to the target, relatively.
_NEAR = 1e-9
# A copy costs about a step for so many numbers, in compiled code and in Python, and a call to Python so many steps.
_COPIED_PER_STEP, _COPIED_PER_PLAIN_STEP, _STEPS_PER_CALL = 32, 8, 32


class ObjectWalkerState(NamedTuple):
    """For each walker and kind, the link to the hook that attempts it.

    The best state is copied only when its walker is about to leave it, and at most once in `hold` steps. Until then
    that walker takes no uphill move. Copies so cost a bounded share of the time, however large the state.
    """

    hooks: NDArray[np.void]
    record: Any
    hold: int
    near_target: float


@inline
def attempt_objects(states: ObjectWalkerState, walkers: NDArray[np.void], listener: int) -> None:
    record = states.record
    for w in range(len(walkers)):
        walker = walkers[w]
        if record["alarm"]:
            notify(listener, POLL, 0)
        if record["unsaved"] == w and walker["limit"] > walker["cost"]:
            if record["evaluations"] < record["next_copy"] and not walker["forced"]:
                walker["limit"] = walker["cost"]
            else:
                notify(listener, KEEP, w)
                record["next_copy"] = record["evaluations"] + states.hold
        cost = follow(states.hooks[w, walker["kind"]], walker["cost"], walker["limit"])
        record["evaluations"] += 1
        walker["taken"] = cost <= walker["limit"] or walker["cost"] == math.inf
        if walker["taken"]:
            if cost < record["top_threshold"] or walker["cost"] == math.inf or cost <= states.near_target:
                cost = notify(listener, REVIEW, w)
            if cost < record["best"]:
                record["best"], record["unsaved"] = cost, w
        elif cost != cost:
            notify(listener, NAN, w)
        walker["candidate"] = cost


class ObjectWalkers(IncumbentRecord):
    def __init__(self, job: ProblemJob, walkers: NDArray[np.void], generator: np.random.Generator) -> None:
        super().__init__(job)
        self._walkers, self._generator, self._extra = walkers, generator, job.extra()
        self._hooks: list[MoveHooks] = []
        self._kept: Any = None
        self.record["unsaved"] = -1
        self.kinds = list(range(len(job.problem.own_moves)))
        hold = job.size // _COPIED_PER_STEP + _STEPS_PER_CALL if job.compiled else job.size // _COPIED_PER_PLAIN_STEP
        near = job.target if job.budget.target is None else job.target + _NEAR * (abs(job.target) + job.cost_scale)
        self.positions = ObjectWalkerState(new_links(len(walkers), len(self.kinds)), self.record, hold, near)

    def place(self, states: Sequence[Any]) -> None:
        if self.record["unsaved"] >= 0:
            self._handle_event(KEEP, self.record["unsaved"])
        self._hooks = []
        for w, state in enumerate(states):
            abandon_if_stopping()
            own = copied(state, self.problem.data)
            self._hooks.append(MoveHooks(self.job, own, self._extra, self._generator, self.positions.hooks[w]))
            self._walkers["cost"][w] = cost = self._handle_event(REVIEW, w)
            self.record["evaluations"] += 1
            if cost < self.best:
                self.record["best"], self.record["unsaved"] = cost, w

    def solution(self) -> Any:
        unsaved = self.record["unsaved"]
        return copied(self._kept if unsaved < 0 else self._hooks[unsaved].state, self.problem.data)

    def _handle_event(self, event: int, index: int) -> float:
        state = self._hooks[index].state
        if event == KEEP:
            self._kept, self.record["unsaved"] = copied(state, self.problem.data), -1
            return 0.0
        if event == NAN:
            move = self.problem.own_moves[self._walkers["kind"][index]]
            role = f"the change of move {move.name!r}" if isinstance(move, Move) else f"cost after {name_of(move)}"
            raise InputError(f"{role} is NaN from {shown(state)}. To forbid a move, return infinity")
        cost = self.problem.sign * self.problem.value_of(state)
        if cost < self.record["top_threshold"]:
            self._archive(state, cost)
        return cost
