"""One search for a subset, as a `Problem` for the genetic algorithm."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.evolve.selection.dataset import Dataset, Floats, Masks
from lehr.evolve.selection.models import Judge
from lehr.run.budget import now
from lehr.run.interrupt import stoppable
from lehr.run.methods import Genetic
from lehr.run.random import stream
from lehr.search.problem import Problem
from lehr.search.spaces import Bits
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


class Search:
    """Rates chromosomes, and keeps the best of them whenever it is stopped.

    Attributes:
        fitness, score: Those of `support`, with and without its penalties.
        evaluations: How many distinct subsets were scored.
        trace: That count and the best fitness, at each gain.
    """

    def __init__(self, data: Dataset, judge: Judge, terms: Terms, strengths: Floats, seed: int) -> None:
        self._data, self._judge, self._terms, self._generator = data, judge, terms, stream(seed)
        self._ranks = (-strengths[terms.free]).argsort(kind="stable").argsort()
        self._sparse = terms.room < len(terms.free) or len(terms.free) > _DENSE
        # The islands' caches know nothing of each other, of the starts or of an earlier run.
        self._known: dict[bytes, float] = {}
        self.support: Masks = terms.required
        self.fitness = self.score = -math.inf
        self.evaluations, self.cut_short = 0, False
        self.trace: list[tuple[int, float]] = []

    def run(self, share: float, generations: int | None, population: int | None, seconds: float | None) -> None:
        """Spend a share of the usual work or of the generations, or else the seconds. Ctrl-C is raised."""
        size, deadline = len(self._terms.free), now() + (math.inf if seconds is None else seconds)
        affordable = self._judge.affordable(max(size, 1))
        subsets, chosen = share * affordable, generations is not None or population is not None
        islands = 1 if chosen else int(np.clip(subsets // _SUBSETS_PER_ISLAND, 1, _MOST_ISLANDS))
        population = population or int(np.clip(math.sqrt(2 * subsets), 20, 100))
        starts = self._starts(population * islands)
        if self.fitness == -math.inf:
            self._fitness(starts[:1])
        with stoppable(lambda: now() > deadline):
            self._fitness(starts)
        self.cut_short = (left := deadline - now()) <= 0
        if self.cut_short or not self._terms.room:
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
        stop = solve(problem, seconds=seconds and left, seed=int(self._generator.integers(2**48)), **plan).stop
        if stop == "interrupted":
            raise KeyboardInterrupt
        self.cut_short = stop == "time"

    def close(self) -> None:
        """Let go of the folds and the remembered scores, and keep the outcome."""
        del self._judge, self._known

    def _starts(self, count: int) -> Masks:
        """The best so far, the features that are strongest alone, and random ones of which half lean towards those."""
        ranks, room = self._ranks, self._terms.room
        leading = np.unique(np.geomspace(1, max(min(room, _LARGEST_START), 1), 8).round()).clip(max=room)
        sizes = self._generator.integers(min(room, 1), min(room, _DENSE // (1 + self._sparse)) + 1, (count, 1))
        leanings = np.arange(count)[:, None] % 2 * 1.5 * np.log1p(ranks)
        draws = (leanings - self._generator.gumbel(size=leanings.shape)).argsort(axis=1).argsort(axis=1)
        best: Sequence[Masks] = [self.support[self._terms.free]] if self.trace else []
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
        keys, known = packed.view(f"V{packed.shape[1]}").ravel().tolist(), self._known
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        new = list({key: row for row, key in enumerate(keys) if key not in known}.values())
        for first in range(0, len(new), self._judge.batch):
            rows = new[first : first + self._judge.batch]
            known.update(zip([keys[row] for row in rows], self._rate(genes[rows]).tolist(), strict=True))
        return np.array([known[key] for key in keys])

    def _rate(self, genes: Masks) -> Floats:
        terms, fitness = self._terms, np.full(len(genes), -math.inf)
        masks = np.tile(terms.required, (len(genes), 1))
        masks[:, terms.free] = genes
        allowed = masks.any(axis=1) & (np.count_nonzero(genes, axis=1) <= terms.room)
        if len(masks := masks[allowed]):
            scores = self._judge.rate(masks.take(self._data.owners, axis=1)).mean(axis=1)
            fitness[allowed] = values = scores - np.einsum("ij,j->i", masks, terms.penalties)
            self.evaluations += len(masks)
            leader = np.lexsort((np.count_nonzero(masks, axis=1), -values))[0]
            if (values[leader], -masks[leader].sum()) > (self.fitness, -self.support.sum()):
                self.support, self.score, self.fitness = masks[leader], float(scores[leader]), float(values[leader])
                self.trace.append((self.evaluations, self.fitness))
        return fitness
