"""Draws from Markov chains of spins, by Gibbs sampling or parallel tempering, and the choice between the two."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import SpinEncoding
from lehr.binary.sampler.draws import DrawBuffer, LogPartition
from lehr.binary.sampler.exact_sampling import log_partition
from lehr.binary.sampler.gibbs_batches import GibbsBatch
from lehr.binary.sampler.heat_bath import NO_LOG, GibbsLog
from lehr.binary.sampler.mixing import Mixing, measure_mixing
from lehr.binary.sampler.warmup import PILOTS, BidirectionalAis, ChainFactory, LadderTuning, PilotChains
from lehr.numerics.tempering import new_ladder
from lehr.run.draws import begun_at
from lehr.run.families import SampleOptions
from lehr.run.stages import Drawn, RunSummary, Stage, Status

# Up to this size the exact log Z takes a few milliseconds.
_MAX_SIZE_FOR_EXACT_LOG_Z = 24
# Thinning is limited so that four chains take about this long on one core.
_DRAWING_SECONDS = 5.0
# The log of the drawing has at least so many rows, and more if they are short.
_MIN_ROWS, _MAX_ROWS, _MONITORED_SPINS = 64, 2048, 2**17
_MIN_EFFECTIVE_DRAWS = 100


class _GibbsDrawTask:
    """A batch that keeps the draws of its first few chains, if it has any of the user's."""

    def __init__(self, batch: GibbsBatch, draws: DrawBuffer, thin: int) -> None:
        self.batch, self.draws, self.thin = batch, draws, thin
        self.count = len(draws.made)
        self.step_seconds = batch.step_seconds + self.count * draws.draw_seconds / thin
        self.energies = np.zeros(draws.values.shape, np.int64)

    def advance(self, first: int, last: int, total: int) -> None:
        batch, encoding, states = self.batch, self.draws.encoding, self.draws.states
        begin, end = first // self.thin, last // self.thin
        if encoding.clamping:
            free = np.zeros((self.count, end - begin, len(batch.places)), np.int8)
            batch.draws = GibbsLog(batch.places, free, np.zeros(free.shape[:2], np.int64), self.thin, begin)
        else:
            batch.draws = GibbsLog(batch.places, states, self.energies, self.thin, 0, encoding.problem.domain[0])
        batch.advance(first, last, total)
        log, batch.draws = batch.draws, NO_LOG
        if self.count and end > begin:
            if encoding.clamping:
                states[:, begin:end], self.energies[:, begin:end] = encoding.solution(log.states > 0), log.energies
            self.draws.record(begin, self.energies[:, begin:end])


