"""The constrained annealer: its running totals, the structure that it finds, and its temperatures."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import lehr
from benchmarks.constrained import instances
from lehr.constrained.annealing.runs import LAX, STRICT, AnnealWalk, StageParameters
from lehr.constrained.annealing.search import offer, without_conflicts
from lehr.constrained.annealing.spelling import Spelling
from lehr.constrained.annealing.structure import AnnealStructure
from lehr.constrained.annealing.temperatures import natural_ladder, pilot_ladder
from lehr.constrained.presolved import PresolvedModel
from lehr.numerics.acceptance import variates
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from tests.constrained import random_models
from tests.constrained.test_constrained import KINDS, case


def form_of(problem):
    return PresolvedModel(problem, np.full(problem.size, np.nan), keep_all=True).form


def walk_over(form, ladder, style=LAX):
    spelling = Spelling(form)
    parameters = StageParameters(
        spelling, AnnealStructure(spelling.form), style, ladder, variates("metropolis"), -np.inf
    )
    return AnnealWalk(parameters, np.random.default_rng(0), None)


def check_running_totals(form, style):
    walk = walk_over(form, np.geomspace(30, 1, 8), style)
    spelling, structure, *_ = walk.parameters
    for step in range(0, 200, 5):
        walk.advance(step, step + 5, 200)
        bits, counters = walk.state.bits, walk.state.counters
        assert walk.state.rows["sum"] == pytest.approx(spelling.form.sums(bits)[structure.rows], abs=1e-9)
        (violation, nearest), (energy, best) = form.scores(np.vstack([spelling.states(bits[None]), walk.found()]))
        assert (counters["broken"] == 0) == (violation == 0)
        assert counters["energy"] + spelling.constant == pytest.approx(energy, abs=1e-9)
        assert walk.best == (np.inf if nearest else pytest.approx(best, abs=1e-9))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("density", "style"), [(1, LAX), (0.04, STRICT)])
def test_running_totals_stay_true_and_moves_keep_the_structure(kind, density, style):
    check_running_totals(form_of(case(kind, 5, density)[0]), style)


WHOLE_KINDS = "spin", "quadratic", "products", "logic", "soft", "indicator", "idioms"


@pytest.mark.parametrize("kind", WHOLE_KINDS)
def test_running_totals_stay_true_with_integers_products_and_soft_rows(kind):
    forms = [form_of(random_models.random_model(seed, random_models.KINDS[kind], 8)) for seed in range(8)]
    for form, style in zip(forms, itertools.cycle([LAX, STRICT])):
        if form.size:
            check_running_totals(form, style)


@pytest.mark.parametrize("kind", WHOLE_KINDS)
def test_annealing_finds_the_optimum_of_a_small_model(kind):
    for seed in range(12):
        model = random_models.random_model(seed, random_models.KINDS[kind])
        result, best = lehr.solve(model, method="anneal", steps=300, seed=seed), random_models.optimum(model)
        assert result.feasible == (best is not None)
        assert best is None or random_models.judged(model, result.solution) == (True, pytest.approx(best))


def shortest_path(side, seed):
    """Across a grid, with a cost for each pair of arcs; and the least cost of all its paths."""
    nodes = np.arange(side**2).reshape(side, side)
    arcs = [
        *zip(nodes[:-1].flat, nodes[1:].flat, strict=True),
        *zip(nodes[:, :-1].flat, nodes[:, 1:].flat, strict=True),
    ]
    ends, costs = np.eye(side**2), np.random.default_rng(seed).integers(1, 10, (len(arcs),) * 2)
    balance, supply = np.transpose([ends[tail] - ends[head] for tail, head in arcs]), ends[0] - ends[-1]
    least = np.inf
    for downs in itertools.combinations(range(2 * side - 2), side - 1):
        visits = np.cumsum([0, *(side if step in downs else 1 for step in range(2 * side - 2))])
        used = [arcs.index(arc) for arc in itertools.pairwise(visits)]
        least = min(least, costs[np.ix_(used, used)].sum())
    return lehr.Qubo(costs, constraints=LinearConstraint(balance, supply, supply)), least


@pytest.mark.parametrize("seed", range(3))
def test_chains_move_a_flow_that_walls_keep_feasible(seed):
    problem, least = shortest_path(6, seed)
    presolved = PresolvedModel(problem, np.full(problem.size, np.nan), keep_all=True)
    walk = walk_over(presolved.form, np.geomspace(60, 5, 8), STRICT._replace(wall=1e5))
    walk.advance(0, 200, 2000)
    for step in range(200, 2000, 20):
        walk.advance(step, step + 20, 2000)
        assert problem.allows(presolved.solution(walk.state.bits))
    assert presolved.value(walk.best) == least == lehr.solve(problem, method="anneal", steps=2000, seed=seed).value


def test_integers_are_spelled_and_read_back():
    bounds = [-3, 0, 2, 0], [4, 1, 12, 1000]
    spelling = Spelling(form_of(lehr.Model(np.ones(4), integrality=1, bounds=bounds)))
    for state in *bounds, *np.random.default_rng(0).integers(*bounds, (50, 4), endpoint=True):
        assert spelling.states(spelling.bits(np.array(state))[None]).tolist() == [list(state)]


@pytest.mark.parametrize(("density", "high", "offered"), [(1, 7, True), (1, 1000, False), (0.05, 7, False)])
def test_auto_anneals_only_small_integers_with_many_couplings(density, high, offered):
    couplings = sparse.random_array((30, 30), density=density, rng=0)
    model = lehr.Model(-np.arange(30), Q=couplings, integrality=1, bounds=(0, high))
    presolved = PresolvedModel(model, np.full(30, np.nan), keep_all=True)
    assert bool(offer(presolved, SolveOptions(Budget(), 0))) == offered
    assert lehr.solve(model, steps=100, seed=0).value < 0


@pytest.mark.parametrize("options", [{"method": "anneal"}, {"schedule": "linear"}])
@pytest.mark.parametrize(("integrality", "high", "cause"), [(0, 9, "real variables"), (1, None, "unbounded integers")])
def test_what_cannot_be_annealed_is_refused(options, integrality, high, cause):
    model = lehr.Model([-3, -5], Q=[[2, -1], [0, 2]], integrality=integrality, bounds=(0, high))
    with pytest.raises(lehr.InputError, match=cause):
        lehr.solve(model, **options)


@pytest.mark.parametrize(
    ("problem", "groups", "slots", "penalised", "wide"),
    [
        (instances.quadratic_assignment(5, 0), 5, 5, 0, 0),
        (instances.colouring(20, 0), 20, 0, 0, 0),
        (instances.portfolio(30, 0, 10), 0, 0, 1, 1),
        (instances.generalised_assignment(40, 0, 4), 40, 0, 4, 4),
        (instances.independent_set(20, 0), 0, 0, 60, 0),
    ],
)
def test_structure_is_found(problem, groups, slots, penalised, wide):
    structure = AnnealStructure(form_of(problem))
    found = len(structure.layout.groups.starts) - 1, structure.n_slots, len(structure.rows), len(structure.layout.wide)
    assert found == (groups, slots, penalised, wide)


def test_the_distances_of_a_tour_are_not_taken_for_conflicts():
    legs = sparse.kron(np.roll(np.eye(6), 1, 1), np.arange(36).reshape(6, 6) * (1 - np.eye(6)))
    tour = lehr.Qubo(legs, constraints=instances.quadratic_assignment(6, 0).constraints)
    assert without_conflicts(form_of(tour)) is None
    assert without_conflicts(form_of(instances.colouring(20, 0))) is not None


@pytest.mark.parametrize("sweeps", [0, 5, 20])
def test_a_pilot_cut_short_still_gives_temperatures_that_freeze(sweeps):
    costs = np.arange(1.0, 4)
    walk = walk_over(form_of(instances.colouring(2000, 0)), pilot_ladder(costs))
    walk.advance(0, sweeps, max(sweeps, 1))
    ladder = natural_ladder([walk.state], costs)
    assert ladder[-1] < 0.3 < ladder[0] < 3
