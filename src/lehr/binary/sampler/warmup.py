"""What happens before the first draw: scouting at the temperature asked for, annealing for log Z, and ladder tuning.

Each is a small search of its own, whose `next_stage` gives `None` when it is over. All lengths come from sizes and from
what the chains did, never from a clock.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lehr.binary.lanes import LaneLayout
from lehr.binary.sampler.baths import Bath, BathLayout, Layouts
from lehr.binary.sampler.draws import Request
from lehr.binary.sampler.logs import Log
from lehr.binary.sampler.mixing import Mixing, measure_mixing, watched_variables
from lehr.binary.sampler.partition import Evidence
from lehr.numerics.random import stream
from lehr.numerics.tempering import annealed_evidence, bridge_evidence, distances, new_ladder, rungs_for, spaced
from lehr.run.stages import Stage

# So many chains from random states all miss a valley that takes a third of them about once in 650 calls.
SCOUTS = 16
_SCOUT_ROWS, _LADDER_ROWS = 64, 128
_CHEAP_SECONDS, _SCOUTING_SECONDS, _TUNING_SECONDS = 0.005, 2.0, 4.0
_SURVEY_SWEEPS, _FEWEST_ANNEAL_SWEEPS, _MOST_ANNEAL_SWEEPS = 64, 256, 2**17
_FIRST_RUNGS, _FEWEST_RUNGS, _MOST_RUNGS = 16, 4, 128
_FIRST_ROUND, _SHORTEST_LAST_ROUND = 20, 640
# A sweep of a ladder must leave time to answer Ctrl-C, and all ladders must fit in memory.
_LONGEST_SWEEP_SECONDS, _MOST_LADDER_SPINS = 0.05, 2**31
_NO_VARIABLES = np.zeros(0, np.intp)


class Bathhouse:
    """Makes the baths of one call, each with a random stream of its own, and counts their work."""

    def __init__(self, request: Request) -> None:
        self.request, self.model = request, request.encoding.model
        self.layouts = Layouts(self.model)
        self.watched = watched_variables(self.model)
        self._opened = self._past_evaluations = 0
        self.baths: list[Bath] = []

    @property
    def evaluations(self) -> int:
        return self._past_evaluations + sum(bath.evaluations for bath in self.baths)

    def open(self, layout: BathLayout, counts: Sequence[int], states: Sequence[NDArray[np.bool_] | None]) -> list[Bath]:
        """Replace the baths with new ones of these sizes."""
        self._past_evaluations, self._opened = self.evaluations, self._opened + 1
        seconds = self.layouts.sweep_seconds(counts[0])
        self.baths = [
            Bath(layout, count, seconds, stream(self.request.seed, self._opened, k), start)
            for k, (count, start) in enumerate(zip(counts, states, strict=True))
        ]
        return self.baths

    def open_chains(self, count: int, states: NDArray[np.bool_] | None) -> list[Bath]:
        """Independent chains at the temperature asked for. They take the given states in turn."""
        layout = self.layouts.suited_to(min(count, SCOUTS))
        # Unless they share a vector, a few chains are better spread over the threads.
        size = layout.batch_size if isinstance(layout, LaneLayout) else min(-(-count // 4), layout.batch_size)
        chains = [np.arange(first, min(first + size, count)) for first in range(0, count, size)]
        starts = [None if states is None else states[some % len(states)] for some in chains]
        for bath in self.open(layout, [len(some) for some in chains], starts):
            bath.hold(self.request.beta)
        return self.baths

    def watch(self, sweeps: int, rows: int, skipped: int = 0) -> list[Log]:
        """Have the first few chains log the watched variables, evenly over a stage."""
        logs, chains = [], 0
        for bath in self.baths:
            if chains < SCOUTS:
                count = 1 if len(bath.ladder.betas) else min(bath.count, SCOUTS)
                bath.watch = bath.new_log(count, rows, self.watched, every=sweeps // (rows + skipped), skipped=skipped)
                logs.append(bath.watch)
                chains += count
        return logs

    def states(self) -> NDArray[np.bool_]:
        return np.concatenate([bath.states() for bath in self.baths])

    def hot_beta(self) -> float:
        """An inverse temperature at which states are still nearly uniform, and below the one asked for."""
        variance = sum(
            float(np.square(terms, dtype=np.float64).sum()) for terms in (self.model.weights, self.model.fields)
        )
        return min(0.5 / math.sqrt(variance or 1), self.request.beta / 16)

    def evidence(self, reference: int, ratio: tuple[float, float]) -> Evidence:
        return Evidence(reference, self.model.size * math.log(2) + ratio[0], ratio[1])


class Scouting:
    """Run chains for ever longer, until they are seen to mix or are not worth waiting for."""

    activity = "warming up"

    def __init__(self, house: Bathhouse) -> None:
        self.house = house
        states, start = None, house.request.start
        if start is not None:
            # Half of the scouts set out from where the chains will, which may be a valley that the others never see.
            states = stream(house.request.seed, 0, 1).random((SCOUTS, house.model.size)) < 0.5
            states[: SCOUTS // 2] = start[np.arange(SCOUTS // 2) * len(start) // (SCOUTS // 2)]
        house.open_chains(SCOUTS, states)
        self.logs: list[Log] = []
        self.mixing = Mixing(math.inf, 0)
        self.sweeps = 0

    def next_stage(self) -> Stage | None:
        if self.logs:
            self.mixing = measure_mixing(self.logs)
            every = 4 * self.logs[0].every
            # Mere critical slowing needs about as many sweeps as there are variables. Anything slower has a barrier.
            hopeless = every > max(16, self.house.model.size / 4)
            seconds = every * _SCOUT_ROWS * self.house.layouts.sweep_seconds(SCOUTS)
            if self.mixing.known or hopeless or seconds > _SCOUTING_SECONDS:
                return None
        return self.look(4 * self.logs[0].every if self.logs else 1)

    def look(self, every: int) -> Stage:
        skipped = _SCOUT_ROWS // 4
        self.sweeps = every * (_SCOUT_ROWS + skipped)
        self.logs = self.house.watch(self.sweeps, _SCOUT_ROWS, skipped)
        return Stage(self.house.baths, self.sweeps, share=0.02)


class RoundTrip:
    """Take scouts that have mixed to infinite temperature, back, and there again.

    The first, quick leg finds where the energy fluctuates, and the other two slow down there and give log Z. In between
    the scouts are watched once more: if cooling led them somewhere else than a sudden quench did, they had not mixed.

    Attributes:
        states: Where the scouts were then.
    """

    activity = "estimating log Z"

    def __init__(self, scouting: Scouting, sweeps: int) -> None:
        self.scouting, self.house = scouting, scouting.house
        cheap = int(_CHEAP_SECONDS / self.house.layouts.sweep_seconds(SCOUTS))
        self.sweeps = min(max(sweeps, cheap, _FEWEST_ANNEAL_SWEEPS), _MOST_ANNEAL_SWEEPS)
        self.reference = int(self.house.baths[0].energies[0])
        self.states = self.house.states()
        self.evidence: Evidence | None = None
        self._quenched = scouting.logs
        self._betas = np.r_[0, np.geomspace(self.house.hot_beta(), self.house.request.beta, _SURVEY_SWEEPS - 1)]
        self._cooled = np.zeros(0)
        self._legs = 0

    def next_stage(self) -> Stage | None:
        self._legs += 1
        return (self._survey, self._cool, self._look, self._heat, self._add_up)[self._legs - 1]()

    def _survey(self) -> Stage:
        return self._follow(self._betas[::-1])

    def _cool(self) -> Stage:
        spreads = self._energies()[:, ::-1].std(axis=0)
        self._betas = spaced(self._betas, np.diff(self._betas) * (spreads[1:] + spreads[:-1]) / 2, self.sweeps, 0.3)
        return self._follow(self._betas)

    def _look(self) -> Stage:
        self._cooled = self._energies()
        for bath in self.house.baths:
            bath.hold(self.house.request.beta)
        return self.scouting.look(self._quenched[0].every)

    def _heat(self) -> Stage | None:
        both = measure_mixing([*self._quenched, *self.scouting.logs])
        # The same time, measured again, must not fail by a hair.
        if not both._replace(time=both.time / 2).known:
            return None
        self.states = self.house.states()
        return self._follow(self._betas[::-1])

    def _add_up(self) -> None:
        ratio = annealed_evidence(self._betas, self._cooled, self._energies()[:, ::-1])
        self.evidence = self.house.evidence(self.reference, ratio)

    def _follow(self, betas: NDArray[np.float64]) -> Stage:
        for bath in self.house.baths:
            bath.follow(betas)
            bath.watch = bath.new_log(bath.count, len(betas), _NO_VARIABLES)
        return Stage(self.house.baths, len(betas), share=0.1 * len(betas) / self.sweeps)

    def _energies(self) -> NDArray[np.float64]:
        return (np.concatenate([bath.watch.energies for bath in self.house.baths]) - self.reference).astype(np.float64)


class Tuning:
    """Give every chain a ladder up to infinite temperature, and space it anew after rounds of doubling length.

    Attributes:
        logs, mixing, round_trips, parked: Of the last round that was long enough to watch.
    """

    activity = "tuning the ladder"

    def __init__(self, house: Bathhouse) -> None:
        self.house, request = house, house.request
        # One ladder alone could not be compared with anything.
        self._count = max(request.chains, 2)
        house.layouts.add_pairs(request.beta, stream(request.seed, 0))
        self._most_rungs = _affordable_rungs(house.layouts, self._count)
        rungs = min(_FIRST_RUNGS, self._most_rungs)
        self.betas = np.r_[0, np.geomspace(house.hot_beta(), request.beta, rungs - 1)]
        start = request.start
        self._open([None if start is None else start[[k % len(start)]] for k in range(self._count)])
        self.logs: list[Log] = []
        self.mixing = Mixing(math.inf, 0)
        self.round_trips, self.parked = 0, False
        self._sweeps = 0
        self._rounds = None if request.warmup is None else _doubling_rounds(request.warmup)

    def next_stage(self) -> Stage | None:
        baths = self.house.baths
        if self.logs:
            self.mixing, self.round_trips = measure_mixing(self.logs), sum(bath.ladder.round_trips for bath in baths)
            self.parked = any(bath.ladder.has_parked for bath in baths)
        sweeps = self._next_length()
        if not sweeps:
            return None
        if self._sweeps:
            self._respace()
        self._sweeps, skipped = sweeps, _LADDER_ROWS // 4
        self.logs = self.house.watch(sweeps, _LADDER_ROWS, skipped) if sweeps >= _LADDER_ROWS + skipped else []
        return Stage(self.house.baths, sweeps, share=0.02)

    def evidence(self, logs: Sequence[Log], round_trips: int) -> Evidence:
        energies = np.array([log.energies.T for log in logs])
        reference = int(energies[:, :, -1].min())
        ratio, error = bridge_evidence(self.betas, (energies - reference).astype(np.float64))
        # Until the replicas have all been renewed the ladders remember their start, which no log this short can show.
        staleness = min(self._count * len(self.betas) / max(round_trips, 1), len(self.betas))
        return self.house.evidence(reference, (ratio, error * math.sqrt(max(staleness, 1))))

    def _next_length(self) -> int:
        if self._rounds is not None:
            return self._rounds.pop() if self._rounds else 0
        renewed = self.round_trips >= self._count * len(self.betas) / 2 and not self.parked
        if self.mixing.known and renewed and self._sweeps >= _SHORTEST_LAST_ROUND:
            return 0
        # The limit is for four chains: asking for more must not make each of them worse.
        seconds = 4 * 2 * self._sweeps * self.house.baths[0].step_seconds
        return 0 if self.logs and seconds > _TUNING_SECONDS else max(2 * self._sweeps, _FIRST_ROUND)

    def _respace(self) -> None:
        baths, before = self.house.baths, self.betas
        lengths = distances([bath.ladder for bath in baths])
        rungs = min(max(rungs_for(lengths), _FEWEST_RUNGS), self._most_rungs)
        rungs = len(before) if 0.8 * len(before) < rungs < 1.15 * len(before) else rungs
        self.betas = spaced(before, lengths, rungs)
        if rungs == len(before):
            for bath in baths:
                bath.ladder = new_ladder(self.betas, bath.ladder)
        else:
            nearest = np.rint(np.interp(self.betas, before, np.arange(len(before)))).astype(np.intp)
            self._open([bath.states(bath.ladder.replicas[nearest]) for bath in baths])

    def _open(self, states: Sequence[NDArray[np.bool_] | None]) -> None:
        layouts, rungs = self.house.layouts, len(self.betas)
        baths = self.house.open(layouts.suited_to(rungs), [rungs] * self._count, states)
        pairs = layouts.pairs.copy()
        pairs[:, :, :2] = baths[0].places[pairs[:, :, :2]]
        for bath in baths:
            bath.ladder = new_ladder(self.betas)
            bath.offer_pairs(pairs)


def _affordable_rungs(layouts: Layouts, ladders: int) -> int:
    rungs = _MOST_RUNGS
    while rungs > _FEWEST_RUNGS and (
        layouts.sweep_seconds(rungs) > _LONGEST_SWEEP_SECONDS
        or rungs * ladders * layouts.model.size > _MOST_LADDER_SPINS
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
