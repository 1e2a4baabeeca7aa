"""The Boltzmann chain: a hidden Markov model's trellis as a Boltzmann network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lehr.base.errors import InputError
from lehr.base.options import flag, whole_number
from lehr.boltzmann.chains.model import SequenceModel, draw_symbols, numbers
from lehr.boltzmann.chains.sequences import SymbolStream, checked_symbols, read_stream
from lehr.boltzmann.chains.topology import (
    ChainTopology,
    Weights,
    emission_counts,
    emission_table,
    initial_emissions,
    initial_transitions,
    log_sum,
    normalised,
)
from lehr.boltzmann.chains.trellis import Array, Trellis, TrellisCounts, TrellisSteps

_ROUNDING = 1e-13
# Added to each link's count, so that those which had died out can grow again.
_PSEUDOCOUNT = 0.5


class Hmm(NamedTuple):
    start: Array
    transitions: Array
    emissions: Array


class _HmmTopology(ChainTopology):
    """Learning keeps the weights normalised."""

    def __init__(self, states: int, symbols: int) -> None:
        self.size = states
        self.shapes = {"start": (states,), "transitions": (states, states), "emissions": (states, symbols)}

    def trellis(self, weights: Weights) -> Trellis:
        links = np.zeros((2, self.size, self.size))
        links[0], links[1] = weights["start"], weights["transitions"]
        return Trellis(links, emission_table(weights["emissions"]))

    def fold(self, weights: Weights, statistics: TrellisCounts) -> Weights:
        emissions = emission_counts(weights["emissions"], statistics.emitted)
        return {"start": statistics.pairs[0].sum(axis=0), "transitions": statistics.pairs[1], "emissions": emissions}

    def initial_weights(self, steps: TrellisSteps, generator: np.random.Generator, index: int) -> Weights:
        return {
            "start": np.zeros(self.size),
            "transitions": initial_transitions(self.size, generator, sticky=index % 2 == 0),
            "emissions": initial_emissions(self.size, self.shapes["emissions"][1], steps.codes, generator),
        }

    def split_merges(
        self, weights: Weights, steps: TrellisSteps, generator: np.random.Generator, count: int
    ) -> list[Weights]:
        if self.size < 3:
            return []
        return _split_and_merge(self.fold(weights, self.trellis(weights).statistics(steps)), generator, count)

    def evaluate(self, rows: Weights, clamped: TrellisSteps, free: TrellisSteps) -> tuple[float, Weights, Weights]:
        # With normalised rows Z is 1, and the free counts of a row are in proportion to its probabilities, which is the
        # very part that normalising takes out of a gradient. So the free phase needs no pass.
        statistics = self.trellis(rows).statistics(clamped)
        counts = self.fold(rows, statistics)
        return float(statistics.logs.sum()), counts, counts


class _UnnormalisedTopology(_HmmTopology):
    """Any weights are those of an HMM together with a preference among last states, so learning moves these two."""

    @property
    def parameters(self) -> dict[str, tuple[int, ...]]:
        return self.shapes | {"ending": (self.size,)}

    def weights(self, rows: Weights) -> Weights:
        ending = rows["ending"]
        transitions = rows["transitions"] + ending - ending[:, None]
        return {"start": rows["start"] + ending, "transitions": transitions, "emissions": rows["emissions"]}

    def rows(self, tables: Weights) -> Weights:
        return tables | self.weights(tables | {"ending": -tables["ending"]})

    def evaluate(self, rows: Weights, clamped: TrellisSteps, free: TrellisSteps) -> tuple[float, Weights, Weights]:
        likelihood, gradient, counts = self.phases(self.weights(rows), clamped, free)
        for each in gradient, counts:
            each["ending"] = each["start"] + each["transitions"].sum(axis=0) - each["transitions"].sum(axis=1)
        return likelihood, gradient, counts


@dataclass(eq=False, repr=False)
class BoltzmannChain(SequenceModel):
    """A hidden Markov model (HMM) as a Boltzmann network (Saul and Jordan, 1995): each state emits one symbol.

    Args:
        n_states: How many hidden states, up to 2,048.
        normalized: Whether learning keeps the weights those of an HMM. `False` also learns how sequences end, which
            suits many short ones, such as words.
        symbols: All the labels, in the order of the emissions' columns. By default, those in the training data.
        n_init: How many random starts. Half as many split-and-merge moves are tried at a time.
        max_iter: The most passes over the data that may lead to the final weights.
        tol: A start has converged when ten steps gain less than this each, in total log-likelihood.
        smoothing: A pseudocount on each link, so that unseen ones stay possible.
        seconds: A time limit for `fit`, which then keeps the best weights so far.
        warm_start: Whether `fit` goes on from the present weights alone, keeping cut links cut.
        random_state: A seed. By default one is drawn. Without `seconds`, it gives one result on any number of threads.
        n_jobs: How many threads: by default or with −1 one for each core, with −2 all but one, and so on.
        progress: Whether to show a progress bar. By default a long fit shows one on a terminal.

    Attributes:
        weights_: The arrays `start`, `transitions` and `emissions`. Among all of their length, a path and its symbols
            have a probability in proportion to the exponential of their summed weights.
        history_: The learning curve: `epoch`, `seconds`, and the log-likelihood per step in `training`.
        n_iter_: How many passes led to the weights.
        seed_: The seed that was used.
        stop_: Why the fit ended: "done", "time" or "interrupted".

    >>> chain = BoltzmannChain.from_hmm([[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], initial_state=0)
    >>> chain.predict([0, 2, 1, 2])
    array([0, 1, 1, 1])
    """

    _SHAPE = ("n_states", "normalized")
    n_states: int = 2
    normalized: bool = field(default=True, kw_only=True)

    @classmethod
    def from_hmm(
        cls,
        transitions: ArrayLike,
        emissions: ArrayLike,
        start: ArrayLike | None = None,
        *,
        initial_state: int | None = None,
        symbols: Sequence[Any] | None = None,
        normalized: bool = True,
        n_init: int = 8,
        max_iter: int = 1000,
        tol: float = 0.01,
        smoothing: float = 0.01,
        seconds: float | None = None,
        warm_start: bool = True,
        random_state: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """The chain with an HMM's distribution.

        Args:
            transitions, emissions: A row of probabilities for each state. They may hold zeros.
            start: The probabilities of the first state.
            initial_state: In place of `start`, the state one step before the first.
            symbols: The labels of the emissions' columns. By default 0, 1, 2 and so on.
            normalized, n_init, max_iter, tol, smoothing, seconds, warm_start, random_state, n_jobs, progress: The
                constructor's options for a later `fit`, which by default goes on from these weights.
        """
        if (start is None) == (initial_state is None):
            raise InputError("give either start, the first state's probabilities, or initial_state, the one before it")
        links = _log_probabilities("transitions", transitions, 2)
        if start is None:
            first = links[whole_number("initial_state", initial_state, 0, len(links) - 1)]
        else:
            first = _log_probabilities("start", start, 1)
        chain = cls(symbols=symbols, normalized=normalized, n_init=n_init, max_iter=max_iter, tol=tol)
        chain.smoothing, chain.seconds, chain.warm_start = smoothing, seconds, warm_start
        chain.random_state, chain.n_jobs, chain.progress = random_state, n_jobs, progress
        return chain._with_weights(links, _log_probabilities("emissions", emissions, 2), first)

    @classmethod
    def from_weights(
        cls,
        transitions: ArrayLike,
        emissions: ArrayLike,
        start: ArrayLike | None = None,
        *,
        symbols: Sequence[Any] | None = None,
        normalized: bool = True,
        n_init: int = 8,
        max_iter: int = 1000,
        tol: float = 0.01,
        smoothing: float = 0.01,
        seconds: float | None = None,
        warm_start: bool = True,
        random_state: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """A chain with any weights within ±1e12, at temperature 1. A weight of −inf cuts a link.

        Args:
            transitions, emissions: A row of weights for each state.
            start: The weights of the first state. By default all are 0.
            symbols: The labels of the emissions' columns. By default 0, 1, 2 and so on.
            normalized, n_init, max_iter, tol, smoothing, seconds, warm_start, random_state, n_jobs, progress: The
                constructor's options for a later `fit`, which by default goes on from these weights.
        """
        chain = cls(symbols=symbols, normalized=normalized, n_init=n_init, max_iter=max_iter, tol=tol)
        chain.smoothing, chain.seconds, chain.warm_start = smoothing, seconds, warm_start
        chain.random_state, chain.n_jobs, chain.progress = random_state, n_jobs, progress
        return chain._with_weights(transitions, emissions, start)

    def _with_weights(self, transitions: ArrayLike, emissions: ArrayLike, start: ArrayLike | None) -> Self:
        shape = numbers("emissions", emissions).shape
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"emissions must have a row for each state and a column for each symbol, not {shape}")
        self.n_states = shape[0]
        alphabets = [checked_symbols(range(shape[1]) if self.symbols is None else self.symbols)]
        first = np.zeros(shape[0]) if start is None else start
        weights = {"start": first, "transitions": transitions, "emissions": emissions}
        self._adopt(weights, alphabets, self._checked_topology(alphabets))
        return self

    def to_hmm(self) -> Hmm:
        """The probabilities `(start, transitions, emissions)` of the HMM that the chain follows far from its end.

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

    def _streams(self, sequences: Any, lengths: Any) -> list[SymbolStream]:
        return [read_stream(sequences, lengths)]

    def _new_topology(self, symbols: list[int]) -> ChainTopology:
        kind = _HmmTopology if flag("normalized", self.normalized) else _UnnormalisedTopology
        return kind(whole_number("n_states", self.n_states, 1), *symbols)

    def _emit(self, states: Array, generator: np.random.Generator) -> Array:
        return draw_symbols(self.weights_["emissions"], self._alphabets[0], states, generator)


def _log_probabilities(name: str, values: ArrayLike, dimensions: int) -> Array:
    probs = numbers(name, values)
    if probs.ndim != dimensions or not probs.size:
        raise InputError(f"{name} must be a {'vector' if dimensions == 1 else 'matrix'}, not of shape {probs.shape}")
    sums = probs.sum(axis=-1, keepdims=True)
    if not ((probs >= 0).all() and (abs(sums - 1) < 1e-3).all()):
        raise InputError(f"{name} must be probabilities that add up to 1 in each row; from_weights takes any weights")
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probs / sums))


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


