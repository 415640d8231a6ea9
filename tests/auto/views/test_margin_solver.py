import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from nearbayes import MultinomialNB
from nearbayes.auto.views.margin.solver import ALPHA, PASSES, fit_margins


def unit_rows(values):
    return sparse.csr_matrix(normalize(values), dtype=np.float32)


def naive_margins(X, labels, classes, weights, rows):
    """Dense counts, true logarithms, and bisection for how far a row raises its own class."""
    against, random = np.zeros((len(X), classes)), np.random.default_rng(0)

    def table():
        own = np.eye(classes)[labels] * against.sum(axis=1, keepdims=True)
        return ALPHA * np.log((ALPHA + X.T @ own) / (ALPHA + X.T @ against))

    for row in np.concatenate([random.permutation(rows) for _ in range(PASSES)]):
        scores = X[row] @ table() + against[row]
        shortfalls = 1 + scores - (scores[labels[row]] - against[row].sum())
        shortfalls[labels[row]] = -np.inf
        shortfalls[shortfalls.argsort(kind="stable")[:-6]] = -np.inf
        low, high = 0.0, 100.0
        for _ in range(50):
            raised = (low + high) / 2
            excess = np.maximum(shortfalls - raised, 0)
            low, high = (raised, high) if excess.sum() > raised else (low, raised)
        against[row] = excess / (1 + 1 / (3 * weights[row]))
    return table()


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_the_weights_are_the_log_ratios_of_the_naive_counts(classes):
    random = np.random.default_rng(classes)
    X = unit_rows(random.poisson(0.4, (60, 40)))
    labels, weights = random.integers(classes, size=60), random.uniform(0.5, 2, 60)
    given = labels, classes, weights, np.arange(5, 60)
    expected = naive_margins(X.toarray(), *given)
    assert np.abs(expected).max() > 0.5
    np.testing.assert_allclose(fit_margins(X, *given), expected, atol=0.03)


def test_more_classes_than_a_register_holds_are_told_apart():
    labels = np.arange(370) % 37
    X = unit_rows(np.eye(37)[labels] + np.random.default_rng(0).poisson(0.02, (370, 37)) / 2)
    table = fit_margins(X, labels, 37, np.ones(370), np.arange(370))
    assert table.argmax(axis=1).tolist() == list(range(37))


def test_terms_that_repeat_one_another_stop_outvoting_a_better_one():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=2000)
    good, poor = (np.eye(2)[labels ^ (random.random(2000) < noise)] for noise in (0.03, 0.3))
    X = unit_rows(np.hstack([good, *[poor] * 10]))
    plain = MultinomialNB().fit(X[:1000], labels[:1000]).score(X[1000:], labels[1000:])
    table = fit_margins(X, labels, 2, np.ones(2000), np.arange(1000))
    assert plain < 0.75
    assert np.mean((X[1000:] @ table).argmax(axis=1) == labels[1000:]) > 0.95
