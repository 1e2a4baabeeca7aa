"""Which kernel sweeps a model."""

from lehr.binary.dense import DenseLayout
from lehr.binary.lanes import LaneLayout
from lehr.binary.model import SpinModel
from lehr.binary.replicas import Layout

# A vector of lanes does many short runs in the time of one. For finding the best state, all of them together are worth
# about as much as one run of this many times the length.
_WORTH_OF_LANES = 12
# The matrix may have this many entries for each coupling, which keeps memory in step with the problem.
_MOST_FILL = 64


def choose_layout(model: SpinModel, runs: int | None = None) -> Layout:
    """Lanes, unless the model is so dense that keeping its fields up to date is much cheaper than summing them."""
    dense = model.size**2 <= _MOST_FILL * len(model.weights) and _WORTH_OF_LANES * DenseLayout.estimate(
        model
    ) < LaneLayout.estimate(model)
    return DenseLayout(model) if dense else LaneLayout(model, runs)
