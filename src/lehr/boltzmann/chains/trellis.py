"""Exact inference on a chain of states, whatever network the states stand for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from lehr.base.errors import InputError
from lehr.boltzmann.chains import log_passes, passes
from lehr.boltzmann.chains.passes import LANES, Array
from lehr.run.interrupt import abandon_if_stopping

# Products in one call of a kernel, so that Ctrl-C is answered.
_PIECE = 2**23
_AGREEMENT = 1e-11


class TrellisSteps(NamedTuple):
    """Sequences laid end to end. A step of kind 0 begins one, and `endings` counts those that each step closes."""

    kinds: Array
    codes: Array
    ends: Array
    endings: Array

    @classmethod
    def of(cls, codes: Array, lengths: Array, rate: int) -> Self:
        """With a `rate` above 0, every step that is a multiple of it into its sequence is of kind 2."""
        ends, kinds, endings = lengths.cumsum(), np.ones(len(codes), np.uint8), np.zeros(len(codes), np.int32)
        if rate:
            kinds[(np.arange(len(codes)) - (ends - lengths).repeat(lengths)) % rate == 0] = 2
        kinds[ends - lengths], endings[-1] = 0, 1
        return cls(kinds, codes, ends, endings)

    @classmethod
    def unclamped(cls, lengths: Array, rate: int) -> Self:
        """The free phase, in which every code is 0. One sequence serves for all, by ending at each of their lengths."""
        ends, counts = np.unique(lengths, return_counts=True)
        steps = cls.of(np.zeros(ends[-1], np.intp), ends[-1:], rate)
        steps.endings[ends - 1] = counts
        return steps._replace(ends=ends)

    @property
    def lengths(self) -> Array:
        return np.diff(self.ends, prepend=0)


class TrellisCounts(NamedTuple):
    """The log of each segment's summed factors, the expected uses of each link and table entry, and the posteriors."""

    logs: Array
    pairs: Array
    emitted: Array
    posteriors: Array


