"""Very many columns or classes: the work is bounded, and the estimate stays honest."""

import json

import numpy as np
import pandas as pd
import pytest
from auto.tasks import candidates, task_of
from memory import peak_bytes
from scipy.special import logsumexp

from nearbayes import AutoClassifier, load
from nearbayes.auto.metrics.evaluator import Evaluator
from nearbayes.auto.pooling.estimates import is_at_chance
from nearbayes.auto.rows.sampling import affordable_rows
from nearbayes.auto.views.binned import tuning as binned
from nearbayes.auto.views.feature_selection import telling_columns, telling_features
from nearbayes.auto.views.protocol import against_rest
from nearbayes.auto.views.recipes import tables
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.bayes.bins import bin_edges
from nearbayes.features.projection import principal_axes
from nearbayes.runtime.blas import one_blas_thread

WORDS = np.array([a + b + c for a in "bdfgklmnpr" for b in "aeiou" for c in "bdgkmpt"])


@pytest.fixture(autouse=True)
def as_in_a_fit():
    with one_blas_thread():
        yield


def wide(rows, columns, shift, seed=0):
    random = np.random.default_rng(seed)
    X, labels = random.normal(size=(rows, columns)), np.arange(rows) % 2
    X[:, -6:] += shift * labels[:, None]
    return X, labels


def frame(X):
    return pd.DataFrame(X).add_prefix("c")


def text_columns(rows, columns, telling):
    random, labels = np.random.default_rng(0), np.arange(rows) % 2
    words = random.integers(2, 100, size=(columns, rows, 5))
    words[:telling, :, 0] = np.where(random.random((telling, rows)) < 0.7, labels, 2)
    return frame(np.array([list(map(" ".join, WORDS[one])) for one in words]).T), labels


def test_columns_are_chosen_by_trend_shape_blanks_or_category():
    X, labels = wide(400, 300, 0)
    X[:, 0] += 0.6 * labels
    X[:, 150] *= 1 + 2 * labels
    X[(labels == 1) & (np.arange(400) < 150), 299] = np.nan
    table = frame(X).assign(a=WORDS[np.arange(400) % 7], b=WORDS[np.arange(400) % 6])
    task = task_of(table, labels)
    levels = Levels.fit(task)
    found = telling_columns(task, levels, levels.transform(task.features), task.folds.shuffled, 4)
    assert [levels.names[at] for at in found] == ["c0", "c150", "c299", "b"]
    assert telling_features(X[:, :299], labels, np.ones(400), 2).tolist() == [0, 150]


@pytest.mark.parametrize("container", [frame, np.asarray])
def test_a_few_telling_columns_are_found_among_many(container):
    (X, labels), (new, truth) = wide(200, 1200, 1.2), wide(300, 1200, 1.2, seed=1)
    assert AutoClassifier().fit(container(X), labels).score(container(new), truth) > 0.84


@pytest.mark.parametrize("container", [frame, np.asarray])
def test_choosing_among_columns_of_noise_flatters_no_view(container):
    X, labels = wide(240, 1200, 0)
    for one in candidates(task_of(container(X), labels)):
        assert np.mean(one.evidence.argmax(axis=1) == labels) < 0.6, one.name


def test_the_smoothing_is_tuned_on_a_bounded_number_of_columns(monkeypatch):
    calls, tune = [], binned._FoldCounts.best_smoothing
    monkeypatch.setattr(
        binned._FoldCounts, "best_smoothing", lambda *job: calls.append(job) or tune(*job)
    )
    X, labels = wide(60, 700, 1)
    candidates(task_of(frame(X), labels, model="bayes"))
    assert len(calls) == 3 * 128


@pytest.mark.parametrize("weighted", [False, True])
def test_columns_are_binned_together_as_they_are_alone(weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 6))
    X[:, 1], X[:400, 2], X[::3, 3], X[:, 4] = X[:, 1].round(1), 0, np.nan, X[:, 4].round(2)
    task = task_of(frame(X), np.arange(500) % 2)
    task.weights[:] = random.integers(1, 4, 500) if weighted else 1
    levels = Levels.fit(task)
    for values, edges, ranks in zip(X.T, levels.edges, levels.ranks, strict=True):
        known = ~np.isnan(values)
        count = 128 if len(np.unique(values[known])) <= 128 else 64
        (expected,) = bin_edges(values, [count], task.weights)
        masses = np.bincount(expected.searchsorted(values[known]), task.weights[known])
        assert np.array_equal(edges[np.isfinite(edges)], expected)
        assert ranks[1 : len(masses) + 1] == pytest.approx(
            (masses.cumsum() - masses / 2) / masses.sum()
        )


def test_the_axes_of_few_wide_rows_are_the_singular_vectors():
    X, _ = wide(20, 90, 3)
    axes, expected = principal_axes(X, 50), np.linalg.svd(X - X.mean(axis=0))[2][:19]
    assert np.abs(expected @ axes) == pytest.approx(np.eye(19), abs=1e-9)


