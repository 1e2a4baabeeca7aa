import gzip
import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main

PULP = r"""\* plan *\
Maximize
profit: fee + n + 2 units + 3 x_(0,_1) + 2 x_(1,_2)
Subject To
_C1: fee + 2 n + 3 units <= 14.5
_dummy: __dummy = 0
empty: __dummy <= 3
pick_one: x_(0,_1) + x_(1,_2) <= 1
Bounds
 fee = 2.5
 -2 <= n <= 7
 0 <= units
Generals
n
units
Binaries
x_(0,_1)
x_(1,_2)
End
"""
PULP_BEST = {"fee": 2.5, "n": 0, "units": 4, "x_(0,_1)": 1, "x_(1,_2)": 0}
PYOMO = (
    "\\* Pyomo model *\\\n\nmax \no:\n+9 ONE_VAR_CONSTANT\n+1 k\n+ [\n+10 x(1_a) * n\n-2 n ^ 2\n] / 2\n\n"
    "s.t.\n\nr_l_r_:\n+1 n\n+1 k\n>= 1\n\nr_u_r_:\n+1 n\n+1 k\n<= 4\n\nbounds\n   1 <= ONE_VAR_CONSTANT <= 1\n"
    "   0 <= x(1_a) <= 1\n   -2 <= n <= 5\n   0 <= k <= +inf\ngeneral\n  n\n  k\nbinary\n  x(1_a)\nend\n"
)
DIMOD = (
    "Minimize\n obj: - 1 k + [ + 6 n * a + 2 n * n ]/2 + 4 \n\nSubject To \n cap: + 1 n + 1 k  <= 4.0\n\n"
    "Bounds\n -3.0 <= n <= 5.0\n 0.0 <= k <= 9007199254740991.0\n\nBinary\n a\nGeneral\n n k\nEnd"
)
MPS = """*SENSE:Maximize
NAME          plan
ROWS
 N  profit
 G  band
COLUMNS
    MARK      'MARKER'                 'INTORG'
    n         band       2.0
    n         profit     3.0
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       band       1.0
RANGES
    RNG       band       8.0
BOUNDS
 LO BND       n          0.0
ENDATA
"""
PLAIN = "Minimize\n cost: x + 2 y\nSubject To\n some: x + y >= 1\nBinary\n x y\nEnd\n"
IMPOSSIBLE = PLAIN.replace(">= 1", ">= 3")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"plan.lp": PULP, "plain.lp": PLAIN, "impossible.lp": IMPOSSIBLE}.items():
        Path(name).write_text(text)
    return lambda line, **options: CliRunner().invoke(main, line.split(), **options)


def summary(result):
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("text", "value", "best"),
    [
        (PULP, 13.5, PULP_BEST),
        (PYOMO, 17, {"k": 2, "x(1_a)": 1, "n": 2}),
        (DIMOD, -4, {"k": 6, "n": -2, "a": 1}),
        (MPS, 12, {"n": 4}),
        (MPS.replace("ENDATA", " UI BOUND n 10E20\nENDATA"), 12, {"n": 4}),
        (PLAIN.replace(" + ", "\N{NO-BREAK SPACE}+ "), 1, {"x": 1, "y": 0}),
        (PLAIN, 1, {"x": 1, "y": 0}),
        ("Minimize\nOBJ: __dummy\nSubject To\n_C1: x = 1\nBounds\n __dummy = 0\nBinaries\nx\nEnd\n", 0, {"x": 1}),
        ("Maximize\n x + y\nBounds\n x <= 5\n y = 0\nBinary\n x y\nEnd\n", 1, {"x": 1, "y": 0}),
        ("Minimize\n o: [ 2 n^2 ] / 2 - 14 n\nBounds\n n <= 20\nGeneral\n n\nEnd\n", -49, {"n": 7}),
        ("Minimize\n o: 3 z\nSubject To\n c: 2 z = 3\nEnd\n", 4.5, {"z": 1.5}),
        (PLAIN.replace("x + y >=", "x + y + y >=").replace(">= 1", ">= 2"), 2, {"x": 0, "y": 1}),
        (PLAIN.replace("x + y >= 1", "1e-10 x + 3e-10 y >= 2e-10"), 2, {"x": 0, "y": 1}),
    ],
)
def test_models_are_solved_in_their_own_terms(read, capfd, text, value, best):
    result = lehr.solve(read(text), seed=0)
    assert (result.value, result.as_dict(), result.feasible) == (value, best, True)
    assert type(result.value) is type(value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "saved", [PULP.replace("\n", "\r\n").encode("utf-8-sig"), PULP.encode("utf-16"), gzip.compress(PULP.encode())]
)
def test_other_ways_of_saving(read, saved):
    assert read(saved).evaluate(PULP_BEST) == 13.5


