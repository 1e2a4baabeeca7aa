"""The scaled forward-backward algorithm (Rabiner, 1989) and Viterbi's (1967), on vectors of states.

Step t enters its state by the matrix `kinds[t]`, and shows the row `codes[t]` of a table. Beginning a sequence is one
kind of step, whose matrix has equal rows, so many sequences are one long pass that can be cut anywhere. Row t + 1 of
`alpha` belongs to step t. States are padded to whole vectors, and a matrix is stored as strips of `LANES` columns.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.jit.decorators import inline, kernel
from lehr.jit.scalars import maximum
from lehr.jit.vector_math import add_lanes
from lehr.jit.vectors import load, multiply_add, splat, store, to_bits, where

Array = NDArray[Any]
LANES = 8
EXACT, BOUND, LOST = range(3)
# A share above TINY, times two factors above exp(−_SPAN), is still a normal number: so a zero is a true zero.
TINY, _SPAN = 1e-150, 170.0


@kernel
def exponentiate(links: Array, emissions: Array, strips: Array, flipped: Array, table: Array, shifts: Array) -> bool:
    """Fill in the Boltzmann factors, each over the largest of its matrix or row. False if any is too small to trust."""
    size, safe = links.shape[1], True
    for kind in range(len(links)):
        top = -1e300
        for i in range(size):
            for j in range(size):
                top = maximum(top, links[kind, i, j])
        shifts[kind] = top
        for i in range(size):
            for j in range(size):
                gap = links[kind, i, j] - top
                safe &= not -math.inf < gap < -_SPAN
                strips[kind, j // LANES, i, j % LANES] = flipped[kind, i // LANES, j, i % LANES] = math.exp(gap)
    for code in range(len(emissions)):
        top = -1e300
        for j in range(size):
            top = maximum(top, emissions[code, j])
        shifts[len(links) + code] = top
        for j in range(size):
            gap = emissions[code, j] - top
            safe &= not -math.inf < gap < -_SPAN
            table[code, j] = math.exp(gap)
    return safe


@inline
def _times(rows: Array, row: int, strips: Array, start: int, size: int) -> Any:
    """A row times one strip. Four sums hide the latency of each."""
    if size <= 2:
        return multiply_add(load(strips, start, LANES), rows[row, 0], load(strips, start + LANES, LANES) * rows[row, 1])
    a = b = c = d = splat(0.0, strips, LANES)
    for i in range(0, size, 4):
        at = start + i * LANES
        a = multiply_add(load(strips, at, LANES), rows[row, np.uint64(i)], a)
        b = multiply_add(load(strips, at + LANES, LANES), rows[row, np.uint64(i + 1)], b)
        c = multiply_add(load(strips, at + 2 * LANES, LANES), rows[row, np.uint64(i + 2)], c)
        d = multiply_add(load(strips, at + 3 * LANES, LANES), rows[row, np.uint64(i + 3)], d)
    return (a + b) + (c + d)


@kernel
def forward(
    strips: Array, table: Array, size: int, floor: float, kinds: Array, codes: Array, alpha: Array, totals: Array
) -> int:
    """A tiny share is set to `floor`: TINY makes the pass an upper bound, and 0 a lower one. Returns how it went.

    Each row is divided by the total of the row before, which keeps the division out of the chain of dependencies.
    """
    width, total, outcome = alpha.shape[1], totals[0], EXACT
    for t in range(len(codes)):
        scale, sums = 1 / total, splat(0.0, alpha, LANES)
        for j in range(0, width, LANES):
            emitted = load(table, codes[t] * width + j, LANES)
            unscaled = _times(alpha, t, strips, (kinds[t] * width + j) * width, size) * emitted
            shares = unscaled * scale
            store(alpha, (t + 1) * width + j, shares)
            tiny = where(shares > 0.0, shares, 1.0) < TINY
            if to_bits(tiny):
                store(alpha, (t + 1) * width + j, where(tiny, floor, shares))
                outcome = BOUND
            sums += unscaled
        totals[t + 1] = total = add_lanes(sums) * scale
        # Tiny shares must count for nothing in their own row.
        if total < 1e20 * TINY:
            return LOST
    return outcome


@kernel
def backward(
    flipped: Array,
    table: Array,
    size: int,
    kinds: Array,
    codes: Array,
    endings: Array,
    alpha: Array,
    totals: Array,
    beta: Array,
    pairs: Array,
    emitted: Array,
) -> None:
    """Turn `alpha` into posteriors, and add them to `emitted`. `pairs`, unless empty, gains counts over their factors.

    `endings[t]` sequences end at step t. `beta[0]` is carried from call to call, and `beta[1]` is scratch.
    """
    width = alpha.shape[1]
    for t in range(len(codes) - 1, -1, -1):
        scale, ending = 1 / totals[t], endings[t] / totals[t + 1] if endings[t] else 0.0
        for j in range(0, width, LANES):
            shares, ahead = load(alpha, (t + 1) * width + j, LANES), load(beta, j, LANES) + ending
            at, posterior = codes[t] * width + j, shares * ahead
            store(alpha, (t + 1) * width + j, posterior)
            store(emitted, at, load(emitted, at, LANES) + posterior)
            # Nothing bounds the future of a state that cannot be reached.
            onward = where(shares > 0.0, ahead * (load(table, at, LANES) * scale), 0.0)
            store(beta, width + j, onward)
            if len(pairs):
                at = (kinds[t] * width + j) * width
                for i in range(size):
                    place = at + i * LANES
                    store(pairs, place, multiply_add(onward, alpha[t, i], load(pairs, place, LANES)))
        for j in range(0, width, LANES):
            store(beta, j, _times(beta, 1, flipped, (kinds[t] * width + j) * width, size))


@kernel
def add_logs(totals: Array, shifts: Array, count: int, kinds: Array, codes: Array, ends: Array, logs: Array) -> None:
    """The logarithm of each segment's factor, with the shifts of `count` kinds and of the codes put back."""
    first = 0
    for segment in range(len(ends)):
        product, shift = 1.0, 0.0
        for t in range(first, ends[segment]):
            product *= totals[t + 1]
            shift += shifts[kinds[t]] + shifts[count + codes[t]]
            if not TINY < product < 1 / TINY:
                product, shift = 1.0, shift + math.log(product)
        logs[segment], first = shift + math.log(product), ends[segment]


