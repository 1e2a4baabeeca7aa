"""The formats made of `i j weight` lines."""

import gzip
import itertools

import numpy as np
import pytest

import lehr

GRAPH = "5 5\n1 2 1.5\n1 3 -2\n2 4 0.001\n3 4 1200\n4 5 7\n"
WEIGHTS = {(0, 1): 1.5, (0, 2): -2, (1, 3): 0.001, (2, 3): 1200, (3, 4): 7}
EDGES = GRAPH.partition("\n")[2]
BUNDLE = "2\n2 1\n1 1 4\n3 2\n1 2 -3\n3 3 5\n"

SAME_GRAPH = {
    "clean": GRAPH,
    "crlf": GRAPH.replace("\n", "\r\n"),
    "cr": GRAPH.replace("\n", "\r"),
    "byte-order mark": GRAPH.encode("utf-8-sig"),
    "utf-16": GRAPH.encode("utf-16"),
    "windows-1252 comment": ("# café\n" + GRAPH).encode("cp1252"),
    "gzip": gzip.compress(GRAPH.encode()),
    "tabs": GRAPH.replace(" ", "\t"),
    "commas": GRAPH.replace(" ", ","),
    "commas and spaces": GRAPH.replace(" ", ", "),
    "spreadsheet": "5,5,\n,,\n" + EDGES.replace(" ", ","),
    "quoted": '"' + GRAPH.strip().replace(" ", '","').replace("\n", '"\n"') + '"',
    "decimal commas": GRAPH.replace(" ", ";").replace(".", ","),
    "decimal commas and spaces": GRAPH.replace(".", ","),
    "typeset": GRAPH.replace("-", "−").replace(" ", "\N{NO-BREAK SPACE}"),
    "blank lines": "\n \n" + GRAPH.replace("\n", " \n\n"),
    "comments": "# 1 2\n% 3\nc 4\n// 5\n" + GRAPH.replace("\n", " # 6\n"),
    "title": "My graph of 5 vertices\n" + GRAPH,
    "no final newline": GRAPH.strip(),
    "exponents": GRAPH.replace("0.001", "1e-3").replace("1200", "1.2E+03"),
    "savetxt": "5.0e+00 5.0e+00\n" + EDGES.replace("1 2 ", "1.000e+00 2.000e+00 "),
    "torus header": "5 5 0\n" + EDGES,
    "from zero": "5 5\n" + "".join(f"{i} {j} {w}\n" for (i, j), w in WEIGHTS.items()),
    "descending": "5 5\n" + "".join(f"{j + 1} {i + 1} {w}\n" for (i, j), w in reversed(WEIGHTS.items())),
    "both directions": "5 10\n" + "".join(f"{i} {j} {w}\n{j} {i} {w}\n" for (i, j), w in WEIGHTS.items()),
    "no header": EDGES,
    "column names": "source,target,weight\n" + EDGES.replace(" ", ","),
}


@pytest.mark.parametrize("form", SAME_GRAPH)
def test_a_graph_reads_the_same_however_it_was_saved(read, form):
    problem = read(SAME_GRAPH[form])
    assert isinstance(problem, lehr.MaxCut)
    assert problem.size == 5
    assert dict(problem.quadratic.todok()) == WEIGHTS


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("4 1\n2 3 1\n", [1, 2, 3, 4]),
        ("4 1\n0 3 1\n", [0, 1, 2, 3]),
        ("10 700 1\n700 5000000000 1\n", [10, 700, 5000000000]),
        ("1 2\n2 3\n3 1\n", [1, 2, 3]),
        ("4 4\n1 2\n2 3\n3 1\n3 4\n", [1, 2, 3, 4]),
        ("2 0\n", [1, 2]),
        ("0 0\n", []),
    ],
)
def test_labels_are_the_numbers_of_the_file(read, text, labels):
    assert list(read(text).labels) == labels


