"""One Markov chain, or one ladder of them, as a task."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.jit.decorators import by_class, holding_gil, kernel
from lehr.jit.hooks import Hook, new_links
from lehr.jit.scalars import copy_range
from lehr.jit.vectors import aligned_zeros
from lehr.mcmc.density import Density
from lehr.mcmc.frames import Frame, new_frame
from lehr.mcmc.hamiltonian import Leap, Nuts, leap, no_u_turn
from lehr.mcmc.metropolis import Proposed, Walk, propose, walk
from lehr.mcmc.parameters import Bounds, Floats
from lehr.mcmc.target import (
    ALARM,
    DIVERGED,
    ENERGY,
    EVALUATIONS,
    FAULT,
    LOG_DENSITY,
    NAN_RATIO,
    REFERENCE,
    SATURATED,
    STEPS_TAKEN,
    UNCOVERED,
    VALUE,
    Target,
    evaluate,
    locate,
)
from lehr.mcmc.tuning import Tuner
from lehr.numerics.random import RngState, new_rng_state, uniform
from lehr.numerics.tempering import Ladder, exchange, new_ladder
from lehr.run.interrupt import abandon_if_stopping

_FRESH_AT_ONCE = 256
_move = by_class({Nuts: no_u_turn, Leap: leap, Walk: walk, Proposed: propose})


class Log(NamedTuple):
    """What a stage keeps of every `thin`th step.

    Attributes:
        draws: The parameters, in the user's terms.
        points: The whole points, during warm-up only.
        energies: Those on every rung, under tempering only.
        divergent: Whether a trajectory diverged since the draw before.
    """

    thin: int
    draws: Floats
    values: Floats
    points: Floats
    energies: Floats
    divergent: NDArray[np.bool_]


class _Run(NamedTuple):
    """A stage's state.

    Attributes:
        points: One for each replica.
        log_steps, mean_log_steps: For each rung, the tuner's steps, and their mean over the stage's later half.
        gain, settling: The tuner's gain is `gain` / (1 + steps taken / `settling`).
        fresh: Draws from the reference, for the hottest rung.
    """

    points: Floats
    ladder: Ladder
    log_steps: Floats
    mean_log_steps: Floats
    gain: float
    settling: float
    fresh: Floats
    swapping: Floats
    rng_state: RngState


class Chain:
    """A task whose steps each move every rung once.

    Attributes:
        held: A hook that must live as long as the chain.
        draw_reference: Under tempering, makes so many draws from the reference in the frame's coordinates.
    """

    step_seconds = 1e-4

    def __init__(
        self, density: Density, bounds: Bounds, start: Floats, generator: np.random.Generator, dtype: Any
    ) -> None:
        """`start` is unbounded, as `bounds` free it. The user's functions get states of this `dtype`."""
        size = density.size
        self.density, self.generator, self._dtype = density, generator, dtype
        x, gradient = aligned_zeros((size,), float), aligned_zeros((size,), float)
        source, self._source = density.source(x, gradient, dtype)
        self._listener = Hook.to(self._listen)
        frame, room = new_frame(np.zeros(size), np.ones(size)), aligned_zeros((4, size), float)
        counters = aligned_zeros((5,), np.int64)
        self.target = Target(
            source, bounds, frame, False, np.ones(1), 0.0, new_links(), x, gradient, room, counters, self._listener.link
        )
        self.points = np.zeros((1, 2 * size + 4))
        self.points[0, :size] = start
        self.ladder, self._dice = new_ladder(np.ones(1)), new_rng_state(generator)
        self.draw_reference: Callable[[int, np.random.Generator], Floats] | None = None
        self.held: object = None

    @property
    def point(self) -> Floats:
        """The coldest rung's."""
        return self.points[self.ladder.replicas[-1]]  # type: ignore[no-any-return]

    @property
    def made(self) -> int:
        return int(self.target.counters[STEPS_TAKEN]) // self.log.thin

    @property
    def evaluations(self) -> int:
        return int(self.target.counters[EVALUATIONS])

    @property
    def saturated(self) -> int:
        return int(self.target.counters[SATURATED])

    @property
    def mean_log_steps(self) -> Floats:
        return self._run.mean_log_steps

    @property
    def log_steps(self) -> Floats:
        return self._run.log_steps

    def parameters(self) -> NDArray[Any]:
        _locate(self.target, self.point)
        return self.target.x.astype(self._dtype)

    def move_to(self, frame: Frame) -> None:
        size = self.density.size
        self.points[:, :size] = frame.from_free(self.target.frame.to_free(self.points[:, :size]))
        self.target = self.target._replace(frame=frame)

    def begin(
        self, mover: Any, log_steps: Floats, draws: int, thin: int, *, gain: float = 0.0, settling: float = 10.0
    ) -> None:
        """Set up a stage of `draws` × `thin` steps. Any `gain` makes it part of the warm-up."""
        size, rungs = self.density.size, len(self.points)
        self._mover, self._stale = mover, True
        self.target = self.target._replace(sloped=isinstance(mover, Nuts | Leap))
        self.target.counters[[DIVERGED, SATURATED, STEPS_TAKEN]] = 0
        points, energies = np.zeros((draws * bool(gain), 2 * size + 4)), np.zeros((draws * (rungs > 1), rungs))
        self.log = Log(thin, np.zeros((draws, size)), np.zeros(draws), points, energies, np.zeros(draws, np.bool_))
        fresh = np.zeros((_FRESH_AT_ONCE * (rungs > 1), size))
        steps = log_steps.copy(), np.zeros_like(log_steps)
        self._run = _Run(self.points, self.ladder, *steps, gain, settling, fresh, np.zeros((2, rungs)), self._dice)

    def advance(self, first: int, last: int, total: int) -> None:
        take_steps = _take_steps if self.density.compiled else holding_gil(_take_steps)
        while first < last:
            stop = last
            if self.draw_reference:
                stop = min(last, (first // _FRESH_AT_ONCE + 1) * _FRESH_AT_ONCE)
                if not first % _FRESH_AT_ONCE:
                    self._run.fresh[:] = self.draw_reference(_FRESH_AT_ONCE, self.generator)
            take_steps(self.target, self._mover, self._run, self.log, first, stop, total, self._stale)
            first, self._stale = stop, False

    def nudge(self) -> None:
        self.target.counters[ALARM] = 1

    def _listen(self, event: int, _: int) -> float:
        x = self.target.x.astype(self._dtype)
        if event == UNCOVERED:
            raise InputError(
                f"the reference distribution must cover the density, but rules out {self.density.shown(x)}; "
                "widen it, or give the density bounds"
            )
        if event == NAN_RATIO:
            raise InputError(f"propose returned a log ratio of NaN with {self.density.shown(x)}")
        if event == FAULT:
            # This names the fault, unless the function gives another answer the second time.
            self.density.value_and_gradient(x)
            raise self.density.fault(x, math.nan)
        abandon_if_stopping()
        self.target.counters[ALARM] = 0
        return 0.0


@kernel
def _locate(target: Target, point: Floats) -> None:
    locate(target, point)


@kernel
def _take_steps(
    target: Target, mover: Any, run: _Run, log: Log, first: int, last: int, total: int, stale: bool
) -> None:
    ladder, size, rungs = run.ladder, len(target.x), len(run.points)
    for step in range(first, last):
        gain = run.gain / (1 + step / run.settling)
        for rung in range(rungs):
            replica, beta = ladder.replicas[rung], ladder.betas[rung]
            point = run.points[replica]
            if not beta:
                copy_range(run.fresh[step % len(run.fresh)], point, 0, size)
            # After a swap the gradient is of the wrong blend. Only the coldest rung's divergences matter.
            if not beta or (stale and step == first) or (target.sloped and rungs > 1):
                evaluate(target, point, beta)
            if beta:
                diverged = target.counters[DIVERGED]
                point[LOG_DENSITY] = point[REFERENCE] - beta * point[ENERGY]
                _move(mover, target, run.rng_state, point, beta, Tuner(run.log_steps[rung], gain))
                if rung < rungs - 1:
                    target.counters[DIVERGED] = diverged
            run.swapping[0, replica] = point[ENERGY]
            if gain and 2 * step + 1 >= total:
                for kind in range(run.log_steps.shape[1]):
                    run.mean_log_steps[rung, kind] += run.log_steps[rung, kind] / (total - total // 2)
        if rungs > 1:
            for rung in range(rungs):
                run.swapping[1, rung] = uniform(run.rng_state)
            exchange(ladder, run.swapping[0], run.swapping[1])
        if (step + 1) % log.thin == 0:
            row, point = step // log.thin, run.points[ladder.replicas[rungs - 1]]
            locate(target, point)
            copy_range(target.x, log.draws[row], 0, size)
            log.values[row], log.divergent[row], target.counters[DIVERGED] = point[VALUE], target.counters[DIVERGED], 0
            if len(log.points):
                copy_range(point, log.points[row], 0, len(point))
            for rung in range(rungs * (rungs > 1)):
                log.energies[row, rung] = run.swapping[0, ladder.replicas[rung]]
        target.counters[STEPS_TAKEN] = step + 1
