"""One search for a subset, as a batch `Problem` for the genetic algorithm (Siedlecki and Sklansky, 1989)."""

import heapq
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import Genetic
from lehr.run.budget import now
from lehr.run.interrupt import stoppable
from lehr.run.stages import RunSummary
from lehr.search.problem import Problem
from lehr.search.spaces import Bits
from lehr.selection.dataset import Dataset, Floats, Masks
from lehr.selection.models import SubsetScorer
from lehr.solving import solve

_MAX_CACHED = 2**19
_SUBSETS_PER_ISLAND, _MAX_ISLANDS = 4000, 8
# Among more features than this a subset is a small part of them, so flipping bits at random would only ever add.
_DENSE = 64
_LARGEST_START = 256
_SAVED = "support", "fitness", "score", "evaluations", "cut_short", "trace", "runs", "opening"


class SubsetConstraints(NamedTuple):
    """What a subset must be, and what it pays.

    Attributes:
        free: The features that a chromosome has a bit for: those that vary and are not required.
        max_free: How many of them it may have.
    """

    required: Masks
    free: NDArray[np.intp]
    max_free: int
    penalties: Floats


@dataclass(eq=False)
class SubsetSearchState:
    """All that a checkpoint holds of a search.

    Attributes:
        fitness, score: Those of `support`, the best so far, with and without its penalties.
        evaluations: How many distinct subsets were scored.
        trace: That count and the best fitness, at each gain.
        runs: How many runs of the genetic algorithm have finished.
        opening: The number, the starts and the seed of the last run that has begun.
        cache: The fitness of each chromosome, by its packed bits. The islands' own caches are not shared, or kept.
    """

    generator: np.random.Generator
    support: Masks
    fitness: float = -math.inf
    score: float = -math.inf
    evaluations: int = 0
    cut_short: bool = False
    trace: list[tuple[int, float]] = field(default_factory=list)
    runs: int = 0
    opening: tuple[int, Masks, int] | None = None
    cache: dict[bytes, float] = field(default_factory=dict)

    def summary(self) -> RunSummary:
        cached = {"subsets": _packed(list(self.cache)), "values": np.fromiter(self.cache.values(), float)}
        return {name: getattr(self, name) for name in _SAVED} | cached | {"rng": self.generator.bit_generator.state}

    @classmethod
    def restored(cls, saved: RunSummary) -> Self:
        cache = dict(zip(_keys(saved["subsets"]), saved["values"].tolist(), strict=True))
        return cls(generator_in(saved["rng"]), cache=cache, **{name: saved[name] for name in _SAVED})


