"""Every plausible reading of the symbols is tried, and the verdict says how far the search got."""

import re
import string
import textwrap

import numpy as np
import pytest

import lehr
from lehr.ciphers.alphabet import Alphabet
from lehr.ciphers.hints import Hints
from lehr.ciphers.hypothesis import KeyHypothesis
from lehr.ciphers.language import as_language
from lehr.ciphers.layouts import likely_layouts
from lehr.ciphers.word_patterns import beam_keys, pattern_moves
from tests.ciphers.passages import ENGLISH, LETTERS, grouped, letters_of, share_right, substituted, with_homophones

JOINED = letters_of(ENGLISH)
MARKS = string.ascii_uppercase + "abcdefgh0123456789#%+/|@!()=^"


def likeliest(cipher):
    return KeyHypothesis(likely_layouts(cipher, Alphabet())[0], as_language("en"), Hints.checked(None, None), 0.0)


def best_reading(cipher, hypothesis, found):
    codes = min(found, key=lambda scored: scored.cost).key
    return lehr.decipher(cipher, dict(zip(hypothesis.layout.names, (LETTERS[code] for code in codes), strict=False)))


def cut(text, width):
    return "\n".join(re.findall(f".{{1,{width}}}", text))


@pytest.mark.parametrize("lay_out", ["".join, " ".join, lambda s: grouped("".join(s)), lambda s: cut("".join(s), 17)])
@pytest.mark.parametrize("symbols", [MARKS, LETTERS + "ABCDEFG", string.ascii_uppercase + "abcde"], ids=len)
def test_case_tells_symbols_apart_though_one_case_is_rare(symbols, lay_out):
    result = lehr.crack(lay_out(with_homophones(JOINED, symbols, 1)), seed=0)
    assert (result.verdict, len(result.key)) == ("solved", len(set(with_homophones(JOINED, symbols, 1))))
    assert share_right(result, ENGLISH) > 0.98


@pytest.mark.parametrize("symbol", ["7", "#", "!", "Q"])
def test_one_rare_symbol_is_not_left_out_of_a_text_that_reads_well_without_it(symbol):
    text = ENGLISH.lower()
    cipher = substituted(text).replace(substituted("v"), symbol)
    assert lehr.crack(cipher, seed=0).plaintext == text


@pytest.mark.parametrize("symbols", ["abcdefghijklmnopqr!();:?#&", "abcdefghijklmnopqrs12345-#"])
def test_some_marks_may_be_symbols_while_others_punctuate(symbols):
    text = ENGLISH.lower()
    assert lehr.crack(substituted(text, 0, symbols), seed=0).plaintext == text


@pytest.mark.parametrize(
    "text",
    [
        "Nothing is so hard to find as a quiet harbour in winter. -- Mary Anning (1799-1847)",
        '"...and then," she said, "...nobody came down to the harbour...ever again."',
        "The hatred of relatives is the most violent. -- Tacitus (c.55 - c.117)",
        "Old McDonald sent the MP3 to his iPhone, and played it twice on the 2nd of May for the children.",
    ],
)
def test_figures_marks_and_capitals_of_prose_stay_as_they_are(text):
    assert lehr.crack(substituted(text), seed=0).plaintext == text


@pytest.mark.parametrize("between", ["", " "])
def test_capitals_of_prose_with_no_spaces_are_merged(between):
    result = lehr.crack(between.join(substituted(re.sub("[^A-Za-z]", "", ENGLISH[:150].title()))), seed=0)
    assert (letters_of(result.plaintext), result.homophonic) == (letters_of(ENGLISH[:150]), False)


def test_an_ordinary_cryptogram_has_one_layout_to_try_while_that_reads_well():
    assert [layout.penalty < 4 for layout in likely_layouts(substituted(ENGLISH), Alphabet())][:2] == [True, False]


def test_a_line_break_may_cut_a_word_or_stand_for_an_enciphered_space():
    text = cut(ENGLISH[:90], 7)
    result = lehr.crack(substituted(text), seed=0)
    assert (result.plaintext, result.spaces) == (text, "kept")
    text = textwrap.fill(re.sub("[^a-z ]", "", ENGLISH.lower()), 30)
    assert lehr.crack(substituted(text).replace(" ", "#"), seed=0).plaintext == text


@pytest.mark.parametrize("seed", range(6))
def test_a_repeated_word_does_not_hold_the_search_at_a_wrong_reading(seed):
    text = "You get what you pay for, you keep what you earn, and you lose what you lend. -- Aldous Huxley"
    assert lehr.crack(substituted(text, seed), seed=seed).plaintext[:76] == text[:76]


@pytest.mark.parametrize(("letters", "symbols"), [(200, 65), (400, 150)])
def test_time_that_ran_out_is_not_blamed_on_the_cipher(letters, symbols):
    cipher = " ".join(with_homophones(JOINED[:letters], range(100, 100 + symbols)))
    result = lehr.crack(cipher, seconds=1e-9, seed=0)
    assert (result.verdict, result.readable, result.stop) == ("out of time", False, "time")


def test_a_reading_that_there_was_no_time_to_find_again_is_not_called_solved():
    assert lehr.crack(" ".join(with_homophones(JOINED, range(10, 45))), seconds=1e-9, seed=0).verdict == "doubtful"


def test_a_phrase_said_again_is_not_new_evidence():
    text = "A rose is a rose is a rose is a rose. - Gertrude Stein"
    result = lehr.crack(substituted(text), seed=0)
    assert result.verdict != "solved" or result.plaintext == text


def test_the_beam_search_alone_spells_a_puzzle_with_a_name_in_it():
    text = "carry the big lantern down to the water when the others are asleep, zbigniew"
    hypothesis = likeliest(substituted(text))
    found = beam_keys(hypothesis, np.random.default_rng(0))
    assert best_reading(substituted(text), hypothesis, found)[14:66] == text[14:66]


def test_a_pattern_move_mends_a_whole_word_at_once():
    text = "the keeper of the harbour light has lost his boat and his quickly mended nets"
    hypothesis = likeliest(text)
    key = hypothesis.random_key(0, np.random.default_rng(0))
    wrong = [name.translate(str.maketrans("qcy", "zvw")) for name in hypothesis.layout.names]
    hypothesis.assign(key, 0, dict(enumerate(map(LETTERS.index, wrong))))
    assert best_reading(text, hypothesis, pattern_moves(hypothesis, hypothesis.sample.score(key, 0))) == text


def test_a_short_hard_homophonic_cipher_with_slips():
    generator = np.random.default_rng(0)
    text = "".join(generator.choice(list(JOINED)) if generator.random() < 0.03 else each for each in JOINED[:340])
    result = lehr.crack(" ".join(with_homophones(text, range(10, 73))), seed=0)
    assert share_right(result, text) > 0.95
