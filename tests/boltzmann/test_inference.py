"""Exact sums and annealed estimates, against enumeration."""

import numpy as np
import pytest
from scipy.special import softmax

from lehr.boltzmann import ais, inference
from lehr.boltzmann.exact import marginalise, roles_in
from lehr.boltzmann.inference import Inference
from tests.boltzmann.naive import all_states, given, log_weights, p_value, partial_rows, random_network

SHAPES = {
    "visible": (7, 0, "full", ()),
    "full": (5, 4, "full", ()),
    "restricted": (9, 2, "restricted", ()),
    "semi-restricted": (3, 9, "semi-restricted", ()),
    "groups": (8, 3, "semi-restricted", [[0, 4, 2], [5, 6], [7]]),
    "hidden group": (4, 5, "full", [[0, 1, 2], [5, 6, 7]]),
}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@every_shape
@pytest.mark.parametrize("scale", [0.6, 300])
def test_exact_sums_means_and_covariances(shape, scale):
    network = random_network(0, *shape, scale=scale)
    wiring = network.wiring
    rows = wiring.with_hidden(
        np.r_[partial_rows(network, 1, 12), partial_rows(network, 2, 1, 1), partial_rows(network, 3, 1, 0)]
    )
    shares = np.linspace(-1, 2, len(rows))
    sums, means, covariances = marginalise(
        network.weights, network.biases, wiring.groups, rows, roles_in(wiring, rows)[0], shares=shares
    )
    true_sums, true_means, moments = map(np.array, zip(*(given(network, row) for row in rows), strict=True))
    assert sums == pytest.approx(true_sums, rel=1e-11)
    assert means == pytest.approx(true_means, abs=1e-9)
    found = covariances + (means.T * shares) @ means
    assert found[wiring.links] == pytest.approx(np.tensordot(shares, moments, 1)[wiring.links], abs=1e-8)


@every_shape
def test_the_partition_function_in_one_job_in_many_and_by_annealing(shape, monkeypatch):
    network = random_network(4, *shape)
    true, model = given(network, np.zeros(0))[0], Inference(network, 0)
    assert model.exact_log_z(1, 1) == pytest.approx(true, abs=1e-10)
    monkeypatch.setattr(inference, "_JOB_SECONDS", 1e-9)
    assert model.exact_log_z(1, 2) == pytest.approx(true, abs=1e-10)
    network.fantasies = ais.draw(model, ais.RUNS, np.random.default_rng(0), 1)
    found = ais.bidirectional_ais(model, 2000, 0, 1)
    # The log weights' standard deviation is under 0.15 here, and there are 64 of them.
    assert found == pytest.approx((true, 0, true, true), abs=0.08)
    assert abs(found.value - true) < 5 * found.error
    assert ais.bidirectional_ais(model, 2000, 0, 2) == found


@every_shape
def test_rows_with_too_many_states_are_estimated(shape, monkeypatch):
    network = random_network(5, *shape, scale=0.4)
    rows = partial_rows(network, 6, 150)
    exact = Inference(network, 0).marginalise(rows, 1)
    assert exact[0][:3] == pytest.approx([given(network, row)[0] for row in rows[:3]])
    monkeypatch.setattr(inference, "_PATIENCE", 0)
    for found, true in zip(Inference(network, 0).marginalise(rows, 2), exact, strict=True):
        assert 0 < np.std(found - true) < 0.05
        assert abs(np.mean(found - true)) < 0.015


@pytest.mark.parametrize("shape", [(3, 2, "full", ()), (5, 1, "full", [[0, 1, 3]])])
def test_draws_follow_the_network_and_not_a_warmer_one(shape):
    """Resampling makes draws a little dependent, so the test is at 1e-6."""
    network = random_network(7, *shape)
    states = all_states(network.wiring.size, shape[3])
    logs, model = log_weights(network.weights, network.biases, states), Inference(network, 0)
    draws = ais.draw(model, 4000, np.random.default_rng(0), 1)
    assert p_value(draws, states, softmax(logs)) > 1e-6 > p_value(draws, states, softmax(0.8 * logs))


def test_draws_given_some_units_keep_them_and_follow_the_rest():
    network = random_network(8, 6, 2, "full", [[0, 1, 2]])
    row = np.array([0, -1, 0, 1, 0, 0], np.int8)
    draws = Inference(network, 0).draw_given(np.tile(row, (800, 1)), np.random.default_rng(0), 1)
    assert draws.mean(axis=0) == pytest.approx(given(network, row)[1][:6], abs=4.5 / np.sqrt(800))
    assert (draws[:, row != 0] == row[row != 0]).all()


@every_shape
def test_the_ising_problem_has_the_same_distribution(shape):
    network = random_network(9, *shape)
    every, legal = all_states(network.wiring.size), all_states(network.wiring.size, shape[3])
    problem = network.to_ising()
    energies = np.array([problem.evaluate(state) for state in legal[:50]])
    assert -energies == pytest.approx(log_weights(network.weights, network.biases, legal[:50]), abs=1e-9)
    total = np.logaddexp.reduce([-problem.evaluate(state) for state in every])
    assert total == pytest.approx(given(network, np.zeros(0))[0], abs=1e-8)
