"""Samplers for dimod, D-Wave's interface to binary and constrained quadratic models."""

from lehr.base.errors import require

require("dimod", "dimod")

from lehr.dimod.annealing import Neal, SimulatedAnnealingSampler, default_beta_range  # noqa: E402
from lehr.dimod.auto import LehrSampler  # noqa: E402

__all__ = ["LehrSampler", "Neal", "SimulatedAnnealingSampler", "default_beta_range"]
