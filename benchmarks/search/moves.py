"""Users' own moves against simanneal, on its best case: a tour with 2-opt changes and a state that a slice copies."""

import random
import statistics

import numba
import numpy as np

import lehr
from benchmarks.harness import benchmark, figure, spread, timed

PEER_STEPS = 400_000


def length(tour, distance):
    total = 0.0
    for k in range(len(tour)):
        total += distance[tour[k - 1]][tour[k]]
    return total


def propose(tour, rng, distance):
    i, j = rng.randrange(len(tour) - 1), rng.randrange(len(tour) - 1)
    return (i, j) if i < j else (j, i)


def change(tour, move, distance):
    i, j = move
    a, b, c, d = tour[i - 1], tour[i], tour[j], tour[j + 1]
    return distance[a][c] + distance[b][d] - distance[a][b] - distance[c][d]


def reverse_by_slice(tour, move, distance):
    i, j = move
    tour[i : j + 1] = tour[i : j + 1][::-1]


def reverse_by_loop(tour, move, distance):
    i, j = move
    while i < j:
        tour[i], tour[j] = tour[j], tour[i]
        i, j = i + 1, j - 1


def with_simanneal(distance, hot, cold, seed):
    import simanneal

    class Tour(simanneal.Annealer):
        copy_strategy, updates, Tmax, Tmin, steps = "slice", 0, hot, cold, PEER_STEPS

        def move(self):
            tour = self.state
            i, j = random.randrange(len(tour) - 1), random.randrange(len(tour) - 1)
            i, j = (i, j) if i < j else (j, i)
            a, b, c, d = tour[i - 1], tour[i], tour[j], tour[j + 1]
            tour[i : j + 1] = tour[i : j + 1][::-1]
            return distance[a][c] + distance[b][d] - distance[a][b] - distance[c][d]

        def energy(self):
            return length(self.state, distance)

    random.seed(seed)
    return Tour(list(range(len(distance)))).anneal()[1]


@benchmark(cores=1, peers=["simanneal"])
def own_moves(settings):
    compiled_length, *compiled_move = map(numba.njit, (length, propose, change, reverse_by_loop))
    for cities in 30, 100, 1000:
        points = np.random.default_rng(cities).random((cities, 2))
        distance = np.linalg.norm(points[:, None] - points, axis=2)
        lists, hot, cold = distance.tolist(), cities**-0.5, 0.02 * cities**-0.5
        compiled = lehr.Problem(compiled_length, lehr.Permutation(cities), distance, move=lehr.Move(*compiled_move))
        plain = lehr.Problem(length, list(range(cities)), lists, move=lehr.Move(propose, change, reverse_by_slice))
        options = {"method": "anneal", "runs": 1, "schedule": lehr.Schedule("geometric", hot=hot, cold=cold)}
        lehr.solve(compiled, steps=10, **options)
        rates, lengths = {"compiled": [], "plain": [], "peer": []}, {"plain": [], "peer": []}
        for seed in settings.seeds:
            rates["compiled"].append(
                20 * PEER_STEPS / timed(lehr.solve, compiled, steps=20 * PEER_STEPS, seed=seed, **options)[1]
            )
            result, seconds = timed(lehr.solve, plain, steps=PEER_STEPS, seed=seed, **options)
            rates["plain"].append(PEER_STEPS / seconds)
            lengths["plain"].append(result.value)
            value, seconds = timed(with_simanneal, lists, hot, cold, seed)
            rates["peer"].append(PEER_STEPS / seconds)
            lengths["peer"].append(value)
        peer = statistics.mean(rates["peer"])
        yield {
            "cities": f"{cities:,}",
            "simanneal, k/s": spread(np.array(rates["peer"]) / 1000),
            "Lehr compiled, k/s": spread(np.array(rates["compiled"]) / 1000),
            "ratio": figure(statistics.mean(rates["compiled"]) / peer),
            "Lehr plain, k/s": spread(np.array(rates["plain"]) / 1000),
            "its ratio": figure(statistics.mean(rates["plain"]) / peer),
            "tour, simanneal": spread(lengths["peer"]),
            "Lehr plain": spread(lengths["plain"]),
        }
