"""What every estimator makes of scikit-learn's conventions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from lehr.run.budget import usable_cores
from lehr.run.errors import InputError


def seed_of(random_state: Any) -> int | None:
    """With no state given a seed is drawn, as NumPy's global one is not to be touched."""
    if random_state is None or isinstance(random_state, int | np.integer):
        return None if random_state is None else int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int | None:
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(usable_cores() + 1 + n_jobs, 1)


@contextmanager
def undone_on_error(estimator: Any, outcome: str) -> Iterator[None]:
    """A fit that fails before it has set its `outcome` leaves the estimator as it was."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        if vars(estimator).get(outcome) is before.get(outcome):
            estimator.__dict__ = before
        raise


def columns_of(
    estimator: Any, table: Any, were_text: Sequence[bool] | None = None
) -> tuple[list[str], list[NDArray[Any]]]:
    """The columns' names, and each as floats or as strings. After the fit, say which of them `were_text` in it."""
    reset, framed = were_text is None, hasattr(table, "iloc") and table.ndim == 2 and table.size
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
            text = _is_text(name, column) or bool(framed)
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
