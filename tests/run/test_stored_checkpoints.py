"""Checkpoints that a release has written must resume in every later one.

Each file in `stored/` was saved midway through one of `RUNS`. If one fails, a class or an attribute that checkpoints
name has changed. Then raise `checkpoints.VERSION`, migrate the older nodes on loading, and add files beside the old
ones with `python -m tests.run.test_stored_checkpoints`.
"""

import contextlib
import shutil
import signal
import warnings
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import lehr
from lehr.run import driver, stages
from lehr.run.checkpoints import file as checkpoints

STORED = Path(__file__).with_name("stored")


def numbers(*shape):
    """Arithmetic, as a generator's stream may change with NumPy."""
    return (np.arange(1, np.prod(shape) + 1) ** 2 % 1009).reshape(shape)


def ring(size):
    weights = numbers(size, 5) % 5 - 2
    return lehr.Ising({(i, (i + k + 1) % size): int(weights[i, k]) for i in range(size) for k in range(5)})


# A checkpoint knows a function by its code, so these must stay as they are.
def length(x, distances):
    return sum([distances[x[k - 1], x[k]] for k in range(len(x))])


def pair(x, rng, distances):
    return rng.randrange(12), rng.randrange(12)


def change(x, move, distances):
    exchange(after := list(x), move, distances)
    return length(after, distances) - length(x, distances)


def exchange(x, move, distances):
    x[move[0]], x[move[1]] = x[move[1]], x[move[0]]


def bowl(x):
    return -x @ x / 2, -x


def solving(problem, method, steps, **options):
    return lambda **more: lehr.solve(problem, method=method, steps=steps, runs=2, seed=0, **options, **more).value


def sampling(target, method, **options):
    return lambda **more: lehr.sample(target, method=method, draws=30, chains=2, seed=0, **options, **more).values


def fitting(name, data, outcome, **options):
    return lambda **more: getattr(getattr(lehr, name)(random_state=0, **options).fit(*data, **more), outcome)


SPARSE, DENSE, CITIES = ring(60), lehr.Qubo(numbers(40, 40) - 500), lehr.Tsp(numbers(40, 2))
PACKED = lehr.Qubo(numbers(40, 40) - 600, constraints=LinearConstraint(numbers(40), ub=5000))
CLAUSES = lehr.Polynomial({(k % 40, (k * k + 1) % 41, (7 * k + 3) % 43): 1 - 2 * (k % 2) for k in range(90)})
ORDERS = lehr.Problem(numba.njit(length), lehr.Permutation(12), numbers(12, 12) / 8)
MOVED = lehr.Problem(length, list(range(12)), numbers(12, 12), move=lehr.Move(pair, change, exchange))
REALS = lehr.Problem(bowl, lehr.Reals(-1, 2, 3), maximize=True, gradient=True)
DENSITY, X, BITS = lehr.Density(bowl, 2, gradient=True), numbers(40, 12) / 512, numbers(40, 6) % 2
RUNS = {
    **{f"binary-{name}": solving(SPARSE, name, 300) for name in ("auto", "anneal", "tempering", "tabu", "mean-field")},
    "binary-descent": solving(DENSE, "descent", 50),
    "binary-exact": solving(ring(24), "exact", None),
    "constrained": solving(PACKED, "auto", 200),
    "polynomial": solving(CLAUSES, "auto", 100),
    **{
        f"tour-{name}": solving(CITIES, name, steps)
        for name, steps in [("auto", 900), ("anneal", 9000), ("genetic", 9)]
    },
    "own-anneal": solving(MOVED, "anneal", 900),
    "own-tempering": solving(ORDERS, "tempering", 300, clamp={0: 0}),
    "own-genetic": solving(ORDERS, lehr.Genetic(population=10, islands=2, migration=5), 20),
    "own-reals": solving(REALS, "auto", 900),
    "own-langevin": solving(REALS, "langevin", 9),
    **{f"sample-{name}": sampling(ring(20), name, temperature=3) for name in ("exact", "gibbs", "tempering")},
    **{f"density-{name}": sampling(DENSITY, name, warmup=100) for name in ("hmc", "metropolis", "tempering")},
    "probit": fitting("ProbitClassifier", (X[:, :2], BITS[:, 0]), "coef_", draws=50, chains=2),
    "formula": fitting("SymbolicRegressor", (X[:, :2], X[:, 5]), "evaluations_", steps=3, islands=1, max_size=9),
    "selection": fitting("GeneticSelector", (X, BITS[:, 0]), "support_", generations=4, population=10, assess=False),
    "machine": fitting("BoltzmannMachine", (BITS,), "weights_", n_hidden=1, epochs=9),
    "machine-sampled": fitting("BoltzmannMachine", (BITS,), "weights_", n_hidden=1, epochs=9, method="persistent"),
    "rbm": fitting("RBM", (BITS,), "components_", n_hidden=3, epochs=50),
    "chain": fitting("BoltzmannChain", (BITS,), "n_iter_", n_init=2, max_iter=9),
}


@pytest.mark.filterwarnings("ignore::lehr.ConvergenceWarning")
@pytest.mark.parametrize("file", sorted(STORED.glob("*.lehr")), ids=lambda file: file.stem)
def test_a_stored_checkpoint_resumes_to_its_end(file, tmp_path):
    run, copy = RUNS[file.stem.partition(".")[0]], shutil.copy(file, tmp_path)
    found = run(checkpoint=copy)
    assert np.isfinite(found).all()
    assert np.array_equal(run(checkpoint=copy), found)


def test_every_kind_of_run_has_a_file_in_the_present_format():
    assert {file.stem for file in STORED.glob(f"*.v{checkpoints.VERSION}.lehr")} == {
        f"{name}.v{checkpoints.VERSION}" for name in RUNS
    }


def store(name, rounds):
    """Stop a run after so many rounds, and say how many it had."""
    path, review, seen = STORED / f"{name}.v{checkpoints.VERSION}.lehr", driver._Driver._review, []

    def pressing(self, stage):
        seen.append(stage)
        if len(seen) == rounds:
            signal.raise_signal(signal.SIGINT)
        return review(self, stage)

    path.unlink(missing_ok=True)
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(driver._Driver, "_review", pressing)
        patch.setattr(stages, "_ROUND_SECONDS", 2e-3)
        RUNS[name](checkpoint=path)
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for member, contents in members.items():
            archive.writestr(member, contents)
    return len(seen)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lehr.ConvergenceWarning)
    STORED.mkdir(exist_ok=True)
    for each in RUNS:
        store(each, max(1, 2 * store(each, None) // 3))
