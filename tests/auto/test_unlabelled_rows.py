"""Learning from rows that have no label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from auto.tasks import task_of

from nearbayes import AutoClassifier, load
from nearbayes.auto.rows.examples import UnlabelledRows
from nearbayes.auto.unlabelled.candidates import self_trained_candidates
from nearbayes.auto.unlabelled.self_training import SelfTraining, _surest

random = np.random.default_rng(0)
Y = np.arange(1200) % 4
VECTORS = random.normal(size=(1200, 100)) + 0.3 * random.normal(size=(4, 100))[Y]
DATA = {
    "texts": np.array([" ".join(f"w{n}" for n in random.permutation(320)[:2]) for _ in Y], object)
    + [" ".join(["", *(f"w{4 * n + c}" for n in random.integers(0, 80, 6))]) for c in Y],
    "vectors": VECTORS,
    "table": pd.DataFrame(VECTORS[:, :40] + np.eye(4, 40)[Y] * 2).add_prefix("x"),
}
FEW = [*Y[:24].tolist(), *[None] * 776]
each_kind = pytest.mark.parametrize("kind", DATA)


def fitted(kind, X, y):
    return AutoClassifier(kinds="vector" if kind == "vectors" else None).fit(X, y)


@each_kind
def test_unlabelled_rows_help_and_are_not_passed_off_as_labelled(kind, tmp_path):
    X = DATA[kind]
    model, alone = fitted(kind, X[:800], FEW), fitted(kind, X[:24], Y[:24])
    assert model.score(X[800:], Y[800:]) > alone.score(X[800:], Y[800:]) + 0.03
    assert (model.summary_.rows, model.summary_.scored_rows) == (24, 24)
    assert "Learned from 776" in model.summary_.notes[-1]
    assert not any("Skipped" in note for note in model.summary_.notes)
    (why,) = model.explain(X[100:101])
    assert why.neighbours and max(one.row for one in why.neighbours) <= 24
    assert sum(part.log_odds for part in why.parts) == pytest.approx(why.log_odds)

    model.save(tmp_path / "model.nbm")
    loaded = load(tmp_path / "model.nbm")
    np.testing.assert_array_equal(loaded.predict_proba(X[800:]), model.predict_proba(X[800:]))
    loaded.update(X[24:28], Y[24:28])
    assert loaded.summary_.rows == 28
    assert "772 distinct rows" in loaded.summary_.notes[-1]


@each_kind
def test_a_held_out_label_does_not_reach_its_own_evidence(kind):
    X = DATA[kind]
    task = task_of(X[:24], Y[:24], kinds="vector" if kind == "vectors" else None)
    unlabelled = UnlabelledRows(task.schema.read(X[24:300]), None)
    held = task.folds.refit_splits()[0].positions
    labels = task.labels.copy()
    labels[held] = (labels[held] + 1) % 4
    changed = replace(task, labels=labels)
    vars(changed)["folds"] = task.folds
    (before,), (after,) = (self_trained_candidates(one, unlabelled) for one in (task, changed))
    first, second = (
        one.evidence[held] / np.abs(one.evidence[held]).max() for one in (before, after)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert not np.allclose(before.evidence, after.evidence)


def test_unlabelled_rows_leave_with_their_group():
    task = task_of(VECTORS[:24], Y[:24], np.arange(24, dtype=np.uint64), kinds="vector")
    rows = UnlabelledRows(task.schema.read(VECTORS[24:72]), np.arange(48, dtype=np.uint64))
    split, seen = task.folds.refit_splits()[0], set()
    SelfTraining.of(task, rows, VECTORS[:72], "cosine").run(
        split, lambda _, __, rows: seen.update(rows.tolist()), lambda _: VECTORS[:72, :4]
    )
    assert set(range(72)) - seen == {*split.positions, *(split.positions + 24)}


def test_the_order_of_the_rows_does_not_matter():
    X, order = DATA["texts"], np.random.default_rng(1).permutation(800)
    first = AutoClassifier().fit(X[:800], FEW)
    second = AutoClassifier().fit(X[order], [FEW[row] for row in order])
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-3)


def test_random_labels_give_the_model_of_the_labels_alone():
    X, labels = DATA["texts"], np.random.default_rng(0).permutation(Y[:120]).tolist()
    model = AutoClassifier().fit(X[:500], labels + [None] * 380)
    assert "no gain" in model.summary_.notes[-1]
    expected = AutoClassifier().fit(X[:120], labels).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_plentiful_labels_and_rows_of_no_weight_are_not_tried():
    X = DATA["texts"]
    plenty = AutoClassifier().fit(X, [*Y[:600], *[None] * 600])
    weightless = AutoClassifier().fit(X[:800], FEW, sample_weight=np.arange(800) < 24)
    for model in plenty, weightless:
        assert [note[:7] for note in model.summary_.notes if "no label" in note] == ["Skipped"]


def test_blank_repeated_and_unseen_cells_survive_saving_and_updating(tmp_path):
    X = DATA["table"].assign(text=DATA["texts"], town=[f"t{n % 3 + n // 400}" for n in range(1200)])
    X.loc[30:200, ["text", "x0"]] = ["", np.nan]
    X.loc[300:400] = X.loc[[299] * 101].to_numpy()
    AutoClassifier().fit(X[:800], FEW).save(tmp_path / "model.nbm")
    model = load(tmp_path / "model.nbm")
    model.update(X[800:808].assign(town="a new town"), [*Y[800:806], 7, 7])
    assert "Learned from" in model.summary_.notes[-1]
    assert model.classes_.tolist() == [0, 1, 2, 3, 7]


def test_the_surest_share_is_taken_of_each_class():
    labels, confidence = np.array([0, 1, 0, 0, 1, 0]), np.array([0.9, 0.2, 0.5, 0.8, 0.3, 0.7])
    assert _surest(labels, confidence, 0.5).tolist() == [0, 3, 4]
