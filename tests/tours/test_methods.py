import itertools
import math
import signal
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import lehr
from lehr.run.budget import Budget
from lehr.run.families import SolveOptions
from lehr.run.interrupt import abandon_if_stopping
from lehr.tours.methods import begin_search
from tests.tours.problems import KINDS, SHAPES, by_enumeration, matrix_of, random_tsp

METHODS = ("auto", "lin-kernighan", "genetic", "anneal", "descent", "nearest", "random")
every_kind = pytest.mark.parametrize("kind", KINDS)
every_shape = pytest.mark.parametrize("shape", SHAPES)


@every_kind
@every_shape
def test_exact_agrees_with_enumeration(kind, shape):
    for size, seed in itertools.product(range(2, 7), range(4)):
        problem = random_tsp(size, seed, kind, shape)
        assert lehr.solve(problem, method="exact").value == pytest.approx(by_enumeration(problem))


@every_kind
@every_shape
def test_the_strong_methods_agree_with_exact(kind, shape):
    for size in 8, 11, 16:
        problem = random_tsp(size, size, kind, shape)
        best = lehr.solve(problem, method="exact").value
        for method, steps in ("auto", None), ("lin-kernighan", 5000), ("genetic", 100):
            assert lehr.solve(problem, method=method, steps=steps, seed=0).value == pytest.approx(best)


@every_kind
@every_shape
@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_constraints_and_knows_its_length(method, kind, shape):
    for size in 4, 5, 9, 70:
        problem, seen = random_tsp(size, 1, kind, shape), []
        steps = 2000 if method in ("anneal", "descent") else 10
        result = lehr.solve(problem, method=method, steps=steps, seed=0, callback=seen.append)
        assert result.value == problem.evaluate(result.solution) <= seen[-1].value + 1e-9
        assert seen[-1].value == pytest.approx(problem.evaluate(seen[-1].solution))
        assert result.solution[0] == problem.first or problem.first is None


@pytest.mark.parametrize("kind", ["plane", "symmetric", "asymmetric"])
@every_shape
def test_regions_improve_a_tour_as_well_as_one_piece_does(kind, shape, monkeypatch):
    problem = random_tsp(900, 0, kind, shape)
    whole = lehr.solve(problem, method="lin-kernighan", steps=600, seed=0)
    monkeypatch.setattr("lehr.tours.iterated._LARGEST_REGION", 500)
    apart, again = (lehr.solve(problem, method="lin-kernighan", steps=600, seed=0, threads=count) for count in (1, 3))
    assert apart.solution.tolist() == again.solution.tolist() != whole.solution.tolist()
    assert apart.value < whole.value * (1.02 if kind == "plane" else 1.1)


def planted(size, seed, *, directed):
    """A matrix whose best tour is known: its edges cost nothing beyond offsets, which every tour pays alike."""
    generator = np.random.default_rng(seed)
    matrix, order = generator.integers(1, 1000, (size, size)), generator.permutation(size)
    matrix[order, np.roll(order, -1)] = 0
    leaving, arriving = generator.integers(10**5, size=(2, size))
    if not directed:
        matrix, arriving = np.minimum(matrix, matrix.T), leaving
    return matrix + leaving[:, None] + arriving, leaving.sum() + arriving.sum()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_offsets_on_rows_and_columns_do_not_hide_the_best_tour(directed, seed):
    matrix, best = planted(200, seed, directed=directed)
    assert lehr.solve(lehr.Tsp.from_matrix(matrix), seed=seed).value == best


@pytest.mark.parametrize("forbidden", [1e6, sys.maxsize, 1e100])
@pytest.mark.parametrize("directed", [False, True])
def test_huge_entries_for_forbidden_edges_do_not_spoil_the_search(forbidden, directed):
    problem = random_tsp(60, 0, "asymmetric" if directed else "plane")
    best, matrix = lehr.solve(problem, seed=0, steps=5000), matrix_of(problem)
    allowed = np.random.default_rng(0).random(matrix.shape) < 0.06
    allowed[best.solution, np.roll(best.solution, -1)] = True
    sparse = lehr.Tsp.from_matrix(np.where(allowed if directed else allowed | allowed.T, matrix, forbidden))
    assert lehr.solve(sparse, seed=0, steps=5000).value == pytest.approx(best.value)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_path_or_chain_may_end_where_every_other_edge_is_forbidden(seed, closed, directed):
    generator = np.random.default_rng(seed)
    matrix, allowed = generator.integers(1, 100, (18, 18)), generator.random((18, 18)) < 0.05
    order = generator.permutation(18)
    allowed[order, np.roll(order, -1)] = [True] * 17 + [closed]
    if not directed:
        matrix, allowed = np.minimum(matrix, matrix.T), allowed | allowed.T
    edges = order[:8].reshape(4, 2) if closed else ()
    problem = lehr.Tsp.from_matrix(np.where(allowed, matrix, sys.maxsize), closed=closed, fixed_edges=edges)
    seen = []
    best = lehr.solve(problem, method="exact").value
    assert lehr.solve(problem, seed=0, callback=seen.append).value == seen[-1].value == best


