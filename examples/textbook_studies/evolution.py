"""A genetic algorithm chooses among 16 features for a nearest-mean classifier."""

import numpy as np

import lehr

from .figures import exact, in_kind, sampled

RUNS, SINGLE_RUNS = 100, 30
CLASSIC = {"population": 30, "elite": 1, "crossover": "one-point", "crossover_rate": 0.8, "mutation_rate": 1 / 16}


def rows_of_two_classes(each, generator):
    """Indexed by class, row and feature."""
    informative = generator.normal(size=(2, each, 4)) + np.array([-0.6, 0.6])[:, None, None]
    return np.dstack(
        [informative, informative + generator.normal(size=informative.shape), generator.normal(size=(2, each, 8))]
    )


def feature_problem():
    """The problem on the validation rows, and a function that gives a subset's accuracy on the test rows."""
    generator = np.random.default_rng(8)
    training, validation, test = (rows_of_two_classes(each, generator) for each in (50, 100, 2000))
    means = training.mean(axis=1, keepdims=True)

    def accuracy_on(rows):
        # How much nearer each feature puts a row to its own class's mean than to the other's.
        margins = ((rows - means[::-1]) ** 2 - (rows - means) ** 2).reshape(-1, 16)
        return lambda masks: (np.einsum("...f,rf->...r", masks.astype(float), margins) > 0).mean(axis=-1)

    accuracy = accuracy_on(validation)
    problem = lehr.Problem(
        lambda masks: accuracy(masks) - 0.005 * masks.sum(axis=1), lehr.Bits(16), maximize=True, batch=True
    )
    return problem, accuracy_on(test)


def feature_subsets():
    """Features 0 to 3 tell two classes apart, 4 to 7 are noisy copies of them, and 8 to 15 are noise. A row goes to the
    class whose mean is nearer. A subset's fitness is its accuracy on 200 validation rows, minus 0.005 a feature, and
    every subset is tried. The fittest owes something to luck: on 4,000 test rows, features 0 to 3 do better."""
    problem, test_accuracy = feature_problem()
    result = lehr.solve(problem, method="exact", top=10)
    yield exact("the fittest subset", "0 1 2 3 5 13", result.solution.nonzero())
    # Fitness moves in steps of 0.005, so halfway between two steps is safe from rounding.
    yield exact("subsets less than 0.01 behind, and itself", "2", (result.top_values > result.value - 0.0075).sum())
    for name, mask, fitness, accuracy in [
        ("the fittest", result.solution, "0.870", "0.8822"),
        ("features 0 to 3", np.repeat([1, 0], [4, 12]), "0.850", "0.8850"),
        ("all features", np.ones(16, int), "0.735", "0.8665"),
    ]:
        yield exact(f"{name}: fitness", fitness, problem.evaluate(mask))
        yield exact(f"{name}: test accuracy", accuracy, test_accuracy(mask))


def selection_schemes():
    """Thirty subsets of those 16 features are bred for 40 generations, with one elite, one-point crossover and a
    mutation in each child on average. Parents come from the top half, in proportion to their fitness, or in proportion
    to exp(fitness / T). Random search gets as many evaluations. The optimum is 0.87."""
    problem = feature_problem()[0]
    for name, method, steps, share, mean in [
        ("top half", lehr.Genetic(selection="rank", **CLASSIC), 40, "0.90", "0.8688"),
        ("proportional", lehr.Genetic(selection="proportional", **CLASSIC), 40, "0.30", "0.8595"),
        ("T = 0.02", lehr.Genetic(selection="boltzmann", temperature=0.02, **CLASSIC), 40, "0.90", "0.8688"),
        ("T = 0.01", lehr.Genetic(selection="boltzmann", temperature=0.01, **CLASSIC), 40, "0.80", "0.8665"),
        ("random search", "random", 30 * 41 - 1, "0.00", "0.8500"),
    ]:
        values = lehr.solve(problem, method=method, steps=steps, runs=RUNS, seed=0).values
        yield sampled(f"{name}: reaches the optimum", share, np.isclose(values, 0.87), 20)
        yield sampled(f"{name}: mean of the best", mean, values, 20)


def fitness_by_generation():
    """The same breeding from the top half, by generation. The schema 1111************ is every subset that holds the
    four informative features. The notes print one run, and Lehr's figures are the means of 30."""
    problem, method = feature_problem()[0], lehr.Genetic(selection="rank", schema="1111" + "*" * 12, **CLASSIC)
    runs = np.array([lehr.solve(problem, method=method, steps=40, seed=k).generations for k in range(SINGLE_RUNS)])
    best, mean, share = (runs[field].mean(axis=0) for field in ("best", "mean", "share"))
    shown = [0, 5, 10, 20, 40]
    yield in_kind("best at 0, 5, 10, 20, 40", "0.830 0.845 0.855 0.865 0.870", best[shown])
    yield in_kind("mean at 0, 5, 10, 20, 40", "0.751 0.813 0.821 0.838 0.837", mean[shown])
    shown = [0, 2, 4, 6, 8, 10, 20]
    yield in_kind("schema's share at 0, 2, 4, 6, 8, 10, 20", "0.07 0.20 0.13 0.17 0.33 0.53 0.83", share[shown])


STUDIES = [feature_subsets, selection_schemes, fitness_by_generation]
