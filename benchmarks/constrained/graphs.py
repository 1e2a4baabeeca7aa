"""DIMACS colourings against TabuCol, and independent sets against CP-SAT, in the forms in which people write them."""

import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy import sparse

import lehr
from benchmarks.constrained import graph_models
from benchmarks.harness import benchmark, figure, spread

COLOURING_SECONDS, SET_SECONDS = 10, 5
COLOURS = {"DSJC250.5": 28, "DSJC500.5": 49, "le450_15c": 15}
BEST_SETS = {"C2000.9": 80, "frb59-26-2": 59}
# The textbook model is given this many more colours than it needs.
SPARE_COLOURS = 6


@numba.njit(nogil=True)
def tabucol_moves(starts, neighbours, colours, table, tabu, clashing, places, totals, rng, moves):
    """Galinier and Hao's version, with a table of clashes, a list of the clashing vertices, and aspiration."""
    now, cost, best, count = totals
    for _ in range(moves):
        if not cost:
            break
        now, least, ties, vertex, colour = now + 1, 1 << 30, 0, -1, -1
        for v in clashing[:count]:
            row, until, own = table[v], tabu[v], colours[v]
            for c in range(len(row)):
                change = row[c] - row[own]
                if change <= least and c != own and (until[c] <= now or cost + change < best):
                    ties = ties + 1 if change == least else 1
                    least = change
                    if ties == 1 or rng.random() * ties < 1:
                        vertex, colour = v, c
        if vertex < 0:
            continue
        old, colours[vertex] = colours[vertex], colour
        tabu[vertex, old] = now + 1 + int(10 * rng.random() + 0.6 * count)
        cost += least
        best = min(best, cost)
        for k in range(starts[vertex], starts[vertex + 1]):
            v = neighbours[k]
            table[v, old] -= 1
            table[v, colour] += 1
            if colours[v] == old or colours[v] == colour:
                count = relist(v, table[v, colours[v]] > 0, clashing, places, count)
        count = relist(vertex, table[vertex, colour] > 0, clashing, places, count)
    totals[:] = now, cost, best, count


@numba.njit(inline="always")
def relist(vertex, clashes, clashing, places, count):
    if clashes and places[vertex] < 0:
        clashing[count], places[vertex] = vertex, count
        count += 1
    elif not clashes and places[vertex] >= 0:
        count -= 1
        clashing[places[vertex]], places[clashing[count]] = clashing[count], places[vertex]
        places[vertex] = -1
    return count


def tabucol(adjacency, count, seed, seconds, solved):
    """The fewest clashes from a greedy start, and when it first had them. It stops once any run has `solved`."""
    began, rng, size = time.perf_counter(), np.random.default_rng(seed), adjacency.shape[0]
    starts, neighbours = adjacency.indptr.astype(np.uint32), adjacency.indices.astype(np.uint32)
    colours, table = np.zeros(size, np.uint16), np.zeros((size, count), np.int16)
    for vertex in rng.permutation(size):
        colours[vertex] = table[vertex].argmin()
        table[neighbours[starts[vertex] : starts[vertex + 1]], colours[vertex]] += 1
    own = table[np.arange(size), colours]
    clashing = np.argsort(own == 0, kind="stable").astype(np.uint32)
    state = colours, table, np.zeros((size, count), np.int32), clashing, np.where(own > 0, np.argsort(clashing), -1)
    totals, record = np.array([0, own.sum() // 2, own.sum() // 2, np.count_nonzero(own)]), (np.inf, 0)
    while not solved and (record[0] == np.inf or time.perf_counter() - began < seconds):
        tabucol_moves(starts, neighbours, *state, totals, rng, 5000)
        record = min(record, (int(totals[2]), time.perf_counter() - began))
        solved += [seed] * (record[0] == 0)
    return record


def by_tabucol(adjacency, count, seconds):
    solved = []
    with ThreadPoolExecutor(2) as threads:
        return min(threads.map(lambda seed: tabucol(adjacency, count, seed, seconds, solved), range(2)))


def edges_of(graph):
    return np.column_stack(sparse.triu(graph.edges).tocoo().coords)


def reaching(problem, target, seeds):
    results = [lehr.solve(problem, seconds=COLOURING_SECONDS, target=target, seed=seed) for seed in seeds]
    reached = sum(each.feasible and each.value <= target for each in results)
    missed = "" if reached == len(results) else f", {reached} of {len(results)}"
    return f"{figure(np.mean([each.seconds for each in results]))} s{missed}"


@benchmark(cores=2)
def dimacs_colourings(settings):
    for name, count in COLOURS.items():
        graph = lehr.read(settings.data / f"models/graphs/{name}.col.xz", find="colouring")
        shape, seeds = (edges_of(graph), graph.size), settings.seeds
        by_tabucol(graph.edges, count, 0)
        clashes, seconds = by_tabucol(graph.edges, count, COLOURING_SECONDS)
        counted = graph_models.clashes_counted(*shape, count)
        yield {
            "graph": name,
            "colours": count,
            "as a graph": reaching(lehr.GraphProblem(graph.edges, "colouring", colours=count), count, seeds),
            "clashes counted": reaching(counted, 0, seeds),
            "clashes forbidden": reaching(graph_models.clashes_forbidden(*shape, count), 0, seeds),
            "fewest colours": reaching(graph_models.fewest_colours(*shape, count + SPARE_COLOURS), count, seeds),
            "TabuCol": f"{clashes} left after {figure(seconds)} s" if clashes else f"{figure(seconds)} s",
            "as few, counted": reaching(counted, clashes, seeds),
        }


def by_cp_sat(edges, size):
    from ortools.sat.python import cp_model

    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    chosen = [model.new_bool_var("") for _ in range(size)]
    for u, v in edges.tolist():
        model.add_at_most_one(chosen[u], chosen[v])
    model.maximize(sum(chosen))
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = SET_SECONDS, 8
    return f"{solver.objective_value:.0f}" if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else "none"


@benchmark(cores=2, peers=("ortools",))
def independent_sets(settings):
    for name, best in BEST_SETS.items():
        graph = lehr.read(settings.data / f"models/graphs/{name}.mis.xz", find="independent-set")
        rows = graph_models.independent_set(edges_of(graph), np.ones(graph.size))
        values = [lehr.solve(rows, seconds=SET_SECONDS, target=best, seed=seed).value for seed in settings.seeds]
        yield {
            "graph": name,
            "best known": best,
            f"Lehr, {SET_SECONDS} s": spread(values),
            f"CP-SAT, {SET_SECONDS} s": by_cp_sat(edges_of(graph), graph.size),
        }
