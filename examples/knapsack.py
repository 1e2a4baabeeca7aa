"""A knapsack of 100 items. The capacity is a constraint, so there is no penalty to choose."""

import numpy as np
from scipy.optimize import LinearConstraint

import lehr

rng = np.random.default_rng(0)
weights, profits = rng.integers(1, 1000, size=(2, 100))
capacity = weights.sum() // 3

result = lehr.solve(lehr.Qubo(profits, maximize=True, constraints=LinearConstraint(weights, ub=capacity)))

# Dynamic programming gives the true optimum, for comparison.
best = np.zeros(capacity + 1, int)
for weight, profit in zip(weights, profits, strict=True):
    best[weight:] = np.maximum(best[weight:], best[:-weight] + profit)
optimum = best[-1]

print(f"profit {result.value} (optimum {optimum}), with a weight of {weights @ result.solution} of {capacity}")
