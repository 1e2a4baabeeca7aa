import numpy as np
import pytest

import lehr
from lehr.binary.encoding import encode
from tests import naive
from tests.instances import lattice_matrix, random_problem, spin_glass


@pytest.mark.parametrize("form", ["ising", "qubo", "max-qubo", "maxcut"])
@pytest.mark.parametrize("kind", ["unit", "huge", "float", "mixed"])
def test_energies_map_back_to_values_and_lower_is_better(form, kind):
    problem = random_problem(6, 1, form=form, kind=kind, density=0.8)
    encoding, expected = encode(problem), naive.all_values(problem)
    energies = [naive.energy(encoding.model, state > 0) for state in naive.all_states(6)]
    values = [encoding.value(energy) for energy in energies]
    if kind in ("unit", "huge"):
        assert values == expected.tolist()
    else:
        assert values == pytest.approx(expected, abs=1e-14 * np.abs(expected).max())
    assert expected[np.argmin(energies)] == pytest.approx(naive.optimum(problem))


@pytest.mark.parametrize(
    ("leaves", "expected"), [(127, np.int8), (128, np.int16), (32767, np.int16), (32768, np.int32)]
)
def test_the_type_is_the_narrowest_that_cannot_overflow(leaves, expected):
    star = lehr.MaxCut({(0, leaf): 1 for leaf in range(1, leaves + 1)})
    assert encode(star).model.field_type is expected
    assert lehr.solve(star, method="anneal", steps=5, seed=0).value == leaves


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 0.1, 1 / 3, 7, 1e9, 1e250])
def test_scaling_leaves_the_model_as_it_is(scale):
    matrix = np.triu(np.random.default_rng(0).integers(-3, 4, (20, 20)))
    plain, scaled = encode(lehr.Qubo(matrix)), encode(lehr.Qubo(matrix * scale))
    assert np.array_equal(scaled.model.weights, plain.model.weights)
    assert np.array_equal(scaled.model.fields, plain.model.fields)
    assert scaled.slack == 0


def test_floats_get_64_bits_only_when_32_would_blur_them():
    assert encode(spin_glass(6, 0, kind="float")).model.field_type is np.int32
    assert encode(spin_glass(6, 0, kind="mixed")).model.field_type is np.int64


@pytest.mark.parametrize("hidden", [False, True])
def test_a_modest_objective_survives_beside_or_inside_huge_penalties(hidden):
    costs = np.random.default_rng(0).random(100)
    problem = lehr.Qubo(np.triu(np.full((100, 100), 2e7 + 0.1), 1) - np.diag(costs + hidden * 1e7))
    assert encode(problem).model.field_type is np.int64
    assert lehr.solve(problem, seed=0).solution.argmax() == costs.argmax()


def test_a_tiny_weight_among_whole_ones_is_not_rounded_away():
    matrix = lattice_matrix(10, 1, np.ones)
    matrix.data[3] = 1e-11
    assert np.count_nonzero(encode(lehr.Ising(matrix)).model.weights) == 10


def test_rounding_stays_within_the_stated_slack():
    problem = spin_glass(5, 0, kind="float")
    encoding = encode(problem)
    for up in np.random.default_rng(0).random((20, problem.size)) < 0.5:
        error = encoding.value(naive.energy(encoding.model, up)) - problem.evaluate(encoding.solution(up))
        assert 0 < abs(error) < encoding.slack * encoding.energy_unit