@pytest.mark.parametrize("suffix", ["", ".0"])
def test_whole_weights_stay_exact_beyond_float64(read, suffix):
    weight = 2**55 + 1
    assert read(f"3 2\n1 2 {weight}{suffix}\n2 3 2\n").evaluate([0, 1, 0]) == weight + 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no numbers"),
        (GRAPH[:-6], "line 1: the header promises 5 entries, but 4 follow; the file looks cut short"),
        (GRAPH[:-3], "line 6: expected 3 numbers, found 2; the file looks cut short"),
        ("5 5 0\n" + EDGES[:-6], "line 1: .*cut short"),
        ("5 9\n1 2\n2 3\n", "line 1: .*cut short"),
        (GRAPH + "1 5 1\n", "line 1: the header promises 5 entries, but 6 follow"),
        ("# a\n\n" + GRAPH.replace("-2", "nan"), "line 5: 'nan' is not a finite number"),
        (GRAPH.replace("-2", "1e999"), "line 3: '1e999' is not a finite"),
        (GRAPH.replace("-2", "1.#INF"), "line 3: '1.#INF' is not a number"),
        (EDGES.replace("3 4", "#N/A 4"), "line 4: '#N/A' is not a number"),
        (GRAPH.replace("-2", "5%"), "line 3: '5%' is not a number"),
        (GRAPH.replace("-2", "-2 4"), "line 3: expected 3 numbers, found 4"),
        ("3 2\n1,2,3\n2,,3\n", "line 3: a cell is empty"),
        (f"3 1\n1 2 {2**64}\n", "line 2: a whole number does not fit 64 bits"),
        (GRAPH.replace("4 5", "4 6"), "line 6: variable 6 is out of range"),
        (GRAPH.replace("1 3", "0 3"), "line 6: variable 5 is out of range.*line 3 uses 0"),
        (GRAPH.replace("1 3", "-1 3"), "line 3: -1.0 cannot number a variable"),
        (GRAPH.replace("1 3", "1.5 3"), "line 3: 1.5 cannot number a variable"),
        (GRAPH.replace("3 4", "1 2"), "line 5: the pair 1 2 is already on line 2"),
        (GRAPH.replace("3 4 1200", "2 1 1.5"), "line 5: the pair 1 2 is already on line 2"),
        ("3 2\n1 2 1\n2 1 5\n", "line 3: the pair 1 2 is already on line 2"),
        (GRAPH.replace("3 4", "3 3"), "line 5: a diagonal entry .* orlib .* biqmac"),
        (EDGES.replace("3 4", "3 3"), "line 4: a diagonal entry .* coo"),
        ("3 1\n1 2 1,200\n", "line 2: a comma here may mark decimals or thousands"),
        ("3;2\n1;2;0,5\n2;3;1.200\n", "line 2: a comma here may mark"),
        ("4 3\n1 2\n2 3\n3 4\n", "line 1: this may be a header or an edge"),
        ("1 2 1\n2 3 1\n1 3 1\n", "line 1: this may be a small matrix"),
        ("a b 1\n" + EDGES, "line 1: 'a' is not a number"),
        ("99999999999 1\n1 2 1\n", "line 1: the header claims 99,999,999,999 variables; the limit is"),
        ("5 99999999999\n1 2 1\n", "line 1: the header claims 99,999,999,999 entries; the limit is"),
        ("5 1.5\n1 2 1\n", "line 1: counts must be whole"),
        (BUNDLE, "holds 2 problems; choose one with --instance"),
        (BUNDLE[:-6], "line 1: the file ends before the last of its 2 instances"),
        (BUNDLE + "1 1 1\n", "line 7: this follows the last"),
        ("p qubo 0 3 1 1\n0 0 1\n", "line 1: .*cut short"),
        ("p qubo 0 3 0 2\n0 1 1\n0 1 1\n", "line 3: the pair 0 1 is already on line 2"),
        ("p qubo 0 3\n", "line 1: expected the counts"),
        ("# vartype=INTEGER\n0 1 1\n", "must be SPIN or BINARY"),
    ],
)
def test_a_bad_file_is_named_with_line_and_cause(read, text, message):
    with pytest.raises(lehr.InputError, match=f"problem[,:] .*{message}"):
        read(text)


