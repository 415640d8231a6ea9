"""Small inputs with exact answers, most of which other libraries get wrong."""

import numpy as np
import pandas as pd
import pytest
from memory import peak_bytes
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import expit

from nearbayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    InputError,
    MixedNB,
    MultinomialNB,
)

nan = np.nan
SPAM = [[2, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 1]], "ssHH"
FAR_APART = np.array([[-1, -1e7], [1, 1e7], [1, -1e7], [3, 1e7]])
TWO = [expit(2), expit(-2)]
CASES = {
    "spam": (MultinomialNB(), *SPAM, [1, 1, 0], [8 / 35, 27 / 35]),
    "zero variance": (GaussianNB(), [[7]] * 4, "abbb", [7], [1 / 4, 3 / 4]),
    "zero variance, inexact": (GaussianNB(), [[0.1]] * 4, "abbb", [5], [1 / 4, 3 / 4]),
    "no smoothing": (GaussianNB(var_smoothing=0), [[0], [2]], "ab", [1], [1 / 2, 1 / 2]),
    "units": (GaussianNB(), FAR_APART, "aabb", [0, 0], TWO),
    "huge units": (GaussianNB(), FAR_APART * 1e200, "aabb", [0, 0], TWO),
    "tiny units": (GaussianNB(), FAR_APART * 1e-200, "aabb", [0, 0], TWO),
    "far origin": (GaussianNB(), FAR_APART + 1.7e9, "aabb", [1.7e9, 1.7e9], TWO),
    "far query": (GaussianNB(), [[-1], [1], [-2], [2]], "aabb", [1e300], [0, 1]),
    "missing": (GaussianNB(), [[-1, 5], [1, 7], [1, 0], [3, 2]], "aabb", [0, nan], TWO),
    "missing count": (MultinomialNB(), *SPAM, [1, 1, nan], [8 / 35, 27 / 35]),
    "missing flag": (BernoulliNB(), [[1, 1], [0, 0], [0, 0]], "abb", [nan, 1], [4 / 7, 3 / 7]),
    "missing in fit": (BernoulliNB(), [[1], [nan], [0], [0]], "aabb", [1], [8 / 11, 3 / 11]),
    "unseen": (CategoricalNB(), [[0, 0], [1, 1], [1, 1]], "abb", [2, 0], [4 / 7, 3 / 7]),
    "unseen gap": (CategoricalNB(), [[0, 0], [9, 1], [9, 1]], "abb", [2, 0], [4 / 7, 3 / 7]),
    "unseen half": (CategoricalNB(), [[0, 0], [1, 1], [1, 1]], "abb", [0.5, 0], [4 / 7, 3 / 7]),
    "all classes have a zero count": (
        MultinomialNB(alpha=0),
        [[2, 0], [0, 1]],
        "ab",
        [1, 1],
        [1 / 3, 2 / 3],
    ),
    "ignored prior": (
        ComplementNB(class_prior=[0.1, 0.9]),
        [[1, 1]] * 4,
        "abbb",
        [1, 1],
        [0.1, 0.9],
    ),
    "no prior": (ComplementNB(), [[1, 1]] * 4, "abbb", [1, 1], [0.5, 0.5]),
    "one term": (ComplementNB(norm=True), [[1], [2]], "ab", [1], [0.5, 0.5]),
    "underflow": (MultinomialNB(), [[2, 1], [1, 2]], "ab", [5001, 5000], [3 / 5, 2 / 5]),
    "ruled out": (
        MultinomialNB(alpha=0, class_prior=[0, 1]),
        [[2, 0], [0, 1]],
        "ab",
        [1, 0],
        [0, 1],
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("store", [np.array, csr_array])
@pytest.mark.parametrize("case", CASES)
def test_exact_answers(case, store):
    model, X, y, query, expected = CASES[case]
    model.fit(store(np.array(X, float)), list(y))
    query = store(np.array([query], float))
    assert_allclose(model.predict_proba(query), [expected], atol=1e-8)
    assert model.predict(query) == model.classes_[np.argmax(expected)]


def test_the_spam_example_in_log_odds_and_with_no_smoothing():
    model = MultinomialNB().fit(SPAM[0], list(SPAM[1]))
    assert_allclose(model.coef_ @ [1, 1, 0] + model.intercept_, np.log(27 / 8))
    model.set_params(alpha=0).fit(SPAM[0], list(SPAM[1]))
    assert model.predict_proba([[1, 1, 0]]).tolist() == [[0, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB, CategoricalNB, MixedNB])
def test_no_smoothing_is_the_limit_of_little(kind):
    rng = np.random.default_rng(0)
    X, queries = rng.poisson(0.3, (9, 8)), rng.poisson(0.6, (50, 8))
    options = {"kinds": ["categorical", "bernoulli", "multinomial", "binned"] * 2}
    exact, near = (
        kind(alpha=alpha, **options if kind is MixedNB else {}).fit(X, np.arange(9) % 3)
        for alpha in (0, 1e-12)
    )
    assert_allclose(exact.predict_proba(queries), near.predict_proba(queries), atol=1e-6)


def test_a_batch_of_no_variance():
    model = GaussianNB().partial_fit([[0], [0]], ["a", "a"]).partial_fit([[1], [3]], ["b", "b"])
    assert model.predict_proba([[2]]).tolist() == [[0, 1]]


def test_a_late_class():
    model = MultinomialNB().partial_fit([[2, 0], [0, 2]], ["a", "b"], classes=["a", "b"])
    model.partial_fit([[1, 1]], ["c"])
    assert_allclose(model.predict_proba([[1, 1]]), [[3 / 10, 3 / 10, 2 / 5]])


@pytest.mark.parametrize("missing", [None, nan, pd.NA, "new"])
def test_every_spelling_of_missing_gives_no_evidence(missing):
    model = CategoricalNB().fit([["x", -5], ["y", 1e12], ["y", 1e12]], list("abb"))
    assert_allclose(model.predict_proba(np.array([[missing, -5]], object)), [[4 / 7, 3 / 7]])


@pytest.mark.parametrize("blank", ["", " ", None, nan])
@pytest.mark.parametrize("values", [["x", "x"], ["x", "y"]])
@pytest.mark.parametrize("kind", [CategoricalNB, MixedNB])
def test_a_blank_gives_no_evidence_even_if_one_class_was_always_blank(kind, values, blank):
    rows = np.array([*values, *[blank] * 4], object)[:, None].repeat(2, axis=1)
    model = kind().fit(rows, list("aabbbb"))
    queries = np.array([[blank, blank], ["", None], ["unseen", " "]], object)
    assert_allclose(model.predict_proba(queries), [[1 / 3, 2 / 3]] * 3)


def test_a_cell_stored_twice_is_present_once():
    twice = csr_array(([1, 1, 1], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    assert BernoulliNB().fit(twice, [0, 1]).feature_count_.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "kind", [MultinomialNB, BernoulliNB, ComplementNB, GaussianNB, CategoricalNB]
)
def test_memory_does_not_grow_as_rows_times_classes(kind, monkeypatch):
    monkeypatch.setattr("nearbayes.runtime.threads._cores", lambda: 2)
    X, y = np.random.default_rng(0).integers(3, size=(4000, 2)), np.arange(4000) % 2000
    assert peak_bytes(lambda: kind().fit(X, y).predict(X)) < 1.5e6


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB])
def test_a_large_vocabulary_with_thousands_of_classes_stays_sparse(kind):
    y = np.arange(10_000) % 5000
    terms = 20 * y[:, None] + np.random.default_rng(0).integers(20, size=(10_000, 8))
    X = csr_array((np.ones(terms.size), terms.ravel(), np.arange(0, 80_001, 8)), (10_000, 100_000))
    model = kind(alpha=0.01)
    assert peak_bytes(lambda: model.fit(X, y).predict(X[:500])) < 20e6  # a dense table is 4 GB
    assert (model.predict(X[:500]) == y[:500]).all()
    assert (model.predict(X[:3].toarray()) == y[:3]).all()


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (MultinomialNB(), [[1, 0], [nan, -2]], "Negative values .* row 1, column 1"),
        (BernoulliNB(), [[1, -1], [np.inf, 0]], "infinity at row 1, column 0"),
        (BernoulliNB(binarize=None), [[1, 0], [0, 2]], "row 1, column 1"),
        (GaussianNB(), [[1, 0], [0, -np.inf]], "infinity at row 1, column 1"),
        (MixedNB(), [["a", 0], ["b", np.inf]], r"X\[1\], column 'x1'.* infinity"),
        (MixedNB(kinds="gaussian"), [[1, 0], ["b", 2]], r"X\[1\], column 'x0': 'b'"),
        (MixedNB(kinds={"age": "binned"}), [[1], [2]], "names 'age'"),
        (MixedNB(kinds="poisson"), [[1], [2]], "Choose from"),
        (MixedNB(bins={0: [2, 1]}), [[1], [2]], "rising"),
        (MultinomialNB(alpha="best"), [[1], [2]], "alpha"),
        (MultinomialNB(alpha=-1), [[1], [2]], "alpha"),
        (BernoulliNB(alpha=[1.0]), [[1], [2]], "single number"),
        (GaussianNB(tied="yes"), [[1], [2]], "tied"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, [0, 1])


@pytest.mark.parametrize("store", [np.array, csr_array])
@pytest.mark.parametrize("n_classes", [2, 10, 40])
@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, GaussianNB])
def test_an_infinite_query_is_refused_on_every_path(kind, n_classes, store):
    X = np.random.default_rng(0).random((80, 3))
    model = kind().fit(X, np.arange(80) % n_classes)
    X[70, 2] = np.inf
    with pytest.raises(InputError, match="infinity at row 70, column 2"):
        model.predict(store(X))
