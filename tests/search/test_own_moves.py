"""Users' moves and users' states."""

import itertools
import math
import random
import threading
from dataclasses import astuple, dataclass, replace
from functools import partial

import numba
import numpy as np
import pytest

import lehr
from lehr.numerics.user_random import new_random
from tests.search import problems
from tests.search.problems import PLAIN_TWO_OPT, TWO_OPT, length

WALKS = "auto", "anneal", "descent", "tempering"
DISTANCE = problems.distances(8)
SHORTEST = min(length(np.array([0, *rest]), DISTANCE) for rest in itertools.permutations(range(1, 8)))


def flip_stretch(tour, rng, distance):
    problems.reverse.py_func(tour, problems.two_opt.py_func(tour, rng, distance), distance)


@numba.njit
def compiled_flip_stretch(tour, rng, distance):
    problems.reverse(tour, problems.two_opt(tour, rng, distance), distance)


def reversed_tuple(tour, move, distance):
    i, j = move
    return tour[:i] + tour[i : j + 1][::-1] + tour[j + 1 :]


FORMS = {
    "compiled": (length, lehr.Permutation(8), TWO_OPT),
    "compiled array": (length, np.arange(8, dtype=np.int16), TWO_OPT),
    "compiled copy": (length, lehr.Permutation(8), compiled_flip_stretch),
    "half compiled": (length.py_func, lehr.Permutation(8), TWO_OPT),
    "plain": (length.py_func, lehr.Permutation(8), PLAIN_TWO_OPT),
    "list": (length.py_func, list(range(8)), PLAIN_TWO_OPT),
    "tuple": (length.py_func, tuple(range(8)), replace(PLAIN_TWO_OPT, apply=reversed_tuple)),
    "drawn": (length.py_func, lambda rng, distance: rng.sample(range(8), 8), PLAIN_TWO_OPT),
    "copy": (length.py_func, list(range(8)), flip_stretch),
    "both kinds": (length.py_func, list(range(8)), [flip_stretch, PLAIN_TWO_OPT]),
}


