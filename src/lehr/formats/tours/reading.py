"""Files of tours as `Tsp` problems, and what commands do with them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from lehr.api.result import Result
from lehr.base.errors import InputError
from lehr.formats.reading import Reading
from lehr.formats.request import ReadOptions
from lehr.formats.source import Source
from lehr.formats.tables.table import TABLE_SUFFIXES
from lehr.formats.tours import distances, places, routes, tsplib
from lehr.formats.tours.cities import Cities
from lehr.tours.job import STARTS
from lehr.tours.problem import Tsp

_READERS = {"tsplib": tsplib.read, "places": places.read, "distances": distances.read}


@dataclass(frozen=True)
class TourReading(Reading):
    problem: Tsp
    cities: Cities

    def description(self) -> str:
        problem = self.problem
        metric = "great circles in km" if problem.metric == "geographic" else problem.metric
        route = "closed tour" if problem.closed else "open path"
        for word, city in ("from", problem.first), ("to", problem.last):
            route += "" if city is None else f" {word} {problem.labels[city]}"
        fixed = len(problem.fixed_edges)
        return (
            f"Tsp, {problem.size:,} cit{'y' if problem.size == 1 else 'ies'}, "
            f"{metric or 'a' * (not problem.symmetric) + 'symmetric matrix'}, {route}"
            + f", {fixed:,} fixed edge{'s' * (fixed > 1)}"
            * (fixed > 0)
        )

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"closed": self.problem.closed}

    def read_solution(self, source: Source) -> Any:
        problem = self.problem
        with source.blamed():
            order = routes.read_route(source, self.cities, self.notes, first=problem.first, last=problem.last)
            return problem.as_state("the route", order)

    def read_start(self, argument: str) -> Any:
        return argument if argument in STARTS else super().read_start(argument)

    def read_clamp(self, assignments: Sequence[str]) -> dict[Hashable, Any]:
        raise InputError("--clamp is for binary problems; a tour takes --first and --last")

    def check_sampling(self) -> None:
        raise InputError(f"{self.name} is a tour, and sample takes Ising, QUBO and Max-Cut problems; use lehr solve")

    def solution_line(self, result: Result) -> str:
        return routes.as_line(self.cities, result.solution.tolist())

    def _more_json(self, result: Result) -> dict[str, Any]:
        return {"route": [self.cities.labels[city] for city in result.solution.tolist()]}

    def _saved(self, result: Result, suffix: str) -> bytes:
        order = result.solution.tolist()
        if suffix in TABLE_SUFFIXES or (self.cities.table is not None and suffix != ".tour"):
            return routes.as_table(self.cities, order, suffix)
        comment = f"{'Tour' if self.problem.closed else 'Open path'} of length {result.value}"
        return routes.as_tour(self.cities, order, PurePath(self.name).name, comment)


def load(request: ReadOptions, format: str) -> TourReading:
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
    return TourReading(problem, request.source.name, format, request.notes, replace(cities, matrix=None))
