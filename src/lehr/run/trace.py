"""The history of a search, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

ROW = np.dtype([("seconds", np.float64), ("value", np.float64), ("temperature", np.float64)])
MAX_ROWS = 2048


class Trace:
    """Evenly thinned rows: whenever it is full, every other row is dropped and half as many are taken."""

    def __init__(self, rows: NDArray[np.void] | None = None) -> None:
        self._rows: list[tuple[float, float, float]] = [] if rows is None else rows[-MAX_ROWS + 1 :].tolist()
        self._offered = 0
        self._stride = 1

    def add(self, seconds: float, value: float, temperature: float) -> None:
        if self._offered % self._stride == 0:
            self._rows.append((seconds, value, temperature))
        self._offered += 1
        if len(self._rows) == MAX_ROWS:
            del self._rows[1::2]
            self._stride *= 2

    def rows(self) -> NDArray[np.void]:
        return np.array(self._rows, ROW)

    def ending_with(self, seconds: float, value: float, temperature: float) -> NDArray[np.void]:
        return np.array([*self._rows, (seconds, value, temperature)], ROW)
