"""The tagger's solvers, against SciPy's and scikit-learn's."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from nearbayes.tagging.evaluator import TagEvaluator
from nearbayes.tagging.solver import BIAS_FEATURE, fit_block
from nearbayes.tagging.stacking import fit_logistic, tune_thresholds


def test_each_tag_comes_close_to_the_least_squared_hinge_loss():
    random = np.random.default_rng(0)
    X = (random.random((200, 30)) < 0.2).astype(np.float32) / 2
    truth, costs = X[:, :11] > random.random((200, 11)) * 0.6, random.uniform(0.1, 0.4, 200)
    table, biases = fit_block(sparse.csr_array(X), truth.astype(np.int8), costs, np.arange(200))
    for tag in (0, 10):

        def loss(w, signs=2 * truth[:, tag] - 1):
            margins = signs * (X @ w[:-1] + w[-1] * BIAS_FEATURE - 1)
            return w @ w / 2 + costs @ np.maximum(1 - margins, 0) ** 2

        ours = loss(np.append(table[:, tag], (biases[tag] + 1) / BIAS_FEATURE))
        assert ours == pytest.approx(optimize.minimize(loss, np.zeros(31)).fun, rel=0.005)


def test_the_logistic_regression_is_scikit_learns_unless_a_bound_holds():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(300, 2)), random.random(300)
    y = random.logistic(size=300) < X @ [-1, 2]
    peer = LogisticRegression(fit_intercept=False, tol=1e-8).fit(X, y, weights)
    found = fit_logistic(X, y, weights, np.zeros(2), np.ones(2), n_positive=0)
    np.testing.assert_allclose(found, peer.coef_[0], atol=0.02)
    expected = 0, peer.fit(X[:, 1:], y, weights).coef_[0, 0]
    np.testing.assert_allclose(
        fit_logistic(X, y, weights, np.zeros(2), np.ones(2)), expected, atol=0.02
    )


def test_the_thresholds_beat_any_single_one():
    random = np.random.default_rng(0)
    chances = random.beta([2, 0.3, 0.05], [2, 3, 3], (20_000, 3))
    truth = random.random(chances.shape) < chances

    def total(thresholds):
        return sum(f1_score(truth, chances >= thresholds, average=a) for a in ("micro", "macro"))

    tuned = total(tune_thresholds(chances, truth, np.ones(len(truth))))
    assert tuned > max(map(total, (0.1, 0.2, 0.3, 0.4, 0.5)))


def test_the_interval_covers_the_true_f1():
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        evaluator = TagEvaluator(np.full(3, 0.5), np.full(3, 0.5))
        chances = np.where(random.random((100, 3)) < 0.5, 0.8, 0.2)
        evaluator.add(sparse.csr_array(random.random((100, 1)) < chances), chances)
        low, high = evaluator.evaluation(np.arange(3)).interval
        covered += low <= 0.8 <= high
    assert 0.92 < covered / 300 < 0.99
