import datetime
import gzip
import io
import sys

import numpy as np
import pytest

import lehr
from lehr.base.errors import MissingExtraError
from lehr.formats.source import Source
from lehr.formats.tables import grid
from lehr.formats.tables.table import Table, write_table

CLEAN = "town,east,north\nKöln,1.5,-2\nSão Paulo,0.25,1200\nL'Aquila,-3,4.75\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   ").replace("São Paulo", '"São Paulo"'),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"\n',
    "title": "Our towns, by size\nMay 2024\n\n" + CLEAN,
    "padded title": "Our towns;;\n;;\n" + GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "letter case and units": CLEAN.replace("town,east,north", "TOWN,East (m), North [m]"),
    "minus sign": CLEAN.replace("-", "−"),
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "german thousands": GERMAN.replace("1200", "1.200,0"),
    "french thousands": GERMAN.replace("1200", "1\u202f200"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


def table(contents, expected=("town", "east", "north"), **options):
    return Table.read(
        Source("t.csv", contents if isinstance(contents, bytes) else contents.encode()), expected, **options
    )


def workbook(*sheets):
    pytest.importorskip("python_calamine")
    file = io.BytesIO()
    with pytest.importorskip("xlsxwriter").Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for line, row in enumerate(rows):
                sheet.write_row(line, 1, row)
    return file.getvalue()


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("expected", [(), ("east", "north")])
def test_a_table_reads_the_same_however_it_was_saved(form, expected):
    found = table(SAVED[form], expected)
    assert found.text(found.index("town")) == ["Köln", "São Paulo", "L'Aquila"]
    assert found.numbers([found.index("east"), found.index("north")]).tolist() == [[1.5, -2], [0.25, 1200], [-3, 4.75]]


@pytest.mark.parametrize("form", sorted(SAVED.keys() - {"title", "padded title", "empty rows", "no last line end"}))
def test_writing_back_changes_nothing(form):
    saved = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    assert table(saved).reordered(range(3), ".csv") == saved


def test_reordering_keeps_titles_quotes_and_line_breaks_in_cells():
    saved = 'Round one;;\r\ntown;east;north\r\n"a";1,50;007\r\n;;\r\n"b\r\nc";-2;3'
    found = table(saved)
    assert found.reordered([1, 0], ".csv") == b'Round one;;\r\ntown;east;north\r\n"b\r\nc";-2;3\r\n"a";1,50;007\r\n'
    assert [found.line(row) for row in (-1, 0, 1)] == [2, 3, 5]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_text_stays_text_and_numbers_stay_numbers(delimiter):
    names = ["=1+1", "@home", "-2+3", "+A1", "-", "-1e-3", "'s-Hertogenbosch"]
    saved = "east,town,north\n" + "".join(f"-1.5,{name},+2\n" for name in names)
    written = table(saved.replace(",", delimiter)).reordered(range(7), ".csv")
    guarded = ["'=1+1", "'@home", "'-2+3", "'+A1", *names[4:]]
    assert written.decode().splitlines()[1:] == [delimiter.join(["-1.5", name, "+2"]) for name in guarded]
    assert table(written).text(1) == names
    assert table(written).reordered(range(7), ".csv") == written
    assert write_table([["=a", -1.5]], ".csv") == b"'=a,-1.5\n"


def test_missing_cells_are_nan_on_request():
    found = table("town,east,north\na,,NA\nb,n/a,#N/A\nc,NaN,1\nd,2\n")
    assert np.isnan(found.numbers([1, 2], missing=True)).tolist() == [[1, 1], [1, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,2\n\nb,3,four", "line 4: column 'north': 'four' is not a number"),
        ("a,1_0,2", "line 2: column 'east': '1_0' is not a number"),
        ("a,1,inf", "'inf' is not a finite number"),
        ("a,1,2\nb,,3", "line 3: column 'east': an empty cell is where a number is needed"),
        ("a,1,NA", "'NA' is where a number is needed"),
        ('a,"1,200",3', "line 2: column 'east': '1,200' has a comma that may mark decimals or thousands"),
        ('a,"1,5",2\nb,3,1.200', "line 3: column 'north': '1.200' mixes with"),
        ('a,"1,200.5","2,5"', "'2,5' is not a number"),
        ("a,1,2\nParis, France,3,4\nb,5,6", "line 3: there are 4 cells, but 3 on line 1"),
        ('a,1,2\n"b,3,4\nc,5,6', "line 3: a quotation mark"),
    ],
)
def test_a_bad_cell_is_named(rows, message):
    with pytest.raises(lehr.InputError, match=f"t.csv.*{message}"):
        found = table(f"town,east,north\n{rows}\n")
        found.check_rows()
        found.numbers([1, 2])


def test_points_beside_semicolons_must_show_that_they_mark_decimals():
    assert table("east;north\n1.400;2.5\n").numbers([0, 1]).tolist() == [[1.4, 2.5]]
    with pytest.raises(lehr.InputError, match=r"line 2: column 'north': '1\.400' has a point that may mark"):
        table("east;north\n28;1.400\n").numbers([0, 1])


def test_a_row_of_totals_is_refused_but_a_place_called_total_is_not():
    assert len(table("town,east\na,1\nb,2\nTotal,5\n").numbers([1])) == 3
    with pytest.raises(lehr.InputError, match="line 4: this looks like a row of totals"):
        table("town,east\na,1\nb,2\nTotal,3\n").numbers([1])


def test_columns_are_found_by_name_or_named_as_missing():
    found = table("a,A,Price (€),,\n1,2,3,,\n", ())
    assert (found.index("A"), found.index("price"), found.find("cost"), found.width) == (1, 2, None, 3)
    with pytest.raises(lehr.InputError, match="no column 'cost'; the header on line 1 has 'a', 'A', 'Price"):
        found.index("cost")
    with pytest.raises(lehr.InputError, match=r"columns 1 \('a'\) and 2 \('A'\) could both be"):
        found.find("a", "alpha")


def test_a_workbook_keeps_its_values_and_their_types():
    rows = [["Towns"], [], ["town", "east", "seen"], ["007", 1.5, datetime.date(2024, 5, 1)], ["b", -2, True]]
    found = table(workbook([["Read me"]], rows))
    assert (found.sheet, found.text(0), found.line(1)) == ("Sheet2", ["007", "b"], 5)
    assert found.reordered([1, 0], ".csv") == b"Towns,,\ntown,east,seen\nb,-2,True\n007,1.5,2024-05-01\n"
    assert table(found.reordered([1, 0], ".xlsx")).reordered([1, 0], ".csv") == found.reordered([0, 1], ".csv")


def test_text_becomes_a_workbook_without_formulas():
    calamine = pytest.importorskip("python_calamine")
    found = table("town;east;north\n=1+1;1,5;007\n{=A1};2;http://a\n")
    found.numbers([1])
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(found.reordered([0, 1], ".xlsx")))
    sheet = book.get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1:] == [["=1+1", 1.5, "007"], ["{=A1}", 2, "http://a"]]


def test_several_fitting_sheets_need_a_choice():
    saved = workbook([["town", "east"], ["a", 1]], [["town", "east"], ["b", 2]])
    assert table(saved, sheet=2).text(0) == ["b"]
    with pytest.raises(lehr.InputError, match="--instance: 1 for 'Sheet1', 2 for 'Sheet2'"):
        table(saved)
    with pytest.raises(lehr.InputError, match="no sheet 3"):
        table(saved, sheet=3)


def test_a_missing_extra_is_named(monkeypatch):
    saved = workbook([["a"]])
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(MissingExtraError, match="'xlsx' extra"):
        table(saved)


@pytest.mark.parametrize(
    ("saved", "message"), [("", "empty"), (",,\n,,\n", "empty"), (gzip.compress(bytes(99), mtime=0), "neither")]
)
def test_a_file_that_is_no_table_is_refused(saved, message):
    with pytest.raises(lehr.InputError, match=message):
        table(saved)


def test_too_many_cells_are_refused(monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 11)
    with pytest.raises(lehr.InputError, match="limit of 11 cells"):
        table(CLEAN)
