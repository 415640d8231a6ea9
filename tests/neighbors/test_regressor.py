import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neighbors.naive import CLASSES, problems
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer

from nearbayes import InputError, KNeighborsRegressor, load

rng = np.random.default_rng(0)
ROWS, QUERIES, TARGETS = (rng.normal(size=(count, 3)) for count in (90, 25, 90))


@pytest.mark.parametrize("targets", [TARGETS[:, 0], TARGETS[:, :1], TARGETS], ids=np.shape)
@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d)])
@pytest.mark.parametrize("metric", ["minkowski", "cosine", "chebyshev", "precomputed"])
def test_results_equal_scikit_learn_without_ties(targets, weights, metric):
    rows, queries = (cdist(x, ROWS) if metric == "precomputed" else x for x in (ROWS, QUERIES))
    ours = KNeighborsRegressor(weights=weights, metric=metric).fit(rows, targets)
    theirs = peer.KNeighborsRegressor(weights=weights, metric=metric).fit(rows, targets)
    for X in queries, None:
        assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


@given(problems(weights=[(1,)]), st.sampled_from(["uniform", "distance"]), st.booleans())
def test_the_mean_of_one_hot_targets_is_a_naive_vote(problem, weights, as_sparse):
    model = KNeighborsRegressor(problem.k, weights=weights, metric=problem.metric)
    rows = sparse.csr_array(problem.rows) if as_sparse else problem.rows
    model.fit(rows, np.eye(CLASSES)[problem.labels])
    new = [problem.votes(query, decay=weights) for query in problem.queries]
    masks = np.eye(len(problem.rows), dtype=bool)
    left_out = [problem.votes(problem.rows[mask][0], None, weights, mask) for mask in masks]
    for X, votes in (problem.queries, new), (None, left_out):
        assert_allclose(model.predict(X), votes / np.sum(votes, axis=1, keepdims=True), atol=1e-9)


def test_edits_and_saving_equal_one_fit(tmp_path):
    model = KNeighborsRegressor().partial_fit(ROWS[:40], TARGETS[:40])
    model.partial_fit(ROWS[40:], TARGETS[40:]).remove([0]).save(tmp_path / "model.nbm")
    expected = KNeighborsRegressor().fit(ROWS[1:], TARGETS[1:]).predict(QUERIES)
    assert_allclose(load(tmp_path / "model.nbm").predict(QUERIES), expected)
    with pytest.raises(InputError, match="columns"):
        model.partial_fit(ROWS, TARGETS[:, 0])


@pytest.mark.parametrize(
    ("options", "targets", "message"),
    [
        ({"n_neighbors": "auto"}, TARGETS, "n_neighbors"),
        ({"weights": "kernel"}, TARGETS, "weights"),
        ({}, TARGETS * np.nan, "NaN"),
        ({}, ["high"] * 90, "high"),
        ({}, TARGETS[1:], "inconsistent"),
    ],
)
def test_refusals(options, targets, message):
    with pytest.raises(InputError, match=message):
        KNeighborsRegressor(**options).fit(ROWS, targets)
