"""Problem files: one module per format, chosen by name, by content or by extension.

Each family of problems loads only when a file turns out to be one of its own, which keeps start-up short.
"""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from lehr.base.errors import InputError
from lehr.formats.detection import EDGE_NAMES, EDGE_ROLES, detect_format, expected_names
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source
from lehr.formats.tables import workbook

if TYPE_CHECKING:
    from lehr.binary.problems import BinaryProblem
    from lehr.constrained.assignment.problem import QuadraticAssignment
    from lehr.constrained.graphs.problem import GraphProblem
    from lehr.constrained.model import Model
    from lehr.polynomial.problem import Polynomial
    from lehr.tours.problem import Tsp

__all__ = ["read"]

_TOUR_FORMATS = ("tsplib", "places", "distances")
_GRAPH_FORMATS = ("edgelist", "adjlist", "dimacs", "metis", "graphml", "gml", "gexf", "pajek", "nodelink")
_BINARY_FORMATS = ("maxcut", "orlib", "biqmac", "qbsolv", "coo", "bqm", "matrix", *_GRAPH_FORMATS)
MODEL_FORMATS = ("lp", "mps", "opb", "wbo", "qplib", "cqm")
FORMATS = (*_BINARY_FORMATS, *MODEL_FORMATS, *_TOUR_FORMATS, "cnf", "wcnf", "qaplib")


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    instance: int | None = None,
    maximize: bool | None = None,
    closed: bool | None = None,
    first: str | int | None = None,
    last: str | int | None = None,
    columns: Mapping[str, str | None] | None = None,
    find: str | None = None,
    colours: int | None = None,
) -> "BinaryProblem | GraphProblem | Model | Polynomial | QuadraticAssignment | Tsp":
    """Read an Ising, QUBO, Max-Cut, constrained, MaxSAT or travelling-salesman problem from a file.

    Args:
        path: The file, which may be compressed with gzip, xz or bzip2, or "-" for standard input.
        format: "maxcut", "orlib", "biqmac", "qbsolv", "coo", "bqm" or "matrix"; for graphs also "edgelist", "adjlist",
            "dimacs", "metis", "graphml", "gml", "gexf", "pajek" or "nodelink"; for models with constraints "lp", "mps",
            "opb", "wbo", "qplib" or "cqm"; for tours "tsplib", "places" or "distances"; for DIMACS clauses "cnf" or
            "wcnf"; for a quadratic assignment "qaplib". By default the content and the extension decide, and a file
            that could mean two things is an error.
        instance: Which problem of an OR-Library bundle, or which sheet of a workbook, counted from 1. It is needed
            only where there are several.
        maximize: Whether to maximise a QUBO or a model. By default its file or format decides.
        closed: Whether a tour returns to its first city, as it does by default.
        first: The city at which a tour begins, by its name or number in the file. By default any.
        last: The city at which an open path ends, likewise. It needs `closed=False`.
        columns: For a table of places, the names of the columns that hold "x", "y", "z", "latitude", "longitude" or
            "name", where they are not the usual ones. For edges, those of "source", "target" or "weight";
            `{"weight": None}` makes every edge weigh 1.
        find: For a graph, "colouring", "independent-set" or "clique" in place of a largest cut. A set is weighted if
            the file gives its vertices weights.
        colours: The most colours that a colouring may use. It implies `find="colouring"`.

    Returns:
        An `Ising`, `Qubo` or `MaxCut`; a `Model` for a model that is more than bits under hard linear constraints;
        a `Polynomial` for clauses; a `QuadraticAssignment`; with `find`, a `GraphProblem`; or a `Tsp`.
        Its `labels` are the file's own numbers or names.

    Raises:
        InputError: With the file, the line and the cause, if the file is damaged, ambiguous or over a limit.
    """
    tour = {"closed": closed, "first": first, "last": last, "columns": columns}
    file = load(path, format=format, instance=instance, maximize=maximize, find=find, colours=colours, **tour)
    problem: BinaryProblem | GraphProblem | Model | Polynomial | QuadraticAssignment | Tsp = file.problem
    return problem


def load(
    path: str | os.PathLike[str], *, format: str | None = None, columns: Any = None, **options: Any
) -> ProblemFile:
    """Do as `read` does, and keep the format and what was assumed in reading."""
    if format is not None and format not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if (instance := options.get("instance")) is not None and (not isinstance(instance, Integral) or instance < 1):
        raise InputError(f"instance must be a whole number from 1, not {instance!r}")
    for name in "maximize", "closed":
        if options.get(name) not in (None, False, True):
            raise InputError(f"{name} must be True, False or None, not {options[name]!r}")
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"columns must map roles to names, such as {{'x': 'Easting'}}, not {columns!r}")
    request = ReadRequest(Source.open(path), columns=columns or {}, **options)
    with request.source.blamed():
        if workbook.matches(request.source):
            places = expected_names(map(str, request.columns.values())) if format in (None, "places") else []
            request.open_sheet([*places, *(EDGE_NAMES if format in (None, "maxcut", "edgelist", "coo") else ())])
        file = _parse(request, format or detect_format(request))
    if (request.instance or 1) > request.instances:
        raise request.no_such_instance()
    return file


def _parse(request: ReadRequest, format: str | None) -> ProblemFile:
    if request.find is not None or request.colours is not None:
        from lehr.formats.graph_problems import read_graph_problem

        return read_graph_problem(request, format)
    if format in _TOUR_FORMATS:
        from lehr.formats.tours.problems import read_tsp

        return read_tsp(request, format)
    roles = EDGE_ROLES if format in (None, *_BINARY_FORMATS) else set()
    if (request.closed, request.first, request.last) != (None, None, None) or request.columns.keys() - roles:
        hint = "if this is one, give --format places or distances"
        raise InputError(f"--open, --first, --last and --column are for tours; {hint}")
    if format in ("lp", "mps"):
        from lehr.formats.lp import read_model

        return read_model(request, format)
    if format in ("opb", "wbo"):
        from lehr.formats.opb import read_opb

        return read_opb(request, format)
    if format == "qplib":
        from lehr.formats.qplib import read_qplib

        return read_qplib(request)
    if format == "qaplib":
        from lehr.formats.qaplib import read_assignment

        return read_assignment(request)
    if format == "cqm":
        from lehr.formats.cqm import read_cqm

        return read_cqm(request)
    if format in ("cnf", "wcnf"):
        from lehr.formats.cnf import read_clauses

        return read_clauses(request, format)
    from lehr.formats.binary import read_binary

    return read_binary(request, format)
