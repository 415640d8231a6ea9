"""Every exact index against a float64 scan."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from memory import peak_bytes
from scipy import sparse

from nearbayes import InputError
from nearbayes.runtime.threads import using_threads
from nearbayes.search import Searcher, find_duplicates
from nearbayes.search.clusters import ClusteredIndex
from nearbayes.search.flat import ProjectedIndex

METRICS = ["euclidean", "manhattan", "cosine"]
SHAPES = {
    "normal": lambda r, n, d: r.normal(size=(n, d)),
    "small integers": lambda r, n, d: r.integers(0, 3, (n, d)).astype(float),
    "mostly zero": lambda r, n, d: r.random((n, d)) * (r.random((n, d)) < 0.1),
    "far from zero": lambda r, n, d: 1.7e9 + r.integers(0, 50, (n, d)),
    "one large column": lambda r, n, d: r.normal(size=(n, d)) * np.r_[1e3, np.ones(d - 1)],
    "heavy tails": lambda r, n, d: r.standard_cauchy((n, d)),
    "clusters": lambda r, n, d: (
        1e3 * r.normal(size=(3, d))[r.integers(3, size=n)] + r.normal(size=(n, d))
    ),
    "sorted": lambda r, n, d: np.sort(r.normal(size=(n, d)), axis=0),
    "any size": lambda r, n, d: r.normal(size=(n, d)) * 10.0 ** r.integers(-30, 30, (n, 1)),
}


def scan(rows, query, metric):
    rows, query = rows.astype(np.longdouble), query.astype(np.longdouble)
    shared = ~np.isnan(rows - query)
    rows, query = np.where(shared, rows, 0), np.where(shared, query, 0)
    with np.errstate(all="ignore"):
        share = np.where(shared.any(axis=1), rows.shape[1] / shared.sum(axis=1), np.nan)
        if metric == "manhattan":
            return (np.abs(rows - query).sum(axis=1) * share).astype(float)
        if metric == "euclidean":
            return np.sqrt(((rows - query) ** 2).sum(axis=1) * share).astype(float)
        a, b = (x / np.sqrt((x * x).sum(axis=1, keepdims=True)) for x in (rows, query))
        return (np.nan_to_num(((a - b) ** 2).sum(axis=1) / 2, nan=1) + 0 * share).astype(float)


def check(searcher, rows, queries, k, metric):
    found, cut = searcher.search(queries, k), searcher.search(queries, k, ties=False)
    noise = 1e-14 * (metric == "cosine")
    for q, query in enumerate(queries):
        truth = scan(rows, query, metric)
        span = slice(found.starts[q], found.starts[q + 1])
        listed, distances = found.rows[span], found.distances[span]
        if np.isfinite(found.rest[q]):
            others = np.setdiff1d(np.arange(len(rows)), listed)
            listed, distances = np.r_[listed, others], np.r_[distances, np.ones(len(others))]
        np.testing.assert_allclose(distances, truth[listed], rtol=2e-12, atol=noise)
        defined = np.sort(truth[~np.isnan(truth)])
        kth = defined[:k][-1] if len(defined) else 0
        assert len(set(listed)) == len(listed) >= min(k, len(defined))
        # Ties are measured from the first of them, so they may end just past the k-th.
        tied = min(kth * (1 + 1e-14), distances.max(initial=0) * (1 + 0.98e-12))
        assert set(np.flatnonzero(truth <= tied - noise)) <= set(listed)
        assert (truth[listed] <= kth * (1 + 2e-12) + noise).all()
        assert (np.lexsort((listed, distances)) == np.arange(len(listed))).all()
        assert list(cut.rows[cut.starts[q] : cut.starts[q + 1]]) == list(listed[:k])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree", "sparse", "auto"])
@given(
    shape=st.sampled_from(sorted(SHAPES)),
    size=st.integers(1, 700),
    width=st.integers(1, 70),
    asked=st.integers(1, 14),
    k=st.integers(1, 40) | st.integers(60, 140),
    seed=st.integers(0, 99),
)
def test_index_equals_a_scan(algorithm, metric, shape, size, width, asked, k, seed):
    random = np.random.default_rng(seed)
    points = random.permutation(SHAPES[shape](random, size + asked, width))
    rows, queries = points[:size], points[-asked - 1 :]
    if algorithm == "sparse":
        searcher = Searcher(sparse.csr_array(rows), metric)
    else:
        searcher = Searcher(rows, metric, algorithm=algorithm)
    check(searcher, rows, queries, k, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree", "sparse"])
@pytest.mark.parametrize("orders", [8, 30, 130, 250])
@pytest.mark.parametrize("varying", [(1,), (12,)], ids=["by row", "by cell"])
def test_sizes_over_many_orders_of_magnitude(metric, algorithm, orders, varying):
    random = np.random.default_rng(orders)
    points = random.random((660, 12)) * (random.random((660, 12)) < 0.4)
    points *= 10.0 ** random.uniform(-orders, orders, (660, *varying))
    rows, queries = points[60:], points[:60]
    if algorithm == "sparse":
        searcher = Searcher(sparse.csr_array(rows), metric)
    else:
        searcher = Searcher(rows, metric, algorithm=algorithm)
    check(searcher, rows, queries, 5, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", sorted(SHAPES))
@pytest.mark.parametrize(("width", "size"), [(3, 45_000), (67, 9000)])
def test_many_float32_rows_equal_a_scan(metric, shape, width, size):
    points = SHAPES[shape](np.random.default_rng(1), size + 7, width).astype(np.float32)
    check(Searcher(points[7:], metric), points[7:], points[:7], 10, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("k", "dtype"), [(20, np.float64), (300, np.float32)])
def test_sparse_rows_over_several_tiles_equal_a_scan(metric, k, dtype):
    random = np.random.default_rng(2)
    rows = random.random((17_000, 60)) * (random.random((17_000, 60)) < 0.5 / np.arange(1, 61))
    rows = rows.astype(dtype)
    check(Searcher(sparse.csr_array(rows), metric), rows, rows[:12], k, metric)


def test_sparse_indices_of_64_bits_give_the_same_neighbours():
    rows = SHAPES["mostly zero"](np.random.default_rng(2), 500, 40)
    matrix = sparse.csr_array(rows)
    matrix.indptr, matrix.indices = matrix.indptr.astype("i8"), matrix.indices.astype("i8")
    searcher = Searcher(matrix)
    check(searcher, rows, rows[:5], 7, "euclidean")
    assert np.array_equal(searcher.search(matrix, 7).rows, searcher.search(rows, 7).rows)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_missing_values_are_skipped(metric, layout):
    random = np.random.default_rng(3)
    points = np.where(random.random((220, 3)) < 0.3, np.nan, random.normal(size=(220, 3)))
    check(Searcher(layout(points[20:]), metric), points[20:], points[:20], 150, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_a_missing_value_does_not_make_wide_sparse_rows_dense(metric):
    points = SHAPES["mostly zero"](np.random.default_rng(3), 300, 50) + np.eye(300, 50)
    points[::7, 3] = np.nan
    wide = sparse.csr_array(points)
    wide.resize(300, 2_000_000)
    searcher, narrow = Searcher(wide, metric), Searcher(points, metric).search(points[:1], 3)
    assert peak_bytes(lambda: searcher.search(wide[:1], 3)) < 1_000_000
    assert searcher.search(wide[:1], 3).rows.tolist() == narrow.rows.tolist()


@pytest.mark.parametrize("k", [600, 5000])
@pytest.mark.parametrize("shape", ["normal", "small integers", "sorted", "any size"])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_large_k_equals_a_scan(k, shape, algorithm):
    rows = SHAPES[shape](np.random.default_rng(4), 6000, 8)
    check(Searcher(rows, algorithm=algorithm), rows, rows[:3], k, "euclidean")


@pytest.mark.parametrize("size", [1e180, 1e-180, 1e30, 1e-30])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree", "ivf"])
def test_squares_neither_overflow_nor_vanish(algorithm, size):
    searcher = Searcher(np.array([[0], [-4 * size]]), algorithm=algorithm)
    found = searcher.search(np.array([[-size]]), 2)
    np.testing.assert_allclose(found.distances, [size, 3 * size], rtol=1e-14)


@pytest.mark.parametrize("size", [100, 70_000])
@pytest.mark.parametrize("width", [4, 128])
def test_batches_and_threads_change_nothing(width, size):
    random = np.random.default_rng(5)
    rows = random.normal(size=(size, width)).astype(np.float32)
    searcher, queries = Searcher(rows), random.normal(size=(1100, width))
    with using_threads(3):
        together = searcher.search(queries, 5)
        alone = [searcher.search(queries[q : q + 1], 5) for q in range(20)]
    assert np.array_equal(together.rows[:100], np.concatenate([a.rows for a in alone]))
    assert np.array_equal(together.distances[:100], np.concatenate([a.distances for a in alone]))


def test_tight_clusters_are_rounded_about_their_own_centres():
    rows = SHAPES["clusters"](np.random.default_rng(6), 20_000, 64)
    index = Searcher(rows)._index
    assert isinstance(index, ClusteredIndex)
    assert index.mean_candidates(rows[:20], 10) < 200


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("width", [64, 130, 1000])
def test_sums_of_the_largest_codes_do_not_overflow(metric, width):
    random = np.random.default_rng(7)
    signs = random.choice([-1.0, 1.0], (40, width))
    halves = np.arange(width) % 4 < 2
    rows = np.vstack([signs, -signs, signs * halves, -signs * halves, np.ones((2, width))])
    rows[-1] = -1
    check(Searcher(rows, metric, algorithm="brute"), rows, rows[::9], 3, metric)


def few_factors(random, count, width=192):
    factors = random.normal(size=(count, 6)) @ np.random.default_rng(0).normal(size=(6, width))
    return factors + 0.1 * random.normal(size=(count, width))


def with_first_pass(rows, metric="euclidean", **options):
    searcher = Searcher(rows, metric, algorithm="brute", **options)
    assert searcher._index.for_batch(1, 10) is searcher._index
    assert isinstance(searcher._index.for_batch(10**6, 10), ProjectedIndex)
    return searcher


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("size", "offset", "dtype"),
    [(1, 0, np.float32), (1e-100, 0, float), (1e100, 0, float), (1, 1e4, float)],
)
def test_a_first_pass_on_principal_axes_equals_a_scan(metric, size, offset, dtype):
    random = np.random.default_rng(8)
    rows = few_factors(random, 9000)
    rows[:40] = rows[40]  # ties
    rows[50:90] = rows[90] + np.eye(40, 192) / 100  # near one another, off the axes
    rows[91:94] *= [[1e3], [1e9], [1e25]]
    unlike = [random.normal(size=(4, 192)) * spread for spread in (1e-20, 1, 30, 1e20)]
    queries = np.vstack([few_factors(random, 12), rows[[0, 55, 90, 91, 92, 93]], *unlike])
    rows, queries = ((size * points + offset).astype(dtype) for points in (rows, queries))
    searcher = with_first_pass(rows, metric)
    for k in 1, 10, 200:
        check(searcher, rows, queries, k, metric)


def test_a_first_pass_settles_most_queries_by_itself(monkeypatch):
    random, passed_on = np.random.default_rng(9), []
    searcher = with_first_pass(few_factors(random, 9000))
    full = searcher._index.shortlist

    def counted(queries, *sizes):
        passed_on.append(len(queries))
        return full(queries, *sizes)

    monkeypatch.setattr(searcher._index, "shortlist", counted)
    searcher.search(few_factors(random, 1000), 10)
    assert sum(passed_on) < 100
    searcher.search(random.normal(size=(1000, 192)) * 30, 10)
    assert sum(passed_on) > 500


def test_rows_that_spread_over_all_axes_get_no_first_pass():
    index = Searcher(np.random.default_rng(9).normal(size=(6000, 64)))._index
    assert index.for_batch(10**6, 10) is index


def test_only_members_are_found():
    rows = np.arange(10.0)[:, None]
    for layout in (np.asarray, sparse.csr_array):
        searcher = Searcher(layout(rows), members=np.array([0, 5, 9]))
        assert list(searcher.search(np.array([[6.0]]), 2).rows) == [5, 9]


def test_a_tree_never_prunes_with_a_non_metric():
    rows = np.array([[1.0, 1], [1, 4], [5, 5], [5, 1]])
    searcher = Searcher(rows, "braycurtis", algorithm="ball_tree", leaf_size=1)
    assert list(searcher.search(np.array([[2.0, 6]]), 1).rows) == [2]


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [([[np.inf, 0]], 1, "infinity"), ([[0.0]], 1, "1 columns"), ([[0.0, 0]], 0, "1 or more")],
)
def test_bad_queries_are_refused(queries, k, message):
    with pytest.raises(InputError, match=message):
        Searcher(np.eye(2)).search(np.array(queries), k)


@given(seed=st.integers(0, 99), size=st.integers(1, 300), width=st.integers(1, 9))
def test_copies_are_grouped(seed, size, width):
    rows = np.random.default_rng(seed).choice([0.0, -0.0, 1.5, np.nan], (size, width))
    seen = {}
    expected = [seen.setdefault(str(row + 0.0), len(seen)) for row in rows]
    for layout in (np.asarray, sparse.csr_array):
        first, group = find_duplicates(layout(rows))
        assert list(group) == expected
        assert list(first) == [expected.index(g) for g in range(len(seen))]


def test_gaps_in_a_sparse_table_of_distances_are_no_neighbours():
    table = sparse.csr_array(([0.0, 2.0, 1.0, 5.0], [0, 1, 2, 1], [0, 3, 4, 4]), shape=(3, 3))
    found = Searcher(table, "precomputed").search(table, 2)
    assert (list(found.starts), list(found.rows)) == ([0, 2, 3, 3], [0, 2, 1])


def test_squared_distances_keep_their_digits_far_from_zero():
    searcher = Searcher(1.7e9 + np.array([[0.0], [3], [10]]), "sqeuclidean")
    assert list(searcher.search(np.array([[1.7e9 + 2]]), 3).distances) == [1, 4, 64]
