"""What is learned from the labels never flatters the left-out scores."""

from dataclasses import replace

import numpy as np
import pytest
from auto.tasks import candidates, task_of

from nearbayes import AutoClassifier


def accuracies(task):
    labels = task.labels[task.validation_rows]
    return [np.mean(c.evidence.argmax(axis=1) == labels) for c in candidates(task)]


@pytest.mark.parametrize("kinds", ["number", "vector"])
def test_every_view_is_at_chance_on_wide_noise(kinds):
    tables = np.random.default_rng(0).normal(size=(6, 150, 160))
    found = np.mean([accuracies(task_of(X, np.arange(150) % 2, kinds=kinds)) for X in tables], 0)
    assert len(found) >= 3
    assert found.max() < 0.56


def test_every_view_is_at_chance_when_only_the_group_tells_the_label():
    random, groups = np.random.default_rng(0), np.arange(600) // 4
    tables = random.normal(size=(6, 150, 10))[:, groups] + 0.01 * random.normal(size=(600, 10))
    assert np.mean([accuracies(task_of(X, groups % 2, groups)) for X in tables], 0).max() < 0.56
    assert max(accuracies(task_of(tables[0], groups % 2, np.arange(600)))) > 0.95


def test_near_copies_are_reported_only_where_they_are():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 6)), np.arange(300) % 2
    assert AutoClassifier().fit(X, y).summary_.near_copies < 0.02
    twice = np.vstack([X, X + 1e-3 * random.normal(size=X.shape)])
    assert AutoClassifier().fit(twice, np.r_[y, y]).summary_.near_copies > 0.9


def test_folds_keep_units_whole_and_spread_the_classes():
    groups = np.arange(480) // 2
    task = task_of(np.random.default_rng(0).normal(size=(480, 2)), (groups < 24) * 1, groups)
    folds = replace(task, validation_rows=task.validation_rows[::3]).folds
    assert (folds.of_row[::2] == folds.of_row[1::2]).all()
    assert np.bincount(folds.of_row[task.labels == 1]).tolist() == [4] * 12
    splits = folds.splits()
    assert sorted(np.concatenate([split.positions for split in splits])) == list(range(160))
    for split in splits:
        assert not set(groups[split.training_rows]) & set(
            groups[folds.validation_rows[split.positions]]
        )
