"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983) and descent, by swaps, three-cycles and 2-opt moves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.methods import TOUR_MOVES
from lehr.base.errors import InputError
from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, widened
from lehr.numerics.acceptance import variate, variates
from lehr.numerics.random import RngState, new_rng_state, next_u64, pick
from lehr.numerics.schedules import RUNGS, quench, rung_at, temperature_after
from lehr.run.restarts import Restarts, most_tasks, unbroken_length
from lehr.run.stages import Stage
from lehr.tours.array_tour import reverse, wrapped
from lehr.tours.circuit import NEIGHBOURS, Circuit, arc, nodes_to_stops, stops_to_nodes
from lehr.tours.distances import Cities, Floats
from lehr.tours.job import PendingTours, TourJob, TourMethod

_SWAP, _CYCLE, _REVERSE = range(len(TOUR_MOVES))
_DEFAULT_RUNS, _DEFAULT_MOVES_PER_CITY, _MAX_DEFAULT_MOVES = 2, 5000, 50_000_000
# The range of temperatures, in typical distances between a city's nearest neighbour and its farthest.
_HOT, _COLD, _QUENCH = 0.5, 0.02, 0.03
_UPHILL_SAMPLES = 1000
_MOVE_SECONDS = 5e-8
_LENGTH, _BEST, _SAVED = range(3)


class _TourWalkState(NamedTuple):
    """One run's tour, by stops rather than nodes.

    Attributes:
        weights: The length of the arc after each place, or minus infinity if it is fixed.
        totals: The `_LENGTH` of the tour, that of the `_BEST` so far, and that of the one `_SAVED` in `best`.
        spots: The places of the cities that a move exchanges.
    """

    order: Cities
    places: Cities
    weights: Floats
    best: Cities
    totals: Floats
    spots: NDArray[np.int64]
    moves: NDArray[np.int64]
    variates: NDArray[np.float32]
    rng_state: RngState


def checked_moves(moves: Any, *, symmetric: bool) -> NDArray[np.int64]:
    if not symmetric and "reverse" in (moves or ()):
        raise InputError("the move 'reverse' needs symmetric distances; use 'swap' and 'cycle'")
    # Reversals do the most good, so by default they get half of the attempts.
    usual = (*TOUR_MOVES, "reverse") if symmetric else TOUR_MOVES[:_REVERSE]
    return np.array([TOUR_MOVES.index(move) for move in moves or usual], np.int64)


