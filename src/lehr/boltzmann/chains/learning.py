"""Learning: L-BFGS on the exact gradient, from several starts of which the worse are dropped as they go."""

import itertools
import math

import numpy as np

from lehr.boltzmann.chains.network import Network, Weights
from lehr.boltzmann.chains.passes import Array
from lehr.boltzmann.chains.trellis import Steps
from lehr.boltzmann.climb import Climb, Curve
from lehr.jit.decorators import kernel
from lehr.jit.scalars import maximum
from lehr.numerics.random import stream
from lehr.run.stages import Stage

_HEAT_PASSES = 20
# A smaller gain in log-likelihood is no sign that the states were wrongly shared out.
_WORTHWHILE = 10.0


@kernel
def _normalise(point: Array, bounds: Array, rows: Array) -> float:
    """Fill in the normalised rows, and return the sum of their finite entries."""
    total = 0.0
    for row in range(len(bounds) - 1):
        top, mass = -1e300, 1e-300
        for i in range(bounds[row], bounds[row + 1]):
            top = maximum(top, point[i])
        for i in range(bounds[row], bounds[row + 1]):
            mass += math.exp(point[i] - top)
        top += math.log(mass)
        for i in range(bounds[row], bounds[row + 1]):
            rows[i] = point[i] - top
            total += rows[i] if rows[i] > -math.inf else 0.0
    return total


@kernel
def _pull_back(rows: Array, bounds: Array, smoothing: float, slope: Array, counts: Array) -> None:
    """Carry `slope` back through the normalisation, and turn `counts` into the inverse of the curvature."""
    for row in range(len(bounds) - 1):
        total = 0.0
        for i in range(bounds[row], bounds[row + 1]):
            slope[i] += smoothing if rows[i] > -math.inf else 0.0
            total += slope[i]
        for i in range(bounds[row], bounds[row + 1]):
            slope[i] -= total * math.exp(rows[i])
            # With the mean of the clamped and free counts, a plain step is close to the log of their ratio.
            clamped = counts[i] + smoothing
            counts[i] = 2 / (clamped + abs(clamped - slope[i]) + 1e-12)


class Objective:
    """The log-likelihood of the data, plus `smoothing` imagined uses of every link."""

    def __init__(self, network: Network, steps: Steps, smoothing: float) -> None:
        self.network, self.steps, self.smoothing = network, steps, smoothing
        self.seconds = 1e-4 + len(steps.codes) * (2e-8 + 3e-10 * network.size**2)
        self._free = Steps.unclamped(steps.lengths, network.rate)
        shapes = network.parameters.values()
        self._edges = list(itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))]))
        self._bounds = np.cumsum([0, *(shape[-1] for shape in shapes for _ in range(math.prod(shape[:-1])))])

    def packed(self, tables: Weights) -> Array:
        """A table that is left out begins flat."""
        shapes = self.network.parameters.items()
        return np.concatenate(
            [tables[name] if name in tables else np.zeros(shape) for name, shape in shapes], axis=None
        )

    def weights(self, point: Array) -> Weights:
        _normalise(point, self._bounds, rows := np.zeros(len(point)))
        return self.network.weights(self._tables(rows))

    def __call__(self, point: Array) -> tuple[float, float, Array, Array]:
        """The objective, the log-likelihood, the objective's gradient, and a scale for each parameter's step."""
        prior = self.smoothing * _normalise(point, self._bounds, rows := np.zeros(len(point)))
        likelihood, gradient, counts = self.network.ascent(self._tables(rows), self.steps, self._free)
        slope, scales = self.packed(gradient), self.packed(counts)
        _pull_back(rows, self._bounds, self.smoothing, slope, scales)
        return likelihood + prior, likelihood, slope, scales

    def _tables(self, rows: Array) -> Weights:
        tables = zip(self.network.parameters.items(), self._edges, strict=True)
        return {name: rows[first:last].reshape(shape) for (name, shape), (first, last) in tables}


class Race:
    """Starts race by successive halving. Then repairs of the winner race each other, for as long as one beats it."""

    activity = "learning"
    _climbs: list[Climb]
    _heat: int

    def __init__(self, objective: Objective, starts: list[Weights], passes: int, tolerance: float, seed: int) -> None:
        self._objective, self._left, self._tolerance, self._seed = objective, passes, tolerance, seed
        self._repairs, self._wins = len(starts) // 2, 0
        self._winner: Climb | None = None
        # The curve and the passes of all winners so far.
        self._line, self._line_passes = Curve(), 0
        self._enter(starts)

    @property
    def best(self) -> Climb:
        return max([self._winner, *self._climbs] if self._winner else self._climbs, key=_value)

    @property
    def passes(self) -> int:
        """How many led to the best weights."""
        return self._line_passes + (0 if self.best is self._winner else self.best.passes)

    @property
    def history(self) -> list[tuple[float, float, float]]:
        """The curve of those passes."""
        return self._line.rows() + self._latest_rows()

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._heat and self._close_heat() and not self._offer_repairs():
            return None
        self._heat, self._taken, count = self._heat + 1, self._most_passes(), len(self._climbs)
        passes = min(self._left, _HEAT_PASSES * self._heat)
        if count > 1 and seconds_left is not None:
            # The later heats need their part of the time.
            seconds = seconds_left / (1 + math.log2(count)) / count
            passes = min(passes, max(2, int(seconds / self._objective.seconds)))
        return Stage(self._climbs, passes, share=0.5 ** (self._heat + self._wins + 1))

    def _enter(self, starts: list[Weights]) -> None:
        objective, self._heat, self._taken = self._objective, 0, 0
        self._climbs = [Climb(objective, objective.packed(each), self._tolerance, objective.seconds) for each in starts]

    def _most_passes(self) -> int:
        return max(climb.passes for climb in self._climbs)

    def _close_heat(self) -> bool:
        """Drop the worse half, and say whether the race is decided."""
        count = len(self._climbs)
        self._left -= self._most_passes() - self._taken
        self._climbs = sorted(self._climbs, key=_value, reverse=True)[: (count + 1) // 2]
        leader = self._climbs[0]
        return not self._left or (count <= 2 and (leader.done or leader.value < self._record))

    @property
    def _record(self) -> float:
        return self._winner.value if self._winner else -math.inf

    def _offer_repairs(self) -> bool:
        """Enter repairs of the best climb, and say whether there are any."""
        objective, best = self._objective, self.best
        if not (self._repairs and self._left) or best.value < self._record + _WORTHWHILE:
            return False
        for row in self._latest_rows():
            self._line.add(*row)
        self._line_passes, self._winner, self._wins = self.passes, best, self._wins + 1
        generator = stream(self._seed, 1, self._wins)
        self._enter(objective.network.repairs(objective.weights(best.point), objective.steps, generator, self._repairs))
        return bool(self._climbs)

    def _latest_rows(self) -> list[tuple[float, float, float]]:
        rows = [] if self.best is self._winner else self.best.curve.rows()
        return [(self._line_passes + number, time, likelihood) for number, time, likelihood in rows]


def _value(climb: Climb) -> float:
    return climb.value
