"""Models in which jobs go to agents of limited capacity. Variables are by job and then agent, with any others last."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr


def capacity_model(costs, needs, capacities, *, fewest=1, extra=None, extra_costs=(), most=1):
    """`needs` is resources × jobs × agents. `extra` has, for each resource and agent, the other variables' terms."""
    (jobs, agents), more = costs.shape, len(extra_costs)
    by_agent = sparse.kron(np.ones((1, jobs)), sparse.eye_array(agents))
    loads = sparse.vstack([by_agent @ sparse.diags_array(each.ravel(), dtype=float) for each in needs])
    loads = sparse.hstack([loads, sparse.csr_array(extra)]) if more else loads
    once = sparse.hstack([sparse.kron(sparse.eye_array(jobs), np.ones((1, agents))), sparse.csr_array((jobs, more))])
    return lehr.Model(
        np.r_[costs.ravel(), extra_costs],
        integrality=1,
        bounds=(0, np.r_[np.ones(costs.size), np.full(more, most)]),
        constraints=[LinearConstraint(once, fewest, 1), LinearConstraint(loads, ub=np.ravel(capacities))],
    )


def read_assignment(path):
    """A generalised assignment in OR-Library's format."""
    agents, jobs, *numbers = map(int, path.read_text().split())
    costs, needs = np.reshape(numbers[:-agents], (2, agents, jobs))
    return capacity_model(costs.T, needs.T[None], numbers[-agents:])


def generalised_assignment(jobs, agents, seed, resources=1):
    """Chu and Beasley's type D, in which cheap choices need more. Further resources follow the first loosely."""
    rng = np.random.default_rng(seed)
    first = rng.integers(1, 101, (jobs, agents))
    needs = np.array([first, *((3 * first + rng.integers(1, 101, (resources - 1, jobs, agents))) // 4)])
    return capacity_model(111 - first + rng.integers(-10, 11, first.shape), needs, 0.8 * needs.sum(axis=1) // agents)


def multiple_knapsacks(items, sacks, seed):
    """Pisinger's weakly correlated items, with room for half of them. Profits are negative costs."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(10, 1001, (items, 1))
    profits = np.maximum(weights + rng.integers(-99, 100, (items, 1)), 1)
    room = rng.uniform(0.4, 0.6, sacks) * weights.sum() // sacks
    return capacity_model(-profits.repeat(sacks, 1), weights.repeat(sacks, 1)[None], room, fewest=0)


def bin_packing(items, seed):
    """Falkenauer's uniform class, with a tenth more bins than the volume fills."""
    sizes = np.random.default_rng(seed).integers(20, 101, (items, 1))
    bins = int(1.1 * sizes.sum() / 150) + 1
    used = {"extra": -150 * np.eye(bins), "extra_costs": np.ones(bins)}
    return capacity_model(np.zeros((items, bins)), sizes.repeat(bins, 1)[None], np.zeros(bins), **used)


def plant_location(clients, sites, seed):
    """Cornuéjols, Sridharan and Thizy's, with three times the capacity needed and one source for each client."""
    rng = np.random.default_rng(seed)
    demands, room = rng.integers(5, 36, (clients, 1)), rng.uniform(10, 160, sites)
    distances = np.linalg.norm(rng.random((clients, 1, 2)) - rng.random((sites, 2)), axis=2)
    fixed = np.rint(rng.uniform(0, 90, sites) + rng.uniform(100, 110, sites) * np.sqrt(room))
    opened = {"extra": -np.diag(np.rint(room * 3 * demands.sum() / room.sum())), "extra_costs": fixed}
    return capacity_model(np.rint(10 * demands * distances), demands.repeat(sites, 1)[None], np.zeros(sites), **opened)


def unrelated_machines(jobs, machines, seed):
    """The makespan, where a job is long or short on all machines, within 20."""
    rng = np.random.default_rng(seed)
    times = rng.integers(1, 101, (jobs, 1)) + rng.integers(1, 21, (jobs, machines))
    makespan = {"extra": -np.ones((machines, 1)), "extra_costs": [1], "most": times.max(axis=1).sum()}
    return capacity_model(np.zeros(times.shape), times[None], np.zeros(machines), **makespan)
