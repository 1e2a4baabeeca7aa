"""Descent, mean field, tabu search, warm starts and the runners-up."""

import numpy as np
import pytest
from scipy import stats

import lehr
from lehr.binary.dense import DenseLayout
from lehr.binary.encoding import encode
from lehr.binary.mean_field import mean_field
from lehr.binary.tabu import TabuTask
from lehr.numerics.random import stream
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from tests import naive
from tests.instances import random_problem, spin_glass, twelve_unit_weights, twelve_units

RUNS = 2000


def agrees(hits, published_share, published_runs):
    """Fisher's test of our count against a published one, at a false-alarm rate of 1e-4."""
    theirs = round(published_share * published_runs)
    return stats.fisher_exact([[hits, RUNS - hits], [theirs, published_runs - theirs]]).pvalue > 1e-4


def geometric(rate):
    return 10 * rate ** np.arange(np.ceil(np.log(0.02 / 10) / np.log(rate)) + 1)


def test_greedy_descent_lands_in_each_minimum_as_often_as_published():
    values = lehr.solve(twelve_units(), method="descent", runs=RUNS, seed=0).values
    shares = {-22.5: 0.179, -21.3: 0.334, -20.7: 0.284, -16.7: 0.096, -14.5: 0.033, -13.7: 0.074}
    hits = {value: np.isclose(values, value).sum() for value in shares}
    assert sum(hits.values()) == RUNS
    assert all(agrees(hits[value], share, 1000) for value, share in shares.items())
    assert not agrees(hits[-22.5], shares[-21.3], 1000)


def test_descent_matches_its_naive_twin():
    problem = random_problem(40, 0, density=0.2)
    start = np.random.default_rng(0).choice([-1, 1], 40)
    spins, before = start.copy(), None
    while not np.array_equal(spins, before):
        before = spins.copy()
        for flip in 1 - 2 * np.eye(40, dtype=int):
            spins = min(spins, spins * flip, key=problem.evaluate)
    assert np.array_equal(lehr.solve(problem, method="descent", start=start, runs=1).solution, spins)


@pytest.mark.parametrize(("rate", "seen"), [(0.8, 0.72), (0.9, 0.93), (0.95, 0.988), (0.98, 1), (0.99, 1)])
def test_cooling_rates_succeed_as_often_as_published(rate, seen):
    problem, temperatures = twelve_units(), geometric(rate)
    hits = np.isclose(
        lehr.solve(problem, method="anneal", schedule=temperatures, runs=RUNS, seed=0).values, -22.5
    ).sum()
    assert agrees(hits, seen, 500) or hits > seen * RUNS


@pytest.mark.parametrize("rate", [0.8, 0.9, 0.95])
def test_classic_mean_field_solves_the_twelve_units_as_often_as_its_naive_twin(rate):
    """The published table says 100% at every rate, from 500 runs that share one sequence of polling orders.

    Such runs all fall onto one path, so the table holds a single trial. Here every trial has its own orders.
    """
    weights, generator = twelve_unit_weights(), np.random.default_rng(0)
    means, trials = generator.uniform(-0.01, 0.01, (500, 12)), np.arange(500)
    for temperature in geometric(rate):
        for polled in generator.permuted(np.tile(np.arange(12), (500, 1)), axis=1).T:
            means[trials, polled] = np.tanh((means * weights[polled]).sum(axis=1) / temperature)
    naive_share = np.mean([twelve_units().evaluate(spins) < -22.4 for spins in np.sign(means)])
    options = {"method": lehr.MeanField(momentum=0), "schedule": geometric(rate), "runs": 16 * RUNS, "seed": 0}
    hits = np.isclose(lehr.solve(twelve_units(), **options).values[::16], -22.5).sum()
    assert agrees(hits, naive_share, 500)
    assert hits > (0.99 if rate == 0.95 else 0.6) * RUNS


def test_mean_field_starts_at_the_largest_eigenvalue():
    result = lehr.solve(twelve_units(), method="mean-field", steps=10**5, runs=1, seed=0)
    assert result.trace["temperature"].max() == pytest.approx(np.linalg.eigvalsh(twelve_unit_weights())[-1], rel=0.03)


@pytest.mark.parametrize("momentum", [0.1, 0.7])
def test_mean_field_sweeps_match_the_naive_twin(momentum):
    problem, ladder = random_problem(15, 0, kind="unit"), [4.0, 3.0, 2.5, 2.0]
    options = SolveOptions(
        Budget(steps=4, runs=3), 0, "mean-field", lehr.MeanField(momentum=momentum), lehr.Schedule(ladder)
    )
    task = mean_field(encode(problem), options).tasks[0]
    task.advance(0, 0, 4)
    means, changes = task.means.astype(float), np.zeros((15, 16))
    matrix = (problem.quadratic + problem.quadratic.T).toarray()
    for temperature in ladder[:3]:
        for i in range(15):
            moved = -np.tanh((matrix[i] @ means + problem.linear[i]) / temperature) + momentum * changes[i]
            changes[i], means[i] = np.where(abs(moved) < 1, moved - means[i], 0), moved.clip(-1, 1)
    task.advance(0, 3, 4)
    assert task.means == pytest.approx(means, abs=1e-3)


def test_momentum_helps_mean_field():
    problem = spin_glass(8, 0)
    classic, modern = (
        lehr.solve(problem, method=method, steps=300, seed=0) for method in (lehr.MeanField(momentum=0), "mean-field")
    )
    assert modern.values.mean() < classic.values.mean()


