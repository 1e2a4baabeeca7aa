"""Every feature with default settings, through Python and the command, on tiny, usual and tenfold generated inputs."""

import re
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

import lehr
from benchmarks.harness import DOCS, benchmark, command, figure, timed


class Feature(NamedTuple):
    """`prepare(size, generator, path)` returns the Python call, having written to `path` any file for the command."""

    name: str
    sizes: tuple[int, int, int]
    prepare: Callable
    file: str = ""
    words: str = ""


def _lines(path, head, rows):
    path.write_text("\n".join([head, *(" ".join(map(str, row)) for row in rows), ""]))


def _graph(size, generator, path):
    ends = np.unique(np.sort(generator.integers(1, size + 1, (3 * size, 2))), axis=0)
    ends = ends[ends[:, 0] != ends[:, 1]]
    _lines(path, f"{size} {len(ends)}", np.c_[ends, generator.choice([-2, -1, 1, 3], len(ends))].tolist())


def _matrix(size, generator, path):
    np.save(path, generator.normal(size=(side := round(size**0.5), side)))


def _model(size, generator, path):
    def terms():
        return " + ".join(f"{weight} x{k}" for k, weight in enumerate(generator.integers(1, 100, size)))

    rules = [f" room{k}: {terms()} <= {15 * size}" for k in range(3)]
    names = " ".join(f"x{k}" for k in range(size))
    path.write_text("\n".join(["Maximize", f" worth: {terms()}", "Subject To", *rules, "Binary", names, "End", ""]))


def _clauses(size, generator, path):
    chosen = [generator.choice(size, 3, replace=False) + 1 for _ in range(int(3.8 * size))]
    _lines(path, f"p cnf {size} {len(chosen)}", [[*each * generator.choice([-1, 1], 3), 0] for each in chosen])


def _places(size, generator, path):
    _table(path, ["x", "y"], generator.normal(size=(size, 2)) + 3 * generator.integers(4, size=(size, 2)))


def _table(path, names, cells):
    rows = [",".join("" if cell != cell else f"{cell:.6g}" for cell in row) for row in cells.tolist()]
    path.write_text("\n".join([",".join(names), *rows, ""]))


def solving(write):
    def prepare(size, generator, path):
        write(size, generator, path)
        problem = lehr.read(path)
        return lambda: lehr.solve(problem, seed=1)

    return prepare


def sampling(size, generator, path):
    _graph(size, generator, path)
    problem = lehr.read(path)
    return lambda: lehr.sample(problem, temperature=4, seed=1)


def drawing(size, generator, path):
    from PIL import Image

    across, down = np.meshgrid(*[np.linspace(-1, 1, 1000)] * 2)
    Image.fromarray((127 + 127 * np.sin(9 * across * down + 5 * across)).astype(np.uint8)).save(path)
    return lambda: lehr.art(path, points=size, seed=1)


