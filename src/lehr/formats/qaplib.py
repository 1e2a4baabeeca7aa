"""QAPLIB files. A problem is n, perhaps its optimum, and two matrices; a solution is n, a cost and places from 1."""

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.assignment.costs import MAX_PLACES
from lehr.constrained.assignment.problem import QuadraticAssignment
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.rows import NumberRows
from lehr.formats.source import Source
from lehr.formats.tables import workbook
from lehr.formats.tables.table import TABLE_SUFFIXES, Table, write_table

_HEADER = ("item", "place")


def read_assignment(request: ReadRequest) -> ProblemFile:
    rows = request.rows
    numbers, opening = rows.stream(), rows.width(0) if rows.width(0) <= 3 else 1
    if not 1 <= numbers[0] <= MAX_PLACES or numbers[0] % 1:
        raise rows.error(0, f"the size must be a whole number from 1 to {MAX_PLACES:,}, not {numbers[0]:g}")
    size = int(numbers[0])
    if len(numbers) - opening != 2 * size**2:
        found = f"{len(numbers) - opening:,} follow the first line"
        raise request.source.error(f"two matrices of {size:,} × {size:,} have {2 * size**2:,} numbers, but {found}")
    flow, distance = numbers[opening:].reshape(2, size, size)
    problem = QuadraticAssignment(flow, distance, maximize=bool(request.maximize))
    return ProblemFile(problem, request.source.name, "qaplib", request.notes)


def read_places(source: Source, problem: QuadraticAssignment, notes: list[str]) -> NDArray[np.int64]:
    """Read a solution file, a bare list of places, or what `as_file` or `--json` wrote."""
    size, stated = problem.size, None
    if source.head.lstrip().startswith("{"):
        with source.blamed():
            return problem.as_state("solution", source.json().get("solution"))
    if workbook.matches(source) or (source.suffix in TABLE_SUFFIXES and _HEADER[0] in source.head):
        items, listed = Table.read(source, _HEADER).numbers([0, 1]).T
        numbers = listed[np.argsort(items)] if sorted(items) == [*range(1, size + 1)] else listed[:0]
    else:
        numbers = NumberRows(
            Source(source.name, source.text().translate(str.maketrans(",[]", "   ")).encode())
        ).stream()
    if len(numbers) == size + 2 and numbers[0] == size:
        stated, numbers = numbers[1], numbers[2:]
    if sorted(numbers) not in ([*range(size)], [*range(1, size + 1)]):
        raise source.error(f"a solution must give each of the {size:,} items its own place, from 1 to {size:,}")
    places = np.array(numbers - numbers.min(), np.int64)
    if problem.evaluate(places) != stated and problem.evaluate(np.argsort(places)) == stated:
        notes.append("the solution lists the item at each place, as its cost shows")
        return np.argsort(places)
    return places


def as_file(places: NDArray[np.int64], value: float, suffix: str) -> bytes:
    if suffix in TABLE_SUFFIXES:
        return write_table([_HEADER, *enumerate((places + 1).tolist(), 1)], suffix)
    return f"{len(places)} {value}\n{as_line(places)}\n".encode()


def as_line(places: NDArray[np.int64]) -> str:
    return " ".join(map(str, (places + 1).tolist()))
