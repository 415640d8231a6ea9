import numpy as np
import pytest
from sklearn import metrics

from nearbayes import AutoClassifier
from nearbayes.auto.metrics.evaluator import Evaluator


def scored_rows(n_classes, rows=600, decimals=1):
    """Labels, probabilities with many ties, and weights."""
    random = np.random.default_rng(n_classes)
    labels = random.choice(n_classes, rows, p=random.dirichlet([3] * n_classes))
    scores = np.exp(
        (random.normal(size=(rows, n_classes)) + np.eye(n_classes)[labels]).round(decimals)
    )
    return labels, scores / scores.sum(axis=1, keepdims=True), random.uniform(0.2, 3, rows)


def figures(scored):
    return scored.roc_auc, scored.average_precision, scored.f1


def reference(labels, probabilities, predictions, positive=None, weights=None):
    classes = range(probabilities.shape[1]) if positive is None else [positive]
    by_class = [
        (
            metrics.roc_auc_score(labels == c, probabilities[:, c], sample_weight=weights),
            metrics.average_precision_score(
                labels == c, probabilities[:, c], sample_weight=weights
            ),
            metrics.f1_score(labels == c, predictions == c, sample_weight=weights),
        )
        for c in classes
    ]
    return pytest.approx(tuple(np.mean(by_class, axis=0)), abs=1e-9)


@pytest.mark.parametrize(("n_classes", "positive"), [(2, 0), (2, 1), (5, None)])
def test_weighted_batches_with_ties_match_scikit_learn(n_classes, positive):
    labels, probabilities, weights = scored_rows(n_classes, decimals=0)
    evaluator = Evaluator(range(n_classes), positive=positive)
    for rows in np.array_split(np.arange(len(labels)), 7):
        evaluator.add(labels[rows], probabilities[rows], weights=weights[rows])
    expected = reference(labels, probabilities, probabilities.argmax(1), positive, weights)
    assert figures(evaluator.evaluation()) == expected


def test_the_curve_lies_on_scikit_learns():
    labels, probabilities, _ = scored_rows(2)
    curve = Evaluator([0, 1], positive=1).add(labels, probabilities).evaluation().curve
    precisions, recalls, _ = metrics.precision_recall_curve(labels, probabilities[:, 1])
    assert curve[-1].recall == 1
    for point in curve:
        assert np.hypot(precisions - point.precision, recalls - point.recall).min() < 1e-12
        assert point.lift == pytest.approx(point.precision / labels.mean())
        assert point.lift == pytest.approx(point.recall / point.flagged)


def test_rows_beyond_the_limit_are_binned_closely_in_any_order(monkeypatch):
    labels, probabilities, _ = scored_rows(4, rows=6000, decimals=9)
    exact = figures(Evaluator(range(4)).add(labels, probabilities).evaluation())
    monkeypatch.setattr("nearbayes.auto.metrics.ranking.MAX_EXACT_SCORES", 5000)
    evaluator = Evaluator(range(4))
    for rows in np.array_split(np.argsort(labels), 20):
        evaluator.add(labels[rows], probabilities[rows])
    assert figures(evaluator.evaluation()) == pytest.approx(exact, abs=1e-4)
    assert figures(evaluator.evaluation()) != exact


def test_absent_and_unseen_classes_count_as_in_scikit_learn(helpdesk, tickets):
    X, y = tickets(200, seed=1)
    y = np.where(y == "login", "spam", y)
    scored = helpdesk.evaluate(X, y)
    assert scored.f1 == pytest.approx(metrics.f1_score(y, helpdesk.predict(X), average="macro"))
    assert [c.roc_auc is None for c in scored.classes] == [False, False, True]
    assert helpdesk.evaluate(X[y == "billing"], y[y == "billing"]).roc_auc is None


@pytest.mark.parametrize(("positive", "index"), [(None, 0), (1, 1), ("1.0", 1)])
def test_left_out_figures_are_for_the_positive_class_or_the_rarer(positive, index, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.validation.task.MAX_VALIDATION_ROWS", 500)
    y = np.where(np.arange(3000) < 100, "0", "1")
    X = np.random.default_rng(0).normal(size=(3000, 2)) + 2 * (y == "0")[:, None]
    model = AutoClassifier(positive=positive).fit(X, y)
    left_out, summary = model.left_out_, model.summary_
    rows = left_out.labels, left_out.probabilities, left_out.probabilities.argmax(1)
    assert np.ptp(left_out.weights) > 0.5
    assert figures(summary) == reference(*rows, index, left_out.weights)
    assert summary.positive == model.evaluate(X, y).positive == str(index)
    assert all(None not in figures(line) for line in summary.comparison)


def test_the_most_confused_pair_is_the_largest_cell_off_the_diagonal(helpdesk, tickets):
    scored = helpdesk.evaluate(*tickets(300, seed=1))
    wrong, labels = scored.confusion * (1 - np.eye(3)), helpdesk.classes_.tolist()
    first = scored.confused[0]
    assert (
        wrong[labels.index(first.label), labels.index(first.prediction)]
        == first.rows
        == wrong.max()
    )
