"""Files of Ising, QUBO and Max-Cut problems: which reader a file goes to, and what commands do with the problem."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lehr.binary.problems import BinaryProblem, Ising, MaxCut
from lehr.formats import bqm, coo, edge_table, matrix, maxcut, orlib, qbsolv, solutions
from lehr.formats.reading import Reading
from lehr.formats.request import ReadOptions
from lehr.formats.source import Source

if TYPE_CHECKING:
    from lehr.api.result import Result

_READERS: dict[str, Callable[[ReadOptions], BinaryProblem]] = {
    "maxcut": maxcut.read,
    "orlib": orlib.read,
    "biqmac": partial(orlib.read, maximize=False),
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


class BinaryReading(Reading):
    problem: BinaryProblem

    def description(self) -> str:
        problem = self.problem
        nodes, links = ("vertices", "edges") if isinstance(problem, MaxCut) else ("variables", "couplings")
        sense = "maximize" if problem.maximize else "minimize"
        return f"{type(problem).__name__}, {problem.size:,} {nodes}, {problem.quadratic.nnz:,} {links}, {sense}"

    def read_solution(self, source: Source) -> Any:
        return solutions.read_solution(source, self.problem, self.notes)

    def read_clamp(self, assignments: Sequence[str]) -> dict[Hashable, Any]:
        return solutions.read_clamp(assignments, self.problem)

    def solution_line(self, result: "Result") -> str:
        return solutions.as_string(result, self.problem.domain)

    def _saved(self, result: "Result", suffix: str) -> bytes:
        return solutions.as_file(result, suffix)


def load(request: ReadOptions, format: str | None) -> BinaryReading:
    source = request.source
    if request.has_tour_options:
        raise source.error(
            "--open, --first, --last and --column are for tours; if this is one, give --format places or distances"
        )
    format = format or _detect(request)
    problem = _READERS[format](request) if format else _read_unmarked_graph(request)
    if isinstance(problem, MaxCut) and request.maximize not in (None, True):
        raise source.error("this was read as Max-Cut, which cannot be minimised; if it is a QUBO, give its --format")
    if isinstance(problem, Ising) and request.maximize:
        raise source.error("this is an Ising problem, which cannot be maximised; negate its biases instead")
    return BinaryReading(problem, source.name, format or "maxcut", request.notes)


def _detect(request: ReadOptions) -> str | None:
    """Name the format, or return None for a list of entries that bears no mark of one."""
    source = request.source
    if matrix.is_container(source):
        return "matrix"
    if bqm.matches(source) or source.suffix in (".bqm", ".json"):
        return "bqm"
    if edge_table.matches(source):
        return "maxcut"
    rows = request.rows
    if qbsolv.matches(request):
        return "qbsolv"
    if coo.stated_vartypes(request):
        return "coo"
    if source.suffix in _SUFFIXES:
        return _SUFFIXES[source.suffix]
    if source.suffix in (".qubo", ".mtx") and rows.width(0) <= 3:
        raise rows.error(0, f"the usual header of a {source.suffix} file is missing; restore it or give --format")
    if edge_table.is_plain(source):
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


def _read_unmarked_graph(request: ReadOptions) -> MaxCut:
    if (headings := request.sheet_headings()) and not edge_table.names_edges(headings):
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
