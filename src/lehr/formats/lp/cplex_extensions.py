"""An LP file's products in constraints, indicators and SOS section, taken out of its text with the lines kept."""

import re
from dataclasses import dataclass

from lehr.formats.lp.extensions import NUMBER, Extensions
from lehr.formats.lp.highs import error_at
from lehr.formats.source import Source

_NAME = r"[^\s\d.:+\-*^<>=\[\]][^\s:+\-*^<>=\[\]]*+"
# Those that are halved are the objective's, which HiGHS reads.
_BRACKET = re.compile(r"\[([^\[\]]*+)\](?!\s*+/)")
_PRODUCT = re.compile(rf"\s*+(?:([-+])|(?<![^\[\s]))\s*+({NUMBER})?+\s*+({_NAME})\s*+(?:\*\s*+({_NAME})|\^\s*+2\b)")
_INDICATOR = re.compile(rf"(?<![^\s:])({_NAME})\s*+=\s*+({NUMBER})\s*+(<->|->|<-)(?=\s*+([-+]?))")
_SOS = re.compile(r"\n[ \t]*+sos[ \t]*+(?=\n)", re.IGNORECASE)
_SET_OR_MEMBER = re.compile(rf"\s*+(?:(?:([^\s:]++)\s*+:\s*+)?[sS]([12])\s*+::|({_NAME})\s*+:\s*+([-+]?{NUMBER}))")
_AFTER_SETS = re.compile(r"\s*+(?:\Z|(?:end|bounds?|bin|binary|binaries|gen|generals?|semi\S*|sos)(?!\S))", re.I)
_NEXT_WORDS = re.compile(r"\s*+(.{0,40})")


def without_extensions(source: Source, text: str, extensions: Extensions) -> str:
    """Move these parts of a text that has no comments or subscripts to `extensions`."""
    text = _LpText(source, text, extensions).without_sets()
    if "->" in text or "<-" in text:
        text = _INDICATOR.sub(_LpText(source, text, extensions).indicator, text)
    return _BRACKET.sub(_LpText(source, text, extensions).bracket, text)


@dataclass
class _LpText:
    source: Source
    text: str
    extensions: Extensions

    def bracket(self, found: re.Match[str]) -> str:
        key, (position, end) = self.extensions.placeholder(), found.span(1)
        while (term := _PRODUCT.match(self.text, position, end)) and (term[1] or position == found.start(1)):
            value = float((term[1] or "") + (term[2] or "1"))
            self.extensions.products.append((key, term[3], term[4] or term[3], value))
            position = term.end()
        if self.text[position:end].strip():
            raise self._unexpected(position, "between [ and ] stand only terms such as + 3 x * y and - x ^ 2")
        return f" {key} " + "\n" * found[0].count("\n")

    def indicator(self, found: re.Match[str]) -> str:
        name, value, arrow, sign = found.groups()
        if arrow != "->":
            raise self._unexpected(found.start(), f"{arrow} is not supported; write each direction with ->")
        if float(value) not in (0, 1):
            raise self._unexpected(found.start(), "an indicator's value must be 0 or 1")
        key = self.extensions.placeholder()
        self.extensions.indicators.append((key, name, int(float(value))))
        return f" {key} {'' if sign else '+'} " + "\n" * found[0].count("\n")

    def without_sets(self) -> str:
        kept, position, sets = [], 0, self.extensions.sets
        for heading in _SOS.finditer(self.text):
            kept.append(self.text[position : heading.start()])
            position = heading.end()
            while (part := _SET_OR_MEMBER.match(self.text, position)) and (part[2] or sets):
                if part[2]:
                    sets.append((part[1] or "", int(part[2]), []))
                else:
                    sets[-1][2].append((part[3], float(part[4])))
                position = part.end()
            if not _AFTER_SETS.match(self.text, position):
                raise self._unexpected(position, "a set is written as name: S1:: x:1 y:2")
            kept.append("\n" * self.text.count("\n", heading.start(), position))
        return "".join([*kept, self.text[position:]])

    def _unexpected(self, position: int, cause: str) -> Exception:
        words = _NEXT_WORDS.match(self.text, position)
        assert words
        return error_at(self.source, self.text, words.start(1), f"at {words[1].strip()!r}: {cause}")
