"""Methods that have settings. Pass one as `method`, in place of its name."""

from dataclasses import dataclass
from typing import ClassVar

from lehr.run.acceptance import RULES
from lehr.run.errors import InputError
from lehr.run.options import finite_number, one_of, whole_number

MAX_TENURE = 2000


@dataclass(frozen=True, kw_only=True)
class Anneal:
    """Simulated annealing.

    Args:
        rule: "metropolis" takes a move with probability min(1, exp(−Δ/T)), "heat-bath" with 1 / (1 + exp(Δ/T)).
    """

    name: ClassVar[str] = "anneal"
    rule: str = "metropolis"

    def __post_init__(self) -> None:
        one_of("rule", self.rule, RULES)


@dataclass(frozen=True, kw_only=True)
class MeanField:
    """Deterministic annealing of each variable's mean.

    Args:
        momentum: The share of its last change that a mean keeps. 0 gives the classic method.
    """

    name: ClassVar[str] = "mean-field"
    momentum: float = 0.9

    def __post_init__(self) -> None:
        if not 0 <= finite_number("momentum", self.momentum) < 1:
            raise InputError(f"momentum must be at least 0 and below 1, not {self.momentum!r}")


@dataclass(frozen=True, kw_only=True)
class Tabu:
    """Tabu search.

    Args:
        tenure: For how many steps a move may not be undone, give or take a few. By default it varies during the run.
    """

    name: ClassVar[str] = "tabu"
    tenure: int | None = None

    def __post_init__(self) -> None:
        if self.tenure is not None:
            object.__setattr__(self, "tenure", whole_number("tenure", self.tenure, 0, MAX_TENURE))


Method = Anneal | MeanField | Tabu
