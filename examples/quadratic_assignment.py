"""The quadratic assignment problem (QAP): departments in a grid of rooms, with traffic between them."""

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

result = lehr.solve(lehr.QuadraticAssignment(flow, distance), target=optimum, seconds=30)

print(f"cost {result.value}, where the optimum is {optimum}, after {result.seconds:.2f} s")
print(result.solution.argsort().reshape(SIDE, SIDE))
