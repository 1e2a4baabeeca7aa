"""`lehr probit`."""

import json
import warnings
from typing import Any

import click

import lehr
from lehr.cli import options
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, printable, summarise
from lehr.run.errors import InputError


@click.command(short_help="Bayesian probit regression on a table.")
@click.argument("table")
@click.option("--predict", required=True, metavar="COLUMN", help="The column with the two outcomes.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column not to learn from. May be repeated.")
@click.option("--drop-incomplete", is_flag=True, help="Leave out rows with empty cells, which are otherwise an error.")
@click.option("--instance", type=int, metavar="N", help="Which sheet of a workbook, from 1.")
@click.option("--new", metavar="TABLE", help="A second table, whose rows to predict.")
@click.option("--prior-scale", type=float, default=2.5, show_default=True, metavar="SD", help="For scaled columns.")
@click.option("--level", type=float, default=0.95, show_default=True, metavar="P", help="The intervals' probability.")
@click.option("--draws", type=int, default=1000, show_default=True, metavar="N", help="Draws from each chain.")
@click.option("--chains", type=int, default=4, show_default=True, metavar="N", help="How many chains.")
@options.seed_and_threads
@click.option("--out", metavar="FILE", help="Save the second table with its predictions, as .csv, .tsv or .xlsx.")
@click.option("--plot", metavar="FILE", help="Draw the chains (.png, .svg, .pdf).")
@options.as_json
@click.pass_context
def probit(
    ctx: click.Context,
    /,
    table: str,
    predict: str,
    ignore: tuple[str, ...],
    drop_incomplete: bool,
    instance: int | None,
    new: str | None,
    level: float,
    out: str | None,
    plot: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit the chance of an outcome in TABLE to its other columns, which may be numbers or text.

    It prints each coefficient, in its column's own units, with an interval.
    """
    from lehr.formats import regressions
    from lehr.formats.output import write_file
    from lehr.formats.source import suffix_of
    from lehr.formats.tables.examples import as_written, read_examples, read_like, two_classes
    from lehr.mcmc.probit.posterior import probabilities
    from lehr.probit import fit_probit
    from lehr.run.samples import tails_of

    if out is not None and new is None:
        raise InputError("--out saves the predictions for --new TABLE, which may be the first table again")
    out, tails = out or (None if as_json or new is None else "-"), tails_of(level)
    for file in filter(None, (table, new)):
        check_destinations(file, out, plot, as_json)
    examples = read_examples(table, predict, ignore, instance, drop_incomplete=drop_incomplete)
    classes, second = two_classes(examples, predict), new and read_like(new, examples)
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning), examples.table.source.blamed():
        design, samples = fit_probit(examples.names, examples.columns, examples.outcomes == classes[1], **settings)
    if not samples.values.size:
        raise KeyboardInterrupt
    rows, count = regressions.coefficients(samples, level), len(examples.outcomes)
    fields = {
        "file": table,
        "rows": count,
        "dropped": examples.dropped,
        "classes": list(map(as_written, classes)),
        "level": level,
    }
    fields |= {"coefficients": rows} | {
        name: getattr(samples, name) for name in ("warnings", "seconds", "seed", "stop")
    }
    try:
        if second:
            with second[0].source.blamed():
                added = regressions.predictions(
                    probabilities(samples, design.matrix(second[1], len(second[0])), tails), classes
                )
            fields["predictions"] = added
            read = {
                second[0].index(name): each
                for name, each in zip(examples.names, second[1], strict=True)
                if each.dtype == float
            }
            if out == "-":
                click.echo(regressions.with_predictions(second[0], read, added, ".csv"), nl=False)
            elif out:
                write_file(out, regressions.with_predictions(second[0], read, added, suffix_of(out)))
    finally:
        if as_json:
            click.echo(json.dumps(fields))
        else:
            dropped = f" ({examples.dropped:,} incomplete ones left out)" * bool(examples.dropped)
            lines = {
                "file": table,
                "rows": f"{count:,}{dropped}",
                "outcome": f"the chance that {predict} is {as_written(classes[1])}",
            }
            summarise(
                lines | {"draws": f"{samples.values.size:,} in {samples.seconds:.2f} s", "seed": samples.seed},
                err=out == "-",
            )
            click.echo("\n".join(map(printable, ["", *regressions.coefficient_lines(rows, level)])), err=out == "-")
    for message in samples.warnings:
        click.echo(f"Warning: {printable(message)}", err=True)
    if plot is not None:
        samples.plot(plot)
    ctx.exit(INTERRUPTED if samples.stop == "interrupted" else 0)
