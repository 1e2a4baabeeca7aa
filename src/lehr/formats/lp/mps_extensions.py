"""An MPS file's QCMATRIX, QSECTION, INDICATORS and SOS sections, taken out of its text with the lines kept."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lehr.formats.lp.extensions import NUMBER, Extensions
from lehr.formats.lp.highs import error_at
from lehr.formats.source import Source

_HEADING = re.compile(
    r"\n[ \t]*+(?:(QCMATRIX|QSECTION)[ \t]++(\S++)|(SOS|INDICATORS)|RHS|RANGES|BOUNDS|QUADOBJ|QMATRIX|ENDATA)[ \t]*+$",
    re.IGNORECASE | re.MULTILINE,
)
_LINE = re.compile(r"\S.*+")
_PRODUCT = re.compile(rf"(\S++)\s++(\S++)\s++([-+]?{NUMBER})\s*+")
_INDICATOR = re.compile(r"IF\s++(\S++)\s++(\S++)\s++([01])\s*+")
_SET_OR_MEMBER = re.compile(
    rf"([^\s:]++)[\s:]++([-+]?{NUMBER})\s*+|S([12])(?:\s++SOS(?=\s++\S))?\s*+(\S*+)\s*+\d*+\s*+"
)
_INTEGER_COLUMNS = re.compile(r"'INTORG'((?s:.*?))(?:'INTEND'|\Z)")
_SEMI = re.compile(r"(\n[ \t]*+S)C((?:[ \t]++\S++)?[ \t]++(\S++)[ \t]++\S++[ \t]*+$)", re.MULTILINE)


def without_extensions(source: Source, text: str, objective: str, extensions: Extensions) -> str:
    """Move these sections to `extensions`, but for the QSECTION of the `objective`, which HiGHS reads."""
    kept, position, headings = [], 0, list(_HEADING.finditer(text))
    for heading, after in zip(headings, [*headings[1:], None], strict=False):
        kind, end = (heading[1] or heading[3] or "").upper(), after.start() if after else len(text)
        if not kind or (kind == "QSECTION" and heading[2] == objective):
            continue
        section = _Section(source, text, heading.end(), end)
        if kind == "INDICATORS":
            extensions.indicators += section.indicators()
        elif kind == "SOS":
            extensions.sets += section.sets()
        else:
            extensions.products += section.products(heading[2], halved=kind == "QSECTION")
        kept += [text[position : heading.start()], "\n" * text.count("\n", heading.start(), end)]
        position = end
    return _with_semi_integers("".join([*kept, text[position:]]))


@dataclass
class _Section:
    source: Source
    text: str
    start: int
    end: int

    def indicators(self) -> list[tuple[str, str, int]]:
        lines = self._lines(_INDICATOR, "IF, a row, a variable, and 0 or 1; equivalences are not supported")
        return [(line[1], line[2], int(line[3])) for line in lines]

    def sets(self) -> list[tuple[str, int, list[tuple[str, float]]]]:
        sets: list[tuple[str, int, list[tuple[str, float]]]] = []
        for line in self._lines(_SET_OR_MEMBER, "S1 or S2 and a set's name, or a member and its weight"):
            member, weight, kind, name = line.groups()
            if member in ("S1", "S2") and member not in self._columns_like_types:
                kind, name = member[1], weight
            if kind:
                sets.append((name, int(kind), []))
            elif not sets:
                raise error_at(self.source, self.text, self.start, "S1 or S2 must come before a set's members")
            else:
                sets[-1][2].append((member, float(weight)))
        return sets

    def products(self, row: str, halved: bool) -> list[tuple[str, str, str, float]]:
        """QCMATRIX lists all of the Q in xᵀQx, and QSECTION one triangle of the H in xᵀHx / 2."""
        lines = self._lines(_PRODUCT, "two variables and a number")
        terms = [(row, line[1], line[2], float(line[3]) / (1 + (halved and line[1] == line[2]))) for line in lines]
        pairs = {term[1:3] for term in terms if halved and term[1] != term[2]}
        if any(pair[::-1] in pairs for pair in pairs):
            raise error_at(self.source, self.text, self.start, "QSECTION lists one triangle; for both, use QCMATRIX")
        return terms

    @functools.cached_property
    def _columns_like_types(self) -> set[str]:
        """`S1 7` begins the set called 7, unless S1 is a variable."""
        return {*re.findall(r"\n[ \t]*+(S[12])[ \t]++\S++[ \t]++\S", self.text[: self.start])}

    def _lines(self, pattern: re.Pattern[str], form: str) -> Iterator[re.Match[str]]:
        for line in _LINE.finditer(self.text, self.start, self.end):
            if not (found := pattern.fullmatch(line[0])):
                cause = f"{' '.join(line[0].split())[:60]!r} is not {form}"
                raise error_at(self.source, self.text, line.start(), cause)
            yield found


def _with_semi_integers(text: str) -> str:
    """Under the bound SC, HiGHS forgets that a variable is an integer. SI is its word for both."""
    if not _SEMI.search(text):
        return text
    integers = {*re.findall(r"\n[ \t]*+[LU]I[ \t]++(?:\S++[ \t]++)?(\S++)[ \t]++\S", text)}
    for block in _INTEGER_COLUMNS.findall(text):
        integers.update(re.findall(r"\n[ \t]*+(\S++)", block))
    return _SEMI.sub(lambda line: f"{line[1]}I{line[2]}" if line[3] in integers else line[0], text)
