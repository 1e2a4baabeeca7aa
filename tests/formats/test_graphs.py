"""Graphs as NetworkX, pandas, SciPy, SNAP, DIMACS and METIS write them."""

import json
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from click.testing import CliRunner
from scipy import sparse

import lehr
from lehr.cli import main
from lehr.formats.tables.table import write_table

NAMES = {
    "numbers": [4, 0, 3, 1, 2],
    "words": ["Köln", "Ulm", "Kiel", "Hof", "Trier"],
    "letters": ["c", "e", "u", "v", "p"],
    "mixed": ["7", "b", "c", "9", "NA"],
}
EDGES = [(0, 1, 2.5), (1, 2, -3), (2, 0, 1), (2, 3, 40), (3, 4, 0.125), (0, 4, 6)]


def graph_of(names, *, weighted=True):
    return nx.Graph((names[i], names[j], {"weight": w} if weighted else {}) for i, j, w in EDGES)


def edges_of(graph):
    if isinstance(graph, nx.Graph):
        return {frozenset((i, j)): w for i, j, w in graph.edges(data="weight", default=1)}
    assert isinstance(graph, lehr.MaxCut)
    return {frozenset((graph.labels[i], graph.labels[j])): w for (i, j), w in graph.quadratic.todok().items()}


def node_link(key):
    return lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges=key)))


WRITERS = {
    "dicts": nx.write_edgelist,
    "dicts and commas": lambda graph, path: nx.write_edgelist(graph, path, delimiter=","),
    "dicts both ways": lambda graph, path: nx.write_edgelist(graph.to_directed(), path),
    "weights": nx.write_weighted_edgelist,
    "weights and tabs": lambda graph, path: nx.write_weighted_edgelist(graph, path, delimiter="\t"),
    "weights and commas": lambda graph, path: nx.write_weighted_edgelist(graph, path, delimiter=","),
    "frame": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path),
    "frame without index": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, index=False),
    "frame reversed": lambda graph, path: nx.to_pandas_edgelist(graph).iloc[:, ::-1].to_csv(path, sep=";", decimal=","),
    "frame with spaces": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, sep=" ", index=False),
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "pajek": nx.write_pajek,
    "links": node_link("links"),
    "edges": node_link("edges"),
}


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("writer", WRITERS)
def test_what_networkx_and_pandas_write_is_the_same_graph(tmp_path, writer, names, weighted):
    graph = graph_of(NAMES[names], weighted=weighted)
    WRITERS[writer](graph, path := tmp_path / ("g" if weighted else "g.edgelist"))
    for format in None, "maxcut":
        assert edges_of(lehr.read(path, format=format)) == edges_of(graph)


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("delimiter", " ,")
def test_adjacency_lists_keep_isolated_vertices(tmp_path, names, delimiter):
    graph = graph_of(NAMES[names], weighted=False)
    graph.add_node(8 if names == "numbers" else "alone")
    nx.write_adjlist(graph, tmp_path / "g", delimiter=delimiter)
    problem = lehr.read(tmp_path / "g")
    assert (edges_of(problem), {*problem.labels}) == (edges_of(graph), {*graph})


def test_tuples_numpy_weights_and_other_attributes(read):
    graph = nx.grid_2d_graph(2, 2)
    graph.edges[(0, 0), (0, 1)].update(weight=np.float64(-2.5), note="'weight': 9}", year=2001)
    expected = edges_of(nx.relabel_nodes(graph, str))
    assert edges_of(read("\n".join(nx.generate_edgelist(graph)))) == expected
    assert edges_of(read("\n".join(nx.generate_edgelist(graph, data=False)))) == dict.fromkeys(expected, 1)


def test_parallel_edges_of_a_multigraph_add_up(read):
    graph = nx.MultiGraph([("a", "b"), ("b", "a"), ("b", "c", {"weight": 4})])
    assert edges_of(read("\n".join(nx.generate_graphml(graph)))) == {frozenset("ab"): 2, frozenset("bc"): 4}


