"""Constraints are recovered from the penalties that dimod writes, and the QUBO as given has the last word."""

import itertools
import subprocess
import sys

import dimod
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import lehr
from benchmarks.constrained import instances
from benchmarks.constrained.penalty_models import shuffled, tour, with_penalties
from lehr.binary.penalty_screen import may_have_penalties
from lehr.constrained.penalties.cliques import cliques
from lehr.constrained.penalties.energy import BitEnergy
from lehr.constrained.penalties.recovery import recover
from tests.instances import random_problem, spin_glass

PROBLEMS = {
    "tour": lambda: tour(7, 0)[0],
    "assignment": lambda: instances.quadratic_assignment(6, 0),
    "knapsack": lambda: instances.knapsack(30, 0)[0],
    "quadratic knapsack": lambda: instances.quadratic_knapsack(30, 0),
    "multiple knapsack": lambda: instances.multiple_knapsack(20, 0, rows=3),
    "generalised assignment": lambda: instances.generalised_assignment(20, 0, agents=3),
    "facility location": lambda: instances.facility_location(4, 0, sites=10),
    "portfolio": lambda: instances.portfolio(40, 0, held=9),
    "bisection": lambda: instances.bisection(40, 0),
    "colouring": lambda: instances.colouring(20, 0),
}


def recovered(problem):
    assert may_have_penalties(problem)
    return recover(BitEnergy.of(problem), np.ones(problem.size, bool))


def row_set(matrix, high):
    return {(*row, bound) for row, bound in zip(matrix.toarray().tolist(), high.tolist(), strict=True)}


def as_sample(problem, bits):
    return dict(zip(problem.labels, np.where(bits, 1, problem.domain[0]).tolist(), strict=True))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("vartype", "scale"), [("BINARY", 1), ("SPIN", 0.37)])
def test_the_rows_come_back_and_the_objective_is_the_energy_on_them(name, vartype, scale):
    original = PROBLEMS[name]()
    bqm = (scale * with_penalties(original)).change_vartype(vartype, inplace=False)
    problem = shuffled(bqm, 1)
    found = recovered(problem)
    labels = list(itertools.compress(problem.labels, found.kept))
    assert set(labels) == set(original.labels)
    rows = original.constraints
    assert row_set(found.rows, found.high) == row_set(rows.matrix[:, labels], rows.high)
    assert found.objective.couplings.nnz <= 2 * original.quadratic.nnz
    linear, couplings, offset = found.objective
    for seed in range(3):
        result = lehr.solve(original, method="anneal", steps=100, runs=1, seed=seed)
        x = result.solution[labels]
        assert result.feasible
        energy = bqm.energy(as_sample(problem, found.completed(x[None] > 0)[0]))
        assert energy == pytest.approx(scale * result.value * (-1 if original.maximize else 1), abs=0.01)
        assert linear @ x + x @ couplings @ x / 2 + offset == pytest.approx(energy, abs=0.01)


def test_whatever_is_found_by_accident_keeps_the_energy():
    rng, checked = np.random.default_rng(0), 0
    states = np.array(list(itertools.product([False, True], repeat=10)))
    for _ in range(80):
        matrix = rng.integers(-1, 4, (10, 10)) * (rng.random((10, 10)) < rng.choice([0.03, 0.3]))
        for _ in range(rng.integers(1, 4)):
            row = rng.integers(rng.choice([-2, 0]), rng.choice([2, 5]), 10) * (rng.random(10) < rng.choice([0.5, 1]))
            matrix += rng.integers(1, 30) * (np.outer(row, row) - 2 * rng.integers(4) * np.diag(row))
        if not (found := recover(BitEnergy.of(lehr.Qubo(matrix)), np.ones(10, bool))) or not found.exact:
            continue
        x = states[:, found.kept]
        x = x[((found.low <= x @ found.rows.T) & (x @ found.rows.T <= found.high)).all(axis=1)]
        (linear, couplings, offset), whole = found.objective, found.completed(x)
        assert x @ linear + (x @ couplings * x).sum(axis=1) / 2 + offset == pytest.approx(
            (whole @ matrix * whole).sum(1)
        )
        checked += len(x) > 0
    assert checked > 20


