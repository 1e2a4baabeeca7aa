"""Tours beside fast-tsp, and against TSPLIB's proven optima. Cities are shuffled anew for each seed."""

import csv
import resource
import statistics

import numpy as np

import lehr
from benchmarks.harness import benchmark, figure, spread, timed

_LARGEST_SMALL, _LEAST_HARD = 2400, 500


def _files(settings):
    """Each TSPLIB problem with its optimum. The listed one leaves out fixed edges."""
    folder = settings.data / "tsplib"
    with (folder / "optima.csv").open() as table:
        for row in csv.DictReader(table):
            problem = lehr.read(folder / row["file"])
            yield row["file"].partition(".")[0], problem, int(row["optimum"]) + round(problem.fixed_length())


def _generated():
    generator = np.random.default_rng(2027)
    for size in 1500, 6000:
        yield f"uniform {size:,}", lehr.Tsp(generator.uniform(0, 40_000, (size, 2)).round(), metric="EUC_2D")
    for size in 2000, 5000:
        centres = generator.uniform(0, 35_000, (size // 100, 2))
        points = generator.choice(centres, size) + generator.normal(0, 35_000 / size**0.5, (size, 2))
        yield f"clustered {size:,}", lehr.Tsp(points.round(), metric="EUC_2D")


def _shuffled(problem, seed):
    """A function that builds the problem with its cities in a new order, so that building is timed too."""
    order = np.random.default_rng(seed).permutation(problem.size)
    fixed = np.argsort(order)[problem.fixed_edges]
    if problem.metric:
        return lambda: lehr.Tsp(problem.points[order], metric=problem.metric, fixed_edges=fixed)
    matrix = problem.geometry.table[np.ix_(order, order)]
    return lambda: lehr.Tsp.from_matrix(matrix, fixed_edges=fixed)


def _solve(build, seconds, **options):
    problem, building = timed(build)
    return lehr.solve(problem, seconds=seconds - building, **options)


def _sixteen_bits(problem):
    cities = np.arange(problem.size)
    matrix = np.array([problem.geometry.between(np.full_like(cities, city), cities) for city in cities])
    np.fill_diagonal(matrix, 0)
    return np.rint(matrix * min(1, 65535 / matrix.max())).astype(np.uint16)


def _gap(lengths, best):
    return f"{100 * (statistics.mean(lengths) / best - 1):.3f}"


@benchmark(cores=1, peers=["fast-tsp"])
def tours_peer(settings):
    import fast_tsp

    files = [entry for entry in _files(settings) if 400 <= entry[1].size <= 6000]
    for name, problem, optimum in [*files, *((*entry, None) for entry in _generated())]:
        lengths = {(who, seconds): [] for seconds in (1, 10) for who in ("fast-tsp", "Lehr")}
        for seed in settings.seeds:
            build = _shuffled(problem, seed)
            matrix = _sixteen_bits(build())
            for seconds in 1, 10:
                lengths["fast-tsp", seconds].append(build().evaluate(fast_tsp.find_tour(matrix, seconds)))
                lengths["Lehr", seconds].append(_solve(build, seconds / 2, seed=seed).value)
        best = optimum or min(map(min, lengths.values()))
        yield {"instance": name} | {
            f"{who}, {seconds / (2 if who == 'Lehr' else 1):g} s": _gap(found, best)
            for (who, seconds), found in lengths.items()
        }


@benchmark(cores=2)
def tours_optima(settings):
    small = []
    for name, problem, optimum in _files(settings):
        if problem.size <= _LARGEST_SMALL:
            builds = {seed: _shuffled(problem, seed) for seed in settings.seeds}
            aimed = [timed(_solve, build, 10, seed=seed, target=optimum) for seed, build in builds.items()]
            if problem.size < _LEAST_HARD:
                blind = [_solve(build, 1, seed=seed) for seed, build in builds.items()]
                small.append((aimed, [result.value == optimum for result in blind]))
            else:
                blind = [_solve(build, 10, seed=seed) for seed, build in builds.items()]
                yield _optimum_row(name, aimed, [result.value == optimum for result in blind])
    aimed, blind = ([each for part in parts for each in part] for parts in zip(*small, strict=True))
    yield _optimum_row(f"the {len(small)} smaller files, given 1 s", aimed, blind)


def _optimum_row(name, aimed, blind):
    return {
        "instance": name,
        "optimal with no target": f"{sum(blind)} of {len(blind)}",
        "optimal with a target": f"{sum(result.stop == 'target' for result, _ in aimed)} of {len(aimed)}",
        "seconds to the target": spread(seconds for _, seconds in aimed),
        "longest": figure(max(seconds for _, seconds in aimed)),
    }


@benchmark(cores=2)
def tours_large(settings):
    for name, problem, optimum in _files(settings):
        if problem.size > 10_000:
            row = {"instance": name}
            for seconds in 2, 60:
                results = [_solve(_shuffled(problem, seed), seconds, seed=seed) for seed in settings.seeds]
                row[f"% above the optimum, {seconds} s"] = spread(100 * (each.value / optimum - 1) for each in results)
            yield row | {"peak MB": figure(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)}


@benchmark(cores=2)
def tours_methods(settings):
    name, problem, optimum = next(entry for entry in _files(settings) if entry[0] == "pr1002")
    classic = ("swap", "cycle")
    methods = {
        **{f'`"{name}"`': (name, None) for name in ("random", "nearest")},
        "descent by swaps and cycles, from a random tour": (lehr.Descent(moves=classic), "random"),
        "annealing by swaps and cycles, from a random tour": (lehr.Anneal(moves=classic), "random"),
        "descent by swaps and cycles": (lehr.Descent(moves=classic), None),
        "annealing by swaps and cycles": (lehr.Anneal(moves=classic), None),
        **{f'`"{name}"`': (name, None) for name in ("descent", "anneal", "lin-kernighan", "genetic", "auto")},
    }
    for title, (method, start) in methods.items():
        results = [
            lehr.solve(_shuffled(problem, seed)(), method=method, start=start, seed=seed) for seed in settings.seeds
        ]
        yield {
            f"method on {name}": title,
            "% above the optimum": _gap([result.value for result in results], optimum),
            "seconds": spread(result.seconds for result in results),
        }