@pytest.mark.parametrize("kind", ["unit", "integer", "large", "huge"])
def test_every_tabu_step_takes_the_best_allowed_flip(kind):
    model = encode(random_problem(70, 1, kind=kind, density=0.3)).model
    task = TabuTask(DenseLayout(model).replicas(1, stream(0)), tenure=6)
    task.advance(0, 0, 1)
    state, flipped_at, low = task.replicas.states([0], best=False)[0], np.full(70, -99), np.inf
    for step in range(300):
        free, costs = task.memory.free[:70] > 0, naive.flip_costs(model, state)
        assert not free[step - flipped_at <= 7].any()
        assert free[step - flipped_at > 18].all()
        task.advance(0, 1, 2)
        (flipped,) = np.flatnonzero(state != task.replicas.states([0], best=False)[0])
        aspiring = costs.min() < 0 and model.energy(state) + costs.min() < low
        assert costs[flipped] == (costs if aspiring else costs[free]).min()
        assert aspiring or free[flipped]
        state[flipped], flipped_at[flipped] = not state[flipped], step
        low = min(low, model.energy(state))
        assert task.replicas.energies[0] == model.energy(state)
    assert task.best_energies[0] == low


def test_a_long_tenure_ends_when_a_short_one_is_drawn():
    model = encode(random_problem(200, 1)).model
    task, counts = TabuTask(DenseLayout(model).replicas(1, stream(0))), []
    for _ in range(200):
        task.advance(0, 500, 10**9)
        counts.append(200 - task.memory.free.sum())
    assert np.median(counts) < task.memory.longest


@pytest.mark.parametrize(
    "method", ["tabu", "tempering", "mean-field", lehr.Anneal(rule="heat-bath"), lehr.Tabu(tenure=3)], ids=str
)
@pytest.mark.parametrize("size", [2, 3, 5, 12])
def test_small_problems_reach_the_enumerated_optimum(method, size):
    for seed, form in enumerate(["ising", "max-qubo", "maxcut"]):
        problem = random_problem(size, seed, form=form, density=0.9)
        assert lehr.solve(problem, method=method, seed=0).value == naive.optimum(problem)


def test_an_acceptance_rate_sets_the_first_temperature():
    problem = spin_glass(10, 0, kind="float")
    result = lehr.solve(
        problem, method="anneal", schedule=lehr.Schedule("linear", acceptance=0.8, hold=1000), steps=2000, seed=0
    )
    encoding = encode(problem)
    costs = naive.flip_costs(encoding.model, np.random.default_rng(0).random(1000) < 0.5) * encoding.energy_unit
    assert np.exp(-costs[costs > 0] / result.trace["temperature"][0]).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("method", ["anneal", "auto"])
def test_a_warm_start_is_refined_rather_than_melted(method):
    problem = spin_glass(14, 0)
    start = lehr.solve(problem, method="anneal", steps=3000, runs=1, seed=0)
    cold, warm = (
        lehr.solve(problem, method=method, steps=100, seed=0, start=state) for state in (None, start.solution)
    )
    assert warm.value < start.value
    assert warm.value < cold.value or method == "auto"


@pytest.mark.parametrize("method", ["auto", "anneal", "tabu"])
@pytest.mark.parametrize("form", ["ising", "max-qubo", "maxcut"])
def test_the_k_best_are_the_true_ones(method, form):
    for seed in range(3):
        problem = random_problem(28, seed, form=form, density=0.3)
        found, true = (lehr.solve(problem, method=name, top=20, seed=0) for name in (method, "exact"))
        assert found.top_values.tolist() == true.top_values.tolist()


def test_the_k_best_of_a_long_chain_break_its_weakest_links():
    weights = np.random.default_rng(0).integers(1, 1000, 1500)
    result = lehr.solve(lehr.MaxCut({(i, i + 1): weight for i, weight in enumerate(weights)}), top=30, seed=0)
    losses = np.sort(naive.all_states(16, (0, 1)) @ np.sort(weights)[:16])[:30]
    assert (weights.sum() - result.top_values).tolist() == losses.tolist()


def test_a_time_limit_cuts_a_huge_list_short():
    assert 1 <= len(lehr.solve(spin_glass(12, 0), seconds=0.05, top=100_000).top_values) < 100_000


def test_the_k_best_are_no_more_than_the_solutions_and_a_cut_counts_once():
    for method in "auto", "anneal":
        assert lehr.solve(lehr.MaxCut({(0, 1): 1, (1, 2): 2}), method=method, top=9).top_values.tolist() == [3, 2, 1, 0]
        assert lehr.solve(lehr.Qubo(np.diag([1, 2])), method=method, top=9).top_values.tolist() == [0, 1, 2, 3]


def test_clamping_finds_the_best_of_the_states_that_obey_it():
    problem = random_problem(12, 0, form="max-qubo", kind="float")
    states, values = naive.all_states(12, (0, 1)), naive.all_values(problem)
    expected = values[(states[:, 2] == 1) & (states[:, 7] == 0)].max()
    assert lehr.solve(problem, method="anneal", clamp={2: 1, 7: 0}, seed=0).value == pytest.approx(expected)
    assert lehr.solve(problem, clamp=dict(enumerate(states[77]))).value == pytest.approx(values[77])


@pytest.mark.parametrize(
    "build", [lambda: lehr.Anneal(rule="gibbs"), lambda: lehr.MeanField(momentum=1), lambda: lehr.Tabu(tenure=-1)]
)
def test_bad_settings_are_refused(build):
    with pytest.raises(lehr.InputError):
        build()
