import importlib
import pkgutil
from pathlib import Path

import click

import benchmarks
from benchmarks import harness, plots

for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
    if module.name != "benchmarks.__main__":
        importlib.import_module(module.name)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(harness.BENCHMARKS)))
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder of public instances; the pages in docs/benchmarks/ say where they come from.",
)
@click.option("--seeds", default=3, show_default=True, type=click.IntRange(1), help="How many seeds.")
@click.option("--write/--no-write", default=True, help="Whether to put the tables and plots in docs/benchmarks/.")
def main(names, data, seeds, write):
    """Run the named benchmarks, or all of them. Linux only; run nothing else meanwhile."""
    for name in names or harness.BENCHMARKS:
        table = harness.run(name, harness.Settings(data, range(1, seeds + 1)))
        click.echo(f"\n{name}\n{table}\n")
        if write:
            harness.publish(name, table)
    if write:
        plots.main()


if __name__ == "__main__":
    main()
