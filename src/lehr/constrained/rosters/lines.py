"""The cheapest way to redo a stretch of one person's line: a shortest path with resource constraints.

The totals are relaxed, with multipliers moved by Polyak's subgradient steps. The relaxation's distances then guide and
prune a beam search, which keeps the totals.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.rosters.diagram import DEAD, TERMINAL, Diagram, StateTable, fingerprint, numbered
from lehr.constrained.rows import Indices, Vector
from lehr.jit.decorators import inline, subroutine
from lehr.jit.scalars import widened
from lehr.numerics.random import mix64

ROUNDING = 1e-7
_WIDTH, _PASSES, _HALVINGS = 20, 3, 30


class Rules(NamedTuple):
    """The `Diagram`s of all blocks, end to end. RosterBlocks with fewer totals than others have empty ones.

    Attributes:
        starts: Each block's first variable, and then the number of variables.
        offsets: Each block's place in `children`.
        falling: Whether a block's total has a negative weight, as a least number of hours has.
    """

    starts: Indices
    offsets: Indices
    children: NDArray[np.uint32]
    layers: NDArray[np.uint32]
    weights: Vector
    limits: Vector
    charges: Vector
    counts: Indices
    falling: NDArray[np.bool_]
    memories: Indices

    @classmethod
    def of(cls, diagrams: Sequence[Diagram]) -> "Rules":
        counts = np.array([len(each.limits) for each in diagrams])
        starts = np.cumsum([0, *(len(each.layers) for each in diagrams)])
        weights, limits = np.zeros((starts[-1], counts.max())), np.zeros((len(diagrams), counts.max()))
        charges = np.zeros(limits.shape)
        for block, each in enumerate(diagrams):
            weights[starts[block] : starts[block + 1], : counts[block]] = each.weights
            limits[block, : counts[block]], charges[block, : counts[block]] = each.limits, each.charges
        return cls(
            starts=starts,
            offsets=np.cumsum([0, *(len(each.children) for each in diagrams)]),
            children=np.concatenate([each.children for each in diagrams]),
            layers=np.concatenate([each.layers for each in diagrams]),
            weights=weights,
            limits=limits,
            charges=charges,
            counts=counts,
            falling=np.logical_or.reduceat(weights < 0, starts[:-1]),
            memories=np.array([each.memory for each in diagrams]),
        )


class StaffLines(NamedTuple):
    """Everybody's line.

    Attributes:
        bits: The variables' values.
        nodes: The node at which each variable is decided.
        excess: By how much each block's totals pass their limits; negative where there is room.
        multipliers: Their prices when the block was last searched.
    """

    bits: NDArray[np.int8]
    nodes: NDArray[np.uint32]
    excess: Vector
    multipliers: Vector


class Beam(NamedTuple):
    """Workspace. A label is a path so far; those of two layers are kept, and the way back from all.

    Attributes:
        prices: What each variable costs, given by the caller.
        chosen: The bits that were found.
        reduced: The prices, with those of the totals added.
        distances: From each node to the end of the stretch, for each total and then in `reduced`.
        outside, penalties: The totals' excess with the stretch left empty, and what a unit of excess costs.
        bounds: For each label, the least that a path through it can cost.
        trail: For each label of each layer, twice its parent plus its bit.
        labels: How many have been made.
    """

    prices: Vector
    chosen: NDArray[np.int8]
    reduced: Vector
    distances: Vector
    outside: Vector
    penalties: Vector
    gradient: Vector
    nodes: NDArray[np.uint32]
    costs: Vector
    bounds: Vector
    excess: Vector
    keys: NDArray[np.uint64]
    trail: NDArray[np.uint16]
    table: StateTable
    labels: Indices

    @classmethod
    def of(cls, rules: Rules) -> "Beam":
        size, count, shape = len(rules.layers), rules.limits.shape[1], (2, 2 * _WIDTH + 1)
        return cls(
            prices=np.zeros(size),
            chosen=np.zeros(size, np.int8),
            reduced=np.zeros(size),
            distances=np.zeros((count + 1, np.diff(rules.offsets).max())),
            outside=np.zeros(count),
            penalties=np.zeros(count),
            gradient=np.zeros(count),
            nodes=np.zeros(shape, np.uint32),
            costs=np.zeros(shape),
            bounds=np.zeros(shape),
            excess=np.zeros((*shape, count)),
            keys=np.zeros(shape, np.uint64),
            trail=np.zeros((np.diff(rules.starts).max(), shape[1]), np.uint16),
            table=StateTable.holding(shape[1]),
            labels=np.zeros(1, np.int64),
        )


@inline
def improve(rules: Rules, lines: StaffLines, beam: Beam, block: int, first: int, last: int, penalty: float) -> bool:
    """Look for cheaper bits from `first` up to `last`, where each unit of a hard total's excess costs the penalty."""
    count, cost = rules.counts[block], 0.0
    for total in range(count):
        beam.outside[total] = lines.excess[block, total]
        beam.penalties[total] = min(rules.charges[block, total], penalty)
        cost += beam.penalties[total] * _overrun(beam.outside[total])
    for variable in range(first, last):
        if lines.bits[variable]:
            cost += beam.prices[variable]
            for total in range(count):
                beam.outside[total] -= rules.weights[variable, total]
    end = lines.nodes[last] if last < rules.starts[block + 1] else TERMINAL
    ceiling = cost - 1e-12 * (abs(cost) + penalty)
    if _relax(rules, lines, beam, block, first, last, end, ceiling) >= ceiling:
        return False
    for total in range(count):
        if rules.falling[block, total]:
            for variable in range(first, last):
                beam.reduced[variable] = rules.weights[variable, total]
            _measure(rules, block, first, last, end, beam.reduced, beam.distances[total])
    return _search(rules, lines, beam, block, first, last, ceiling)


