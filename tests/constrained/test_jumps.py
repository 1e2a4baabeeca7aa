"""The row-weighting search against recomputation and enumeration."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.jumps.layout import lay_out
from lehr.constrained.jumps.search import JumpWalk


def random_form(seed, *, reals, size=5, height=5):
    """Rows are hard, soft or hard on one side, with products and squares. A hidden state keeps them all."""
    rng = np.random.default_rng(seed)
    lower = rng.integers(-3, 0, size).astype(float)
    upper, pairs = lower + rng.integers(2, 5, size), np.array([[0, 0], [0, 1], [1, 3], [2, 2]])

    def some(shape, share):
        return rng.integers(-4, 5, shape) * (rng.random(shape) < share) * 1.0

    matrix, products, couplings = some((height, size), 0.7), some((height, len(pairs)), 0.3), some((size, size), 0.3)
    hidden = rng.integers(lower, upper + 1)
    sums = matrix @ hidden + products @ hidden[pairs].prod(axis=1)
    return StandardForm(
        lower=lower,
        upper=upper,
        integer=np.arange(size) >= reals,
        linear=some(size, 0.8),
        couplings=sparse.csr_array(couplings + couplings.T),
        matrix=sparse.csr_array(matrix),
        pairs=pairs,
        products=sparse.csr_array(products),
        low=sums - rng.choice([0, 2, np.inf], height),
        high=sums + rng.choice([0, 3, np.inf], height),
        tolerance=np.full(height, 1e-6 * (reals > 0)),
        under=rng.choice([np.inf, np.inf, 2], height),
        over=rng.choice([np.inf, np.inf, 3], height),
        squared=rng.random(height) < 0.5,
    )


def walk_over(form, goal=-np.inf):
    return JumpWalk(form, lay_out(form), form.lower, np.random.default_rng(0), goal)


def whole_optimum(form):
    states = np.array(list(itertools.product(*map(np.arange, form.lower, form.upper + 1))))
    violations, energies = form.scores(states)
    return energies[violations == 0].min()


@pytest.mark.parametrize("reals", [0, 2])
def test_running_totals_equal_recomputed_ones(reals):
    for seed in range(30):
        walk = walk_over(form := random_form(seed, reals=reals))
        for _ in range(5):
            walk.advance(0, 1, 1)
            values, counters = walk.state.variables["value"], walk.state.counters
            violations, energies = form.scores(np.array([values, walk.found()[0]]))
            assert walk.state.rows["sum"] == pytest.approx(form.sums(values), abs=1e-8)
            assert counters["energy"] == pytest.approx(energies[0], abs=1e-5)
            assert counters["broken"] or not violations[0]
            assert walk.best == np.inf or (violations[1], energies[1]) == pytest.approx((0, walk.best), abs=1e-5)
            assert ((form.lower <= values) & (values <= form.upper)).all()
            assert not (values % 1)[form.integer].any()


def test_small_integer_problems_reach_the_enumerated_optimum():
    for seed in range(60):
        optimum = whole_optimum(form := random_form(seed, reals=0))
        walk = walk_over(form, optimum)
        assert walk.advance(0, 5000, 5000), seed
        assert walk.best == optimum


def test_reals_do_about_as_well_as_whole_values_or_better():
    for seed in range(30):
        goal = whole_optimum(form := random_form(seed, reals=2)) + 0.05
        assert walk_over(form, goal).advance(0, 20_000, 20_000), seed


def test_chunks_do_not_change_a_walk():
    whole, pieces = (walk_over(random_form(0, reals=2, size=40, height=30)) for _ in range(2))
    whole.advance(0, 60, 60)
    for step in range(60):
        pieces.advance(step, step + 1, 60)
    assert whole.state.variables.tobytes() == pieces.state.variables.tobytes()
