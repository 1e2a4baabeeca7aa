"""`lehr complete`."""

import json
from typing import TYPE_CHECKING, Any

import click

from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.columns import categorical_option, check_table_output, column_fields, column_lines
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, STOPS, summarise, warn, write_output

if TYPE_CHECKING:
    from lehr.formats.completions import IncompleteTable, Probabilities

_KEPT_SHOWN = 20


@click.command(short_help="Fill the empty cells of a binary or categorical table.")
@click.argument("table")
@click.option("--out", required=True, metavar="FILE", help="Where to save the filled table; - for standard output.")
@click.option("--probabilities", metavar="FILE", help="Save the probability of each value in each gap, as a table.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column not to learn from or fill. May be repeated.")
@categorical_option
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
    from lehr.base.files import check_outputs
    from lehr.formats.completions import IncompleteTable
    from lehr.formats.source import suffix_of

    if probabilities == "-":
        raise InputError("--probabilities needs a file; --json prints them")
    for path in out, probabilities:
        check_table_output(path)
        check_destinations(table, path, plot, as_json)
    check_outputs([path for path in (out, plot, probabilities, rest["checkpoint"]) if path not in (None, "-")], table)
    reading = "ignore", "categorical", "missing", "header", "instance"
    found = IncompleteTable(table, **{name: rest.pop(name) for name in reading})
    found.check(suffix_of(out))
    imputation = None
    if found.codes.min() < 0 or plot is not None:
        from lehr.boltzmann.imputation import impute

        with found.source.blamed():
            imputation = impute(found.codes, found.sizes, on_interrupt=_say_interrupted, **rest)
    probs = imputation.probs if imputation else found.uniform_probabilities()
    write_output(out, found.written(probs, suffix_of(out)))
    if probabilities is not None:
        write_output(probabilities, found.probabilities(probs, suffix_of(probabilities)))
    seconds, seed, stop = (
        (imputation.seconds, imputation.seed, imputation.stop) if imputation else (0.0, rest["seed"], "done")
    )
    if as_json:
        run = {"seconds": seconds, "seed": seed, "stop": stop}
        click.echo(json.dumps({"file": table} | _fields(found) | run | {"cells": found.cells(probs)}))
    else:
        run = {"time": f"{seconds:.2f} s ({STOPS[stop]})", "seed": seed} if imputation else {}
        summarise({"file": table} | _summary(found, probs) | run, err=out == "-")
    for message in _warnings(found):
        warn(message)
    if imputation and plot is not None:
        from lehr.plots.networks import plot_learning

        plot_learning(imputation.history, plot)
    ctx.exit(INTERRUPTED if stop == "interrupted" else 0)


def _fields(found: "IncompleteTable") -> dict[str, Any]:
    """How the table was read, for programs."""
    empty = {k: column.n_missing for k, column in found.columns.items()}
    fillable = {k: column for k, column in found.columns.items() if column.values}
    obstacles = found.obstacles().items()
    return {
        "rows": len(found.lines),
        "header": found.table.line(-1) if found.table.headed else None,
        "columns": column_fields(found.readings()),
        "modelled": [found.names[k] for k in found.modelled],
        "kept": [{"column": found.names[k], "reason": reason, "empty": empty.get(k)} for k, reason in obstacles],
        "missing": sorted({gap for column in fillable.values() for gap in column.gaps}),
        "filled": sum(empty[k] for k in fillable),
        "warnings": _warnings(found),
    }


def _summary(found: "IncompleteTable", probs: "Probabilities") -> dict[str, str]:
    """How the table was read and filled, for people."""
    fields = _fields(found)
    header = f"under the header on line {fields['header']}" if found.table.headed else "with no header"
    lines = {"rows": f"{fields['rows']:,}, {header}"}
    lines["columns"] = f"{len(found.modelled):,} of {found.table.width:,} modelled"
    lines |= column_lines([each for each in found.readings() if each.used])
    if obstacles := found.obstacles():
        lines["kept"] = found.listed(obstacles, _KEPT_SHOWN)
    if not fields["filled"]:
        return lines | {"filled": "nothing: there are no gaps"}
    spellings = ", ".join(repr(gap) if gap else "empty" for gap in fields["missing"])
    mean = sum(gaps.probs.max(axis=1).sum() for gaps in found.gaps(probs)) / fields["filled"]
    return lines | {"filled": f"{fields['filled']:,} cells ({spellings}), with a mean probability of {mean:.2f}"}


def _warnings(found: "IncompleteTable") -> list[str]:
    warnings = []
    if unfilled := found.unfilled():
        count = sum(found.columns[k].n_missing for k in unfilled)
        warnings.append(f"{count:,} empty cells were not filled, in {found.listed(unfilled)}")
    if found.spacers:
        warnings.append(f"{found.spacers:,} empty rows were taken for spacing, and not filled")
    if doubts := {k: repr(value) for k in found.modelled for value in _doubtful(found.columns[k].values)}:
        warnings.append(f"these were taken for categories, not gaps (see --missing): {found.listed(doubts)}")
    return warnings


def _doubtful(values: list[str]) -> list[str]:
    """Categories that may have been meant as gaps: words such as "none", or the one word among numbers."""
    from lehr.formats.tables.cells import is_missing, is_number

    words = [value for value in values if not is_number(value)]
    return words if len(words) == 1 < len(values) - 1 else list(filter(is_missing, words))


def _say_interrupted() -> None:
    choices = "Ctrl-C during filling makes it quick and rough; Ctrl-C again quits."
    click.echo(f"Interrupted: filling the gaps from the model so far. {choices}", err=True)
