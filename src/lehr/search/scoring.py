"""Scoring rows of genes. This is where compiled, plain and batch cost functions become one thing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.hooks import Adapter, Function, Hook, follow, maker, part
from lehr.jit.scalars import copy_range
from lehr.jit.vectors import CACHE_LINE, aligned_zeros
from lehr.run.calls import present_call
from lehr.search.hosting import hosted_values, worth_hosting
from lehr.search.job import Job
from lehr.search.keeper import CHECK_IN, NAN, REVIEW, Keeper, notify
from lehr.search.problem import Problem

_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.int64})


class Sheet(NamedTuple):
    """Candidates and their costs.

    Attributes:
        genes: A candidate in each row, which is padded with zeros to whole cache lines.
        rows: Those to be scored.
        best: The genes of the best candidate so far.
        hook: The link to the hook that fills in `costs` for a range of `rows`, and returns how far it got.
    """

    genes: NDArray[Any]
    lengths: NDArray[np.int64]
    costs: NDArray[np.float64]
    rows: NDArray[np.int64]
    best: NDArray[Any]
    ledger: Any
    sign: float
    hook: Any


@inline
def score(sheet: Sheet, count: int, listener: int) -> None:
    """Find the costs of the first `count` of the rows, signed so that less is better and infinite if forbidden."""
    ledger, done = sheet.ledger, 0
    while done < count:
        if ledger["alarm"]:
            notify(listener, CHECK_IN, 0)
        last = np.int64(follow(sheet.hook, done, count))
        ledger["evaluations"] += last - done
        while done < last:
            row = sheet.rows[done]
            cost = sheet.costs[row] * sheet.sign
            sheet.costs[row] = cost = math.inf if cost == -math.inf else cost
            if cost < ledger["best"]:
                ledger["best"], ledger["best_length"] = cost, sheet.lengths[row]
                copy_range(sheet.genes[row], sheet.best, 0, sheet.lengths[row])
            if not cost >= ledger["bar"]:
                notify(listener, REVIEW if cost == cost else NAN, row)
            done += 1


@kernel
def _score(sheet: Sheet, count: int, listener: int) -> None:
    score(sheet, count, listener)


class Scorer(Keeper):
    """A task's sheet of `capacity` rows, and its record of the best."""

    def __init__(self, job: Job, capacity: int) -> None:
        super().__init__(job)
        problem, space = job.problem, job.problem.space
        per_line = CACHE_LINE // np.dtype(space.storage).itemsize
        genes = aligned_zeros((capacity, -(-max(space.size, 1) // per_line) * per_line), space.storage)
        lengths, costs, rows = np.full(capacity, space.size), aligned_zeros((capacity,), float), np.arange(capacity)
        self.extra = job.extra()
        # The user's function gets a copy, so it may keep it or change it.
        bundle = genes, lengths, costs, rows, aligned_zeros((space.size,), space.dtype), self.alarm, self.extra
        adapter: Adapter = _together if problem.batch else _one_by_one
        parts: tuple[Any, ...]
        parts = (problem.cost, filled, _as_it_is) if job.compiled else (problem.cost, fresh, _checking(problem))
        if job.budget.portable and capacity > 1 and not (job.compiled or problem.batch):
            adapter, parts = _hosted, (job, *parts)
        self._hook = Hook(adapter, parts, bundle, int, compiled=job.compiled)
        self.sheet = Sheet(
            *(genes, lengths, costs, rows, np.zeros(space.size, space.storage), self.ledger),
            *(problem.sign, self._hook.link),
        )

    def state(self, row: int) -> NDArray[Any]:
        return self.sheet.genes[row, : self.sheet.lengths[row]].astype(self.problem.space.dtype)

    def solution(self) -> NDArray[Any]:
        return self.sheet.best[: self.ledger["best_length"]].astype(self.problem.space.dtype)

    def write(self, states: Sequence[NDArray[Any]] | NDArray[Any], first: int = 0) -> None:
        if isinstance(states, np.ndarray):
            self.sheet.genes[first : first + len(states), : states.shape[1]] = states
            return
        for row, state in enumerate(states, first):
            self.sheet.genes[row, : len(state)], self.sheet.genes[row, len(state) :] = state, 0
            self.sheet.lengths[row] = len(state)

    def rate(self, states: NDArray[Any]) -> NDArray[np.float64]:
        """The signed costs of any number of states of one length, for methods that are written in NumPy."""
        sheet, costs = self.sheet, np.zeros(len(states))
        for first in range(0, len(states), len(sheet.rows)):
            count = min(len(states) - first, len(sheet.rows))
            self.write(states[first : first + count])
            self.run(_score, sheet, count)
            costs[first : first + count] = sheet.costs[:count]
        return costs

    def score_all(self) -> NDArray[np.float64]:
        self.run(_score, self.sheet, len(self.sheet.rows))
        return self.sheet.costs

    def _hear(self, event: int, index: int) -> float:
        if event == NAN:
            self.problem.number(math.nan, self.state(index))
        self._archive(self.state(index), float(self.sheet.costs[index]))
        return 0.0


@part
def filled(scratch: NDArray[Any], genes: NDArray[Any], row: int, length: int) -> NDArray[Any]:
    for k in range(length):
        scratch[k] = genes[row, k]
    return scratch[:length]


def fresh(scratch: NDArray[Any], genes: NDArray[Any], row: int, length: int) -> NDArray[Any]:
    return genes[row, :length].astype(scratch.dtype)


@part
def _as_it_is(returned: float, x: NDArray[Any]) -> float:
    return returned


@maker
def _checking(problem: Problem) -> Function:
    return lambda returned, x: returned if type(returned) in _PLAIN_NUMBERS else problem.number(returned, x)


def _one_by_one(cost: Function, state_of: Function, number: Function) -> Function:
    def score_rows(bundle: Any, first: int, last: int) -> float:
        genes, lengths, costs, rows, scratch, alarm, extra = bundle
        for k in range(first, last):
            row = rows[k]
            x = state_of(scratch, genes, row, lengths[row])
            costs[row] = number(cost(x, *extra), x)
            if alarm[0]:
                return k + 1
        return last

    return score_rows


def _hosted(job: Job, *parts: Function) -> Function:
    """Like `_one_by_one`, with the help of the call's executor and checkpoint."""
    here = _one_by_one(*parts)

    def score_rows(bundle: Any, first: int, last: int) -> Any:
        genes, lengths, costs, rows, scratch, *_ = bundle
        if (call := present_call()) and (count := worth_hosting(call, job, last - first)):
            states = [fresh(scratch, genes, row, lengths[row]) for row in rows[first : first + count]]
            found = hosted_values(call, job, states)
            costs[rows[first : first + len(found)]] = found
            return first + len(found)
        return here(bundle, first, last)

    return score_rows


def _together(cost: Function, *_: Function) -> Function:
    def score_rows(bundle: Any, first: int, last: int) -> float:
        genes, _, costs, rows, scratch, _, extra = bundle
        states = genes[rows[first:last], : len(scratch)].astype(scratch.dtype, copy=False)
        costs[rows[first:last]] = Problem.numbers(cost(states, *extra), last - first)
        return last

    return score_rows
