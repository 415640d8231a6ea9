import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearbayes import AutoClassifier, InputError, load


@parametrize_with_checks([AutoClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@settings(max_examples=4)
@given(st.randoms(use_true_random=True), st.sampled_from([1, 3]))
def test_the_order_of_rows_and_columns_and_the_threads_do_not_matter(
    helpdesk, tickets, random, n_jobs
):
    X, y = tickets(600)
    rows, columns = random.sample(range(600), 600), random.sample(list(X), 3)
    model = AutoClassifier(n_jobs=n_jobs).fit(X.iloc[rows][columns], y[rows])
    queries = tickets(40, seed=1)[0]
    assert model.predict_proba(queries) == pytest.approx(helpdesk.predict_proba(queries), abs=1e-4)


def test_every_container_and_batch_size_gives_the_same_answer(helpdesk, tickets, monkeypatch):
    X = tickets(30, seed=1)[0]
    expected, dicts = helpdesk.predict_proba(X), X.to_dict("records")
    singly = np.vstack([helpdesk.predict_proba([row]) for row in dicts])
    assert singly == pytest.approx(expected, abs=1e-6)
    monkeypatch.setattr("nearbayes.auto.base_model._BLOCK_VALUES", 400)
    assert helpdesk.predict_proba(pl.DataFrame(dicts)) == pytest.approx(expected, abs=1e-6)
    assert helpdesk.predict_proba([]).shape == (0, 3)


@pytest.mark.parametrize("options", [{}, {"model": "bayes", "calibration": "isotonic"}], ids=str)
def test_saved_and_pickled_models_predict_and_explain_the_same(tickets, tmp_path, options):
    X, y = tickets(200)
    model = AutoClassifier(**options).fit(pd.concat([X, X[:50]]), np.r_[y, y[:50]])
    model.save(tmp_path / "model.nbm")
    for twin in load(tmp_path / "model.nbm"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert twin.explain(X[:2]) == model.explain(X[:2])
        assert twin.summary_ == model.summary_


def test_unused_columns_and_group_names_are_never_stored(tickets, tmp_path):
    X, y = tickets(100)
    X["secret"] = [f"hunter{n % 7}" for n in range(100)]
    AutoClassifier(ignore=["secret"]).fit(X, y, groups=X["secret"]).save(tmp_path / "auto.nbm")
    AutoClassifier("bayes", ignore=["secret"]).fit(X, y).save(tmp_path / "bayes.nbm")
    auto, bayes = ((tmp_path / name).read_bytes() for name in ("auto.nbm", "bayes.nbm"))
    assert b"hunter" not in auto + bayes
    assert X["message"][0].encode() in auto
    assert X["message"][0].encode() not in bayes


@pytest.mark.parametrize("family", ["knn", "bayes"])
def test_one_family_alone(helpdesk, tickets, family):
    model = AutoClassifier(family).fit(*tickets(200))
    assert {view.family for view in model.summary_.views} == {family}
    assert model.holds_rows_ == (family == "knn")
    (line,) = (line for line in helpdesk.summary_.head_to_head if line.family == family)
    accuracy = helpdesk.alone(family).score(*tickets(2000, seed=1))
    assert accuracy == pytest.approx(line.accuracy, abs=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_embeddings_and_sparse_matrices(form):
    random = np.random.default_rng(0)
    y = random.integers(4, size=600)
    X = np.maximum(random.normal(size=(4, 64))[y] + 1.5 * random.normal(size=(600, 64)), 0)
    X = form((X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32))
    assert AutoClassifier(recall=0.95).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_a_thousand_classes_stay_small():
    random = np.random.default_rng(0)
    y = np.arange(6000) % 1000
    X = random.normal(size=(1000, 6))[y] + random.normal(0, 0.05, (6000, 6))
    tracemalloc.start()
    model = AutoClassifier().fit(X[:5000], y[:5000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.mean(model.predict(X[5000:]) == y[5000:]) > 0.97
    assert peak < 500e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "forest"}, "auto, knn, bayes"),
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "whole number"),
        ({"alpha": float("nan")}, "alpha is nan"),
        ({"min_confidence": 90}, "from 0 to 1"),
        ({"model": "bayes", "k": 3}, "k has no effect"),
        ({"precision": 0.9}, "go together"),
        ({"positive": "c", "precision": 0.9}, "'c' is not a label"),
        ({"embed": "some/encoder"}, "needs a text column"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit([[0], [1]], ["a", "b"])


def test_bad_data_is_named(helpdesk):
    with pytest.raises(InputError, match="only one class, 'a'"):
        AutoClassifier().fit([[0], [1]], ["a", "a"])
    with pytest.raises(InputError, match="one group"):
        AutoClassifier().fit([[0], [1]], ["a", "b"], groups=[7, 7])
    with pytest.raises(InputError, match="bare string"):
        helpdesk.predict("my parcel is late")
