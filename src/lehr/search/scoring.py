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
from lehr.search.incumbent import NAN, POLL, REVIEW, IncumbentRecord, notify
from lehr.search.job import ProblemJob
from lehr.search.problem import Problem
from lehr.search.slow_costs import slow_values

_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.int64})
_FEWEST_RECENT, _MOST_RECENT = 32, 1024


class CandidateState(NamedTuple):
    """The candidate buffer: candidates and their costs.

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
    record: Any
    sign: float
    hook: Any


@inline
def score(buffer: CandidateState, count: int, listener: int) -> None:
    """Find the costs of the first `count` of the rows, signed so that less is better and infinite if forbidden."""
    record, done = buffer.record, 0
    while done < count:
        if record["alarm"]:
            notify(listener, POLL, 0)
        last = np.int64(follow(buffer.hook, done, count))
        record["evaluations"] += last - done
        while done < last:
            row = buffer.rows[done]
            cost = buffer.costs[row] * buffer.sign
            buffer.costs[row] = cost = math.inf if cost == -math.inf else cost
            if cost < record["best"]:
                record["best"], record["best_length"] = cost, buffer.lengths[row]
                copy_range(buffer.genes[row], buffer.best, 0, buffer.lengths[row])
            if not cost >= record["top_threshold"]:
                notify(listener, REVIEW if cost == cost else NAN, row)
            done += 1


@kernel
def _score(buffer: CandidateState, count: int, listener: int) -> None:
    score(buffer, count, listener)


class CandidateScorer(IncumbentRecord):
    """A task's candidate buffer of `capacity` rows, and its record of the best."""

    def __init__(self, job: ProblemJob, capacity: int) -> None:
        super().__init__(job)
        problem, space = job.problem, job.problem.space
        per_line = CACHE_LINE // np.dtype(space.storage).itemsize
        genes = aligned_zeros((capacity, -(-max(space.size, 1) // per_line) * per_line), space.storage)
        lengths, costs, rows = np.full(capacity, space.size), aligned_zeros((capacity,), float), np.arange(capacity)
        self.extra = job.extra()
        # The user's function gets a copy, so it may keep it or change it.
        bundle = genes, lengths, costs, rows, aligned_zeros((space.size,), space.dtype), self.alarm, self.extra
        adapter: Adapter = _score_batch if problem.batch else _score_each
        parts: tuple[Any, ...]
        parts = (problem.cost, filled, _unchecked) if job.compiled else (problem.cost, fresh, _checking(problem))
        if job.budget.portable and (capacity > 1 or job.remembers_costs) and not (job.compiled or problem.batch):
            adapter, parts = _score_slow, (job, self.recent, *parts)
        self._hook = Hook(adapter, parts, bundle, int, compiled=job.compiled)
        best = np.zeros(space.size, space.storage)
        self.buffer = CandidateState(genes, lengths, costs, rows, best, self.record, problem.sign, self._hook.link)

    def state(self, row: int) -> NDArray[Any]:
        return self.buffer.genes[row, : self.buffer.lengths[row]].astype(self.problem.space.dtype)

    def states(self, rows: range) -> Any:
        """A view of these rows, or a list where lengths vary."""
        space = self.problem.space
        return [*map(self.state, rows)] if space.varies else self.buffer.genes[rows.start : rows.stop, : space.size]

    def solution(self) -> NDArray[Any]:
        return self.buffer.best[: self.record["best_length"]].astype(self.problem.space.dtype)

    def write(self, states: Sequence[NDArray[Any]] | NDArray[Any], first: int = 0) -> None:
        if isinstance(states, np.ndarray):
            self.buffer.genes[first : first + len(states), : states.shape[1]] = states
            return
        for row, state in enumerate(states, first):
            self.buffer.genes[row, : len(state)], self.buffer.genes[row, len(state) :] = state, 0
            self.buffer.lengths[row] = len(state)

    def score_states(self, states: NDArray[Any]) -> NDArray[np.float64]:
        """The signed costs of any number of states of one length, for methods that are written in NumPy."""
        buffer, costs = self.buffer, np.zeros(len(states))
        for first in range(0, len(states), len(buffer.rows)):
            count = min(len(states) - first, len(buffer.rows))
            self.write(states[first : first + count])
            self.run(_score, buffer, count)
            costs[first : first + count] = buffer.costs[:count]
        return costs

    def score_all(self) -> NDArray[np.float64]:
        self.run(_score, self.buffer, len(self.buffer.rows))
        return self.buffer.costs

    def _handle_event(self, event: int, index: int) -> float:
        if event == NAN:
            self.problem.number(math.nan, self.state(index))
        self._archive(self.state(index), float(self.buffer.costs[index]))
        return 0.0


@part
def filled(scratch: NDArray[Any], genes: NDArray[Any], row: int, length: int) -> NDArray[Any]:
    for k in range(length):
        scratch[k] = genes[row, k]
    return scratch[:length]


def fresh(scratch: NDArray[Any], genes: NDArray[Any], row: int, length: int) -> NDArray[Any]:
    return genes[row, :length].astype(scratch.dtype)


@part
def _unchecked(returned: float, x: NDArray[Any]) -> float:
    return returned


@maker
def _checking(problem: Problem) -> Function:
    return lambda returned, x: returned if type(returned) in _PLAIN_NUMBERS else problem.number(returned, x)


def _score_each(cost: Function, state_of: Function, number: Function) -> Function:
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


def _score_slow(job: ProblemJob, recent: list[tuple[Any, float]], *parts: Function) -> Function:
    """Like `_score_each`, with the help of the call's executor and checkpoint."""
    here = _score_each(*parts)

    def score_rows(bundle: Any, first: int, last: int) -> Any:
        genes, lengths, costs, rows, scratch, *_ = bundle

        def states_of(count: int) -> list[NDArray[Any]]:
            return [fresh(scratch, genes, row, lengths[row]) for row in rows[first : first + count]]

        call = present_call()
        if not call or not (found := slow_values(call, job, last - first, states_of, logged=len(rows) > 1)):
            return here(bundle, first, last)
        costs[rows[first : first + len(found)]] = [value for _, value in found]
        if call.checkpoint:
            recent.extend(found)
            del recent[: -max(min(len(rows) // 2, _MOST_RECENT), _FEWEST_RECENT)]
        return first + len(found)

    return score_rows


def _score_batch(cost: Function, *_: Function) -> Function:
    def score_rows(bundle: Any, first: int, last: int) -> float:
        genes, _, costs, rows, scratch, _, extra = bundle
        states = genes[rows[first:last], : len(scratch)].astype(scratch.dtype, copy=False)
        costs[rows[first:last]] = Problem.numbers(cost(states, *extra), last - first)
        return last

    return score_rows
