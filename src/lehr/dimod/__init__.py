"""Samplers for dimod, D-Wave's interface to binary and constrained quadratic models."""

from lehr.base.errors import require

require("dimod", "dimod")

from lehr.dimod.annealing import Neal, SimulatedAnnealingSampler, default_beta_range  # noqa: E402
from lehr.dimod.auto import LehrSampler  # noqa: E402

LeapHybridSampler = LeapHybridBQMSampler = LeapHybridCQMSampler = LeapHybridDQMSampler = LehrSampler

__all__ = [
    "LeapHybridBQMSampler",
    "LeapHybridCQMSampler",
    "LeapHybridDQMSampler",
    "LeapHybridSampler",
    "LehrSampler",
    "Neal",
    "SimulatedAnnealingSampler",
    "default_beta_range",
]