def shuffled(points):
    return np.random.default_rng(0).permutation(np.asarray(points, float))


ANGLES = np.arange(500) * math.tau / 500
LINE = np.random.default_rng(0).random(3000)[:, None] * [3, 4]


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize(
    ("points", "options", "length"),
    [
        ([(5, 5)] * 10_000, {}, 0),
        ([(5, 5)] * 15, {"closed": False}, 0),
        ([(0, 0), (3, 4)] * 5000, {}, 10),
        ([(0, 0), (3, 0), (3, 4)], {}, 12),
        ([(0, 0), (3, 4), *LINE], {}, 10),
        ([(0, 0), (3, 4), *LINE], {"closed": False}, 5),
        (np.c_[np.cos(ANGLES), np.sin(ANGLES)], {}, 1000 * math.sin(math.pi / 500)),
        (list(itertools.product(range(20), repeat=2)), {}, 400),
    ],
    ids=["one point", "one point, open", "two points", "triangle", "line", "line, open", "circle", "grid"],
)
def test_plain_cases_end_at_once_at_any_scale(points, options, length, scale):
    result = lehr.solve(lehr.Tsp(shuffled(points) * scale, **options), seconds=1000, seed=0)
    assert (result.value / scale, result.stop) == (pytest.approx(length, rel=1e-12), "done")


@pytest.mark.parametrize("metric", ["EUC_2D", "CEIL_2D", "MAN_2D"])
def test_whole_points_along_an_axis_end_at_once(metric):
    result = lehr.solve(lehr.Tsp(shuffled([(k * k, 7) for k in range(500)]), metric=metric), seconds=1000, seed=0)
    assert (result.value, result.stop) == (2 * 499**2, "done")


def test_cities_at_one_point_cost_nothing_unless_an_edge_is_fixed():
    points = np.random.default_rng(0).random((40, 2))
    single, copies = lehr.solve(lehr.Tsp(points), seed=0), np.tile(points, (30, 1))
    assert lehr.solve(lehr.Tsp(copies), seed=0).value == pytest.approx(single.value)
    tied = lehr.Tsp(copies, closed=False, first=0, last=40, fixed_edges=[(81, 2)])
    assert lehr.solve(tied, seed=0).solution[[0, -1]].tolist() == [0, 40]


@pytest.mark.parametrize("kind", ["plane", "symmetric", "asymmetric"])
@pytest.mark.parametrize("closed", [True, False])
def test_long_chains_of_fixed_edges_count_as_their_two_ends(kind, closed):
    matrix = matrix_of(random_tsp(600, 0, kind))
    chains = np.random.default_rng(0).permutation(600).reshape(6, 100)
    edges = [edge for chain in chains for edge in itertools.pairwise(chain)]
    # An edge from end to end is no part of any tour, so it may be forbidden.
    matrix[chains[:, 0], chains[:, -1]] = matrix[chains[:, -1], chains[:, 0]] = 1e100
    problem = lehr.Tsp.from_matrix(matrix, closed=closed, fixed_edges=edges)
    ways = [(1, -1) if problem.symmetric else (1,)] * 6
    best = min(
        sum(matrix[a[-1], b[0]] for a, b in itertools.pairwise(order + order[:1] * closed))
        for turns in itertools.product(*ways)
        for order in itertools.permutations([chain[::turn] for chain, turn in zip(chains, turns, strict=True)])
    )
    for method in "auto", "exact":
        assert lehr.solve(problem, method=method, seed=0).value - problem.fixed_length() == pytest.approx(best)


