"""The Boltzmann zipper: a fast chain and a slow one, with links between their hidden units.

The links make loops, but the pair of states at a step is a chain again, so inference on the pairs is exact.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.base.options import whole_number
from lehr.boltzmann.chains.model import SequenceModel, draw_symbols
from lehr.boltzmann.chains.network import (
    Network,
    Weights,
    emission_counts,
    emission_table,
    guess_emissions,
    guess_transitions,
)
from lehr.boltzmann.chains.passes import Array
from lehr.boltzmann.chains.sequences import Stream, as_labels, read_stream
from lehr.boltzmann.chains.trellis import Statistics, Steps, Trellis


class _Zipper(Network):
    """State s × fast + f is the pair (s, f). Code l × (symbols + 1) + k is the slow code l with the fast code k."""

    def __init__(self, fast: int, slow: int, rate: int, symbols: int, slow_symbols: int = 0) -> None:
        self.fast, self.slow, self.rate, self.symbols, self.size = fast, slow, rate, symbols, fast * slow
        self.shapes = {
            "start": (fast,),
            "transitions": (fast, fast),
            "emissions": (fast, symbols),
            "slow_start": (slow,),
            "slow_transitions": (slow, slow),
            "cross": (slow, fast),
        }
        if slow_symbols:
            self.shapes["slow_emissions"] = (slow, slow_symbols)

    def trellis(self, weights: Weights) -> Trellis:
        slow, fast = np.zeros((3, self.slow, self.slow)), np.zeros((3, self.fast, self.fast))
        slow[0], slow[1], slow[2] = weights["slow_start"], -np.inf, weights["slow_transitions"]
        np.fill_diagonal(slow[1], 0)
        fast[0], fast[1:] = weights["start"], weights["transitions"]
        seen = np.zeros((1, self.slow))
        if "slow_emissions" in weights:
            # The slow visible units run free at each slow step, and a symbol that is seen takes its share of that.
            seen = emission_table(weights["slow_emissions"])
            slow[::2] += seen[0]
            seen = seen - np.maximum(seen[0], -1e300)
            seen[0] = 0
        links = slow[:, :, None, :, None] + fast[:, None, :, None, :] + weights["cross"]
        shows = seen[:, None, :, None] + emission_table(weights["emissions"])[:, None, :]
        return Trellis(links.reshape(3, self.size, self.size), shows.reshape(-1, self.size))

    def fold(self, weights: Weights, statistics: Statistics) -> Weights:
        pairs = statistics.pairs.reshape(3, self.slow, self.fast, self.slow, self.fast)
        slow, fast = pairs.sum(axis=(2, 4)), pairs.sum(axis=(1, 3))
        shown = statistics.shown.reshape(-1, self.symbols + 1, self.slow, self.fast)
        counts = {
            "start": fast[0].sum(axis=0),
            "transitions": fast[1] + fast[2],
            "emissions": emission_counts(weights["emissions"], shown.sum(axis=(0, 2))),
            "slow_start": slow[0].sum(axis=0),
            "slow_transitions": slow[2],
            "cross": shown.sum(axis=(0, 1)),
        }
        if "slow_emissions" in weights:
            seen = shown.sum(axis=(1, 3))
            seen[0] = np.maximum(slow[::2].sum(axis=(0, 1)) - seen[1:].sum(axis=0), 0)
            counts["slow_emissions"] = emission_counts(weights["slow_emissions"], seen)
        return counts

    def guess(self, steps: Steps, generator: np.random.Generator, index: int) -> Weights:
        return {name: generator.normal(0, 0.5, shape) for name, shape in self.shapes.items()} | {
            "transitions": guess_transitions(self.fast, generator, sticky=index % 2 == 1),
            "emissions": guess_emissions(self.fast, self.symbols, steps.codes % (self.symbols + 1), generator),
            "slow_transitions": guess_transitions(self.slow, generator, sticky=True),
        }

    def weights(self, rows: Weights) -> Weights:
        return self._balanced(rows)[0]

    def ascent(self, rows: Weights, clamped: Steps, free: Steps) -> tuple[float, Weights, Weights]:
        weights, flows = self._balanced(rows)
        likelihood, gradient, counts = self.phases(weights, clamped, free)
        balancing = flows * gradient["cross"].sum(axis=1)[:, None, None]
        gradient["transitions"] -= balancing.sum(axis=0)
        gradient["cross"] -= balancing.sum(axis=1)
        return likelihood, gradient, counts

    def _balanced(self, rows: Weights) -> tuple[Weights, Array]:
        """Cross weights under which the fast chain's factors grow alike in every slow state, and its steps' shares.

        Otherwise the least change to them would hand a long sequence to one slow state, and learning would crawl.
        The shares are the derivatives of the log of that growth.
        """
        factors = np.exp(rows["transitions"] + rows["cross"][:, None, :])
        values, vectors = np.linalg.eig(np.concatenate([factors, factors.swapaxes(1, 2)]))
        right, left = np.split(abs(vectors[np.arange(2 * self.slow), :, values.real.argmax(axis=1)]), 2)
        flows = left[:, :, None] * factors * right[:, None, :]
        growth = np.log(values[: self.slow].real.max(axis=1, keepdims=True))
        return rows | {"cross": rows["cross"] - growth}, flows / flows.sum(axis=(1, 2), keepdims=True)


class BoltzmannZipper(SequenceModel):
    """A fast chain, and a slow chain that takes one step to every `rate` of its steps. See docs/chains.md.

    Each slow state is linked to the fast states of its `rate` steps by the weights `cross`. The slow chain may show
    symbols too: pass `{"fast": sequences, "slow": sequences}`, with one slow symbol for each slow step.
    A path has the columns (slow, fast), and posteriors have the shape (steps, n_slow, n_fast).
    """

    _SHAPE = ("n_fast", "n_slow", "rate")

    def __init__(self, n_fast: int = 2, n_slow: int = 2, rate: int = 2, **options: Any) -> None:
        super().__init__(**options)
        self.n_fast, self.n_slow, self.rate = n_fast, n_slow, rate

    @property
    def slow_symbols_(self) -> Array:
        """The labels of the slow emissions' columns, if there are any."""
        self._require_weights()
        return as_labels(self._alphabets[1] if self._alphabets[1:] else [])

    def _streams(self, sequences: Any, lengths: Any) -> list[Stream]:
        if not isinstance(sequences, Mapping):
            return [read_stream(sequences, lengths)]
        if set(sequences) != {"fast", "slow"}:
            raise InputError(f"two streams of symbols must be named 'fast' and 'slow', not {list(sequences)}")
        return [read_stream(sequences["fast"], lengths), read_stream(sequences["slow"], cut_later=True)]

    def _topology(self, symbols: list[int]) -> Network:
        fast, slow, rate = (whole_number(name, getattr(self, name), 1, 10**9) for name in self._SHAPE)
        return _Zipper(fast, slow, rate, *symbols)

    def _steps(self, streams: list[Stream], alphabets: list[list[Any]], network: Network) -> Steps:
        steps = super()._steps(streams, alphabets, network)
        if len(streams) > len(alphabets):
            raise InputError("this zipper was fitted without slow symbols, so pass the fast ones alone")
        for slow in streams[1:]:
            needed = -(-steps.lengths // network.rate)
            if not np.array_equal(slow.lengths, needed if slow.nested else [needed.sum()]):
                raise InputError(f"each sequence needs one slow symbol for every {network.rate} fast ones, rounded up")
            steps.codes[steps.kinds != 1] += (len(alphabets[0]) + 1) * slow.codes(alphabets[1])
        return steps

    def _path(self, states: Array) -> Array:
        return np.stack(np.divmod(states, len(self.weights_["start"])), axis=-1)

    def _posteriors(self, posteriors: Array) -> Array:
        return posteriors.reshape(-1, *self.weights_["cross"].shape)

    def _emit(self, states: Array, generator: np.random.Generator) -> Any:
        fast = draw_symbols(self.weights_["emissions"], self._alphabets[0], states[..., 1], generator)
        if len(self._alphabets) == 1:
            return fast
        slow = states[..., :: self._network.rate, 0]
        return {
            "fast": fast,
            "slow": draw_symbols(self.weights_["slow_emissions"], self._alphabets[1], slow, generator),
        }
