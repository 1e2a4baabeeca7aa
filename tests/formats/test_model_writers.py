"""Files from the real writers mean the models that were written, in every state of a grid."""

import importlib.util
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lehr

SCRIPT = Path(__file__).with_name("model_writers.py")
WRITERS = runpy.run_path(str(SCRIPT))
SEEDS = 4
# The solvers are large or need a licence, so the test extra leaves them out.
SOLVERS = {"scip": "pyscipopt", "gurobi": "gurobipy", "docplex": "cplex"}


@pytest.mark.parametrize("writer", WRITERS["FEATURES"])
def test_every_state_has_its_value_and_breaks_its_rules(tmp_path, writer):
    if not importlib.util.find_spec(SOLVERS.get(writer, writer)):
        pytest.skip(f"{writer} is not installed")
    subprocess.run([sys.executable, SCRIPT, writer, tmp_path, str(SEEDS)], check=True)
    paths = sorted(tmp_path.iterdir())
    assert len(paths) >= SEEDS
    for path in paths:
        model, problem = WRITERS["Model"](int(path.name.partition(".")[0]), writer), lehr.read(path)
        order = [model.names.index(label) for label in problem.labels]
        assert (sorted(order), problem.maximize) == ([*range(5)], model.maximize), path
        for column, kind in enumerate(model.kinds[i] for i in order):
            low, high = WRITERS["KINDS"][kind][0]
            assert (problem.low[column], problem.high[column]) == (low, high or np.inf), (path, kind)
            assert problem.integer[column] == ("real" not in kind), (path, kind)
        for state in model.states():
            values = np.array(state)[order]
            assert problem.evaluate(values) == model.value(state), (path, state)
            assert len(problem.violations(values)) == model.broken(state), (path, state)
