"""What both samplers share: arguments on their way in from dimod, and states on their way back as a `SampleSet`."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import dimod
import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import whole_number


@functools.cache
def keywords(method: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a method's optional parameters."""
    return tuple(name for name, each in inspect.signature(method).parameters.items() if each.default is not each.empty)


def integer(name: str, value: object, lowest: int, highest: float = math.inf) -> int:
    """Like `whole_number`, but the wrong type is a `TypeError`, as dimod's users expect."""
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return whole_number(name, int(value), lowest, highest)


def ordered_labels(bqm: Any) -> Sequence[Hashable]:
    """The variables in the order of a sample set's columns: sorted, if they can be compared."""
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise TypeError(f"bqm must be a dimod.BinaryQuadraticModel, not {type(bqm).__name__}")
    if isinstance(bqm.variables, dimod.variables.Variables) and bqm.variables.is_range:
        return range(bqm.num_variables)
    try:
        return sorted(bqm.variables)
    except TypeError:
        return list(bqm.variables)


def given_values(initial_states: Any, labels: Sequence[Hashable]) -> NDArray[Any]:
    """Anything that dimod takes for samples, as rows in the order of the labels."""
    states = list(initial_states) if isinstance(initial_states, Iterator) else initial_states
    if states is None or (isinstance(states, list) and not states):
        return np.zeros((0, len(labels)), np.int8)
    if isinstance(states, list) and any(isinstance(state, Mapping) for state in states):
        # `as_samples` shuffles the values of dicts whose keys come in different orders.
        return np.vstack([given_values(state, labels) for state in states])
    values, variables = dimod.as_samples(states)
    columns = {label: column for column, label in enumerate(variables)}
    if odd := columns.keys() ^ labels:
        label = odd.pop()
        fault = "is not a variable of the model" if label in columns else "has no value"
        raise InputError(f"in initial_states, {label!r} {fault}")
    return values.take(np.array([columns[label] for label in labels], np.intp), axis=1)  # type: ignore[no-any-return]


def given_states(initial_states: Any, labels: Sequence[Hashable]) -> NDArray[np.bool_]:
    """States in spins or bits, as a row of "is 1" for each."""
    values = given_values(initial_states, labels)
    up: NDArray[np.bool_] = values == 1
    if not ((up | (values == -1)).all() or (up | (values == 0)).all()):
        raise InputError("initial_states must hold either spins, -1 and 1, or bits, 0 and 1")
    return up


def sample_set(bqm: Any, labels: Sequence[Hashable], up: NDArray[np.bool_], info: dict[str, Any]) -> Any:
    """A row for each state, with the energy that the model itself gives it."""
    values = 2 * up.view(np.int8) - 1 if bqm.vartype is dimod.SPIN else up.view(np.int8)
    # `SampleSet.from_samples` would sort the labels again, and takes longer than a small anneal.
    record = np.empty(len(up), [("sample", np.int8, (len(labels),)), ("energy", float), ("num_occurrences", int)])
    record["sample"], record["num_occurrences"] = values, 1
    record["energy"] = bqm.energies((values, labels))
    return dimod.SampleSet(record.view(np.recarray), labels, info, bqm.vartype)
