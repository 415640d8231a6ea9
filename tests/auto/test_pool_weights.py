import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from nearbayes.auto.validation.newton import _non_negative_minimum
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.runtime.threads import using_threads


def noisy_views(rows, classes, strengths, seed=0):
    """Views whose ideal weights are their strengths."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    evidence = random.normal(size=(len(strengths), rows, classes))
    evidence[:, np.arange(rows), labels] += np.array(strengths)[:, None]
    return evidence.astype(np.float32), labels, np.ones(rows), np.full(classes, -np.log(classes))


def reference(evidence, labels, weights, log_prior, default):
    parts, weights = len(evidence), weights * weights.sum() / (weights @ weights)

    def loss(point):
        scores = log_prior + point[parts:] + np.tensordot(point[:parts], evidence, 1)
        fit = -weights @ log_softmax(scores, axis=1)[np.arange(len(labels)), labels]
        return fit + 2 * np.sum((point[:parts] - default) ** 2) + 5 * np.sum(point[parts:] ** 2)

    bounds = [(0, None)] * parts + [(None, None)] * len(log_prior)
    point = minimize(loss, np.zeros(len(bounds)), bounds=bounds, tol=1e-13).x
    return point[:parts], point[parts:]


def log_loss(scores, labels):
    return -log_softmax(scores, axis=1)[np.arange(len(labels)), labels].mean()


@pytest.mark.parametrize(("rows", "classes"), [(30, 2), (400, 5), (2500, 12)])
def test_the_fit_is_the_minimum_that_a_general_optimiser_finds(rows, classes):
    evidence, labels, _, log_prior = noisy_views(rows, classes, [2, 1, -1, 0.3])
    weights = np.random.default_rng(1).uniform(0.5, 2, rows)
    fit = fit_weights(evidence, labels, weights, log_prior, 0.25)
    expected_weights, expected_bias = reference(evidence, labels, weights, log_prior, 0.25)
    assert fit.weights == pytest.approx(expected_weights, abs=3e-3)
    assert fit.bias == pytest.approx(expected_bias, abs=3e-3)
    assert fit.weights[2] == 0


@pytest.mark.parametrize("parts", [1, 2, 7, 70])
def test_pivoting_finds_the_weights_that_scipy_does(parts):
    random = np.random.default_rng(parts)
    for _ in range(30):
        columns = random.normal(size=(parts + 3, parts)) + 3 * random.normal(size=(parts + 3, 1))
        target, allowed = random.normal(size=parts + 3), random.random(parts) < 0.9
        weights = _non_negative_minimum(columns.T @ columns, target @ columns, allowed)
        assert weights == pytest.approx(nnls(columns * allowed, target)[0], abs=1e-7)


def test_wildly_overconfident_evidence_is_scaled_down():
    evidence, *rest = noisy_views(3000, 4, [1.5])
    assert fit_weights(evidence * 1e4, *rest).weights[0] == pytest.approx(1.5e-4, rel=0.1)


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_unit_of_the_row_weights_does_not_matter(unit):
    evidence, labels, weights, log_prior = noisy_views(100, 3, [1, 2])
    expected = fit_weights(evidence, labels, weights, log_prior).weights
    assert np.array_equal(
        fit_weights(evidence, labels, weights * unit, log_prior).weights, expected
    )


def test_with_no_rows_the_weights_are_the_defaults():
    fit = fit_weights(*noisy_views(0, 3, [1, 1]), np.array([0.7, 0.3]))
    assert fit.weights == pytest.approx([0.7, 0.3])
    assert not fit.bias.any()
    assert fit.left_out.shape == (0, 3)


def test_a_view_that_adds_little_is_dropped():
    data = noisy_views(4000, 3, [1.5, 0.07, 1])
    assert fit_weights(*data).weights.all()
    assert (fit_weights(*data, penalties=np.full(3, 0.01)).weights > 0).tolist() == [
        True,
        False,
        True,
    ]


def test_a_view_is_kept_if_a_near_perfect_pool_needs_it_after_all():
    labels = np.arange(400) % 2
    evidence = np.zeros((2, 400, 2), np.float32)
    evidence[0, np.arange(200), labels[:200]] = evidence[1, np.arange(200, 400), labels[200:]] = 80
    fit = fit_weights(
        evidence,
        labels,
        np.ones(400),
        np.log([0.5, 0.5]),
        0.2,
        folds=labels.cumsum() % 8,
        penalties=np.ones(2),
    )
    assert fit.weights.all()
    assert log_loss(fit.left_out, labels) < 1e-3


def test_left_out_scores_match_refitting_without_the_fold():
    evidence, labels, weights, log_prior = noisy_views(800, 3, [1, 0.5, 0])
    rest = np.arange(800) % 8 != 0
    refit = fit_weights(evidence[:, rest], labels[rest], weights[rest], log_prior)
    expected = log_prior + refit.bias + np.tensordot(refit.weights, evidence[:, ~rest], 1)
    scores = fit_weights(evidence, labels, weights, log_prior, folds=np.arange(800) % 8).left_out
    assert scores[~rest] == pytest.approx(expected, abs=0.02)


def test_choosing_among_many_useless_views_does_not_flatter_the_left_out_loss():
    evidence, labels, weights, log_prior = noisy_views(200, 2, [0] * 60)
    fit = fit_weights(evidence, labels, weights, log_prior, 0.0, folds=np.arange(200) % 8)
    assert log_loss(np.tensordot(fit.weights, evidence, 1) + fit.bias, labels) < 0.65
    assert log_loss(fit.left_out, labels) > 0.68


def test_the_thread_count_does_not_change_a_bit():
    data = noisy_views(5000, 20, [2, 1])
    with using_threads(1):
        alone = fit_weights(*data)
    with using_threads(3):
        assert np.array_equal(fit_weights(*data).weights, alone.weights)
