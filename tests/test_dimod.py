"""The dimod samplers, against exact Markov chains, dwave-samplers and dimod's own tests.

Every statistical check has a false-alarm rate of `ALARM`. There are under 100, so the file's is below 1e-4.
"""

import functools
import inspect
import os
import pickle
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import dimod
import dimod.testing
import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler as Peer
from scipy import stats

import lehr
from lehr.binary import reads
from lehr.dimod import LehrSampler, SimulatedAnnealingSampler, default_beta_range
from lehr.numerics.exact_acceptance import fill_thresholds
from tests import naive
from tests.instances import weights_of

ALARM = 1e-6
SWEEPERS = {
    "lanes": lambda model, chain, count: reads.LaneSweeper(model, count),
    "singly": lambda model, chain, count: reads.SingleSweeper(model, chain.at_random),
    "dense": lambda model, chain, count: reads.DenseSweeper(model, count),
}
sample = SimulatedAnnealingSampler().sample
rules = pytest.mark.parametrize("rule", ["Metropolis", "Gibbs"])
both = pytest.mark.parametrize("sampler", [SimulatedAnnealingSampler, Peer], ids=["lehr", "peer"])


@pytest.fixture(params=SWEEPERS)
def sweeper(request, monkeypatch):
    """Run the test once on each kernel."""
    monkeypatch.setattr(reads, "choose_sweeper", lambda *arguments: (SWEEPERS[request.param](*arguments), 0.5))


def model(size, kind="float", *, density=0.6, vartype="SPIN", seed=0):
    generator = np.random.default_rng(seed)
    pairs = np.triu(weights_of(kind, generator, (size, size)) * (generator.random((size, size)) < density), 1)
    return dimod.BQM(weights_of(kind, generator, size).astype(float), pairs.astype(float), 1.5, vartype)


def custom(betas, rule="Metropolis", **options):
    return {"beta_schedule_type": "custom", "beta_schedule": betas, "proposal_acceptance_criteria": rule, **options}


def codes(samples):
    """Each row's place in `naive.all_states`."""
    return (samples.record.sample > 0) @ (1 << np.arange(len(samples.variables)))


def energies_of(bqm):
    return bqm.energies((naive.all_states(len(bqm), sorted(bqm.vartype.value)), sorted(bqm.variables)))


def fits(draws, probabilities):
    """A chi-square test, with the rarest outcomes pooled until at least 50 of them are expected."""
    order = np.argsort(probabilities)
    seen, expected = (
        np.bincount(draws, minlength=len(probabilities))[order],
        probabilities[order] * len(draws) / probabilities.sum(),
    )
    pooled = max(np.searchsorted(expected, 50), np.searchsorted(expected.cumsum(), 50) + 1)
    seen, expected = (np.r_[counts[:pooled].sum(), counts[pooled:]] for counts in (seen, expected))
    return stats.chisquare(seen, expected).pvalue > ALARM


def follows_the_chain(sample, bqm, betas, rule, *, at_random=False, count=100_000, error=1.0):
    """Whether reads from one state are distributed as a few sweeps should leave them, far from equilibrium."""
    start = np.ones((count, len(bqm)), np.int8), sorted(bqm.variables)
    samples = sample(bqm, initial_states=start, randomize_order=at_random, seed=1, **custom(error * betas, rule))
    at_start = np.eye(2 ** len(bqm))[-1]
    exact = naive.chain_distribution(energies_of(bqm), at_start, betas, heat_bath=rule == "Gibbs", at_random=at_random)
    return fits(codes(samples), exact)


