"""On ordinary data, every path gives scikit-learn's model."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_matrix
from scipy.special import softmax
from sklearn import naive_bayes as theirs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import nearbayes as ours

TERM_MODELS = [
    ("MultinomialNB", {"alpha": 0.3}),
    ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 2000), "fit_prior": False}),
    ("BernoulliNB", {"binarize": 1.5}),
    ("ComplementNB", {"alpha": np.linspace(0.1, 2, 2000)}),
    ("ComplementNB", {"norm": True}),
]
STORES = {
    "lists": np.ndarray.tolist,
    "float32": np.float32,
    "int16": np.int16,
    "bool": lambda X: X > 0,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
}


def assert_same_model(name, options, X, y, weights=None, rtol=1e-7):
    mine, peer = (getattr(home, name)(**options).fit(X, y, weights) for home in (ours, theirs))
    for attribute in vars(peer).keys() - peer.get_params().keys() - {"epsilon_"}:
        found, expected = getattr(mine, attribute), getattr(peer, attribute)
        if isinstance(expected, list):
            found, expected = np.hstack(found), np.hstack(expected)
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(found, expected, rtol=rtol, atol=1e-12, err_msg=attribute)
        else:
            assert_array_equal(found, expected)
    assert_allclose(mine.predict_joint_log_proba(X), peer.predict_joint_log_proba(X), rtol=rtol)
    assert_allclose(mine.predict_proba(X), peer.predict_proba(X), atol=10 * rtol)
    assert_array_equal(mine.predict(X), mine.classes_[mine.predict_proba(X).argmax(axis=1)])
    return mine


@pytest.mark.parametrize("store", [np.float64, csr_matrix, csc_array])
@pytest.mark.parametrize("n_classes", [2, 5, 21, 70])
@pytest.mark.parametrize(("name", "options"), TERM_MODELS)
def test_term_models(name, options, n_classes, store):
    rng = np.random.default_rng(n_classes)
    X = rng.poisson(9 / np.arange(1, 2001), (203, 2000))
    y = (np.arange(203) % n_classes).astype(str)
    model = assert_same_model(name, options, store(X), y, rng.random(203))
    linear = (X > 1.5 if name == "BernoulliNB" else X) @ model.coef_.T + model.intercept_
    linear = np.hstack([0 * linear, linear]) if n_classes == 2 else linear
    assert_allclose(softmax(linear, axis=1), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 11])
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "CategoricalNB", "GaussianNB"])
def test_containers(name, store, n_classes):
    X = np.random.default_rng(0).integers(3, size=(601, 7))
    rtol = 1e-4 if store == "float32" else 1e-7
    assert_same_model(name, {}, STORES[store](X), np.arange(601) % n_classes, rtol=rtol)


def test_min_categories_gives_their_model_where_codes_have_gaps():
    X = np.random.default_rng(0).choice([0, 3, 700], (40, 2))
    assert_same_model("CategoricalNB", {"min_categories": [701, 900]}, X, np.arange(40) % 3)


@pytest.mark.parametrize("scale", [1, 1e-50, 1e50])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_that_float32_cannot_tell_apart(scale):
    rng = np.random.default_rng(0)
    centres = rng.random((40, 90)) + 1
    X = np.vstack([centres, centres * (1 + 1e-8 * rng.normal(size=centres.shape))])
    model = ours.MultinomialNB().fit(X, np.arange(80))
    queries = rng.random((300, 90)) * scale
    found = model.predict(queries)
    assert_array_equal(found, model.predict(csr_matrix(queries)))
    if scale >= 1:
        assert_array_equal(found, theirs.MultinomialNB().fit(X, np.arange(80)).predict(queries))


def test_tied_variances_are_the_pooled_ones_and_give_a_line():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    X = rng.normal(y[:, None] + 5, 1 + y[:, None], (200, 4))
    model, peer = ours.GaussianNB(tied=True).fit(X, y), theirs.GaussianNB().fit(X, y)
    peer.var_[:] = peer.class_prior_ @ peer.var_
    assert_allclose(model.var_, peer.var_)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-8)
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, 1), model.predict_proba(X))
    assert not hasattr(ours.GaussianNB().fit(X, y), "coef_")


def test_a_grid_search_in_other_processes_scores_the_same():
    X, y = np.random.default_rng(0).poisson(1, (90, 12)), np.arange(90) % 3
    grid = {"multinomialnb__alpha": [0.1, 30]}
    mine, peer = (
        GridSearchCV(make_pipeline(home.MultinomialNB()), grid, scoring="neg_log_loss", n_jobs=jobs)
        for home, jobs in ((ours, 2), (theirs, 1))
    )
    assert_allclose(mine.fit(X, y).best_score_, peer.fit(X, y).best_score_)


def test_threads_may_race_to_the_first_prediction():
    X, y = np.random.default_rng(0).poisson(1, (900, 120)), np.arange(900) % 9
    model = ours.BernoulliNB().fit(X, y)
    expected = pickle.loads(pickle.dumps(model)).predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict_proba, [X] * 8):
            assert_array_equal(found, expected)
