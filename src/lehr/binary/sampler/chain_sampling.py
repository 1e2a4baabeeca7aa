"""Draws from Markov chains: plain heat bath ("gibbs"), parallel tempering, or whichever the problem needs ("auto")."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.sampler.baths import Bath
from lehr.binary.sampler.draws import Draws, Request
from lehr.binary.sampler.logs import NO_LOG, Log
from lehr.binary.sampler.mixing import Mixing, measure_mixing
from lehr.binary.sampler.partition import Evidence, log_partition
from lehr.binary.sampler.warmup import SCOUTS, Bathhouse, RoundTrip, Scouting, Tuning
from lehr.numerics.tempering import new_ladder
from lehr.run.stages import Drawn, Stage, Status

# Up to this size the exact log Z takes a few milliseconds.
_EXACT_EVIDENCE = 24
# Thinning is limited so that four chains take about this long on one core.
_DRAWING_SECONDS = 5.0
# The log of the drawing has at least so many rows, and more if they are short.
_FEWEST_ROWS, _WATCHED_SPINS = 64, 2**17
_FEWEST_EFFECTIVE_DRAWS = 100


class _Drawing:
    """A bath that keeps the draws of its first few chains, if it has any of the user's."""

    def __init__(self, bath: Bath, draws: Draws, thin: int) -> None:
        self.bath, self.draws, self.thin = bath, draws, thin
        self.count = len(draws.made)
        self.step_seconds = bath.step_seconds + self.count * draws.draw_seconds / thin
        self.energies = np.zeros((self.count, draws.request.draws), np.int64)

    def advance(self, first: int, last: int, total: int) -> None:
        bath, encoding, states = self.bath, self.draws.encoding, self.draws.states
        begin, end = first // self.thin, last // self.thin
        if encoding.clamping:
            free = np.zeros((self.count, end - begin, len(bath.places)), np.int8)
            bath.draws = Log(bath.places, free, np.zeros(free.shape[:2], np.int64), self.thin, begin)
        else:
            bath.draws = Log(bath.places, states, self.energies, self.thin, 0, encoding.problem.domain[0])
        bath.advance(first, last, total)
        log, bath.draws = bath.draws, NO_LOG
        if self.count and end > begin:
            if encoding.clamping:
                states[:, begin:end], self.energies[:, begin:end] = encoding.solution(log.states > 0), log.energies
            self.draws.note(begin, self.energies[:, begin:end])