@pytest.mark.parametrize("sign", [1, -1])
def test_slack_bits_of_either_sign_are_put_back(sign):
    rng = np.random.default_rng(0)
    weights, slack = rng.integers(1, 9, 30), [sign * size for size in (1, 2, 4, 8, 5)]
    bqm = dimod.BQM(dict(enumerate(rng.uniform(1, 9, 30))), {}, 0, "BINARY")
    bqm.add_linear_equality_constraint(enumerate([*weights, *slack]), 50, -70)
    found = recovered(problem := shuffled(bqm, 0))
    assert (found.low[0], found.high[0]) == ((50, 70) if sign > 0 else (70, 90))
    states = found.completed(rng.random((200, 30)) < 0.5)
    values = np.array([*weights, *slack])[list(problem.labels)]
    sums = states[:, found.kept] @ values[found.kept]
    assert np.array_equal(states @ values - 70, sums - np.clip(sums, found.low, found.high))


def test_rows_of_at_most_one_are_told_from_one_hot_groups():
    grid, rng = np.arange(60).reshape(6, 10), np.random.default_rng(0)
    bqm = dimod.BQM(dict(enumerate(rng.integers(1, 50, 60))), {}, 0, "BINARY")
    for row in grid.tolist():
        bqm.add_linear_equality_constraint(((k, 1) for k in row), 100, -1)
    bqm.add_quadratic_from((i, j, 200) for column in grid.T.tolist() for i, j in itertools.combinations(column, 2))
    found = recovered(shuffled(bqm, 0))
    assert sorted(zip(found.rows.sum(axis=1), found.low, strict=True)) == [(6, -np.inf)] * 10 + [(10, 1)] * 6
    assert not found.objective.couplings.nnz


def test_the_edges_of_an_independent_set_become_exclusions():
    graph = nx.gnp_random_graph(40, 0.3, seed=0)
    found = recovered(problem := shuffled(dimod.generators.maximum_independent_set(graph.edges), 0))
    together = sparse.triu(found.rows.T @ found.rows, 1).toarray() > 0
    assert np.array_equal(together, np.triu(nx.to_numpy_array(graph, problem.labels)) > 0)
    assert (found.high == 1).all()
    assert np.isinf(found.low).all()


def test_a_vertex_cover_is_the_opposite_of_an_independent_set():
    edges = nx.to_numpy_array(nx.gnp_random_graph(40, 0.3, seed=0))
    problem = lehr.Qubo(edges + np.diag(1 - 2 * edges.sum(axis=1)), edges.sum())
    found = recovered(problem)
    assert np.array_equal(np.triu((found.rows.T @ found.rows).toarray(), 1) > 0, np.triu(edges) > 0)
    assert (found.objective.offset, set(found.objective.linear), found.objective.couplings.nnz) == (40, {-1}, 0)
    assert problem.evaluate(found.completed(np.eye(1, 40, dtype=bool))[0] * 1) == 39


def test_a_tour_is_found_whichever_way_its_spins_point():
    original, distances = tour(20, 0)
    bqm = with_penalties(original).change_vartype("SPIN", inplace=False)
    bqm.add_linear_from([(label, -2 * bias) for label, bias in bqm.linear.items()])
    problem, best = shuffled(bqm, 0), lehr.solve(lehr.Tsp.from_matrix(distances), seed=0).value
    assert set(recovered(problem).high) == {1}
    assert (result := lehr.solve(problem, steps=300, seed=0)).value == best
    assert lehr.solve(problem, clamp={0: -1}, steps=300, seed=0).value <= 1.1 * best
    assert lehr.solve(problem, start=result.solution, steps=1, seed=0).value == best


def test_a_model_with_no_rows_has_its_penalties_found_too():
    original, best = instances.knapsack(60, 0)
    result = lehr.solve(lehr.Model.from_qubo(shuffled(with_penalties(original), 0)), steps=2000, seed=0)
    assert (result.value, result.optimal) == (-best, False)


