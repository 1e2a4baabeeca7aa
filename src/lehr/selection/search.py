"""One search for a subset, as a `Problem` for the genetic algorithm."""

import heapq
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.run.budget import now
from lehr.run.interrupt import stoppable
from lehr.search.problem import Problem
from lehr.search.spaces import Bits
from lehr.selection.dataset import Dataset, Floats, Masks
from lehr.selection.models import Judge
from lehr.solving import solve

_MOST_REMEMBERED = 2**19
_SUBSETS_PER_ISLAND, _MOST_ISLANDS = 4000, 8
# Among more features than this a subset is a small part of them, so flipping bits at random would only ever add.
_DENSE = 64
_LARGEST_START = 256


class Terms(NamedTuple):
    """What a subset must be, and what it pays.

    Attributes:
        free: The features that a chromosome has a bit for: those that vary and are not required.
        room: How many of them it may have.
    """

    required: Masks
    free: NDArray[np.intp]
    room: int
    penalties: Floats


@dataclass(eq=False)
class Record:
    """What a checkpoint holds of a search, besides its remembered scores.

    Attributes:
        fitness, score: Those of `support`, the best so far, with and without its penalties.
        evaluations: How many distinct subsets were scored.
        trace: That count and the best fitness, at each gain.
        runs: How many are over.
        openings: The starts and the seed of each run that has begun.
    """

    generator: np.random.Generator
    support: Masks
    fitness: float = -math.inf
    score: float = -math.inf
    evaluations: int = 0
    cut_short: bool = False
    trace: list[tuple[int, float]] = field(default_factory=list)
    runs: int = 0
    openings: list[tuple[Masks, int]] = field(default_factory=list)


class Remembered(NamedTuple):
    """Chromosomes as rows of packed bits, and the fitness of each."""

    genes: NDArray[np.uint8]
    fitness: Floats


