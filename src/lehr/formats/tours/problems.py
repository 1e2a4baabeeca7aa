"""Files of tours as `Tsp` problems."""

from dataclasses import replace
from typing import Any

from lehr.base.errors import InputError
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.tours import distances, places, tsplib
from lehr.tours.problem import Tsp

_READERS = {"tsplib": tsplib.read, "places": places.read, "distances": distances.read}


def read_tsp(request: ReadRequest, format: str) -> ProblemFile:
    if request.maximize:
        raise InputError("this is a tour, which cannot be maximised")
    if request.columns and format != "places":
        raise InputError(f"--column is for a table of places, but this was read as {format}")
    closed = request.closed in (None, True)
    if request.last is not None and closed:
        raise InputError("--last is the end of an open path, so it needs --open (closed=False)")
    cities = _READERS[format](request)
    shared: dict[str, Any] = {"closed": closed, "fixed_edges": cities.fixed_edges, "labels": cities.labels}
    for end, name in ("first", request.first), ("last", request.last):
        shared[end] = None if name is None else cities.find(f"--{end}", name)
    if cities.matrix is None:
        problem = Tsp(cities.points, metric=cities.metric, **shared)
    else:
        problem = Tsp.from_matrix(cities.matrix, points=cities.points, **shared)
    # The problem has its own copy of the matrix.
    return ProblemFile(problem, request.source.name, format, request.notes, replace(cities, matrix=None))
