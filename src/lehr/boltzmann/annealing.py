"""Annealed importance sampling (Neal, 2001) for any model's replicas: its partition function, and draws from it.

Runs from the independent network to the model give a log Z that is too low on average. Runs back from the model's own
states give one that is too high (Burda, Grosse and Salakhutdinov, 2015), so the two bracket the truth.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.api.samples import ConvergenceWarning
from lehr.boltzmann.bits import Signs
from lehr.numerics.random import stream
from lehr.run.interrupt import abandon_if_stopping
from lehr.run.workers import Workers

# The work that log Z is worth during a fit, and for a fitted model.
CHECKUP_SECONDS, SCORING_SECONDS = 0.25, 5.0

_ROUND_SECONDS = 0.03
_TEAMS, _TEAM = 4, 16
RUNS = _TEAMS * _TEAM
_FEWEST_STEPS, _MOST_STEPS = 100, 100_000
_GROWTH = 4
_SETTLING, _SETTLING_SECONDS = 100, 0.03
# The errors that are small enough to stop at, and large enough to warn of.
_CLOSE, _LOOSE = 0.02, 0.8
_SLACK = 0.2
_DRAWING_SECONDS, _FEWEST_DRAWING_STEPS, _MOST_DRAWING_STEPS, _THINNING = 2.0, 200, 1000, 10


class Replicas(Protocol):
    log_weights: NDArray[np.float64]

    @property
    def step_seconds(self) -> float: ...

    @property
    def states(self) -> Signs:
        """A row for each replica, which begins with the visible units."""

    def anneal(self, betas: NDArray[np.float64]) -> None: ...


class Model(Protocol):
    @property
    def sweep_seconds(self) -> float: ...

    @property
    def independent_log_z(self) -> float: ...

    @property
    def fantasies(self) -> Signs:
        """`RUNS` states that are typical of the model."""

    @property
    def least_log_z(self) -> float: ...

    def counted_log_z(self, seconds: float, threads: int) -> float | None:
        """The exact value, unless it would take much longer than this."""

    def replicas(self, count: int, generator: np.random.Generator, states: Signs | None = None) -> Replicas:
        """Free replicas, started from these states or from the independent network."""


class LogZ(NamedTuple):
    """The log partition function and its standard error. `forward` errs low and `reverse` high, unless it is exact."""

    value: float
    error: float
    forward: float
    reverse: float

    @classmethod
    def between(cls, cooled: NDArray[np.float64], heated: NDArray[np.float64], least: float) -> "LogZ":
        """From as many runs' estimates each way, by Bennett's acceptance ratio (1976), in which no one run can rule."""
        low, high = min(cooled.min(), heated.min()), max(cooled.max(), heated.max())
        for _ in range(60):
            value = (low + high) / 2
            sides = -np.logaddexp(0, [value - cooled, heated - value])
            low, high = (value, high) if np.subtract(*log_mean_exp(sides)) > 0 else (low, value)
        error = math.sqrt(np.exp(sides - log_mean_exp(sides)[:, None]).var(axis=1).sum() / len(cooled))
        # The forward estimate is a lower bound even if it finds a valley that no reverse run began in.
        forward = float(log_mean_exp(cooled))
        return cls(max(float(value), forward - _SLACK, least), error, forward, float(heated.mean()))

    @property
    def cautious(self) -> float:
        """For comparing models after short runs, which flatter those whose valleys are hard to find."""
        return max(self.value, self.reverse)

    def warn_if_loose(self) -> None:
        if self.error > _LOOSE:
            warnings.warn(
                f"the model mixes slowly, so its log-likelihoods may be off by 1 or more: log Z was estimated as "
                f"{self.forward:.1f} forward and {self.reverse:.1f} in reverse. "
                "log_partition(steps=...) anneals for longer",
                ConvergenceWarning,
                stacklevel=4,
            )


def log_mean_exp(logs: NDArray[np.float64]) -> Any:
    """Along the last axis."""
    return np.logaddexp.reduce(logs, axis=-1) - math.log(logs.shape[-1])


def anneal(teams: Sequence[Replicas], betas: NDArray[np.float64], workers: Workers) -> None:
    leg = max(1, int(_ROUND_SECONDS / sum(team.step_seconds for team in teams)))
    for first in range(0, len(betas) - 1, leg):
        abandon_if_stopping()
        part = betas[first : first + leg + 1]
        workers.run(lambda k: teams[k].anneal(part), range(len(teams)), alone=len(betas) < leg / 10)  # noqa: B023


def bracket(model: Model, steps: int, seed: int, threads: int) -> LogZ:
    """Both estimates, from runs of so many sweeps."""
    generator = stream(seed, steps)
    with Workers(threads) as workers:
        cooled = _cooled(model, RUNS, steps, generator, workers)[0]
        teams = [model.replicas(_TEAM, generator, part) for part in np.split(model.fantasies, _TEAMS)]
        anneal(teams, np.linspace(1, 0, steps + 1), workers)
    heated = np.concatenate([team.log_weights for team in teams])
    return LogZ.between(model.independent_log_z + cooled, model.independent_log_z - heated, model.least_log_z)


def settled(model: Model, patterns: Signs, generator: np.random.Generator) -> Signs:
    """The states of free replicas that began at some patterns, and so lie in all the valleys that the data do."""
    replicas = model.replicas(len(patterns), generator, patterns)
    replicas.anneal(np.ones(1 + int(min(max(_SETTLING_SECONDS / replicas.step_seconds, 10), _SETTLING))))
    return replicas.states.copy()


def log_partition(model: Model, seconds: float, seed: int, threads: int) -> LogZ:
    """Count the states, or anneal ever more slowly until the error is small, in about so many seconds at most."""
    if (value := model.counted_log_z(seconds, threads)) is not None:
        return LogZ(value, 0.0, value, value)
    most = int(min(max(seconds / (2 * RUNS * model.sweep_seconds), _FEWEST_STEPS), _MOST_STEPS))
    for steps in (most // _GROWTH**3, most // _GROWTH**2, most // _GROWTH, most):
        if steps >= _FEWEST_STEPS:
            found = bracket(model, steps, seed, threads)
            if found.error < _CLOSE and steps >= _GROWTH * _FEWEST_STEPS:
                break
    return found


def draw(model: Model, count: int, generator: np.random.Generator, threads: int) -> Signs:
    """States of a population that is annealed and resampled. If it is smaller than the count, its members go on."""
    steps = int(min(max(_DRAWING_SECONDS / (count * model.sweep_seconds), _FEWEST_DRAWING_STEPS), _MOST_DRAWING_STEPS))
    population = _TEAMS * max(-(-min(count, int(_DRAWING_SECONDS / (steps * model.sweep_seconds))) // _TEAMS), _TEAM)
    with Workers(threads) as workers:
        states = _cooled(model, population, steps, generator, workers)[1]
        teams, draws = [model.replicas(len(part), generator, part) for part in np.split(states, _TEAMS)], []
        for turn in range(-(-count // population)):
            # Copies of one replica need a while to drift apart.
            anneal(teams, np.ones(1 + (_THINNING if turn else steps // 4)), workers)
            draws += [team.states.copy() for team in teams]
    return generator.permutation(np.concatenate(draws))[:count]


def _cooled(
    model: Model, count: int, steps: int, generator: np.random.Generator, workers: Workers
) -> tuple[NDArray[np.float64], Signs]:
    """The log weights of forward runs, and their last states resampled by them."""
    teams = [model.replicas(count // _TEAMS, generator) for _ in range(_TEAMS)]
    anneal(teams, np.linspace(0, 1, steps + 1), workers)
    logs = np.concatenate([team.log_weights for team in teams])
    return logs, np.concatenate([team.states for team in teams])[
        evenly_drawn(np.exp(logs - logs.max()), count, generator)
    ]


def evenly_drawn(weights: NDArray[np.float64], count: int, generator: np.random.Generator) -> NDArray[np.intp]:
    """Indices in random order, each as nearly in proportion to its weight as whole numbers allow."""
    totals = np.cumsum(weights)
    return generator.permutation(
        np.searchsorted(totals, (np.arange(1, count + 1) - generator.random()) / count * totals[-1])
    )
