"""Problems on graphs, for the promises that every run makes."""

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr


def map_to_colour():
    return lehr.GraphProblem(nx.gnp_random_graph(150, 0.12, seed=0), "colouring")


def heavy_clique(scale=1.0):
    weights = np.random.default_rng(0).integers(1, 1000, 400) * scale
    return lehr.GraphProblem(nx.gnp_random_graph(400, 0.9, seed=0), "clique", weights=weights)


def sparse_set(scale=1.0):
    weights = np.random.default_rng(0).integers(1, 1000, 600) * scale
    return lehr.GraphProblem(nx.gnm_random_graph(600, 6000, seed=0), "independent-set", weights=weights)


def counted_clashes(scale=1.0):
    edges = sparse.triu(nx.to_scipy_sparse_array(nx.gnp_random_graph(100, 0.5, seed=0)))
    one_each = LinearConstraint(sparse.kron(sparse.eye_array(100), np.ones((1, 10))), 1, 1)
    return lehr.Qubo(sparse.kron(edges, sparse.eye_array(10)) * scale, constraints=one_each)


def tiny():
    finds = "colouring", "independent-set", "clique"
    return [(lehr.GraphProblem(nx.empty_graph(size), find), size) for size in (0, 1) for find in finds]
