"""Under NUMBA_DISABLE_JIT=1, users' functions run as plain Python in every family that calls them."""

import os
import subprocess
import sys

PROGRAM = """
import sys

import numba
import numpy as np

import lehr
from lehr.cli import main

# Only Python can append to a global list.
called = []


@numba.njit
def misplaced(x, *data):
    called.append("cost")
    return np.abs(x - np.arange(len(x))).sum()


@numba.njit
def swap(x, rng):
    called.append("move")
    i, j = rng.randrange(len(x)), rng.randint(0, len(x) - 1)
    x[i], x[j] = x[j], x[i]


@numba.njit
def log_normal(x):
    called.append("density")
    return -0.5 * (x @ x), -x


@numba.njit
def cube(x):
    called.append("operator")
    return x**3


problem = lehr.Problem(misplaced, lehr.Permutation(6), move=swap)
for _ in range(2):
    assert lehr.solve(problem, method="anneal", steps=2000, seed=0, checkpoint="run").value == 0
assert lehr.solve(lehr.Problem(misplaced, lehr.Permutation(6)), method="genetic", steps=30, seed=0).value == 0
samples = lehr.sample(lehr.Density(log_normal, 2, gradient=True), draws=1000, chains=2, seed=0)
assert abs(samples.draws.std() - 1) < 0.2
X = np.linspace(-2, 2, 50)[:, None]
model = lehr.SymbolicRegressor(operators=["+", "*", {"cube": cube}], steps=2, random_state=0).fit(X, X[:, 0] ** 3)
assert model.score(X, X[:, 0] ** 3) > 0.99
assert set(called) == {"cost", "move", "density", "operator"}

with open("ring", "w") as file:
    print(40, 40, *(f"\\n{i + 1} {(i + 1) % 40 + 1} 1" for i in range(40)), file=file)
sys.argv = ["lehr", "solve", "ring", "--json"]
main()
"""


def test_every_family_works_with_the_jit_disabled(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '"value": 40' in done.stdout
