"""Gradients against finite differences, and fits against distributions that can be listed."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

import lehr
from lehr.boltzmann import trainer
from lehr.boltzmann.fitting import new_task
from lehr.boltzmann.gradients import ExactPhase, MeanFieldPhase, SampledPhase
from lehr.boltzmann.network import new_wiring
from lehr.boltzmann.trainer import FitOptions
from lehr.boltzmann.training_set import TrainingPatterns
from tests.boltzmann.naive import all_states, given, log_weights, partial_rows, random_network

TRIPLES = all_states(3)
PARITY = np.where(TRIPLES.prod(axis=1) > 0, 0.23, 0.02)
PAIRS, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def divergence(model):
    return PARITY @ (np.log(PARITY) - model.score_samples(TRIPLES))


def parity_model(n_hidden, **options):
    return lehr.BoltzmannMachine(n_hidden, **options).fit(TRIPLES, sample_weight=PARITY)


@pytest.mark.parametrize(
    ("shape", "method", "unknown", "outputs"),
    [
        ((5, 2, "full", ()), "exact", 0.3, None),
        ((6, 4, "semi-restricted", [[0, 1, 2]]), "exact", 0.3, None),
        ((5, 2, "full", [[3, 4]]), "exact", 0, slice(3, 5)),
        ((6, 0, "full", [[1, 3, 4]]), "pseudo-likelihood", 0, None),
    ],
)
def test_gradients_agree_with_finite_differences(shape, method, unknown, outputs):
    network = random_network(0, *shape)
    data = TrainingPatterns(network.wiring, partial_rows(network, 1, 15, unknown), np.linspace(1, 2, 15), outputs)
    task = new_task(data, method, FitOptions.checked(seed=0))[1]
    task.begin(data.weights, 0.1, None, 0, final=True)
    point = np.random.default_rng(2).normal(0, 0.5, network.wiring.links.sum() // 2 + network.wiring.size)
    expected = approx_fprime(point, lambda x: task.evaluate(x)[0], 1e-7)
    assert task.evaluate(point)[2] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("persistent", [True, False])
def test_sampled_correlations_agree_with_exact_ones(persistent):
    network = random_network(3, 6, 3, "semi-restricted", [[0, 1, 2]], scale=0.3)
    rows, at = network.wiring.with_hidden(partial_rows(network, 4, 4, 0.7)).repeat(2000, axis=0), np.arange(8000)
    means = SampledPhase(network, rows, np.random.default_rng(0), persistent=persistent)(network, at, at).means
    exact, links = ExactPhase(network.wiring, rows)(network, at, np.ones(8000)), network.wiring.links
    assert (means.T @ means)[links] == pytest.approx(
        (exact.means.T @ exact.means + exact.covariances)[links], abs=5 * 8000**0.5
    )


def test_mean_fields_are_a_fixed_point_and_keep_their_clamps():
    network = random_network(5, 6, 3, "full", [[0, 1, 2]], scale=0.15)
    rows = network.wiring.with_hidden(partial_rows(network, 6, 40))
    means = MeanFieldPhase(network.wiring, rows, np.random.default_rng(0))(
        network.copy(np.float32), np.arange(40), None
    ).means
    assert means == pytest.approx(network.wiring.independent(network.fields(means), rows)[0], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_parity_needs_hidden_units(seed):
    assert divergence(parity_model(0, random_state=seed)) == pytest.approx(0.4144, abs=5e-5)
    model = parity_model(2, random_state=seed)
    assert divergence(model) < 0.001
    rows = [[-1, -1, np.nan], [-1, 1, np.nan], [1, -1, np.nan], [1, 1, np.nan]]
    assert model.complete_proba(rows)[:, 2] == pytest.approx([0.92, 0.08, 0.08, 0.92], abs=0.003)
    assert model.complete(rows)[:, 2].tolist() == [1, -1, -1, 1]
    assert model.history_["training"][-1] == pytest.approx(PARITY @ np.log(PARITY), abs=0.001)


@pytest.mark.parametrize("method", ["persistent", "annealed"])
def test_sampled_learning_finds_parity_too(method):
    assert divergence(parity_model(4, method=method, random_state=0)) < 0.02


@pytest.mark.parametrize("training", ["joint", "conditional"])
def test_exclusive_or(training):
    assert (
        lehr.BoltzmannClassifier(2, training=training).fit(PAIRS, XOR).predict_proba(PAIRS)[range(4), XOR] > 0.98
    ).all()
    blind = lehr.BoltzmannClassifier(0, training=training).fit(PAIRS, XOR)
    assert blind.predict_proba(PAIRS) == pytest.approx(np.full((4, 2), 0.5), abs=0.001)


@pytest.mark.parametrize(
    ("training", "method"), [("conditional", "mean-field"), ("conditional", "persistent"), ("joint", "mean-field")]
)
def test_exclusive_or_by_other_methods(training, method):
    model = lehr.BoltzmannClassifier(training=training, method=method, batch_size=16, epochs=1000, random_state=0).fit(
        PAIRS, XOR
    )
    assert model.predict(PAIRS).tolist() == XOR


def test_a_missing_input_of_exclusive_or_says_nothing_and_conditional_training_will_not_guess():
    rows = [[0, np.nan], [1, np.nan], [np.nan, np.nan]]
    assert lehr.BoltzmannClassifier().fit(PAIRS, XOR).predict_proba(rows) == pytest.approx(
        np.full((3, 2), 0.5), abs=0.005
    )
    with pytest.raises(lehr.InputError, match="use training='joint'"):
        lehr.BoltzmannClassifier(training="conditional").fit(PAIRS, XOR).predict(rows)


def drawn_from(network, count, seed=0):
    states = all_states(network.wiring.size, network.wiring.groups.listed())
    return np.random.default_rng(seed).choice(
        states, count, p=softmax(log_weights(network.weights, network.biases, states))
    )


@pytest.mark.parametrize(
    ("method", "missing"), [("auto", 0), ("auto", 0.2), ("pseudo-likelihood", 0), ("persistent", 0.2)]
)
def test_an_ising_model_is_recovered(method, missing):
    """The weights' standard errors are about 0.015."""
    network = random_network(7, 6, 0, scale=0.3)
    rows = drawn_from(network, 20_000).astype(float)
    rows[np.random.default_rng(1).random(rows.shape) < missing] = np.nan
    model = lehr.BoltzmannMachine(
        0, method=method, validation=0 if method == "persistent" else None, random_state=0
    ).fit(rows)
    assert model.weights_ == pytest.approx(network.weights, abs=0.07)
    assert model.biases_ == pytest.approx(network.biases, abs=0.07)


