import pickle
import re
import signal
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import lehr
from tests.ciphers.passages import (
    ENGLISH,
    LETTERS,
    OTHERS,
    grouped,
    letters_of,
    share_right,
    shuffled,
    substituted,
    with_homophones,
)

SHORT = ENGLISH[: ENGLISH.index(" My grand")]
JOINED = letters_of(SHORT)
WORDS = re.sub("[^a-z ]", "", SHORT.lower()).split()
seeds = pytest.mark.parametrize("seed", range(3))


@seeds
@pytest.mark.parametrize("method", ["auto", "descent"])
def test_case_spacing_and_punctuation_are_kept_and_the_key_reads_the_text(seed, method):
    text = f"1. {ENGLISH[:200]}\n\t{ENGLISH[200:]}\n"
    cipher = substituted(text, seed)
    result = lehr.crack(cipher, seed=seed, method=method)
    assert (result.plaintext, result.verdict, result.spaces, result.homophonic) == (text, "solved", "kept", False)
    assert (lehr.decipher(cipher, result.key), lehr.encipher(text, result.key)) == (text, cipher)
    assert pickle.loads(pickle.dumps(result)) == result


@seeds
@pytest.mark.parametrize("lay_out", [str, grouped, lambda text: "\n".join(re.findall(".{1,40}", text)), " ".join])
def test_spaces_are_put_back(lay_out, seed):
    result = lehr.crack(lay_out(substituted(JOINED, seed).upper()), seed=seed)
    assert (result.plaintext.split(), result.spaces) == ([word.upper() for word in WORDS], "removed")


def test_false_spaces_are_seen_through():
    cuts = np.sort(np.random.default_rng(0).choice(len(JOINED), 25, replace=False))
    cipher = " ".join("".join(part) for part in np.split(np.array(list(substituted(JOINED))), cuts))
    assert lehr.crack(cipher, seed=0).plaintext.split() == WORDS


@pytest.mark.parametrize("seed", range(8))
def test_the_space_and_the_full_stop_may_be_enciphered_too(seed):
    text, symbols = re.sub("[^A-Z .]", "", ENGLISH[:300].upper()), string.ascii_uppercase + " ."
    cipher = text.translate(str.maketrans(symbols, "".join(shuffled(symbols, seed))))
    result = lehr.crack(cipher, seed=seed)
    assert result.plaintext == lehr.decipher(cipher, result.key) == text


def numbered(text, between, gap, width=1):
    numbers = dict(zip(LETTERS, shuffled(range(1, 27), 0), strict=True))
    return gap.join(between.join(f"{numbers[letter]:0{width}}" for letter in word) for word in text)


@pytest.mark.parametrize(
    "cipher",
    [
        numbered(WORDS, "-", " "),
        numbered(WORDS, " ", " / "),
        numbered(WORDS, " ", "   "),
        numbered(WORDS, ", ", ", "),
        numbered(WORDS, " ", " ").replace(" 5 ", " 5\n"),
        numbered(WORDS, "", " ", 2),
        numbered(WORDS, "", "", 2),
        grouped(numbered(WORDS, "", "", 2)),
        substituted(" ".join(WORDS), 0, "αβγδεζηθικλμνξοπρστυφχψωϑϕ"),
        substituted(JOINED, 0, [chr(0x1F600 + k) for k in range(26)]),
        substituted(JOINED, 0, "0123456789!#$%&*+=?@;:()<>"),
        substituted(" ".join(WORDS), 0, "abcdefghijklmnop0123456789"),
        substituted(JOINED, 0, [f"{k:05b} ".translate({48: ".", 49: "-"}) for k in range(26)]),
    ],
    ids=lambda cipher: ascii(cipher[:14]),
)
def test_numbers_and_other_symbols(cipher):
    result = lehr.crack(cipher, seed=0)
    assert (result.plaintext.split(), result.verdict) == (WORDS, "solved")
    assert letters_of(lehr.decipher(cipher, result.key)) == JOINED


@pytest.mark.parametrize(
    ("symbols", "between"),
    [(range(10, 60), " "), (string.ascii_letters, ""), (string.ascii_uppercase + "0123456789+#", "")],
)
def test_homophones(symbols, between):
    result = lehr.crack(between.join(with_homophones(letters_of(ENGLISH), symbols)), seed=0)
    assert (result.homophonic, result.verdict) == (True, "solved")
    assert share_right(result, ENGLISH) > 0.97


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("given", [False, True])
def test_other_languages_with_their_accents_left_in_clear(name, given):
    result = lehr.crack(substituted(OTHERS[name]), language=name if given else None, seed=0)
    assert (result.plaintext, result.language) == (OTHERS[name], name)


@pytest.mark.parametrize(
    ("cipher", "text"), [("Khoor, Zruog!", "Hello, World!"), ("Nggnpx ng qnja", "Attack at dawn"), (SHORT, SHORT)]
)
def test_a_shifted_alphabet_needs_little_text(cipher, text):
    assert lehr.crack(cipher, seed=0).plaintext == text


def test_a_long_text_is_read_whole_with_its_rarest_letters():
    text = (ENGLISH + "\n") * 300 + "A jolly zebra grazed just beyond the jungle. " + (ENGLISH + "\n") * 77
    assert lehr.crack(substituted(text), seed=0).plaintext == text
    joined = re.sub("[^A-Za-z]", "", "Chapter I Chapter II Chapter III " * 100 + text)
    restored = lehr.crack(substituted(joined), seed=0).plaintext
    assert restored.replace(" ", "") == joined
    assert restored.count("the harbour froze over so the bread was carried") == 377


