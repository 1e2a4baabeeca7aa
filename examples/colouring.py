"""Graph colouring, with 3 colours and 500 vertices. There is no objective: any feasible state will do."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr

VERTICES, COLOURS = 500, 3
rng = np.random.default_rng(0)
planted = rng.integers(COLOURS, size=VERTICES)
edges = np.array([(u, v) for u, v in rng.integers(VERTICES, size=(1500, 2)) if planted[u] != planted[v]])

# Variable 3v + c is on if vertex v has colour c.
incidence = (
    sparse.eye_array(VERTICES, format="csr")[edges[:, 0]] + sparse.eye_array(VERTICES, format="csr")[edges[:, 1]]
)
constraints = {
    "one colour": LinearConstraint(sparse.kron(sparse.eye_array(VERTICES), np.ones((1, COLOURS))), 1, 1),
    "edge": LinearConstraint(sparse.kron(incidence, sparse.eye_array(COLOURS)), ub=1),
}
result = lehr.solve(lehr.Qubo(np.zeros(VERTICES * COLOURS), constraints=constraints), seconds=60)

colours = result.solution.reshape(VERTICES, COLOURS).argmax(axis=1)
conflicts = (colours[edges[:, 0]] == colours[edges[:, 1]]).sum()
print(f"{conflicts} of {len(edges)} edges join equal colours, after {result.seconds:.2f} s")
