"""Solutions of binary problems and models: the forms that Lehr writes, and those that people have."""

import json
import re
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.problems import BinaryProblem
from lehr.formats.source import Source
from lehr.formats.tables import workbook
from lehr.formats.tables.cells import as_written, float_or_nan, is_number
from lehr.formats.tables.delimited import TextGrid
from lehr.formats.tables.table import TABLE_SUFFIXES, Table, write_table

if TYPE_CHECKING:
    from lehr.api.result import Result

# A quoted string, a comment, or a word.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"|#.*|[^\s,;:=()\[\]]+')
_WORD = re.compile(r'"?(?!nan)[^\W\d]', re.IGNORECASE)
_PAIR = re.compile(r"(\S+?)(?:\s*+[,;:=]\s*+|\s++)([-+.\w]++)")
_ASSIGNMENT = re.compile(r'(?:"(?:[^"\\\n]|\\.)*+")?\S++')
_SIGNS = {"0": "0", "1": "1", "+": "1", "-": "-1"}
_HEADER = ("variable", "value")
# A comment or a bracketed list, which tables do not have.
_FREE_FORM = re.compile(r"^#(?![,;\t])|[ \t]# |\A\s*+[\[(]", re.MULTILINE)
_OTHERS_ARE_ZERO = "(all others are 0)"
_VERTICES = "vertices:"
_INTEGRALITY_TOLERANCE = 1e-6

_LabelledValues = tuple[list[str] | None, list[Any], list[int] | None]
"""The labels, if there are any, the values, and the lines that they stand on."""


def as_file(result: "Result", suffix: str) -> bytes:
    """Return a table if the suffix asks for one, and otherwise a `label value` line for each variable."""
    pairs = zip(result.labels, map(as_written, result.solution.tolist()), strict=True)
    if suffix in TABLE_SUFFIXES:
        return write_table([_HEADER, *((_cell(label), value) for label, value in pairs)], suffix)
    return "".join(f"{_spelling(label)} {value}\n" for label, value in pairs).encode(errors="backslashreplace")


def as_line(result: "Result") -> str:
    """`name=value` for each variable that is not 0. A name is quoted unless it is one plain word."""
    pairs = zip(result.labels, result.solution.tolist(), strict=True)
    shown = [f"{_word(label)}={as_written(value)}" for label, value in pairs if value]
    return " ".join(shown if len(shown) == len(result.labels) else [*shown, _OTHERS_ARE_ZERO])


def read_solution(source: Source, problem: BinaryProblem, notes: list[str]) -> NDArray[np.int8]:
    """Read a solution in label order and in the problem's domain. A change of domain is added to `notes`."""
    labels, values, lines = _entries(source, problem.labels)
    if all(value in ("+", "-") for value in values):
        values = [_SIGNS[value] for value in values]
    try:
        state = np.array(values, np.float64).reshape(len(values))
    except (ValueError, TypeError, OverflowError):
        state = np.array([float_or_nan(value) for value in values])
    invalid = ~np.isin(state, (-1, 0, 1))
    if invalid.any():
        place = int(invalid.argmax())
        raise source.error(f"{str(values[place])[:40]!r} is not 0, 1 or -1", lines[place] if lines else None)
    state = _ordered(source, state, problem.labels, labels, lines)
    low, high = problem.domain
    foreign = -1 - low
    if (state == foreign).any():
        if (state == low).any():
            raise source.error("the values mix 0 and -1; use 0 and 1, or -1 and 1")
        notes.append(f"the solution's {foreign} was read as {low}")
    return np.where(state > 0, high, low).astype(np.int8)


def read_numbers(source: Source, names: Sequence[Hashable], integer: Any = True) -> NDArray[np.float64]:
    """Read a number for each variable of a model, whose names may be like `x(1,2)`. `integer` marks the whole ones."""
    text = "" if workbook.matches(source) else source.text(names=True).strip()
    known = dict.fromkeys(map(_word, names), "0")
    pairs = [word.rpartition("=") for word in _ASSIGNMENT.findall(text.removesuffix(_OTHERS_ARE_ZERO))]
    if text.endswith(_OTHERS_ARE_ZERO) or (pairs and all(equals and name in known for name, equals, _ in pairs)):
        given = [(name, value) for name, _, value in pairs]
        given += (known.items() - {(name, "0") for name, _ in given}) if text.endswith(_OTHERS_ARE_ZERO) else []
        entries: _LabelledValues = (
            [_spelling(_unquoted(name)) for name, _ in given],
            [value for _, value in given],
            None,
        )
    else:
        entries = _entries(source, names, known)
    labels, values, lines = entries
    state = np.array([float_or_nan(value) for value in values])
    if not np.isfinite(state).all():
        place = int(np.isfinite(state).argmin())
        raise source.error(f"{str(values[place])[:40]!r} is not a number", lines[place] if lines else None)
    state = _ordered(source, state, names, labels, lines)
    # MIP solvers report integers only to a tolerance.
    return np.where(integer & (np.abs(state - np.rint(state)) <= _INTEGRALITY_TOLERANCE), np.rint(state), state)


