"""Files of Ising, QUBO and Max-Cut problems, and which reader each goes to."""

import re
from collections.abc import Callable
from functools import partial

from lehr.base.errors import FileError
from lehr.binary.problems import BinaryProblem, Ising, MaxCut
from lehr.formats import (
    bqm,
    coo,
    detection,
    dimacs,
    edge_lists,
    matrix,
    maxcut,
    metis,
    networks,
    orlib,
    qbsolv,
    statements,
)
from lehr.formats.entries import Entries
from lehr.formats.request import ProblemFile, ReadRequest

_GRAPH_READERS: dict[str, Callable[[ReadRequest], Entries]] = {
    "adjlist": edge_lists.read_adjacency,
    "dimacs": dimacs.read,
    "metis": metis.read,
    **{format: partial(networks.read, format=format) for format in networks.FORMATS},
}
_READERS: dict[str, Callable[[ReadRequest], BinaryProblem]] = {
    "maxcut": maxcut.read,
    "edgelist": maxcut.read_edge_list,
    "orlib": orlib.read,
    "biqmac": partial(orlib.read, maximize=False),
    "qbsolv": qbsolv.read,
    "coo": coo.read,
    "bqm": bqm.read,
    "matrix": matrix.read,
}


def read_binary(request: ReadRequest, format: str | None) -> ProblemFile:
    source, chosen, maximize = request.source, format is not None, request.maximize
    if format in (None, "maxcut"):
        format = detection.graph_format(source) or ("metis" if _is_metis(request, chosen) else format)
    format = format or _detect(request)
    if request.find and format == "matrix":
        format = "maxcut"
    if request.find and format not in (None, "maxcut", "edgelist", *_GRAPH_READERS):
        raise not_a_graph(request, format)
    if request.columns and format not in (None, "maxcut", "edgelist", "coo", *networks.FORMATS):
        raise source.error(f"--column is for a table of places or edges, but this was read as {format}")
    if format not in ("bqm", *networks.FORMATS):
        statements.apply(request, maximize=format not in ("biqmac", "qbsolv", "coo", "matrix"))
    if format in ("orlib", "biqmac", "qbsolv", "matrix") and statements.stated_vartypes(request) - {"BINARY"}:
        raise source.error(f"a comment sets the vartype, but the variables of {format} are 0 or 1; only coo has spins")
    problem: BinaryProblem
    if format is None:
        problem = maxcut.read_unmarked(request)
    elif format in _GRAPH_READERS:
        problem = maxcut.build(_GRAPH_READERS[format](request))
    else:
        problem = matrix.read_unmarked(request) if format == "matrix" and not chosen else _READERS[format](request)
    asked = "" if maximize is not None else " as a comment asks"
    if isinstance(problem, MaxCut) and (request.maximize not in (None, True) or request.offset):
        cause = "has no offset, but a comment gives one" if request.offset else f"cannot be minimised{asked}"
        raise source.error(f"this was read as Max-Cut, which {cause}; if it is a QUBO, give its --format")
    if isinstance(problem, Ising) and request.maximize:
        raise source.error(f"this is an Ising problem, which cannot be maximised{asked}; negate its biases instead")
    return ProblemFile(problem, source.name, format or "maxcut", request.notes)


def not_a_graph(request: ReadRequest, format: str | None) -> FileError:
    return request.source.error(
        f"--find and --colours are for graphs, but this was read as {format}; if it is one, give its --format"
    )


def _is_metis(request: ReadRequest, chosen: bool) -> bool:
    """Adjacency lists under `n m` look much like edges under `n m`, but edges seldom list each other in return."""
    source = request.source
    marked = source.suffix in detection.METIS_SUFFIXES
    if matrix.is_container(source) or not (marked or metis.may_match(source)) or detection.has_named_ends(source):
        return False
    valid = metis.is_valid(request)
    if not valid and not marked:
        return False
    rows = request.rows
    width = rows.width(1)
    listed = width in (2, 3) and all(rows.width(row) == width for row in range(2, len(rows)))
    counted = rows.fields(0)[1:2] == [b"%d" % (len(rows) - 1)]
    if not valid:
        return not listed or (width == 2 and rows.fields(0)[0] == b"%d" % (len(rows) - 1))
    if marked or not (listed and counted):
        return True
    if not chosen:
        raise rows.error(0, "the lines below may be adjacency lists or edges; give --format metis or --format maxcut")
    return False


def _detect(request: ReadRequest) -> str | None:
    """Name the format, or return None for a list of entries that bears no mark of one."""
    source = request.source
    if matrix.is_container(source) or detection.is_named_square(source):
        return "matrix"
    if bqm.matches(source) or source.suffix in (".bqm", ".json"):
        return "bqm"
    if qbsolv.matches(source):
        return "qbsolv"
    if statements.stated_vartypes(request):
        return "coo"
    if source.suffix in detection.BINARY_SUFFIXES:
        return detection.BINARY_SUFFIXES[source.suffix]
    if source.suffix in detection.EDGE_LIST_SUFFIXES:
        return "maxcut" if edge_lists.is_counted(source) else "edgelist"
    if request.columns or detection.edge_header(source) or detection.has_named_ends(source):
        return None
    if len(detection.first_rows(source)) > 2 and not re.search(r"^\W*+\d", source.head, re.MULTILINE):
        raise source.error(
            "the file holds no numbers at the start of a line, and is in no format that Lehr reads; "
            "if these are edges, names with spaces need commas or tabs between them"
        )
    rows = request.rows
    if statements.is_zimpl(request) and rows.width(0) == 2:
        return "biqmac"
    if source.suffix in (".qubo", ".mtx") and rows.width(0) <= 3:
        raise rows.error(0, f"the usual header of a {source.suffix} file is missing; restore it or give --format")
    width = rows.width(0)
    if width == 1 and len(rows) > 1:
        return "orlib"
    if width == len(rows) == rows.width(len(rows) - 1) <= 3 and statements.snap_edges(request) is None:
        indices = rows.table(0, width, width)[:, :2]
        if (indices >= 0).all() and (indices % 1 == 0).all():
            choices = "matrix or coo for a QUBO, maxcut or edgelist for a graph, or distances for a tour"
            raise rows.error(0, f"this may be a small matrix or a list of entries; give --format {choices}")
        return "matrix"
    if width == rows.width(1) == 2 and (rows.table(0, 2, 2) % 1).any():
        raise rows.error(0, "fractions cannot number variables; if these are coordinates, give --format places")
    return "matrix" if width > 3 else None