PATH = {frozenset((1, 2)): 5, frozenset((2, 4)): 7}
SAME_PATH = {
    "dimacs": "c a path\np edge 4 2\nn 1 9\ne 1 2 5\ne 2 4 7\n",
    "dimacs counted twice": "p col 4 4\ne 1 2 5\ne 2 4 7\n",
    "dimacs arcs": "p sp 4 4\na 1 2 5\na 2 1 5\na 2 4 7\na 4 2 7\n",
    "metis": "% a path\n4 2 1\n2 5\n1 5 4 7\n% alone\n\n2 7\n",
    "metis with vertex weights": "4 2 011 2\n1 1 2 5\n1 1 1 5 4 7\n3 3\n1 1 2 7\n",
    "metis with sizes": "4 2 111\r\n1 1 2 5\r\n1 1 1 5 4 7\r\n3 3\r\n1 1 2 7\r\n",
    "reordered": "weight,v,u\n5,1,2\n7,2,4\n",
    "empty columns": ",source,,target,weight,\n,1,,2,5,\n,2,,4,7,\n",
    "other columns": "Id,Target,year,Source,Weight (kg),Type\n0,1,2001,2,5,Undirected\n1,2,2002,4,7,Undirected\n",
    "other ends": "left,right,weight\n1,2,5\n2,4,7\n",
    "names in a comment": "# weight source target\n5 1 2\n7 2 4\n",
    "title and comment": "Roads\nnode1;node2;weight\n1;2;5\n# closed in winter\n2;4;7\n",
}


@pytest.mark.parametrize("form", SAME_PATH)
@pytest.mark.parametrize("format", [None, "maxcut"])
def test_weighted_graphs_of_every_layout(read, form, format):
    problem = read(SAME_PATH[form], format=format)
    assert edges_of(problem) == PATH
    assert problem.size == (4 if form.startswith(("dimacs", "metis")) else 3)


@pytest.mark.parametrize("graph", [nx.cycle_graph(7), nx.petersen_graph(), nx.gnm_random_graph(12, 7, seed=0)])
def test_metis_and_dimacs_without_weights(read, graph):
    graph = nx.convert_node_labels_to_integers(graph, 1)
    lists = f"{len(graph)} {graph.size()}\n" + "".join(" ".join(map(str, graph[vertex])) + "\n" for vertex in graph)
    arcs = "".join(f"e {i} {j}\n" for i, j in graph.to_directed().edges)
    for problem in [
        read(lists, "g.graph"),
        read(lists, "g.graph", format="maxcut"),
        read(lists, format="metis"),
        read(f"p edge {len(graph)} {graph.size()}\n{arcs}"),
        read(f"p edge {len(graph)} {2 * graph.size()}\n{arcs}"),
    ]:
        assert (edges_of(problem), problem.size) == (edges_of(graph), len(graph))


def test_a_directed_list_has_its_mutual_pairs_merged(read):
    snap = "# Directed graph: a.txt\n# Nodes: 4 Edges: 5\n# FromNodeId\tToNodeId\n3\t3\n3\t1\n1\t3\n1\t2\n2\t0\n"
    assert edges_of(read(snap)) == edges_of(nx.path_graph([3, 1, 2, 0]))
    with pytest.raises(lehr.InputError, match="promises 5 edges, but 4 follow"):
        read(snap[:-4])


@pytest.mark.parametrize(
    "text",
    [
        "source,target,km\n1,2,5\n2,4,7\n",
        "km,from,to\n5,1,2\n7,2,4\n",
        "left,right,km\n1,2,5\n2,4,7\n",
        "u v km\n1 2 5\n2 4 7\n",
        "# FromNodeId\tToNodeId\tkm\n1\t2\t5\n2\t4\t7\n",
        "1 2 {'km': 5}\n2 4 {'km': 7}\n",
        "graph [ node [ id 1 ] node [ id 2 ] node [ id 4 ] edge [ source 1 target 2 km 5 ] "
        "edge [ source 2 target 4 km 7 ] ]",
        [["source", "target", "km"], [1, 2, 5], [2, 4, 7]],
    ],
)
def test_a_column_is_a_weight_only_if_it_or_the_caller_says_so(read, text):
    text = text if isinstance(text, str) else write_table(text, ".xlsx")
    for format in None, "maxcut":
        with pytest.raises(lehr.InputError, match=r"'km' is not named as a weight.*--column weight=km"):
            read(text, format=format)
    assert edges_of(read(text, columns={"weight": "km"})) == PATH
    assert edges_of(read(text, columns={"weight": None})) == dict.fromkeys(PATH, 1)


def test_columns_can_be_chosen_by_name_or_number(read):
    assert edges_of(read("a,b,c,d\n0,1,2,5\n0,2,4,7\n", columns={"source": "b", "target": "c", "weight": "d"})) == PATH
    assert edges_of(read("1 2 5 99\n2 4 7 98\n", columns={"source": 1, "target": 2, "weight": 3})) == PATH


