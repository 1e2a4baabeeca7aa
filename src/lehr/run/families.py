"""What `solve` and `sample` ask of a family of problems."""

from typing import Any, NamedTuple

from lehr.run.budget import Budget
from lehr.run.methods import Method
from lehr.run.result import Result
from lehr.run.schedules import Schedule


class Solvable:
    """The base of every problem.

    Attributes:
        family: The name of a module with `methods_for(problem)`, the names that are `SCHEDULED`, and
            `begin_search(problem, request)`.
    """

    family: str

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def parallel(self) -> bool:
        """Whether it is safe and useful to search on every core."""
        return True

    def allows(self, solution: Any) -> bool:
        """Whether a solution meets the problem's constraints."""
        return True

    def present(self, result: Result) -> Result:
        """The result as the user gets it."""
        return result


class Request(NamedTuple):
    """The options of one call, checked but for `start` and `clamp`, which only the family understands."""

    method: str
    settings: Method | None
    budget: Budget
    seed: int
    schedule: Schedule
    start: Any
    clamp: Any
    top: int


class Order(NamedTuple):
    """The options of one call of `sample`, checked but for `method`, `start` and `clamp`.

    A target names in `samplers` a module with `begin_sampler(target, order)` and `BYTES_PER_VARIABLE`.
    """

    method: Any
    draws: int
    chains: int
    warmup: int | None
    thin: int | None
    temperature: float
    start: Any
    clamp: Any
    seed: int
