"""Ejection chains under adaptive penalties, after Yagiura, Ibaraki and Glover (2004).

A job is lifted and put down at another agent, where it may eject a second job, and so on. Shifts and swaps are the
shortest chains. They are searched depth first, for one that passes a Metropolis threshold. The energy is written as
reduced costs plus a charge on each agent for idle or missing room. No term of that is negative, so Lin and Kernighan's
gain criterion prunes well: a chain goes on only while it would pass if the agents that it has left open came out even.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, maximum
from lehr.jit.vectors import aligned_zeros
from lehr.numerics.random import below, next_word

# `best` is the least cost of feasible places, and `work` counts the placements that were weighed.
_COUNTERS = np.dtype(
    [(name, np.float64) for name in ("cost", "best", "temperature", "least_penalty")]
    + [("word", np.uint64), ("work", np.int64), ("chains", np.int64), ("overloaded", np.int64)]
)
_LINK = np.dtype([(name, np.int64) for name in ("depth", "agent", "job")] + [("change", np.float64)])
_DEPTH, _BRANCHES, _MOST_TRIED = 6, 256, 2500
# One chain in so many is double, and one in so many starts from an overloaded agent.
_DOUBLE, _FOCUSED = 4, 5
_RISE, _FALL, _PENALTY_RANGE = 1.02, 0.9, 1e6


class EjectionState(NamedTuple):
    """One walk's state.

    Attributes:
        reduced, ranked: The reduced cost of each job at each agent, and each job's agents from the cheapest.
        idle_prices, penalties: For a unit of each agent's resources that is unused, and that is missing.
        excess: The loads less the capacities.
        members, counts: Each agent's jobs, and how many they are.
        lifted: Whether each job is in the chain.
        chain: In each link, the job of the link before goes to `agent`, and `job` is lifted from there.
        branches: Links yet to be tried.
    """

    costs: Vector
    needs: Vector
    reduced: Vector
    ranked: Indices
    idle_prices: Vector
    penalties: Vector
    excess: Vector
    places: Indices
    best_places: Indices
    members: Indices
    counts: Indices
    lifted: Any
    chain: Any
    branches: Any
    counters: Any


def new_state(
    costs: Vector,
    needs: Vector,
    capacities: Vector,
    prices: Vector,
    places: Indices,
    unit: float,
    rng: np.random.Generator,
) -> EjectionState:
    """Jobs whose place is −1, or is shut, start where they are cheapest. `unit` is a typical price."""
    (jobs, agents), everyone = costs.shape, np.arange(len(costs))
    reduced = costs + np.einsum("jak,ak->ja", needs, prices)
    reduced -= reduced.min(axis=1, keepdims=True)
    ranked = np.lexsort((rng.random(costs.shape), reduced))
    places = np.where((places >= 0) & (costs[everyone, places] < math.inf), places, ranked[:, 0])
    excess, counts = -capacities, np.bincount(places, minlength=agents)
    np.add.at(excess, places, needs[everyone, places])
    members, order = np.zeros((agents, jobs), np.int64), np.argsort(places, kind="stable")
    members[places[order], everyone - (np.cumsum(counts) - counts)[places[order]]] = order
    counters = aligned_zeros((1,), _COUNTERS)[0]
    counters["cost"], counters["best"] = costs[everyone, places].sum(), math.inf
    counters["word"], counters["least_penalty"] = rng.bit_generator.random_raw(), 1e-3 * unit
    return EjectionState(
        costs=costs,
        needs=needs,
        reduced=reduced,
        ranked=ranked,
        idle_prices=prices.copy(),
        penalties=np.full(prices.shape, max(prices.max(), 0.1 * unit)),
        excess=excess,
        places=places,
        best_places=places.copy(),
        members=members,
        counts=counts,
        lifted=np.zeros(jobs, bool),
        chain=np.zeros(_DEPTH + 3, _LINK),
        branches=np.zeros(_BRANCHES, _LINK),
        counters=counters,
    )


@inline
def _draw(state: EjectionState, bound: int) -> int:
    state.counters["word"] = next_word(state.counters["word"])
    return below(state.counters["word"], bound)  # type: ignore[no-any-return]


@inline
def _charge(state: EjectionState, agent: int, coming: int, going: int) -> float:
    """An agent's charge if one job came and another went. Either may be −1."""
    total, a = 0.0, np.uint64(agent)
    for k in range(np.uint64(state.excess.shape[1])):
        excess = state.excess[a, k]
        excess += state.needs[np.uint64(coming), a, k] if coming >= 0 else 0.0
        excess -= state.needs[np.uint64(going), a, k] if going >= 0 else 0.0
        total += maximum(state.penalties[a, k] * excess, -state.idle_prices[a, k] * excess)
    return total