def test_a_named_table_can_hold_a_qubo(read):
    problem = read("bias,u,v\n-2,a,a\n5,a,b\n", format="coo")
    assert [problem.evaluate({"a": 1, "b": b}) for b in (0, 1)] == [-2, 3]


RING = "4 4\n2 4\n1 3\n2 4\n3 1\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g", RING, "line 1: .*--format metis or --format maxcut"),
        ("g.graph", RING.replace("3 1", "3 2"), "line 2: vertices 1 and 4 do not list each other"),
        ("g.graph", RING.replace("3 1", "3 5"), "line 5: 5 cannot be a neighbour"),
        ("g.graph", "4 4\n2 3 4\n1\n1 4\n", "line 1: the METIS header promises 4 lists"),
        ("g.graph", "2 1 1\n2 3\n1\n", "line 3: .*fmt 1"),
        ("g", "p edge 4 3\ne 1 2\ne 2 3\n", "line 1: .*cut short"),
        ("g", "p edge 4 1\ne 1 2\ne 2 3\n", "line 1: the header promises 1"),
        ("g", "c flow\np max 2 1\na 1 2 3\n", "line 2: 'p max'"),
        ("g", "source,target,weight\na,b,1\nb,a,2\n", "line 3: the pair a b is already on line 2"),
        ("g", "source,target,weight\na,b,1\nb,,2\n", "line 3: column 'target': an empty cell"),
        ("g", "source,target,weight\na,b,1\nb,c,\n", "line 3: column 'weight': an empty cell"),
        ("g", "source,target,weight\na,b,1\nb,d,2\nTotal,,3\n", "line 4: .*row of totals"),
        ("g", "a,b,1\nb,d,2\nd,a,3\nTotal,,6\n", "line 4: .*row of totals"),
        ("g", "a,b,1\nb,d,2\nd,a,3\n,Sum,6\n", "line 4: .*row of totals"),
        ("g", "a b 1\nb d 2\nd a 3\nTotal 6\n", "line 4: .*row of totals"),
        ("g", "source,target,weight,sign\n1,2,1,-1\n", "'sign' may change the weights"),
        ("g", "u,v,bias\na,a,1\na,b,2\n", "line 2: a diagonal entry .* coo"),
        ("g", "first,second\na,b\nb,d\n", "line 1: this may be a header or an edge"),
        ("g", "Ulm Bad Ems {}\nUlm Hof {}\n", "line 1: .*names with spaces"),
        ("g", "1 2 {'weight': 'x'}\n", "'weight' must hold real numbers"),
        ("g", "% bip unweighted\n1 1\n1 2\n2 2\n", "line 1: the remark 'bip"),
        ("g", "#w.py\n# GMT now\n# \n1 1\n2 {}\n2 0\n", "multiline adjacency lists"),
        ("g", "<graphml><graph>", "not a whole, valid graphml file"),
    ],
)
def test_a_refusal_names_its_cause(read, name, text, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text, name)


def test_a_format_settles_what_the_first_line_is(read):
    assert [read("4 3\n1 2\n2 3\n2 4\n", format=format).quadratic.nnz for format in ("maxcut", "edgelist")] == [3, 4]


SQUARE_WRITERS = {
    "mtx": lambda graph, file: scipy.io.mmwrite(file, nx.to_scipy_sparse_array(graph)),
    "npz": lambda graph, file: sparse.save_npz(file, nx.to_scipy_sparse_array(graph)),
    "npy": lambda graph, file: np.save(file, nx.to_numpy_array(graph)),
    "text": lambda graph, file: np.savetxt(file, nx.to_numpy_array(graph)),
    "frame": lambda graph, file: nx.to_pandas_adjacency(graph).to_csv(file),
}


@pytest.mark.parametrize("writer", SQUARE_WRITERS)
@pytest.mark.parametrize("graph", [graph_of(NAMES["words"]), nx.Graph([(0, 0), *nx.cycle_graph(4).edges])])
def test_a_square_that_may_be_a_graph_needs_its_format(tmp_path, writer, graph):
    with (path := tmp_path / "square").open("wb") as file:
        SQUARE_WRITERS[writer](graph, file)
    with pytest.raises(lehr.InputError, match=r"--format maxcut .* --format matrix"):
        lehr.read(path)
    total = sum(w for i, j, w in graph.edges(data="weight", default=1) if i != j)
    assert lehr.read(path, format="maxcut").quadratic.sum() == total
    assert lehr.read(path, format="matrix").quadratic.sum() == 2 * total


