"""The roster search against a checker that knows the rules and not the rows, enumeration and HiGHS."""

import itertools

import numpy as np
import pytest
from scipy import optimize, sparse

import lehr
from benchmarks.constrained import instances
from benchmarks.constrained.roster_models import keeps_contract, random_ward, read_ward, roster_cost, roster_model
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rosters.blocks import chronological, find_blocks
from lehr.constrained.rosters.diagram import DEAD, diagram_of
from lehr.constrained.rosters.search import offer
from tests.constrained.rotas import VARIANTS, rota


def presolve(model):
    return PresolvedModel(model, np.full(model.size, np.nan), keep_all=False)


def searched(model, steps):
    """One walk's solution, which must be feasible and as good as the walk says."""
    presolved = presolve(model)
    [heuristic] = offer(presolved, None)
    assert heuristic.prepare(np.inf)
    walk = heuristic.new_walk(presolved.any_state(), np.random.default_rng(0))
    walk.advance(0, steps, steps)
    solution = presolved.solution(walk.found()[0])
    assert model.violations(solution) == {}
    assert model.evaluate(solution) == pytest.approx(presolved.value(walk.best))
    return solution


def by_highs(model):
    rows = model.constraints
    constraints, bounds = (rows.matrix, rows.low, rows.high), (model.low, model.high)
    return optimize.milp(model.linear, integrality=1, bounds=bounds, constraints=constraints).fun + model.offset


def paths(diagram):
    found = [((), diagram.layers[0, 0])]
    for _ in diagram.layers:
        found = [((*bits, bit), diagram.children[node, bit]) for bits, node in found for bit in (0, 1)]
        found = [(bits, node) for bits, node in found if node != DEAD]
    return [bits for bits, _ in found]


@pytest.mark.parametrize("seed", range(30))
def test_a_diagram_and_its_totals_allow_exactly_what_the_rows_do(seed):
    rng, size = np.random.default_rng(seed), 11
    matrix, every = np.zeros((9, size)), np.array(list(itertools.product((0, 1), repeat=size)))
    for row, length in zip(matrix, [*rng.integers(1, 6, 7), 9, 11], strict=True):
        first = rng.integers(size - length + 1)
        row[first : first + length] = rng.choice([-2, -1, 1, 1, 1.5], length)
    sums = matrix @ rng.integers(2, size=size)
    low, high = sums - rng.choice([0, 1, np.inf], 9), sums + rng.choice([0, 1, 2], 9)
    diagram = diagram_of(sparse.csr_array(matrix), low, high, *np.full((2, 9), np.inf))
    allowed = every[((low <= every @ matrix.T) & (every @ matrix.T <= high)).all(axis=1)]
    kept = [bits for bits in paths(diagram) if (bits @ diagram.weights <= diagram.limits + 1e-9).all()]
    assert kept == list(map(tuple, allowed))


def test_rows_that_nothing_keeps_have_no_diagram():
    rows = sparse.csr_array(np.eye(5, 6) + np.eye(5, 6, 1))[[0, 0, 3]]
    assert diagram_of(rows, np.array([2.0, 0, 0]), np.array([2.0, 1, 1]), *np.full((2, 3), np.inf)) is None


@pytest.mark.parametrize("days_off", [False, True])
@pytest.mark.parametrize("shifts", [1, 2, 5])
def test_people_and_days_are_found_in_shuffled_rows(shifts, days_off):
    model, on = roster_model(random_ward(16, 8, shifts, shifts), days_off=days_off)
    presolved = presolve(model)
    blocks = find_blocks(presolved.form)
    order = chronological(presolved.form, blocks)
    places = np.full((model.size, 2), -1)
    places[on] = np.moveaxis(np.indices(on.shape)[:2], 0, -1)
    places = places[presolved._kept[: model.size]][order]
    assert blocks.of_variables.max() == 15
    for block in range(16):
        people, days = places[(blocks.of_variables[order] == block) & (places[:, 0] >= 0)].T
        assert len(set(people)) <= 1
        assert min(np.mean(np.maximum.accumulate(way) - way > 1) for way in (days, -days)) <= 0.05


@pytest.mark.parametrize(("seed", "days_off"), [(0, False), (1, True)])
def test_small_wards_reach_the_optimum(seed, days_off):
    ward = random_ward(4, 2, 2, seed)
    model, on = roster_model(ward, seed, days_off=days_off)
    assert roster_cost(ward, searched(model, 20_000)[on]) == pytest.approx(by_highs(model))


def planted(people, weeks, shifts):
    """A ward with no requests, whose cover is what some roster gives, so that its optimum is 0."""
    ward = random_ward(people, weeks, shifts, 0)
    model, on = roster_model(ward)
    ward.cover[..., 0] = searched(model, 3000)[on].sum(axis=0)
    return ward._replace(wanted=0 * ward.wanted, unwanted=0 * ward.unwanted)


def test_a_long_horizon_is_searched_in_stretches():
    ward = planted(8, 20, 2)
    model, on = roster_model(ward, 1)
    # No more than one shift in a hundred is left open, at 100 each.
    assert roster_cost(ward, searched(model, 10_000)[on]) <= ward.cover[..., 0].sum()


@pytest.mark.parametrize("variant", VARIANTS)
def test_rotas_written_in_other_ways_reach_the_optimum(variant):
    model = rota(variant=variant)
    assert model.evaluate(searched(model, 20_000)) == pytest.approx(by_highs(model))


def test_auto_solves_a_ward():
    ward = planted(12, 4, 3)
    model, on = roster_model(ward, 1)
    result = lehr.solve(model, steps=5000, runs=1, seed=0)
    assert roster_cost(ward, result.solution[on]) == result.value == 0


def test_an_impossible_contract_is_reported():
    ward = random_ward(6, 2, 2, 0)
    ward.staff[0] = ward.staff[0]._replace(fewest_minutes=13 * 720, most_minutes=14 * 720)
    assert not lehr.solve(roster_model(ward)[0], steps=100, seed=0).feasible


@pytest.mark.parametrize("build", [instances.set_cover, instances.generalised_assignment, instances.independent_set])
def test_other_problems_are_declined(build):
    assert not offer(presolve(build(100, 0)), None)


def test_the_checker_reads_the_published_format_and_knows_each_rule(tmp_path):
    sections = {
        "HORIZON": "14",
        "SHIFTS": "E,480,\nL,600,E",
        "STAFF": "# ID, MaxShifts\nA,E=14|L=2,4320,1900,4,2,2,1",
        "DAYS_OFF": "A,3",
        "SHIFT_ON_REQUESTS": "A,2,E,3",
        "SHIFT_OFF_REQUESTS": "A,0,E,2",
        "COVER": "0,E,0,100,1\n0,L,1,100,1",
    }
    (tmp_path / "ward.txt").write_text("".join(f"SECTION_{name}\n{text}\n\n" for name, text in sections.items()))
    ward = read_ward(tmp_path / "ward.txt")

    def line(text):
        return ["-EL".index(letter) - 1 for letter in text.ljust(14, "-")]

    assert roster_cost(ward, np.array([line("E---EEL")])[..., None] == [0, 1]) == 3 + 2 + 1 + 100
    broken = "E--EEEL", "E---ELE", "E---LLL", "----EEL", "E---EEEEE", "E---E--EE", "EEE-EE", "E---EE------EE"
    assert not any(keeps_contract(ward, ward.staff[0], line(text)) for text in broken)
