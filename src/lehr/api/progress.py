"""What a callback is told while a run goes on."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Progress:
    """What a callback is told during a search or sampling, about 30 times a second.

    Attributes:
        solution: The best state so far, or when sampling the first chain's current state.
        value: Its value, as the search has updated it move by move, so a float may carry rounding error.
        temperature: The current temperature, or NaN if the method has none.
        evaluations: How many moves or candidates have been tried.
        seconds: The time since the call began, not counting compilation.
        fraction: How much of the budget is spent, from 0 to 1.
    """

    solution: Any
    value: float
    temperature: float
    evaluations: int
    seconds: float
    fraction: float
