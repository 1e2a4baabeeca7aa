"""From the islands' formulas to those that users get: an exact fit if there is one, a Pareto front, and a choice.

The choice is by minimum description length (Rissanen, 1978), among the formulas that no smaller one beats on the
held-out rows. A formula is scored on those rows before its constants are fitted to them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.run.interrupt import is_stopping
from lehr.symbolic import codes as c
from lehr.symbolic.formula import Formula
from lehr.symbolic.genes import Genes, simplified
from lehr.symbolic.polish import MAX_SAMPLE_ROWS, ROUNDING, FormulaDataset
from lehr.symbolic.population import EXACT, is_free_of_poles
from lehr.symbolic.scaling import ColumnScaling

_POLISHED_NODES = 120
# By how many standard errors a formula may lose to a smaller one on the held-out rows.
_MARGIN = 0.5
# Below these losses in the search, as shares of the target's variance, a formula may prove exact.
_NEAR_EXACT, _NEAR_EXACT_DICHOTOMIZER = 10 * EXACT, 0.3

Item = TypeVar("Item")


class _Candidate(NamedTuple):
    """A finished formula, and what it was before it met the held-out rows."""

    formula: Formula
    rough: Genes


class FormulaFinisher:
    """Its methods take the islands' formulas with their losses, and do less once the run is stopping.

    Attributes:
        sample: The rows that the search may see, in random order.
        box: The least and the greatest value of each column.
        exact: The smallest exact fit so far.
    """

    def __init__(
        self,
        names: Sequence[str],
        dataset: FormulaDataset,
        held_out: NDArray[np.bool_],
        max_size: int,
        generator: np.random.Generator,
    ) -> None:
        self._names, self._all, self._max_size = names, dataset, max_size
        self.box = np.c_[dataset.columns.min(axis=1), dataset.columns.max(axis=1)]
        sizes = [*np.abs(self.box).max(axis=1), np.abs(dataset.target).max()]
        for name, size in zip([*names, "the target"], sizes, strict=True):
            if size and not 1e-100 <= size <= 1e100:
                raise InputError(f"{name} reaches {size:.3g}, and sizes must lie from 1e-100 to 1e100; change its unit")
        self.sample = dataset.subset(~held_out).sample(generator)
        self._refitting = dataset.sample(generator)
        self._held_out = dataset.subset(held_out) if held_out.any() else None
        self.scaling = ColumnScaling(self.sample.columns, self.box)
        self.exact: Genes | None = None
        self._examined: set[bytes] = set()

    @property
    def seconds(self) -> float:
        """Roughly how long `finish` takes."""
        least = 0.25 if self._all.classifying else 0.06
        return least + (6e-5 * len(self._refitting.target) + 4e-6 * len(self._all.target)) * (self._max_size / 60) ** 2

    def near_exact(self, found: list[tuple[Genes, float]]) -> list[Genes]:
        limit = _NEAR_EXACT_DICHOTOMIZER * self.sample.target.var() if self._all.classifying else _NEAR_EXACT
        return [genes for genes, loss in found if loss < limit]

    def look_for_exact(self, found: list[tuple[Genes, float]], most: int) -> bool:
        """Whether there is a new or smaller exact fit. Of formulas for numbers only the `most` smallest are tried."""
        classifying, before = self._all.classifying, self.exact
        # Many rules fit the same rows, so trying them on the held-out ones until one passes would flatter it.
        judge = self.sample if classifying and len(self._all.target) <= MAX_SAMPLE_ROWS else self._all
        for genes in _while_running(sorted(self.near_exact(found), key=_size)[: None if classifying else most]):
            if (shape := genes[0].tobytes() + (genes[1].tobytes() if classifying else b"")) in self._examined:
                continue
            self._examined.add(shape)
            sample, bare = self.sample, self.scaling.to_data_units(genes)
            genes = sample.rescaled(bare)
            if classifying and not sample.is_exact(genes):
                continue
            genes = sample.snapped(genes)
            # Rounding to a few digits leaves large errors in large values, which equal weights take for a constant.
            if not classifying and sample.loss(genes) > ROUNDING:
                weighted = sample.relative()
                other = weighted.snapped(weighted.rescaled(bare))
                genes = min(genes, other, key=_brevity) if judge.is_exact(other) else genes
            max_nodes = self._max_size if self.exact is None else _size(self.exact) - 1
            if _size(genes) <= max_nodes and judge.is_exact(genes):
                self.exact = genes
        return self.exact is not before

    def finish(self, found: list[tuple[Genes, float]]) -> tuple[Formula, list[Formula]]:
        """The chosen formula and the front."""
        rough, relative = self._rough(found)
        refitting = self._refitting.relative() if relative else self._refitting
        exact = self.exact if self.exact and self._all.is_exact(self.exact) else None
        rough = sorted([*rough, self.exact] if self.exact and not exact else rough, key=refitting.description_length)
        listed = [self._acceptable(refitting.shortened(genes), genes) for genes in _while_running(rough)]
        unseen = self._held_out and (self._held_out.relative() if relative else self._held_out)
        constant = _Candidate(self._scored(self._constant(self._all), plain := self._constant(self.sample)), plain)
        candidates = [constant, *(each for each in listed if each and each.formula.genes[0].max() >= c.VARIABLE)]
        if exact:
            best, larger = self._scored(exact, exact), []
        else:
            eligible, nodes = _unbeaten(candidates, unseen), 0
            # Snapping is slow, so only the likeliest choices get it.
            for k in _while_running(eligible[1:]):
                genes = candidates[k].rough
                if nodes and nodes + _size(genes) > _POLISHED_NODES:
                    break
                nodes += _size(genes)
                snapped = self._acceptable(refitting.snapped(genes), genes)
                # Snapping can leave a mere number, which is no match for the mean.
                if snapped:
                    candidates[k] = snapped if snapped.formula.genes[0].max() >= c.VARIABLE else constant
            best = min(
                (candidates[k].formula for k in eligible), key=lambda each: refitting.description_length(each.genes)
            )
            larger = [each for each, _ in candidates if each.size > best.size and each.score > best.score]
        smaller = [each for each, _ in candidates if each.size < best.size and each.score < best.score]
        return best, _pareto_front((each, each.size, -each.score) for each in (*smaller, best, *larger))

    def _rough(self, found: list[tuple[Genes, float]]) -> tuple[list[Genes], bool]:
        """In the data's units and with their outer constants, and whether their errors are shares of the target."""
        sample, front = self.sample, _pareto_front((genes, _size(genes), loss) for genes, loss in found)
        weighted = sample.relative()
        rough, others = [], []
        # If time runs out, the most accurate is there, and ever finer strides through the front stand for all sizes.
        for k in _while_running(sorted(range(1, len(front) + 1), key=lambda k: (k < len(front), -(k & -k)))):
            bare = self.scaling.to_data_units(front[k - 1])
            rough.append(sample.rescaled(bare))
            if not sample.classifying:
                others.append(weighted.rescaled(bare))
        relative = False
        if others:
            plain, best = min(rough, key=sample.description_length), min(others, key=weighted.description_length)
            # With equal weights a larger formula can fit the noise of the few largest values, and so hide its kind.
            # It is a fair rival only if it also fits the larger half of the values far better.
            large = np.abs(sample.target) >= np.median(np.abs(sample.target))
            if weighted.row_losses(plain)[large].sum() > weighted.row_losses(best)[large].sum() / 2:
                plain = min((genes for genes in rough if _size(genes) <= _size(best)), key=sample.description_length)
            relative = sample.has_relative_noise(plain, best)
        fitted = others if relative else rough
        return [genes for genes in fitted if _size(genes) <= self._max_size and sample.loss(genes) < math.inf], relative

    def _acceptable(self, finished: Genes, rough: Genes) -> _Candidate | None:
        """Rounding a constant can bring in a pole, and then the rough formula stands."""
        for genes in finished, simplified(rough):
            safe = is_free_of_poles(genes, self.box, self._all.operators) or self._all.loss(genes) < _NEAR_EXACT
            if safe and _size(genes) <= self._max_size:
                return _Candidate(self._scored(genes, rough), rough)
        return None

    def _scored(self, genes: Genes, rough: Genes) -> Formula:
        score = training_score = self._all.score(genes)
        if self._held_out:
            score = self._held_out.score(rough, baseline=self._constant(self.sample)[1][0])
        return Formula(genes, self._names, self._all.operators, score, training_score)

    def _constant(self, rows: FormulaDataset) -> Genes:
        target = rows.target
        mean = target[0] + float(np.mean(target - target[0]))
        value = 2 * math.atanh(mean * (1 - 1 / (len(target) + 1))) if self._all.classifying else mean
        return np.array([c.CONSTANT]), np.array([value])


def _unbeaten(candidates: list[_Candidate], unseen: FormulaDataset | None) -> list[int]:
    """Those that beat the first, the constant, on `unseen` rows, and that no smaller one beats there."""
    if unseen is None:
        return list(range(len(candidates)))
    losses = np.array([unseen.row_losses(each.rough) for each in candidates])
    sizes, kept = np.array([each.formula.size for each in candidates]), [0]
    with np.errstate(all="ignore"):
        for k in range(1, len(candidates)):
            excess = losses[k] - losses[sizes < sizes[k]]
            beaten = excess.mean(axis=1) > _MARGIN * excess.std(axis=1) / math.sqrt(losses.shape[1])
            if losses[k].sum() < losses[0].sum() and not beaten.any():
                kept.append(k)
    return kept


def _size(genes: Genes) -> int:
    return len(genes[0])


def _brevity(genes: Genes) -> tuple[int, int]:
    return _size(genes), len(repr(genes[1].tolist()))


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
