"""The sampler that the driver sees: the chains' warm-ups, one stage of draws, and what to warn of."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.api.samplers import (
    LANGEVIN_ACCEPTANCE,
    MALA_ACCEPTANCE,
    Hmc,
    Langevin,
    Mala,
    Metropolis,
    Settings,
    Tempering,
)
from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.mcmc.calls import proposal_hook
from lehr.mcmc.chain import Chain
from lehr.mcmc.complaints import complaints, gradient_complaint, stall_complaint
from lehr.mcmc.density import Density
from lehr.mcmc.frames import MAX_DENSE, frame_of_covariance, new_frame
from lehr.mcmc.hamiltonian import new_leap, new_nuts
from lehr.mcmc.ladders import LadderWarmup
from lehr.mcmc.metropolis import Proposed
from lehr.mcmc.parameters import Bounds
from lehr.mcmc.starts import given_starts, random_start, scales_at
from lehr.mcmc.target import VALUE
from lehr.mcmc.warmup import GradientWarmup, WalkWarmup, Warmup
from lehr.numerics.random import stream
from lehr.run.families import SampleOptions, SamplerFamily
from lehr.run.stages import Drawn, Stage, Status

METHODS: dict[str, type[Settings]] = {each.name: each for each in (Metropolis, Langevin, Mala, Hmc, Tempering)}
_UNTUNED_WARMUP = 1000
_WARMUP_SHARE = 0.3


def begin_sampler(density: Density, options: SampleOptions) -> "DensitySampler":
    if options.clamp is not None:
        raise InputError("clamp does not apply to a density; pass what is fixed as data")
    return DensitySampler(density, options)


def settings_for(density: Density, method: Any) -> Settings:
    if not isinstance(method, Settings):
        name = one_of("method", method, ("auto", *METHODS))
        method = (Hmc if density.gradient else Metropolis)() if name == "auto" else METHODS[name]()
    if isinstance(method, Langevin | Mala | Hmc) and not density.gradient:
        raise InputError(
            f"method {method.name!r} needs a gradient; without one, use 'auto', 'metropolis' or 'tempering'"
        )
    if isinstance(method, Hmc) and method.metric == "dense" and density.size > MAX_DENSE:
        raise InputError(f"a dense metric takes at most {MAX_DENSE:,} parameters; use 'low-rank'")
    return method  # type: ignore[no-any-return]


class DensitySampler:
    def __init__(self, density: Density, options: SampleOptions) -> None:
        self._density, self._request, self._settings = density, options, settings_for(density, options.method)
        self._propose = self._settings.propose if isinstance(self._settings, Metropolis) else None
        generators = [stream(options.seed, chain) for chain in range(options.chains)]
        self._approximation = density.approximation()
        self._starts = self._find_starts(generators)
        # The user's own proposals work on the parameters as they are.
        unbounded = Bounds(np.full(density.size, -np.inf), np.full(density.size, np.inf))
        bounds = unbounded if self._propose else density.bounds
        self._chains = [
            Chain(density, bounds, bounds.freed(start.astype(float)), generator, start.dtype)
            for start, generator in zip(self._starts, generators, strict=True)
        ]
        for chain in self._chains:
            chain.target.coldness[0] = 1 / options.temperature
        self._warmup = self._first_warmup()
        self._thin, self._share = 0, _WARMUP_SHARE
        self.activity = "warming up"

    def _find_starts(self, generators: list[np.random.Generator]) -> list[NDArray[Any]]:
        density, options = self._density, self._request
        if options.start is not None:
            return given_starts(density, options.start, options.chains, discrete=bool(self._propose))
        if self._propose:
            raise InputError("with your own proposals, give a start")
        if self._approximation:
            frame = frame_of_covariance(*self._approximation)
            return [frame.to_free(generator.standard_normal(density.size)) for generator in generators]
        return [random_start(density, generator) for generator in generators]

    def _first_warmup(self) -> Warmup:
        density, settings, chains, size = self._density, self._settings, self._chains, self._density.size
        length = self._request.warmup
        length = length and length // 2 if isinstance(settings, Tempering) else length
        untuned = _UNTUNED_WARMUP if length is None else length
        if self._propose:
            return _UntunedWarmup(chains, self._own_movers(self._propose), np.zeros((1, 1)), untuned)
        hmc = settings if isinstance(settings, Hmc) else Hmc()
        explorer = partial(new_nuts, size, hmc.acceptance, hmc.depth)
        mover: Callable[[], Any] = explorer
        if isinstance(settings, Langevin | Mala):
            adjusted = isinstance(settings, Mala)
            mover = partial(new_leap, size, MALA_ACCEPTANCE if adjusted else LANGEVIN_ACCEPTANCE, adjusted=adjusted)
            if settings.step:
                return _UntunedWarmup(chains, mover, np.full((1, 1), math.log(2 * settings.step) / 2), untuned)
        elif isinstance(settings, Metropolis) or not density.gradient:
            return WalkWarmup(chains, length)
        approximated = bool(self._approximation) and hmc.metric == "auto"
        warmup = GradientWarmup(chains, mover, explorer, length, hmc.metric, approximated=approximated)
        if self._approximation:
            warmup.move_to(frame_of_covariance(*self._approximation))
        else:
            centre = np.mean([chain.point[:size] for chain in chains], axis=0)
            warmup.move_to(new_frame(centre, scales_at(density, self._starts)))
        return warmup

    def _own_movers(self, propose: Callable[..., Any]) -> Callable[[], Proposed]:
        """Movers are asked for chain by chain, and each keeps its own hook."""
        movers, size = [], self._density.size
        for chain, start in zip(self._chains, self._starts, strict=True):
            state = np.zeros(size)
            hook = chain.held = proposal_hook(self._density, propose, state, start, chain.generator)
            movers.append(Proposed(hook.link, state, self._density.bounds, np.zeros(2 * size + 4)))
        return partial(_next_in_turn, movers)

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        if self._thin:
            return None
        options, settings = self._request, self._settings
        steps = self._warmup.next_window()
        if not steps and isinstance(settings, Tempering) and not isinstance(self._warmup, LadderWarmup):
            self._warmup = LadderWarmup(self._chains, settings, options.warmup and options.warmup - options.warmup // 2)
            steps = self._warmup.next_window()
        share, self._share = self._share / 6, self._share * 5 / 6
        if not steps:
            warmup, self.activity = self._warmup, "drawing"
            # Thinning a trajectory gains little, as its draws are as good as independent wherever that is cheap.
            wanted = 1 if isinstance(settings, Hmc) else min(warmup.time, warmup.affordable_steps() / options.draws)
            self._thin = options.thin or max(1, round(wanted))
            for chain in self._chains:
                chain.ladder.counts[1:] = 0
                chain.begin(warmup.new_mover(), warmup.log_steps, options.draws, self._thin)
            steps, share = options.draws * self._thin, share + self._share + 1 - _WARMUP_SHARE
        return Stage(self._chains, steps, share=share, measured=True)

    def status(self) -> Status:
        return Status(
            float(self._chains[0].point[VALUE]),
            self._request.temperature,
            sum(chain.evaluations for chain in self._chains),
        )

    def solution(self) -> NDArray[Any]:
        return self._chains[0].parameters()

    def finish(self) -> Drawn:
        density, chains, warmup = self._density, self._chains, self._warmup
        made = min(chain.made for chain in chains) if self._thin else 0
        draws, values, divergent = (
            np.array([getattr(chain.log, name)[:made] for chain in chains]) for name in ("draws", "values", "divergent")
        )
        drawn = Drawn(
            draws.astype(self._starts[0].dtype, copy=False),
            values,
            density.labels,
            self._settings.name,
            self._request.temperature,
            self.status().evaluations,
            self._thin or 1,
            divergent=divergent if chains[0].target.sloped else None,
            parameters=density.places,
        )
        if not made:
            return drawn
        if isinstance(warmup, LadderWarmup):
            evidence, error = warmup.evidence(made)
            trips = sum(chain.ladder.round_trips for chain in chains)
            drawn = drawn._replace(log_evidence=evidence, log_evidence_error=error, round_trips=trips)
        saturated = sum(chain.saturated for chain in chains) if isinstance(self._settings, Hmc) else 0
        wrong = (
            gradient_complaint(density, drawn, stream(self._request.seed))
            if chains[0].target.sloped and not self._approximation
            else []
        )
        # A discrete state may rightly stay put for long.
        stalls = [] if self._propose else stall_complaint(drawn)
        return drawn._replace(
            warnings=(
                *wrong,
                *complaints(drawn, chains[0].target.bounds, saturated, density.against_divergence),
                *stalls,
            )
        )


def _next_in_turn(movers: list[Proposed]) -> Proposed:
    movers.append(movers.pop(0))
    return movers[-1]


class _UntunedWarmup(Warmup):
    """One window, which only measures how slowly the chains move."""

    def next_window(self) -> int:
        steps = super().next_window()
        if not steps and hasattr(self.chains[0], "log"):
            self.effective_draws()
        return steps


FAMILY = SamplerFamily(begin_sampler, bytes_per_variable=8)
