"""From a table to a front of formulas: scale the columns, run the islands, and finish what they found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.evolve.formulas import codes as c
from lehr.evolve.formulas.colony import Task, is_free_of_poles
from lehr.evolve.formulas.formula import Formula, Genes, scaled, simplified
from lehr.evolve.formulas.islands import Island
from lehr.evolve.formulas.operators import Operators
from lehr.evolve.formulas.polish import Examples
from lehr.evolve.formulas.population import EXACT
from lehr.run.budget import Budget, now
from lehr.run.driver import run_work
from lehr.run.errors import InputError
from lehr.run.methods import MAX_ISLANDS
from lehr.run.options import whole_number
from lehr.run.random import checked_seed, stream
from lehr.run.result import Stop
from lehr.run.stages import Stage
from lehr.search.genetic.island import migrate

MAX_SIZE, _WIDEST_SCALE = 200, 1e100
_USUAL_STEPS, _USUAL_ISLANDS = 600, 2
_MEETING_STEPS, _MEETINGS_PER_MIGRATION, _MIGRANTS = 12, 8, 12
# After an exact fit, so many meetings pass without a smaller one before the search ends.
_SHRINKING = 2
_MOST_JUDGED, _POLISHED_NODES = 8192, 120
_OUTER_NODES = 4


@dataclass(frozen=True)
class Settings:
    budget: Budget
    seed: int
    operators: Operators
    max_size: int
    max_depth: int
    islands: int

    @classmethod
    def checked(
        cls, operators: Any, max_size: object, max_depth: object, islands: object, seed: object, **limits: Any
    ) -> "Settings":
        """The limits are `seconds`, `steps` and `threads`."""
        budget = Budget.checked(runs=None, target=None, **limits)
        if islands is None:
            # Without a time limit the number must not follow the threads, or a seed would not repeat.
            islands = budget.threads if budget.seconds else _USUAL_ISLANDS
        sizes = whole_number("max_size", max_size, 1 + _OUTER_NODES, MAX_SIZE), whole_number("max_depth", max_depth, 1)
        return cls(
            budget, checked_seed(seed), Operators(operators), *sizes, whole_number("islands", islands, 1, MAX_ISLANDS)
        )


class Found(NamedTuple):
    """`best` is one of the `front`, which runs from the smallest formula to the most accurate."""

    best: Formula
    front: list[Formula]
    evaluations: int
    stop: Stop


def find_formulas(
    names: Sequence[str],
    columns: NDArray[np.float64],
    target: NDArray[np.float64],
    settings: Settings,
    *,
    classifies: bool = False,
) -> Found:
    """`columns` has a row for each name. A dichotomizer's target is ±1."""
    search, stop = _Search(names, columns, target, settings, classifies), "target"
    if search.islands:
        stop = run_work(search, settings.budget, "formula")
    best, front = search.finish()
    births = sum(island.births for island in search.islands)
    return Found(best, front, births, "target" if search.exact is not None and stop != "interrupted" else stop)  # type: ignore[arg-type]


