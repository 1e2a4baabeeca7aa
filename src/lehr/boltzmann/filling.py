"""The chances of a table's missing values, from a network that learns from the rest of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.boltzmann.course import Settings
from lehr.boltzmann.fitting import fit_network
from lehr.boltzmann.inference import Inference
from lehr.boltzmann.variables import Variables
from lehr.boltzmann.wirings import new_wiring
from lehr.run.budget import now
from lehr.run.result import Stop


class Filling(NamedTuple):
    """`chances` has an array for each column, with a row for each missing cell and a column for each value."""

    chances: list[NDArray[np.float64]]
    history: NDArray[np.void]
    seconds: float
    seed: int
    stop: Stop


def fill_cells(codes: NDArray[Any], sizes: Sequence[int], *, n_hidden: int | None = None, **options: Any) -> Filling:
    """The options are `seconds`, which limits the learning, `seed` and `threads`."""
    began, settings, variables = now(), Settings.checked(**options), Variables(sizes)
    signs, gapped = variables.signs(codes), (codes < 0).any(axis=1)
    wiring = new_wiring(variables.n_units, n_hidden, groups=variables.groups)
    fit = fit_network(wiring, signs, np.ones(len(signs)), "auto", settings)
    means = Inference(fit.network, settings.seed).weigh(signs[gapped], settings.budget.threads)[1]
    chances = [variables.chances(means, column)[codes[gapped, column] < 0] for column in range(len(sizes))]
    return Filling(chances, fit.history, now() - began, settings.seed, fit.stop)
