"""The parts of an MPS file that HiGHS passes over or misreads in silence: above all, the objective's sense."""

import re
from typing import Any

import numpy as np

from lehr.formats.lp.extensions import Extensions
from lehr.formats.lp.highs import error_at, escaped, parse
from lehr.formats.lp.mps_extensions import without_extensions
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source

_FLAGS = re.IGNORECASE | re.MULTILINE
# Patterns that go through the whole file begin with a plain character, which is many times faster to search for.
_COMMENT = re.compile(r"\*(?<![^\n]\*).*+")
_SENSE_COMMENT = re.compile(r"\*(?<![^\n]\*)[ \t]*+(?i:SENSE[ \t]*+:[ \t]*+MAX)")
_SENSES = dict.fromkeys(("MAX", "MAXIMIZE", "MAXIMISE", "MAXIMUM"), True)
_SENSES |= dict.fromkeys(("MIN", "MINIMIZE", "MINIMISE", "MINIMUM"), False)
# Both write twelve decimals, but PuLP 3 has 1e+00 and 1e-01 where PuLP 4 has 1e0 and 1e-1.
_PULP_3 = re.compile(r"\.\d{12}e(?:\+\d|-0)\d")
_PULP_4 = re.compile(r"\.\d{12}e(?:\d++|-\d)\b")
_NAME = re.compile(r"^[ \t]*+NAME\b.*+", _FLAGS)
# These only tell a MIP solver when to look at a row.
_MORE_ROWS = re.compile(r"\n[ \t]*+(?i:LAZYCONS(?:[ \t]++\d)?|USERCUTS)[ \t]*+(?=\n)")
_NO_ROW = re.compile(r"^[ \t]*+(?![NLGE][ \t]++\S++[ \t]*+$)\S.*+", re.MULTILINE)
_FREE_ROW = re.compile(r"^[ \t]*+N[ \t]++(\S++)", re.MULTILINE)
# Among the columns, a line has three words or five. Any other ends them, and must be a heading.
_NO_COLUMN = re.compile(r"\n[ \t]*+(\S++)(?:[ \t]++(\S++)(?:[ \t]++\S++[ \t]++\S++)?)?[ \t]*+(?=\n|\Z)")
# HiGHS takes a line that begins with one of these for a heading, and skips the rest of the section.
_KEYWORD_AS_NAME = re.compile(r"(?<=[ \t])(?:OBJSENSE|QSECTION|QCMATRIX|CSECTION)(?!\S)|(?<!\S)NAME(?!\S)", _FLAGS)


def parse_mps(request: ReadRequest, text: str, extensions: Extensions) -> tuple[Any, bool]:
    """Return the `HighsModel` and whether the file maximises, and add to `extensions` what that cannot hold."""
    source, commented = request.source, bool(_SENSE_COMMENT.search(text))
    text, sense = _without_setting(source, _MORE_ROWS.sub("\n", _COMMENT.sub("", text)), "OBJSENSE")
    text, objective = _without_setting(source, text, "OBJNAME")
    if sense is not None and sense.upper() not in _SENSES:
        raise source.error(f"OBJSENSE must be MAX or MIN, not {sense[:40]!r}")
    rows, columns = _heading(source, text, "ROWS"), _heading(source, text, "COLUMNS")
    declared = _objective_first(request, text[rows.start() : columns.start()], objective)
    _check_sections(source, text, rows, columns, _heading(source, text, "ENDATA"))
    body = "\n" * text.count("\n", 0, rows.start()) + declared + text[columns.start() :]
    if any(map(body.upper().__contains__, ("NAME", "OBJSENSE", "SECTION", "QCMATRIX"))):
        body = _KEYWORD_AS_NAME.sub(escaped, body)
    free = _FREE_ROW.search(body)
    model = parse(source, "NAME\n" + without_extensions(source, body, free[1] if free else "", extensions), "mps")
    if sense is None:
        if commented and _is_negated(request, text, model.lp_):
            model.lp_.col_cost_, model.lp_.offset_ = 0 - np.array(model.lp_.col_cost_), 0 - model.lp_.offset_
            request.notes.append("PuLP 4 wrote the objective negated, which is undone")
        return model, commented
    if commented and not _SENSES[sense.upper()]:
        request.notes.append(f"OBJSENSE {sense} overrules the comment *SENSE:Maximize")
    return model, _SENSES[sense.upper()]


def _without_setting(source: Source, text: str, section: str) -> tuple[str, str | None]:
    """Take out a section of one word, which may share its heading's line."""
    pattern = re.compile(rf"^[ \t]*+{section}\s++(\S++)[ \t]*+$", _FLAGS)
    words = pattern.findall(text) if section in text.upper() else []
    if len({*words}) > 1:
        raise source.error(f"{section} is given more than once, as {' and '.join(word[:40] for word in words[:2])}")
    if not words:
        return text, None
    return pattern.sub(lambda found: "\n" * found[0].count("\n"), text), words[0]


def _heading(source: Source, text: str, name: str) -> re.Match[str]:
    if found := re.search(rf"^[ \t]*+{name}[ \t]*+$", text, _FLAGS):
        return found
    raise source.error(f"this is not a whole, valid MPS file: there is no {name}")


def _check_sections(source: Source, text: str, rows: re.Match[str], columns: re.Match[str], end: re.Match[str]) -> None:
    above = _NAME.sub(lambda line: " " * len(line[0]), text[: rows.start()])
    words = re.compile(r"[^\s\x1a].*+")
    last = _NO_COLUMN.search(text, columns.end())
    short = last and last[2] and last[1].upper() not in ("QCMATRIX", "QSECTION") and words.match(text, last.start(1))
    for found, cause in (
        (words.search(above), "is not supported above ROWS, where only NAME, OBJSENSE and OBJNAME may stand"),
        (_NO_ROW.search(text, rows.end(), columns.start()), "is not a row: N, L, G or E, and a name without spaces"),
        (short, "lacks a coefficient, or is an unknown section"),
        (words.search(text, end.end()), "follows ENDATA, which must end the file"),
    ):
        if found:
            raise error_at(source, text, found.start(), f"{' '.join(found[0].split())[:60]!r} {cause}")


def _objective_first(request: ReadRequest, rows: str, objective: str | None) -> str:
    """HiGHS optimises the first free row, whatever OBJNAME says."""
    free = _FREE_ROW.findall(rows)
    if objective is not None and objective not in free:
        raise request.source.error(f"OBJNAME is {objective[:40]!r}, which is no N row")
    if len(free) > 1:
        request.notes.append(f"of {len(free):,} N rows, {(objective or free[0])[:40]!r} is the objective")
    names = iter(sorted(free, key=lambda name: name != objective))
    return _FREE_ROW.sub(lambda _: f" N {next(names)}", rows)


def _is_negated(request: ReadRequest, text: str, lp: Any) -> bool:
    """Under *SENSE:Maximize, PuLP 3 writes the objective and PuLP 4 its negative. Only the numbers tell which."""
    older, newer = bool(_PULP_3.search(text)), bool(_PULP_4.search(text))
    if older != newer:
        return newer
    if request.maximize is None and (newer or min(lp.col_cost_, default=0) < 0):
        raise request.source.error(
            "under *SENSE:Maximize the objective may be as stated, as from PuLP 3, or negated, as from PuLP 4; "
            "give --maximize (maximize=True) for the first, or --minimize (maximize=False) for the second"
        )
    return False
