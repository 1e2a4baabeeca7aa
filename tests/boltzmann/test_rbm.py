"""The RBM's kernels against plain NumPy and enumeration, and its estimator."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

import lehr
from lehr.boltzmann import ais
from lehr.boltzmann.rbm.model import RbmModel, as_bits
from lehr.boltzmann.rbm.task import RbmTask, ReconstructionMixture
from lehr.boltzmann.trainer import FitOptions
from tests.boltzmann.naive import all_states, p_value


def random_rbm(seed, n_visible, n_hidden, scale):
    rng = np.random.default_rng(seed)
    shapes = (n_hidden, n_visible), n_visible, n_hidden, n_visible
    return RbmModel(
        *(rng.normal(0, scale, shape).astype(np.float32) for shape in shapes), np.zeros((0, n_visible), np.int8)
    )


def naive_log_sums(weights, visible_biases, hidden_biases, rows):
    return rows @ visible_biases + np.logaddexp(0, rows @ weights.T.astype(float) + hidden_biases).sum(axis=1)


def every_log_sum(rbm):
    rows = all_states(len(rbm.visible_biases)) > 0
    return rows, naive_log_sums(rbm.weights, rbm.visible_biases, rbm.hidden_biases, rows)


def clusters(count, size=12, noise=0.03, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(1).random((3, size)) < 0.4
    rows = centres[rng.choice(3, count, p=[0.6, 0.3, 0.1])] ^ (rng.random((count, size)) < noise)
    flips = (rows[:, None] != centres).sum(axis=2)
    return rows, logsumexp(flips * np.log(noise) + (size - flips) * np.log1p(-noise), b=[0.6, 0.3, 0.1], axis=1).mean()


@pytest.mark.parametrize("shape", [(9, 5), (7, 70), (10, 1100)])
def test_log_z_is_exact_when_either_layer_is_small_and_annealing_agrees(shape):
    rbm = random_rbm(0, *shape, 3 / np.sqrt(sum(shape)))
    rows, sums = every_log_sum(rbm)
    assert rbm.log_sums(sparse.csr_array(rows), 2) == pytest.approx(sums, abs=2e-4)
    assert rbm.exact_log_z(1, 1) == pytest.approx(logsumexp(sums), abs=1e-6)
    rbm.fantasies = ais.draw(rbm, ais.RUNS, np.random.default_rng(0), 1)
    found = ais.bidirectional_ais(rbm, 1000, 0, 2)
    assert abs(found.value - logsumexp(sums)) < 5 * found.error < 0.2
    assert (found.forward, found.reverse) == pytest.approx((found.value,) * 2, abs=0.2)


def test_draws_and_jumps_keep_to_the_model():
    rbm, generator = random_rbm(1, 5, 70, 0.3), np.random.default_rng(0)
    rows, sums = every_log_sum(rbm)
    assert p_value(ais.draw(rbm, 3000, generator, 1) > 0, rows, softmax(sums)) > 1e-6
    states = generator.choice(rows, 3200, p=softmax(sums))
    lopsided = sparse.csr_array(np.tile(rows[:2], (64, 1)))
    jumped = np.concatenate(
        [ReconstructionMixture(rbm, lopsided, generator).jumps(part) for part in np.split(states, 100)]
    )
    assert (jumped != states).any(axis=1).mean() > 0.3
    assert p_value(jumped, rows, softmax(sums)) > 1e-6 > p_value(jumped, rows, softmax(0.8 * sums))


def test_a_narrow_valley_that_annealing_misses_still_counts():
    rbm, pattern = random_rbm(2, 60, 1, 0.0), np.arange(60) % 2
    rbm.weights[0], rbm.hidden_biases[0] = 40 * (2 * pattern - 1), -40 * 30 + 50
    least = ReconstructionMixture(
        rbm, sparse.csr_array(np.tile(pattern, (64, 1))), np.random.default_rng(0)
    ).least_log_z()
    assert least == pytest.approx(rbm.exact_log_z(1, 1), abs=0.01)


@pytest.mark.parametrize("method", ["persistent", "tempered"])
def test_the_first_step_follows_the_centred_gradient(method):
    """Adam's first step has the sign of the gradient. The sizes span several tiles, and fill none."""
    rbm, rows = random_rbm(3, 75, 130, 0.1), np.random.default_rng(0).random((20, 75)) < 0.3
    task = RbmTask(rbm, sparse.csr_array(rows), method, FitOptions.checked(seed=0, batch_size=20, learning_rate=0.01))
    task.begin(np.ones(20), 0.05, 1, 0, final=True)
    state = task._state
    centres = state.visible.centres[:75].copy(), state.hidden.centres[:130].copy()
    task.advance(0, 1, 100)
    gradient = -0.05 * rbm.weights
    for sign, states in (1, rows), (-1, as_bits(state.chains.visible, 75)[state.cold]):
        means = expit(states @ rbm.weights.T + rbm.hidden_biases)
        gradient += sign * (means - centres[1]).T @ (states - centres[0]) / len(states)
    after, clear = task.model(), np.abs(gradient) > 1e-3
    assert (after.weights - rbm.weights)[clear] == pytest.approx(0.01 * np.sign(gradient[clear]), abs=1e-4)
    assert (np.concatenate(state.up.tiles, axis=1)[:75, :130] == after.weights.T).all()


