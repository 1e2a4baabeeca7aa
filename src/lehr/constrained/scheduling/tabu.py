"""Tabu search over the machines' sequences. Start times are computed, as longest paths.

A move takes a task to an end of its block on a critical path, or an end task into the block: the neighbourhood N7 of
Zhang, Li, Guan and Rao (2007). For a makespan, moves are judged by Balas and Vazacopoulos's estimate. For a sum of
terms they are carried out on trial.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lehr.constrained.draws import draw
from lehr.constrained.rows import Indices, Vector
from lehr.constrained.scheduling.graph import DisjunctiveGraph
from lehr.jit.decorators import inline, kernel, subroutine
from lehr.jit.scalars import copy_range, maximum, minimum, widened

# `least` is the lowest energy so far, and `best` the same if its schedule is feasible. `work` counts tasks visited.
COUNTERS = np.dtype(
    [("least", np.float64), ("best", np.float64), ("word", np.uint64)]
    + [(name, np.int64) for name in ("moves", "tried", "restart_at", "kicks", "work", "allowed")]
)
STEP_WORK = 4096
_LEAST_TENURE, _TENURES = 4, 8
_PATIENCE, _MOST_KICKS = 40, 12
# A trial costs as much as a move, so only about this many are made for each.
_TRIALS = 8


class ShopState(NamedTuple):
    """One walk's state.

    Attributes:
        sequence, positions: The task at each place, machine by machine, and each task's place.
        heads, tails: The longest path to each task's start, and from there to the one costly task.
        order, waiting: The tasks in topological order, and how many predecessors each still waits for.
        path: A critical path, backwards.
        tabu: Like `lags`: the move before which one task may not be put ahead of another again.
        moved: The estimated heads of the tasks that a move displaces.
    """

    sequence: Indices
    positions: Indices
    heads: Vector
    tails: Vector
    order: Indices
    waiting: Indices
    path: Indices
    tabu: Indices
    moved: Vector
    best_sequence: Indices
    best_heads: Vector
    counters: Any


@inline
def _lag(graph: DisjunctiveGraph, u: Any, v: Any) -> float:
    return graph.lags[np.uint64(graph.lag_rows[np.uint64(u)] + graph.places[np.uint64(v)])]  # type: ignore[no-any-return]


@inline
def _arrive(state: ShopState, task: Any, time: float, ready: int) -> int:
    state.heads[task] = maximum(state.heads[task], time)
    state.waiting[task] -= 1
    state.order[np.uint64(ready)] = task
    return ready + (state.waiting[task] == 0)  # type: ignore[no-any-return]


@subroutine
def _schedule(graph: DisjunctiveGraph, state: ShopState) -> float:
    """Set the heads, and return the energy, or ∞ if the sequences make a cycle."""
    size, ready, after = len(state.heads), 0, graph.after
    for task in range(size):
        count = widened(graph.before.starts[task + 1] - graph.before.starts[task])
        state.waiting[task] = count + (state.positions[task] > graph.first[task])
        state.heads[task], state.order[np.uint64(ready)] = graph.release[task], task
        ready += state.waiting[task] == 0
    state.counters["work"] += size
    for done in range(size):
        if done == ready:
            return math.inf
        u = np.uint64(state.order[done])
        for k in range(after.starts[u], after.starts[u + np.uint64(1)]):
            ready = _arrive(state, after.places[k], state.heads[u] + after.values[k], ready)
        if state.positions[u] + 1 < graph.end[u]:
            v = np.uint64(state.sequence[np.uint64(state.positions[u] + 1)])
            ready = _arrive(state, v, state.heads[u] + _lag(graph, u, v), ready)
    energy = graph.constant
    for k in range(len(graph.costly)):
        energy += graph.weights[k] * maximum(state.heads[graph.costly[k]] - graph.due[k], 0.0)
    return energy


@inline
def _job_head(graph: DisjunctiveGraph, state: ShopState, task: Any) -> float:
    head = graph.release[task]
    for k in range(graph.before.starts[task], graph.before.starts[task + np.uint64(1)]):
        head = maximum(head, state.heads[graph.before.places[k]] + graph.before.values[k])
    return head  # type: ignore[no-any-return]


@inline
def _job_tail(graph: DisjunctiveGraph, state: ShopState, task: Any) -> float:
    tail = 0.0 if widened(task) == graph.costly[0] else -math.inf
    for k in range(graph.after.starts[task], graph.after.starts[task + np.uint64(1)]):
        tail = maximum(tail, state.tails[graph.after.places[k]] + graph.after.values[k])
    return tail


@inline
def _set_tails(graph: DisjunctiveGraph, state: ShopState) -> None:
    for done in range(len(state.heads) - 1, -1, -1):
        u = np.uint64(state.order[done])
        state.tails[u] = _job_tail(graph, state, u)
        if state.positions[u] + 1 < graph.end[u]:
            v = np.uint64(state.sequence[np.uint64(state.positions[u] + 1)])
            state.tails[u] = maximum(state.tails[u], state.tails[v] + _lag(graph, u, v))
    state.counters["work"] += len(state.heads) // 2


@inline
def _critical_path(graph: DisjunctiveGraph, state: ShopState) -> int:
    """Trace a random one back from a late task, and return its length."""
    task, late, length = -1, 0, 0
    for k in range(len(graph.costly)):
        if state.heads[graph.costly[k]] > graph.due[k]:
            late += 1
            task = graph.costly[k] if draw(state.counters, late) == 0 else task
    while task >= 0:
        state.path[length], u, ties, task = task, task, 0, -1
        length += 1
        for k in range(graph.before.starts[u], graph.before.starts[u + 1]):
            if state.heads[graph.before.places[k]] + graph.before.values[k] >= state.heads[u]:
                ties += 1
                task = widened(graph.before.places[k]) if draw(state.counters, ties) == 0 else task
        if state.positions[u] > graph.first[u]:
            v = state.sequence[state.positions[u] - 1]
            if state.heads[v] + _lag(graph, v, u) >= state.heads[u] and draw(state.counters, ties + 1) == 0:
                task = v
    return length


@subroutine
def _insert(state: ShopState, source: int, target: int) -> None:
    task, step = state.sequence[source], 1 if target > source else -1
    for place in range(source, target, step):
        state.sequence[place] = state.sequence[place + step]
        state.positions[state.sequence[place]] = place
    state.sequence[target], state.positions[task] = task, target


@inline
def _after_insert(state: ShopState, source: int, target: int, place: int) -> Any:
    """The task that would be at a place between the two."""
    return np.uint64(state.sequence[np.uint64(source if place == target else place + (1 if target > source else -1))])


@inline
def _estimate(graph: DisjunctiveGraph, state: ShopState, source: int, target: int) -> float:
    """The energy of the longest path through the displaced tasks, or ∞ if the move might close a cycle."""
    low, high, task = minimum(source, target), maximum(source, target), np.uint64(state.sequence[source])
    other = state.sequence[target]
    for k in range(graph.after.starts[task], graph.after.starts[task + np.uint64(1)] if target > source + 1 else 0):
        if state.tails[graph.after.places[k]] > state.tails[other]:
            return math.inf
    for k in range(graph.before.starts[task], graph.before.starts[task + np.uint64(1)] if target < source - 1 else 0):
        if state.heads[graph.before.places[k]] >= state.heads[other] + _lag(graph, other, state.sequence[target + 1]):
            return math.inf
    u = np.uint64(state.sequence[maximum(low - 1, 0)])
    time = state.heads[u] if low > graph.first[task] else -math.inf
    u = u if low > graph.first[task] else task
    for place in range(low, high + 1):
        v = _after_insert(state, source, target, place)
        time = state.moved[place] = maximum(_job_head(graph, state, v), time + _lag(graph, u, v))
        u = v
    v = np.uint64(state.sequence[high + 1]) if high + 1 < graph.end[task] else task
    time, longest = state.tails[v] if high + 1 < graph.end[task] else -math.inf, -math.inf
    for place in range(high, low - 1, -1):
        u = _after_insert(state, source, target, place)
        time = maximum(_job_tail(graph, state, u), time + _lag(graph, u, v))
        longest, v = maximum(longest, state.moved[place] + time), u
    state.counters["work"] += 2 + high - low
    return graph.constant + graph.weights[0] * (longest - graph.due[0])  # type: ignore[no-any-return]


@inline
def _reversed_arc(graph: DisjunctiveGraph, state: ShopState, source: int, place: int) -> int:
    """The entry of `tabu` for the order in which two places' tasks would be if one passed the other."""
    earlier, later = state.sequence[minimum(source, place)], state.sequence[maximum(source, place)]
    return graph.lag_rows[later] + graph.places[earlier]  # type: ignore[no-any-return]


