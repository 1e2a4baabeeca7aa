"""The parts of a long text that are enough to find its key."""

import numpy as np
from numpy.typing import NDArray

_PASSAGES, _CONTEXT, _SIGHTINGS = 4, 10, 12


def excerpt(stream: NDArray[np.int32], length: int, symbols: int = 0) -> NDArray[np.int32]:
    """Passages of about this length in all, and the surroundings of a few sightings of each of the first `symbols`."""
    if len(stream) <= 1.5 * length:
        return stream
    chosen = np.zeros(len(stream), bool)
    for first in np.linspace(0, len(stream), 2 * _PASSAGES + 1)[1::2].astype(int):
        chosen[first : first + length // _PASSAGES] = True
    seen = np.bincount(stream[chosen], minlength=symbols)[:symbols]
    for symbol in np.flatnonzero(seen < _SIGHTINGS):
        places = np.flatnonzero(stream == symbol)
        for place in places[:: max(len(places) // _SIGHTINGS, 1)][:_SIGHTINGS]:
            chosen[max(place - _CONTEXT, 0) : place + _CONTEXT] = True
    return stream[chosen]