class TourAnnealingSearch(TourMethod):
    """Independent runs, which anneal by a `rule`, or descend if there is none."""

    def __init__(self, job: TourJob, moves: NDArray[np.int64], rule: str | None) -> None:
        self._job, self._rule = job, rule
        budget = job.budget
        runs = budget.runs or (budget.threads if budget.seconds else _DEFAULT_RUNS)
        runs = min(runs, most_tasks(budget, _MOVE_SECONDS * job.problem.size))
        self._walkers = [_TourWalkTask(job, run, moves, rule) for run in range(runs)]
        steps = min(_DEFAULT_MOVES_PER_CITY * job.problem.size // (1 if rule else 5), _MAX_DEFAULT_MOVES)
        self._default_steps = round(steps * job.share_left)
        self._restarts = Restarts(budget, self._default_steps)
        self._begun = False

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        job, begun, self._begun = self._job, self._begun, True
        if job.solved:
            return None
        if not self._rule:
            steps = unbroken_length(job.budget, self._default_steps)
            return None if begun else Stage(self._walkers, steps, seconds_left)
        if stage := self._restarts.next_stage(self._walkers, seconds_left):
            ladder = self._ladder(stage.steps)
            for walker in self._walkers:
                walker.ladder = ladder
        return stage

    def _ladder(self, steps: int | None) -> Floats:
        job, unit = self._job, self._job.problem.geometry.unit
        circuit, generator = job.circuit, job.generator()
        lengths = circuit.near_lengths[: circuit.dummy, int(circuit.dummy < circuit.size) :]
        spreads = np.where(lengths < np.inf, lengths, lengths[:, :1]).max(axis=1) - lengths[:, 0]
        scale = float(np.median(spreads[spreads > 0])) if (spreads > 0).any() else 1.0
        stops = generator.integers(circuit.dummy >> circuit.doubled, size=(4, _UPHILL_SAMPLES))
        between = circuit.geometry.between
        changes = between(*stops[[0, 2]]) + between(*stops[[1, 3]]) - between(*stops[:2]) - between(*stops[2:])
        natural = np.geomspace(_HOT, _COLD, RUNGS) * scale
        ladder: Floats = job.options.schedule.ladder(natural * unit, changes[changes > 0] * unit, steps) / unit
        if job.options.schedule.is_default:
            quench(ladder, _QUENCH)
        return ladder

    def pending(self) -> PendingTours:
        return PendingTours(sum(walker.moves for walker in self._walkers) - self._job.evaluations)


class _TourWalkTask:
    def __init__(self, job: TourJob, run: int, moves: NDArray[np.int64], rule: str | None) -> None:
        self._job, self._run, self._moves, self._rule = job, run, moves, rule
        self._new_generator = job.reserve_generator()
        self._incumbent = job.new_incumbent()
        self._walk: _TourWalkState | None = None
        self.step_seconds = _MOVE_SECONDS + 1e-12 * job.problem.size
        self.ladder, self.moves = np.zeros(1), 0

    def _begin(self) -> _TourWalkState:
        circuit, generator = self._job.circuit, self._new_generator()
        nodes = self._job.first_tour(self._run, "nearest", generator)
        order, length = nodes_to_stops(circuit, nodes), self._incumbent.offer(nodes)
        weights = circuit.weights(stops_to_nodes(circuit, order))[circuit.doubled :: 1 + circuit.doubled].copy()
        return _TourWalkState(
            order=order,
            places=np.argsort(order).astype(np.int32),
            weights=weights,
            best=order.copy(),
            totals=np.full(3, length),
            spots=np.zeros(3, np.int64),
            moves=self._moves,
            variates=variates(self._rule or "metropolis"),
            rng_state=new_rng_state(generator),
        )

    def advance(self, first: int, last: int, total: int) -> bool:
        job = self._job
        walk = self._walk = self._walk or self._begin()
        _take_steps(job.circuit, walk, self.ladder, first, last, total)
        self.moves += last - first
        if walk.totals[_BEST] < self._incumbent.length:
            best = walk.best if walk.totals[_SAVED] == walk.totals[_BEST] else walk.order
            self._incumbent.offer(stops_to_nodes(job.circuit, best))
        if self._rule and not self._run:
            job.temperature = temperature_after(self.ladder, last, total) * job.problem.geometry.unit
        return self._incumbent.length <= job.lower_bound


@inline
def _partner(circuit: Circuit, walk: _TourWalkState, city: int, side: int) -> int:
    """The place of a city that might follow this one, or for side 1 come before it. Mostly it is a neighbour."""
    node, rank = (city << circuit.doubled) | (circuit.doubled & ~side), pick(walk.rng_state, NEIGHBOURS + 2)
    if rank < NEIGHBOURS and circuit.near_lengths[node, rank] < np.inf:
        return widened(walk.places[circuit.near[node, rank] >> circuit.doubled])
    return pick(walk.rng_state, len(walk.order))


@inline
def _rotate(walk: _TourWalkState, count: int, direction: int) -> None:
    """Move the city at each of the `spots` to the one before it, or with `direction` -1 to the one after."""
    for k in range(count - 1):
        k = k if direction > 0 else count - 2 - k
        i, j = walk.spots[k], walk.spots[k + 1]
        walk.order[i], walk.order[j] = walk.order[j], walk.order[i]


@inline
def _exchange_cost(circuit: Circuit, walk: _TourWalkState, count: int, settle: bool) -> float:
    """The change in length now that the cities have moved. With `settle`, bring weights and places up to date."""
    size, change = len(walk.order), 0.0
    for k in range(count):
        for side in range(2):
            edge = wrapped(walk.spots[k] - side, size)
            counted = False
            for other in range(count * side):
                counted = counted or walk.spots[other] == edge
            if not counted:
                length = arc(circuit, walk.order[edge], walk.order[wrapped(edge + 1, size)])
                change += length - walk.weights[edge]
                if settle:
                    walk.weights[edge] = length
        if settle:
            walk.places[walk.order[walk.spots[k]]] = walk.spots[k]
    return change


@inline
def _leave(walk: _TourWalkState, change: float) -> None:
    """Account for a move that is about to be made. The best tour is copied only when the walk climbs away from it."""
    totals = walk.totals
    if change > 0 and totals[_LENGTH] < totals[_SAVED] and totals[_LENGTH] == totals[_BEST]:
        copy_range(walk.order, walk.best, 0, len(walk.order))
        totals[_SAVED] = totals[_LENGTH]
    totals[_LENGTH] += change
    if totals[_LENGTH] < totals[_BEST]:
        totals[_BEST] = totals[_LENGTH]


@inline
def _try_reversal(circuit: Circuit, walk: _TourWalkState, i: int, j: int, limit: float) -> None:
    """Exchange the edges after places i and j."""
    order, weights, size = walk.order, walk.weights, len(walk.order)
    i, j = (j, i) if 2 * wrapped(j - i, size) > size else (i, j)
    after = wrapped(i + 1, size)
    joined, rejoined = arc(circuit, order[i], order[j]), arc(circuit, order[after], order[wrapped(j + 1, size)])
    change = joined + rejoined - weights[i] - weights[j]
    if change <= limit and j != i and j != after:
        _leave(walk, change)
        reverse(order, walk.places, weights, after, wrapped(j - i, size))
        weights[i], weights[j] = joined, rejoined


@inline
def _try_exchange(circuit: Circuit, walk: _TourWalkState, count: int, limit: float) -> None:
    spots = walk.spots
    if spots[0] == spots[1] or (count == 3 and (spots[2] == spots[0] or spots[2] == spots[1])):
        return
    _rotate(walk, count, 1)
    change = _exchange_cost(circuit, walk, count, False)
    _rotate(walk, count, -1)
    if change <= limit:
        _leave(walk, change)
        _rotate(walk, count, 1)
        _exchange_cost(circuit, walk, count, True)


@kernel
def _take_steps(circuit: Circuit, walk: _TourWalkState, ladder: Floats, first: int, last: int, total: int) -> None:
    size = len(walk.order)
    for step in range(first, last):
        limit = ladder[rung_at(step, total, len(ladder))] * variate(walk.variates, next_u64(walk.rng_state))
        move = walk.moves[pick(walk.rng_state, len(walk.moves))]
        place = pick(walk.rng_state, size)
        side = pick(walk.rng_state, 2)
        there = _partner(circuit, walk, walk.order[place], side)
        if move == _REVERSE:
            _try_reversal(circuit, walk, wrapped(place - side, size), wrapped(there - side, size), limit)
            continue
        # The partner comes next to the city, and in a cycle the city that it displaces goes next to one of its own.
        walk.spots[0], walk.spots[1] = wrapped(place + 1 - 2 * side, size), there
        if move == _CYCLE:
            side = pick(walk.rng_state, 2)
            walk.spots[2] = wrapped(_partner(circuit, walk, walk.order[walk.spots[0]], side) - 1 + 2 * side, size)
        _try_exchange(circuit, walk, 2 if move == _SWAP else 3, limit)
