"""Tables as `.xlsx` workbooks, which need the `xlsx` extra. Only values are read, not styles or formulas."""

import bisect
import functools
import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

from lehr.base.errors import InputError, require
from lehr.formats.source import ZIP, Source, suffix_of
from lehr.formats.tables.grid import CellGrid, Copies, check_cells

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_TOO_LARGE = (
    f"a workbook holds at most {_MAX_ROWS:,} rows, {_MAX_COLUMNS:,} columns and "
    f"{_MAX_CHARACTERS:,} characters in a cell; save a .csv file"
)
_TIME_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
# An XML element: its tag with any prefix, its attributes and its content.
_ELEMENT = r"<((?:\w+:)?{})(\s[^>]*?)?(?:/>|>(.*?)</\1>)"
_DATA, _ROW, _CELL, _FORMULA = (re.compile(_ELEMENT.format(tag), re.DOTALL) for tag in ("sheetData", "row", "c", "f"))
_PLACE = re.compile(r"""\sr=["']([A-Z]*)(\d+)["']""")
_MERGED = re.compile(r"""mergeCell\s+ref=["']([A-Z]+)(\d+):([A-Z]+)(\d+)""")
# A row's `spans` is an optional hint at which cells it has.
_ROW_PLACE = re.compile(r"""\s(?:r|spans)=["'][^"']*["']""")


def matches(source: Source) -> bool:
    return source.data.startswith(ZIP) and (source.suffix == ".xlsx" or b"xl/workbook" in source.data[-(2**16) :])


class SheetGrid(CellGrid):
    """One sheet. Its cells are spelled as they would be in a CSV file."""

    def __init__(self, source: Source, sheet: str, values: list[list[Any]], corner: tuple[int, int]) -> None:
        first_line, self._first_column = corner[0] + 1, corner[1]
        # One stray cell far from the rest makes very many empty rows.
        rows = (row if row.count("") == len(row) else list(map(_spelling, row)) for row in values)
        super().__init__(source, enumerate(rows, first_line))
        self.sheet, self._values, self._first_line = sheet, values, first_line

    def values(self, row: int) -> list[Any]:
        return self._values[int(self.lines[row]) - self._first_line]

    def file_with(self, copies: Copies) -> bytes:
        """Edit the sheet's XML, since a library that loads and saves it would lose charts and formulas' values."""
        source, first_column = self.source, self._first_column
        file = io.BytesIO()
        with source.blamed(".xlsx", Exception), source.archive() as old, zipfile.ZipFile(file, "w") as new:
            path = _path_of(old, self.sheet)
            for member in old.infolist():
                data = old.read(member)
                if member.filename == path:
                    _refuse_merged(source, data.decode(), first_column, copies)
                    data = _DATA.sub(lambda rows: _edited(source, rows, first_column, copies), data.decode()).encode()
                new.writestr(member, data)
        return file.getvalue()


def read_sheets(source: Source) -> list[CellGrid]:
    """The sheets that are visible and not empty."""
    calamine = require("python_calamine", "xlsx")
    grids: list[CellGrid] = []
    with source.blamed(".xlsx", Exception):
        source.archive().close()
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        for entry in book.sheets_metadata:
            if entry.typ == calamine.SheetTypeEnum.WorkSheet and entry.visible == calamine.SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(entry.name, load_merged_cells=False)
                check_cells(source, sheet.height * sheet.width)
                if sheet.start is not None:
                    grids.append(SheetGrid(source, entry.name, sheet.to_python(), sheet.start))
    return [grid for grid in grids if len(grid)]


def require_writer() -> Any:
    return require("xlsxwriter", "xlsx")


def check_fits(name: str | None, rows: int, columns: int) -> None:
    """Refuse a table that is yet to be computed, if the file of this name is a workbook too small for it."""
    if name and suffix_of(name) == ".xlsx" and (rows > _MAX_ROWS or columns > _MAX_COLUMNS):
        raise InputError(f"{name} would have {rows:,} rows and {columns:,} columns, but {_TOO_LARGE}")


def write(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return a workbook of one sheet, in which text is never a formula or a link."""
    file = io.BytesIO()
    with require_writer().Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        styles = {kind: book.add_format({"num_format": form}) for kind, form in _TIME_FORMATS.items()}
        for line, row in enumerate(rows):
            for column, value in enumerate(row):
                # The general method would take some text for formulas and links.
                write_cell = sheet.write_string if value and isinstance(value, str) else sheet.write
                if write_cell(line, column, value, styles.get(type(value))):
                    raise InputError(_TOO_LARGE)
    return file.getvalue()


def _spelling(value: Any) -> str:
    """A workbook stores whole numbers as floats."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).replace("\0", "")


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
