"""A table with no gaps as named columns of numbers or of text, and as a design matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from lehr.base.errors import InputError
from lehr.estimators.conventions import is_frame
from lehr.probit.design import Design


def training_columns(estimator: Any, table: Any, y: Any) -> tuple[list[str], list[NDArray[Any]], NDArray[Any]]:
    """The columns' names, each column as floats or as strings, and the outcomes. The estimator notes the names."""
    y = validate_data(estimator, y=y)
    names, columns = _columns_of(estimator, table, None)
    check_consistent_length(columns[0], y)
    return names, columns, y


def design_matrix(estimator: Any, table: Any, design: Design) -> NDArray[np.float64]:
    """New rows, spread out as those of the fit were."""
    columns = _columns_of(estimator, table, [found is not None for found in design.categories])[1]
    return design.matrix(columns, len(columns[0]))


def _columns_of(estimator: Any, table: Any, were_text: Sequence[bool] | None) -> tuple[list[str], list[NDArray[Any]]]:
    reset, framed = were_text is None, is_frame(table)
    if framed:
        validate_data(estimator, table, reset=reset, skip_check_array=True)
        names = [name if isinstance(name, str) else f"x{k}" for k, name in enumerate(table.columns)]
        columns = [_cells(name, table.iloc[:, k]) for k, name in enumerate(names)]
    else:
        # NumPy would turn all of a list's numbers and booleans into text if any of its cells is text.
        cells = validate_data(estimator, table, reset=reset, dtype=object if isinstance(table, list | tuple) else None)
        names = list(getattr(estimator, "feature_names_in_", [f"x{k}" for k in range(cells.shape[1])]))
        columns = list(cells.T)
    for k, (name, column) in enumerate(zip(names, columns, strict=True)):
        if framed and table.dtypes.iloc[k].name == "category":
            text = True
        elif column.dtype.kind not in "OU" or not any(isinstance(cell, str) for cell in column):
            text = False
        elif were_text is None:
            text = _is_text(name, column) or framed
        else:
            text = were_text[k] or not all(map(_is_number, column))
        if text and any(cell is None for cell in column):
            raise InputError(f"column {name!r} has no value in some rows; fill or drop them")
        columns[k] = (
            np.array([str(cell) for cell in column], object)
            if text
            else check_array(column, dtype=np.float64, ensure_2d=False, input_name=name)
        )
    return names, columns


def _cells(name: str, series: Any) -> Any:
    if (missing := series.isna()).any():
        raise InputError(
            f"column {name!r} has NaN or no value in {missing.sum():,} rows, first at {missing.idxmax()!r}; "
            "fill or drop them"
        )
    if series.dtype.kind in "mM":
        raise InputError(f"column {name!r} holds times; turn them into numbers first")
    return series.to_numpy()


def _is_text(name: str, column: NDArray[Any]) -> bool:
    """A column that is mostly numbers must be all numbers, or one slip would turn it into categories."""
    words = [cell for cell in column if not _is_number(cell)]
    if 0 < 2 * len(words) < len(column):
        raise InputError(
            f"column {name!r} is mostly numbers, but has {words[0]!r}; mend that, or give it the dtype 'category'"
        )
    return bool(words)


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
