import itertools

import dimod
import numpy as np
import pytest

import lehr
from lehr.dimod import LeapHybridCQMSampler, LehrSampler
from lehr.dimod.cqm import as_problem
from tests.hosts import cases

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
        with pytest.warns(UserWarning, match=r"the model is infeasible.*constraint c\d"):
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
        assert sample_cqm(cqm).info["infeasible"]


def test_fixed_reals_and_empty_models():
    cqm = dimod.CQM()
    assert sample_cqm(cqm).first.is_feasible
    a, b = (dimod.Real(name, lower_bound=value, upper_bound=value) for name, value in {"a": 0.1, "b": 0.2}.items())
    cqm.add_constraint(a + b + dimod.Binary("x") == 1.3)
    assert sample_cqm(cqm).first.sample == {"a": 0.1, "b": 0.2, "x": 1}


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


def written(model):
    cqm, x = dimod.CQM(), []
    for place, (low, high) in enumerate(cases.bounds(model)):
        kind = dimod.Integer if model.integer[place] else dimod.Real
        x.append(dimod.Spin(place) if model.integrality[place] == 4 else kind(place, lower_bound=low, upper_bound=high))
    cqm.set_objective((-1 if model.maximize else 1) * cases.objective(model, x))
    for row in cases.rows(model, x):
        for sense, limit in (">=", row.low), ("<=", row.high):
            if np.isfinite(limit):
                cqm.add_constraint(row.body, sense, limit, weight=row.weight if row.weight < np.inf else None)
    return cqm


@pytest.mark.filterwarnings("ignore:.*in the only row")
@pytest.mark.parametrize("kind", ["spin", "products", "logic", "mixed", "mixed idioms"])
def test_soft_quadratic_and_real_parts(kind):
    for model in cases.models(kind):
        found = sample_cqm(written(model), seed=0, threads=1)
        best, sign = found.first, -1 if model.maximize else 1
        status = "feasible" if best.is_feasible else "infeasible" if found.info["infeasible"] else "unknown"
        cases.check(model, status, [best.sample[place] for place in range(model.size)], sign * best.energy)


def test_a_script_for_leap_runs_unchanged():
    cqm, bits = dimod.CQM(), list(dimod.Binaries("abc"))
    cqm.set_objective(-3 * sum(bits))
    cqm.add_constraint(sum(bits) <= 1, label="few", weight=2, penalty="quadratic")
    with LeapHybridCQMSampler(token="secret", solver={"category": "hybrid"}, profile="work") as sampler:
        assert len(cqm.constraints) < sampler.properties["maximum_number_of_constraints"]
        assert sampler.min_time_limit(cqm) == sampler.solver.properties["minimum_time_limit_s"]
        found = sampler.sample_cqm(cqm, time_limit=sampler.min_time_limit(cqm), label=sampler.solver.name)
    best = found.filter(lambda row: row.is_feasible).aggregate().first
    assert (best.energy, best.is_satisfied.tolist(), found.info["optimal"]) == (-4, [False], True)
    assert found.info["run_time"] > found.info["qpu_access_time"] == 0 and "secret" not in repr(vars(sampler))
    with pytest.raises(TypeError, match="takes no 'time_limit'"):
        LehrSampler(time_limit=5)


@pytest.mark.parametrize("seed", range(4))
def test_discrete_models_against_enumeration(seed):
    rng, dqm = np.random.default_rng(seed), dimod.DQM()
    for label in "dcba":
        dqm.set_linear(label, rng.normal(size=dqm.num_cases(dqm.add_variable(int(rng.integers(2, 5)), label))))
    for u, v in itertools.combinations("abcd", 2):
        dqm.set_quadratic(u, v, rng.normal(size=(dqm.num_cases(u), dqm.num_cases(v))))
    dqm.offset = 7
    found = LehrSampler().sample_dqm(dqm, num_reads=3, seed=0, compress=True)
    assert found.record.energy == pytest.approx(np.sort(dimod.ExactDQMSolver().sample_dqm(dqm).record.energy)[:3])
    assert LehrSampler().sample_dqm(dqm, 1e-6, initial_states=found.first.sample).first == found.first
    with pytest.raises(lehr.InputError, match="'d' has no case 4"):
        LehrSampler().sample_dqm(dqm, initial_states=dict.fromkeys("abcd", 4))


def test_discrete_models_with_named_cases_or_no_variables():
    dqm = dimod.CaseLabelDQM()
    dqm.add_variable(["red", "green"], label="wall", shared_labels=True)
    dqm.set_linear_case("wall", "green", -1)
    assert dqm.map_sample(LehrSampler().sample_dqm(dqm).first.sample) == {"wall": "green"}
    assert LehrSampler().sample_dqm(dimod.DQM()).first.energy == 0


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_polynomials_against_enumeration(vartype):
    rng, labels, sampler = np.random.default_rng(0), ["a", "b", ("c", 1), 3, 10, 2], LehrSampler()
    terms = {term: rng.normal() for degree in range(5) for term in itertools.combinations(labels, degree)}
    poly = dimod.BinaryPolynomial(terms, vartype)
    found, every = sampler.sample_poly(poly, num_reads=3, seed=0), dimod.ExactPolySolver().sample_poly(poly)
    assert found.record.energy == pytest.approx(np.sort(every.record.energy)[:3])
    assert sampler.sample_poly(poly, 1e-6, initial_states=found).first.sample == found.first.sample
    other = sampler.sample_hubo(terms) if vartype == "BINARY" else sampler.sample_hising({}, terms)
    assert other.first.sample == found.first.sample