def vertex_line(result: "Result", *, chosen: bool) -> str:
    """The vertices that are `chosen`, or each with its colour."""
    pairs = result.as_dict().items()
    if chosen:
        return " ".join([_VERTICES, *(_spelling(label) for label, value in pairs if value)])
    return " ".join(f"{_word(label)}={value}" for label, value in pairs)


def read_vertices(source: Source, labels: Sequence[Hashable], *, chosen: bool) -> NDArray[np.float64]:
    """Read a number for each vertex, or if some are to be `chosen`, perhaps just a list of those."""
    text = "" if workbook.matches(source) or source.head.lstrip().startswith("{") else source.text(names=True).strip()
    listed = text.startswith(_VERTICES)
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "#"][listed:]
    known = {label_text(label): place for place, label in enumerate(labels)}
    places = [known.get(_unquoted(token), -1) for token in tokens]
    # Values repeat, as vertices in a list do not, unless there are no more than two.
    if chosen and (listed or (len(labels) > 2 and places and -1 not in places and len({*places}) == len(places))):
        if -1 in places:
            raise source.error(f"{tokens[places.index(-1)][:40]} is not a vertex of the graph")
        return np.isin(np.arange(len(labels)), places).astype(np.float64)
    return read_numbers(source, labels)


def without_solver_lines(source: Source) -> Source:
    """Turn the `v` lines of a SAT or MaxSAT solver, of signed variables or bits, into what `read_solution` takes."""
    if not (words := _solver_words(source)):
        return source
    if len(words) > 1 or words[0].startswith("-"):
        words = [f"{word.removeprefix('-')} {int(word[0] != '-')}" for word in words if word != "0"]
    return Source(source.name, "\n".join(words).encode())


def solver_literals(source: Source) -> dict[str, int]:
    """The values in the `v` lines of a pseudo-Boolean solver, such as `v x1 -x2`."""
    words = [word for word in _solver_words(source) if not is_number(word)]
    return {word.lstrip("-~"): int(word[0] not in "-~") for word in words}


def _solver_words(source: Source) -> list[str]:
    text = "" if workbook.matches(source) else source.text()
    return " ".join(re.findall(r"^v[ \t]+(.*)", text, re.MULTILINE)).split()


def _word(label: Hashable) -> str:
    text = label_text(label)
    return text if text.isprintable() and text.split() == [text] and text[0] != '"' else json.dumps(text)


def label_text(label: Hashable) -> str:
    """A label as people type it, with no quotes."""
    return _unquoted(_spelling(label))


def _spelling(label: Hashable) -> str:
    """Spell a label as one token that no other label shares: a bare number, or else a JSON string."""
    if isinstance(label, int | float | np.number):
        return str(label)
    text = label if isinstance(label, str) else json.dumps(label)
    # A spreadsheet would take these first characters for the start of a formula.
    return re.sub(r'^"([-=+@])', lambda match: f'"\\u{ord(match[1]):04x}', json.dumps(text, ensure_ascii=False))


def _cell(label: Hashable) -> int | str:
    """A label in a table. It keeps its quotes if reading would otherwise trim or unquote it."""
    if isinstance(label, int) and label < 2**53:
        return label
    text = _unquoted(spelling := _spelling(label))
    return spelling if text != text.strip() or text[:1] in ("", "'", '"') else text


def _entries(source: Source, labels: Sequence[Hashable], names: Collection[str] = ()) -> _LabelledValues:
    if source.head.lstrip().startswith("{"):
        return _from_json(source)
    # Odd labels could mislead a guess at the delimiter, which the saved header shows.
    if source.suffix in TABLE_SUFFIXES and (saved := re.match("([,\t])".join(_HEADER) + "\n", source.head)):
        return _from_table(Table(TextGrid(source, saved[1]), 0, headed=True), paired=True)
    if workbook.matches(source) or (source.suffix in TABLE_SUFFIXES and not _FREE_FORM.search(source.head)):
        table = Table.read(source)
        if table.headed and table.names[1:] in (["+"], ["-"]):
            table = table.with_header(False)
        paired = table.width == 2 and (len(table) > 1 or len(labels) == 1)
        if paired or table.sheet:
            return _from_table(table, paired)
    return _from_text(source.text(names=not isinstance(labels, range)), len(labels), names)


