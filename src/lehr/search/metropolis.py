"""The Metropolis loop behind descent, annealing, tempering and random search.

They differ only in temperatures and restarts. A task's walkers move in step, so that a batch function can score all
their candidates at once. The kinds of move are chosen by probability matching.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import by_class, inline, kernel
from lehr.jit.scalars import minimum
from lehr.numerics.acceptance import variate
from lehr.numerics.random import RngState, next_u64, uniform
from lehr.numerics.schedules import rung_at
from lehr.numerics.tempering import Ladder, exchange
from lehr.search.incumbent import struct_type
from lehr.search.object_walkers import ObjectWalkerState, attempt_objects
from lehr.search.row_walkers import RowWalkerState, attempt_rows

WALKER = struct_type(
    # A move is taken if the candidate's cost is at most the limit. The multiplier scales the task's temperature.
    floats="cost best limit candidate multiplier",
    # Steps since the last restart, the last of them that gained, and how many more to take whatever they cost.
    integers="kind taken age gained forced position first last",
)
HOTTEST = 1e300
TABLE_SIZE = 64
_ADAPT_STEPS = 256
# Every kind of move keeps this much of an equal share, and credit fades at this rate.
_LEAST_SHARE = 0.15
_MEMORY = 0.95


class WalkState(NamedTuple):
    """A task's state, but for its walkers' positions.

    Attributes:
        table: Indices into `kinds`, in the proportions in which they are tried.
        credit: For each kind, how often it was tried and how far it moved the cost. Empty to keep the proportions.
        changes: The latest changes of cost that were proposed, in a ring whose length is a power of two.
        costs: The first walker's latest cost at each temperature, or just its latest.
        patience: Restart after this many steps with no gain, beyond those that the last gain took. Negative for never.
        scramble: How many moves are forced to make a restart.
    """

    walkers: NDArray[np.void]
    record: Any
    rng_state: RngState
    kinds: NDArray[np.int64]
    table: NDArray[np.int64]
    credit: NDArray[np.float64]
    variates: NDArray[np.float32]
    changes: NDArray[np.float64]
    costs: NDArray[np.float64]
    patience: int = -1
    scramble: int = 1


class ExchangeState(NamedTuple):
    ladder: Ladder
    interval: int
    energies: NDArray[np.float64]
    uniforms: NDArray[np.float64]


# attempt(positions, walkers, listener) has each walker try its kind of move, and sets "candidate" and "taken".
_attempt = by_class({RowWalkerState: attempt_rows, ObjectWalkerState: attempt_objects})


@kernel
def walk(
    state: WalkState,
    positions: RowWalkerState | ObjectWalkerState,
    swaps: ExchangeState | None,
    temperatures: NDArray[np.float64],
    first: int,
    last: int,
    total: int,
    listener: int,
) -> None:
    walkers, record = state.walkers, state.record
    rung, rung_ends, temperature = 0, first, 0.0
    while first < last and record["best"] > record["target"]:
        if first >= rung_ends:
            rung = rung_at(first, total, len(temperatures))
            # A step or two early, so that rounding cannot skip a change.
            temperature, rung_ends = temperatures[rung], (rung + 1) * total // len(temperatures) - 1
        for walker in walkers:
            word = next_u64(state.rng_state)
            walker["kind"] = state.kinds[state.table[word & (TABLE_SIZE - 1)]]
            allowance = temperature * walker["multiplier"] * variate(state.variates, word)
            walker["limit"] = walker["cost"] + (HOTTEST if walker["forced"] else allowance)
        _attempt(positions, walkers, listener)
        for walker in walkers:
            change = walker["candidate"] - walker["cost"]
            state.changes[walker["age"] & (len(state.changes) - 1)] = change
            if len(state.credit):
                state.credit[walker["kind"], 0] += 1
            walker["age"] += 1
            if walker["taken"]:
                walker["cost"], walker["best"] = walker["candidate"], minimum(walker["best"], walker["candidate"])
                if len(state.credit) and abs(change) < math.inf:
                    state.credit[walker["kind"], 1] += abs(change)
                if change < 0:
                    walker["gained"] = walker["age"]
            if walker["forced"]:
                walker["forced"] -= state.patience != 0
                walker["age"] = walker["gained"] = 0
            elif 0 <= state.patience < walker["age"] - 2 * walker["gained"]:
                walker["forced"] = state.scramble
        state.costs[minimum(rung, len(state.costs) - 1)] = walkers[0]["cost"]
        first += 1
        if len(state.credit) and first % _ADAPT_STEPS == 0:
            _reweigh(state)
        if swaps is not None:  # noqa: SIM102 - Numba leaves out the branch only if the test stands alone.
            if first % swaps.interval == 0:
                _swap_temperatures(state, swaps)


@inline
def _reweigh(state: WalkState) -> None:
    """Try each kind of move in proportion to how far an attempt at it has lately moved the cost."""
    credit, total = state.credit, 0.0
    for kind in state.kinds:
        total += credit[kind, 1] / (credit[kind, 0] + 1)
    place, reach = 0, 0.5
    for k in range(len(state.kinds) * (0 < total < math.inf)):
        kind = state.kinds[k]
        earned = credit[kind, 1] / (credit[kind, 0] + 1) / total
        reach += TABLE_SIZE * (_LEAST_SHARE / len(state.kinds) + (1 - _LEAST_SHARE) * earned)
        while place + 1 <= reach:
            state.table[place] = k
            place += 1
        credit[kind, 0] *= _MEMORY
        credit[kind, 1] *= _MEMORY


@inline
def _swap_temperatures(state: WalkState, swaps: ExchangeState) -> None:
    for k in range(len(state.walkers)):
        swaps.energies[k], swaps.uniforms[k] = minimum(state.walkers[k]["cost"], HOTTEST), uniform(state.rng_state)
    exchange(swaps.ladder, swaps.energies, swaps.uniforms)
    for rung in range(len(state.walkers)):
        state.walkers[swaps.ladder.replicas[rung]]["multiplier"] = 1 / swaps.ladder.betas[rung]
