"""Job shops, written in the ways that people write them."""

import itertools

import numpy as np

from lehr import Constraint, Model

FORMS = "big-M", "products", "indicators", "two switches"


def random_shop(jobs, machines, seed, longest=99):
    """Each job's machines in order, and its durations on them."""
    rng = np.random.default_rng(seed)
    return np.argsort(rng.random((jobs, machines))), rng.integers(1, longest + 1, (jobs, machines))


def shop_model(routes, durations, form="big-M", *, due=None, real=False):
    """The least makespan, or with `due` the least tardiness, in which job j counts j + 1 times."""
    tasks, horizon, rules = list(np.ndindex(routes.shape)), int(durations.sum()), []
    ends = ["end"] * len(routes) if due is None else [("late", job) for job in range(len(routes))]
    for job, step in tasks:
        last = step + 1 == routes.shape[1]
        allowance = due[job] if last and due is not None else 0
        following = ends[job] if last else (job, step + 1)
        rules.append(Constraint({following: 1, (job, step): -1}, lb=durations[job, step] - allowance))
    switches = []
    for a, b in itertools.combinations(tasks, 2):
        if routes[a] != routes[b]:
            continue
        y, z = ("first", a, b), ("first", b, a)
        switches += [y, z] if form == "two switches" else [y]
        if form == "big-M":
            rules.append(Constraint({b: 1, a: -1, y: -horizon}, lb=durations[a] - horizon))
            rules.append(Constraint({b: 1, a: -1, y: -horizon}, ub=-durations[b]))
        elif form == "products":
            linear = {a: 1, b: -1, y: durations[b] - durations[a]}
            rules.append(Constraint(linear, lb=durations[b], Q={(y, b): 2, (y, a): -2}))
        else:
            rules.append(Constraint({b: 1, a: -1}, lb=durations[a], when=(y, 1)))
            rules.append(Constraint({a: 1, b: -1}, lb=durations[b], when=(z, 1) if z in switches[-1:] else (y, 0)))
            rules += [Constraint({y: 1, z: 1}, lb=1)] * (form == "two switches")
    costs = {end: 1 if due is None else job + 1 for job, end in enumerate(ends)}
    labels = [*tasks, *costs, *switches]
    return Model(
        costs,
        labels=labels,
        integrality=dict.fromkeys(switches if real else labels, 1),
        bounds=dict.fromkeys(labels, (0, horizon)) | dict.fromkeys(switches, (0, 1)),
        constraints=rules,
    )