def _from_table(table: Table, paired: bool) -> _LabelledValues:
    """Labels beside values, or values alone in one column or one row."""
    table.check_rows()
    if not paired:
        return None, table.numbers(range(table.width)).ravel().tolist(), None
    values: list[Any] = table.text(1)
    if not {*values} <= {"+", "-"}:
        # A variable may be called total, and a row that names none is refused later.
        values = list(map(as_written, table.numbers([1], sums=True).ravel().tolist()))
    labels = [name if is_number(name) else _spelling(_unquoted(name)) for name in table.text(0)]
    return labels, values, [table.line(row) for row in range(len(table))]


def _ordered(
    source: Source, state: NDArray[Any], wanted: Sequence[Hashable], given: list[str] | None, lines: list[int] | None
) -> NDArray[Any]:
    if given is not None:
        return state[_places(source, wanted, given, lines)]
    if len(state) != len(wanted):
        raise source.error(f"there are {len(state):,} values, but the problem has {len(wanted):,} variables")
    return state


def _from_json(source: Source) -> _LabelledValues:
    saved = source.json()
    if saved.get("feasible") is False and saved.get("solution") is None:
        raise source.error("this holds no solution, as none that is feasible was found")
    if isinstance(saved.get("solution"), list):
        labels, values = saved.get("labels"), saved["solution"]
        if labels is None:
            return None, values, None
        if not isinstance(labels, list) or len(labels) != len(values):
            raise source.error("'labels' must be a list as long as 'solution'")
        return list(map(_spelling, labels)), values, None
    return list(map(_spelling, saved)), list(saved.values()), None


def _from_text(text: str, size: int, names: Collection[str]) -> _LabelledValues:
    lines: list[int] = []
    rows: list[tuple[str, ...]] = []
    for line, content in enumerate(text.split("\n"), 1):
        tokens = tuple(token for token in _TOKEN.findall(content) if token[0] != "#")
        if names and (pair := _PAIR.fullmatch(content.strip())) and pair[1] in names and not _WORD.match(pair[2]):
            tokens = _spelling(pair[1]), pair[2]
        if tokens and (rows or not all(map(_WORD.match, tokens))):
            lines.append(line)
            rows.append(tokens)
    if all(len(row) == 2 for row in rows) and (len(rows) > 1 or size == 1):
        return [row[0] for row in rows], [_unquoted(row[1]).replace("−", "-") for row in rows], lines
    values = [_unquoted(token).replace("−", "-") for row in rows for token in row]
    # Among integers, 10 is one value and not two bits.
    if re.fullmatch(r"[01]*|[-+]*", signs := "".join(values)) and not (names and len(values) == size):
        return None, [_SIGNS[sign] for sign in signs], []
    return None, values, [line for line, row in zip(lines, rows, strict=True) for _ in row]


def _unquoted(token: str) -> str:
    if not token.startswith('"'):
        return token
    try:
        return str(json.loads(token))
    except ValueError:
        return token


def _places(source: Source, wanted: Sequence[Hashable], given: list[str], lines: list[int] | None) -> list[int]:
    """For each of the problem's labels, find its place among those given, where quotes are optional and 1.0 is 1."""
    spellings = list(map(_spelling, wanted))
    known = {_unquoted(spelling): spelling for spelling in spellings} | {spelling: spelling for spelling in spellings}
    places: dict[str, int] = {}
    for place, token in enumerate(given):
        spelling = known.get(token) or known.get(_unquoted(token)) or known.get(f"{float_or_nan(token):.17g}")
        if spelling is None:
            span = f", whose labels run from {spellings[0]} to {spellings[-1]}" if spellings else ""
            raise source.error(f"{token[:40]} is not a variable of the problem{span}", lines[place] if lines else None)
        if places.setdefault(spelling, place) != place:
            raise source.error(f"variable {token} is given twice", lines[place] if lines else None)
    for spelling in spellings:
        if spelling not in places:
            raise source.error(f"there is no value for variable {spelling}")
    return [places[spelling] for spelling in spellings]
