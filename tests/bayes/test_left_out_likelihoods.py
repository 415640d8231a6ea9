"""Leaving a group out by subtraction equals counting again without it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csc_array, csr_array

from nearbayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MixedNB, MultinomialNB
from nearbayes.bayes import (
    Bernoulli,
    Categorical,
    Complement,
    Gaussian,
    LeaveOutPlan,
    Multinomial,
    bin_codes,
    bin_edges,
    choose_bins,
)

ROWS = 60


@pytest.fixture(params=[(3, False), (3, True), (12, False), (12, True)], ids=str)
def task(request):
    n_classes, grouped = request.param
    rng = np.random.default_rng(n_classes)
    labels = rng.integers(n_classes, size=ROWS)
    weights = rng.choice([0, 0.3, 1, 2.5], ROWS)
    groups = rng.integers(15, size=ROWS) * 7 if grouped else np.arange(ROWS)
    rows = rng.choice(ROWS, 25)
    plan = LeaveOutPlan.of(labels, weights, groups if grouped else None, rows)
    others = [weights * (groups != groups[row]) for row in rows]
    return rng, labels, n_classes, weights, plan, others


@pytest.mark.parametrize("alpha", [0.0, 0.01, 2.0])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(Multinomial, {}), (Bernoulli, {}), (Complement, {}), (Complement, {"norm": True})],
)
def test_terms_that_only_the_group_has_leave_the_vocabulary(task, kind, options, alpha):
    rng, labels, n_classes, weights, plan, others = task
    X = csr_array(rng.poisson(2 / np.arange(1, 81), (ROWS, 80)) * 0.7)
    gains = rng.random(80)
    model = kind.count(X, labels, n_classes, weights)
    found = model.left_out(X, plan, [1.0, alpha], gains, **options)[1]
    for scores, row, rest in zip(found, plan.rows, others, strict=True):
        kept = np.flatnonzero((rest @ X > 0) | (weights @ X == 0))
        refit = kind.count(X[:, kept], labels, n_classes, rest)
        scorer, values = refit.scorer(alpha, **options), X[[row]][:, kept].toarray()[0]
        values = values > 0 if kind is Bernoulli else values
        expected = (gains[kept] * values) @ scorer.weights() + scorer.bias
        assert_allclose(scores, expected, rtol=1e-9, atol=1e-8)


def test_bernoulli_with_missing_values(task):
    rng, labels, n_classes, weights, plan, others = task
    X = rng.integers(2, size=(ROWS, 6)).astype(float)
    X[:, :3][rng.random((ROWS, 3)) < 0.2] = np.nan
    found = Bernoulli.count(X, labels, n_classes, weights).left_out(X, plan, [0.5])[0]
    for scores, row, rest in zip(found, plan.rows, others, strict=True):
        assert_allclose(scores, Bernoulli.count(X, labels, n_classes, rest).scorer(0.5)(X)[row])


@pytest.mark.parametrize("declared", [0, [2, 0, 9]])
def test_categorical_columns(task, declared):
    rng, labels, n_classes, weights, plan, others = task
    X = rng.integers(-1, [2, 5, 40], size=(ROWS, 3))
    alpha = np.array([1.0, 0.1, 0.5])
    model = Categorical.count(X, labels, n_classes, weights)
    found = model.left_out_by_column(X, plan, alpha, declared)
    assert_allclose(model.left_out(X, plan, [alpha], declared)[0], found.sum(axis=1))
    for scores, row, rest in zip(found, plan.rows, others, strict=True):
        refit = Categorical.count(X, labels, n_classes, rest).scorer(alpha, declared)
        assert_allclose(
            scores, refit.by_column(X[[row] * n_classes], np.arange(n_classes)).T, atol=1e-12
        )
        assert_allclose(scores.sum(axis=0), refit(X)[row])


@pytest.mark.parametrize("tied", [False, True])
def test_gaussian_columns(task, tied):
    rng, labels, n_classes, weights, plan, others = task
    X = rng.normal(size=(ROWS, 5)) * [1, 1e180, 1e-180, 0, 0] + [1e3, 0, 0, 0.1, 0]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[plan.rows[0], 4] = 3  # constant once this row has left
    model = Gaussian.count(X, labels, n_classes, weights)
    (found,) = model.left_out(X, plan, [1e-3], tied=tied)
    for scores, row, rest in zip(found, plan.rows, others, strict=True):
        refit = Gaussian.count(X, labels, n_classes, rest).scorer(1e-3, tied=tied)
        by_column = refit.by_column(X[[row] * n_classes], np.arange(n_classes))
        assert_allclose(scores, by_column.sum(axis=1), rtol=1e-7)
        assert_allclose(scores, refit(X)[row], rtol=1e-7)


def with_texts(X):
    texts = [" ".join(f"word{j}" for j in np.flatnonzero(row)) for row in X]
    return pd.DataFrame(X[:, :4], columns=list("abcd")).assign(e=texts)


KINDS = {"a": "gaussian", "b": "binned", "c": "categorical", "d": "multinomial", "e": "text"}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("picked", [False, True])
@pytest.mark.parametrize(
    ("model", "form"),
    [
        (MultinomialNB(), csr_array),
        (MultinomialNB(), csc_array),
        (ComplementNB(norm=True), np.array),
        (BernoulliNB(), csr_array),
        (BernoulliNB(), lambda X: np.where(X == 3, np.nan, X)),
        (GaussianNB(), csr_array),
        (GaussianNB(tied=True), np.array),
        (CategoricalNB(), np.array),
        (MixedNB(kinds=KINDS), with_texts),
    ],
)
def test_blocks_equal_one_pass(model, form, picked, grouped, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = form(rng.poisson(2 / np.arange(1, 41), (ROWS, 40))), rng.integers(4, size=ROWS)
    weights = rng.choice([0, 0.3, 1, 2.5], ROWS)
    groups = rng.integers(20, size=ROWS) if grouped else None
    rows = rng.choice(ROWS, 45) if picked else None
    whole = model.fit(X, y, weights).left_out_log_scores(X, y, weights, groups=groups, rows=rows)
    monkeypatch.setattr("nearbayes.bayes.posterior.MIN_BLOCK_GROUPS", 7)
    assert_allclose(model.left_out_log_scores(X, y, weights, groups=groups, rows=rows), whole)


def test_a_normal_column_stays_whole_and_a_striped_one_is_cut():
    rng = np.random.default_rng(0)
    striped = rng.random(600)
    labels = (striped * 8).astype(int) % 2
    X = np.column_stack([rng.normal(2 * labels), striped])
    normal, edges = choose_bins(X, labels, 2)
    assert normal is None
    assert len(edges) >= 15


def test_a_column_of_mostly_zeros_keeps_bins_for_the_rest():
    column = np.r_[np.zeros(950), np.arange(1.0, 51), np.nan]
    codes = bin_codes(column[:, None], bin_edges(column, [8]))[:, 0]
    assert codes[-1] == -1
    assert set(codes[:950]) == {0}
    assert len(set(codes[950:-1])) >= 6


@pytest.mark.parametrize("count", [0, 1, 2, 5, 16, 37])
def test_bin_codes_equal_a_sorted_search(count):
    random = np.random.default_rng(count)
    edges, values = np.arange(count, dtype=float), random.integers(-2, 2 * count + 2, 200) / 2
    codes = bin_codes(np.append(values, np.nan)[:, None], [edges])[:, 0]
    assert codes.tolist() == [*edges.searchsorted(values), -1]


def test_bin_codes_of_signed_zeros_and_extreme_values():
    edges = np.array([-1.7e308, -0.0, 5e-324, 1.7e308, np.inf])
    values = np.array([-1.79e308, -1.7e308, -5e-324, -0.0, 0.0, 5e-324, 1e-323, 1.79e308])
    assert bin_codes(values[:, None], [edges])[:, 0].tolist() == edges.searchsorted(values).tolist()