@inline
def _score(graph: DisjunctiveGraph, state: ShopState, source: int, target: int) -> float:
    counters, step = state.counters, 1 if target > source else -1
    counters["tried"] += 1
    if len(graph.costly) == 1:
        energy = _estimate(graph, state, source, target)
    else:
        _insert(state, source, target)
        energy = _schedule(graph, state)
        _insert(state, target, source)
    for place in range(source + step, target + step if energy >= counters["least"] else source + step, step):
        if state.tabu[_reversed_arc(graph, state, source, place)] > counters["moves"]:
            return math.inf
    return energy


@inline
def _choose(graph: DisjunctiveGraph, state: ShopState, length: int) -> tuple[int, int]:
    """The best move that is not tabu; if there is none, or during a kick, a random swap. It may be no move at all."""
    source, target, least, ties, swaps, at = 0, 0, math.inf, 0, 0, 0
    while at < length:
        high = low = state.positions[state.path[at]]
        at += 1
        while at < length and low > graph.first[state.path[at - 1]] and state.path[at] == state.sequence[low - 1]:
            low, at = low - 1, at + 1
        swaps += high - low
        if high > low and least == math.inf and draw(state.counters, swaps) < high - low:
            source = low + draw(state.counters, high - low)
            target = source + 1
        for candidate in range(0 if state.counters["kicks"] else 4 * (high - low)):
            distance, kind = 1 + candidate // 4, candidate % 4
            one, two = (low, low + distance) if kind < 2 else (high, high - distance)
            repeated = (kind % 2 and distance == 1) or (kind >= 2 and distance == high - low)
            if repeated or (len(graph.costly) > 1 and draw(state.counters, 2 * length) >= _TRIALS):
                continue
            one, two = (two, one) if kind % 2 else (one, two)
            energy = _score(graph, state, one, two)
            ties = 1 if energy < least else ties + (energy == least)
            if energy <= least and energy < math.inf and draw(state.counters, ties) == 0:
                source, target, least = one, two, energy
    return source, target


