"""What every reader of problems is handed, and what it returns."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lehr.base.errors import FileError
from lehr.formats.rows import NumberRows, comments_of
from lehr.formats.source import Source
from lehr.formats.tables.cells import is_number
from lehr.formats.tables.grid import CellGrid, as_lines
from lehr.formats.tables.table import MAX_TITLE_ROWS, Table, choose_sheet, name_key, read_grids

if TYPE_CHECKING:
    from lehr.formats.tours.cities import Cities


@dataclass(frozen=True)
class ProblemFile:
    """A problem, its file's name and format, notes of what was assumed in reading it, and a tour's cities."""

    problem: Any
    name: str
    format: str
    notes: list[str]
    cities: "Cities | None" = None


@dataclass
class ReadRequest:
    """A file and the caller's options. A reader adds to `notes` whatever it had to decide.

    It fills `vertex_weights` only if it `weighs_vertices`.
    """

    source: Source
    instance: int | None = None
    maximize: bool | None = None
    closed: bool | None = None
    first: str | int | None = None
    last: str | int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    find: str | None = None
    colours: int | None = None
    notes: list[str] = field(default_factory=list)
    vertex_weights: dict[Hashable, Any] = field(default_factory=dict)
    instances: int = 1
    offset: float = 0
    sheet: CellGrid | None = None

    @property
    def weighs_vertices(self) -> bool:
        return self.find not in (None, "colouring")

    def open_sheet(self, expected: Collection[str]) -> None:
        """Let one sheet stand for the workbook, so that it is recognised and read as its CSV file would be."""
        sheets = read_grids(self.source)
        self.sheet = sheet = sheets[0]
        # With one sheet, `instance` is left to choose among the problems on it.
        if len(sheets) > 1:
            self.sheet = sheet = choose_sheet(sheets, expected, self.instance)
            self.instance = None
        self.source = as_lines(self.source, sheet.lines, map(sheet.row, range(len(sheet))))
        self.notes.append(f"sheet {sheet.sheet!r}")

    def sheet_headings(self) -> list[str]:
        """The last row of several cells above a sheet's numbers, even if a list would take it for a comment."""
        headings: list[str] = []
        for row in map(self.sheet.row, range(min(len(self.sheet), MAX_TITLE_ROWS))) if self.sheet else ():
            cells = [cell for cell in row if cell.strip()]
            if is_number(cells[0]):
                return headings
            if len(cells) > 1 and not any(map(is_number, cells)):
                headings = list(map(name_key, cells))
        return headings

    @cached_property
    def rows(self) -> NumberRows:
        return NumberRows(self.source)

    @cached_property
    def comments(self) -> list[str]:
        return comments_of(self.source)

    def table(self, expected: Collection[str] = ()) -> Table:
        return Table.of(self.sheet or read_grids(self.source)[0], expected)

    def no_such_instance(self) -> FileError:
        if self.instances > 1:
            return self.source.error(f"the file holds {self.instances} problems; choose one with --instance, from 1")
        return self.source.error(f"there is no instance {self.instance or 1}: the file holds {self.instances}")
