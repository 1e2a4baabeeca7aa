"""How columns are taken, which must be the same from a file and from a data frame."""

import json

import numpy as np
import pandas as pd
import pytest

import lehr
from lehr.formats.tables.examples import read_examples
from tests.cli.test_crack import lehr as command

ROWS = 60
COUNT = np.arange(1, ROWS + 1)
SHUFFLED = np.random.default_rng(0).permutation(COUNT)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(SHUFFLED // 3, "D"))


@pytest.fixture
def births(tmp_path, monkeypatch):
    """Sorted by the outcome, as case-control studies are, so that a count of the rows gives it away."""
    monkeypatch.chdir(tmp_path)
    generator, low = np.random.default_rng(1), 1 * (COUNT > 35)
    towns = np.resize(["Ash", "Bow", "Bow", "Ash", "bow", "Bow\xa0", "Cow Hill", "Cow Hill", "cow\xa0 hill"], ROWS)
    return pd.DataFrame({"weight": (generator.normal(size=ROWS) - 2 * low).round(3), "town": towns, "low": low})


def fitted(frame, **options):
    model = lehr.ProbitClassifier(draws=100, chains=2, random_state=0, **options)
    return model.fit(frame.drop(columns="low"), frame["low"])


@pytest.mark.parametrize(
    ("name", "cells", "kind", "reason"),
    [
        ("rownames", 3 * COUNT + 80, "left out", "row numbers"),
        ("Unnamed: 0", SHUFFLED, "left out", "row numbers"),
        ("No.", COUNT, "left out", "row numbers"),
        ("mother", COUNT, "left out", "row numbers, in a table sorted by the outcome"),
        ("PatientID", 7919 * SHUFFLED, "left out", "identifiers"),
        ("Sample Number", SHUFFLED // 2, "left out", "identifiers"),
        ("ticket", [f"A/{k}" if k % 4 == 0 else str(k) for k in SHUFFLED], "left out", "identifiers or free text"),
        ("tag", [f"N{k // 2}A" + "x" * int(k % 3 == 0) for k in SHUFFLED], "left out", "identifiers or free text"),
        ("Comments", ["No blood.", None, None] * 20, "left out", "free text"),
        ("spare", [None] * ROWS, "left out", "no values"),
        ("seen", DAYS, "left out", "dates or times"),
        ("seen", DAYS.dt.date, "left out", "dates or times"),
        ("seen", DAYS.dt.tz_localize("UTC"), "left out", "dates or times"),
        *(
            ("visit_date", DAYS.dt.strftime(form), "left out", "dates or times")
            for form in ("%d.%m.%Y", "%m/%d/%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
        ),
        ("visit_date", DAYS.dt.strftime("%Y%m%d").astype(int), "left out", "dates or times"),
        ("Date", 45000 + SHUFFLED // 2, "left out", "dates or times"),
        ("order date", 45000 + SHUFFLED / 7, "left out", "dates or times"),
        ("created_at", 1_700_000_000 + 999 * SHUFFLED, "left out", "dates or times"),
        ("timestamp", 1_700_000_000_000 + SHUFFLED, "left out", "dates or times"),
        ("timestamp", SHUFFLED / 7, "number", ""),
        ("...1", COUNT + 1, "left out", "row numbers"),
        ("sales to date", 45000 + 9 * SHUFFLED, "number", ""),
        *((name, COUNT, "number", "counts the rows") for name in ("dose", "t", "time index", "atomic number")),
        ("year", 1950 + COUNT, "number", ""),
        ("income", 997 * SHUFFLED, "number", ""),
        ("NO", 13 * SHUFFLED, "number", ""),
        ("lipid", SHUFFLED, "number", ""),
        ("Id", SHUFFLED / 7, "number", ""),
        ("index", SHUFFLED % 5, "number", ""),
        ("height", (SHUFFLED / 8).astype(str), "number", ""),
        ("clinic_id", SHUFFLED % 4, "category", ""),
        ("children", ["0", "1", "2", "3+"] * 15, "category", ""),
        ("town 2", ["Bow", "Bow.", "\uff22ow", "Ash"] * 15, "category", "spellings merged"),
        ("gene", ["AA", "Aa", "aa"] * 20, "category", ""),
        ("dilution", ["1:10", "1:20", "1:40"] * 20, "category", ""),
    ],
)
def test_a_file_and_a_frame_are_taken_alike(births, name, cells, kind, reason):
    frame = births.assign(**{name: cells})
    frame.to_csv("births.csv", index=False)
    readings = read_examples("births.csv", "low", [], None, drop_incomplete=False).readings
    assert readings == list(fitted(frame).columns_.values())
    assert readings[1].categories == ("Ash", "Bow", "Cow Hill")
    assert (readings[2].kind, readings[2].reason) == (kind, reason)


def test_what_is_left_out_changes_nothing_and_can_be_kept(births):
    frame = births.assign(id=COUNT, seen=DAYS, race=np.resize([10, 2, 1], ROWS))
    assert np.array_equal(fitted(frame.drop(columns="race")).coef_, fitted(births).coef_)
    model = fitted(frame, keep=["id", "seen"], categorical="race")
    assert model.samples_.labels[4:] == ["id", "seen", "race=2", "race=10"]
    as_typed = frame.assign(seen=DAYS.astype(str), race=frame["race"] * 1.0)
    assert np.array_equal(model.predict_proba(as_typed), model.predict_proba(frame))
    for serials in (DAYS - pd.Timestamp("1899-12-30")).dt.days, (DAYS - pd.Timestamp(0)).dt.total_seconds():
        assert np.array_equal(model.predict_proba(frame.assign(seen=serials)), model.predict_proba(frame))
    with pytest.raises(lehr.InputError, match="write dates as 2024-01-31"):
        fitted(frame.assign(seen=DAYS.dt.strftime("%m/%d/%Y")), keep=["seen"])
    with pytest.raises(lehr.InputError, match="categorical names 'rase'"):
        fitted(frame, categorical=["rase"])


@pytest.mark.parametrize("estimator", [lehr.SymbolicRegressor, lehr.SymbolicClassifier])
def test_formulas_take_the_same_overrulings(births, estimator):
    frame = births.assign(id=COUNT, rownames=COUNT, race=SHUFFLED % 3).drop(columns="low")
    model = estimator(steps=1, categorical=["race"], keep=["id"], random_state=0).fit(frame, births["low"])
    assert [each.kind for each in model.columns_.values()] == ["number", "category", "number", "left out", "category"]
    assert np.array_equal(model.predict(frame.drop(columns="rownames")), model.predict(frame))


def test_measurements_with_a_unit_are_not_lost_as_identifiers(births):
    with pytest.raises(lehr.InputError, match="'price' has numbers with a unit"):
        fitted(births.assign(price=[f"${k}.50" for k in SHUFFLED]))


def test_a_series_keeps_its_only_column(births):
    assert (
        fitted(births.assign(index=SHUFFLED - 1).sort_values("index")[["low", "index"]]).columns_["index"].kind
        == "number"
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_are_read_by_name(births, library):
    make, cells = pytest.importorskip(library).DataFrame, births.assign(id=COUNT).to_dict("list")
    y = cells.pop("low")
    other = make({"note": y, "Town": [town.upper() for town in cells["town"]], "weight": cells["weight"]})
    model = lehr.ProbitClassifier(draws=100, random_state=0).fit(make(cells), y)
    assert np.array_equal(model.predict_proba(other), model.predict_proba(make(cells)))
    with pytest.raises(lehr.InputError, match="no column 'weight'"):
        model.predict(make({"town": cells["town"]}))
    selector = lehr.GeneticSelector(random_state=0, max_features=1, assess=False).fit(make(cells), y)
    assert selector.support_.tolist() == [True, False, False]
    assert selector.transform(other)[:, 0].tolist() == cells["weight"]
    assert selector.set_params(required=["id"]).fit(make(cells), y).support_.tolist() == [False, False, True]


@pytest.mark.parametrize(
    "call",
    ["probit --predict low", "select --predict low", "formula --predict low --steps 1", "complete --out out.csv"],
)
def test_every_command_says_how_it_took_each_column(births, call):
    births.assign(rownames=COUNT, ward=SHUFFLED % 3 / 2).to_csv("births.csv", index=False)
    arguments = *call.split(), "births.csv", "--categorical", "WARD", "--seed", "0"
    columns = {each["name"]: each for each in json.loads(command(*arguments, "--json").stdout)["columns"]}
    assert (columns["rownames"]["kind"], columns["rownames"]["reason"]) == ("left out", "row numbers")
    assert (len(columns["ward"]["categories"]), len(columns["town"]["categories"])) == (3, 3)
    summary = command(*arguments).stdout
    assert "(row numbers)" in summary
    assert "town (Ash, Bow, Cow Hill" in summary


def test_outcomes_and_new_rows_may_be_spelled_otherwise(births):
    births.assign(low=np.where(births["low"], "yes", ["no", "no", "No "] * 20)).to_csv("births.csv", index=False)
    pd.DataFrame({"town": ["BOW", "Bow"], "weight": 0}).to_csv("new.csv", index=False)
    found = json.loads(command("probit", "births.csv", "--predict", "low", "--new", "new.csv", "--json").stdout)
    assert found["classes"] == ["no", "yes"]
    assert len(set(found["predictions"]["probability"])) == 1
