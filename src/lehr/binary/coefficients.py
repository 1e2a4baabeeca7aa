"""Turn the matrices that users have into checked lists of terms."""

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import InputError
from lehr.binary.edge_arguments import frame_edges, is_edge_frame, refuse_edge_list, weight_attribute

MAX_VARIABLES = 50_000_000
MAX_TERMS = 500_000_000

Labels = Sequence[Hashable]


@dataclass(frozen=True)
class MatrixEntries:
    """The entries of a square matrix, in any order and perhaps repeated. Values are int64 or float64."""

    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any]
    labels: Labels

    def diagonal(self) -> NDArray[Any]:
        on_diagonal = self.rows == self.columns
        total = np.zeros(len(self.labels), self.values.dtype)
        np.add.at(total, self.rows[on_diagonal], self.values[on_diagonal])
        return total

    def fold(self, chosen: NDArray[np.bool_]) -> sparse.csr_array:
        """The chosen entries, added up in the upper triangle."""
        rows, columns = self.rows[chosen], self.columns[chosen]
        places = np.minimum(rows, columns), np.maximum(rows, columns)
        upper = sparse.csr_array((self.values[chosen], places), shape=(len(self.labels),) * 2)
        upper.eliminate_zeros()
        return upper


def as_terms(name: str, matrix: Any, labels: Labels | None, more_labels: Iterable[Hashable] = ()) -> MatrixEntries:
    """Read a NumPy or SciPy matrix, a data frame, a `{(i, j): value}` mapping or a NetworkX graph."""
    if labels is not None:
        labels = checked_labels(labels)
    if is_edge_frame(matrix):
        pairs, values = frame_edges(name, matrix)
        mentioned = [label for pair in pairs for label in pair]
        return _labelled_terms(name, pairs, values or [1] * len(pairs), labels, [*mentioned, *more_labels])
    if hasattr(matrix, "columns"):
        return _frame_terms(name, matrix, labels)
    if is_graph(matrix):
        edges = list(matrix.edges(data=weight_attribute(matrix), default=1))
        pairs, values = [edge[:2] for edge in edges], [edge[2] for edge in edges]
        return _labelled_terms(name, pairs, values, labels, [*matrix.nodes, *more_labels])
    if is_mapping(matrix):
        for key in matrix:
            if not (isinstance(key, tuple) and len(key) == 2):
                raise InputError(f"the keys of {name} must be pairs (i, j), not {key!r}; a linear term is (i, i)")
        mentioned = [label for pair in matrix for label in pair]
        return _labelled_terms(name, list(matrix), list(matrix.values()), labels, [*mentioned, *more_labels])
    refuse_edge_list(name, matrix, labels)
    return _matrix_terms(name, matrix, labels)


def as_square(objective: Any, labels: Labels | None) -> tuple[Any, Labels | None]:
    """A vector of linear terms as a diagonal matrix, with a Series' names. Anything else stays as it is."""
    if is_mapping(objective) or is_graph(objective) or sparse.issparse(objective) or hasattr(objective, "columns"):
        return objective, labels
    if isinstance(named := by_label(objective, None), Mapping):
        return {(label, label): value for label, value in named.items()}, list(named) if labels is None else labels
    values = as_numbers("Q", objective)
    return sparse.diags_array(values, dtype=values.dtype) if values.ndim == 1 and len(values) else values, labels


def is_mapping(matrix: Any) -> bool:
    """Whether this maps pairs of labels to values. SciPy's DOK matrices are dicts too, but have a shape."""
    return isinstance(matrix, Mapping) and not sparse.issparse(matrix)


def is_graph(matrix: Any) -> bool:
    """Whether this is a NetworkX graph, found without importing NetworkX."""
    return hasattr(matrix, "is_multigraph")


def by_label(vector: Any, labels: Labels | None) -> Any:
    """A pandas Series as a mapping, unless its index only counts or the variables have no names to match it with."""
    if not (hasattr(vector, "to_dict") and getattr(vector, "ndim", 0) == 1):
        return vector
    index = list(vector.index)
    if labels is not None and len(index) == len(labels) and (order := matching(index, labels)) is not None:
        return vector.iloc[order].to_list()
    unnamed = isinstance(labels, range) and not any(isinstance(label, int) for label in index)
    if unnamed or index == list(range(len(index))):
        return vector
    if not vector.index.is_unique:
        raise InputError("the index of a Series must name each variable once")
    return vector.to_dict()


def matching(names: Sequence[Hashable], labels: Labels) -> list[int] | None:
    """Where each label stands among as many names, if they are the same. `read_csv` turns 1 into "1" in a header."""
    for spell in (lambda name: name), str:
        places = {spell(name): place for place, name in enumerate(names)}
        if len(places) == len(names) and places.keys() == set(map(spell, labels)):
            return [places[spell(label)] for label in labels]
    return None


def as_vector(name: str, vector: Any, labels: Labels) -> NDArray[Any]:
    """Read one number per variable, from a sequence in label order or a mapping in which zeros may be left out."""
    vector = by_label(vector, labels)
    if isinstance(vector, Mapping):
        values = as_scalars(name, vector.values())
        places = positions(name, vector, labels)
        dense = np.zeros(len(labels), values.dtype)
        dense[places] = values
    else:
        dense = as_numbers(name, vector)
        if dense.shape != (len(labels),):
            raise InputError(
                f"{name} must hold one number for each of {len(labels)} variables, not shape {dense.shape}"
            )
    if not np.isfinite(dense).all():
        place = int(np.argmin(np.isfinite(dense)))
        raise InputError(f"{name}[{labels[place]!r}] is {dense[place]}; every number must be finite")
    return dense


