from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_blobs

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.validation import task
from nearbayes.insight import diagnose
from nearbayes.io.labels import Labels
from nearbayes.io.tables import read_table


def changed(y, count):
    random, classes = np.random.default_rng(0), y.max() + 1
    rows, y = random.choice(len(y), count, replace=False), y.copy()
    y[rows] = (y[rows] + random.integers(1, classes, count)) % classes
    return y, set((rows + 1).tolist())


def separate(rows):
    return make_blobs(rows, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


def test_changed_labels_lead_the_suspects():
    X, truth = load_digits(return_X_y=True)
    y, rows = changed(truth, 36)
    diagnosis = diagnose(X, y)
    assert len(rows & set(diagnosis.suspect_rows[:36])) >= 0.8 * 36
    assert (diagnosis.findings[0].kind, diagnosis.findings[0].level) == ("mislabelled", "act")
    first = diagnosis.suspects[0]
    assert (first.label, first.likelier) == (y[first.row - 1], truth[first.row - 1])


def test_rows_beyond_the_left_out_sample_are_checked(monkeypatch):
    monkeypatch.setattr(task, "MAX_VALIDATION_ROWS", 500)
    X, y = separate(1500)
    y, rows = changed(y, 30)
    X = {"east": X[:, 0], "north": X[:, 1]}
    model = AutoClassifier().fit(X, y)
    assert len(model.left_out_.rows) == 500
    assert set(diagnose(X, y, model=model).suspect_rows) == rows


def test_every_copy_of_a_suspect_is_listed():
    X, y = separate(150)
    y[7] = (y[7] + 1) % 3
    assert diagnose(np.vstack([X, X[7]]), np.append(y, y[7])).suspect_rows == [8, 151]


def test_a_class_is_not_suspect_for_being_rare():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    assert len(diagnose(X, np.arange(1000) < 50).suspect_rows) <= 2


def test_rows_keep_their_numbers_in_the_file(tmp_path):
    X, y = separate(120)
    labels = [str(label) for label in y]
    labels[2], labels[99] = "", str((y[99] + 1) % 3)
    lines = [f"{a},{b},{label}" for (a, b), label in zip(X, labels, strict=True)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["a,b,label", *lines]))
    table, y = Labels().split(replace(read_table(str(path)), label="label"))
    assert diagnose(table, y).suspect_rows == [100]


def found_share(diagnosis, rows):
    """Precision and recall."""
    hits = len(rows & set(diagnosis.suspect_rows))
    return hits / len(diagnosis.suspect_rows), hits / len(rows)


def test_wrong_labels_are_found_when_they_are_common():
    X, truth = make_blobs(600, centers=[[0, 0], [9, 0]], random_state=0)
    y, rows = changed(truth, 120)
    assert min(found_share(diagnose(X, y), rows)) > 0.9


def test_labels_that_always_go_to_one_wrong_class_are_found():
    X, truth = make_blobs(1500, centers=[[9 * n, n % 2] for n in range(15)], random_state=0)
    moved = np.arange(1500) % 10 == 0
    diagnosis = diagnose(X, (truth + moved) % 15)
    assert min(found_share(diagnosis, set(np.flatnonzero(moved) + 1))) > 0.9


def test_labels_that_nothing_predicts_are_not_suspect():
    random = np.random.default_rng(0)
    assert not diagnose(random.normal(size=(600, 3)), random.integers(2, size=600)).suspect_rows


def test_a_copy_that_is_outvoted_by_the_others_is_suspect():
    X, y = separate(150)
    X, y = np.vstack([X, [[4.5, -1]] * 20]), np.append(y, [0] * 19 + [1])
    suspects = [
        {row for row in diagnose(X, np.r_[y[:150], labels]).suspect_rows if row > 150}
        for labels in (y[150:], 1 - y[150:])
    ]
    assert suspects == [{170}, {170}]


def test_a_group_does_not_vouch_for_its_own_rows(monkeypatch):
    monkeypatch.setattr(task, "MAX_VALIDATION_ROWS", 500)
    centres, truth = separate(150)
    labels, wrong = changed(truth, 5)
    groups = np.arange(1500) % 150
    X = centres[groups] + np.random.default_rng(0).normal(0, 0.001, (1500, 2))
    diagnosis = diagnose(X, labels[groups], groups=groups)
    assert {(row - 1) % 150 + 1 for row in diagnosis.suspect_rows} == wrong
    assert len(diagnosis.suspect_rows) >= 40  # of 50


def test_each_row_has_a_suggestion_and_a_suspicion(tmp_path):
    X, truth = separate(120)
    y = [*changed(truth, 3)[0].tolist()[:-1], None]
    diagnosis = diagnose(X, y)
    wrong = [row for row in range(119) if y[row] != truth[row]]
    assert diagnosis.suggested_labels.tolist() == [
        truth[row] if row in wrong else None for row in range(120)
    ]
    assert np.flatnonzero(diagnosis.suspicion > 0.5).tolist() == wrong
    assert np.flatnonzero(np.isnan(diagnosis.suspicion)).tolist() == [119]
    assert "suspicion" not in diagnosis.to_dict()

    diagnosis.write_review(tmp_path / "review.csv", X, y)
    review = pd.read_csv(tmp_path / "review.csv")
    assert np.allclose(review[["x0", "x1"]], X, rtol=1e-12)
    assert review.suggested_label.dropna().index.tolist() == wrong
    labels = review.pop("label")
    assert list(AutoClassifier().fit(review, labels).schema_.kinds) == ["x0", "x1"]
    with pytest.raises(InputError, match="X and y that were diagnosed"):
        diagnosis.write_review(tmp_path / "review.csv", X[1:], y[1:])
