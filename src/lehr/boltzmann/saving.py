"""`save` and `load` for every kind of model."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError


class SavedModel:
    """A subclass says what it stores: arrays, and whatever JSON holds."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to the file `path`, in a versioned format that holds no pickle."""
        from lehr.formats.models import write_model

        write_model(type(self).__name__, self._stored(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote to `path`."""
        from lehr.formats.models import read_model

        return read_model(cls.__name__, cls._restored, path)

    def _stored(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _restored(cls, entries: dict[str, Any]) -> Self:
        """Kernels trust shapes and indices, so all that came from the file must be checked."""
        raise NotImplementedError


def stored_array(entries: dict[str, Any], name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """An entry that must be finite numbers of this shape."""
    array = np.array(entries[name], np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"the model is damaged: {name} must be finite numbers of shape {shape}")
    return array