@inline
def is_broken(rules: Rules, lines: StaffLines, block: int) -> bool:
    """Whether a line passes a hard total."""
    broken = False
    for total in range(rules.counts[block]):
        broken |= lines.excess[block, total] > ROUNDING and rules.charges[block, total] == math.inf
    return broken


@inline
def _overrun(excess: float) -> float:
    return excess if excess > ROUNDING else 0.0


@subroutine
def _measure(rules: Rules, block: int, first: int, last: int, end: int, prices: Vector, distances: Vector) -> None:
    children = rules.children[rules.offsets[block] :]
    distances[DEAD] = math.inf
    if end != TERMINAL:
        for node in range(rules.layers[last, 0], rules.layers[last, 1]):
            distances[node] = math.inf
    distances[end] = 0.0
    for variable in range(last - 1, first - 1, -1):
        price = prices[variable]
        for node in range(rules.layers[variable, 0], rules.layers[variable, 1]):
            zero, one = distances[children[node, 0]], distances[children[node, 1]] + price
            distances[node] = one if one < zero else zero


@inline
def _relax(
    rules: Rules,
    lines: StaffLines,
    beam: Beam,
    block: int,
    first: int,
    last: int,
    end: int,
    ceiling: float,
) -> float:
    """Move the multipliers, leave the distances that go with them, and return the lower bound."""
    count, multipliers, distances = rules.counts[block], lines.multipliers[block], beam.distances[-1]
    children, bound = rules.children[rules.offsets[block] :], -math.inf
    for left in range(_PASSES - 1, -1, -1):
        dearest = 0.0
        for variable in range(first, last):
            price = beam.prices[variable]
            dearest = max(dearest, abs(price))
            for total in range(count):
                price += multipliers[total] * rules.weights[variable, total]
            beam.reduced[variable] = price
        _measure(rules, block, first, last, end, beam.reduced, distances)
        node = lines.nodes[first]
        bound = distances[node]
        for total in range(count):
            bound += multipliers[total] * beam.outside[total]
            beam.gradient[total] = beam.outside[total]
        if not left or bound >= ceiling:
            break
        for variable in range(first, last):
            bit = distances[children[node, 0]] > distances[node]
            node = children[node, np.int64(bit)]
            if bit:
                for total in range(count):
                    beam.gradient[total] += rules.weights[variable, total]
        norm = 0.0
        for total in range(count):
            if multipliers[total] > 0 or beam.gradient[total] > 0:
                norm += beam.gradient[total] ** 2
        if norm < ROUNDING:
            break
        # The cost of a line that breaks a total says nothing about the best bound.
        gap = dearest if is_broken(rules, lines, block) else ceiling - bound
        step = min(gap / norm, dearest) * left / _PASSES
        for total in range(count):
            multipliers[total] = min(max(multipliers[total] + step * beam.gradient[total], 0.0), beam.penalties[total])
    return bound