def as_whole_state(name: str, state: Any, labels: Labels) -> NDArray[Any]:
    """Like `as_vector`, but a mapping may leave nothing out."""
    state = by_label(state, labels)
    if isinstance(state, Mapping) and (missing := [label for label in labels if label not in state]):
        raise InputError(f"{name} has no value for {missing[0]!r}")
    return as_vector(name, state, labels)


def one_or_several(states: Any) -> Any:
    """The states of an argument that holds one, or a sequence of them."""
    if hasattr(states, "iterrows"):
        return [row for _, row in states.iterrows()]
    listed = (isinstance(states, list | tuple) or np.ndim(states) > 0) and len(states)
    first = next(iter(states)) if listed else None
    return states if np.iterable(first) and not isinstance(first, str) else [states]


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """An int64 array if the values are integers that add up without overflow, else a float64 one."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and all(isinstance(x, numbers.Number) for x in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a regular array of real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name} values")
    return array.astype(np.int64 if array.dtype.kind != "f" and sums_exactly(array) else np.float64, copy=False)


def as_scalars(name: str, values: Iterable[Any]) -> NDArray[Any]:
    """The values of a mapping, each of which must be one number."""
    array = as_numbers(name, list(values))
    if array.ndim != 1:
        raise InputError(f"the values of {name} must be single numbers")
    return array


def sums_exactly(values: NDArray[Any]) -> bool:
    """Whether int64 holds any signed sum of these numbers, with room for the factors that changes of form bring."""
    with np.errstate(over="ignore"):
        return bool(np.abs(values, dtype=np.float64).sum() < 2.0**59)


def positions(name: str, wanted: Iterable[Hashable], labels: Labels) -> NDArray[np.intp]:
    """Where each wanted label stands among the labels."""
    index = {label: place for place, label in enumerate(labels)}
    try:
        return np.array([index[label] for label in wanted], np.intp)
    except KeyError as error:
        raise InputError(f"{name} names {error.args[0]!r}, which is not a variable of the problem") from None


def checked_labels(labels: Labels) -> Labels:
    if isinstance(labels, range):
        return labels
    labels = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
    if len(set(labels)) != len(labels):
        raise InputError("labels must all be different")
    return labels


def _labelled_terms(
    name: str, pairs: list[Any], values: list[Any], labels: Labels | None, mentioned: list[Hashable]
) -> MatrixEntries:
    if labels is None:
        distinct: list[Any] = list(dict.fromkeys(mentioned))
        # Sorting makes `solution[i]` the value of variable i whenever the labels are 0 to n - 1.
        all_integers = all(isinstance(label, int | np.integer) for label in distinct)
        labels = tuple(sorted(map(int, distinct)) if all_integers else distinct)
    places = positions(name, (label for pair in pairs for label in pair), labels)
    return _finite_terms(name, places[0::2], places[1::2], as_scalars(name, values), labels)


def _frame_terms(name: str, frame: Any, labels: Labels | None) -> MatrixEntries:
    """A data frame whose columns name the variables. Its rows bear the same names in any order, or only count."""
    columns, values = checked_labels(list(frame.columns)), frame.to_numpy()
    counting = list(range(len(values)))
    rows = list(getattr(frame, "index", counting))
    if len(rows) != len(columns):
        raise InputError(
            f"{name} must be a square matrix, not of shape {frame.shape}, or have the columns 'source' and 'target'"
        )
    unnamed = rows == counting and getattr(getattr(frame, "index", None), "name", None) is None
    if (order := matching(rows, columns)) is not None and not (unnamed and list(columns) == counting):
        values = values[order]
    elif unnamed:
        refuse_edge_list(name, values, labels)
    elif list(columns) != counting or any(isinstance(row, int) for row in rows):
        stray = next((row for row in rows if row not in columns), rows[0])
        raise InputError(f"the rows and columns of {name} need the same names, but row {stray!r} has no column")
    if labels is not None and (order := matching(columns, labels)) is not None:
        values = values[np.ix_(order, order)]
    return _matrix_terms(name, values, columns if labels is None else labels)


def _matrix_terms(name: str, matrix: Any, labels: Labels | None) -> MatrixEntries:
    if not sparse.issparse(matrix):
        matrix = as_numbers(name, matrix)
    shape = (0, 0) if matrix.shape == (0,) else matrix.shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} must be a square matrix, not of shape {shape}")
    if shape[0] > MAX_VARIABLES:
        raise InputError(f"{name} has {shape[0]:,} variables; the limit is {MAX_VARIABLES:,}")
    if labels is not None and len(labels) != shape[0]:
        raise InputError(f"there are {len(labels)} labels for the {shape[0]} variables of {name}")
    entries = sparse.coo_array(matrix if shape[0] else shape)
    values = as_numbers(name, entries.data)
    return _finite_terms(name, entries.row, entries.col, values, range(shape[0]) if labels is None else labels)


def _finite_terms(
    name: str, rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], labels: Labels
) -> MatrixEntries:
    if len(values) > MAX_TERMS:
        raise InputError(f"{name} has {len(values):,} entries; the limit is {MAX_TERMS:,}")
    if not np.isfinite(values).all():
        k = int(np.argmin(np.isfinite(values)))
        place = f"{labels[rows[k]]!r}, {labels[columns[k]]!r}"
        raise InputError(f"{name}[{place}] is {values[k]}; every number must be finite")
    return MatrixEntries(rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False), values, labels)