@dimod.testing.load_sampler_bqm_tests(SimulatedAnnealingSampler)
@pytest.mark.filterwarnings("ignore:every bias")
class TestDimodsOwnOnTheAnnealer(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(SimulatedAnnealingSampler())
        assert SimulatedAnnealingSampler().parameters == Peer().parameters | {"threads": []}
        assert SimulatedAnnealingSampler().properties == Peer().properties


@dimod.testing.load_sampler_bqm_tests(LehrSampler)
class TestDimodsOwnOnAuto(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(LehrSampler())


@rules
@pytest.mark.parametrize("kind", ["unit", "integer", "float", "huge"])
@pytest.mark.usefixtures("sweeper")
def test_every_kernel_and_integer_type_makes_the_exact_chain(kind, rule):
    bqm = model(6, kind)
    assert follows_the_chain(sample, bqm, np.array([0.2, 0.7]) / np.abs(list(bqm.linear.values())).mean(), rule)


@both
@rules
@pytest.mark.parametrize("at_random", [False, True])
def test_the_chain_is_the_peers_whatever_the_labels_and_vartype(sampler, rule, at_random):
    bqm = model(6, vartype="BINARY").relabel_variables(dict(enumerate("dafbec")))
    assert follows_the_chain(sampler().sample, bqm, np.array([0.8, 2]), rule, at_random=at_random)


@rules
def test_the_check_on_the_chain_notices_a_small_error(rule):
    assert not follows_the_chain(sample, model(6), np.array([0.2, 0.7]), rule, error=1.04)
    in_wrong_order = lambda bqm, **options: sample(bqm, **options | {"randomize_order": True})  # noqa: E731
    assert not follows_the_chain(in_wrong_order, model(6), np.array([0.2, 0.7]), rule)


@rules
@pytest.mark.parametrize("at_random", [False, True])
def test_a_fixed_beta_gives_boltzmann_frequencies(rule, at_random):
    bqm = model(5)
    samples = sample(bqm, num_reads=200_000, randomize_order=at_random, seed=2, **custom([0.4] * 60, rule))
    assert fits(codes(samples), np.exp(-0.4 * energies_of(bqm)))


@pytest.mark.parametrize("heat_bath", [False, True])
@pytest.mark.parametrize("temperature", [0.25, 0.39, 1, 30])
def test_thresholds_have_the_right_distribution_far_into_the_tails(heat_bath, temperature):
    block = np.empty(2**22, np.int16)
    fill_thresholds(block, np.uint64(3), float(temperature), heat_bath, 32767.0)
    variate = (stats.logistic if heat_bath else stats.expon)(scale=temperature / 2)
    assert fits(block + 400, np.diff(variate.cdf(np.arange(-400, 401))))


@rules
@pytest.mark.usefixtures("sweeper")
def test_reads_are_independent(rule):
    """Lone spins flip with probability 1/2, so the correlation of two reads is a normal variate. Each is tested."""
    size, count = 3000, 66
    bqm = dimod.BQM(np.ones(size), {}, 0, "SPIN")
    options = custom([np.log(2) / 2 if rule == "Metropolis" else 0], rule, initial_states_generator="tile")
    flips = np.hstack(
        [
            sample(bqm, num_reads=count, initial_states=-np.ones(size), seed=seed, **options).record.sample
            for seed in range(8)
        ]
    ).astype(np.float32)
    scores = (flips @ flips.T)[np.triu_indices(count, 1)] / flips.shape[1] ** 0.5
    assert np.abs(scores).max() < stats.norm.isf(ALARM / 2 / len(scores))
    assert np.square(scores).sum() < stats.chi2.isf(ALARM, len(scores))


def test_each_read_has_a_random_order_of_its_own():
    """At beta 0 Metropolis takes every flip, so the order alone decides a read."""
    options = custom([0], initial_states=np.ones(4), initial_states_generator="tile", randomize_order=True)
    draws = codes(sample(model(4), num_reads=40_000, seed=3, **options))
    exact = naive.chain_distribution(np.zeros(16), np.eye(16)[-1], [0], heat_bath=False, at_random=True)
    assert fits(16 * draws[::2] + draws[1::2], np.outer(exact, exact).ravel())


@pytest.mark.usefixtures("sweeper")
@pytest.mark.parametrize("kind", ["unit", "integer", "mixed"])
@pytest.mark.parametrize("betas", [[0, 0, 0], [np.inf], [0, np.inf, np.inf]], ids=str)
def test_sweeps_that_leave_nothing_to_chance_match_the_peer_spin_for_spin(kind, betas):
    bqm = model(300, kind, density=0.03)
    options = custom(betas, initial_states=np.random.default_rng(0).choice([-1, 1], (70, 300)).astype(np.int8))
    assert np.array_equal(sample(bqm, **options).record.sample, Peer().sample(bqm, **options).record.sample)


@pytest.mark.usefixtures("sweeper")
@pytest.mark.parametrize("largest", [127, 32767, 2**30])
def test_gibbs_at_beta_zero_refuses_even_the_largest_gain_half_the_time(largest):
    options = custom([0], "Gibbs", initial_states=np.ones((4000, 2)), seed=4)
    assert fits(codes(sample(dimod.BQM([largest, 1], {}, 0, "SPIN"), **options)), np.ones(4))


@pytest.mark.parametrize("clamp", [1e3, 1e9, 1e14])
def test_a_huge_bias_does_not_blur_the_others(clamp):
    bqm = model(4)
    exact = np.exp(-0.5 * energies_of(bqm))
    bqm.add_linear(4, clamp)
    assert fits(codes(sample(bqm, num_reads=50_000, seed=5, **custom([0.5] * 50, "Gibbs"))), np.r_[exact, 0 * exact])


@pytest.mark.parametrize(
    "options",
    [
        {"num_sweeps": 30},
        {"num_sweeps": 1},
        {"num_sweeps": 12, "num_sweeps_per_beta": 4, "beta_range": (0.05, 0.5)},
        {"num_sweeps": 6, "beta_schedule_type": "linear", "beta_range": [0, 0.6]},
        {"num_sweeps": 3, "beta_range": [2, 0.2], "proposal_acceptance_criteria": "gibbs"},
    ],
    ids=str,
)
def test_schedules_give_the_peers_distribution_of_energies(options):
    bqm = model(40, density=0.2)
    ours, theirs = (one(bqm, num_reads=3000, seed=6, **options).record.energy for one in (sample, Peer().sample))
    assert stats.ks_2samp(ours.round(6), theirs.round(6), method="asymp").pvalue > ALARM


@pytest.mark.parametrize("kind", ["unit", "integer", "float", "mixed"])
@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_the_default_range_and_the_form_of_the_result_are_the_peers(kind, vartype):
    bqm = model(30, kind, density=0.1, vartype=vartype).relabel_variables({i: (i % 7, i) for i in range(30)})
    bqm.add_quadratic((0, 0), (9, 9), 0)
    ours, theirs = (one(bqm, num_reads=3, num_sweeps=5) for one in (sample, Peer().sample))
    assert ours.info["beta_range"] == default_beta_range(bqm) == pytest.approx(theirs.info["beta_range"], rel=1e-12)
    assert (list(ours.variables), ours.vartype) == (list(theirs.variables), theirs.vartype)
    assert ours.record.dtype == theirs.record.dtype
    assert ours.info.keys() == theirs.info.keys() | {"seed"}
    assert ours.info["timing"].keys() == theirs.info["timing"].keys()
    assert np.array_equal(ours.record.energy, bqm.energies(ours))
    assert pickle.loads(pickle.dumps(ours)) == dimod.SampleSet.from_serializable(ours.to_serializable()) == ours


BAD_OPTIONS = [
    *({"num_reads": value} for value in (0, -1, 2.0, "3")),
    *({"num_sweeps": value} for value in (-1, 10.0, "3")),
    *({"num_sweeps_per_beta": value} for value in (0, 1.5, 7, None)),
    *({"seed": value} for value in (-1, 2**31, 1.0, "a")),
    *({"beta_range": value} for value in (1, [1], [1, 2, 3], [-1, 1], [0, 1], ["a", "b"])),
    *(custom(value) for value in (None, [], [1, -1], ["a"])),
    *({"initial_states": value} for value in ({0: 1}, [1, 1, 1, 1], [1, 0, -1], [2, 1, 1])),
    *({"initial_states_generator": value} for value in ("none", "tile", "zeros")),
    custom([1, 2], num_sweeps=3),
    custom([1, 2], beta_range=[1, 3]),
    {"beta_schedule": [1, 2]},
    {"beta_schedule_type": "cubic"},
    {"initial_states": [1, 1, 1], "num_reads": 2, "initial_states_generator": "none"},
    {"interrupt_function": 1},
    {"proposal_acceptance_criteria": "Glauber"},
]


@pytest.mark.parametrize("options", BAD_OPTIONS, ids=str)
def test_bad_values_raise_the_peers_kind_of_error(options):
    with pytest.raises((TypeError, ValueError)) as theirs:
        Peer().sample(model(3), **options)
    with pytest.raises(theirs.type, match="|".join(options)):
        sample(model(3), **options)


@pytest.mark.parametrize("method", [sample, LehrSampler().sample])
def test_faults_that_the_peer_lets_pass_are_named(method):
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="num_read"):
        assert len(method(model(3), num_read=5)) == 1
    for bad in np.nan, np.inf:
        with pytest.raises(ValueError, match="finite"):
            method(dimod.BQM({0: 1}, {(0, 1): bad}, 0, "SPIN"))
    with pytest.raises(TypeError, match="BinaryQuadraticModel, not dict"):
        method({(0, 1): 1})


@both
def test_initial_states_are_tiled_cut_converted_and_left_unchanged(sampler):
    bqm = dimod.BQM({"b": 1, "c": 2, "a": 3}, {}, 0, "SPIN")
    bits = np.array([[1, 0, 0], [0, 1, 1]], np.int8)

    def rows(**options):
        return sampler().sample(bqm, num_sweeps=0, initial_states=(bits, "cab"), **options).record.sample.tolist()

    first, second = [-1, -1, 1], [1, 1, -1]
    assert rows() == rows(initial_states_generator="none") == rows(num_reads=9)[:2] == [first, second]
    assert rows(num_reads=1) == [first]
    assert rows(num_reads=3, initial_states_generator="tile") == [first, second, first]
    assert bits.tolist() == [[1, 0, 0], [0, 1, 1]]


def test_given_states_reach_every_group_and_the_rest_are_uniform():
    given = np.random.default_rng(0).choice([-1, 1], (300_001, 4))
    samples = sample(model(4), num_sweeps=0, initial_states=given, num_reads=400_000, seed=7)
    assert np.array_equal(samples.record.sample[: len(given)], given)
    assert fits(codes(samples)[len(given) :], np.ones(16))


@both
def test_models_with_no_biases_warn_and_still_give_a_row_per_read(sampler):
    for bqm in dimod.BQM({}, {}, 2, "BINARY"), dimod.BQM({"a": 0}, {("a", 1): 0}, 2, "SPIN"):
        with pytest.warns(UserWarning, match="zero"):
            samples = sampler().sample(bqm, num_reads=3)
        assert (samples.record.energy.tolist(), samples.info["beta_range"]) == ([2, 2, 2], [0.1, 1])


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e9, 1e200])
def test_scale_does_not_matter(scale):
    bqm = model(12)
    best = energies_of(bqm).min()
    bqm.scale(scale)
    assert sample(bqm, num_reads=100, seed=8).first.energy == pytest.approx(best * scale, rel=1e-9, abs=0)


