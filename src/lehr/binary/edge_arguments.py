"""Arguments that list edges where a matrix is usual: data frames and graphs are read, and bare lists refused."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from lehr.base.edge_columns import WEIGHTS, column_key, find_ends, find_weight
from lehr.base.errors import InputError


def is_edge_frame(frame: Any) -> bool:
    """Whether this is a data frame with a row for each edge. A matrix's rows may bear the names of its columns."""
    if not hasattr(frame, "columns") or not find_ends(list(frame.columns)):
        return False
    return frame.shape[0] != frame.shape[1] or set(getattr(frame, "index", ())) != set(frame.columns)


def frame_edges(name: str, frame: Any) -> tuple[list[Any], list[Any] | None]:
    """The pairs in a data frame of edges, and their weights if it has any."""
    names = list(frame.columns)
    ends = find_ends(names) or ()
    if len(set(names)) < len(names):
        raise InputError(f"the columns of {name} must all have different names")
    others = [names[k] for k in range(len(names)) if k not in ends]
    remedy = "rename {!r} to 'weight', or drop it"
    weight = find_weight(others, lambda k: np.asarray(frame[others[k]]).dtype.kind in "iuf", remedy)
    columns = [frame[names[end]] for end in ends]
    if any(column.isna().any() if hasattr(column, "isna") else None in column for column in columns):
        raise InputError(f"an edge of {name} lacks one of its ends")
    pairs = list(zip(*(column.to_list() for column in columns), strict=True))
    if len(pairs) == len(names) and not find_ends(names, surely=True) and not _may_be_edges(pairs):
        raise InputError(f"{name} may be a matrix or edges; name its rows too, or its columns 'source' and 'target'")
    return pairs, None if weight is None else frame[others[weight]].to_list()


def weight_attribute(graph: Any) -> Any:
    """NetworkX's own name for it, unless the edges lack that and have another that says so, such as dimod's `bias`."""
    names = dict.fromkeys(name for *_, attributes in graph.edges(data=True) for name in attributes)
    return "weight" if "weight" in names else next((name for name in names if column_key(name) in WEIGHTS), "weight")


def _may_be_edges(pairs: Sequence[Sequence[Any]]) -> bool:
    """Whether these are different pairs of names, or of whole numbers that count up from 0 or 1 and recur."""
    ends = {end for pair in pairs for end in pair}
    if any(isinstance(end, str) for end in ends):
        return True
    counted = ends in ({*range(len(ends))}, {*range(1, len(ends) + 1)})
    return counted and len(ends) < 2 * len(pairs) and len({frozenset(pair) for pair in pairs}) == len(pairs)


def refuse_edge_list(name: str, matrix: Any, labels: Sequence[Hashable] | None) -> None:
    """Two pairs or three triples are square, and must not pass for a matrix. Labels for the rows show a matrix."""
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2 and matrix.shape[1] <= 3:
        rows = matrix[:4].tolist()
    else:
        rows = list(matrix[:4]) if isinstance(matrix, list | tuple) else []
    width = len(rows[0]) if rows and isinstance(rows[0], list | tuple) else 0
    if width not in (2, 3) or any(not isinstance(row, list | tuple) or len(row) != width for row in rows):
        return
    if not all(isinstance(end, numbers.Real | str | tuple) for row in rows for end in row[:2]):
        return
    remedy = "{(i, j): w for i, j, w in edges}" if width == 3 else "{(i, j): 1 for i, j in edges}"
    if len(rows) != width or isinstance(rows[0][0], str | tuple):
        if all(not isinstance(end, float) or end.is_integer() for row in rows for end in row[:2]):
            shape = len(matrix), width
            raise InputError(f"{name} must be a square matrix, not of shape {shape}; give a list of edges as {remedy}")
        return
    if (labels is not None and len(labels) == width) or not _may_be_edges([row[:2] for row in rows]):
        return
    if isinstance(rows[0], list):
        # Lists and arrays are how matrices are usually written, so these need more to raise a doubt.
        square = np.array(rows, object)
        shaped = (square == square.T).all() or not np.tril(square, -1).any() or not np.triu(square, 1).any()
        loops = any(row[0] == row[1] for row in rows)
        if not square.diagonal().any() or (name == "Q" and (shaped or width == 2)) or (loops and name != "Q"):
            return
    raise InputError(
        f"{name} may be a matrix or a list of edges; give a matrix labels=range({width}), or edges as {remedy}"
    )
