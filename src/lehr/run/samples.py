"""What `sample` returns, and the contract between a sampler and the driver."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lehr.run.diagnostics import diagnose
from lehr.run.errors import require
from lehr.run.result import Stop
from lehr.run.stages import Stage, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_SHOWN = 20


class ConvergenceWarning(UserWarning):
    """The chains' diagnostics failed, so the draws may not follow the distribution asked for."""


class Drawn(NamedTuple):
    """A sampler's part of `Samples`."""

    draws: NDArray[Any]
    values: NDArray[Any]
    labels: Sequence[Hashable]
    method: str
    temperature: float
    evaluations: int
    thin: int = 1
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    round_trips: int | None = None
    warnings: tuple[str, ...] = ()


class Sampler(Protocol):
    """One call's state, for one method on one distribution."""

    @property
    def activity(self) -> str:
        """A word or two for the progress bar."""

    def next_stage(self, seconds_left: float | None) -> Stage | None:
        """What to do now that the previous stage has ended, or `None` when all is drawn."""

    def status(self) -> Status:
        """Where the first chain stands."""

    def solution(self) -> NDArray[Any]:
        """The first chain's state."""

    def finish(self) -> Drawn:
        """As many draws as every chain has made, wherever the sampler stands."""


@dataclass(frozen=True, eq=False)
class Summary:
    """Statistics of the objective, in the first row, and of each variable. It prints as a table.

    Attributes:
        error: The Monte Carlo standard error of the mean.
        ess: The effective sample size: how many independent draws would give that error.
        r_hat: Split R-hat, which is near 1 when the chains agree.
    """

    names: Sequence[Hashable]
    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    error: NDArray[np.float64]
    ess: NDArray[np.float64]
    r_hat: NDArray[np.float64]

    def __repr__(self) -> str:
        names = [str(name) for name in self.names[:_ROWS_SHOWN]]
        width = max(map(len, names))
        lines = [f"{'':{width}} {'mean':>12} {'sd':>10} {'error':>9} {'ess':>9} {'r_hat':>7}"]
        for k, name in enumerate(names):
            numbers = f"{self.mean[k]:12.6g} {self.sd[k]:10.4g} {self.error[k]:9.2g} {self.ess[k]:9.0f}"
            lines.append(f"{name:{width}} {numbers} {self.r_hat[k]:7.3f}")
        if len(self.names) > len(names):
            lines.append(f"and {len(self.names) - len(names):,} more")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """Draws from a distribution, and how they were made.

    Attributes:
        draws: The states, indexed by chain, draw and variable, in the order of `labels`.
        values: The objective of each, indexed by chain and draw.
        log_evidence: The logarithm of Z, the sum of exp(−energy / temperature) over all states that respect the clamp.
            `None` if the method does not give it.
        log_evidence_error: Its standard error; 0 when it is exact.
        temperature: The temperature, in the objective's units.
        method: The name of the method that made the draws.
        thin: Sweeps from one draw to the next.
        round_trips: With tempering, how many replicas came from infinite temperature while the draws were made.
        warnings: What the diagnostics found wrong, in plain words.
        evaluations: How many updates were made, or states visited, warm-up included.
        seconds: The duration of the call, less compilation.
        seed: The seed given or drawn; pass it again to repeat the call.
        stop: "done", or "interrupted", in which case there are fewer draws.
        labels: The variables' names.
    """

    draws: NDArray[Any]
    values: NDArray[Any]
    log_evidence: float | None
    log_evidence_error: float | None
    temperature: float
    method: str
    thin: int
    round_trips: int | None
    warnings: tuple[str, ...]
    evaluations: int
    seconds: float
    seed: int
    stop: Stop
    labels: Sequence[Hashable]

    def summary(self) -> Summary:
        """Means, standard deviations and diagnostics of the objective and of each variable."""
        columns = zip(diagnose(self.values[:, :, None]), diagnose(self.draws), strict=True)
        return Summary(["value", *self.labels], *map(np.concatenate, columns))

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw each chain's values and their histogram, and save the figure if a path is given."""
        from lehr.plots.samples import plot_samples

        return plot_samples(self, path)

    def to_arviz(self) -> Any:
        """The draws as ArviZ's posterior `state`, and the values as `value`. It needs the `arviz` extra."""
        arviz = require("arviz", "arviz")
        posterior = {"state": self.draws, "value": self.values}
        plain = all(isinstance(label, int) for label in self.labels)
        names = {"coords": {"variable": [label if plain else str(label) for label in self.labels]}}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, dims={"state": ["variable"]}, **names)
        return arviz.from_dict({"posterior": posterior}, dims={"state": ["variable"]}, **names)

    def __repr__(self) -> str:
        evidence = "" if self.log_evidence is None else f"log_evidence={self.log_evidence:.6g}, "
        return (
            f"Samples(shape={self.draws.shape}, {evidence}method={self.method!r}, stop={self.stop!r}, "
            f"seconds={self.seconds:.3g}, seed={self.seed})"
        )