@pytest.mark.parametrize("seed", range(5))
def test_cliques_are_maximal_and_cover_the_edges(seed):
    graph = nx.gnp_random_graph(25, 0.25, seed=seed)
    found = [np.flatnonzero(row).tolist() for row in cliques(nx.to_scipy_sparse_array(graph)).toarray()]
    assert set(map(frozenset, found)) <= set(map(frozenset, nx.find_cliques(graph)))
    assert {pair for members in found for pair in itertools.combinations(members, 2)} == set(graph.edges)


def test_a_knapsack_is_solved_as_well_as_with_its_constraint_but_not_called_optimal():
    original, best = instances.knapsack(60, 0)
    problem = shuffled(with_penalties(original), 0)
    result = lehr.solve(problem, steps=2000, seed=0)
    assert (result.value, result.optimal) == (-best, False)
    assert lehr.solve(problem, method="anneal", steps=2000, seed=0).value > -best
    mirrored = lehr.Qubo(-problem.quadratic - sparse.diags_array(problem.linear, dtype=int), -problem.offset, True)
    assert lehr.solve(mirrored, seconds=60, target=best, seed=0).value == best


def test_the_sampler_lists_tours():
    from lehr.dimod import LehrSampler

    original, distances = tour(12, 0)
    samples = LehrSampler().sample(with_penalties(original), num_reads=3, seed=0)
    assert samples.first.energy == lehr.solve(lehr.Tsp.from_matrix(distances), method="exact").value
    assert all(original.allows(dict(sample)) for sample in samples)


def test_clamped_items_and_slack_bits_keep_their_values():
    original, _ = instances.knapsack(40, 0)
    problem = shuffled(with_penalties(original), 0)
    held = {0: 1, 1: 0, 2: 1}
    best = lehr.solve(original, clamp=held, seed=0).value
    assert lehr.solve(problem, clamp=held, steps=2000, seed=0).value == -best
    held[next(label for label in problem.labels if isinstance(label, str))] = 1
    assert held.items() <= lehr.solve(problem, clamp=held, steps=200, seed=0).as_dict().items()


@pytest.mark.parametrize("weight", [3000, 5000, 8000])
def test_a_weak_penalty_is_broken_and_the_ordinary_search_is_never_beaten(weight, monkeypatch):
    original = instances.quadratic_assignment(7, 0)
    problem = shuffled(with_penalties(original, weight), 0)
    result = lehr.solve(problem, steps=300, seed=0)
    assert result.value < lehr.solve(original, steps=300, seed=0).value
    monkeypatch.setattr("lehr.binary.penalty_screen.may_have_penalties", lambda _: False)
    assert result.value <= lehr.solve(problem, steps=300, seed=0).value


def test_problems_without_penalties_fail_the_screen():
    graph = nx.to_scipy_sparse_array(nx.gnp_random_graph(200, 0.06, seed=0))
    cuts = [lehr.MaxCut(graph), lehr.MaxCut(graph).to_ising(), lehr.MaxCut(graph).to_qubo()]
    rng = np.random.default_rng(0)
    repelling = [lehr.Ising(np.triu(rng.random((80, 80)), 1), h) for h in (None, rng.normal(9, size=80))]
    repelling.append(lehr.Ising(graph, rng.normal(size=200)))
    grid = itertools.product((50, 100), range(5), ("qubo", "ising"), (0.1, 1))
    drawn = [random_problem(size, seed, form=form, density=density) for size, seed, form, density in grid]
    assert not any(map(may_have_penalties, [*cuts, *repelling, spin_glass(7, 0), *drawn]))


def test_a_problem_without_penalties_loads_nothing_for_them():
    code = (
        "import sys, lehr, numpy; lehr.solve(lehr.Qubo(numpy.random.default_rng(0).integers(-9, 10, (60, 60))));"
        "assert not [name for name in sys.modules if name.startswith('lehr.constrained')]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_list_of_the_best_that_is_cut_short_keeps_the_known_states(monkeypatch):
    monkeypatch.setattr("lehr.binary.best_k._GRACE_SECONDS", -1)
    monkeypatch.setattr("lehr.binary.best_k.is_stopping", lambda: True)
    values = lehr.solve(shuffled(with_penalties(tour(8, 0)[0]), 0), top=5, steps=100, seed=0).top_values
    assert len(values) == 5
