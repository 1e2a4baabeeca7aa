"""What calamine does not tell of a sheet: how far its cells reach, and which formulas were never calculated.

It allocates the whole rectangle around a sheet's cells, and gives such a formula as 0 or as empty.
"""

import functools
import io
import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from lehr.base.errors import require

_FILLED = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']([A-Z]{1,3})(\d+)["'][^>]*+(?<!/)>(?!</)""")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c(\s[^>]*+)(?<!/)>\s*+<(?:\w+:)?f\b([^>]*+)(?:(?<=/)>|>[^<]*+<[^>]*+>)\s*+(?:<(?:\w+:)?v\b[^>]*+>([^<]*+))?"
)
_REFERENCE = re.compile(rb"""\s(?:r|ref)=["']([A-Z]{1,3})(\d+)(?::([A-Z]{1,3})(\d+))?["']""")
_ODF_TABLE, _ODF_OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{each}:1.0}}" for each in ("table", "office"))
# Record types of the binary formats, from [MS-XLS] and [MS-XLSB].
_XLS_FORMULA, _XLS_SHEET, _XLS_END, _XLS_ENCRYPTED = 0x06, 0x85, 0x0A, 0x2F
_XLS_CELLS = frozenset({_XLS_FORMULA, 0xBD, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E})
_XLS_EMPTY_RESULT = b"\x03\0\0\0\0\0\xff\xff"
_XLSB_ROW, _XLSB_CELLS = 0, range(2, 12)


@dataclass
class SheetSurvey:
    """Rows and columns are counted from 1.

    Attributes:
        filled: How many cells hold something.
        uncalculated: The row and column of each formula that has no saved value.
    """

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    filled: int = 0
    uncalculated: list[tuple[int, int]] = field(default_factory=list)

    def add(self, row: int, column: int) -> None:
        self.rows.add(row)
        self.columns.add(column)
        self.filled += 1

    @property
    def area(self) -> int:
        if not self.filled:
            return 0
        return (max(self.rows) - min(self.rows) + 1) * (max(self.columns) - min(self.columns) + 1)


@functools.cache
def column_number(letters: str | bytes) -> int:
    codes = letters.encode() if isinstance(letters, str) else letters
    return functools.reduce(lambda number, code: 26 * number + code - ord("A") + 1, codes, 0)


@functools.cache
def column_letters(column: int) -> str:
    return column_letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""


def sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where each sheet of an `.xlsx` file lies, by its name, in order."""
    book, links = (ElementTree.XML(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels"))
    targets = {each.get("Id"): posixpath.join("/xl", each.attrib["Target"]) for each in links}
    return {
        entry.attrib["name"]: posixpath.normpath(targets[link]).lstrip("/")
        for entry in book.iterfind(".//{*}sheet")
        for name, link in entry.items()
        if name.endswith("}id") and link in targets
    }


def survey_xlsx(archive: zipfile.ZipFile, sheet: str) -> SheetSurvey:
    survey, data = SheetSurvey(), archive.read(sheet_paths(archive)[sheet])
    for cell in _FILLED.finditer(data):
        survey.add(int(cell[2]), column_number(cell[1]))
    # XlsxWriter saves 0 for every formula, and asks whoever opens the file to calculate them.
    stale = re.search(rb"""fullCalcOnLoad=["'](1|true)""", archive.read("xl/workbook.xml"))
    for cell in _FORMULA.finditer(data) if re.search(rb"[<:]f[\s>/]", data) else ():
        # A spreadsheet saves a result of no characters as a string.
        blank = not cell[3] and (stale or not re.search(rb"""\st=["'](str|inlineStr)""", cell[1]))
        spills = re.search(rb"""\st=["']array""", cell[2]) and _REFERENCE.search(cell[2])
        zero = stale and cell[3] == b"0" and not re.search(rb"""\st=["']b""", cell[1])
        if (blank or zero) and (place := spills or _REFERENCE.search(cell[1])):
            top, left = int(place[2]), column_number(place[1])
            bottom, right = int(place[4] or top), column_number(place[3] or place[1])
            rows = range(top, min(bottom, max(survey.rows, default=top)) + 1)
            columns = range(left, min(right, max(survey.columns, default=left)) + 1) if spills else [left]
            survey.uncalculated += [(r, c) for r in rows[: 1 + survey.filled // len(columns)] for c in columns]
    return survey


def survey_xlsb(archive: zipfile.ZipFile) -> Iterator[SheetSurvey]:
    """Only spreadsheets write this format, and they save values."""
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.bin", name):
            survey, data, at, row = SheetSurvey(), archive.read(name), 0, 0
            while at < len(data):
                kind, at = _varint(data, at)
                size, at = _varint(data, at)
                if kind == _XLSB_ROW:
                    row = struct.unpack_from("<I", data, at)[0] + 1
                elif kind in _XLSB_CELLS:
                    survey.add(row, struct.unpack_from("<I", data, at)[0] + 1)
                at += size
            yield survey


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 4], 1):
        value |= (byte & 0x7F) << 7 * (count - 1)
        if byte < 0x80:
            return value, at + count
    raise ValueError("a record is cut short")


def survey_xls(file: bytes) -> Iterator[SheetSurvey]:
    """Every sheet, in order. An encrypted file has none."""
    with require("olefile", "xlsx").OleFileIO(io.BytesIO(file)) as container:
        data = next((container.openstream(name).read() for name in ("Workbook", "Book") if container.exists(name)), b"")
    for kind, entry in _xls_records(data, 0):
        if kind == _XLS_ENCRYPTED:
            return
        if kind == _XLS_SHEET:
            survey, calculated = SheetSurvey(), False
            for inner, body in _xls_records(data, struct.unpack_from("<I", entry)[0]):
                if inner in _XLS_CELLS:
                    row, column = (each + 1 for each in struct.unpack_from("<HH", body))
                    survey.add(row, column)
                    if inner == _XLS_FORMULA and body[6:14] == _XLS_EMPTY_RESULT:
                        survey.uncalculated.append((row, column))
                    elif inner == _XLS_FORMULA:
                        calculated = True
            # xlwt saves an empty string for every formula, which a spreadsheet does for only some.
            if calculated:
                survey.uncalculated.clear()
            yield survey


def _xls_records(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while at + 4 <= len(data):
        kind, size = struct.unpack_from("<HH", data, at)
        if kind == _XLS_END:
            return
        yield kind, data[at + 4 : at + 4 + size]
        at += 4 + size


def survey_ods(archive: zipfile.ZipFile) -> Iterator[SheetSurvey]:
    """Every sheet, in order."""
    survey, row = SheetSurvey(), 1
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODF_TABLE}table":
            yield survey
            survey, row = SheetSurvey(), 1
        elif element.tag == f"{_ODF_TABLE}table-row":
            column, height = 1, int(element.get(f"{_ODF_TABLE}number-rows-repeated", 1))
            for cell in element:
                width = int(cell.get(f"{_ODF_TABLE}number-columns-repeated", 1))
                saved = len(cell) or any(key.startswith(_ODF_OFFICE) and key.endswith("value") for key in cell.attrib)
                if saved:
                    survey.add(row, column)
                    survey.add(row + height - 1, column + width - 1)
                elif cell.get(f"{_ODF_TABLE}formula"):
                    survey.add(row, column)
                    survey.uncalculated.append((row, column))
                column += width
            row += height
            element.clear()
