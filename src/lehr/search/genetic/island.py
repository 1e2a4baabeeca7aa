"""One population, as a task whose steps are generations."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.base.errors import InputError
from lehr.base.options import finite_number
from lehr.numerics.random import stream
from lehr.search.genetic.cache import new_cache
from lehr.search.genetic.crossover import new_crossover
from lehr.search.genetic.generation import CLOCK, LOG, Population, Reshaping, evolve
from lehr.search.genetic.selection import new_selection
from lehr.search.job import Job
from lehr.search.keeper import new_record
from lehr.search.moves import FLIP, Moves
from lehr.search.scoring import Scorer
from lehr.search.spaces import Bits

MAX_LOGGED = 2048


class Island:
    """A population whose next generation is bred, and awaits its scores.

    Attributes:
        temperatures: The ladder that Boltzmann selection goes down in the present stage.
    """

    def __init__(self, job: Job, settings: Genetic, index: int, count: int) -> None:
        space, size = job.problem.space, settings.population
        self.job, self.size, generator = job, size, stream(job.seed, 1, index)
        self.scorer = Scorer(job, 2 * size)
        self._moves = moves = Moves(self.scorer, generator)
        # Islands share out the starts if there are more than one of them can hold.
        starts = job.starts[index % max(math.ceil(len(job.starts) / size), 1) * size :][:size]
        self.scorer.write(starts)
        self.scorer.write(space.random(generator, size - len(starts)), len(starts))
        self._clock = new_record(CLOCK)
        self._clock["pending"], self._clock["stride"] = size, 1
        mutation = min(1 / job.size, 0.5) if settings.mutation_rate is None else settings.mutation_rate
        flips = isinstance(space, Bits) and not job.problem.chose_moves
        self._population = Population(
            *(self.scorer.sheet, self._clock, np.tile([mutation, settings.crossover_rate], (2 * size, 1))),
            new_selection(settings, maximize=job.problem.maximize),
            new_crossover(settings.crossover, space, moves.rules.rng_state),
            *(moves.rules, np.array([FLIP] if flips else moves.kinds), settings.adapt),
            *(np.zeros(MAX_LOGGED if index == 0 else 2, LOG), *_fixed_sites(settings.schema, space.size)),
        )
        cached = not job.compiled if settings.cache is None else settings.cache
        self._cache = new_cache(self.scorer.sheet, count) if cached else None
        reshapes = settings.inversion_rate or space.varies
        rates = settings.inversion_rate, settings.insertion_rate
        self._reshaping = Reshaping(*rates, space.low, space.high) if reshapes else None
        self.temperatures = np.full(1, settings.temperature or math.nan)

    @property
    def step_seconds(self) -> float:
        return self.job.evaluation_seconds * self.size

    @property
    def scored(self) -> int:
        return int(self._clock["scored"])

    @property
    def parents(self) -> range:
        """The rows of the latest generation to be scored."""
        return range((first := (self.scored + 1) % 2 * self.size), first + self.size * (self.scored > 0))

    @property
    def pending(self) -> NDArray[np.int64]:
        return self.scorer.sheet.rows[: self._clock["pending"]]

    @property
    def log(self) -> NDArray[np.void]:
        log = self._population.log[: self._clock["logged"]].copy()
        if not len(self._population.sites):
            log["share"] = math.nan
        return log

    def nudge(self) -> None:
        self.scorer.nudge()

    def advance(self, first: int, last: int, total: int) -> bool:
        clock, log = self._clock, self._population.log
        while True:
            if clock["logged"] == len(log):
                log[: len(log) // 2] = log[::2].copy()
                clock["logged"], clock["stride"] = len(log) // 2, 2 * clock["stride"]
            end = min(last, first + int(len(log) * clock["stride"] - clock["scored"]))
            self.scorer.run(
                evolve, self._population, self._cache, self._reshaping, self.temperatures, first, end, total
            )
            if (first := end) == last or self.scorer.at_target:
                return self.scorer.at_target

    def best_parents(self, count: int) -> list[tuple[NDArray[Any], NDArray[np.float64]]]:
        """Their genes and their rates."""
        parents = self.parents
        rows = parents.start + self.scorer.sheet.costs[parents.start : parents.stop].argsort(kind="stable")[:count]
        return [(self.scorer.state(row), self._population.rates[row].copy()) for row in rows]

    def welcome(self, migrants: Sequence[tuple[NDArray[Any], NDArray[np.float64]]]) -> None:
        """Let migrants take the places of the last children, and be scored with the others."""
        last = self.scored % 2 * self.size + self.size
        rows = np.arange(last - min(len(migrants), self.size - self._population.selection.elite), last)
        pending = self.pending
        if self._cache is not None and len(rows):
            # The children that leave were to fill slots of the cache, and have no twins among those that stay.
            owned = self._cache.slots[rows][self._cache.sources[self._cache.slots[rows]] - 1 == rows]
            self._cache.keys[owned], self._cache.sources[owned], self._cache.twins[rows] = 0, 0, -1
        pending = np.union1d(pending, rows)
        self.scorer.sheet.rows[: len(pending)], self._clock["pending"] = pending, len(pending)
        for row, (state, rates) in zip(rows.tolist(), migrants, strict=False):
            self.scorer.write([state], row)
            self._population.rates[row] = rates


class Migratory(Protocol):
    def best_parents(self, count: int) -> Any: ...

    def welcome(self, migrants: Any) -> None: ...


def migrate(ring: Sequence[Migratory], count: int) -> None:
    """Copy each island's best to the next."""
    if len(ring) > 1:
        leaving = [island.best_parents(count) for island in ring]
        for k, island in enumerate(ring):
            island.welcome(leaving[k - 1])


def _fixed_sites(schema: Any, size: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    if isinstance(schema, str):
        if stray := set(schema) - set("0123456789*"):
            raise InputError(f"a schema is made of digits and *, but has {min(stray)!r}; use a list for other values")
        schema = [None if sign == "*" else int(sign) for sign in schema]
    if schema is not None and (not isinstance(schema, Sequence | np.ndarray) or len(schema) != size):
        raise InputError(f"schema must have one entry for each of the {size} genes, not {schema!r:.80}")
    given = enumerate([] if schema is None else schema)
    fixed = {site: finite_number("an entry of schema", value) for site, value in given if value is not None}
    return np.array(list(fixed), np.int64), np.array(list(fixed.values()), np.float64)
