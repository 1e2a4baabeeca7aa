"""Warm-ups. Each sets the chains up for one window after another, and learns from all of them together."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lehr.mcmc.chain import Chain
from lehr.mcmc.frames import Frame, fitted_to_draws, fitted_to_gradients, new_frame
from lehr.mcmc.metropolis import COORDINATES, REDRAW, WALK, new_walk
from lehr.mcmc.parameters import Floats
from lehr.mcmc.target import LOG_DENSITY
from lehr.numerics.diagnostics import diagnose

_WINDOWS, _LAST_WINDOW, _LONGEST_WINDOW = (10, 15, 25, 50, 100), 75, 800
# Chains have not settled while their log densities disagree by more than this R-hat.
_SETTLED = 1.1
_SEEKING_GAIN, _SETTLING_GAIN = 1.5, 0.6
# A trajectory of more steps than this, on average, shows that a density's own approximation is a poor one.
_LONG_TRAJECTORY = 10
_LEAPS_PER_TRAJECTORY = 6
_SINGLY_SWEEPS, _MOST_SINGLY_WINDOWS, _MOST_KEPT = 40, 6, 500
_MOST_WATCHED = 20
# A mode this much lower than another would need to be 150 times as wide as it seems in every direction to matter.
_PIT, _PIT_PER_DIMENSION = 20.0, 5.0
# The width, in the frame, that a chain is taken to have if it never moved.
_NARROWEST = 1e-9


class Warmup:
    """A subclass says what windows follow each other.

    Attributes:
        log_steps: The step sizes that the chains share, by rung and kind.
        time: The steps from one independent draw to the next, once it has been measured.
        usual_seconds: How long warm-up, and thinning, may each take on one core, as sizes predict it.
    """

    usual_seconds = 3.0

    def __init__(
        self, chains: Sequence[Chain], new_mover: Callable[[], Any], log_steps: Floats, length: int | None
    ) -> None:
        self.chains, self.new_mover, self.log_steps, self._left = chains, new_mover, log_steps, length
        self.size, self.time = chains[0].density.size, 1.0
        self._before = 0

    @property
    def frame(self) -> Frame:
        return self.chains[0].target.frame

    @property
    def evaluations_per_step(self) -> float:
        """In the last window."""
        steps = (
            sum(len(chain.log.values) * chain.log.thin for chain in self.chains)
            if hasattr(self.chains[0], "log")
            else 0
        )
        return max((sum(chain.evaluations for chain in self.chains) - self._before) / max(steps, 1), 1)

    def affordable_steps(self) -> float:
        density = self.chains[0].density
        return self.usual_seconds / (
            len(self.chains) * self.evaluations_per_step * (density.call_seconds + 3e-8 * self.size)
        )

    def next_window(self) -> int:
        """Learn from the last window and set up the next. Returns its steps, or 0 when warm-up is over."""
        steps, self._left = self._left or 0, 0
        return steps and self.window(steps, 1e-9)

    def window(self, steps: int, gain: float, *, settling: float = 10.0, mover: Callable[[], Any] | None = None) -> int:
        thin, self._before = (
            -(-steps // max(_MOST_KEPT, 4 * self.size)),
            sum(chain.evaluations for chain in self.chains),
        )
        for chain in self.chains:
            chain.begin((mover or self.new_mover)(), self.log_steps, steps // thin, thin, gain=gain, settling=settling)
        return steps // thin * thin

    def points(self) -> Floats:
        return np.array([chain.log.points for chain in self.chains])

    def pool_steps(self) -> None:
        self.log_steps = np.median([chain.mean_log_steps for chain in self.chains], axis=0)

    def move_to(self, frame: Frame) -> None:
        for chain in self.chains:
            chain.move_to(frame)

    def rescue(self) -> bool:
        """Bring chains from pits of the density to where the best one is, and say whether there were any."""
        points = self.points()
        points = points[:, points.shape[1] // 2 :]
        heights = points[:, :, LOG_DENSITY]
        best = int(heights.min(axis=1).argmax())
        # A low mode that is wide may hold more mass than a high one that is narrow.
        volumes = np.log(np.maximum(points[:, :, : self.size].std(axis=1), _NARROWEST)).sum(axis=1)
        masses = heights.max(axis=1) + np.maximum(volumes - volumes[best], 0)
        lost = np.flatnonzero(masses < heights[best].min() - _PIT - _PIT_PER_DIMENSION * self.size)
        for chain in lost.tolist():
            self.chains[chain].points[:] = self.chains[best].points
        return bool(len(lost))

    def has_settled(self) -> bool:
        return not diagnose(self.points()[:, :, LOG_DENSITY, None]).r_hat[0] > _SETTLED

    def effective_draws(self) -> float:
        """Those of the slowest coordinate in the last window. It also sets `time`."""
        points = self.points()
        watched = points[:, :, [*range(0, self.size, -(-self.size // _MOST_WATCHED)), LOG_DENSITY]]
        # Each chain is taken about its own mean, as no thinning would bring chains in different modes together.
        effective = float(np.nan_to_num(diagnose(watched - watched.mean(axis=1, keepdims=True)).ess, nan=1).min())
        self.time = watched[:, :, 0].size * self.chains[0].log.thin / effective
        return effective


class GradientWarmup(Warmup):
    """Windows that double, each fitting the metric, and a last one for the step alone."""

    def __init__(
        self,
        chains: Sequence[Chain],
        new_mover: Callable[[], Any],
        new_explorer: Callable[[], Any],
        length: int | None,
        metric: str,
        *,
        approximated: bool,
    ) -> None:
        """The explorer's trajectories find the way in and the metric, as single leaps overshoot far from the mode."""
        super().__init__(chains, new_mover, np.full((1, 1), -math.log(chains[0].density.size) / 4), length)
        stretch = max(1, math.sqrt(4 / len(chains))) if length is None else length / (sum(_WINDOWS) + _LAST_WINDOW)
        slowness = 1 if new_mover is new_explorer else _LEAPS_PER_TRAJECTORY
        self._plan = [steps for each in _WINDOWS if (steps := round(each * stretch)) >= 5]
        self._last = round(_LAST_WINDOW * stretch * slowness) if length is None else length - sum(self._plan)
        self._longest = _LONGEST_WINDOW * stretch if length is None else 0
        self._new_explorer, self._metric, self._trusting = new_explorer, metric, approximated and length is None
        self._fitting, self._windows, self._over = 0, 0, False

    def next_window(self) -> int:
        if self._windows:
            self.pool_steps()
        self._windows += 1
        if self._trusting:
            if self._windows == 1:
                return self.window(self._last, _SETTLING_GAIN)
            self._trusting = False
            self._over = self.evaluations_per_step < _LONG_TRAJECTORY and not any(
                c.log.divergent.any() for c in self.chains
            )
        if self._over:
            self.effective_draws()
            return 0
        if self._fitting:
            if len(self._plan) <= 2 and 2 * self._fitting <= self._longest:
                rescued = self.rescue()
                if not self._plan and (rescued or not self.has_settled()):
                    self._plan.append(2 * self._fitting)
            # The first windows are spent on the way in, where only scales can be learnt.
            points = self.points()[:, self._fitting // self.chains[0].log.thin // 5 :]
            metric = "diagonal" if len(self._plan) >= len(_WINDOWS) - 1 else self._metric
            self.move_to(
                fitted_to_gradients(
                    self.frame, points[:, :, : self.size], points[:, :, self.size : 2 * self.size], metric
                )
            )
            self.log_steps = np.maximum(self.log_steps, -math.log(self.size) / 4 - 1.5)
        if self._plan:
            self._fitting = self._plan.pop(0)
            return self.window(self._fitting, _SEEKING_GAIN, mover=self._new_explorer)
        self._over = True
        return self._last and self.window(self._last, _SETTLING_GAIN * 2, settling=5)


class WalkWarmup(Warmup):
    """Coordinates find the way in and their scales; then windows double until one knows the covariance well."""

    def __init__(self, chains: Sequence[Chain], length: int | None) -> None:
        size = chains[0].density.size
        super().__init__(chains, self._new_walk, np.zeros((1, COORDINATES + size)), length)
        self._fixed, self._redrawing = length is not None, 0.5
        self._singly, self._steps, self._spent, self._closing = 0, 0, 0, False
        self._wanted = (30 if chains[0].density.compiled else 10) * (size + 5)

    def _new_walk(self) -> Any:
        return new_walk(self.size, redrawing=self._redrawing)

    def next_window(self) -> int:
        if self._closing:
            self.pool_steps()
            self.effective_draws()
            return 0
        if self._left == 0:
            return 0
        if not self._steps:
            if self._singly:
                self._take_scales()
            if not self._singly or (not self._fixed and self._singly < _MOST_SINGLY_WINDOWS and self._is_climbing()):
                self._singly += 1
                sweeps = _SINGLY_SWEEPS if self._left is None else min(_SINGLY_SWEEPS, max(self._left // 10, 1))
                return self._spend(
                    self.window(sweeps, 2.0, settling=_SINGLY_SWEEPS, mover=partial(new_walk, self.size, singly=True))
                )
            self._steps = 10 * (self.size + 5)
            self.log_steps[0, [WALK, REDRAW]] = math.log(2.4 / math.sqrt(self.size)), math.log(0.5)
        else:
            self._refit()
        steps = self._steps
        if self._left is not None and 3 * steps > self._left:
            steps, self._closing = self._left, True
        return self._spend(self.window(steps, _SETTLING_GAIN / (1 + self._closing), settling=max(steps / 20, 10)))

    def _spend(self, steps: int) -> int:
        self._spent += steps
        self._left = None if self._left is None else max(self._left - steps, 0)
        return steps

    def _is_climbing(self) -> bool:
        heights = self.points()[:, :, LOG_DENSITY]
        return bool((heights[:, -1] - heights[:, heights.shape[1] // 2]).max() > 5 + 3 * math.sqrt(self.size))

    def _take_scales(self) -> None:
        self.pool_steps()
        centre = self.frame.to_free(np.mean([chain.point[: self.size] for chain in self.chains], axis=0))
        # Steps of about four standard deviations are taken at the rate that was sought.
        self.move_to(new_frame(centre, self.frame.scales * np.exp(self.log_steps[0, COORDINATES:]) / 4))
        self.log_steps[0, COORDINATES:] = math.log(4)

    def _refit(self) -> None:
        self.pool_steps()
        effective = self.effective_draws()
        # Chains that each mix well but disagree are in separate modes, and more steps would not help.
        known = not self.rescue() and effective >= self._wanted * (1 if self.has_settled() else 4)
        self._closing = not self._fixed and (known or self._spent + 2 * self._steps > self.affordable_steps())
        points = self.points()
        self.move_to(fitted_to_draws(self.frame, points[:, points.shape[1] // 5 :, : self.size], effective))
        self._redrawing = 0.85 if self.log_steps[0, REDRAW] > math.log(0.8) else 0.5
        self.log_steps[0, WALK] = math.log(2.4 / math.sqrt(self.size))
        self._steps = self._steps // 2 if self._closing else self._steps * 3 // 2
