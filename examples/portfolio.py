"""Mean-variance portfolio selection with a cardinality constraint: 5 of 24 assets, in equal weights."""

import itertools

import numpy as np
from scipy.optimize import LinearConstraint

import lehr

ASSETS, HELD, RISK_AVERSION = 24, 5, 4
rng = np.random.default_rng(0)
returns = rng.normal(0.004, 0.03, (250, ASSETS)) + rng.normal(0, 0.02, (250, 1)) * rng.random(ASSETS)
costs = RISK_AVERSION * np.cov(returns.T) / HELD**2 - np.diag(returns.mean(axis=0)) / HELD

names = [f"asset {k}" for k in range(ASSETS)]
result = lehr.solve(lehr.Qubo(costs, constraints=LinearConstraint(np.ones(ASSETS), HELD, HELD), labels=names))

# So few subsets can be enumerated, for comparison.
optimum = min(costs[np.ix_(each, each)].sum() for each in itertools.combinations(range(ASSETS), HELD))
print([name for name, held in result.as_dict().items() if held], f"cost {result.value:.6f}, optimum {optimum:.6f}")
