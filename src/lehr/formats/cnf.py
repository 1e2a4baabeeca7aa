"""DIMACS clauses: `p cnf`, `p wcnf` with or without a top weight, and the wcnf of 2022, with `h` and no header."""

import itertools
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import FileError
from lehr.binary.coefficients import MAX_VARIABLES
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source
from lehr.polynomial.problem import MaxSat

_HARD = 2**63 - 1
_COMMENT = re.compile(r"^[ \t]*+[cC#].*", re.MULTILINE)
_ENDING = re.compile(r"^[ \t]*+%[\s0]*+\Z", re.MULTILINE)
_HEADER = re.compile(r"\s*+(p[ \t]++(w?cnf)\b(.*))", re.IGNORECASE)
_WORD = re.compile(r"\S+")
# Where a word may be no number: a search for this is quick, and few files have any.
_SUSPECT = re.compile(r"[^-0-9 \t\n]|-(?![1-9])|-(?<=\S-)")
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,3})?"
_NOT_A_NUMBER = re.compile(rf"(?<!\S)(?!(?:[-+]?{_NUMBER}|h)(?!\S))\S+")
_DECIMAL = re.compile(r"(?<!\S)[-+]?[0-9]*+[.eE]\S*+")


def read_clauses(request: ReadRequest, format: str) -> ProblemFile:
    source = request.source
    if request.maximize:
        raise source.error("the weight of false clauses is minimised; --maximize does not apply")
    text = _COMMENT.sub("", source.text().replace("\xa0", " "))
    text = _ENDING.sub("", text) if "%" in text else text
    size = count = top = None
    if header := _HEADER.match(text):
        format = header[2].lower()
        line = text.count("\n", 0, header.start(1)) + 1
        if not re.fullmatch(r"(\s+[0-9]{1,30}){2}" + rf"(\s+{_NUMBER})?" * (format == "wcnf") + r"\s*", header[3]):
            raise source.error("the header must be 'p cnf VARIABLES CLAUSES' or 'p wcnf VARIABLES CLAUSES TOP'", line)
        words = header[3].split()
        size, count, top = int(words[0]), int(words[1]), Decimal(words[2]) if words[2:] else None
        source.check_size(size, count, line)
        text = "\n" * (line - 1) + text[header.end() :]
    elif format == "cnf" or not text.strip():
        raise source.error("the header 'p cnf VARIABLES CLAUSES' must come before the clauses, and is missing")
    problem = _ClauseParser(source, text, format == "wcnf", top).problem(size, count)
    return ProblemFile(problem, source.name, format, request.notes)


def _is_fraction(word: str) -> bool:
    return (number := Decimal(word)) != number.to_integral_value()


class _ClauseParser:
    """The numbers after the header, with `_HARD` for `h` and for a top weight too large to hold.

    Attributes:
        numbers: Exact, but with 1 for each fraction.
        floats: The same with their fractions, if the file has any.
    """

    def __init__(self, source: Source, text: str, weighted: bool, top: Decimal | None) -> None:
        self.source, self.text, self.weighted, self.top = source, text, weighted, top
        self.floats = None
        if _SUSPECT.search(text):
            if word := _NOT_A_NUMBER.search(text):
                raise self._error_at(word.start(), f"{word[0][:40]!r} is not a whole number{' or a weight' * weighted}")
            text = re.sub(r"[^\S\n]", " ", text)
            if any(map(_is_fraction, _DECIMAL.findall(text))):
                self.floats = np.fromstring(text.replace("h", "inf").strip(), np.float64, sep=" ")
            text = _DECIMAL.sub(lambda word: "1" if _is_fraction(word[0]) else f"{Decimal(word[0]):.0f}", text)
        text = re.sub(r"[0-9]{19,}", self._long_number, text).replace("h", str(_HARD))
        self.numbers: NDArray[np.int64] = np.fromstring(text.strip(), np.int64, sep=" ")

    def problem(self, size: int | None, count: int | None) -> MaxSat:
        numbers, ends = self.numbers, self._ends()
        if len(numbers) > (ends[-1] + 1 if len(ends) else 0):
            # The last clause may go without its 0, where the count and a whole line show that nothing is lost.
            if count != len(ends) + 1 or not self.text.rstrip(" \t").endswith("\n"):
                raise self._error(len(numbers) - 1, "the last clause does not end in 0; is the file cut short?")
            numbers, ends = np.append(numbers, 0), np.append(ends, len(numbers))
        elif not self.weighted and count == len(ends) - 1 and not numbers[-2:].any():
            # Some of SATLIB's files have a 0 to spare.
            numbers, ends = numbers[:-1], ends[:-1]
        if count is not None and count != len(ends):
            raise self.source.error(f"the header promises {count:,} clauses, but there are {len(ends):,}")
        firsts = np.append(0, ends + 1)[:-1]
        is_literal = numbers != 0
        exact = numbers if self.floats is None else self.floats
        weights = exact[firsts] if self.weighted else np.ones(len(ends), np.int64)
        if (weights < 0).any():
            raise self._error(firsts[np.argmax(weights < 0)], "{} is a negative weight")
        is_literal[firsts] &= not self.weighted
        places = np.flatnonzero(is_literal)
        if (fractions := exact[places] != numbers[places]).any():
            raise self._error(places[fractions.argmax()], "{!r} is not a whole number")
        variables = np.abs(numbers[places])
        limit = MAX_VARIABLES if size is None else size
        if (variables > limit).any():
            cause = f"{{}} is not one of the {limit:,} variables that {'Lehr' if size is None else 'the header'} allows"
            raise self._error(places[np.argmax(variables > limit)], cause + "; does every clause end in 0?")
        top = Decimal(_HARD) if self.top is None else min(self.top, Decimal(_HARD))
        hard = weights >= (math.ceil(top) if self.floats is None else float(top))
        size = int(variables.max(initial=0)) if size is None else size
        return MaxSat(size, np.searchsorted(ends, places), numbers[places], weights, hard)

    def _ends(self) -> Any:
        zeros = np.flatnonzero(self.numbers == 0)
        if not self.weighted:
            return zeros
        # A weight may be 0, so in a row of zeros ends and weights alternate. The file begins as if after an end.
        zeros = np.append(-1, zeros)
        row_starts = np.maximum.accumulate(np.where(np.diff(zeros, prepend=-3) > 1, zeros, -1))
        return zeros[(zeros - row_starts) % 2 == 0][1:]

    def _long_number(self, digits: re.Match[str]) -> str:
        number = int(digits[0].lstrip("0")[:40] or 0)
        if number >= _HARD and (self.top is None or number < self.top):
            raise self.source.error(
                f"{digits[0][:40]} is too large; the limit is {_HARD - 1:,}",
                digits.string.count("\n", 0, digits.start()) + 1,
            )
        return str(min(number, _HARD))

    def _error(self, place: Any, cause: str) -> FileError:
        word = next(itertools.islice(_WORD.finditer(self.text), int(place), None))
        return self._error_at(word.start(), cause.format(word[0][:40]))

    def _error_at(self, position: int, cause: str) -> FileError:
        return self.source.error(cause, self.text.count("\n", 0, position) + 1)
