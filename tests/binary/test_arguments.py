"""Data frames, Series, graphs and lists of edges are taken for what they are, or refused."""

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lehr
from lehr.binary.encoding import encode

FORMS = [lehr.Ising, lehr.Qubo, lehr.MaxCut]
TRIANGLE = [(0, 1, 5), (1, 2, 3), (0, 2, 1)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "edges",
    [
        TRIANGLE,
        np.array(TRIANGLE, float),
        pd.DataFrame(TRIANGLE),
        [*TRIANGLE, (2, 3, 0.5)],
        np.array(TRIANGLE)[:, :2],
        [(0, 1), (1, 2)],
        [(0, 0, -1), (0, 1, 2), (1, 1, -1)],
        [("a", "b", 1), ("b", "c", 2), ("c", "a", 3)],
    ],
)
def test_a_list_of_edges_is_no_matrix(form, edges):
    with pytest.raises(lehr.InputError, match=r"edges as \{\(i, j\)"):
        form(edges)


def test_labels_show_that_a_doubtful_square_is_a_matrix():
    assert lehr.Qubo(TRIANGLE, labels=range(3)).evaluate([1, 1, 1]) == np.sum(TRIANGLE)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("names", [["source", "target", "weight"], ["From", "To", "Value"], ["i", "j", "w"]])
def test_a_frame_of_edges_is_read_by_its_column_names(form, names):
    expected = form({(i, j): w for i, j, w in TRIANGLE})
    frame = pd.DataFrame(TRIANGLE, columns=names)
    for edges in frame, frame.iloc[::-1, ::-1], frame.assign(year=2001, note="x"):
        problem = form(edges)
        assert problem.labels == expected.labels
        assert (problem.quadratic != expected.quadratic).nnz == 0


def test_a_frame_without_weights_has_its_mutual_pairs_merged():
    frame = nx.to_pandas_edgelist(nx.DiGraph(["ab", "ba", "bc"]))
    assert lehr.MaxCut(frame).evaluate({"a": 0, "b": 1, "c": 0}) == 2


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(TRIANGLE, columns=["source", "target", "year"]), "'year' is not named as a weight"),
        (pd.DataFrame({"source": ["a", None], "target": ["b", "c"]}), "lacks one of its ends"),
        (pd.DataFrame({"source": [1, 1], "target": [2, 2]}), r"\(1, 2\) twice"),
        (pd.DataFrame(np.full((3, 3), 0.5), columns=[*"uvw"]), "may be a matrix or edges"),
        (pd.DataFrame(TRIANGLE).pivot(index=0, columns=1, values=2).fillna(0), "row 0 has no column"),
        (pd.DataFrame(np.eye(2), [*"ab"], [*"bc"]), "row 'a' has no column"),
    ],
)
def test_a_doubtful_frame_is_refused(frame, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.MaxCut(frame)


def test_a_square_frame_is_matched_by_name():
    frame = pd.DataFrame([[1, 2], [0, 7]], ["u", "v"], ["u", "v"])
    assert lehr.Qubo(frame.iloc[::-1], labels=["v", "u"]).linear.tolist() == [7, 1]
    assert lehr.Qubo(frame.iloc[::-1], labels=["x", "y"]).linear.tolist() == [1, 7]
    assert lehr.Qubo(pd.DataFrame([[0, 7], [1, 2]], [2, 1], ["1", "2"])).linear.tolist() == [1, 7]


def test_a_series_or_a_frame_of_states_is_matched_by_name():
    problem = lehr.Ising(np.zeros((3, 3)), pd.Series([10, 11, 12]), labels=[2, 0, 1])
    assert problem.linear.tolist() == [12, 10, 11]
    assert problem.evaluate(pd.Series([1, -1, -1])) == problem.evaluate(pd.Series({"1": -1, "0": 1, "2": -1})) == -13
    starts = pd.DataFrame({"b": [1, 1], "a": [0, 1]})
    assert encode(lehr.Qubo({("a", "b"): 1})).states("start", starts).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(("form", "vartype"), [(lehr.Ising, "SPIN"), (lehr.Qubo, "BINARY")])
def test_a_graph_with_biases_has_dimods_energies(form, vartype):
    model = dimod.BQM({"a": 2, "b": -0.5, "c": 0}, {"ab": 3, "bc": -7}, 0, vartype)
    graph = nx.Graph((u, v, {"bias": bias}) for (u, v), bias in model.quadratic.items())
    nx.set_node_attributes(graph, dict(model.linear), "bias")
    for sample, energy in dimod.ExactSolver().sample(model).data(["sample", "energy"]):
        assert form(graph).evaluate(dict(sample)) == energy


def test_arcs_and_parallel_edges_add_up_as_their_matrix_does():
    graph = nx.MultiDiGraph([(0, 1), (0, 1), (1, 0, {"weight": 5}), (1, 1)])
    assert lehr.Qubo(graph).evaluate([1, 1]) == nx.to_numpy_array(graph).sum()
