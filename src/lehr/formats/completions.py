"""A table with missing values: its records and categories for a model, and the same table once they are imputed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.base.ordering import category_order
from lehr.formats.source import Source
from lehr.formats.tables.categories import Key, category_keys, folded, gaps_among, key_of
from lehr.formats.tables.cells import is_missing, is_number, is_text, without_guard
from lehr.formats.tables.columns import FEW, ColumnReading, why_left_out
from lehr.formats.tables.grid import CellGrid
from lehr.formats.tables.table import TOTALS, Table, choose_sheet, first_full_row, name_key, read_grids, write_table

_MAX_CATEGORIES, _MAX_NUMBERS = 256, 32

_TICKS = frozenset("x✓✔*")
Probabilities = Sequence[NDArray[np.float64]]

_NAMES_SHOWN = 5
# Columns with gaps that must stay, for each column that is modelled.
_MOST_UNFILLED = 5
# Numbers that a workbook shows just as they were written.
_PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)(?!-0$)-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?", re.ASCII)
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 500, 100


class Column(NamedTuple):
    """A column's cells as categories.

    Attributes:
        codes: Each cell's category, or −1 where it is missing.
        values: Each category in its commonest spelling.
        origins: For each category, a row that spells it so.
        gaps: The spellings that were taken as missing.
        obstacle: Why the cells are no categories, if they are not. Then `codes` only tell which are missing.
    """

    codes: NDArray[np.int16]
    values: list[str]
    origins: list[int]
    gaps: set[str]
    obstacle: str

    @property
    def n_missing(self) -> int:
        return int((self.codes < 0).sum())


def read_column(name: str, cells: list[str], missing: Sequence[str], *, categorical: bool = False) -> Column:
    """`missing` replaces the usual spellings of a missing value, if it is given. An empty cell always is one."""
    counts = Counter(cells)
    gaps = gaps_among(counts, missing)
    keys = category_keys(cell for cell in counts if cell not in gaps)
    totals: Counter[Key] = Counter()
    for cell, key in keys.items():
        totals[key] += counts[cell]
    obstacle = ""
    if not categorical or not totals:
        numeric = all(isinstance(key, Decimal) for key in totals)
        values = {cell: float(key) if numeric else cell for cell, key in keys.items()}
        column = np.array([values.get(cell) for cell in cells], float if numeric else object)
        obstacle = why_left_out(name, column) or _obstacle(totals, len(cells))
    if not obstacle and len(totals) > _MAX_CATEGORIES:
        obstacle = f"more than {_MAX_CATEGORIES} different values"
    commonest = {} if obstacle else {keys[cell]: cell for cell, _ in counts.most_common()[::-1] if cell in keys}
    order = sorted(commonest, key=lambda key: category_order(str(key)))
    numbers = {key: number for number, key in enumerate(order)}
    codes = {cell: numbers.get(key, 0) for cell, key in keys.items()} | dict.fromkeys(gaps, -1)
    return Column(
        np.fromiter(map(codes.__getitem__, cells), np.int16, len(cells)),
        [without_guard(commonest[key].strip()) for key in order],
        [cells.index(commonest[key]) for key in order],
        {cell.strip() for cell in gaps},
        obstacle,
    )


def _obstacle(totals: Counter[Key], rows: int) -> str:
    """Why a column that other commands would use cannot be filled from categories."""
    kinds, given = len(totals), totals.total()
    if kinds == 1 and (2 * given < rows or (given < rows and str(*totals).casefold() in _TICKS)):
        return "one value, where an empty cell may mean no"
    if kinds <= 2:
        return ""
    numbers = [key for key in totals if isinstance(key, Decimal)]
    if any(number != number.to_integral_value() for number in numbers) and 2 * len(numbers) > kinds:
        return "measurements or grey values"
    if kinds == given or (kinds > FEW and 2 * kinds > given):
        return "identifiers or measurements"
    scattered = len(numbers) == kinds and float(max(numbers)) - float(min(numbers)) > _MAX_NUMBERS
    if len(numbers) > _MAX_NUMBERS or (scattered and 2 * list(totals.values()).count(1) > kinds):
        return "measurements or grey values"
    return ""


class _ColumnGaps(NamedTuple):
    """One column's missing cells: their lines, and a row of probabilities for each."""

    column: int
    lines: list[int]
    probs: NDArray[np.float64]


