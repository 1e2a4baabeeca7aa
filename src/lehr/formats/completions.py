"""A table with gaps: its categories for a model, and the same table once the model has filled them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.formats.source import Source
from lehr.formats.tables.categories import Column, read_column
from lehr.formats.tables.records import are_records, find_table
from lehr.formats.tables.table import choose_sheet, read_grids, write_table

Probabilities = Sequence[NDArray[np.float64]]

_NAMES_SHOWN = 5
# Columns with gaps that must stay, for each column that is modelled.
_MOST_UNFILLED = 5
# Numbers that a workbook shows just as they were written.
_PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)(?!-0$)-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?", re.ASCII)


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
        missing: Sequence[str] = (),
        header: bool | None = None,
        instance: int | None = None,
    ) -> None:
        self.source = Source.open(path)
        self._grid = choose_sheet(read_grids(self.source), (), instance)
        self.table = table = find_table(self._grid, header)
        self.names = [name or str(column + 1) for column, name in enumerate(table.names[: table.width])]
        self.lines, cells = self._records()
        self._ignored = set(map(table.index, ignore))
        # A column with neither name nor values is a margin.
        self.columns = {
            k: read_column(cells[:, k].tolist(), missing)
            for k in range(table.width)
            if k not in self._ignored and (table.names[k] or "".join(cells[:, k]).strip())
        }
        self._add_empty_records()
        self.modelled = [k for k, column in self.columns.items() if len(column.values) > 1]
        self._check_fillable()
        self.codes = np.column_stack([self.columns[k].codes for k in self.modelled]).astype(np.int64)
        self.sizes = [len(self.columns[k].values) for k in self.modelled]

    def check(self, suffix: str) -> None:
        """Fail now, before there is a fit to lose, if the table cannot be written in this format."""
        if suffix == ".xlsx" and self._grid.sheet:
            self.written(self.even_chances(), suffix)

    def even_chances(self) -> Probabilities:
        counts = (self.codes < 0).sum(axis=0)
        return [np.full((count, size), 1 / size) for count, size in zip(counts, self.sizes, strict=True)]

    def written(self, probs: Probabilities, suffix: str) -> bytes:
        """The table with the likeliest value in each gap. It is the file as it came, unless `suffix` says otherwise."""
        copies: dict[int, dict[int, int]] = {}
        for gaps in self.gaps(probs):
            origins = self.lines[self.columns[gaps.column].origins][gaps.probs.argmax(axis=1)]
            for line, origin in zip(gaps.lines, origins.tolist(), strict=True):
                copies.setdefault(line, {})[gaps.column] = origin
        if (suffix == ".xlsx") == bool(self._grid.sheet) and {suffix, self.source.suffix} != {".csv", ".tsv"}:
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
        cells, lines = table.cells(range(table.width)), grid.lines[-len(table) :]
        records = are_records(table, cells)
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
                "Compare grey values or measurements with a threshold, or put them in bands"
            )
        unfilled, fillable = self.unfilled(), any(_count(each) for each in self.columns.values() if each.values)
        # Among grey pictures, a few pixels at the edge have so few values that they pass for categories.
        if unfilled and (not fillable or len(unfilled) > _MOST_UNFILLED * len(self.modelled)):
            raise self.source.error(
                f"only bits and categories can be filled, but the gaps are in {self.listed(unfilled)}. "
                "Put such values in bands, or --ignore their columns"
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

    def unfilled(self) -> dict[int, str]:
        return {k: column.obstacle for k, column in self.columns.items() if column.obstacle and _count(column)}

    def listed(self, remarks: dict[int, str]) -> str:
        shown = [f"{self.names[k][:40]!r} ({remark})" for k, remark in remarks.items()]
        more = f" and {len(shown) - _NAMES_SHOWN:,} more" if len(shown) > _NAMES_SHOWN else ""
        return ", ".join(shown[:_NAMES_SHOWN]) + more


def _count(column: Column) -> int:
    return int((column.codes < 0).sum())


def _typed(cell: str) -> str | float:
    return float(cell) if _PLAIN_NUMBER.fullmatch(cell) else cell