class SubsetSearch:
    """Scores chromosomes, and keeps the best of them in its `state` whenever it is stopped.

    Args:
        uninterrupted: A context that Ctrl-C waits for, as a half-written state must not be saved.
    """

    def __init__(
        self,
        data: Dataset,
        scorer: SubsetScorer,
        constraints: SubsetConstraints,
        strengths: Floats,
        state: SubsetSearchState,
        uninterrupted: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._data, self._scorer, self._constraints = data, scorer, constraints
        self.state, self._uninterrupted = state, uninterrupted
        self._strongest_first = (-strengths[constraints.free]).argsort(kind="stable")
        self._ranks = self._strongest_first.argsort()
        self._sparse = constraints.max_free < len(constraints.free) or len(constraints.free) > _DENSE

    def run(self, share: float, generations: int | None, population: int | None, seconds: float | None) -> None:
        """Spend a share of the default work or of the generations, or else the seconds. Ctrl-C is raised.

        A run that was broken off is replayed, which is quick as far as its scores are cached.
        """
        state = self.state
        size, deadline = len(self._constraints.free), now() + (math.inf if seconds is None else seconds)
        affordable = self._scorer.affordable(max(size, 1))
        subsets, chosen = share * affordable, generations is not None or population is not None
        islands = 1 if chosen else int(np.clip(subsets // _SUBSETS_PER_ISLAND, 1, _MAX_ISLANDS))
        population = population or int(np.clip(math.sqrt(2 * subsets), 20, 100))
        if state.opening is None or state.opening[0] != state.runs:
            with self._uninterrupted():
                starts, seed = self._starts(population * islands), int(state.generator.integers(2**48))
                state.opening = state.runs, starts, seed
        else:
            _, starts, seed = state.opening
            # A timed run cannot be replayed, so it goes on from the best cached subsets.
            starts = starts if seconds is None else np.vstack([self._fittest(len(starts)), starts])[: len(starts)]
        if state.fitness == -math.inf:
            self._fitness(starts[:1])
        with stoppable(lambda: now() > deadline):
            self._fitness(starts)
        if (left := deadline - now()) <= 0 or not self._constraints.max_free:
            state.cut_short, state.runs = left <= 0, state.runs + 1
            return
        # The starts are known by now. `solve` would score them one by one, with no eye on the clock.
        plan: dict[str, Any] = {"method": "exact"}
        if chosen or size > math.log2(subsets):
            usual = None if seconds else subsets / islands / population
            steps = share * generations if generations else usual
            rate = min((0.8 if self._sparse else 1.5) / size, 0.5)
            method = Genetic(population=population, islands=islands, mutation_rate=rate, migration=25)
            plan = {"method": method, "start": starts, "steps": steps and math.ceil(steps)}
        move = self._add_drop_swap if self._sparse and "start" in plan else None
        problem = Problem(self._fitness, Bits(size), maximize=True, move=move, batch=True)
        stop = solve(problem, seconds=seconds and left, seed=seed, **plan).stop
        if stop == "interrupted":
            raise KeyboardInterrupt
        state.cut_short, state.runs = stop == "time", state.runs + 1

    def _fittest(self, count: int) -> Masks:
        packed = _packed(heapq.nlargest(count, self.state.cache, key=self.state.cache.__getitem__))
        return np.unpackbits(packed, axis=1, count=len(self._constraints.free)).astype(bool)

    def _starts(self, count: int) -> Masks:
        """The best so far, the features that are strongest alone, and random ones of which half are biased to those."""
        ranks, max_free, state = self._ranks, self._constraints.max_free, self.state
        leading = np.unique(np.geomspace(1, max(min(max_free, _LARGEST_START), 1), 8).round()).clip(max=max_free)
        sizes = state.generator.integers(min(max_free, 1), min(max_free, _DENSE // (1 + self._sparse)) + 1, (count, 1))
        biases = np.arange(count)[:, None] % 2 * 1.5 * np.log1p(ranks)
        draws = (biases - state.generator.gumbel(size=biases.shape)).argsort(axis=1).argsort(axis=1)
        best: Sequence[Masks] = [state.support[self._constraints.free]] if state.trace else []
        return np.vstack([*best, ranks < leading[:, None], draws < sizes])[:count]

    def _add_drop_swap(self, genes: NDArray[Any], rng: Any) -> None:
        """Drop a feature, add one, or both."""
        chosen, kind = genes.nonzero()[0], rng.random()
        if len(chosen) and (kind < 2 / 3 or len(chosen) >= self._constraints.max_free):
            genes[chosen[int(rng.random() * len(chosen))]] = 0
        if kind > 1 / 3:
            genes[int(rng.random() * len(genes))] = 1

    def _fitness(self, genes: NDArray[Any]) -> Floats:
        genes = genes.astype(bool)
        packed = np.packbits(genes, axis=1) if genes.shape[1] else np.zeros((len(genes), 1), np.uint8)
        keys, known = _keys(packed), self.state.cache
        if len(known) > _MAX_CACHED:
            known.clear()
        new = list({key: row for row, key in enumerate(keys) if key not in known}.values())
        for first in range(0, len(new), self._scorer.batch):
            rows = new[first : first + self._scorer.batch]
            self._score_batch([keys[row] for row in rows], genes[rows])
        return np.array([known[key] for key in keys])

    def _score_batch(self, keys: Sequence[bytes], genes: Masks) -> None:
        constraints, fitness = self._constraints, np.full(len(genes), -math.inf)
        masks = np.tile(constraints.required, (len(genes), 1))
        masks[:, constraints.free] = genes
        allowed = masks.any(axis=1) & (np.count_nonzero(genes, axis=1) <= constraints.max_free)
        if len(masks := masks[allowed]):
            scores = self._scorer.score(masks.take(self._data.owners, axis=1)).mean(axis=1)
            fitness[allowed] = scores - np.einsum("ij,j->i", masks, constraints.penalties)
        with self._uninterrupted():
            if len(masks):
                self._note(masks, scores, fitness[allowed])
            self.state.cache.update(zip(keys, fitness.tolist(), strict=True))

    def _note(self, masks: Masks, scores: Floats, fitness: Floats) -> None:
        state, sizes = self.state, np.count_nonzero(masks, axis=1)
        if (value := float(fitness.max())) >= state.fitness:
            tied = np.flatnonzero(fitness == value)
            leader = max(tied[sizes[tied] == sizes[tied].min()], key=lambda k: self._tie_breaker(masks[k]))
            if (value, self._tie_breaker(masks[leader])) > (state.fitness, self._tie_breaker(state.support)):
                state.support, state.score, state.fitness = masks[leader].copy(), float(scores[leader]), value
                state.trace.append((state.evaluations + int(leader) + 1, value))
        state.evaluations += len(masks)

    def _tie_breaker(self, mask: Masks) -> tuple[int, bytes]:
        """Ties go to fewer features, and then to stronger ones. The order in which islands meet them varies."""
        return -int(mask.sum()), mask[self._constraints.free][self._strongest_first].tobytes()


def _keys(packed: NDArray[np.uint8]) -> list[bytes]:
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()  # type: ignore[no-any-return]


def _packed(keys: Sequence[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(keys), np.uint8).reshape(-1, len(keys[0]) if keys else 1)


def generator_in(state: Any) -> np.random.Generator:
    bits = np.random.PCG64()
    bits.state = state
    return np.random.Generator(bits)
