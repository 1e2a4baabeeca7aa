"""What a callback is told while a run goes on."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Progress:
    """What a callback is told after each round of a search or of sampling.

    Attributes:
        solution: The best state so far, or when sampling the first chain's current state.
        value: Its value, from the search's running total.
        temperature: The current temperature, or NaN if the method has none.
        evaluations: How many moves or candidates have been tried.
        seconds: The time since the call began, less compilation.
        fraction: How much of the budget is spent, from 0 to 1.
    """

    solution: Any
    value: float
    temperature: float
    evaluations: int
    seconds: float
    fraction: float
