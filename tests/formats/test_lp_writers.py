"""Files from the real writers mean the models that were written."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import lehr

SCRIPT = Path(__file__).with_name("lp_writers.py")
Model = runpy.run_path(str(SCRIPT))["Model"]
SEEDS = 6


def check(path, model, sign=1):
    problem = lehr.read(path)
    # Some writers respell the names, and PuLP sorts them.
    plain = {"".join(filter(str.isalnum, label)): label for label in problem.labels}
    names = ["".join(filter(str.isalnum, name)) for name in model.names]
    labels = [plain[name] if plain.keys() == {*names} else plain[f"x{i}"] for i, name in enumerate(names)]
    values = []
    for state in model.states():
        assert (not problem.violations(dict(zip(labels, state, strict=True)))) == model.allows(state), (path, state)
        if model.allows(state):
            values.append(sum(cost * value for cost, value in zip(model.costs, state, strict=True)))
    assert sign * lehr.solve(problem, method="exact").value == (max if model.maximize else min)(values), path


@pytest.mark.parametrize("writer", ["pulp", "pyomo", "ortools", "dimod", "highs"])
def test_every_state_is_judged_as_in_exact_arithmetic(tmp_path, writer):
    subprocess.run([sys.executable, SCRIPT, writer, tmp_path, str(SEEDS)], check=True, capture_output=True)
    paths = sorted(tmp_path.iterdir())
    assert len(paths) >= SEEDS
    for path in paths:
        model = Model(int(path.name.partition(".")[0]))
        check(path, model, -1 if writer == "dimod" and model.maximize else 1)


@pytest.mark.parametrize("name", ["3.mps", "4.mps"])
def test_both_versions_of_pulp_maximise(name):
    check(SCRIPT.with_name("pulp") / name, Model(3))
