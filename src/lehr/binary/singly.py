"""Sweeps of one replica at a time over neighbour lists, keeping its local fields up to date.

Lanes visit every variable in all replicas at once and sum its field afresh. That is wasted on a few cold replicas, and
it cannot give each replica a random order of its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.lanes import Graph
from lehr.jit.decorators import inline, kernel
from lehr.jit.vectors import lanes_of, load, lowest_bit, splat, to_bits
from lehr.numerics.exact_acceptance import ExactCooling, begin_exact_sweep, claim_thresholds
from lehr.numerics.random import next_word

_ONE = np.uint64(1)
_FRACTION_SHIFT = np.uint64(11)


@kernel
def measure_fields(graph: Graph, spins: NDArray[Any], fields: NDArray[Any]) -> None:
    """Spins are ±1, in the type of the fields. Both have a row per replica, in sweep order, padded to whole vectors."""
    for run in range(len(spins)):
        for i in range(len(graph.bases)):
            field = graph.bases[i]
            for k in range(graph.starts[i], graph.starts[i + 1]):
                field += graph.rises[k] * (spins[run, graph.neighbours[k]] > 0)
            fields[run, i] = field


@kernel
def sweep_singly(
    graph: Graph, spins: NDArray[Any], fields: NDArray[Any], cooling: ExactCooling, at_random: bool
) -> None:
    """Sweep each replica with its own random word. `at_random` makes a sweep as many independent picks as variables."""
    size = len(graph.bases)
    lanes = lanes_of(fields)
    for run in range(len(spins)):
        own_spins, own_fields, word = spins[run], fields[run], cooling.word[run]
        for step in range(cooling.first, cooling.last):
            word = begin_exact_sweep(cooling, step, word)
            for start in range(0, size, lanes):
                word = next_word(word)
                place, count = claim_thresholds(cooling, word, lanes), min(lanes, size - start)
                if at_random:
                    for k in range(place, place + count):
                        word = next_word(word)
                        i = np.uint64(np.int64(np.int64(word >> _FRACTION_SHIFT) * (size * 2.0**-53)))
                        _offer(graph, own_spins, own_fields, i, cooling.thresholds[np.uint64(k)])
                    continue
                gains = load(own_spins, start, lanes) * load(own_fields, start, lanes)
                ready = to_bits(splat(0, gains, lanes) - gains <= load(cooling.thresholds, place, lanes))
                if ready:
                    for k in range(lowest_bit(ready), count):
                        threshold = cooling.thresholds[np.uint64(place + k)]
                        _offer(graph, own_spins, own_fields, np.uint64(start + k), threshold)
        cooling.word[run] = word


@inline
def _offer(graph: Graph, spins: NDArray[Any], fields: NDArray[Any], i: np.uint64, threshold: int) -> None:
    flipped = -spins[i]
    if flipped * fields[i] <= threshold:
        spins[i] = flipped
        k, end = np.uint64(graph.starts[i]), np.uint64(graph.starts[i + _ONE])
        # The lists have even lengths.
        while k < end:
            fields[graph.neighbours[k]] += flipped * graph.rises[k]
            fields[graph.neighbours[k + _ONE]] += flipped * graph.rises[k + _ONE]
            k += _ONE + _ONE
