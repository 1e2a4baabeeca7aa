"""`lehr probit`."""

import json
import warnings
from typing import Any

import click

import lehr
from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, deliver, printable, summarise, warn


@click.command(short_help="Bayesian probit regression on a table.")
@options.examples
@click.option("--new", metavar="TABLE", help="A second table, whose rows to predict.")
@click.option("--prior-scale", type=float, default=2.5, show_default=True, metavar="SD", help="For scaled columns.")
@click.option("--level", type=float, default=0.95, show_default=True, metavar="P", help="The intervals' probability.")
@click.option("--draws", type=int, default=1000, show_default=True, metavar="N", help="Draws from each chain.")
@click.option("--chains", type=int, default=4, show_default=True, metavar="N", help="How many chains.")
@options.seed_and_threads
@options.checkpoint
@options.cluster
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
    from lehr.api.samples import tails_of
    from lehr.formats import regressions
    from lehr.formats.tables.derived import with_predictions
    from lehr.formats.tables.examples import as_written, read_examples, read_like, two_classes
    from lehr.probit.fitting import fit_probit
    from lehr.probit.posterior import probabilities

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
            deliver(out, lambda suffix: with_predictions(second[0], examples, added, suffix))
    finally:
        if as_json:
            click.echo(json.dumps(fields))
        else:
            lines = {
                "file": table,
                "rows": examples.counted,
                "outcome": f"the chance that {predict} is {as_written(classes[1])}",
            }
            summarise(
                lines | {"draws": f"{samples.values.size:,} in {samples.seconds:.2f} s", "seed": samples.seed},
                err=out == "-",
            )
            click.echo("\n".join(map(printable, ["", *regressions.coefficient_lines(rows, level)])), err=out == "-")
    for message in samples.warnings:
        warn(message)
    if plot is not None:
        samples.plot(plot)
    ctx.exit(INTERRUPTED if samples.stop == "interrupted" else 0)
