"""A graph in any format, read as a problem of colouring it, or of finding an independent set or a clique."""

import math
from dataclasses import replace

from lehr.base.errors import InputError
from lehr.constrained.graphs.problem import COLOURING, GraphProblem, checked_aim
from lehr.formats.binary import not_a_graph, read_binary
from lehr.formats.detection import EDGE_ROLES
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.tables.cells import float_or_nan


def read_graph_problem(request: ReadRequest, format: str | None) -> ProblemFile:
    request.find, colours = checked_aim(COLOURING if request.find is None else request.find, request.colours)
    if (request.maximize, request.closed, request.first, request.last) != (None,) * 4:
        raise InputError("--maximize, --minimize, --open, --first and --last do not go with --find or --colours")
    if request.columns.keys() - EDGE_ROLES:
        raise not_a_graph(request, "places")
    file = read_binary(request, format)
    graph, weights = file.problem, None
    if given := request.vertex_weights:
        weights = [float_or_nan(given.get(label, 1)) for label in graph.labels]
        for label, weight in zip(graph.labels, weights, strict=True):
            if not math.isfinite(weight):
                raise request.source.error(f"the weight of vertex {label} is {str(given[label])[:40]!r}, not a number")
        if len(given) < graph.size:
            request.notes.append(f"vertices with no weight, which weigh 1: {graph.size - len(given):,}")
    problem = GraphProblem(graph.quadratic, request.find, colours=colours, weights=weights, labels=graph.labels)
    return replace(file, problem=problem)