def test_a_binary_model_is_a_qubo_with_its_names(read):
    problem = read(PLAIN.replace("Binary", " x <= 0\n some: y <= 0\nBinary"), maximize=True)
    assert isinstance(problem, lehr.Qubo) and problem.maximize
    assert problem.violations({"x": 1, "y": 1}) == {"#2": 1, "some#3": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Binary", "Bounds\n 0.2 <= x <= 0.8\nBinary", "no value.*'x'"),
        ("x + y >=", "x + [ x * y ] / 2 >=", "line 4: only the objective's"),
        ("x + y >=", "[ x * y\n + x ] >=", "line 5: at '. x .*only terms"),
        ("x + y >=", "[ x * y x ^ 2 ] >=", "line 4: .*only terms"),
        ("x + y >=", "[ x ^ 2.5 ] >=", "line 4: .*only terms"),
        ("x + y >= 1", "x = 1 <-> y >= 1", "line 4: .*<-> is not supported"),
        ("x + y >= 1", "x = 2 -> y >= 1", "line 4: .*must be 0 or 1"),
        ("x + y >= 1", "z = 1 -> y >= 1", "indicators must be binary: 'z'"),
        ("End", "SOS\n s: S3:: x:1 y:2\nEnd", "line 8: .*a set is written as"),
        ("End", "SOS\n s: S2:: x:1 y:1\nEnd", "'s' have the same weight"),
        ("End", "SOS\n s: S1:: x:1 x:2\nEnd", "'s' lists a variable twice"),
        ("x + y >=", "x + y + 3 >=", "line 4: .*constant on its left"),
        ("x + y >=", "1e-13 x + y >=", "1e-12 or less"),
        ("Subject To", "Subjct To", "line 3: .*Subjct"),
        ("2 y", "2,5 y", "line 2"),
        (PLAIN, "", "no variables"),
        (PLAIN, "hello world", "not a whole, valid LP file"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(read, capfd, old, new, message):
    with pytest.raises(lehr.InputError, match=f"model.lp.*{message}"):
        read(PLAIN.replace(old, new), "model.lp")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("text", "name"), [(PULP, "cut.lp"), (MPS, "cut.mps")])
def test_a_file_cut_anywhere_is_refused(read, text, name):
    for length in range(len(text) - 1):
        with pytest.raises(lehr.InputError):
            read(text[:length], name)


def test_pyomos_infinity_in_an_mps_file_is_no_bound(read):
    assert read(MPS.replace("ENDATA", " UI BOUND n 10E20\nENDATA")).high == [float("inf")]


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    result = run("solve plain.lp")
    assert result.exit_code == 2 and "pip install highspy" in result.stderr


@pytest.mark.parametrize("name", ["best.txt", "best.json"])
def test_what_is_saved_can_be_checked_and_started_from(run, name):
    assert summary(run(f"solve plan.lp --out {name}"))["value"] == "13.5"
    assert summary(run(f"check plan.lp {name}"))["value"] == "13.5"
    started = json.loads(run(f"solve plan.lp --start {name} --method anneal --steps 1 --json").stdout)
    assert dict(zip(started["labels"], started["solution"], strict=True)) == PULP_BEST


@pytest.mark.parametrize(
    "text",
    [
        "fee=2.5 units=4 x_(0,_1)=1 (all others are 0)",
        "# Objective value = 13.5\nn -0\nunits 3.9999999999\nfee 2.5\nx_(0,_1) 1\nx_(1,_2) 0\n",
        "name,value\nn,0\nunits,4\nfee,2.5\nx_(0,_1),1\nx_(1,_2),0\n",
        "fee = 2.5\nn = 0\nunits = 4\nx_(0,_1) = 1\nx_(1,_2) = 0\n",
        "[2.5, 0, 4, 1, 0]",
        json.dumps(PULP_BEST),
    ],
)
def test_forms_of_a_solution(run, text):
    assert summary(run("check plan.lp -", input=text))["value"] == "13.5"


def test_the_summary_and_clamps_use_the_models_own_values(run):
    assert (
        summary(run("solve plan.lp --clamp n=-2"))["solution"] == "fee=2.5 n=-2 units=5 x_(0,_1)=1 (all others are 0)"
    )
    assert run("solve plan.lp --out -").stdout.startswith('"fee" 2.5\n"n" 0\n"units" 4\n')
    assert "from -2 to 7" in run("solve plan.lp --clamp n=8").stderr
    assert run("solve plan.lp --clamp units=9").exit_code == 3
    assert "from -2 to 7" in run("check plan.lp -", input="2.5 0.5 4 1 0").stderr


def test_an_infeasible_state_is_no_answer(run):
    Path("best.txt").write_text("kept")
    result = run("solve impossible.lp --out best.txt")
    assert result.exit_code == 3 and "some is 1 too low" in result.stderr and "value" not in summary(result)
    assert Path("best.txt").read_text() == "kept"
    assert run("solve impossible.lp --out -").stdout == ""
    result = run("solve impossible.lp --json")
    saved = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (result.exit_code, saved["feasible"], saved["solution"], saved["value"]) == (3, False, None, None)
    assert (saved["violated"], saved["nearest"]) == ({"some": -1}, [1, 1])
    assert "no solution" in run("check impossible.lp -", input=result.stdout).stderr


def test_check_names_what_is_violated(run):
    result = run("check plan.lp - --json", input="2.5 0 9 1 1")
    assert result.exit_code == 3 and "_C1 is 15 too high, pick_one is 1 too high" in result.stderr
    assert json.loads(result.stdout).items() >= {"feasible": False, "violated": {"_C1": 15, "pick_one": 1}}.items()


@pytest.mark.parametrize("name", ["plan.lp", "plain.lp"])
def test_sampling_is_refused(run, name):
    result = run(f"sample {name}")
    assert result.exit_code == 2 and "cannot be sampled" in result.stderr


BARE = MPS.replace("*SENSE:Maximize\n", "")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (BARE.replace("ROWS", "OBJSENSE MAXIMIZE\nROWS"), 12),
        (BARE.replace("ROWS", "objsense\n* why\n  Maximise\nROWS"), 12),
        (BARE.replace("ENDATA", "OBJSENSE MAXIMIZE\nENDATA"), 12),
        (MPS.replace("ROWS", "OBJSENSE\n MIN\nROWS"), 3),
        (f"* A plan\n\n{MPS}", 12),
        (MPS.replace("ROWS", "OBJNAME\n profit\nROWS\n N  spare"), 12),
        (MPS.replace(" G  band", "LAZYCONS\n G  band"), 12),
        (MPS.replace(" n  ", " name  "), 12),
        (MPS.replace("ENDATA", " UI BND n 3.5\nENDATA"), 9),
        (MPS.replace("ENDATA", " UP BND n 2.9999999999999996\nENDATA"), 9),
        ("Maximize\n x + y\nSubject To\n bin : x + y <= 9\nBounds\n x <= 4\n y <= 3\nGeneral\n x y\nEnd\n", 7),
        ("Minimize\n x + y\nBounds\n x free\n -3 <= y <= 1\nBinary x\nGeneral y\nEnd\n", -3),
        (PLAIN.replace("Binary", "Lazy Constraints 2\n y >= 1\nUser Cuts\n x >= 1\nBinary"), 3),
    ],
)
def test_nothing_that_bears_on_the_problem_is_passed_over(read, text, value):
    assert lehr.solve(read(text)).value == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ROWS", "SENSE\n MAX\nROWS", "line 3: 'SENSE' is not supported"),
        ("ROWS", "OBJSENSE\n -1\nROWS", "MAX or MIN, not '-1'"),
        ("ROWS", "OBJSENSE MAX\nOBJSENSE MIN\nROWS", "more than once"),
        ("ROWS", "OBJNAME band\nROWS", "no N row"),
        ("COLUMNS", "GENCONS\nCOLUMNS", "line 6: 'GENCONS' is not a row"),
        ("band       2.0", "band", "line 8: 'n band' lacks a coefficient"),
        ("ENDATA", "ENDATA\nQUADOBJ\n n n 2\nENDATA", "line 18: 'QUADOBJ' follows ENDATA"),
        ("ENDATA", "QCMATRIX other\n n n 2\nENDATA", "'other' has products"),
        ("ENDATA", "QCMATRIX band\n n n\nENDATA", "line 18: 'n n' is not two variables and a number"),
        ("ENDATA", "QSECTION band\n n m 1\n m n 1\nENDATA", "line 17: QSECTION lists one triangle"),
        ("ENDATA", "INDICATORS\n FF band n 1\nENDATA", "line 18: .*equivalences"),
        ("ENDATA", "SOS\n n 1\nENDATA", "line 17: S1 or S2 must come before"),
        ("3.0", "-3.0", "PuLP 3.*PuLP 4.*--maximize.*--minimize"),
    ],
)
def test_what_highs_would_pass_over_is_refused_by_name(read, old, new, message):
    with pytest.raises(lehr.InputError, match=message):
        read(MPS.replace(old, new), "model.mps")


