"""Learning: L-BFGS on the exact gradient, from several starts of which the worse are dropped as they go."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from lehr.boltzmann.chains.network import Network, Weights
from lehr.boltzmann.chains.passes import Array
from lehr.boltzmann.chains.trellis import Steps
from lehr.run.budget import now
from lehr.run.errors import InputError
from lehr.run.jit import inline, kernel
from lehr.run.random import stream
from lehr.run.scalars import greater, lesser
from lehr.run.stages import Stage

_MEMORY = 12
_HEAT_PASSES = 20
_PATIENCE = 10
# A smaller gain in log-likelihood is no sign that the states were wrongly shared out.
_WORTHWHILE = 10.0
# No weight moves further in one step. A count grows as the exponential of its weight, which no parabola follows far.
_STRIDE = 3.0


@kernel
def _normalise(point: Array, bounds: Array, rows: Array) -> float:
    """Fill in the normalised rows, and return the sum of their finite entries."""
    total = 0.0
    for row in range(len(bounds) - 1):
        top, mass = -1e300, 1e-300
        for i in range(bounds[row], bounds[row + 1]):
            top = greater(top, point[i])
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


@inline
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def _direction(moves: Array, turns: Array, count: int, slope: Array, scales: Array, notes: Array, step: Array) -> float:
    """Nocedal's two loops over the last of `count` pairs, around the given scales. Returns the gain to first order."""
    oldest = greater(0, count - _MEMORY)
    for i in range(len(step)):
        step[i] = slope[i]
    for pair in range(count - 1, oldest - 1, -1):
        k = pair % _MEMORY
        share = notes[1, k] = _dot(moves[k], step) / notes[0, k]
        for i in range(len(step)):
            step[i] -= share * turns[k, i]
    for i in range(len(step)):
        step[i] *= scales[i]
    for pair in range(oldest, count):
        k = pair % _MEMORY
        share = notes[1, k] - _dot(turns[k], step) / notes[0, k]
        for i in range(len(step)):
            step[i] += share * moves[k, i]
    for i in range(len(step)):
        step[i] = greater(-_STRIDE, lesser(_STRIDE, step[i]))
    return _dot(step, slope)


class Objective:
    """The log-likelihood of the data, plus `smoothing` imagined uses of every link."""

    def __init__(self, network: Network, steps: Steps, smoothing: float) -> None:
        self.network, self.steps, self.smoothing = network, steps, smoothing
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


class Climb:
    """One start. A step is one pass over the data, at a point that is kept if it is better."""

    def __init__(self, objective: Objective, start: Weights, tolerance: float) -> None:
        self._objective, self._tolerance = objective, tolerance
        self.point = objective.packed(start)
        self.value, self.done = -math.inf, False
        self.history: list[tuple[float, float]] = []
        self.step_seconds = 1e-4 + len(objective.steps.codes) * (2e-8 + 3e-10 * objective.network.size**2)
        self._values: list[float] = []
        self._step, self._slope = np.zeros((2, len(self.point)))
        self._moves, self._turns = np.zeros((2, _MEMORY, len(self.point)))
        self._notes, self._pairs, self._promise = np.zeros((2, _MEMORY)), 0, 0.0

    def advance(self, first: int, last: int, total: int) -> bool:
        for _ in range(first, last):
            if not self.done:
                self._try_step()
        return self.done

    def _try_step(self) -> None:
        trial = self.point + self._step
        value, likelihood, slope, scales = self._objective(trial)
        if math.isfinite(value + slope.sum()) and value > self.value:
            self._accept(trial, value, slope, scales)
        elif self.history:
            likelihood = self.history[-1][1]
            # The top of the parabola through what was promised and what was found.
            shrink = max(0.1, self._promise / (2 * (self._promise + self.value - value)))
            self._step *= shrink
            self._promise *= shrink
        else:
            raise InputError(f"the fit diverged: its log-likelihood is {likelihood}. Start from milder weights")
        self.history.append((now(), likelihood))
        self.done = self.done or not self._promise > 1e-13 * (1 + abs(self.value))

    def _accept(self, point: Array, value: float, slope: Array, scales: Array) -> None:
        turn = self._slope - slope
        # Where the surface curves upward, as it does on leaving a saddle, a pair would point downhill.
        if (curvature := (self._step * turn).sum()) > 1e-3 * self._promise:
            slot = self._pairs % _MEMORY
            self._moves[slot], self._turns[slot], self._notes[0, slot] = self._step, turn, curvature
            self._pairs += 1
        self.point, self.value, self._slope = point, value, slope
        for pairs in self._pairs, 0:
            self._pairs = pairs
            self._promise = _direction(self._moves, self._turns, pairs, slope, scales, self._notes, self._step)
            if self._promise > 0:
                break
        self._values.append(value)
        self.done = len(self._values) > _PATIENCE and value - self._values[-1 - _PATIENCE] < _PATIENCE * self._tolerance


class Race:
    """Starts race by successive halving. Then repairs of the winner race each other, for as long as one beats it."""

    activity = "learning"

    def __init__(self, objective: Objective, starts: list[Weights], passes: int, tolerance: float, seed: int) -> None:
        self._objective, self._left, self._tolerance, self._seed = objective, passes, tolerance, seed
        self._climbs = [Climb(objective, start, tolerance) for start in starts]
        self._winners: list[Climb] = []
        self._seconds_left: float | None = None
        self._stages = self._plan()

    @property
    def best(self) -> Climb:
        return max([*self._winners[-1:], *self._climbs], key=_value)

    @property
    def history(self) -> list[tuple[float, float]]:
        """The time and the log-likelihood at each pass that led to the best weights."""
        return [row for climb in dict.fromkeys([*self._winners, self.best]) for row in climb.history]

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        self._seconds_left = seconds_left
        return next(self._stages, None)

    def _plan(self) -> Iterator[Stage]:
        objective, repairs = self._objective, len(self._climbs) // 2
        yield from self._heats(-math.inf)
        while repairs and self._left:
            self._winners.append(best := self.best)
            generator = stream(self._seed, 1, len(self._winners))
            starts = objective.network.repairs(objective.weights(best.point), objective.steps, generator, repairs)
            self._climbs = [Climb(objective, start, self._tolerance) for start in starts]
            yield from self._heats(best.value)
            if self.best.value < best.value + _WORTHWHILE:
                return

    def _heats(self, record: float) -> Iterator[Stage]:
        for heat in itertools.count(1):
            count = len(self._climbs)
            if not count or not self._left:
                return
            passes, taken = min(self._left, _HEAT_PASSES * heat), max(len(climb.history) for climb in self._climbs)
            if count > 1 and self._seconds_left is not None:
                # The later heats need their part of the time.
                seconds = self._seconds_left / (1 + math.log2(count)) / count
                passes = min(passes, max(2, int(seconds / self._climbs[0].step_seconds)))
            yield Stage(self._climbs, passes, share=0.5 ** (heat + len(self._winners) + 1))
            self._left -= max(len(climb.history) for climb in self._climbs) - taken
            self._climbs = sorted(self._climbs, key=_value, reverse=True)[: (count + 1) // 2]
            if count <= 2 and (self._climbs[0].done or self._climbs[0].value < record):
                return


def _value(climb: Climb) -> float:
    return climb.value
