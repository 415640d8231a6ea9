import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from nearbayes import InputError
from nearbayes.auto.metrics.evaluator import Evaluator


def test_the_figures_match_scikit_learn(helpdesk, tickets):
    X, y = tickets(500, seed=1)
    scored, predicted = helpdesk.evaluate(X, y), helpdesk.predict(X)
    assert scored.accuracy == metrics.accuracy_score(y, predicted)
    assert scored.log_loss == pytest.approx(metrics.log_loss(y, helpdesk.predict_proba(X)))
    assert scored.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert np.array_equal(scored.confusion, metrics.confusion_matrix(y, predicted))
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, predicted)
    assert [c.precision for c in scored.classes] == pytest.approx(precision)
    assert [c.recall for c in scored.classes] == pytest.approx(recall)
    interval = binomtest(int((y == predicted).sum()), 500).proportion_ci(method="wilson")
    assert scored.interval == pytest.approx(tuple(interval), abs=1e-4)


def test_calibration_error_and_coverage_by_hand():
    first = np.array([0.9, 0.9, 0.9, 0.9, 0.55, 0.45])
    labels = np.array([0, 0, 0, 1, 0, 1])
    scored = Evaluator(["a", "b"]).add(labels, np.c_[first, 1 - first]).evaluation()
    assert scored.calibration_error == pytest.approx(4 / 6 * 0.15 + 2 / 6 * 0.45)
    at = {point.min_confidence: (point.coverage, point.accuracy) for point in scored.coverage}
    assert (at[0.5], at[0.9], at[0.95]) == ((1, 5 / 6), (4 / 6, 3 / 4), (0, None))
    assert [(m.row, m.label, m.prediction) for m in scored.mistakes] == [(3, "b", "a")]


def test_batches_add_up_to_the_whole(helpdesk, tickets):
    X, y = tickets(300, seed=1)
    whole = helpdesk.evaluate(X, y)
    pieces = helpdesk.evaluate_batches((X[i : i + 70], y[i : i + 70]) for i in range(0, 400, 70))
    assert pieces.classes == whole.classes
    assert pieces.log_loss == pytest.approx(whole.log_loss)
    assert [m.row for m in pieces.mistakes] == [m.row for m in whole.mistakes]


def test_an_unseen_label_is_an_error_with_a_note(helpdesk, tickets):
    X, y = tickets(100, seed=1)
    scored = helpdesk.evaluate(X, ["spam"] * 10 + y[10:].tolist())
    assert scored.accuracy == pytest.approx(0.9 * helpdesk.score(X[10:], y[10:]))
    assert scored.unseen_labels == {"spam": 10}
    assert "'spam'" in scored.notes[0]
    assert json.loads(json.dumps(scored.to_dict(), allow_nan=False))["rows"] == 100


def test_scoring_the_training_rows_gets_a_note(helpdesk, tickets):
    assert "100% of these rows" in helpdesk.evaluate(*tickets(600)).notes[0]
    assert "100% of these rows" in helpdesk.alone("bayes").evaluate(*tickets(600)).notes[0]
    assert not helpdesk.evaluate(*tickets(100, seed=1)).notes


def test_no_rows_is_refused(helpdesk):
    with pytest.raises(InputError, match="no labelled rows"):
        helpdesk.evaluate_batches([])
