import networkx as nx
import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler
from scipy import sparse

import lehr
from tests import naive
from tests.instances import lattice_matrix, planted, random_problem, spin_glass, twelve_units


def anneal(problem, **options):
    return lehr.solve(problem, method="anneal", seed=0, **options)


def test_the_twelve_unit_network():
    result = anneal(twelve_units())
    assert result.value == pytest.approx(-22.5)
    assert (result.solution * result.solution[0]).tolist() == [1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, 1]


@pytest.mark.parametrize("form", ["ising", "qubo", "max-qubo", "maxcut"])
@pytest.mark.parametrize("kind", ["unit", "integer", "large", "huge", "float", "mixed"])
def test_small_problems_reach_the_enumerated_optimum(form, kind):
    for seed in range(3):
        problem = random_problem(11, seed, form=form, kind=kind)
        assert anneal(problem).value == pytest.approx(naive.optimum(problem), rel=1e-14)


def test_the_best_state_seen_is_kept_when_the_run_ends_hot():
    assert anneal(twelve_units(), runs=8, schedule=[2.0] * 3000 + [1e6] * 3).values == pytest.approx([-22.5] * 8)


@pytest.mark.parametrize("kind", ["unit", "float"])
def test_even_one_hot_sweep_ends_in_a_local_minimum(kind):
    problem = spin_glass(6, 0, kind=kind)
    assert naive.best_single_flip(problem, anneal(problem, schedule=[100.0]).solution) <= 0


def test_domain_walls_on_a_ring_meet():
    """Fixed-order sweeps that take every level move leave walls circling for ever."""
    problem, minimum = planted(lattice_matrix(300, 1, np.ones), 0)
    assert (anneal(problem, steps=5000, runs=64).values == minimum).mean() > 0.9


def test_hubs_and_isolated_vertices():
    graph = nx.barabasi_albert_graph(1500, 3, seed=0)
    graph.add_nodes_from(range(1500, 2000))
    problem, minimum = planted(sparse.triu(nx.to_scipy_sparse_array(graph)), 0)
    assert anneal(problem).value == minimum


def test_parts_of_very_different_scales_are_each_solved():
    parts = [random_problem(14, seed, kind="float") for seed in range(3)]
    scales = [1e5, 1.0, 1e-5]
    whole = lehr.Ising(
        sparse.block_diag([part.quadratic * scale for part, scale in zip(parts, scales, strict=True)]),
        np.concatenate([part.linear * scale for part, scale in zip(parts, scales, strict=True)]),
    )
    pieces = np.split(anneal(whole, steps=3000).solution, 3)
    assert [part.evaluate(piece) for part, piece in zip(parts, pieces, strict=True)] == pytest.approx(
        [naive.optimum(part) for part in parts]
    )


def test_a_few_overwhelming_fields_do_not_set_the_temperature():
    problem = spin_glass(8, 0)
    fields = np.zeros(problem.size)
    fields[::100] = 1e6
    plain, pinned = anneal(problem), anneal(lehr.Ising(problem.quadratic, fields))
    assert pinned.trace["temperature"].max() < 1.5 * plain.trace["temperature"].max()


def test_penalty_models_start_well_below_their_flip_costs():
    """One of twenty colours per vertex: every flip costs about the penalty, but the model is fluid at a tenth of it."""
    one_hot = sparse.kron(sparse.eye_array(30), 100 * (np.ones((20, 20)) - 2 * np.eye(20)))
    result = anneal(lehr.Qubo(one_hot, offset=3000), steps=5000)
    assert result.value == 0
    assert result.trace["temperature"].max() < 20


def test_a_larger_penalty_does_not_spoil_an_independent_set():
    edges = sparse.triu(nx.to_scipy_sparse_array(nx.gnp_random_graph(300, 0.1, seed=1)))
    mild, harsh = (anneal(lehr.Qubo(penalty * edges - sparse.eye_array(300)), steps=1000) for penalty in (3, 1000))
    assert harsh.values.mean() < mild.values.mean() + 0.5


def test_a_float_target_is_seen_through_cancellation():
    """The value is a small difference of large sums, which the running total and `evaluate` round differently."""
    for seed in range(10):
        half = np.random.default_rng(seed).integers(1, 30, 10) / 10
        sizes = np.r_[half, half]
        problem = lehr.Qubo(4 * np.outer(sizes, sizes) - 4 * sizes.sum() * np.diag(sizes), sizes.sum() ** 2)
        result = anneal(problem, steps=10**5, schedule=[1.0], target=0)
        assert result.stop == "target"
        assert result.evaluations < 10**5 * 20 * len(result.values)


def test_a_time_limit_leaves_out_runs_that_could_hardly_begin():
    assert len(anneal(spin_glass(12, 0), seconds=0.05, runs=10**6).values) < 10**5


@pytest.mark.parametrize("kind", ["unit", "float"])
def test_runs_are_at_least_as_good_as_dwave_samplers_at_equal_sweeps(kind):
    problem = spin_glass(8, 1, kind=kind)
    couplings = dict(problem.quadratic.todok().items())
    theirs = SimulatedAnnealingSampler().sample_ising({}, couplings, num_reads=32, num_sweeps=500, seed=0)
    assert anneal(problem, steps=500, runs=32).values.mean() < theirs.record.energy.mean()


def test_steps_and_runs_are_what_was_asked():
    result = anneal(spin_glass(4, 0), steps=37, runs=70)
    assert len(result.values) == 70
    assert result.evaluations == 37 * 70 * 64


def test_the_schedule_fits_the_time():
    result = anneal(spin_glass(12, 0), seconds=1.5, schedule=lehr.Schedule("linear", hot=2, cold=0.2))
    assert result.stop == "time"
    assert result.trace["temperature"][0] > 1.5
    assert result.trace["temperature"][-1] < 0.6


def test_time_cuts_too_many_steps_short_but_still_cools():
    result = anneal(spin_glass(12, 0), steps=10**9, seconds=1.5, schedule=lehr.Schedule("linear", hot=2, cold=0.2))
    assert result.stop == "time"
    assert result.trace["temperature"][-1] < 0.6


def test_labels_come_back():
    result = anneal(lehr.Ising({("a", "b"): 1, ("b", (0, 1)): -1}, {"a": 1}))
    assert result.as_dict() == {"a": -1, "b": 1, (0, 1): 1}
