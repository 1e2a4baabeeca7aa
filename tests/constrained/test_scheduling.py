"""The tabu search for job shops against every order of small ones."""

import itertools

import numpy as np
import pytest

import lehr
from benchmarks.constrained.shop_models import FORMS, random_shop, shop_model
from lehr import Constraint, Model
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.scheduling.search import ShopWalk, offer


def offered(model):
    presolved = PresolvedModel(model, np.full(model.size, np.nan), keep_all=False)
    return presolved, offer(presolved, None)


def searched(model, steps=100):
    """The value of one walk's schedule, which must be feasible and as good as the walk says."""
    presolved, [shop] = offered(model)
    rng = np.random.default_rng(0)
    walk = ShopWalk(shop, rng.random(len(shop.graph.first)), rng, -np.inf)
    walk.advance(0, steps, steps)
    solution = presolved.solution(walk.found()[0])
    assert model.violations(solution) == {}
    assert model.evaluate(solution) == pytest.approx(presolved.value(walk.best))
    return model.evaluate(solution)


def completions(routes, durations):
    """When the jobs end, for every order in which their tasks can be dispatched."""
    jobs, machines = routes.shape
    orders = {()}
    for _ in range(routes.size):
        orders = {(*order, job) for order in orders for job in range(jobs) if order.count(job) < machines}
    routes, durations = routes.tolist(), durations.tolist()
    for order in orders:
        ends, free, steps = [0] * jobs, [0] * machines, [0] * jobs
        for job in order:
            machine = routes[job][steps[job]]
            ends[job] = free[machine] = max(ends[job], free[machine]) + durations[job][steps[job]]
            steps[job] += 1
        yield ends


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_small_shops_get_their_optimum(form, seed):
    routes, durations = random_shop(*[(3, 3), (4, 2)][seed % 2], seed)
    ends, due = np.array(list(completions(routes, durations))), durations.sum(axis=1)
    assert searched(shop_model(routes, durations, form, real=seed == 2)) == ends.max(axis=1).min()
    tardiness = np.maximum(ends - due, 0) @ np.arange(1, len(due) + 1)
    assert searched(shop_model(routes, durations, form, due=due)) == tardiness.min()


def test_tasks_that_take_no_time_make_no_cycle():
    routes, durations = random_shop(8, 8, 0, longest=3)
    assert searched(shop_model(routes, durations - 1), 300) >= (durations - 1).sum(axis=1).max()


def one_machine(lags, more=()):
    tasks = range(len(lags))
    rules = [Constraint({"end": 1, task: -1}, lb=5) for task in tasks]
    for a, b in (pairs := list(itertools.combinations(tasks, 2))):
        rules.append(Constraint({b: 1, a: -1}, lb=lags[a, b], when=((a, b), 1)))
        rules.append(Constraint({a: 1, b: -1}, lb=lags[b, a], when=((a, b), 0)))
    labels = ["end", *tasks, *pairs]
    bounds = dict.fromkeys(labels, (0, 999)) | dict.fromkeys(pairs, (0, 1))
    return Model({"end": 1}, labels=labels, integrality=1, bounds=bounds, constraints=[*rules, *more])


def test_setup_times_that_depend_on_the_order():
    lags = np.random.default_rng(0).integers(20, 40, (6, 6))
    assert searched(one_machine(lags)) == 5 + min(
        lags[order[:-1], order[1:]].sum() for order in itertools.permutations(range(6))
    )


def test_what_a_sequence_cannot_express_is_declined():
    lags = np.full((4, 4), 10)
    assert offered(one_machine(lags))[1]
    assert not offered(one_machine(lags, [Constraint({(0, 1): 1, (2, 3): 1}, ub=1)]))[1]
    assert not offered(one_machine(lags, [Constraint({0: 1, 1: 1}, lb=50)]))[1]
    lags[0, 3] = 50
    assert not offered(one_machine(lags))[1]


def test_auto_is_as_good_as_the_specialist_alone():
    model = shop_model(*random_shop(8, 8, 1))
    assert lehr.solve(model, seed=0).value <= 1.01 * searched(model, 3000)
