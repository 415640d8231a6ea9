import pickle
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

from nearbayes import InputError, load
from nearbayes.search import Searcher


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    points = random.normal(size=(6300, 8)) @ random.normal(size=(8, 64))
    return np.split(points.astype(np.float32), [6000])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("algorithm", ["ivf", "hnsw", "lsh"])
def test_recall_holds_on_new_queries_and_distances_are_true(data, algorithm, metric):
    rows, queries = data
    searcher = Searcher(rows, metric, algorithm=algorithm, recall=0.9)
    found = searcher.search(queries, 10, ties=False)
    table = cdist(queries, rows, metric.replace("manhattan", "cityblock"))
    true = np.take_along_axis(table, found.rows.reshape(-1, 10), axis=1)
    np.testing.assert_allclose(found.distances.reshape(-1, 10), true, rtol=1e-9)
    recall = (true <= np.sort(table, axis=1)[:, 9:10]).mean()
    assert recall >= 0.89
    assert searcher.recall == pytest.approx(recall, abs=0.03)


def test_a_saved_inverted_file_finds_the_same_rows(data, tmp_path):
    rows, queries = data
    searcher = Searcher(rows, recall=0.8)
    assert (searcher.algorithm, searcher.recall < 0.95) == ("ivf", True)
    searcher.save(tmp_path / "index.nbm")
    for copy in (load(tmp_path / "index.nbm"), pickle.loads(pickle.dumps(searcher))):
        assert np.array_equal(copy.search(queries, 10).rows, searcher.search(queries, 10).rows)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_inverted_file_on_principal_axes_keeps_its_recall(metric, tmp_path):
    random = np.random.default_rng(1)
    points = random.normal(size=(40_400, 8)) @ random.normal(size=(8, 256))
    queries, rows = np.split(points + 0.5 * random.normal(size=points.shape), [400])
    searcher = Searcher(rows, metric, recall=0.95)
    assert len(searcher.projection.axes) <= 48
    found = searcher.search(queries, 10, ties=False)
    table = pairwise_distances(queries, rows, metric)
    true = np.take_along_axis(table, found.rows.reshape(-1, 10), axis=1)
    np.testing.assert_allclose(found.distances.reshape(-1, 10), true, rtol=1e-9)
    recall = (true <= np.sort(table, axis=1)[:, 9:10]).mean()
    assert recall >= 0.94
    assert searcher.recall == pytest.approx(recall, abs=0.02)

    alone = [searcher.search(query[None], 10, ties=False).rows for query in queries]
    assert np.array_equal(np.concatenate(alone), found.rows)
    searcher.save(tmp_path / "index.nbm")
    for copy in (load(tmp_path / "index.nbm"), pickle.loads(pickle.dumps(searcher))):
        assert np.array_equal(copy.search(queries, 10, ties=False).rows, found.rows)
    assert len(searcher.search(queries[:2], 5000, ties=False).rows) == 10_000


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [99, 256])
def test_narrow_codes_keep_the_recall(metric, width, tmp_path):
    random = np.random.default_rng(2)
    points = random.normal(size=(6300, 80)) @ random.normal(size=(80, width)) + 5
    points[400] *= 1e20
    queries, rows = np.split(points, [300])
    searcher = Searcher(rows, metric, recall=0.95)
    assert searcher.narrow
    found = searcher.search(queries, 10, ties=False)
    table = cdist(queries, rows, metric)
    true = np.take_along_axis(table, found.rows.reshape(-1, 10), axis=1)
    np.testing.assert_allclose(found.distances.reshape(-1, 10), true, rtol=1e-9)
    assert (true <= np.sort(table, axis=1)[:, 9:10]).mean() >= 0.94
    assert searcher.search(rows[[100, 7]], 1, ties=False).rows.tolist() == [100, 7]

    alone = [searcher.search(query[None], 10, ties=False).rows for query in queries]
    assert np.array_equal(np.concatenate(alone), found.rows)
    searcher.save(tmp_path / "index.nbm")
    assert np.array_equal(load(tmp_path / "index.nbm").search(queries, 10).rows, found.rows)


def test_full_recall_is_exact(data):
    rows, queries = data
    found = Searcher(rows, algorithm="ivf", recall=1).search(queries, 10)
    assert np.array_equal(found.rows, Searcher(rows).search(queries, 10).rows)


@pytest.mark.parametrize("algorithm", ["ivf", "hnsw", "lsh"])
def test_no_padding_is_returned(algorithm):
    searcher = Searcher(np.array([[0.0], [1], [9]]), algorithm=algorithm)
    assert list(searcher.search(np.array([[0.0]]), 5).rows) == [0, 1, 2]


def test_an_untested_pair_is_refused():
    with pytest.raises(InputError, match="hnsw"):
        Searcher(np.eye(3), "chebyshev", algorithm="hnsw")


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=r"pip install .*\[faiss\]"):
        Searcher(np.eye(3), algorithm="hnsw")
