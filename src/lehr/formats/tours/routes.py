"""Saved routes: `.tour` files, JSON, tables in the order of the route, and plain lists."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from lehr.formats.detection import TSPLIB, expected_names, first_rows
from lehr.formats.source import Source
from lehr.formats.tables import workbook
from lehr.formats.tables.cells import as_id, is_number, without_guard
from lehr.formats.tables.table import MAX_TITLE_ROWS, Table, name_key, write_table
from lehr.formats.tours.cities import Cities
from lehr.formats.tours.columns import PLANE, USUAL_NAMES
from lehr.formats.tours.tsplib import Keywords

_TOUR = "TOUR_SECTION"
# The words of a line, split at ever more marks, since names may hold commas, spaces and hyphens.
_SPLITTERS = (
    lambda line: [line],
    re.compile(r"\t|;|→|->").split,
    re.compile(r"[\t;,→\[\]]|->").split,
    re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|[^\s,;\[\]()]+""").findall,
    re.compile(r"[\s;,→\[\]()]|->|(?<=\d)-(?=\d)").split,
)

Words = list[tuple[str, int | None]]
"""Names or numbers of cities, each with its line if that is known."""


def as_tour(cities: Cities, order: Sequence[int], name: str, comment: str) -> bytes:
    """Return a TSPLIB `.tour` file."""
    numbers = cities.numbers
    header = [f"NAME : {' '.join(name.split())}", f"COMMENT : {comment}", "TYPE : TOUR", f"DIMENSION : {len(order)}"]
    lines = [*header, _TOUR, *(str(numbers[city]) for city in order), "-1", "EOF", ""]
    return "\n".join(lines).encode(errors="backslashreplace")


def as_table(cities: Cities, order: Sequence[int], suffix: str) -> bytes:
    """Return the table of places in this order, or a new table if the cities came from another kind of file."""
    if cities.table is not None:
        return cities.table.reordered(order, suffix)
    points = np.empty((len(order), 0)) if cities.points is None else cities.points
    rows = ([stop, cities.labels[city], *points[city].tolist()] for stop, city in enumerate(order, 1))
    return write_table([["stop", "city", *PLANE[: points.shape[1]]], *rows], suffix)


def read_route(source: Source, cities: Cities, notes: list[str], *, first: int | None, last: int | None) -> list[int]:
    """Return the cities that a file lists, from 0. Whether they make a tour is for the problem to say."""
    if workbook.matches(source):
        return _from_table(source, cities, first, last)
    if TSPLIB.search(source.head):
        return _from_tour(source, cities, notes)
    if source.head.lstrip().startswith("{"):
        return _from_json(source, cities, notes)
    if _is_table(source, cities):
        return _from_table(source, cities, first, last)
    return _from_list(source, cities, notes)


def _from_tour(source: Source, cities: Cities, notes: list[str]) -> list[int]:
    file = Keywords(source)
    if _TOUR not in file:
        raise source.error(f"there is no {_TOUR}, so this TSPLIB file holds no tour")
    if file.dimension() not in (None, size := len(cities.labels)):
        raise file.error("DIMENSION", f"DIMENSION is {file.dimension():,}, but the problem has {size:,} cities")
    numbers = file.stream(_TOUR)
    end = int(np.append(numbers == -1, True).argmax())
    if (numbers[end:] != -1).any():
        raise file.error(_TOUR, "there are several tours; keep one")
    return _by_number(source, cities, [(f"{number:.17g}", None) for number in numbers[:end].tolist()], notes)


def _from_json(source: Source, cities: Cities, notes: list[str]) -> list[int]:
    saved = source.json()
    order, labels = saved.get("solution"), saved.get("labels")
    size = len(labels if isinstance(labels, list) else cities.labels)
    if not isinstance(order, list) or not all(type(city) is int and 0 <= city < size for city in order):
        raise source.error(f"the JSON needs a 'solution' that lists the cities by their places, from 0 to {size - 1}")
    if isinstance(saved.get("closed"), bool) and not saved["closed"]:
        notes.append("the solution was saved as an open path")
    if not isinstance(labels, list) or labels == list(cities.labels):
        return order
    return _by_name(source, cities, [(str(labels[city]), None) for city in order])


def _is_table(source: Source, cities: Cities) -> bool:
    """A table has a header that names columns of places, unless the problem's own table has none."""
    rows = first_rows(source)
    if cities.table is not None and not cities.table.headed:
        widths = range(2, cities.table.width + 1)
        return 2 * sum(sum(map(is_number, row)) in widths for row in rows) > min(len(cities.labels), MAX_TITLE_ROWS)
    known = set(map(name_key, expected_names(cities.columns.values())))
    for row in rows[:-1]:
        if len(row) > 1 and not known.isdisjoint(map(name_key, row)):
            # A list has no header, though its cities may be called X or Mexico City.
            listed = [" ".join(row)], [",".join(row)], row
            if not any(all(cities.lookup(name.strip(' "')) is not None for name in names) for names in listed):
                return True
    return False