@inline
def _is_overloaded(state: EjectionState, agent: int) -> bool:
    most = 0.0
    for k in range(state.excess.shape[1]):
        most = maximum(most, state.excess[agent, k])
    return most > 0


@subroutine
def _load(state: EjectionState, agent: int, job: int, sign: float) -> None:
    for k in range(state.excess.shape[1]):
        state.excess[agent, k] += sign * state.needs[job, agent, k]


@subroutine
def _link(state: EjectionState, depth: int, sign: float) -> None:
    """Apply a link of the chain to the loads, or with a sign of −1 take it back."""
    link = state.chain[depth]
    if depth:
        _load(state, link["agent"], state.chain[depth - 1]["job"], sign)
    if link["job"] >= 0:
        _load(state, link["agent"], link["job"], -sign)
        state.lifted[link["job"]] = sign > 0


@inline
def _set(link: Any, depth: int, agent: int, job: int, change: float) -> None:
    link["depth"], link["agent"], link["job"], link["change"] = depth, agent, job, change


@inline
def _within(state: EjectionState, job: int, limit: float) -> int:
    """At how many agents a job's reduced cost is below a limit."""
    count = 0
    while count < len(state.counts) and state.reduced[job, state.ranked[job, count]] < limit:
        count += 1
    return count


@inline
def _search(state: EjectionState, first: int, threshold: float, double: bool) -> int:
    """The last link of a chain that passes, with the loads changed to match, or −1.

    A double chain leaves its first two agents open, and so can trade two jobs for one.
    """
    chain, branches, reduced = state.chain, state.branches, state.reduced
    home = second = state.places[first]
    change = _charge(state, home, -1, first) - _charge(state, home, -1, -1) - reduced[first, home]
    _set(branches[0], 0, home, first, change)
    depth, waiting, tried = -1, 1, 0
    while waiting and tried < _MOST_TRIED:
        waiting -= 1
        link = branches[waiting]
        while depth >= link["depth"]:
            _link(state, depth, -1.0)
            depth -= 1
        depth, job, change = depth + 1, link["job"], link["change"]
        _set(chain[depth], depth, link["agent"], job, change)
        _link(state, depth, 1.0)
        second = chain[1]["agent"] if double and depth else home
        hole = _charge(state, home, -1, -1)
        forgiven = hole + (_charge(state, second, -1, -1) if second != home else 0.0)
        count = _within(state, job, threshold + forgiven - change)
        least, last_agent, last_job = threshold, -1, -1
        offset, top = _draw(state, count), waiting
        tried += 8 + count
        for rank in range(offset, offset + count):
            agent = state.ranked[job, rank - count * (rank >= count)]
            if agent == state.places[job]:
                continue
            before = _charge(state, agent, -1, -1)
            base = change + reduced[job, agent] - before
            ended = base + _charge(state, agent, job, -1)
            if ended < least:
                least, last_agent, last_job = ended, agent, -1
            revisited = (agent == home) | (agent == second)
            opened, limit = revisited or (double and not depth), threshold + forgiven - (before if revisited else 0.0)
            tried += state.counts[agent]
            for k in range(np.uint64(state.counts[agent])):
                other = state.members[np.uint64(agent), k]
                after = _charge(state, agent, job, other)
                total = base + after - reduced[np.uint64(other), np.uint64(agent)]
                if total - (after if opened else 0.0) >= limit or state.lifted[other]:
                    continue
                closed = total - hole + reduced[other, home]
                if agent != home and closed < least:
                    closed += _charge(state, home, other, -1)
                    if closed < least:
                        least, last_agent, last_job = closed, agent, other
                if waiting < _BRANCHES and depth < _DEPTH:
                    # The most promising is tried first.
                    slot = waiting
                    if waiting > top and branches[waiting - 1]["change"] < total:
                        slot, ahead = waiting - 1, branches[waiting - 1]
                        _set(branches[waiting], depth + 1, ahead["agent"], ahead["job"], ahead["change"])
                    _set(branches[slot], depth + 1, agent, other, total)
                    waiting += 1
        if last_agent >= 0:
            _set(chain[depth + 1], depth + 1, last_agent, last_job, least)
            _set(chain[depth + 2], depth + 2, home, -1, least)
            last = depth + 1 + (last_job >= 0)
            for each in range(depth + 1, last + 1):
                _link(state, each, 1.0)
            state.counters["work"] += tried
            return last
    for each in range(depth, -1, -1):
        _link(state, each, -1.0)
    state.counters["work"] += tried
    return -1


