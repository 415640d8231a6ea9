import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier
from nearbayes.auto.metrics.evaluator import wilson_interval


def blobs(rows, seed=0, gap=1.5, columns=4):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    return random.normal(size=(rows, columns)) + gap * y[:, None] * (np.arange(columns) < 2), y


def noted(model, words):
    return any(words in note for note in model.summary_.notes)


def test_the_estimate_holds_on_new_rows():
    model = AutoClassifier().fit(*blobs(1000))
    fresh, summary = model.evaluate(*blobs(8000, seed=1)), model.summary_
    assert summary.interval[0] < fresh.accuracy < summary.interval[1] < summary.interval[0] + 0.06
    assert summary.log_loss == pytest.approx(fresh.log_loss, abs=0.05)
    assert fresh.calibration_error < 0.03
    assert not summary.notes


@pytest.mark.parametrize("times", [2, 10])
def test_repeating_every_row_changes_neither_estimate_nor_predictions(times):
    X, y = blobs(200)
    once = AutoClassifier().fit(X, y)
    repeated = AutoClassifier().fit(np.tile(X, (times, 1)), np.tile(y, times))
    assert repeated.summary_.accuracy == pytest.approx(once.summary_.accuracy)
    assert repeated.summary_.interval == pytest.approx(once.summary_.interval)
    assert repeated.predict_proba(X) == pytest.approx(once.predict_proba(X))
    assert repeated.summary_.copies == 200 * (times - 1)


def test_oversampling_one_class_does_not_flatter_it():
    def estimate(seed):
        X, y = blobs(300, seed, gap=0)
        rows = np.r_[np.flatnonzero(y == 0), np.repeat(np.flatnonzero(y)[:30], 5)]
        return AutoClassifier().fit(X[rows], y[rows]).summary_.accuracy

    assert np.mean([estimate(seed) for seed in range(5)]) < 0.6


def test_few_distinct_rows_are_the_population():
    X = np.random.default_rng(0).integers(2, size=(2000, 2))
    model = AutoClassifier().fit(X, X[:, 0] ^ X[:, 1])
    assert model.summary_.accuracy == 1
    assert model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [0, 1, 1, 0]


def test_true_repeats_are_trusted_without_raising_the_estimate():
    X, y = blobs(300, gap=0)
    model = AutoClassifier().fit(np.r_[X, X[:60]], np.r_[y, y[:60]])
    assert model.summary_.accuracy < 0.6
    assert model.score(X[60:], y[60:]) == 1


def test_shuffled_labels_report_chance():
    summaries = [AutoClassifier().fit(*blobs(150, seed, 0, 12)).summary_ for seed in range(10)]
    assert np.mean([summary.accuracy for summary in summaries]) < 0.55
    assert np.mean([summary.log_loss for summary in summaries]) > 0.685
    assert sum("chance" in " ".join(summary.notes) for summary in summaries) >= 8


def test_groups_are_left_out_whole_and_widen_the_interval():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 8)
    X = random.normal(size=(60, 10))[patients] + random.normal(0, 0.01, (480, 10))
    y = random.integers(2, size=60)[patients]
    naive = AutoClassifier().fit(X, y)
    grouped = AutoClassifier().fit(X, y, groups=[f"p{n}" for n in patients])
    assert naive.summary_.interval[0] < 0.55
    assert noted(naive, "near-copy")
    assert grouped.summary_.interval[0] < 0.55
    assert np.ptp(grouped.summary_.interval) > 0.18
    assert not noted(grouped, "near-copy")


def test_a_row_number_in_a_sorted_file_is_left_out():
    frame = pd.DataFrame({"n": np.arange(200), "noise": blobs(200)[0][:, 3]})
    model = AutoClassifier().fit(frame, np.arange(200) >= 100)
    assert model.summary_.accuracy < 0.62
    assert noted(model, "'n'")


def test_a_column_that_gives_the_label_away_is_named():
    X, y = blobs(300)
    frame = pd.DataFrame({"a": X[:, 0], "refunded": np.array(["no", "yes"])[y]})
    model = AutoClassifier().fit(frame, y)
    assert model.summary_.give_aways == {"refunded": 1}
    assert noted(model, "gives the label away")


def test_a_class_with_one_row_is_predicted_but_not_tuned_on():
    X = np.array([0, 1, 2, 3, 10, 11, 12, 13, 30])[:, None]
    model = AutoClassifier().fit(X, list("aaaabbbbc"))
    assert model.predict([[1], [11], [30]]).tolist() == ["a", "b", "c"]
    assert model.summary_.accuracy == pytest.approx(8 / 9)
    assert noted(model, "only one row: 'c'")


def test_two_rows_give_a_model_and_no_estimate():
    model = AutoClassifier().fit([[0.0], [1.0]], ["a", "b"])
    assert model.predict([[0.1], [0.9]]).tolist() == ["a", "b"]
    assert model.summary_.accuracy is None
    assert noted(model, "Too little is known")


def test_large_data_is_tuned_on_a_sample_that_ignores_row_order(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.validation.task.MAX_VALIDATION_ROWS", 600)
    X, y = blobs(2000)
    forward, backward = AutoClassifier().fit(X, y), AutoClassifier().fit(X[::-1], y[::-1])
    assert forward.summary_.scored_rows == 600
    assert set(forward.left_out_.rows) == set(1999 - backward.left_out_.rows)


def test_the_interval_of_few_rows_is_wider_than_that_of_independent_trials():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    summary = AutoClassifier().fit(random.normal(size=(200, 3)) + y[:, None], y).summary_
    expected = wilson_interval(summary.accuracy, 200 / 1.5)
    assert summary.interval == pytest.approx(expected, abs=0.002)
