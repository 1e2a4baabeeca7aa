"""What the commands print: summaries, errors and warnings, and their exit statuses."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from lehr.cli.adapter import ProblemAdapter

BAD_INPUT = 2
INFEASIBLE = 3
INTERRUPTED = 130
_CONSTRAINTS_SHOWN = 10
STOPS = {"done": "finished", "time": "time limit", "target": "target reached", "interrupted": "interrupted"}


def print_error(message: str) -> None:
    click.echo(f"Error: {printable(message)}", err=True)


def warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


def summarise(lines: dict[str, Any], *, err: bool = False) -> None:
    click.echo("\n".join(f"{name:<9}{printable(str(text))}" for name, text in lines.items()), err=err)


def write_output(out: str, contents: bytes) -> None:
    """Print if `out` is "-", and otherwise save there."""
    from lehr.base.files import write_file

    if out == "-":
        click.echo(contents, nl=False)
    else:
        write_file(out, contents)


def output_table(out: str | None, table: Callable[[str], bytes]) -> None:
    """Write a table if there is an `out`. `table` makes it for a file name's suffix."""
    from lehr.formats.source import suffix_of

    if out:
        write_output(out, table(".csv" if out == "-" else suffix_of(out)))


def problem_lines(adapter: "ProblemAdapter") -> dict[str, str]:
    """Say how a file was read and in which sense."""
    notes = f" ({'; '.join(adapter.notes)})" if adapter.notes else ""
    return {"file": adapter.name, "format": adapter.format + notes, "problem": adapter.description()}


def constraint_lines(violated: Any = None, hardest: Any = None, penalties: Any = None) -> dict[str, str]:
    """Name the constraints that are broken, those that were broken most often, and those that are paid for."""
    entries = {
        "broken": [
            f"{name} is {abs(by):.6g} too {'high' if by > 0 else 'low'}" for name, by in (violated or {}).items()
        ],
        "hardest": [f"{name} in {share:.0%}" for name, share in (hardest or {}).items()],
        "paid": [f"{cost:.10g} for {name}" for name, cost in (penalties or {}).items()],
    }
    lines = {}
    for heading, parts in entries.items():
        if parts:
            more = len(parts) - _CONSTRAINTS_SHOWN
            lines[heading] = ", ".join(parts[:_CONSTRAINTS_SHOWN]) + f", and {more:,} more (see --json)" * (more > 0)
    return lines


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def printable(text: str) -> str:
    """Keep a name or a file's contents from steering the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