@pytest.mark.usefixtures("sweeper")
def test_a_seed_gives_one_result_whatever_the_threads_or_the_chunks(monkeypatch):
    bqm, options = model(100, density=0.1), {"num_reads": 150, "num_sweeps": 200}
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first = sample(bqm, threads=1, **options)
    monkeypatch.setattr(reads, "_CHUNK_SECONDS", 1e-4)
    assert np.array_equal(sample(bqm, threads=3, seed=first.info["seed"], **options).record, first.record)
    assert not np.array_equal(sample(bqm, **options).record, first.record)
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@both
@pytest.mark.parametrize("last", [1, 70, 300, 301])
def test_interrupt_function_is_asked_after_each_read(sampler, last):
    calls, bqm, options = [], model(50), {"num_reads": 300, "num_sweeps": 100, "seed": 9}
    samples = sampler().sample(bqm, interrupt_function=lambda: calls.append(0) or len(calls) == last, **options)
    assert len(calls) == min(last, 300)
    assert np.array_equal(samples.record, sampler().sample(bqm, **options).record[:last])


def test_interrupt_function_spares_the_work_of_later_reads_and_may_raise():
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        assert len(sample(model(10), num_reads=10**7, num_sweeps=10**4, interrupt_function=lambda: 1 / 0)) == 1


