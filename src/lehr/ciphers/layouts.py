"""The ways in which a ciphertext may stand for a plaintext. The search weighs them against each other."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.alphabet import APOSTROPHES, Alphabet
from lehr.ciphers.tokens import Tokens, characters_of, tokenizations

Spacing = Literal["kept", "removed", "enciphered"]
# For each spelling, the symbol that it is, or `None` if it is in clear.
Names = list[str | None]

MAX_SYMBOLS = 1000
# The prior penalty, in nats, of a layout that the text does not suggest.
UNLIKELY = 4.0
_PUNCTUATION = frozenset('.,;:!?"-()[]«»“”„‘‚—–…¿¡' + APOSTROPHES)  # noqa: RUF001
_FIGURES = re.compile(r"(?<!\S)\d[\d.,:/-]*(?!\S)")
_LONGEST_MEAN_WORD, _LONGEST_USUAL_WORD, _MIN_SHARE_OF_SPACES = 9, 16, 0.11
_MIN_FOR_HOMOPHONES = 150
# Above these shares, capitals, punctuation and anything else that stands within words are likely to be symbols.
_MIXED_CASE, _INNER_MARKS, _INNER_STRANGERS = 0.12, 0.01, 0.04


@dataclass(frozen=True, eq=False)
class CipherLayout:
    """Which tokens are cipher symbols, and what became of the spaces.

    Attributes:
        names: The cipher's symbols.
        roles: For each of the tokens' spellings, its symbol's number, or -1 if it is not enciphered.
        penalty: How much less likely this layout seemed than the best, in nats.
    """

    tokens: Tokens
    alphabet: Alphabet
    names: list[str]
    roles: NDArray[np.int32]
    spacing: Spacing
    homophonic: bool
    penalty: float

    @property
    def spaced(self) -> bool:
        return self.spacing != "removed"

    @property
    def characters(self) -> int:
        """How many characters a symbol may stand for."""
        return len(self.alphabet) + 2 * (self.spacing == "enciphered")

    @property
    def first_clear(self) -> int:
        """A key has a slot for each symbol, then for each character left over, then for each one that is in clear."""
        return len(self.names) if self.homophonic else self.characters

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.roles + 1, self.tokens.counts, len(self.names) + 1)[1:].astype(np.intp)

    @cached_property
    def stream(self) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """The slots of the text as the language model reads it, and the token that each comes from."""
        space = self.first_clear + len(self.alphabet)
        slots = np.array([self._slots_of(number) for number in range(len(self.roles))], np.int32).reshape(-1, 2)
        slots = slots[:, : 1 + (slots[:, 1] >= 0).any()]
        every = slots[self.tokens.numbers].ravel()
        places = np.flatnonzero(every >= 0)
        kept = every[places]
        needed = (kept != space) | np.r_[False, kept[:-1] != space]
        return kept[needed], places[needed] // slots.shape[1]

    def _slots_of(self, number: int) -> list[int]:
        spelling, alphabet = self.tokens.spellings[number], self.alphabet
        clear = "" if self.tokens.coded else alphabet.fold(spelling)
        if self.roles[number] >= 0:
            return [self.roles[number], -1]
        if not clear and self.spacing == "kept" and (alphabet.elides or spelling.strip() not in set(APOSTROPHES)):
            clear = " "
        return [*(self.first_clear + alphabet.characters.index(each) for each in clear), -1, -1][:2]


def likely_layouts(text: str, alphabet: Alphabet) -> list[CipherLayout]:
    """The layouts worth trying, the likeliest first."""
    found = []
    for cut, tokens in enumerate(tokenizations(text)):
        for names, base_penalty in _symbol_sets(tokens, alphabet):
            penalty = UNLIKELY if cut else base_penalty
            for spacing, extended, unlikely in _spacings(tokens, names, alphabet):
                found += _with_keys(tokens, alphabet, extended, spacing, penalty + UNLIKELY * unlikely)
    distinct: dict[object, CipherLayout] = {}
    for layout in sorted(found, key=lambda layout: layout.penalty):
        distinct.setdefault((id(layout.tokens), layout.roles.tobytes(), layout.spacing, layout.homophonic), layout)
    return list(distinct.values())


def _with_keys(
    tokens: Tokens, alphabet: Alphabet, names: Names, spacing: Spacing, penalty: float
) -> list[CipherLayout]:
    symbols = sorted({name for name in names if name is not None}, key=lambda name: (len(name), name))
    if not 0 < len(symbols) <= MAX_SYMBOLS:
        return []
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    roles = np.array([-1 if name is None else numbers[name] for name in names], np.int32)
    simple = CipherLayout(tokens, alphabet, symbols, roles, spacing, False, penalty)
    if len(symbols) > simple.characters:
        return [CipherLayout(tokens, alphabet, symbols, roles, spacing, True, penalty)]
    shared = CipherLayout(tokens, alphabet, symbols, roles, spacing, True, penalty + UNLIKELY)
    return [simple, shared] if not penalty and simple.counts.sum() >= _MIN_FOR_HOMOPHONES else [simple]


def _symbol_sets(tokens: Tokens, alphabet: Alphabet) -> list[tuple[Names, float]]:
    """Letters only, those with accents too, all but punctuation, or all that shows, each with its penalty."""
    spellings = tokens.spellings
    if tokens.coded:
        return [([spelling if spelling in tokens.codes else None for spelling in spellings], 0.0)]
    sample = _without_figures(tokens.sample())
    shown = [each for each in sample if _shows(each)]
    triples = list(zip(sample, sample[1:], sample[2:], strict=False))
    inner = Counter(b for a, b, c in triples if _shows(a) and _shows(b) and c.isalnum() and b not in APOSTROPHES + "-—")
    marks = sum(count for each, count in inner.items() if each in _PUNCTUATION)
    strange = sum(count for each, count in inner.items() if each not in _PUNCTUATION and not alphabet.fold(each))
    cased = sum(a.islower() and b.isupper() for a, b, _ in triples) > _MIXED_CASE * len(shown)
    letters = [
        each.lower() if len(each.lower()) == 1 and each.lower() in alphabet.letters else None for each in spellings
    ]
    everything = [(each if cased else each.lower()) if _shows(each) else None for each in spellings]
    unpunctuated = [None if each in _PUNCTUATION else name for each, name in zip(spellings, everything, strict=True)]
    wide, other = (everything, unpunctuated) if marks > _INNER_MARKS * len(shown) else (unpunctuated, everything)
    if 2 * sum(each.lower() in alphabet.letters for each in shown) < len(shown):
        return [(wide, 0.0), (other, UNLIKELY)]
    if cased or strange + marks > _INNER_STRANGERS * len(shown):
        return [(wide, 0.0), (other, UNLIKELY), (letters, UNLIKELY)]
    accented = [each.lower() if alphabet.fold(each) else None for each in spellings]
    return [(letters, 0.0), (accented, UNLIKELY / 2), (wide, UNLIKELY), (other, UNLIKELY)]


def _without_figures(sample: list[str]) -> list[str]:
    """Dates and sums that stand among words of letters are in clear, and say nothing about the symbols."""
    text = "".join(sample)
    rest = _FIGURES.sub("", text)
    return characters_of(rest).sample() if rest != text and any(map(str.isalpha, rest)) else sample


def _shows(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character[0]) not in ("Cc", "Cf")


def _spacings(tokens: Tokens, names: Names, alphabet: Alphabet) -> Iterator[tuple[Spacing, Names, bool]]:
    """Each way to treat spaces, with the symbols that it makes, and whether it is unlikely."""
    named = dict(zip(tokens.spellings, names, strict=True))
    sample = tokens.sample()
    lengths = [
        len(word)
        for word in "".join("x" if named[each] else " " * (" " in each or not _shows(each)) for each in sample).split()
    ]
    common = Counter(lengths[:-1]).most_common(1)
    grouped = len(lengths) > 3 and common[0][1] > 0.9 * (len(lengths) - 1)
    worded = len(lengths) > 1 and not grouped and sum(lengths) <= _LONGEST_MEAN_WORD * len(lengths)
    # With the space enciphered, blanks are symbols too, unless they only mark off groups.
    both = [
        each if name is None and not tokens.coded and (each == "." or (each == " " and not grouped)) else name
        for each, name in named.items()
    ]
    stream = list(filter(None, map(dict(zip(named, both, strict=True)).get, sample)))
    spacers = [symbol for symbol, count in Counter(stream).most_common(4) if _could_be_space(stream, symbol, count)]
    hidden = bool(spacers) and " " not in spacers[:1]
    if len(lengths) > 1 and not grouped:
        yield "kept", names, not worded
    yield "removed", names, worded
    if hidden or not worded:
        yield "enciphered", both, not hidden


def _could_be_space(stream: list[str], symbol: str, count: int) -> bool:
    if count < _MIN_SHARE_OF_SPACES * len(stream) or count < 3:
        return False
    gaps = np.diff([-1, *(place for place, each in enumerate(stream) if each == symbol), len(stream)]) - 1
    return bool((gaps > _LONGEST_USUAL_WORD).mean() < 0.02 and (gaps[1:-1] == 0).mean() < 0.08)