@inline
def _move(state: EjectionState, job: int, agent: int) -> None:
    old, k = state.places[job], 0
    while state.members[old, k] != job:
        k += 1
    state.counts[old] -= 1
    state.members[old, k] = state.members[old, state.counts[old]]
    state.members[agent, state.counts[agent]] = job
    state.counts[agent] += 1
    state.places[job], state.lifted[job] = agent, False
    state.counters["cost"] += state.costs[job, agent] - state.costs[job, old]


@subroutine
def _take_stock(state: EjectionState) -> None:
    """Find an overloaded agent, at random. If there is none, the places may be the best so far."""
    agents, counters = len(state.counts), state.counters
    offset, counters["overloaded"] = _draw(state, agents), -1
    for k in range(offset, offset + agents):
        if _is_overloaded(state, k - agents * (k >= agents)):
            counters["overloaded"] = k - agents * (k >= agents)
            return
    if counters["cost"] < counters["best"]:
        counters["best"] = counters["cost"]
        copy_range(state.places, state.best_places, 0, len(state.places))


@inline
def _adapt(state: EjectionState) -> None:
    """Penalties rise where room is missing, and all fall when none is."""
    counters, most = state.counters, 0.0
    for agent in range(len(state.counts)):
        for k in range(state.excess.shape[1]):
            state.penalties[agent, k] *= _RISE if state.excess[agent, k] > 0 else 1.0
            most = maximum(most, state.penalties[agent, k])
    if counters["overloaded"] < 0 or most > _PENALTY_RANGE * counters["least_penalty"]:
        for agent in range(len(state.counts)):
            for k in range(state.excess.shape[1]):
                state.penalties[agent, k] = maximum(state.penalties[agent, k] * _FALL, counters["least_penalty"])


@kernel
def run_chains(state: EjectionState, work: int, goal: float) -> None:
    """Go on for about this much work, or until feasible places cost no more than the goal."""
    counters, jobs = state.counters, len(state.places)
    work += counters["work"]
    _take_stock(state)
    while counters["work"] < work and counters["best"] > goal:
        first, crowded = _draw(state, jobs), counters["overloaded"]
        if crowded >= 0 and state.counts[crowded] and not _draw(state, _FOCUSED):
            first = state.members[crowded, _draw(state, state.counts[crowded])]
        # Some thresholds are negative, or level moves would always come before longer chains that gain.
        threshold = -counters["temperature"] * math.log((1 + _draw(state, 1 << 20)) / (0.75 * (1 << 20)))
        last = _search(state, first, threshold, _draw(state, _DOUBLE) == 0)
        for depth in range(last):
            _move(state, state.chain[depth]["job"], state.chain[depth + 1]["agent"])
        if last > 0:
            _take_stock(state)
        counters["chains"] += 1
        if counters["chains"] % len(state.counts) == 0:
            _adapt(state)
