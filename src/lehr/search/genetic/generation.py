"""The generational genetic algorithm (Holland, 1975): score what is pending, then breed the next.

Ending on the breeding leaves the next candidates in plain view, which is all that ask and tell needs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import copy_range, maximum, minimum
from lehr.numerics.random import pick, uniform
from lehr.numerics.schedules import rung_at
from lehr.search.genetic.cache import FitnessCacheState, drop_cached, remember
from lehr.search.genetic.crossover import cross
from lehr.search.genetic.selection import SelectionState, choose, prepare
from lehr.search.incumbent import struct_type
from lehr.search.moves import GROW, SHRINK, alter, resize, reverse
from lehr.search.scoring import CandidateState, score

# The buffer has two halves, which are parents and children in turn. Generations are counted as they are "looked_up" in
# the cache and "scored", and "pending" children await scores. Every "stride"th generation is logged.
COUNTERS = struct_type(integers="scored looked_up pending logged stride")
LOG = np.dtype(
    [
        ("generation", np.int64),
        *((name, np.float64) for name in ("best", "mean", "share", "mutation_rate", "crossover_rate")),
    ]
)
_MUTATION_STEP = 0.05
# An inherited rate changes by up to this factor. Selection favours rates that are too low, so they have floors.
_DRIFT, _FEWEST_MUTATIONS, _LEAST_CROSSOVER = 1.4, 0.3, 0.1


class GenerationState(NamedTuple):
    """An island's state and settings.

    Attributes:
        rates: Each row's mutation rate and crossover rate.
        kinds: The moves that a mutation may be.
        sites: The positions that the schema fixes, and `alleles` their values.
    """

    buffer: CandidateState
    counters: Any
    rates: NDArray[np.float64]
    selection: SelectionState
    crossover: Any
    moves: Any
    kinds: NDArray[np.int64]
    adapt: bool
    log: NDArray[np.void]
    sites: NDArray[np.int64]
    alleles: NDArray[np.float64]


class RearrangementState(NamedTuple):
    """The rates of the operators that move genes about, and the bounds that the genes must then keep."""

    inversion: float
    insertion: float
    low: NDArray[np.float64]
    high: NDArray[np.float64]


@kernel
def evolve(
    island: GenerationState,
    cache: FitnessCacheState | None,
    rearrangement: RearrangementState | None,
    temperatures: NDArray[np.float64],
    first: int,
    last: int,
    total: int,
    listener: int,
) -> None:
    buffer, counters, size = island.buffer, island.counters, len(island.selection.order)
    while True:
        if cache is not None:  # noqa: SIM102 - Numba leaves out the branch only if the test stands alone.
            if counters["looked_up"] == counters["scored"]:
                counters["pending"] = drop_cached(cache, buffer, counters["pending"])
                counters["looked_up"] += 1
        if first == last or buffer.record["best"] <= buffer.record["target"]:
            return
        parents = counters["scored"] % 2 * size
        score(buffer, counters["pending"], listener)
        if cache is not None:
            remember(cache, buffer, parents, parents + size)
        costs = buffer.costs[parents : parents + size]
        least, mean = prepare(island.selection, costs, temperatures[rung_at(first, total, len(temperatures))])
        if counters["scored"] % counters["stride"] == 0:
            _log(island, parents, least, mean)
        counters["scored"] += 1
        counters["pending"] = 0
        first += 1
        for k in range(size):
            child = size - parents + k
            if k < island.selection.elite:
                _inherit(island, parents + island.selection.order[k], child, True)
                continue
            _breed(island, costs, parents, child)
            if rearrangement is not None:
                _rearrange(island, rearrangement, child)
            buffer.rows[counters["pending"]] = child
            counters["pending"] += 1


@inline
def _inherit(island: GenerationState, parent: int, child: int, genes: bool) -> None:
    buffer, rates = island.buffer, island.rates
    copy_range(buffer.genes[parent], buffer.genes[child], 0, buffer.genes.shape[1] * genes)
    buffer.lengths[child], buffer.costs[child] = buffer.lengths[parent], buffer.costs[parent]
    rates[child, 0], rates[child, 1] = rates[parent, 0], rates[parent, 1]


@inline
def _breed(island: GenerationState, costs: NDArray[np.float64], parents: int, child: int) -> None:
    genes, lengths, rates = island.buffer.genes, island.buffer.lengths, island.rates[child]
    rng_state = island.moves.rng_state
    mother = parents + choose(island.selection, costs, rng_state)
    crossed, length = uniform(rng_state) < island.rates[mother, 1], lengths[mother]
    _inherit(island, mother, child, not crossed)
    if crossed:
        father = parents + choose(island.selection, costs, rng_state)
        cross(island.crossover, genes[mother], genes[father], genes[child], minimum(length, lengths[father]))
    for k in range(2 * island.adapt):
        floor = _LEAST_CROSSOVER if k else minimum(_FEWEST_MUTATIONS / length, 0.5)
        rates[k] = minimum(maximum(rates[k] * _DRIFT ** (2 * uniform(rng_state) - 1), floor), 1.0 if k else 0.5)
    # The gaps between mutations are geometric, which saves a random number for each gene.
    position, spacing = -1.0, 1 / math.log1p(-rates[0])
    while rates[0]:
        position += 1 + np.floor(math.log(1 - uniform(rng_state)) * spacing)
        if position >= length:
            break
        kind = island.kinds[pick(rng_state, len(island.kinds))]
        alter(island.moves, genes[child], child, length, kind, np.int64(position), _MUTATION_STEP)


@inline
def _rearrange(island: GenerationState, rearrangement: RearrangementState, child: int) -> None:
    x, length, rng_state = island.buffer.genes[child], island.buffer.lengths[child], island.moves.rng_state
    if uniform(rng_state) < rearrangement.inversion:
        i, j = pick(rng_state, length), pick(rng_state, length)
        reverse(x, minimum(i, j), maximum(i, j))
        for k in range(length):
            x[k] = minimum(maximum(x[k], rearrangement.low[k]), rearrangement.high[k])
    for kind in (GROW, SHRINK):
        if uniform(rng_state) < rearrangement.insertion:
            length = resize(island.moves, x, length, kind)
    island.buffer.lengths[child] = length


@inline
def _log(island: GenerationState, parents: int, least: float, mean: float) -> None:
    buffer, entry, size = island.buffer, island.log[island.counters["logged"]], len(island.selection.order)
    matching = mutation = crossover = 0.0
    for row in range(parents, parents + size):
        matches = True
        for k in range(len(island.sites)):
            matches &= island.sites[k] < buffer.lengths[row] and buffer.genes[row, island.sites[k]] == island.alleles[k]
        matching += matches
        mutation += island.rates[row, 0]
        crossover += island.rates[row, 1]
    entry["generation"] = island.counters["scored"]
    entry["best"], entry["mean"] = buffer.sign * least, buffer.sign * mean
    entry["share"], entry["mutation_rate"], entry["crossover_rate"] = matching / size, mutation / size, crossover / size
    island.counters["logged"] += 1
