"""From the islands' formulas to those that users get: an exact fit if there is one, a front, and a choice from it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lehr.run.interrupt import is_stopping
from lehr.symbolic import codes as c
from lehr.symbolic.colony import is_free_of_poles
from lehr.symbolic.formula import Formula, Genes, simplified
from lehr.symbolic.frames import Frame, check_scales
from lehr.symbolic.polish import Examples
from lehr.symbolic.population import EXACT

_MOST_JUDGED, _POLISHED_NODES = 8192, 120
# Below these losses in the search, as shares of the target's variance, a formula may prove exact.
_HOPEFUL, _HOPEFUL_DICHOTOMIZER = 10 * EXACT, 0.3

Item = TypeVar("Item")


class Finisher:
    """Its methods take the islands' formulas with their losses, and do less once the run is stopping.

    Attributes:
        judged: The rows that constants are fitted to, in random order.
        box: The least and the greatest value of each column.
        exact: The smallest exact fit so far.
    """

    def __init__(self, names: Sequence[str], examples: Examples, max_size: int, generator: np.random.Generator) -> None:
        self._names, self._all, self._max_size = names, examples, max_size
        self.box = np.c_[examples.columns.min(axis=1), examples.columns.max(axis=1)]
        check_scales([*names, "the target"], [*np.abs(self.box).max(axis=1), np.abs(examples.target).max()])
        self.judged = examples.of_rows(_sample(examples.target, generator))
        self.frame = Frame(self.judged.columns, self.box)
        self.exact: Genes | None = None
        self._examined: set[bytes] = set()

    @property
    def seconds(self) -> float:
        """Roughly how long `finish` takes."""
        least = 0.25 if self._all.classifies else 0.06
        return least + (6e-5 * len(self.judged.target) + 4e-6 * len(self._all.target)) * (self._max_size / 60) ** 2

    def look_for_exact(self, found: list[tuple[Genes, float]], most: int) -> bool:
        """Whether there is a new or smaller exact fit. Of formulas for numbers only the `most` smallest are tried."""
        classifies, judged, before = self._all.classifies, self.judged, self.exact
        limit = _HOPEFUL_DICHOTOMIZER * judged.target.var() if classifies else _HOPEFUL
        hopefuls = [genes for genes, loss in found if loss < limit]
        for genes in _while_running(sorted(hopefuls, key=_size)[: None if classifies else most]):
            if (shape := genes[0].tobytes() + (genes[1].tobytes() if classifies else b"")) in self._examined:
                continue
            self._examined.add(shape)
            genes = judged.rescaled(self.frame.in_own_units(genes))
            if classifies and not judged.is_exact(genes):
                continue
            genes = judged.snapped(genes)
            largest = self._max_size if self.exact is None else _size(self.exact) - 1
            if _size(genes) <= largest and self._all.is_exact(genes):
                self.exact = genes
        return self.exact is not before

    def finish(self, found: list[tuple[Genes, float]]) -> tuple[Formula, list[Formula]]:
        """The chosen formula and the front."""
        rough, constant = self._rough(found), self._scored(self._constant())
        listed = [self._acceptable(self.judged.shortened(genes), genes) for genes in _while_running(rough)]
        if self.exact is None:
            # Snapping is slow, so only the likeliest choices get it.
            count = max(int(np.sum(np.cumsum(list(map(_size, rough))) <= _POLISHED_NODES)), 1)
            for k, genes in enumerate(_while_running(rough[:count])):
                listed[k] = self._acceptable(self.judged.snapped(genes), genes) or listed[k]
        # Snapping can leave a mere number, which is no match for the mean.
        candidates = [constant, *(each for each in listed if each and each.genes[0].max() >= c.VARIABLE)]
        if self.exact is None:
            best = min(candidates, key=lambda each: self.judged.length(each.genes))
            larger = [each for each in candidates if each.size > best.size and each.score > best.score]
        else:
            best, larger = self._scored(self.exact), []
        smaller = [each for each in candidates if each.size < best.size and each.score < best.score]
        return best, _undominated((each, each.size, -each.score) for each in (*smaller, best, *larger))

    def _rough(self, found: list[tuple[Genes, float]]) -> list[Genes]:
        """In the data's units, with their outer constants, from the shortest description to the longest."""
        judged, front = self.judged, _undominated((genes, _size(genes), loss) for genes, loss in found)
        bare, rough = [], []
        # Ever finer strides through the front, so that all sizes have a say if time runs out.
        for k in _while_running(sorted(range(1, len(front) + 1), key=lambda k: -(k & -k))):
            bare.append(self.frame.in_own_units(front[k - 1]))
            rough.append(judged.rescaled(bare[-1]))
        if rough and not judged.classifies and judged.heed_relative_noise(min(rough, key=judged.length)):
            rough = list(map(judged.rescaled, bare))
        usable = [genes for genes in rough if _size(genes) <= self._max_size and judged.loss(genes) < math.inf]
        return sorted(usable, key=judged.length)

    def _acceptable(self, finished: Genes, rough: Genes) -> Formula | None:
        """Rounding a constant can bring in a pole, and then the rough formula stands."""
        for genes in finished, simplified(rough):
            safe = is_free_of_poles(genes, self.box, self._all.operators) or self._all.loss(genes) < _HOPEFUL
            if safe and _size(genes) <= self._max_size:
                return self._scored(genes)
        return None

    def _scored(self, genes: Genes) -> Formula:
        return Formula(genes, self._names, self._all.operators, self._all.score(genes))

    def _constant(self) -> Genes:
        target = self._all.target
        mean = target[0] + float(np.mean(target - target[0]))
        value = 2 * math.atanh(mean * (1 - 1 / (len(target) + 1))) if self._all.classifies else mean
        return np.array([c.CONSTANT]), np.array([value])


def _size(genes: Genes) -> int:
    return len(genes[0])


def _while_running(items: Iterable[Item]) -> Iterator[Item]:
    """The first in any case, so that there is an answer."""
    for item in items:
        yield item
        if is_stopping():
            return


def _undominated(entries: Iterable[tuple[Item, int, float]]) -> list[Item]:
    """Given each item with its size and loss, those that no smaller one matches, from the smallest up."""
    kept: list[Item] = []
    least = math.inf
    for item, _, loss in sorted(entries, key=lambda entry: entry[1:]):
        if not kept or loss < least:
            kept.append(item)
            least = loss
    return kept


def _sample(target: NDArray[np.float64], generator: np.random.Generator) -> NDArray[np.intp]:
    """Rows in random order, but led by the extremes, so that any first few hold more than one value."""
    order = generator.permutation(len(target))[:_MOST_JUDGED]
    extremes = np.unique([target.argmin(), target.argmax()])
    return np.r_[extremes, order[~np.isin(order, extremes)]]  # type: ignore[no-any-return]
