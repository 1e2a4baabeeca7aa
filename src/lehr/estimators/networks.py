"""What `BoltzmannMachine` and `BoltzmannClassifier` have in common: a network over a table's columns."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.boltzmann.annealing import RUNS
from lehr.boltzmann.bits import CODINGS, Signs
from lehr.boltzmann.course import Settings
from lehr.boltzmann.fitting import fit_network
from lehr.boltzmann.inference import Inference
from lehr.boltzmann.network import Groups, Network
from lehr.boltzmann.saving import stored_array
from lehr.boltzmann.wirings import checked_groups, listed, new_wiring
from lehr.estimators.conventions import PlotPath, weights_of
from lehr.estimators.learning import Learned, read_only, stored_fantasies
from lehr.estimators.patterns import Columns
from lehr.run.calls import CheckpointPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lehr.binary.problems import Ising


class Networked(Learned):
    """Its units are the columns' in order, then any others that are visible, then the hidden ones.

    Attributes:
        weights_, biases_: A state s of ±1 has the weight exp(½ sᵀ weights_ s + biases_ · s).
        unit_names_: A name for each unit.
        method_: The method of learning that was used.
    """

    @property
    def weights_(self) -> NDArray[np.float64]:
        return read_only(self._inference.network.weights)

    @property
    def biases_(self) -> NDArray[np.float64]:
        return read_only(self._inference.network.biases)

    @property
    def unit_names_(self) -> list[str]:
        wiring = self._inference.wiring
        return [*self._visible_names(), *(f"hidden {k}" for k in range(wiring.size - wiring.n_visible))]

    def to_ising(self) -> "Ising":
        """The network over all its units, which at temperature 1 has the same distribution."""
        check_is_fitted(self)
        return self._inference.network.to_ising()

    def plot_weights(self, path: PlotPath = None, *, shape: tuple[int, int] | None = None) -> "Figure":
        """Draw the matrix of weights, or each hidden unit's weights as a picture of this `shape`."""
        from lehr.plots.networks import plot_matrices, plot_tiles

        check_is_fitted(self)
        if shape is None:
            return plot_matrices({"weights": self.weights_}, path, self.unit_names_)
        return plot_tiles(
            self.weights_[self._inference.wiring.n_visible :, : self._columns.variables.n_units], shape, path
        )

    def _visible_names(self) -> list[str]:
        return self._columns.names(self)

    def _fit(
        self,
        settings: Settings,
        columns: Columns,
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
        groups += [range(own, patterns.shape[1])] * (own < patterns.shape[1])
        wiring = new_wiring(patterns.shape[1], self.n_hidden, self.connections, groups, self.shared)
        if outputs:
            # The inputs are clamped in both phases, so links among them would learn nothing.
            wiring.links[:own, :own] = False
        patterns = checked_groups(patterns, wiring.groups)
        given = self._given(X=patterns[:, :own], y=patterns[:, own:], sample_weight=weights)
        fit = fit_network(wiring, patterns, weights, self.method, settings, outputs, given=given, checkpoint=checkpoint)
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
        entries, network = super()._stored(), self._inference.network
        entries |= {
            name: getattr(network, name) for name in ("weights", "biases", "leanings", "fantasies", "least_log_z")
        }
        return entries | {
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
        model._columns = Columns(entries["categories"], one_of("coding", entries["coding"], CODINGS))  # type: ignore[arg-type]
        wiring = new_wiring(n_visible, size - n_visible, entries["links"], entries["groups"])
        weights = stored_array(entries, "weights", (size, size))
        fantasies = stored_fantasies(entries, (RUNS, size) if entries["fantasies"].size else (0, 0))
        fits = len(entries["categories"]) == model.n_features_in_ and model._columns.variables.n_units <= n_visible
        if (
            not fits
            or (weights != weights.T).any()
            or weights[~wiring.links].any()
            or _breaks(fantasies, wiring.groups)
        ):
            raise InputError("the model is damaged: its weights, links, groups and columns do not fit together")
        biases, leanings = (stored_array(entries, name, (size,)) for name in ("biases", "leanings"))
        network = Network(wiring, weights, biases, leanings, fantasies, float(entries["least_log_z"]))
        model._inference, model.method_ = Inference(network, model.seed_), str(entries["method"])
        return model


def _breaks(states: Signs, groups: Groups) -> bool:
    return bool(states.size) and any(((states[:, group] > 0).sum(axis=1) != 1).any() for group in groups.listed())
