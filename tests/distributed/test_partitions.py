"""However the rows are cut, the results are those of one machine. Tasks run in this process."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearbayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    InputError,
    KNeighborsClassifier,
    MixedNB,
    MultinomialNB,
    TextVectorizer,
    load,
)
from nearbayes.distributed import fit, predict, predict_proba

rng = np.random.default_rng(0)
# Sorted by label, so most partitions lack a class; small counts, so ties span partitions.
LABELS = np.sort(rng.choice(["ant", "bee", "wasp"], 200))
ROWS = rng.poisson(np.where(LABELS[:, None] == ["ant", "bee", "wasp", ""], 1.5, 0.4)).astype(float)
QUERIES = np.vstack([np.zeros(4), rng.poisson(1, (29, 4))])
CUTS = (1, 0, 19, *[20] * 9)


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(model, local, lazy_queries, queries):
    shares, labels = predict_proba(model, lazy_queries), predict(model, lazy_queries)
    assert isinstance(shares, da.Array)
    assert_array_equal(model.classes_, local.classes_)
    assert_allclose(shares.compute(), local.predict_proba(queries), atol=1e-10)
    assert_array_equal(labels.compute(), local.predict(queries))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        MultinomialNB(class_prior=[0.2, 0.3, 0.5]),
        MultinomialNB(alpha="auto"),
        BernoulliNB(),
        ComplementNB(),
        GaussianNB(),
        CategoricalNB(),
        MixedNB(),
        KNeighborsClassifier(),
        KNeighborsClassifier(30, weights="distance", p=1, class_weight="balanced"),
        KNeighborsClassifier(metric="cosine", weights="kernel", kernel_width=0.1),
        KNeighborsClassifier(scale="standard", weights=lambda d: np.arange(5, 0, -1) / (1 + d)),
        KNeighborsClassifier(scale="rank"),
        KNeighborsClassifier(500, metric="chebyshev"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_arrays(estimator, weighted):
    weights = np.where(np.arange(200) < 20, 0, np.arange(200) % 5 / 2) if weighted else None
    model = fit(estimator, da.from_array(ROWS, (CUTS, 3)), da.from_array(LABELS, 70), weights)
    local = clone(estimator).fit(ROWS, LABELS, weights)
    assert_same(model, local, da.from_array(QUERIES, ((9, 0, 21), 2)), QUERIES)
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize("estimator", [MultinomialNB(), KNeighborsClassifier(9, metric="cosine")])
def test_sparse_blocks(estimator):
    rows, queries = (
        da.from_array(a, (25, 4)).map_blocks(sparse.csr_matrix) for a in (ROWS, QUERIES)
    )
    assert_same(fit(estimator, rows, LABELS), clone(estimator).fit(ROWS, LABELS), queries, QUERIES)


@pytest.mark.parametrize("estimator", [MixedNB(), KNeighborsClassifier(scale="minmax")])
def test_frames_with_missing_values_and_empty_partitions(estimator):
    frame = pd.DataFrame(ROWS, columns=list("abcd")).mask(rng.random(ROWS.shape) < 0.4)
    frame.loc[:49, "a"] = np.nan
    if isinstance(estimator, MixedNB):
        frame["colour"] = np.array(["red", "green", "blue"])[np.arange(200) // 70]
    lazy = dd.from_pandas(frame.assign(label=LABELS), npartitions=5).query("index < 160")
    X, y = lazy.drop(columns="label"), lazy["label"]
    model = fit(estimator, X, y)
    assert_same(model, clone(estimator).fit(frame[:160], LABELS[:160]), X, frame[:160])
    with pytest.raises(InputError, match="b"):
        predict(model, X.rename(columns={"b": "z"})).compute()


@pytest.mark.parametrize("classifier", [MultinomialNB(), KNeighborsClassifier(metric="cosine")])
@pytest.mark.parametrize("options", [{}, {"min_df": 3, "max_features": 40, "weighting": "tfidf"}])
def test_texts(classifier, options):
    texts = [f"{label}s w{row % 7} w{row // 2} v{row // 5}" for row, label in enumerate(LABELS)]
    queries = ["bees w3", "w1 v20", "", "nothing known"]
    pipeline = make_pipeline(TextVectorizer(**options), classifier)
    model = fit(pipeline, dd.from_pandas(pd.Series(texts), npartitions=10), LABELS)
    local = clone(pipeline).fit(texts, LABELS)
    assert model[0].vocabulary_ == local[0].vocabulary_
    assert_same(model, local, dd.from_pandas(pd.Series(queries), npartitions=2), queries)


def test_naive_bayes_comes_back_as_an_ordinary_model(tmp_path, monkeypatch):
    monkeypatch.setattr("nearbayes.distributed.fitting._SAMPLE", 60)
    fit(MixedNB(alpha="auto"), da.from_array(ROWS, (50, 4)), LABELS).save(tmp_path / "model.nbm")
    model = load(tmp_path / "model.nbm")
    local = MixedNB(alpha=model.alpha_, kinds=model.kinds_, bins=model.bin_edges_)
    assert model.alpha == "auto"
    assert_allclose(model.predict_proba(QUERIES), local.fit(ROWS, LABELS).predict_proba(QUERIES))


def test_a_cluster_model_answers_rows_in_memory():
    model, local = (
        fit(KNeighborsClassifier(), ROWS, LABELS),
        KNeighborsClassifier().fit(ROWS, LABELS),
    )
    assert_array_equal(model.predict(QUERIES), local.predict(QUERIES))
    assert_allclose(model.predict_proba(QUERIES), local.predict_proba(QUERIES))


def test_predictions_are_lazy():
    def unreadable(block):
        raise OSError("read too early")

    queries = da.from_array(QUERIES).map_blocks(unreadable, meta=QUERIES)
    lazy = predict_proba(fit(KNeighborsClassifier(), da.from_array(ROWS), LABELS), queries)
    assert lazy.shape == (30, 3)
    with pytest.raises(OSError, match="too early"):
        lazy.compute()


@pytest.mark.parametrize(
    ("estimator", "labels", "weights", "message"),
    [
        (KNeighborsClassifier("auto"), LABELS, None, "n_neighbors='auto'"),
        (KNeighborsClassifier(weights="kernel"), LABELS, None, "kernel_width='auto'"),
        (make_pipeline(StandardScaler(), GaussianNB()), LABELS, None, "StandardScaler"),
        (GaussianNB(), LABELS[1:], None, "200 rows and y has 199"),
        (GaussianNB(), np.append(LABELS, "ant"), None, "200 rows and y has 201"),
        (GaussianNB(), LABELS, np.zeros(200), "non-zero"),
        (KNeighborsClassifier(), LABELS, np.zeros(200), "non-zero"),
    ],
)
def test_refusals(estimator, labels, weights, message):
    with pytest.raises(InputError, match=message):
        fit(estimator, da.from_array(ROWS, (50, 4)), labels, weights)
