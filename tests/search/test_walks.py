"""Descent, annealing, tempering, random search and "auto", with the built-in moves."""

import itertools
import math
from collections import Counter

import numba
import numpy as np
import pytest

import lehr
from tests.search import problems

SEARCHES = "auto", "anneal", "descent", "tempering", "genetic"
SMALL = [lehr.Bits(13), lehr.Permutation(7), lehr.Integers(-2, 3, 5)]


def all_states(space):
    if isinstance(space, lehr.Permutation):
        return itertools.permutations(range(space.size))
    return itertools.product(*(range(int(low), int(high) + 1) for low, high in zip(space.low, space.high, strict=True)))


@pytest.mark.parametrize("space", SMALL, ids=repr)
@pytest.mark.parametrize("maximize", [False, True])
def test_every_method_agrees_with_enumeration(space, maximize):
    table = problems.weights(space.size, 101)
    values = sorted((problems.pair_sum(np.array(x), table) for x in all_states(space)), reverse=maximize)
    problem = lehr.Problem(problems.pair_sum, space, table, maximize)
    assert lehr.solve(problem, method="exact", top=20).top_values.tolist() == values[:20]
    for method in (*SEARCHES, "random"):
        assert lehr.solve(problem, method=method, seed=0).value == values[0]


@pytest.mark.parametrize("method", [*SEARCHES, "random"])
@pytest.mark.parametrize("space", [lehr.Bits(40), lehr.Permutation(15), lehr.Integers(0, 20, 12)], ids=repr)
def test_compiled_plain_and_batch_functions_take_the_same_path(method, space):
    table = problems.weights(space.size, 101)
    method = lehr.Genetic(cache=False) if method == "genetic" else method
    costs = [(problems.pair_sum, False), (problems.pair_sum.py_func, False), (problems.pair_sums, True)]
    results = [
        lehr.solve(lehr.Problem(cost, space, table, batch=batch), method=method, steps=30, runs=1, seed=0)
        for cost, batch in costs
    ]
    assert len({(result.value, result.evaluations, result.solution.tobytes()) for result in results}) == 1


def candidates(space, move, start, steps=3000):
    """What a walk proposes from one state, which it cannot leave as all others are forbidden."""
    seen = []

    def cost(x):
        seen.append(tuple(x.tolist()))
        return 0 if seen[-1] == start else math.inf

    problem = lehr.Problem(cost, space, move=move)
    lehr.solve(problem, method="anneal", schedule=[1.0], start=start, steps=steps, seed=0)
    return set(seen) - {start}


def test_the_moves_of_a_permutation_reach_their_whole_neighbourhoods_and_no_more():
    x, pairs = (0, 1, 2, 3, 4, 5), list(itertools.permutations(range(6), 2))

    def carried(i, j):
        rest = x[:i] + x[i + 1 :]
        return (*rest[:j], x[i], *rest[j:])

    def misplacing(count):
        return {y for y in itertools.permutations(x) if sum(a != b for a, b in zip(x, y, strict=True)) == count}

    expected = {
        "swap": misplacing(2),
        "three-cycle": misplacing(3),
        "insert": {carried(i, j) for i, j in pairs},
        "reverse": {x[:i] + x[i : j + 1][::-1] + x[j + 1 :] for i, j in pairs if i < j},
    }
    for move, neighbours in expected.items():
        assert candidates(lehr.Permutation(6), move, x) == neighbours


def test_the_moves_of_bits_and_integers_reach_their_neighbourhoods():
    assert candidates(lehr.Bits(3), "flip", (0, 1, 0)) == {(1, 1, 0), (0, 0, 0), (0, 1, 1)}
    assert candidates(lehr.Bits(3), "swap", (0, 1, 0)) == {(1, 0, 0), (0, 0, 1)}
    box = lehr.Integers([0, -2], [4, 0])
    for move in "jump", "leap":
        assert candidates(box, move, (1, 0)) == {(0, 0), (2, 0), (3, 0), (4, 0), (1, -1), (1, -2)}
    assert candidates(lehr.Integers(0, [9, 2, 9]), "swap", (5, 1, 2)) == {(2, 1, 5), (5, 2, 1)}
    assert candidates(box, "step", (1, 0)) == {(0, 0), (2, 0), (1, -1)}


@pytest.mark.parametrize("method", ["auto", "anneal", "descent", "tempering"])
def test_swaps_alone_keep_the_number_of_ones(method):
    problem = lehr.Problem(lambda x: x @ np.arange(30), lehr.Bits(30), move="swap")
    result = lehr.solve(problem, method=method, start=[0] * 26 + [1] * 4, seed=0)
    assert result.solution.tolist() == [1] * 4 + [0] * 26


