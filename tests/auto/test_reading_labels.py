"""Labels follow one set of rules, in Python and in files."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.options import Options
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import ClassLabels, read_labels
from nearbayes.auto.rows.reading import read_training

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)


def as_read(y, known=None):
    found = read_labels(y, None if known is None else np.array(known))
    return found.classes[found.labels].tolist()


def train(y):
    return read_training(Options(), Dataset.of(ClassLabels, RANDOM.random((len(y), 1)), y))


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pl.Series])
def test_spellings_of_a_label_are_one_class(holder):
    y = ["stay", "stay", "stay.", " Stay", "'stay'", "not_sure", "not sure", "not sure"]
    assert as_read(holder(y)) == ["stay"] * 5 + ["not sure"] * 3
    distinct = ["C", "C++", "C#", "c", "A-", "A", ".", ",", "007", "7", "1.1", "1.10", "None", "NA"]
    assert as_read(holder(distinct)) == distinct


def test_a_class_is_one_of_the_given_labels():
    assert as_read([" yes", " no", " yes"]) == [" yes", " no", " yes"]
    days = np.array(["2024-01-01", "2024-01-02"], "M8[ns]")
    assert (read_labels(days, days).classes == days).all()


@pytest.mark.parametrize(
    "y",
    [
        ["a", "", None, "b", " ", np.nan],
        ["a", np.nan, np.nan, "b", np.nan, np.nan],
        pd.Series(["a", None, None, "b", "", None], dtype="string"),
        pd.Series(["a", None, None, "b", "", None], dtype="category"),
        pl.Series([1, None, None, 2, None, None]),
        np.array([1, np.nan, np.nan, 2, np.nan, np.nan]),
        [1, "", "", 2, None, ""],
    ],
)
def test_rows_with_an_empty_label_are_skipped_before_columns_are_guessed(y):
    X = {"x": ["1.5", "a", "b", "2", "c", "d"]}
    rows = read_training(Options(), Dataset.of(ClassLabels, X, y))
    read = rows.examples
    assert read.classes.tolist() in (["a", "b"], [1, 2])
    assert (read.positions.tolist(), read.batch.row_numbers.tolist()) == ([0, 3], [1, 4])
    assert read.batch.numbers.tolist() == [[1.5], [2]]
    assert "Skipped 4 rows" in " ".join(AutoClassifier().fit(X, y).summary_.notes)


@pytest.mark.parametrize(
    ("known", "y", "expected"),
    [
        (["0", "1"], [1, 0, 2], ["1", "0", "2"]),
        (["0", "1"], [1.0, 0.0], ["1", "0"]),
        (["False", "True"], [1, 0], ["True", "False"]),
        ([0, 1], ["1", "0.0", "TRUE", "7"], [1, 0, 1, 7]),
        ([False, True], ["yes", "0"], [True, False]),
        (["007", "012"], [7, 12], ["007", "012"]),
        (["<=50K", ">50K"], [" >50K."], [">50K"]),
    ],
)
def test_labels_take_the_type_and_spelling_of_known_classes(known, y, expected):
    found = as_read(y, known)
    assert (found, type(found[0])) == (expected, type(expected[0]))


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_every_method_reads_labels_alike(family):
    X, y = np.arange(60.0)[:, None] % 2 + RANDOM.normal(0, 0.01, (60, 1)), np.arange(60) % 2
    model = AutoClassifier(family).fit(X, [*y[:-5].astype(str), *[""] * 5])
    given = [*y[:-2].astype(float), None, None]
    assert model.score(X, given) == model.evaluate(X, given).accuracy == 1
    assert model.update(X + 0.001, given).rows == 58
    assert model.classes_.tolist() == ["0", "1"]
    for method in (model.fit, model.score, model.evaluate, model.update):
        with pytest.raises(InputError, match="label"):
            method(X, [None] * 60)


def test_a_stream_reads_labels_as_fit_does(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 1500)
    X, y = RANDOM.random((4000, 1)), ["stay", "stay", "Stay.", None, "go"] * 800
    model = AutoClassifier("bayes").fit_batches(lambda: [(X[:8], [None] * 8), (X, y)])
    assert model.summary_.class_rows == [800, 2400]


@pytest.mark.parametrize(
    "y",
    [
        RANDOM.lognormal(5, 1, 15_000).round(2),
        RANDOM.integers(100, 5000, 15_000),
        [f"${price:,}" for price in RANDOM.integers(100, 5000, 15_000)],
        pd.Series(RANDOM.integers(1, 500, 15_000), name="sale_price"),
        RANDOM.random(10),
    ],
)
def test_a_quantity_is_refused(y):
    with pytest.raises(InputError, match="continuous quantity"):
        train(y)


@pytest.mark.parametrize(
    "y",
    [
        ["a,b", "b,a", "a"],
        ["x|y", "y", "z", "x|z"],
        ["['a', 'b']", "['a']"],
        ["3,10", "10", "3"],
        [["a", "b"], ["a"]],
        pd.Series([["a", "b"], ["b", "a"]]),
        np.eye(3, dtype=int),
    ],
)
def test_lists_of_tags_are_refused(y):
    with pytest.raises(InputError, match="--tags"):
        train(y)


@pytest.mark.parametrize(
    "y",
    [
        np.arange(1000),
        np.arange(5000, 5400).repeat(3),
        [0.5, 1.0, 1.5] * 5,
        ["1", "1,5", "5"] * 5,
        ["Portland, OR", "Salem, OR", "Portland, ME"],
        ["Hardware", "Hardware|Mouse", "Hardware|Screen", "Hardware|Other", "Other"],
    ],
)
def test_classes_that_only_resemble_those_are_kept(y):
    assert len(train(y).examples.classes) == len(set(y))
