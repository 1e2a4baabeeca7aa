"""Checkpoints of `sample` and of probit fits, read by another version than the one that wrote them."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import lehr
from tests.checkpoints.storing import STORED, Run, fields_of, files_of, interrupted, numbers, opened, summary_in
from tests.mcmc.targets import two_modes

pytestmark = pytest.mark.filterwarnings("ignore::lehr.ConvergenceWarning")

BOUNDS = {"a": (0, None), "b": (-1, 2), "c": (None, 1)}
X = numbers(40, 2) / 1009
Y = X[:, 0] + numbers(40) % 7 / 7 > 0.9


def ring(size, coupling=-1):
    return lehr.Ising({(i, (i + 1) % size): coupling for i in range(size)})


def normal(x, scale):
    return -(x @ x) / scale / 2


def with_gradient(x, scale):
    return normal(x, scale), -x / scale


def step(x, rng):
    return x + rng.choice((-1, 1))


def bounded(log_prob=normal, scale=1.0, bounds=BOUNDS, names="abc"):
    return lehr.Density(log_prob, list(names), scale, log_prob is with_gradient, bounds=bounds)


def counts(limit=np.inf):
    return lehr.Density(lambda x: -x[0] / 2 if x[0] <= limit else -np.inf, ["n"], bounds=(0, None))


def report(samples):
    """One number stands for each draw, which keeps the records small. They hold no Hamiltonians."""
    fields = {name: value for name, value in fields_of(samples).items() if name != "energy"}
    return fields | {"draws": samples.draws @ np.arange(1, 1 + samples.draws.shape[2])}


def sampling(target, share, **options):
    options = {"target": target, "draws": 64, "chains": 2, "seed": 0, "threads": 1} | options
    return Run(partial(lehr.sample, **options), report, share)


def probit(X=X, y=Y, prior_scale=2.5, **options):
    model = lehr.ProbitClassifier(prior_scale, draws=100, chains=2, random_state=0, n_jobs=1)
    try:
        model.fit(X, y, **options)
    except KeyboardInterrupt:
        if not hasattr(model, "samples_"):
            raise
    return model.samples_


DENSE = lehr.Qubo(numbers(30, 30) / 1009 - 0.5)
RUNS = {
    "sample-exact": sampling(ring(24), 0.7, draws=30, chains=66),
    "sample-auto": sampling(ring(30), 0.95, temperature=2, thin=4000),
    "sample-gibbs": sampling(DENSE, 0.6, method="gibbs", warmup=10, thin=200, clamp={3: 1}),
    "sample-burn-in": sampling(ring(30), 0.4, method="gibbs", warmup=200_000, thin=1),
    "sample-ladders": sampling(ring(30), 0.8, method="tempering", warmup=400, thin=200, clamp={0: -1}),
    "sample-hmc": sampling(bounded(with_gradient), 0.8, warmup=60, thin=4),
    "sample-metropolis": sampling(bounded(), 0.8, warmup=200, thin=20),
    "sample-warm-up": sampling(bounded(), 0.4, warmup=600, thin=1),
    "sample-proposals": sampling(counts(), 0.7, method=lehr.Metropolis(propose=step), start=[0], warmup=10, thin=20),
    "sample-evidence": sampling(bounded(), 0.8, method=lehr.Tempering(rungs=5), warmup=100, thin=3),
    "probit": Run(probit, report, 0.6),
}
WARMING = "sample-burn-in", "sample-warm-up"


@files_of(RUNS, "midway")
def test_a_stored_run_goes_on_from_its_draws(name, file, tmp_path):
    path, record = opened(file, tmp_path)
    made = len(record["values"][0])
    samples = RUNS[name].call(checkpoint=path)
    assert (record["stop"], samples.stop, samples.method) == ("interrupted", "done", record["method"])
    assert made == 0 if name in WARMING else 0 < made < samples.values.shape[1]
    assert samples.seconds >= record["clock"]
    # A run that ignored the file would repeat the one that was never stopped.
    assert samples.values.tolist() != opened(Path(str(file).replace("midway", "finished")), tmp_path)[1]["values"]
    assert samples.evaluations > record["evaluations"]
    if made:
        assert samples.thin == record["thin"]
        np.testing.assert_allclose(report(samples)["draws"][:, :made], record["draws"], rtol=1e-9)
        assert samples.values[:, :made].tolist() == record["values"]
        assert (samples.log_evidence is None) == (record["log_evidence"] is None)
    if name != "probit":
        target = RUNS[name].call.keywords["target"]
        evaluate = getattr(target, "value_at_probe", target.evaluate)
        assert list(map(evaluate, samples.draws[-1])) == pytest.approx(samples.values[-1])


@files_of(RUNS, "finished")
def test_a_stored_run_that_had_finished_gives_its_result(name, file, tmp_path, monkeypatch):
    monkeypatch.setattr("lehr.run.stages.Stage.run_chunk", pytest.fail)
    path, record = opened(file, tmp_path)
    for field, found in report(RUNS[name].call(checkpoint=path)).items():
        if field == "seconds":
            # A format 1 file knows only its clock, which was read before the run had ended.
            assert found >= min(record["clock"], record["seconds"])
        elif field in ("draws", "log_evidence", "log_evidence_error") and found is not None:
            np.testing.assert_allclose(found, record[field], rtol=1e-9)
        else:
            assert np.asarray(found).tolist() == record[field], field


@pytest.mark.parametrize("name", ["sample-burn-in", "sample-ladders", "sample-gibbs"])
@pytest.mark.parametrize("version", [1, 2])
def test_no_sweep_is_made_twice(name, version, tmp_path):
    whole = opened(STORED / f"{name}.finished.v{version}.lehr", tmp_path)[1]["evaluations"]
    path, record = opened(STORED / f"{name}.midway.v{version}.lehr", tmp_path)
    seen = []
    assert whole <= RUNS[name].call(checkpoint=path, callback=seen.append).evaluations < 1.05 * whole
    assert seen[0].evaluations >= record["evaluations"]


def stop_at(call, fraction):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lehr.run.stages._ROUND_SECONDS", 1e-3)
        call(callback=lambda progress: progress.fraction > fraction)


def far_out(x, scale):
    return normal(x, scale) - max(x[0] - 1, 0)


CHANGES = {
    "sample-auto": [{"target": ring(30, -2)}, {"temperature": 3}, {"draws": 65}],
    "sample-gibbs": [{"clamp": {3: 0}}],
    "sample-metropolis": [
        {"target": bounded(scale=2.0)},
        {"target": bounded(far_out)},
        {"target": bounded(with_gradient)},
        {"target": bounded(bounds=BOUNDS | {"b": (-1, 3)})},
        {"target": bounded(names="bac")},
    ],
    "sample-proposals": [{"target": counts(2)}, {"start": [1]}],
    "probit": [{"X": X[::-1]}, {"y": Y[::-1]}, {"prior_scale": 1}],
}


@pytest.mark.parametrize("moment", ["midway.v1", "finished.v1", "midway.v2", "finished.v2"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_problem_is_refused(name, moment, tmp_path):
    path, _ = opened(STORED / f"{name}.{moment}.lehr", tmp_path)
    for change in CHANGES[name]:
        with pytest.raises(lehr.InputError, match=r"is a checkpoint of (another problem|other settings)"):
            RUNS[name].call(checkpoint=path, **change)


@pytest.mark.parametrize("method", ["metropolis", lehr.Metropolis(propose=step)])
def test_a_constraint_that_was_relaxed_is_seen_though_no_draw_lies_beyond_it(method, tmp_path):
    call = partial(lehr.sample, method=method, start=[1], draws=2000, thin=2, seed=0, checkpoint=tmp_path / "run")
    assert call(counts(3)).draws.max() <= 3
    call(counts(3), callback=pytest.fail)
    with pytest.raises(lehr.InputError, match="a saved state had the value -inf"):
        call(counts(4))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_stopped_at_every_upgrade_loses_no_draw(name, upgraded, tmp_path):
    path, kept = tmp_path / "run", []
    for rounds in 1, 2, 3, 5, 8, 13, 21, 34, 55:
        interrupted(RUNS[name], path, rounds)
        kept.append(summary := summary_in(path))
        if "result" in summary:
            break
    RUNS[name].call(checkpoint=path)
    last = summary_in(path)
    for summary in kept:
        for chain, made in enumerate(summary["made"]):
            assert np.array_equal(summary["draws"][chain, :made], last["draws"][chain, :made])


@pytest.mark.parametrize("method", ["hmc", "mala", "metropolis", "tempering"])
def test_the_rest_of_a_densitys_draws_follow_it_with_no_new_warm_up(method, upgraded, tmp_path):
    density = lehr.Density(with_gradient, 2, 9.0, True, bounds=[(0, None), (None, None)])
    call = partial(
        lehr.sample, density, method=method, draws=1500, chains=2, thin=2, seed=0, checkpoint=tmp_path / "run"
    )
    stop_at(call, 0.3)
    before = summary_in(tmp_path / "run")
    assert before["made"].max() < 750
    samples = call()
    after = summary_in(tmp_path / "run")
    for name in "log_steps", "scales":
        assert np.array_equal(after["tuning"][name], before["tuning"][name])
    from lehr.numerics.diagnostics import diagnose

    # The bounds are five standard errors.
    rest = diagnose(np.dstack([samples.draws, samples.draws**2])[:, 750:])
    assert (np.abs(rest.mean - [stats.halfnorm.mean(scale=3), 0, 9, 9]) < 5 * rest.error).all()
    if method == "tempering":
        assert abs(samples.log_evidence - np.log(9 * np.pi)) < 5 * samples.log_evidence_error


def test_the_rest_of_the_draws_keep_the_weights_of_separate_modes(upgraded, tmp_path):
    call = partial(lehr.sample, lehr.Density(two_modes, 1, 40.0), draws=2000, seed=0, checkpoint=tmp_path / "run")
    stop_at(call, 0.3)
    assert 0 < summary_in(tmp_path / "run")["made"].max() < 1000
    samples = call()
    assert (samples.draws[:, 1000:] > 20).mean() == pytest.approx(0.2, abs=0.04)
    assert abs(samples.log_evidence) < 5 * samples.log_evidence_error


@pytest.mark.parametrize("method", ["auto", "gibbs", "tempering"])
def test_the_rest_of_a_rings_draws_follow_it(method, upgraded, tmp_path):
    options = {"method": method, "temperature": 1.5, "draws": 2000, "thin": 20, "seed": 0}
    call = partial(lehr.sample, ring(100), checkpoint=tmp_path / "run", **options)
    stop_at(call, 0.5)
    made = summary_in(tmp_path / "run")["made"].max()
    assert 0 < made < 1500
    with warnings.catch_warnings(action="error"):
        samples = call()
    from lehr.numerics.diagnostics import diagnose

    rest = diagnose(samples.values[:, made:, None])
    assert abs(rest.mean + 100 * np.tanh(1 / 1.5)) < 5 * rest.error
    if method != "gibbs":
        assert abs(samples.log_evidence - 100 * np.log(2 * np.cosh(1 / 1.5))) < 5 * samples.log_evidence_error


def test_chains_that_are_stuck_still_warn_when_only_their_draws_are_left(upgraded, tmp_path):
    options = {"method": "gibbs", "temperature": 0.01, "warmup": 10, "thin": 2000, "draws": 100, "seed": 0}
    call = partial(lehr.sample, lehr.Ising(numbers(40, 40) % 3 - 1), checkpoint=tmp_path / "run", **options)
    stop_at(call, 0.8)
    assert "had not mixed after 200,000 sweeps" in call().warnings[0]