class Trellis:
    """`links[kind, i, j]` is the weight of a step from i to j, and `emissions[code, j]` that of a code in state j."""

    def __init__(self, links: Array, emissions: Array) -> None:
        self.links, self.emissions = links, np.ascontiguousarray(emissions)
        self.size = links.shape[1]
        self.width = width = -(-self.size // LANES) * LANES
        self._strips, self._flipped = np.zeros((2, len(links), width // LANES, width, LANES))
        self._table, self._shifts = np.zeros((len(emissions), width)), np.zeros(len(links) + len(emissions))
        self._scalable = passes.exponentiate(
            links, self.emissions, self._strips, self._flipped, self._table, self._shifts
        )

    def logs(self, steps: TrellisSteps) -> Array:
        """The log of the summed Boltzmann factors of each segment between two of `steps.ends`."""
        return self._forward(steps, keep=False)[0]

    def statistics(self, steps: TrellisSteps, *, count_pairs: bool = True) -> TrellisCounts:
        logs, alpha, totals, scaled = self._forward(steps, keep=True)
        _require_possible(logs)
        size, emitted = self.size, np.zeros(self._table.shape)
        beta = np.full((2, self.width), 0.0 if scaled else -np.inf)
        pairs = np.zeros((self._strips if scaled else self.links)[: None if count_pairs else 0].shape)
        for first, last in reversed(list(self._pieces(steps))):
            abandon_if_stopping()
            piece = steps.kinds[first:last], steps.codes[first:last], steps.endings[first:last]
            if scaled:
                passes.backward(
                    self._flipped, self._table, size, *piece, alpha[first:], totals[first:], beta, pairs, emitted
                )
            else:
                log_passes.backward(
                    self.links, self.emissions, *piece, alpha[first:], totals[first:], beta, pairs, emitted
                )
        if scaled and count_pairs:
            pairs = (pairs * self._strips).swapaxes(1, 2).reshape(-1, self.width, self.width)[:, :size, :size]
        return TrellisCounts(logs, pairs, emitted[:, :size], alpha[1:, :size])

    def viterbi_path(self, steps: TrellisSteps) -> tuple[float, Array]:
        """The path of greatest weight, after that weight."""
        size, width = self.size, self.width
        links, table = np.full((len(self.links), width, width), -np.inf), np.full(self._table.shape, -np.inf)
        links[:, :size, :size], table[:, :size] = self.links, self.emissions
        strips = links.reshape(len(links), width, -1, LANES).swapaxes(1, 2).copy()
        best = np.zeros((len(steps.codes) + 1, width))
        for first, last in self._pieces(steps):
            passes.viterbi(strips, table, size, steps.kinds[first:last], steps.codes[first:last], best[first:])
        if (weight := float(best[-1].max())) == -np.inf:
            _require_possible(best[steps.ends].max(axis=1))
        return weight, self._trace_back(steps, best)

    def random_path(self, steps: TrellisSteps, generator: np.random.Generator) -> Array:
        """A draw from the posterior: under Gumbel noise, each state that is traced back is a draw given the next."""
        logs, alpha, _, scaled = self._forward(steps, keep=True)
        _require_possible(logs)
        if scaled:
            with np.errstate(divide="ignore"):
                np.log(alpha, out=alpha)
        alpha[:, : self.size] -= np.log(generator.standard_exponential((len(alpha), self.size)))
        return self._trace_back(steps, alpha)

    def _trace_back(self, steps: TrellisSteps, best: Array) -> Array:
        path = np.zeros(len(steps.codes), np.intp)
        passes.trace_back(self.links.swapaxes(1, 2).copy(), steps.kinds, best, path)
        return path

    def _pieces(self, steps: TrellisSteps) -> Iterator[tuple[int, int]]:
        total, piece = len(steps.codes), max(1, min(_PIECE // self.width**2, 2**13))
        return ((first, min(first + piece, total)) for first in range(0, total, piece))

    def _forward(self, steps: TrellisSteps, *, keep: bool) -> tuple[Array, Array, Array, bool]:
        """The logs, the rows and their totals, and whether these two are scaled factors rather than logarithms."""
        pieces = list(self._pieces(steps))
        alpha, totals = np.zeros((pieces[-1 if keep else 0][1] + 1, self.width)), np.zeros(len(steps.codes) + 1)

        def run(advance: Callable[..., int | None], first_row: float, first_total: float) -> int:
            alpha[0], alpha[0, 0], totals[0], outcome = first_row, first_total, first_total, passes.EXACT
            for first, last in pieces:
                abandon_if_stopping()
                rows = alpha[first:] if keep else alpha
                found = advance(steps.kinds[first:last], steps.codes[first:last], rows, totals[first:])
                if (outcome := max(outcome, found or 0)) == passes.LOST:
                    break
                if not keep:
                    alpha[0] = alpha[last - first]
            return outcome

        scaled = partial(passes.forward, self._strips, self._table, self.size)
        outcome = run(partial(scaled, passes.TINY), 0, 1) if self._scalable else passes.LOST
        if outcome == passes.BOUND:
            # Tiny states may be forgotten if the bounds from both sides agree, as they do unless one comes back.
            upper = totals.copy()
            if run(partial(scaled, 0.0), 0, 1) != passes.LOST and abs(upper / totals - 1).sum() < _AGREEMENT:
                outcome = passes.EXACT
        if outcome == passes.EXACT:
            logs = np.zeros(len(steps.ends))
            passes.add_logs(totals, self._shifts, len(self.links), steps.kinds, steps.codes, steps.ends, logs)
            return logs, alpha, totals, True
        run(
            partial(log_passes.forward, self.links.swapaxes(1, 2).copy(), self.emissions, np.zeros(self.size)),
            -np.inf,
            0,
        )
        return np.add.reduceat(totals[1:], steps.ends - steps.lengths), alpha, totals, False


def _require_possible(logs: Array) -> None:
    if logs.min() == -np.inf:
        raise InputError(f"sequence {logs.argmin()} is impossible under these weights: no hidden path allows it")
