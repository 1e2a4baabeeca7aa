import itertools

import dimod
import numpy as np
import pytest

import lehr
from lehr.dimod import LehrSampler
from lehr.dimod.cqm import as_problem

sample_cqm = LehrSampler().sample_cqm


def random_model(seed):
    """Bits, spins and integers, under rows that are whole for an even seed."""
    rng, cqm, scale = np.random.default_rng(seed), dimod.CQM(), 0.1 if seed % 2 else 1
    variables, ranges = [dimod.Binary(("x", 1)), dimod.Spin(7)], [(0, 1), (-1, 1)]
    for name in "nmk":
        low, span = int(rng.integers(-4, 3)), int(rng.integers(0, 7))
        variables.append(dimod.Integer(name, lower_bound=low, upper_bound=low + span))
        ranges.append(range(low, low + span + 1))

    def linear():
        return sum(int(rng.integers(-4, 5)) * scale * each for each in variables) + int(rng.integers(-3, 4)) * scale

    cqm.set_objective(linear() * linear() + linear())
    for row in range(2):
        cqm.add_constraint(linear(), rng.choice(["<=", ">=", "=="]).item(), scale * int(rng.integers(-3, 4)), f"c{row}")
    labels = [each.variables[0] for each in variables]
    return cqm, dimod.SampleSet.from_samples_cqm((list(itertools.product(*ranges)), labels), cqm)


@pytest.mark.parametrize("seed", range(40))
def test_the_best_rows_are_those_of_enumeration(seed):
    cqm, every = random_model(seed)
    best = np.sort(every.record.energy[every.record.is_feasible])[:6]
    if not len(best):
        with pytest.warns(UserWarning, match=r"no feasible solution.*constraint c\d"):
            found = sample_cqm(cqm, num_reads=6, seed=0)
        assert found.record.is_feasible.tolist() == [False]
    else:
        found = sample_cqm(cqm, num_reads=6, seed=0)
        assert found.record.energy == pytest.approx(best)
        assert found.record.is_feasible.all() and len(found.aggregate()) == len(found)
    judged = dimod.SampleSet.from_samples_cqm((found.record.sample, found.variables), cqm)
    assert found.record.energy == pytest.approx(judged.record.energy)
    assert np.array_equal(found.record.is_satisfied, judged.record.is_satisfied)
    assert found.info["constraint_labels"] == ["c0", "c1"]


@pytest.mark.parametrize("span", range(10))
def test_bits_reach_every_value_and_no_other(span):
    cqm = dimod.CQM()
    cqm.set_objective(dimod.Integer("n", lower_bound=-3, upper_bound=span - 3))
    problem, values = as_problem(cqm), list(range(-3, span - 2))
    patterns = [np.array(bits) for bits in itertools.product((0, 1), repeat=problem.bits.size)]
    assert sorted({problem.decoded(bits).item() for bits in patterns}) == values
    assert (
        sorted(problem.decoded(bits).item() for bits in filter(problem.encoded(unique=True).allows, patterns)) == values
    )
    assert [problem.decoded(problem.as_bits(np.array([value]))).item() for value in values] == values


def test_discrete_constraints_and_a_time_limit():
    cqm = dimod.CQM()
    for group in range(12):
        cqm.add_discrete([(group, case) for case in range(4)], label=group)
    cqm.set_objective([((group, case), (case - group) % 4) for group in range(12) for case in range(4)])
    found = sample_cqm(cqm, time_limit=60, target=0, seed=0, label="rota")
    assert (found.first.energy, found.first.is_feasible, found.info["problem_label"]) == (0, True, "rota")
    assert cqm.check_feasible(found.first.sample)


def test_bounds_are_implied_through_a_chain():
    cqm, counts = dimod.CQM(), list(dimod.Integers(range(30)))
    cqm.set_objective(-sum(counts))
    for smaller, larger in itertools.pairwise(counts):
        cqm.add_constraint(smaller - larger <= 0)
    cqm.add_constraint(0.1 * counts[-1] <= 0.3)
    assert as_problem(cqm).bits.size == 60
    assert sample_cqm(cqm, initial_states=dict.fromkeys(range(30), 3), time_limit=1e-6).first.energy == -90


def test_a_checkpoint_knows_the_same_model_built_again(tmp_path):
    def built(limit):
        cqm, (m, n) = dimod.CQM(), (dimod.Integer(name, upper_bound=9) for name in "mn")
        cqm.set_objective(-2 * m - n)
        cqm.add_constraint(m + n <= limit)  # dimod makes up a new label each time.
        return cqm

    first, again = (sample_cqm(cqm := built(12), checkpoint=tmp_path / "run") for _ in range(2))
    assert again.info["constraint_labels"] == list(cqm.constraints)
    assert (again.first.energy, again.info["seed"]) == (-21, first.info["seed"])
    with pytest.raises(lehr.InputError, match="checkpoint"):
        sample_cqm(built(11), checkpoint=tmp_path / "run")


def test_a_callback_sees_the_models_own_values():
    cqm, seen = dimod.CQM(), []
    cqm.set_objective(dimod.Integer("n", lower_bound=100, upper_bound=120))
    lehr.solve(as_problem(cqm), callback=lambda progress: seen.append(progress.solution.tolist()))
    assert seen[-1] == [100]


def test_large_whole_sums_are_judged_exactly():
    cqm = dimod.CQM()
    cqm.add_constraint(10**9 * dimod.Binary("x") == 10**9 + 1, label="near")
    with pytest.warns(UserWarning, match="near is 1 too low"):
        assert not sample_cqm(cqm).first.is_feasible


def test_fixed_reals_and_empty_models():
    cqm = dimod.CQM()
    assert sample_cqm(cqm).first.is_feasible
    a, b = (dimod.Real(name, lower_bound=value, upper_bound=value) for name, value in {"a": 0.1, "b": 0.2}.items())
    cqm.add_constraint(a + b + dimod.Binary("x") == 1.3)
    assert sample_cqm(cqm).first.sample == {"a": 0.1, "b": 0.2, "x": 1}


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (dimod.Real("flow") <= 1, {}, "continuous variables: 'flow'"),
        (dimod.Integer("n") >= 1, {}, "unbounded.*'n'"),
        (dimod.Binary("x") * dimod.Binary("y") <= 0, {}, "quadratic constraints.*'rule'"),
        (dimod.Binary("x") <= 0, {"weight": 2}, "soft constraints.*'rule'"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(constraint, options, message):
    cqm = dimod.CQM()
    cqm.add_constraint(constraint, label="rule", **options)
    with pytest.raises(lehr.InputError, match=message):
        sample_cqm(cqm)


@pytest.mark.parametrize(
    ("weight", "limit", "most"),
    [(16.666667, 100, 6), (16.6667, 100, 5), (10**7 + 1, 2 * 10**7, 1), (10000.01, 20000.01, 1)],
)
def test_fractions_have_dimods_tolerance_and_whole_numbers_and_cents_none(weight, limit, most):
    cqm, n = dimod.CQM(), dimod.Integer("n", upper_bound=9)
    cqm.set_objective(-n)
    cqm.add_constraint(weight * n <= limit)
    best = sample_cqm(cqm).first
    assert best.sample == {"n": most} and best.is_feasible and cqm.check_feasible(best.sample)
