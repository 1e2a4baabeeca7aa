"""The heuristics that call HiGHS, with no others beside them."""

import ctypes
import dataclasses
import itertools
import math
import platform
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, linprog, milp

import lehr
from lehr import Constraint, Model
from lehr.base.errors import UnboundedError
from lehr.constrained import methods
from lehr.constrained.heuristic import Heuristic
from lehr.constrained.linear import calls, highs, lns, proofs, smooth, turns
from lehr.constrained.linear.neighbourhoods import Neighbourhood, covering, propagated
from lehr.constrained.linear.program import linearised, nonlinear_pairs
from lehr.constrained.linear.relaxation import relaxation
from lehr.constrained.linear.restriction import restricted
from lehr.constrained.presolved import PresolvedModel
from lehr.run.interrupt import stoppable
from tests.constrained.random_models import KINDS, judged, optimum, random_model


class Idle(Heuristic):
    exhausted = True


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    monkeypatch.setattr(methods, "OFFERS", [turns.offer, lambda *_: [Idle()]])
    monkeypatch.setattr(methods, "is_small", lambda presolved: False)


def form_of(model, keep_all=True):
    return PresolvedModel(model, np.full(model.size, np.nan), keep_all=keep_all).form


def all_states(form):
    return np.array(list(itertools.product(*map(np.arange, form.lower, form.upper + 1))))


def small_forms(*kinds, seeds=12):
    forms = (form_of(random_model(seed, KINDS[kind], size=4)) for kind in kinds for seed in range(seeds))
    return [form for form in forms if form.size]


def facilities(seed=0, sites=8, clients=20):
    """Capacitated facility location: which sites are open, and each one's share of each client."""
    rng = np.random.default_rng(seed)
    demands, costs = rng.integers(5, 35, clients), rng.uniform(1, 60, sites * clients)
    served = np.c_[np.zeros((clients, sites)), np.tile(np.eye(clients), sites)]
    loads = np.c_[-np.eye(sites) * demands.sum() * 3 / sites, np.kron(np.eye(sites), demands)]
    return {
        "c": np.r_[rng.uniform(80, 200, sites), costs],
        "integrality": np.arange(sites + len(costs)) < sites,
        "bounds": (0, 1),
        "constraints": [LinearConstraint(served, 1, 1), LinearConstraint(loads, ub=0)],
    }


def partitioning(seed=0, rows=30, columns=300):
    rng = np.random.default_rng(seed)
    planted = rng.permutation(rows)[:, None] % 8 == np.arange(8)
    matrix = np.c_[planted, rng.random((rows, columns)) < 0.1, np.eye(rows)]
    costs = np.r_[np.full(8, 90), rng.integers(5, 40, columns), np.full(rows, 60)]
    return {"c": costs, "integrality": 1, "bounds": (0, 1), "constraints": LinearConstraint(matrix, 1, 1)}


def by_highs(arguments):
    return milp(**arguments, options={"mip_rel_gap": 0}).fun


def test_a_linear_program_has_the_energy_and_the_feasible_states_of_its_form():
    rng, checked = np.random.default_rng(0), 0
    for form in small_forms("logic", "soft", "products", "indicator"):
        if len(nonlinear_pairs(form)):
            continue
        program, states = linearised(form), rng.permutation(all_states(form))[:4]
        for state, violation, energy in zip(states, *form.scores(states), strict=True):
            bounds = {name: np.r_[state, getattr(program, name)[form.size :]] for name in ("lower", "upper")}
            answer = highs.solve_lp(program._replace(**bounds))
            assert (answer.values is None) == (violation > 0)
            if not violation:
                assert answer.cost <= energy + 1e-9
                exact = answer.cost == pytest.approx(energy)
                assert exact or form.squared.any()
                checked += exact and form.soft.any()
    assert checked > 20


def test_a_restriction_scores_states_as_the_whole_form_does():
    rng = np.random.default_rng(0)
    for form in small_forms("quadratic", "products", "soft", "logic"):
        states, free = all_states(form), rng.random(form.size) < 0.6
        held = rng.choice(states)
        states = states[(states == held)[:, ~free].all(axis=1)]
        part = restricted(form, np.where(free, form.lower, held), np.where(free, form.upper, held))
        (violations, energies), (own_violations, own_energies) = form.scores(states), part.form.scores(states[:, free])
        assert own_energies + part.offset == pytest.approx(energies)
        assert (((own_violations > 0) | part.broken) == (violations > 0)).all()
        assert (part.whole(states[0, free] + 1e-7) == states[0]).all()