def cracking(size, generator, path):
    """The text is this manual's own prose."""
    pages = [page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md"))]
    prose = " ".join(re.findall(r"^[A-Za-z][A-Za-z ,.]{70,}$", "\n".join(pages), re.MULTILINE)).lower()
    letters = "abcdefghijklmnopqrstuvwxyz"
    path.write_text(
        text := prose[:size].translate(str.maketrans(letters, "".join(generator.permutation(list(letters)))))
    )
    return lambda: lehr.crack(text, seed=1)


def learning(name, columns, outcome):
    def prepare(size, generator, path):
        X = generator.normal(size=(size, columns if size > 100 else 4))
        y = outcome(X) + generator.normal(0, 0.5, size)
        y = y if name == "SymbolicRegressor" else 1.0 * (y > 0)
        _table(path, [*(f"c{k}" for k in range(X.shape[1])), "y"], np.c_[X, y])
        return lambda: getattr(lehr, name)(random_state=1).fit(X, y)

    return prepare


def _patterns(size, generator):
    width = 24 if size > 100 else 6
    return generator.integers(2, size=(size, width // 3)).repeat(3, axis=1) ^ (generator.random((size, width)) < 0.1)


def completing(size, generator, path):
    X = np.where(generator.random((bits := _patterns(size, generator)).shape) < 0.05, np.nan, bits)
    _table(path, [f"c{k}" for k in range(X.shape[1])], X)
    return lambda: lehr.BoltzmannMachine(random_state=1).fit(X).complete(X)


def restricted(size, generator, _):
    X = _patterns(size, generator)
    return lambda: lehr.RBM(random_state=1).fit(X)


def recalling(size, generator, _):
    patterns = generator.choice([-1, 1], (size // 10, size))
    return lambda: lehr.Hopfield(patterns).recall(patterns * generator.choice([-1, 1], patterns.shape, p=[0.1, 0.9]))


def chaining(size, generator, _):
    symbols = (generator.integers(4, size=size // 10).repeat(10) * 2 + generator.integers(3, size=size)) % 9
    return lambda: lehr.BoltzmannChain(4, random_state=1).fit([symbols])


@numba.njit
def roughness(x, wanted):
    total = 0.0
    for k in range(1, len(x)):
        total += abs(x[k] - x[k - 1] - wanted[k])
    return total


@numba.njit
def bowl(x, scales):
    return -(scales * x * x).sum() / 2, -scales * x


def own(cost, method):
    def prepare(size, generator, _):
        problem = lehr.Problem(cost, lehr.Integers(0, 20, size), generator.normal(0, 4, size))
        return lambda: lehr.solve(problem, method=method, seed=1)

    return prepare


def density(size, generator, _):
    target = lehr.Density(bowl, size, 10 ** generator.uniform(-2, 2, size), gradient=True)
    return lambda: lehr.sample(target, seed=1)


def drop_in(size, generator, _):
    import dimod

    model = dimod.generators.gnm_random_bqm(size, 3 * size, "SPIN", random_state=1)
    return lambda: lehr.dimod.SimulatedAnnealingSampler().sample(model, num_reads=100, seed=1)


FEATURES = [
    Feature("Max-Cut, vertices", (20, 10_000, 100_000), solving(_graph), "in.mc", "solve"),
    Feature("dense QUBO, entries", (100, 250_000, 2_500_000), solving(_matrix), "in.npy", "solve"),
    Feature("LP model, variables", (10, 500, 5000), solving(_model), "in.lp", "solve"),
    Feature("3-SAT, variables", (20, 3000, 30_000), solving(_clauses), "in.cnf", "solve"),
    Feature("tour, cities", (10, 1500, 15_000), solving(_places), "in.csv", "solve"),
    Feature("Boltzmann samples, spins", (12, 500, 5000), sampling, "in.mc", "sample --temperature 4"),
    Feature("art, points", (300, 8000, 80_000), drawing, "in.png", "art --json --points {size}"),
    Feature("cipher, characters", (80, 500, 5000), cracking, "in.txt", "crack"),
    Feature(
        "probit, rows of 12",
        (40, 2000, 20_000),
        learning("ProbitClassifier", 12, lambda X: X[:, 0] - X[:, 1]),
        "in.csv",
        "probit --predict y",
    ),
    Feature("completing, rows of 24", (40, 1000, 10_000), completing, "in.csv", "complete --out -"),
    Feature(
        "selection, rows of 40",
        (40, 600, 6000),
        learning("GeneticSelector", 40, lambda X: X[:, :4].sum(axis=1)),
        "in.csv",
        "select --predict y",
    ),
    Feature(
        "formula, rows of 6",
        (40, 600, 6000),
        learning("SymbolicRegressor", 6, lambda X: X[:, 0] * np.sin(2 * X[:, 1])),
        "in.csv",
        "formula --predict y",
    ),
    Feature("compiled cost, variables", (3, 100, 1000), own(roughness, "auto")),
    Feature("plain cost, variables", (3, 30, 300), own(lambda x, wanted: abs(np.diff(x) - wanted[1:]).sum(), "auto")),
    Feature("genetic, variables", (3, 100, 1000), own(roughness, "genetic")),
    Feature("density, parameters", (2, 50, 500), density),
    Feature("RBM, rows of 24", (40, 1000, 10_000), restricted),
    Feature("Hopfield, bits", (20, 300, 3000), recalling),
    Feature("chain, steps", (50, 10_000, 100_000), chaining),
    Feature("dimod drop-in, spins", (10, 1000, 10_000), drop_in),
]


def _by_command(feature, size, path, cache=None):
    name, *words = feature.words.format(size=size).split()
    return command(name, path, *words, "--seed", 1, cache=cache)[1:]


def _row(feature, folder):
    path, python, commands, first = folder / (feature.file or "unused"), [], [], ""
    for size in feature.sizes:
        call = feature.prepare(size, np.random.default_rng(2027 + size), path)
        seconds = timed(call)[1]
        # A quick call's first time is mostly imports.
        python.append(timed(call)[1] if seconds < 1.5 else seconds)
        if feature.words:
            commands.append(_by_command(feature, size, path))
            if size == feature.sizes[0]:
                commands[-1] = _by_command(feature, size, path)
            if size == feature.sizes[1]:
                first = figure(_by_command(feature, size, path, str(folder / str(time.monotonic_ns())))[0])
    return {
        "feature": feature.name,
        "sizes": " / ".join(f"{size:,}" for size in feature.sizes),
        "Python, s": " / ".join(map(figure, python)),
        "command, s": " / ".join(figure(seconds) for seconds, _ in commands),
        "first run, s": first,
        "command, peak MB": " / ".join(figure(peak) for _, peak in commands),
    }


@benchmark(cores=2)
def survey(settings):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for feature in FEATURES:
            yield _row(feature, Path(folder))
