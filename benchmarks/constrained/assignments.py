"""QAPLIB instances, against robust tabu search (Taillard, 1991) in Numba and against CP-SAT."""

import csv
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import lehr
from benchmarks.harness import benchmark, figure, spread

SECONDS, CORES = 5, 2
NAMES = "nug30", "chr25a", "tai50a", "tai50b", "tai100a", "sko100a"
# CP-SAT needs a table of all distances for each pair of items with a flow.
MOST_FOR_CP_SAT = 30


@numba.njit(inline="always")
def _swap_cost(flow, between, r, s):
    total = 0
    for k in range(len(flow)):
        total += (flow[r, k] - flow[s, k]) * (between[s, k] - between[r, k])
    return total + 2 * flow[r, s] * between[r, s]


@numba.njit(nogil=True)
def _robust_tabu(flow, between, places, deltas, tabu, totals, moves, rng):
    """For symmetric matrices. `between` holds the items' present distances, so that every inner loop is contiguous.

    `totals` are the move's number, the cost and the best cost. `tabu[r, s]` is when r may go to the place of s.
    """
    n = len(flow)
    for r in range(0 if totals[0] else n):
        for s in range(r + 1, n):
            deltas[r, s] = _swap_cost(flow, between, r, s)
    for move in range(totals[0] + 1, totals[0] + moves + 1):
        u, v, least, aspired, record, old = 0, 1, 2**62, False, totals[2] - totals[1], move - 5 * n * n
        for r in range(n):
            for s in range(r + 1, n):
                one, other, delta = tabu[r, s], tabu[s, r], deltas[r, s]
                if min(one, other) < old or delta < record:
                    if not aspired or delta < least:
                        u, v, least, aspired = r, s, delta, True
                elif delta < least and not aspired and min(one, other) < move:
                    u, v, least = r, s, delta
        totals[:2] = move, totals[1] + deltas[u, v]
        totals[2] = min(totals[2], totals[1])
        places[u], places[v] = places[v], places[u]
        for k in range(n):
            between[u, k], between[v, k] = between[v, k], between[u, k]
        for k in range(n):
            between[k, u], between[k, v] = between[k, v], between[k, u]
            tabu[k, u], tabu[k, v] = tabu[k, v], tabu[k, u]
        tabu[u, v], tabu[v, u] = move + int(8 * n * rng.random() ** 3), move + int(8 * n * rng.random() ** 3)
        flows, distances = flow[u] - flow[v], between[u] - between[v]
        for r in range(n):
            row, later_flows, later_distances = deltas[r, r + 1 :], flows[r + 1 :], distances[r + 1 :]
            for k in range(len(row)):
                row[k] -= (flows[r] - later_flows[k]) * (distances[r] - later_distances[k])
        for k in range(n):
            for moved in u, v:
                deltas[min(k, moved), max(k, moved)] = _swap_cost(flow, between, k, moved)


def robust_tabu(problem, seconds, target, seed):
    """The best value, and when it was met. One matrix must be symmetric, and both must have a zero diagonal."""
    flow, distance, rng = problem.flow, problem.distance, np.random.default_rng(seed)
    flow, distance = (flow + flow.T, distance) if (distance == distance.T).all() else (flow, distance + distance.T)
    places, n = rng.permutation(problem.size), problem.size
    flow, between = flow.astype(np.int32), distance[np.ix_(places, places)].astype(np.int32)
    deltas, tabu = np.zeros((n, n), np.int64), -np.arange(n * n).reshape(n, n)
    totals = np.array([0, *[problem.evaluate(places)] * 2])
    began, best = time.perf_counter(), (totals[2], 0.0)
    while time.perf_counter() - began < seconds and best[0] > target:
        _robust_tabu(flow, between, places, deltas, tabu, totals, 1 + 2_000_000 // n**2, rng)
        best = min(best, (totals[2], time.perf_counter() - began))
    assert totals[1] == problem.evaluate(places)
    return best


def by_cp_sat(problem):
    from ortools.sat.python import cp_model

    flow, distance = sorted((problem.flow, problem.distance), key=np.count_nonzero)
    model, n, lengths = cp_model.CpModel(), problem.size, []
    places = [model.new_int_var(0, n - 1, "") for _ in range(n)]
    model.add_all_different(places)
    for i, j in itertools.combinations(range(n), 2):
        if flow[i, j]:
            length = model.new_int_var(0, int(distance.max()), "")
            model.add_element(n * places[i] + places[j], distance.ravel().tolist(), length)
            lengths.append(2 * int(flow[i, j]) * length)
    model.minimize(sum(lengths))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SECONDS, 8
    return solver.objective_value if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


def _compared(problem, best, seeds):
    def above(value):
        return 100 * (value / best - 1)

    robust_tabu(problem, 1e-3, best, 0)
    with ThreadPoolExecutor(CORES) as pool:
        peer, seconds = min(pool.map(lambda seed: robust_tabu(problem, SECONDS, best, seed), range(CORES)))
    results = [lehr.solve(problem, seconds=SECONDS, target=best, seed=seed) for seed in seeds]
    times = [result.trace["seconds"][result.trace["value"] <= peer].min(initial=np.inf) for result in results]
    row = {
        "best known": f"{best:,}",
        "Lehr, % above": spread([above(result.value) for result in results], "{:.3f}".format),
        "robust tabu, % above": f"{above(peer):.3f}",
        "it met that after, s": figure(seconds),
        "Lehr met it after, median s": figure(np.median(times)),
    }
    if problem.size <= MOST_FOR_CP_SAT:
        value = by_cp_sat(problem)
        row["CP-SAT, % above"] = "none found" if value is None else figure(above(value))
    return row


@benchmark(cores=CORES, peers=("ortools",))
def quadratic_assignments(settings):
    with (settings.data / "models/best_known.csv").open() as file:
        known = {row[0]: row[2] for row in csv.reader(file)}
    for name in NAMES:
        problem = lehr.read(settings.data / f"models/qaplib/{name}.dat")
        yield {"instance": name} | _compared(problem, int(known[f"qaplib/{name}.dat"]), settings.seeds)