def test_bounds_and_fixings_lose_no_feasible_state():
    fixed = 0
    for form in small_forms("binary", "integer", "soft", "logic", seeds=20):
        states = all_states(form)
        violations, energies = form.scores(states)
        if len(nonlinear_pairs(form)) or violations.all():
            continue
        states, energies, relaxed = states[violations == 0], energies[violations == 0], relaxation(form)
        assert proofs.rounded_up(relaxed.bound, proofs.energy_step(form)) <= energies.min()
        lower, upper = relaxed.narrowed(form, np.median(energies))
        kept = states[energies <= np.median(energies)]
        assert ((lower <= kept) & (kept <= upper)).all()
        fixed += (lower == upper).sum()
        held = np.arange(form.size) < 2
        lower, upper = propagated(form, np.where(held, states[0], form.lower), np.where(held, states[0], form.upper))
        kept = states[(states == states[0])[:, held].all(axis=1)]
        assert ((lower <= kept) & (kept <= upper)).all()
    assert fixed > 10


def test_duals_are_the_prices_of_rows():
    form = form_of(Model(**facilities()))
    relaxed, rows = relaxation(form), LinearConstraint(form.matrix, form.low, form.high)
    best = by_highs({"c": form.linear, "bounds": (form.lower, form.upper), "constraints": rows})
    assert best - 0.01 < relaxed.bound <= best
    assert relaxed.reduced_costs == pytest.approx(form.linear - relaxed.duals @ form.matrix, abs=1e-7)
    shift = 1e-5 * np.random.default_rng(0).normal(size=len(form.low))
    moved = relaxation(dataclasses.replace(form, low=form.low + shift, high=form.high + shift))
    assert form.linear @ (moved.values - relaxed.values) >= relaxed.duals @ shift - 1e-9


def test_a_cover_leaves_no_product_with_two_free_factors():
    rng = np.random.default_rng(0)
    pairs = np.array([(3, 3), *itertools.product(range(10), range(10, 20))])
    for _ in range(20):
        free = ~covering(pairs, np.ones(20, bool), rng)
        assert not free[pairs].all(axis=1).any()
        assert free.sum() >= 9


@pytest.mark.parametrize("kind", ["binary", "integer", "logic", "soft", "sos", "mixed", "mixed logic", "endless"])
def test_small_models_are_solved_and_nothing_false_is_claimed(kind):
    proved = 0
    for seed in range(25):
        model = random_model(seed, KINDS[kind], size=7)
        best = optimum(model)
        if model.integer.all() and not len(form_of(model, keep_all=False).low):
            continue
        if best is not None and math.isinf(best):
            with pytest.raises(UnboundedError):
                lehr.solve(model, seed=0)
            continue
        result = lehr.solve(model, seed=0, threads=1)
        assert result.feasible == (best is not None) == judged(model, result.solution)[0]
        assert result.infeasible == (best is None)
        if best is not None:
            assert result.value == pytest.approx(best, abs=1e-5)
        proved += result.optimal
    assert proved


@pytest.mark.parametrize("build", [facilities, partitioning])
@pytest.mark.parametrize("limit", [{}, {"seconds": 100}])
def test_a_model_that_highs_closes_ends_early_and_proved(build, limit):
    result = lehr.solve(Model(**build()), seed=0, **limit)
    assert (result.optimal, result.stop) == (True, "done")
    assert result.value == pytest.approx(by_highs(build()))


@pytest.mark.parametrize("kind", Neighbourhood)
def test_each_neighbourhood_improves_a_poor_start(kind, monkeypatch):
    monkeypatch.setattr(lns.NeighbourhoodWalk, "_try_whole", lambda *_: False)
    monkeypatch.setattr(lns.NeighbourhoodWalk, "_suits", lambda _, each: each == kind)
    monkeypatch.setattr(turns, "_USUAL_SECONDS", 0.3)
    arguments = facilities()
    start = milp(**arguments | {"bounds": (arguments["integrality"] * 1.0, 1)})
    result = lehr.solve(Model(**arguments), start=start.x, seed=0, runs=1)
    best = by_highs(arguments)
    assert not result.optimal
    assert result.value - best < (start.fun - best) / 2


