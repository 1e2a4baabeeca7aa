"""What surrounds a ciphertext on its page: titles and credits in clear, indentation, and line numbers."""

import math
import os
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from lehr.ciphers.language import Language
from lehr.ciphers.ngrams import UNITS, costs_along

_MAX_CLEAR_LINES, _LONGEST_READ, _SHORTEST_BODY = 4, 300, 20
# A line is in clear if it costs less than this share of what random letters do, and this many nats less as well.
_CLEAR_SHARE, _CLEAR_NATS = 0.75, 8.0
_LINE_NUMBER = re.compile(r"[ \t]*[(\[]?(\d{1,9})([.:)\]]?)[ \t]+(?=\S)")
# The first numbers of a few lines of a numeric cipher can rise evenly by accident.
_MIN_NUMBERED, _MIN_NUMBERED_AMONG_NUMBERS = 3, 5


@dataclass(frozen=True)
class CipherPage:
    """A text as its `body`, the lines in clear before and after that, and what was taken off each of its lines."""

    head: str
    body: str
    foot: str
    margins: list[str]

    def around(self, plaintext: str, *, same_lines: bool) -> str:
        """The page with a reading of the body, or of its beginning. Margins go back only on the `same_lines`."""
        if same_lines and self.margins:
            plaintext = "\n".join(map("".join, zip(self.margins, plaintext.split("\n"), strict=False)))
        return self.head + plaintext + self.foot


def page_of(text: str, language: Language) -> CipherPage:
    if "\n" not in text.strip():
        return CipherPage("", text, "", [])
    lines = text.split("\n")
    first, last = _enciphered_lines(lines, language)
    margins = _line_numbers(lines[first:last]) or _indentation(lines[first:last])
    body = map(str.removeprefix, lines[first:last], margins) if margins else lines[first:last]
    return CipherPage("\n".join([*lines[:first], ""]), "\n".join(body), "\n".join(["", *lines[last:]]), margins)


def _enciphered_lines(lines: list[str], language: Language) -> tuple[int, int]:
    written = [number for number, line in enumerate(lines) if line.strip()]

    def is_clear(number: int) -> bool:
        cost, random_cost = _costs(lines[number], language)
        return cost < min(_CLEAR_SHARE * random_cost, random_cost - _CLEAR_NATS)

    heading = len(list(takewhile(is_clear, written[:_MAX_CLEAR_LINES])))
    footing = len(list(takewhile(is_clear, written[: -_MAX_CLEAR_LINES - 1 : -1])))
    if heading + footing == 0 or heading + footing >= len(written):
        return 0, len(lines)
    first, last = written[heading] if heading else 0, written[-1 - footing] + 1 if footing else len(lines)
    body = " ".join(lines[first:last]).strip()
    # A key that leaves most letters alone makes any line look clear.
    cost, random_cost = _costs(body, language)
    return (first, last) if len(body) >= _SHORTEST_BODY and cost >= random_cost else (0, len(lines))


def _costs(text: str, language: Language) -> tuple[float, float]:
    """The nats that the beginning of a text costs as it stands, and as random letters."""
    alphabet = language.alphabet
    codes = alphabet.encode(" " + alphabet.normalize(text[:_LONGEST_READ]).replace(".", ""))
    costs = costs_along(language.table(spaced=True), len(alphabet.characters), codes)[1:]
    return costs.sum() / UNITS, len(costs) * math.log(len(alphabet) + 1)


def _line_numbers(lines: list[str]) -> list[str]:
    """How each line begins, if that is with numbers that rise evenly."""
    written = [line for line in lines if line.strip()]
    labels = list(filter(None, takewhile(bool, map(_LINE_NUMBER.match, written))))
    steps = {int(later[1]) - int(earlier[1]) for earlier, later in pairwise(labels)}
    if not _MIN_NUMBERED <= len(labels) == len(written) or len(steps) > 1 or min(steps) < 1:
        return []
    among_numbers = not labels[0][2] and written[0][labels[0].end()].isdigit()
    if among_numbers and len(labels) < _MIN_NUMBERED_AMONG_NUMBERS:
        return []
    margins = (label[0] for label in labels)
    return [next(margins) if line.strip() else "" for line in lines]


def _indentation(lines: list[str]) -> list[str]:
    """The blanks that all lines begin with. One alone may be a symbol."""
    written = [line for line in lines if line.strip()]
    common = os.path.commonprefix(written)  # noqa: RUF071
    indent = common.removesuffix(common.lstrip())
    return [indent if line.strip() else "" for line in lines] if len(indent) > 1 and len(written) > 1 else []
