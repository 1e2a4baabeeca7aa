"""Colourings written as models: what is recognised, and the kernel's table against recomputation."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import milp

import lehr
from lehr.constrained.colouring.clashes import CHOSEN, ClashGraph
from lehr.constrained.colouring.kernel import METROPOLIS, TABU, WEIGHTING
from lehr.constrained.colouring.search import ColouringWalk
from lehr.constrained.colouring.structure import recognise
from lehr.constrained.presolved import PresolvedModel

SIZE, COLOURS = 14, 7


def written(form, seed):
    """A random graph's colouring, with its variables and rows shuffled."""
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(SIZE, 0.45, seed=seed)
    vertices, colours = range(SIZE), range(COLOURS)
    clashes = [((u, c), (v, c)) for u, v in graph.edges for c in colours]
    costs, bounds, Q = dict.fromkeys(itertools.product(vertices, colours), 0), {}, None
    most = np.inf if "at least" in form else 1
    rows = [lehr.Constraint({(v, c): 1 for c in colours}, 1, most) for v in vertices]
    if "fewest" in form:
        costs |= dict.fromkeys(colours, 1)
    if "highest" in form:
        costs, bounds = costs | {"highest": 2}, {"highest": (0, None)}
        terms = [{(v, c): c + 1 for c in colours} for v in vertices]
        terms = [dict([each]) for row in terms for each in row.items()] if "singly" in form else terms
        rows += [lehr.Constraint(each | {"highest": -1}, ub=0) for each in terms]
    if "bandwidth" in form:
        clashes += [((u, c), (v, c + 1)) for u, v in graph.edges for c in colours[:-1]]
    if "counted" in form:
        weights = {edge: int(rng.integers(1, 4)) if "weighted" in form else 0.1 for edge in graph.edges}
        Q = {(one, other): weights[one[0], other[0]] for one, other in clashes}
    elif "cliques" in form:
        rows += [lehr.Constraint({(v, c): 1 for v in each}, ub=1) for each in nx.find_cliques(graph) for c in colours]
    elif "products" in form:
        rows += [lehr.Constraint(Q={pair: 1}, lb=0, ub=0) for pair in clashes]
    elif "soft" in form:
        rows += [lehr.Constraint(dict.fromkeys(pair, 1), ub=1, weight=2) for pair in clashes]
    elif "fewest" in form and "linked" not in form:
        rows += [lehr.Constraint({one: -1, other: -1, one[1]: 1}, lb=0) for one, other in clashes]
    else:
        rows += [lehr.Constraint(dict.fromkeys(pair, 1), ub=1) for pair in clashes]
    if "linked singly" in form:
        rows += [lehr.Constraint({(v, c): 1, c: -1}, ub=0) for v in vertices for c in colours]
    if "linked by sums" in form:
        rows += [lehr.Constraint({(v, c): 1 for v in vertices} | {c: -SIZE}, ub=0) for c in colours]
    if "ordered" in form:
        rows += [lehr.Constraint({c: 1, c + 1: -1}, lb=0) for c in colours[:-1]]
    if "witnessed" in form:
        rows += [lehr.Constraint({(v, c): 1 for v in vertices} | {c: -1}, lb=0) for c in colours]
    if "fixed" in form:
        bounds = {(v, c): (1, 1) for c, v in enumerate(next(nx.find_cliques(graph)))}
    if "lists" in form:
        bounds = {(v, int(c)): (0, 0) for v in vertices for c in rng.choice(COLOURS, 2)}
    labels = [list(costs)[k] for k in rng.permutation(len(costs))]
    bounds = dict.fromkeys(labels, (0, 1)) | bounds
    kinds = [label != "highest" or "real" not in form for label in labels]
    rows = list(rng.permutation(rows))
    return lehr.Model(costs, Q=Q, integrality=kinds, bounds=bounds, constraints=rows, labels=labels)


def by_highs(model):
    rows = model.constraints
    limits = (rows.matrix, rows.low, rows.high)
    return round(milp(model.linear, integrality=1, bounds=(model.low, model.high), constraints=limits).fun)