def test_neighbourhoods_repair_a_state_without_the_relaxation(monkeypatch):
    monkeypatch.setattr(lns.NeighbourhoodWalk, "_try_whole", lambda *_: False)
    monkeypatch.setattr(turns, "lp_seconds", lambda _: math.inf)
    monkeypatch.setattr(turns, "_USUAL_SECONDS", 0.3)
    assert lehr.solve(Model(**partitioning()), seed=0, runs=1).feasible


def test_a_dense_objective_is_searched_by_its_gradient_and_not_proved():
    arguments = partitioning()
    size = len(arguments["c"])
    model = Model(**arguments, Q=np.random.default_rng(0).random((size, size)) * 1e-5)
    result = lehr.solve(model, seed=0)
    assert (result.feasible, result.optimal) == (True, False)
    assert result.solution @ arguments["c"] == pytest.approx(by_highs(arguments))
    assert result.trace["value"].min() == pytest.approx(result.value)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_model_of_reals_is_solved_outright_at_any_scale(scale):
    rng = np.random.default_rng(0)
    A, costs, units = rng.random((20, 30)), rng.uniform(1, 2, 30), 10.0 ** rng.integers(-8, 3, 20)
    result = lehr.solve(Model(costs * scale, constraints=LinearConstraint(A * units[:, None], units)), steps=1)
    assert result.optimal
    assert result.value / scale == pytest.approx(linprog(costs, -A, -np.ones(20)).fun)


def test_the_reals_of_a_start_are_polished_however_short_the_search():
    arguments = facilities()
    start = np.where(arguments["integrality"], 1, 0.3)
    result = lehr.solve(Model(**arguments), start=start, steps=1, seed=0)
    assert result.value <= by_highs(arguments | {"bounds": (arguments["integrality"] * 1.0, 1)}) + 1e-6


@pytest.mark.parametrize("longest_dense_iteration", [0, 1])
def test_quadratic_models_of_reals_reach_their_known_optima(longest_dense_iteration, monkeypatch):
    monkeypatch.setattr(smooth, "_LONGEST_DENSE_ITERATION", longest_dense_iteration)
    rng = np.random.default_rng(0)
    returns, costs, free = rng.normal(size=(40, 8)), rng.normal(size=8), (None, None)
    risk, ones = returns.T @ returns, np.ones(8)
    fitted = Constraint(returns, returns[:, 0] ** 2, returns[:, 0] ** 2, weight=1, penalty="squared")
    cases = [
        (Model(0 * ones, Q=risk, bounds=free, constraints=Constraint(ones, 1, 1)), 1 / np.linalg.inv(risk).sum()),
        (Model(costs, bounds=free, constraints=Constraint(Q=np.eye(8), ub=4)), -2 * np.linalg.norm(costs)),
        (Model(0 * ones, bounds=free, constraints=fitted), np.linalg.lstsq(returns, returns[:, 0] ** 2)[1][0]),
        # Each variable goes to 1/16, where the square's slope meets the price, and the sum is half a unit short.
        (Model(0 * ones, Q=np.eye(8), constraints=Constraint(ones, 1, weight=1 / 8)), 8 / 256 + 1 / 16),
    ]
    for model, best in cases:
        result = lehr.solve(model, seed=0)
        assert result.feasible
        assert result.value == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("integrality", [0, 1, [0, 1, 1]])
def test_a_ray_through_the_rows_is_unbounded_only_if_something_is_feasible(integrality):
    rows = [Constraint([2, -3, 1], 1, 4), Constraint([1, 1, -2], -3, 2)]
    with pytest.raises(UnboundedError):
        lehr.solve(Model([-1, 0, 0], integrality=integrality, constraints=rows))
    result = lehr.solve(Model([-1, 0, 0], integrality=integrality, constraints=[*rows, Constraint([3, -2, -1], 7, 9)]))
    assert result.infeasible


