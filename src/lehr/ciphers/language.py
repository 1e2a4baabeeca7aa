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
from lehr.ciphers.lexicon import Lexicon, WordModel, in_trie_order, lexicon_of, stored_words
from lehr.ciphers.ngrams import NgramModel, blended, learn_ngrams, stored_part
from lehr.ciphers.tokens import checked_text

BUILT_IN = {"en": "English", "de": "German", "fr": "French", "es": "Spanish"}
FOLDER = Path(__file__).with_name("languages")
_MIN_LETTERS = 1000


class Language:
    """A model of a language. `train` makes one, and `load` opens one that was saved.

    Attributes:
        name: What results call the language.
        alphabet: Its letters, which `alphabet.letters` gives as a string.
    """

    def __init__(self, name: str, alphabet: Alphabet, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.name, self.alphabet, self.arrays = name, alphabet, arrays
        self._tables: dict[bool, NDArray[np.uint8]] = {}
        self._blends: dict[bool, NDArray[np.uint8]] = {}

    @classmethod
    def train(cls, text: str, *, alphabet: str | None = None, name: str = "custom") -> Self:
        """Learn a language from a text. A book or more gives good results.

        Args:
            text: Ordinary prose.
            alphabet: Its letters. Others count as these with their accents removed, or else as spaces. By default,
                every letter that makes up at least 1 in 10,000 of the text's.
            name: What results call the language.
        """
        from lehr.ciphers.training import letters_in, vocabulary, word_statistics, words_in

        letters = Alphabet(letters_in(checked_text(text)) if alphabet is None else alphabet)
        normalized = letters.normalize(checked_text(text))
        words = words_in(normalized)
        listed = in_trie_order(vocabulary(words), letters)
        if sum(map(len, listed)) < _MIN_LETTERS:
            raise InputError(
                f"the text's different words have fewer than {_MIN_LETTERS:,} letters of the alphabet in all; "
                "it must be prose in that alphabet, with spaces between its words"
            )
        statistics = word_statistics(words, {word: number for number, word in enumerate(listed)})
        return cls.from_parts(str(name), letters, normalized, stored_words(listed, letters, *statistics))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Language":
        """Open the model that `save` or `lehr language` wrote to `path`."""
        from lehr.formats.languages import read_language

        return Language(*read_language(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive to `path`. It holds no pickle and opens in every later version."""
        from lehr.formats.languages import write_language

        write_language(path, self.name, self.alphabet, self.arrays)

    @classmethod
    def from_parts(cls, name: str, alphabet: Alphabet, normalized: str, words: WordModel, least: int = 1) -> Self:
        codes, size = alphabet.encode(normalized), len(alphabet)
        parts: dict[str, Any] = {
            "joined": learn_ngrams(codes[codes < size], size, least),
            "spaced": learn_ngrams(codes, size + 2, least),
            "words": words,
        }
        arrays = {f"{part}.{field}": array for part in parts for field, array in parts[part]._asdict().items()}
        return cls(name, alphabet, arrays)

    def table(self, *, spaced: bool) -> NDArray[np.uint8]:
        """The costs of runs of characters, which include the space and the full stop if `spaced`."""
        if spaced not in self._tables:
            model = stored_part(self.arrays, "spaced" if spaced else "joined", NgramModel)
            self._tables[spaced] = model.table(len(self.alphabet.characters if spaced else self.alphabet))
        return self._tables[spaced]

    def blended_table(self, *, spaced: bool) -> NDArray[np.uint8]:
        """`table` with each 5-gram's cost averaged with its last 4-gram's, which is a smoother landscape to search."""
        if spaced not in self._blends:
            self._blends[spaced] = blended(self.table(spaced=spaced), len(self.alphabet) + 2 * spaced)
        return self._blends[spaced]

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        return lexicon_of(stored_part(self.arrays, "words", WordModel), len(self.alphabet))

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
