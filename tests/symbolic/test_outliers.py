"""Bad cells, held-out rows and false constants in symbolic regression."""

import numpy as np
import pytest
import sympy

import lehr
from lehr.symbolic.outliers import held_out_rows, suspect_rows

LAW = sympy.sympify("x0*x1 + 2*x2")


def table(rows=200, noise=0.0):
    generator = np.random.default_rng(rows)
    X = generator.uniform(1, 5, (rows, 3))
    return np.c_[X, X[:, 0] * X[:, 1] + 2 * X[:, 2] + noise * generator.normal(size=rows)]


def fitted(X, y, steps=40, **how):
    return lehr.SymbolicRegressor(steps=steps, random_state=0).fit(X, y, **how)


def follows_the_law(model):
    clean = table(1000)
    return model.formula_.size <= 9 and model.score(clean[:, :3], clean[:, 3]) > 0.9999


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("column", "factor", "shift"), [(3, 0, -999), (3, 10, 0), (3, 0.1, 0), (1, 0, -999), (1, 10, 0), (0, 0.1, 0)]
)
def test_one_bad_cell_is_named_and_does_not_bend_the_law(column, factor, shift, noise):
    cells = table(noise=noise)
    cells[17, column] = cells[17, column] * factor + shift
    model = fitted(cells[:, :3], cells[:, 3])
    assert model.outliers_.tolist() == [17]
    assert follows_the_law(model) and 17 not in model.held_out_
    assert noise or (model.stop_, model.to_sympy()) == ("target", LAW)


@pytest.mark.parametrize("rows", [20, 200, 20_000])
def test_several_bad_cells_in_a_table_of_any_size(rows):
    cells = table(rows)
    cells[[2, 5, 11], [3, 0, 3]] *= [10, 100, -1]
    model = fitted(cells[:, :3], cells[:, 3], steps=200)
    assert (model.outliers_.tolist(), model.to_sympy()) == ([2, 5, 11], LAW)


def test_a_sentinel_may_fill_many_rows_and_does_not_bar_a_logarithm():
    X = table()[:, :2]
    y = X[:, 0] * np.log(X[:, 1])
    X[::5, 1] = -9999
    model = fitted(X, y)
    assert (model.outliers_.tolist(), model.to_sympy()) == (list(range(0, 200, 5)), sympy.sympify("x0*log(x1)"))


def test_a_checkpoint_keeps_the_rows(tmp_path):
    cells = table(noise=0.05)
    cells[17, 3] /= 10
    first, second = (fitted(cells[:, :3], cells[:, 3], checkpoint=tmp_path / "fit") for _ in range(2))
    assert second.outliers_.tolist() == [17] and second.held_out_.tolist() == first.held_out_.tolist()
    assert second.formula_.score == first.formula_.score != second.formula_.training_score


@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
def test_real_extremes_are_kept(noise):
    generator = np.random.default_rng(0)
    X = generator.lognormal(0, 1.5, (300, 2))
    X[0] = 3000, 0.5
    assert not len(fitted(X, X[:, 0] / X[:, 1] * generator.lognormal(0, noise, 300)).outliers_)


def test_a_long_tail_is_seldom_suspected():
    """At the 1% or so of tables that is measured, more than 15 of 300 has a probability below 1e-6."""
    generator = np.random.default_rng(0)
    tables = [draw(size=(2, 300)) for draw in (generator.lognormal, generator.standard_cauchy) for _ in range(150)]
    assert sum(suspect_rows(each[:1], each[1]).any() for each in tables) <= 15


def test_a_rare_category_is_no_outlier():
    cells = table()
    rare = 1.0 * (np.arange(200) < 4)
    model = fitted(np.c_[cells[:, :3], rare], cells[:, 3] + 500 * rare, steps=100)
    assert (len(model.outliers_), model.stop_) == (0, "target")


def test_a_rare_pair_of_categories_is_no_outlier():
    cells, row = table(), np.arange(200)
    first, second = 1.0 * (row % 5 == 0), 1.0 * (row % 6 == 0)
    model = fitted(np.c_[cells[:, :3], first, second], cells[:, 3] + 100 * first * second, steps=100)
    assert (len(model.outliers_), model.stop_) == (0, "target")


