"""Inputs that other libraries get wrong, each with the right answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from nearbayes import InputError, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

nan = np.nan
EXACT = ["auto", "brute", "kd_tree", "ball_tree"]
exact = pytest.mark.parametrize("algorithm", EXACT)


def proba(rows, labels, query, k, **options):
    return KNeighborsClassifier(k, **options).fit(rows, list(labels)).predict_proba([query])[0]


@exact
@pytest.mark.parametrize("labels", ["abb", "bab", "bba"])
def test_tied_rows_share_the_kth_vote(algorithm, labels):
    assert_allclose(proba([[0], [0], [0]], labels, [0], 1, algorithm=algorithm), [1 / 3, 2 / 3])
    rows = [[0, 1], [1, 0], [0, -1]]
    assert_allclose(proba(rows, labels, [0, 0], 1, algorithm=algorithm), [1 / 3, 2 / 3])


@exact
def test_rounding_does_not_break_a_tie(algorithm):
    assert_allclose(proba([[0.1], [0.5]], "ab", [0.3], 1, algorithm=algorithm), [0.5, 0.5])


@pytest.mark.parametrize(
    ("rows", "labels", "winner"),
    [
        ([0, 10], "zm", "z"),  # the nearer
        ([0, 2, 50], "mzz", "z"),  # then the larger prior
        ([0, 2], "zm", "m"),  # then the first in order
    ],
)
def test_a_tied_vote_has_one_winner_everywhere(rows, labels, winner):
    model = KNeighborsClassifier(2).fit(np.c_[rows], list(labels))
    assert model.predict([[1]]) == winner
    assert model.classes_[model.predict_proba([[1]]).argmax()] == winner
    assert model.classes_[model.log_scores([[1]]).argmax()] == winner
    assert sorted(model.predict_proba([[1]])[0]) == [0.5, np.nextafter(0.5, 1)]


@exact
@pytest.mark.parametrize("scale", [None, "minmax"])
def test_a_large_offset_does_not_spoil_distances(algorithm, scale):
    index = NearestNeighbors(algorithm=algorithm, scale=scale).fit(1.7e9 + np.c_[[0, 3, 10]])
    distances, rows = index.kneighbors([[1.7e9 + 2]], 3)
    assert rows.tolist() == [[1, 0, 2]]
    assert_allclose(distances * (10 if scale else 1), [[1, 2, 8]], rtol=1e-14)


@exact
@pytest.mark.parametrize("unit", [1e180, 1e-180])
def test_squares_neither_overflow_nor_vanish(algorithm, unit):
    model = KNeighborsClassifier(2, weights="distance", algorithm=algorithm)
    model.fit([[0], [-4 * unit]], ["a", "b"])
    assert_allclose(model.kneighbors([[-unit]])[0], [[unit, 3 * unit]])
    assert_allclose(model.predict_proba([[-unit]]), [[3 / 4, 1 / 4]])


@pytest.mark.parametrize("batch", [1, 1000])
def test_the_batch_size_changes_nothing(batch):
    rows, queries = np.zeros((3, 128), np.float32), np.zeros((batch, 128), np.float32)
    rows[:, 0], queries[:, 0] = [20000, 20003, 20010], 20002
    assert (NearestNeighbors().fit(rows).kneighbors(queries, 3)[1] == [1, 0, 2]).all()


def test_a_tree_does_not_prune_with_a_non_metric():
    rows = [[1, 1], [1, 4], [5, 5], [5, 1]]
    index = NearestNeighbors(n_neighbors=1, metric="braycurtis", leaf_size=1)
    assert index.fit(rows).kneighbors([[2, 6]])[1] == 2
    assert index.radius_neighbors([[2, 6]], 0.225)[1][0].tolist() == [2]
    with pytest.raises(InputError, match="braycurtis"):
        index.set_params(algorithm="ball_tree").fit(rows)


@pytest.mark.parametrize("width", [1, 40])
def test_a_large_offset_does_not_spoil_a_radius_query(width):
    rows = 1.7e9 + np.c_[[0, 3, 10, 2]] * np.eye(width)[0]
    distances, found = NearestNeighbors().fit(rows[:3]).radius_neighbors(rows[3:], 5, True, True)
    assert (distances[0].tolist(), found[0].tolist()) == ([1, 2], [1, 0])


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize("weights", ["uniform", "distance", "kernel", np.exp])
def test_no_evidence_gives_the_prior(store, weights):
    rows = store([[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 2, 0]])
    model = KNeighborsClassifier(1, metric="cosine", weights=weights).fit(rows, list("abbb"))
    assert_allclose(model.predict_proba(store([[0, 0, 0], [0, 0, 7]])), [[1 / 4, 3 / 4]] * 2)


@pytest.mark.parametrize("metric", ["nan_euclidean", "minkowski", "manhattan"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "kernel", np.exp])
def test_rows_at_no_defined_distance_do_not_vote(metric, weights):
    model = KNeighborsClassifier(3, metric=metric, weights=weights)
    model.fit([[nan, 5], [1, nan], [nan, 6]], list("bab"))
    assert_allclose(model.predict_proba([[2, nan], [nan, nan]]), [[1, 0], [1 / 3, 2 / 3]])
    distances, rows = model.kneighbors([[2, nan]])
    assert (rows.tolist(), np.isnan(distances).tolist()) == ([[1, 0, 2]], [[False, True, True]])
    assert model.kneighbors_graph([[2, nan]]).toarray().tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("algorithm", [*EXACT, "ivf", "hnsw", "lsh"])
def test_with_fewer_rows_than_k_all_vote(algorithm):
    assert_allclose(proba([[0], [1], [9]], "aab", [0], 5, algorithm=algorithm), [2 / 3, 1 / 3])


@pytest.mark.parametrize("weights", ["distance", lambda d: np.where(d > 0, 1, np.inf)])
def test_rows_at_distance_zero_take_all_the_votes(weights):
    assert_allclose(proba([[0], [0], [1]], "abb", [0], 3, weights=weights), [0.5, 0.5])


def test_copies_are_indexed_once_and_none_is_hidden():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(2, size=(40_000, 2)), rng.integers(2, size=40_000)
    model = KNeighborsClassifier(5).fit(rows, labels)
    same = np.flatnonzero((rows == 1).all(axis=1))
    assert model.predict_proba([[1, 1]])[0, 1] == pytest.approx(labels[same].mean())
    assert model.kneighbors([[1, 1]], len(same))[1][0].tolist() == same.tolist()
    assert len(model._index.searcher.search(np.ones((1, 2)), 5).rows) == 4


def test_one_neighbour_has_no_training_error_and_all_give_the_prior():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(50, 3)), rng.integers(3, size=50)
    assert KNeighborsClassifier(1).fit(rows, labels).score(rows, labels) == 1
    everyone = KNeighborsClassifier(50).fit(rows, labels)
    assert_allclose(everyone.predict_proba(rows), [np.bincount(labels) / 50] * 50)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_the_movie_and_the_phone(metric):
    from nearbayes import TextVectorizer

    words = TextVectorizer(stop_words="english", stem="english")
    counts = words.fit_transform(["I love this movie.", "I hate this phone."])
    model = KNeighborsClassifier(1, metric=metric).fit(counts, ["Positive", "Negative"])
    queries = words.transform(["I love this game.", "I loved this game."])
    assert counts.shape == (2, 4)
    assert model.predict_proba(queries).tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("batch", [1, 30])
def test_a_query_that_gets_no_vote_has_the_prior(batch):
    rows, queries = [[0], [1], [2], [3]], [[100], [0.4]] * batch
    model = KNeighborsClassifier(2, weights=lambda d: d < 5).fit(rows, list("abbb"))
    assert_allclose(model.predict_proba(queries), [[1 / 4, 3 / 4], [1 / 2, 1 / 2]] * batch)
    assert model.predict(queries).tolist() == ["b", "a"] * batch
    regressor = KNeighborsRegressor(2, weights=lambda d: d < 5).fit(rows, [0, 2, 4, 6])
    assert_allclose(regressor.predict(queries), [3, 1] * batch)


def test_k_is_tuned_although_some_rows_get_no_vote():
    model = KNeighborsClassifier("auto", weights=lambda d: d < 5)
    model.fit(np.c_[[0, 1, 2, 20, 21, 22, 100]], list("aaabbbb"))
    assert model.curves_.error[0, 0] == 0
    assert model.predict(None).tolist() == list("aaabbbb")
