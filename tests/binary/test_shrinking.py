"""Contraction, reduction and recombination, against enumeration."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import lehr
from lehr.binary.auto.recombination import best_by_component, components, recombine
from lehr.binary.auto.reduction import reduce
from lehr.binary.best_k import Excitations
from lehr.binary.contraction import FIXED, contract
from lehr.binary.encoding import encode
from tests import naive
from tests.instances import random_problem, spin_glass

SIZE = 9
STATES = naive.all_states(SIZE) > 0
models = st.builds(
    lambda **options: encode(random_problem(SIZE, **options)).model,
    seed=st.integers(0, 10**6),
    form=st.sampled_from(["ising", "maxcut"]),
    kind=st.sampled_from(["unit", "integer", "float", "mixed"]),
    density=st.sampled_from([0.15, 0.3, 0.4, 0.6]),
)
generators = st.builds(np.random.default_rng, st.integers(0, 10**6))
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@seeded
@given(models, generators)
def test_excitations_come_cheapest_first_at_their_true_cost(model, generator):
    up, moves = generator.random(SIZE) < 0.5, Excitations(model)
    state, energy = moves.renumbered.shrink(up), naive.energy(model, up)
    assert model.energy(up) == energy
    offered = list(moves.cheapest_first(energy, state))
    for promised, flipped in offered:
        moved = state.copy()
        moved[flipped] ^= True
        assert model.energy(moves.renumbered.expand(moved)) == promised
    assert offered == sorted(offered, key=lambda move: move[0])
    assert {flipped.start for _, flipped in offered if flipped.stop == flipped.start + 1} == set(range(SIZE))


@seeded
@given(models, generators)
def test_a_contraction_keeps_the_energy_of_every_state(model, generator):
    groups = generator.permutation(np.r_[0, 1, 2, 3, generator.integers(FIXED, 4, SIZE - 4)]).astype(np.int32)
    tied = contract(model, groups, generator.random(SIZE) < 0.5)
    small = naive.all_states(4) > 0
    assert [tied.model.energy(up) + tied.constant for up in small] == [model.energy(up) for up in tied.expand(small)]
    assert np.array_equal(tied.shrink(tied.expand(small)), small)


@seeded
@given(models)
def test_a_reduction_keeps_the_optimum_and_never_spoils_a_state(model):
    reduction = reduce(model)
    small, energies = naive.all_states(reduction.model.size) > 0, [model.energy(up) for up in STATES]
    reduced = [reduction.energy(reduction.model.energy(up)) for up in small]
    assert reduced == [model.energy(up) for up in reduction.expand(small)]
    assert min(reduced) == min(energies)
    for up, energy in zip(reduction.shrink(STATES[::7]), energies[::7], strict=True):
        assert reduction.energy(reduction.model.energy(up)) <= energy


@pytest.mark.parametrize(
    ("graph", "cut"),
    [
        (nx.balanced_tree(3, 6), 1092),
        (nx.cycle_graph(1001), 1000),
        (nx.complete_graph(4), 4),
    ],
)
def test_thin_graphs_vanish(graph, cut):
    encoding = encode(lehr.MaxCut(graph))
    reduction = reduce(encoding.model)
    assert reduction.model.size <= 4
    assert lehr.solve(encoding.problem).value == cut


@seeded
@given(models, generators, st.integers(2, 8))
def test_a_child_is_the_best_state_that_keeps_what_its_parents_share(model, generator, count):
    parents = generator.random((count, SIZE)) < 0.2
    sides = parents[:, model.rows] ^ parents[:, model.columns]
    shared, settled = (sides == sides[0]).all(axis=0), (parents == parents[0]).all(axis=0) & (model.fields != 0)
    keeps = ((STATES[:, model.rows] ^ STATES[:, model.columns]) == sides[0])[:, shared].all(axis=1)
    keeps &= (parents[0] == STATES)[:, settled].all(axis=1)
    assert model.energy(recombine(model, parents, generator)) == min(model.energy(up) for up in STATES[keeps])


def test_each_component_comes_from_its_best_state():
    parts = [random_problem(5, seed, density=1) for seed in range(6)]
    whole = lehr.Ising(
        sparse.block_diag([part.quadratic for part in parts]), np.concatenate([part.linear for part in parts]), 18
    )
    encoding = encode(whole)
    assert components(encoding.model).tolist() == np.repeat(range(6), 5).tolist()
    best = best_by_component(encoding.model, np.tile(naive.all_states(5) > 0, 6))
    assert whole.evaluate(encoding.solution(best)) == sum(naive.optimum(part) for part in parts)


def test_recombination_takes_a_lattice_far_below_its_parents():
    problem = spin_glass(60, 0, dimensions=2)
    parents = np.array([lehr.solve(problem, method="anneal", steps=100, runs=1, seed=k).solution > 0 for k in range(8)])
    model = encode(problem).model
    energies = [model.energy(up) for up in parents]
    assert model.energy(recombine(model, parents, np.random.default_rng(0))) < min(energies) - 3 * np.std(energies)
