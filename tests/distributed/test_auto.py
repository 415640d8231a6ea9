"""`AutoClassifier` on partitions, against one machine's fit and stream."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearbayes import AutoClassifier, GaussianNB, InputError, load
from nearbayes.distributed import fit, predict, predict_proba

TEXTBOOK = {"model": "bayes", "calibration": "none", "alpha": 1}


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 1500)
    with dask.config.set({"dataframe.convert-string": False}):
        yield


def shops(count, seed=0):
    """The label follows an interaction, and shops that a sample sees too seldom."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    shop, effects = random.integers(400, size=count), np.random.default_rng(9).normal(size=400)
    odds = 2 * np.sign(a * b) + 2 * effects[shop] + random.logistic(size=count)
    shop, label = [f"s{one}" for one in shop], np.where(odds > 0, "yes", "no")
    return pd.DataFrame({"a": a, "b": b, "shop": shop, "label": label})


def notes(count, seed=0):
    random = np.random.default_rng(seed)
    label, words = random.integers(3, size=count), random.integers(3000, size=(count, 6))
    words = np.where(random.random(words.shape) < 0.5, words // 3 * 3 + label[:, None], words)
    texts = [" ".join(f"w{word}ing" for word in row) for row in words.tolist()]
    return pd.DataFrame({"text": texts, "label": label})


def cut(frame, *ends):
    pieces = [frame.iloc[start:stop] for start, stop in zip((0, *ends), (*ends, None), strict=True)]
    return dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=frame.iloc[:0])


def streamed(frame, **parameters):
    X, y, starts = frame.drop(columns="label"), frame["label"], range(0, len(frame), 700)
    batches = [(X.iloc[at : at + 700], y.iloc[at : at + 700]) for at in starts]
    return AutoClassifier(**parameters).fit_batches(lambda: batches)


@pytest.mark.parametrize("make", [shops, notes])
def test_bayes_equals_the_stream_however_the_rows_are_cut_and_gains_from_them(make):
    frame, test = make(12_000).sort_values("label"), make(3000, seed=1)
    stream = streamed(frame, model="bayes")
    for ends in (5, 5, 9000), range(600, 12_000, 600):
        model = fit(AutoClassifier("bayes"), cut(frame, *ends), "label")
        assert model.summary_.class_rows == frame["label"].value_counts().sort_index().tolist()
        assert_allclose(model.predict_proba(test), stream.predict_proba(test), atol=1e-5)
    few = make(1500, seed=2)
    few = AutoClassifier("bayes").fit(few.drop(columns="label"), few["label"])
    ours, theirs = (one.evaluate(test, test["label"]) for one in (model, few))
    assert ours.accuracy > theirs.accuracy + 0.02
    assert ours.log_loss < theirs.log_loss - 0.03
    assert ours.calibration_error < 0.06


@pytest.mark.parametrize(
    ("columns", "parameters"),
    [
        (["text"], {"term_weights": "counts"}),
        (["text"], {"variant": "bernoulli", "language": "none"}),
        (["shop", "a"], {}),
        (["text", "shop"], {"kinds": {"shop": "category"}, "term_weights": "presence"}),
    ],
)
def test_merged_counts_equal_those_of_one_fit(columns, parameters):
    frame = shops(4000).assign(text=notes(4000)["text"], weight=np.arange(4000) % 4)
    frame.loc[3990:, ["label", "shop", "text"]] = "late", "new shop", "unheard of"
    frame.loc[3000:3009, ["shop", "text"]] = "a first shop", ""
    frame.loc[::7, "label"] = None
    frame.loc[1000:1999, "label"] = None
    lazy, estimator = (
        cut(frame, 0, 1000, 2000, 3000, 3010),
        AutoClassifier(**TEXTBOOK, **parameters),
    )
    model = fit(estimator, lazy[columns], lazy["label"], frame["weight"] / 2)
    estimator.fit(frame[columns], frame["label"], frame["weight"] / 2)
    assert model.summary_.class_rows == estimator.summary_.class_rows
    assert_allclose(model.predict_proba(frame), estimator.predict_proba(frame), atol=1e-5)