FORMS = ["pairs", "pairs, at least", "cliques", "products", "soft", "counted", "counted, weighted", "pairs, lists"]
FORMS += ["pairs, fixed", "counted, fixed", "pairs, bandwidth", "counted, bandwidth", "fewest", "fewest, ordered"]
FORMS += ["fewest, linked singly", "fewest, linked by sums, cliques", "fewest, ordered, witnessed"]
FORMS += [
    "fewest, ordered, fixed",
    "fewest, lists",
    "highest",
    "highest, singly",
    "highest, real",
    "highest, bandwidth",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(2))
def test_each_way_of_writing_it_is_recognised_and_solved(form, seed):
    model = written(form, seed)
    presolved = PresolvedModel(model, model.clamped({}), keep_all=False)
    graph, coding, bound = recognise(presolved.form)
    assert graph.shared == ("bandwidth" not in form) or "fixed" in form
    walk = ColouringWalk(graph, coding, np.full(len(graph.order), -1), np.random.default_rng(seed), TABU)
    walk.advance(0, 100, 100)
    solution = presolved.solution(presolved.completed(walk.found())[0])
    assert model.allows(solution)
    least = by_highs(model) if model.linear.any() else 0
    assert presolved.value(bound) <= least + 1e-9
    if form != "fewest, lists":
        assert model.evaluate(solution) == pytest.approx(presolved.value(walk.best)) == least


@pytest.mark.parametrize(
    "row",
    [
        lehr.Constraint({(v, 0): 1 for v in range(SIZE)}, ub=2),
        lehr.Constraint({(0, 0): 1, (1, 1): -1, (2, 1): -1}, ub=0),
        lehr.Constraint({0: 1, 1: 1}, ub=1),
        lehr.Constraint({0: 1, 1: 1, 2: 1}, lb=2),
    ],
)
def test_any_other_row_is_not_overlooked(row):
    model = written("fewest", 0)
    rows = [lehr.Constraint(model.constraints.matrix, model.constraints.low, model.constraints.high), row]
    model = lehr.Model(model.linear, integrality=1, bounds=(0, 1), constraints=rows, labels=model.labels)
    assert recognise(PresolvedModel(model, model.clamped({}), keep_all=False).form) is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("minimised", [False, True])
@pytest.mark.parametrize(("most", "big"), [(COLOURS, COLOURS), (COLOURS, 1000), (100, 20)])
def test_integers_that_must_differ_are_a_colouring(seed, minimised, most, big):
    graph = nx.gnp_random_graph(SIZE, 0.45, seed=seed)
    rows = [lehr.Constraint({v: 1, "highest": -1}, ub=0) for v in graph if minimised]
    for u, v in graph.edges:
        rows += [
            lehr.Constraint({u: 1, v: -1, (u, v): big}, lb=1),
            lehr.Constraint({u: -1, v: 1, (u, v): -big}, 1 - big),
        ]
    costs = dict.fromkeys([*graph, *graph.edges], 0) | {"highest": 3}
    bounds = dict.fromkeys(graph, (1, most)) | dict.fromkeys(graph.edges, (0, 1))
    model = lehr.Model(costs, integrality=1, bounds=bounds, constraints=rows)
    presolved = PresolvedModel(model, model.clamped({}), keep_all=False)
    clashes, coding, bound = recognise(presolved.form)
    walk = ColouringWalk(clashes, coding, np.full(len(clashes.order), -1), np.random.default_rng(seed), TABU)
    walk.advance(0, 100, 100)
    solution = presolved.solution(walk.found()[0])
    assert model.allows(solution)
    fewest = by_highs(written("fewest, ordered", seed)) * minimised
    assert presolved.value(bound) <= model.evaluate(solution) == presolved.value(walk.best) == 3 * fewest


