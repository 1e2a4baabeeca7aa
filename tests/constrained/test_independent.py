"""Independent sets and vertex covers written as models, against NetworkX's exact search."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import lehr
from lehr.constrained.delegation import SearchHeuristic
from lehr.constrained.independent.penalties import PenalisedSet
from lehr.constrained.independent.search import SetHeuristic, SetWalk, bit_graph
from lehr.constrained.independent.structure import offer
from lehr.constrained.presolved import PresolvedModel
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions


def written(weights, flipped, sets):
    """A variable that is flipped is 1 if its vertex is left out. The value is the weight of the set."""
    signs = 1 - 2 * flipped
    rows = [lehr.Constraint({v: signs[v] for v in each}, ub=1 - flipped[list(each)].sum()) for each in sets]
    options = {"maximize": True, "offset": weights @ flipped, "integrality": 1, "bounds": (0, 1)}
    return lehr.Model(signs * weights, constraints=rows, **options)


def offered(model):
    return offer(PresolvedModel(model, model.clamped({}), keep_all=False), SolveOptions(Budget(), 0))


@pytest.mark.parametrize("flips", [0, 0.5, 1])
@pytest.mark.parametrize("cliques", [False, True])
@pytest.mark.parametrize("heaviest", [1, 30])
def test_packings_and_covers_are_recognised_and_solved(flips, cliques, heaviest):
    rng, graph = np.random.default_rng(0), nx.gnp_random_graph(50, 0.3, seed=heaviest)
    weights = rng.integers(1, heaviest + 1, 50)
    model = written(weights, (rng.random(50) < flips) * 1, nx.find_cliques(graph) if cliques else graph.edges)
    presolved, (heuristic,) = PresolvedModel(model, model.clamped({}), keep_all=False), offered(model)
    walk = SetWalk(heuristic._graph, heuristic._flipped, np.zeros(presolved.size, bool), rng)
    walk.advance(0, 100, 100)
    solution, apart = presolved.solution(walk.found()[0]), nx.complement(graph)
    nx.set_node_attributes(apart, dict(enumerate(weights.tolist())), "weight")
    assert model.allows(solution)
    assert model.evaluate(solution) == presolved.value(walk.best) == nx.max_weight_clique(apart)[1]


@pytest.mark.parametrize(("size", "density", "kind"), [(200, 0.3, SetHeuristic), (2000, 0.003, SearchHeuristic)])
def test_the_search_follows_the_density(size, density, kind):
    graph = nx.fast_gnp_random_graph(size, density, seed=0)
    model = written(np.ones(size), np.ones(size, int), graph.edges)
    assert list(map(type, offered(model))) == [kind]
    members = np.flatnonzero(lehr.solve(model, steps=100, seed=0).solution == 0)
    assert not graph.subgraph(members).edges
    assert len(members) > len(nx.maximal_independent_set(graph, seed=0))


def test_a_row_that_allows_two_is_not_taken_for_a_clique():
    pairs = [lehr.Constraint({k: 1, (k + 1) % 30: 1}, ub=1) for k in range(30)]
    rows = [*pairs, lehr.Constraint({0: 1, 5: 1, 9: 1}, ub=2)]
    assert offered(lehr.Model(-np.ones(30), integrality=1, bounds=(0, 1), constraints=pairs))
    assert not offered(lehr.Model(-np.ones(30), integrality=1, bounds=(0, 1), constraints=rows))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_losses_stay_true(weighted):
    rng, edges = np.random.default_rng(0), nx.to_scipy_sparse_array(nx.gnp_random_graph(150, 0.2, seed=0))
    graph = bit_graph(edges, 1 + weighted * rng.random(150))
    walk = SetWalk(graph, np.zeros(150, bool), np.arange(150) == 3, rng)
    for step in range(20):
        walk.advance(step, step + 1, 20)
        members = np.unpackbits(walk.state.members.view(np.uint8), count=150, bitorder="little")
        assert members @ edges @ members == 0
        barred = walk.state.losses[:150] - (edges @ (graph.weights * members) - graph.weights)
        assert {*barred} == {0, graph.barred}
        assert barred[members == 1].all()
        assert walk.best == pytest.approx(-graph.worths @ walk.found()[0])


def test_repairing_a_penalised_set_never_makes_it_worse():
    rng, edges = np.random.default_rng(0), nx.to_scipy_sparse_array(nx.gnp_random_graph(30, 0.15, seed=0))
    worths = rng.integers(1, 4, 30) * 1.0
    penalised = PenalisedSet(sparse.csr_array(edges), worths, np.zeros(30, bool), 0.0)
    for solution in rng.integers(2, size=(200, 30)):
        members = penalised.state(solution)
        assert members @ edges @ members == 0
        assert -worths @ members <= penalised.problem.evaluate(solution)