def test_weights_set_the_prior_of_a_calibrated_model():
    frame, test = shops(6000), shops(2000, seed=1)
    weights = np.where(frame["label"] == "yes", 4e-9, 1e-9)
    model = fit(AutoClassifier("bayes"), cut(frame, 2000), "label", weights)
    weights = np.where(test["label"] == "yes", 4, 1)
    expected = np.average(test["label"] == "yes", weights=weights)
    mean = np.average(model.predict_proba(test)[:, 1], weights=weights)
    assert mean == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_columns_and_labels(backend):
    frame = shops(4000).assign(label=lambda f: (f["label"] == "yes").astype(float))
    frame.loc[3000::5, ["label", "a"]] = frame.loc[3001::9, "shop"] = None
    typed = frame.convert_dtypes(dtype_backend=backend)
    model, plain = (
        fit(AutoClassifier("bayes"), cut(typed, 2000), "label"),
        streamed(frame, model="bayes"),
    )
    assert model.classes_.tolist() == [0, 1]
    assert_allclose(model.predict_proba(typed), plain.predict_proba(frame), atol=1e-6)


def test_the_result_is_an_ordinary_model(tmp_path):
    frame, test = notes(5000), notes(500, seed=1)
    lazy = dd.from_pandas(pd.concat([frame, frame]).reset_index(drop=True), npartitions=3)
    fit(AutoClassifier("bayes", max_error=0.3), lazy["text"], lazy["label"]).save(
        tmp_path / "m.nbm"
    )
    model, texts = load(tmp_path / "m.nbm"), test["text"].tolist()
    assert model.summary_.rows == 10_000
    assert model.summary_.interval[0] < model.set_params(min_confidence=0).score(
        texts, test["label"]
    )
    model.set_params(min_confidence=0.9)
    queries = dd.from_pandas(test, npartitions=2)["text"]
    assert None in model.predict(texts)
    assert predict(model, queries).dtype == object
    assert predict(model, queries).compute().tolist() == model.predict(texts).tolist()
    assert_allclose(predict_proba(model, queries).compute(), model.predict_proba(texts))
    assert "ing" in model.reasons(texts[:1]).phrases()[0, 0]
    assert not model.drift(texts).drifted
    assert model.update(frame["text"][:100], frame["label"][:100]).rows == 0
    assert model.update(texts, test["label"]).rows == 500


@pytest.mark.parametrize("family", ["auto", "knn", "bayes"])
def test_rows_that_one_machine_holds_give_its_model(family):
    frame = shops(300)
    frame.loc[::3, "label"] = None
    estimator = AutoClassifier(family, costs={"yes": 3})
    model = fit(estimator, cut(frame, 100, 100), "label")
    estimator.fit(frame.drop(columns="label"), frame["label"])
    assert_allclose(model.predict_proba(frame), estimator.predict_proba(frame))
    assert model.summary_.costs == {"yes": 3}
    assert model.left_out_.rows.tolist() == estimator.left_out_.rows.tolist()


def test_beyond_one_machine_the_better_of_a_sample_and_all_the_counts_is_kept():
    lazy = cut(notes(12_000), 6000)
    model = fit(AutoClassifier(), lazy["text"], lazy["label"], max_rows=1500)
    assert (model.summary_.rows, model.holds_rows_) == (12_000, False)
    assert "Naive Bayes on all 12,000 rows" in model.summary_.notes[-1]
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.sin(4 * X[:, 0] + 4 * X[:, 1]) > 0
    for family in "auto", "knn":
        model = fit(AutoClassifier(family), da.from_array(X, (1000, 2)), y, max_rows=1500)
        assert (model.summary_.rows, model.holds_rows_) == (1500, True)
        assert "sample of 1,500 of 3,000 rows" in model.summary_.notes[-1]


def test_a_target_precision_holds_on_new_rows():
    estimator, test = AutoClassifier("bayes", positive="yes", precision=0.85), shops(4000, seed=1)
    found = fit(estimator, cut(shops(8000), 4000), "label").predict(test) == "yes"
    assert found.mean() > 0.1
    assert np.mean(test["label"][found] == "yes") > 0.82


@pytest.mark.parametrize(
    ("estimator", "y", "max_rows", "message"),
    [
        (AutoClassifier(), "lable", None, "no such column"),
        (AutoClassifier("bayes"), [None] * 50, None, "no labelled rows"),
        (AutoClassifier(), "label", 1.5, "whole number"),
        (AutoClassifier("bayes"), "label", 10, "uses all the rows"),
        (GaussianNB(), "label", 10, "uses all the rows"),
    ],
)
def test_refusals(estimator, y, max_rows, message):
    with pytest.raises(InputError, match=message):
        fit(estimator, cut(shops(50), 20), y, max_rows=max_rows)
