"""Problem files: one module per format, chosen by name, by content or by extension.

Each family of problems loads only when a file turns out to be one of its own, which keeps start-up short.
"""

import importlib
import os
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from lehr.base.errors import InputError
from lehr.formats import edge_table
from lehr.formats.cnf_detection import detect_cnf
from lehr.formats.lp_detection import detect_lp
from lehr.formats.reading import Reading
from lehr.formats.request import ReadOptions
from lehr.formats.source import Source
from lehr.formats.tables import workbook
from lehr.formats.tours.detection import detect_tour
from lehr.formats.tours.roles import expected_names

if TYPE_CHECKING:
    from lehr.binary.problems import BinaryProblem
    from lehr.constrained.integers import IntegerProblem
    from lehr.polynomial.problem import Polynomial
    from lehr.tours.problem import Tsp

__all__ = ["read"]

_BINARY, _TOURS = "lehr.formats.binary", "lehr.formats.tours.reading"
READERS = {
    **dict.fromkeys(("maxcut", "orlib", "biqmac", "qbsolv", "coo", "bqm", "matrix"), _BINARY),
    **dict.fromkeys(("lp", "mps"), "lehr.formats.lp"),
    **dict.fromkeys(("tsplib", "places", "distances"), _TOURS),
    **dict.fromkeys(("cnf", "wcnf"), "lehr.formats.cnf"),
}
"""For each format, the module whose `load(request, format)` returns its `Reading`."""


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    instance: int | None = None,
    maximize: bool | None = None,
    closed: bool | None = None,
    first: str | int | None = None,
    last: str | int | None = None,
    columns: Mapping[str, str] | None = None,
) -> "BinaryProblem | IntegerProblem | Polynomial | Tsp":
    """Read an Ising, QUBO, Max-Cut or travelling-salesman problem from a file, gzipped or not; "-" is standard input.

    Args:
        path: The file.
        format: "maxcut", "orlib", "biqmac", "qbsolv", "coo", "bqm" or "matrix"; for models with constraints "lp"
            or "mps"; for tours "tsplib", "places" or "distances". By default the content and the extension decide,
            and a file that could mean two things is an error.
            DIMACS clauses are "cnf" or "wcnf", and give a `Polynomial`.
        instance: Which problem of an OR-Library bundle, or which sheet of a workbook, counted from 1.
        maximize: The sense of a QUBO, in place of its format's own.
        closed: Whether a tour returns to its first city, as it does by default.
        first: The city at which a tour begins, by its name or number in the file.
        last: The city at which an open path ends.
        columns: For a table of places, the names of the columns that hold "x", "y", "z", "latitude", "longitude" or
            "name", where they are not the usual ones.

    Raises:
        InputError: With the file, the line and the cause, if the file is damaged, ambiguous or over a limit.
    """
    tour = {"closed": closed, "first": first, "last": last, "columns": columns}
    problem: BinaryProblem | IntegerProblem | Polynomial | Tsp = load(
        path, format=format, instance=instance, maximize=maximize, **tour
    ).problem
    return problem


def load(path: str | os.PathLike[str], *, format: str | None = None, columns: Any = None, **options: Any) -> Reading:
    """Do as `read` does, and report what was decided on the way."""
    if format is not None and format not in READERS:
        raise InputError(f"format must be one of {', '.join(READERS)}, not {format!r}")
    if (instance := options.get("instance")) is not None and (not isinstance(instance, Integral) or instance < 1):
        raise InputError(f"instance must be a whole number from 1, not {instance!r}")
    for name in "maximize", "closed":
        if options.get(name) not in (None, False, True):
            raise InputError(f"{name} must be True, False or None, not {options[name]!r}")
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"columns must map roles to names, such as {{'x': 'Easting'}}, not {columns!r}")
    request = ReadOptions(Source.open(path), columns=columns or {}, **options)
    with request.source.blamed():
        if workbook.matches(request.source):
            places = expected_names(map(str, request.columns.values())) if format in (None, "places") else []
            request.open_sheet([*places, *(edge_table.NAMES if format in (None, "maxcut") else ())])
        format = format or detect_cnf(request.source) or detect_lp(request.source) or detect_tour(request)
        reading: Reading = importlib.import_module(READERS[format] if format else _BINARY).load(request, format)
    if (request.instance or 1) > request.instances:
        raise request.no_such_instance()
    return reading
