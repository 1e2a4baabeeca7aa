"""Genetic programming: recovering laws, and fitting tables beside pyoperon."""

import statistics

import numpy as np
import pandas as pd

import lehr
from benchmarks.evolve.recovery import examples, feynman_laws, is_recovered, random_laws
from benchmarks.harness import benchmark, figure, spread, timed

SYMBOLS = "add,sub,mul,div,constant,variable,exp,log,sin,cos,sqrt,square,tanh"


@benchmark(cores=2)
def formula_recovery(settings):
    for name, laws in ("Feynman", list(feynman_laws(settings.data))), ("random", list(random_laws(20, 2027))):
        for noise, seconds in (0, 30), (0.01, 3):
            times, missed = [], []
            for seed, (title, law, ranges) in enumerate(laws, 100):
                rows, target = examples(law, ranges, 1000, seed, noise)
                model, spent = timed(
                    lehr.SymbolicRegressor(seconds, random_state=seed).fit,
                    pd.DataFrame(rows, columns=list(ranges)),
                    target,
                )
                (times.append(spent) if is_recovered(model.to_sympy(), law, ranges) else missed.append(title))
            yield {
                "laws": name,
                "noise": f"{noise:.0%}",
                "recovered": f"{len(times)} of {len(laws)}",
                "median seconds": figure(statistics.median(times)),
                "missed": ", ".join(missed) * (name == "Feynman"),
            }


def compared(rows, target, seeds):
    from pyoperon.sklearn import SymbolicRegressor

    ours, theirs = [], []
    for seed in seeds:
        train, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [len(rows) * 3 // 4])
        model, seconds = timed(lehr.SymbolicRegressor(5, random_state=seed).fit, rows[train], target[train])
        ours.append((model.score(rows[test], target[test]), model.formula_.size, seconds))
        scaled = (rows - rows[train].mean(axis=0)) / rows[train].std(axis=0)
        limits = {"max_time": 10, "max_evaluations": 10**9, "generations": 10**5}
        peer = SymbolicRegressor(SYMBOLS, optimizer_iterations=5, population_size=500, random_state=seed, **limits)
        seconds = timed(peer.fit, np.asfortranarray(scaled[train]), target[train])[1]
        theirs.append(
            (peer.score(np.asfortranarray(scaled[test]), target[test]), peer.stats_["model_complexity"], seconds)
        )
    row = {}
    for name, runs in ("Lehr", ours), ("pyoperon", theirs):
        scores, sizes, times = zip(*runs, strict=True)
        row |= {
            f"{name} R²": spread(scores, "{:.4f}".format),
            f"{name} size": f"{np.mean(sizes):.0f}",
            f"{name} s": figure(np.mean(times)),
        }
    return row


@benchmark(cores=1, peers=("pyoperon",))
def formula_tables(settings):
    for name in "yacht", "energy", "concrete", "airfoil":
        cells = pd.read_csv(settings.data / f"tables/{name}.csv").to_numpy(float)
        yield {"table": name} | compared(cells[:, :-1], cells[:, -1], [100 + seed for seed in settings.seeds])


@benchmark(cores=1, peers=("pyoperon",))
def formula_rows(settings):
    from sklearn.datasets import make_friedman1

    yield {"training rows": "100,000"} | compared(*make_friedman1(133_334, noise=1, random_state=0), settings.seeds[:1])
