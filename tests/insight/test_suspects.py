from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits, make_blobs

from nearbayes import AutoClassifier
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
