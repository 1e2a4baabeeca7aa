"""What the user knows: some of the key, or words that the plaintext holds somewhere."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import UMLAUTS, Alphabet
from lehr.ciphers.language import Language
from lehr.ciphers.layouts import CipherLayout
from lehr.ciphers.ngrams import UNITS
from lehr.ciphers.tokens import composed, is_letter_mapping

# The character that each of some slots must have.
Pins = dict[int, int]

_MAX_PLACEMENTS, _MAX_WEIGHED = 400, 5000
_NATS_PER_CRIB_LETTER = 2.0
_AMPLE, _AMPLE_PER_SYMBOL, _FEW_PLACES = 120, 6, 4


@dataclass(frozen=True)
class Hints:
    known: Mapping[str, str]
    cribs: tuple[str, ...]

    @classmethod
    def checked(cls, known: Any, crib: Any) -> "Hints":
        known = {} if known is None else known
        cribs = [] if crib is None else [crib] if isinstance(crib, str) else crib
        if not is_letter_mapping(known):
            raise InputError(f"known must map cipher symbols to single letters, such as {{'x': 'e'}}, not {known!r}")
        if not isinstance(cribs, list | tuple) or not all(isinstance(each, str) for each in cribs):
            raise InputError(f"crib must be a piece of the plaintext, or a list of them, not {crib!r}")
        return cls({composed(str(symbol)): letter for symbol, letter in known.items()}, tuple(cribs))

    def worth_keeping(self, layout: CipherLayout) -> "Hints":
        """In a text that can be read without it, a crib that fits many places only scatters the search."""
        if not self.cribs or layout.counts.sum() < max(_AMPLE_PER_SYMBOL * len(layout.names), _AMPLE):
            return self
        return replace(self, cribs=tuple(crib for crib in self.cribs if len(_places_of(crib, layout)) <= _FEW_PLACES))

    def worth(self, letters: int) -> float:
        """The nats of plaintext that the cribs give away, less those of their places."""
        return sum(max(_NATS_PER_CRIB_LETTER * len(crib) - math.log(letters), 0) for crib in self.cribs)

    def pinned(self, layout: CipherLayout, alphabet: Alphabet) -> Pins:
        pins: Pins = {}
        for symbol, letter in self.known.items():
            plain = letter if letter in " ." else alphabet.fold(letter)
            if len(plain) != 1 or alphabet.characters.index(plain) >= layout.characters:
                raise InputError(f"known gives {letter!r} for {symbol!r}, which is not a letter of the language")
            slot, code = _slot_of(symbol, layout.names), alphabet.characters.index(plain)
            if slot is not None and pins.setdefault(slot, code) != code:
                raise InputError(f"known gives {layout.names[slot]!r} two different letters")
        if self.known and not pins:
            raise InputError(f"none of the known symbols occurs in the text; {next(iter(self.known))!r} is one")
        if not _is_consistent(layout, pins):
            raise InputError("known gives two symbols the same letter, but the text has too few symbols for homophones")
        return pins

    def placements(self, layout: CipherLayout, language: Language) -> list[Pins]:
        """Each way to keep all the hints, the likeliest first as far as the letters' frequencies tell."""
        placements = [self.pinned(layout, language.alphabet)]
        costs = language.table(spaced=layout.spaced)[: layout.characters] / UNITS
        surprise = np.log(layout.counts / layout.counts.sum())

        def misfit(pins: Pins) -> float:
            slots = list(pins)
            return float((layout.counts[slots] * (costs[list(pins.values())] + surprise[slots]) ** 2).sum())

        for crib in sorted(self.cribs, key=len, reverse=True):
            places = sorted(_places_of(crib, layout), key=misfit)[:_MAX_PLACEMENTS]
            joined = [
                pins | more
                for pins in placements
                for more in places
                if all(pins.get(slot, code) == code for slot, code in more.items())
                and _is_consistent(layout, pins | more)
            ]
            placements = sorted(joined, key=misfit)[:_MAX_PLACEMENTS]
            if not placements:
                raise InputError(f"the crib {crib!r} fits nowhere in the text" + " with the other hints" * bool(places))
        return placements


def _slot_of(symbol: str, names: list[str]) -> int | None:
    """The symbol as it is spelt, or else in another case or with other leading zeros."""
    if symbol in names:
        return names.index(symbol)
    loose = symbol.lower().lstrip("0")
    return next((slot for slot, name in enumerate(names) if name.lower().lstrip("0") == loose), None)


def _is_consistent(layout: CipherLayout, pins: Pins) -> bool:
    return layout.homophonic or len(set(pins.values())) == len(pins)


def _places_of(crib: str, layout: CipherLayout) -> list[Pins]:
    spellings = dict.fromkeys([crib, composed(crib).translate(UMLAUTS)])
    return [pins for spelling in spellings for pins in _places_as_spelt(spelling, layout)]


def _places_as_spelt(crib: str, layout: CipherLayout) -> list[Pins]:
    alphabet, stream = layout.alphabet, layout.stream[0]
    normalized = alphabet.normalize(crib).rstrip(". ")
    if layout.spacing != "enciphered":
        normalized = normalized.replace(".", "")
    codes = alphabet.encode(normalized if layout.spaced else normalized.replace(" ", ""))
    if not len(codes):
        raise InputError(f"the crib {crib!r} has no letters")
    if len(codes) > len(stream):
        return []
    windows = sliding_window_view(stream, len(codes))
    starts = np.arange(len(windows))
    for place, code in enumerate(codes.tolist()):
        slots = windows[starts, place]
        fits = (slots == layout.first_clear + code) | ((slots < layout.first_clear) & (code < layout.characters))
        for before in range(max(place - 50, 0), place):
            others = windows[starts, before]
            if codes[before] != code:
                fits &= others != slots
            elif not layout.homophonic:
                fits &= (others == slots) | (np.maximum(others, slots) >= layout.first_clear)
        starts = starts[fits]
    distinct, counts = np.unique(windows[starts], axis=0, return_counts=True)
    chosen = distinct[np.argsort(-counts, kind="stable")[:_MAX_WEIGHED]].tolist()
    placements = [
        {slot: code for slot, code in zip(row, codes.tolist(), strict=True) if slot < layout.first_clear}
        for row in chosen
    ]
    return [pins for pins in placements if _is_consistent(layout, pins)]
