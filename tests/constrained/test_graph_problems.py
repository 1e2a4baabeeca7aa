"""Colourings, independent sets and cliques of graphs, judged by NetworkX and by enumeration."""

import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.constrained.graphs.cores import degeneracy_order


def random_graph(seed, size, *, weighted=False):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(size, rng.uniform(0.1, 0.8), seed=seed)
    if weighted:
        nx.set_node_attributes(graph, dict(enumerate(rng.integers(1, 50, size).tolist())), "weight")
    return nx.relabel_nodes(graph, {vertex: f"v {vertex}" for vertex in graph})


def is_proper(graph, colours):
    return all(colours[u] != colours[v] for u, v in graph.edges)


def chromatic_number(graph, held=None):
    held = held or {}
    order = sorted(graph, key=lambda vertex: vertex not in held)

    def extends(colours, palette):
        if len(colours) == len(order):
            return True
        vertex = order[len(colours)]
        choices = {held[vertex]} if vertex in held else palette[: len({*colours.values(), *held.values()}) + 1]
        free = set(choices) - {colours.get(other) for other in graph[vertex]}
        return any(extends(colours | {vertex: colour}, palette) for colour in free)

    named = sorted({*held.values()})
    return next(k for k in itertools.count(max(len(named), 1)) if extends({}, [*named, *range(100, 200)][:k]))


@pytest.mark.parametrize("seed", range(12))
def test_colourings_have_the_fewest_colours(seed):
    graph = random_graph(seed, 16)
    fewest = chromatic_number(graph)
    result = lehr.solve(lehr.GraphProblem(graph, "colouring"), steps=500, seed=seed)
    assert is_proper(graph, result.as_dict())
    assert sorted({*result.solution}) == list(range(fewest))
    assert result.value == fewest
    assert not result.optimal or fewest == nx.max_weight_clique(graph, None)[1]
    enough = lehr.solve(lehr.GraphProblem(graph, "colouring", colours=fewest), seconds=1000, seed=seed)
    assert is_proper(graph, enough.as_dict())
    assert (enough.value, enough.feasible, enough.stop) == (fewest, True, "done")
    short = lehr.solve(lehr.GraphProblem(graph, "colouring", colours=fewest - 1), steps=100, seed=seed)
    assert not short.feasible
    assert all(graph.has_edge(*edge) for edge in short.violated)


@pytest.mark.parametrize("seed", range(6))
def test_clamped_colours_are_kept(seed):
    graph = random_graph(seed, 14)
    held = dict(zip(nx.maximal_independent_set(graph, seed=seed), [7, 7, 2, 40], strict=False))
    result = lehr.solve(lehr.GraphProblem(graph, "colouring"), clamp=held, steps=500, seed=seed)
    assert held.items() <= result.as_dict().items()
    assert is_proper(graph, result.as_dict())
    assert result.value == chromatic_number(graph, held)


@pytest.mark.parametrize("size", [12, 45])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("find", ["clique", "independent-set"])
def test_sets_are_the_heaviest(find, seed, size):
    graph = random_graph(seed, size, weighted=seed % 2)
    joined = graph if find == "clique" else nx.complement(graph)
    weights = dict(graph.nodes(data="weight", default=1))
    nx.set_node_attributes(joined, weights, "worth")
    for held in {}, {"v 0": 1, "v 1": 0}:
        result = lehr.solve(lehr.GraphProblem(graph, find), clamp=held, steps=1000, seed=seed)
        members = [vertex for vertex, value in result.as_dict().items() if value]
        assert all(joined.has_edge(*pair) for pair in itertools.combinations(members, 2))
        allowed = joined.subgraph({"v 0", *joined["v 0"]} - {"v 1"}) if held else joined
        assert result.value == sum(map(weights.get, members)) == nx.max_weight_clique(allowed, "worth")[1]
        assert result.optimal or size > 12


def test_cores_are_those_of_networkx():
    graph = nx.powerlaw_cluster_graph(300, 4, 0.5, seed=0)
    graph.remove_edges_from(list(graph.edges)[::3])
    assert dict(enumerate(degeneracy_order(nx.to_scipy_sparse_array(graph)).cores)) == nx.core_number(graph)


def test_a_large_sparse_graph_is_never_multiplied_out():
    graph = nx.gnm_random_graph(30_000, 90_000, seed=0)
    graph.add_edges_from(itertools.combinations(range(0, 30_000, 1000), 2))
    for find in "clique", "colouring":
        result = lehr.solve(lehr.GraphProblem(graph, find), seconds=1000)
        assert (result.value, result.optimal) == (30, True)
    assert is_proper(graph, result.as_dict())


def test_contradictions_are_proved():
    triangle = nx.cycle_graph(3)
    assert lehr.solve(lehr.GraphProblem(triangle, "colouring", colours=1), steps=5).infeasible
    assert lehr.solve(lehr.GraphProblem(triangle, "colouring"), clamp={0: 1, 1: 1}).infeasible
    assert lehr.solve(lehr.GraphProblem(triangle, "independent-set"), clamp={0: 1, 1: 1}).infeasible
    assert lehr.solve(lehr.GraphProblem(nx.path_graph(3), "clique"), clamp={0: 1, 2: 1}).violated == {(0, 2): 1}
    assert not lehr.solve(lehr.GraphProblem(nx.cycle_graph(5), "colouring", colours=2), steps=5).infeasible


