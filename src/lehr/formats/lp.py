"""LP and MPS files, as PuLP, Pyomo, dimod and MIP solvers write them. HiGHS parses them; it solves nothing here."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lehr.base.errors import InputError, require
from lehr.binary.constraints import Constraints
from lehr.constrained.bounds import pinned
from lehr.constrained.integers import CONTINUOUS, INTEGER, IntegerProblem, IntegerVariables, refuse
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

# PuLP and Pyomo write a constant as a multiple of a fixed variable.
_DUMMY_VARIABLES = ("__dummy", "ONE_VAR_CONSTANT")
# By default HiGHS drops or refuses coefficients that would trouble its own arithmetic.
_OPTIONS = {"log_to_console": False, "small_matrix_value": 1e-12, "large_matrix_value": np.inf, "infinite_cost": np.inf}
# Every other warning means that something in the file was ignored or guessed at.
_HARMLESS = re.compile(r"appears more than once in this|has inconsistent bounds")
# Pyomo's infinity in the bounds of an MPS integer. HiGHS takes only 32 bits there, so their largest stands for it.
_PYOMO_INFINITY = re.compile(r"^( [LU]I \S+ \S+ -?)10E20$", re.MULTILINE)
_COMMENTS = {"lp": rb"\\[^\r\n]*", "mps": rb"(?:\A|(?<=[\r\n])|(?<=\A\xef\xbb\xbf))\*[^\r\n]*"}
_LARGEST_BOUND = 2**31 - 1
_BINARIES = re.compile(
    r"^[ \t]*+bin(?:ary|aries)?\s(.*?)^[ \t]*+(?:gen(?:erals?)?|integers?|bounds?|end)\b",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


def read_model(request: ReadRequest, format: str) -> ProblemFile:
    source = request.source
    text = _with_ascii_comments(source, format).text(names=True).replace("\N{NO-BREAK SPACE}", " ")
    text, unbounded = _PYOMO_INFINITY.subn(rf"\g<1>{_LARGEST_BOUND}", text)
    model = _parsed(source, text, format)
    lp, hessian = model.lp_, model.hessian_
    if not lp.num_col_:
        raise source.error("there are no variables in this file")
    variables = _variables(lp, text if format == "lp" else "")
    constraints = _constraints(lp)
    for bounds in (variables.low, variables.high) if unbounded else ():
        bounds[np.abs(bounds) == _LARGEST_BOUND] *= np.inf
    # PuLP gives the sense of an MPS file only in a comment.
    stated = lp.sense_.name == "kMaximize" or bool(format == "mps" and re.match(r"\*SENSE:Max", text))
    maximize = stated if request.maximize is None else bool(request.maximize)

    Q = sparse.csc_array((lp.num_col_,) * 2)
    if hessian.dim_:
        # One triangle of the H in xᵀHx / 2.
        Q = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), Q.shape)
        Q = Q - sparse.diags_array(Q.diagonal() / 2)
    problem = _without_dummies(variables, Q, np.array(lp.col_cost_), lp.offset_, maximize, constraints)
    return ProblemFile(problem.bits if problem.binary else problem, source.name, format, request.notes)


def _with_ascii_comments(source: Source, format: str) -> Source:
    """Only names should decide the encoding. UTF-16, which has NULs, cannot be edited byte by byte."""
    if source.data.isascii() or b"\0" in source.data:
        return source
    data = re.sub(_COMMENTS[format], lambda comment: re.sub(rb"[\x80-\xff]", b"?", comment[0]), source.data)
    return Source(source.name, data)


def _parsed(source: Source, text: str, format: str) -> Any:
    highs = require("highspy", "lp").Highs()
    for option, value in _OPTIONS.items():
        highs.setOptionValue(option, value)
    log: list[str] = []
    highs.cbLogging.subscribe(lambda event: log.append(event.message))
    with tempfile.TemporaryDirectory() as folder, source.blamed(format.upper(), UnicodeError):
        path = Path(folder, f"model.{format}")
        path.write_bytes(text.encode())
        failed = highs.readModel(str(path)).name == "kError"
    messages = [line for line in log if line.startswith(("ERROR", "WARNING")) and not _HARMLESS.search(line)]
    if messages or failed:
        raise _explained(source, text, messages[0].replace(str(path), "the file") if messages else "", format)
    return highs.getModel()


def _explained(source: Source, text: str, message: str, format: str) -> InputError:
    cause = re.sub(r"^\w+: *", "", message.partition("\n")[0]).strip()
    place = re.search(r"--> the file:(\d+):(\d+)", message)
    line = int(place[1]) if place else None
    if "not supported by HiGHS" in cause:
        cause = cause.replace(" by HiGHS", "")
        if place and not cause.startswith("SOS"):
            *before, last = text.split("\n")[:line]
            above = "\n".join([*before, last[: int(place[2])]])
            if name := re.search(r"(?<!\S)([^\s:]++)\s*+:[^:<>=]*+(?:=[^:<>=]*+)?\Z", above):
                cause += f": {name[1]!r}"
        return source.error(f"{cause}; use linear constraints, or a MIP solver", line)
    if "left-hand side of a constraint is ignored" in cause:
        return source.error("a constraint has a constant on its left-hand side; move it to the right", line)
    if "more warnings were not shown" in cause:
        return source.error("too many constraints name a variable twice; add up its terms in each")
    if "at/below tolerance" in cause:
        return source.error("a coefficient of 1e-12 or less cannot be read; scale its constraint or the objective up")
    return source.error(f"this is not a whole, valid {format.upper()} file: {cause}", line)


def _variables(lp: Any, lp_text: str) -> IntegerVariables:
    labels, low, high = lp.col_names_, np.array(lp.col_lower_), np.array(lp.col_upper_)
    types = [kind.name for kind in lp.integrality_] or ["kContinuous"] * lp.num_col_
    semi = [label for label, kind in zip(labels, types, strict=True) if kind.startswith("kSemi")]
    refuse(semi, "semi-continuous variables are not supported", "use a binary variable and two constraints for each")
    # HiGHS lets wider bounds turn a variable that is declared binary into a general integer.
    declared = set(re.sub(r"\\.*", "", " ".join(_BINARIES.findall(lp_text))).split())
    binary = np.array([label in declared for label in labels])
    low, high = np.where(binary, np.maximum(low, 0), low), np.where(binary, np.minimum(high, 1), high)
    return IntegerVariables(
        labels, low, high, np.array([CONTINUOUS if kind == "kContinuous" else INTEGER for kind in types])
    )


def _constraints(lp: Any) -> Constraints:
    """Rows with no name, or a shared one, are told apart by their number from 1."""
    entries, given = lp.a_matrix_, [re.sub(r"^HiGHS_R\d+$", "", name) for name in lp.row_names_]
    uses = Counter(given)
    names = [name if name and uses[name] == 1 else f"{name}#{row}" for row, name in enumerate(given, 1)]
    matrix = sparse.csc_array((entries.value_, entries.index_, entries.start_), (lp.num_row_, lp.num_col_))
    return Constraints(matrix, lp.row_lower_, lp.row_upper_, names)


def _without_dummies(
    variables: IntegerVariables, Q: Any, linear: Any, offset: float, maximize: bool, rows: Constraints
) -> IntegerProblem:
    labels, low, high, kinds = variables
    values = pinned(rows, low, high)
    own = ~(np.array([label in _DUMMY_VARIABLES for label in labels]) & np.isfinite(values))
    values[own] = 0
    shift, matrix = rows.matrix @ values, rows.matrix[:, own]
    needed = (np.diff(matrix.indptr) > 0) | (shift < rows.low) | (shift > rows.high)
    names = [rows.names[row] for row in np.flatnonzero(needed).tolist()]
    return IntegerProblem(
        IntegerVariables([labels[column] for column in np.flatnonzero(own).tolist()], low[own], high[own], kinds[own]),
        Q[own][:, own],
        (linear + Q @ values + values @ Q)[own],
        float(offset + values[~own] @ (linear + Q @ values)[~own]),
        maximize,
        Constraints(matrix[needed], (rows.low - shift)[needed], (rows.high - shift)[needed], names),
    )
