"""LP and MPS files, as PuLP, Pyomo, OR-Tools, dimod and MIP solvers write them. HiGHS only parses them."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from lehr.base.errors import InputError
from lehr.binary.constraints import Constraints
from lehr.constrained.model import REAL, Model
from lehr.constrained.rows import Indices, ProductTerms, Rows, Vector
from lehr.formats.lp.cplex import parse_lp
from lehr.formats.lp.extensions import Extensions
from lehr.formats.lp.highs import unescaped
from lehr.formats.lp.mps import parse_mps
from lehr.formats.lp.precision import widen_tolerance
from lehr.formats.programs import distinct_names, model_file, open_ended
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

# PuLP, Pyomo, and OR-Tools and Gurobi write a constant as a multiple of a fixed variable.
_DUMMY_VARIABLES = ("__dummy", "ONE_VAR_CONSTANT", "Constant")
_COMMENTS = {"lp": rb"\\[^\r\n]*", "mps": rb"(?:\A|(?<=[\r\n])|(?<=\A\xef\xbb\xbf))\*[^\r\n]*"}
_OBJECTIVE = -1


def read_model(request: ReadRequest, format: str) -> ProblemFile:
    source, extensions = request.source, Extensions()
    text = _with_ascii_comments(source, format).text(names=True).replace("\N{NO-BREAK SPACE}", " ")
    if format == "mps":
        parsed, maximize = parse_mps(request, text, extensions)
    else:
        parsed = parse_lp(source, text, extensions)
        maximize = parsed.lp_.sense_.name == "kMaximize"
    model = _Program(parsed, extensions).model(maximize)
    widen_tolerance(request, model)
    return model_file(request, format, model)


def _with_ascii_comments(source: Source, format: str) -> Source:
    """Only names should decide the encoding. UTF-16, which has NULs, cannot be edited byte by byte."""
    if source.data.isascii() or b"\0" in source.data:
        return source
    data = re.sub(_COMMENTS[format], lambda comment: re.sub(rb"[\x80-\xff]", b"?", comment[0]), source.data)
    return Source(source.name, data)


class _Program:
    """What HiGHS read and what it was spared, by column and row."""

    def __init__(self, parsed: Any, extensions: Extensions) -> None:
        lp, hessian, entries = parsed.lp_, parsed.hessian_, parsed.lp_.a_matrix_
        self.extensions, self.extended = extensions, dict.fromkeys(extensions.variables())
        self.columns = {name: column for column, name in enumerate(dict.fromkeys([*lp.col_names_, *self.extended]))}
        # A variable that HiGHS never saw is real, and 0 or more.
        size, unseen = len(self.columns), np.zeros(len(self.columns) - lp.num_col_)
        self.low, self.high = open_ended(np.r_[lp.col_lower_, unseen], np.r_[lp.col_upper_, unseen + np.inf])
        self.kinds = np.r_[list(map(int, lp.integrality_)) or np.full(lp.num_col_, REAL), unseen + REAL]
        self.linear, self.offset = np.r_[lp.col_cost_, unseen], lp.offset_
        self.matrix = sparse.csc_array((entries.value_, entries.index_, entries.start_), (lp.num_row_, lp.num_col_))
        self.matrix.resize(lp.num_row_, size)
        self.row_low, self.row_high, self.row_names = np.array(lp.row_lower_), np.array(lp.row_upper_), lp.row_names_
        self.Q = sparse.csc_array((size, size))
        if hessian.dim_:
            # One triangle of the H in xᵀHx / 2.
            H = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), (lp.num_col_,) * 2)
            self.Q = H - sparse.diags_array(H.diagonal() / 2)
            self.Q.resize(size, size)

    def model(self, maximize: bool) -> Model:
        given = ["" if name.startswith("HiGHS_R") else unescaped(name) for name in self.row_names]
        names, height = distinct_names(given), len(given)
        values = self._constants(names)
        own = np.isnan(values)
        values[own] = 0
        labels = [name for name, kept in zip(self.columns, own.tolist(), strict=True) if kept]
        places = {name: place for place, name in enumerate(labels)}
        rows, first, second, coefficients = self._products(places)
        indicators, triggers = self._indicators(places, height)

        shift, matrix, in_row = self.matrix @ values, self.matrix[:, own].tocsr(), rows != _OBJECTIVE
        low, high = self.row_low - shift, self.row_high - shift
        needed = (np.diff(matrix.indptr) > 0) | (low > 0) | (high < 0)
        needed[rows[in_row]] = True
        constraints = Rows(
            matrix[needed],
            low[needed],
            high[needed],
            [names[row] for row in np.flatnonzero(needed).tolist()],
            products=ProductTerms(
                np.cumsum(needed)[rows[in_row]] - 1, first[in_row], second[in_row], coefficients[in_row]
            ),
            indicators=indicators[needed],
            triggers=triggers[needed],
        )
        more = sparse.csc_array((coefficients[~in_row], (first[~in_row], second[~in_row])), (len(labels),) * 2)
        model = Model(
            (self.linear + self.Q @ values + values @ self.Q)[own],
            Q=self.Q[own][:, own] + more,
            integrality=self.kinds[own],
            bounds=(self.low[own], self.high[own]),
            constraints=constraints,
            maximize=maximize,
            offset=float(self.offset + values @ (self.linear + self.Q @ values)),
            labels=list(map(unescaped, labels)),
        )
        model.sets = self.extensions.ordered_sets(places, given)
        return model

    def _constants(self, names: Any) -> Vector:
        """The value of each column that is no variable of the user's, and NaN for the others."""
        values = np.full(len(self.columns), np.nan)
        dummies = [self.columns[name] for name in (self.columns.keys() & _DUMMY_VARIABLES) - self.extended.keys()]
        if dummies := [column for column in dummies if self.kinds[column] == REAL]:
            keys = {part[0] for part in (*self.extensions.products, *self.extensions.indicators)}
            plain = ~np.isin(np.arange(len(names)), self._rows(keys)[0])
            rows = Constraints(self.matrix, self.row_low, np.where(plain, self.row_high, np.inf), names)
            values[dummies] = _pinned(rows, self.low, self.high)[dummies]
        values[[self.columns[name] for name in self.extensions.placeholders]] = 0
        return values

    def _products(self, places: dict[str, int]) -> ProductTerms:
        keys, first, second, values = list(zip(*self.extensions.products, strict=True)) or [()] * 4
        rows, factors = self._rows(keys)
        ends = (np.fromiter(map(places.__getitem__, names), np.int64) for names in (first, second))
        return ProductTerms(rows, next(ends), next(ends), factors * np.array(values))

    def _indicators(self, places: dict[str, int], height: int) -> tuple[Indices, Indices]:
        indicators, triggers = np.full(height, -1), np.ones(height, np.int64)
        rows, _ = self._rows([key for key, *_ in self.extensions.indicators])
        for row, (_, name, value) in zip(rows.tolist(), self.extensions.indicators, strict=True):
            if row == _OBJECTIVE or indicators[row] >= 0:
                raise InputError(f"{unescaped(name)!r} is the indicator of the objective, or of a row that has another")
            indicators[row], triggers[row] = places[name], value
        return indicators, triggers

    def _rows(self, keys: Any) -> tuple[Indices, Vector]:
        """The row that each of these names or placeholders stands for, and the factor that it has there."""
        if not keys:
            return np.zeros(0, np.int64), np.zeros(0)
        known = {name: (row, 1.0) for row, name in enumerate(self.row_names)}
        starts = self.matrix.indptr
        for name in self.extensions.placeholders:
            column = self.columns[name]
            known[name] = _OBJECTIVE, self.linear[column]
            if starts[column] < starts[column + 1]:
                known[name] = self.matrix.indices[starts[column]], self.matrix.data[starts[column]]
        if unknown := [key for key in keys if key not in known]:
            raise InputError(f"{unescaped(unknown[0])[:40]!r} has products or an indicator, but is no L, G or E row")
        rows, factors = zip(*map(known.__getitem__, keys), strict=True)
        return np.array(rows, np.int64), np.array(factors)


def _pinned(constraints: Constraints, low: Vector, high: Vector) -> Vector:
    """The one value that each variable's bounds, or an equation in it alone, leave it; NaN where they leave more."""
    matrix, values = constraints.matrix, np.full(len(low), np.nan)
    rows = np.flatnonzero((np.diff(matrix.indptr) == 1) & (constraints.low == constraints.high))
    values[matrix.indices[matrix.indptr[rows]]] = constraints.low[rows] / matrix.data[matrix.indptr[rows]]
    return np.where(low == high, low, np.clip(values, low, high))