class SpinChainSampler:
    """Warms up, draws, and diagnoses the chains.

    "auto" runs pilot chains of the Gibbs sampler. If they mix, whether quenched or annealed, it keeps to Gibbs
    sampling and takes log Z from the annealing; otherwise it turns to tempering.
    """

    def __init__(self, encoding: SpinEncoding, options: SampleOptions) -> None:
        self._draws = DrawBuffer(encoding, options)
        earlier = options.inherited
        self._options = options = options._replace(inherited=None)
        self._factory = ChainFactory(encoding, options)
        self._mixing: Mixing | None = None
        self._evidence: LogPartition | None = None
        self._tuning: LadderTuning | None = None
        self._logs: list[GibbsLog] = []
        self._thin = options.thin or 1
        self._burn_in = 0
        self._burn_in_stage: Stage | None = None
        self._drawing: Stage | None = None
        self._monitored = 0
        self._share_done = 0.0
        self._phase: PilotChains | BidirectionalAis | LadderTuning | None = None
        self._earlier_trips = 0
        if earlier:
            self._restore(earlier)
        elif options.method == "tempering":
            self._begin_tempering()
        elif options.method == "gibbs" and options.warmup is not None and options.thin is not None:
            self._begin_gibbs(None, 0)
        else:
            self._phase = PilotChains(self._factory)

    def _restore(self, earlier: RunSummary) -> None:
        """A warm-up that was not over begins again, from where the chains were."""
        factory = self._factory
        if earlier["ladder"]:
            self._phase = self._tuning = LadderTuning(factory, earlier["ladder"])
        elif earlier["thin"]:
            factory.open_chains(len(earlier["positions"]), factory.encoding.states("start", earlier["positions"]))
        else:
            self._phase = PilotChains(factory, factory.encoding.states("start", earlier["positions"]))
        if not earlier["thin"]:
            return
        self._phase = None
        self._thin = earlier["thin"]
        self._mixing = earlier["mixing"] and Mixing(earlier["mixing"]["time"], earlier["mixing"]["sweeps"])
        if self._tuning:
            self._tuning.round_trips = earlier["ladder"]["round_trips"]
            self._tuning.parked = earlier["ladder"]["parked"]
            self._earlier_trips = earlier["round_trips"]
        self._burn_in = earlier["burn_in"]

    def summary(self) -> RunSummary:
        drawn, mixing = self.finish(), self._mixing
        burning = self._burn_in_stage.progress if self._burn_in_stage else []
        return self._draws.summary(drawn) | {
            "thin": None if self._phase else self._thin,
            "burn_in": max([self._burn_in, *(progress.total - progress.position for progress in burning)]),
            "mixing": mixing and {"time": mixing.time, "sweeps": mixing.sweeps},
            "round_trips": drawn.round_trips or self._earlier_trips,
            "ladder": self._tuning and self._tuning.summary(),
            "positions": None if self._tuning else self._draws.encoding.solution(self._factory.states()),
        }

    @property
    def activity(self) -> str:
        return self._phase.activity if self._phase else "drawing" if self._drawing else "warming up"

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        while self._phase is not None:
            if stage := self._phase.next_stage():
                self._share_done += stage.share
                return stage
            self._leave(self._phase)
        if self._burn_in:
            sweeps, self._burn_in = self._burn_in, 0
            share = (1 - self._share_done) * sweeps / (sweeps + self._options.draws * self._thin)
            self._share_done += share
            self._burn_in_stage = Stage(self._factory.batches, sweeps, share=share)
            return self._burn_in_stage
        return None if self._drawing else self._draw()

    def status(self) -> Status:
        return self._draws.status(self.solution(), self._factory.evaluations)

    def solution(self) -> NDArray[Any]:
        batch = self._factory.batches[0]
        coldest = batch.ladder.replicas[-1:] if self._tuning else np.array([0])
        return self._draws.encoding.solution(batch.states(coldest)[0])

    def finish(self) -> Drawn:
        options, tuning = self._options, self._tuning
        mixing, evidence = self._mixing, self._evidence
        made = int(self._draws.made.min())
        logs, trips, seen_trips = [], None, 0
        if tuning and self._drawing:
            trips = self._earlier_trips + sum(batch.ladder.round_trips for batch in self._factory.batches)
            logs, seen_trips = tuning.logs, tuning.round_trips + trips
        # Chains that only run beside the user's may lag, and their logs then end in rows that are not yet written.
        logged = self._logs and self._drawing and not self._drawing.unfinished
        # Whichever ran longer, the warm-up or the drawing, knows more. A near tie must not turn a pass into a failure.
        if logged and (mixing is None or self._monitored >= mixing.sweeps):
            logs = self._logs
            # Chains from one start agree with each other even when stuck, so they cannot overrule the pilot chains.
            if mixing is None or (self._monitored >= 4 * mixing.sweeps if mixing.known else options.start is None):
                mixing = measure_mixing(logs)
        if self._mixing is None and made == options.draws >= _MIN_ROWS and 2 * self._monitored < made * self._thin:
            # Most of the sweeps were monitored by another version, which left only the draws.
            mixing = measure_mixing([self._log_of_draws()])
        if self._factory.model.size <= _MAX_SIZE_FOR_EXACT_LOG_Z:
            evidence = log_partition(self._factory.model, self._factory.beta)
        elif tuning and logs:
            evidence = tuning.evidence(logs, seen_trips)
        drawn = self._draws.drawn("tempering" if tuning else "gibbs", self._factory.evaluations, evidence)
        warnings = self._warnings(mixing, made, seen_trips) if made and mixing else ()
        return drawn._replace(thin=self._thin, round_trips=trips, warnings=warnings)

    def _leave(self, phase: PilotChains | BidirectionalAis | LadderTuning) -> None:
        self._phase = None
        if isinstance(phase, LadderTuning):
            self._choose_thinning(phase.mixing, 4 * self._factory.batches[0].step_seconds)
            for batch in self._factory.batches:
                batch.ladder = new_ladder(phase.betas, batch.ladder)
        elif isinstance(phase, BidirectionalAis):
            self._evidence = phase.evidence
            if phase.evidence is None:
                self._begin_tempering()
            else:
                self._begin_gibbs(phase.states, phase.pilots.sweeps)
        elif self._options.method == "auto" and not phase.mixing.known:
            self._begin_tempering()
        else:
            chains = 4 if phase.mixing.known else PILOTS
            self._choose_thinning(phase.mixing, self._factory.layouts.sweep_seconds(chains))
            if self._options.method == "gibbs":
                self._begin_gibbs(self._factory.states(), phase.sweeps)
            else:
                # Log Z gets about as much work as the draws, and at least a few correlation times.
                work = self._options.draws * self._options.chains * self._thin // PILOTS
                self._phase = BidirectionalAis(phase, max(work // 2, phase.sweeps))

    def _choose_thinning(self, mixing: Mixing, sweep_seconds: float) -> None:
        """Aim at nearly independent draws, as far as time allows."""
        if mixing.sweeps:
            self._mixing = mixing
            affordable = _DRAWING_SECONDS / (sweep_seconds * self._options.draws)
            self._thin = self._options.thin or max(1, round(min(mixing.time, affordable)))

    def _begin_tempering(self) -> None:
        self._mixing = None
        self._phase = self._tuning = LadderTuning(self._factory)

    def _begin_gibbs(self, pilot_states: NDArray[np.bool_] | None, burn_in: int) -> None:
        options = self._options
        ready = pilot_states is not None and options.start is None and options.chains <= PILOTS
        self._burn_in = options.warmup if options.warmup is not None else 0 if ready else burn_in
        unmixed = self._mixing is not None and not self._mixing.known
        if pilot_states is None or not unmixed or options.chains >= PILOTS or options.start is not None:
            self._factory.open_chains(options.chains, pilot_states if options.start is None else options.start)
        else:
            # A few chains may be stuck in the same place, so pilot chains that did not mix run on beside them.
            self._factory.open_chains(PILOTS, pilot_states)

    def _draw(self) -> Stage:
        total, done = self._options.draws * self._thin, int(self._draws.made.max()) * self._thin
        self._monitored = total - done
        if self._monitored >= _MIN_ROWS:
            rows = max(_MIN_ROWS, _MONITORED_SPINS // max(len(self._factory.monitored), 64))
            every = max(1, self._monitored // rows)
            skipped = -(-done // every)
            self._logs = self._factory.monitor(total, total // every - skipped, skipped)
        tasks, first = [], 0
        for batch in self._factory.batches:
            count = 1 if self._tuning else batch.count
            batch.monitor = batch.monitor if any(batch.monitor.states is log.states for log in self._logs) else NO_LOG
            tasks.append(_GibbsDrawTask(batch, self._draws.of(slice(first, first + count)), self._thin))
            first += count
        stage = self._drawing = Stage(tasks, total, share=max(1 - self._share_done, 0))
        return begun_at(stage, [int(task.draws.made.min()) * self._thin if task.count else done for task in tasks])

    def _log_of_draws(self) -> GibbsLog:
        every = -(-self._options.draws // _MAX_ROWS)
        values: NDArray[Any] = self._draws.values[:PILOTS, ::every]
        states = self._draws.states[:PILOTS, ::every]
        free = [self._draws.encoding.states("draws", chain)[:, self._factory.monitored] for chain in states]
        spins = 2 * np.array(free, np.int8, order="C") - 1
        return NO_LOG._replace(states=spins, energies=values, every=every * self._thin)

    def _warnings(self, mixing: Mixing, made: int, trips: int) -> tuple[str, ...]:
        longer = "more warmup and a larger thin"
        remedy = f"Try {longer}, or a higher temperature" if self._tuning else f"Try method 'tempering', or {longer}"
        if not mixing.known:
            return (f"The chains had not mixed after {mixing.sweeps:,} sweeps, so the draws may be biased. {remedy}.",)
        if self._tuning and trips < len(self._factory.batches):
            return (f"Hardly any replica came all the way down the ladder, so states may have been missed. {remedy}.",)
        if self._tuning and self._tuning.has_trapped_replica:
            return (
                "Some replicas stayed in a mode that the others never entered, so the draws may be biased. "
                "Try clamping the variables that tell the modes apart, and weighing each by its log Z.",
            )
        effective = self._options.chains * made * self._thin / mixing.time
        if effective < min(_MIN_EFFECTIVE_DRAWS, self._options.chains * made / 8):
            return (f"The draws are worth only about {math.ceil(effective)} independent ones. Try a larger thin.",)
        return ()