def _split_and_merge(counts: Weights, generator: np.random.Generator, count: int) -> list[Weights]:
    """Starts that lead out of a local optimum where two states do the work of one, and another that of two.

    Each merges two states that are alike, and uses the spare one for half of a busy state.
    """
    rows = np.hstack([counts["transitions"], counts["emissions"]]) + 1e-9
    fits = _row_likelihoods(rows)
    losses = np.array([fit + fits - _row_likelihoods(row + rows) for row, fit in zip(rows, fits, strict=True)])
    pairs = np.transpose(np.triu_indices(len(rows), 1))
    pairs = pairs[losses[*pairs.T].argsort()]
    starts = []
    for attempt in range(count):
        # Once every split has been tried with a pair, the next pair takes its turn.
        kept, spare = pairs[attempt // (len(rows) - 2) % len(pairs)]
        # A state that stands for two is a busy one, and its rows are flat.
        busy = [state for state in fits.argsort() if state not in (kept, spare)]
        split, moved = busy[attempt % len(busy)], np.eye(len(rows))
        moved[:, spare] = 0
        moved[kept, spare], moved[split, split], moved[spare, split] = 1, 0.5, 0.5
        transitions = np.log(moved @ counts["transitions"] @ moved.T + _PSEUDOCOUNT)
        emissions = np.log(moved @ counts["emissions"] + _PSEUDOCOUNT)
        for table in emissions, transitions, transitions.T:
            noise = generator.normal(0, 0.5, table.shape[1])
            table[split] += noise
            table[spare] -= noise
        start = np.log(moved @ counts["start"] + _PSEUDOCOUNT)
        starts.append({"start": start, "transitions": transitions, "emissions": emissions})
    return starts


def _row_likelihoods(rows: Array) -> Any:
    """The log-likelihood of each row of counts under its own frequencies."""
    return (rows * np.log(rows / rows.sum(axis=1, keepdims=True))).sum(axis=1)
