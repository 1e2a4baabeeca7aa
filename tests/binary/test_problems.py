import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import lehr
from lehr.binary.encoding import encode
from tests import naive
from tests.instances import random_problem

problems = st.builds(
    random_problem,
    st.integers(1, 6),
    st.integers(0, 10**6),
    form=st.sampled_from(["ising", "qubo", "max-qubo", "maxcut"]),
    kind=st.sampled_from(["unit", "integer", "float"]),
)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(problems)
def test_evaluate_matches_the_definition(problem):
    values = [problem.evaluate(state) for state in naive.all_states(problem.size, problem.domain)]
    assert values == pytest.approx(naive.all_values(problem))


@seeded
@given(problems)
def test_conversions_keep_the_value_of_every_state(problem):
    values = naive.all_values(problem)
    energies = -values if problem.maximize else values
    assert naive.all_values(problem.to_qubo()) == pytest.approx(values)
    assert problem.to_qubo().maximize == problem.maximize
    assert naive.all_values(problem.to_ising()) == pytest.approx(energies)
    assert naive.all_values(problem.to_ising().to_qubo().to_ising()) == pytest.approx(energies)
    # Where there is an extra vertex, the upper half of the states has it on side 1.
    assert naive.all_values(problem.to_maxcut())[-len(values) :] == pytest.approx(energies[-1] - energies)


@pytest.mark.parametrize(
    "container", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, sparse.dok_array]
)
def test_every_stored_entry_counts(container):
    matrix = np.array([[1, 2, 0], [-5, 3, 7], [4, 0, -2]])
    fields = np.array([1, 0, -3])
    for spins in naive.all_states(3):
        bits = (spins + 1) // 2
        assert lehr.Ising(container(matrix), fields, 4).evaluate(spins) == spins @ matrix @ spins + fields @ spins + 4
        assert lehr.Qubo(container(matrix), 4).evaluate(bits) == bits @ matrix @ bits + 4


def test_narrow_input_types_do_not_overflow():
    assert lehr.Qubo(np.full((3, 3), 100, np.int8)).evaluate(np.ones(3, np.int8)) == 900
    assert lehr.Qubo(sparse.coo_array((np.uint8([200, 200]), ([0, 0], [1, 1])), (2, 2))).evaluate([True, True]) == 400
    assert lehr.Qubo({(0, 0): 2**57 + 1, (1, 1): 2}).evaluate([1, 1]) == 2**57 + 3
    assert lehr.Qubo({(0, 0): 2**62, (1, 1): 2**70}).evaluate([1, 1]) == pytest.approx(2**62 + 2**70)


def test_labels_keep_their_order_but_integers_ascend():
    assert lehr.Ising({("b", (1, 2)): 1}, {"a": 1}).labels == ("b", (1, 2), "a")
    assert lehr.Qubo({(7, 2): 1, (0, 0): 1}).labels == (0, 2, 7)
    assert lehr.Ising({(2, 1): 1}, [5, 0, 0]).evaluate([1, 1, -1]) == 4
    assert lehr.Qubo({("x", "y"): 1}, labels=["y", "z", "x"]).evaluate([1, 0, 1]) == 1


def test_pandas_labels_are_matched_and_not_dropped():
    fields = pd.Series({"b": 5, "a": 0})
    assert lehr.Ising(nx.Graph([("a", "b")]), fields).linear.tolist() == [0, 5]
    frame = pd.DataFrame([[0, 0], [0, 3]], index=["b", "a"], columns=["a", "b"])
    problem = lehr.Ising(frame, fields)
    assert (problem.labels, problem.offset) == (("a", "b"), 0)
    assert problem.evaluate(pd.Series({"b": 1, "a": -1})) == problem.evaluate([-1, 1]) == 2
    assert lehr.Ising(np.zeros((2, 2)), fields).linear.tolist() == [5, 0]


