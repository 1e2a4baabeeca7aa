import pytest

import lehr
from tests.ciphers.passages import ENGLISH, LETTERS, letters_of, shuffled, substituted

KEY = "".join(shuffled(LETTERS, 0))


@pytest.mark.parametrize("key", [KEY, KEY.upper(), dict(zip(KEY.upper(), LETTERS, strict=True))])
def test_a_key_of_letters_keeps_everything_else(key):
    assert lehr.encipher(ENGLISH, key) == substituted(ENGLISH)
    assert lehr.decipher(substituted(ENGLISH), key) == ENGLISH


def test_a_key_of_28_hides_spaces_and_full_stops():
    key, text = "".join(shuffled(LETTERS + " .", 1)), "MEET ME. BRING THE MAP."
    assert lehr.encipher(text, key).count(" ") != 4
    assert lehr.decipher(lehr.encipher(text, key), key) == text


def test_homophones_are_drawn_by_the_seed_and_numbers_are_kept_apart():
    key = {number: LETTERS[number % 26] for number in range(78)}
    cipher = lehr.encipher(ENGLISH, key, seed=0)
    assert cipher == lehr.encipher(ENGLISH, key, seed=0) != lehr.encipher(ENGLISH, key, seed=1)
    assert {"4", "30", "56"} < set(cipher.split())
    assert letters_of(lehr.decipher(cipher, key)) == letters_of(ENGLISH)
    assert lehr.decipher(lehr.encipher("Go now, quickly.", key), key) == "go now, quickly."


@pytest.mark.parametrize("symbols", [range(1, 27), [first + second for first in "ADFGVX" for second in "ADFGVX"]])
def test_punctuation_survives_among_numbers_and_code_groups(symbols):
    key, text = dict(zip(symbols, LETTERS, strict=False)), 'don\'t go, "bill" - not yet! wait (please).'
    assert lehr.decipher(lehr.encipher(text, key), key).replace(" ", "") == text.replace(" ", "")
    assert lehr.decipher(lehr.encipher(text, key), key).startswith('don\'t go, "bill" - not yet! wait (please')


def test_no_letter_is_left_in_clear():
    assert lehr.decipher(lehr.encipher("Café Straße", KEY), KEY) == "Cafe Strasse"
    assert lehr.decipher("xyz!", {"x": "a", "y": "b"}) == "ab?!"
    for text, key in ("abc", {"x": "a", "y": "b"}), ("ж", KEY):
        with pytest.raises(lehr.InputError, match="the key has no symbol for"):
            lehr.encipher(text, key)
    with pytest.raises(lehr.InputError, match="'7', which would be taken for a symbol"):
        lehr.encipher("a 7", {10: "a"})


@pytest.mark.parametrize("key", ["abc", "a" * 26, {}, {"x": "ab"}, {"": "a"}, 3])
def test_a_bad_key_is_named(key):
    with pytest.raises(lehr.InputError, match="key"):
        lehr.decipher("abc", key)
