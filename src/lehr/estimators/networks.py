"""What `BoltzmannMachine` and `BoltzmannClassifier` have in common: a network over a table's columns."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.binary.problems import Ising
from lehr.boltzmann.ais import RUNS
from lehr.boltzmann.bits import CODINGS, Signs
from lehr.boltzmann.fitting import fit_network
from lehr.boltzmann.inference import Inference
from lehr.boltzmann.network import NetworkModel, UnitGroups
from lehr.boltzmann.saving import stored_array
from lehr.boltzmann.trainer import FitOptions
from lehr.boltzmann.wirings import checked_groups, listed, new_wiring
from lehr.estimators.conventions import PlotPath, weights_of
from lehr.estimators.learning import BoltzmannEstimator, read_only, stored_fantasies
from lehr.estimators.patterns import PatternColumns
from lehr.run.calls import CheckpointPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False)
class NetworkEstimator(BoltzmannEstimator):
    """Its units are the columns' in order, then any others that are visible, then the hidden ones."""

    n_hidden: int | None = None
    _: KW_ONLY
    connections: Any = "auto"
    groups: Any = None
    shared: Any = None
    method: str = "auto"

    @property
    def weights_(self) -> NDArray[np.float64]:
        """The symmetric matrix W, where a state s of ±1 units has the weight exp(½ sᵀWs + bᵀs)."""
        return read_only(self._inference.network.weights)

    @property
    def biases_(self) -> NDArray[np.float64]:
        """The vector b, with a bias for each unit."""
        return read_only(self._inference.network.biases)

    @property
    def unit_names_(self) -> list[str]:
        """A name for each unit: the visible ones, and then the hidden ones."""
        wiring = self._inference.wiring
        return [*self._visible_names(), *(f"hidden {k}" for k in range(wiring.size - wiring.n_visible))]

    def to_ising(self) -> Ising:
        """The network over all its units, which at temperature 1 has the same distribution."""
        check_is_fitted(self)
        return self._inference.network.to_ising()

    def plot_weights(self, path: PlotPath = None, *, shape: tuple[int, int] | None = None) -> "Figure":
        """Draw the weights, or each hidden unit's as a picture of this `shape`. Save the figure if `path` is given."""
        from lehr.plots.networks import plot_matrices, plot_tiles

        check_is_fitted(self)
        if shape is None:
            return plot_matrices({"weights": self.weights_}, path, self.unit_names_)
        hidden = self.weights_[self._inference.wiring.n_visible :, : self._columns.variables.n_units]
        return plot_tiles(hidden, shape, path)

    def _visible_names(self) -> list[str]:
        return self._columns.names(self)

    def _fit(
        self,
        options: FitOptions,
        columns: PatternColumns,
        patterns: Signs,
        sample_weight: Any,
        outputs: slice | None,
        checkpoint: CheckpointPath,
    ) -> Self:
        own = columns.variables.n_units
        weights = weights_of(sample_weight, patterns)
        if not patterns[weights > 0].any():
            raise InputError("there is nothing to learn from: every value is missing or has a sample_weight of zero")
        groups = [*columns.variables.groups, *listed("groups", self.groups)]
        if own < patterns.shape[1]:
            groups.append(range(own, patterns.shape[1]))
        wiring = new_wiring(patterns.shape[1], self.n_hidden, self.connections, groups, self.shared)
        if outputs:
            # The inputs are clamped in both phases, so links among them would learn nothing.
            wiring.links[:own, :own] = False
        patterns = checked_groups(patterns, wiring.groups)
        given = self._given(X=patterns[:, :own], y=patterns[:, own:], sample_weight=weights)
        fit = fit_network(wiring, patterns, weights, self.method, options, outputs, given=given, checkpoint=checkpoint)
        self._columns, self._inference, self.method_ = columns, Inference(fit.network, fit.seed), fit.method
        return self._note_fit(fit.seed, fit.weight_decay, fit.history, fit.stop)

    def _read(self, X: Any) -> tuple[Signs, NDArray[np.bool_]]:
        """Rows of all the visible units, and which cells hold a category that the fit never saw."""
        check_is_fitted(self)
        (signs, unseen), wiring = self._columns.read(self, X), self._inference.wiring
        return checked_groups(np.pad(signs, [(0, 0), (0, wiring.n_visible - signs.shape[1])]), wiring.groups), unseen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _stored(self) -> dict[str, Any]:
        network = self._inference.network
        return super()._stored() | {
            **{name: getattr(network, name) for name in ("weights", "biases", "fantasies", "least_log_z")},
            "leanings": network.base_biases,
            "links": network.wiring.links,
            "groups": network.wiring.groups.listed(),
            "n_visible": network.wiring.n_visible,
            "categories": self._columns.categories,
            "coding": self._columns.coding,
            "method": self.method_,
        }

    @classmethod
    def _restored(cls, entries: dict[str, Any]) -> Self:
        model, size, n_visible = super()._restored(entries), len(entries["links"]), entries["n_visible"]
        model._columns = PatternColumns(entries["categories"], one_of("coding", entries["coding"], CODINGS))  # type: ignore[arg-type]
        wiring = new_wiring(n_visible, size - n_visible, entries["links"], entries["groups"])
        weights = stored_array(entries, "weights", (size, size))
        fantasies = stored_fantasies(entries, (RUNS, size) if entries["fantasies"].size else (0, 0))
        fits = len(entries["categories"]) == model.n_features_in_ and model._columns.variables.n_units <= n_visible
        symmetric = (weights == weights.T).all() and not weights[~wiring.links].any()
        if not (fits and symmetric) or _breaks(fantasies, wiring.groups):
            raise InputError("the model is damaged: its weights, links, groups and columns do not fit together")
        biases, base_biases = (stored_array(entries, name, (size,)) for name in ("biases", "leanings"))
        network = NetworkModel(wiring, weights, biases, base_biases, fantasies, float(entries["least_log_z"]))
        model._inference, model.method_ = Inference(network, model.seed_), str(entries["method"])
        return model


def _breaks(states: Signs, groups: UnitGroups) -> bool:
    return bool(states.size) and any(((states[:, group] > 0).sum(axis=1) != 1).any() for group in groups.listed())