@inline
def _larger(left: Any, right: Any) -> Any:
    return where(left > right, left, right)


@inline
def _heaviest(rows: Array, row: int, strips: Array, start: int, size: int) -> Any:
    """`_times`, with the largest sum in place of the sum of products."""
    if size <= 2:
        return _larger(load(strips, start, LANES) + rows[row, 0], load(strips, start + LANES, LANES) + rows[row, 1])
    a = b = c = d = splat(-math.inf, strips, LANES)
    for i in range(0, size, 4):
        at = start + i * LANES
        a = _larger(a, load(strips, at, LANES) + rows[row, np.uint64(i)])
        b = _larger(b, load(strips, at + LANES, LANES) + rows[row, np.uint64(i + 1)])
        c = _larger(c, load(strips, at + 2 * LANES, LANES) + rows[row, np.uint64(i + 2)])
        d = _larger(d, load(strips, at + 3 * LANES, LANES) + rows[row, np.uint64(i + 3)])
    return _larger(_larger(a, b), _larger(c, d))


@kernel
def viterbi(strips: Array, table: Array, size: int, kinds: Array, codes: Array, best: Array) -> None:
    """Viterbi's forward pass, in weights rather than factors."""
    width = best.shape[1]
    for t in range(len(codes)):
        for j in range(0, width, LANES):
            top = _heaviest(best, t, strips, (kinds[t] * width + j) * width, size)
            store(best, (t + 1) * width + j, top + load(table, codes[t] * width + j, LANES))


@kernel
def trace_back(arrivals: Array, kinds: Array, best: Array, path: Array) -> None:
    """The path that `best` implies. `arrivals[kind, j, i]` is the weight of going from i to j."""
    kind = state = 0
    for t in range(len(path) - 1, -1, -1):
        top, chosen = -math.inf, 0
        for i in range(arrivals.shape[2]):
            # The states of one sequence owe nothing to the next, whose first step is of kind 0.
            value = best[t + 1, i] + (arrivals[np.uint64(kind), np.uint64(state), i] if kind else 0.0)
            chosen = i if value > top else chosen
            top = maximum(top, value)
        path[t] = state = chosen
        kind = kinds[t]
