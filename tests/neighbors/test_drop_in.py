"""Where scikit-learn is right, the estimators do as it does."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearbayes
from nearbayes import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
)

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.normal(size=(120, 4)), rng.normal(size=(25, 4))
LABELS = (ROWS[:, 0] + rng.normal(size=120) > 0) + (ROWS[:, 1] > 1).astype(int)


@parametrize_with_checks(
    [
        KNeighborsClassifier(),
        KNeighborsClassifier(weights="kernel", scale="standard"),
        KNeighborsClassifier(metric="precomputed"),
        NearestNeighbors(),
        KNeighborsRegressor(),
        KNeighborsTransformer(),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_estimators_nan_inf": "its queries are not distances to the training rows"}
        if estimator.metric == "precomputed"
        else {}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    ["KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestNeighbors"],
)
def test_every_parameter_is_there_with_its_default(name):
    ours = getattr(nearbayes.neighbors, name)
    assert ours is getattr(nearbayes, name)
    assert isinstance(ours(), getattr(peer, name))
    assert getattr(peer, name)().get_params().items() <= ours().get_params().items()


def test_the_package_imports_without_scikit_learn():
    code = "import sys, nearbayes.neighbors; sys.exit('sklearn' in sys.modules)"
    subprocess.check_call([sys.executable, "-c", code])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "p": 1},
        {"weights": lambda d: d.max(axis=1, keepdims=True) - d + np.arange(5, 0, -1)},
        {"weights": None, "p": 3},
        {"p": np.inf},
        {"metric": "cosine"},
        {"metric": "l1", "algorithm": "ball_tree"},
        {"metric_params": {"w": np.arange(1.0, 5)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3, 4])}},
        {"metric": lambda a, b: abs(a - b).max()},
    ],
    ids="-".join,
)
def test_results_equal_scikit_learn_without_ties(options):
    ours = KNeighborsClassifier(**options).fit(ROWS, LABELS)
    theirs = peer.KNeighborsClassifier(**options).fit(ROWS, LABELS)
    assert ours.effective_metric_ == theirs.effective_metric_
    for queries in QUERIES, None:
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
        graphs = [model.kneighbors_graph(queries, 3, "distance") for model in (ours, theirs)]
        assert type(graphs[0]) is type(graphs[1])
        assert_allclose(graphs[0].toarray(), graphs[1].toarray())


@pytest.mark.parametrize("as_graph", [False, True])
def test_precomputed_distances(as_graph):
    rows = np.vstack([ROWS, ROWS[:3]])
    labels, graph = np.append(LABELS, [2, 2, 2]), peer.KNeighborsTransformer(n_neighbors=9)
    if as_graph:
        among, to = graph.fit_transform(rows), graph.transform(QUERIES)
    else:
        among, to = cdist(rows, rows), cdist(QUERIES, rows)
    ours, direct = KNeighborsClassifier(metric="precomputed"), KNeighborsClassifier()
    expected = direct.fit(rows, labels).predict_proba(QUERIES)
    assert_allclose(ours.fit(among, labels).predict_proba(to), expected)
    assert_allclose(ours.predict_proba(None), direct.predict_proba(None))


def test_a_fitted_tree_or_index_stands_for_its_rows():
    expected = peer.NearestNeighbors().fit(ROWS).kneighbors(QUERIES)
    for source in peer.KDTree(ROWS), NearestNeighbors().fit(ROWS):
        assert_allclose(NearestNeighbors().fit(source).kneighbors(QUERIES), expected)


def test_several_outputs():
    labels = np.c_[LABELS, ROWS[:, 2] > 0].astype(str)
    ours = KNeighborsClassifier(weights="distance").fit(ROWS[:50], labels[:50])
    ours.partial_fit(ROWS[50:], labels[50:].tolist())
    theirs = peer.KNeighborsClassifier(weights="distance").fit(ROWS, labels)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    for pair in zip(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES), strict=True):
        assert_allclose(*pair)


def test_radius_queries_follow_edits():
    ours, theirs = NearestNeighbors(radius=1.5).fit(ROWS[:60]), peer.NearestNeighbors(radius=1.5)
    ours.radius_neighbors(QUERIES)
    models = ours.partial_fit(ROWS[60:]).remove([0]), theirs.fit(ROWS[1:])
    assert_allclose(*(m.radius_neighbors_graph(QUERIES, mode="distance").toarray() for m in models))


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_scale_equals_a_pipeline(scale, scaler):
    units = [1, 1e3, 1e-3, 1e6]
    ours = KNeighborsClassifier(weights="distance", scale=scale).fit(ROWS * units, LABELS)
    theirs = make_pipeline(scaler(), peer.KNeighborsClassifier(weights="distance"))
    expected = theirs.fit(ROWS, LABELS).predict_proba(QUERIES)
    assert_allclose(ours.predict_proba(QUERIES * units), expected)


def test_grid_search_in_processes():
    grid = {"n_neighbors": [1, 5, 9]}
    ours = GridSearchCV(KNeighborsClassifier(weights="distance"), grid, n_jobs=2)
    theirs = GridSearchCV(peer.KNeighborsClassifier(weights="distance"), grid)
    assert_allclose(*(s.fit(ROWS, LABELS).cv_results_["mean_test_score"] for s in (ours, theirs)))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(library):
    frame = library.DataFrame(dict(zip("abcd", ROWS.T, strict=True)))
    model = KNeighborsClassifier(1).fit(frame, library.Series(LABELS))
    assert_array_equal(model.predict(frame), LABELS)
    with pytest.raises(InputError, match="order"):
        model.predict(frame[list("dcba")])


def test_parameters_may_change_after_fitting():
    model = KNeighborsClassifier(1).fit(ROWS, LABELS).set_params(n_neighbors=9, weights="distance")
    expected = peer.KNeighborsClassifier(9, weights="distance").fit(ROWS, LABELS)
    assert_allclose(model.predict_proba(QUERIES), expected.predict_proba(QUERIES))


def test_class_weights_multiply_votes():
    rows, labels = np.c_[[0, 1, 2, 3, 4, 5]], list("abbbbb")
    balanced = KNeighborsClassifier(3, class_weight="balanced").fit(rows, labels)
    assert_allclose(balanced.predict_proba([[0], [np.nan]]), [[5 / 7, 2 / 7], [0.5, 0.5]])
    given = KNeighborsClassifier(3, class_weight={"a": 4}).fit(rows, labels)
    assert_allclose(given.predict_proba([[0]]), [[4 / 6, 2 / 6]])


def test_weights_that_sum_to_one_keep_k_neighbours():
    light = KNeighborsClassifier().fit(ROWS, LABELS, np.full(120, 1 / 120))
    plain = KNeighborsClassifier().fit(ROWS, LABELS)
    assert_allclose(light.predict_proba(QUERIES), plain.predict_proba(QUERIES))


def test_an_approximate_index_reports_its_recall():
    rows = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    exact, rough = NearestNeighbors(), NearestNeighbors(algorithm="ivf", recall=0.9)
    wanted, got = (index.fit(rows[200:]).kneighbors(rows[:200], 10)[1] for index in (exact, rough))
    measured = np.mean([np.isin(*pair) for pair in zip(wanted, got, strict=True)])
    assert (exact.recall_, rough.algorithm_) == (1, "ivf")
    assert rough.recall_ >= 0.9
    assert measured == pytest.approx(rough.recall_, abs=0.05)


def test_fitting_does_not_copy_the_rows():
    rows = np.random.default_rng(0).normal(size=(20_000, 64)).astype(np.float32)
    rows[1], labels = rows[0], np.arange(20_000) % 3
    KNeighborsClassifier().fit(rows, labels).predict(rows[:1])  # compiling takes memory
    tracemalloc.start()
    model = KNeighborsClassifier().fit(rows, labels)
    model.predict(rows[:1])
    traces = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    held = sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)
    assert 0.25 * rows.nbytes < held < 0.5 * rows.nbytes  # the 8-bit codes take a quarter


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"weights": "far"},
        {"kernel_width": 0},
        {"class_weight": {"spam": 2}},
        {"class_weight": {0: -1}},
        {"algorithm": "magic"},
        {"metric": "magic"},
        {"p": -1},
        {"recall": 1.5},
        {"scale": True},
        {"n_jobs": 0},
    ],
    ids="-".join,
)
def test_a_bad_parameter_is_refused_by_name(options):
    with pytest.raises(InputError, match=f"(?i){next(iter(options))}"):
        KNeighborsClassifier(**options).fit(ROWS, LABELS)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize("scale", [None, "rank"])
def test_bad_rows_are_refused_and_leave_the_model_whole(store, scale):
    model = KNeighborsClassifier(scale=scale).fit(store(ROWS), LABELS)
    infinite = store([[0, np.inf, 0, 0]])
    for message, misuse in [
        ("(?i)infinit", lambda: model.predict(infinite)),
        ("(?i)infinit", lambda: model.partial_fit(infinite, [0])),
        ("(?i)infinit", lambda: KNeighborsClassifier(scale=scale).fit(infinite, [0])),
        ("row 120,", lambda: model.predict(store(np.vstack([ROWS, [0, np.inf, 0, 0]])))),
        ("3 features", lambda: model.predict(store(QUERIES[:, :3]))),
        ("strings", lambda: model.partial_fit(store(ROWS[:1]), ["a"])),
        ("n_neighbors <= n_samples_fit", lambda: model.kneighbors(store(QUERIES), 121)),
        ("below 120", lambda: model.remove([120])),
        ("every row", lambda: model.remove(np.arange(120))),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()
    assert model.n_samples_fit_ == 120
    assert model.score(store(ROWS), LABELS) > 0.5
