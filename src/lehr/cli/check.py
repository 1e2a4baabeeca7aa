"""`lehr check`."""

import json
from typing import Any

import click

from lehr.cli import options
from lehr.cli.inputs import read_problem
from lehr.cli.report import reading_lines, summarise
from lehr.run.errors import InputError


@click.command(short_help="Score a saved solution.")
@options.problem_file
@options.tour
@click.argument("solution")
@options.as_json
def check(file: str, solution: str, as_json: bool, **settings: Any) -> None:
    """Score SOLUTION on the problem in FILE.

    SOLUTION is what solve wrote with --out or --json, a string such as 0110, a list of values, or lines of a label
    and a value. For a tour it may be a .tour file, a table of the cities in order, or a list of their names or numbers.
    Either file may be gzipped, or - for standard input.
    """
    from lehr.formats.source import Source

    if file == solution == "-":
        raise InputError("only one of FILE and SOLUTION can be standard input")
    reading, _ = read_problem(file, settings)
    value = reading.problem.evaluate(reading.read_solution(Source.open(solution)))
    if as_json:
        click.echo(json.dumps(reading.fields() | {"value": value, "feasible": True}))
    else:
        summarise(reading_lines(reading) | {"value": value})
