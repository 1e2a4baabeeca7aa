"""Small networks of ±1 units, whose energy is −½ sᵀWs."""

import numpy as np

import lehr


def network(draws):
    """The problem whose weights are the upper triangle of these numbers."""
    return lehr.Ising(-np.triu(draws, 1))


def every_state(problem, temperature=1.0, clamp=None):
    """All the states that obey the clamp, the lowest first, with their energies and their Boltzmann probabilities."""
    enumerated = lehr.solve(problem, method="exact", clamp=clamp, top=2**problem.size)
    probabilities = np.exp(-enumerated.top_values / temperature - log_z(problem, temperature, clamp))
    return enumerated.top_solutions.astype(int), enumerated.top_values, probabilities


def log_z(problem, temperature=1.0, clamp=None):
    return lehr.sample(problem, method="exact", temperature=temperature, clamp=clamp, draws=1, seed=0).log_evidence
