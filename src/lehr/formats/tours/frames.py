"""Data frames of places or distances, from pandas or Polars, read by their column names as files are."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.formats.tables.cells import as_written, normalized_name
from lehr.formats.tables.table import name_key
from lehr.formats.tours.columns import GLOBE, PLANE, USUAL_NAMES, qualified_axes

# What a saved index is called when it is read again.
_ROW_NUMBERS = ("", "unnamed:0", "index", "rownames")
_ENDS = ({"from", "to"}, {"source", "target"}, {"origin", "destination"})


def read_places(frame: Any, metric: str | None) -> tuple[NDArray[Any], Sequence[Hashable] | None, str | None]:
    """Return the coordinates, the cities' names, and the metric if it is given or the columns show it."""
    keys = _keys(frame)
    index = _index(frame)
    if (
        metric is None
        and index
        and len(index) == len(keys)
        and isinstance(index[0], str)
        and {*index} == {*frame.columns}
    ):
        raise InputError("this frame's rows and columns have the same names; for distances use lehr.Tsp.from_matrix")
    axes = _find_axes(frame, keys, metric)
    others = [column for column in range(len(keys)) if column not in axes.values()]
    named = [column for name in USUAL_NAMES["name"] for column in others if keys[column] == name]
    named += [column for column in others if _has_words(_column(frame, column))]
    columns = list(axes.values())
    if not axes:
        if any(ends <= {*keys} for ends in _ENDS):
            raise InputError("this frame lists pairs of cities; pivot it to a square, and use lehr.Tsp.from_matrix")
        # Words past the first column may be a coordinate with a bad cell, which must not just be left out.
        ids = [column for column in others if keys[column] in (*USUAL_NAMES["name"], *_ROW_NUMBERS)]
        first = [column for column in named[:1] if column == 0]
        columns = [column for column in others if column not in ids + first]
    elif "latitude" in axes:
        metric = metric or "geographic"
    elif metric == "geographic":
        if axes["x"] < axes["y"]:
            raise InputError("x and y may be degrees in either order; rename the columns latitude and longitude")
        columns.reverse()
    else:
        metric = metric or "euclidean"
    numbered = index is None or (frame.index.name is None and frame.index.dtype.kind in "iu")
    return _block(frame, columns), _column(frame, named[0]).tolist() if named and numbered else index, metric


def read_matrix(frame: Any) -> tuple[NDArray[Any], Sequence[Hashable] | None]:
    """Return the distances with their columns in the order of their rows, and the cities' names."""
    keys, above, beside = _keys(frame), list(frame.columns), _index(frame)
    columns, size = list(range(len(above))), len(frame)
    if len(columns) == size + 1 and (
        _has_words(first := _column(frame, 0)) or {*map(_spelt, first.tolist())} == {*map(_spelt, above[1:])}
    ):
        beside, above, columns = first.tolist(), above[1:], columns[1:]
    for spell in (lambda name: name), _spelt:
        places = dict(zip(map(spell, above), columns, strict=True))
        if beside is not None and len(places) == len(columns) == size and {*map(spell, beside)} == places.keys():
            return _block(frame, [places[spell(name)] for name in beside]), beside
    # Cities may be called X and Y too, but then each is no distance from itself.
    if _axes(keys) and (len(columns) != size or (_block(frame, columns).diagonal() != 0).any()):
        raise InputError("this frame has columns of coordinates, not of distances; use lehr.Tsp(frame)")
    if len(columns) != size:
        return _block(frame, columns), None
    if beside is None or beside == list(range(size)):
        return _block(frame, columns), above if all(isinstance(name, str) for name in above) else beside
    rows, heads = list(map(_spelt, beside)), list(map(_spelt, above))
    if above != list(range(size)) and rows != heads:
        # Margins with nothing in common, such as "from A" and "to A", can only go by position.
        shuffled = sorted(map(str, beside)) == sorted(map(str, range(size)))
        if shuffled or not {*rows}.isdisjoint(heads):
            name = next((name for name, row in zip(beside, rows, strict=True) if heads.count(row) != 1), beside[0])
            raise InputError(f"row {name!r} has no column of its own; rows and columns need the same names")
    return _block(frame, columns), beside


def _find_axes(frame: Any, keys: list[str], metric: str | None) -> dict[str, int]:
    sets = _axes(keys)
    if len(sets) > 1 and metric is not None:
        sets = [axes for axes in sets if ("latitude" in axes) == (metric in ("geographic", "GEO", "GEOM"))] or sets
    if len(sets) > 1:
        first, second = ([frame.columns[column] for column in axes.values()] for axes in sets[:2])
        raise InputError(f"there are several sets of coordinates; choose one, as frame[{first}] or frame[{second}]")
    for role in sets[0] if sets else ():
        if sum(key in USUAL_NAMES[role] for key in keys) > 1:
            raise InputError(f"several columns could be {role}; keep one of {list(frame.columns)!r:.200}")
    if not sets and any(key in USUAL_NAMES[role] for role in GLOBE for key in keys):
        raise InputError(f"one of latitude and longitude is missing from the columns {list(frame.columns)!r:.200}")
    return sets[0] if sets else {}


def _axes(keys: list[str]) -> list[dict[str, int]]:
    """Each whole set of coordinates, by role."""
    systems = (
        {role: column for role in roles for column, key in enumerate(keys) if key in USUAL_NAMES[role]}
        for roles in (PLANE, GLOBE)
    )
    return [axes for axes in systems if len(axes.keys() - {"z"}) == 2] or qualified_axes(keys)


def _keys(frame: Any) -> list[str]:
    return [name_key(str(name)) for name in frame.columns]


def _index(frame: Any) -> list[Hashable] | None:
    return frame.index.tolist() if hasattr(frame, "index") else None


def _column(frame: Any, column: int) -> NDArray[Any]:
    return np.asarray(frame.iloc[:, column] if hasattr(frame, "iloc") else frame[:, column])


def _block(frame: Any, columns: list[int]) -> NDArray[Any]:
    if columns == list(range(len(frame.columns))):
        return np.asarray(frame)
    return np.asarray(frame.iloc[:, columns] if hasattr(frame, "iloc") else frame[:, columns])


def _has_words(values: NDArray[Any]) -> bool:
    return any(isinstance(value, str) for value in values[:1].tolist())


def _spelt(name: object) -> str:
    return normalized_name(as_written(name))
