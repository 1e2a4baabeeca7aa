"""Methods that have settings. Pass one as `method`, in place of its name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from lehr.base.errors import InputError
from lehr.base.options import finite_number, flag, one_of, positive_number, share, whole_number
from lehr.numerics.acceptance import RULES

MAX_TENURE = 2000
MAX_POPULATION = 1_000_000
MAX_TOURNAMENT = 1000
MAX_ISLANDS = 4096
USUAL_MIGRATION = 50
SELECTIONS = ("tournament", "rank", "proportional", "boltzmann")
TOUR_MOVES = ("swap", "cycle", "reverse")
CROSSOVERS = ("one-point", "two-point", "uniform", "order", "blend")


@dataclass(frozen=True, kw_only=True)
class Anneal:
    """Simulated annealing.

    Args:
        rule: "metropolis" takes a move with probability min(1, exp(−Δ/T)), "heat-bath" with 1 / (1 + exp(Δ/T)).
        moves: For a `Tsp`, any of "swap", "cycle" and "reverse". By default, all that suit the problem.
    """

    name: ClassVar[str] = "anneal"
    rule: str = "metropolis"
    moves: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        one_of("rule", self.rule, RULES)
        object.__setattr__(self, "moves", _checked_moves(self.moves))


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Random moves, taken when they make nothing worse.

    Args:
        moves: As for `Anneal`.
    """

    name: ClassVar[str] = "descent"
    moves: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "moves", _checked_moves(self.moves))


def _checked_moves(moves: object) -> tuple[str, ...] | None:
    if moves is None:
        return None
    listed = moves if isinstance(moves, list | tuple) and moves else [moves]
    return tuple(dict.fromkeys(one_of("each of moves", move, TOUR_MOVES) for move in listed))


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


@dataclass(frozen=True, kw_only=True)
class Genetic:
    """A generational genetic algorithm.

    Args:
        population: Chromosomes on each island.
        elite: How many of the best are copied unchanged into the next generation.
        selection: How parents are drawn. "tournament" takes the best of a few; "rank" takes any of the top `breeders`;
            "proportional" goes by fitness; "boltzmann" goes by exp(fitness / T).
        tournament: The size of a tournament.
        breeders: The share of the population from which "rank" draws.
        temperature: T for "boltzmann". By default it follows `solve`'s schedule, or else the population's spread.
        crossover: "one-point", "two-point" or "uniform"; "order" for permutations; "blend" for reals. By default
            "order" or "blend" where they fit, and otherwise "uniform".
        crossover_rate: The share of children with two parents. The rest are replicas of one.
        mutation_rate: The chance that a gene mutates. By default, one gene in a child does on average.
        inversion_rate: The chance that a stretch of a child is reversed.
        insertion_rate: Where lengths vary, the chance that a child gains a gene, and also that it loses one.
        adapt: Whether chromosomes carry their own mutation and crossover rates, which evolve with them.
        cache: Whether to remember costs rather than ask again. By default, only for costs that are not compiled.
        schema: A pattern such as "11**0", or a list with `None` for any value, whose share is recorded.
        islands: Populations in a ring. By default one, or under a time limit one for each thread.
        migration: Generations between migrations. By default 50, or a second's worth on an executor with `seconds`.
        migrants: How many of an island's best are copied to the next.
    """

    name: ClassVar[str] = "genetic"
    population: int = 100
    elite: int = 1
    selection: str = "tournament"
    tournament: int = 3
    breeders: float = 0.5
    temperature: float | None = None
    crossover: str | None = None
    crossover_rate: float = 0.8
    mutation_rate: float | None = None
    inversion_rate: float = 0.0
    insertion_rate: float = 0.1
    adapt: bool = False
    cache: bool | None = None
    schema: str | Sequence[float | None] | None = None
    islands: int | None = None
    migration: int | None = None
    migrants: int = 1

    def __post_init__(self) -> None:
        def settle(name: str, check: Callable[..., object], *limits: object) -> None:
            value = getattr(self, name)
            if value is not None or getattr(Genetic, name) is not None:
                object.__setattr__(self, name, check(name, value, *limits))

        settle("population", whole_number, 2, MAX_POPULATION)
        settle("elite", whole_number, 0, self.population - 1)
        settle("selection", one_of, SELECTIONS)
        settle("tournament", whole_number, 1, MAX_TOURNAMENT)
        settle("temperature", positive_number)
        settle("crossover", one_of, CROSSOVERS)
        for rate in "breeders", "crossover_rate", "mutation_rate", "inversion_rate", "insertion_rate":
            settle(rate, share)
        settle("adapt", flag)
        settle("cache", flag)
        settle("islands", whole_number, 1, MAX_ISLANDS)
        settle("migration", whole_number, 1)
        settle("migrants", whole_number, 0, self.population - 1)
        if self.temperature is not None and self.selection != "boltzmann":
            raise InputError(f"temperature goes with selection='boltzmann', not with {self.selection!r}")


Method = Anneal | Descent | Genetic | MeanField | Tabu