class IncompleteTable:
    """A table read for completion. `probs` are always those of the missing cells of each column in `codes`.

    Attributes:
        codes: The category of each cell in the columns to model, or −1.
        sizes: How many categories each of those columns has.
        columns, modelled: All columns that were read, by their place, and the places of those to model.
        lines: The line of each record.
        spacers: How many empty rows were taken for spacing.
    """

    def __init__(
        self,
        path: str,
        *,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        missing: Sequence[str] = (),
        header: bool | None = None,
        instance: int | None = None,
    ) -> None:
        self.source = Source.open(path)
        self._grid = choose_sheet(read_grids(self.source), (), instance)
        self.table = table = _find_table(self._grid, header)
        self.names = [name or str(column + 1) for column, name in enumerate(table.names[: table.width])]
        self.lines, cells = self._records()
        self._ignored = set(map(table.index, ignore))
        read = [k for k in range(table.width) if k not in self._ignored]
        table.cells(read)  # Refuses formulas that have no value.
        declared = set(map(table.index, categorical))
        if both := declared & self._ignored:
            raise self.source.error(f"column {self.names[min(both)]!r} cannot be both ignored and used")
        # A column with neither name nor values is a margin.
        self.columns = {
            k: read_column(self.names[k], cells[:, k].tolist(), missing, categorical=k in declared)
            for k in read
            if table.names[k] or "".join(cells[:, k]).strip()
        }
        self._add_empty_records()
        self.modelled = [k for k, column in self.columns.items() if len(column.values) > 1]
        self._check_fillable()
        self.codes = np.column_stack([self.columns[k].codes for k in self.modelled]).astype(np.int64)
        self.sizes = [len(self.columns[k].values) for k in self.modelled]

    def check(self, suffix: str) -> None:
        """Fail now, before there is a fit to lose, if the table cannot be written in this format."""
        if suffix == ".xlsx" and self._grid.editable:
            self.written(self.uniform_probabilities(), suffix)

    def uniform_probabilities(self) -> Probabilities:
        counts = (self.codes < 0).sum(axis=0)
        return [np.full((count, size), 1 / size) for count, size in zip(counts, self.sizes, strict=True)]

    def written(self, probs: Probabilities, suffix: str) -> bytes:
        """The table with the likeliest value in each gap. It is the file as it came, unless `suffix` says otherwise."""
        copies: dict[int, dict[int, int]] = {}
        for gaps in self.gaps(probs):
            origins = self.lines[self.columns[gaps.column].origins][gaps.probs.argmax(axis=1)]
            for line, origin in zip(gaps.lines, origins.tolist(), strict=True):
                copies.setdefault(line, {})[gaps.column] = origin
        same_kind = self._grid.editable if suffix == ".xlsx" else not self._grid.sheet
        if same_kind and {suffix, self.source.suffix} != {".csv", ".tsv"}:
            return self._grid.file_with(copies) if copies else self.source.data
        rows = self._grid.rows_with(copies)
        return write_table((list(map(_typed, row)) for row in rows) if suffix == ".xlsx" else rows, suffix)

    def probabilities(self, probs: Probabilities, suffix: str) -> bytes:
        """A table with a row for each value that each gap may have, the chosen one first."""
        rows = [
            [cell["line"], cell["column"], value, probability]
            for cell in self.cells(probs)
            for value, probability in sorted(cell["probabilities"].items(), key=lambda pair: -pair[1])
        ]
        return write_table([["line", "column", "value", "probability"], *rows], suffix)

    def cells(self, probs: Probabilities) -> list[dict[str, Any]]:
        """The filled cells, in reading order."""
        cells: list[dict[str, Any]] = []
        for gaps in self.gaps(probs):
            name, values = self.names[gaps.column], self.columns[gaps.column].values
            for line, row in zip(gaps.lines, gaps.probs.tolist(), strict=True):
                each = dict(zip(values, row, strict=True))
                value = values[row.index(max(row))]
                cells.append({"line": line, "column": name, "value": value, "probabilities": each})
        return sorted(cells, key=lambda cell: cell["line"])

    def _records(self) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        """The lines and the cells of the rows that hold data."""
        table, grid = self.table, self._grid
        table.check_rows()
        if not len(table):
            raise self.source.error("the table has no rows below its header")
        cells, lines = table.cells(range(table.width), unread=True), grid.lines[-len(table) :]
        records = _are_records(table, cells)
        if grid.delimiter == " " and (short := records & (grid.widths[-len(table) :] < table.width)).any():
            cause = "a cell is missing, and between spaces it is unclear which; write ? for it"
            raise self.source.error(cause, int(lines[short.argmax()]))
        return lines[records], cells[records]

    def _add_empty_records(self) -> None:
        """An empty row amid the others is a record if any cell may be empty. If some never is, the row is spacing."""
        first, last = (self.table.line(-1) if self.table.headed else self.lines[0]), self.lines.max(initial=0)
        empty = [line for line, width in self._grid.blank_widths.items() if first < line < last and width > 1]
        self.spacers = 0 if all("" in column.gaps for column in self.columns.values()) else len(empty)
        if empty and not self.spacers:
            self.lines = np.append(self.lines, empty)
            for k, column in self.columns.items():
                self.columns[k] = column._replace(codes=np.pad(column.codes, (0, len(empty)), constant_values=-1))

    def _check_fillable(self) -> None:
        if not self.modelled:
            raise self.source.error(
                f"no column holds bits or categories to learn from: {self.listed(self.obstacles())}. "
                "Compare grey values or measurements with a threshold, put them in bands, or give --categorical"
            )
        unfilled, fillable = self.unfilled(), any(each.n_missing for each in self.columns.values() if each.values)
        # Among grey pictures, a few pixels at the edge have so few values that they pass for categories.
        if unfilled and (not fillable or len(unfilled) > _MOST_UNFILLED * len(self.modelled)):
            raise self.source.error(
                f"only bits and categories can be filled, but the gaps are in {self.listed(unfilled)}. "
                "Put such values in bands, or give --categorical or --ignore for their columns"
            )

    def gaps(self, probs: Probabilities) -> Iterator[_ColumnGaps]:
        learnt = dict(zip(self.modelled, probs, strict=True))
        for k, column in self.columns.items():
            if column.values:
                lines = self.lines[column.codes < 0].tolist()
                yield _ColumnGaps(k, lines, learnt.get(k, np.ones((len(lines), 1))))

    def obstacles(self) -> dict[int, str]:
        """Why each of the other columns is not modelled."""
        reasons = {k: each.obstacle or "constant" for k, each in self.columns.items() if len(each.values) < 2}
        return dict(sorted((reasons | dict.fromkeys(self._ignored, "ignored")).items()))

    def readings(self) -> list[ColumnReading]:
        readings = {k: ColumnReading(self.names[k], "left out", reason) for k, reason in self.obstacles().items()}
        readings |= {k: ColumnReading(self.names[k], "category", "", (*self.columns[k].values,)) for k in self.modelled}
        return [readings[k] for k in sorted(readings)]

    def unfilled(self) -> dict[int, str]:
        return {k: column.obstacle for k, column in self.columns.items() if column.obstacle and column.n_missing}

    def listed(self, remarks: dict[int, str], most: int = _NAMES_SHOWN) -> str:
        shown = [f"{self.names[k][:40]!r} ({remark})" for k, remark in remarks.items()]
        more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
        return ", ".join(shown[:most]) + more


