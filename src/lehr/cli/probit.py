"""`lehr probit`."""

import json
import warnings
from typing import Any

import click

import lehr
from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.columns import check_table_output, column_fields, column_lines, column_options
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, output_table, printable, summarise, warn

_STATISTICS = ("mean", "sd", "low", "high", "error", "ess", "r_hat")


@click.command(short_help="Bayesian probit regression on a table.")
@options.examples
@column_options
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
    categorical: tuple[str, ...],
    keep: tuple[str, ...],
    drop_incomplete: bool,
    instance: int | None,
    new: str | None,
    level: float,
    out: str | None,
    plot: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit the probability of an outcome in TABLE to its other columns, which may be numbers or text.

    It prints each coefficient, in its column's own units, with an interval.
    """
    from lehr.api.samples import tails_of
    from lehr.formats.tables.cells import as_written
    from lehr.formats.tables.examples import read_examples, read_like, two_classes, with_predictions
    from lehr.probit.fitting import fit_probit, probabilities

    if out is not None and new is None:
        raise InputError("--out saves the predictions for --new TABLE, which may be the first table again")
    out = out or (None if as_json or new is None else "-")
    check_table_output(out)
    tails = tails_of(level)
    for file in filter(None, (table, new)):
        check_destinations(file, out, plot, as_json)
    examples = read_examples(
        table, predict, ignore, instance, drop_incomplete=drop_incomplete, categorical=categorical, keep=keep
    )
    classes = two_classes(examples, predict)
    second = new and read_like(new, examples)
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning), examples.table.source.blamed():
        design, samples = fit_probit(examples.names, examples.columns, examples.outcomes == classes[1], **settings)
    if not samples.values.size:
        raise KeyboardInterrupt
    rows, written = _coefficients(samples, level), list(map(as_written, classes))
    fields = {"file": table, "rows": len(examples.outcomes), "dropped": examples.dropped, "classes": written}
    fields |= {"columns": column_fields(examples.readings), "level": level, "coefficients": rows}
    fields |= {name: getattr(samples, name) for name in ("warnings", "seconds", "seed", "stop")}
    try:
        if second:
            with second[0].source.blamed():
                found = probabilities(samples, design.matrix(second[1], len(second[0])), tails)
            added = {"prediction": [written[k] for k in found[:, :2].argmax(axis=1)]}
            added |= dict(zip(("probability", "low", "high"), found[:, 1:].T.tolist(), strict=True))
            fields["predictions"] = added
            output_table(out, lambda suffix: with_predictions(second[0], examples, added, suffix))
    finally:
        if as_json:
            click.echo(json.dumps(fields))
        else:
            lines = {
                "file": table,
                "rows": examples.counted,
                **column_lines(examples.readings),
                "outcome": f"the probability that {predict} is {written[1]}",
            }
            lines |= {"draws": f"{samples.values.size:,} in {samples.seconds:.2f} s", "seed": str(samples.seed)}
            summarise(lines, err=out == "-")
            click.echo("\n".join(map(printable, ["", *_coefficient_lines(rows, level)])), err=out == "-")
    for message in samples.warnings:
        warn(message)
    if plot is not None:
        samples.plot(plot)
    ctx.exit(INTERRUPTED if samples.stop == "interrupted" else 0)


def _coefficients(samples: "lehr.Samples", level: float) -> list[dict[str, Any]]:
    summary = samples.summary(level)
    rows = zip(summary.names, *(getattr(summary, field).tolist() for field in _STATISTICS), strict=True)
    return [
        {field: each if each == each else None for field, each in zip(("name", *_STATISTICS), row, strict=True)}
        for row in list(rows)[1:]
    ]


def _coefficient_lines(rows: list[dict[str, Any]], level: float) -> list[str]:
    width = max(len(row["name"]) for row in rows)
    lines = [f"{'':{width}} {'mean':>11} {'sd':>10} {f'{100 * level:.10g}% interval':>25} {'ess':>7} {'r_hat':>6}"]
    for row in rows:
        mixing = "" if row["ess"] is None else f" {row['ess']:7.0f} {row['r_hat']:6.3f}"
        interval = f"{row['low']:12.4g} {row['high']:12.4g}"
        lines.append(f"{row['name']:{width}} {row['mean']:11.4g} {row['sd']:10.3g} {interval}{mixing}")
    return lines
