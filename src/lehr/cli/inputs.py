"""What a command that runs a method does first: check where its output will go, then read what it was given."""

from typing import TYPE_CHECKING, Any

from lehr.run.errors import InputError

if TYPE_CHECKING:
    from lehr.formats import Reading


def check_destinations(file: str, out: str | None, plot: str | None, as_json: bool) -> None:
    from lehr.formats.output import check_outputs

    if as_json and out == "-":
        raise InputError("--json and --out - both write to standard output; give one of them")
    if plot is not None:
        from lehr.plots.figures import picture_format

        picture_format(plot)
    check_outputs([path for path in (None if out == "-" else out, plot) if path is not None], file)


def read_inputs(file: str, settings: dict[str, Any]) -> tuple["Reading", dict[str, Any]]:
    """The problem, and the settings that are left for the library, with `start` and `clamp` in its terms."""
    from lehr.formats import load
    from lehr.formats.solutions import read_clamp, read_solution
    from lehr.formats.source import Source

    rest = dict(settings)
    if file == rest["start"] == "-":
        raise InputError("only one of FILE and --start can be standard input")
    reading = load(file, **{name: rest.pop(name) for name in ("format", "instance", "maximize")})
    if rest["start"] is not None:
        rest["start"] = read_solution(Source.open(rest["start"]), reading.problem, reading.notes)
    rest["clamp"] = read_clamp(rest["clamp"], reading.problem) or None
    return reading, rest
