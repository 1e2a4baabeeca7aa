"""The probabilities of a table's missing values, from a network that learns from the rest of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lehr.api.result import Stop
from lehr.boltzmann.bits import Signs
from lehr.boltzmann.fitting import fit_network
from lehr.boltzmann.inference import Inference, marginal_seconds
from lehr.boltzmann.network import NetworkModel, VariableUnits, new_wiring
from lehr.boltzmann.trainer import FitOptions
from lehr.run.budget import now
from lehr.run.calls import CheckpointPath
from lehr.run.interrupt import Interrupt, stoppable

_LEAST_LEARNING_SHARE = 0.5
_ROWS_AT_ONCE, _MEAN_FIELD_ROUNDS = 1024, 12


class Imputation(NamedTuple):
    """`probs` has an array for each column, with a row for each missing cell and a column for each value."""

    probs: list[NDArray[np.float64]]
    history: NDArray[np.void]
    seconds: float
    seed: int
    stop: Stop


def impute(
    codes: NDArray[Any],
    sizes: Sequence[int],
    *,
    n_hidden: int | None = None,
    checkpoint: CheckpointPath = None,
    on_interrupt: Callable[[], object] = bool,
    seconds: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Imputation:
    """Ctrl-C in learning goes on to the filling, and in filling it hurries the rest. `on_interrupt` hears of one."""
    options = FitOptions.checked(seconds=seconds, seed=seed, threads=threads)
    variables = VariableUnits(sizes)
    signs, gapped, budget = variables.signs(codes), (codes < 0).any(axis=1), options.budget
    wiring = new_wiring(variables.n_units, n_hidden, groups=variables.groups)
    if budget.seconds and gapped.any():
        filling_seconds = gapped.sum() * marginal_seconds(wiring, signs[gapped]) / budget.threads
        learning_seconds = max(budget.seconds - float(filling_seconds), _LEAST_LEARNING_SHARE * budget.seconds)
        options = replace(options, budget=replace(budget, seconds=learning_seconds))
    given = {"call": "complete", "n_hidden": n_hidden, "seconds": budget.seconds, "data": signs}
    fit = fit_network(wiring, signs, np.ones(len(signs)), "auto", options, given=given, checkpoint=checkpoint)
    learned_at, rows = now(), signs[gapped]
    means = np.zeros(rows.shape)
    with Interrupt() as interrupt:
        interrupt.deferred = True
        if fit.stop == "interrupted":
            on_interrupt()
        inference = Inference(fit.network, fit.seed)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            block, found = slice(first, first + _ROWS_AT_ONCE), None
            with stoppable(lambda: interrupt.requested):
                found = inference.marginalise(rows[block], budget.threads)[1]
            means[block] = _mean_field(fit.network, rows[block]) if found is None else found
        if interrupt.requested and fit.stop != "interrupted":
            on_interrupt()
        probs = [variables.probs(means, column)[codes[gapped, column] < 0] for column in range(len(sizes))]
    stop = "interrupted" if interrupt.requested else fit.stop
    return Imputation(probs, fit.history, fit.seconds + now() - learned_at, fit.seed, stop)


def _mean_field(network: NetworkModel, rows: Signs) -> NDArray[np.float64]:
    """A quick approximation to the visible units' means. It is damped, as all units move at once."""
    wiring = network.wiring
    clamped = wiring.with_hidden(rows)
    means = wiring.independent(np.broadcast_to(network.base_biases, clamped.shape), clamped)[0]
    for _ in range(_MEAN_FIELD_ROUNDS):
        means = (means + wiring.independent(network.fields(means), clamped)[0]) / 2
    return means[:, : wiring.n_visible]
