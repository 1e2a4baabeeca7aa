"""The layout that all TSPLIB files share: `KEY : value` lines, and sections of numbers."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import FileError
from lehr.formats.rows import NumberRows
from lehr.formats.source import Source

_NUMBERS_BELOW = re.compile(r"\s*+[-+]?\d")
_KEYWORD = re.compile(
    r"\n[^\S\n]*+(?:(?P<section>[A-Z_]{1,30}_SECTION)\b[^\S\n]*+:?|(?P<end>EOF)\b"
    r"|(?P<key>[A-Z_]++(?=[^\S\n]*+[:=])|(?:NAME|TYPE|COMMENT|DIMENSION|[A-Z_]{1,30}_(?:TYPE|FORMAT))\b)"
    r"[^\S\n]*+[:=]?(?P<value>.*))",
    re.IGNORECASE,
)


class _KeywordText(NamedTuple):
    line: int
    text: str


class Keywords:
    """A file's keys and sections, by their names in upper case."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.parts: dict[str, _KeywordText] = {}
        text = "\n" + source.text()
        line, position, section = 0, 0, ""
        for match in _KEYWORD.finditer(text):
            if section:
                self._add(section, _KeywordText(line, text[position : match.start()]))
            line += text.count("\n", position, match.end())
            position, section = match.end(), match["section"]
            if match["end"]:
                break
            if match["key"]:
                self._add(match["key"], _KeywordText(line, match["value"].strip()))
                # A misspelt section, such as that of fixed edges, must not pass for an unknown key.
                if (
                    not match["value"].strip()
                    and match["key"].upper() not in ("NAME", "COMMENT")
                    and _NUMBERS_BELOW.match(text, position)
                ):
                    cause = f"numbers follow {match['key'][:40]}, which is no section; a key's value goes on its line"
                    raise source.error(cause, line)
        if section:
            self._add(section, _KeywordText(line, text[position:]))

    def _add(self, name: str, part: _KeywordText) -> None:
        earlier = self.parts.setdefault(name := name.upper(), part)
        if name.endswith(("SECTION", "TYPE", "FORMAT", "DIMENSION")) and earlier.text != part.text:
            raise self.source.error(f"{name} is already given on line {earlier.line}", part.line)

    def __contains__(self, name: str) -> bool:
        return name in self.parts

    def word(self, key: str) -> str:
        """The first word of a value, in upper case; a remark may follow it. A key that is absent gives ""."""
        found = re.search(r"[^\s(\"]+", self.parts[key].text) if key in self else None
        return found[0].upper()[:40] if found else ""

    def line(self, name: str) -> int | None:
        return self.parts[name].line if name in self else None

    def error(self, name: str, cause: str) -> FileError:
        return self.source.error(cause, self.line(name))

    def dimension(self) -> int | None:
        if "DIMENSION" not in self:
            return None
        if not re.fullmatch(r"[0-9]+", word := self.word("DIMENSION")):
            raise self.error("DIMENSION", f"DIMENSION must be a whole number, not {word!r}")
        return int(word)

    def rows(self, section: str) -> NumberRows:
        """The lines of a section, which must be there."""
        if section not in self:
            raise self.source.error(f"there is no {section}; the file may be cut short")
        line, text = self.parts[section]
        if not text.strip():
            raise self.error(section, f"{section} is empty; the file may be cut short")
        return NumberRows(Source(self.source.name, ("\n" * (line - 1) + text).encode()), titles=False)

    def stream(self, section: str) -> NDArray[np.float64]:
        """The numbers of a section, however they are spread over its lines."""
        return np.empty(0) if section in self and not self.parts[section].text.strip() else self.rows(section).stream()