def test_the_option_settles_an_objective_that_may_be_negated(read):
    values = [lehr.solve(read(MPS.replace("3.0", "-3.0"), maximize=sense)).value for sense in (True, False)]
    assert values == [-3, -12]


def test_subscripts_are_told_from_quadratic_terms(read):
    problem = read(
        "Maximize\n x[0] + 4 Constant + [ 6 x[0] * y[a,-1][2] ]/2 + [2 x[0]^2]/2\nSubject To\n"
        " c[1:2]: x[0] + y[a,-1][2] <= 1\nBounds\n Constant = 1\nBinaries\n x[0] y[a,-1][2]\nEnd\n"
    )
    state = {"x[0]": 1, "y[a,-1][2]": 1}
    assert (list(problem.labels), problem.evaluate(state), problem.violations(state)) == ([*state], 9, {"c[1:2]": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Minimize\n x + st\nBounds\n st <= 4\n x <= 1\nGeneral\n x st\nEnd\n", "line 4: 'st' is a variable"),
        ("Maximize\n x + y\nBounds\n y <= 4\nBinary\n x\nGenerls\n y\nEnd\n", "line 7: 'Generls' is no section"),
        (PLAIN.replace("End", "General Constraints\n g: x = MAX ( y )\nEnd"), "line 7: .*'General Constraints'"),
    ],
)
def test_headings_and_variables_are_not_confused(read, text, message):
    with pytest.raises(lehr.InputError, match=message):
        read(text, "model.lp")


@pytest.mark.parametrize(
    ("row", "most"),
    [
        ("0.166666666667 n <= 1", 6),
        ("0.166667 n <= 1", 6),
        ("0.166667 n <= 100", 600),
        ("0.333333 n = 1", 3),
        ("1666666.66667 n <= 10000000", 6),
        ("n <= 2.99999999999", 3),
        ("n <= 2.999999", 2),
        ("0.16667 n <= 1", 5),
        ("10000001 n <= 20000001", 1),
        ("1234.56 n <= 2469.11", 1),
    ],
)
def test_rounded_rows_hold_and_broken_ones_do_not(read, row, most):
    problem = read(f"Maximize\n n\nSubject To\n c: {row}\nGeneral\n n\nEnd\n")
    assert lehr.solve(problem).value == most
    assert not problem.violations([most]) and problem.violations([most + 1])
