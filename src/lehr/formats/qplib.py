"""QPLIB's format, of Furini et al. (2019): counts, each followed by that many lines, in an order fixed by the type."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from lehr.base.errors import FileError
from lehr.constrained.model import INTEGER, Model
from lehr.constrained.rows import ProductTerms, Rows, Vector
from lehr.formats.programs import distinct_names, model_file
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

_BINARY = 2


def read_qplib(request: ReadRequest) -> ProblemFile:
    lines = _Lines(request.source)
    lines.word("the name", ".*")
    objective, variables, constraints = list(lines.word("the type, such as QBL", "[LDCQ][CBMIG][NBLDCQ]").upper())
    maximize = lines.word("minimize or maximize", "m(in|ax)imi[sz]e").lower().startswith("max")
    size = lines.count("the number of variables")
    height = lines.count("the number of constraints") if constraints in "LDCQ" else 0
    request.source.check_size(max(size, height), 0, lines.line)

    # QPLIB's own values show that each listed product counts half, and once.
    i, j, values = lines.entries("the objective's products", size, size, present=objective != "L")
    Q = sparse.coo_array((values / 2, (i, j)), (size, size))
    linear, offset = lines.vector("the objective's coefficients", size), lines.number("the objective's constant")
    *places, values = lines.entries("the constraints' products", height, size, size, present=constraints in "DCQ")
    products = ProductTerms(places[0], places[1], places[2], values / 2)
    i, j, values = lines.entries("the constraints' coefficients", height, size, present=constraints in "LDCQ")
    matrix = sparse.csr_array((values, (i, j)), (height, size))

    infinity = lines.number("the value of infinity")
    limits = lines.bounds("the constraints", height, infinity) if constraints in "LDCQ" else np.zeros((2, 0))
    low, high = (0, 1) if variables == "B" else lines.bounds("the variables", size, infinity)
    kinds = lines.vector("the variables' types", size) if variables in "MG" else np.full(size, variables != "C")
    if not np.isin(kinds, (0, INTEGER, _BINARY)).all():
        raise lines.error("a variable's type must be 0 for real, 1 for integer or 2 for binary")
    bounds = np.where(kinds == _BINARY, np.maximum(low, 0), low), np.where(kinds == _BINARY, np.minimum(high, 1), high)

    lines.vector("the starting point", size)
    if constraints in "LDCQ":
        lines.vector("the constraints' multipliers", height)
    lines.vector("the bounds' multipliers", size)
    named, row_names = lines.names("the variables' names", size), lines.names("the constraints' names", height)
    lines.finish()
    labels = [name or place for place, name in enumerate(named, 1)] if any(named) else range(1, size + 1)
    rows = Rows(matrix, limits[0], limits[1], distinct_names(row_names), products=products)
    options: dict[str, Any] = {"maximize": maximize, "offset": offset, "labels": labels}
    model = Model(linear, Q=Q, integrality=np.minimum(kinds, INTEGER), bounds=bounds, constraints=rows, **options)
    return model_file(request, "qplib", model)


class _Lines:
    """The lines that are not blank or comments, taken in turn. Words may follow what a line is read for."""

    def __init__(self, source: Source) -> None:
        lines = source.text(names=True).split("\n")
        self._numbers = [number for number, line in enumerate(lines, 1) if line.lstrip()[:1] not in "#!%"]
        self._source, self._lines, self._taken = source, [lines[number - 1] for number in self._numbers], 0

    @property
    def line(self) -> int:
        return self._numbers[self._taken - 1]

    def error(self, cause: str) -> FileError:
        return self._source.error(cause, self.line)

    def word(self, what: str, pattern: str) -> str:
        word = self._take(what, 1)[0].partition("#")[0].split()[0]
        if not re.fullmatch(pattern, word, re.IGNORECASE):
            raise self.error(f"{what} should stand here, not {word[:40]!r}")
        return word

    def count(self, what: str) -> int:
        return int(self.word(what, "[0-9]{1,18}"))

    def number(self, what: str) -> float:
        self._check_alone(what)
        return float(self.word(what, r"[-+]?(([0-9]++\.?[0-9]*+|\.[0-9]++)(e[-+]?[0-9]++)?|inf(inity)?)"))

    def entries(self, what: str, *shape: int, present: bool = True) -> list[Any]:
        """A count and that many lines, as an array of indices from 0 for each axis, and then the values."""
        columns = range(len(shape) + 1)
        table = np.zeros((0, len(columns)))
        if present:
            self._check_alone(f"the number of {what}")
        if present and (block := self._take(what, self.count(f"the number of {what}"))):
            try:
                table = np.loadtxt(block, usecols=columns, ndmin=2)
            except ValueError:
                # The slower reader marks what it cannot read as NaN, which shows the line.
                padded = [f"{line.partition('#')[0]} ? ? ?" for line in block]
                table = np.genfromtxt(padded, usecols=columns, ndmin=2)
        indices = table[:, :-1]
        fits = ((indices >= 1) & (indices <= shape) & (indices == np.floor(indices))).all(axis=1)
        if not (fits := fits & ~np.isnan(table[:, -1])).all():
            self._taken += int(fits.argmin()) + 1 - len(table)
            raise self.error(f"in {what}, a line has indices from 1 to {' and '.join(map(str, shape))}, then a number")
        return [*(indices.T - 1).astype(np.int64), table[:, -1]]

    def vector(self, what: str, size: int) -> Vector:
        vector = np.full(size, self.number(f"the default of {what}"))
        places, values = self.entries(what, size)
        if len(np.unique(places)) < len(places):
            raise self.error(f"in {what} above, an index is given twice")
        vector[places] = values
        return vector

    def bounds(self, whose: str, size: int, infinity: float) -> Vector:
        bounds = np.array([self.vector(f"the {side} bounds of {whose}", size) for side in ("lower", "upper")])
        return np.where(np.abs(bounds) >= abs(infinity), np.copysign(np.inf, bounds), bounds)

    def names(self, what: str, size: int) -> list[str]:
        names = [""] * size
        for _ in range(self.count(f"the number of {what}")):
            index, *words = self._take(what, 1)[0].split()
            if not (re.fullmatch("[0-9]{1,18}", index) and 1 <= int(index) <= size and words):
                raise self.error(f"in {what}, a line has an index from 1 to {size}, then a name")
            names[int(index) - 1] = words[0]
        return names

    def finish(self) -> None:
        if self._taken < len(self._lines):
            self._taken += 1
            raise self.error("this follows the constraints' names, which must end the file; is a count too low?")

    def _check_alone(self, what: str) -> None:
        """After a count that is too low, an entry would pass for a number with a remark."""
        if self._taken < len(self._lines) and re.match(r"\s*+\d++\s++[-+]?\.?\d", self._lines[self._taken]):
            self._taken += 1
            raise self.error(f"{what} should stand here, not an entry; is the count above too low?")

    def _take(self, what: str, count: int) -> list[str]:
        if self._taken + count > len(self._lines):
            raise self._source.error(f"the file ends before {what}; is it cut short?")
        self._taken += count
        return self._lines[self._taken - count : self._taken]
