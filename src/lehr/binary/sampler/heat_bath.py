"""Gibbs sampling (the heat bath; Glauber, 1963), in which each replica has its own temperature and random numbers.

A flip is taken when half its cost is at most T/2 times a logistic variate, which is the heat-bath rule. The variates
are made in bulk, and only for the replicas in use, so four chains do not pay for 64 lanes. After each sweep a replica
is offered a global flip, which reverses every spin. That joins the two phases of a cold magnet, between which single
flips would never pass. Strongly coupled pairs may also be offered a flip together, which moves the one set bit of a
penalised group without paying the penalty on the way.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.binary.dense import DenseState, add_flipped_rows, visit_vector
from lehr.binary.lanes import Graph, half_costs
from lehr.binary.sampler.bands import Bands, block_half_costs
from lehr.jit.decorators import inline, kernel
from lehr.jit.vector_math import add_lanes, floor
from lehr.jit.vectors import CACHE_LINE, convert, from_bits, lanes_of, load, splat, store, to_bits, where, widen
from lehr.numerics.acceptance import TABLE_SIZE
from lehr.numerics.random import next_word
from lehr.numerics.tempering import Ladder, exchange
from lehr.numerics.variates import AT_ONCE, fill_levels, fill_logistic, fill_uniform, find_cuts

# Variates made at a time, which stay in the first-level cache.
CHUNK = 1024
# So many numbers can be added up in twice their own width.
_TERMS_PER_SUM = 256
_ALL_LANES = np.uint64(2**64 - 1)
_TABLE_PLACES = np.uint64(TABLE_SIZE - CACHE_LINE)
NO_FLIP, FREE_FLIP, COSTLY_FLIP = range(3)


class GibbsLog(NamedTuple):
    """What to write down after every `every` steps, from the `skipped`-th time on, for as long as there are rows.

    On a ladder, `states` is for the coldest rung and `energies` for the coldest few. Otherwise both are for the first
    few replicas.

    Attributes:
        places: Where the layout keeps the variables to write down.
        states: Indexed by chain, row and variable.
        energies: Indexed by chain or rung, and row.
        down: What stands for a spin that is down. One that is up is 1.
    """

    places: NDArray[np.uint32]
    states: NDArray[np.int8]
    energies: NDArray[np.int64]
    every: int = 1
    skipped: int = 0
    down: int = -1


NO_LOG = GibbsLog(np.zeros(0, np.uint32), np.zeros((0, 0, 0), np.int8), np.zeros((0, 0), np.int64))


@inline
def _write_lanes(groups: NDArray[Any], lanes: int, gathered: NDArray[Any], log: GibbsLog, row: int, first: int) -> None:
    """From rows of words with a bit for each replica. `gathered` is scratch for one such row."""
    down = np.int8(log.down)
    for chain in range(len(log.states)):
        group, bit = divmod(first + chain, lanes)
        if chain == 0 or bit == 0:
            spins = groups[group]
            for i in range(len(log.places)):
                gathered[i] = spins[log.places[i]]
        state, mask = log.states[chain, row], np.uint64(1) << np.uint64(bit)
        for i in range(len(state)):
            state[i] = np.int8(1) if gathered[i] & mask else down


@inline
def _write_rows(rows: NDArray[np.int8], log: GibbsLog, row: int, first: int) -> None:
    for chain in range(len(log.states)):
        spins, state, down = rows[first + chain], log.states[chain, row], np.int8(log.down)
        for i in range(len(state)):
            state[i] = spins[log.places[i]]
        for i in range(len(state) if down >= 0 else 0):
            state[i] = max(state[i], down)


@inline
def _row_to_write(energies: NDArray[np.int64], ladder: Ladder, log: GibbsLog, step: int) -> int:
    """If a row is due, fill in its energies and return it."""
    if not log.energies.size:
        return -1
    times, early = divmod(step + 1, log.every)
    row = times - 1 - log.skipped
    if early or not 0 <= row < log.energies.shape[1]:
        return -1
    for k in range(len(log.energies)):
        log.energies[k, row] = energies[ladder.replicas[k - len(log.energies)] if len(ladder.betas) else k]
    return row


class SparseGibbsState(NamedTuple):
    """Replica r is bit r % lanes of the words in row r // lanes of `spins`. `gathered` is scratch for one row."""

    graph: Graph
    spins: NDArray[Any]
    gathered: NDArray[Any]


class BandedGibbsState(NamedTuple):
    """A row of ±1 for each replica, and the model's own fields in the same places."""

    bands: Bands
    spins: NDArray[np.int8]
    fields: NDArray[Any]


