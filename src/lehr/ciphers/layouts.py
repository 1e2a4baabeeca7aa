"""The ways in which a ciphertext may stand for a plaintext. The search weighs them against each other."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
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
# That of a layout for which the text gives some evidence. It is tried even if a likelier one reads well.
_PLAUSIBLE = 2.0
LINE_BREAKS = ("\n", "\r")
PUNCTUATION = frozenset('.,;:!?"-()[]«»“”„‘‚—–…¿¡' + APOSTROPHES)  # noqa: RUF001
_FIGURES = re.compile(r"(?<!\S)[(\[$£€#]?\d[\d.,:/–-]*[%)\].,;!?]*(?!\S)")  # noqa: RUF001
_LONGEST_MEAN_WORD, _LONGEST_USUAL_WORD, _MIN_SHARE_OF_SPACES = 9, 16, 0.11
_MIN_FOR_HOMOPHONES = 150
_WRAPPING_SAMPLE = 2000
# Above these shares, capitals, punctuation and anything else that stands within words are likely to be symbols.
_MIXED_CASE, _INNER_MARKS, _INNER_STRANGERS = 0.06, 0.01, 0.04
# Names such as McDonald make up to this share of capitals within words.
_ODD_CAPITALS = 0.001
# Prose has at least this share of letters.
_MOSTLY_LETTERS = 0.85


@dataclass(frozen=True, eq=False)
class CipherLayout:
    """Which tokens are cipher symbols, and what became of the spaces.

    Attributes:
        names: The cipher's symbols.
        roles: For each of the tokens' spellings, its symbol's number, or -1 if it is not enciphered.
        penalty: How much less likely this layout seemed than the best, in nats.
        breaks_words: Whether a line break stands for a space.
    """

    tokens: Tokens
    alphabet: Alphabet
    names: list[str]
    roles: NDArray[np.int32]
    spacing: Spacing
    homophonic: bool
    penalty: float
    breaks_words: bool = False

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
        if spelling in LINE_BREAKS and not self.tokens.coded:
            clear = " " * self.breaks_words
        elif not clear and self.spacing == "kept" and (alphabet.elides or spelling.strip() not in set(APOSTROPHES)):
            clear = " "
        return [*(self.first_clear + alphabet.characters.index(each) for each in clear), -1, -1][:2]


def likely_layouts(text: str, alphabet: Alphabet) -> list[CipherLayout]:
    """The layouts worth trying, the likeliest first."""
    found, cuts, wrapped = [], tokenizations(text), _is_wrapped(text)
    for cut, tokens in enumerate(cuts):
        cut_penalty = 0.0 if not cut else _PLAUSIBLE if tokens.coded and cuts[0].coded else UNLIKELY
        several_lines = not tokens.coded and "\n" in text.strip()
        least: dict[tuple[str | None, ...], float] = {}
        for names, base_penalty in _symbol_sets(tokens, alphabet):
            if base_penalty >= least.get(tuple(names), np.inf):
                continue
            least[tuple(names)] = base_penalty
            for spacing, extended, unlikely in _spacings(tokens, names, alphabet):
                penalty = max(cut_penalty, base_penalty) + UNLIKELY * unlikely
                for layout in _with_keys(tokens, alphabet, extended, spacing, penalty):
                    if spacing == "kept" or (spacing == "enciphered" and several_lines and not wrapped):
                        found.append(replace(layout, breaks_words=True))
                    if spacing != "kept" or (several_lines and wrapped):
                        found.append(layout)
    distinct: dict[object, CipherLayout] = {}
    for layout in sorted(found, key=lambda layout: layout.penalty):
        reading = layout.spacing, layout.homophonic, layout.breaks_words
        distinct.setdefault((id(layout.tokens), layout.roles.tobytes(), reading), layout)
    return [layout for layout in distinct.values() if layout.penalty <= 2 * UNLIKELY]


def toggled(layout: CipherLayout, mark: str) -> list[CipherLayout]:
    """The layouts in which a mark that was in clear is a symbol, or the reverse."""
    names: Names = [layout.names[role] if role >= 0 else None for role in layout.roles.tolist()]
    names[layout.tokens.spellings.index(mark)] = None if mark in layout.names else mark
    found = _with_keys(layout.tokens, layout.alphabet, names, layout.spacing, layout.penalty)[:1]
    found += [replace(each, homophonic=True) for each in found if layout.homophonic and not each.homophonic]
    return [replace(each, breaks_words=layout.breaks_words) for each in found]


def _is_wrapped(text: str) -> bool:
    """Whether the lines are cut at one width, wherever that falls in a word."""
    widths = [len(line) for line in text.strip("\r\n")[:_WRAPPING_SAMPLE].splitlines()]
    return len(set(widths[:-1])) == 1 and widths[-1] <= widths[0]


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


def _symbol_sets(tokens: Tokens, alphabet: Alphabet) -> Iterator[tuple[Names, float]]:
    """Each choice of the characters that are symbols, with case merged or kept, and its penalty."""
    if tokens.coded:
        sample = [each for each in tokens.sample() if each in tokens.codes]
        choices = [(set(tokens.codes), 0.0)]
    else:
        sample = _without_figures(tokens.sample())
        choices = _enciphered_characters(tokens.spellings, sample, alphabet)
    # Prose has capitals where words begin. Any other change of case may be one of symbol.
    triples = zip(sample, sample[1:], [*sample[2:], ""], strict=False)
    changes = sum(b.isupper() and (a.islower() or (a.isupper() and c.islower())) for a, b, c in triples)
    shown = sum(map(_shows, sample))
    mixed = changes > _MIXED_CASE * shown
    for chosen, penalty in choices:
        kept = [each if each in chosen else None for each in tokens.spellings]
        if tokens.coded and (not changes or max(map(len, chosen)) > 1):
            yield kept, penalty
            continue
        merged = [each and each.lower() for each in kept]
        # Without homophones a search is quick, so merging costs little to try.
        needs_homophones = len(set(merged) - {None}) > len(alphabet)
        if mixed:
            yield kept, penalty
        yield merged, penalty + UNLIKELY * (mixed and needs_homophones)
        if changes and not mixed:
            yield kept, penalty + (_PLAUSIBLE if changes > _ODD_CAPITALS * shown else UNLIKELY)


def _enciphered_characters(spellings: list[str], sample: list[str], alphabet: Alphabet) -> list[tuple[set[str], float]]:
    """Letters; those with accents too, or with digits, or with what stands in words; all but punctuation; or all."""
    shown = [each for each in sample if _shows(each)]
    triples = zip(sample, sample[1:], sample[2:], strict=False)
    inner = Counter(b for a, b, c in triples if _shows(a) and _shows(b) and c.isalnum() and b not in APOSTROPHES + "-—")
    marks = sum(count for each, count in inner.items() if each in PUNCTUATION)
    strange = sum(count for each, count in inner.items() if each not in PUNCTUATION and not alphabet.fold(each))
    everything = set(filter(_shows, spellings))
    letters = {each for each in everything if len(each.lower()) == 1 and each.lower() in alphabet.letters}
    accented = set(filter(alphabet.fold, everything))
    alphanumeric, unpunctuated = set(filter(str.isalnum, everything)), everything - PUNCTUATION
    in_words = (unpunctuated if strange else letters) | (everything & set(inner))
    wide, other = (everything, unpunctuated) if marks > _INNER_MARKS * len(shown) else (unpunctuated, everything)
    share = sum(each in letters for each in shown) / max(len(shown), 1)
    rest = [(wide, UNLIKELY), (other, UNLIKELY), (alphanumeric, UNLIKELY)]
    if share >= 0.5 and (strange + marks <= _INNER_STRANGERS * len(shown) or (share > _MOSTLY_LETTERS and not strange)):
        return [(letters, 0.0), (accented, _PLAUSIBLE), (in_words, _PLAUSIBLE), *rest]
    narrower = [(alphanumeric, UNLIKELY)] * (share >= 0.5)
    if share >= 0.5:
        narrower.append((letters, _PLAUSIBLE if share > _MOSTLY_LETTERS or " " in sample else UNLIKELY))
    return [
        (wide, 0.0),
        *[(in_words, _PLAUSIBLE)] * (" " in sample),
        (other, _PLAUSIBLE if other is everything else UNLIKELY),
        *narrower,
    ]


def _without_figures(sample: list[str]) -> list[str]:
    """Dates and sums that stand among words of letters are in clear, and say nothing about the symbols."""
    text = "".join(sample)
    rest = _FIGURES.sub("", text)
    return characters_of(rest).sample() if rest != text and any(map(str.isalpha, rest)) else sample


@lru_cache(MAX_SYMBOLS)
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
