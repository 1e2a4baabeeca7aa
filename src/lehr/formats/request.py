"""What every reader is handed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lehr.formats.rows import Rows
from lehr.formats.source import Source
from lehr.formats.tables.grid import Grid, as_lines
from lehr.formats.tables.table import Table, choose_sheet
from lehr.run.errors import FileError


@dataclass
class Request:
    """A file and the caller's options. A reader adds to `notes` whatever it had to decide."""

    source: Source
    instance: int | None = None
    maximize: bool | None = None
    closed: bool | None = None
    first: str | int | None = None
    last: str | int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    instances: int = 1
    sheet: Grid | None = None

    @property
    def has_tour_options(self) -> bool:
        return (self.closed, self.first, self.last, self.columns) != (None, None, None, {})

    def open_sheet(self, expected: Collection[str]) -> None:
        """Let one sheet stand for the workbook, so that it is told and read as its CSV file would be."""
        self.sheet = sheet = choose_sheet(self.source, expected, self.instance)
        self.source = as_lines(self.source, sheet.lines, map(sheet.row, range(len(sheet))))
        self.instance = None
        self.notes.append(f"sheet {sheet.sheet!r}")

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.source)

    def table(self, expected: Collection[str] = ()) -> Table:
        return Table.of(self.sheet or choose_sheet(self.source), expected)

    def no_such_instance(self) -> FileError:
        if self.instances > 1:
            return self.source.error(f"the file holds {self.instances} problems; choose one with --instance, from 1")
        return self.source.error(f"there is no instance {self.instance or 1}: the file holds {self.instances}")
