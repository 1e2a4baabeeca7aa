"""Polynomials and clauses, beside OpenJij and beside dimod's reduction to a quadratic model with dwave-samplers."""

import collections
import itertools
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lehr
from benchmarks.harness import benchmark, figure, spread, timed

SECONDS = 0.4
# Penalties for dimod's reduction, as multiples of the largest coefficient.
STRENGTHS = 1, 2, 5


def random_clauses(size, count, generator):
    variables = [generator.choice(size, 3, replace=False) + 1 for _ in range(count)]
    return (variables * generator.choice([-1, 1], (count, 3))).tolist()


def read_clauses(clauses, weights):
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{weight} {' '.join(map(str, clause))} 0\n" for weight, clause in zip(weights, clauses, strict=True))
        (path := Path(folder, "clauses.wcnf")).write_text("".join(lines))
        return lehr.read(path)


def expanded(clauses, weights):
    """The monomials of clauses, which the peers need."""
    terms = collections.Counter()
    for clause, weight in zip(clauses, weights, strict=True):
        plain, negated = [x for x in clause if x > 0], [-x for x in clause if x < 0]
        for count in range(len(plain) + 1):
            for chosen in itertools.combinations(plain, count):
                terms[tuple(sorted([*negated, *chosen]))] += weight * (-1) ** count
    return dict(terms)


def cubic_glass(size, generator):
    return {tuple(sorted(map(abs, c))): int(np.sign(c[0])) for c in random_clauses(size, 2 * size, generator)}


def autocorrelation(size):
    """The sum of a sequence's squared autocorrelations."""
    terms = collections.Counter()
    for lag in range(1, size):
        for i, j in itertools.product(range(size - lag), repeat=2):
            terms[tuple(sorted({i, i + lag} ^ {j, j + lag}))] += 1
    return dict(terms)


def instances():
    generator = np.random.default_rng(2027)
    for name, size, count, heaviest in ("3-SAT, ratio 4", 5000, 20000, 1), ("weighted Max-3-SAT", 1000, 8000, 100):
        clauses, weights = random_clauses(size, count, generator), generator.integers(1, heaviest + 1, count).tolist()
        yield name, read_clauses(clauses, weights), expanded(clauses, weights), "BINARY"
    for name, terms in ("cubic ±1 glass", cubic_glass(1000, generator)), ("LABS", autocorrelation(40)):
        yield name, lehr.Polynomial(terms, spins=True), terms, "SPIN"


def whole(values):
    return spread(values, "{:,.0f}".format)


def fitted(run):
    """The sweeps that take `SECONDS`, not counting the set-up of a call."""
    few, more = (timed(run, sweeps, 0)[1] for sweeps in (2, 102))
    return int(SECONDS * 100 / max(more - few, 1e-3))


def by_openjij(problem, terms, vartype, seeds):
    import openjij

    def run(sweeps, seed):
        found = openjij.SASampler().sample_hubo(terms, vartype, sweeps, num_reads=2, num_threads=2, seed=seed)
        return min(problem.evaluate(dict.fromkeys(problem.labels, 1) | dict(sample)) for sample in found.samples())

    sweeps = fitted(run)
    return [run(sweeps, seed) for seed in seeds]


def by_reduction(problem, terms, vartype, seeds):
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    largest = max(abs(value) for key, value in terms.items() if len(key) > 2)
    models = [dimod.make_quadratic(terms, strength * largest, vartype) for strength in STRENGTHS]

    def run(sweeps, seed, model=models[0]):
        def read(half):
            sample = SimulatedAnnealingSampler().sample(model, num_sweeps=sweeps, seed=2 * seed + half).first.sample
            return problem.evaluate({label: sample.get(label, 1) for label in problem.labels})

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return min(pool.map(read, range(2)))

    sweeps = fitted(run)
    best = min(models, key=lambda model: run(sweeps // 2, 0, model))
    return [run(sweeps, seed, best) for seed in seeds]


@benchmark(cores=2, peers=("openjij", "dimod", "dwave-samplers"))
def polynomials(settings):
    """The lowest value found. Lehr's time is the whole call's; the peers have their set-up and reduction free."""
    for name, problem, terms, vartype in instances():
        plain = [lehr.solve(problem, seed=seed) for seed in settings.seeds]
        row = {"problem": name, "variables": f"{problem.size:,}", "Lehr, defaults": whole(r.value for r in plain)}
        row["its seconds"] = figure(statistics.mean(result.seconds for result in plain))
        for seconds in SECONDS / 10, SECONDS:
            values = (lehr.solve(problem, seconds=seconds, seed=seed).value for seed in settings.seeds)
            row[f"Lehr, {seconds:g} s"] = whole(values)
        row[f"OpenJij, {SECONDS} s"] = whole(by_openjij(problem, terms, vartype, settings.seeds))
        row[f"reduced, dwave-samplers, {SECONDS} s"] = whole(by_reduction(problem, terms, vartype, settings.seeds))
        yield row
