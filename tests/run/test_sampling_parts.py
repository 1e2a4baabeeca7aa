"""The family-neutral parts of sampling. Statistical checks raise a false alarm once in a million."""

import numpy as np
import pytest
from scipy import signal, stats

from lehr.jit.decorators import kernel
from lehr.jit.vector_math import decay, log_ratio
from lehr.jit.vectors import load, store
from lehr.numerics.diagnostics import diagnose
from lehr.numerics.random import stream
from lehr.numerics.tempering import distances, exchange, new_ladder, spaced
from lehr.numerics.variates import fill_levels, fill_logistic, fill_uniform, find_cuts, new_words

ALARM = 1e-6


@kernel
def fill(words, logistic, uniform):
    fill_logistic(words, logistic, len(logistic))
    fill_uniform(words, uniform, len(uniform))


@kernel
def apply_functions(exponents, above, below):
    for place in range(0, len(exponents), 16):
        store(exponents, place, decay(load(exponents, place, 16)))
        store(above, place, log_ratio(load(above, place, 16), load(below, place, 16)))


@kernel
def swap(ladder, energies, uniforms):
    for step in range(len(energies)):
        exchange(ladder, energies[step], uniforms[step])


def test_vector_functions_agree_with_numpy():
    exponents = -np.r_[0, np.geomspace(1e-9, 590, 4094), 1e30]
    above, below = np.exp(stream(0).uniform(-22, 22, (2, 4096))).astype(np.float32)
    expected = np.exp(exponents), np.log(above.astype(float) / below)
    apply_functions(exponents, above, below)
    assert exponents == pytest.approx(expected[0], rel=2e-13, abs=0)
    assert above == pytest.approx(expected[1], rel=3e-7, abs=2e-7)


def test_the_generator_is_xoshiro256_plus_plus():
    words, uniform = np.repeat(np.array([1, 2, 3, 4], np.uint64), 8), np.empty(32)
    fill(words, np.empty(0, np.float32), uniform)
    reference = [41943041, 58720359, 3588806011781223, 3591011842654386]
    assert (uniform[::8] * 2**53).tolist() == [word >> 11 for word in reference]


def test_variates_have_their_distributions_far_into_the_tails():
    logistic, uniform = np.empty(2**24, np.float32), np.empty(2**16)
    fill(new_words(stream(0)), logistic, uniform)
    edges = np.r_[-np.inf, -12:13, np.inf]
    counts = np.histogram(logistic, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.logistic.cdf(edges)) * 2**24).pvalue > ALARM
    assert stats.chisquare(counts, np.diff(stats.logistic.cdf(edges, scale=1.005)) * 2**24).pvalue < ALARM
    assert stats.kstest(uniform, "uniform").pvalue > ALARM


@kernel
def fill_by_cuts(words, scale, cuts, levels):
    find_cuts(scale, cuts)
    fill_levels(words, scale, cuts, levels, 0, len(levels))


@pytest.mark.parametrize("scale", [0.32, 1.5, 40])
def test_levels_have_the_logistic_distribution_even_within_one_cell(scale):
    """At the smallest scale the outer levels are rarer than one cell, so only the further bits can get them right."""
    levels = np.empty(2**24, np.int8)
    fill_by_cuts(new_words(stream(0)), scale, np.empty(4, np.int16), levels)
    counts, edges = np.bincount(levels + 5), np.r_[-np.inf, -4:5, np.inf]
    for assumed, fits in (scale, True), (1.02 * scale, False):
        expected = np.diff(stats.logistic.cdf(edges, scale=assumed)) * 2**24
        assert (stats.chisquare(counts, expected).pvalue > ALARM) == fits


def test_the_tails_go_on_beyond_31_bits():
    """From this state the first two outputs have no high bits set."""
    logistic = np.empty(16, np.float32)
    fill(np.repeat(np.array([1, 2, 3, 4], np.uint64), 8), logistic, np.empty(0))
    assert logistic.min() == pytest.approx(-63 * np.log(2))


def correlated(coefficient, shape):
    return signal.lfilter([1], [1, -coefficient], stream(0).normal(size=shape), axis=1)


@pytest.mark.parametrize("coefficient", [0, 0.5, 0.9])
def test_the_effective_size_is_that_of_an_autoregression(coefficient):
    found = diagnose(correlated(coefficient, (4, 4000, 50)))
    assert found.ess.mean() == pytest.approx(16_000 * (1 - coefficient) / (1 + coefficient), rel=0.08)
    assert found.r_hat.max() < 1.03


@pytest.mark.filterwarnings("ignore")
def test_diagnostics_agree_with_arviz():
    arviz = pytest.importorskip("arviz")
    series = correlated(0.7, (4, 501, 1)) + np.arange(4)[:, None, None] / 10
    found = diagnose(series)
    assert found.r_hat[0] == pytest.approx(float(arviz.rhat(series[:, :, 0], method="split")))
    assert found.ess[0] == pytest.approx(float(arviz.ess(series[:, :, 0], method="mean")), rel=0.02)


def test_stuck_constant_and_short_chains():
    stuck = diagnose(np.repeat([[[0, 7]], [[1, 7]]], 100, axis=1))
    assert stuck.r_hat.tolist() == [np.inf, 1]
    assert stuck.ess[0] < 3 < stuck.ess[1] == 200
    assert np.isnan(diagnose(np.ones((2, 3, 1))).ess[0])
    assert np.isnan(diagnose(np.ones((2, 0, 1))).mean[0])


def test_replicas_that_are_never_refused_circle_without_turning_back():
    ladder = new_ladder(np.linspace(0, 1, 10))
    swap(ladder, np.zeros((1010, 10)), np.zeros((1010, 5)))
    assert ladder.round_trips in (500, 501)


def test_tuning_makes_the_distances_equal():
    """In d Gaussian dimensions the energy's spread is √(d/2) / beta, so the best ladder is geometric."""
    betas, generator = np.linspace(1, 30, 12), stream(0)
    for _ in range(5):
        ladder = new_ladder(betas)
        for _ in range(1000):
            energies = np.empty((1, 12))
            energies[0, ladder.replicas] = generator.gamma(10, 1 / betas)
            swap(ladder, energies, generator.random((1, 6)))
        betas = spaced(betas, distances([ladder]), 12)
    assert betas == pytest.approx(np.geomspace(1, 30, 12), rel=0.15)
    assert distances([ladder]).sum() == pytest.approx(10**0.5 * np.log(30), rel=0.1)
