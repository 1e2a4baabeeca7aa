"""The encoding of summaries, and the digests by which `data` is recognised."""

import io
import os
import random
import subprocess
import sys
import threading
import zipfile
from collections import namedtuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from lehr.run.checkpoints.digests import digest
from lehr.run.checkpoints.identity import DataIdentity, difference, rescored
from lehr.run.checkpoints.summaries import read_summary, write_summary
from tests.checkpoints.storing import numbers

ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("$array\ud800é") | st.binary()
KEYS = st.sampled_from(["$array", "$same", "a", 1, (2, "b"), frozenset({3})])
STATES = st.recursive(
    ATOMS | st.sets(st.integers(0, 7)), lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)
)
X = numbers(40, 3)


def there_and_back(thing, parts=None):
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        write_summary(archive, {"solution": thing}, parts or {})
        return read_summary(archive, parts or {})["solution"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(STATES)
def test_a_state_comes_back_with_its_types(state):
    assert repr(there_and_back(state)) == repr(state)


def test_a_state_keeps_what_it_shares_within_itself_and_with_the_data():
    point, table, row = namedtuple("Point", "x y"), [[1.5]], np.arange(3, dtype=np.int8)
    state = {"rows": [row, row], "at": point(np.float32(2), table), "span": slice(1, 4)}
    state["self"] = state
    found = there_and_back(state, {"problem.data": table, "problem.space.type": point})
    assert found["self"] is found and found["rows"][0] is found["rows"][1] and found["at"].y is table
    assert repr(found) == repr(state)


def test_digests_are_those_that_stored_files_hold():
    things = np.arange(3, dtype=np.int64), {"a": [1, 2.5, None]}, ({"b"}, b"c")
    assert [digest(thing)[7:19] for thing in things] == ["edff053808a2", "144aa0af3f78", "6fc87e27411c"]


def frame(index=(0, 1)):
    return pd.DataFrame({"name": ["a", "b"], "size": [1, 2]}, index)


class Job:
    def __init__(self, name):
        self.name, self.after = name, set()


def clique(size):
    """Objects hash by their addresses, so every clique has its sets in another order."""
    jobs = {Job(name) for name in range(size)}
    for job in jobs:
        job.after = jobs - {job}
    return jobs


PAIRS = {
    "graph": lambda k: nx.path_graph(5 + k),
    "edge weights": lambda k: nx.Graph([(0, 1, {"weight": k})]),
    "nested graph": lambda k: {"all": [[[nx.cycle_graph(5 + k)]]]},
    "linear model": lambda k: Ridge().fit(X, X[:, k]),
    "forest": lambda k: (RandomForestRegressor(2, random_state=0).fit(X, X[:, k]), threading.Lock()),
    "index": lambda k: frame((k, 7)),
    "mask": lambda k: np.ma.array([1, 2], mask=[0, k]),
    "k-d tree": lambda k: KDTree(X + k, leafsize=2),
    "grid search": lambda k: GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2).fit(X, X[:, k]),
    "unseeded generators": lambda k: (np.random.default_rng(), np.random.RandomState(), random.Random(), k),
    "cycles through sets": lambda k: clique(8 + k),
    "another key": lambda k: {"ab"[k]: 1},
    "more members": lambda k: (1,) * (k + 1),
    "number": lambda k: k,
    "none": lambda k: [1] if k else None,
}


@pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
def test_data_is_known_by_all_of_its_contents(make):
    first, again, other = (DataIdentity(make(k)).identity for k in (0, 0, 1))
    assert difference(first, again) is None
    assert difference(first, other) and difference(other, first)


def test_what_the_run_alters_drops_out_and_the_rest_still_counts():
    data = {"graph": nx.path_graph(9), "calls": [0]}
    recorded = DataIdentity(data)
    data["calls"][0] += len(data["graph"].edges)
    recorded.review()
    assert difference(recorded.identity, DataIdentity(data).identity) is None
    assert difference(recorded.identity, DataIdentity(data | {"graph": nx.path_graph(8)}).identity)


def test_a_graph_built_from_a_set_of_names_and_a_k_d_tree_have_one_digest_in_every_process():
    program = (
        "import networkx as nx, numpy as np; from scipy.spatial import KDTree; "
        "from lehr.run.checkpoints.digests import digest; "
        "print(digest(nx.Graph(list({(a, a + 'x') for a in 'abcdefgh'})), deep=True)); "
        "print(digest(KDTree(np.random.default_rng(0).random((60, 3))), deep=True))"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


@pytest.mark.parametrize("noise", [0, 1])
def test_rescoring_tells_a_change_from_noise(noise):
    rng, states = np.random.default_rng(0), np.arange(200.0)
    values = states + noise * rng.normal(size=200)
    assert rescored(lambda x: x + noise * rng.normal(), states, values, 0) is None
    changed = rescored(lambda x: x + noise * rng.normal() + (x == 150) * (50 * noise + 0.01), states, values, 0)
    assert changed.startswith("a saved state had the value")


def test_a_state_that_becomes_allowed_or_forbidden_is_a_change():
    assert rescored(lambda _: np.inf, [0], [np.inf], 0) is None
    assert rescored(lambda _: np.inf, [0], [1], 0) and rescored(lambda _: 1, [0], [np.inf], 0)


def test_a_large_constant_term_hides_no_change():
    states = np.arange(50.0)
    assert rescored(lambda x: (1e9 - x) * (1 + 1e-15), states, 1e9 - states, 0) is None
    assert rescored(lambda x: 1e9 - 1.5 * x, states, 1e9 - states, 0)
