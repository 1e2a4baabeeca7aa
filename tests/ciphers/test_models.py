"""The language models and the scoring of keys, against naive twins."""

import functools
import itertools

import numpy as np
import pytest

import lehr
from lehr.ciphers.alphabet import Alphabet
from lehr.ciphers.annealing import new_state, score_moves, walk
from lehr.ciphers.hints import Hints
from lehr.ciphers.hypothesis import KeyHypothesis
from lehr.ciphers.language import BUILT_IN, FOLDER, as_language
from lehr.ciphers.layouts import likely_layouts
from lehr.ciphers.ngrams import UNITS, costs_along
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state
from tests.ciphers.passages import ENGLISH, LETTERS, letters_of, substituted, with_homophones

CYRILLIC = "абвгдежзийклмнопрстуфхцчшщ"


@functools.cache
def made_up_prose(seed, count):
    """Words of a language that exists nowhere else, as frequent as Zipf's law says."""
    generator = np.random.default_rng(0)
    syllables = ["".join(generator.choice(list(CYRILLIC), generator.integers(1, 4))) for _ in range(80)]
    words = ["".join(generator.choice(syllables, generator.integers(1, 4))) for _ in range(800)]
    shares = 1 / np.arange(1, 801)
    return " ".join(np.random.default_rng(seed).choice(words, count, p=shares / shares.sum()))


@pytest.fixture(scope="module")
def own():
    return lehr.Language.train(made_up_prose(1, 20_000), name="Madeup")


def test_normalizing_folds_accents_and_marks_sentences():
    text = "  “Ça va,” said Zoë; it’s Straße 12... Œuvre?"  # noqa: RUF001
    assert Alphabet().normalize(text) == "ca va said zoe its strasse. oeuvre. "
    assert Alphabet(elides=True).normalize("l'homme") == "l homme "


@pytest.mark.parametrize("code", BUILT_IN)
@pytest.mark.parametrize("spaced", [False, True])
def test_every_context_has_a_distribution(code, spaced):
    size = 26 + 2 * spaced
    rows = as_language(code).table(spaced=spaced).reshape(-1, size)
    totals = np.exp(rows[::97] / -UNITS).sum(axis=1)
    assert 0.94 < totals.min() <= totals.max() < 1.06


def test_the_built_in_models_fit_in_ten_megabytes_and_pass_the_checks_on_files():
    files = list(FOLDER.glob("*.npz"))
    assert sum(file.stat().st_size for file in files) < 10**7
    assert {lehr.Language.load(file).name for file in files} == set(BUILT_IN.values())


@pytest.mark.parametrize(
    "cipher",
    [
        substituted(ENGLISH[:90]),
        substituted(letters_of(ENGLISH)[:70]),
        " ".join(with_homophones(letters_of(ENGLISH)[:120], range(40))),
    ],
    ids=["spaced", "joined", "homophonic"],
)
def test_changes_add_up_to_the_cost_from_scratch(cipher):
    english, generator = as_language("en"), np.random.default_rng(0)
    hypothesis = KeyHypothesis(likely_layouts(cipher, english.alphabet)[0], english, Hints.checked(None, None), 0)
    sample, state = hypothesis.sample, new_state(hypothesis.sample.text, hypothesis.blank_key)
    text, key_space = sample.text, sample.key_space(0)

    def from_scratch(key):
        plain, counts = key[text.symbols], text.counts[text.counts > 0]
        homophone_cost = sum(n * np.log(n) for n in np.bincount(plain) if n) - (counts * np.log(counts)).sum()
        return costs_along(text.table, text.size, plain.astype(np.uint8)).sum() + UNITS * homophone_cost

    best = hypothesis.random_key(0, generator)
    for weight in 0.0, 0.7:
        state.key[:] = best
        randomness = new_rng_state(generator), variates("metropolis")
        least = walk(
            text, sample.lexicon, state, key_space, best, *randomness, np.array([40.0, 20.0]), 3000, weight, np.inf
        )
        state.key[:], costs = best, np.empty((key_space.used, 26))
        assert score_moves(text, sample.lexicon, state, key_space, weight, np.inf, costs) == pytest.approx(least)
    assert score_moves(text, sample.lexicon, state, key_space, 0.0, np.inf, costs) == pytest.approx(from_scratch(best))
    for first, second in np.argwhere(costs < np.inf)[::7]:
        key, a = best.copy(), key_space.movable[first]
        if hypothesis.layout.homophonic:
            key[a] = second
        else:
            key[[a, key_space.movable[second]]] = key[[key_space.movable[second], a]]
        assert costs[first, second] == pytest.approx(from_scratch(key))


def test_a_language_of_ones_own_is_learnt_saved_and_used(own, tmp_path):
    own.save(tmp_path / "model.npz")
    text, letters = made_up_prose(2, 60), own.alphabet.letters
    key = dict(zip(np.random.default_rng(0).permutation(list(letters)).tolist(), letters, strict=True))
    for language, joiner in itertools.product([own, tmp_path / "model.npz"], [" ", ""]):
        result = lehr.crack(lehr.encipher(text.replace(" ", joiner), key), language=language, seed=0)
        assert (result.plaintext.replace(" ", ""), result.language) == (text.replace(" ", ""), "Madeup")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ENGLISH, {}, "fewer than 1,000 letters"),
        ("123", {}, "uses 0 letters"),
        (ENGLISH, {"alphabet": "abca"}, "different letters"),
        (ENGLISH, {"alphabet": "ab c"}, "different letters"),
        (None, {}, "must be a string"),
    ],
    ids=range(5),
)
def test_bad_training_is_named(text, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Language.train(text, **options)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("version", lambda version: 2, "version 2, and needs a newer Lehr"),
        ("letters", lambda letters: "abc", "do not fit together"),
        ("joined.gaps", lambda gaps: gaps + 10**6, "do not fit together"),
        ("spaced.short", lambda short: short[1:], "do not fit together"),
        ("words.branches", lambda branches: branches | np.uint64(1), "do not fit together"),
        ("words.costs", lambda costs: costs.astype(float), "do not fit together"),
        ("words.escapes", lambda escapes: np.array([{}]), "pickled"),
    ],
)
def test_a_damaged_model_is_refused(own, tmp_path, name, spoil, message):
    path = tmp_path / "model.npz"
    own.save(path)
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {name: spoil(arrays[name])})
    with pytest.raises(lehr.InputError, match=message):
        lehr.Language.load(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(lehr.InputError, match="not a whole, valid language model"):
        lehr.Language.load(path)


def test_accents_are_dropped_if_there_are_too_many_letters_with_them():
    accented = "".join(vowel + accent for vowel in "aeiou" for accent in "\u0300\u0301\u0302\u0308")
    words = np.random.default_rng(0).choice(list(LETTERS), (400, 5))
    text = " ".join(map("".join, words)) + " " + accented
    assert lehr.Language.train(text).alphabet.letters == LETTERS