def test_products_may_be_unbounded_or_may_bound():
    rows = Constraint([1, -1, 1], lb=-1)
    for Q in {(0, 0): -1}, {(0, 2): -1}:
        with pytest.raises(UnboundedError):
            lehr.solve(Model([0, 1, 0], Q=Q, bounds=([0, 0, 1], [None, None, 2]), constraints=rows))
    assert lehr.solve(Model([-4, 1, 0], Q={(0, 0): 1}, constraints=rows)).value == pytest.approx(-4)


def test_a_badly_scaled_model_is_solved_but_not_proved():
    rows = [Constraint([1, 1, -1e9, 0], ub=0), Constraint([1, 2, 0, 1], lb=1e-2), Constraint([2, 1, 0, 1], lb=1e-2)]
    program = linearised(form_of(Model([1, 1, 50, 9e3], bounds=(0, [None, None, 1, None]), constraints=rows)))
    assert not proofs.is_well_scaled(program, 0)
    model = Model([1, 1, 50, 9e3], integrality=[0, 0, 1, 0], bounds=(0, [None, None, 1, None]), constraints=rows)
    result = lehr.solve(model, seed=0)
    assert result.feasible
    assert not result.optimal or result.value == pytest.approx(50 + 2e-2 / 3)


def test_a_huge_relaxation_is_not_attempted(monkeypatch):
    rng, size, largest = np.random.default_rng(0), 20_000, [0]
    matrix = sparse.csr_array((np.ones(10 * size), (np.arange(10 * size) // 10, rng.integers(size, size=10 * size))))
    scaled = highs._scaled_rows
    monkeypatch.setattr(highs, "_scaled_rows", lambda program: largest.append(program.matrix.nnz) or scaled(program))
    model = Model(rng.integers(1, 99, size), integrality=1, bounds=(0, 1), constraints=LinearConstraint(matrix, 1))
    result = lehr.solve(model, start=np.ones(size), seed=0, runs=1)
    assert 0 < max(largest) < matrix.nnz / 3
    assert result.value < model.linear.sum()


@pytest.mark.parametrize("limit", [{"steps": 10_000}, {"seconds": 0.5}])
def test_a_search_of_neighbourhoods_repeats_and_resumes(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "OFFERS", [turns.offer])
    model, path, rounds = Model(**facilities(1, 20, 60)), tmp_path / "run.lehr", itertools.count()
    options = limit | {"seed": 0, "checkpoint": path}
    assert lehr.solve(model, callback=lambda _: next(rounds) == 1, threads=2, **options).stop == "interrupted"
    resumed = lehr.solve(model, threads=2, **options)
    assert resumed.stop != "interrupted"
    if "steps" in limit:
        unbroken = lehr.solve(model, seed=0, threads=1, **limit)
        assert (resumed.value, resumed.evaluations) == (unbroken.value, unbroken.evaluations)
        assert resumed.evaluations > 5


def test_a_stop_does_not_wait_for_highs():
    release, after = threading.Event(), []
    began = threading.Event()
    with stoppable(began.is_set):
        after.append(calls.apart(lambda: began.set() or release.wait(60)))
    assert not after
    release.set()
    calls._await_abandoned()
    assert not calls._running


def test_ctrl_c_in_a_call_returns_the_best_so_far(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(highs, "_milp", lambda *_: signal.raise_signal(signal.SIGINT) or release.wait(60))
    result = lehr.solve(Model(**facilities()), start=np.where(facilities()["integrality"], 1, 1 / 8), threads=1)
    release.set()
    calls._await_abandoned()
    assert (result.stop, result.feasible) == ("interrupted", True)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_what_c_prints_during_a_call_is_dropped_and_what_python_prints_is_not(capfd):
    libc = ctypes.CDLL(None)
    calls.apart(lambda: (libc.puts(b"stray"), libc.fflush(None), print("python", flush=True)))
    libc.puts(b"later")
    libc.fflush(None)
    assert capfd.readouterr().out == "python\nlater\n"


def test_offering_does_not_import_the_optimizers():
    code = "import sys, lehr.constrained.methods; sys.exit('scipy.optimize' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
