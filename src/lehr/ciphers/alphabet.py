"""An alphabet, and text as its codes: the letters from 0, then one code for a space and one for a full stop."""

import re
import string
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError

Codes = NDArray[np.uint8]

MAX_LETTERS = 42
APOSTROPHES = "'’ʼ`´"  # noqa: RUF001
# How German is mostly spelt for a cipher.
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"})
_LIGATURES = {"æ": "ae", "œ": "oe", "ø": "o", "ß": "ss", "ς": "σ", "ł": "l"}


@dataclass(frozen=True)
class Alphabet:
    """The letters of a language.

    Attributes:
        elides: Whether an apostrophe parts two words, as in French, rather than lying within one.
    """

    letters: str = string.ascii_lowercase
    elides: bool = False

    def __post_init__(self) -> None:
        letters = unicodedata.normalize("NFC", self.letters).lower() if isinstance(self.letters, str) else ""
        if not letters.isalnum() or not 2 <= len(letters) == len(set(letters)) <= MAX_LETTERS:
            raise InputError(f"alphabet must be a string of 2 to {MAX_LETTERS} different letters, not {self.letters!r}")
        object.__setattr__(self, "letters", letters)

    def __len__(self) -> int:
        return len(self.letters)

    @property
    def characters(self) -> str:
        """What each code stands for."""
        return self.letters + " ."

    def fold(self, character: str) -> str:
        """The letters that a character counts as, such as "e" for "É"; none if it is not a letter here."""
        lower = character.lower()
        if len(lower) == 1 and lower in self.letters:
            return lower
        return "".join(
            part for part in _LIGATURES.get(lower) or unicodedata.normalize("NFD", lower) if part in self.letters
        )

    def normalize(self, text: str) -> str:
        """Words of plain letters, with a space after each, or a full stop and a space after a sentence."""
        text = unicodedata.normalize("NFC", text)
        marks = dict.fromkeys(".!?", ".") | dict.fromkeys(APOSTROPHES, " " * self.elides)
        text = text.translate({ord(each): marks.get(each, self.fold(each) or " ") for each in set(text)})
        return re.sub(" +", " ", re.sub(r" *\.[ .]*", ". ", text + " ")).lstrip(" .")

    def encode(self, normalized: str) -> Codes:
        table = {ord(character): code for code, character in enumerate(self.characters)}
        return np.frombuffer(normalized.translate(table).encode("latin-1"), np.uint8)
