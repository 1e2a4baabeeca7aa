"""Cutting a ciphertext into tokens: its characters, or the numbers or code groups that it is written in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import APOSTROPHES

MAX_CHARACTERS = 50_000_000
_SAMPLE = 4000
_LONGEST_NUMBER = 3
# Among numbers, only a few other characters are frequent. With more, digits are just symbols like the rest.
_FREQUENT, _MAX_SEPARATORS = 0.015, 3
_MAX_CODES, _MIN_CODE_USES = 150, 20
_MAX_CODE_LENGTHS, _MAX_CODE_WORDS = 3, 30
# With this many letters for each digit, the digits may be dates and sums in clear.
_LETTERS_PER_DIGIT = 0.4
# Punctuation is less than this share of a text.
_MAX_MARKS = 0.08
_CODE_GROUP = r"[^\s/|,]+"
# A skin tone, a keycap or a joined emoji belongs to the character before it.
_MODIFIER = "[\U0001f3fb-\U0001f3ff\u20e3]|\u200d[^\\w\\s]"


@dataclass(frozen=True)
class Tokens:
    """A text as a number for each token, and how each number is spelt.

    Attributes:
        codes: The spellings that are numbers or groups, if the text is in those. What merely separates them is left
            out, and what parts two words has a " ".
    """

    numbers: NDArray[np.int32]
    spellings: list[str]
    codes: frozenset[str] = frozenset()

    @property
    def coded(self) -> bool:
        return bool(self.codes)

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.numbers, minlength=len(self.spellings))

    def sample(self) -> list[str]:
        return [self.spellings[number] for number in _middle(self.numbers).tolist()]

    def spelt(self, spellings: list[str]) -> NDArray[np.object_]:
        return np.array(spellings, object)[self.numbers]


def _middle(sequence: Any) -> Any:
    """Enough to tell a text's kind by. The beginning of a book is titles and tables."""
    first = max(len(sequence) - _SAMPLE, 0) // 2
    return sequence[first : first + _SAMPLE]


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"text must be a string, not {type(text).__name__}; read or decode it first")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    return text


def is_letter_mapping(key: object) -> bool:
    return isinstance(key, Mapping) and all(isinstance(each, str) and len(each) == 1 for each in key.values())


def composed(text: str) -> str:
    """An emoji's variation selector and a letter's accent are not symbols of their own."""
    return unicodedata.normalize("NFC", text).replace("\ufe0f", "")


def _numbered(pieces: Iterable[str]) -> tuple[NDArray[np.int32], list[str]]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(piece, len(numbers)) for piece in pieces if piece], np.int32), list(numbers)


def characters_of(text: str) -> Tokens:
    text = composed(text)
    if not text.isascii() and re.search(_MODIFIER, text):
        return Tokens(*_numbered(re.findall(f"(?s).(?:{_MODIFIER})*", text)))
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    present = np.bincount(points) > 0
    return Tokens((np.cumsum(present, dtype=np.int32) - 1)[points], list(map(chr, np.flatnonzero(present))))


def tokenizations(text: str) -> list[Tokens]:
    """The likeliest first."""
    sample = _middle(text)
    words, others = re.findall(_CODE_GROUP, sample), Counter(re.sub(r"[\d\s]", "", sample))
    digits = len(re.findall(r"\d", sample))
    letters = sum(count for character, count in others.items() if character.isalpha())
    if digits > letters and sum(count > _FREQUENT * len(sample) for count in others.values()) <= _MAX_SEPARATORS:
        if letters and _repeats(words) and len(set(map(len, words))) == 1:
            return [coded(text, _CODE_GROUP)]
        numbers = _numbers_of(text)
        return [characters_of(text), numbers] if letters > _LETTERS_PER_DIGIT * digits else [numbers]
    if len(words) > 3 and all(len(word) == 1 for word in words):
        punctuated = any(map(str.isalpha, words)) and not all(map(str.isalnum, words))
        marks_are_rare = sum(not word.isalnum() for word in words) < _MAX_MARKS * len(words)
        found = [coded(text, r"[^\W_]")] * (punctuated and marks_are_rare) + [coded(text, _CODE_GROUP)]
        # A slash, bar or comma that stands alone may be a symbol too, and probably is among other marks.
        pieces = sample.split()
        if (alone := sum(piece in ("/", "|", ",") for piece in pieces)) and max(map(len, pieces)) == 1:
            among_marks = not marks_are_rare and alone < _MAX_MARKS * len(pieces)
            found.insert(0 if among_marks else len(found), coded(text, r"\S"))
        return found
    if not _repeats(words):
        return [characters_of(text)]
    # A song or a nursery rhyme repeats its words too.
    wordlike = len(set(map(len, words))) > _MAX_CODE_LENGTHS and len(set(words)) > _MAX_CODE_WORDS
    return [coded(text, _CODE_GROUP), characters_of(text)][:: -1 if wordlike else 1]


def _numbers_of(text: str) -> Tokens:
    """Numbers with something between them, or else of three digits or two."""
    runs = re.findall(r"\d+", _middle(text))
    if max(map(len, runs)) <= _LONGEST_NUMBER or _repeats(runs):
        return coded(text, r"\d+")
    runs = re.findall(r"\d+", text)
    digits = "".join(runs)
    pairs, triples = (re.findall(rf"\d{{{width}}}", digits[:_SAMPLE]) for width in (2, 3))
    width = 3 if _repeats(triples) and len(set(triples)) < len(set(pairs)) else 2
    whole = not any(len(run) % width for run in runs)
    return coded(text if whole else digits, rf"\d{{1,{width}}}")


def _repeats(words: list[str]) -> bool:
    """Whether there are as few different words as an alphabet has letters."""
    return len(words) >= _MIN_CODE_USES and len(set(words)) <= min(0.55 * len(words), _MAX_CODES)


def coded(text: str, pattern: str) -> Tokens:
    """The matches of a pattern. The commonest thing between them only separates, and anything else ends a word."""
    pieces = re.split(f"({pattern})", text.strip())
    between = Counter(pieces[2:-1:2])
    usual = max(between, key=between.__getitem__, default="")
    meanings = {gap: _meaning(gap, usual) for gap in between}
    pieces[2:-1:2] = [meanings[gap] for gap in pieces[2:-1:2]]
    pieces[0], pieces[-1] = (
        piece.strip() + " " if piece.strip(usual + "[]()") else "" for piece in (pieces[0], pieces[-1])
    )
    return Tokens(*_numbered(pieces), frozenset(pieces[1::2]))


def _meaning(gap: str, usual: str) -> str:
    wrapped = "\n" in gap and gap.strip() in ("", usual.strip()) and (" " in usual or gap.strip() or "," in usual)
    if gap == usual or wrapped:
        return ""
    within_word = any(gap in (mark, usual + mark + usual) for mark in APOSTROPHES)
    # Blanks part words only where they do not already part symbols.
    marks = re.sub(r"\s", "", gap) if usual != usual.strip() else gap
    marks = re.sub(r"[\s/|]+", " ", marks.replace(usual.strip(), ""))
    return marks if within_word or " " in marks else marks + " "
