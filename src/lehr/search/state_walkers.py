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
from lehr.search.job import Job
from lehr.search.keeper import CHECK_IN, KEEP, NAN, REVIEW, Keeper, notify
from lehr.search.own_moves import Standing
from lehr.search.problem import Move
from lehr.search.states import copied, shown

# Running totals are compared with the cost itself when they come this near to the target, relatively.
_NEAR = 1e-9
# A copy costs about a step for so many numbers, in compiled code and in Python, and a call to Python so many steps.
_COPIED_PER_STEP, _COPIED_PER_PLAIN_STEP, _STEPS_PER_CALL = 32, 8, 32


class States(NamedTuple):
    """For each walker and kind, the link to the hook that attempts it.

    The best state is copied only when its walker is about to leave it, and at most once in `hold` steps. Until then
    that walker takes no uphill move. Copies so cost a bounded share of the time, however large the state.
    """

    hooks: NDArray[np.void]
    ledger: Any
    hold: int
    near_target: float


@inline
def attempt_states(states: States, walkers: NDArray[np.void], listener: int) -> None:
    ledger = states.ledger
    for w in range(len(walkers)):
        walker = walkers[w]
        if ledger["alarm"]:
            notify(listener, CHECK_IN, 0)
        if ledger["unsaved"] == w and walker["limit"] > walker["cost"]:
            if ledger["evaluations"] < ledger["next_copy"] and not walker["forced"]:
                walker["limit"] = walker["cost"]
            else:
                notify(listener, KEEP, w)
                ledger["next_copy"] = ledger["evaluations"] + states.hold
        cost = follow(states.hooks[w, walker["kind"]], walker["cost"], walker["limit"])
        ledger["evaluations"] += 1
        walker["taken"] = cost <= walker["limit"] or walker["cost"] == math.inf
        if walker["taken"]:
            if cost < ledger["bar"] or walker["cost"] == math.inf or cost <= states.near_target:
                cost = notify(listener, REVIEW, w)
            if cost < ledger["best"]:
                ledger["best"], ledger["unsaved"] = cost, w
        elif cost != cost:
            notify(listener, NAN, w)
        walker["candidate"] = cost


class StateWalkers(Keeper):
    def __init__(self, job: Job, walkers: NDArray[np.void], generator: np.random.Generator) -> None:
        super().__init__(job)
        self._walkers, self._generator, self._extra = walkers, generator, job.extra()
        self._standings: list[Standing] = []
        self._kept: Any = None
        self.ledger["unsaved"] = -1
        self.kinds = list(range(len(job.problem.own_moves)))
        hold = job.size // _COPIED_PER_STEP + _STEPS_PER_CALL if job.compiled else job.size // _COPIED_PER_PLAIN_STEP
        near = job.target if job.budget.target is None else job.target + _NEAR * (abs(job.target) + job.cost_scale)
        self.places = States(new_links(len(walkers), len(self.kinds)), self.ledger, hold, near)

    def place(self, states: Sequence[Any]) -> None:
        if self.ledger["unsaved"] >= 0:
            self._hear(KEEP, self.ledger["unsaved"])
        self._standings = []
        for w, state in enumerate(states):
            abandon_if_stopping()
            own = copied(state, self.problem.data)
            self._standings.append(Standing(self.job, own, self._extra, self._generator, self.places.hooks[w]))
            self._walkers["cost"][w] = cost = self._hear(REVIEW, w)
            self.ledger["evaluations"] += 1
            if cost < self.best:
                self.ledger["best"], self.ledger["unsaved"] = cost, w

    def solution(self) -> Any:
        unsaved = self.ledger["unsaved"]
        return copied(self._kept if unsaved < 0 else self._standings[unsaved].state, self.problem.data)

    def _hear(self, event: int, index: int) -> float:
        state = self._standings[index].state
        if event == KEEP:
            self._kept, self.ledger["unsaved"] = copied(state, self.problem.data), -1
            return 0.0
        if event == NAN:
            move = self.problem.own_moves[self._walkers["kind"][index]]
            role = f"the change of move {move.name!r}" if isinstance(move, Move) else f"cost after {name_of(move)}"
            raise InputError(f"{role} is NaN from {shown(state)}. To forbid a move, return infinity")
        cost = self.problem.sign * self.problem.value_of(state)
        if cost < self.ledger["bar"]:
            self._archive(state, cost)
        return cost
