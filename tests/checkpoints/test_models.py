"""Checkpoints of a `Model` with reals and of a `QuadraticAssignment`, which format 1 did not know."""

import numpy as np
import pytest

import lehr
from tests.checkpoints.searches import check_finished, check_midway, solving
from tests.checkpoints.storing import files_of, numbers, opened


def mixed(reals=3, weight=2.5, penalty="squared", when=1, product=1, sos=2):
    rules = {
        "room": lehr.Constraint(numbers(2, 40) % 47 + 1, ub=500.5),
        "wish": lehr.Constraint(np.ones(40), lb=30, weight=weight, penalty=penalty),
        "if": lehr.Constraint({0: 1}, ub=0.25, when=(20, when)),
        "pair": lehr.Constraint(Q={(1, 21): product}, ub=0.5),
        "set": lehr.Sos([0, 1, 2], sos),
    }
    Q = numbers(40, 40) % 19 - 10
    return lehr.Model(-numbers(40) % 31, Q=Q, integrality=np.arange(40) >= reals, bounds=(0, 1), constraints=rules)


def assignment(modulus=23, **options):
    return lehr.QuadraticAssignment(numbers(24, 24) % 17, numbers(26, 26) % modulus, **options)


RUNS = {"model": solving(mixed(), "auto", 8000, top=3), "assignment": solving(assignment(), "auto", 2000)}
CHANGED = {
    "model": lambda: [
        mixed(**change)
        for change in ({"reals": 4}, {"weight": 2}, {"penalty": "linear"}, {"when": 0}, {"product": 2}, {"sos": 1})
    ],
    "assignment": lambda: [assignment(22), assignment(maximize=True), assignment(linear=numbers(24, 26))],
}


@files_of(RUNS, "midway", since=2)
def test_a_stored_search_goes_on(name, file, tmp_path):
    check_midway(RUNS[name], file, tmp_path)


@files_of(RUNS, "finished", since=2)
def test_a_finished_search_gives_its_result(name, file, tmp_path):
    check_finished(RUNS[name], file, tmp_path)


@files_of(RUNS, "midway", since=2)
def test_a_changed_problem_is_refused(name, file, tmp_path):
    path, _ = opened(file, tmp_path)
    for problem in CHANGED[name]():
        with pytest.raises(lehr.InputError, match="another problem"):
            RUNS[name].call(checkpoint=path, problem=problem)