def _from_table(source: Source, cities: Cities, first: int | None, last: int | None) -> list[int]:
    table = Table.read(source, expected_names(cities.columns.values()))
    table.check_rows()
    columns = {role: table.find(name) for role, name in cities.columns.items()}
    name = columns.pop("name", None)
    axes = [column for column in columns.values() if column is not None]
    if name is None and (cities.table is None or "name" in cities.columns):
        name = next((found for usual in USUAL_NAMES["name"] if (found := table.find(usual)) is not None), None)
    words: Words = [] if name is None else [(text, table.line(row)) for row, text in enumerate(table.text(name))]
    placed = bool(axes) and len(axes) == len(columns)
    if name is not None and (not placed or len(cities.by_name) == len(cities.labels)):
        return _by_name(source, cities, words)
    if not placed or cities.points is None:
        wanted = ", ".join(map(repr, cities.columns.values() or ["city"]))
        raise source.error(f"the cities cannot be told without the columns {wanted}; {table.listing()}")
    # Rows that agree in name and coordinates stand for each other, but for the ends of a path.
    duplicates: dict[Hashable, deque[int]] = defaultdict(deque)
    keys = _keys(cities.points, cities.labels if words else None)
    for city in sorted(range(len(keys)), key=lambda city: (city != first, city == last)):
        duplicates[keys[city]].append(city)
    points = table.numbers(axes, small=cities.metric == "geographic")
    order = []
    latest: dict[Hashable, int] = {}
    for row, key in enumerate(_keys(points, [text for text, _ in words] if words else None)):
        if key not in duplicates:
            raise source.error("the problem has no such place", table.line(row))
        latest[key] = duplicates[key].popleft() if duplicates[key] else latest[key]
        order.append(latest[key])
    return order


def _keys(points: Any, names: Iterable[Hashable] | None) -> list[Hashable]:
    # A workbook keeps sixteen digits.
    keys: list[Hashable] = [tuple(f"{value + 0.0:.16g}" for value in point) for point in points.tolist()]
    return keys if names is None else list(zip(keys, names, strict=True))


def _from_list(source: Source, cities: Cities, notes: list[str]) -> list[int]:
    words = _split(source.text(names=cities.named), cities)
    if len(words) > len(cities.labels) and words[-1][0] == "-1":
        del words[-1]
    # A heading stands alone on the first line.
    if len(words) > len(cities.labels) and not _is_known(words[0][0], cities) and words[0][1] != words[1][1]:
        del words[0]
    if not words:
        raise source.error("the file lists no cities")
    if all(as_id(word) is not None for word, _ in words) and not all(word in cities.by_name for word, _ in words):
        return _by_number(source, cities, words, notes)
    return _by_name(source, cities, words)


def _split(text: str, cities: Cities) -> Words:
    """Split a list in whichever way makes the largest share of its words cities."""
    lines = [
        (content, line)
        for line, content in enumerate(text.split("\n"), 1)
        if not content.lstrip().startswith("#") or content.strip() in cities.by_name
    ]
    best: tuple[float, Words] = (-1, [])
    for split in _SPLITTERS:
        words: Words = [
            (word, line) for content, line in lines for part in split(content) if (word := _bare(part, cities))
        ]
        share = sum(_is_known(word, cities) for word, _ in words) / max(len(words), 1)
        if share == 1:
            return words
        if share > best[0]:
            best = share, words
    return best[1]


def _is_known(word: str, cities: Cities) -> bool:
    return as_id(word) is not None or cities.lookup(word) is not None


def _bare(word: str, cities: Cities) -> str:
    word = word.strip()
    if word not in cities.by_name and len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
        try:
            word = json.loads(word)
        except ValueError:
            word = word[1:-1].replace('""', '"')
    return without_guard(word)


def _by_name(source: Source, cities: Cities, words: Words) -> list[int]:
    order = []
    for word, line in words:
        city = cities.lookup(word)
        if city is None or city < 0:
            raise source.error(cities.explain(word), line)
        order.append(city)
    return order


def _by_number(source: Source, cities: Cities, words: Words, notes: list[str]) -> list[int]:
    """Read the file's own numbers. A list that has a 0 where the file has none counts the cities from 0."""
    numbers = [as_id(word) for word, _ in words]
    size = len(cities.labels)
    index: dict[Hashable, int] = dict(zip(cities.numbers, range(size), strict=True))
    if 0 in numbers and 0 not in index and size not in numbers:
        notes.append("the solution counts the cities from 0")
        index = {city: city for city in range(size)}
    for number, (word, line) in zip(numbers, words, strict=True):
        if number not in index:
            raise source.error(cities.explain(word), line)
    return [index[number] for number in numbers]