@inline
def _cutoff(bounds: Vector, count: int) -> float:
    """A bound that about as many labels are within as the beam is wide, and at least one."""
    low, high = math.inf, -math.inf
    for label in range(count):
        low, high = min(low, bounds[label]), max(high, bounds[label])
    for _ in range(_HALVINGS):
        middle, within = (low + high) / 2, 0
        for label in range(count):
            within += bounds[label] <= middle
        if within > _WIDTH:
            high = middle
        elif 4 * within >= 3 * _WIDTH:
            return middle
        else:
            low = middle
    return low


@inline
def _search(rules: Rules, lines: StaffLines, beam: Beam, block: int, first: int, last: int, ceiling: float) -> bool:
    count, multipliers, children = rules.counts[block], lines.multipliers[block], rules.children[rules.offsets[block] :]
    labels, side, distances = 1, 0, beam.distances[-1]
    beam.nodes[0, 0], beam.costs[0, 0], beam.bounds[0, 0], beam.keys[0, 0] = lines.nodes[first], 0.0, 0.0, 0
    for total in range(count):
        beam.excess[0, 0, total] = beam.outside[total]
    for variable in range(first, last):
        cutoff = _cutoff(beam.bounds[side], labels) if labels > _WIDTH else math.inf
        oldest, made, word, other = beam.labels[0], 0, np.uint64(0), 1 - side
        for total in range(count):
            word += fingerprint(total, rules.weights[variable, total])
        for label in range(labels):
            if beam.bounds[side, label] > cutoff or made + 1 >= 2 * _WIDTH:
                continue
            for bit in range(2):
                node = children[beam.nodes[side, label], bit]
                if distances[node] == math.inf:
                    continue
                cost = beam.costs[side, label] + bit * beam.prices[variable]
                bound = cost + distances[node]
                for total in range(count):
                    excess = beam.excess[side, label, total] + bit * rules.weights[variable, total]
                    beam.excess[other, made, total] = excess
                    overrun = _overrun(excess + beam.distances[total, node] if rules.falling[block, total] else excess)
                    bound += multipliers[total] * (excess - overrun) + beam.penalties[total] * overrun
                if bound >= ceiling:
                    continue
                key = beam.keys[side, label] + word * np.uint64(bit)
                place = numbered(beam.table, mix64(key + np.uint64(node)), oldest, oldest + made) - oldest
                if place == made or cost < beam.costs[other, place]:
                    beam.nodes[other, place], beam.keys[other, place] = node, key
                    beam.costs[other, place], beam.bounds[other, place] = cost, bound
                    beam.trail[variable - first, place] = 2 * label + bit
                    made += place == made
        beam.labels[0] += made
        labels, side = made, other
        if not labels:
            return False
    return _choose(beam, count, first, last, side, labels, ceiling)


@inline
def _choose(beam: Beam, count: int, first: int, last: int, side: int, labels: int, ceiling: float) -> bool:
    """Trace back the cheapest of the last labels, if it is below the ceiling."""
    best = -1
    for label in range(labels):
        cost = beam.costs[side, label]
        for total in range(count):
            cost += beam.penalties[total] * _overrun(beam.excess[side, label, total])
        if cost < ceiling:
            best, ceiling = label, cost
    if best < 0:
        return False
    for variable in range(last - 1, first - 1, -1):
        step = widened(beam.trail[variable - first, best])
        beam.chosen[variable], best = step & 1, step >> 1
    return True
