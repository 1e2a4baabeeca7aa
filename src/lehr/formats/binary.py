"""Files of Ising, QUBO and Max-Cut problems, and which reader each goes to."""

from collections.abc import Callable
from functools import partial

from lehr.binary.problems import BinaryProblem, Ising, MaxCut
from lehr.formats import bqm, coo, detection, matrix, maxcut, orlib, qbsolv
from lehr.formats.request import ProblemFile, ReadRequest

_READERS: dict[str, Callable[[ReadRequest], BinaryProblem]] = {
    "maxcut": maxcut.read,
    "orlib": orlib.read,
    "biqmac": partial(orlib.read, maximize=False),
    "qbsolv": qbsolv.read,
    "coo": coo.read,
    "bqm": bqm.read,
    "matrix": matrix.read,
}


def read_binary(request: ReadRequest, format: str | None) -> ProblemFile:
    source = request.source
    format = format or _detect(request)
    problem = _READERS[format](request) if format else _read_unmarked_graph(request)
    if isinstance(problem, MaxCut) and request.maximize not in (None, True):
        raise source.error("this was read as Max-Cut, which cannot be minimised; if it is a QUBO, give its --format")
    if isinstance(problem, Ising) and request.maximize:
        raise source.error("this is an Ising problem, which cannot be maximised; negate its biases instead")
    return ProblemFile(problem, source.name, format or "maxcut", request.notes)


def _detect(request: ReadRequest) -> str | None:
    """Name the format, or return None for a list of entries that bears no mark of one."""
    source = request.source
    if matrix.is_container(source):
        return "matrix"
    if bqm.matches(source) or source.suffix in (".bqm", ".json"):
        return "bqm"
    if detection.is_edge_table(source):
        return "maxcut"
    rows = request.rows
    if qbsolv.matches(request):
        return "qbsolv"
    if coo.stated_vartypes(request):
        return "coo"
    if source.suffix in detection.BINARY_SUFFIXES:
        return detection.BINARY_SUFFIXES[source.suffix]
    if source.suffix in (".qubo", ".mtx") and rows.width(0) <= 3:
        raise rows.error(0, f"the usual header of a {source.suffix} file is missing; restore it or give --format")
    if detection.is_plain_edge_list(source):
        return None
    width = rows.width(0)
    if width == 1 and len(rows) > 1:
        return "orlib"
    if width == len(rows) == rows.width(len(rows) - 1) <= 3:
        indices = rows.table(0, width, width)[:, :2]
        if (indices >= 0).all() and (indices % 1 == 0).all():
            raise rows.error(0, "this may be a small matrix or a list of entries; give --format matrix, maxcut or coo")
        return "matrix"
    if width == rows.width(1) == 2 and (rows.table(0, 2, 2) % 1).any():
        raise rows.error(0, "fractions cannot number variables; if these are coordinates, give --format places")
    return "matrix" if width > 3 else None


def _read_unmarked_graph(request: ReadRequest) -> MaxCut:
    if (headings := request.sheet_headings()) and not detection.names_edges(headings):
        raise request.source.error(
            "the sheet's headings name neither edges nor coordinates; give --format maxcut, or --format places "
            "with --column x=NAME --column y=NAME"
        )
    edges = maxcut.read_edges(request)
    diagonal = edges.i == edges.j
    if diagonal.any():
        choices = "orlib (to maximise) or biqmac (to minimise)" if edges.first else "coo (dimod's list of biases)"
        raise request.rows.error(
            edges.first + int(diagonal.argmax()),
            f"a diagonal entry suggests a QUBO, but not which kind; give --format {choices}, "
            "or maxcut to ignore self-loops",
        )
    request.notes.insert(0, "assumed, as no entry is on the diagonal")
    return maxcut.build(edges)
