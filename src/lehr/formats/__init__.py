"""Problem files: one module per format, chosen by name, by content or by extension."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

from lehr.binary.problems import BinaryProblem, Ising, MaxCut
from lehr.formats import biqmac, bqm, coo, matrix, maxcut, orlib, qbsolv
from lehr.formats.request import Request
from lehr.formats.source import Source
from lehr.run.errors import InputError

__all__ = ["read"]

READERS: dict[str, Callable[[Request], BinaryProblem]] = {
    "maxcut": maxcut.read,
    "orlib": orlib.read,
    "biqmac": biqmac.read,
    "qbsolv": qbsolv.read,
    "coo": coo.read,
    "bqm": bqm.read,
    "matrix": matrix.read,
}
_SUFFIXES = {
    ".mc": "maxcut",
    ".rud": "maxcut",
    ".sparse": "biqmac",
    ".coo": "coo",
    ".npy": "matrix",
    ".npz": "matrix",
}


@dataclass(frozen=True)
class Reading:
    """A problem, and how it was read from its file."""

    problem: BinaryProblem
    name: str
    format: str
    notes: list[str]


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    instance: int | None = None,
    maximize: bool | None = None,
) -> BinaryProblem:
    """Read an Ising, QUBO or Max-Cut problem from a file, gzipped or not; "-" is standard input.

    Args:
        path: The file.
        format: "maxcut", "orlib", "biqmac", "qbsolv", "coo", "bqm" or "matrix". By default the content and the
            extension decide, and a file that could mean two things is an error.
        instance: Which problem of an OR-Library bundle to read, counted from 1.
        maximize: The sense of a QUBO, in place of its format's own.

    Raises:
        InputError: With the file, the line and the cause, if the file is damaged, ambiguous or over a limit.
    """
    return load(path, format=format, instance=instance, maximize=maximize).problem


def load(path: str | os.PathLike[str], *, format: str | None, instance: int | None, maximize: bool | None) -> Reading:
    """Do as `read` does, and report what was decided on the way."""
    if format is not None and format not in READERS:
        raise InputError(f"format must be one of {', '.join(READERS)}, not {format!r}")
    if instance is not None and (not isinstance(instance, Integral) or instance < 1):
        raise InputError(f"instance must be a whole number from 1, not {instance!r}")
    if maximize not in (None, False, True):
        raise InputError(f"maximize must be True, False or None, not {maximize!r}")
    source = Source.open(path)
    request = Request(source, instance, maximize)
    with source.blamed():
        format = format or _detect(request)
        problem = READERS[format](request) if format else _read_unmarked_graph(request)
    if (instance or 1) > request.instances:
        raise request.no_such_instance()
    if isinstance(problem, MaxCut) and maximize not in (None, True):
        raise source.error("this was read as Max-Cut, which cannot be minimised; if it is a QUBO, give its --format")
    if isinstance(problem, Ising) and maximize:
        raise source.error("this is an Ising problem, which cannot be maximised; negate its biases instead")
    return Reading(problem, source.name, format or "maxcut", request.notes)


def _detect(request: Request) -> str | None:
    """Name the format, or return None for a list of entries that bears no mark of one."""
    source = request.source
    if matrix.is_container(source):
        return "matrix"
    if bqm.matches(source) or source.suffix in (".bqm", ".json"):
        return "bqm"
    rows = request.rows
    if qbsolv.matches(request):
        return "qbsolv"
    if coo.stated_vartypes(request):
        return "coo"
    if source.suffix in _SUFFIXES:
        return _SUFFIXES[source.suffix]
    if source.suffix in (".qubo", ".mtx") and rows.width(0) <= 3:
        raise rows.error(0, f"the usual header of a {source.suffix} file is missing; restore it or give --format")
    width = rows.width(0)
    if width == 1 and len(rows) > 1:
        return "orlib"
    if width == len(rows) == rows.width(len(rows) - 1) <= 3:
        indices = rows.table(0, width, width)[:, :2]
        if (indices >= 0).all() and (indices % 1 == 0).all():
            raise rows.error(0, "this may be a small matrix or a list of entries; give --format matrix, maxcut or coo")
        return "matrix"
    return "matrix" if width > 3 else None


def _read_unmarked_graph(request: Request) -> MaxCut:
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