@pytest.mark.parametrize(("factor", "noise"), [(10, 0.05), (0, 0)])
def test_a_tenth_of_the_rows_may_be_bad(factor, noise):
    cells = table(noise=noise)
    cells[:20, 3] *= factor
    model = fitted(cells[:, :3], cells[:, 3])
    assert model.outliers_.tolist() == list(range(20)) and follows_the_law(model)


def test_a_tenth_of_the_rows_that_an_input_marks_are_kept():
    cells = table()
    assert not len(fitted(cells[:, :3], cells[:, 3] + 100 * (abs(cells[:, 0] - 3) < 0.2)).outliers_)


def test_the_score_of_a_formula_fitted_to_noise_is_not_the_training_score():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(90, 30))
    model = fitted(X, y := X[:, 0] + generator.normal(size=90))
    assert len(model.held_out_) >= 13 and model.formula_.size <= 9
    assert model.formula_.training_score == pytest.approx(model.score(X, y))
    rules = lehr.SymbolicClassifier(steps=40, random_state=0).fit(X, y > X[:, 0])
    assert max(each.score for each in rules.fronts_[1]) < 0.95


def test_the_search_never_sees_the_held_out_rows(monkeypatch):
    monkeypatch.setattr("lehr.symbolic.fitting.held_out_rows", lambda *_, **__: np.arange(40))
    cells = table()
    cells[:40, 3] += np.random.default_rng(0).normal(size=40)
    model = fitted(cells[:, :3], cells[:, 3])
    errors = (cells[:, 3] - table()[:, 3])[kept := model.held_out_]
    expected = 1 - np.mean(errors**2) / np.mean((cells[kept, 3] - cells[40:, 3].mean()) ** 2)
    assert model.formula_.score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("rows", "count"), [(60, 10), (150, 20), (1000, 100)])
def test_a_tenth_is_held_out_and_more_of_a_small_table(rows, count):
    cells = table(rows).T
    held_out = held_out_rows(cells[:3], cells[3], np.random.default_rng(0), classify=False)
    assert count - 2 <= len(held_out) <= count


def test_small_tables_and_truth_tables_hold_nothing_out():
    cells = table(6)
    model = fitted(cells[:, :2], cells[:, 0] * cells[:, 1])
    assert (model.to_sympy(), len(model.held_out_), model.formula_.score) == (sympy.sympify("x0*x1"), 0, 1)
    bits = np.arange(64) >> np.arange(6)[:, None] & 1
    assert not len(held_out_rows(bits, bits[0], np.random.default_rng(0), classify=True))


def test_a_classifier_sets_bad_inputs_aside_and_is_scored_on_held_out_rows():
    X = table()[:, :2]
    classes = np.digitize(X[:, 0] / X[:, 1], [0.7, 1.4])
    X[[3, 9], [0, 1]] = -999, 310
    model = lehr.SymbolicClassifier(steps=24, random_state=0).fit(X, classes)
    assert model.outliers_.tolist() == [3, 9] and set(classes[model.held_out_]) == {0, 1, 2}
    for formula in model.formulas_:
        right = formula.score * len(model.held_out_)
        assert right == pytest.approx(round(right)) and formula.score > 0.85


@pytest.mark.parametrize(("digits", "noise"), [(17, 0), (6, 0), (17, 0.01)])
@pytest.mark.parametrize("seed", range(3))
def test_gravity_in_si_units_has_no_false_constant(digits, noise, seed):
    generator = np.random.default_rng(seed)
    X = 10 ** generator.uniform([23, 21, 8], [25, 23, 9], (200, 3))
    force = 6.674e-11 * X[:, 0] * X[:, 1] / X[:, 2] ** 2 * (1 + noise * generator.normal(size=200))
    found = fitted(X, [float(f"{value:.{digits}g}") for value in force]).to_sympy()
    assert float(found / sympy.sympify("x0*x1/x2**2")) == pytest.approx(6.674e-11, rel=1e-6 + noise / 2, abs=0)