class DenseGibbsState(NamedTuple):
    matrix: NDArray[Any]
    batch: DenseState
    fields: NDArray[Any]


class GibbsState(NamedTuple):
    """The replicas' energies and temperatures, and their source of randomness.

    Attributes:
        scales: Half of each replica's temperature.
        betas: If not empty, the beta of all replicas in each step; the last holds from then on.
        table: If not empty, an optimiser's shared variates, which are read in place of fresh ones.
        pattern: Scratch for the scales of successive thresholds.
        cuts: If costs take only a few values, `fill_levels`' cuts, which were found for the scale in `cut_at`.
        bounds: The lowest and highest threshold, which never and always flip.
        pairs: Lists of pairs, which the steps take in turn. A pair is two places and their coupling.
        global_flip: Whether global flips are offered, and whether there are fields to make them cost something.
    """

    energies: NDArray[np.int64]
    scales: NDArray[np.float32]
    betas: NDArray[np.float64]
    words: NDArray[np.uint64]
    table: NDArray[np.float32]
    variates: NDArray[np.float32]
    uniforms: NDArray[np.float64]
    pattern: NDArray[np.float32]
    thresholds: NDArray[Any]
    cuts: NDArray[np.int16]
    cut_at: NDArray[np.float32]
    bounds: tuple[float, float]
    pairs: NDArray[np.int64]
    global_flip: int


@inline
def _half_temperature(beta: float) -> float:
    """The bounds keep thresholds finite and their signs intact, and no integer cost can tell the difference."""
    return min(max(0.5 / beta, 1e-20), 1e30)


@inline
def _fill_thresholds(gibbs: GibbsState, first: int, count: int, period: int, one_temperature: bool) -> None:
    scale = gibbs.pattern[0]
    if len(gibbs.cuts) and one_temperature:
        if scale != gibbs.cut_at[0]:
            gibbs.cut_at[0] = scale
            find_cuts(scale, gibbs.cuts)
        fill_levels(gibbs.words, scale, gibbs.cuts, gibbs.thresholds, first, count)
        return
    if len(gibbs.table):
        for place in range(0, count, CACHE_LINE):
            gibbs.words[0] = next_word(gibbs.words[0])
            source = (gibbs.words[0] >> np.uint64(40)) % _TABLE_PLACES
            store(gibbs.variates, place, load(gibbs.table, source, CACHE_LINE))
    else:
        fill_logistic(gibbs.words, gibbs.variates, count)
    (low, high), phase = gibbs.bounds, 0
    for place in range(0, count, AT_ONCE):
        scaled = floor(load(gibbs.variates, place, AT_ONCE) * load(gibbs.pattern, phase, AT_ONCE))
        scaled = where(scaled < high, scaled, high)
        store(gibbs.thresholds, first + place, convert(where(scaled > low, scaled, low), gibbs.thresholds))
        phase = phase + AT_ONCE if phase + AT_ONCE < period else 0


