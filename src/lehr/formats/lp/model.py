"""LP and MPS files, as PuLP, Pyomo, OR-Tools, dimod and MIP solvers write them. HiGHS only parses them."""

import re
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from lehr.binary.constraints import Constraints
from lehr.constrained.bounds import pinned
from lehr.constrained.integers import CONTINUOUS, INTEGER, IntegerProblem, IntegerVariables, refuse
from lehr.formats.lp.cplex import parse_lp
from lehr.formats.lp.highs import unescaped
from lehr.formats.lp.mps import parse_mps
from lehr.formats.lp.precision import with_tolerance
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

# PuLP, Pyomo, and OR-Tools and Gurobi write a constant as a multiple of a fixed variable.
_DUMMY_VARIABLES = ("__dummy", "ONE_VAR_CONSTANT", "Constant")
_COMMENTS = {"lp": rb"\\[^\r\n]*", "mps": rb"(?:\A|(?<=[\r\n])|(?<=\A\xef\xbb\xbf))\*[^\r\n]*"}


def read_model(request: ReadRequest, format: str) -> ProblemFile:
    source = request.source
    text = _with_ascii_comments(source, format).text(names=True).replace("\N{NO-BREAK SPACE}", " ")
    if format == "mps":
        model, stated = parse_mps(request, text)
    else:
        model = parse_lp(source, text)
        stated = model.lp_.sense_.name == "kMaximize"
    lp, hessian = model.lp_, model.hessian_
    if not lp.num_col_:
        raise source.error("there are no variables in this file")
    variables = _variables(lp)
    constraints = with_tolerance(request, _constraints(lp), variables)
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


def _variables(lp: Any) -> IntegerVariables:
    labels, low, high = list(map(unescaped, lp.col_names_)), np.array(lp.col_lower_), np.array(lp.col_upper_)
    types = [kind.name for kind in lp.integrality_] or ["kContinuous"] * lp.num_col_
    semi = [label for label, kind in zip(labels, types, strict=True) if kind.startswith("kSemi")]
    refuse(semi, "semi-continuous variables are not supported", "use a binary variable and two constraints for each")
    return IntegerVariables(
        labels, low, high, np.array([CONTINUOUS if kind == "kContinuous" else INTEGER for kind in types])
    )


def _constraints(lp: Any) -> Constraints:
    """Rows with no name, or a shared one, are told apart by their number from 1."""
    entries, given = lp.a_matrix_, [re.sub(r"^HiGHS_R\d+$", "", unescaped(name)) for name in lp.row_names_]
    uses = Counter(given)
    names = [name if name and uses[name] == 1 else f"{name}#{row}" for row, name in enumerate(given, 1)]
    matrix = sparse.csc_array((entries.value_, entries.index_, entries.start_), (lp.num_row_, lp.num_col_))
    return Constraints(matrix, lp.row_lower_, lp.row_upper_, names)


def _without_dummies(
    variables: IntegerVariables, Q: Any, linear: Any, offset: float, maximize: bool, rows: Constraints
) -> IntegerProblem:
    labels, low, high, kinds = variables
    values = pinned(rows, low, high)
    own = ~(np.array([label in _DUMMY_VARIABLES for label in labels]) & np.isfinite(values) & (kinds == CONTINUOUS))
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
        Constraints(
            matrix[needed], (rows.low - shift)[needed], (rows.high - shift)[needed], names, rows.tolerance[needed]
        ),
    )
