"""`lehr complete`."""

import json
from typing import Any

import click

from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, STOPS, summarise, warn


@click.command(short_help="Fill the empty cells of a binary or categorical table.")
@click.argument("table")
@click.option("--out", required=True, metavar="FILE", help="Where to save the filled table; - for standard output.")
@click.option("--probabilities", metavar="FILE", help="Save the probability of each value in each gap, as a table.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column not to learn from or fill. May be repeated.")
@click.option("--missing", multiple=True, metavar="TEXT", help="What marks a gap, in place of NA, ? and the like.")
@click.option(
    "--header/--no-header", default=None, help="Whether a row names the columns. By default its cells decide."
)
@click.option("--instance", type=click.IntRange(1), metavar="N", help="Which sheet of a workbook, from 1.")
@click.option("--n-hidden", type=int, metavar="N", help="Hidden units. By default the table's size decides.")
@click.option("--seconds", type=float, metavar="S", help="A time limit for the model.")
@options.seed_and_threads
@options.checkpoint
@click.option("--plot", metavar="FILE", help="Draw the learning curve (.png, .svg, .pdf).")
@options.as_json
@click.pass_context
def complete(
    ctx: click.Context, /, table: str, out: str, probabilities: str | None, plot: str | None, as_json: bool, **rest: Any
) -> None:
    """Fill the gaps in TABLE with their likeliest values, by a Boltzmann machine that learns from the other cells.

    Every other cell stays as it was.
    """
    from lehr.base.files import check_outputs, write_file
    from lehr.formats.completions import Incomplete
    from lehr.formats.source import suffix_of

    if probabilities == "-":
        raise InputError("--probabilities needs a file; --json prints them")
    for path in out, probabilities:
        check_destinations(table, path, plot, as_json)
    check_outputs([path for path in (out, plot, probabilities, rest["checkpoint"]) if path not in (None, "-")], table)
    found = Incomplete(table, **{name: rest.pop(name) for name in ("ignore", "missing", "header", "instance")})
    found.check(suffix_of(out))
    filling = None
    if found.codes.min() < 0 or plot is not None:
        from lehr.boltzmann.filling import fill_cells

        with found.source.blamed():
            filling = fill_cells(found.codes, found.sizes, on_interrupt=_say_interrupted, **rest)
    chances = filling.chances if filling else found.even_chances()
    if out == "-":
        click.echo(found.written(chances, ""), nl=False)
    else:
        write_file(out, found.written(chances, suffix_of(out)))
    if probabilities is not None:
        write_file(probabilities, found.probabilities(chances, suffix_of(probabilities)))
    seconds, seed, stop = (filling.seconds, filling.seed, filling.stop) if filling else (0.0, rest["seed"], "done")
    if as_json:
        run = {"seconds": seconds, "seed": seed, "stop": stop}
        click.echo(json.dumps({"file": table} | found.fields() | run | {"cells": found.cells(chances)}))
    else:
        run = {"time": f"{seconds:.2f} s ({STOPS[stop]})", "seed": seed} if filling else {}
        summarise({"file": table} | found.lines(chances) | run, err=out == "-")
    for message in found.warnings():
        warn(message)
    if filling and plot is not None:
        from lehr.plots.networks import plot_learning

        plot_learning(filling.history, plot)
    ctx.exit(INTERRUPTED if stop == "interrupted" else 0)


def _say_interrupted() -> None:
    click.echo("Interrupted: filling the gaps from the model so far. Ctrl-C again quits and writes nothing.", err=True)
