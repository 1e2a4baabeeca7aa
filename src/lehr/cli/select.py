"""`lehr select`."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

from lehr.cli import options
from lehr.cli.columns import check_table_output, column_fields, column_lines, column_options
from lehr.cli.inputs import check_destinations
from lehr.cli.report import INTERRUPTED, STOPS, output_table, summarise

if TYPE_CHECKING:
    from lehr.selection.choosing import FeatureSelection


@click.command(short_help="Choose the columns of a table that predict another.")
@options.examples
@column_options
@click.option("--require", multiple=True, metavar="COLUMN", help="A column that is always chosen. May be repeated.")
@click.option("--groups", metavar="COLUMN", help="Rows that agree in this column stay on one side of every fold.")
@click.option("--max-features", type=int, metavar="N", help="The most columns to choose.")
@click.option("--penalty", type=float, metavar="SCORE", help="What a column costs. By default 0.002.")
@click.option(
    "--scoring",
    metavar="NAME",
    help="balanced_accuracy or accuracy for classes; r2, neg_mean_squared_error, neg_root_mean_squared_error or "
    "neg_mean_absolute_error for numbers. By default the first that fits the column.",
)
@click.option("--cv", type=int, default=5, show_default=True, metavar="N", help="How many folds.")
@click.option("--seconds", type=float, metavar="S", help="How long to search. By default the table's size decides.")
@options.seed_and_threads
@options.checkpoint
@options.cluster
@click.option("--out", metavar="FILE", help="Save the chosen columns and the predicted one, as .csv, .tsv or .xlsx.")
@click.option("--plot", metavar="FILE", help="Draw the search and the scores (.png, .svg, .pdf).")
@options.as_json
@click.pass_context
def select(
    ctx: click.Context,
    /,
    table: str,
    predict: str,
    ignore: tuple[str, ...],
    categorical: tuple[str, ...],
    keep: tuple[str, ...],
    require: tuple[str, ...],
    groups: str | None,
    drop_incomplete: bool,
    instance: int | None,
    out: str | None,
    plot: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Choose the columns of TABLE, numbers or text, that best predict another.

    The score comes from rows that the search never saw, and stands beside that of all columns.
    """
    from lehr.formats.tables.examples import narrowed, read_examples
    from lehr.selection import choosing
    from lehr.selection.dataset import Dataset

    check_table_output(out)
    check_destinations(table, out, plot, as_json)
    examples = read_examples(
        table,
        predict,
        ignore,
        instance,
        drop_incomplete=drop_incomplete,
        categorical=categorical,
        keep=keep + require,
        groups=groups,
    )
    required = [examples.table.names[examples.table.index(name)] for name in require]
    classify = choosing.classifies(settings["scoring"])
    if classify is None and examples.classify:
        classify = True
    with examples.table.source.blamed():
        data = Dataset.of(examples.names, examples.columns, examples.outcomes, classify)
    found = choosing.select(data, groups=examples.groups, required=required, **settings)
    count, others = len(examples.outcomes), [predict, *filter(None, [groups])]
    try:
        output_table(out, lambda suffix: narrowed(examples, found.features, others, suffix))
    finally:
        if as_json:
            read = {
                "file": table,
                "rows": count,
                "dropped": examples.dropped,
                "columns": column_fields(examples.readings),
            }
            click.echo(json.dumps(read | _fields(found)))
        else:
            lines = {"file": table, "rows": examples.counted} | column_lines(examples.readings) | _lines(found)
            summarise(lines | {"stop": STOPS[found.stop], "seed": found.seed}, err=out == "-")
    if plot is not None:
        found.plot(plot)
    ctx.exit(INTERRUPTED if found.stop == "interrupted" else 0)


def _fields(found: "FeatureSelection") -> dict[str, Any]:
    scores = {name: score if math.isfinite(score) else None for name, score in found.scores.items()}
    stability = dict(zip(found.features, found.stability[found.support].tolist(), strict=True))
    rest = "search_score", "nested", "model", "scoring", "evaluations", "seconds", "seed", "stop"
    return {"features": found.features, "stability": stability} | scores | {name: getattr(found, name) for name in rest}


def _lines(found: "FeatureSelection") -> dict[str, str]:
    shown = {
        "model": f"{found.model}, by {found.scoring.replace('_', ' ')}",
        "chosen": f"{found.support.sum():,} of {len(found.names):,}: {', '.join(found.features)}",
        "score": "not measured on unseen rows",
    }
    if found.unseen:
        scores = found.scores
        score, every, gain = (
            f"{scores[name]:#.4g} ± {scores[f'{name}_error']:.2g}" for name in ("score", "all_features_score", "gain")
        )
        shown["score"] = f"{score} on rows that the search never saw"
        shown["all"] = f"{every} with every feature, so the gain is {gain}"
    own = f"its own score, which flatters, is {found.search_score:#.4g}"
    return shown | {"search": f"{found.evaluations:,} subsets in {found.seconds:.2f} s; {own}"}
