"""The warm-up of non-reversible parallel tempering (Syed et al., 2022): a reference, and a ladder spaced in rounds."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lehr.api.samplers import MAX_RUNGS, Tempering
from lehr.base.errors import InputError
from lehr.jit.hooks import Hook
from lehr.mcmc.chain import ChainTask
from lehr.mcmc.hamiltonian import new_nuts
from lehr.mcmc.metropolis import new_random_walk
from lehr.mcmc.mixture import Mixture, log_student_normaliser, new_mixture, standard_student
from lehr.mcmc.modes import Mode
from lehr.mcmc.parameters import Floats
from lehr.mcmc.warmup import Warmup
from lehr.numerics.tempering import bridge_evidence, distances, new_ladder, rungs_for, spaced
from lehr.run.stages import RunSummary

_ROUNDS = (16, 32, 64, 128, 256, 512)
# The default reference is this many times as wide as a mode, and at least as wide as the chains are apart.
_RADIUS = 15.0
_DEPTH, _ACCEPTANCE = 4, 0.7
# Up to this dimension, a few steps of a random walk do more for their cost than a trajectory.
_LARGEST_WALKED = 12
_DRAWS_PER_TRIP = 1.5
# The weight, in a mixture, of a wide component that may reach modes which no climb found.
_WIDE_SHARE = 0.2


class TemperingWarmup(Warmup):
    """It takes over from a warm-up that has found the shape of a mode."""

    usual_seconds = 5.0

    def __init__(
        self, chains: Sequence[ChainTask], settings: Tempering, length: int | None, mixture: Mixture | None
    ) -> None:
        """A `mixture` takes the place of the default reference."""
        mixture = mixture if settings.reference is None else None
        density = chains[0].density
        size = density.size
        self._settings = settings
        with_gradient = bool(density.gradient) and settings.reference is None and not mixture and size > _LARGEST_WALKED
        transition: Callable[[], Any] = partial(new_random_walk, size, moves=2 + size // 2)
        if with_gradient:
            transition = partial(new_nuts, size, _ACCEPTANCE, _DEPTH)
        super().__init__(chains, transition, np.zeros((0, 0)), length)
        scale = (1 if density.compiled else 0.25) if length is None else length / sum(_ROUNDS)
        self._rounds = [steps for each in _ROUNDS if (steps := round(each * scale)) >= 4]
        self._begun = False
        places = np.array([chain.point[:size] for chain in chains])
        self.move_to(self.preconditioner._replace(centre=self.preconditioner.to_unconstrained(places.mean(axis=0))))
        radius = max(_RADIUS, float(np.linalg.norm(places - places.mean(axis=0), axis=1).max()) / math.sqrt(size))
        for chain in chains:
            if mixture:
                chain.target = chain.target._replace(mixture=mixture)
            elif settings.reference is None:
                chain.target = chain.target._replace(radius=radius)
            else:
                hook = chain.kept_alive = Hook.to(partial(_log_reference, settings.reference, chain.target.x))
                chain.target = chain.target._replace(reference=hook.link)
            chain.draw_reference = partial(_draw_reference, settings.reference, chain)
        if settings.reference is not None:
            tried = _draw_reference(settings.reference, chains[0], 100, chains[0].generator)
            radius = max(float(np.median(np.abs(tried))), 1)
        radius = 2 if mixture else radius
        count = settings.rungs or min(6 + round(math.sqrt(size) * math.log(radius)), MAX_RUNGS)
        self._betas = np.r_[0, np.geomspace(1, 0.3 / radius**2, count - 1)[::-1]]
        usual = size**-0.25 if with_gradient else 2.4 / math.sqrt(size)
        self.log_steps = np.log(usual / np.sqrt(self._betas + radius**-2))[:, None]
        self._set_ladders(np.zeros(count, int))

    def tuning(self) -> RunSummary:
        points = np.array([chain.points[chain.ladder.replicas, : self.size] for chain in self.chains])
        ladder: RunSummary = {"betas": self._betas, "radius": self.chains[0].target.radius}
        if len((mixture := self.chains[0].target.mixture).weights):
            ladder["mixture"] = {name: getattr(mixture, name) for name in ("weights", "centres", "whitenings")}
        return super().tuning() | ladder | {"rung_points": self.preconditioner.to_unconstrained(points)}

    def restore(self, tuning: RunSummary) -> None:
        super().restore(tuning)
        self._betas = tuning["betas"]
        self._set_ladders(np.zeros(len(self._betas), int))
        for chain, points in zip(self.chains, tuning["rung_points"], strict=True):
            chain.target = chain.target._replace(radius=tuning["radius"])
            chain.points[:, : self.size] = self.preconditioner.from_unconstrained(points)

    def _set_ladders(self, sources: Any) -> None:
        """Each rung takes the point of the old rung that `sources` names."""
        for chain in self.chains:
            chain.points = chain.points[chain.ladder.replicas[sources]]
            chain.ladder = new_ladder(self._betas)

    def next_window(self) -> int:
        if self._begun:
            self.pool_steps()
            trips = sum(chain.ladder.round_trips for chain in self.chains)
            self.correlation_time = self.window_steps * len(self.chains) / max(trips, 1) / _DRAWS_PER_TRIP
            self._respace(resize=len(self._rounds) > 0)
        self._begun = True
        return self.window(self._rounds.pop(0), 0.5, decay_steps=20) if self._rounds else 0

    def _respace(self, *, resize: bool) -> None:
        old, lengths = self._betas, distances([chain.ladder for chain in self.chains])
        count = len(old)
        if resize and not self._settings.rungs:
            count = min(max(rungs_for(lengths) + 1, 4), 2 * len(old), MAX_RUNGS)
        self._betas = spaced(old, lengths, count)
        old_logs, new_logs = np.log(old[1:]), np.log(np.maximum(self._betas, old[1]))
        self.log_steps = np.interp(new_logs, old_logs, self.log_steps[1:, 0])[:, None].copy()
        # The hottest rung's point may be one that the density rules out.
        self._set_ladders(np.clip(np.searchsorted(old, self._betas), 1, len(old) - 1))

    def evidence(self, made: int) -> tuple[float, float]:
        """The log marginal likelihood, by bridge sampling between the rungs, and its standard error."""
        ratio, error = bridge_evidence(self._betas, np.array([chain.log.energies[:made] for chain in self.chains]))
        if radius := self.chains[0].target.radius:
            ratio += log_student_normaliser(self.size) + self.size * math.log(radius) + self.preconditioner.log_volume
        return ratio, error


def mixture_of(modes: Sequence[Mode]) -> Mixture:
    """A component for each mode. Half of their weight goes by their estimated masses, which may be far out."""
    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    weights = (1 - _WIDE_SHARE) * (masses / masses.sum() + 1 / len(modes)) / 2
    centres = np.array([mode.centre for mode in modes])
    widths = np.max([np.linalg.norm(mode.axes, axis=0) for mode in modes], axis=0)
    wide = np.diag(1 / np.maximum(np.ptp(centres, axis=0), 3 * widths))
    whitenings = np.array([*(mode.whitening for mode in modes), wide])
    return new_mixture(np.r_[weights, _WIDE_SHARE], np.r_[centres, [centres.mean(axis=0)]], whitenings)


def _draw_reference(reference: Any, chain: ChainTask, count: int, generator: np.random.Generator) -> Floats:
    target, size = chain.target, chain.density.size
    if len(target.mixture.weights):
        return target.preconditioner.from_unconstrained(target.mixture.draw(count, generator))
    if reference is None:
        return target.radius * standard_student(count, size, generator)
    try:
        # A distribution of one number serves for each entry.
        shape = (count, size) if np.size(reference.logpdf(np.ones(size))) == size else count
        x = np.array(reference.rvs(size=shape, random_state=generator), float).reshape(count, size)
    except ValueError as error:
        raise InputError(f"the reference distribution must be of {size} numbers, or of one ({error})") from None
    if not target.bounds.holds(x).all():
        raise InputError("the reference distribution must lie within the density's bounds")
    return target.preconditioner.from_unconstrained(target.bounds.unconstrain(x))


def _log_reference(reference: Any, x: Floats, *_: int) -> float:
    return float(np.sum(reference.logpdf(x)))
