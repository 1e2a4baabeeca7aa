import itertools
import math

import dimod
import numpy as np
import pytest

import lehr
from lehr.numerics.acceptance import variates
from lehr.polynomial.encoding import PolynomialEncoding
from lehr.polynomial.focused import FocusedTask, as_clauses
from lehr.polynomial.lanes import TermLayout
from tests.polynomial.problems import max_sat, random_clauses, random_terms, scaled


def naive(terms, state):
    return sum(value * math.prod(state[i] for i in key) for key, value in terms.items())


@pytest.mark.parametrize("degrees", [[0, 1, 2], [0, 1, 2, 3, 5]])
@pytest.mark.parametrize(("spins", "maximize"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("method", ["anneal", "exact"])
def test_the_best_states_are_those_of_an_enumeration(degrees, spins, maximize, method):
    terms = random_terms(9, 40, degrees, 1)
    problem = lehr.Polynomial(terms, 7, maximize, spins=spins, labels=range(9))
    low = -1 if spins else 0
    states = [state for state in itertools.product([low, 1], repeat=9) if (state[2], state[5]) == (low, 1)]
    values = [naive(terms, state) + 7 for state in states]
    assert [problem.evaluate(state) for state in states] == values
    result = lehr.solve(problem, method=method, clamp={2: low, 5: 1}, top=128, seed=0)
    assert result.top_values.tolist() == sorted(values, reverse=maximize)
    assert isinstance(result.value, int)


@pytest.mark.parametrize("spins", [False, True])
def test_enumeration_spans_its_blocks_and_annealing_agrees_on_fractions(spins):
    terms = {key: value * math.sqrt(2 + sum(key)) for key, value in random_terms(15, 60, [1, 3, 4], 2).items()}
    problem = lehr.Polynomial(terms, spins=spins, labels=range(15))
    columns = np.array(list(itertools.product(problem.domain, repeat=15))).T
    best = np.sort(naive(terms, columns))[:20]
    assert lehr.solve(problem, method="exact", top=20).top_values == pytest.approx(best)
    assert lehr.solve(problem, method="anneal", seed=0).value == pytest.approx(best[0])


@pytest.mark.parametrize("spins", [False, True])
@pytest.mark.parametrize("largest", [3, 2**50])
def test_sweeps_keep_true_energies_and_descents_end_in_minima(spins, largest):
    problem = lehr.Polynomial(random_terms(40, 90, [1, 2, 3, 9], 3, largest), spins=spins)
    encoding = PolynomialEncoding(problem, None, keep_idle=False)
    model, replicas = encoding.model, TermLayout(encoding.model).replicas(8, np.random.default_rng(0))
    replicas.restart()
    replicas.sweep(np.array([float(largest)]), variates("metropolis"), 0, 5, 5)
    states = replicas.states(range(8), best=False)
    assert list(map(encoding.value, replicas.energies)) == [problem.evaluate(encoding.solution(up)) for up in states]
    flipped = [model.energy(state) for state in states[0] ^ np.eye(model.size, dtype=bool)]
    assert (model.energy(states[0]) + model.flip_costs(states[0])).tolist() == flipped
    replicas.descend()
    assert replicas.flip_costs(8).min() >= 0


@pytest.mark.parametrize(("hard", "uses_probsat"), list(itertools.product([0, 150], [False, True])))
def test_a_focused_search_keeps_true_scores_however_it_is_cut(hard, uses_probsat):
    problem = max_sat(50, random_clauses(50, 500, 3, 4), np.arange(500) % 7, hard)
    model = PolynomialEncoding(problem, None, keep_idle=False).model
    clauses = as_clauses(model)
    whole, cut = (FocusedTask(clauses, 1e-4, np.random.default_rng(0), uses_probsat, 3) for _ in range(2))
    whole.advance(0, 90, 90)
    for step in range(90):
        cut.advance(step, step + 1, 90)
    assert all(map(np.array_equal, whole.state, cut.state))
    assert whole.best_energies[0] == model.energy(whole.states([0])[0])
    if not whole.uses_probsat:
        loaded = type(model)(model.products, whole.state.penalties, model.hard)
        assert np.array_equal(whole.state.scores.sum(axis=0), -loaded.flip_costs(whole.state.up > 0))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("method", ["auto", "anneal"])
def test_a_search_ends_when_every_clause_holds(threads, method):
    problem = max_sat(300, random_clauses(300, 600, 3, 5))
    result = lehr.solve(problem, method=method, seconds=1000, threads=threads, seed=0)
    assert (result.value, result.stop) == (0, "done")


def test_stopping_at_the_bound_does_not_depend_on_the_threads():
    problem = max_sat(1000, random_clauses(1000, 3700, 3, 6))
    one, many = (lehr.solve(problem, threads=threads, seed=0) for threads in (1, 3))
    assert (one.value, one.evaluations, one.solution.tolist()) == (0, many.evaluations, many.solution.tolist())


@pytest.mark.parametrize("method", ["auto", "anneal"])
@pytest.mark.parametrize("weight", [1, 2**62])
def test_no_soft_weights_outbid_a_hard_clause(method, weight):
    hard = [[i, i + 1] for i in range(1, 40, 2)]
    problem = max_sat(40, hard + [[-i] for i in range(1, 41)] * 3, [1] * 20 + [weight] * 119 + [weight + 1], hard=20)
    result = lehr.solve(problem, method=method, steps=300, seed=0, target=0)
    assert (result.feasible, result.violated, result.stop) == (True, {}, "done")
    assert 60 * weight <= result.value <= 60 * weight + 1


@pytest.mark.parametrize("method", ["auto", "anneal"])
@pytest.mark.parametrize(("hard", "clamp"), [([[1], [-1]], None), ([[1], []], None), ([[2], [1]], {1: 0})])
def test_a_false_hard_clause_is_named_and_meets_no_target(method, hard, clamp):
    problem = max_sat(30, hard + random_clauses(30, 90, 3, 7), hard=2)
    result = lehr.solve(problem, method=method, clamp=clamp, target=1000, top=3, steps=20)
    assert (result.feasible, result.stop, len(result.top_values)) == (False, "done", 0)
    assert list(result.violated) in (["clause 1"], ["clause 2"])
    assert "clause" in repr(result)


def test_a_long_clause_is_one_term():
    problem = max_sat(3000, [list(range(1, 3001))] + [[-i] for i in range(1, 3001)], range(3001, 0, -1), hard=1)
    result = lehr.solve(problem, steps=100, seed=0)
    assert (result.value, result.solution[-1]) == (1, 1)


def test_degree_two_is_solved_as_the_equal_qubo():
    terms = random_terms(100, 400, [2], 8)
    ours, qubo = (lehr.solve(form(terms), seed=0, steps=50) for form in (lehr.Polynomial, lehr.Qubo))
    assert (ours.value, ours.evaluations) == (qubo.value, qubo.evaluations)


def test_fractions_of_a_large_problem_lose_nothing():
    terms = {(i, i + 1, i + 2): math.sin(i + 1) for i in range(0, 300, 3)}
    result = lehr.solve(lehr.Polynomial(scaled(terms, 1e-30), spins=True), seed=0)
    assert result.value * 1e30 == pytest.approx(-sum(map(abs, terms.values())))


def test_dimods_polynomial_keeps_its_names_and_vartype():
    polynomial = dimod.BinaryPolynomial({"cab": 2, "bcd": -1, "a": 1, "": 4}, "SPIN")
    result = lehr.solve(lehr.Polynomial(polynomial))
    assert result.value == polynomial.energy(result.as_dict()) == 0
    with pytest.raises(lehr.InputError, match="vartype is SPIN"):
        lehr.Polynomial(polynomial, spins=False)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ([1, 2], {}, "terms must map tuples"),
        ({"ab": 1}, {}, r"a linear term is \('ab',\)"),
        ({(1, 2): math.nan}, {}, r"terms\[\(1, 2\)\] is nan"),
        ({(1,): "1"}, {}, "real numbers"),
        ({(1,): 1e300, (2,): 1e300}, {}, "scale the problem down"),
        ({(1,): 1}, {"labels": [2]}, "names 1"),
        ({(1,): 1}, {"spins": "yes"}, "spins must be True or False"),
        ({(1,): 1}, {"offset": math.inf}, "offset"),
    ],
)
def test_bad_input_is_named(terms, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.Polynomial(terms, **options)


def test_enumeration_refuses_a_large_problem():
    with pytest.raises(lehr.InputError, match="at most 30 free variables, not 31"):
        lehr.solve(lehr.Polynomial({tuple(range(31)): 1}), method="exact")
