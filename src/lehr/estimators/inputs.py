"""What every estimator makes of scikit-learn's conventions."""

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


def columns_of(estimator: Any, table: Any, *, reset: bool) -> tuple[list[str], list[NDArray[Any]]]:
    """The columns' names, and each as floats or, if it is a data frame's text or categories, as strings."""
    kinds = getattr(table, "dtypes", ())
    if not hasattr(table, "iloc") or table.ndim != 2 or not table.size:
        columns = list(validate_data(estimator, table, reset=reset, dtype=np.float64).T)
        return [
            str(name) for name in getattr(estimator, "feature_names_in_", [f"x{k}" for k in range(len(columns))])
        ], columns
    validate_data(estimator, table, reset=reset, skip_check_array=True)
    names = [name if isinstance(name, str) else f"x{k}" for k, name in enumerate(table.columns)]
    return names, [
        _column(name, table.iloc[:, k], kind) for k, (name, kind) in enumerate(zip(names, kinds, strict=True))
    ]


def _column(name: str, series: Any, kind: Any) -> NDArray[Any]:
    if (missing := series.isna()).any():
        raise InputError(
            f"column {name!r} has NaN or no value in {missing.sum():,} rows, first at {missing.idxmax()!r}; "
            "fill or drop them"
        )
    if kind.kind in "mM":
        raise InputError(f"column {name!r} holds times; turn them into numbers first")
    if kind.name == "category" or (kind.kind in "OSU" and any(isinstance(each, str) for each in series)):
        return np.array([str(each) for each in series], object)
    return check_array(series.to_numpy(), dtype=np.float64, ensure_2d=False, input_name=name)  # type: ignore[no-any-return]