def _typed(cell: str) -> str | float:
    return float(cell) if _PLAIN_NUMBER.fullmatch(cell) else cell


def _find_table(grid: CellGrid, headed: bool | None) -> Table:
    """Tell a header from a record by whether its cells come again below it."""
    top = first_full_row(grid)
    if headed is None:
        names = [key_of(cell) for cell in grid.row(top) if cell.strip()]
        counting = len(names) > 2 and names[0] in (0, 1) and names == [int(names[0]) + k for k in range(len(names))]
        score = _record_score(grid, top)
        # pandas numbers the columns that have no names.
        numbered = counting and score < len(names)
        headed = numbered or score < 0 or (not score and not any(map(is_number, grid.row(top))))
    # A record that ends in empty cells is as short as a title.
    while not headed and top and len(above := grid.row(top - 1)) > 1:
        if _record_score(grid, top - 1) <= 0 and not all(map(is_missing, above)):
            break
        top -= 1
    return Table(grid, top, headed=headed)


def _are_records(table: Table, cells: NDArray[np.object_]) -> NDArray[np.bool_]:
    """False for notes, a row of units, a repeated header and a last row of totals."""
    firsts = table.text(0, unread=True)
    records = np.ones(len(table), bool)
    counts = Counter(firsts)
    # In a column of people's names, a phrase on its own is a record of which nothing else is known.
    phrases = sum(count for text, count in counts.items() if " " in text)
    for row, text in enumerate(firsts):
        remark = text.startswith(("#", "```")) or (" " in text and 2 * phrases < len(firsts))
        if remark and (counts[text] == 1 or text == "```") and is_text(text) and table.width > 1:
            records[row] = bool("".join(cells[row, 1:]).strip())
        elif table.headed and text == table.names[0]:
            records[row] = table.row(row)[: table.width] != table.names[: table.width]
    given = [(column, cell) for column, cell in enumerate(cells[0]) if cell.strip()]
    if table.headed and all(
        re.fullmatch(r"[(\[].*[)\]]|-", cell.strip()) and cell not in cells[1:, k] for k, cell in given
    ):
        records[0] = False
    last = len(table) - 1 - int(records[::-1].argmax())
    if name_key(firsts[last]) in TOTALS and counts[firsts[last]] == 1:
        records[last] = False
    return records


def _record_score(grid: CellGrid, row: int) -> int:
    """How many of a row's cells fit the column below them, less how many do not."""
    below = [grid.row(other) for other in range(row + 1, len(grid), 1 + len(grid) // _SAMPLE_ROWS)]
    columns = []
    for column, cell in enumerate(grid.row(row)[:_SAMPLE_COLUMNS]):
        given = [cells[column] for cells in below if column < len(cells) and not is_missing(cells[column])]
        if given and not is_missing(cell):
            keys = {folded(key_of(each)) for each in set(given)}
            columns.append((folded(key_of(cell)), keys, 2 * len(keys) <= len(given)))
    # A value may be rare in its own column and common in the others.
    common = set().union(*(keys for _, keys, repeating in columns if repeating))
    score = 0
    for key, keys, repeating in columns:
        if key in keys or (repeating and key in common):
            score += 1
        elif repeating or (isinstance(key, str) and all(isinstance(each, Decimal) for each in keys)):
            score -= 1
    return score
