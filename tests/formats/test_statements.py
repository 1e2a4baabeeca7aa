"""Comments and titles that bear on a binary problem's sense, offset or scale."""

import pytest

import lehr

# Each is -4 x + 6 x y - 5 y.
QUBOS = {
    "orlib": "2 3\n1 1 -4\n1 2 3\n2 2 -5\n",
    "biqmac": "2 3\n1 1 -4\n1 2 3\n2 2 -5\n",
    "qbsolv": "p qubo 0 2 2 1\n0 0 -4\n1 1 -5\n0 1 6\n",
    "coo": "0 0 -4\n1 1 -5\n0 1 6\n",
    "matrix": "-4 6\n0 -5\n",
}
GRAPH = "3 2\n1 2 1\n2 3 4\n"


@pytest.mark.parametrize(("name", "mark"), [("q.qs", "#"), ("q", "#"), ("q", "c")])
def test_a_qoblib_file_opens_by_itself(read, name, mark):
    problem = read(f"{mark} ObjectiveOffset 7\n{mark} Vars Non-zeros\n{QUBOS['biqmac']}", name)
    assert (problem.maximize, problem.evaluate([1, 1]), problem.evaluate([0, 0])) == (False, 4, 7)


@pytest.mark.parametrize("format", QUBOS)
@pytest.mark.parametrize(
    ("remark", "offset", "maximize"),
    [
        ("# offset=-2.5 sense=max", -2.5, True),
        ("c Constant term: 1e3, minimise", 1000, False),
        ('% {"objective_offset": 3, "maximize": true, "scale": 1.0}', 3, True),
        ("Maximize", 0, True),
        ("# OBJSENSE MIN\n# a scale-free instance with constant degree, max weight 6", 0, False),
    ],
)
def test_a_plain_statement_is_honoured(read, format, remark, offset, maximize):
    problem = read(f"{remark}\n{QUBOS[format]}", format=format)
    assert (problem.maximize, problem.evaluate([1, 1])) == (maximize, offset - 3)
    assert read(f"{remark}\n{QUBOS[format]}", format=format, maximize=not maximize).maximize is not maximize


def test_an_offset_counts_below_the_entries_and_in_other_layouts(read):
    assert read("# vartype=SPIN, offset=2\n0 1 1\n").evaluate([1, -1]) == 1
    assert read("# vartype=BINARY\n0 1 1\n" + "# note\n" * 2000 + "# offset 5\n").offset == 5
    assert read("%%MatrixMarket matrix coordinate real general\n% offset: 4\n2 2 1\n1 2 -1\n").offset == 4


@pytest.mark.parametrize("format", QUBOS)
@pytest.mark.parametrize(
    "remark", ["scale 0.01", "all values multiplied by 100", "index offset 1", "offset = n/2", "sense: up", "negated"]
)
def test_any_other_statement_is_refused_by_name(read, format, remark):
    with pytest.raises(lehr.InputError, match=f"line 2: the remark '{remark}'"):
        read(f"#\n# {remark}\n{QUBOS[format]}", format=format)


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("# we maximise x'Qx\n" + QUBOS["coo"], "coo", "give --maximize or --minimize"),
        ("# minimize\n# maximize\n" + QUBOS["coo"], "coo", "give --maximize or --minimize"),
        ("# offset 1\n# offset 2\n" + QUBOS["coo"], "coo", "a second offset"),
        ("# vartype=SPIN\n" + QUBOS["biqmac"], "biqmac", "sets the vartype"),
        ("# vartype=SPIN\n# maximize\n0 1 1\n", None, "cannot be maximised as a comment asks"),
        ("# offset 3\n" + GRAPH, "maxcut", "has no offset"),
        ("# minimize\n" + GRAPH, None, "cannot be minimised as a comment asks"),
        ("# A QUBO\n" + GRAPH, None, "give --format orlib"),
    ],
)
def test_a_statement_that_does_not_fit_is_refused(read, text, format, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text, format=format)


def test_vertices_may_bear_the_words_of_statements(read):
    assert read("source,target,weight\nenergy,offset,3\nscale,factor,2\n").evaluate([0, 1, 0, 1]) == 5
