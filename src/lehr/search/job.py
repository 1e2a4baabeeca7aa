"""Everything that a method for a user's problem is given."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.numerics.random import stream
from lehr.run.budget import Budget, now
from lehr.run.families import SolveOptions
from lehr.search.problem import Problem
from lehr.search.states import copied, is_alterable_when_compiled, private, shown, size_of

MAX_BYTES = 2**33
_DOUBLE_ROUNDING, SINGLE_ROUNDING = 1e-9, 1e-4
_DEFAULT_RUNS = 8
_TARGET_RUNS = 2


class Job:
    """One call's problem and options, and what was learnt in setting up.

    Args:
        starts: States to begin from, in place of those in `options`.
        confined: Whether the starts are merely feasible states, found because a random one was forbidden.

    Attributes:
        starts: The same states, the best first.
        first: The best start, or a random state. It is the answer if there is no time to find another.
        first_cost: Its cost, signed so that less is better.
        cost_scale: The largest finite cost seen in setting up.
        rounding: How far a sum of changes may stray from the cost by rounding alone, relative to that.
        evaluation_seconds: The latest measure of how long a move or a candidate takes.
        cost_seconds: That of one call of the cost, which costs that a checkpoint recalls do not shorten.
    """

    def __init__(self, problem: Problem, options: SolveOptions, starts: list[Any], *, confined: bool = False) -> None:
        self.problem, self.options, self.confined = problem, options, confined
        self.compiled = problem.compiled
        self.generator = self.stream()
        states = starts or problem.random_states(self.generator, 1)
        if not problem.has_space:
            _check_own_state(problem, states[0])
        began = now()
        costs = [problem.sign * problem.value_of(state) for state in states]
        self.evaluation_seconds = self.cost_seconds = max((now() - began) / len(states), 1e-6)
        order = sorted(range(len(states)), key=costs.__getitem__)
        self.starts = [states[k] for k in order[: len(starts)]]
        self.first, self.first_cost = states[order[0]], costs[order[0]]
        self.cost_scale = abs(self.first_cost) if self.first_cost < np.inf else 0.0
        self.rounding = SINGLE_ROUNDING if getattr(self.first, "dtype", None) == np.float32 else _DOUBLE_ROUNDING
        self.size = max(problem.size if problem.has_space else size_of(self.first), 1)

    @property
    def budget(self) -> Budget:
        return self.options.budget

    def stream(self, *key: int) -> np.random.Generator:
        return stream(self.options.seed, *key)

    @property
    def target(self) -> float:
        """The signed cost at which to stop."""
        return -np.inf if self.budget.target is None else self.problem.sign * self.budget.target

    @property
    def redraws(self) -> bool:
        """Whether a walk may restart from a random state. If not, it is scrambled by its own moves."""
        return not (self.confined or self.problem.chose_moves)

    @property
    def runs(self) -> int:
        """Without a time limit the number must not follow the threads, or a seed would not repeat."""
        if self.budget.runs or self.budget.seconds:
            return self.budget.runs or self.budget.threads
        return 1 if not self.compiled else _DEFAULT_RUNS if self.budget.target is None else _TARGET_RUNS

    @property
    def default_moves(self) -> int:
        """The length of a run with no budget: about a second in all, if a cost takes time in step with the size."""
        size = self.size
        if self.problem.incremental:
            return min(200_000 + 3000 * size, 20_000_000) if self.compiled else min(20_000 + 1000 * size, 1_000_000)
        if self.compiled:
            return min(20_000 + 1500 * size, max(20 * size, 200_000_000 // size))
        return min(5000 + 500 * size, max(20 * size, 100_000))

    def extra(self) -> tuple[Any, ...]:
        """The last arguments of the user's functions, for one task."""
        shared = self.budget.threads > 1 or self.budget.portable
        return private(self.problem.extra) if self.compiled and shared else self.problem.extra

    def initial_states(self, generator: np.random.Generator, runs: range) -> list[Any]:
        """Runs take the starts in turn."""
        if self.starts:
            return [self.starts[run % len(self.starts)] for run in runs]
        return self.problem.random_states(generator, len(runs))

    def check_memory(self, what: str, states: int, bytes_each: int) -> None:
        if (needed := states * (self.size * bytes_each + 256)) > MAX_BYTES:
            raise InputError(
                f"{what} would hold {states:,} states of {self.size:,} variables in {needed / 2**30:,.0f} GB, "
                f"and the limit is {MAX_BYTES // 2**30} GB"
            )


def _check_own_state(problem: Problem, state: Any) -> None:
    if problem.compiled and not is_alterable_when_compiled(state):
        raise InputError(
            f"compiled moves alter the state in place, so it must be an array or a tuple of arrays, not "
            f"{shown(state)}. Wrap it in np.array, or remove @njit to run the moves as plain Python"
        )
    if type(state) in (list, set, dict, np.ndarray):
        problem.value_of(trial := copied(state, problem.data))
        if shown(trial) != shown(state):
            raise InputError(f"cost must leave a state of your own as it is, but it altered {shown(state)}")


def checked_starts(problem: Problem, start: Any) -> list[Any]:
    """The states in `solve`'s `start`. A state of the user's own may be a list, so there can be only one of those."""
    if start is None:
        return []
    listed = problem.size and isinstance(start, list | tuple | np.ndarray) and np.iterable(start)
    if listed and (not len(start) or isinstance(start[0], Sized | Mapping)):
        return [problem.checked("start", state) for state in start]
    return [problem.checked("start", start)]
