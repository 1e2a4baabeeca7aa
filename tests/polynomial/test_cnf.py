import contextlib
import itertools
import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import lehr
from lehr.cli import main

PLAIN = "c three clauses\np cnf 3 3\n1 -2 0\n2 3 0\n-1 0\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(text, name="clauses"):
        (path := folder / name).write_bytes(text.encode())
        return str(path)

    folder = tmp_path_factory.mktemp("cnf")
    return save


def scores(problem):
    states = itertools.product([0, 1], repeat=problem.size)
    return [(problem.evaluate(state), list(problem.violations(state))) for state in states]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN + "%\n0\n\n",
        PLAIN + "0\n",
        "p  cnf\t3  3 \n 1\n-2 0 2\nc between\n+3 0 -1\n",
        "p wcnf 3 3\n1 1 -2 0\n1 2 3 0\n1 -1 0",
    ],
)
def test_ways_of_writing_one_formula(saved, text):
    assert scores(lehr.read(saved(text))) == scores(lehr.read(saved(PLAIN)))


weighted = st.tuples(
    st.sampled_from(["h", 0, 1, 7, 2**62]), st.lists(st.sampled_from([-3, -2, -1, 1, 2, 3]), max_size=4)
)


@given(st.lists(weighted, max_size=6), st.sampled_from([None, 2**62 + 1, 2**64]))
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
def test_both_weighted_forms_score_as_their_clauses_do(saved, clauses, top):
    clauses = [*clauses, (1, [3, -3])]
    lines = [[top if top and weight == "h" else weight, *clause, 0] for weight, clause in clauses]
    text = (f"p wcnf 3 {len(clauses)} {top}\n" if top else "") + "\n".join(" ".join(map(str, line)) for line in lines)
    expected = []
    for state in itertools.product([0, 1], repeat=3):
        false = {k: w for k, (w, clause) in enumerate(clauses, 1) if all(state[abs(x) - 1] != (x > 0) for x in clause)}
        expected.append((sum(w for w in false.values() if w != "h"), [f"clause {k}" for k in false if false[k] == "h"]))
    problem = lehr.read(saved(text, "clauses.wcnf"))
    assert scores(problem) == expected
    result, allowed = lehr.solve(problem), [value for value, broken in expected if not broken]
    assert result.feasible == bool(allowed)
    assert not allowed or result.value == min(allowed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 0\n", "header .* is missing"),
        ("c\np cnf 2\n", "line 2: the header must be"),
        ("p cnf 2 2\n1 2 0\n", "promises 2 clauses, but there are 1"),
        ("p cnf 2 1\n1 2", "line 2: the last clause does not end in 0"),
        ("p cnf 2 1\n\n1 -3 0\n", "line 3: -3 is not one of the 2 variables"),
        ("p cnf 2 1\nh 1 0\n", "line 2: h is not one of"),
        ("p cnf 2 1\n1-2 0\n", "'1-2' is not a whole number"),
        ("p wcnf 2 1\n1 1.5 0\n", "'1.5' is not a whole number"),
        ("h 1 0\n-4 1 0\n", "line 2: -4 is a negative weight"),
        (f"h 1 0\n{2**63} 1 0\n", "line 2: 9223372036854775808 is too large"),
        ("h 99999999999 0\n", "50,000,000"),
        ("p cnf 99999999999 0\n", "the limit is"),
    ],
)
def test_damage_is_named(saved, text, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.read(saved(text, "bad.cnf"))


@given(
    st.sampled_from(["", "p cnf 3 2\n", "p wcnf 3 1 5\n", "p cnf 0 0", "p cnf 3 0\n"]),
    st.lists(st.sampled_from([*"0012h-+%c.\n\n   \t\x0c٣", " 0\n", "9" * 19, "p cnf"]), max_size=14),
)
@settings(derandomize=True, deadline=None, database=None, max_examples=200)
def test_any_text_gives_a_problem_or_an_input_error(saved, header, pieces):
    with contextlib.suppress(lehr.InputError):
        problem = lehr.read(saved(header + "".join(pieces), "any.wcnf"))
        assert problem.size > 1000 or problem.evaluate([0] * problem.size) >= 0


def test_the_commands_solve_check_and_name_false_hard_clauses(saved):
    def run(*arguments):
        return CliRunner().invoke(main, arguments)

    file, out = saved("h 1 2 0\nh -1 -2 0\n3 -1 0\n5 -2 0\n"), saved("", "best.txt")
    assert json.loads(run("solve", file, "--json", "--out", out).stdout)["value"] == 3
    for solution in out, saved("s OPTIMUM FOUND\nv 10\n", "bits"), saved("v -2\nv 1 0\n", "literals"):
        assert json.loads(run("check", file, solution, "--json").stdout)["value"] == 3
    for failed in run("check", file, saved("11", "both")), run("solve", file, "--clamp", "1=1", "--clamp", "2=1"):
        assert failed.exit_code == 3
        assert "clause 2" in failed.output
    assert run("solve", file, "--maximize").exit_code == run("sample", file, "--temperature", "1").exit_code == 2


@pytest.mark.parametrize(
    "text",
    ["p wcnf 2 4 9.5\n9.5 1 2 0\n0.25 -1 0\n1.5e0 -2 0\n0.0 2 0\n", "h 1 2 0\n.25 -1 0\n1.5 -2 0\n"],
)
def test_fractional_weights(tmp_path, text):
    (path := tmp_path / "soft.wcnf").write_text(text)
    problem = lehr.read(path)
    for method in "exact", "anneal":
        result = lehr.solve(problem, method=method, seed=0)
        assert (result.value, result.solution.tolist()) == (0.25, [1, 0])
    assert problem.evaluate([1, 1]) == 1.75 and not problem.allows([0, 0])
