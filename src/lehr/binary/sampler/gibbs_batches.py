"""Batches of replicas for the Gibbs kernel, in whichever layout suits their number."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.binary.dense import DenseLayout
from lehr.binary.lanes import LaneLayout
from lehr.binary.layouts import prefers_matrix
from lehr.binary.model import FIELD_LIMITS, SpinModel
from lehr.binary.sampler import heat_bath
from lehr.binary.sampler.bands import MARGIN, BandLayout
from lehr.binary.sampler.heat_bath import CHUNK, NO_LOG, GibbsLog, GibbsState
from lehr.jit.vectors import CACHE_LINE, aligned_zeros
from lehr.numerics.tempering import Ladder, new_ladder
from lehr.numerics.variates import new_words

_NO_LADDER = new_ladder(np.zeros(0))
_NO_PAIRS = np.zeros((1, 0, 3), np.int64)
_PAIR_LISTS, _MAX_PAIRS = 16, 2**16
_VARIATE_SECONDS = 4e-10
_MAX_LEVELS = 10
# A Gibbs sampler in equilibrium flips about so many times as often as an anneal.
_FLIP_RATE_RATIO = 2


GibbsLayout = LaneLayout | BandLayout | DenseLayout


class GibbsLayoutCache:
    """A model's layouts, each built when it is first wanted.

    Attributes:
        pairs: Lists of pairs of variables and their coupling, to be offered flips together.
    """

    def __init__(self, model: SpinModel) -> None:
        self.model = model
        self.pairs = _NO_PAIRS
        self._matrix = prefers_matrix(model)

    def add_pairs(self, beta: float, generator: np.random.Generator) -> None:
        """Choose pairs among those that this temperature locks together, the strongest most often.

        Penalties come with fields, or with a dense matrix. Other models gain less than the time that pairs cost.
        """
        model = self.model
        strong = np.flatnonzero(np.abs(model.weights) >= 1 / beta)
        if len(strong) and (self._matrix or model.fields.any()):
            length = min(model.size // 2, len(strong))
            sizes = np.abs(model.weights[strong]).astype(np.float64)
            shape = max(1, min(_PAIR_LISTS * (1 + len(strong) // model.size), _MAX_PAIRS // length)), length
            chosen = generator.choice(strong, shape, p=sizes / sizes.sum())
            rows = np.searchsorted(model.starts, chosen, side="right") - 1
            self.pairs = np.stack([rows, model.columns[chosen], model.weights[chosen]], axis=2)

    def suited_to(self, count: int) -> GibbsLayout:
        """Replicas in lanes, unless they are so few that it is faster to sweep them one by one."""
        if self._lane_seconds(count) <= self._row_seconds(count):
            return self._lanes
        return self._dense if self._matrix else self._bands

    def sweep_seconds(self, count: int) -> float:
        """The rough time that a sweep of so many replicas takes. It comes from sizes alone."""
        variates = count * (_VARIATE_SECONDS * self.model.size + 1e-8)
        return (min(self._row_seconds(count), self._lane_seconds(count)) + variates) * (2 if self.pairs.size else 1)

    def _lane_seconds(self, count: int) -> float:
        return -(-count * np.dtype(self.model.field_type).itemsize // CACHE_LINE) * LaneLayout.estimate(self.model)

    def _row_seconds(self, count: int) -> float:
        if self._matrix:
            return count * _FLIP_RATE_RATIO * DenseLayout.estimate(self.model)
        return np.inf if self.pairs.size else count * self._bands.estimate()

    @functools.cached_property
    def _lanes(self) -> LaneLayout:
        # Asking for many runs keeps the narrowest type, and so the most lanes.
        return LaneLayout(self.model, CACHE_LINE)

    @functools.cached_property
    def _bands(self) -> BandLayout:
        return BandLayout(self._lanes)

    @functools.cached_property
    def _dense(self) -> DenseLayout:
        return DenseLayout(self.model)


class GibbsBatch:
    """Replicas that one thread sweeps: independent chains at one temperature, or the rungs of one ladder.

    It is a task for the driver, and one step is one sweep.

    Args:
        states: Where the replicas start: a row each, one row for all, or `None` for random states.
        table: An optimiser's shared variates, in place of fresh ones.

    Attributes:
        ladder: If not empty, it sets the temperatures.
        draws, monitor: Logs to fill.
        best: A log of one row for the lowest state seen.
    """

    def __init__(
        self,
        layout: GibbsLayout,
        count: int,
        step_seconds: float,
        generator: np.random.Generator,
        states: NDArray[np.bool_] | None = None,
        table: NDArray[np.float32] | None = None,
    ) -> None:
        self.layout, self.count, self.step_seconds = layout, count, step_seconds
        self.ladder: Ladder = _NO_LADDER
        self.draws = self.monitor = self.best = NO_LOG
        self.evaluations = 0
        self._sparse: heat_bath.SparseGibbsState | None = None
        self._banded: heat_bath.BandedGibbsState | None = None
        self._dense: heat_bath.DenseGibbsState | None = None
        model, dtype = layout.model, layout.field_type
        if isinstance(layout, DenseLayout):
            replicas = layout.replicas(count, generator)
            replicas.restart(states)
            self._dense = heat_bath.DenseGibbsState(layout.matrix, replicas.batch, model.fields.astype(dtype))
            self.places = np.arange(model.size, dtype=np.uint32)
            energies, thresholds = replicas.batch.energies, replicas.batch.fields.size
        elif isinstance(layout, BandLayout):
            sparse, energies = _in_lanes(layout.lanes, count, generator, states)
            spins = 2 * _unpacked(sparse.spins, np.arange(count)).view(np.int8) - 1
            padded = np.pad(spins, [(0, 0), (MARGIN, MARGIN)])
            self._banded = heat_bath.BandedGibbsState(layout.bands, padded, np.pad(sparse.graph.fields, MARGIN))
            self.places, thresholds = layout.places, CHUNK + CACHE_LINE
        else:
            self._sparse, energies = _in_lanes(layout, count, generator, states)
            self.places, thresholds = layout.places, CHUNK + CACHE_LINE
        global_flip = heat_bath.COSTLY_FLIP if model.fields.any() else heat_bath.FREE_FLIP
        few_levels = table is None and model.largest_field <= _MAX_LEVELS
        self._gibbs = GibbsState(
            energies=energies,
            scales=np.zeros(len(energies), np.float32),
            betas=np.zeros(0),
            words=new_words(generator),
            table=np.zeros(0, np.float32) if table is None else table,
            variates=aligned_zeros((CHUNK + CACHE_LINE,), np.float32),
            uniforms=np.zeros(count + 8),
            pattern=aligned_zeros((CACHE_LINE,), np.float32),
            thresholds=aligned_zeros((thresholds,), dtype),
            cuts=np.zeros(model.largest_field if few_levels else 0, np.int16),
            cut_at=np.zeros(1, np.float32),
            bounds=(float(np.iinfo(dtype).min), float(FIELD_LIMITS[dtype])),
            pairs=_NO_PAIRS,
            global_flip=global_flip if table is None else heat_bath.NO_FLIP,
        )

    @property
    def energies(self) -> NDArray[np.int64]:
        return self._gibbs.energies[: self.count]

    def set_beta(self, beta: float) -> None:
        """Keep all replicas at one temperature."""
        self.set_schedule(np.array([beta]))

    def set_schedule(self, betas: NDArray[np.float64]) -> None:
        """Give all replicas `betas[k]` in step k, and the last from then on."""
        self._gibbs = self._gibbs._replace(betas=np.ascontiguousarray(betas))

    def offer_pairs(self, placed: NDArray[np.int64]) -> None:
        """Offer flips of pairs too, given in the layout's places. Bands cannot do this."""
        self._gibbs = self._gibbs._replace(pairs=placed)

    def new_log(
        self, chains: int, rows: int, variables: NDArray[np.intp], *, every: int = 1, skipped: int = 0
    ) -> GibbsLog:
        """A log for some variables of the first few chains, and for their energies or those of every rung."""
        states = np.zeros((chains, rows, len(variables)), np.int8)
        energies = np.zeros((len(self.ladder.betas) or chains, rows), np.int64)
        return GibbsLog(self.places[variables], states, energies, every, skipped)

    def advance(self, first: int, last: int, total: int) -> None:
        layouts, logs = (self._sparse, self._banded, self._dense), (self.draws, self.monitor, self.best)
        heat_bath.advance(*layouts, self.count, self._gibbs, self.ladder, logs, first, last)
        self.evaluations += (last - first) * self.count * len(self.places)

    def states(self, replicas: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
        """The states of the listed replicas, or of all, a row each."""
        replicas = np.arange(self.count) if replicas is None else replicas
        if self._dense is not None:
            return self._dense.batch.spins[replicas, : len(self.places)] > 0
        if self._banded is not None:
            return self._banded.spins[replicas].take(self.places, axis=1) > 0
        assert self._sparse is not None
        return _unpacked(self._sparse.spins, replicas).take(self.places, axis=1)


def _unpacked(words: NDArray[Any], replicas: NDArray[np.int64]) -> NDArray[np.bool_]:
    places = (divmod(replica, 8 * words.itemsize) for replica in replicas.tolist())
    return np.array([words[group] >> bit & 1 > 0 for group, bit in places])


def _in_lanes(
    layout: LaneLayout, count: int, generator: np.random.Generator, states: NDArray[np.bool_] | None
) -> tuple[heat_bath.SparseGibbsState, NDArray[np.int64]]:
    lanes = layout.batch_size
    spins, energies = [], []
    for first in range(0, count, lanes):
        replicas = layout.replicas(lanes, generator)
        replicas.restart(states if states is None or len(states) == 1 else states[first : first + lanes])
        spins.append(replicas.spins)
        energies.append(replicas.energies)
    return heat_bath.SparseGibbsState(layout.graph, np.array(spins), np.zeros_like(spins[0])), np.concatenate(energies)
