"""Split-and-merge moves out of a local optimum where two states do the work of one, and another that of two."""

from typing import Any

import numpy as np

from lehr.boltzmann.chains.passes import Array
from lehr.boltzmann.chains.topology import Weights

# Added to each link's count, so that those which had died out can grow again.
_PSEUDOCOUNT = 0.5


def split_and_merge(counts: Weights, generator: np.random.Generator, count: int) -> list[Weights]:
    """Starts that merge two states that are alike, and use the spare one for half of a busy state."""
    rows = np.hstack([counts["transitions"], counts["emissions"]]) + 1e-9
    fits = _fit(rows)
    losses = np.array([fit + fits - _fit(row + rows) for row, fit in zip(rows, fits, strict=True)])
    pairs = np.transpose(np.triu_indices(len(rows), 1))
    pairs = pairs[losses[*pairs.T].argsort()]
    starts = []
    for attempt in range(count):
        # Once every split has been tried with a pair, the next pair takes its turn.
        kept, spare = pairs[attempt // (len(rows) - 2) % len(pairs)]
        # A state that stands for two is a busy one, and its rows are flat.
        busy = [state for state in fits.argsort() if state not in (kept, spare)]
        split, moved = busy[attempt % len(busy)], np.eye(len(rows))
        moved[:, spare] = 0
        moved[kept, spare], moved[split, split], moved[spare, split] = 1, 0.5, 0.5
        transitions = np.log(moved @ counts["transitions"] @ moved.T + _PSEUDOCOUNT)
        emissions = np.log(moved @ counts["emissions"] + _PSEUDOCOUNT)
        for table in emissions, transitions, transitions.T:
            noise = generator.normal(0, 0.5, table.shape[1])
            table[split] += noise
            table[spare] -= noise
        start = np.log(moved @ counts["start"] + _PSEUDOCOUNT)
        starts.append({"start": start, "transitions": transitions, "emissions": emissions})
    return starts


def _fit(rows: Array) -> Any:
    """The log-likelihood of each row of counts under its own frequencies."""
    return (rows * np.log(rows / rows.sum(axis=1, keepdims=True))).sum(axis=1)