@pytest.mark.parametrize("options", [{}, {"num_reads": 500, "threads": 2}, {"randomize_order": True}], ids=str)
def test_ctrl_c_ends_a_read_that_would_take_hours(options):
    bqm = model(300)
    sample(bqm, **options, **custom([0.1], num_sweeps_per_beta=2))
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sample(bqm, **options, **custom([0.1], num_sweeps_per_beta=10**10))
    timer.join()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("child", [SimulatedAnnealingSampler, LehrSampler])
def test_composites(child):
    bqm = model(8)
    best = pytest.approx(energies_of(bqm).min())
    tracking = dimod.TrackingComposite(dimod.TruncateComposite(child(), 2))
    structured = dimod.StructureComposite(tracking, list(bqm.variables), list(bqm.quadratic))
    samples = structured.sample(bqm, num_reads=50, seed=0)
    assert (len(samples), samples.first.energy, tracking.input["num_reads"]) == (2, best, 50)
    terms = {"abc": -2, "bcd": 1, "a": 0.5}
    samples = dimod.HigherOrderComposite(child()).sample_hising({}, terms, penalty_strength=5, num_reads=50, seed=0)
    assert samples.first.energy == -3.5


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_auto_gives_the_lowest_distinct_energies_in_order(vartype):
    bqm = model(10, vartype=vartype).relabel_variables(dict(enumerate("jihgfedcba")))
    samples = LehrSampler().sample(bqm, num_reads=5, seed=0)
    assert samples.record.energy == pytest.approx(np.sort(energies_of(bqm))[:5])
    assert list(samples.variables) == sorted(bqm.variables)