class _Search:
    activity = "evolving"

    def __init__(
        self,
        names: Sequence[str],
        columns: NDArray[np.float64],
        target: NDArray[np.float64],
        settings: Settings,
        classifies: bool,
    ) -> None:
        began, self._names, self._settings = now(), names, settings
        self._box = np.c_[columns.min(axis=1), columns.max(axis=1)]
        self._varying = np.flatnonzero(self._box[:, 0] < self._box[:, 1])
        _check_scales([*names, "the target"], [*np.abs(self._box).max(axis=1), np.abs(target).max()])
        rows = _sample(target, stream(settings.seed, 0))
        self._all = Examples(columns, target, settings.operators, classifies=classifies)
        self._judged = Examples(columns[:, rows], target[rows], settings.operators, classifies=classifies)
        self._origins, self._units = _frames(self._judged.columns[self._varying], self._box[self._varying])
        moderate = (
            (each[self._varying] - self._origins[:, None]) / self._units[:, None]
            for each in (self._judged.columns, self._box)
        )
        limits = settings.max_size - _OUTER_NODES, settings.max_depth
        task = Task(
            next(moderate), target[rows] / self._judged.spread, next(moderate), classifies, settings.operators, *limits
        )
        searchable = len(self._varying) and target.min() < target.max()
        self.islands = [Island(task, settings.seed, k) for k in range(settings.islands if searchable else 0)]
        self.exact: Genes | None = None
        self._examined: set[bytes] = set()
        self._meetings = self._calm = 0
        # Finishing counts against the time limit.
        self._reserve = (
            now()
            - began
            + min(0.06 + 6e-5 * len(rows) * (settings.max_size / 60) ** 2, (settings.budget.seconds or 0) / 3)
        )

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        budget = self._settings.budget
        total = budget.steps or (None if budget.seconds else _USUAL_STEPS)
        steps = min(_MEETING_STEPS, total - self._meetings * _MEETING_STEPS) if total else _MEETING_STEPS
        seconds = seconds_left and max(seconds_left - self._reserve, 0)
        if self._meetings:
            self._look_for_exact()
            if steps <= 0 or self._calm > _SHRINKING or (seconds is not None and seconds <= 0):
                return None
            if self._meetings % _MEETINGS_PER_MIGRATION == 0:
                migrate(self.islands, _MIGRANTS)
        self._meetings += 1
        return Stage(self.islands, steps, seconds, steps / (total or math.inf))

    def _look_for_exact(self) -> None:
        self._calm += self.exact is not None
        hopefuls = [
            genes
            for island in self.islands
            for genes, loss in island.front()
            if loss < (0.3 if self._all.classifies else 10 * EXACT)
        ]
        for genes in sorted(hopefuls, key=lambda genes: len(genes[0]))[
            : None if self._all.classifies else len(self.islands)
        ]:
            if (shape := genes[0].tobytes() + genes[1].tobytes() * self._all.classifies) in self._examined:
                continue
            self._examined.add(shape)
            genes = self._judged.rescaled(self._in_own_units(genes))
            if self._all.classifies and not self._judged.is_exact(genes):
                continue
            genes = self._judged.snapped(genes)
            if (self.exact is None or len(genes[0]) < len(self.exact[0])) and self._all.is_exact(genes):
                self.exact, self._calm = genes, 0

    def _in_own_units(self, genes: Genes) -> Genes:
        parts = []
        for code, value in zip(*genes, strict=True):
            leaf = np.array([code]), np.array([value])
            if (k := code - c.VARIABLE) >= 0:
                leaf = scaled(
                    (np.array([c.VARIABLE + self._varying[k]]), np.zeros(1)),
                    1 / self._units[k],
                    -self._origins[k] / self._units[k],
                )
            parts.append(leaf)
        codes, values = simplified(
            (np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts]))
        )
        for outer in c.ADD, c.FROM, c.MULTIPLY:
            if codes[-2:].tolist() == [c.CONSTANT, outer]:
                codes, values = codes[:-2], values[:-2]
        return codes, values

    def finish(self) -> tuple[Formula, list[Formula]]:
        judged, max_size = self._judged, self._settings.max_size
        bare = [
            self._in_own_units(genes)
            for genes, _ in _undominated([pair for island in self.islands for pair in island.front()])
        ]
        rough = [judged.rescaled(genes) for genes in bare]
        if rough and not judged.classifies and judged.heed_relative_noise(min(rough, key=judged.length)):
            rough = [judged.rescaled(genes) for genes in bare]
        rough = sorted(
            (genes for genes in rough if len(genes[0]) <= max_size and judged.loss(genes) < math.inf), key=judged.length
        )
        candidates, nodes = [self._constant()], 0
        for genes in rough:
            nodes += len(genes[0])
            finished = (
                judged.snapped(genes)
                if self.exact is None and (nodes <= _POLISHED_NODES or genes is rough[0])
                else judged.shortened(genes)
            )
            candidates += [each for each in (finished, simplified(genes)) if self._is_safe(each)][:1]
        best = min(candidates, key=judged.length) if self.exact is None else self.exact
        best_score = judged.score(best)
        others = [
            (genes, -score)
            for genes in candidates
            for score in [judged.score(genes)]
            if (
                score < best_score
                if len(genes[0]) < len(best[0])
                else score > best_score and len(genes[0]) > len(best[0]) and self.exact is None
            )
        ]
        front = [
            Formula(genes, self._names, judged.operators, self._all.score(genes))
            for genes, _ in _undominated([(best, -best_score), *others])
        ]
        return next(each for each in front if each.genes is best), front

    def _is_safe(self, genes: Genes) -> bool:
        return is_free_of_poles(genes, self._box, self._settings.operators) or self._all.loss(genes) < 10 * EXACT

    def _constant(self) -> Genes:
        target = self._all.target
        mean = target[0] + float(np.mean(target - target[0]))
        value = 2 * math.atanh(mean * (1 - 1 / (len(target) + 1))) if self._all.classifies else mean
        return np.array([c.CONSTANT]), np.array([value])


def _undominated(pairs: list[tuple[Genes, float]]) -> list[tuple[Genes, float]]:
    kept: list[tuple[Genes, float]] = []
    for genes, loss in sorted(pairs, key=lambda pair: (len(pair[0][0]), pair[1])):
        if not kept or loss < kept[-1][1]:
            kept.append((genes, loss))
    return kept


def _sample(target: NDArray[np.float64], generator: np.random.Generator) -> NDArray[np.intp]:
    """Rows in random order, but led by the extremes, so that any first few hold more than one value."""
    order = generator.permutation(len(target))[:_MOST_JUDGED]
    extremes = np.unique([target.argmin(), target.argmax()])
    return np.r_[extremes, order[~np.isin(order, extremes)]]  # type: ignore[no-any-return]


def _frames(columns: NDArray[np.float64], box: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Round origins and units that bring columns to a size near 1. Those that are near it already stay as they are."""
    widths = 10 ** np.floor(np.log10(box[:, 1] - box[:, 0]))
    origins = np.where(np.abs(box).min(axis=1) > 300 * widths, np.floor(box[:, 0] / widths) * widths, 0)
    sizes = np.abs(columns - origins[:, None]).mean(axis=1)
    sizes = np.where(sizes > 0, sizes, widths)
    return origins, np.where((sizes < 0.1) | (sizes > 30), 10 ** np.round(np.log10(sizes)), 1)


def _check_scales(names: Sequence[str], sizes: Sequence[float]) -> None:
    for name, size in zip(names, sizes, strict=True):
        if size and not 1 / _WIDEST_SCALE <= size <= _WIDEST_SCALE:
            raise InputError(f"{name} reaches {size:.3g}, and sizes must lie from 1e-100 to 1e100; change its unit")