@pytest.mark.parametrize("method", WALKS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_state_and_move_finds_the_shortest_tour(method, form):
    cost, space, move = FORMS[form]
    result = lehr.solve(lehr.Problem(cost, space, DISTANCE, move=move), method=method, steps=1500, seed=0)
    assert result.value == pytest.approx(SHORTEST)
    assert sorted(result.solution) == list(range(8))
    if isinstance(space, list | np.ndarray):
        assert list(space) == list(range(8))


@pytest.mark.parametrize("form", ["compiled", "plain", "compiled copy"])
@pytest.mark.parametrize("check", [False, True])
def test_moves_serve_the_genetic_algorithm_and_maximisation(form, check):
    cost, space, move = FORMS[form]
    problem = lehr.Problem(cost, space, -DISTANCE, maximize=True, move=move, check=check)
    for method, steps in ("genetic", 30), ("anneal", 1500):
        assert lehr.solve(problem, method=method, steps=steps, seed=0).value == pytest.approx(-SHORTEST)


@dataclass
class Packing:
    """A state with running totals, as users keep them."""

    bins: list
    loads: dict
    copies = 0

    def __deepcopy__(self, memo):
        Packing.copies += 1
        return Packing(self.bins.copy(), self.loads.copy())


def test_a_step_neither_copies_the_state_nor_calls_the_cost():
    sizes, calls = random.Random(0).choices(range(1, 100), k=60), []

    def cost(x):
        calls.append(1)
        return sum(load**2 for load in x.loads.values())

    def change(x, move):
        item, to = move
        return 0 if to == x.bins[item] else 2 * sizes[item] * (x.loads[to] - x.loads[x.bins[item]] + sizes[item])

    def apply(x, move):
        item, to = move
        x.loads[x.bins[item]] -= sizes[item]
        x.loads[to] += sizes[item]
        x.bins[item] = to

    move = lehr.Move(lambda x, rng: (rng.randrange(60), rng.choice("abc")), change, apply)
    start, Packing.copies = Packing(["a"] * 60, {"a": sum(sizes), "b": 0, "c": 0}), 0
    result = lehr.solve(lehr.Problem(cost, start, move=move), steps=100_000, seed=0)
    assert max(result.solution.loads.values()) - min(result.solution.loads.values()) <= 1
    assert max(Packing.copies, len(calls)) < 400
    assert start.bins == ["a"] * 60


def tour_problem(*, check=False, **parts):
    move = replace(PLAIN_TWO_OPT, name="sloppy", **parts)
    return lehr.Problem(length.py_func, lehr.Permutation(30), problems.distances(30), move=move, check=check)


def wrong_when(condition, value=None):
    def change(tour, move, distance):
        true = PLAIN_TWO_OPT.change(tour, move, distance)
        return (true - 0.5 if value is None else value) if condition(tour, move, distance) else true

    return change


def late(tour, move, distance):
    return move[0] == 3 and length(tour, distance) < 8


def test_a_change_that_is_always_wrong_is_named_before_the_search():
    with pytest.raises(lehr.InputError, match=r"move 'sloppy' is wrong: for \(\d+, \d+\), change gives .* x = \["):
        lehr.solve(tour_problem(change=wrong_when(lambda *_: True)), seed=0)


def test_a_change_that_is_seldom_wrong_is_warned_of_and_then_named_by_check():
    with pytest.warns(UserWarning, match=r"check=True\) names the move"):
        result = lehr.solve(tour_problem(change=wrong_when(late)), steps=20_000, seed=0)
    assert result.value == length(result.solution, problems.distances(30))
    with pytest.raises(lehr.InputError, match=r"move 'sloppy' is wrong: for \(3, "):
        lehr.solve(tour_problem(change=wrong_when(late), check=True), steps=20_000, seed=0)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"change": wrong_when(late, math.nan)}, "the change of move 'sloppy' is NaN from x = "),
        ({"change": lambda x, move, _: None}, "the change of move 'sloppy' must return one real number"),
        ({"change": lambda x, move, _: problems.reverse(x, move, _) or 0.0}, "altered the state before apply"),
        ({"apply": lambda x, move, _: x[::-1]}, "must alter x in place"),
        ({"apply": lambda x, move, _: x.fill(0)}, "after move 'sloppy', x must be a permutation"),
    ],
)
def test_other_faults_of_a_move_are_named(parts, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.solve(tour_problem(**parts), steps=20_000, seed=0)


@pytest.mark.parametrize("method", WALKS)
def test_an_infinite_change_forbids_a_move(method):
    problem = tour_problem(change=wrong_when(lambda tour, move, _: move[0] < 5, math.inf))
    result = lehr.solve(problem, method=method, start=np.arange(30), steps=2000, seed=0)
    assert result.solution[:5].tolist() == [0, 1, 2, 3, 4]
    assert result.value < 0.6 * problem.evaluate(np.arange(30))


@pytest.mark.parametrize(
    ("cost", "state", "move", "message"),
    [
        (lambda x, _: 0, [threading.Lock()], flip_stretch, "deepcopy fails"),
        (lambda x, _: x.pop(), list(range(8)), flip_stretch, "cost must leave a state of your own as it is"),
        (length, list(range(8)), TWO_OPT, "must be an array or a tuple of arrays"),
        (length.py_func, tuple(range(8)), lambda x, rng, _: rng.sample(x, 8), "a new list; .* or return a tuple"),
        (length, lehr.Permutation(8), lambda x, rng, _: rng.sample(range(8), 8), r"a new list; .*x\[:\] = new"),
    ],
)
def test_a_state_that_would_go_astray_is_refused(cost, state, move, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.solve(lehr.Problem(cost, state, DISTANCE, move=move), seed=0)


def test_a_number_may_be_the_state_and_change_its_type():
    problem = lehr.Problem(lambda x: (x - 3.3) ** 2, 0, move=lambda x, rng: x + np.float64(rng.gauss(0, 1)))
    assert lehr.solve(problem, seed=0).solution == pytest.approx(3.3, abs=0.01)


@pytest.mark.parametrize("method", ["auto", "genetic"])
@pytest.mark.parametrize("prepare", [numba.njit, lambda function: function], ids=["compiled", "plain"])
def test_a_move_out_of_bounds_is_undone(method, prepare):
    def jostle(x, rng):
        x[rng.randrange(3)] += rng.gauss(0.0, 0.02)

    problem = lehr.Problem(prepare(lambda x: x.sum()), lehr.Reals(0, 1, 3), move=prepare(jostle))
    assert 0 <= lehr.solve(problem, method=method, seed=0).value < 0.01


def test_single_precision_is_not_taken_for_a_mistake():
    single = problems.distances(30).astype(np.float32)
    move = lehr.Move(*(partial(part, distance=single) for part in astuple(PLAIN_TWO_OPT)[:3]))
    problem = lehr.Problem(partial(length.py_func, distance=single), lehr.Permutation(30), move=move)
    assert lehr.solve(problem, steps=20_000, seed=0).value < 6


def test_the_compiled_rng_has_the_distributions_of_the_standard_one():
    def draws(rng, count):
        table = np.empty((count, 10))
        for row in table:
            row[0], row[1], row[2] = rng.random(), rng.uniform(-2, 5), rng.gauss(1.0, 3.0)
            row[3], row[4], row[5], row[6] = (
                rng.randrange(3),
                rng.randrange(2, 5),
                rng.randint(-1, 1),
                rng.choice((4, 9)),
            )
            row[7:] = 0.0, 1.0, 2.0
            rng.shuffle(row[7:])
        return table

    ours = numba.njit(draws)(new_random(np.random.default_rng(0), compiled=True), 40_000)
    theirs = draws(random.Random(0), 40_000)
    assert ours.mean(axis=0) == pytest.approx(theirs.mean(axis=0), abs=0.08)
    assert ours.std(axis=0) == pytest.approx(theirs.std(axis=0), rel=0.02)
    assert [set(column) for column in ours.T[3:]] == [set(column) for column in theirs.T[3:]]
