"""Enumeration of a small polynomial. One step scores a block of states."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lehr.binary.exact import decode, require_enumerable
from lehr.binary.search import NOT_STARTED
from lehr.jit.decorators import kernel
from lehr.jit.scalars import count_bits
from lehr.polynomial.encoding import TermModel

MOST_VARIABLES = 30
_BLOCK = 2**12


class TermEnumerationTask:
    """A task that keeps the best few states, as numbers whose bit i is variable i.

    Args:
        start: A state to report if the task is stopped before it meets a better one.
    """

    temperature = math.nan

    def __init__(self, model: TermModel, keep: int, start: NDArray[np.bool_] | None) -> None:
        require_enumerable(model.size, MOST_VARIABLES)
        self.model, self.keep, self.evaluations = model, keep, 0
        self.block = min(_BLOCK, 2**model.size)
        self.steps = 2**model.size // self.block
        self.step_seconds = 1e-5 + 5e-10 * self.block * len(model.weights)
        products = model.products
        bits = np.int64(1) << (products.literals >> 1)
        self._masks, self._negations = (
            np.bincount(products.owners, part, len(model.weights)).astype(np.int64)
            for part in (bits, bits * (products.literals & 1))
        )
        self._numbers = np.array([0 if start is None else start @ (1 << np.arange(model.size))])
        self.best_energies = np.array([model.energy(self.states([0])[0])])

    def states(self, runs: ArrayLike) -> NDArray[np.bool_]:
        return decode(self._numbers[np.asarray(runs)], self.model.size)

    def advance(self, first: int, last: int, total: int) -> None:
        # A time limit renumbers the steps.
        begin = self.evaluations
        energies = np.zeros((last - first, self.block), np.int64)
        _score(self._masks, self._negations, self.model.weights, self.model.products.parity, begin, energies)
        worst = self.best_energies[-1] if len(self._numbers) == self.keep else NOT_STARTED
        better = np.flatnonzero(energies < worst)
        numbers, places = np.unique(np.concatenate([self._numbers, begin + better]), return_index=True)
        pooled = np.concatenate([self.best_energies, energies.ravel()[better]])[places]
        order = np.lexsort((places, pooled))[: self.keep]
        self._numbers, self.best_energies = numbers[order], pooled[order]
        self.evaluations += energies.size


@kernel
def _score(
    masks: NDArray[np.int64],
    negations: NDArray[np.int64],
    weights: NDArray[np.int64],
    parity: bool,
    begin: int,
    energies: NDArray[np.int64],
) -> None:
    blocks, length = energies.shape
    for block in range(blocks):
        first = begin + block * length
        for term in range(len(masks)):
            mask, weight, true = masks[term], weights[term], first ^ negations[term]
            if parity:
                for k in range(length):
                    energies[block, k] += weight if count_bits(np.uint64((true ^ k) & mask)) & 1 else 0
            elif ~true & mask < length:
                for k in range(length):
                    energies[block, k] += weight if (true ^ k) & mask == mask else 0
