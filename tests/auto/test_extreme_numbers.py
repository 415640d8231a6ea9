"""A number beyond the training range keeps the evidence of that end, and is reported."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, AutoTagger, DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::nearbayes.DataWarning")
each_family = pytest.mark.parametrize("family", ["auto", "knn", "bayes"])
TABLES = {
    "one column": ("balance",),
    "two correlated": ("balance", "interest", "income"),
    "among others": ("balance", "income", "age", "tenure"),
}


def loans(rows=1500, seed=0):
    """The risk of default rises with the balance, which reaches about 2,500."""
    random = np.random.default_rng(seed)
    balance = random.normal(1000, 450, rows)
    columns = {
        "balance": balance,
        "interest": balance / 10 + random.normal(0, 10, rows),
        "income": random.normal(40_000, 9000, rows),
        "age": random.uniform(20, 70, rows),
        "tenure": random.uniform(0, 12, rows),
    }
    return pd.DataFrame(columns), balance + random.logistic(0, 100, rows) > 1600


def with_balance(balance, columns=TABLES["among others"], rows=20):
    return loans(rows, seed=1)[0].assign(balance=balance, interest=balance / 10)[list(columns)]


@cache
def model_of(family, columns=TABLES["among others"], sign=1):
    X, y = loans()
    return AutoClassifier(family).fit(sign * X[list(columns)], y)


@each_family
@pytest.mark.parametrize("columns", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("sign", [1, -1], ids=["high end", "low end"])
def test_an_extreme_number_keeps_the_evidence_of_its_end(family, columns, sign):
    model, ends = model_of(family, columns, sign), loans()[0].max()
    for balance in 3500, 8437, 1e300:
        rows = with_balance(balance, columns)
        found = model.predict_proba(sign * rows)
        assert found[:, 1].min() > 0.5  # the base rate is 0.11
        clipped = sign * rows.clip(upper=ends, axis=1)
        np.testing.assert_allclose(found, model.predict_proba(clipped), atol=0.01)
        np.testing.assert_allclose(found[:1], model.predict_proba(sign * rows[:1]), atol=1e-5)


@each_family
def test_both_numbers_of_a_table_may_be_extreme_but_not_in_other_units(family):
    columns = "balance", "interest"
    model, (X, y) = model_of(family, columns), loans()
    assert model.predict(with_balance(8437, columns)).all()
    in_cents = model.predict_proba(100 * X[list(columns)][y])
    assert in_cents[:, 1] == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_neighbours_keep_their_say_in_a_sparse_tail(seed):
    X, y = loans(seed=seed)
    X = np.exp(X[["balance"]] / 1000)
    model = AutoClassifier("knn").fit(X, y)
    tail = pd.DataFrame({"balance": X.balance.max() * np.linspace(0.8, 1.5, 50)})
    assert model.predict(tail).all()


@each_family
def test_explanations_and_reasons_show_the_number_that_was_given(family):
    model, row = model_of(family), with_balance(8437, rows=1)
    reasons = model.reasons(row)
    assert (reasons.columns[0, 0], reasons.values[0, 0]) == ("balance", 8437)
    parts = model.explain(row)[0].parts
    assert {part.name for part in parts if part.column == "balance"} <= {"8437"}
    assert family == "knn" or any(part.column == "balance" for part in parts)


def test_a_tagger_keeps_the_evidence_too():
    X, y = loans()
    tags = [["loan", "default"][: 1 + bad] for bad in y]
    model, rows = AutoTagger().fit(X[list(TABLES["among others"])], tags), with_balance(8437)
    with pytest.warns(DataWarning, match="'balance'"):
        assert all("default" in found for found in model.predict(rows))
    (reasons,) = (one for one in model.explain(rows[:1])[0].tags if one.tag == "default")
    assert [part.name for part in reasons.parts if part.column == "balance"] == ["8437"]


@pytest.mark.parametrize("rows", [1, 500])
@pytest.mark.parametrize("balance", [8437, -8437])
def test_one_far_number_is_reported(rows, balance):
    X = with_balance(1000.0, rows=rows)
    X.loc[0, "balance"] = balance
    with pytest.warns(DataWarning, match="'balance' has numbers far .* nearest end"):
        model_of("bayes").predict(X)


def test_numbers_just_past_the_range_are_not_reported():
    with warnings.catch_warnings(action="error"):
        model_of("bayes").predict(loans(20_000, seed=2)[0])
        model_of("bayes").predict(with_balance(1.2 * loans()[0].balance.max()))


def test_numbers_that_are_far_out_in_many_columns_are_unknown_and_reported():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 20))
    model, many = AutoClassifier("bayes").fit(X, X[:, 0] + X[:, 9] > 0), np.arange(20) < 3
    typical = np.clip(X[:50], -1, 1)
    with pytest.warns(DataWarning, match="read as blank"):
        found = model.predict_proba(np.where(many, 1e4, typical))
    np.testing.assert_array_equal(found, model.predict_proba(np.where(many, np.nan, typical)))


def test_a_row_that_is_a_little_past_the_range_in_many_columns_keeps_its_evidence():
    random = np.random.default_rng(0)
    size = random.normal(size=600)
    X = size[:, None] + random.normal(0, 0.2, (600, 4))
    model = AutoClassifier("bayes").fit(X, size > 1)
    with warnings.catch_warnings(action="error"):
        assert model.predict(X.max(axis=0, keepdims=True) + 1)


def test_the_mask_for_drift_has_far_numbers_and_placeholders():
    balances = np.array([[1000], [2800], [np.nan], [8437], [-9999]])
    screen = model_of("bayes", TABLES["one column"])._model.screen
    assert screen.out_of_range(balances).ravel().tolist() == [False, False, False, True, True]


@each_family
def test_true_extremes_in_training_keep_their_evidence(family):
    """Two rows are too few for any test to tell them from typing errors."""
    X = pd.DataFrame({"amount": np.append(np.linspace(0, 100, 60), [53_000, 81_000])})
    y = (X.amount < 30) | (X.amount > 100)
    model = AutoClassifier(family).fit(X, y)
    blanked = AutoClassifier(family).fit(X.where(X <= 100), y)
    assert model.predict_proba(X[-1:])[0, 1] > blanked.predict_proba(X[-1:])[0, 1] + 0.1
