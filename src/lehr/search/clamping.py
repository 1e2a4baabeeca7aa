"""Holding variables fixed, by searching a smaller problem whose cost fills them in."""

import functools
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import finite_number, whole_number
from lehr.jit.hooks import Function, maker
from lehr.run.stages import Outcome, Search, Stage, Status
from lehr.search.problem import Problem
from lehr.search.spaces import Permutation


class Clamp:
    """The problem in the free variables, and the way between its states and the user's."""

    def __init__(self, problem: Problem, clamp: Any) -> None:
        if not problem.has_space or problem.own_moves or problem.space.varies:
            raise InputError("clamp needs a built-in space of fixed length, with its built-in moves")
        if not isinstance(clamp, Mapping):
            raise InputError(f"clamp must map positions to values, not {clamp!r:.80}")
        space = problem.space
        self._held = np.array([whole_number("a position in clamp", key, 0, space.size - 1) for key in clamp], int)
        given = {key: int(value) if isinstance(value, bool | np.bool_) else value for key, value in clamp.items()}
        values = np.array([finite_number(f"clamp[{key}]", value) for key, value in given.items()], float)
        space.check_values("clamp", self._held, values)
        self._whole = np.zeros(space.size, space.dtype)
        self._whole[self._held] = values
        self._free = np.delete(np.arange(space.size), self._held)
        # A permutation of the free positions ranks the numbers that are left.
        self._left = np.delete(np.arange(space.size), values.astype(int)) if isinstance(space, Permutation) else None
        cost = _compiled(problem.cost) if problem.compiled else _filling(problem.cost, _filled_in)
        data = self._whole, self._free, self._left, problem.extra
        self.outer = problem
        self.inner = _Inner(cost, space.without(self._held), data, problem.maximize, problem.named_moves or None)
        self.inner.batch, self.inner.clamp = problem.batch, self

    def expand(self, genes: NDArray[Any]) -> NDArray[Any]:
        return _filled_in(genes, self._whole, self._free, self._left)

    def contract(self, state: NDArray[Any]) -> NDArray[Any]:
        free: NDArray[Any] = state[self._free]
        return free if self._left is None else free.argsort().argsort()


class _Inner(Problem):
    """Its messages show the user's states and speak of the user's function."""

    clamp: Clamp

    def value_of(self, state: Any) -> float:
        return self.clamp.outer.value_of(self.clamp.expand(state))

    def number(self, returned: Any, state: Any, role: str = "cost") -> float:
        return self.clamp.outer.number(returned, self.clamp.expand(state), role)


class Clamped:
    """A `Search` of the inner problem, as one of the user's."""

    tolerance = 0.0

    def __init__(self, clamp: Clamp, search: Search) -> None:
        self.problem, self._clamp, self._search = clamp.outer, clamp, search

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        return self._search.next_stage(seconds_left)

    def status(self) -> Status:
        return self._search.status()

    def solution(self) -> NDArray[Any]:
        return self._clamp.expand(self._search.solution())

    def finish(self) -> Outcome:
        outcome, expand = self._search.finish(), self._clamp.expand
        return outcome._replace(solution=expand(outcome.solution), top=[expand(state) for state in outcome.top])


def _filled_in(genes: NDArray[Any], whole: NDArray[Any], free: NDArray[Any], left: Any) -> NDArray[Any]:
    x = np.tile(whole, (*genes.shape[:-1], 1))
    x[..., free] = genes if left is None else left[genes]
    return x


def _filled_in_by_loop(genes: NDArray[Any], whole: NDArray[Any], free: NDArray[Any], left: Any) -> NDArray[Any]:
    x = whole.copy()
    for k in range(len(free)):
        x[free[k]] = genes[k] if left is None else left[genes[k]]
    return x


@maker
def _filling(cost: Function, filled_in: Function) -> Function:
    def clamped_cost(genes: NDArray[Any], data: Any) -> Any:
        return cost(filled_in(genes, data[0], data[1], data[2]), *data[3])

    return clamped_cost


@maker
@functools.cache
def _compiled(cost: Function) -> Function:
    return numba.njit(_filling(cost, numba.njit(_filled_in_by_loop)))  # type: ignore[no-any-return]
