"""The example's figures against the printed ones: to the digit, within sampling error, or in the pattern claimed."""

import functools
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from examples import textbook_studies
from examples.textbook_studies.__main__ import main

STUDIES = {study.__name__: study for studies in textbook_studies.STUDIES.values() for study in studies}
# Annealing runs share their update orders, which was measured to add up to half to the variance of a share.
# Allowing for that, a true figure still fails less than once in 10,000 times.
FALSE_ALARM = 1e-6


@functools.cache
def figures(study):
    return list(STUDIES[study]())


def ours(study, *words):
    """Lehr's figures whose names hold all these words."""
    found = [each.ours for each in figures(study) if all(word in each.name for word in words)]
    assert found
    return np.array(found[0] if len(found) == 1 else found)


def p_value(figure):
    """How likely two samples of one experiment are to differ as much as these."""
    outcomes, runs, printed = figure.outcomes, figure.printed_runs, float(figure.printed)
    if outcomes.dtype == bool:
        hits = round(printed * runs)
        return stats.fisher_exact([[outcomes.sum(), (~outcomes).sum()], [hits, runs - hits]]).pvalue
    error = outcomes.std() * math.sqrt(1 / len(outcomes) + 1 / runs)
    return 2 * stats.norm.sf(abs(figure.ours - printed) / error)


@pytest.mark.parametrize(
    "study",
    [
        "energy_landscape",
        "greedy_descent",
        "boltzmann_distribution",
        "cooling_rates",
        "learning_rule",
        "noisy_parity",
        "hopfield_memory",
        "boltzmann_chain",
        "feature_subsets",
        "selection_schemes",
    ],
)
def test_exact_figures_agree_to_the_digit_and_sampled_ones_within_their_error(study):
    checked = [each for each in figures(study) if each.kind in ("exact", "sampled")]
    assert checked
    for figure in checked:
        if figure.kind == "exact":
            assert figure.shown() == figure.printed, figure.name
        else:
            assert p_value(figure) > FALSE_ALARM, figure.name


def test_the_statistical_check_can_fail():
    share, *_, mean = figures("greedy_descent")
    assert p_value(share._replace(printed="0.284")) < FALSE_ALARM
    assert p_value(mean._replace(printed="-21.0")) < FALSE_ALARM


def test_solve_sees_the_lowest_energy_at_least_as_often_as_the_printed_runs():
    for figure in (each for each in figures("cooling_rates") if each.kind == "in kind"):
        assert figure.ours > float(figure.printed) - 0.05


def test_mean_field_annealing_is_no_sure_thing():
    hottest, fast, _, slow, worst, worst_annealed = (each.ours for each in figures("mean_field_annealing"))
    assert hottest == pytest.approx(5.122, rel=0.05)
    assert 0.6 < fast < 0.85 < 0.98 < slow
    assert worst < 0.1 < 0.5 < worst_annealed
    # This is estimated from a few random states, and the printed rounds themselves range from 23 to 27.
    assert 15 < ours("first_temperature") < 35


def test_hidden_units_learn_parity_at_least_as_well_as_printed():
    assert max(ours("noisy_parity", "divergence, 1"), ours("noisy_parity", "divergence, 2")[0]) < 0.001
    assert ours("noisy_parity", "third bit") == pytest.approx([0.92, 0.08, 0.08, 0.92], abs=0.003)
    assert ours("noisy_parity", "annealed") < 0.0778
    assert ours("noisy_parity", "persistent") < 0.0126


def test_exclusive_or_needs_hidden_units_and_one_input_says_nothing():
    assert ours("exclusive_or", "0 hidden: divergence") == pytest.approx(math.log(2), abs=0.002)
    assert ours("exclusive_or", "2 hidden: probability").min() > 0.985
    assert ours("exclusive_or", "joint", "missing") == pytest.approx([0.5, 0.5], abs=0.005)
    assert ours("exclusive_or", "conditional", "missing") == "refused"
    assert np.median(ours("exclusive_or", "mean field")) == 4


def test_the_mean_fitness_by_generation_is_near_the_printed_run():
    best, mean, share = figures("fitness_by_generation")
    for figure in best, mean:
        assert figure.ours == pytest.approx(np.array(figure.printed.split(), float), abs=0.025)
    # By chance one subset in 16 matches, and 900 of them give a standard error of 0.008.
    assert share.ours[0] == pytest.approx(1 / 16, abs=0.035)
    assert share.ours[-1] > 0.5


def test_langevin_steps_and_cooling_are_biased_and_their_corrections_are_not():
    """The standard errors are about 0.012 for the variances, and 0.04 and 0.02 for the shares."""
    assert ours("langevin_steps") == pytest.approx([4 / 3, 1], abs=0.06)
    cooled, swapped = ours("tempering")
    assert cooled < 0.5
    assert swapped == pytest.approx(0.8, abs=0.08)


def test_probit_predictions_are_less_sure_than_at_the_mean_and_overlap_does_no_harm():
    at_the_mean, averaged, slope = ours("probit_regression")
    assert at_the_mean < averaged < 0.5
    # The slope's standard error is about 0.045.
    assert slope == pytest.approx(1, abs=0.2)


def test_annealing_shortens_tours_more_than_descent_and_both_crack_the_cipher():
    random, nearest, descended, annealed, descended_from_random, annealed_from_random = ours("travelling_salesman")
    assert 1 < annealed < descended < nearest < 1.4
    assert 1 < annealed_from_random < descended_from_random < random / 2
    assert ours("substitution_cipher").min() > 0.95


def test_the_studies_use_only_public_names():
    for file in Path(textbook_studies.__file__).parent.glob("*.py"):
        assert set(re.findall(r"(?:from|import) (lehr\S*)", file.read_text("utf-8"))) <= {"lehr", "lehr.dimod"}


def test_the_program_prints_the_studies_asked_for(capsys):
    main(["chain"])
    printed = capsys.readouterr().out
    assert re.findall(r"== (\w+)", printed) == ["boltzmann_chain"]
    assert re.search(r"hidden Markov model.*0\.010990 +0\.010990 +exact", printed, re.DOTALL)
    with pytest.raises(SystemExit, match="greedy_descent"):
        main(["nothing"])
