"""Cutting a ciphertext into tokens: its characters, or the numbers or code groups that it is written in."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.run.errors import InputError

MAX_CHARACTERS = 50_000_000
_SAMPLE = 4000
_LONGEST_NUMBER = 3
# Among numbers, only a few other characters are frequent. With more, digits are just symbols like the rest.
_FREQUENT, _MOST_SEPARATORS = 0.015, 3
_MOST_CODES, _FEWEST_CODE_USES = 150, 20


@dataclass(frozen=True)
class Tokens:
    """A text as a number for each token, and how each number is spelt.

    Attributes:
        coded: Whether tokens are numbers or groups. What merely separates them is left out, and a word ends in " ".
    """

    numbers: NDArray[np.int32]
    spellings: list[str]
    coded: bool = False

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


def characters_of(text: str) -> Tokens:
    # An emoji's variation selector and a letter's accent are not symbols of their own.
    text = unicodedata.normalize("NFC", text).replace("\ufe0f", "")
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    present = np.bincount(points) > 0
    return Tokens((np.cumsum(present, dtype=np.int32) - 1)[points], list(map(chr, np.flatnonzero(present))))


def ways_to_cut(text: str) -> list[Tokens]:
    """The likeliest first."""
    sample = _middle(text)
    runs, words = re.findall(r"\d+", sample), re.findall(r"[^\s/|,]+", sample)
    others = Counter(re.sub(r"[\d\s]", "", sample))
    numeric = sum(map(len, runs)) > sum(count for character, count in others.items() if character.isalpha())
    if numeric and sum(count > _FREQUENT * len(sample) for count in others.values()) <= _MOST_SEPARATORS:
        if max(map(len, runs)) <= _LONGEST_NUMBER or _repeats(runs):
            return [coded(text, r"\d+")]
        if not any(len(run) % 2 for run in re.findall(r"\d+", text)):
            return [coded(text, r"\d\d")]
        return [coded("".join(re.findall(r"\d", text)), r"\d\d?")]
    if len(words) > 3 and all(len(word) == 1 for word in words):
        return [coded(text, r"[^\s/|,]+")]
    return [coded(text, r"[^\s/|,]+"), characters_of(text)] if _repeats(words) else [characters_of(text)]


def _repeats(words: list[str]) -> bool:
    """Whether there are as few different words as an alphabet has letters."""
    return len(words) >= _FEWEST_CODE_USES and len(set(words)) <= min(0.55 * len(words), _MOST_CODES)


def coded(text: str, pattern: str) -> Tokens:
    """The matches of a pattern. The commonest thing between them only separates, and anything else ends a word."""
    pieces = re.split(f"({pattern})", text.strip())
    between = Counter(pieces[2:-1:2])
    usual = max(between, key=between.__getitem__, default="")
    meanings = {gap: _meaning(gap, usual) for gap in between}
    pieces[2:-1:2] = [meanings[gap] for gap in pieces[2:-1:2]]
    # A gap's spelling ends in a space, as no token's can.
    pieces[0], pieces[-1] = (
        piece.strip() + " " if piece.strip(usual + "[]()") else "" for piece in (pieces[0], pieces[-1])
    )
    numbers: dict[str, int] = {}
    return Tokens(
        np.array([numbers.setdefault(piece, len(numbers)) for piece in pieces if piece], np.int32), list(numbers), True
    )


def _meaning(gap: str, usual: str) -> str:
    wrapped = "\n" in gap and gap.strip() in ("", usual.strip()) and (" " in usual or gap.strip() or "," in usual)
    if gap == usual or wrapped:
        return ""
    return re.sub(r"[\s/|]", "", gap.replace(usual.strip(), "")) + " "