@inline
def _keeps_limits(graph: DisjunctiveGraph, state: ShopState) -> bool:
    earliest, latest = math.inf, -math.inf
    for task in range(len(state.heads)):
        if state.heads[task] > graph.deadline[task]:
            return False
        if graph.end[task] - graph.first[task] > 1:
            earliest, latest = minimum(earliest, state.heads[task]), maximum(latest, state.heads[task])
    return latest - earliest <= graph.horizon


@inline
def _note_record(graph: DisjunctiveGraph, state: ShopState, energy: float) -> None:
    counters, size = state.counters, len(state.heads)
    if energy < counters["least"]:
        counters["least"], counters["restart_at"] = energy, counters["moves"] + _PATIENCE * size
    feasible = energy <= counters["best"] and _keeps_limits(graph, state)
    # Following ties lets the restarts drift.
    if feasible or (energy == counters["least"] and counters["best"] == math.inf):
        counters["best"] = energy if feasible else math.inf
        copy_range(state.sequence, state.best_sequence, 0, size)
        copy_range(state.heads, state.best_heads, 0, size)


@kernel
def shop_steps(graph: DisjunctiveGraph, state: ShopState, goal: float, steps: int) -> None:
    """Work for so many steps, unless a feasible schedule reaches the goal."""
    counters, size = state.counters, len(state.heads)
    counters["allowed"] += steps * STEP_WORK
    while counters["work"] < counters["allowed"] and counters["best"] > goal:
        if counters["moves"] >= counters["restart_at"]:
            for place in range(size):
                state.sequence[place] = state.best_sequence[place]
                state.positions[state.sequence[place]] = place
            counters["restart_at"], counters["kicks"] = (
                counters["moves"] + _PATIENCE * size,
                draw(state.counters, _MOST_KICKS),
            )
            _note_record(graph, state, _schedule(graph, state))
        if len(graph.costly) == 1:
            _set_tails(graph, state)
        source, target = _choose(graph, state, _critical_path(graph, state))
        counters["moves"] += 1
        counters["kicks"] -= counters["kicks"] > 0
        _insert(state, source, target)
        energy, step = _schedule(graph, state), 1 if source > target else -1
        if energy == math.inf:
            _insert(state, target, source)
            energy, source, target, step = _schedule(graph, state), target, source, -step
        # That forbids undoing a move, or trying again one that closed a cycle.
        until = counters["moves"] + _LEAST_TENURE + draw(state.counters, _TENURES)
        for place in range(target + step, source + step, step):
            state.tabu[_reversed_arc(graph, state, target, place)] = until
        _note_record(graph, state, energy)
