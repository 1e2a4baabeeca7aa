"""The quadratic assignment problem (QAP): departments in a grid of rooms. A swap's change in cost takes O(n)."""

import numba
import numpy as np

import lehr

SIDE = 6
rooms = np.array([(row, column) for row in range(SIDE) for column in range(SIDE)])
distance = abs(rooms[:, None] - rooms).sum(axis=2)

# Flow runs between departments that are neighbours in a planted solution, so the optimum is known.
generator = np.random.default_rng(0)
planted = generator.permutation(len(rooms))
flow = np.triu(generator.integers(1, 10, distance.shape) * (distance[np.ix_(planted, planted)] == 1))
flow += flow.T
optimum = flow.sum()


@numba.njit
def cost(room, data):
    flow, distance = data
    total = 0
    for i in range(len(room)):
        for j in range(len(room)):
            total += flow[i, j] * distance[room[i], room[j]]
    return total


@numba.njit
def two_departments(room, rng, data):
    return rng.randrange(len(room)), rng.randrange(len(room))


@numba.njit
def swap_change(room, move, data):
    (flow, distance), (i, j) = data, move
    change = 0
    for k in range(len(room)):
        if k != i and k != j:
            change += (flow[i, k] - flow[j, k]) * (distance[room[j], room[k]] - distance[room[i], room[k]])
    return 2 * change


@numba.njit
def swap(room, move, data):
    i, j = move
    room[i], room[j] = room[j], room[i]


move = lehr.Move(two_departments, swap_change, swap)
problem = lehr.Problem(cost, lehr.Permutation(len(rooms)), data=(flow, distance), move=move)
result = lehr.solve(problem, target=optimum, seconds=30)

print(f"cost {result.value}, where the optimum is {optimum}, after {result.seconds:.2f} s")
print(result.solution.argsort().reshape(SIDE, SIDE))
