"""Boltzmann machines by brute force."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from lehr.boltzmann.network import NetworkModel, new_wiring


def random_network(seed, n_visible, n_hidden, connections="full", groups=(), scale=0.6, shared=None):
    rng, wiring = np.random.default_rng(seed), new_wiring(n_visible, n_hidden, connections, groups, shared)
    weights = np.triu(rng.normal(0, scale, wiring.links.shape) * wiring.links)
    return NetworkModel(wiring, weights + weights.T, rng.normal(0, scale, wiring.size), rng.normal(0, 0.3, wiring.size))


def all_states(size, groups=()):
    states = np.array(list(itertools.product([-1, 1], repeat=size)), np.int8)
    return states[np.all([states[:, 0] != 0, *((states[:, list(g)] > 0).sum(axis=1) == 1 for g in groups)], axis=0)]


def log_weights(weights, biases, states):
    return np.einsum("si,ij,sj->s", states, weights, states) / 2 + states @ biases


def given(network, row):
    """The log sum, the means and the second moments over the states that agree with a row."""
    states = all_states(network.wiring.size, network.wiring.groups.listed())
    states = states[((states[:, : len(row)] == row) | (row == 0)).all(axis=1)]
    logs = log_weights(network.weights, network.biases, states)
    probs = np.exp(logs - logsumexp(logs))
    return logsumexp(logs), probs @ states, (states.T * probs) @ states


def partial_rows(network, seed, count, unknown=0.5):
    """Visible rows with some units unknown. A group is known, unknown, or has some members ruled out."""
    rng, wiring = np.random.default_rng(seed), network.wiring
    rows = rng.choice(all_states(wiring.size, wiring.groups.listed()), count)
    rows[rng.random(rows.shape) < unknown] = 0
    for group in wiring.groups.listed():
        rows[:, group] = np.where(
            (rows[:, group] > 0).any(axis=1, keepdims=True) & (rows[:, group] == 0), -1, rows[:, group]
        )
    return rows[:, : wiring.n_visible]


def p_value(draws, states, probs):
    counts = (draws[:, None] == states).all(axis=2).sum(axis=0)
    assert counts.sum() == len(draws)
    rare = probs * len(draws) < 10
    pooled = (np.r_[each[~rare], each[rare].sum() + 1e-9] for each in (counts, probs * len(draws)))
    return stats.chisquare(*pooled).pvalue
