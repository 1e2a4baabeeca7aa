"""Telling DIMACS clauses from other files, without loading their reader."""

import re

from lehr.formats.source import Source

# After any comments, a header, or a hard clause of the form that has none.
_OPENING = re.compile(r"(?:\s*+[c#].*+)*+\s*+(?:p[ \t]++(w?cnf)\b|h(?:[ \t]++-?[0-9]++)++(?<=[ \t]0)[ \t]*+\n)", re.I)


def detect_cnf(source: Source) -> str | None:
    """Name the format, or return None if this is not a file of clauses."""
    if opening := _OPENING.match(source.head):
        return (opening[1] or "wcnf").lower()
    return source.suffix[1:] if source.suffix in (".cnf", ".wcnf") else None
