"""One population, as a task whose steps are generations."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.base.errors import InputError
from lehr.base.options import finite_number
from lehr.search.genetic.cache import new_cache
from lehr.search.genetic.crossover import new_crossover
from lehr.search.genetic.generation import COUNTERS, LOG, GenerationState, RearrangementState, evolve
from lehr.search.genetic.selection import new_selection
from lehr.search.incumbent import CostTask, new_struct
from lehr.search.job import ProblemJob
from lehr.search.moves import FLIP, MoveSet
from lehr.search.scoring import CandidateScorer
from lehr.search.spaces import Bits

MAX_LOGGED = 2048


class GeneticIslandTask(CostTask[CandidateScorer]):
    """A population whose next generation is bred, and awaits its scores.

    Attributes:
        temperatures: The ladder that Boltzmann selection goes down in the present stage.
    """

    def __init__(self, job: ProblemJob, settings: Genetic, index: int, count: int) -> None:
        space, size = job.problem.space, settings.population
        self.size = self.step_evaluations = size
        generator = job.stream(1, index)
        self.scorer = CandidateScorer(job, 2 * size)
        self._moves = moves = MoveSet(self.scorer, generator)
        # Islands share out the starts if there are more than one of them can hold.
        starts = job.starts[index % max(math.ceil(len(job.starts) / size), 1) * size :][:size]
        self.scorer.write(starts)
        self.scorer.write(space.random(generator, size - len(starts)), len(starts))
        self._counters = new_struct(COUNTERS, pending=size, stride=1)
        mutation = min(1 / job.size, 0.5) if settings.mutation_rate is None else settings.mutation_rate
        flips = isinstance(space, Bits) and not job.problem.chose_moves
        sites, alleles = _fixed_sites(settings.schema, space.size)
        self.state = GenerationState(
            buffer=self.scorer.buffer,
            counters=self._counters,
            rates=np.tile([mutation, settings.crossover_rate], (2 * size, 1)),
            selection=new_selection(settings, maximize=job.problem.maximize),
            crossover=new_crossover(settings.crossover, space, moves.state.rng_state),
            moves=moves.state,
            kinds=np.array([FLIP] if flips else moves.kinds),
            adapt=settings.adapt,
            log=np.zeros(MAX_LOGGED if index == 0 else 2, LOG),
            sites=sites,
            alleles=alleles,
        )
        cached = not job.compiled if settings.cache is None else settings.cache
        self.cache = new_cache(self.scorer.buffer, count) if cached else None
        rearranges = settings.inversion_rate or space.varies
        rates = settings.inversion_rate, settings.insertion_rate
        self._rearrangement = RearrangementState(*rates, space.low, space.high) if rearranges else None
        self.temperatures = np.full(1, settings.temperature or math.nan)

    @property
    def scored(self) -> int:
        return int(self._counters["scored"])

    @property
    def parents(self) -> range:
        """The rows of the latest generation to be scored."""
        first = (self.scored + 1) % 2 * self.size
        return range(first, first + self.size if self.scored else first)

    @property
    def children(self) -> range:
        """The rows of the generation that is to be scored next, with its elite."""
        first = self.scored % 2 * self.size
        return range(first, first + self.size)

    @property
    def pending(self) -> NDArray[np.int64]:
        return self.scorer.buffer.rows[: self._counters["pending"]]

    @property
    def log(self) -> NDArray[np.void]:
        log = self.state.log[: self._counters["logged"]].copy()
        if not len(self.state.sites):
            log["share"] = math.nan
        return log

    def advance(self, first: int, last: int, total: int) -> bool:
        counters, log = self._counters, self.state.log
        while True:
            if counters["logged"] == len(log):
                log[: len(log) // 2] = log[::2].copy()
                counters["logged"], counters["stride"] = len(log) // 2, 2 * counters["stride"]
            end = min(last, first + int(len(log) * counters["stride"] - counters["scored"]))
            self.scorer.run(evolve, self.state, self.cache, self._rearrangement, self.temperatures, first, end, total)
            if (first := end) == last or self.scorer.at_target:
                return self.scorer.at_target

    def best_parents(self, count: int) -> list[tuple[NDArray[Any], NDArray[np.float64]]]:
        """Their genes and their rates."""
        parents = self.parents
        rows = parents.start + self.scorer.buffer.costs[parents.start : parents.stop].argsort(kind="stable")[:count]
        return [(self.scorer.state(row), self.state.rates[row].copy()) for row in rows]

    def receive_migrants(self, migrants: Sequence[tuple[NDArray[Any], NDArray[np.float64]]]) -> None:
        """Let migrants take the places of the last children, and be scored with the others."""
        last = self.children.stop
        rows = np.arange(last - min(len(migrants), self.size - self.state.selection.elite), last)
        pending = self.pending
        if self.cache is not None and len(rows):
            # The children that leave were to fill slots of the cache, and have no duplicates among those that stay.
            owned = self.cache.slots[rows][self.cache.sources[self.cache.slots[rows]] - 1 == rows]
            self.cache.keys[owned], self.cache.sources[owned], self.cache.duplicates[rows] = 0, 0, -1
        pending = np.union1d(pending, rows)
        self.scorer.buffer.rows[: len(pending)], self._counters["pending"] = pending, len(pending)
        for row, (state, rates) in zip(rows.tolist(), migrants, strict=False):
            self.scorer.write([state], row)
            self.state.rates[row] = rates


class MigratingIsland(Protocol):
    def best_parents(self, count: int) -> Any: ...

    def receive_migrants(self, migrants: Any) -> None: ...


def migrate(ring: Sequence[MigratingIsland], count: int) -> None:
    """Copy each island's best to the next."""
    if len(ring) > 1:
        leaving = [island.best_parents(count) for island in ring]
        for k, island in enumerate(ring):
            island.receive_migrants(leaving[k - 1])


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
