"""The one loop of descent, annealing, tempering and random search, which differ only in temperatures and restarts.

A team's walkers move in step, so that a batch function can score all their candidates at once.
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
from lehr.search.row_walkers import Rows, attempt_rows
from lehr.search.state_walkers import States, attempt_states

WALKER = np.dtype(
    [
        # A move is taken if the candidate's cost is at most the limit. Heat multiplies the team's temperature.
        *((name, np.float64) for name in ("cost", "best", "limit", "candidate", "heat")),
        # Steps since the last restart, the last of them that gained, and how many more to take whatever they cost.
        *((name, np.int64) for name in ("kind", "taken", "age", "gained", "forced", "position", "first", "last")),
    ]
)
HOTTEST = 1e300
TABLE_SIZE = 64
_ADAPT_STEPS = 256
# Every kind of move keeps this much of an equal share, and credit fades at this rate.
_LEAST_SHARE = 0.15
_MEMORY = 0.95


class Walk(NamedTuple):
    """The state of a team, but for where its walkers stand.

    Attributes:
        table: Indices into `kinds`, in the proportions in which they are tried.
        credit: For each kind, how often it was tried and how far it moved the cost. Empty to keep the proportions.
        changes: The latest changes of cost that were proposed, in a ring whose length is a power of two.
        costs: The first walker's latest cost at each temperature, or just its latest.
        patience: Restart after this many steps with no gain, beyond those that the last gain took. Negative for never.
        scramble: How many moves are forced to make a restart.
    """

    walkers: NDArray[np.void]
    ledger: Any
    rng_state: RngState
    kinds: NDArray[np.int64]
    table: NDArray[np.int64]
    credit: NDArray[np.float64]
    variates: NDArray[np.float32]
    changes: NDArray[np.float64]
    costs: NDArray[np.float64]
    patience: int
    scramble: int


class Exchange(NamedTuple):
    ladder: Ladder
    interval: int
    energies: NDArray[np.float64]
    uniforms: NDArray[np.float64]


# attempt(places, walkers, listener) has each walker try its kind of move, and sets "candidate" and "taken".
_attempt = by_class({Rows: attempt_rows, States: attempt_states})


@kernel
def walk(
    team: Walk,
    places: Rows | States,
    swaps: Exchange | None,
    temperatures: NDArray[np.float64],
    first: int,
    last: int,
    total: int,
    listener: int,
) -> None:
    walkers, ledger = team.walkers, team.ledger
    rung, rung_ends, temperature = 0, first, 0.0
    while first < last and ledger["best"] > ledger["target"]:
        if first >= rung_ends:
            rung = rung_at(first, total, len(temperatures))
            # A step or two early, so that rounding cannot skip a change.
            temperature, rung_ends = temperatures[rung], (rung + 1) * total // len(temperatures) - 1
        for walker in walkers:
            word = next_u64(team.rng_state)
            walker["kind"] = team.kinds[team.table[word & (TABLE_SIZE - 1)]]
            allowance = temperature * walker["heat"] * variate(team.variates, word)
            walker["limit"] = walker["cost"] + (HOTTEST if walker["forced"] else allowance)
        _attempt(places, walkers, listener)
        for walker in walkers:
            change = walker["candidate"] - walker["cost"]
            team.changes[walker["age"] & (len(team.changes) - 1)] = change
            if len(team.credit):
                team.credit[walker["kind"], 0] += 1
            walker["age"] += 1
            if walker["taken"]:
                walker["cost"], walker["best"] = walker["candidate"], minimum(walker["best"], walker["candidate"])
                if len(team.credit) and abs(change) < math.inf:
                    team.credit[walker["kind"], 1] += abs(change)
                if change < 0:
                    walker["gained"] = walker["age"]
            if walker["forced"]:
                walker["forced"], walker["age"], walker["gained"] = walker["forced"] - (team.patience != 0), 0, 0
            elif 0 <= team.patience < walker["age"] - 2 * walker["gained"]:
                walker["forced"] = team.scramble
        first, team.costs[minimum(rung, len(team.costs) - 1)] = first + 1, walkers[0]["cost"]
        if len(team.credit) and first % _ADAPT_STEPS == 0:
            _reweigh(team)
        if swaps is not None:  # noqa: SIM102 - Numba leaves out the branch only if the test stands alone.
            if first % swaps.interval == 0:
                _swap_temperatures(team, swaps)


@inline
def _reweigh(team: Walk) -> None:
    """Try each kind of move in proportion to how far an attempt at it has lately moved the cost."""
    credit, total = team.credit, 0.0
    for kind in team.kinds:
        total += credit[kind, 1] / (credit[kind, 0] + 1)
    place, reach = 0, 0.5
    for k in range(len(team.kinds) * (0 < total < math.inf)):
        kind = team.kinds[k]
        earned = credit[kind, 1] / (credit[kind, 0] + 1) / total
        reach += TABLE_SIZE * (_LEAST_SHARE / len(team.kinds) + (1 - _LEAST_SHARE) * earned)
        while place + 1 <= reach:
            team.table[place] = k
            place += 1
        credit[kind, 0] *= _MEMORY
        credit[kind, 1] *= _MEMORY


@inline
def _swap_temperatures(team: Walk, swaps: Exchange) -> None:
    for k in range(len(team.walkers)):
        swaps.energies[k], swaps.uniforms[k] = minimum(team.walkers[k]["cost"], HOTTEST), uniform(team.rng_state)
    exchange(swaps.ladder, swaps.energies, swaps.uniforms)
    for rung in range(len(team.walkers)):
        team.walkers[swaps.ladder.replicas[rung]]["heat"] = 1 / swaps.ladder.betas[rung]
