"""Ciphertexts as people paste them."""

import re
import string

import numpy as np
import pytest

import lehr
from tests.ciphers.passages import ENGLISH, LETTERS, OTHERS, grouped, shuffled, substituted
from tests.ciphers.test_cracking import JOINED, SHORT, WORDS, numbered


def lines_of(text, width):
    return re.findall(f".{{1,{width}}}", text)


@pytest.mark.parametrize("cipher", [substituted(SHORT), grouped(substituted(JOINED)), numbered(WORDS, " ", " / ")])
def test_a_title_and_a_credit_in_clear_are_left_alone(cipher):
    head, foot = "Puzzle of the week, number 12\n\n", "\nThe answer is on the back page.\n"
    result = lehr.crack(head + cipher + foot, seed=0)
    assert result.plaintext == head + lehr.crack(cipher, seed=0).plaintext + foot


def test_a_line_that_a_key_happens_to_leave_alone_is_no_title():
    text = "The ferry to the\nisland leaves at seven,\n" + ENGLISH[42:]
    assert lehr.crack(text.translate(str.maketrans("yw", "wy")), seed=0).plaintext == text


@pytest.mark.parametrize("label", ["{:02}. ", "{}\t"])
@pytest.mark.parametrize("cipher", [grouped(substituted(JOINED)), grouped(numbered(WORDS, "", "", 2))])
def test_line_numbers_are_no_part_of_the_text(cipher, label):
    page = "\n".join(label.format(25 * k + 1) + line for k, line in enumerate(lines_of(cipher, 30)))
    assert lehr.crack(page, seed=0).plaintext.split() == WORDS


def test_numbers_and_indentation_stay_where_the_lines_do():
    for margin in "{}. ", "    ":
        text = "\n\n".join(margin.format(k + 1) + line for k, line in enumerate(ENGLISH.split(". "))) + "\n"
        assert lehr.crack(substituted(text), seed=0).plaintext == text


def test_indentation_is_not_deciphered_where_the_space_is_a_symbol():
    text, symbols = re.sub("[^A-Z .]", "", ENGLISH[:300].upper()), string.ascii_uppercase + " ."
    cipher = text.translate(str.maketrans(symbols, "".join(shuffled(symbols, 1))))
    assert lehr.crack("".join(f"    {line}\n" for line in lines_of(cipher, 60)), seed=0).plaintext == text


@pytest.mark.parametrize(
    "symbols",
    [
        [chr(0x1F446 + k % 10) + chr(0x1F3FB + k // 10) for k in range(26)],
        [chr(0x1F468 + k % 2) + "\u200d" + chr(0x1F680 + k // 2) for k in range(26)],
        [f"{0x61 + k:x} " for k in range(26)],
        [str(101 + k) for k in range(26)],
    ],
    ids=["skin tones", "joined emoji", "hexadecimal", "three digits"],
)
def test_symbols_of_several_characters(symbols):
    cipher = substituted(JOINED, 0, symbols)
    result = lehr.crack(cipher, seed=0)
    assert result.plaintext.split() == WORDS
    assert lehr.decipher(cipher, result.key) == lehr.decipher(lehr.encipher(JOINED, result.key), result.key) == JOINED


@pytest.mark.parametrize(
    "cipher",
    [re.sub("[a-z]+", lambda word: numbered(word[0], "", "-"), SHORT.lower()), " ".join(substituted(SHORT.lower()))],
    ids=["numbers", "spaced letters"],
)
def test_punctuation_among_separated_symbols_is_kept(cipher):
    assert lehr.crack(cipher, seed=0).plaintext == SHORT.lower()


def test_many_figures_in_clear_do_not_make_a_numeric_cipher():
    text = SHORT + " Call" + "".join(f" {number}" for number in np.random.default_rng(0).integers(10**4, size=45))
    assert lehr.crack(substituted(text), seed=0).plaintext == text


def test_an_accented_letter_may_stand_for_a_common_one():
    text = OTHERS["German"].replace("ü", "ue")
    cipher = substituted(text, 0, LETTERS).replace(substituted("n"), "ü").replace(substituted("N"), "Ü")
    result = lehr.crack(cipher, seed=0)
    assert (result.plaintext, result.verdict) == (text, "solved")


def test_a_text_under_two_keys_is_not_called_solved():
    assert lehr.crack(substituted(ENGLISH[:380]) + substituted(ENGLISH[380:], 1), seed=0).verdict == "doubtful"


@pytest.mark.parametrize("seed", range(3))
def test_a_text_with_refrains_is_not_taken_for_code_groups(seed):
    text = (ENGLISH + "\n") * 5
    assert lehr.crack(substituted(text), seed=seed).plaintext == text


def test_whole_words_may_stand_for_letters():
    codes = list(dict.fromkeys(word + " " for word in WORDS))[:26]
    codes += [f"extra{letter} " for letter in LETTERS[len(codes) :]]
    assert lehr.crack(substituted(JOINED, 0, codes), seed=0).plaintext.split() == WORDS