@pytest.mark.parametrize(
    "problem",
    [
        lehr.Tsp(np.random.default_rng(0).integers(5, size=(60, 2)), metric="GEO"),
        lehr.Tsp([(0, 0), (3, 4)], metric="EUC_2D", fixed_edges=[(0, 1)]),
        lehr.Tsp(LINE[:50] * 100, metric="EUC_2D", fixed_edges=list(itertools.pairwise(range(50)))),
    ],
    ids=["GEO with cities at one point", "two cities", "wholly fixed"],
)
def test_a_target_just_out_of_reach_is_not_claimed(problem):
    seen = []
    best = lehr.solve(problem, seed=0, callback=seen.append).value
    assert seen[-1].value == best
    assert lehr.solve(problem, seed=0, target=best - 1).stop == "done"


def test_a_target_met_before_breeding_gives_one_tour_whatever_the_threads():
    problem, seen = lehr.Tsp(np.random.default_rng(0).random((4300, 2)), metric="chebyshev"), []
    options = {"method": lehr.Genetic(population=8), "start": "random", "steps": 1, "seed": 0}
    lehr.solve(problem, callback=seen.append, **options)
    for target in {progress.value for progress in seen}:
        one, many = (lehr.solve(problem, target=target, threads=count, **options) for count in (1, 7))
        assert (one.stop, one.solution.tolist()) == ("target", many.solution.tolist())


def test_no_run_follows_one_that_proved_its_tour_the_shortest():
    assert len(lehr.solve(lehr.Tsp(LINE), runs=50, seed=0).values) == 1


@every_shape
@pytest.mark.parametrize("kind", ["plane", "asymmetric"])
@pytest.mark.parametrize("method", ["nearest", "lin-kernighan"])
def test_a_first_tour_is_built_in_batches_that_change_nothing_and_can_be_given_up(method, kind, shape, monkeypatch):
    problem = random_tsp(60, 0, kind, shape)
    whole = lehr.solve(problem, method=method, steps=1, seed=0)
    monkeypatch.setattr("lehr.tours.construction._BATCH_SECONDS", 0)
    assert lehr.solve(problem, method=method, steps=1, seed=0).solution.tolist() == whole.solution.tolist()

    def press_ctrl_c():
        signal.raise_signal(signal.SIGINT)
        abandon_if_stopping()
        pytest.fail("the tour was not given up")

    monkeypatch.setattr("lehr.tours.construction.abandon_if_stopping", press_ctrl_c)
    assert lehr.solve(problem, method=method, steps=1, seed=0, threads=1).stop == "interrupted"


@pytest.mark.parametrize("method", ["anneal", "random"])
def test_runs_that_never_begin_make_no_random_streams(method, monkeypatch):
    made = []
    monkeypatch.setattr("lehr.tours.job.stream", lambda *key: made.append(key) or np.random.default_rng(key))
    clock = itertools.count()
    monkeypatch.setattr("lehr.run.driver.now", lambda: next(clock))
    result = lehr.solve(random_tsp(30, 0), method=method, runs=1000, seconds=30, seed=0, threads=1)
    assert result.stop == "time"
    assert 0 < len(made) < 30


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(
    ("method", "module", "steps"),
    [("lin-kernighan", "iterated", None), ("lin-kernighan", "iterated", 10**6), ("genetic", "genetic", 1000)],
)
def test_time_that_runs_out_between_two_stages_is_the_reason_for_stopping(method, module, steps, runs, monkeypatch):
    """No stage is cut short then, and the run was once reported as done."""
    clock = itertools.count(step=1000)
    monkeypatch.setattr(f"lehr.tours.{module}.now", lambda: next(clock))
    method = lehr.Genetic(population=14) if method == "genetic" else method
    assert lehr.solve(random_tsp(60, 0), method=method, steps=steps, runs=runs, seconds=500, seed=0).stop == "time"


def test_tight_clusters_are_visited_in_the_best_order():
    generator = np.random.default_rng(0)
    centres = generator.random((18, 2))
    points = np.repeat(centres, 30, axis=0) + generator.normal(size=(540, 2)) * 1e-7
    best = lehr.solve(lehr.Tsp(centres), method="exact").value
    for problem in lehr.Tsp(points), lehr.Tsp.from_matrix(cdist(points, points)):
        assert lehr.solve(problem, seed=0).value == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("kind", ["plane", "asymmetric"])
