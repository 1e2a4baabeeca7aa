"""What a `Model` means: its arguments, values and reports."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import lehr
from lehr import Constraint, Model, Sos
from lehr.constrained import methods
from lehr.constrained.heuristic import Heuristic


@pytest.mark.parametrize("seed", range(12))
def test_the_arguments_of_milp_give_its_answer(seed):
    rng = np.random.default_rng(seed)
    A, integrality = rng.integers(0, 9, (3, 6)), rng.integers(0, 4, 6)
    c, bounds = rng.integers(-9, 5, 6), Bounds(2 * (integrality > 1), rng.integers(3, 9, 6))
    arguments = {"integrality": integrality, "bounds": bounds, "constraints": LinearConstraint(A, ub=40.5)}
    peer, model = milp(c, **arguments), Model(c, **arguments)
    assert model.evaluate(peer.x) == pytest.approx(peer.fun, abs=1e-4)
    assert lehr.solve(model, seed=0).value == pytest.approx(peer.fun, abs=1e-4)


def test_names_and_matrices_mean_the_same():
    named = Model(
        pd.Series({"a": 1, "b": -2, "c": 0.5}),
        Q={("a", "b"): 3, ("c", "c"): 1},
        integrality={"a": 1},
        bounds={"a": (-2, 2), "c": (None, 4)},
        constraints=[Constraint({"c": 2, "a": 1}, ub=1, Q={("b", "a"): 1}), Constraint({"b": 1}, lb=3, weight=2)],
    )
    Q, product = np.array([[0, 1, 0], [2, 0, 0], [0, 0, 1]]), sparse.coo_array(([1], ([0], [1])), (3, 3))
    rows = [Constraint([1, 0, 2], ub=1, Q=product), Constraint([[0, 1, 0]], 3, weight=[2])]
    plain = Model([1, -2, 0.5], Q=Q, integrality=[1, 0, 0], bounds=([-2, 0, None], [2, None, 4]), constraints=rows)
    for model in named, plain:
        assert (model.low.tolist(), model.high.tolist()) == ([-2, 0, -np.inf], [2, np.inf, 4])
        assert model.evaluate([2, 1, -0.5]) == 2 - 2 - 0.25 + 6 + 0.25 + 4
        assert (model.violations([2, 1, -0.5]), model.penalties([2, 1, -0.5])) == ({0: 2}, {1: 4})


@pytest.mark.parametrize(("maximize", "value"), [(False, 2 + 45 + 1), (True, 2 - 45 - 1)])
def test_penalties_count_against_the_objective(maximize, value):
    rules = {"mild": Constraint([1], ub=1, weight=1), "steep": Constraint([1], lb=5, weight=5, penalty="squared")}
    model = Model([1], integrality=1, bounds=(2, 2), constraints=rules, maximize=maximize)
    result = lehr.solve(model)
    assert (result.value, type(result.value), result.feasible) == (value, int, True)
    assert list(result.penalties.items()) == [("steep", 45), ("mild", 1)]


def test_a_slack_variable_is_reported_as_its_row():
    rules = {"cover": Constraint({"ann": 1, "bob": 1, "short": 1}, lb=3), "cap": Constraint({"ann": 1, "bob": 1}, ub=1)}
    result = lehr.solve(Model({"ann": 2, "bob": 3, "short": 10}, integrality=1, constraints=rules))
    assert (result.as_dict(), result.penalties) == ({"ann": 1, "bob": 0, "short": 2}, {"cover": 20})
    # Goods that are bought to meet a demand are not its slack.
    assert Model([2, 3], constraints=Constraint([1, 1], lb=3)).penalties([3, 0]) == {}


def test_indicators_and_ordered_sets():
    rules = {"if": Constraint([0, 1, 0, 0], ub=1, when=(0, 0)), "one": Sos([1, 3]), "two": Sos([1, 2, 3], 2)}
    model = Model(np.zeros(4), integrality=[1, 0, 0, 0], bounds=(0, [1, 9, 9, 9]), constraints=rules)
    assert model.violations([1, 5, 2, 0]) == {}
    assert model.violations([0, 5, 0, 0]) == {"if": 4}
    assert model.violations([1, 5, 1, 2]) == {"one": 2, "two": 2}


def test_what_a_set_takes_for_zero_cannot_meet_a_row():
    model = Model([0, 0], constraints={"set": Sos([0, 1]), "product": Constraint(Q={(0, 1): 1}, lb=1)})
    assert model.violations([1e-9, 1e9]) == {"product": -1}
    assert not lehr.solve(model, seed=0, steps=2000).feasible


def test_large_whole_values_are_exact():
    model = Model([1, 1], Q=[[3, 0], [0, 0]], integrality=1, offset=1)
    assert model.evaluate([10**11 + 1, 1]) == 3 * (10**11 + 1) ** 2 + 10**11 + 3


def test_the_rules_that_conflict_are_named_as_hardest():
    rng = np.random.default_rng(0)
    rules = {f"easy {k}": Constraint(rng.random(40), ub=18) for k in range(5)}
    rules |= {"many": Constraint(np.ones(40), lb=21), "few": Constraint(np.arange(40) % 2 + 2, ub=41)}
    result = lehr.solve(Model(rng.random(40), integrality=1, bounds=(0, 1), constraints=rules), seed=0, steps=200)
    assert not result.feasible
    assert result.violated.keys() <= result.hardest.keys() <= {"many", "few"}
    assert sum(result.hardest.values()) >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"integrality": 7}, r"integrality\['a'\] is 7"),
        ({"bounds": (2, 1)}, "no value lies between the bounds of some variables: 'a', 'b'"),
        ({"bounds": (0.2, 0.8), "integrality": {"b": 1}}, "bounds of some variables: 'b'"),
        ({"bounds": [(0, 1), (0, 5)]}, "not a list with a pair for each variable"),
        ({"bounds": {"z": (0, 1)}}, "bounds names 'z'"),
        ({"bounds": (0, [1, 2, 3])}, "one for each of 2 variables"),
        ({"bounds": (np.nan, 1)}, "some bounds are NaN"),
        ({"constraints": {"r": Constraint({"z": 1}, ub=1)}}, "constraint 'r' names 'z'"),
        ({"constraints": {"r": Constraint([1, 1, 1], ub=1)}}, "constraint 'r' has 3 columns"),
        ({"constraints": {"r": Constraint([1, 1], ub=1, weight=-1)}}, "constraint 'r' has the weight -1"),
        ({"constraints": {"r": Constraint([1, 1], ub=1, penalty="squared")}}, "a penalty but no weight"),
        ({"constraints": {"r": Constraint([1, 1], ub=1, weight=1, penalty="cubic")}}, "'linear' or 'squared'"),
        ({"constraints": {"r": Constraint(np.eye(2), ub=1, Q=np.eye(2))}}, "its A must be one row"),
        ({"constraints": {"r": Constraint([1, 1], ub=1, when=("a", 1))}}, "indicators must be binary: 'a'"),
        ({"constraints": {"r": Constraint([1, 1], ub=1, when="a")}}, r"must be \(label, 0\) or \(label, 1\)"),
        ({"constraints": {"r": Sos(["a", "a"])}}, "each of them once"),
        ({"constraints": [lambda x: x]}, "not function"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(lehr.InputError, match=message):
        Model({"a": 1, "b": 2}, **arguments)


def test_a_qubo_does_not_drop_a_weight():
    with pytest.raises(lehr.InputError, match=r"needs a lehr\.Model"):
        lehr.Qubo([1, 2], constraints=Constraint([1, 1], ub=1, weight=3))


def test_pandas_rows_go_by_their_names():
    costs, needs = pd.Series({"oats": 1, "milk": 2, "eggs": 9}), pd.Series({"fat": 4, "iron": 6})
    table = pd.DataFrame({"eggs": [0, 1], "milk": [0, 2], "oats": [3, 0]}, index=["iron", "fat"])
    by_rows = [Constraint(table.loc[name], lb=need, ub=None) for name, need in needs.items()]
    for rules in Constraint(table, lb=needs), Constraint(table[["milk", "oats"]], lb=needs), by_rows:
        assert lehr.solve(Model(costs, constraints=rules)).as_dict() == {"oats": 2, "milk": 2, "eggs": 0}
    with pytest.raises(lehr.InputError, match="names 'egg'"):
        Model(costs, constraints=Constraint(table.rename(columns={"eggs": "egg"}), lb=needs))


def test_a_proof_of_infeasibility_ends_a_timed_search():
    rules = [Constraint(1 - np.eye(3), lb=2), Constraint(np.ones(3), ub=2.9)]
    result = lehr.solve(Model(np.ones(3), constraints=rules), seconds=60, seed=0)
    assert (result.infeasible, result.stop) == (True, "done")


def piecewise():
    """Four piecewise-linear costs of amounts that sum to 17.5, by weights on their points and a bit for each piece."""
    points, each = np.array([5, 3, 6, 1, 7, 0, 4, 9]), np.eye(4)
    rules = [
        Constraint(np.kron(each, [np.repeat([1, 0], [8, 7]), np.repeat([0, 1], [8, 7])]), 1, 1),
        Constraint(np.kron(each, np.c_[np.eye(8), -np.eye(8, 7) - np.eye(8, 7, -1)]), ub=0),
        Constraint(np.tile(np.r_[:8, np.zeros(7)], 4), 17.5, 17.5),
    ]
    costs = np.kron([1, 2, 3, 4], np.r_[points, np.zeros(7)])
    return Model(costs, integrality=np.tile(np.arange(15) >= 8, 4), bounds=(0, 1), constraints=rules)


@pytest.mark.parametrize("seed", range(4))
def test_an_answer_gains_nothing_from_tolerances(seed):
    assert lehr.solve(piecewise(), seed=seed).value == pytest.approx(3.5, abs=1e-8)


def test_the_best_few_differ_in_their_integers():
    model = piecewise()
    solutions = lehr.solve(model, seed=0, top=8).top_solutions
    assert len(np.unique(solutions[:, model.integer], axis=0)) == len(solutions) > 1


def test_reals_keep_bounds_beyond_the_limit_of_integers():
    model = Model([1e-12, 1], Q=[[0, 0], [0, 1]], bounds=([5e12, 0], None), constraints=Constraint([1e-13, 1], lb=1))
    seen = []
    result = lehr.solve(model, seed=0, callback=lambda progress: seen.append(progress.value))
    assert result.value == pytest.approx(5.75)
    assert min(seen) > 5.7


def test_as_many_solutions_as_were_asked_for():
    weights, profits = np.random.default_rng(0).integers(1, 100, (2, 40))
    arguments = {"integrality": np.arange(40) > 2, "bounds": (0, 1), "constraints": Constraint(weights, ub=500)}
    model = Model(profits, maximize=True, **arguments)
    result = lehr.solve(model, seed=0, top=50)
    assert len(np.unique(result.top_solutions[:, 3:], axis=0)) == 50
    assert (result.top_solutions @ weights <= 500 + 1e-6).all()
    assert result.top_values.tolist() == pytest.approx(sorted(result.top_solutions @ profits, reverse=True))


def test_a_timed_search_ends_when_no_heuristic_has_a_use_for_the_rest(monkeypatch):
    turns = itertools.count()

    class Idle(Heuristic):
        def next_stage(self, turn, stages_done, seconds_left):
            assert next(turns) < 100

    monkeypatch.setattr(methods, "OFFERS", [lambda *_: [Idle(), Idle()]])
    model = Model(-np.arange(1, 41), integrality=1, bounds=(0, 1), constraints=Constraint(np.arange(3, 43), ub=99))
    assert lehr.solve(model, seconds=60).feasible
    assert next(turns) > 1
