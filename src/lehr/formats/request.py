"""What every reader is handed."""

from dataclasses import dataclass, field
from functools import cached_property

from lehr.formats.rows import Rows
from lehr.formats.source import FileError, Source


@dataclass
class Request:
    """A file and the caller's options. A reader adds to `notes` whatever it had to decide."""

    source: Source
    instance: int | None = None
    maximize: bool | None = None
    notes: list[str] = field(default_factory=list)
    instances: int = 1

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.source)

    def no_such_instance(self) -> FileError:
        if self.instances > 1:
            return self.source.error(f"the file holds {self.instances} problems; choose one with --instance, from 1")
        return self.source.error(f"there is no instance {self.instance or 1}: the file holds {self.instances}")
