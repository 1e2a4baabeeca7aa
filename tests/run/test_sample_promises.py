"""The promises that every call of `sample` makes."""

import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lehr
from lehr.binary.sampler.draws import DrawBuffer
from lehr.jit.decorators import compile_seconds
from tests.instances import random_problem, spin_glass

CASES = {
    "exact": (lambda: random_problem(22, 0, form="maxcut"), {"temperature": 300}),
    "auto": (lambda: spin_glass(5, 0), {"temperature": 3}),
    "gibbs": (lambda: random_problem(400, 0, form="qubo", kind="float", density=1), {"temperature": 20}),
    "tempering": (lambda: spin_glass(4, 0), {"temperature": 1}),
}
every_method = pytest.mark.parametrize("method", CASES)


def draw(method, **options):
    build, settings = CASES[method]
    return lehr.sample(build(), **{"method": method, "draws": 50, "seed": 0} | settings | options)


def outcome(samples):
    return samples.draws.tobytes(), samples.values.tolist(), samples.log_evidence, samples.evaluations, samples.stop


@every_method
def test_values_are_those_of_the_draws(method):
    problem, seen = CASES[method][0](), []
    samples = draw(method, chains=3, callback=seen.append)
    assert samples.draws.shape == (3, 50, problem.size)
    expected = np.array([[problem.evaluate(state) for state in chain] for chain in samples.draws])
    assert samples.values == pytest.approx(expected, rel=1e-12, abs=1e-10)
    assert samples.values.dtype == expected.dtype
    assert (samples.stop, samples.warnings, samples.log_evidence is None) == ("done", (), method == "gibbs")
    fractions = [report.fraction for report in seen]
    assert fractions == sorted(fractions)
    assert (fractions[-1], seen[-1].value) == (pytest.approx(1), pytest.approx(samples.values[0, -1]))
    assert len(repr(samples)) < 130
    assert outcome(pickle.loads(pickle.dumps(samples))) == outcome(samples)


@every_method
def test_one_seed_gives_the_same_draws_whatever_the_threads(method):
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    first = draw(method, seed=None, threads=1)
    compiled = compile_seconds()
    with ThreadPoolExecutor(2) as pool:
        others = list(pool.map(lambda threads: outcome(draw(method, seed=first.seed, threads=threads)), (2, 5)))
    assert others == [outcome(first)] * 2
    assert compile_seconds() == compiled
    assert outcome(draw(method, seed=first.seed + 1)) != outcome(first)
    assert len({chain.tobytes() for chain in first.draws}) == 4
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_sample():
    expected = outcome(draw("tempering", threads=2))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert outcome(pool.apply_async(draw, ["tempering"], {"threads": 2}).get(60)) == expected


@every_method
def test_ctrl_c_keeps_the_draws_so_far(method, monkeypatch):
    problem, record = CASES[method][0](), DrawBuffer.record

    def press_once_all_have_drawn(draws, *arguments):
        record(draws, *arguments)
        # Each task has a view of its own chains.
        if draws.made.base.min():
            monkeypatch.undo()
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(DrawBuffer, "record", press_once_all_have_drawn)
    samples = draw(method, draws=1_000_000, chains=2, threads=1)
    assert samples.stop == "interrupted"
    assert 0 < samples.draws.shape[1] == samples.values.shape[1] < 1_000_000
    assert samples.values[-1, -1] == pytest.approx(problem.evaluate(samples.draws[-1, -1]))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.filterwarnings("ignore::lehr.ConvergenceWarning")
def test_log_z_is_not_taken_from_a_ladder_that_has_yet_to_finish(monkeypatch):
    """One chain has a second ladder beside it, whose log may still end in zeros when every draw is made."""
    options = {"chains": 1, "threads": 1, "draws": 2000, "thin": 1, "warmup": 1000}
    whole, record = draw("tempering", **options), DrawBuffer.record

    def press_at_the_last_draw(draws, *arguments):
        record(draws, *arguments)
        if draws.made[0] == options["draws"]:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(DrawBuffer, "record", press_at_the_last_draw)
    cut = draw("tempering", **options)
    assert (cut.stop, cut.values.shape) == ("interrupted", whole.values.shape)
    assert cut.log_evidence == pytest.approx(whole.log_evidence, abs=2)
    assert cut.log_evidence_error < 1


