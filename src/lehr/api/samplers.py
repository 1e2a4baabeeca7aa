"""Samplers for densities, with their settings. Pass one as `method`, in place of its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from lehr.base.errors import InputError
from lehr.base.options import inner_share, one_of, positive_number, whole_number

METRICS = ("auto", "diagonal", "low-rank", "dense")
MAX_RUNGS = 200
# The optimal acceptance rate (Roberts and Rosenthal, 1998).
MALA_ACCEPTANCE = 0.574


@dataclass(frozen=True, kw_only=True)
class Metropolis:
    """Metropolis-Hastings, with an adaptive random walk or with your own proposals.

    Args:
        propose: `propose(x, rng)` returns a new state, or for an asymmetric proposal that and
            log q(x | new) − log q(new | x). It also takes the density's `data` last, if there is any. `rng` is like
            `random.Random`. It needs a `start`; if that is whole numbers, so is every state.
    """

    name: ClassVar[str] = "metropolis"
    propose: Callable[..., Any] | None = None


@dataclass(frozen=True, kw_only=True)
class _LangevinSettings:
    step: float | None = None

    def __post_init__(self) -> None:
        if self.step is not None:
            positive_number("step", self.step)


class Langevin(_LangevinSettings):
    """The unadjusted Langevin algorithm (ULA), whose draws are biased.

    Args:
        step: The time τ in x + τ∇log p + √(2τ) ξ, with no metric. By default a metric is fitted, and the step
            is tuned until MALA would accept 95% of proposals.
    """

    name: ClassVar[str] = "langevin"


class Mala(_LangevinSettings):
    """The Metropolis-adjusted Langevin algorithm (MALA).

    Args:
        step: The time τ in x + τ∇log p + √(2τ) ξ, with no metric. By default a metric is fitted, and the step is tuned
            to accept 57.4% of proposals.
    """

    name: ClassVar[str] = "mala"


@dataclass(frozen=True, kw_only=True)
class Hmc:
    """Hamiltonian Monte Carlo with the no-U-turn sampler (NUTS).

    Args:
        metric: The mass matrix: "diagonal", "low-rank" or "dense". "auto" is dense for up to 300 parameters if a
            warm-up window has 8 draws for each, and otherwise low-rank.
        acceptance: The target acceptance rate of the step size's adaptation. Raise it against divergences; the
            adaptive warm-up does so itself if it meets a funnel.
        depth: The maximum tree depth, up to 20. A trajectory has fewer than 2 to this power steps.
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
            `logpdf`. By default, a mixture of Student's t distributions on the modes found, or one that is 15 times as
            wide as the only mode.
        rungs: How many temperatures, from 2 to 200. By default, so many that about half of all swaps are accepted.
    """

    name: ClassVar[str] = "tempering"
    reference: Any = None
    rungs: int | None = None

    def __post_init__(self) -> None:
        if self.reference is not None and not all(hasattr(self.reference, each) for each in ("rvs", "logpdf")):
            raise InputError(f"reference must have rvs and logpdf, as SciPy's distributions do, not {self.reference!r}")
        if self.rungs is not None:
            object.__setattr__(self, "rungs", whole_number("rungs", self.rungs, 2, MAX_RUNGS))


DensityMethod = Metropolis | Langevin | Mala | Hmc | Tempering