def test_several_starts_may_be_series():
    encoding = encode(lehr.Qubo({("a", "b"): 1}))
    starts = [pd.Series({"b": 1, "a": 0}), pd.Series({"a": 1, "b": 1})]
    assert encoding.states("start", starts).tolist() == [[False, True], [True, True]]
    assert encoding.states("start", starts[0]).tolist() == [[False, True]]


def test_a_cut_is_what_networkx_says():
    graph = nx.MultiGraph([("a", "b"), ("b", "a"), ("c", "b", {"weight": 2.5}), ("c", "c"), ("a", "c", {"weight": -1})])
    graph.add_node("alone")
    problem = lehr.MaxCut(graph)
    for state in naive.all_states(4, (0, 1)):
        side = [label for label, bit in zip(problem.labels, state, strict=True) if bit]
        assert problem.evaluate(state) == nx.cut_size(graph, side, weight="weight")


def test_an_edge_counts_once_however_it_is_given():
    upper = np.array([[0, 2, 3], [0, 0, 5], [0, 0, 0]])
    both_ways = {(i, j): (upper + upper.T)[i, j] for i in range(3) for j in range(3)}
    for graph in upper, upper.T, upper + upper.T, both_ways, {(0, 1): 2, (2, 0): 3, (1, 2): 5}:
        assert lehr.MaxCut(graph).evaluate([0, 1, 1]) == 5


def test_a_problem_neither_changes_its_input_nor_follows_it():
    matrix, fields = sparse.csr_array(np.array([[0.0, 1.5], [0, 0]])), np.array([1.0, 0.5])
    problem = lehr.Ising(matrix, fields)
    lehr.solve(problem, seed=0)
    assert matrix.data.tolist() == [1.5]
    assert fields.tolist() == [1, 0.5]
    matrix.data[:] = fields[:] = 0
    assert problem.evaluate([1, 1]) == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lehr.Ising([[0, np.nan], [0, 0]]), r"J\[0, 1\] is nan"),
        (lambda: lehr.Qubo({("a", "b"): np.inf}), r"Q\['a', 'b'\] is inf"),
        (lambda: lehr.Ising(np.eye(2), [0, -np.inf]), r"h\[1\] is -inf"),
        (lambda: lehr.Ising(np.eye(2), [1, 2, 3]), "one number for each of 2"),
        (lambda: lehr.Ising(np.eye(2), {5: 1}), "h names 5"),
        (lambda: lehr.Ising({"a": 1}, {("a", "b"): 1}), "must be pairs"),
        (lambda: lehr.Qubo(np.ones((2, 3))), r"square matrix, not of shape \(2, 3\)"),
        (lambda: lehr.Qubo([[1, 2], [3]]), "regular array"),
        (lambda: lehr.Qubo([[1j]]), "real numbers"),
        (lambda: lehr.Qubo({(0, 1): "3"}), "real numbers"),
        (lambda: lehr.Qubo(np.eye(2), offset=np.nan), "offset"),
        (lambda: lehr.Qubo(np.eye(2), maximize="no"), "maximize"),
        (lambda: lehr.Qubo(np.eye(2), labels="aa"), "different"),
        (lambda: lehr.Qubo(np.full((2, 2), 1e308)), "scale the problem down"),
        (lambda: lehr.Qubo(sparse.coo_array((10**9, 10**9))), "limit is 50,000,000"),
        (lambda: lehr.MaxCut([[0, 1], [2, 0]]), r"\[0, 1\] is 1 and \[1, 0\] is 2"),
        (lambda: lehr.MaxCut(nx.DiGraph([(0, 1)])), "directed"),
        (lambda: lehr.Ising(np.eye(2)).evaluate([0, 1]), "must be -1 or 1"),
        (lambda: lehr.Qubo(np.eye(2)).evaluate([1]), "each of 2"),
        (lambda: lehr.Qubo(np.eye(2)).evaluate({0: 1}), "no value for 1"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(lehr.InputError, match=message):
        build()
