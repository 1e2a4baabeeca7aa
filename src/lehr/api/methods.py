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
    """Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983).

    Args:
        rule: The acceptance rule. "metropolis" accepts a change in cost of Δ with probability min(1, exp(−Δ/T)), and
            "heat-bath" with 1 / (1 + exp(Δ/T)).
        moves: For a `Tsp` only, any of "swap" (two cities), "cycle" (three cities) and "reverse" (2-opt, which needs
            symmetric distances). By default, all that apply.
    """

    name: ClassVar[str] = "anneal"
    rule: str = "metropolis"
    moves: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        one_of("rule", self.rule, RULES)
        object.__setattr__(self, "moves", _checked_moves(self.moves))


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Local search, which accepts no move that makes the cost worse.

    Args:
        moves: For a `Tsp` only, any of "swap" (two cities), "cycle" (three cities) and "reverse" (2-opt, which needs
            symmetric distances). By default, all that apply.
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
    """Mean-field annealing, also called deterministic annealing: each spin is replaced by its mean.

    Args:
        momentum: The fraction of a mean's last update that is added to its next, from 0 to below 1. 0 gives the
            classic method.
    """

    name: ClassVar[str] = "mean-field"
    momentum: float = 0.9

    def __post_init__(self) -> None:
        if not 0 <= finite_number("momentum", self.momentum) < 1:
            raise InputError(f"momentum must be at least 0 and below 1, not {self.momentum!r}")


@dataclass(frozen=True, kw_only=True)
class Tabu:
    """Tabu search over single flips (Glover, 1986).

    Args:
        tenure: The number of steps for which a flip may not be undone, up to 2,000, plus a random few. By default it
            varies during the run, from about n / 100 + 7 to n / 20 + 10 for n variables.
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
        population: The number of chromosomes on each island, from 2 to 1,000,000.
        elite: How many of the best are copied unchanged into the next generation.
        selection: How parents are drawn. "tournament" takes the best of `tournament` random chromosomes; "rank" is
            truncation selection from the top `breeders`; "proportional" is roulette-wheel selection by fitness; and
            "boltzmann" draws in proportion to exp(fitness / T).
        tournament: The size of a tournament.
        breeders: The fraction of the population from which "rank" draws.
        temperature: T for "boltzmann". By default it follows `solve`'s schedule, or else is half the distance from the
            population's mean cost to its best.
        crossover: "one-point", "two-point" or "uniform"; "order" for permutations; "blend" for reals. By default
            "order" or "blend" where they apply, and otherwise "uniform".
        crossover_rate: The probability that a child has two parents. Otherwise it is a copy of one.
        mutation_rate: The probability that a gene mutates. By default 1 / the number of genes.
        inversion_rate: The probability that a segment of a child is reversed.
        insertion_rate: In a space of variable length, the probability that a child gains a gene, and also that it loses
            one.
        adapt: Whether the mutation and crossover rates are self-adaptive: each chromosome carries and evolves its own.
        cache: Whether to cache costs, so that repeated chromosomes are not evaluated again. By default, only for costs
            that are not compiled. Turn it off for a noisy cost.
        schema: A pattern such as `"11**0"`, or a list with `None` for any value. The fraction of the population that
            matches it is recorded in `Result.generations`.
        islands: The number of populations, which form a ring. By default 1, or with `seconds` one for each thread.
        migration: The generations between migrations. By default 50, or on an executor with `seconds`, as many as take
            at least a second.
        migrants: How many of an island's best are copied to the next island.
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
