"""The genetic algorithm with EAX (Nagata and Kobayashi, 2013): locally optimal tours, bred until no child is better.

Each stage divides the population into groups, which breed for a few generations on their own cores.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.numerics.random import new_rng_state
from lehr.run.budget import MAX_STEPS, now
from lehr.run.stages import Stage
from lehr.tours.construction import greedy_tour
from lehr.tours.distances import Cities
from lehr.tours.eax import SLOTS, TourPopulation, breed, count_edges, new_eax_workspace
from lehr.tours.job import PendingTours, TourJob
from lehr.tours.lin_kernighan import KICK_SECONDS, LkTask

_NOISE, _FOUNDERS_DEPTH, _FOUNDING_STEPS = 0.5, 10, 32
_FOUNDING_SECONDS_PER_NODE, _BREEDING_SECONDS_PER_NODE = 2.5e-6, 5.5e-6
# Past this size, the time goes on rewriting tours and on missing the cache.
_LARGE = 25_000
_NODES_PER_GENERATION = 30
_SMALLEST_GROUP, _DEFAULT_GROUPS = 6, 8
# Blocks of cycles come in when fewer than this share of mothers are replaced.
_STAGNATION = 0.4
# In this last share of its time, a population that has not converged shrinks in step with what is left.
_SHRINKING_SHARE = 0.15


def member_seconds(size: int) -> tuple[float, float]:
    """Roughly what it takes to found one member of a population, and to breed it to the end."""
    growth = size * (1 + size / _LARGE / 4)
    return _FOUNDING_SECONDS_PER_NODE * growth + 1e-4, _BREEDING_SECONDS_PER_NODE * growth


class EaxSearch:
    """One population, from its founding to its end. The run's incumbent joins it late, so as not to take it over."""

    def __init__(self, job: TourJob, count: int, seconds: float | None, generations: int | None, share: float) -> None:
        self._job, self._seconds, self._share = job, seconds, share
        self._incumbent = job.incumbents[-1]
        self._deadline = now() + (math.inf if seconds is None else seconds)
        self._generations, self._counted = generations or MAX_STEPS, generations is not None
        # Without a time limit the threads must not change the result, even where a target cuts a stage short.
        self._most_tasks = job.budget.threads if job.budget.seconds else _DEFAULT_GROUPS
        self._generator, size = job.generator(), job.circuit.size
        shares = np.arange(2 * count + 3) / count
        self._population = TourPopulation(
            orders=np.zeros((count, size), np.int32),
            places=np.zeros((count, size), np.int32),
            lengths=np.full(count, np.inf),
            counts=np.zeros(SLOTS * size, np.int16),
            entropies=-shares * np.log(np.maximum(shares, 1e-300)),
        )
        self._members = np.arange(count)
        for member, order in enumerate(job.population):
            _admit(job, self._population, member, order)
        self._unfounded = self._members[len(job.population) :]
        self.resumed = bool(job.population)
        job.population = []
        self._founders: list[_FoundingTask] = []
        self._groups: list[_EaxTask] = []
        self._breeding: list[_EaxTask] = []
        self._elite, self._blocks = self._incumbent.order, False
        self.founded = 0

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job, size = self._job, self._job.circuit.size
        if len(self._unfounded) and not self._founders:
            parts = np.array_split(self._unfounded, min(self._most_tasks, len(self._unfounded)))
            self._founders = [_FoundingTask(job, self._population, part) for part in parts]
            founding, breeding = member_seconds(size)
            seconds = self._seconds and self._seconds * founding / (founding + breeding)
            return Stage(self._founders, MAX_STEPS, seconds, share=0)
        self.collect()
        if not self.founded:
            self._members = np.flatnonzero(self._population.lengths < np.inf)
            self.founded = max(len(self._members), 1)
            for member in self._members:
                count_edges(self._population.orders[member], self._population.counts, 1)
            job.evaluations += sum(founder.searches for founder in self._founders)
        elif not self._review():
            return None
        if len(self._members) < 2 or not self._generations or job.solved:
            return None
        if (seconds := self._deadline - now()) <= 0:
            job.timed_out = True
            return None
        if self._seconds:
            survivors = math.ceil(self.founded * seconds / (_SHRINKING_SHARE * self._seconds))
            self._keep_best(max(survivors, _SMALLEST_GROUP))
        return self._breeding_stage(None if seconds == math.inf else seconds)

    def _breeding_stage(self, seconds: float | None) -> Stage:
        job, size = self._job, self._job.circuit.size
        count = max(1, min(self._most_tasks, len(self._members) // _SMALLEST_GROUP))
        if count > 1 and not job.budget.seconds:
            count -= count % 2
        self._groups += [_EaxTask(job, self._population) for _ in range(count - len(self._groups))]
        self._breeding = self._groups[:count]
        generations = min(max(3, size // 2000), self._generations)
        expected = min(generations * _NODES_PER_GENERATION / size, 0.2)
        done = generations / self._generations if self._counted else expected
        self._generations -= generations
        parts = np.array_split(self._generator.permutation(self._members), count)
        for group, part in zip(self._breeding, parts, strict=True):
            mothers = self._generator.permuted(np.tile(part.astype(np.int32), (generations, 1)), axis=1)
            group.begin(np.column_stack([mothers.ravel(), np.roll(mothers, 1, axis=1).ravel()]), blocks=self._blocks)
        share = self._share * done
        self._share -= share
        return Stage(self._breeding, generations * len(parts[0]), seconds, share)

    def _review(self) -> bool:
        """Pool the groups' counts, and say whether breeding is worth going on with."""
        population, groups = self._population, self._breeding
        population.counts[:] = sum((group.counts - population.counts for group in groups[1:]), groups[0].counts)
        replaced = sum(group.replaced for group in groups)
        if self._blocks or replaced > _STAGNATION * sum(len(group.pairs) for group in groups):
            return replaced > 0
        self._blocks = True
        worst = self._members[population.lengths[self._members].argmax()]
        count_edges(population.orders[worst], population.counts, -1)
        _admit(self._job, population, worst, self._elite)
        count_edges(population.orders[worst], population.counts, 1)
        return True

    def _keep_best(self, count: int) -> None:
        ranked = self._members[np.argsort(self._population.lengths[self._members], kind="stable")]
        for member in ranked[count:]:
            count_edges(self._population.orders[member], self._population.counts, -1)
            self._population.lengths[member] = np.inf
        self._members = ranked[:count]

    def pending(self) -> PendingTours:
        lengths = self._population.lengths
        members = [self._population.orders[member] for member in np.argsort(lengths) if lengths[member] < np.inf]
        children = sum(group.children for group in self._breeding)
        return PendingTours(children, members[0] if members else None, members, len(self._members))

    def collect(self) -> None:
        lengths = self._population.lengths
        for group in self._breeding:
            self._job.evaluations += group.children
            group.children = 0
        measured = set()
        # Running totals may have lost their digits, so each that looks like a new best is measured again.
        while lengths[best := int(lengths.argmin())] < self._incumbent.length and best not in measured:
            lengths[best] = self._incumbent.offer(self._population.orders[best])
            measured.add(best)


def _admit(job: TourJob, population: TourPopulation, member: int, order: Cities) -> None:
    population.orders[member], population.places[member, order] = order, np.arange(len(order))
    population.lengths[member] = job.circuit.length(order)


class _FoundingTask:
    """A task that makes some members, each a greedy tour with noise, improved by short chains."""

    def __init__(self, job: TourJob, population: TourPopulation, members: NDArray[np.intp]) -> None:
        self._job, self._population = job, population
        self._waiting = [(int(member), job.generator()) for member in members]
        self._improver: LkTask | None = None
        self.step_seconds = min(member_seconds(job.circuit.size)[0], _FOUNDING_STEPS * KICK_SECONDS)
        self.searches = 0

    def advance(self, first: int, last: int, total: int) -> bool:
        job = self._job
        for _ in range(first, last):
            member, generator = self._waiting[-1]
            if not self._improver:
                order = greedy_tour(job.circuit, job.tree, _NOISE, generator)
                self._improver = LkTask(job.circuit, order, order, generator, depth=_FOUNDERS_DEPTH)
            if self._improver.advance(0, _FOUNDING_STEPS, MAX_STEPS):
                _admit(job, self._population, member, self._improver.order)
                self.searches += self._improver.searches
                self._improver = None
                self._waiting.pop()
                if not self._waiting:
                    return True
        return False


class _EaxTask:
    """A task that crosses pairs, a step for each, with its own copy of the counts of edges."""

    def __init__(self, job: TourJob, population: TourPopulation) -> None:
        self._job, self._shared, self.counts = job, population, np.zeros_like(population.counts)
        self._population, self._workspace = population._replace(counts=self.counts), new_eax_workspace(job.circuit.size)
        self._rng_state, self.pairs = new_rng_state(job.generator()), np.zeros((0, 2), np.int32)
        self._blocks, self._done, self.replaced, self.children = False, 0, 0, 0
        self.step_seconds = member_seconds(job.circuit.size)[1] / (20 + job.circuit.size / _NODES_PER_GENERATION)

    def begin(self, pairs: Cities, *, blocks: bool) -> None:
        self.counts[:] = self._shared.counts
        self.pairs, self._blocks, self._done, self.replaced = pairs, blocks, 0, 0

    def advance(self, first: int, last: int, total: int) -> bool:
        pairs = self.pairs[self._done : self._done + last - first]
        circuit = self._job.circuit
        children, replaced = breed(circuit, self._population, self._workspace, self._rng_state, pairs, self._blocks)
        self._done += len(pairs)
        self.children += children
        self.replaced += replaced
        return self._done == len(self.pairs)
