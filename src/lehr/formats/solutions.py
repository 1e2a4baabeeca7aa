"""Solutions of binary problems: the forms that Lehr writes, and those that people have."""

import io
import json
import math
import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.problems import BinaryProblem
from lehr.formats.source import Source
from lehr.run.errors import InputError

if TYPE_CHECKING:
    from lehr.run.result import Result

# A quoted string, a comment, or a word.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"|#.*|[^\s,;:=()\[\]]+')
_WORD = re.compile(r'"?(?!nan)[^\W\d]', re.IGNORECASE)
_SIGNS = {"0": "0", "1": "1", "+": "1", "-": "-1"}


def as_pairs(result: "Result") -> str:
    """Return the saved form: a `label value` line for each variable."""
    pairs = zip(result.labels, result.solution.tolist(), strict=True)
    return "".join(f"{_spelling(label)} {value}\n" for label, value in pairs)


def as_string(result: "Result", domain: tuple[int, int]) -> str:
    """Return one character for each variable: 0 and 1 for bits, - and + for spins."""
    low, high = b"01" if domain == (0, 1) else b"-+"
    return np.where(result.solution > 0, high, low).astype(np.uint8).tobytes().decode()


def read_solution(source: Source, problem: BinaryProblem, notes: list[str]) -> NDArray[np.int8]:
    """Read a solution in label order and in the problem's domain. A change of domain is added to `notes`."""
    text = source.text()
    labels, values, lines = _from_json(source) if text.lstrip().startswith("{") else _from_text(text, problem.size)
    try:
        state = np.array(values, np.float64).reshape(len(values))
    except (ValueError, TypeError, OverflowError):
        state = np.array([_number(value) for value in values])
    invalid = ~np.isin(state, (-1, 0, 1))
    if invalid.any():
        place = int(invalid.argmax())
        raise source.error(f"{str(values[place])[:40]!r} is not 0, 1 or -1", lines[place] if lines else None)
    if labels is not None:
        state = state[_places(source, problem.labels, labels, lines)]
    elif len(state) != problem.size:
        raise source.error(f"there are {len(state):,} values, but the problem has {problem.size:,} variables")
    low, high = problem.domain
    foreign = -1 - low
    if (state == foreign).any():
        if (state == low).any():
            raise source.error("the values mix 0 and -1; use 0 and 1, or -1 and 1")
        notes.append(f"the solution's {foreign} was read as {low}")
    return np.where(state > 0, high, low).astype(np.int8)


def read_clamp(assignments: Sequence[str], problem: BinaryProblem) -> dict[Hashable, Any]:
    """Read `label=value` strings. The library checks that the values are in the problem's domain."""
    labels = {_unquoted(_spelling(label)): label for label in problem.labels} if assignments else {}
    clamp: dict[Hashable, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.rpartition("=")
        if not equals or not (value := _number(text)).is_integer():
            raise InputError(f"--clamp takes LABEL=VALUE, such as 7=1, not {assignment!r}")
        if name not in labels:
            raise InputError(f"--clamp names {name!r}, which is not a variable of the problem")
        if clamp.setdefault(labels[name], int(value)) != value:
            raise InputError(f"--clamp gives {name!r} two different values")
    return clamp


def _spelling(label: Hashable) -> str:
    """Spell a label as one token that no other label shares: a bare number, or else a JSON string."""
    if isinstance(label, int | float | np.number):
        return str(label)
    text = label if isinstance(label, str) else json.dumps(label)
    # A spreadsheet would take these first characters for the start of a formula.
    return re.sub(r'^"([-=+@])', lambda match: f'"\\u{ord(match[1]):04x}', json.dumps(text, ensure_ascii=False))


def _from_json(source: Source) -> tuple[list[str] | None, list[Any], None]:
    saved = source.json()
    if isinstance(saved.get("solution"), list):
        labels, values = saved.get("labels"), saved["solution"]
        if labels is None:
            return None, values, None
        if not isinstance(labels, list) or len(labels) != len(values):
            raise source.error("'labels' must be a list as long as 'solution'")
        return list(map(_spelling, labels)), values, None
    return list(map(_spelling, saved)), list(saved.values()), None


def _from_text(text: str, size: int) -> tuple[list[str] | None, list[str], list[int]]:
    lines: list[int] = []
    rows: list[tuple[str, ...]] = []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        tokens = tuple(token for token in _TOKEN.findall(content) if token[0] != "#")
        if tokens and (rows or not all(map(_WORD.match, tokens))):
            lines.append(line)
            rows.append(tokens)
    if all(len(row) == 2 for row in rows) and (len(rows) > 1 or size == 1):
        return [row[0] for row in rows], [_unquoted(row[1]).replace("−", "-") for row in rows], lines
    values = [_unquoted(token).replace("−", "-") for row in rows for token in row]
    if re.fullmatch(r"[01]*|[-+]*", signs := "".join(values)):
        return None, [_SIGNS[sign] for sign in signs], []
    return None, values, [line for line, row in zip(lines, rows, strict=True) for _ in row]


def _unquoted(token: str) -> str:
    if not token.startswith('"'):
        return token
    try:
        return str(json.loads(token))
    except ValueError:
        return token


def _number(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return math.nan


def _places(source: Source, wanted: Sequence[Hashable], given: list[str], lines: list[int] | None) -> list[int]:
    """For each of the problem's labels, find its place among those given, where quotes are optional and 1.0 is 1."""
    spellings = list(map(_spelling, wanted))
    known = {_unquoted(spelling): spelling for spelling in spellings} | {spelling: spelling for spelling in spellings}
    places: dict[str, int] = {}
    for place, token in enumerate(given):
        spelling = known.get(token) or known.get(_unquoted(token)) or known.get(f"{_number(token):.17g}")
        if spelling is None:
            span = f", whose labels run from {spellings[0]} to {spellings[-1]}" if spellings else ""
            raise source.error(f"{token[:40]} is not a variable of the problem{span}", lines[place] if lines else None)
        if places.setdefault(spelling, place) != place:
            raise source.error(f"variable {token} is given twice", lines[place] if lines else None)
    for spelling in spellings:
        if spelling not in places:
            raise source.error(f"there is no value for variable {spelling}")
    return [places[spelling] for spelling in spellings]