@pytest.mark.parametrize("method", [*SEARCHES, "random"])
@pytest.mark.parametrize(
    "space",
    [
        lehr.Permutation(9),
        lehr.Integers([0, -(2**50), 7, 3], [1, 2**50, 7, 90]),
        lehr.Reals([0, -1e9, 7, 1e-9], [1, 1e9, 7, 2e-9]),
        lehr.Bits(12, shortest=2),
        lehr.Reals(-1, 1, 6, shortest=1),
    ],
    ids=repr,
)
def test_every_candidate_lies_in_the_space(method, space):
    def cost(x):
        assert x.dtype == space.dtype
        return math.sin(space.checked("x", x) @ np.arange(1.0, len(x) + 1)) - x[0] + x[-1]

    method = lehr.Genetic(population=10, inversion_rate=0.5) if method == "genetic" else method
    assert lehr.solve(lehr.Problem(cost, space), method=method, steps=150, seed=0).evaluations > 100


@pytest.mark.parametrize("rule", ["metropolis", "heat-bath"])
def test_at_one_temperature_a_walk_visits_states_in_boltzmanns_proportions(rule):
    visits, costs = Counter(), [0.0, 0.4, 1.5, 0.9]

    def propose(x, rng):
        visits[x] += 1
        return (x + rng.choice([1, 3])) % 4

    problem = lehr.Problem(
        costs.__getitem__, 0, move=lehr.Move(propose, lambda x, y: costs[y] - costs[x], lambda x, y: y)
    )
    lehr.solve(problem, method=lehr.Anneal(rule=rule), schedule=[0.7], steps=200_000, seed=0)
    expected = np.exp(-np.array(costs) / 0.7)
    assert [visits[x] / visits.total() for x in range(4)] == pytest.approx(expected / expected.sum(), abs=0.008)


def test_steps_adapt_to_wide_and_narrow_ranges_alike():
    goal = np.array([123_456_789, 5, -40_000])
    problem = lehr.Problem(lambda x: abs(x - goal).sum(), lehr.Integers(-(10**9), 10**9, 3), move="step")
    assert lehr.solve(problem, method="descent", steps=3000, seed=0).value == 0


@pytest.mark.parametrize("method", ["auto", "anneal", "tempering"])
def test_found_temperatures_beat_descent_and_descent_beats_random_search(method):
    def mean_value(method):
        problem = lehr.Problem(problems.pair_sum, lehr.Integers(0, 9, 60), problems.weights(60, 1009))
        return lehr.solve(problem, method=method, steps=5000 if method == "tempering" else 75_000, seed=0).values.mean()

    assert mean_value(method) < mean_value("descent") < mean_value("random")


@numba.njit
def rastrigin(x, shift):
    return ((x - shift) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - shift))).sum()


@numba.njit
def rosenbrock(x, shift):
    z = x - shift + 1
    return (100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2).sum()


@pytest.mark.parametrize("function", [rastrigin, rosenbrock])
@pytest.mark.parametrize("seed", range(5))
def test_auto_finds_the_minimum_of_standard_functions(function, seed):
    shift = np.random.default_rng(seed).uniform(-2, 2, 12)
    result = lehr.solve(lehr.Problem(function, lehr.Reals(-5, 5, 12), shift), seed=seed)
    assert result.solution == pytest.approx(shift, abs=1e-5)


def test_auto_copes_with_kinks_along_no_axis():
    turn = np.linalg.qr(problems.weights(6, 6))[0]
    problem = lehr.Problem(lambda x: abs(turn @ (x - 1)) @ 4.0 ** np.arange(6), lehr.Reals(-5, 5, 6))
    assert lehr.solve(problem, seed=0).value < 1e-5


@pytest.mark.parametrize("method", ["anneal", "descent", "tempering", "random", "genetic"])
def test_reals_are_polished_up_to_the_bounds(method):
    def bowl(x):
        return (x[0] - 0.3) ** 2 + 50 * (x[1] - x[0]) ** 2 + (x[2] - 4) ** 2

    result = lehr.solve(lehr.Problem(bowl, lehr.Reals(-1, 1, 3)), method=method, steps=5, seed=0)
    assert result.solution == pytest.approx([0.3, 0.3, 1], abs=1e-6)


@pytest.mark.parametrize("method", SEARCHES)
def test_the_length_of_a_chromosome_is_searched_too(method):
    goal = [3, 1, 4, 1, 5, 2, 6]

    def distance(x):
        return abs(len(x) - len(goal)) * 2 + sum(a != b for a, b in zip(x, goal, strict=False))

    result = lehr.solve(lehr.Problem(distance, lehr.Integers(0, 6, 30, shortest=1)), method=method, target=0, seed=0)
    assert result.solution.tolist() == goal
