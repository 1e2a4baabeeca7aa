"""The Boltzmann chain: a hidden Markov model's trellis as a Boltzmann network."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lehr.base.errors import InputError
from lehr.base.options import flag, whole_number
from lehr.boltzmann.chains.model import SequenceModel, draw_symbols, numbers
from lehr.boltzmann.chains.network import (
    Network,
    Weights,
    emission_counts,
    emission_table,
    guess_emissions,
    guess_transitions,
    log_sum,
    normalised,
)
from lehr.boltzmann.chains.passes import Array
from lehr.boltzmann.chains.repairs import split_and_merge
from lehr.boltzmann.chains.sequences import Stream, checked_symbols, read_stream
from lehr.boltzmann.chains.trellis import Statistics, Steps, Trellis

_ROUNDING = 1e-13


class Hmm(NamedTuple):
    start: Array
    transitions: Array
    emissions: Array


class _Chain(Network):
    """Learning keeps the weights normalised."""

    def __init__(self, states: int, symbols: int) -> None:
        self.size = states
        self.shapes = {"start": (states,), "transitions": (states, states), "emissions": (states, symbols)}

    def trellis(self, weights: Weights) -> Trellis:
        links = np.zeros((2, self.size, self.size))
        links[0], links[1] = weights["start"], weights["transitions"]
        return Trellis(links, emission_table(weights["emissions"]))

    def fold(self, weights: Weights, statistics: Statistics) -> Weights:
        emissions = emission_counts(weights["emissions"], statistics.shown)
        return {"start": statistics.pairs[0].sum(axis=0), "transitions": statistics.pairs[1], "emissions": emissions}

    def guess(self, steps: Steps, generator: np.random.Generator, index: int) -> Weights:
        return {
            "start": np.zeros(self.size),
            "transitions": guess_transitions(self.size, generator, sticky=index % 2 == 0),
            "emissions": guess_emissions(self.size, self.shapes["emissions"][1], steps.codes, generator),
        }

    def repairs(self, weights: Weights, steps: Steps, generator: np.random.Generator, count: int) -> list[Weights]:
        if self.size < 3:
            return []
        return split_and_merge(self.fold(weights, self.trellis(weights).statistics(steps)), generator, count)

    def ascent(self, rows: Weights, clamped: Steps, free: Steps) -> tuple[float, Weights, Weights]:
        # With normalised rows Z is 1, and the free counts of a row are in proportion to its chances, which is the
        # very part that normalising takes out of a gradient. So the free phase needs no pass.
        statistics = self.trellis(rows).statistics(clamped)
        counts = self.fold(rows, statistics)
        return float(statistics.logs.sum()), counts, counts


class _FreeChain(_Chain):
    """Any weights are those of an HMM together with a preference among last states, so learning moves these two."""

    @property
    def parameters(self) -> dict[str, tuple[int, ...]]:
        return self.shapes | {"ending": (self.size,)}

    def weights(self, rows: Weights) -> Weights:
        ending = rows["ending"]
        transitions = rows["transitions"] + ending - ending[:, None]
        return {"start": rows["start"] + ending, "transitions": transitions, "emissions": rows["emissions"]}

    def ascent(self, rows: Weights, clamped: Steps, free: Steps) -> tuple[float, Weights, Weights]:
        likelihood, gradient, counts = self.phases(self.weights(rows), clamped, free)
        for each in gradient, counts:
            each["ending"] = each["start"] + each["transitions"].sum(axis=0) - each["transitions"].sum(axis=1)
        return likelihood, gradient, counts


class BoltzmannChain(SequenceModel):
    """A chain of hidden states, each showing one symbol. docs/chains.md describes the options.

    `weights_` holds `start`, `transitions` and `emissions`. A path and its symbols have a chance in proportion to the
    exponential of their summed weights, among all of the same length.

    >>> chain = BoltzmannChain.from_hmm([[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], initial_state=0)
    >>> chain.predict([0, 2, 1, 2])
    array([0, 1, 1, 1])
    """

    _SHAPE = ("n_states", "normalized")

    def __init__(self, n_states: int = 2, *, normalized: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.n_states, self.normalized = n_states, normalized

    @classmethod
    def from_hmm(
        cls,
        transitions: ArrayLike,
        emissions: ArrayLike,
        start: ArrayLike | None = None,
        *,
        initial_state: int | None = None,
        **options: Any,
    ) -> Self:
        """The chain with this HMM's distribution. Rows are chances, and may hold zeros.

        Give either `start`, the chances of the first state, or `initial_state`, the state one step before it.
        """
        if (start is None) == (initial_state is None):
            raise InputError("give either start, the chances of the first state, or initial_state, the one before it")
        links = _log_chances("transitions", transitions, 2)
        if start is None:
            first = links[whole_number("initial_state", initial_state, 0, len(links) - 1)]
        else:
            first = _log_chances("start", start, 1)
        return cls.from_weights(links, _log_chances("emissions", emissions, 2), first, **options)

    @classmethod
    def from_weights(
        cls,
        transitions: ArrayLike,
        emissions: ArrayLike,
        start: ArrayLike | None = None,
        *,
        symbols: Sequence[Any] | None = None,
        **options: Any,
    ) -> Self:
        """A chain with any weights, at temperature 1. −inf cuts a link. `fit` carries on from these weights."""
        shape = numbers("emissions", emissions).shape
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"emissions must have a row for each state and a column for each symbol, not {shape}")
        chain = cls(shape[0], symbols=symbols, **{"warm_start": True} | options)
        alphabets = [checked_symbols(range(shape[1]) if symbols is None else symbols)]
        first = np.zeros(shape[0]) if start is None else start
        weights = {"start": first, "transitions": transitions, "emissions": emissions}
        chain._adopt(weights, alphabets, chain._checked_network(alphabets))
        return chain

    def to_hmm(self) -> Hmm:
        """The HMM that the chain follows when its end is far off.

        For normalised weights that is exactly the chain's distribution at every length. Other weights also favour
        some last states over others, which no HMM can do, and only that preference is lost.
        """
        self._require_weights()
        rows = self._as_parameters()
        return Hmm(*(np.exp(normalised(rows[name])) for name in Hmm._fields))

    def _is_hmm(self) -> bool:
        return all(abs(log_sum(each)).max() < _ROUNDING for each in self.weights_.values())

    def _log_partitions(self, trellis: Trellis, lengths: Array) -> Array:
        return np.zeros(len(lengths)) if self._is_hmm() else super()._log_partitions(trellis, lengths)

    def _as_parameters(self) -> Weights:
        if self._is_hmm():
            return self.weights_
        start, links, emissions = self.weights_.values()
        masses = log_sum(emissions)
        ahead = _log_perron_vector(links + masses)
        gain = masses + ahead
        return {"start": start + gain, "transitions": links + gain, "emissions": emissions, "ending": -ahead}

    def _streams(self, sequences: Any, lengths: Any) -> list[Stream]:
        return [read_stream(sequences, lengths)]

    def _topology(self, symbols: list[int]) -> Network:
        kind = _Chain if flag("normalized", self.normalized) else _FreeChain
        return kind(whole_number("n_states", self.n_states, 1), *symbols)

    def _emit(self, states: Array, generator: np.random.Generator) -> Array:
        return draw_symbols(self.weights_["emissions"], self._alphabets[0], states, generator)


def _log_chances(name: str, values: ArrayLike, dimensions: int) -> Array:
    chances = numbers(name, values)
    if chances.ndim != dimensions or not chances.size:
        raise InputError(f"{name} must be a {'vector' if dimensions == 1 else 'matrix'}, not of shape {chances.shape}")
    sums = chances.sum(axis=-1, keepdims=True)
    if not ((chances >= 0).all() and (abs(sums - 1) < 1e-3).all()):
        raise InputError(f"{name} must be chances that add up to 1 in each row. For other weights, use from_weights")
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(chances / sums))


def _log_perron_vector(links: Array) -> Array:
    """The log of how much weight lies ahead of each state, by repeated squaring, which no spread of weights upsets."""
    with np.errstate(invalid="ignore"):
        # Staying put with the weight of the heaviest cycle makes a periodic chain settle too, on the same vector.
        walks = [np.zeros(len(links))]
        for _ in links:
            walks.append((links + walks[-1]).max(axis=1))
        means = [(walks[-1] - walk) / (len(links) - k) for k, walk in enumerate(walks[:-1])]
        heaviest = np.fmax.reduce(np.fmin.reduce(means))
        power = np.logaddexp(links - heaviest, np.where(np.eye(len(links)), 0, -np.inf))
        for _ in range(64):
            power = np.array([log_sum(row + power.T) for row in power])
            power -= power.max()
            vector = log_sum(power)
            # A vector that only shrinks with each squaring is on its way to zero.
            if np.ptp(log_sum(links + vector) - vector) < _ROUNDING * (10 + abs(heaviest) + np.ptp(vector)):
                if np.ptp(vector) < 100 + 2 * len(links) * np.ptp(links[links > -np.inf]):
                    return np.asarray(vector)
                break
    raise InputError("no HMM has these weights: some states cannot reach those that outweigh them in a long sequence")