class ChainSampler:
    """Warms up, draws, and judges the chains.

    "auto" sends out scouts with the plain heat bath. If they mix, whether quenched or cooled slowly, it keeps to that
    and takes log Z from the cooling; otherwise it turns to tempering.
    """

    def __init__(self, request: Request, method: str) -> None:
        self._request, self._method = request, method
        self._draws, self._house = Draws(request), Bathhouse(request)
        self._mixing: Mixing | None = None
        self._evidence: Evidence | None = None
        self._tuning: Tuning | None = None
        self._logs: list[Log] = []
        self._thin = request.thin or 1
        self._burn_in = 0
        self._drawing = False
        self._shared = 0.0
        self._phase: Scouting | RoundTrip | Tuning | None = None
        if method == "tempering":
            self._begin_tempering()
        elif method == "gibbs" and request.warmup is not None and request.thin is not None:
            self._begin_gibbs(None, 0)
        else:
            self._phase = Scouting(self._house)

    @property
    def activity(self) -> str:
        return self._phase.activity if self._phase else "drawing" if self._drawing else "warming up"

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        while self._phase is not None:
            if stage := self._phase.next_stage():
                self._shared += stage.share
                return stage
            self._leave(self._phase)
        if self._burn_in:
            sweeps, self._burn_in = self._burn_in, 0
            share = (1 - self._shared) * sweeps / (sweeps + self._request.draws * self._thin)
            self._shared += share
            return Stage(self._house.baths, sweeps, share=share)
        return None if self._drawing else self._draw()

    def status(self) -> Status:
        return self._draws.status(self.solution(), self._house.evaluations)

    def solution(self) -> NDArray[Any]:
        bath = self._house.baths[0]
        return self._request.encoding.solution(
            bath.states(bath.ladder.replicas[-1:] if self._tuning else np.array([0]))[0]
        )

    def finish(self) -> Drawn:
        request, tuning, made = self._request, self._tuning, int(self._draws.made.min())
        mixing, evidence, trips = self._mixing, self._evidence, None
        logs, seen_trips = (tuning.logs, tuning.round_trips) if tuning and self._drawing else ([], 0)
        if tuning and self._drawing:
            trips = sum(bath.ladder.round_trips for bath in self._house.baths)
            seen_trips += trips
        # Whichever ran longer, the warm-up or the drawing, knows more. A near tie must not turn a pass into a failure.
        if self._logs and made == request.draws and (mixing is None or made * self._thin >= mixing.sweeps):
            logs = self._logs
            # Chains from one start agree with each other even when stuck, so they cannot clear what the scouts doubted.
            if mixing is None or (made * self._thin >= 4 * mixing.sweeps if mixing.known else request.start is None):
                mixing = measure_mixing(logs)
        if self._house.model.size <= _EXACT_EVIDENCE:
            evidence = log_partition(self._house.model, request.beta)
        elif tuning and logs:
            evidence = tuning.evidence(logs, seen_trips)
        drawn = self._draws.drawn("tempering" if tuning else "gibbs", self._house.evaluations, evidence)
        warnings = self._complaints(mixing, made, seen_trips) if made and mixing else ()
        return drawn._replace(thin=self._thin, round_trips=trips, warnings=warnings)

    def _leave(self, phase: Scouting | RoundTrip | Tuning) -> None:
        self._phase = None
        if isinstance(phase, Tuning):
            self._choose_thinning(phase.mixing, 4 * self._house.baths[0].step_seconds)
            for bath in self._house.baths:
                bath.ladder = new_ladder(phase.betas, bath.ladder)
        elif isinstance(phase, RoundTrip):
            self._evidence = phase.evidence
            if phase.evidence is None:
                self._begin_tempering()
            else:
                self._begin_gibbs(phase.states, phase.scouting.sweeps)
        elif self._method == "auto" and not phase.mixing.known:
            self._begin_tempering()
        else:
            self._choose_thinning(phase.mixing, self._house.layouts.sweep_seconds(4 if phase.mixing.known else SCOUTS))
            if self._method == "gibbs":
                self._begin_gibbs(self._house.states(), phase.sweeps)
            else:
                # Log Z gets about as much work as the draws, and at least a few correlation times.
                work = self._request.draws * self._request.chains * self._thin // SCOUTS
                self._phase = RoundTrip(phase, max(work // 2, phase.sweeps))

    def _choose_thinning(self, mixing: Mixing, sweep_seconds: float) -> None:
        """Aim at nearly independent draws, as far as time allows."""
        if mixing.sweeps:
            self._mixing = mixing
            affordable = _DRAWING_SECONDS / (sweep_seconds * self._request.draws)
            self._thin = self._request.thin or max(1, round(min(mixing.time, affordable)))

    def _begin_tempering(self) -> None:
        self._mixing = None
        self._phase = self._tuning = Tuning(self._house)

    def _begin_gibbs(self, scouts: NDArray[np.bool_] | None, settling: int) -> None:
        request = self._request
        ready = scouts is not None and request.start is None and request.chains <= SCOUTS
        self._burn_in = request.warmup if request.warmup is not None else 0 if ready else settling
        doubted = self._mixing is not None and not self._mixing.known
        if scouts is None or not doubted or request.chains >= SCOUTS or request.start is not None:
            self._house.open_chains(request.chains, scouts if request.start is None else request.start)
            return
        # A few chains may be stuck in the same place, so scouts that did not mix run on beside them.
        self._house.open_chains(SCOUTS, scouts)

    def _draw(self) -> Stage:
        self._drawing = True
        sweeps = self._request.draws * self._thin
        if sweeps >= _FEWEST_ROWS:
            rows = max(_FEWEST_ROWS, _WATCHED_SPINS // max(len(self._house.watched), 64))
            self._logs = self._house.watch(sweeps, sweeps // max(1, sweeps // rows))
        tasks, first = [], 0
        for bath in self._house.baths:
            count = 1 if self._tuning else bath.count
            bath.watch = bath.watch if any(bath.watch.states is log.states for log in self._logs) else NO_LOG
            tasks.append(_Drawing(bath, self._draws.of(slice(first, first + count)), self._thin))
            first += count
        return Stage(tasks, sweeps, share=max(1 - self._shared, 0))

    def _complaints(self, mixing: Mixing, made: int, trips: int) -> tuple[str, ...]:
        longer = "more warmup and a larger thin"
        remedy = f"Try {longer}, or a higher temperature" if self._tuning else f"Try method 'tempering', or {longer}"
        if not mixing.known:
            return (f"The chains had not mixed after {mixing.sweeps:,} sweeps, so the draws may be biased. {remedy}.",)
        if self._tuning and trips < len(self._house.baths):
            return (f"Hardly any replica came all the way down the ladder, so states may have been missed. {remedy}.",)
        if self._tuning and (self._tuning.parked or any(bath.ladder.has_parked for bath in self._house.baths)):
            return (
                "Some replicas stayed in a valley that the others never entered, so the draws may be biased. "
                "Try clamping the variables that tell the valleys apart, and weighing each by its log Z.",
            )
        effective = self._request.chains * made * self._thin / mixing.time
        if effective < min(_FEWEST_EFFECTIVE_DRAWS, self._request.chains * made / 8):
            return (f"The draws are worth only about {math.ceil(effective)} independent ones. Try a larger thin.",)
        return ()
