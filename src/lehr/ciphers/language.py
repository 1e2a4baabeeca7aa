"""A language as the cracker knows it: characters with and without spaces, and words."""

import functools
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import Alphabet
from lehr.ciphers.grams import Grams, learn_grams
from lehr.ciphers.lexicon import Lexicon, Words, in_trie_order, lexicon_of, stored_words
from lehr.ciphers.tokens import checked_text

BUILT_IN = {"en": "English", "de": "German", "fr": "French", "es": "Spanish"}
FOLDER = Path(__file__).with_name("languages")
_FEWEST_LETTERS = 1000


class Language:
    """A model of a language. `train` makes one, and `load` opens one that was saved."""

    def __init__(self, name: str, alphabet: Alphabet, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.name, self.alphabet, self.arrays = name, alphabet, arrays
        self._tables: dict[bool, NDArray[np.uint8]] = {}

    @classmethod
    def train(cls, text: str, *, alphabet: str | None = None, name: str = "custom") -> Self:
        """Learn a language from a text. A book or more gives good results.

        Args:
            text: Ordinary prose.
            alphabet: Its letters. Others count as these with their accents removed, or else as spaces. By default,
                all but the rarest letters of the text.
            name: What results call the language.
        """
        from lehr.ciphers.training import letters_in, vocabulary, word_statistics, words_in

        letters = Alphabet(letters_in(checked_text(text)) if alphabet is None else alphabet)
        tidy = letters.tidy(checked_text(text))
        words = words_in(tidy)
        listed = in_trie_order(vocabulary(words), letters)
        if sum(map(len, listed)) < _FEWEST_LETTERS:
            raise InputError(
                f"the text's different words have fewer than {_FEWEST_LETTERS:,} letters of the alphabet in all; "
                "it must be prose in that alphabet, with spaces between its words"
            )
        statistics = word_statistics(words, {word: number for number, word in enumerate(listed)})
        return cls.from_parts(str(name), letters, tidy, stored_words(listed, letters, *statistics))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Language":
        from lehr.formats.languages import read_language

        return read_language(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive, which holds no pickle and opens in every later version."""
        from lehr.formats.languages import write_language

        write_language(self, path)

    @classmethod
    def from_parts(cls, name: str, alphabet: Alphabet, tidy: str, words: Words, least: int = 1) -> Self:
        codes, size = alphabet.encode(tidy), len(alphabet)
        parts: dict[str, Any] = {
            "joined": learn_grams(codes[codes < size], size, least),
            "spaced": learn_grams(codes, size + 2, least),
            "words": words,
        }
        return cls(
            name,
            alphabet,
            {f"{part}.{field}": array for part in parts for field, array in parts[part]._asdict().items()},
        )

    def part(self, part: str, kind: Any) -> Any:
        return kind(*(self.arrays[f"{part}.{field}"] for field in kind._fields))

    def table(self, *, spaced: bool) -> NDArray[np.uint8]:
        """The costs of runs of characters, which include the space and the full stop if `spaced`."""
        if spaced not in self._tables:
            self._tables[spaced] = self.part("spaced" if spaced else "joined", Grams).table(
                len(self.alphabet) + 2 * spaced
            )
        return self._tables[spaced]

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        return lexicon_of(self.part("words", Words), len(self.alphabet))

    def __repr__(self) -> str:
        return f"Language({self.name!r}, alphabet={self.alphabet.letters!r})"


def as_language(language: object) -> Language:
    """A built-in language by its code or name, a saved one by its path, or one as it is."""
    if isinstance(language, Language):
        return language
    for code, name in BUILT_IN.items():
        if isinstance(language, str) and language.lower() in (code, name.lower()):
            return _built_in(code)
    if isinstance(language, str | os.PathLike) and Path(language).is_file():
        return Language.load(language)
    raise InputError(
        f"language must be one of {', '.join(map(repr, BUILT_IN))}, or a saved model's file, not {language!r}"
    )


@functools.cache
def _built_in(code: str) -> Language:
    # Each array is unpacked when first needed. The bytes are held in memory, as a fork would share an open file.
    arrays = np.load(io.BytesIO((FOLDER / f"{code}.npz").read_bytes()))
    return Language(BUILT_IN[code], Alphabet(str(arrays["letters"]), bool(arrays["elides"])), arrays)
