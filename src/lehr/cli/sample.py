"""`lehr sample`."""

import sys
import warnings
from typing import TYPE_CHECKING, Any

import click

import lehr
from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.inputs import check_destinations, read_problem, read_states
from lehr.cli.report import BAD_INPUT, INTERRUPTED, print_error, problem_lines, summarise, warn

if TYPE_CHECKING:
    from lehr.cli.adapter import ProblemAdapter


@click.command(short_help="Draw Boltzmann samples of a problem file.")
@click.option(
    "--temperature", type=float, default=1.0, show_default=True, metavar="T", help="In the objective's units."
)
@click.option("--draws", type=int, default=1000, show_default=True, metavar="N", help="States to keep from each chain.")
@click.option("--chains", type=int, default=4, show_default=True, metavar="N", help="How many independent chains.")
@click.option("--warmup", type=int, metavar="N", help="Sweeps before the first draw. By default, as many as needed.")
@click.option("--thin", type=int, metavar="N", help="Sweeps between draws. By default, enough to decorrelate them.")
@options.run
@options.problem_file
@click.option("--out", metavar="FILE", help="Save the draws as CSV, or as .tsv, .xlsx, .json or .npz.")
@click.option("--plot", metavar="FILE", help="Draw each chain's values and their histogram (.png, .svg, .pdf).")
@options.as_json
@click.pass_context
def sample(
    ctx: click.Context,
    /,
    file: str,
    out: str | None,
    plot: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Draw states of the problem in FILE with probability exp(-energy / T) / Z, and give log Z.

    The energy is the objective, or minus the objective if that is maximised. FILE may be compressed, or - for
    standard input. Ctrl-C stops the chains and keeps the draws so far.
    """
    from lehr.formats import draws

    check_destinations(file, out, plot, as_json)
    adapter, settings = read_problem(file, settings)
    adapter.check_sampling()
    draws.check_fits(out, settings["chains"] * settings["draws"], adapter.problem.size)
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning):
        samples = lehr.sample(adapter.problem, **read_states(adapter, settings))

    status = INTERRUPTED if samples.stop == "interrupted" else 0
    try:
        # An interrupted warm-up has nothing that could be worth an earlier file.
        if out not in (None, "-") and samples.values.size:
            _save(adapter, samples, str(out))
    except InputError as error:
        print_error(f"{error}; the draws are on standard output")
        status, out = status or BAD_INPUT, "-"
    if as_json or out == "-":
        draws.write(sys.stdout.buffer, samples, ".json" if as_json else ".csv", **adapter.fields())
        sys.stdout.buffer.flush()
    if not as_json:
        kept = {None: "not saved; use --out FILE or --json", "-": "on standard output"}.get(out, f"saved in {out}")
        lines = problem_lines(adapter) | _sample_lines(samples) | {"draws": kept if samples.values.size else "none"}
        summarise(lines, err=out == "-")
    for message in samples.warnings:
        warn(message)
    if plot is not None and samples.values.size:
        samples.plot(plot)
    ctx.exit(status)


def _save(adapter: "ProblemAdapter", samples: "lehr.Samples", out: str) -> None:
    from lehr.base.files import writing
    from lehr.formats import draws
    from lehr.formats.source import suffix_of

    try:
        with writing(out) as file:
            draws.write(file, samples, suffix_of(out), **adapter.fields())
    except MemoryError:
        raise InputError(f"cannot write {out}: out of memory") from None


def _sample_lines(samples: "lehr.Samples") -> dict[str, Any]:
    from lehr.numerics.diagnostics import diagnose

    chains, draws = samples.values.shape
    thinned = f" thinned by {samples.thin:,}" if samples.thin > 1 else ""
    made = f"{chains:,} × {draws:,} draws{thinned} in {samples.seconds:.2f} s"
    lines: dict[str, Any] = {
        "sampler": f"{samples.method} at temperature {samples.temperature:g}, {made}",
        "stop": "finished" if samples.stop == "done" else samples.stop,
        "seed": samples.seed,
    }
    mean, sd, error, ess, r_hat = (column[0] for column in diagnose(samples.values[:, :, None]))
    if ess > 0:
        lines["value"] = f"mean {mean:.8g} ± {error:.2g}, sd {sd:.4g}, {ess:,.0f} effective draws, R-hat {r_hat:.3f}"
    elif draws:
        lines["value"] = f"mean {mean:.8g}"
    if samples.log_evidence is not None:
        margin = f"± {samples.log_evidence_error:.2g}" if samples.log_evidence_error else "(exact)"
        lines["log Z"] = f"{samples.log_evidence:.10g} {margin}"
    return lines
