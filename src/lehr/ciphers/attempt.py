"""One guess at the layout and the language, with the keys that restarts have found for it."""

import math
from typing import NamedTuple

import numpy as np

from lehr.ciphers.chance import cost_by_chance
from lehr.ciphers.excerpts import excerpt
from lehr.ciphers.grams import UNITS
from lehr.ciphers.hints import Hints, Pins
from lehr.ciphers.language import Language
from lehr.ciphers.layouts import Layout
from lehr.ciphers.scoring import Text, Whole, new_state, new_text
from lehr.ciphers.walk import Freedom, survey

WORD_WEIGHT = 0.7
_SEARCHED_PER_SYMBOL, _FEWEST_SEARCHED, _JUDGED = 12, 300, 1500
_NATS_PER_HOMOPHONE = 4.0
_SCATTER = 0.8
# Readings agree when this share of their letters does.
_AGREEING = 0.95


class Finding(NamedTuple):
    """A key, which placing of the hints it keeps, and the nats that it and its plaintext cost."""

    cost: float
    placing: int
    key: Whole


class Sample:
    """Some or all of the text, ready for the kernels."""

    def __init__(self, attempt: "Attempt", stream: Whole) -> None:
        layout = attempt.layout
        self._attempt, self.lexicon = attempt, attempt.language.lexicon
        self.text: Text = new_text(
            stream, len(attempt.blank_key) - 1, attempt.language, spaced=layout.spaced, homophonic=layout.homophonic
        )
        self.counts = self.text.counts[: layout.first_clear]
        self.letters = int(self.counts.sum())
        self._freedoms: dict[int, Freedom] = {}
        self.chance = cost_by_chance(stream, layout.characters + (layout.spacing == "kept"))
        known = len(attempt.known)
        unknown = max(int(np.count_nonzero(self.counts)) - known, 0)
        choices = (
            math.lgamma(layout.characters - known + 1) - math.lgamma(layout.characters - known - unknown + 1)
            if not layout.homophonic
            else _NATS_PER_HOMOPHONE * unknown
        )
        self.key_cost = choices + attempt.doubt - attempt.hints.worth(self.letters)

    def freedom(self, placing: int) -> Freedom:
        if placing not in self._freedoms:
            layout, pins = self._attempt.layout, self._attempt.placings[placing]
            movable = [slot for slot in range(layout.first_clear) if slot not in pins]
            used = [slot for slot in movable if self.counts[slot]]
            ordered = np.array(used + [slot for slot in movable if not self.counts[slot]], np.int32)
            self._freedoms[placing] = Freedom(
                ordered, len(used), np.arange(layout.characters * layout.homophonic, dtype=np.int32)
            )
        return self._freedoms[placing]

    def finding(self, units: float, placing: int, key: Whole) -> Finding:
        return Finding(units / UNITS + self.key_cost - self._attempt.discount(key), placing, key)

    def score(self, key: Whole, placing: int) -> Finding:
        state = new_state(self.text)
        state.key[:] = key
        return self.finding(
            survey(self.text, self.lexicon, state, self.freedom(placing), WORD_WEIGHT, 0.0, np.empty((0, 0))),
            placing,
            key,
        )

    def agreement(self, keys: Whole, key: Whole) -> Whole:
        """The share of the letters that each of some keys reads as this one does."""
        slots = len(self.counts)
        return (keys[:, :slots] == key[:slots]) @ self.counts / self.letters  # type: ignore[no-any-return]


class Attempt:
    """A layout, a language and the hints.

    Attributes:
        findings, independent: The key that each restart ended at, and whether it began from a random one.
        least_spelling: The least that a restart has cost as characters alone.
        shifts: The keys of Caesar's ciphers and their mirror images, which are so common that they cost little.
    """

    def __init__(self, layout: Layout, language: Language, hints: Hints, doubt: float) -> None:
        hints = hints.worth_keeping(layout)
        self.layout, self.language, self.hints, self.doubt = layout, language, hints, doubt
        self.known: Pins = hints.pinned(layout, language.alphabet)
        self.placings = hints.placings(layout, language)
        clear = np.arange(len(layout.alphabet) + layout.spaced)
        self.blank_key = np.concatenate([np.zeros(layout.first_clear), clear, [0]]).astype(np.int32)
        self.sample = Sample(
            self, excerpt(layout.stream[0], max(_SEARCHED_PER_SYMBOL * len(layout.names), _FEWEST_SEARCHED))
        )
        self.findings: list[Finding] = []
        self.independent: list[bool] = []
        self.least_spelling = math.inf
        self._discounts: dict[bytes, float] = {}
        self.shifts = self._score_shifts()

    def judged_sample(self) -> Sample:
        """A larger sample, in which every symbol occurs."""
        stream, symbols = self.layout.stream[0], len(self.layout.names)
        whole = len(self.sample.text.symbols) == len(stream)
        return (
            self.sample
            if whole
            else Sample(self, excerpt(stream, max(_JUDGED, 2 * _SEARCHED_PER_SYMBOL * symbols), symbols))
        )

    @property
    def best(self) -> Finding | None:
        return min(self.findings + self.shifts, key=lambda finding: finding.cost, default=None)

    @property
    def margin(self) -> float:
        """By how many nats the best key beats chance."""
        return -math.inf if (best := self.best) is None else self.sample.chance - best.cost

    def agreeing(self) -> int:
        """How many restarts ended at the best reading, or nearly."""
        if not self.findings or (best := self.best) is None:
            return 0
        agreement = self.sample.agreement(np.array([finding.key for finding in self.findings]), best.key)
        return int((agreement[self.independent] >= _AGREEING).sum())

    def random_key(self, placing: int, generator: np.random.Generator) -> Whole:
        key, pins, characters = self.blank_key.copy(), self.placings[placing], self.layout.characters
        movable = self.sample.freedom(placing).movable
        if self.layout.homophonic:
            key[movable] = generator.integers(len(self.layout.alphabet), size=len(movable))
        else:
            # Symbols and letters are matched by frequency, give or take what a count can be off by.
            counts, costs = self.sample.counts[movable] + 0.5, self.sample.text.table[:characters]
            ranks = np.argsort(-np.log(counts) + generator.normal(0, _SCATTER / np.sqrt(counts)))
            key[movable[ranks]] = [code for code in np.argsort(costs, kind="stable") if code not in pins.values()]
        key[list(pins)] = list(pins.values())
        return key

    def identity(self, key: Whole) -> bytes:
        return key[: len(self.layout.names)].tobytes()

    def discount(self, key: Whole) -> float:
        return self._discounts.get(self.identity(key), 0.0)

    def _score_shifts(self) -> list[Finding]:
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
        saving = max(
            self.sample.key_cost - self.doubt + self.hints.worth(self.sample.letters) - math.log(4 * len(keys)), 0
        )
        findings = []
        for key in keys[: max(4, 1000 // len(stream))]:
            for placing, pins in enumerate(self.placings):
                if all(key[slot] == code for slot, code in pins.items()):
                    self._discounts[self.identity(key)] = saving
                    findings.append(self.sample.score(key, placing))
                    break
        return findings
