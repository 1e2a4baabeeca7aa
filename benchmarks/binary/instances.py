"""Public instances, found by name in the data folder, and generated ones."""

import numpy as np
from scipy import sparse

import lehr

SMALL_GSET = ["G1", "G11", "G14", "G22", "G32", "G35", "G43", "G48"]
GSET = [*SMALL_GSET, "G55", "G70", "G81"]


def path_of(settings, name):
    for ending in "", ".gz", ".rud.gz", ".txt", ".txt.gz", ".sparse", ".dat":
        if (path := settings.data / "binary" / f"{name}{ending}").exists():
            return path
    raise SystemExit(f"{name} is not in {settings.data / 'binary'}")


def public(settings, name, instance=None):
    return lehr.read(path_of(settings, name), format="orlib" if name.startswith("bqp") else None, instance=instance)


def with_normal_weights(problem):
    weights = problem.quadratic.copy().astype(float)
    weights.data = np.random.default_rng(0).normal(size=weights.nnz)
    return lehr.MaxCut(weights)


def cubic_graph_edges(size):
    """A random cycle through all vertices plus a random perfect matching, less the few edges that occur in both."""
    generator = np.random.default_rng(0)
    cycle, matching = generator.permutation(size), generator.permutation(size)
    ends = np.sort([np.r_[cycle, matching[::2]], np.r_[np.roll(cycle, 1), matching[1::2]]], axis=0)
    return np.array(np.divmod(np.unique(ends[0] * size + ends[1]), size))


def _graph(ends, weights, size):
    ends = np.sort(ends, axis=0)
    return sparse.coo_array((weights * (ends[0] != ends[1]), tuple(ends)), shape=(size, size))


def lattice(side, dimensions, weights):
    sites = np.arange(side**dimensions).reshape((side,) * dimensions)
    ends = np.hstack([[sites.ravel(), np.roll(sites, 1, axis).ravel()] for axis in range(dimensions)])
    return _graph(ends, weights(ends.shape[1]), sites.size)


def dense_qubo(size, seed=0):
    upper = np.triu(np.random.default_rng(seed).integers(-100, 101, (size, size)))
    return lehr.Qubo(upper + np.triu(upper, 1), maximize=True)


def ordinary_problems():
    """Problems with what benchmark graphs lack: fields, weights of many scales, hubs and penalties."""
    generator = np.random.default_rng(2027)
    size = 3000
    ends = generator.integers(size, size=(2, 5 * size))
    count = ends.shape[1]
    yield (
        "normal weights and fields",
        lehr.Ising(_graph(ends, generator.normal(size=count), size), generator.normal(size=size)),
    )
    scales = generator.choice([-1, 1], count) * 10 ** generator.uniform(-4, 4, count)
    yield "weights from 1e-4 to 1e4", lehr.Ising(_graph(ends, scales, size))
    # Ends drawn with a power-law bias give a few vertices of degree near 1,000 and leave many isolated.
    biased = (size * generator.random((2, count)) ** 3).astype(int)
    yield "hubs", lehr.MaxCut(_graph(biased, np.ones(count), size))
    prizes = sparse.diags_array(generator.uniform(1, 10, size))
    yield "weighted independent set", lehr.Qubo(prizes - _graph(ends, np.full(count, 11.0), size), maximize=True)
    yield "3D lattice, normal weights", lehr.Ising(lattice(14, 3, lambda edges: generator.normal(size=edges)))
