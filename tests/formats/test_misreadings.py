"""Files that look like something else give the clean file's result, or an error that names the cause."""

from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.formats.solutions import as_file, read_numbers, read_solution
from lehr.formats.source import Source
from lehr.formats.tables.table import Table, write_table


def workbook(rows):
    pytest.importorskip("python_calamine")
    return write_table(rows, ".xlsx")


@pytest.mark.parametrize(
    ("delimiter", "odd"), [("\t", "1,2"), ("\t", "1,00,000"), ("|", "0,5"), (";", "1,00,000"), (";", "1,2,3")]
)
def test_an_odd_cell_in_another_column_does_not_settle_a_comma(delimiter, odd):
    text = f"code;price\n{odd};1,200\n7;950\n".replace(";", delimiter)
    with pytest.raises(lehr.InputError, match="decimals or thousands"):
        Table.read(Source("t.csv", text.encode())).numbers([1])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("labels", [["a", "b", "total"], [" a", "a", "a "], ["'=y", "=y", '"y"'], ["# a", "", (1, 2)]])
def test_a_saved_solution_is_read_back(labels, suffix):
    pytest.importorskip("python_calamine")
    saved = as_file(SimpleNamespace(labels=labels, solution=np.array([4, 3, 7])), suffix)
    assert read_numbers(Source(f"s{suffix}", saved), labels).tolist() == [4, 3, 7]


@pytest.mark.parametrize("name", ["s.csv", "s.txt"])
@pytest.mark.parametrize("text", [b"a,-\nb,+\nc,+\n", b"[0, 1,\n1]\n", b"# value, 7\na,0\nb,1\nc,1\n"])
def test_a_solution_reads_alike_under_either_name(text, name):
    assert read_solution(Source(name, text), lehr.Qubo(np.eye(3), labels=[*"abc"]), []).tolist() == [0, 1, 1]


def test_a_sheet_of_whole_coordinates_is_no_graph(read):
    stops = workbook([["# of stop", "x", "y"], [1, 3, 4], [2, 6, 8]])
    assert read(stops).evaluate([0, 1]) == 10
    with pytest.raises(lehr.InputError, match="give --format"):
        read(workbook([["Ost", "Nord"], [1, 2], [3, 4], [5, 9], [7, 8]]))
    assert read(workbook([["i", "j", "w"], [1, 2, 5], [2, 3, 1], [3, 4, 1], [1, 4, 2]])).size == 4


@pytest.mark.parametrize("text", ["l 2000\n2 3\n3 4\n", "a b 2000\n2 3 1\n3 4 1\n"])
def test_a_first_edge_is_not_a_title_with_a_year(read, text):
    with pytest.raises(lehr.InputError, match="line 1"):
        read(text, format="maxcut")


@pytest.mark.parametrize(("top", "labels"), [("a,b,e", [*"abe"]), ("My small matrix", [0, 1, 2])])
def test_names_above_a_matrix_are_its_labels(read, top, labels):
    assert list(read(f"{top}\n1,2,3\n4,5,6\n7,8,9\n", format="matrix").labels) == labels


def test_a_stray_byte_in_a_comment_leaves_a_models_names_alone(read):
    pytest.importorskip("highspy")
    model = b"\\ \xe9\x81\n" + "Maximize\n p: 5 café\nBinary\n café\nEnd\n".encode()
    assert list(read(model, "m.lp").labels) == ["café"]


def test_a_bundle_on_the_only_sheet_can_be_chosen_from(read):
    bundle = workbook([[2], [1, 1], [1, 1, 5], [2, 1], [2, 2, 7]])
    assert [read(bundle, instance=instance).size for instance in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("command", "size", "more"), [("sample", 16_382, []), ("sample", 3, ["--draws", "262144"]), ("solve", 2**20, [])]
)
def test_too_much_for_a_workbook_is_refused_before_the_run(tmp_path, monkeypatch, command, size, more):
    pytest.importorskip("xlsxwriter")
    monkeypatch.setattr(lehr, command, lambda *_, **__: pytest.fail("the run began"))
    (tmp_path / "g.mc").write_text(f"{size} 1\n1 2 1\n")
    result = CliRunner().invoke(main, [command, str(tmp_path / "g.mc"), "--out", str(tmp_path / "o.xlsx"), *more])
    assert result.exit_code
    assert "a workbook holds at most" in result.output
