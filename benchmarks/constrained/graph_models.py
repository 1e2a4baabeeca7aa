"""The ways in which people write colourings and independent sets as models. `edges` is an array of pairs."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr
from benchmarks.constrained.instances import one_each


def incidence(edges, size):
    return sparse.csr_array((np.ones(edges.size), (np.arange(edges.size) // 2, edges.ravel())), (len(edges), size))


def clashes_counted(edges, size, colours):
    adjacency = sparse.csr_array((np.ones(len(edges)), edges.T), (size, size))
    return lehr.Qubo(sparse.kron(adjacency, sparse.eye_array(colours), "csr"), constraints=one_each(size, colours))


def clashes_forbidden(edges, size, colours):
    apart = LinearConstraint(sparse.kron(incidence(edges, size), sparse.eye_array(colours), "csr"), ub=1)
    return lehr.Qubo(np.zeros(size * colours), constraints=[one_each(size, colours), apart])


def fewest_colours(edges, size, colours):
    """The textbook's: x[u, c] + x[v, c] ≤ used[c], and used[c + 1] ≤ used[c]. The last variables are `used`."""
    eye, one = sparse.eye_array(colours, format="csr"), one_each(size, colours).A
    blocks = [
        [one, None],
        [sparse.kron(incidence(edges, size), eye, "csr"), sparse.kron(-np.ones((len(edges), 1)), eye, "csr")],
        [None, eye[1:] - eye[:-1]],
    ]
    matrix = sparse.block_array(blocks, format="csr")
    grouping = np.arange(matrix.shape[0]) < size
    rows = LinearConstraint(matrix, np.where(grouping, 1, -np.inf), grouping * 1)
    return lehr.Qubo(np.r_[np.zeros(size * colours), np.ones(colours)], constraints=rows)


def independent_set(edges, weights):
    return lehr.Qubo(weights, maximize=True, constraints=LinearConstraint(incidence(edges, len(weights)), ub=1))
