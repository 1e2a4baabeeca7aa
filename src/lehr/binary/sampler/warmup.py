"""The warm-up: pilot chains at the temperature asked for, annealed importance sampling for log Z, and ladder tuning.

Each phase hands out stages, until its `next_stage` gives `None`. All lengths come from sizes and from
what the chains did, never from a clock.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.binary.encoding import SpinEncoding
from lehr.binary.lanes import LaneLayout
from lehr.binary.sampler.draws import LogPartition, model_beta
from lehr.binary.sampler.gibbs_batches import GibbsBatch, GibbsLayout, GibbsLayoutCache
from lehr.binary.sampler.heat_bath import GibbsLog
from lehr.binary.sampler.mixing import Mixing, measure_mixing, monitored_variables
from lehr.numerics.random import stream
from lehr.numerics.tempering import annealed_evidence, bridge_evidence, distances, new_ladder, rungs_for, spaced
from lehr.run.families import SampleOptions
from lehr.run.stages import RunSummary, Stage

# So many chains from random states all miss a mode that takes a third of them about once in 650 calls.
PILOTS = 16
_PILOT_ROWS, _LADDER_ROWS = 64, 128
_CHEAP_SECONDS, _PILOT_SECONDS, _TUNING_SECONDS = 0.005, 2.0, 4.0
_SURVEY_SWEEPS, _MIN_ANNEAL_SWEEPS, _MAX_ANNEAL_SWEEPS = 64, 256, 2**17
_FIRST_RUNGS, _MIN_RUNGS, _MAX_RUNGS = 16, 4, 128
_FIRST_ROUND, _SHORTEST_LAST_ROUND = 20, 640
# A sweep of a ladder must leave time to answer Ctrl-C, and all ladders must fit in memory.
_LONGEST_SWEEP_SECONDS, _MAX_LADDER_SPINS = 0.05, 2**31
_NO_VARIABLES = np.zeros(0, np.intp)


class ChainFactory:
    """Makes the batches of one call, each with a random stream of its own, and counts their work."""

    def __init__(self, encoding: SpinEncoding, options: SampleOptions) -> None:
        self.encoding, self.model, self.options = encoding, encoding.model, options
        self.beta = model_beta(encoding, options.temperature)
        self.layouts = GibbsLayoutCache(self.model)
        self.monitored = monitored_variables(self.model)
        self._opened = self._past_evaluations = 0
        self.batches: list[GibbsBatch] = []

    @property
    def evaluations(self) -> int:
        return self._past_evaluations + sum(batch.evaluations for batch in self.batches)

    def open(
        self, layout: GibbsLayout, counts: Sequence[int], states: Sequence[NDArray[np.bool_] | None]
    ) -> list[GibbsBatch]:
        """Replace the batches with new ones of these sizes."""
        self._past_evaluations = self.evaluations
        self._opened += 1
        seconds = self.layouts.sweep_seconds(counts[0])
        self.batches = [
            GibbsBatch(layout, count, seconds, stream(self.options.seed, self._opened, k), start)
            for k, (count, start) in enumerate(zip(counts, states, strict=True))
        ]
        return self.batches

    def open_chains(self, count: int, states: NDArray[np.bool_] | None) -> list[GibbsBatch]:
        """Independent chains at the temperature asked for. They take the given states in turn."""
        layout = self.layouts.suited_to(min(count, PILOTS))
        # Unless they share a vector, a few chains are better spread over the threads.
        size = layout.batch_size if isinstance(layout, LaneLayout) else min(-(-count // 4), layout.batch_size)
        chains = [np.arange(first, min(first + size, count)) for first in range(0, count, size)]
        starts = [None if states is None else states[some % len(states)] for some in chains]
        for batch in self.open(layout, [len(some) for some in chains], starts):
            batch.set_beta(self.beta)
        return self.batches

    def monitor(self, sweeps: int, rows: int, skipped: int = 0) -> list[GibbsLog]:
        """Have the first few chains log the monitored variables, evenly over a stage."""
        logs, chains = [], 0
        every = sweeps // (rows + skipped)
        for batch in self.batches:
            if chains < PILOTS:
                count = 1 if len(batch.ladder.betas) else min(batch.count, PILOTS)
                batch.monitor = batch.new_log(count, rows, self.monitored, every=every, skipped=skipped)
                logs.append(batch.monitor)
                chains += count
        return logs

    def states(self) -> NDArray[np.bool_]:
        return np.concatenate([batch.states() for batch in self.batches])

    def hot_beta(self) -> float:
        """An inverse temperature at which states are still nearly uniform, and below the one asked for."""
        terms = self.model.weights, self.model.fields
        variance = sum(float(np.square(each, dtype=np.float64).sum()) for each in terms)
        return min(0.5 / math.sqrt(variance or 1), self.beta / 16)

    def evidence(self, reference: int, ratio: tuple[float, float]) -> LogPartition:
        return LogPartition(reference, self.model.size * math.log(2) + ratio[0], ratio[1])


class PilotChains:
    """Run chains for ever longer, until they are seen to mix or are not worth waiting for."""

    activity = "warming up"

    def __init__(self, factory: ChainFactory, states: NDArray[np.bool_] | None = None) -> None:
        self.factory = factory
        start = factory.options.start
        if states is None and start is not None:
            # Half of the pilots set out from where the chains will, which may be a mode that the others never see.
            states = stream(factory.options.seed, 0, 1).random((PILOTS, factory.model.size)) < 0.5
            states[: PILOTS // 2] = start[np.arange(PILOTS // 2) * len(start) // (PILOTS // 2)]
        factory.open_chains(PILOTS, states)
        self.logs: list[GibbsLog] = []
        self.mixing = Mixing(math.inf, 0)
        self.sweeps = 0

    def next_stage(self) -> Stage | None:
        if self.logs:
            self.mixing = measure_mixing(self.logs)
            every = 4 * self.logs[0].every
            # Mere critical slowing needs about as many sweeps as there are variables. Anything slower has a barrier.
            trapped = every > max(16, self.factory.model.size / 4)
            seconds = every * _PILOT_ROWS * self.factory.layouts.sweep_seconds(PILOTS)
            if self.mixing.known or trapped or seconds > _PILOT_SECONDS:
                return None
        return self.observe(4 * self.logs[0].every if self.logs else 1)

    def observe(self, every: int) -> Stage:
        skipped = _PILOT_ROWS // 4
        self.sweeps = every * (_PILOT_ROWS + skipped)
        self.logs = self.factory.monitor(self.sweeps, _PILOT_ROWS, skipped)
        return Stage(self.factory.batches, self.sweeps, share=0.02)


class BidirectionalAis:
    """Annealed importance sampling (Neal, 2001) in both directions, with pilot chains that have mixed.

    A quick heating finds where the energy fluctuates. A cooling and a second heating slow down there, and give log Z.
    In between the chains are monitored again: if annealing led them elsewhere than a quench did, they had not mixed.

    Attributes:
        states: Where the chains were then.
    """

    activity = "estimating log Z"

    def __init__(self, pilots: PilotChains, sweeps: int) -> None:
        self.pilots, self.factory = pilots, pilots.factory
        cheap = int(_CHEAP_SECONDS / self.factory.layouts.sweep_seconds(PILOTS))
        self.sweeps = min(max(sweeps, cheap, _MIN_ANNEAL_SWEEPS), _MAX_ANNEAL_SWEEPS)
        self.reference = int(self.factory.batches[0].energies[0])
        self.states = self.factory.states()
        self.evidence: LogPartition | None = None
        self._quenched = pilots.logs
        self._betas = np.r_[0, np.geomspace(self.factory.hot_beta(), self.factory.beta, _SURVEY_SWEEPS - 1)]
        self._cooled = np.zeros(0)
        self._stages_begun = 0

    def next_stage(self) -> Stage | None:
        self._stages_begun += 1
        return (self._survey, self._cool, self._observe, self._heat, self._add_up)[self._stages_begun - 1]()

    def _survey(self) -> Stage:
        return self._anneal(self._betas[::-1])

    def _cool(self) -> Stage:
        spreads = self._energies()[:, ::-1].std(axis=0)
        self._betas = spaced(self._betas, np.diff(self._betas) * (spreads[1:] + spreads[:-1]) / 2, self.sweeps, 0.3)
        return self._anneal(self._betas)

    def _observe(self) -> Stage:
        self._cooled = self._energies()
        for batch in self.factory.batches:
            batch.set_beta(self.factory.beta)
        return self.pilots.observe(self._quenched[0].every)

    def _heat(self) -> Stage | None:
        both = measure_mixing([*self._quenched, *self.pilots.logs])
        # The same time, measured again, must not fail by a hair.
        if not both._replace(time=both.time / 2).known:
            return None
        self.states = self.factory.states()
        return self._anneal(self._betas[::-1])

    def _add_up(self) -> None:
        ratio = annealed_evidence(self._betas, self._cooled, self._energies()[:, ::-1])
        self.evidence = self.factory.evidence(self.reference, ratio)

    def _anneal(self, betas: NDArray[np.float64]) -> Stage:
        for batch in self.factory.batches:
            batch.set_schedule(betas)
            batch.monitor = batch.new_log(batch.count, len(betas), _NO_VARIABLES)
        return Stage(self.factory.batches, len(betas), share=0.1 * len(betas) / self.sweeps)

    def _energies(self) -> NDArray[np.float64]:
        energies = np.concatenate([batch.monitor.energies for batch in self.factory.batches])
        return (energies - self.reference).astype(np.float64)


class LadderTuning:
    """Give each chain a ladder to infinite temperature, respaced after rounds that double (Syed et al., 2022).

    Attributes:
        logs, mixing, round_trips, parked: Of the last round that was long enough to monitor.
    """

    activity = "tuning the ladder"

    def __init__(self, factory: ChainFactory, saved: RunSummary | None = None) -> None:
        """`saved` is what `summary` gave."""
        self.factory = factory
        options = factory.options
        # One ladder alone could not be compared with anything.
        self._count = max(options.chains, 2)
        factory.layouts.add_pairs(factory.beta, stream(options.seed, 0))
        self._max_rungs = _affordable_rungs(factory.layouts, self._count)
        if saved:
            self.betas = saved["betas"] * factory.beta
            self._open([factory.encoding.states("start", states) for states in saved["states"]])
        else:
            rungs = min(_FIRST_RUNGS, self._max_rungs)
            self.betas = np.r_[0, np.geomspace(factory.hot_beta(), factory.beta, rungs - 1)]
            start = options.start
            self._open([None if start is None else start[[k % len(start)]] for k in range(self._count)])
        self.logs: list[GibbsLog] = []
        self.mixing = Mixing(math.inf, 0)
        self.round_trips, self.parked = 0, False
        self._sweeps = 0
        self._rounds = None if options.warmup is None else _doubling_rounds(options.warmup)

    def next_stage(self) -> Stage | None:
        batches = self.factory.batches
        if self.logs:
            self.mixing = measure_mixing(self.logs)
            self.round_trips = sum(batch.ladder.round_trips for batch in batches)
            self.parked = any(batch.ladder.has_trapped_replica for batch in batches)
        sweeps = self._next_length()
        if not sweeps:
            return None
        if self._sweeps:
            self._respace()
        self._sweeps = sweeps
        skipped = _LADDER_ROWS // 4
        self.logs = self.factory.monitor(sweeps, _LADDER_ROWS, skipped) if sweeps >= _LADDER_ROWS + skipped else []
        return Stage(self.factory.batches, sweeps, share=0.02)

    @property
    def has_trapped_replica(self) -> bool:
        """Whether some replica stayed cold, in the last round or since."""
        return self.parked or any(batch.ladder.has_trapped_replica for batch in self.factory.batches)

    def summary(self) -> RunSummary:
        spins = np.array([batch.states(batch.ladder.replicas) for batch in self.factory.batches])
        ladders = {"betas": self.betas / self.betas[-1], "states": self.factory.encoding.solution(spins)}
        return ladders | {"round_trips": self.round_trips, "parked": self.has_trapped_replica}

    def evidence(self, logs: Sequence[GibbsLog], round_trips: int) -> LogPartition:
        energies = np.array([log.energies.T for log in logs])
        reference = int(energies[:, :, -1].min())
        ratio, error = bridge_evidence(self.betas, (energies - reference).astype(np.float64))
        # Until the replicas have all been renewed the ladders remember their start, which no log this short can show.
        staleness = min(self._count * len(self.betas) / max(round_trips, 1), len(self.betas))
        return self.factory.evidence(reference, (ratio, error * math.sqrt(max(staleness, 1))))

    def _next_length(self) -> int:
        if self._rounds is not None:
            return self._rounds.pop() if self._rounds else 0
        renewed = self.round_trips >= self._count * len(self.betas) / 2 and not self.parked
        if self.mixing.known and renewed and self._sweeps >= _SHORTEST_LAST_ROUND:
            return 0
        # The limit is for four chains: asking for more must not make each of them worse.
        seconds = 4 * 2 * self._sweeps * self.factory.batches[0].step_seconds
        return 0 if self.logs and seconds > _TUNING_SECONDS else max(2 * self._sweeps, _FIRST_ROUND)

    def _respace(self) -> None:
        batches, before = self.factory.batches, self.betas
        lengths = distances([batch.ladder for batch in batches])
        rungs = min(max(rungs_for(lengths), _MIN_RUNGS), self._max_rungs)
        rungs = len(before) if 0.8 * len(before) < rungs < 1.15 * len(before) else rungs
        self.betas = spaced(before, lengths, rungs)
        if rungs == len(before):
            for batch in batches:
                batch.ladder = new_ladder(self.betas, batch.ladder)
        else:
            nearest = np.rint(np.interp(self.betas, before, np.arange(len(before)))).astype(np.intp)
            self._open([batch.states(batch.ladder.replicas[nearest]) for batch in batches])

    def _open(self, states: Sequence[NDArray[np.bool_] | None]) -> None:
        layouts, rungs = self.factory.layouts, len(self.betas)
        batches = self.factory.open(layouts.suited_to(rungs), [rungs] * self._count, states)
        pairs = layouts.pairs.copy()
        pairs[:, :, :2] = batches[0].places[pairs[:, :, :2]]
        for batch in batches:
            batch.ladder = new_ladder(self.betas)
            batch.offer_pairs(pairs)


def _affordable_rungs(layouts: GibbsLayoutCache, ladders: int) -> int:
    rungs = _MAX_RUNGS
    while rungs > _MIN_RUNGS and (
        layouts.sweep_seconds(rungs) > _LONGEST_SWEEP_SECONDS
        or rungs * ladders * layouts.model.size > _MAX_LADDER_SPINS
    ):
        rungs //= 2
    return rungs


def _doubling_rounds(sweeps: int) -> list[int]:
    """Lengths that add up to `sweeps`, the last first."""
    rounds = []
    while sweeps:
        rounds.append(sweeps if sweeps < 2 * _FIRST_ROUND else sweeps // 2)
        sweeps -= rounds[-1]
    return rounds
