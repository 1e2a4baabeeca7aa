"""Generated knapsacks and colourings, against their optima."""

import numpy as np

import lehr
from benchmarks.constrained import instances
from benchmarks.harness import benchmark, figure

# Seeds that no constant was chosen on.
FRESH = 100


@benchmark(cores=2)
def knapsacks(settings):
    for size, seconds, count in (100, 0.2, 10), (1000, 1, 2):
        for kind in instances.KNAPSACKS:
            cases = [instances.knapsack(size, FRESH + seed, kind) for seed in range(count)]
            gaps = [1 - lehr.solve(problem, seconds=seconds, seed=0).value / best for problem, best in cases]
            found = {"optimal": f"{gaps.count(0)} of {count}", "largest gap": f"{max(gaps):.4%}"}
            yield {"items": f"{size:,}", "kind": kind, "seconds": seconds} | found


@benchmark(cores=2)
def colourings(settings):
    for form, as_constraints in ("counted in the objective", False), ("forbidden by constraints", True):
        problems = [instances.colouring(1000, FRESH + seed, as_constraints=as_constraints) for seed in range(10)]
        results = [lehr.solve(problem, seconds=2, seed=0) for problem in problems]
        solved, times = sum(each.feasible and each.value == 0 for each in results), [each.seconds for each in results]
        yield {
            "clashes are": form,
            "solved": f"{solved} of 10",
            "median seconds": figure(np.median(times)),
            "longest": figure(max(times)),
        }
