"""Between the data's own units and those of the search, whose single precision needs columns of moderate size."""

import re

import numpy as np
from numpy.typing import NDArray

from lehr.symbolic import codes as c
from lehr.symbolic.genes import Genes, scaled, simplified


class ColumnScaling:
    """Round origins and units that bring the columns that vary to a size near 1. Those near it stay as they are."""

    def __init__(self, columns: NDArray[np.float64], box: NDArray[np.float64]) -> None:
        self.varying = np.flatnonzero(box[:, 0] < box[:, 1])
        columns, box = columns[self.varying], box[self.varying]
        widths = 10 ** np.floor(np.log10(box[:, 1] - box[:, 0]))
        self._origins = np.where(np.abs(box).min(axis=1) > 300 * widths, np.floor(box[:, 0] / widths) * widths, 0)
        sizes = np.abs(columns - self._origins[:, None]).mean(axis=1)
        sizes = np.where(sizes > 0, sizes, widths)
        self._units = np.where((sizes < 0.1) | (sizes > 30), 10 ** np.round(np.log10(sizes)), 1)

    @property
    def variables(self) -> list[str]:
        """Each of the search's variables as postfix text in the data's columns."""
        triples = zip(self.varying.tolist(), self._origins.tolist(), self._units.tolist(), strict=True)
        return [f"${k} {origin} - {unit} /" if origin or unit != 1 else f"${k}" for k, origin, unit in triples]

    def covers(self, text: str) -> bool:
        """Whether postfix text in the data's columns uses only those that vary."""
        return set(map(int, re.findall(r"\$(\d+)", text))) <= set(self.varying.tolist())

    def in_search_variables(self, text: str) -> str:
        """Postfix text in the data's columns, rewritten in the search's variables. Those that it spells out cancel."""
        variables = self.variables

        def rewritten(match: re.Match[str]) -> str:
            k = int(self.varying.searchsorted(int(match[1])))
            return f"${k}" if match[0] == variables[k] else f"${k} {self._units[k]} * {self._origins[k]} +{match[2]}"

        return re.sub(r"\$(\d+)((?: [-\d]\S* - \d\S* /)?)", rewritten, text)

    def to_search_units(self, columns: NDArray[np.float64]) -> NDArray[np.float64]:
        return (columns[self.varying] - self._origins[:, None]) / self._units[:, None]

    def to_data_units(self, genes: Genes) -> Genes:
        """The formula for the columns as they were given, without its outer scale and shift."""
        parts = [self._node_in_data_units(code, value) for code, value in zip(*genes, strict=True)]
        codes, values = simplified((np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])))
        for outer in c.ADD, c.FROM, c.MULTIPLY:
            if codes[-2:].tolist() == [c.CONSTANT, outer]:
                codes, values = codes[:-2], values[:-2]
        return codes, values

    def _node_in_data_units(self, code: int, value: float) -> Genes:
        if (k := code - c.VARIABLE) < 0:
            return np.array([code]), np.array([value])
        variable = np.array([c.VARIABLE + self.varying[k]]), np.zeros(1)
        return scaled(variable, 1 / self._units[k], -self._origins[k] / self._units[k])
