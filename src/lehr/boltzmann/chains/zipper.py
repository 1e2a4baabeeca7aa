"""The Boltzmann zipper (Saul and Jordan, 1995): a fast chain and a slow one, with links between their hidden units.

The links make loops, but the pair of states at a step is a chain again, so inference on the pairs is exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.base.options import whole_number
from lehr.boltzmann.chains.model import SequenceModel, draw_symbols
from lehr.boltzmann.chains.sequences import SymbolStream, as_labels, read_stream
from lehr.boltzmann.chains.topology import (
    ChainTopology,
    Weights,
    emission_counts,
    emission_table,
    initial_emissions,
    initial_transitions,
)
from lehr.boltzmann.chains.trellis import Array, Trellis, TrellisCounts, TrellisSteps


class _ZipperTopology(ChainTopology):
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
        emissions = seen[:, None, :, None] + emission_table(weights["emissions"])[:, None, :]
        return Trellis(links.reshape(3, self.size, self.size), emissions.reshape(-1, self.size))

    def fold(self, weights: Weights, statistics: TrellisCounts) -> Weights:
        pairs = statistics.pairs.reshape(3, self.slow, self.fast, self.slow, self.fast)
        slow, fast = pairs.sum(axis=(2, 4)), pairs.sum(axis=(1, 3))
        emitted = statistics.emitted.reshape(-1, self.symbols + 1, self.slow, self.fast)
        counts = {
            "start": fast[0].sum(axis=0),
            "transitions": fast[1] + fast[2],
            "emissions": emission_counts(weights["emissions"], emitted.sum(axis=(0, 2))),
            "slow_start": slow[0].sum(axis=0),
            "slow_transitions": slow[2],
            "cross": emitted.sum(axis=(0, 1)),
        }
        if "slow_emissions" in weights:
            seen = emitted.sum(axis=(1, 3))
            seen[0] = np.maximum(slow[::2].sum(axis=(0, 1)) - seen[1:].sum(axis=0), 0)
            counts["slow_emissions"] = emission_counts(weights["slow_emissions"], seen)
        return counts

    def initial_weights(self, steps: TrellisSteps, generator: np.random.Generator, index: int) -> Weights:
        return {name: generator.normal(0, 0.5, shape) for name, shape in self.shapes.items()} | {
            "transitions": initial_transitions(self.fast, generator, sticky=index % 2 == 1),
            "emissions": initial_emissions(self.fast, self.symbols, steps.codes % (self.symbols + 1), generator),
            "slow_transitions": initial_transitions(self.slow, generator, sticky=True),
        }

    def weights(self, rows: Weights) -> Weights:
        return self._balanced(rows)[0]

    def evaluate(self, rows: Weights, clamped: TrellisSteps, free: TrellisSteps) -> tuple[float, Weights, Weights]:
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


@dataclass(eq=False, repr=False)
class BoltzmannZipper(SequenceModel):
    """Two coupled hidden Markov chains on different timescales.

    The slow chain may emit symbols too: pass `{"fast": sequences, "slow": sequences}`, with one slow symbol for each
    slow step. A path has the columns (slow, fast), and posteriors have the shape (steps, n_slow, n_fast).

    Args:
        n_fast, n_slow: How many hidden states each chain has. Their product may be up to 2,048.
        rate: How many steps the fast chain takes to one of the slow chain.
        symbols: All the labels, in the order of the emissions' columns. By default, those in the training data.
        n_init: How many random starts.
        max_iter: The most passes over the data that may lead to the final weights.
        tol: A start has converged when ten steps gain less than this each, in total log-likelihood.
        smoothing: A pseudocount on each link, so that unseen ones stay possible.
        seconds: A time limit for `fit`, which then keeps the best weights so far.
        warm_start: Whether `fit` goes on from the present weights alone, keeping cut links cut.
        random_state: A seed. By default one is drawn. Without `seconds`, it gives one result on any number of threads.
        n_jobs: How many threads: by default or with −1 one for each core, with −2 all but one, and so on.
        progress: Whether to show a progress bar. By default a long fit shows one on a terminal.

    Attributes:
        weights_: The fast chain's `start`, `transitions` and `emissions`, the slow chain's with the prefix `slow_`,
            and `cross`, which links each slow state to the fast states of its steps.
        history_: The learning curve: `epoch`, `seconds`, and the log-likelihood per step in `training`.
        n_iter_: How many passes led to the weights.
        seed_: The seed that was used.
        stop_: Why the fit ended: "done", "time" or "interrupted".
    """

    _SHAPE = ("n_fast", "n_slow", "rate")
    n_fast: int = 2
    n_slow: int = 2
    rate: int = 2

    @property
    def slow_symbols_(self) -> Array:
        """The labels of the slow emissions' columns, if there are any."""
        self._require_weights()
        return as_labels(self._alphabets[1] if self._alphabets[1:] else [])

    def _streams(self, sequences: Any, lengths: Any) -> list[SymbolStream]:
        if not isinstance(sequences, Mapping):
            return [read_stream(sequences, lengths)]
        if set(sequences) != {"fast", "slow"}:
            raise InputError(f"two streams of symbols must be named 'fast' and 'slow', not {list(sequences)}")
        return [read_stream(sequences["fast"], lengths), read_stream(sequences["slow"], cut_later=True)]

    def _new_topology(self, symbols: list[int]) -> ChainTopology:
        fast, slow, rate = (whole_number(name, getattr(self, name), 1, 10**9) for name in self._SHAPE)
        return _ZipperTopology(fast, slow, rate, *symbols)

    def _steps(self, streams: list[SymbolStream], alphabets: list[list[Any]], topology: ChainTopology) -> TrellisSteps:
        steps = super()._steps(streams, alphabets, topology)
        if len(streams) > len(alphabets):
            raise InputError("this zipper was fitted without slow symbols, so pass the fast ones alone")
        for slow in streams[1:]:
            needed = -(-steps.lengths // topology.rate)
            if not np.array_equal(slow.lengths, needed if slow.nested else [needed.sum()]):
                raise InputError(f"each sequence needs one slow symbol for every {topology.rate} fast ones, rounded up")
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
        slow, emissions = states[..., :: self._topology.rate, 0], self.weights_["slow_emissions"]
        return {"fast": fast, "slow": draw_symbols(emissions, self._alphabets[1], slow, generator)}
