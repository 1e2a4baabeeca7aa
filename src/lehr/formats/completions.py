"""A table with gaps: its categories for a model, and the same table once the model has filled them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.formats.source import Source
from lehr.formats.tables.categories import Column, read_column
from lehr.formats.tables.cells import is_missing, is_number
from lehr.formats.tables.records import are_records, find_table
from lehr.formats.tables.table import choose_sheet, read_grids, write_table

Chances = Sequence[NDArray[np.float64]]

_NAMES_SHOWN = 5
# Columns with gaps that must stay, for each column that is modelled.
_MOST_UNFILLED = 5
# Numbers that a workbook shows just as they were written.
_PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)(?!-0$)-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?", re.ASCII)


class _Gaps(NamedTuple):
    """One column's missing cells: their lines, and a row of probabilities for each."""

    column: int
    lines: list[int]
    chances: NDArray[np.float64]


class Incomplete:
    """A table read for completion. `chances` are always those of the missing cells of each column in `codes`.

    Attributes:
        codes: The category of each cell in the columns to model, or −1.
        sizes: How many categories each of those columns has.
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
        self._table = table = find_table(self._grid, header)
        self._names = [name or str(column + 1) for column, name in enumerate(table.names[: table.width])]
        self._lines, cells = self._records()
        self._ignored = set(map(table.index, ignore))
        # A column with neither name nor values is a margin.
        self._columns = {
            k: read_column(cells[:, k].tolist(), missing)
            for k in range(table.width)
            if k not in self._ignored and (table.names[k] or "".join(cells[:, k]).strip())
        }
        self._add_empty_records()
        self._modelled = [k for k, column in self._columns.items() if len(column.values) > 1]
        self._refuse_if_hopeless()
        self.codes = np.column_stack([self._columns[k].codes for k in self._modelled]).astype(np.int64)
        self.sizes = [len(self._columns[k].values) for k in self._modelled]

    def check(self, suffix: str) -> None:
        """Fail now, before there is a fit to lose, if the table cannot be written in this format."""
        if suffix == ".xlsx" and self._grid.sheet:
            self.written(self.even_chances(), suffix)

    def even_chances(self) -> Chances:
        counts = (self.codes < 0).sum(axis=0)
        return [np.full((count, size), 1 / size) for count, size in zip(counts, self.sizes, strict=True)]

    def written(self, chances: Chances, suffix: str) -> bytes:
        """The table with the likeliest value in each gap. It is the file as it came, unless `suffix` says otherwise."""
        copies: dict[int, dict[int, int]] = {}
        for gaps in self._gaps(chances):
            origins = self._lines[self._columns[gaps.column].origins][gaps.chances.argmax(axis=1)]
            for line, origin in zip(gaps.lines, origins.tolist(), strict=True):
                copies.setdefault(line, {})[gaps.column] = origin
        if (suffix == ".xlsx") == bool(self._grid.sheet) and {suffix, self.source.suffix} != {".csv", ".tsv"}:
            return self._grid.file_with(copies) if copies else self.source.data
        rows = self._grid.rows_with(copies)
        return write_table((list(map(_typed, row)) for row in rows) if suffix == ".xlsx" else rows, suffix)

    def probabilities(self, chances: Chances, suffix: str) -> bytes:
        """A table with a row for each value that each gap may have, the chosen one first."""
        rows = [
            [cell["line"], cell["column"], value, chance]
            for cell in self.cells(chances)
            for value, chance in sorted(cell["probabilities"].items(), key=lambda pair: -pair[1])
        ]
        return write_table([["line", "column", "value", "probability"], *rows], suffix)

    def cells(self, chances: Chances) -> list[dict[str, Any]]:
        """The filled cells, in reading order."""
        cells: list[dict[str, Any]] = []
        for gaps in self._gaps(chances):
            name, values = self._names[gaps.column], self._columns[gaps.column].values
            for line, row in zip(gaps.lines, gaps.chances.tolist(), strict=True):
                each = dict(zip(values, row, strict=True))
                cells.append(
                    {"line": line, "column": name, "value": values[row.index(max(row))], "probabilities": each}
                )
        return sorted(cells, key=lambda cell: cell["line"])

    def fields(self) -> dict[str, Any]:
        """How the table was read, for programs."""
        columns = self._columns
        return {
            "rows": len(self._lines),
            "header": self._table.line(-1) if self._table.headed else None,
            "modelled": [self._names[k] for k in self._modelled],
            "kept": [
                {"column": self._names[k], "reason": reason, "empty": _count(columns[k]) if k in columns else None}
                for k, reason in self._obstacles().items()
            ],
            "missing": sorted({gap for column in columns.values() if column.values for gap in column.gaps}),
            "filled": sum(_count(column) for column in columns.values() if column.values),
            "warnings": self.warnings(),
        }

    def lines(self, chances: Chances) -> dict[str, str]:
        """How the table was read and filled, for people."""
        fields, header = self.fields(), f"the header on line {self._table.line(-1)}"
        lines = {"rows": f"{fields['rows']:,}, " + (f"under {header}" if self._table.headed else "with no header")}
        lines["columns"] = f"{len(self._modelled):,} of {self._table.width:,} modelled"
        if obstacles := self._obstacles():
            lines["kept"] = self._listed(obstacles)
        if not fields["filled"]:
            return lines | {"filled": "nothing: there are no gaps"}
        spellings = ", ".join(repr(gap) if gap else "empty" for gap in fields["missing"])
        mean = np.concatenate([gaps.chances.max(axis=1) for gaps in self._gaps(chances)]).mean()
        return lines | {"filled": f"{fields['filled']:,} cells ({spellings}), with a mean probability of {mean:.2f}"}

    def warnings(self) -> list[str]:
        warnings = []
        if unfilled := self._unfilled():
            count = sum(_count(self._columns[k]) for k in unfilled)
            warnings.append(f"{count:,} empty cells were not filled, in {self._listed(unfilled)}")
        if self._spacers:
            warnings.append(f"{self._spacers:,} empty rows were taken for spacing, and not filled")
        doubts = {k: repr(value) for k in self._modelled for value in _doubtful(self._columns[k].values)}
        if doubts:
            warnings.append(f"these were taken for categories, not gaps (see --missing): {self._listed(doubts)}")
        return warnings

    def _records(self) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        """The lines and the cells of the rows that hold data."""
        table, grid = self._table, self._grid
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
        first, last = (self._table.line(-1) if self._table.headed else self._lines[0]), self._lines.max(initial=0)
        empty = [line for line, width in self._grid.blank_widths.items() if first < line < last and width > 1]
        self._spacers = 0 if all("" in column.gaps for column in self._columns.values()) else len(empty)
        if empty and not self._spacers:
            self._lines = np.append(self._lines, empty)
            for k, column in self._columns.items():
                self._columns[k] = column._replace(codes=np.pad(column.codes, (0, len(empty)), constant_values=-1))

    def _refuse_if_hopeless(self) -> None:
        if not self._modelled:
            raise self.source.error(
                f"no column holds bits or categories to learn from: {self._listed(self._obstacles())}. "
                "Compare grey values or measurements with a threshold, or put them in bands"
            )
        unfilled, fillable = self._unfilled(), any(_count(each) for each in self._columns.values() if each.values)
        # Among grey pictures, a few pixels at the edge have so few values that they pass for categories.
        if unfilled and (not fillable or len(unfilled) > _MOST_UNFILLED * len(self._modelled)):
            raise self.source.error(
                f"only bits and categories can be filled, but the gaps are in {self._listed(unfilled)}. "
                "Put such values in bands, or --ignore their columns"
            )

    def _gaps(self, chances: Chances) -> Iterator[_Gaps]:
        learnt = dict(zip(self._modelled, chances, strict=True))
        for k, column in self._columns.items():
            if column.values:
                lines = self._lines[column.codes < 0].tolist()
                yield _Gaps(k, lines, learnt.get(k, np.ones((len(lines), 1))))

    def _obstacles(self) -> dict[int, str]:
        """Why each of the other columns is not modelled."""
        reasons = {k: each.obstacle or "constant" for k, each in self._columns.items() if len(each.values) < 2}
        return dict(sorted((reasons | dict.fromkeys(self._ignored, "ignored")).items()))

    def _unfilled(self) -> dict[int, str]:
        return {k: column.obstacle for k, column in self._columns.items() if column.obstacle and _count(column)}

    def _listed(self, remarks: dict[int, str]) -> str:
        shown = [f"{self._names[k][:40]!r} ({remark})" for k, remark in remarks.items()]
        return ", ".join(shown[:_NAMES_SHOWN]) + f" and {len(shown) - _NAMES_SHOWN:,} more" * (
            len(shown) > _NAMES_SHOWN
        )


def _count(column: Column) -> int:
    return int((column.codes < 0).sum())


def _doubtful(values: list[str]) -> list[str]:
    """Categories that may have been meant as gaps: words such as "none", or the one word among numbers."""
    words = [value for value in values if not is_number(value)]
    return words if len(words) == 1 < len(values) - 1 else list(filter(is_missing, words))


def _typed(cell: str) -> str | float:
    return float(cell) if _PLAIN_NUMBER.fullmatch(cell) else cell
