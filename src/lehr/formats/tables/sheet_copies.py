"""Copying cells within a sheet by editing its XML.

Loading and saving the workbook with a library would lose charts and the values of formulas. Here all else stays.
"""

import bisect
import functools
import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

from lehr.formats.source import Source
from lehr.formats.tables.grid import Copies


def _element(name: str) -> re.Pattern[str]:
    """Matches the tag with its prefix, the attributes and the content."""
    return re.compile(rf"<((?:\w+:)?{name})(\s[^>]*?)?(?:/>|>(.*?)</\1>)", re.DOTALL)


_DATA, _ROW, _CELL, _FORMULA = map(_element, ("sheetData", "row", "c", "f"))
_PLACE = re.compile(r"""\sr=["']([A-Z]*)(\d+)["']""")
_MERGED = re.compile(r"""mergeCell\s+ref=["']([A-Z]+)(\d+):([A-Z]+)(\d+)""")
# A row's `spans` is an optional hint at which cells it has.
_ROW_PLACE = re.compile(r"""\s(?:r|spans)=["'][^"']*["']""")


def workbook_with(source: Source, sheet: str, first_column: int, copies: Copies) -> bytes:
    """The workbook with cells of one sheet overwritten by others' values and styles."""
    file = io.BytesIO()
    with source.blamed(".xlsx", Exception), source.archive() as old, zipfile.ZipFile(file, "w") as new:
        path = _path_of(old, sheet)
        for member in old.infolist():
            data = old.read(member)
            if member.filename == path:
                _refuse_merged(source, data.decode(), first_column, copies)
                data = _DATA.sub(lambda rows: _edited(source, rows, first_column, copies), data.decode()).encode()
            new.writestr(member, data)
    return file.getvalue()


def _path_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book, links = (ElementTree.XML(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels"))
    (entry,) = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    (link,) = (value for name, value in entry.items() if name.endswith("}id"))
    (target,) = (each.attrib["Target"] for each in links if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _refuse_merged(source: Source, sheet: str, first_column: int, copies: Copies) -> None:
    lines = sorted(copies)
    for left, top, right, bottom in _MERGED.findall(sheet):
        columns = range(_column(left) - first_column - 1, _column(right) - first_column)
        within = lines[bisect.bisect_left(lines, int(top)) : bisect.bisect_right(lines, int(bottom))]
        if any(column in columns for line in within for column in copies[line]):
            raise source.error(f"cells {left}{top}:{right}{bottom} are merged; unmerge them, or --ignore their column")


def _edited(source: Source, data: re.Match[str], first_column: int, copies: Copies) -> str:
    rows, row_tag = _by_place(_ROW, data[3]), data[1].replace("sheetData", "row")

    def cells_of(line: int) -> dict[int, re.Match[str]]:
        return _by_place(_CELL, rows[line][3] or "") if line in rows else {}

    origins_cells = functools.cache(cells_of)
    written = {line: row[0] for line, row in rows.items()}
    for line, origins in copies.items():
        cells = cells_of(line)
        new = {column: _placed(cell, column, line, cell[3]) for column, cell in cells.items()}
        for offset, origin in origins.items():
            column = first_column + offset + 1
            if column in cells and _FORMULA.search(cells[column][3] or ""):
                raise source.error(
                    f"cell {_letters(column)}{line} has no value, but a formula that filling it would destroy; "
                    "clear it, --ignore its column, or write a .csv file"
                )
            cell = origins_cells(origin)[column]
            new[column] = _placed(cell, column, line, _FORMULA.sub("", cell[3]))
        attributes = _ROW_PLACE.sub("", rows[line][2] or "") if line in rows else ""
        written[line] = f'<{row_tag} r="{line}"{attributes}>{_in_order(new)}</{row_tag}>'
    return f"<{data[1]}{data[2] or ''}>{_in_order(written)}</{data[1]}>"


def _by_place(element: re.Pattern[str], text: str) -> dict[int, re.Match[str]]:
    """Rows by their line, or cells by their column from 1. One that does not say follows the one before it."""
    found, place = {}, 0
    for match in element.finditer(text):
        said = _PLACE.search(match[2] or "")
        place = place + 1 if not said else _column(said[1]) if said[1] else int(said[2])
        found[place] = match
    return found


def _placed(cell: re.Match[str], column: int, line: int, content: str | None) -> str:
    return f'<{cell[1]} r="{_letters(column)}{line}"{_PLACE.sub("", cell[2] or "")}>{content or ""}</{cell[1]}>'


def _in_order(elements: dict[int, str]) -> str:
    return "".join(elements[place] for place in sorted(elements))


@functools.cache
def _column(letters: str) -> int:
    return functools.reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, letters, 0)


@functools.cache
def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
