"""How the commands describe a travelling-salesman problem, and show, save and read its routes."""

import re
from collections.abc import Hashable, Sequence
from pathlib import PurePath
from typing import Any

from lehr.api.result import Result
from lehr.base.errors import InputError
from lehr.cli.adapter import ProblemAdapter
from lehr.cli.report import plural
from lehr.formats.source import Source
from lehr.formats.tables.table import TABLE_SUFFIXES
from lehr.formats.tours import routes
from lehr.formats.tours.cities import Cities
from lehr.tours.job import STARTS
from lehr.tours.problem import Tsp


class TourAdapter(ProblemAdapter):
    problem: Tsp
    cities: Cities

    def description(self) -> str:
        problem = self.problem
        metric = "great circles in km" if problem.metric == "geographic" else problem.metric
        metric = metric or ("symmetric matrix" if problem.symmetric else "asymmetric matrix")
        route = "closed tour" if problem.closed else "open path"
        for word, city in ("from", problem.first), ("to", problem.last):
            route += "" if city is None else f" {word} {problem.labels[city]}"
        if fixed := len(problem.fixed_edges):
            route += f", {plural(fixed, 'fixed edge')}"
        return f"Tsp, {plural(problem.size, 'city', 'cities')}, {metric}, {route}"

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
        """The cities' names if they can be read back from one line, and otherwise their numbers."""
        order = result.solution.tolist()
        names = [str(self.cities.labels[city]) for city in order]
        plain = all(re.fullmatch(r"[^\W\d][^;\[\]→>#]*", name) and name.isprintable() for name in names)
        if plain and len({*names}) == len(names):
            return " -> ".join(names)
        return " ".join(str(self.cities.numbers[city]) for city in order)

    def _json_fields(self, result: Result) -> dict[str, Any]:
        return {"route": [self.cities.labels[city] for city in result.solution.tolist()]}

    def _file_contents(self, result: Result, suffix: str) -> bytes:
        order = result.solution.tolist()
        if suffix in TABLE_SUFFIXES or (self.cities.table is not None and suffix != ".tour"):
            return routes.as_table(self.cities, order, suffix)
        comment = f"{'Tour' if self.problem.closed else 'Open path'} of length {result.value}"
        return routes.as_tour(self.cities, order, PurePath(self.name).name, comment)
