"""Samplers for densities, with their settings. Pass one as `method`, in place of its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from lehr.base.errors import InputError
from lehr.base.options import inner_share, one_of, positive_number, whole_number

METRICS = ("auto", "diagonal", "low-rank", "dense")
MAX_RUNGS = 200
# What steps are tuned to, with the correction and without it.
MALA_ACCEPTANCE, LANGEVIN_ACCEPTANCE = 0.574, 0.95


@dataclass(frozen=True, kw_only=True)
class Metropolis:
    """Metropolis-Hastings, with proposals that adapt or with your own.

    Args:
        propose: `propose(x, rng)` returns a new state, or for an asymmetric proposal that and
            log q(x | new) − log q(new | x). It also takes the density's `data` last, if there is any. `rng` is like
            `random.Random`. It needs a `start`; if that is whole numbers, so is every state.
    """

    name: ClassVar[str] = "metropolis"
    propose: Callable[..., Any] | None = None


@dataclass(frozen=True, kw_only=True)
class _Stepped:
    step: float | None = None

    def __post_init__(self) -> None:
        if self.step is not None:
            positive_number("step", self.step)


class Langevin(_Stepped):
    """Langevin steps with no correction, whose draws are biased.

    Args:
        step: The time τ in x + τ∇log p + √(2τ) ξ, with no metric. By default a metric and a small step are tuned.
    """

    name: ClassVar[str] = "langevin"


class Mala(_Stepped):
    """Langevin steps with the Metropolis-Hastings correction. `step` is as for `Langevin`."""

    name: ClassVar[str] = "mala"


@dataclass(frozen=True, kw_only=True)
class Hmc:
    """Hamiltonian Monte Carlo, with the no-U-turn rule for its length.

    Args:
        metric: "diagonal", "low-rank" or "dense". "auto" is dense when warm-up has the draws for it, else low-rank.
        acceptance: What the step size aims at. Raise it against divergences.
        depth: A trajectory has fewer than 2 to this power steps.
    """

    name: ClassVar[str] = "hmc"
    metric: str = "auto"
    acceptance: float = 0.8
    depth: int = 10

    def __post_init__(self) -> None:
        one_of("metric", self.metric, METRICS)
        object.__setattr__(self, "depth", whole_number("depth", self.depth, 1, 20))
        inner_share("acceptance", self.acceptance)


@dataclass(frozen=True, kw_only=True)
class Tempering:
    """Non-reversible parallel tempering, from a reference distribution to the density.

    Args:
        reference: A proper distribution that covers the density, such as the prior: anything with SciPy's `rvs` and
            `logpdf`. By default a wide Student's t is built around where the chains settle.
        rungs: How many temperatures. By default, as many as the path needs.
    """

    name: ClassVar[str] = "tempering"
    reference: Any = None
    rungs: int | None = None

    def __post_init__(self) -> None:
        if self.reference is not None and not all(hasattr(self.reference, each) for each in ("rvs", "logpdf")):
            raise InputError(f"reference must have rvs and logpdf, as SciPy's distributions do, not {self.reference!r}")
        if self.rungs is not None:
            object.__setattr__(self, "rungs", whole_number("rungs", self.rungs, 2, MAX_RUNGS))


Settings = Metropolis | Langevin | Mala | Hmc | Tempering
