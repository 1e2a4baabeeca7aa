"""The parts of the solver, each against a naive twin or an invariant."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import lehr
from lehr.numerics.random import new_rng_state
from lehr.tours.candidates import CandidateTask
from lehr.tours.circuit import NEIGHBOURS
from lehr.tours.construction import greedy_tour, random_tour
from lehr.tours.eax import SLOTS, TourPopulation, breed, count_edges, new_eax_workspace
from lehr.tours.lin_kernighan import LkTask
from lehr.tours.reduction import TourReduction
from lehr.tours.subtours import joined
from tests.tours.problems import matrix_of, random_tsp


def listed(problem):
    reduction = TourReduction(problem)
    circuit = reduction.circuit
    CandidateTask(circuit, reduction.tree, range(circuit.dummy)).advance(0, circuit.dummy, circuit.dummy)
    return reduction, circuit


def edges_of(order):
    return {frozenset(pair) for pair in zip(order.tolist(), np.roll(order, 1).tolist(), strict=True)}


@pytest.mark.parametrize("kind", ["plane", "space", "globe", "symmetric"])
@pytest.mark.parametrize("size", [5, 9, 64, 333])
def test_lists_begin_with_the_true_nearest(kind, size):
    problem = random_tsp(size, 0, kind)
    reduction, circuit = listed(problem)
    matrix = matrix_of(problem)[np.ix_(reduction.cities, reduction.cities)] / problem.geometry.unit
    np.fill_diagonal(matrix, np.inf)
    assert circuit.near_lengths[:, :3] == pytest.approx(np.sort(matrix)[:, :3])
    ranks = min(size - 1, NEIGHBOURS)
    assert circuit.near_lengths[:, :ranks] == pytest.approx(np.take_along_axis(matrix, circuit.near[:, :ranks], 1))


def test_lists_hold_the_spanning_tree_of_clusters_and_lines():
    generator = np.random.default_rng(0)
    clusters = np.repeat(generator.random((10, 2)), 40, axis=0) + generator.normal(size=(400, 2)) * 1e-4
    lines = np.c_[generator.random(400), np.arange(400) % 3]
    for points in clusters, lines:
        reduction, circuit = listed(lehr.Tsp(points))
        tree = minimum_spanning_tree(1 + cdist(points[reduction.cities], points[reduction.cities])).tocoo()
        assert all(b in circuit.near[a] for a, b in zip(tree.row, tree.col, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_greedy_takes_nearly_the_edges_that_sorting_would(seed):
    problem = random_tsp(200, seed, "symmetric")
    reduction, circuit = listed(problem)
    matrix, path, degree, chosen = matrix_of(problem), list(range(200)), [0] * 200, set()
    for _, a, b in sorted((matrix[i, j], i, j) for i in range(200) for j in range(i)):
        if degree[a] < 2 and degree[b] < 2 and path[a] != path[b]:
            path = [path[a] if each == path[b] else each for each in path]
            degree[a], degree[b] = degree[a] + 1, degree[b] + 1
            chosen.add(frozenset((a, b)))
    assert len(chosen & edges_of(greedy_tour(circuit, reduction.tree))) > 180


@pytest.mark.parametrize("kind", ["plane", "asymmetric", "ties"])
@pytest.mark.parametrize("shape", ["closed", "fixed"])
def test_kicks_never_lengthen_a_tour_and_keep_its_arrays_true(kind, shape):
    reduction, circuit = listed(random_tsp(80, 0, kind, shape))
    generator = np.random.default_rng(0)
    order = random_tour(circuit, generator)
    improver, lengths = LkTask(circuit, order, order, generator, kicks=True), [circuit.length(order)]
    for step in range(150):
        improver.advance(step, step + 1, 150)
        tour = improver._tour
        assert tour.places[tour.order].tolist() == list(range(circuit.size))
        assert tour.weights.tolist() == circuit.weights(tour.order).tolist()
        lengths.append(circuit.length(tour.order))
    assert np.diff(lengths).max() < 1e-9 < lengths[0] - lengths[-1]
    reduction.problem.evaluate(reduction.tour_of(improver.order))


@pytest.mark.parametrize("kind", ["plane", "asymmetric"])
@pytest.mark.parametrize("blocks", [False, True])
def test_breeding_keeps_true_lengths_and_counts(kind, blocks):
    reduction, circuit = listed(random_tsp(150, 0, kind, "fixed"))
    generator = np.random.default_rng(0)
    orders = np.array([greedy_tour(circuit, reduction.tree, 2.0, generator) for _ in range(8)])

    def census():
        counts = np.zeros(SLOTS * circuit.size, np.int16)
        for order in orders:
            count_edges(order, counts, 1)
        return np.argsort(orders).astype(np.int32), np.array([circuit.length(order) for order in orders]), counts

    population, before = TourPopulation(orders, *census(), np.sqrt(np.arange(20.0))), census()[1]
    pairs = np.array([generator.choice(8, 2, replace=False) for _ in range(100)], np.int32)
    breed(circuit, population, new_eax_workspace(circuit.size), new_rng_state(generator), pairs, blocks)
    for kept, true in zip(population[1:4], census(), strict=True):
        assert kept == pytest.approx(true)
    assert (population.lengths < before).all()
    for order in orders:
        reduction.problem.evaluate(reduction.tour_of(order))


@pytest.mark.parametrize("rings", [1, 2, 7])
def test_subtours_are_joined_with_two_new_edges_each(rings):
    _, circuit = listed(random_tsp(70, 0))
    links, edges = np.empty((70, 2), np.int32), set()
    for ring in np.split(np.random.default_rng(0).permutation(70), rings):
        links[ring] = np.c_[np.roll(ring, 1), np.roll(ring, -1)]
        edges |= edges_of(ring)
    order = joined(circuit, links)
    assert sorted(order) == list(range(70))
    assert rings - 1 <= len(edges_of(order) - edges) <= 2 * (rings - 1)
