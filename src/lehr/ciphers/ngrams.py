"""Character 5-grams with interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998).

A cost is minus the logarithm of a probability, in `UNITS` to the nat, so that it fits a byte.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import Codes

ORDER = 5
UNITS = 12
# What is taken from a count of 1, 2, and more, and passed on to the shorter context.
_DISCOUNTS = np.array([0, 0.8, 1.4, 2.0])
_MAX_SHORT_COST = 170


class NgramModel(NamedTuple):
    """A model as it is stored.

    Attributes:
        short: The whole tables for 1 to 4 characters, one after another.
        escapes: For each context of four, what an unlisted character costs beyond its cost after three.
        gaps, costs: The listed runs of five, as steps from one's index to the next, and their costs.
    """

    short: NDArray[np.uint8]
    escapes: NDArray[np.uint8]
    gaps: NDArray[np.uint32]
    costs: NDArray[np.uint8]

    def table(self, size: int) -> NDArray[np.uint8]:
        """`short`, and then the whole table for five. A run's index has its characters as digits in base `size`."""
        table = np.empty(len(self.short) + size**ORDER, np.uint8)
        table[: len(self.short)], longest = self.short, table[len(self.short) :]
        shorter = self.short[-(size ** (ORDER - 1)) :].reshape(-1, size)
        np.add(shorter, self.escapes.reshape(size, -1, 1), out=longest.reshape(size, -1, size))
        longest[np.cumsum(self.gaps, dtype=np.intp)] = self.costs
        return table


def blended(table: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    table, first = table.copy(), len(table) - size**ORDER
    longest = table[first:].reshape(size, -1)
    longest >>= 1
    longest += (table[first - size ** (ORDER - 1) : first] + 1) >> 1
    return table


def stored_part(arrays: Mapping[str, NDArray[Any]], part: str, kind: Any) -> Any:
    """One of a language's models, as a named tuple of this `kind`, whose fields name its arrays in a saved file."""
    return kind(*(arrays[f"{part}.{field}"] for field in kind._fields))


def offsets_along(length: int, size: int) -> NDArray[np.int32]:
    """For each place of a text, where the table for the run that ends there begins."""
    offsets = np.cumsum([0, *(size**run for run in range(1, ORDER))], dtype=np.int32)
    return offsets[np.minimum(np.arange(length), ORDER - 1)]


def _indices_along(codes: Codes, size: int) -> NDArray[np.int32]:
    indices = codes.astype(np.int32)
    for back in range(1, ORDER):
        indices[back:] += codes[:-back] * np.int32(size**back)
    return indices


def costs_along(table: NDArray[np.uint8], size: int, codes: Codes) -> NDArray[np.int32]:
    return np.array(table[offsets_along(len(codes), size) + _indices_along(codes, size)], np.int32)


def as_costs(probabilities: NDArray[Any], max_cost: Any = 255) -> NDArray[np.uint8]:
    return np.clip(np.rint(-UNITS * np.log(probabilities)), 0, max_cost).astype(np.uint8)  # type: ignore[no-any-return]


def learn_ngrams(codes: Codes, size: int, least: int = 1) -> NgramModel:
    """Runs of five that occur fewer than `least` times are left to the shorter contexts."""
    runs, counts = np.unique(_indices_along(codes, size)[ORDER - 1 :], return_counts=True)
    # A shorter run counts by the number of characters that it has followed.
    tallies, seen = [], runs.astype(np.intp)
    for length in range(ORDER - 1, 0, -1):
        tallies.append(np.bincount(seen % size**length, minlength=size**length))
        seen = np.flatnonzero(tallies[-1])
    tallies[-1] = np.bincount(codes, minlength=size) + 3
    tables = [np.full(size, 1 / size)]
    for tally in reversed(tallies):
        listed = np.flatnonzero(tally)
        own, escapes = _discounted(listed, tally[listed], size, len(tally) // size, 1)
        table = (escapes[:, None] * np.resize(tables[-1], (len(escapes), size))).ravel()
        table[listed] += own
        tables.append(table)
    own, escapes = _discounted(runs, counts, size, size ** (ORDER - 1), least)
    runs, own = runs[own > 0], own[own > 0]
    return NgramModel(
        as_costs(np.concatenate(tables[1:]), _MAX_SHORT_COST),
        as_costs(escapes, 255 - _MAX_SHORT_COST),
        np.diff(runs, prepend=0).astype(np.uint32),
        as_costs(own + escapes[runs // size] * tables[-1][runs % size ** (ORDER - 1)]),
    )


def _discounted(runs: NDArray[Any], counts: NDArray[Any], size: int, contexts: int, least: int) -> tuple[Any, Any]:
    """Each run's own share of its context, and the share that each context passes on."""
    context = runs // size
    kept = np.where(counts < least, 0, counts - _DISCOUNTS[np.minimum(counts, 3)])
    own = kept / np.bincount(context, counts, contexts)[context]
    return own, 1 - np.bincount(context, own, contexts)
