"""One hypothesis about the layout and the language, with the keys that restarts have found for it.

A key has found something only if it beats the null model, which is the text's description length with no key.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.annealing import Ciphertext, Ints, KeySpace, new_state, new_text, score_moves, walk
from lehr.ciphers.heat_bath import Proposals, smoothed
from lehr.ciphers.hints import Hints, Pins
from lehr.ciphers.language import Language
from lehr.ciphers.layouts import CipherLayout
from lehr.ciphers.ngrams import UNITS
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state, stream

WORD_WEIGHT = 0.7
_SEARCHED_PER_SYMBOL, _MIN_SEARCHED, JUDGED = 12, 300, 1500
_PASSAGES, _CONTEXT, _SIGHTINGS = 4, 10, 12
_NATS_PER_HOMOPHONE = 4.0
_SCATTER = 0.8
_SETTLING = 100
# Readings agree when this share of their letters does.
_AGREEING = 0.95

_CONCENTRATIONS = np.array([0.3, 1.0, 3.0, 10.0])
_LONGEST_PERIOD = 12


def excerpt(stream: NDArray[np.int32], length: int, symbols: int = 0) -> NDArray[np.int32]:
    """Passages of about this length in all, and the surroundings of a few sightings of each of the first `symbols`."""
    if len(stream) <= 1.5 * length:
        return stream
    chosen = np.zeros(len(stream), bool)
    for first in np.linspace(0, len(stream), 2 * _PASSAGES + 1)[1::2].astype(int):
        chosen[first : first + length // _PASSAGES] = True
    seen = np.bincount(stream[chosen], minlength=symbols)[:symbols]
    for symbol in np.flatnonzero(seen < _SIGHTINGS):
        places = np.flatnonzero(stream == symbol)
        for place in places[:: max(len(places) // _SIGHTINGS, 1)][:_SIGHTINGS]:
            chosen[max(place - _CONTEXT, 0) : place + _CONTEXT] = True
    return stream[chosen]


class ScoredKey(NamedTuple):
    """A key, which placement of the hints it keeps, and the nats that it and its plaintext cost."""

    cost: float
    placement: int
    key: Ints


class TextSample:
    """Some or all of the text, ready for the kernels."""

    def __init__(self, hypothesis: "KeyHypothesis", stream: Ints) -> None:
        layout = hypothesis.layout
        self._hypothesis, self.lexicon = hypothesis, hypothesis.language.lexicon
        slots = len(hypothesis.blank_key) - 1
        self.text = new_text(stream, slots, hypothesis.language, spaced=layout.spaced, homophonic=layout.homophonic)
        self.counts = self.text.counts[: layout.first_clear]
        self.letters = int(self.counts.sum())
        self._key_spaces: dict[int, KeySpace] = {}
        self.null_cost = _null_model_cost(stream, layout.characters + (layout.spacing == "kept"))
        known = len(hypothesis.known)
        unknown = max(int(np.count_nonzero(self.counts)) - known, 0)
        if layout.homophonic:
            choices = _NATS_PER_HOMOPHONE * unknown
        else:
            choices = math.lgamma(layout.characters - known + 1) - math.lgamma(layout.characters - known - unknown + 1)
        self.key_cost = choices + hypothesis.penalty - hypothesis.hints.worth(self.letters)

    @cached_property
    def smoothed(self) -> tuple[Ciphertext, Proposals]:
        return smoothed(self.text, self._hypothesis.language)

    def key_space(self, placement: int) -> KeySpace:
        if placement not in self._key_spaces:
            layout, pins = self._hypothesis.layout, self._hypothesis.placements[placement]
            movable = [slot for slot in range(layout.first_clear) if slot not in pins]
            used = [slot for slot in movable if self.counts[slot]]
            ordered = np.array(used + [slot for slot in movable if not self.counts[slot]], np.int32)
            letters = np.arange(layout.characters if layout.homophonic else 0, dtype=np.int32)
            self._key_spaces[placement] = KeySpace(ordered, len(used), letters)
        return self._key_spaces[placement]

    def scored(self, units: float, placement: int, key: Ints) -> ScoredKey:
        return ScoredKey(units / UNITS + self.key_cost - self._hypothesis.discount(key), placement, key)

    def score(self, key: Ints, placement: int) -> ScoredKey:
        state, space = new_state(self.text, key), self.key_space(placement)
        units = score_moves(self.text, self.lexicon, state, space, WORD_WEIGHT, 0.0, np.empty((0, 0)))
        return self.scored(units, placement, key)

    def descended(self, key: Ints, placement: int, space: KeySpace | None = None) -> ScoredKey:
        """Climb from a key by characters alone, which is quick, changing only what `space` allows."""
        key, space = key.copy(), space or self.key_space(placement)
        state, steps = new_state(self.text, key), _SETTLING * space.used
        rng_state, noise = new_rng_state(stream(0)), variates("metropolis")
        walk(self.text, self.lexicon, state, space, key, rng_state, noise, np.zeros(1), steps, 0.0, np.inf)
        return self.score(key, placement)

    def agreement(self, keys: Ints, key: Ints) -> Ints:
        """The share of the letters that each of some keys reads as this one does."""
        slots = len(self.counts)
        return (keys[:, :slots] == key[:slots]) @ self.counts / self.letters  # type: ignore[no-any-return]


class KeyHypothesis:
    """A layout, a language and the hints.

    Attributes:
        results, independent: The key that each restart ended at, and whether it began from a random one.
        best_ngram_cost: The least that a restart has cost as characters alone.
        shifts: The keys of Caesar and Atbash ciphers, which are so common that they cost little.
    """

    def __init__(self, layout: CipherLayout, language: Language, hints: Hints, penalty: float) -> None:
        hints = hints.worth_keeping(layout)
        self.layout, self.language, self.hints, self.penalty = layout, language, hints, penalty
        self.known: Pins = hints.pinned(layout, language.alphabet)
        self.placements = hints.placements(layout, language)
        clear = np.arange(len(layout.alphabet) + layout.spaced)
        self.blank_key = np.concatenate([np.zeros(layout.first_clear), clear, [0]]).astype(np.int32)
        searched = max(_SEARCHED_PER_SYMBOL * len(layout.names), _MIN_SEARCHED)
        self.sample = TextSample(self, excerpt(layout.stream[0], searched))
        self.results: list[ScoredKey] = []
        self.independent: list[bool] = []
        self.best_ngram_cost = math.inf
        self._discounts: dict[bytes, float] = {}
        self.shifts = self._score_shifts()

    @property
    def is_excerpted(self) -> bool:
        return len(self.sample.text.symbols) < len(self.layout.stream[0])

    def judged_sample(self) -> TextSample:
        """A larger sample, in which every symbol occurs."""
        stream, symbols = self.layout.stream[0], len(self.layout.names)
        if not self.is_excerpted:
            return self.sample
        return TextSample(self, excerpt(stream, max(JUDGED, 2 * _SEARCHED_PER_SYMBOL * symbols), symbols))

    @property
    def best(self) -> ScoredKey | None:
        return min(self.results + self.shifts, key=lambda scored: scored.cost, default=None)

    @property
    def margin(self) -> float:
        """By how many nats the best key beats the null model."""
        return -math.inf if (best := self.best) is None else self.sample.null_cost - best.cost

    def agreeing(self) -> int:
        """How many restarts ended at the best reading, or nearly."""
        if not self.results or (best := self.best) is None:
            return 0
        agreement = self.sample.agreement(np.array([scored.key for scored in self.results]), best.key)
        return int((agreement[self.independent] >= _AGREEING).sum())

    def random_key(self, placement: int, generator: np.random.Generator) -> Ints:
        key, pins, characters = self.blank_key.copy(), self.placements[placement], self.layout.characters
        movable = self.sample.key_space(placement).movable
        if self.layout.homophonic:
            key[movable] = generator.integers(len(self.layout.alphabet), size=len(movable))
        else:
            # Symbols and letters are matched by frequency, give or take what a count can be off by.
            counts, costs = self.sample.counts[movable] + 0.5, self.sample.text.table[:characters]
            ranks = np.argsort(-np.log(counts) + generator.normal(0, _SCATTER / np.sqrt(counts)))
            key[movable[ranks]] = [code for code in np.argsort(costs, kind="stable") if code not in pins.values()]
        key[list(pins)] = list(pins.values())
        return key

    def assign(self, key: Ints, placement: int, letters: dict[int, int]) -> None:
        """Give slots their letters as far as the hints allow. Without homophones, that is by swapping."""
        pins = self.placements[placement]
        for slot, code in letters.items():
            holder = slot if self.layout.homophonic else key.tolist().index(code)
            if slot not in pins and holder not in pins:
                key[holder], key[slot] = key[slot], code

    def adopt(self, other: "KeyHypothesis", generator: np.random.Generator) -> None:
        """Add the result of climbing from the best key of another layout, as far as the two share their symbols."""
        if (best := other.best) is None:
            return
        placement = best.placement if best.placement < len(self.placements) else 0
        key = self.random_key(placement, generator)
        read = dict(zip(other.layout.names, best.key.tolist(), strict=False))
        # Where symbols compete for a letter the commoner comes later, and keeps it.
        slots = np.argsort(self.layout.counts, kind="stable").tolist()
        codes = {slot: read.get(name := self.layout.names[slot], read.get(name.lower())) for slot in slots}
        characters = self.layout.characters
        self.assign(key, placement, {k: code for k, code in codes.items() if code is not None and code < characters})
        self.add(self.sample.descended(key, placement), independent=False)

    def add(self, scored: ScoredKey, *, independent: bool) -> None:
        self.results.append(scored)
        self.independent.append(independent)

    def identity(self, key: Ints) -> bytes:
        return key[: len(self.layout.names)].tobytes()

    def discount(self, key: Ints) -> float:
        return self._discounts.get(self.identity(key), 0.0)

    def _score_shifts(self) -> list[ScoredKey]:
        layout, letters = self.layout, self.layout.alphabet.letters
        if layout.homophonic or layout.spacing == "enciphered" or not set(layout.names) <= set(letters):
            return []
        ordered = np.array([letters.index(letter) for letter in dict.fromkeys([*layout.names, *letters])])
        table, stream, keys = self.sample.text.table, self.sample.text.symbols, []
        for sign in 1, -1:
            for shift in range(len(letters)):
                keys.append(self.blank_key.copy())
                keys[-1][: len(letters)] = (sign * ordered + shift) % len(letters)
        # Only those that single letters favour are worth scoring in full.
        keys.sort(key=lambda key: int(table[key[stream]].sum()))
        key_cost = self.sample.key_cost - self.penalty + self.hints.worth(self.sample.letters)
        saving = max(key_cost - math.log(4 * len(keys)), 0)
        results = []
        for key in keys[: max(4, 1000 // len(stream))]:
            for placement, pins in enumerate(self.placements):
                if all(key[slot] == code for slot, code in pins.items()):
                    self._discounts[self.identity(key)] = saving
                    results.append(self.sample.score(key, placement))
                    break
        return results


def _null_model_cost(stream: NDArray[np.int32], kinds: int) -> float:
    """In nats: the least of learning the symbols' frequencies, what follows each, or what recurs with a period.

    These compress random, shuffled, repetitive and polyalphabetic texts well, and a language badly.
    """
    symbols = np.unique(stream, return_inverse=True)[1]
    kinds = max(kinds, int(symbols.max()) + 1)
    contexts = [np.roll(symbols, 1), *(np.arange(len(symbols)) % period for period in range(1, _LONGEST_PERIOD + 1))]
    return min(cost_of_learning(symbols, context, kinds) for context in contexts) + math.log(len(_CONCENTRATIONS))


def cost_of_learning(symbols: NDArray[np.intp], contexts: NDArray[np.intp], kinds: int) -> float:
    """The least cost under a Dirichlet prior on the symbols of each context."""
    together = np.unique(contexts * kinds + symbols, return_counts=True)[1]
    costs = _log_rising(np.bincount(contexts), kinds * _CONCENTRATIONS) - _log_rising(together, _CONCENTRATIONS)
    return float(costs.min())


def _log_rising(counts: NDArray[np.intp], starts: NDArray[np.float64]) -> Any:
    """For each start, the sum over counts of log(start × (start + 1) × …), with as many factors as the count."""
    larger = len(counts) - np.cumsum(np.bincount(counts))
    return (np.log(starts[:, None] + np.arange(len(larger))) * larger).sum(axis=1)
