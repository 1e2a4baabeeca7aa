"""Enciphering and deciphering with a key."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import Alphabet
from lehr.ciphers.tokens import Tokens, characters_of, checked_text, coded, composed, is_letter_mapping
from lehr.numerics.random import checked_seed, stream

Key = str | Mapping[Any, str]


def decipher(text: str, key: Key) -> str:
    """Read a ciphertext, keeping its case, spacing and punctuation. A letter that the key lacks becomes "?".

    Args:
        text: The ciphertext.
        key: `{symbol: letter}`, as `crack` gives it, or a string of the symbols for a to z, and then for the space
            and the full stop if those are enciphered too.

    >>> decipher("Itssg, vgksr!", "qwertyuiopasdfghjklzxcvbnm")
    'Hello, world!'
    """
    letters, text = _checked_key(key), checked_text(text)
    tokens = _tokens(text, letters)
    folds = not tokens.coded and all(symbol == symbol.lower() for symbol in letters)
    all_capitals = folds and text.isupper()

    def plain(spelling: str) -> str:
        letter = letters.get(spelling.lower() if folds else spelling)
        if letter is None:
            unknown = spelling in tokens.codes if tokens.coded else spelling in string.ascii_letters
            return "?" if unknown else spelling
        return letter.upper() if all_capitals or (folds and spelling.isupper()) else letter

    text = "".join(tokens.spelt([plain(spelling) for spelling in tokens.spellings]).tolist())
    return text.rstrip() if tokens.coded else text


def encipher(text: str, key: Key, *, seed: int | None = None) -> str:
    """Write a ciphertext that `decipher` reads with the same key. Accents that the key lacks are dropped.

    Symbols of more than one character are written with spaces between them, and with a slash between words.

    Args:
        text: The plaintext.
        key: `{symbol: letter}`, or a string of the 26 symbols for a to z, or of 28 with the space and the full stop.
        seed: Decides which symbol a letter takes if it has several. By default one is drawn.

    >>> encipher("Hello, world!", "qwertyuiopasdfghjklzxcvbnm")
    'Itssg, vgksr!'
    """
    letters, symbols = _checked_key(key), defaultdict(list)
    for symbol, letter in letters.items():
        symbols[letter].append(symbol)
    apart = not _are_characters(letters)
    keeps_case = not apart and all(symbol == symbol.lower() for symbol in letters)
    text = unicodedata.normalize("NFC", checked_text(text))
    # A space has no case to keep, so keeping that of the letters would give its symbol away.
    all_capitals = keeps_case and text.isupper()
    keeps_case = keeps_case and " " not in symbols
    text = text.translate({ord(each): _enciphered_as(each, symbols, letters) for each in set(text)})
    tokens, generator = characters_of(re.sub(r"\s+", " ", text.strip()) if apart else text), stream(checked_seed(seed))
    pieces = tokens.spelt(["/" if apart and each == " " else each for each in tokens.spellings])
    for number, spelling in enumerate(tokens.spellings):
        if choices := symbols.get(spelling.lower()):
            if all_capitals or (keeps_case and spelling.isupper()):
                choices = [_upper(choice) for choice in choices]
            places = np.flatnonzero(tokens.numbers == number)
            pieces[places] = generator.choice(np.array(choices, object), len(places))
    return (" " * apart).join(pieces.tolist())


def _upper(symbol: str) -> str:
    return symbol.upper() if symbol.upper().lower() == symbol else symbol


def _enciphered_as(character: str, symbols: Mapping[str, list[str]], letters: Mapping[str, str]) -> str:
    """No letter may be left in clear, and nothing in clear may look like a symbol."""
    if character.lower() in symbols:
        return character
    if character.isalpha():
        plain = Alphabet().fold(character)
        if not plain or not set(plain) <= set(symbols):
            raise InputError(f"the key has no symbol for {character!r}")
        return plain.upper() if character.isupper() else plain
    if not character.isspace() and any(character in symbol or (character + symbol).isdigit() for symbol in letters):
        raise InputError(
            f"the text has {character!r}, which would be taken for a symbol of the key; remove or spell it"
        )
    return character


def _are_characters(symbols: Iterable[str]) -> bool:
    return all(len(characters_of(symbol).numbers) == 1 for symbol in symbols)


def _tokens(text: str, letters: Mapping[str, str]) -> Tokens:
    widths = set(map(len, letters))
    if _are_characters(letters) and not all(symbol.isdigit() for symbol in letters):
        return characters_of(text)
    if not all(symbol.isdigit() for symbol in letters):
        parts = re.escape("".join(set("".join(letters)) - set(string.whitespace)))
        return coded(text, rf"[\w{parts}]+")
    unparted = len(widths) == 1 and re.search(rf"\d{{{max(widths) + 1}}}", text)
    if unparted and any(len(run) % max(widths) for run in re.findall(r"\d+", text)):
        text = re.sub(r"\s", "", text)
    return coded(text, rf"\d{{{max(widths)}}}" if unparted else r"\d+")


def _checked_key(key: Any) -> dict[str, str]:
    if isinstance(key, str):
        key = key.lower() if len(set(key.lower())) == len(key) else key
        if len(key) not in (26, 28) or len(set(key)) < len(key):
            raise InputError(
                f"a key string must have 26 different symbols, or 28 with the space and full stop, not {key!r}"
            )
        return dict(zip(key, Alphabet().characters, strict=False))
    if not is_letter_mapping(key) or not key:
        raise InputError("key must map each cipher symbol to one letter, or be a string of the symbols for a to z")
    letters = {composed(str(symbol)): letter.lower() for symbol, letter in key.items()}
    if "" in letters:
        raise InputError("key has an empty symbol")
    one_case = not any(symbol.islower() for symbol in letters) and _are_characters(letters)
    return {symbol.lower() if one_case else symbol: letter for symbol, letter in letters.items()}
