"""A classroom comparison of selection schemes: choosing among 16 features for a nearest-mean classifier.

Four features tell the classes apart, four are noisy copies of those, and eight are noise. The reference figures are
from 20 runs of a textbook genetic algorithm for each scheme, so they carry most of the sampling error.
"""

import functools

import numpy as np
import pytest
from scipy import stats

import lehr

RUNS, REFERENCE_RUNS = 400, 20
TEXTBOOK = {"population": 30, "crossover": "one-point", "crossover_rate": 0.8, "mutation_rate": 1 / 16, "elite": 1}


def two_classes(each, generator):
    sides = np.repeat([-1, 1], each)[:, None]
    telling = generator.normal(size=(2 * each, 4)) + 0.6 * sides
    echoes = telling + generator.normal(size=telling.shape)
    return np.c_[telling, echoes, generator.normal(size=(2 * each, 8))], sides


@functools.cache
def problem():
    generator = np.random.default_rng(8)
    (training, _), (validation, sides) = two_classes(50, generator), two_classes(100, generator)
    left, right = training.reshape(2, 50, 16).mean(axis=1)
    leanings = (validation - left) ** 2 - (validation - right) ** 2

    def fitness(masks):
        return ((leanings @ masks.T > 0) == (sides > 0)).mean(axis=0) - 0.005 * masks.sum(axis=1)

    return lehr.Problem(fitness, lehr.Bits(16), maximize=True, batch=True)


def test_the_optimum_is_the_references():
    result = lehr.solve(problem(), method="exact")
    assert (result.value, result.solution.nonzero()[0].tolist()) == (pytest.approx(0.87), [0, 1, 2, 3, 5, 13])


@pytest.mark.parametrize(
    ("method", "steps", "hits", "mean"),
    [
        (lehr.Genetic(selection="rank", **TEXTBOOK), 40, 18, 0.8688),
        (lehr.Genetic(selection="proportional", **TEXTBOOK), 40, 6, 0.8595),
        (lehr.Genetic(selection="boltzmann", temperature=0.02, **TEXTBOOK), 40, 18, 0.8688),
        (lehr.Genetic(selection="boltzmann", temperature=0.01, **TEXTBOOK), 40, 16, 0.8665),
        ("random", 1229, 0, 0.85),
    ],
    ids=["rank", "proportional", "warm", "cold", "random"],
)
def test_each_scheme_does_as_well_as_the_reference(method, steps, hits, mean):
    values = lehr.solve(problem(), method=method, steps=steps, runs=RUNS, seed=0).values
    ours = np.isclose(values, 0.87).sum()
    assert stats.fisher_exact([[ours, RUNS - ours], [hits, REFERENCE_RUNS - hits]]).pvalue > 0.01
    assert values.mean() == pytest.approx(mean, abs=2.6 * values.std() * (1 / RUNS + 1 / REFERENCE_RUNS) ** 0.5)


def test_the_schema_of_the_telling_features_takes_over():
    method = lehr.Genetic(selection="rank", schema="1111" + "*" * 12, **TEXTBOOK)
    shares = [lehr.solve(problem(), method=method, steps=20, seed=seed).generations["share"] for seed in range(40)]
    first, *_, last = np.mean(shares, axis=0)
    assert first == pytest.approx(1 / 16, abs=0.02)
    # Mutation alone spoils a quarter of the schema's copies in every generation.
    assert 0.5 < last < 0.83
