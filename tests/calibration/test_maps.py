"""Calibration maps against known truths, and against scikit-learn's solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from nearbayes import InputError, load
from nearbayes.calibration import fit_calibration
from nearbayes.calibration.scores import log_odds

METHODS = ["temperature", "platt", "isotonic", "auto"]


def draw(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(rows, classes)) * 1.5
    return truth, (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)


def two_columns(odds):
    return np.column_stack([np.zeros(len(odds)), odds])


@pytest.mark.parametrize("method", METHODS)
def test_saturated_scores_keep_their_order(method):
    odds = np.array([-400.0, -200, 200, 400])
    labels = (np.arange(15) < np.array([3, 5, 10, 12])[:, None]).ravel().astype(int)
    fitted = fit_calibration(method, two_columns(odds.repeat(15)), labels)
    found = fitted.probabilities(two_columns(odds))[:, 1]
    assert_allclose(found, [1 / 5, 1 / 3, 2 / 3, 4 / 5], atol=0.02)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("method", METHODS)
def test_overconfident_scores_come_back_to_the_truth(method, classes, tmp_path):
    truth, labels = draw(5000, classes)
    fitted = fit_calibration(method, 40 * truth - 1e4, labels)
    found = fitted.probabilities(40 * truth)
    assert np.abs(found - softmax(truth, axis=1)).mean() < 0.025
    assert_allclose(found.sum(axis=1), 1)
    fitted.save(tmp_path / "map.nbm")
    assert_array_equal(load(tmp_path / "map.nbm").probabilities(40 * truth), found)


def test_platt_is_logistic_regression_on_smoothed_targets():
    truth, labels = draw(200, 2)
    odds, hits = 9 * (truth[:, 1] - truth[:, 0]) + 4, labels.sum()
    targets = np.where(labels, (hits + 1) / (hits + 2), 1 / (200 - hits + 2))
    peer = LogisticRegression(C=np.inf, tol=1e-12)
    peer.fit(np.tile(odds, 2)[:, None], np.repeat([1, 0], 200), np.r_[targets, 1 - targets])
    found = fit_calibration("platt", two_columns(odds), labels).probabilities(two_columns(odds))
    assert_allclose(found, peer.predict_proba(odds[:, None]), atol=1e-5)


def test_auto_takes_the_simplest_map_that_fits():
    truth, labels = draw(6000, 2)
    odds = truth[:, 1] - truth[:, 0]
    bent = {"temperature": 5 * odds, "platt": 5 * odds + 8, "isotonic": np.exp(odds)}
    for method, scores in bent.items():
        assert fit_calibration("auto", two_columns(scores), labels).method == method


@pytest.mark.parametrize("method", METHODS)
def test_a_few_wild_scores_do_not_flatten_the_rest(method):
    truth, labels = draw(5000, 3)
    scores = 10 * truth
    scores[[0, 1], labels[:2]] = -np.inf, -1e12
    found = fit_calibration(method, scores, labels).probabilities(scores)
    assert np.isfinite(found).all()
    assert np.abs(found - softmax(truth, axis=1)).mean() < 0.07


@pytest.mark.parametrize("method", METHODS[:3])
def test_weights_are_repeats(method):
    truth, labels = draw(300, 3)
    repeats = np.arange(300) % 4
    weighted = fit_calibration(method, 9 * truth, labels, repeats)
    repeated = fit_calibration(method, 9 * truth.repeat(repeats, 0), labels.repeat(repeats))
    assert_allclose(weighted.probabilities(truth), repeated.probabilities(truth), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_scores_that_lean_against_their_labels_are_not_turned_over(method):
    labels = np.arange(200) % 2
    scores = two_columns(0.01 - 0.02 * labels)
    assert_allclose(fit_calibration(method, scores, labels).probabilities(scores), 0.5, atol=0.01)


def test_log_odds_are_exact_where_probabilities_round_to_one():
    scores = np.array([[0, -900.0, -901, -5], [3, 3, 1, 0], [0, -2000, -2001, -3000]])
    others = [logsumexp(np.delete(scores, c, axis=1), axis=1) for c in range(4)]
    assert_allclose(log_odds(scores), scores - np.transpose(others))
    assert_allclose(expit(log_odds(scores)), softmax(scores, axis=1))


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="temperature, platt or isotonic"):
        fit_calibration("beta", *draw(10, 2))
