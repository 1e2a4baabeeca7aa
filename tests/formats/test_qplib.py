import pytest

import lehr

MIXED = """! A comment
mixed
QGQ
maximize
3 # variables
2 # constraints
2 # products in the objective
2 1 -8.0
3 3 6.0
1.0 # default coefficient
1
2 -5.0
7.5 # constant
1 # products in constraints
2 3 1 4.0
2 # coefficients in constraints
1 1 1.0 a remark
1 2 2.0
1.79769313486232E+308 # infinity
-1.79769313486232E+308 # lower bounds of constraints
1
2 20
4.0 # upper bounds
1
2 1.79769313486232E+308
0.0 # lower bounds of variables
1
3 -2
9.0 # upper bounds
0
0 # types
2
1 1
2 2
0.0
0
0.0
0
0.0
0
1 # names of variables
1 crates
1 # names of constraints
2 reach
"""
BITS = "bits\nQBN\nminimize\n2\n1\n2 1 -8.0\n0\n2\n1 3.0\n2 2.0\n0\n1.0E+30\n0\n0\n0\n0\n0\n0\n"


def test_every_section_counts(read):
    model = read(MIXED)
    assert (list(model.labels), model.maximize) == (["crates", 2, 3], True)
    assert (model.low.tolist(), model.high.tolist(), model.integrality.tolist()) == ([0, 0, -2], [9, 1, 9], [1, 1, 0])
    assert model.evaluate([3, 1, 0.5]) == (-8 * 3 + 6 * 0.25) / 2 + 3 - 5 + 0.5 + 7.5
    assert model.violations([3, 1, 0.5]) == {"#1": 1, "reach": -17}
    assert not model.violations([4, 0, 9])


def test_bits_without_constraints_have_fewer_sections(read):
    qubo = read(BITS)
    assert isinstance(qubo, lehr.Qubo) and [qubo.evaluate(state) for state in ([1, 0], [1, 1])] == [3, 1]


def test_a_line_that_is_lost_or_doubled_is_noticed(read):
    lines = MIXED.splitlines(keepends=True)
    for place in range(1, len(lines)):
        for changed in lines[:place], lines[:place] + lines[place + 1 :], lines[: place + 1] + lines[place:]:
            with pytest.raises(lehr.InputError):
                read("".join(changed), "model.qplib")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 3 6.0", "4 3 6.0", "line 9: in the objective's products, .* 1 to 3"),
        ("3 3 6.0", "3 3 6,0", "line 9"),
        ("3 3 6.0", "3 3", "line 9"),
        ("QGQ", "QXQ", "line 3: the type"),
        ("2 2\n", "2 3\n", "type must be 0"),
        ("3 # variables", f"{10**12} # variables", "limit"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(lehr.InputError, match=message):
        read(MIXED.replace(old, new), "model.qplib")