@pytest.mark.parametrize("method", ["persistent", "tempered"])
def test_far_apart_clusters_get_their_true_shares(method):
    (rows, _), (fresh, true) = clusters(3000), clusters(2000, seed=2)
    model = lehr.RBM(12, method=method, epochs=40, weight_decay=1e-4, random_state=0).fit(rows)
    assert true - 0.12 < model.score(fresh) < true + 0.02
    assert logsumexp(model.score_samples(all_states(12))) == pytest.approx(0, abs=1e-4)
    assert model.sample(3000).mean(axis=0) == pytest.approx(rows.mean(axis=0), abs=0.1)


def test_partial_fit_learns_from_a_stream_and_goes_on_after_loading(tmp_path):
    (rows, _), (fresh, true), model = clusters(40_000), clusters(2000, seed=2), lehr.RBM(12, random_state=0)
    for part in np.split(rows[:20_000], 100):
        model.partial_fit(part)
    model.save(tmp_path / "model")
    model = lehr.RBM.load(tmp_path / "model").partial_fit(sparse.csr_array(rows[20_000:]))
    assert model.score(fresh) > true - 0.4


def test_every_way_of_writing_the_patterns_gives_the_same_model():
    rows = clusters(100, 70)[0]
    halves = sparse.coo_array(rows / 2)
    doubled = sparse.coo_array((np.tile(halves.data, 2), np.tile(halves.coords, 2)), rows.shape)
    forms = rows, rows * 1, rows * 2.0 - 1, np.asfortranarray(rows), sparse.csc_matrix(rows), doubled
    first, *others = (lehr.RBM(5, epochs=2, random_state=0).fit(form) for form in forms)
    assert all((other.components_ == first.components_).all() for other in others)
    assert first.transform(doubled) == pytest.approx(
        expit(rows @ first.components_.T + first.intercept_hidden_), abs=1e-5
    )
    assert (
        lehr.RBM(5, epochs=2, binarize=127, random_state=0).fit(rows * 200 + 9).components_ == first.components_
    ).all()


def test_the_ising_problem_has_the_same_energies():
    model = lehr.RBM(3, epochs=5).fit(clusters(50, 4)[0])
    problem, states = model.to_ising(), all_states(7)
    sums = logsumexp(-np.array([problem.evaluate(state) for state in states]).reshape(16, 8), axis=1)
    assert sums - model.log_partition().value == pytest.approx(model.score_samples(all_states(4)), abs=1e-5)


def test_both_estimates_are_on_offer():
    rows = clusters(300, 40)[0]
    model = lehr.RBM(40, epochs=10, random_state=0).fit(rows)
    log_z = model.log_partition(steps=300)
    gaps = model.score_samples(rows, "forward") - model.score_samples(rows, "reverse")
    assert gaps == pytest.approx(log_z.reverse - log_z.forward)
    assert 0 < log_z.error < 0.5


def test_estimates_that_do_not_meet_are_warned_of():
    with pytest.warns(lehr.ConvergenceWarning, match="mixes slowly"):
        ais.LogZ.between(np.arange(64.0), 100 + np.arange(64.0), 0).warn_if_imprecise()


@pytest.mark.parametrize("options", [{"epochs": 300}, {"epochs": 900, "validation": 0.2}])
def test_a_small_table_is_learned_and_not_left_at_zero_weights(options):
    """Four causes, each copied three times. The truth scores -6.3, and independent bits -8.3."""
    generator = np.random.default_rng(0)
    rows = generator.integers(2, size=(1060, 4)).repeat(3, axis=1) ^ (generator.random((1060, 12)) < 0.1)
    assert lehr.RBM(8, random_state=0, **options).fit(rows[:60]).score(rows[60:]) > -7.5


def test_a_small_sample_with_few_distinct_rows_is_not_learned_by_heart():
    """Two causes, each copied three times. The truth scores -3.1, and independent bits -4.2."""
    generator = np.random.default_rng(0)
    rows = generator.integers(2, size=(1030, 2)).repeat(3, axis=1) ^ (generator.random((1030, 6)) < 0.1)
    assert len(np.unique(rows[:30], axis=0)) < 20
    assert lehr.BoltzmannMachine(random_state=0).fit(rows[:30]).score(rows[30:]) > -4.2
