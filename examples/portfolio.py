"""The 5 of 24 assets whose equal stakes have the best return for their risk."""

import itertools

import numpy as np
from scipy.optimize import LinearConstraint

import lehr

ASSETS, HELD, CAUTION = 24, 5, 4
rng = np.random.default_rng(0)
history = rng.normal(0.004, 0.03, (250, ASSETS)) + rng.normal(0, 0.02, (250, 1)) * rng.random(ASSETS)
costs = CAUTION * np.cov(history.T) / HELD**2 - np.diag(history.mean(axis=0)) / HELD

names = [f"asset {k}" for k in range(ASSETS)]
result = lehr.solve(lehr.Qubo(costs, constraints=LinearConstraint(np.ones(ASSETS), HELD, HELD), labels=names))

# So few can still be listed, for comparison.
least = min(costs[np.ix_(each, each)].sum() for each in itertools.combinations(range(ASSETS), HELD))
print([name for name, held in result.as_dict().items() if held], f"cost {result.value:.6f}, at best {least:.6f}")