@seeds
def test_hints_crack_what_is_too_short_without_them(seed):
    text = "jacquesvowedtofeedmyblindpug"
    cipher = substituted(text, seed)
    assert lehr.crack(cipher, seed=seed).verdict != "solved"
    assert share_right(lehr.crack(cipher, crib=["Jacques vowed", "blind pug"], seed=seed), text) > 0.9
    known = dict(zip(cipher[:7] + cipher[-8:], text[:7] + text[-8:], strict=True))
    result = lehr.crack(cipher.upper(), known={symbol.upper(): letter for symbol, letter in known.items()}, seed=seed)
    assert share_right(result, text) > 0.9
    assert known.items() <= result.key.items()


def test_cribs_that_fit_almost_anywhere_do_not_hinder():
    cipher = " ".join(with_homophones(letters_of(ENGLISH), range(10, 60)))
    result = lehr.crack(cipher, crib=["island", "school", "young"], seed=0)
    assert share_right(result, ENGLISH) > 0.97


def test_hints_need_not_be_spelt_as_the_cipher_is():
    text = OTHERS["German"].replace("ü", "ue")
    assert lehr.crack(substituted(text), crib="frühen Morgen", language="de", seed=0).plaintext == text
    assert lehr.crack("05 12 07", known={5: "z"}, seconds=0.05).key["05"] == "z"


def test_noise_in_many_symbols_is_not_pored_over():
    noise = "".join(map(chr, 0x4E00 + np.random.default_rng(0).integers(1000, size=20_000)))
    result = lehr.crack(noise, seconds=1e-9, seed=0)
    assert (result.verdict, result.alternatives) == ("out of time", [])
    assert result.evaluations < 500_000


def test_a_whole_key_may_be_known():
    cipher = substituted(SHORT)
    assert lehr.crack(cipher, known=dict(zip(letters_of(cipher), JOINED, strict=True)), seed=0).plaintext == SHORT


def test_a_letter_that_the_text_cannot_settle_is_marked_and_its_rivals_are_offered():
    text = SHORT.replace("bread", "post")
    cipher, symbol = substituted(text), substituted("p")
    result = lehr.crack(cipher, seed=0)
    assert list(result.unsure) == [symbol]
    assert {"m", "p"} <= set(result.unsure[symbol])
    assert re.sub(r"\[.\]ost", "post", result.marked) == text != result.marked
    readings, chances = zip(*result.alternatives, strict=True)
    assert text in (result.plaintext, *readings)
    assert list(chances) == sorted(chances, reverse=True)


def vigenere(text, word):
    shifts = iter([LETTERS.index(letter) for letter in word] * len(text))
    return re.sub("[a-z]", lambda match: LETTERS[(LETTERS.index(match[0]) + next(shifts)) % 26], text.lower())


@pytest.mark.parametrize(
    "text",
    [
        "".join(np.random.default_rng(0).choice(list(LETTERS), 140)),
        "".join(shuffled(letters_of(ENGLISH), 0)),
        vigenere(ENGLISH[:180], "lemon"),
        vigenere(JOINED[:149], "ab"),
        "ab" * 100,
        "x" * 200,
        "abcdefg " * 30,
    ],
    ids=lambda text: text[:10],
)
def test_what_is_no_substitution_is_said_to_be_none(text):
    result = lehr.crack(text, seed=0)
    assert (result.verdict, result.readable) == ("no substitution", False)
    assert result.confidence < 0.01


def test_the_wrong_language_is_not_passed_off_as_an_answer():
    for text in OTHERS.values():
        assert lehr.crack(substituted(text[:170]), language="en", seed=0).verdict == "no substitution"


@pytest.mark.parametrize("text", ["q", "qx", "xqz", "qwkd", "qmzt vk", "pqmwzkrtvbxn", "7", "12 5 9", "?!"])
def test_a_few_letters_are_too_short(text):
    assert lehr.crack(text, seed=0, seconds=0.05).verdict == "too short"


def test_one_seed_gives_one_reading_whatever_the_threads():
    cipher = substituted(JOINED[:60])
    first = lehr.crack(cipher, threads=1)
    with ThreadPoolExecutor(2) as pool:
        others = pool.map(lambda threads: lehr.crack(cipher, seed=first.seed, threads=threads), (2, 5))
    assert [replace(other, seconds=first.seconds) for other in others] == [first, first]


def test_a_time_limit_or_ctrl_c_ends_a_search_that_does_not_settle():
    noise = " ".join(map(str, np.random.default_rng(0).integers(60, size=300)))
    assert lehr.crack(noise, seconds=1e-9).stop == "time"
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    assert lehr.crack(noise, seconds=1000).stop == "interrupted"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"abc", {}, "text must be a string, not bytes"),
        (" \n", {}, "from 1 to 1,000 different symbols"),
        ("".join(map(chr, range(0x4E00, 0x5E00))), {}, "from 1 to 1,000 different symbols"),
        ("abc", {"language": "xx"}, "language must be one of 'en', 'de', 'fr', 'es'"),
        ("abc", {"method": "tabu"}, "method must be one of"),
        ("abc", {"seconds": 0}, "seconds must be above zero"),
        ("abc", {"known": "a=b"}, "known must map"),
        ("abc", {"known": {"a": "7"}}, "'7' for 'a', which is not a letter"),
        ("abc", {"known": {"x": "e"}}, "none of the known symbols occurs"),
        ("abc", {"known": {"a": "e", "b": "e"}}, "two symbols the same letter"),
        ("abc", {"known": {"a": "e", "A": "t"}}, "'a' two different letters"),
        ("abc", {"language": ""}, "language must be one of"),
        ("abc def", {"crib": "moon"}, "the crib 'moon' fits nowhere"),
        ("abc def", {"crib": "42"}, "has no letters"),
        ("abc def", {"crib": 3}, "crib must be"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_bad_input_is_named(text, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.crack(text, **options)
