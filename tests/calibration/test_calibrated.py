"""Calibrated, around Naive Bayes and KNN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearbayes import (
    Calibrated,
    CategoricalNB,
    GaussianNB,
    InputError,
    KNeighborsClassifier,
    MultinomialNB,
    load,
)

METHODS = ["temperature", "platt", "isotonic", "auto"]


@parametrize_with_checks([Calibrated(GaussianNB())])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
def test_a_column_counted_twenty_times_is_counted_once_again(method, tmp_path):
    y = np.arange(3000) % 2
    x = np.random.default_rng(0).normal(y - 0.5)
    X = np.tile(x[:, None], 20)
    model = Calibrated(GaussianNB(), method).fit(X, y)
    assert np.abs(model.estimator_.predict_proba(X)[:, 1] - expit(x)).mean() > 0.2
    assert np.abs(model.predict_proba(X)[:, 1] - expit(x)).mean() < 0.03
    model.save(tmp_path / "model.nbm")
    assert_array_equal(load(tmp_path / "model.nbm").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("method", METHODS)
def test_saturated_naive_bayes_keeps_its_order(method):
    """The two terms have log-odds of about -1 and 1, and rows hold hundreds of one."""
    levels = np.array([[400, 0], [200, 0], [0, 200], [0, 400]])
    y = (np.arange(150) < np.array([30, 50, 100, 120])[:, None]).ravel()
    model = Calibrated(MultinomialNB(), method).fit(levels.repeat(150, 0), y)
    assert_allclose(model.predict_proba(levels)[:, 1], [1 / 5, 1 / 3, 2 / 3, 4 / 5], atol=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner", [GaussianNB(), KNeighborsClassifier(1)], ids=repr)
def test_a_class_with_one_row(inner, method):
    X = np.array([0, 1, 2, 3, 10, 11, 12, 13, 30])[:, None]
    model = Calibrated(inner, method).fit(X, list("aaaabbbbc"))
    assert model.predict([[1], [11], [30]]).tolist() == ["a", "b", "c"]
    assert Calibrated(inner, method).fit(X[[0, 4]], ["a", "b"]).predict([[9]]) == "b"


@pytest.mark.parametrize("method", METHODS)
def test_copies_and_groups_are_left_out_together(method):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(200, 3)), (2, 1)), np.tile(rng.integers(2, size=200), 2)
    model, queries = Calibrated(KNeighborsClassifier(1), method), rng.normal(size=(50, 3))
    assert model.fit(X, y).predict_proba(queries).max() < 0.65
    X += rng.normal(scale=1e-3, size=X.shape)
    assert model.fit(X, y, groups=np.arange(400) % 200).predict_proba(queries).max() < 0.65


def test_copies_of_rows_of_strings_are_left_out_together():
    rng = np.random.default_rng(0)
    X, y = rng.integers(100, size=(300, 6)).astype(str), rng.integers(2, size=300)
    model = Calibrated(CategoricalNB()).fit(np.tile(X[:200], (2, 1)), np.tile(y[:200], 2))
    assert model.predict_proba(X[200:]).max(axis=1).mean() < 0.6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner", [MultinomialNB(alpha=300), GaussianNB()], ids=repr)
def test_a_blank_row_gets_the_prior(inner, method):
    y = np.arange(500) % 5 == 0
    X = np.random.default_rng(0).poisson(np.where(y[:, None], [3, 0.3], [0.3, 3]))
    model = Calibrated(inner, method).fit(X, y)
    assert_allclose(
        model.predict_proba([[np.nan, np.nan], [0, 9]]), [[0.8, 0.2], [1, 0]], atol=0.01
    )


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_scores_of_many_magnitudes(method):
    X, y = load_digits(return_X_y=True)
    model = Calibrated(GaussianNB(), method).fit(X[::2], y[::2])
    raw, calibrated = (
        log_loss(y[1::2], m.predict_proba(X[1::2])) for m in (model.estimator_, model)
    )
    assert calibrated < raw / 4
    many = np.tile(X, (15, 1))  # more than one block
    assert_array_equal(model.predict(many), np.tile(model.predict_proba(X).argmax(axis=1), 15))


def test_a_foreign_classifier_is_refused():
    with pytest.raises(InputError, match="left-out"):
        Calibrated(LogisticRegression()).fit([[0], [1]], [0, 1])