class Search:
    """Rates chromosomes, and keeps the best of them in its `record` whenever it is stopped.

    Args:
        unbroken: A context that Ctrl-C waits for, as what is half written to the record must not be saved.
    """

    def __init__(
        self,
        data: Dataset,
        judge: Judge,
        terms: Terms,
        strengths: Floats,
        record: Record,
        unbroken: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._data, self._judge, self._terms, self.record, self._unbroken = data, judge, terms, record, unbroken
        self._strongest_first = (-strengths[terms.free]).argsort(kind="stable")
        self._ranks = self._strongest_first.argsort()
        self._sparse = terms.room < len(terms.free) or len(terms.free) > _DENSE
        # The islands' caches know nothing of each other, of the starts or of an earlier run.
        self._known: dict[bytes, float] = {}

    def remembered(self) -> Remembered:
        return Remembered(self._packed(list(self._known)), np.fromiter(self._known.values(), float))

    def recall(self, remembered: Remembered) -> None:
        self._known = dict(zip(_keys(remembered.genes), remembered.fitness.tolist(), strict=True))

    def run(self, share: float, generations: int | None, population: int | None, seconds: float | None) -> None:
        """Spend a share of the usual work or of the generations, or else the seconds. Ctrl-C is raised.

        A run that was broken off is played again, which is quick as far as its scores are remembered.
        """
        record = self.record
        size, deadline = len(self._terms.free), now() + (math.inf if seconds is None else seconds)
        affordable = self._judge.affordable(max(size, 1))
        subsets, chosen = share * affordable, generations is not None or population is not None
        islands = 1 if chosen else int(np.clip(subsets // _SUBSETS_PER_ISLAND, 1, _MOST_ISLANDS))
        population = population or int(np.clip(math.sqrt(2 * subsets), 20, 100))
        if len(record.openings) == record.runs:
            with self._unbroken():
                record.openings.append((self._starts(population * islands), int(record.generator.integers(2**48))))
            starts, seed = record.openings[-1]
        else:
            starts, seed = record.openings[-1]
            # The clock would take it down another path, so it goes on from the best that it met.
            starts = starts if seconds is None else np.vstack([self._fittest(len(starts)), starts])[: len(starts)]
        if record.fitness == -math.inf:
            self._fitness(starts[:1])
        with stoppable(lambda: now() > deadline):
            self._fitness(starts)
        if (left := deadline - now()) <= 0 or not self._terms.room:
            record.cut_short, record.runs = left <= 0, record.runs + 1
            return
        # The starts are known by now. `solve` would score them one by one, with no eye on the clock.
        plan: dict[str, Any] = {"method": "exact"}
        if chosen or size > math.log2(subsets):
            usual = None if seconds else subsets / islands / population
            steps = share * generations if generations else usual
            rate = min((0.8 if self._sparse else 1.5) / size, 0.5)
            method = Genetic(population=population, islands=islands, mutation_rate=rate, migration=25)
            plan = {"method": method, "start": starts, "steps": steps and math.ceil(steps)}
        move = self._trade if self._sparse and "start" in plan else None
        problem = Problem(self._fitness, Bits(size), maximize=True, move=move, batch=True)
        stop = solve(problem, seconds=seconds and left, seed=seed, **plan).stop
        if stop == "interrupted":
            raise KeyboardInterrupt
        record.cut_short, record.runs = stop == "time", record.runs + 1

    def _packed(self, keys: Sequence[bytes]) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(keys), np.uint8).reshape(-1, max(-(-len(self._terms.free) // 8), 1))

    def _fittest(self, count: int) -> Masks:
        packed = self._packed(heapq.nlargest(count, self._known, key=self._known.__getitem__))
        return np.unpackbits(packed, axis=1, count=len(self._terms.free)).astype(bool)

    def _starts(self, count: int) -> Masks:
        """The best so far, the features that are strongest alone, and random ones of which half lean towards those."""
        ranks, room, record = self._ranks, self._terms.room, self.record
        leading = np.unique(np.geomspace(1, max(min(room, _LARGEST_START), 1), 8).round()).clip(max=room)
        sizes = record.generator.integers(min(room, 1), min(room, _DENSE // (1 + self._sparse)) + 1, (count, 1))
        leanings = np.arange(count)[:, None] % 2 * 1.5 * np.log1p(ranks)
        draws = (leanings - record.generator.gumbel(size=leanings.shape)).argsort(axis=1).argsort(axis=1)
        best: Sequence[Masks] = [record.support[self._terms.free]] if record.trace else []
        return np.vstack([*best, ranks < leading[:, None], draws < sizes])[:count]

    def _trade(self, genes: NDArray[Any], rng: Any) -> None:
        """Drop a feature, add one, or both."""
        chosen, kind = genes.nonzero()[0], rng.random()
        if len(chosen) and (kind < 2 / 3 or len(chosen) >= self._terms.room):
            genes[chosen[int(rng.random() * len(chosen))]] = 0
        if kind > 1 / 3:
            genes[int(rng.random() * len(genes))] = 1

    def _fitness(self, genes: NDArray[Any]) -> Floats:
        genes = genes.astype(bool)
        packed = np.packbits(genes, axis=1) if genes.shape[1] else np.zeros((len(genes), 1), np.uint8)
        keys, known = _keys(packed), self._known
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        new = list({key: row for row, key in enumerate(keys) if key not in known}.values())
        for first in range(0, len(new), self._judge.batch):
            rows = new[first : first + self._judge.batch]
            self._rate([keys[row] for row in rows], genes[rows])
        return np.array([known[key] for key in keys])

    def _rate(self, keys: Sequence[bytes], genes: Masks) -> None:
        terms, fitness = self._terms, np.full(len(genes), -math.inf)
        masks = np.tile(terms.required, (len(genes), 1))
        masks[:, terms.free] = genes
        allowed = masks.any(axis=1) & (np.count_nonzero(genes, axis=1) <= terms.room)
        if len(masks := masks[allowed]):
            scores = self._judge.rate(masks.take(self._data.owners, axis=1)).mean(axis=1)
            fitness[allowed] = scores - np.einsum("ij,j->i", masks, terms.penalties)
        with self._unbroken():
            if len(masks):
                self._note(masks, scores, fitness[allowed])
            self._known.update(zip(keys, fitness.tolist(), strict=True))

    def _note(self, masks: Masks, scores: Floats, fitness: Floats) -> None:
        record, sizes = self.record, np.count_nonzero(masks, axis=1)
        if (value := float(fitness.max())) >= record.fitness:
            tied = np.flatnonzero(fitness == value)
            leader = max(tied[sizes[tied] == sizes[tied].min()], key=lambda k: self._merit(masks[k]))
            if (value, self._merit(masks[leader])) > (record.fitness, self._merit(record.support)):
                record.support, record.score, record.fitness = masks[leader].copy(), float(scores[leader]), value
                record.trace.append((record.evaluations + int(leader) + 1, value))
        record.evaluations += len(masks)

    def _merit(self, mask: Masks) -> tuple[int, bytes]:
        """Ties go to fewer features, and then to stronger ones. The order in which islands meet them is the clock's."""
        return -int(mask.sum()), mask[self._terms.free][self._strongest_first].tobytes()


def _keys(packed: NDArray[np.uint8]) -> list[bytes]:
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()  # type: ignore[no-any-return]
