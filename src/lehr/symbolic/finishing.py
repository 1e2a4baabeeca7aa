"""From the islands' formulas to those that users get: an exact fit if there is one, a Pareto front, and a choice.

The choice is by minimum description length (Rissanen, 1978).
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from lehr.base.errors import InputError
from lehr.run.interrupt import is_stopping
from lehr.symbolic import codes as c
from lehr.symbolic.formula import Formula
from lehr.symbolic.genes import Genes, simplified
from lehr.symbolic.polish import FormulaDataset
from lehr.symbolic.population import EXACT, is_free_of_poles
from lehr.symbolic.scaling import ColumnScaling

_POLISHED_NODES = 120
# Below these losses in the search, as shares of the target's variance, a formula may prove exact.
_NEAR_EXACT, _NEAR_EXACT_DICHOTOMIZER = 10 * EXACT, 0.3

Item = TypeVar("Item")


class FormulaFinisher:
    """Its methods take the islands' formulas with their losses, and do less once the run is stopping.

    Attributes:
        sample: The rows that constants are fitted to, in random order.
        box: The least and the greatest value of each column.
        exact: The smallest exact fit so far.
    """

    def __init__(
        self, names: Sequence[str], dataset: FormulaDataset, max_size: int, generator: np.random.Generator
    ) -> None:
        self._names, self._all, self._max_size = names, dataset, max_size
        self.box = np.c_[dataset.columns.min(axis=1), dataset.columns.max(axis=1)]
        sizes = [*np.abs(self.box).max(axis=1), np.abs(dataset.target).max()]
        for name, size in zip([*names, "the target"], sizes, strict=True):
            if size and not 1e-100 <= size <= 1e100:
                raise InputError(f"{name} reaches {size:.3g}, and sizes must lie from 1e-100 to 1e100; change its unit")
        self.sample = dataset.sample(generator)
        self.scaling = ColumnScaling(self.sample.columns, self.box)
        self.exact: Genes | None = None
        self._examined: set[bytes] = set()

    @property
    def seconds(self) -> float:
        """Roughly how long `finish` takes."""
        least = 0.25 if self._all.classifying else 0.06
        return least + (6e-5 * len(self.sample.target) + 4e-6 * len(self._all.target)) * (self._max_size / 60) ** 2

    def look_for_exact(self, found: list[tuple[Genes, float]], most: int) -> bool:
        """Whether there is a new or smaller exact fit. Of formulas for numbers only the `most` smallest are tried."""
        classifying, sample, before = self._all.classifying, self.sample, self.exact
        limit = _NEAR_EXACT_DICHOTOMIZER * sample.target.var() if classifying else _NEAR_EXACT
        near_exact = [genes for genes, loss in found if loss < limit]
        for genes in _while_running(sorted(near_exact, key=_size)[: None if classifying else most]):
            if (shape := genes[0].tobytes() + (genes[1].tobytes() if classifying else b"")) in self._examined:
                continue
            self._examined.add(shape)
            genes = sample.rescaled(self.scaling.to_data_units(genes))
            if classifying and not sample.is_exact(genes):
                continue
            genes = sample.snapped(genes)
            max_nodes = self._max_size if self.exact is None else _size(self.exact) - 1
            if _size(genes) <= max_nodes and self._all.is_exact(genes):
                self.exact = genes
        return self.exact is not before

    def finish(self, found: list[tuple[Genes, float]]) -> tuple[Formula, list[Formula]]:
        """The chosen formula and the front."""
        rough, constant = self._rough(found), self._scored(self._constant())
        listed = [self._acceptable(self.sample.shortened(genes), genes) for genes in _while_running(rough)]
        if self.exact is None:
            # Snapping is slow, so only the likeliest choices get it.
            count = max(int(np.sum(np.cumsum(list(map(_size, rough))) <= _POLISHED_NODES)), 1)
            for k, genes in enumerate(_while_running(rough[:count])):
                listed[k] = self._acceptable(self.sample.snapped(genes), genes) or listed[k]
        # Snapping can leave a mere number, which is no match for the mean.
        candidates = [constant, *(each for each in listed if each and each.genes[0].max() >= c.VARIABLE)]
        if self.exact is None:
            best = min(candidates, key=lambda each: self.sample.description_length(each.genes))
            larger = [each for each in candidates if each.size > best.size and each.score > best.score]
        else:
            best, larger = self._scored(self.exact), []
        smaller = [each for each in candidates if each.size < best.size and each.score < best.score]
        return best, _pareto_front((each, each.size, -each.score) for each in (*smaller, best, *larger))

    def _rough(self, found: list[tuple[Genes, float]]) -> list[Genes]:
        """In the data's units, with their outer constants, from the shortest description to the longest."""
        sample, front = self.sample, _pareto_front((genes, _size(genes), loss) for genes, loss in found)
        bare, rough = [], []
        # Ever finer strides through the front, so that all sizes are represented if time runs out.
        for k in _while_running(sorted(range(1, len(front) + 1), key=lambda k: -(k & -k))):
            bare.append(self.scaling.to_data_units(front[k - 1]))
            rough.append(sample.rescaled(bare[-1]))
        leader = min(rough, key=sample.description_length) if rough and not sample.classifying else None
        if leader and sample.weight_for_relative_noise(leader):
            rough = list(map(sample.rescaled, bare))
        usable = [genes for genes in rough if _size(genes) <= self._max_size and sample.loss(genes) < math.inf]
        return sorted(usable, key=sample.description_length)

    def _acceptable(self, finished: Genes, rough: Genes) -> Formula | None:
        """Rounding a constant can bring in a pole, and then the rough formula stands."""
        for genes in finished, simplified(rough):
            safe = is_free_of_poles(genes, self.box, self._all.operators) or self._all.loss(genes) < _NEAR_EXACT
            if safe and _size(genes) <= self._max_size:
                return self._scored(genes)
        return None

    def _scored(self, genes: Genes) -> Formula:
        return Formula(genes, self._names, self._all.operators, self._all.score(genes))

    def _constant(self) -> Genes:
        target = self._all.target
        mean = target[0] + float(np.mean(target - target[0]))
        value = 2 * math.atanh(mean * (1 - 1 / (len(target) + 1))) if self._all.classifying else mean
        return np.array([c.CONSTANT]), np.array([value])


def _size(genes: Genes) -> int:
    return len(genes[0])


def _while_running(items: Iterable[Item]) -> Iterator[Item]:
    """The first in any case, so that there is an answer."""
    for item in items:
        yield item
        if is_stopping():
            return


def _pareto_front(entries: Iterable[tuple[Item, int, float]]) -> list[Item]:
    """Given each item with its size and loss, those that no smaller one matches, from the smallest up."""
    kept: list[Item] = []
    least = math.inf
    for item, _, loss in sorted(entries, key=lambda entry: entry[1:]):
        if not kept or loss < least:
            kept.append(item)
            least = loss
    return kept
