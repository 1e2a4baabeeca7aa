"""Parallel tempering as an optimiser."""

import numpy as np
import pytest

from lehr.binary.encoding import encode
from lehr.binary.tempering import SpinTemperingSearch
from lehr.run.budget import Budget
from lehr.run.calls import Call
from lehr.run.driver import run_search
from lehr.run.families import SolveOptions
from tests import naive
from tests.instances import lattice_matrix, planted, random_problem, spin_glass


def temper(problem, start=None, **limits):
    budget, encoding = Budget(**limits), encode(problem)
    options = SolveOptions(budget, 0, start=None if start is None else encoding.states("start", start))
    return run_search(
        lambda: SpinTemperingSearch(encoding, options),
        budget,
        Call(0, budget.threads),
        method="tempering",
        progress=False,
        callback=None,
    )


@pytest.mark.parametrize("form", ["ising", "max-qubo", "maxcut"])
@pytest.mark.parametrize("kind", ["unit", "float"])
def test_small_problems_are_solved(form, kind):
    problem = random_problem(14, 0, form=form, kind=kind)
    assert temper(problem).value == pytest.approx(naive.optimum(problem))


def test_a_planted_state_is_found():
    problem, lowest = planted(lattice_matrix(8, 3, np.ones), 0)
    assert temper(problem, target=lowest).value == lowest


def test_each_run_is_a_ladder_and_a_start_is_never_lost():
    problem = spin_glass(8, 0)
    good = temper(problem, runs=3, steps=500)
    assert len(good.values) == 3
    assert temper(problem, steps=1).value > good.value >= temper(problem, good.solution, steps=1).values.max()


def test_the_ladder_is_tuned_the_same_however_the_steps_are_cut():
    whole, cut = (SpinTemperingSearch(encode(spin_glass(5, 0)), SolveOptions(Budget(), 0)).tasks[0] for _ in range(2))
    first_betas = whole.chains.ladder.betas
    whole.advance(0, 300, 300)
    for first in range(0, 300, 50):
        cut.advance(first, first + 50, 300)
    assert whole.chains.ladder.betas.tolist() == cut.chains.ladder.betas.tolist() != first_betas.tolist()
    assert (whole.replicas.states([0]) == cut.replicas.states([0])).all()
