"""No result depends on how the same rows are ordered, coded, stored, split or saved."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

from nearbayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    InputError,
    MixedNB,
    MultinomialNB,
    load,
)
from nearbayes.runtime.threads import using_threads

FIXED = [
    MultinomialNB(alpha=0.5),
    MultinomialNB(alpha=0, fit_prior=False),
    BernoulliNB(),
    ComplementNB(),
    GaussianNB(),
    GaussianNB(tied=True),
    CategoricalNB(),
    MixedNB(kinds="binned", bins=dict.fromkeys(range(4), (0.5, 2.5))),
]
TUNED = [MultinomialNB(alpha="auto"), CategoricalNB(alpha="auto"), MixedNB()]
few = settings(max_examples=15, deadline=None)
each_fixed = pytest.mark.parametrize("model", FIXED, ids=repr)
each = pytest.mark.parametrize("model", FIXED + TUNED, ids=repr)
pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")


@st.composite
def tasks(draw):
    """Few values, so that ties, constant columns and classes of one row are common."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, n_classes = draw(st.integers(2, 60)), draw(st.sampled_from([2, 3, 9, 70]))
    X = rng.poisson(draw(st.sampled_from([0.2, 2])), (rows + 20, 4)).astype(float)
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0.15]))] = np.nan
    return rng, X[:rows], rng.integers(n_classes, size=rows), X[rows:]


def assert_alike(a, b, queries, other_queries=None):
    other_queries = queries if other_queries is None else other_queries
    shared = np.isin(b.classes_, a.classes_)
    assert_allclose(a.predict_proba(queries), b.predict_proba(other_queries)[:, shared], atol=1e-6)
    assert_array_equal(a.predict(queries), b.predict(other_queries))


@each
@few
@given(tasks())
def test_order_of_rows_and_columns_and_storage(model, task):
    rng, X, y, queries = task
    rows, columns = rng.permutation(len(X)), rng.permutation(4)
    moved = clone(model).fit(csr_array(X[rows][:, columns]), y[rows])
    assert_alike(clone(model).fit(X, y), moved, queries, csr_array(queries[:, columns]))


@each_fixed
@few
@given(tasks())
def test_batches_and_merges(model, task):
    rng, X, y, queries = task
    weights = rng.random(len(X)) + 0.1
    whole, streamed, merged = clone(model).fit(X, y, weights), clone(model), None
    for rows in np.array_split(np.argsort(-y), min(len(X), 4)):  # classes come late, and first
        streamed.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        part = clone(model).fit(X[rows], y[rows], weights[rows])
        merged = part if merged is None else part.merge(merged)
    assert_alike(whole, streamed, queries)
    assert_alike(whole, merged, queries)
    assert_array_equal(whole.predict(queries), [whole.predict(row[None])[0] for row in queries])


@each
@few
@given(tasks())
def test_weights_are_repeats_and_a_weight_of_zero_drops_a_row(model, task):
    rng, X, y, queries = task
    repeats = np.r_[1, rng.integers(3, size=len(X) - 1)]
    repeated = clone(model).fit(X.repeat(repeats, 0), y.repeat(repeats))
    assert_alike(repeated, clone(model).fit(X, y, repeats), queries)


@few
@given(tasks(), st.sampled_from(["gaps", "huge", "strings"]))
def test_category_codes(task, style):
    rng, X, y, queries = task
    codes = rng.permutation(100)
    codes = {"gaps": codes, "huge": codes * 1e9 - 7.5, "strings": codes.astype(str)}[style]

    def recoded(X):
        return np.where(np.isnan(X), None, codes[np.nan_to_num(X).astype(int)])

    streamed = CategoricalNB().fit(recoded(X[:1]), y[:1]).partial_fit(recoded(X[1:]), y[1:])
    assert_alike(CategoricalNB().fit(X, y), streamed, queries, recoded(queries))


@few
@given(tasks(), st.booleans())
def test_units(task, tied):
    rng, X, y, queries = task
    units = 10.0 ** rng.integers(-150, 150, 4)
    scaled = GaussianNB(tied=tied).fit(X * units, y)
    assert_allclose(
        GaussianNB(tied=tied).fit(X, y).predict_proba(queries),
        scaled.predict_proba(queries * units),
        atol=1e-5,
    )


@pytest.mark.parametrize("store", [np.array, csr_array])
@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, GaussianNB, CategoricalNB])
def test_threads(kind, store):
    rng = np.random.default_rng(0)
    X, y = store(rng.poisson(2, (30_000, 20)) * 1.0), rng.integers(3, size=30_000)
    found = []
    for threads in (1, 3):
        with using_threads(threads):
            found.append(kind().fit(X, y).predict_proba(X))
    assert_allclose(*found, rtol=1e-10)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB])
def test_words_that_come_late(kind):
    X, y = np.random.default_rng(0).poisson(1, (20, 6)), np.arange(20) % 3
    X[:10, 4:] = 0
    whole, late = kind().fit(X, y), kind().fit(X[10:], y[10:])
    assert_alike(whole, kind().fit(X[:10, :4], y[:10]).partial_fit(X[10:], y[10:]), X)
    assert_alike(whole, kind().fit(X[:10, :4], y[:10]).merge(late), X)


@each
def test_saving_and_pickling(model, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.choice([0, 1, 3, np.nan], (40, 4)), rng.choice(["a", "b", "c"], 40)
    model = clone(model).fit(X, y)
    model.save(tmp_path / "model.nbm")
    for copied in load(tmp_path / "model.nbm"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copied.predict_proba(X), model.predict_proba(X))
        assert copied.partial_fit(X, y).class_count_.sum() == 80


@each
def test_a_file_whose_parts_do_not_fit_is_refused(model, tmp_path):
    X, y = np.random.default_rng(0).poisson(1, (20, 4)), np.arange(20) % 3
    wider, fewer, odd = (clone(model).fit(X, y) for _ in range(3))
    wider.n_features_in_ = 5
    fewer._posterior = replace(fewer._posterior, prior=np.ones(2))
    odd._posterior = replace(odd._posterior, options={"term_weights": np.ones(1)})
    for damaged in wider, fewer, odd:
        damaged.save(tmp_path / "model.nbm")
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path / "model.nbm")


def test_a_refused_batch_or_merge_changes_nothing():
    model = BernoulliNB(class_prior=[0.3, 0.7]).fit([[1, 0], [0, 1]], ["a", "b"])
    before = model.predict_proba([[1, 0]])
    with pytest.raises(InputError, match="Number of priors"):
        model.partial_fit(np.ones((1, 3)), ["c"])
    for other in BernoulliNB(binarize=2), MultinomialNB():
        with pytest.raises(InputError):
            model.merge(other.fit([[1, 0]], ["a"]))
    assert_array_equal(model.predict_proba([[1, 0]]), before)