@every_method
def test_a_callback_can_stop_the_warm_up_or_fail_it(method):
    samples = draw(method, callback=lambda report: True)
    assert (samples.stop, samples.values.shape, samples.warnings) == ("interrupted", (4, 0), ())
    assert np.isnan(samples.summary().mean).all()
    assert samples.plot().axes
    threads = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        draw(method, callback=lambda report: 1 / 0)
    assert threading.active_count() == threads


@every_method
def test_empty_one_variable_and_wholly_clamped_problems_work(method):
    empty = lehr.sample(lehr.Qubo({}, offset=2), method=method, draws=3)
    assert (empty.draws.shape, empty.log_evidence, empty.values.max()) == ((4, 3, 0), -2, 2)
    assert lehr.sample(lehr.Qubo([[-3]]), method=method, seed=0).log_evidence == pytest.approx(np.log1p(np.exp(3)))
    assert (lehr.sample(lehr.Qubo([[-3]]), method=method, clamp={0: 1}).values == -3).all()


@pytest.mark.parametrize("method", ["gibbs", "tempering"])
@pytest.mark.parametrize("warmup", [0, 7, 1000])
def test_warmup_thin_and_start_are_obeyed(method, warmup):
    problem = lehr.Ising(np.kron(np.eye(20), [[0, -50], [0, 0]]))
    starts = np.repeat(np.random.default_rng(0).choice([-1, 1], (3, 20)), 2, axis=1)
    with warnings.catch_warnings(action="ignore", category=lehr.ConvergenceWarning):
        samples = lehr.sample(problem, method=method, chains=3, draws=2, warmup=warmup, thin=5, start=starts, seed=0)
    assert (samples.thin, samples.draws.shape) == (5, (3, 2, 40))
    if method == "gibbs":
        assert samples.evaluations == 3 * 40 * (warmup + 10)
        assert (np.abs(np.einsum("cdv,cv->cd", samples.draws, starts)) == 40).all()


def test_the_bar_goes_to_standard_error_and_only_when_wanted(capsys):
    draw("auto")
    assert capsys.readouterr() == ("", "")
    draw("auto", progress=True)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


def test_summary_plot_and_arviz(tmp_path):
    samples = lehr.sample(lehr.Ising({("a", ("b", 1)): -1.5}, {"a": 1}), seed=0)
    summary = samples.summary()
    assert summary.names == ["value", "a", ("b", 1)]
    assert summary.mean == pytest.approx([samples.values.mean(), *samples.draws.mean(axis=(0, 1))])
    assert len(repr(summary).splitlines()) == 4
    samples.plot(tmp_path / "chains.png")
    assert (tmp_path / "chains.png").read_bytes().startswith(b"\x89PNG")
    arviz = pytest.importorskip("arviz")
    assert len(arviz.summary(samples.to_arviz())) == 3
    posterior = samples.to_arviz().posterior
    assert (posterior["state"].sel(state_dim_0="a").values == samples.draws[:, :, 0]).all()
    assert (posterior["value"].values == samples.values).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "anneal"}, "method must be one of 'auto', 'exact', 'gibbs', 'tempering'"),
        ({"method": "exact"}, "at most 36 free variables"),
        ({"temperature": 0}, "temperature must be above zero"),
        ({"temperature": float("nan")}, "temperature must be a finite number"),
        ({"draws": 0}, "draws must be a whole number"),
        ({"draws": 10**12}, "fewer draws or chains"),
        ({"chains": 10**9}, "chains must be a whole number from 1"),
        ({"warmup": -1}, "warmup"),
        ({"thin": 0.5}, "thin"),
        ({"start": [1, 1]}, "start"),
        ({"start": np.ones((3, 64))}, "one for each of the 4 chains, not 3"),
        ({"clamp": {0: 0}}, r"clamp\[0\] is 0"),
        ({"threads": 0}, "threads"),
        ({"callback": 3}, "callback"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(lehr.InputError, match=message):
        lehr.sample(spin_glass(4, 0), **options)


def test_a_bare_matrix_is_an_error():
    with pytest.raises(lehr.InputError, match="not ndarray"):
        lehr.sample(np.eye(2))