@inline
def _sweep_lanes(
    graph: Graph, spins: NDArray[Any], gibbs: GibbsState, origin: int, used: int, one_temperature: bool
) -> None:
    """Variables' thresholds lie `stride` apart. Lanes beyond that read those of the next variables, and are ignored."""
    lanes = lanes_of(graph.bases)
    stride = 1
    while stride < used:
        stride += min(stride, AT_ONCE)
    for k in range(max(stride, AT_ONCE)):
        gibbs.pattern[k] = gibbs.scales[origin + min(k & (stride - 1) if stride < AT_ONCE else k, used - 1)]
    energies, length = load(gibbs.energies, origin, lanes), min(CHUNK // stride, _TERMS_PER_SUM)
    for block in range(0, len(spins), length):
        count = min(length, len(spins) - block)
        _fill_thresholds(gibbs, 0, count * stride, stride, one_temperature)
        changes = widen(splat(0, graph.bases, lanes))
        for k in range(count):
            i = np.uint64(block + k)
            costs = half_costs(graph, spins, i)
            taken = costs <= load(gibbs.thresholds, k * stride, lanes)
            spins[i] ^= to_bits(taken)
            changes += widen(where(taken, costs, 0))
        energies += convert(changes, energies) << 1
    store(gibbs.energies, origin, energies)


@inline
def _flip_all_lanes(graph: Graph, spins: NDArray[Any], gibbs: GibbsState, origin: int, used: int) -> None:
    lanes = lanes_of(graph.bases)
    costs = splat(0, gibbs.energies, lanes)
    for block in range(0, len(spins) if gibbs.global_flip == COSTLY_FLIP else 0, _TERMS_PER_SUM):
        ups, total = widen(splat(0, graph.bases, lanes)), 0
        for index in range(block, min(block + _TERMS_PER_SUM, len(spins))):
            field = graph.fields[np.uint64(index)]
            ups = where(from_bits(spins[np.uint64(index)], lanes), ups + field, ups)
            total += field
        costs -= (convert(ups, costs) << 1) - total
    fill_logistic(gibbs.words, gibbs.variates, used)
    taken = convert(costs, gibbs.scales) < load(gibbs.variates, 0, lanes) * load(gibbs.scales, origin, lanes)
    store(gibbs.energies, origin, load(gibbs.energies, origin, lanes) + (where(taken, costs, 0) << 1))
    bits = to_bits(taken)
    for i in range(len(spins)):
        spins[i] ^= bits


@inline
def _pair_lanes(
    graph: Graph, spins: NDArray[Any], gibbs: GibbsState, origin: int, used: int, pairs: NDArray[np.int64]
) -> None:
    lanes = lanes_of(graph.bases)
    energies, scales = load(gibbs.energies, origin, lanes), load(gibbs.scales, origin, lanes)
    for k in range(len(pairs)):
        i, j = np.uint64(pairs[k, 0]), np.uint64(pairs[k, 1])
        costs = widen(half_costs(graph, spins, i)) + widen(half_costs(graph, spins, j))
        # Each single flip counts on changing the pair's own term, which the two together leave as it is.
        costs = where(from_bits(spins[i] ^ spins[j], lanes), costs - 2 * pairs[k, 2], costs + 2 * pairs[k, 2])
        fill_logistic(gibbs.words, gibbs.variates, used)
        taken = convert(costs, scales) < load(gibbs.variates, 0, lanes) * scales
        spins[i] ^= to_bits(taken)
        spins[j] ^= to_bits(taken)
        energies += convert(where(taken, costs, 0), energies) << 1
    store(gibbs.energies, origin, energies)


@inline
def _pair_dense(dense: DenseGibbsState, gibbs: GibbsState, run: int, pairs: NDArray[np.int64]) -> None:
    matrix, batch, _ = dense
    spins, fields = batch.spins[run], batch.fields[run]
    for k in range(len(pairs)):
        if k % CHUNK == 0:
            fill_logistic(gibbs.words, gibbs.variates, min(CHUNK, len(pairs) - k))
        i, j = pairs[k, 0], pairs[k, 1]
        cost = 2 * pairs[k, 2] * spins[i] * spins[j] - spins[i] * fields[i] - spins[j] * fields[j]
        if cost < gibbs.variates[k % CHUNK] * gibbs.scales[run]:
            gibbs.energies[run] += 2 * cost
            spins[i], spins[j] = -spins[i], -spins[j]
            batch.flipped[0], batch.flipped[1] = i, j
            add_flipped_rows(matrix, batch, run, 2)


@inline
def _sweep_dense(dense: DenseGibbsState, gibbs: GibbsState, count: int) -> None:
    matrix, batch, _ = dense
    size, width = matrix.shape
    lanes = lanes_of(batch.fields)
    for run in range(count):
        store(gibbs.pattern, 0, splat(gibbs.scales[run], gibbs.pattern, AT_ONCE))
        for start in range(0, size, CHUNK):
            _fill_thresholds(gibbs, run * width + start, min(CHUNK, size - start), AT_ONCE, True)
    for start in range(0, size, lanes):
        for run in range(count):
            flips = visit_vector(matrix, batch, run, start, load(gibbs.thresholds, run * width + start, lanes))
            if flips:
                add_flipped_rows(matrix, batch, run, flips)


@inline
def _sweep_bands(bands: Bands, spins: NDArray[np.int8], gibbs: GibbsState, run: int) -> None:
    lanes, blocks = lanes_of(bands.bases), len(bands.edges) - 1
    store(gibbs.pattern, 0, splat(gibbs.scales[run], gibbs.pattern, AT_ONCE))
    for first in range(0, blocks, CHUNK // lanes):
        last, origin = min(first + CHUNK // lanes, blocks), bands.edges[first]
        _fill_thresholds(gibbs, 0, bands.edges[last] - origin, AT_ONCE, True)
        changes = widen(splat(0, bands.bases, lanes))
        for block in range(first, last):
            place, end = bands.edges[np.uint64(block)], bands.edges[np.uint64(block + 1)]
            costs, before = block_half_costs(bands, spins, block), load(spins, place, lanes)
            inside = from_bits(_ALL_LANES >> np.uint64(64 - (end - place)), lanes)
            taken = (costs <= load(gibbs.thresholds, place - origin, lanes)) & inside
            store(spins, place, where(taken, before ^ -2, before))
            changes += widen(where(taken, costs, 0))
        gibbs.energies[run] += 2 * add_lanes(convert(changes, gibbs.energies))


@inline
def _flip_all_row(spins: NDArray[np.int8], fields: NDArray[Any], gibbs: GibbsState, run: int) -> bool:
    cost = 0
    for i in range(len(fields) if gibbs.global_flip == COSTLY_FLIP else 0):
        cost -= fields[i] * spins[i]
    fill_logistic(gibbs.words, gibbs.variates, 1)
    if cost >= gibbs.variates[0] * gibbs.scales[run]:
        return False
    gibbs.energies[run] += 2 * cost
    for i in range(len(fields)):
        spins[i] = -spins[i]
    return True


@inline
def _flip_all_dense(dense: DenseGibbsState, gibbs: GibbsState, run: int) -> None:
    if _flip_all_row(dense.batch.spins[run], dense.fields, gibbs, run):
        local, own = dense.batch.fields[run], dense.fields
        for i in range(len(own)):
            local[i] = 2 * own[i] - local[i]


@kernel
def advance(
    sparse: SparseGibbsState | None,
    banded: BandedGibbsState | None,
    dense: DenseGibbsState | None,
    count: int,
    gibbs: GibbsState,
    ladder: Ladder,
    logs: tuple[GibbsLog, GibbsLog, GibbsLog],
    first: int,
    last: int,
) -> None:
    """Do steps `first` up to `last` for `count` replicas in one of the layouts; Numba compiles out the others.

    The ladder may be empty. The last log, unless it is empty, keeps the lowest state of any replica.
    """
    for step in range(first, last):
        for rung in range(len(ladder.betas)):
            gibbs.scales[ladder.replicas[rung]] = _half_temperature(ladder.betas[rung])
        for replica in range(count if len(gibbs.betas) else 0):
            gibbs.scales[replica] = _half_temperature(gibbs.betas[min(step, len(gibbs.betas) - 1)])
        pairs = gibbs.pairs[step % len(gibbs.pairs)]
        if sparse is not None:
            lanes = lanes_of(sparse.graph.bases)
            for group in range(len(sparse.spins)):
                origin, used = group * lanes, min(lanes, count - group * lanes)
                _sweep_lanes(sparse.graph, sparse.spins[group], gibbs, origin, used, len(ladder.betas) == 0)
                _pair_lanes(sparse.graph, sparse.spins[group], gibbs, origin, used, pairs)
                if gibbs.global_flip != NO_FLIP:
                    _flip_all_lanes(sparse.graph, sparse.spins[group], gibbs, origin, used)
        if banded is not None:
            for run in range(count):
                _sweep_bands(banded.bands, banded.spins[run], gibbs, run)
                if gibbs.global_flip != NO_FLIP:
                    _flip_all_row(banded.spins[run], banded.fields, gibbs, run)
        if dense is not None:
            _sweep_dense(dense, gibbs, count)
            for run in range(count):
                _pair_dense(dense, gibbs, run, pairs)
                if gibbs.global_flip != NO_FLIP:
                    _flip_all_dense(dense, gibbs, run)
        if len(ladder.betas):
            fill_uniform(gibbs.words, gibbs.uniforms, count // 2)
            exchange(ladder, gibbs.energies, gibbs.uniforms)
        for kind in range(len(logs)):
            log, row, replica = logs[kind], -1, 0
            if kind < len(logs) - 1:
                row = _row_to_write(gibbs.energies, ladder, log, step)
                replica = ladder.replicas[-1] if len(ladder.betas) else 0
            elif log.energies.size:
                for other in range(count):
                    if gibbs.energies[other] < log.energies[0, 0]:
                        row, replica, log.energies[0, 0] = 0, other, gibbs.energies[other]
            if row >= 0:
                if sparse is not None:
                    _write_lanes(sparse.spins, lanes_of(sparse.graph.bases), sparse.gathered, log, row, replica)
                if banded is not None:
                    _write_rows(banded.spins, log, row, replica)
                if dense is not None:
                    _write_rows(dense.batch.spins, log, row, replica)