@pytest.mark.parametrize("minimised", [False, True])
def test_cpmpy_colourings_are_recognised_with_the_colours_that_they_rule_out(monkeypatch, minimised):
    import cpmpy as cp

    from lehr.constrained.colouring import structure
    from lehr.cpmpy import LehrSolver

    found, graph = [], nx.gnp_random_graph(30, 0.3, seed=0)
    monkeypatch.setattr(structure, "recognise", lambda form: found.append((form, recognise(form))) or found[-1][1])
    x = cp.intvar(1, 9, shape=30)
    rules = [x[u] != x[v] for u, v in graph.edges] + [x[v] != 2 + v % 4 for v in graph]
    model = cp.Model(rules, minimize=cp.max(x) if minimised else None)
    assert LehrSolver(model).solve(seed=0)
    assert all(rule.value() for rule in rules)
    form, (clashes, coding, _) = found[0]
    walk = ColouringWalk(clashes, coding, np.full(30, -1), np.random.default_rng(0), TABU)
    walk.advance(0, 100, 100)
    assert form.scores(walk.found()) == (0, walk.best)


def test_a_clique_proves_that_the_colours_are_too_few():
    model = written("pairs", 1)
    result = lehr.solve(model, clamp={(v, c): 0 for v in range(SIZE) for c in range(3, COLOURS)}, steps=20, seed=0)
    assert nx.max_weight_clique(nx.gnp_random_graph(SIZE, 0.45, seed=1), None)[1] > 3
    assert result.infeasible


@pytest.mark.parametrize("search", [TABU, WEIGHTING, METROPOLIS])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("width", [3, 18])
def test_the_table_stays_true_however_the_steps_are_cut(search, shared, width):
    edges = nx.to_scipy_sparse_array(nx.gnp_random_graph(40, 0.95, seed=0))
    cells = sparse.kron(edges, sparse.eye_array(width), "csr")
    graph = ClashGraph.of(edges if shared else cells, np.zeros((40, width), np.int32), width, np.zeros(width + 1), 1.0)
    whole, cut = (ColouringWalk(graph, None, np.full(40, -1), np.random.default_rng(0), search) for _ in range(2))
    whole.advance(0, 60, 60)
    for step in range(60):
        cut.advance(step, step + 1, 60)
        state, chosen = cut.state, (cut.state.colours[:, None] == np.arange(width)).ravel() * 1
        weights = sparse.csr_array((state.weights, graph.places // (width if shared else 1), graph.starts))
        weights = sparse.kron(weights, sparse.eye_array(width)) if shared else weights
        assert (state.table[: chosen.size] == weights @ chosen + CHOSEN * chosen).all()
        assert state.counters["cost"] == chosen @ cells @ chosen / 2
        assert {*state.clashing[: state.counters["clashing"]]} == {*np.flatnonzero(chosen * (cells @ chosen)) // width}
    assert (whole.state.table == cut.state.table).all()
    assert whole.best == cut.best < math.inf


def test_a_random_graph_gets_nearly_its_chromatic_number():
    """Random graphs of this kind have chromatic numbers of 28 or 29, and a greedy colouring takes about 40."""
    problem = lehr.GraphProblem(nx.gnp_random_graph(250, 0.5, seed=0), "colouring")
    assert lehr.solve(problem, steps=1000, runs=1, seed=0).value <= 30


def test_annealing_of_many_couplings_leaves_the_colouring_searches_their_turns(monkeypatch):
    edges = np.triu(np.random.default_rng(0).random((100, 100)) < 0.45, 1)
    rows = lehr.Constraint(np.kron(np.eye(100), np.ones(9)), 1, 1)
    model = lehr.Model(np.zeros(900), Q=np.kron(edges, np.eye(9)), integrality=1, bounds=(0, 1), constraints=rows)
    turns = []
    for name in "colouring.search.ColouringHeuristic", "annealing.search.AnnealHeuristic":
        monkeypatch.setattr(f"lehr.constrained.{name}.next_stage", lambda self, *_: turns.append(type(self).__name__))
    lehr.solve(model, steps=100, seed=0)
    assert set(turns) == {"ColouringHeuristic", "AnnealHeuristic"}
