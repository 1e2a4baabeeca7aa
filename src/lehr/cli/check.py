"""`lehr check`."""

import json

import click

from lehr.cli import options
from lehr.cli.report import reading_fields, reading_lines, summarise
from lehr.run.errors import InputError


@click.command(short_help="Score a saved solution.")
@options.problem_file
@click.argument("solution")
@options.as_json
def check(
    file: str, solution: str, format: str | None, instance: int | None, maximize: bool | None, as_json: bool
) -> None:
    """Score SOLUTION on the problem in FILE.

    SOLUTION is what solve wrote with --out or --json, a string such as 0110, a list of values, or lines of a label
    and a value. Either file may be gzipped, or - for standard input.
    """
    from lehr.formats import load
    from lehr.formats.solutions import read_solution
    from lehr.formats.source import Source

    if file == solution == "-":
        raise InputError("only one of FILE and SOLUTION can be standard input")
    reading = load(file, format=format, instance=instance, maximize=maximize)
    value = reading.problem.evaluate(read_solution(Source.open(solution), reading.problem, reading.notes))
    if as_json:
        click.echo(json.dumps(reading_fields(reading) | {"value": value, "feasible": True}))
    else:
        summarise(reading_lines(reading) | {"value": value})
