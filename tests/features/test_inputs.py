"""The cheap checks of rows, labels and weights agree with the thorough ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from nearbayes import InputError
from nearbayes.features.inputs import check_rows, check_weights
from nearbayes.features.labels import encode_labels, grow_classes

DRAWS = np.random.default_rng(0).integers(900, size=3000)
WORDS = np.char.add("é猫", DRAWS.astype(str))


@pytest.mark.parametrize(
    "y",
    [
        DRAWS - 400,
        DRAWS * 10**15,
        (DRAWS % 200 - 100).astype(np.int8),
        DRAWS.astype(float),
        DRAWS > 300,
        WORDS,
        WORDS[::-1],
        WORDS[:1900],
        WORDS.astype(object),
        WORDS.tolist(),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pl.Series(WORDS),
        np.arange(70_000).astype(str).repeat(2),
    ],
    ids=lambda y: f"{type(y).__name__}-{np.asarray(y).dtype}",
)
def test_labels_are_numbered_as_numpy_numbers_them(y):
    classes, codes = encode_labels(y)
    expected, indices = np.unique(np.asarray(y), return_inverse=True)
    assert_array_equal(classes, expected)
    assert classes.dtype.kind == expected.dtype.kind
    assert_array_equal(codes, indices)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None], "None at row 1"),
        (["a", 1], "1 at row 1"),
        (pd.Series(["a", None]), "at row 1"),
        ([1.0, np.nan], "NaN at row 1"),
        ([0.5, 1.0], "continuous"),
        ([1, 2, 3], "one label per row"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y, 2)


def test_classes_grow_without_cutting_longer_names():
    classes, old, new = grow_classes(np.array(["b", "d"]), np.array(["apple", "d"]))
    assert (classes.tolist(), old.tolist(), new.tolist()) == (["apple", "b", "d"], [1, 2], [0, 2])
    with pytest.raises(InputError, match="strings"):
        grow_classes(np.array([1]), np.array(["1"]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order_are_refused(frame):
    model = BaseEstimator()
    assert_array_equal(check_rows(model, frame({"a": [1], "b": [2.5]}), reset=True), [[1, 2.5]])
    with pytest.raises(InputError, match="same order"):
        check_rows(model, frame({"b": [1], "a": [2]}), reset=False)


@pytest.mark.parametrize("store", [np.array, csr_array])
def test_an_infinity_is_located_but_huge_values_and_nan_pass(store):
    check_rows(BaseEstimator(), store([[1e300, np.nan]]), reset=True)
    with pytest.raises(InputError, match="infinity at row 2, column 1"):
        check_rows(BaseEstimator(), store([[1, 0], [0, 0], [0, -np.inf]]), reset=True)


def test_repeated_cells_are_summed_in_a_copy():
    X = csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert check_rows(BaseEstimator(), X, reset=True).data.tolist() == [2, 4]
    assert X.data.tolist() == [1, 2, 3]


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [0, 0], [1], ["a", "b"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError):
        check_weights(weights, 2)
