"""What every reader is handed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from lehr.formats.rows import Rows
from lehr.formats.source import Source
from lehr.run.errors import FileError

if TYPE_CHECKING:
    from lehr.formats.tables.table import Table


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

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.source)

    def table(self, expected: Collection[str] = ()) -> "Table":
        """The file as a table. `instance` picks a workbook's sheet."""
        from lehr.formats.tables.table import Table

        table = Table.read(self.source, expected, self.instance)
        self.instances = self.instance or 1
        if table.sheet:
            self.notes.append(f"sheet {table.sheet!r}")
        return table

    def no_such_instance(self) -> FileError:
        if self.instances > 1:
            return self.source.error(f"the file holds {self.instances} problems; choose one with --instance, from 1")
        return self.source.error(f"there is no instance {self.instance or 1}: the file holds {self.instances}")
