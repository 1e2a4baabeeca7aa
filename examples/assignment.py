"""An assignment problem of 20 workers and 20 jobs. Lehr detects that the constraints make a permutation."""

import numpy as np
from scipy.optimize import LinearConstraint, linear_sum_assignment

import lehr

N = 20
hours = np.random.default_rng(0).integers(1, 100, size=(N, N))
constraints = {
    "worker": LinearConstraint(np.kron(np.eye(N), np.ones(N)), 1, 1),
    "job": LinearConstraint(np.kron(np.ones(N), np.eye(N)), 1, 1),
}
result = lehr.solve(lehr.Qubo(hours.ravel(), constraints=constraints))

# With linear costs alone SciPy is exact, and the better tool. Lehr also takes costs between pairs of assignments.
optimum = hours[linear_sum_assignment(hours)].sum()
print(result.solution.reshape(N, N).argmax(axis=1), f"{result.value} hours, optimum {optimum}")
