"""Placing departments in a grid of rooms so that traffic travels least. A swap finds its change in O(n), not O(n²)."""

import numba
import numpy as np

import lehr

SIDE = 6
rooms = np.array([(row, column) for row in range(SIDE) for column in range(SIDE)])
distance = abs(rooms[:, None] - rooms).sum(axis=2)

# Traffic runs between departments that are neighbours in a hidden plan, so the least possible cost is known.
generator = np.random.default_rng(0)
hidden = generator.permutation(len(rooms))
traffic = np.triu(generator.integers(1, 10, distance.shape) * (distance[np.ix_(hidden, hidden)] == 1))
traffic += traffic.T
least = traffic.sum()


@numba.njit
def travel(room, data):
    traffic, distance = data
    total = 0
    for i in range(len(room)):
        for j in range(len(room)):
            total += traffic[i, j] * distance[room[i], room[j]]
    return total


@numba.njit
def two_departments(room, rng, data):
    return rng.randrange(len(room)), rng.randrange(len(room))


@numba.njit
def swap_change(room, move, data):
    (traffic, distance), (i, j) = data, move
    change = 0
    for k in range(len(room)):
        if k != i and k != j:
            change += (traffic[i, k] - traffic[j, k]) * (distance[room[j], room[k]] - distance[room[i], room[k]])
    return 2 * change


@numba.njit
def swap(room, move, data):
    i, j = move
    room[i], room[j] = room[j], room[i]


move = lehr.Move(two_departments, swap_change, swap)
problem = lehr.Problem(travel, lehr.Permutation(len(rooms)), data=(traffic, distance), move=move)
result = lehr.solve(problem, target=least, seconds=30)

print(f"travel {result.value}, where the least possible is {least}, after {result.seconds:.2f} s")
print(result.solution.argsort().reshape(SIDE, SIDE))
