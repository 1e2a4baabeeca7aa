"""Workbooks of every kind, as the libraries that people use write them."""

import struct
import zipfile

import pandas as pd
import pytest

import lehr
from lehr.formats.source import Source
from lehr.formats.tables.examples import read_examples
from lehr.formats.tables.table import Table
from tests.cli.test_crack import lehr as command

PLACES = [["name", "x", "y"], ["a", 0, 0], ["b", 3, 4], ["c", 0, 4], ["d", 3, 0]]


def cells_of(rows, top=0, left=0):
    return {(top + r, left + c): value for r, row in enumerate(rows) for c, value in enumerate(row)}


def by_xlsxwriter(path, cells):
    with pytest.importorskip("xlsxwriter").Workbook(path) as book:
        sheet = book.add_worksheet()
        for place, value in cells.items():
            sheet.write(*place, value)


def by_openpyxl(path, cells):
    book = pytest.importorskip("openpyxl").Workbook()
    for (row, column), value in cells.items():
        book.active.cell(row + 1, column + 1, value)
    book.save(path)


def by_xlwt(path, cells):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    sheet = book.add_sheet("places")
    for place, value in cells.items():
        sheet.write(*place, xlwt.Formula(value[1:]) if str(value).startswith("=") else value)
    book.save(path)


def by_odfpy(path, cells):
    book = pytest.importorskip("odf.opendocument").OpenDocumentSpreadsheet()
    from odf import table

    sheet, last_row = table.Table(name="places"), -1
    for row in sorted({row for row, _ in cells}):
        if row > last_row + 1:
            sheet.addElement(gap := table.TableRow(numberrowsrepeated=row - last_row - 1))
            gap.addElement(table.TableCell())
        sheet.addElement(line := table.TableRow())
        last_row, last = row, -1
        for column, value in sorted((c, value) for (r, c), value in cells.items() if r == row):
            if column > last + 1:
                line.addElement(table.TableCell(numbercolumnsrepeated=column - last - 1))
            text = {"formula": f"of:{value}"} if str(value)[0] == "=" else {"valuetype": "string", "stringvalue": value}
            line.addElement(
                table.TableCell(**text if isinstance(value, str) else {"valuetype": "float", "value": value})
            )
            last = column
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


def as_xlsb(path, cells):
    """No Python library writes this format, so these are the fewest records of [MS-XLSB] that make a workbook."""

    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(148, bytes(16)) + record(145)
    for (row, column), value in sorted(cells.items()):
        kind, body = (6, string(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
        sheet += record(0, struct.pack("<I", row) + bytes(13)) + record(kind, struct.pack("<II", column, 0) + body)
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile(path, "w") as archive:
        book = record(156, bytes(8) + string("rId1") + string("places")) + record(144) + record(132)
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("_rels/.rels", link.format("rId1", kinds + "officeDocument", "xl/workbook.bin"))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", link.format("rId1", kinds + "worksheet", "worksheets/sheet1.bin")
        )
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146))


WITH_FORMULAS = [
    (by_xlsxwriter, "xlsx"),
    (by_openpyxl, "xlsx"),
    (by_openpyxl, "xlsm"),
    (by_xlwt, "xls"),
    (by_odfpy, "ods"),
]
WRITERS = [*WITH_FORMULAS, (as_xlsb, "xlsb")]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    pytest.importorskip("python_calamine")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_every_kind_of_workbook_is_read(write, suffix):
    write(f"places.{suffix}", cells_of(PLACES, 2, 1))
    table = Table.read(Source.open(f"places.{suffix}"))
    assert (table.names, table.line(0)) == (PLACES[0], 4)
    assert table.numbers([1, 2]).tolist() == [row[1:] for row in PLACES[1:]]
    assert lehr.solve(lehr.read(f"places.{suffix}"), seed=0).value == 14


@pytest.mark.parametrize(("write", "suffix"), WITH_FORMULAS)
def test_a_formula_with_no_saved_value_is_neither_zero_nor_empty(write, suffix):
    write(f"places.{suffix}", cells_of(PLACES, 2, 1) | {(4, 2): "=1+2"})
    with pytest.raises(lehr.InputError, match=r"line 5: .* holds a formula with no saved value"):
        lehr.read(f"places.{suffix}")
    write(f"edges.{suffix}", cells_of([["source", "target", "weight"], [1, 2, "=1+2"], [2, 3, 1], [1, 3, 1]]))
    with pytest.raises(lehr.InputError, match=r"line 2: .*(no saved value|UNCALCULATED)"):
        lehr.read(f"edges.{suffix}")
    write(f"extra.{suffix}", cells_of(PLACES) | {(0, 3): "cost", (1, 3): "=1+2"})
    assert lehr.read(f"extra.{suffix}").size == 4
    write(f"square.{suffix}", cells_of([[1, 2], [2, 1], ["=1+2", "=2+2"]]))
    for format in "matrix", "coo":
        with pytest.raises(lehr.InputError, match="formula with no saved value"):
            lehr.read(f"square.{suffix}", format=format)
    with pytest.raises(lehr.InputError, match="cell C5"):
        read_examples(f"places.{suffix}", "y", [], None, drop_incomplete=True)
    assert "cell C5" in command("complete", f"places.{suffix}", "--out", "filled.csv", status=2).stderr


def test_formulas_that_have_values_or_are_not_read_do_no_harm():
    with pytest.importorskip("xlsxwriter").Workbook("table.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y", "twice"])
        for row in range(1, 5):
            sheet.write_row(row, 1, [row % 2, f"=2*A{row + 1}"])
            sheet.write_formula(row, 0, f"={row}+1", None, row + 1)
    assert read_examples("table.xlsx", "y", ["twice"], None, drop_incomplete=False).columns[0].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_a_far_cell_is_refused_before_the_sheet_is_loaded(write, suffix):
    write(f"places.{suffix}", cells_of(PLACES) | {(59_999, 255): "stray"})
    with pytest.raises(lehr.InputError, match="reaches to row 60,000 and column IV"):
        lehr.read(f"places.{suffix}")


def test_an_older_workbook_is_completed_into_a_new_one():
    rows = [["tax", "roads"], *[["yes", "yes"], ["no", "no"]] * 6, ["yes", "?"]]
    by_xlwt("votes.xls", cells_of(rows))
    command("complete", "votes.xls", "--out", "votes.xlsx", "--seed", "0")
    assert pd.read_excel("votes.xlsx", engine="openpyxl").iloc[-1].tolist() == ["yes", "yes"]


@pytest.mark.parametrize("name", ["x.xls", "x.ODS", "x.npy", "x.parquet", "x.json", "x.xlsb.gz"])
@pytest.mark.parametrize(
    "call", ["select --predict y", "formula --predict y", "probit --predict y --new b", "complete"]
)
def test_a_name_that_promises_another_format_is_refused_before_the_table_is_read(call, name):
    assert "cannot be saved as" in command(*call.split(), "absent.csv", "--out", name, status=2).stderr