def test_nearest_neighbour_matches_its_naive_twin(kind):
    problem = random_tsp(200, 0, kind, "from")
    matrix, order = matrix_of(problem), [problem.first]
    while len(order) < 200:
        matrix[:, order[-1]] = np.inf
        order.append(matrix[order[-1]].argmin())
    assert lehr.solve(problem, method="nearest").solution.tolist() == order


def test_the_classic_methods_rank_as_expected():
    problem = random_tsp(150, 0)

    def length(method, **options):
        return lehr.solve(problem, method=method, seed=0, **options).value

    classic = ("swap", "cycle")
    descended = length(lehr.Descent(moves=classic), start="random")
    assert length("auto") <= length("anneal") < length("descent") < length("nearest") < descended < length("random")
    assert length(lehr.Anneal(moves=classic), start="random") < descended
    assert length(lehr.Anneal(rule="heat-bath", moves="reverse"), schedule="linear") < length("descent")


@pytest.mark.parametrize("move", ["swap", "cycle", "reverse"])
def test_one_move_changes_what_it_says(move):
    problem, changed = random_tsp(30, 0), set()
    for seed in range(40):
        order = lehr.solve(problem, method=lehr.Descent(moves=move), start=np.arange(30), steps=1, runs=1, seed=seed)
        changed.add(int(np.isin(np.abs(np.diff(order.solution, append=0)), (1, 29), invert=True).sum()))
    assert max(changed) == {"swap": 4, "cycle": 6, "reverse": 2}[move]


def test_a_schedule_is_in_the_problems_units():
    problem = lehr.Tsp(np.random.default_rng(0).random((50, 2)) * 1e6)
    frozen, descent = (
        lehr.solve(problem, method="anneal", schedule=[temperature], steps=20_000, seed=0, start="random")
        for temperature in (1e-3, 1e9)
    )
    assert frozen.value < descent.value / 2
    assert descent.trace["temperature"][-1] == 1e9


def test_the_result_draws_its_route_or_its_trace(tmp_path):
    result = lehr.solve(random_tsp(30, 0, "globe"), seed=0)
    assert "km" in result.plot(tmp_path / "route.png").axes[0].get_title()
    assert result.plot(trace=True).axes[0].get_ylabel() == "best value"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("plane", {"method": "tabu"}, "method must be one of 'auto', 'lin-kernighan'"),
        ("plane", {"method": "exact"}, "at most 20 cities, not 30"),
        ("plane", {"method": lehr.Genetic(elite=3)}, "one setting, population"),
        ("plane", {"method": lehr.Genetic(population=10**5)}, "population must be at most 10,000"),
        ("plane", {"schedule": "linear"}, "those that do are 'anneal'"),
        ("plane", {"start": "closest"}, "start must be one of 'greedy', 'nearest', 'random'"),
        ("plane", {"start": [0, 1]}, "start leaves out city 2"),
        ("plane", {"clamp": {0: 1}}, "fixed_edges"),
        ("plane", {"top": 2}, "top does not apply"),
        ("asymmetric", {"method": lehr.Anneal(moves="reverse")}, "needs symmetric distances"),
    ],
)
def test_options_that_do_not_fit_are_named(kind, options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.solve(random_tsp(30, 0, kind), **options)


def test_moves_are_checked_and_are_for_tours_only():
    with pytest.raises(lehr.InputError, match="'swap', 'cycle', 'reverse', not '2-opt'"):
        lehr.Anneal(moves=["swap", "2-opt"])
    with pytest.raises(lehr.InputError, match="are for tours, not for a Qubo"):
        lehr.solve(lehr.Qubo([[1]]), method=lehr.Descent(moves="swap"))
    assert lehr.solve(lehr.Qubo([[-1]]), method=lehr.Descent()).value == -1


@pytest.mark.parametrize("method", ["anneal", "random"])
def test_a_time_limit_leaves_out_the_runs_that_could_hardly_begin(method):
    request = SolveOptions(Budget(0.1, runs=10**5), 0, method)
    search = begin_search(lehr.Tsp(np.random.default_rng(0).random((30, 2))), request)
    while (stage := search.next_stage(0.1)).share == 0:
        for task in stage.tasks:
            task.advance(0, stage.steps, stage.steps)
    assert 1 <= len(stage.tasks) < 1000
