"""What a reader finds in a file of tours, and how people refer to its cities."""

import difflib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.formats.source import Source
from lehr.formats.tables.cells import as_id, normalized_name
from lehr.formats.tables.table import Table
from lehr.tours.limits import MAX_CITIES, MAX_MATRIX_CITIES

_MAX_NAMES_COMPARED = 10_000


@dataclass(frozen=True)
class Cities:
    """The parts of a `Tsp`.

    Attributes:
        labels: All whole numbers, which then differ, or all text.
        table: The table of places, with a row for each city.
        columns: The names of its columns that were used, by their role.
    """

    labels: Sequence[Hashable]
    points: NDArray[np.float64] | None = None
    metric: str = "euclidean"
    matrix: NDArray[Any] | None = None
    fixed_edges: Sequence[tuple[int, int]] = ()
    table: Table | None = None
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def named(self) -> bool:
        return bool(self.labels) and isinstance(self.labels[0], str)

    @property
    def numbers(self) -> Sequence[Hashable]:
        """What a `.tour` file calls the cities: their ids if they have any, and otherwise their places from 1."""
        return range(1, len(self.labels) + 1) if self.named else self.labels

    @cached_property
    def by_name(self) -> dict[str, int]:
        """Each city by its label as text. A name that several cities share gives −1."""
        return _index(self.labels, str)

    @cached_property
    def _by_normalized_name(self) -> dict[str, int]:
        return _index(self.labels, normalized_name)

    def lookup(self, name: str) -> int | None:
        """The city of this name, in any letter case if there is no exact match; −1 if there are several."""
        city = self.by_name.get(name)
        if city is not None:
            return city
        return self._by_normalized_name.get(normalized_name(name)) if self.named else self.by_name.get(str(as_id(name)))

    def find(self, option: str, name: object) -> int:
        """The city that an option names. Where cities have names, a number counts them from 1."""
        city = self.lookup(text := str(name).strip())
        if city is None and self.named and 1 <= (number := as_id(text) or 0) <= len(self.labels):
            return number - 1
        if city is None or city < 0:
            raise InputError(f"{option}: {self.explain(text)}")
        return city

    def explain(self, name: str) -> str:
        """Say why a name gives no one city."""
        if self.lookup(name) is not None:
            places = [
                str(city + 1)
                for city, label in enumerate(self.labels)
                if normalized_name(label) == normalized_name(name)
            ]
            return f"several cities are called {name[:40]!r}; use their numbers, such as {' or '.join(places[:2])}"
        if self.named and as_id(name) is None:
            close = difflib.get_close_matches(name[:100], list(map(str, self.labels[:_MAX_NAMES_COMPARED])), 1)
            return f"there is no city {name[:40]!r}" + "".join(f"; did you mean {match!r}?" for match in close)
        numbers: Any = self.numbers
        return f"there is no city {name[:40]!r}; their numbers run from {min(numbers)} to {max(numbers)}"


def check_count(source: Source, count: int, *, matrix: bool = False, line: int | None = None) -> None:
    limit = MAX_MATRIX_CITIES if matrix else MAX_CITIES
    if count > limit:
        raise source.error(
            f"there are {count:,} cities; the limit is {limit:,}{' for a matrix' if matrix else ''}", line
        )
    if count < 1:
        raise source.error("there are no cities", line)


def _index(labels: Sequence[Hashable], spell: Callable[[Any], str]) -> dict[str, int]:
    index: dict[str, int] = {}
    for city, name in enumerate(map(spell, labels)):
        index[name] = -1 if name in index else city
    return index
