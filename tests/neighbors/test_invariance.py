"""No prediction depends on how the rows are laid out, delivered or stored."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neighbors.naive import distance, problems
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearbayes import InputError, KNeighborsClassifier, NearestNeighbors, load

settings = st.fixed_dictionaries(
    {"weights": st.sampled_from(["uniform", "distance", "kernel"])},
    optional={"n_neighbors": st.just("auto"), "class_weight": st.just("balanced")},
)
scales = st.sampled_from([None, "standard", "minmax", "rank"])


def classifier(problem, options, **more):
    return KNeighborsClassifier(problem.k, metric=problem.metric).set_params(**options, **more)


def fitted(problem, options, **more):
    return classifier(problem, options, **more).fit(problem.rows, problem.labels, problem.weights)


def assert_same(one, other, queries, other_queries=None):
    other_queries = queries if other_queries is None else other_queries
    assert_allclose(one.predict_proba(queries), other.predict_proba(other_queries), atol=1e-9)
    assert_array_equal(one.predict(queries), other.predict(other_queries))


@given(problems(), settings, scales)
def test_order_of_rows_and_columns(problem, options, scale):
    options["scale"] = None if problem.metric == "cosine" else scale
    rows, columns = map(problem.rng.permutation, problem.rows.shape)
    shuffled = classifier(problem, options)
    shuffled.fit(problem.rows[rows][:, columns], problem.labels[rows], problem.weights[rows])
    assert_same(fitted(problem, options), shuffled, problem.queries, problem.queries[:, columns])


@given(problems(weights=[(0, 1, 2, 3)]), settings, scales)
def test_whole_weights_equal_repeated_rows(problem, options, scale):
    options["scale"] = None if problem.metric == "cosine" else scale
    rows = np.arange(len(problem.rows)).repeat(problem.weights.astype(int))
    repeated = classifier(problem, options).fit(problem.rows[rows], problem.labels[rows])
    assert_same(fitted(problem, options), repeated, problem.queries)


@given(problems(missing=False), settings, scales, st.booleans(), st.booleans())
def test_sparse_storage(problem, options, scale, sparse_rows, sparse_queries):
    options["scale"] = None if problem.metric == "cosine" else scale
    rows = sparse.csc_matrix(problem.rows) if sparse_rows else problem.rows
    queries = sparse.csr_array(problem.queries) if sparse_queries else problem.queries
    model = classifier(problem, options).fit(rows, problem.labels, problem.weights)
    assert_same(fitted(problem, options), model, problem.queries, queries)


@given(problems(missing=False), settings, st.sampled_from(["kd_tree", "ball_tree"]))
def test_choice_of_exact_index(problem, options, algorithm):
    tree = fitted(problem, options, algorithm=algorithm)
    assert_same(fitted(problem, options, algorithm="brute"), tree, problem.queries)


@given(problems(), settings, scales)
def test_batches_equal_one_fit_even_with_late_classes(problem, options, scale):
    model = classifier(problem, options, scale=scale)
    for batch in np.split(np.arange(len(problem.rows)), sorted({1, len(problem.rows) - 1})):
        buffer = problem.rows[batch]
        model.partial_fit(buffer, problem.labels[batch], sample_weight=problem.weights[batch])
        buffer[:] = -1
    assert (model.classes_.tolist(), model.n_samples_fit_) == ([0, 1, 2], len(problem.rows))
    assert_same(fitted(problem, options, scale=scale), model, problem.queries)


@given(problems(), settings, scales)
def test_removing_rows_equals_never_adding_them(problem, options, scale):
    gone = problem.labels == 1
    model = classifier(problem, options, scale=scale)
    model.fit(problem.rows[~gone], problem.labels[~gone], problem.weights[~gone])
    edited = fitted(problem, options, scale=scale).remove(np.flatnonzero(gone))
    assert edited.classes_.tolist() == [0, 2]
    assert_same(model, edited, problem.queries)


@given(problems(), settings)
def test_one_query_at_a_time(problem, options):
    model = fitted(problem, options)
    alone = [model.predict_proba([query])[0] for query in problem.queries]
    assert_array_equal(model.predict_proba(problem.queries), alone)


@given(problems(), st.booleans())
def test_kneighbors_lists_ties_and_copies_by_row_number(problem, of_training_rows):
    k = min(problem.k, np.count_nonzero(problem.weights) - 1)
    queries = problem.rows if of_training_rows else problem.queries
    distances, rows = fitted(problem, {}).kneighbors(None if of_training_rows else queries, k)
    for number, query in enumerate(queries):
        known = np.array([distance(row, query, problem.metric) for row in problem.rows])
        order = np.argsort(known.round(10), kind="stable")
        order = order[(problem.weights[order] > 0) & ((order != number) | (not of_training_rows))]
        assert_array_equal(rows[number], order[:k])
        assert_allclose(distances[number], known[order[:k]], atol=1e-12)


@given(problem=problems(), options=settings, scale=scales)
def test_saving_and_pickling(tmp_path_factory, problem, options, scale):
    path = tmp_path_factory.mktemp("model") / "knn.nbm"
    model = fitted(problem, options, scale=scale).partial_fit(problem.queries[:1], [7])
    pickled = pickle.dumps(model)
    model.save(path)
    for copy in load(path), pickle.loads(pickled):
        assert copy.get_params() == model.get_params()
        assert_array_equal(
            copy.predict_proba(problem.queries), model.predict_proba(problem.queries)
        )


def test_a_saved_index_holds_its_rows_once_and_can_still_grow(tmp_path):
    rows = np.random.default_rng(0).normal(size=(500, 64))
    NearestNeighbors().fit(rows).save(tmp_path / "index.nbm")
    assert (tmp_path / "index.nbm").stat().st_size < 1.5 * rows.nbytes
    index = load(tmp_path / "index.nbm").partial_fit(np.zeros((1, 64))).remove([0])
    assert index.kneighbors(np.zeros((1, 64)), 1)[1] == 499


def test_a_file_with_a_label_out_of_range_is_refused(tmp_path):
    model = KNeighborsClassifier(1).fit([[0], [1]], [0, 1])
    model._index.outputs[0].label_counts.labels[0] = 2
    model.save(tmp_path / "knn.nbm")
    with pytest.raises(InputError, match="labels"):
        load(tmp_path / "knn.nbm")


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(30, size=(20_000, 3)).astype(float), rng.integers(4, size=20_000)
    model = KNeighborsClassifier(7, n_jobs=1).fit(rows, labels)
    return rows, labels, model.predict_proba(rows)


def test_threads_of_ours_and_of_the_caller(large):
    rows, labels, expected = large
    model = KNeighborsClassifier(7, n_jobs=3).fit(rows[:100], labels[:100])
    model.partial_fit(rows[100:], labels[100:])
    with ThreadPoolExecutor(4) as callers:
        parts = list(callers.map(model.predict_proba, np.split(rows, 4)))
    assert_array_equal(np.concatenate(parts), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(large):
    rows, labels, expected = large
    model = KNeighborsClassifier(7, n_jobs=2).fit(rows, labels)
    model.predict(rows)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(model.predict_proba, [rows]).get(60), expected)
