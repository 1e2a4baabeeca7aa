"""Slow, obvious twins that supply expected answers."""

import math

import numpy as np
from scipy import sparse


def all_states(size, domain=(-1, 1)):
    bits = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    return np.where(bits, domain[1], domain[0])


def all_values(problem):
    """The objective of every state, in the order of `all_states`, straight from its definition."""
    states, pairs = all_states(problem.size, problem.domain), problem.quadratic.tocoo()
    left, right = states[:, pairs.row], states[:, pairs.col]
    if type(problem).__name__ == "MaxCut":
        return (left != right) @ pairs.data
    return (left * right) @ pairs.data + states @ problem.linear + problem.offset


def optimum(problem):
    values = all_values(problem)
    return values.max() if problem.maximize else values.min()


def best_single_flip(problem, solution):
    """How much the best single flip would improve the objective; not positive at a local optimum."""
    value, gains = problem.evaluate(solution), []
    for i in range(problem.size):
        other = solution.copy()
        other[i] = sum(problem.domain) - other[i]
        gains.append((problem.evaluate(other) - value) * (1 if problem.maximize else -1))
    return max(gains)


def couplings(model):
    """A spin model's symmetric matrix, in Python integers, which cannot overflow."""
    matrix = np.zeros((model.size, model.size), object)
    for i in range(model.size):
        for k in range(model.starts[i], model.starts[i + 1]):
            matrix[i, model.columns[k]] = matrix[model.columns[k], i] = int(model.weights[k])
    return matrix


def energy(model, up):
    spins = np.where(up, 1, -1).astype(object)
    return spins @ couplings(model) @ spins // 2 + spins @ model.fields.astype(object)


def flip_costs(model, up):
    spins = np.where(up, 1, -1)
    upper = sparse.csr_array((model.weights, model.columns, model.starts), shape=(model.size,) * 2)
    return -2 * spins * (upper @ spins + spins @ upper + model.fields)


def next_word(word):
    return (word * 6364136223846793005 + 1442695040888963407) % 2**64


def anneal(model, up, word, ladder, variates, sweeps, visits):
    """Anneal runs one flip at a time, with the random numbers that the kernels use.

    `visits` lists, for each random word of a sweep, the (run, variable) that reads each successive threshold.
    Returns the final spins and each run's lowest energy at the end of a sweep.
    """
    matrix, fields = couplings(model), model.fields.astype(object)
    spins = np.where(up, 1, -1).astype(object)
    lowest = [energy(model, row) for row in up]
    for sweep in range(sweeps):
        half_temperature = ladder[int((sweep + 0.5) / sweeps * len(ladder))] / 2
        thresholds = [math.floor(scaled) for scaled in variates * np.float32(half_temperature)]
        word = next_word(word)
        thresholds[64] = int((math.log(4096) - math.log(((word >> 32) + 0.5) / 2**32)) * half_temperature)
        for readers in visits:
            word = next_word(word)
            for place, (run, i) in enumerate(readers, word >> 52):
                if -spins[run, i] * (matrix[i] @ spins[run] + fields[i]) <= thresholds[place]:
                    spins[run, i] *= -1
        lowest = [min(old, energy(model, row > 0)) for old, row in zip(lowest, spins, strict=True)]
    return spins > 0, lowest


def chain_distribution(energies, chances, betas, *, heat_bath, at_random):
    """The chance of each of `all_states` after a sweep at each beta, from their energies and their chances before."""
    states = np.arange(len(energies))
    size = len(energies).bit_length() - 1

    def update(chances, i, beta):
        other = states ^ (1 << i)
        odds = np.exp(np.clip(beta * (energies - energies[other]), -700, 700))
        leaving = chances * (odds / (1 + odds) if heat_bath else np.minimum(odds, 1))
        return chances - leaving + leaving[other]

    for beta in betas:
        for i in range(size):
            chances = np.mean([update(chances, k, beta) for k in (range(size) if at_random else [i])], axis=0)
    return chances