def test_distances_with_a_large_diagonal_are_no_qubo(read):
    with pytest.raises(lehr.InputError, match="--format distances"):
        read(pd.DataFrame(np.arange(16).reshape(4, 4)).mask(np.eye(4) > 0, 999).to_csv(header=False, index=False))


@pytest.mark.parametrize("text", ["50000000 1\n1 2 1\n", "p edge 50000000 0\n", "p qubo 0 50000000 0 0\n"])
def test_a_header_alone_takes_no_memory(read, text):
    tracemalloc.start()
    try:
        with pytest.raises(lehr.InputError, match="50,000,000 variables"):
            read(text)
        # Reading a file reserves address space, but touches none of it.
        assert tracemalloc.get_traced_memory()[0] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("out", ["best.txt", "best.csv", "best.json"])
def test_names_go_through_the_commands(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    names = ["New York", "a,b", "=1", "#tag", "7"]
    nx.to_pandas_edgelist(graph_of(names)).to_csv("g.csv", index=False)

    def run(*arguments):
        result = CliRunner().invoke(main, [*arguments, "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    best = run("solve", "g.csv", "--method", "exact", "--clamp", "New York=1", "--clamp", "7=1", "--out", out)
    sides = dict(zip(best["labels"], best["solution"], strict=True))
    assert sides["New York"] == sides["7"] == 1
    assert best["value"] == nx.cut_size(graph_of(names), [name for name in names if sides[name]], weight="weight")
    assert run("check", "g.csv", out)["value"] == best["value"]
    assert run("solve", "g.csv", "--method", "descent", "--start", out)["value"] >= best["value"]


@pytest.mark.parametrize("first", [1995, 20240101, 1_082_040_961, 1_082_040_961_000])
@pytest.mark.parametrize(("names", "file"), [("1234", "log.txt"), ("PQRS", "log.txt"), ("1234", "log.edges")])
def test_bare_times_are_no_weights(read, first, names, file):
    text = "".join(f"{names[k - 1]} {names[k]} {first + k}\n" for k in range(4))
    with pytest.raises(lehr.InputError, match="may hold times"):
        read(text, file)
    assert read(text, file, columns={"weight": None}).quadratic.sum() == 4
    assert read(text, file, columns={"weight": "3"}).quadratic.sum() == 4 * first + 6


def test_three_words_are_a_header_only_if_the_last_names_a_column(read):
    edges = "1 2 7\n2 3 7\n3 4 8\n1 4 9\n"
    assert read(f"My small example\n{edges}").quadratic.sum() == 31
    with pytest.raises(lehr.InputError, match="'layer' is not named as a weight"):
        read(f"a b layer\n{edges}")


@pytest.mark.parametrize("write", [nx.write_adjlist, nx.write_edgelist, nx.write_weighted_edgelist])
def test_names_with_spaces_are_not_split(tmp_path, write):
    write(nx.davis_southern_women_graph(), tmp_path / "women")
    with pytest.raises(lehr.InputError, match="names with spaces"):
        lehr.read(tmp_path / "women")


def test_columns_that_pandas_merged_need_a_format(read):
    text = "author_x,author_y\n1,2\n2,3\n3,4\n1,4\n"
    with pytest.raises(lehr.InputError, match="places or edgelist"):
        read(text)
    assert read(text, format="edgelist").quadratic.sum() == 4
    assert isinstance(read(text, format="places"), lehr.Tsp)


@pytest.mark.parametrize("before", ["", "7,"])
def test_qualified_coordinates_are_no_edges(read, before):
    rows = "".join(f"{before}{50 + k},{7.5 - k}\n" for k in range(5))
    problem = read(f"{before and 'people,'}depot_lat,depot_lon\n{rows}")
    assert (problem.metric, problem.points[1].tolist()) == ("geographic", [51, 6.5])


@pytest.mark.parametrize("first", ["Ivy,Joe,", "Max,Ned,", "Ivy,Joe", "Ivy,Joe,n/a", "Ivy Joe", "Ivy Joe ?"])
def test_a_first_edge_without_its_weight_is_no_header(read, first):
    edges = "Joe Kim 2\nKim Lou 3\nIvy Lou 4\nIvy Kim 5\n".replace(" ", first[3])
    with pytest.raises(lehr.InputError, match="line 1: this may be an edge"):
        read(f"{first}\n{edges}")
    assert read(f"Office feuds\n{edges}").quadratic.sum() == 14
