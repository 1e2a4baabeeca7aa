"""Tables as `.xlsx` workbooks, which need the `xlsx` extra. Only values are read, not styles or formulas."""

import io
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from lehr.base.errors import InputError, require
from lehr.formats.source import ZIP, Source, suffix_of
from lehr.formats.tables.grid import CellGrid, Copies, check_cells
from lehr.formats.tables.sheet_copies import workbook_with

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_TOO_LARGE = (
    f"a workbook holds at most {_MAX_ROWS:,} rows, {_MAX_COLUMNS:,} columns and "
    f"{_MAX_CHARACTERS:,} characters in a cell; save a .csv file"
)
_TIME_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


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
        return workbook_with(self.source, self.sheet, self._first_column, copies)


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
