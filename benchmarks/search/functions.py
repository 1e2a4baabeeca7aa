"""Time to a target on the usual test functions, against SciPy's global optimisers."""

import contextlib
import statistics
import time

import numba
import numpy as np
from scipy import optimize

import lehr
from benchmarks.harness import benchmark, figure, timed

TARGET = 1e-4
LIMIT_SECONDS = 2
SHIFTS_PER_SEED = 3


def rastrigin(x, shift):
    z = x - shift
    return (z * z + 10 - 10 * np.cos(2 * np.pi * z)).sum()


def rosenbrock(x, shift):
    z = x - shift + 1
    return (100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2).sum()


def ackley(x, shift):
    z = x - shift
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((z * z).mean())) - np.exp(np.cos(2 * np.pi * z).mean())


def schwefel(x, shift):
    z = x - shift
    return (418.9828872724338 - z * np.sin(np.sqrt(np.abs(z)))).sum()


# The bounds, and the largest shift. Schwefel's must be small, or deeper valleys come within the bounds.
FUNCTIONS = {
    rastrigin: (-5.12, 5.12, 2),
    rosenbrock: (-5, 10, 2),
    ackley: (-32.768, 32.768, 15),
    schwefel: (-500, 500, 20),
}


class Stop(Exception):
    pass


def scipy_seconds(optimiser, cost, bounds, shift, seed):
    """The time until any call of the cost reaches the target, starting again if the optimiser gives up."""
    began, generator = time.perf_counter(), np.random.default_rng(seed)

    def watched(x):
        if (value := cost(x, shift)) <= TARGET or time.perf_counter() > began + LIMIT_SECONDS:
            raise Stop
        return value

    with contextlib.suppress(Stop):
        while True:
            optimiser(watched, bounds, rng=generator)
    return time.perf_counter() - began


@benchmark(cores=1, peers=["scipy"])
def functions(settings):
    for plain, (low, high, reach) in FUNCTIONS.items():
        compiled = numba.njit(plain)
        for size in 10, 30:
            seeds = [seed * SHIFTS_PER_SEED + k for seed in settings.seeds for k in range(SHIFTS_PER_SEED)]
            shifts = [np.random.default_rng([size, seed]).uniform(-reach, reach, size) for seed in seeds]
            row = {"function": plain.__name__.capitalize(), "variables": size}
            space, bounds = lehr.Reals(low, high, size), [(low, high)] * size
            for kind, cost in ("compiled", compiled), ("plain", plain):
                lehr.solve(lehr.Problem(cost, space, shifts[0]), steps=3000)
                ours, annealed = [], []
                for seed, shift in zip(seeds, shifts, strict=True):
                    problem = lehr.Problem(cost, space, shift)
                    result, seconds = timed(lehr.solve, problem, target=TARGET, seconds=LIMIT_SECONDS, seed=seed)
                    assert result.stop == "target"
                    ours.append(seconds)
                    annealed.append(scipy_seconds(optimize.dual_annealing, cost, bounds, shift, seed))
                peer = statistics.mean(annealed)
                if kind == "compiled":
                    evolved = [
                        scipy_seconds(optimize.differential_evolution, cost, bounds, shift, seed)
                        for seed, shift in zip(seeds[::SHIFTS_PER_SEED], shifts[::SHIFTS_PER_SEED], strict=True)
                    ]
                    over = "over " * (max(evolved) >= LIMIT_SECONDS)
                    row["differential_evolution, ms"] = over + figure(1000 * statistics.mean(evolved))
                row[f"dual_annealing, {kind}"] = figure(1000 * peer)
                row[f"Lehr, {kind}"] = figure(1000 * statistics.mean(ours))
                row[f"ratio, {kind}"] = figure(min(peer, statistics.mean(evolved)) / statistics.mean(ours))
            yield row