@pytest.mark.parametrize("method", ["exact", "persistent", "pseudo-likelihood"])
def test_a_ring_with_shared_weights_and_biases(method):
    ring = [(k, (k + 1) % 7) for k in range(7)]
    links = np.roll(np.eye(7), 1, axis=1)
    network = random_network(0, 7, 0, links)
    network.weights[:], network.biases[:] = 0.4 * network.wiring.links, -0.2
    options = {"connections": links, "shared": [ring, [(k, k) for k in range(7)]], "validation": 0}
    model = lehr.BoltzmannMachine(method=method, **options).fit(drawn_from(network, 5000))
    assert np.unique(model.weights_) == pytest.approx([0, 0.4], abs=0.05)
    assert np.unique(model.biases_) == pytest.approx([-0.2], abs=0.05)


def test_validation_keeps_noise_from_being_learned():
    rows, fresh = np.random.default_rng(0).integers(2, size=(2, 60, 10))
    careful, careless = (lehr.BoltzmannMachine(0, weight_decay=decay, random_state=0).fit(rows) for decay in (None, 0))
    assert careful.score(fresh) > -10 * np.log(2) - 0.3 > careless.score(fresh)
    assert np.isfinite(careful.history_["validation"][:-1]).all()


def test_scores_with_missing_values_are_marginal_likelihoods():
    model = lehr.BoltzmannMachine(2, groups=[[0, 1, 2]], epochs=20).fit(
        partial_rows(truth := random_network(1, 6, 0, "full", [[0, 1, 2]]), 0, 30, 0)
    )
    rows, network = partial_rows(truth, 2, 8), model._inference.network
    expected = [given(network, row)[0] - given(network, np.zeros(0))[0] for row in rows]
    assert model.score_samples(np.where(rows == 0, np.nan, rows)) == pytest.approx(expected)


def test_a_wide_network_checks_up_on_few_rows_if_they_are_slow_to_weigh():
    """Beyond 1,046 units, the estimate of a validation's time used to overflow."""
    whole = np.random.default_rng(0).choice(np.int8([-1, 1]), (50, 1100))
    gapped = whole * (np.arange(1100) % 10 > 0)
    training_sets = (TrainingPatterns(new_wiring(1100, None), rows, np.ones(50), None) for rows in (whole, gapped))
    quick, slow = (new_task(data, "auto", FitOptions.checked(seed=0))[1].validation_rows for data in training_sets)
    assert slow < 50 < quick


def test_setting_up_counts_against_the_time_limit(monkeypatch):
    options = FitOptions.checked(seconds=10)
    monkeypatch.setattr(trainer, "now", lambda: options.began + 4)
    assert options.budget_left().seconds == pytest.approx(6)
