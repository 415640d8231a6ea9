"""Each view finds the kind of structure that it is there for."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from nearbayes import AutoClassifier


@pytest.fixture
def random():
    return np.random.default_rng(0)


def accuracy(model, X, y):
    return np.mean(model.fit(X[::2], y[::2]).predict(X[1::2]) == y[1::2])


def test_knn_finds_an_interaction_among_noise(random):
    X = random.normal(size=(3000, 30))
    assert accuracy(AutoClassifier("knn"), X, X[:, 3] * X[:, 17] > 0) > 0.93


def test_noise_columns_cost_little(random):
    X, y = load_digits(return_X_y=True)
    noisy = np.hstack([X, random.normal(size=(len(X), 200))])
    assert accuracy(AutoClassifier(), noisy, y) > accuracy(AutoClassifier(), X, y) - 0.025


def test_bayes_follows_rules_on_several_columns(random):
    X = random.random((4000, 8))
    y = ((X[:, 0] > 0.7) & (X[:, 1] < 0.4)) | ((X[:, 2] > 0.5) & (X[:, 3] > 0.5) & (X[:, 4] < 0.6))
    peer = accuracy(HistGradientBoostingClassifier(max_iter=30), X, y)
    assert accuracy(AutoClassifier("bayes"), X, y) > peer - 0.02


def test_correlated_columns_are_told_apart(random):
    common, y = random.normal(size=(600, 1)), random.integers(0, 2, 600)
    X = common + 0.2 * random.normal(size=(600, 10))
    X[:, 0] += 0.7 * y
    assert accuracy(AutoClassifier("bayes"), X, y) > accuracy(LogisticRegression(), X, y) - 0.02


def test_units_and_row_order_change_nothing(random):
    X, y = load_wine(return_X_y=True)
    y = np.where(random.random(len(y)) < 0.2, 0, y)
    expected = AutoClassifier().fit(X, y).predict_proba(X + 0.01)
    order = random.permutation(len(y))
    shuffled = AutoClassifier().fit(X[order], y[order]).predict_proba(X + 0.01)
    np.testing.assert_allclose(shuffled, expected, atol=1e-3)
    units = 10.0 ** np.linspace(-150, 150, X.shape[1])
    rescaled = AutoClassifier().fit(X * units, y).predict_proba((X + 0.01) * units)
    assert np.abs(rescaled - expected).mean() < 0.05  # other values hash to other folds


@pytest.mark.parametrize("model", ["knn", "bayes"])
def test_being_missing_is_evidence(random, model):
    X, y = random.normal(size=(400, 3)), random.integers(0, 2, 400)
    X[y == 1, 0] = np.nan
    assert accuracy(AutoClassifier(model), X, y) > 0.97


def test_a_category_with_ten_thousand_values(random):
    shop = random.integers(0, 10_000, 60_000)
    frame = pl.DataFrame({"shop": [f"s{s}" for s in shop], "noise": random.normal(size=len(shop))})
    y = random.integers(0, 3, 10_000)[shop]
    assert accuracy(AutoClassifier(kinds={"shop": "category"}), frame, y) > 0.94


def test_embeddings_are_whitened(random):
    y = random.integers(0, 5, 1500)
    nuisance = random.normal(size=(1500, 8)) @ random.normal(size=(8, 64))
    X = 0.4 * random.normal(size=(5, 64))[y] + nuisance + 0.5 * random.normal(size=(1500, 64))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    assert accuracy(AutoClassifier("knn"), X, y) > 0.97
    assert accuracy(AutoClassifier("bayes"), X, y) > 0.97


def test_sparse_counts(random):
    y = random.integers(0, 4, 1200)
    rates = random.gamma(0.3, size=2000) * random.lognormal(0, 0.6, (4, 2000))
    X = sparse.csr_array(random.poisson(30 * rates[y] / rates.sum(axis=1)[y, None]))
    assert accuracy(AutoClassifier(), X, y) > accuracy(MultinomialNB(), X, y) - 0.03


@pytest.mark.parametrize("model", ["auto", "knn", "bayes"])
def test_confidence_falls_far_from_the_training_rows(random, model):
    y = np.arange(400) % 2
    fitted = AutoClassifier(model).fit(random.normal(size=(400, 2)) + 4 * y[:, None], y)
    near, far, huge = fitted.predict_proba(np.array([[5, 5], [300, 300], [1e300, -1e300]]))[:, 1]
    assert near > 0.95
    assert [far, huge] == pytest.approx([0.5, 0.5], abs=0.02)