def test_text_columns_of_noise_add_no_views():
    few, many = (candidates(task_of(*text_columns(300, n, 2), kinds="text")) for n in (10, 30))
    assert [one.name for one in few] == [one.name for one in many]
    assert "margin-trained on the best texts" in [one.name for one in many]


def test_text_columns_of_noise_leave_the_estimate_at_chance():
    model = AutoClassifier(kinds="text").fit(*text_columns(300, 30, 0))
    assert model.summary_.accuracy < 0.57


@pytest.mark.parametrize("model", ["bayes", "knn"])
def test_text_columns_of_noise_give_one_family_no_views_to_choose_among(model):
    summary = AutoClassifier(model, kinds="text").fit(*text_columns(300, 40, 0)).summary_
    assert summary.accuracy < 0.57
    assert all("all texts" in view.name for view in summary.views)


def test_text_columns_that_only_together_tell_the_label_keep_their_views():
    random, labels = np.random.default_rng(0), np.arange(300) % 2
    meanings = np.arange(30) % 2  # the words mean the opposite in every other column
    said = labels[:, None] ^ meanings ^ (random.random((300, 30)) < 0.42)
    summary = AutoClassifier("bayes", kinds="text").fit(frame(WORDS[said]), labels).summary_
    assert summary.accuracy > 0.7


def test_a_pool_of_more_views_must_gain_more_to_beat_chance():
    targets = task_of(*text_columns(300, 1, 0), kinds="text").targets(np.arange(300))
    scores = np.tile(targets.log_prior + 7 / 300, (300, 1))
    assert not is_at_chance(targets, scores, n_views=5)
    assert is_at_chance(targets, scores, n_views=40)


def test_categories_are_counted_sparsely_where_tables_would_not_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(binned, "MANY_CLASSES", 10)
    monkeypatch.setattr(tables, "MANY_CLASSES", 10)
    monkeypatch.setattr(binned, "_MAX_COUNTS", 100)
    random, labels = np.random.default_rng(0), np.arange(400) % 20
    codes = np.where(
        random.random((400, 3)) < 0.7, labels[:, None], random.integers(40, size=(400, 3))
    )
    X = frame(WORDS[codes]).assign(size=random.normal(size=400))
    model = AutoClassifier(model="bayes").fit(X[:300], labels[:300])
    assert max(model.summary_.views, key=lambda view: view.weight).name == "categories"
    assert model.score(X[300:], labels[300:]) > 0.85
    assert model.feature_importances_[3] < 0.1
    (explanation,) = model.explain(X[:1])
    assert {"c0", "c1", "c2"} <= {part.column for part in explanation.parts}

    new = pd.DataFrame({"c0": "new", "c1": "other", "c2": "third", "size": np.linspace(0, 1, 15)})
    model.update(new, [99] * 15)
    model.save(tmp_path / "model.nbm")
    loaded = load(tmp_path / "model.nbm")
    assert loaded.predict(new[:1]).tolist() == [99]
    assert loaded.score(X[300:], labels[300:]) > 0.85


def test_many_classes_with_many_views_validate_on_fewer_rows():
    one, three = (task_of(*text_columns(20, n, 0), kinds="text").schema for n in (1, 3))
    assert affordable_rows(500, one, 20_000) == affordable_rows(500, three, 1000) == 500
    assert affordable_rows(500, three, 20_000) == 200


def test_evaluating_many_classes_holds_no_dense_matrix():
    probabilities = np.full((3, 20_000), 1e-5)
    probabilities[[0, 1, 2], [7, 7, 19_999]] = 0.8

    def evaluate():
        return Evaluator(range(20_000)).add(np.array([7, 8, 19_999]), probabilities).evaluation()

    assert peak_bytes(evaluate) < 30e6
    written = json.loads(json.dumps(evaluate().to_dict()["confusion"]))
    assert written == {"shape": [20_000] * 2, "cells": [[7, 7, 1], [8, 7, 1], [19_999, 19_999, 1]]}


def test_log_odds_against_the_other_classes_match_their_definition():
    evidence, prior = np.random.default_rng(0).normal(0, 30, (6, 4)), np.array([0.1, 0.2, 0.3, 0.4])
    found = against_rest(evidence, prior, np.arange(6)[:, None], np.arange(4))
    for label in range(4):
        others = np.delete(prior, label) / (1 - prior[label])
        rest = logsumexp(np.delete(evidence, label, axis=1), axis=1, b=others)
        assert found[:, label] == pytest.approx(evidence[:, label] - rest)


def test_near_copies_that_make_up_whole_classes_are_left_out_singly():
    random, labels = np.random.default_rng(0), np.arange(600) % 200
    X = random.normal(size=(200, 12))[labels] + random.normal(0, 1e-4, (600, 12))
    assert task_of(X, labels).left_out_by == "row"
    assert task_of(X, labels % 2).left_out_by == "copies"
