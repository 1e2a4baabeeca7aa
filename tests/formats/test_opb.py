import itertools
import json
import math
import random

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.formats.opb import completed

SMALL = "* #variable= 3 #constraint= 2\nmin: -3 x1 -2 x2 +1 x1 x2 ;\n-1 x1 -1 x2 >= -1 ;\n+2 ~x3 +1 x2 = 2 ;\n"
NAMES = ["x1", "x2", "x3", "x4"]


def random_sum(rng):
    literals = [sign + name for name in NAMES for sign in ("", "~")]
    return [(rng.choice([-3, -1, 1, 1, 2]), rng.choices(literals, k=rng.choice([1, 1, 2, 3, 4]))) for _ in range(3)]


def written(terms):
    return " ".join(f"{weight:+} {' '.join(factors)}" for weight, factors in terms)


def total(terms, state):
    return sum(weight * math.prod(state[f[-2:]] ^ (f[0] == "~") for f in factors) for weight, factors in terms)


@pytest.mark.parametrize("seed", range(40))
def test_every_state_is_judged_as_written(read, seed):
    rng, soft = random.Random(seed), seed % 2
    objective, top = [] if soft else random_sum(rng), rng.choice([math.inf, 6])
    rows = [
        (rng.choice([0, 2, 5]) * soft, random_sum(rng)[: rng.randint(1, 3)], rng.choice([">=", "<=", "="]), row % 2)
        for row in range(4)
    ]
    lines = [
        "* #variable= 4 #constraint= 4",
        f"soft: {top} ;".replace("inf", "") if soft else f"min: {written(objective)};",
    ]
    lines += [
        f"{f'[{weight}]' * (weight > 0)} {written(terms)} {sense}{bound};" for weight, terms, sense, bound in rows
    ]
    problem = read("\n".join(lines))
    assert list(problem.labels[:4]) == NAMES
    judged = {}
    for values in itertools.product((0, 1), repeat=problem.size):
        if not problem.violations(values):
            judged[values[:4]] = (
                min(judged.get(values[:4], math.inf), problem.evaluate(values)) if soft else problem.evaluate(values)
            )
        if problem.size > 8:
            break
    for values in itertools.product((0, 1), repeat=4):
        state = dict(zip(NAMES, values, strict=True))
        overs = [(weight, total(terms, state) - bound, sense) for weight, terms, sense, bound in rows]
        costs = [weight for weight, over, sense in overs if over * (sense != ">=") > 0 or over * (sense != "<=") < 0]
        feasible, value = all(costs) and sum(costs) < top, total(objective, state) + sum(costs)
        whole = completed(problem, state)
        assert (not problem.violations(whole)) == feasible
        assert not feasible or problem.evaluate(whole) == value
        # No other values of the added variables do better.
        assert problem.size > 8 or judged.get(values) == (value if feasible else None)


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace(" ;", ";").replace(">= ", ">="),
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.replace("-3 x1 -2 x2", "-3*x1\n- 2 * x2").replace(">=", "≥"),
        SMALL.replace(";\n-1", ";\n* why\n  * +1 x1 >= 2 ;\n-1"),
    ],
)
def test_other_ways_of_writing(read, text):
    problem = read(text)
    assert isinstance(problem, lehr.Qubo)
    assert (problem.evaluate([1, 1, 1]), problem.violations([1, 1, 1])) == (-4, {"#1": -1, "#2": -1})


def test_whole_numbers_are_exact(read):
    big = 2**51 + 1
    problem = read(f"max: +{big} x1 +1 x2;\n+{big} x1 +1 x2 <= {big};\n", "big.opb")
    assert (problem.maximize, problem.evaluate([1, 1]), problem.violations([1, 1])) == (True, big + 1, {"#1": 1})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-1 ;", "-1", "line 4: ';' is missing before '.2'"),
        ("-1 x1 -1", "x1 -1", "line 3: 'x1' has no coefficient"),
        ("-1 x1 -1", "-1 -1", "line 3: '-1' multiplies no variable"),
        ("-1 x1 -1", "[-2] -1 x1 -1", "line 3: .*whole .weight"),
        ("min:", "min: [2]", "line 2: the weight .2. must begin a constraint"),
        (">= -1", "> -1", "line 3: '>' is not"),
        (">= -1", ">= x1", "line 3: a number must follow"),
        (">= -1", "", "line 3: the constraint ends without"),
        ("+2 ~x3", f"+{2**53} ~x3", r"line 4: .*2\*\*53"),
        ("+2 ~x3 +1 x2 = 2 ;\n", "", "promises 2 constraints, but there are 1"),
        ("= 2 ;", "= 2", "cut short"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(lehr.InputError, match=message):
        read(SMALL.replace(old, new))


def test_scips_file_has_the_values_of_its_model(read):
    # From maximising a / 2 − 3 b + c + 7.
    problem = read("*   Obj. scale       : -0.1\n*   Obj. offset      : -70\nmin: -5 x0 +30 x1 -10 x2;\n")
    assert problem.maximize and problem.evaluate([1, 1, 0]) == pytest.approx(4.5)


def test_a_solvers_answer_is_checked(tmp_path):
    (tmp_path / "soft.wbo").write_text("soft: ;\n[3] +2 x1 x2 x3 >= 2 ;\n[4] +1 ~x1 >= 1 ;\n")
    answer = "o 7\ns OPTIMUM FOUND\nv x1 -x2\nv x3\n"
    result = CliRunner().invoke(main, ["check", str(tmp_path / "soft.wbo"), "-", "--json"], input=answer)
    assert json.loads(result.stdout)["value"] == 7