def test_every_way_of_giving_a_graph_is_the_same_graph():
    graph = nx.petersen_graph()
    directed = nx.MultiDiGraph([*graph.edges, (0, 0), (1, 0)])
    nx.set_edge_attributes(directed, 0, "weight")
    frames = nx.to_pandas_edgelist(graph), pd.DataFrame(nx.to_numpy_array(graph))
    for given in graph, graph.edges, directed, np.triu(nx.to_numpy_array(graph)), *frames:
        assert (lehr.GraphProblem(given, "clique").edges.toarray() == nx.to_numpy_array(graph)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"find": "cut"}, "find must be"),
        ({"find": "clique", "colours": 3}, "colours is for a colouring"),
        ({"find": "colouring", "colours": 0}, "colours must be"),
        ({"find": "colouring", "weights": [1, 2, 3]}, "weights are for"),
        ({"find": "clique", "weights": {0: 1, 1: 2}}, "none for vertex 2"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.GraphProblem(nx.path_graph(3), **options)


def write_dimacs(graph, path):
    number = {vertex: place + 1 for place, vertex in enumerate(graph)}
    lines = [f"p edge {len(graph)} {len(graph.edges)}", *(f"n {number[v]} {w}" for v, w in graph.nodes(data="weight"))]
    path.write_text("\n".join([*lines, *(f"e {number[u]} {number[v]}" for u, v in graph.edges)]))


def write_metis(graph, path):
    number = {vertex: place + 1 for place, vertex in enumerate(graph)}
    rows = ([weight, *map(number.get, graph[vertex])] for vertex, weight in graph.nodes(data="weight"))
    path.write_text("\n".join([f"{len(graph)} {len(graph.edges)} 10", *(" ".join(map(str, row)) for row in rows)]))


def write_pajek(graph, path):
    graph = graph.copy()
    nx.set_node_attributes(graph, {vertex: str(weight) for vertex, weight in graph.nodes(data="weight")}, "weight")
    nx.write_pajek(graph, path)


WEIGHING = {
    "g.clq": write_dimacs,
    "g.graph": write_metis,
    "g.graphml": nx.write_graphml,
    "g.gml": nx.write_gml,
    "g.gexf": nx.write_gexf,
    "g.net": write_pajek,
    "g.json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
}
PLAIN = {
    "g.edgelist": lambda graph, path: nx.write_edgelist(graph, path, delimiter=","),
    "g.adjlist": lambda graph, path: nx.write_adjlist(nx.convert_node_labels_to_integers(graph), path),
    "g.csv": lambda graph, path: nx.to_pandas_edgelist(graph.to_directed()).to_csv(path, index=False),
    "square.csv": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
    "g.npy": lambda graph, path: np.save(path, nx.to_numpy_array(graph)),
}


@pytest.mark.parametrize("name", WEIGHING | PLAIN)
def test_every_format_of_graphs_is_read_with_its_vertex_weights(tmp_path, name):
    graph = random_graph(0, 14, weighted=True)
    (WEIGHING | PLAIN)[name](graph, path := tmp_path / name)
    heaviest = nx.max_weight_clique(graph, "weight" if name in WEIGHING else None)[1]
    assert lehr.solve(lehr.read(path, find="clique")).value == heaviest
    assert lehr.solve(lehr.read(path, find="colouring"), steps=500).value == chromatic_number(graph)


@pytest.mark.parametrize("line", ["n 9 1", "n 1 heavy", "n 2 5", "n 1"])
def test_a_bad_vertex_weight_is_refused_with_its_line(tmp_path, line):
    (path := tmp_path / "g.clq").write_text(f"p edge 3 1\nn 2 4\n{line}\ne 1 2\n")
    with pytest.raises(lehr.InputError, match=r"3.*should give one of the 3 vertices a weight"):
        lehr.read(path, find="clique")


def test_repeated_edges_and_edges_of_no_weight_are_edges(tmp_path):
    (path := tmp_path / "g.csv").write_text("source,target,weight\na,b,0\nb,c,2\nc,b,3\nb,c,1\na,c,-1\na,a,1\n")
    assert lehr.read(path, colours=3).edges.nnz == 6


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result.stdout


@pytest.mark.parametrize("aim", ["--find=colouring", "--colours=9", "--find=clique", "--find=independent-set"])
@pytest.mark.parametrize("name", ["g.graphml", "g.clq"])
def test_check_takes_whatever_solve_gives(tmp_path, aim, name):
    WEIGHING[name](random_graph(0, 14, weighted=True), path := tmp_path / name)
    solving = "solve", path, aim, "--seed=0", "--steps=200"
    answer = json.loads(run(*solving, "--json"))
    if answer["maximize"]:
        assert answer["vertices"] == list(itertools.compress(answer["labels"], answer["solution"]))
    line = run(*solving).split("solution")[-1].strip()
    (tmp_path / "line").write_text(line)
    (tmp_path / "list").write_text(line.removeprefix("vertices:"))
    for saved in "out.txt", "out.csv", "out.json":
        run(*solving, "--out", tmp_path / saved)
    for saved in "line", "list", "out.txt", "out.csv", "out.json":
        assert json.loads(run("check", path, tmp_path / saved, aim, "--json"))["value"] == answer["value"]


def test_the_command_names_clashes_and_saves_no_bad_colouring(tmp_path):
    (path := tmp_path / "g.csv").write_text("source,target\nann,bob\nbob,cy\ncy,ann\n")
    assert "none exists" in run("solve", path, "--colours=2", "--steps=5", "--out", tmp_path / "out", status=3)
    assert not (tmp_path / "out").exists()
    (tmp_path / "mine").write_text("ann 1\nbob 1\ncy 2\n")
    assert "('ann', 'bob')" in run("check", path, tmp_path / "mine", "--find=colouring", status=3)
    (path := tmp_path / "m.lp").write_text("min\n obj: x\nst\n c: x >= 1\nend\n")
    with pytest.raises(lehr.InputError, match="are for graphs, but this was read as lp"):
        lehr.read(path, find="clique")