def test_auto_passes_on_its_limit_its_target_and_its_start():
    bqm, auto = model(400, density=0.05), LehrSampler().sample
    timed = auto(bqm, time_limit=0.2, seed=0)
    assert timed.info["stop"] == "time"
    assert auto(bqm, time_limit=1e-4, initial_states=timed).first.energy <= timed.first.energy + 1e-9
    assert auto(bqm, time_limit=1000, target=timed.first.energy / 2).info["stop"] == "target"
    with pytest.raises(ValueError, match="time_limit must be above zero"):
        auto(bqm, time_limit=0)


def test_dicts_of_initial_states_may_each_have_their_own_order():
    states = [{"a": 1, "b": -1, "c": -1}, {"b": -1, "c": -1, "a": 1}]
    for given in states, iter(states):
        samples = sample(dimod.BQM(dict.fromkeys("abc", 1), {}, 0, "SPIN"), num_sweeps=0, initial_states=given)
        assert samples.record.sample.tolist() == [[1, -1, -1]] * 2


def test_auto_lists_every_keyword_that_it_takes():
    sampler = LehrSampler()
    for method in sampler.sample, sampler.sample_cqm:
        assert list(inspect.signature(method).parameters)[1:-1] == list(sampler.parameters)


def test_auto_resumes_under_a_time_limit_and_takes_an_executor_and_a_label(tmp_path):
    auto = functools.partial(LehrSampler().sample, model(60, density=0.1), label="glass")
    first, again = (auto(time_limit=0.05, checkpoint=tmp_path / "run") for _ in range(2))
    assert (again.first, again.info["seed"], again.info["problem_label"]) == (first.first, first.info["seed"], "glass")
    with ThreadPoolExecutor(2) as pool:
        assert auto(seed=0, executor=pool).first == auto(seed=0).first
    with pytest.raises(ValueError, match="executor must be"):
        auto(executor="pool")


def test_the_module_is_an_attribute_of_lehr_and_names_a_missing_dimod():
    assert lehr.__getattr__("dimod").Neal is SimulatedAnnealingSampler
    code = "import sys, lehr; sys.modules['dimod'] = None; lehr.dimod"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "this needs dimod; install it with: pip install dimod" in error.splitlines()[-1]
