"""Counting words and pairs of words in a text."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import MAX_LETTERS
from lehr.ciphers.lexicon import LONGEST_WORD

_DISCOUNT = 0.85
_RAREST_LETTER = 1e-4


def letters_in(text: str) -> str:
    """All but the rarest, and without their accents if there are otherwise too many."""
    usual = _usual_letters(unicodedata.normalize("NFC", text).lower())
    if len(usual) > MAX_LETTERS:
        usual = _usual_letters(unicodedata.normalize("NFD", text).casefold())
    if not 2 <= len(usual) <= MAX_LETTERS:
        raise InputError(f"the text uses {len(usual):,} letters, but an alphabet has from 2 to {MAX_LETTERS}; give one")
    return "".join(sorted(usual))


def _usual_letters(text: str) -> list[str]:
    letters = Counter({character: count for character, count in Counter(text).items() if character.isalpha()})
    fewest = _RAREST_LETTER * letters.total()
    return [letter for letter, count in letters.items() if count >= fewest]


def words_in(normalized: str) -> list[str]:
    """The words in order, with "." for the end of a sentence."""
    return normalized.replace(".", " .").split()


def vocabulary(words: Sequence[str]) -> Counter[str]:
    return Counter(word for word in words if word != "." and len(word) <= LONGEST_WORD)


def word_statistics(words: Sequence[str], numbers: Mapping[str, int]) -> tuple[NDArray[np.float64], Any]:
    """Each word's probability with no context, and for each first word the shares that it sets aside for seconds.

    Both are Kneser and Ney's: with no context a word counts by the different words that it has followed.
    """
    text, size = np.array([numbers.get(word, -1) for word in words]), len(numbers)
    known = (text[:-1] >= 0) & (text[1:] >= 0)
    pairs = sparse.csr_array((np.ones(known.sum()), (text[:-1][known], text[1:][known])), shape=(size, size))
    counts = np.bincount(text[text >= 0], minlength=size)
    # Openings of sentences have no word before them, and a plain count keeps their words from seeming rare.
    variety = np.bincount(pairs.indices, minlength=size)
    shares = 0.7 * variety / max(variety.sum(), 1) + 0.3 * counts / counts.sum()
    totals = np.repeat(pairs.sum(axis=1), np.diff(pairs.indptr))
    pairs.data = (pairs.data - _DISCOUNT) / totals
    return shares / shares.sum(), pairs