def test_the_first_of_several_faults_in_a_long_file_is_found(read):
    lines = [f"{i} {i + 1} 1" for i in range(1, 20_001)]
    lines[12_345], lines[15_000] = "7 8 x", "7 8"
    with pytest.raises(lehr.InputError, match="line 12347: 'x'"):
        read("20001 20000\n" + "\n".join(lines))


def test_each_format_counts_entries_and_takes_its_sense_as_published(read):
    q = np.triu(np.random.default_rng(0).integers(-9, 10, (4, 4)))
    places = list(zip(*np.triu_indices(4), strict=True))
    from_one = "4 10\n" + "".join(f"{i + 1} {j + 1} {q[i, j]}\n" for i, j in places)
    from_zero = "".join(f"{i} {j} {q[i, j]}\n" for i, j in places)
    twice = q + np.triu(q, 1).T
    for problem, matrix, maximize in [
        (read(from_one, format="orlib"), twice, True),
        (read(from_one, format="orlib", maximize=False), twice, False),
        (read(from_one, "q.sparse"), twice, False),
        (read(gzip.compress(from_one.encode()), "Q.SPARSE.GZ"), twice, False),
        (read("c note\nc\np qubo 0 4 4 6\nc more\n" + from_zero), q, False),
        (read("p qubo 0 4 4 6\n" + from_zero, maximize=True), q, True),
        (read(from_zero, format="coo"), q, False),
        (read("# vartype=BINARY\n" + from_zero + from_zero), 2 * q, False),
    ]:
        assert problem.maximize is maximize
        for x in map(np.array, itertools.product([0, 1], repeat=4)):
            assert problem.evaluate(x) == x @ matrix @ x


def test_the_diagonal_of_a_spin_model_is_its_field(read):
    problem = read("# vartype=SPIN\n3 3 2\n3 8 1e-3\n")
    assert problem.evaluate({3: -1, 8: 1}) == pytest.approx(-2.001)


def test_self_loops_are_ignored_once_the_format_is_known(read):
    assert read("2 2\n1 1 9\n1 2 1\n", format="maxcut").evaluate([1, 0]) == 1


def test_instances_count_from_one(read):
    assert read(BUNDLE, instance=1).evaluate([1, 0]) == 4
    assert read(BUNDLE, instance=2).evaluate([1, 1, 1]) == -1
    assert read("1\n2 1\n1 1 4\n").maximize


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (BUNDLE, {"instance": 3}, "holds 2 problems"),
        (BUNDLE, {"instance": 0}, "from 1"),
        (GRAPH, {"instance": 2}, "no instance 2"),
        (GRAPH, {"maximize": False}, "cannot be minimised"),
        (GRAPH, {"maximize": "no"}, "maximize must be"),
        ("# vartype=SPIN\n0 1 1\n", {"maximize": True}, "cannot be maximised"),
        (GRAPH, {"format": "gset"}, "one of maxcut, orlib"),
        (GRAPH, {"format": "qbsolv"}, "line 1: expected 'p qubo"),
        (EDGES, {"name": "q.qubo"}, "header of a .qubo file is missing"),
    ],
)
def test_options_that_do_not_fit_are_refused(read, text, options, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text, **options)


def test_a_three_by_three_adjacency_matrix_is_not_taken_for_three_edges(read):
    problem = read("0,1,1\n1,0,1\n1,1,0\n", format="maxcut")
    assert (problem.size, problem.quadratic.nnz) == (3, 3)


@pytest.mark.parametrize("header", ["6 14", "5 15", "6 16"])
def test_a_miscounted_header_without_weights_is_not_taken_for_an_edge(read, header):
    edges = "".join(f"{i} {j}\n" for i in range(1, 7) for j in range(1, i))
    with pytest.raises(lehr.InputError, match=r"header promises|out of range"):
        read(f"{header}\n{edges}")
