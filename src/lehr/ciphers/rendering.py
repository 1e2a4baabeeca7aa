"""Writing out the plaintext, with the ciphertext's case, spacing and punctuation, or with its spaces put back."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.hypothesis import KeyHypothesis
from lehr.ciphers.lexicon import LONGEST_WORD, mark_words, new_lattice
from lehr.ciphers.ngrams import costs_along
from lehr.ciphers.scoring import Ints

_BLOCK = 20_000


def render(hypothesis: KeyHypothesis, key: Ints, marked: Collection[int] = (), most: int | None = None) -> str:
    """Symbols that are `marked` go in square brackets. With `most`, only so many tokens are written."""
    layout, characters = hypothesis.layout, hypothesis.layout.alphabet.characters
    tokens, roles = layout.tokens, layout.roles.tolist()
    symbols = [spelling for spelling, role in zip(tokens.spellings, roles, strict=True) if role >= 0]
    all_capitals = any(map(str.isupper, symbols)) and not any(map(str.islower, symbols))
    # Where case tells symbols apart, it says nothing about the plaintext.
    keeps_case = not tokens.coded and all(name == name.lower() for name in layout.names)
    spellings = []
    for spelling, role in zip(tokens.spellings, roles, strict=True):
        if role >= 0:
            letter = characters[key[role]]
            letter = letter.upper()[0] if all_capitals or (keeps_case and spelling.isupper()) else letter
            spellings.append(f"[{letter}]" if role in marked else letter)
        else:
            spellings.append(spelling if layout.spacing == "kept" else spelling.strip())
    pieces = np.array(spellings, object)[tokens.numbers[:most]]
    if layout.spacing == "removed":
        stream, places = layout.stream
        count = np.searchsorted(places, len(pieces))
        beginnings = places[_word_beginnings(hypothesis, key[stream[:count]].astype(np.uint8))[1:]]
        pieces[beginnings] = " " + pieces[beginnings]
    text = "".join(pieces.tolist())
    return text.rstrip() if tokens.coded else text


def _word_beginnings(hypothesis: KeyHypothesis, plain: NDArray[np.uint8]) -> NDArray[np.intp]:
    language, begins, first = hypothesis.language, np.zeros(len(plain), bool), 0
    lattice = new_lattice(min(len(plain), _BLOCK))
    while True:
        block, marks = plain[first : first + _BLOCK], begins[first : first + _BLOCK]
        costs = costs_along(language.table(spaced=False), len(language.alphabet), block)
        mark_words(language.lexicon, lattice, block, costs, marks)
        if first + _BLOCK >= len(plain):
            return np.flatnonzero(begins)
        # The next block begins at a word that the cut was too far off to disturb.
        resume = int(np.flatnonzero(marks[: -2 * LONGEST_WORD])[-1]) or _BLOCK
        marks[resume:] = False
        first += resume
