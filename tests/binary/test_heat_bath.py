"""The heat-bath kernel in each layout. Statistical checks raise a false alarm once in a million."""

import numpy as np
import pytest
from scipy import stats

import lehr
from lehr.binary.dense import DenseLayout
from lehr.binary.encoding import encode
from lehr.binary.lanes import LaneLayout
from lehr.binary.sampler.bands import BandLayout
from lehr.binary.sampler.gibbs_batches import GibbsBatch, GibbsLayoutCache
from lehr.numerics.acceptance import variates
from lehr.numerics.random import stream
from lehr.numerics.tempering import new_ladder
from tests import naive
from tests.binary.test_sampling import ALARM, frequencies_fit, log_weights, magnet
from tests.instances import random_problem

LAYOUTS = {"lanes": LaneLayout, "bands": lambda model: BandLayout(LaneLayout(model)), "dense": DenseLayout}
every_layout = pytest.mark.parametrize("name", LAYOUTS)


def batch_of(name, model, count, beta, *, pairs=False, table=None):
    batch = GibbsBatch(LAYOUTS[name](model), count, 1, stream(0), table=table)
    batch.set_beta(beta)
    if pairs and name != "bands":
        layouts = GibbsLayoutCache(model)
        layouts.add_pairs(1, stream(1))
        layouts.pairs[:, :, :2] = batch.places[layouts.pairs[:, :, :2]]
        assert layouts.pairs.size
        batch.offer_pairs(layouts.pairs)
    return batch


@every_layout
@pytest.mark.parametrize(("kind", "beta"), [("unit", 0.2), ("huge", 1e-15)])
@pytest.mark.parametrize("count", [1, 3, 21, 70])
def test_running_energies_are_those_of_the_states_however_the_steps_are_cut(name, kind, beta, count):
    model = encode(random_problem(70, 0, kind=kind, density=0.1)).model
    whole, cut = (batch_of(name, model, count, beta, pairs=True) for _ in range(2))
    whole.advance(0, 9, 9)
    for first, last in (0, 1), (1, 1), (1, 9):
        cut.advance(first, last, 9)
    assert (whole.states() == cut.states()).all()
    for replica in 0, count // 2, count - 1:
        assert whole.energies[replica] == naive.energy(model, whole.states()[replica])


@every_layout
@pytest.mark.parametrize("ladder", [False, True])
def test_every_layout_and_move_keeps_boltzmanns_frequencies(name, ladder):
    problem = random_problem(8, 3, kind="unit")
    batch = batch_of(name, encode(problem).model, 5, 0.4, pairs=True)
    if ladder:
        batch.set_schedule(np.zeros(0))
        batch.ladder = new_ladder(np.linspace(0, 0.4, 5))
    batch.draws = batch.new_log(1 if ladder else 5, 8000, np.arange(8), every=20)
    batch.advance(0, 160_000, 160_000)
    weights = np.exp(log_weights(problem, 2.5))
    assert frequencies_fit(batch.draws.states, weights / weights.sum())
    assert not frequencies_fit(batch.draws.states, weights**1.25 / (weights**1.25).sum())


def lanes_are_independent(count, table=None):
    """Free spins in a field are independent from sweep to sweep, so no lane may predict another, or its neighbours."""
    model = encode(lehr.Ising(np.zeros((200, 200)), np.ones(200))).model
    batch = batch_of("lanes", model, count, 0.3, table=table)
    batch.draws = batch.new_log(count, 1600, np.arange(200))
    batch.advance(0, 1600, 1600)
    # A variate decides whether to flip, so shared ones show in the flips more than in the spins.
    series = (batch.draws.states[:, ::2] * batch.draws.states[:, 1::2]).reshape(count, -1)
    correlations = np.corrcoef(np.concatenate([series[:, :-1], series[:, 1:]]))[np.triu_indices(2 * count, 1)]
    return np.abs(correlations).max() * series.shape[1] ** 0.5 < stats.norm.isf(ALARM / 2 / len(correlations))


@pytest.mark.parametrize("count", [2, 4, 7, 64])
def test_lanes_are_independent(count):
    assert lanes_are_independent(count)


def test_the_optimisers_shared_table_would_make_lanes_dependent():
    assert not lanes_are_independent(64, variates("heat-bath"))


def test_the_costliest_flip_that_a_type_holds_is_not_forced():
    """Thresholds are clipped to the type's range; clipping to ±127 would always take a flip that gains 127."""
    model = encode(lehr.Ising(np.zeros((99, 99)), [127] * 98 + [1])).model
    batch = batch_of("lanes", model, 64, 1e-9)
    batch.draws = batch.new_log(64, 20, np.arange(99))
    batch.advance(0, 20, 20)
    assert abs(batch.draws.states.sum(axis=2).std() / 99**0.5 - 1) < 0.1


def test_lattices_get_bands_irregular_graphs_lanes_and_full_matrices_rows():
    problems = magnet(32), random_problem(500, 0, density=0.01), random_problem(500, 0, kind="unit", density=1)
    layouts = [type(GibbsLayoutCache(encode(problem).model).suited_to(4)) for problem in problems]
    assert layouts == [BandLayout, LaneLayout, DenseLayout]
