"""LP and MPS files, as PuLP, Pyomo, OR-Tools, dimod and MIP solvers write them. HiGHS only parses them."""

import re

import numpy as np
from scipy import sparse

from lehr.constrained.bounds import pinned
from lehr.constrained.model import REAL, Model
from lehr.constrained.rows import Rows
from lehr.formats.lp.cplex import parse_lp
from lehr.formats.lp.highs import unescaped
from lehr.formats.lp.mps import parse_mps
from lehr.formats.lp.precision import widen_tolerance
from lehr.formats.programs import distinct_names, model_file, open_ended
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

# PuLP, Pyomo, and OR-Tools and Gurobi write a constant as a multiple of a fixed variable.
_DUMMY_VARIABLES = ("__dummy", "ONE_VAR_CONSTANT", "Constant")
_COMMENTS = {"lp": rb"\\[^\r\n]*", "mps": rb"(?:\A|(?<=[\r\n])|(?<=\A\xef\xbb\xbf))\*[^\r\n]*"}


def read_model(request: ReadRequest, format: str) -> ProblemFile:
    source = request.source
    text = _with_ascii_comments(source, format).text(names=True).replace("\N{NO-BREAK SPACE}", " ")
    if format == "mps":
        parsed, stated = parse_mps(request, text)
    else:
        parsed = parse_lp(source, text)
        stated = parsed.lp_.sense_.name == "kMaximize"
    lp, hessian = parsed.lp_, parsed.hessian_
    Q = sparse.csc_array((lp.num_col_,) * 2)
    if hessian.dim_:
        # One triangle of the H in xᵀHx / 2.
        Q = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), Q.shape)
        Q = Q - sparse.diags_array(Q.diagonal() / 2)
    entries, names = lp.a_matrix_, [re.sub(r"^HiGHS_R\d+$", "", unescaped(name)) for name in lp.row_names_]
    matrix = sparse.csc_array((entries.value_, entries.index_, entries.start_), (lp.num_row_, lp.num_col_))
    model = Model(
        lp.col_cost_,
        Q=Q,
        integrality=[kind.value for kind in lp.integrality_] or REAL,
        bounds=open_ended(np.array(lp.col_lower_), np.array(lp.col_upper_)),
        constraints=Rows(matrix, lp.row_lower_, lp.row_upper_, distinct_names(names)),
        maximize=stated,
        offset=lp.offset_,
        labels=list(map(unescaped, lp.col_names_)),
    )
    model = _without_dummies(model)
    widen_tolerance(request, model)
    return model_file(request, format, model)


def _with_ascii_comments(source: Source, format: str) -> Source:
    """Only names should decide the encoding. UTF-16, which has NULs, cannot be edited byte by byte."""
    if source.data.isascii() or b"\0" in source.data:
        return source
    data = re.sub(_COMMENTS[format], lambda comment: re.sub(rb"[\x80-\xff]", b"?", comment[0]), source.data)
    return Source(source.name, data)


def _without_dummies(model: Model) -> Model:
    rows, Q, labels = model.constraints, model.quadratic, model.labels
    own = np.array([label not in _DUMMY_VARIABLES for label in labels], np.bool_) | (model.integrality != REAL)
    if own.all():
        return model
    values = pinned(rows, model.low, model.high)
    own |= np.isnan(values)
    values[own] = 0
    shift, matrix = rows.matrix @ values, rows.matrix[:, own]
    needed = (np.diff(matrix.indptr) > 0) | (shift < rows.low) | (shift > rows.high)
    names = [rows.names[row] for row in np.flatnonzero(needed).tolist()]
    return Model(
        (model.linear + Q @ values + values @ Q)[own],
        Q=Q[own][:, own],
        integrality=model.integrality[own],
        bounds=(model.low[own], model.high[own]),
        constraints=Rows(matrix[needed], (rows.low - shift)[needed], (rows.high - shift)[needed], names),
        maximize=model.maximize,
        offset=float(model.offset + values @ (model.linear + Q @ values)),
        labels=[labels[column] for column in np.flatnonzero(own).tolist()],
    )
