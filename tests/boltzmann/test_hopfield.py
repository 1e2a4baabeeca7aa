import numpy as np
import pytest

from lehr import Hopfield, InputError
from lehr.formats.models import write_model


def random_signs(count, size, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (count, size))


def flipped(signs, share):
    return np.where(np.random.default_rng(1).random(signs.shape) < share, -signs, signs)


def hidden(patterns, share):
    return np.where(np.random.default_rng(2).random(patterns.shape) < share, np.nan, patterns)


def naive_recall(weights, probe):
    """`weights` must add up exactly."""
    unknown, state = np.isnan(probe), np.nan_to_num(probe)
    state[unknown] = np.where(weights @ state > 0, 1, -1)[unknown]
    while True:
        before = state.copy()
        for i in np.flatnonzero(unknown | ~unknown.any()):
            state[i] = np.sign(weights[i] @ state) or state[i]
        if (state == before).all():
            return state


@pytest.mark.parametrize(
    ("rule", "count", "size"), [("hebb", 4, 20), ("hebb", 16, 150), ("projection", 30, 70), ("projection", 69, 70)]
)
def test_recall_is_its_naive_twin_whatever_the_threads(rule, count, size):
    memory = Hopfield(random_signs(count, size), rule=rule)
    probes = random_signs(53, size, 1).astype(float)
    probes[20::2], probes[-1] = hidden(probes[20::2], 0.5), np.nan
    given, expected = probes.copy(), [naive_recall(memory.weights, probe) for probe in probes]
    for threads in 1, 3:
        assert np.array_equal(memory.recall(np.asfortranarray(probes), threads=threads), expected)
    assert np.array_equal(probes, given, equal_nan=True)
    assert memory.recall(probes[:0]).shape == (0, size)


def test_the_weights_are_the_mean_products_or_the_projection():
    signs, off_diagonal = random_signs(7, 40), 1 - np.eye(40)
    assert Hopfield(signs, rule="hebb").weights == pytest.approx(signs.T @ signs / 7 * off_diagonal)
    repeated = Hopfield(np.vstack([signs, signs, -signs]))
    assert repeated.weights == pytest.approx(np.linalg.pinv(signs) @ signs * off_diagonal, abs=2e-4)


@pytest.mark.parametrize("off_share", [0.5, 0.8])
def test_the_default_holds_patterns_that_hebb_loses(off_share):
    signs = np.where(np.random.default_rng(0).random((60, 300)) < off_share, -1, 1)
    for probes in flipped(signs, 0.05), hidden(signs, 0.3):
        assert (Hopfield(signs).recall(probes) == signs).all()
        assert (Hopfield(signs, rule="hebb").recall(probes) == signs).all(axis=1).mean() < 0.5


def test_rounding_leaves_every_pattern_stable_in_a_memory_that_is_nearly_full():
    signs = random_signs(148, 150)
    assert (Hopfield(signs).recall(signs) == signs).all()


def test_patterns_one_bit_apart_both_stay():
    signs = random_signs(1, 30).repeat(2, axis=0)
    signs[1, 4] *= -1
    assert (Hopfield(signs).recall(signs) == signs).all()
    assert Hopfield([1]).recall([[0], [1]]).tolist() == [[0], [1]]


def test_answers_have_the_shape_and_coding_of_the_question():
    signs = random_signs(3, 64).reshape(3, 8, 8)
    memory, noisy = Hopfield(signs), flipped(signs, 0.05)
    for spell in np.copy, lambda s: s > 0, lambda s: (s + 1) // 2, lambda s: s[0], lambda s: s.reshape(3, 64):
        found = memory.recall(spell(noisy).tolist())
        assert (found.dtype, found.tolist()) == (spell(signs).dtype, spell(signs).tolist())
    assert (memory.recall(np.where(signs > 0, 1, None)) == signs).all()
    assert (memory.recall(np.ma.masked_array(np.ones_like(signs), signs < 0)) == signs).all()


def test_the_energy_is_the_ising_problems_and_recall_lowers_it():
    memory, probes = Hopfield(random_signs(5, 40)), random_signs(6, 40, 1)
    assert memory.energy(probes) == pytest.approx([memory.to_ising().evaluate(probe) for probe in probes])
    assert memory.energy(probes[0] > 0) == pytest.approx(-probes[0] @ memory.weights @ probes[0] / 2)
    assert (memory.energy(memory.recall(probes)) < memory.energy(probes)).all()
    assert (memory.plot_weights().axes[0].images[0].get_array() == memory.weights).all()


def test_a_saved_memory_is_the_same_and_a_damaged_one_is_refused(tmp_path):
    memory = Hopfield(random_signs(3, 20) > 0, rule="hebb")
    memory.save(tmp_path / "memory")
    loaded = Hopfield.load(tmp_path / "memory")
    assert (loaded.rule, loaded.patterns.dtype, loaded.weights.tolist()) == ("hebb", bool, memory.weights.tolist())
    write_model("Hopfield", {"patterns": np.full((2, 9), 7), "coding": "bool", "rule": "hebb"}, tmp_path / "memory")
    with pytest.raises(InputError, match="memory: patterns must hold bits"):
        Hopfield.load(tmp_path / "memory")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hopfield([[0, 0.5]]), "grey values"),
        (lambda: Hopfield([[0, np.nan]]), r"\[0, 1\] is missing"),
        (lambda: Hopfield([[0, 1], [1]]), "regular array"),
        (lambda: Hopfield([]), "at least one row"),
        (lambda: Hopfield(1), "at least one row"),
        (lambda: Hopfield(np.ones(2**14 + 1)), "the limit is 16,384"),
        (lambda: Hopfield([0, 1], rule="oja"), "rule must be one of"),
        (lambda: Hopfield(random_signs(40, 10)), "40 patterns are too many for 10 bits"),
        (lambda: Hopfield([0, 1]).recall([0, 1, 1]), r"shape \(2,\)"),
        (lambda: Hopfield([0, 1]).energy([0, np.nan]), "no energy"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
