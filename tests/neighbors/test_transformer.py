import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as peer
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline

from nearbayes import KNeighborsTransformer, load

ROWS, QUERIES = np.split(np.random.default_rng(0).normal(size=(80, 4)), [60])


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_equals_scikit_learns_entry_for_entry(mode, tmp_path):
    KNeighborsTransformer(mode=mode).fit(ROWS).save(tmp_path / "graph.nbm")
    ours, theirs = load(tmp_path / "graph.nbm"), peer.KNeighborsTransformer(mode=mode).fit(ROWS)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    for X in ROWS, QUERIES:
        graph, expected = ours.transform(X), theirs.transform(X)
        assert (type(graph), graph.shape) == (type(expected), expected.shape)
        assert_array_equal(graph.indices, expected.indices)
        assert_allclose(graph.data, expected.data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "embedding",
    [
        Isomap(n_neighbors=10, metric="precomputed"),
        TSNE(perplexity=4, metric="precomputed", init="random", max_iter=250, random_state=0),
    ],
    ids=["Isomap", "TSNE"],
)
def test_it_feeds_an_embedding(embedding):
    ours, theirs = (
        make_pipeline(transformer(n_neighbors=15), embedding).fit_transform(ROWS)
        for transformer in (KNeighborsTransformer, peer.KNeighborsTransformer)
    )
    assert_allclose(ours, theirs, atol=1e-6)
