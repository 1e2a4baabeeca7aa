"""The forms in which tables come to the Boltzmann estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lehr

TWINS = np.array([[1, 1], [0, 0], [1, 1], [1, 1]])
GAP = np.array([[0, 0], [0, 0], [0, 0], [1, 0]], bool)


@pytest.mark.parametrize("rows", [np.ma.array(TWINS * ~GAP, mask=GAP), np.where(GAP, pd.NA, TWINS.astype(object))])
def test_masked_cells_and_pandas_na_are_gaps(rows):
    assert lehr.BoltzmannMachine(0).fit(rows).complete(rows).tolist() == TWINS.tolist()


@pytest.mark.parametrize(
    "column",
    [
        pd.cut([9, 1, 9, 9], 2),
        pd.Categorical(pd.to_datetime(["2021", "2020", "2021", "2021"])),
        pd.arrays.SparseArray([1.0, 0.0, 1.0, 1.0]),
    ],
)
def test_bands_dates_and_sparse_columns_are_saved_and_completed(column, tmp_path):
    whole = pd.DataFrame({"a": column, "b": TWINS[:, 1]})
    gapped = whole.assign(a=whole["a"][:3])
    lehr.BoltzmannMachine(0).fit(gapped).save(tmp_path / "model")
    pd.testing.assert_frame_equal(lehr.BoltzmannMachine.load(tmp_path / "model").complete(gapped), whole)


def test_a_column_of_gaps_alone_keeps_its_dtype_and_its_categories():
    table = pd.DataFrame({"a": pd.Categorical([None] * 4, ["u", "v"]), "b": np.nan, "c": TWINS[:, 0]})
    filled = lehr.BoltzmannMachine(0).fit(table).complete(table)
    assert filled.notna().all(axis=None)
    assert filled.dtypes.tolist() == table.dtypes.tolist()


def test_what_is_written_lies_on_the_right_side_of_the_threshold():
    grey = np.where(GAP, np.nan, 255 * TWINS)
    assert ((lehr.BoltzmannMachine(0, binarize=127).fit(grey).complete(grey) > 127) == TWINS).all()
    assert set(lehr.RBM(2, binarize=127, epochs=1, random_state=0).fit(255 * TWINS).sample(50).flat) == {127, 128}


@pytest.mark.parametrize(
    ("model", "given", "cause"),
    [
        (lehr.BoltzmannMachine(), [pd.DataFrame({"a": pd.to_datetime(["2020", "2021"])})], "holds times"),
        (lehr.BoltzmannClassifier(), [TWINS, ["a", "b", None, "a"]], "no class in row 2"),
        (lehr.BoltzmannClassifier(), [TWINS, ["a", "b", np.nan, "a"]], "no class in row 2"),
        (lehr.RBM(2), [np.ma.array(TWINS, mask=GAP)], "no missing values"),
        (lehr.RBM(2), [[[1, None]]], "no missing values"),
        (lehr.RBM(2), [sparse.csr_array([[1, 0, -1]])], "must hold 0 and 1"),
    ],
)
def test_what_cannot_be_learned_is_named(model, given, cause):
    with pytest.raises(lehr.InputError, match=cause):
        model.fit(*given)
