"""The tables over groups of columns: their kernels against NumPy, and what they can learn."""

from itertools import permutations

import numpy as np
import pytest
from auto.tasks import task_of
from auto.views.parts import parts_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from nearbayes import AutoClassifier
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.groups import search
from nearbayes.auto.views.groups.backfitting import Backfitter
from nearbayes.auto.views.groups.search import Axis, TableSearch
from nearbayes.auto.views.groups.tuning import GroupTables


def naive_steps(levels, axes, errors, variances):
    """Each row's step: a damped Newton step for its cell at each depth, on top of the last."""
    cells, steps = np.zeros(levels.shape[1], int), 0
    for axis in axes:
        cells = cells * axis.size + axis.bins[levels[axis.column]]
        left = np.bincount(cells, errors - variances * steps)
        steps = steps + (left / (np.bincount(cells, variances) + axis.damping))[cells]
    return steps


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 4))
def test_a_table_takes_damped_newton_steps_from_coarse_to_fine(seed, n_classes, depth):
    random = np.random.default_rng(seed)
    levels = random.integers(0, 9, (4, 300)).astype(np.uint16)
    labels, weights = (
        random.integers(n_classes, size=300).astype(np.int32),
        random.integers(0, 3, 300),
    )
    bins = [np.arange(9, dtype=np.int32) // random.integers(1, 6) for _ in range(depth)]
    axes = [Axis(column, one, 3.0 + column) for column, one in enumerate(bins)]
    prior = np.full(n_classes, 1 / n_classes)
    fitter, scores = Backfitter(levels, labels, weights, prior, 0.3), np.zeros((n_classes, 300))
    for _ in range(2):
        chances = softmax(scores, axis=0)
        for label, chance in enumerate(chances):
            moments = weights * ((labels == label) - chance), weights * chance * (1 - chance)
            scores[label] += 0.3 * (1 - 1 / n_classes) * naive_steps(levels, axes, *moments)
        fitter.add(axes)
    np.testing.assert_allclose(fitter.probabilities, softmax(scores, axis=0), atol=1e-5)


@given(st.integers(0, 1000), st.integers(3, 257), st.sampled_from([1, 5, 40]), st.booleans())
def test_the_best_split_has_the_gain_of_the_bins_that_it_names(seed, size, n_cells, ordered):
    random = np.random.default_rng(seed)
    levels = random.integers(0, size, (1, 4000)).astype(np.uint16)
    cells = random.integers(n_cells, size=4000).astype(np.uint32)
    signal = [np.sin(levels[0] / 9), levels[0] > size / 3][seed % 2] * (-1) ** cells.astype(int)
    moments = np.column_stack([0.3 * signal + random.normal(0, 0.5, 4000), np.full(4000, 0.25)])
    moments, steps = moments.astype(np.float32), random.normal(0, 0.1, n_cells).astype(np.float32)
    searcher, found = (
        TableSearch(levels, np.array([size]), int(ordered), 2, 0, np.arange(1)),
        np.zeros((1, 5), np.float32),
    )
    limits = int(ordered), 1000 // n_cells, searcher.max_cells // n_cells
    data = cells, moments, steps, 1.0, random.random(), searcher._scratch
    search._best_splits(levels, searcher.sizes, np.arange(1), *limits, *data, found)
    gain, damping, width, shift, cut = found[0].tolist()
    if gain == -np.inf:
        assert not ordered and size > limits[2]
        return
    axis = searcher._axis(0, int(width), int(shift), int(cut), damping)
    bins = axis.bins[levels[0]]
    counted = (bins == 1) | ordered | (cut < 0)  # a single category is judged without the rest
    finer = (cells * axis.size + bins)[counted]
    error = np.bincount(finer, (moments[:, 0] - moments[:, 1] * steps[cells])[counted])
    variance = np.bincount(finer, moments[counted, 1])
    damped = variance + damping
    expected = np.sum((error**2 - variance - 0.1 * error**2 * variance / damped) / damped)
    penalty = expected - gain
    assert (
        penalty == pytest.approx(0, abs=0.05)
        if cut < 0
        else 0.4 < penalty < 0.5 * np.log(size + 1) + 0.05
    )


def test_contributions_are_shapley_values():
    random = np.random.default_rng(0)
    X = random.random((2000, 3))
    task = task_of(X, ((X[:, 0] > 0.5) ^ (X[:, 1] > 0.3) | (X[:, 2] > 0.8)) * 1)
    view, row = GroupTables(task).candidate().build(), task.batch.take([0])

    def value(known):
        unknown = ~np.isin(np.arange(3), known)[None]
        return view.evidence(FeatureCache(row, unknown=unknown))[0]

    expected = np.zeros((3, 2))
    for order in permutations(range(3)):
        for count, column in enumerate(order):
            expected[column] += (value(order[: count + 1]) - value(order[:count])) / 6
    found = list(parts_of(view, FeatureCache(row), 1, 0).values())
    np.testing.assert_allclose(found, expected[:, 1] - expected[:, 0], atol=1e-5)
    np.testing.assert_allclose(value([]), 0, atol=1e-6)


def schedule(rows, seed):
    """Delays that depend on each day at each airport, and on the hour."""
    storms = np.random.default_rng(0).normal(0, 1.5, (60, 5))
    random = np.random.default_rng(seed)
    day, airport, hour = (random.integers(count, size=rows) for count in (60, 5, 24))
    late = random.logistic(storms[day, airport] + (hour - 12) / 6) > 0
    return np.column_stack([day, airport, hour, random.normal(size=rows)]), late


def test_more_rows_keep_helping_and_the_estimate_holds():
    test = schedule(20_000, 1)
    losses = []
    for rows in 3000, 30_000:
        model = AutoClassifier().fit(*schedule(rows, 2))
        scored = model.evaluate(*test)
        assert model.summary_.interval[0] < scored.accuracy < model.summary_.interval[1] + 0.015
        losses.append(scored.log_loss)
    peer = (
        HistGradientBoostingClassifier(random_state=0)
        .fit(*schedule(30_000, 2))
        .predict_proba(test[0])
    )
    assert losses[1] < losses[0] - 0.02
    assert losses[1] < -np.log(peer[np.arange(20_000), test[1] * 1]).mean()


def test_left_out_evidence_is_at_chance_on_noise():
    gains = []
    for random in map(np.random.default_rng, range(8)):
        task = task_of(random.normal(size=(600, 20)), np.arange(600) % 2)
        if candidate := GroupTables(task).candidate():
            gains.append(
                task.targets(task.validation_rows).accuracy_and_loss(candidate.evidence)[0]
            )
    assert np.mean([0.5, *gains]) < 0.53
