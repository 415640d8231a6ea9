"""Vectors whose length matters, and vectors with missing items."""

import numpy as np
import pytest

from nearbayes import AutoClassifier, load


@pytest.mark.parametrize("model", ["auto", "knn", "bayes"])
def test_short_vectors_keep_their_length(model, tmp_path):
    places = np.random.default_rng(0).uniform(40, 50, (600, 2))
    X, y = [{"place": list(place)} for place in places], places.sum(axis=1) > 90
    AutoClassifier(model).fit(X[:400], y[:400]).save(tmp_path / "m.nbm")
    assert load(tmp_path / "m.nbm").score(X[400:], y[400:]) > 0.93


@pytest.fixture(scope="module")
def embedded():
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=400)
    X = rng.normal(size=(400, 64)) + y[:, None] * rng.choice([-0.4, 0.4], 64)
    X *= rng.uniform(0.5, 2, (400, 1))
    return AutoClassifier(kinds="vector").fit(X[:300], y[:300]), X[300:], y[300:]


def test_a_length_that_says_nothing_is_ignored(embedded):
    model, X, _ = embedded
    np.testing.assert_allclose(model.predict_proba(X * 8), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("missing", [np.nan, -999, 9999])
def test_a_missing_item_does_not_outweigh_the_others(embedded, missing):
    model, X, y = embedded
    damaged = X.copy()
    damaged[:, 3] = missing
    assert model.score(damaged, y) >= model.score(X, y) - 0.02
    np.testing.assert_array_equal(damaged[:, 3], missing)


def test_a_vector_of_nan_is_a_blank_cell(embedded):
    model = embedded[0]
    blank = model.predict_proba(np.zeros((1, 64)))
    np.testing.assert_array_equal(model.predict_proba(np.full((1, 64), np.nan)), blank)
