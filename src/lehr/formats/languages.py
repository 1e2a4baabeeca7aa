"""Saved language models: a NumPy archive of the model's arrays, with its `version`, `name`, `letters` and `elides`."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from lehr.base.files import write_file
from lehr.ciphers.alphabet import Alphabet
from lehr.ciphers.lexicon import ENDS_A_WORD, WordModel
from lehr.ciphers.ngrams import ORDER, NgramModel, stored_part
from lehr.formats import npy
from lehr.formats.source import Source

VERSION = 1


def write_language(path: str | os.PathLike[str], name: str, alphabet: Alphabet, arrays: Mapping[str, Any]) -> None:
    heading: dict[str, Any] = {"version": VERSION, "name": name, "letters": alphabet.letters, "elides": alphabet.elides}
    archive = io.BytesIO()
    np.savez_compressed(archive, **{**arrays, **heading})
    write_file(path, archive.getvalue())


def read_language(path: str | os.PathLike[str]) -> tuple[str, Alphabet, Mapping[str, Any]]:
    source = Source.open(path)
    with source.blamed("language model", Exception):
        arrays = npy.read_archive(source)
        if int(arrays["version"]) != VERSION:
            raise source.error(f"the model has format version {arrays['version']}, and needs a newer Lehr")
        alphabet = Alphabet(str(arrays["letters"]), bool(arrays["elides"]))
        size = len(alphabet)
        grams = [
            (stored_part(arrays, "joined", NgramModel), size),
            (stored_part(arrays, "spaced", NgramModel), size + 2),
        ]
        # Kernels trust every index.
        if not all(_ngrams_fit(*each) for each in grams) or not _words_fit(
            stored_part(arrays, "words", WordModel), size
        ):
            raise source.error("the arrays of the language model do not fit together")
        return str(arrays["name"]), alphabet, arrays


def _typed(arrays: Any, *kinds: type) -> bool:
    return all(array.ndim == 1 and array.dtype == kind for array, kind in zip(arrays, kinds, strict=True))


def _ngrams_fit(grams: NgramModel, size: int) -> bool:
    lengths = sum(size**run for run in range(1, ORDER)), size ** (ORDER - 1), len(grams.costs)
    typed = _typed(grams, np.uint8, np.uint8, np.uint32, np.uint8)
    sized = typed and (len(grams.short), len(grams.escapes), len(grams.gaps)) == lengths
    return sized and int(grams.gaps.sum(dtype=np.uint64)) < size**ORDER


def _words_fit(words: WordModel, size: int) -> bool:
    if not _typed(words, np.uint64, np.uint8, np.uint8, np.uint64, np.uint8):
        return False
    letters, count = words.branches & ~ENDS_A_WORD, int((words.branches >= ENDS_A_WORD).sum())
    trie = int(letters.max()) < 1 << size and int(np.bitwise_count(letters).sum()) == len(letters) - 1
    pairs = len(words.gaps) == len(words.pair_costs) and words.gaps.sum(dtype=float) < count**2
    return bool(trie and pairs and count == len(words.costs) == len(words.escapes))
