"""Presolve keeps the optimum, and the promises of the standard form, on random models of every kind."""

import itertools

import numpy as np
import pytest

import lehr
from lehr.base.errors import UnboundedError
from lehr.constrained.presolved import PresolvedModel
from tests.constrained.random_models import KINDS, feasible_solutions, judged, optimum, random_model

SEEDS = range(25)
WHOLE = [kind for kind, features in KINDS.items() if "real" not in features]


def presolve(model, keep_all=False, **clamp):
    return PresolvedModel(model, model.clamped(clamp), keep_all=keep_all)


def every_state(form):
    domains = [range(int(low), int(high) + 1) for low, high in zip(form.lower, form.upper, strict=True)]
    return np.array(list(itertools.product(*domains)), float)


def check_promises(form):
    assert (form.lower < form.upper).all()
    assert (form.binary == (form.integer & (form.upper - form.lower == 1))).all()
    assert not (form.couplings != form.couplings.T).nnz and not form.couplings.diagonal()[form.binary].any()
    assert (form.pairs[:, 0] < form.pairs[:, 1] + ~form.binary[form.pairs[:, 0]]).all()
    assert (np.diff(form.matrix.indptr) + np.diff(form.products.indptr) > 0).all()
    assert (np.isfinite(form.low) | np.isfinite(form.high)).all()
    assert form.matrix.has_canonical_format and form.couplings.has_canonical_format
    for bounds, prices in (form.low, form.under), (form.high, form.over):
        exact = (form.tolerance == 0) & np.isinf(prices)
        assert (bounds[exact] == np.rint(bounds[exact])).all()


def check_whole(model):
    solutions, values = feasible_solutions(model)
    for keep_all in False, True:
        presolved = presolve(model, keep_all)
        check_promises(presolved.form)
        states = every_state(presolved.form)
        violations, energies = presolved.scores(states)
        mended, gained = presolved.scores(presolved.completed(states))
        assert (mended <= violations + 1e-9).all() and (gained <= energies + 1e-9)[violations == 0].all()
        states, energies = states[violations == 0], energies[violations == 0]
        assert bool(len(states)) == bool(len(solutions))
        if not len(solutions):
            continue
        assert not presolved.infeasible and presolved.floor <= energies.min() + 1e-9
        assert presolved.value(energies.min()) == pytest.approx(values[0])
        found = np.array([presolved.solution(state) for state in states[: None if keep_all else 100]])
        feasible, worth = judged(model, found)
        assert feasible.all() and worth == pytest.approx(presolved.value(energies[: len(found)]))
        if keep_all:
            assert sorted(found.tolist()) == sorted(solutions.tolist())
        violations, energies = presolved.scores(np.array([presolved.state(each) for each in solutions[::7]]))
        assert not violations.any() and (presolved.sign * (presolved.value(energies) - values[::7]) < 1e-9).all()


def check_mixed(model):
    best = optimum(model)
    if best is not None and np.isinf(best):
        with pytest.raises(UnboundedError):
            lehr.solve(model, seed=0, threads=1)
        return
    check_promises(presolve(model).form)
    result = lehr.solve(model, seed=0, threads=1, steps=2000, target=best)
    assert result.feasible == (best is not None)
    if best is not None:
        feasible, value = judged(model, result.solution)
        assert feasible and value == pytest.approx(best, abs=1e-4) and not result.infeasible
        presolved = presolve(model)
        violations, energies = presolved.scores(presolved.state(result.solution)[None])
        assert not violations[0] and presolved.value(energies[0]) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("kind", WHOLE)
def test_the_form_of_a_model_of_integers_has_its_optimum_and_on_request_all_its_solutions(kind):
    for seed in SEEDS:
        check_whole(random_model(seed, KINDS[kind]))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in WHOLE])
def test_a_model_with_reals_keeps_the_optimum_that_highs_finds(kind):
    for seed in SEEDS:
        check_mixed(random_model(seed, KINDS[kind]))


@pytest.mark.parametrize("kind", WHOLE)
def test_enumeration_lists_the_best_solutions_and_proves_what_it_says(kind):
    for seed in range(4):
        model = random_model(seed, KINDS[kind])
        values = feasible_solutions(model)[1]
        result = lehr.solve(model, method="exact", top=12, threads=1)
        assert (result.optimal, result.infeasible) == (len(values) > 0, len(values) == 0)
        if len(values):
            assert result.top_values == pytest.approx(values[:12])
