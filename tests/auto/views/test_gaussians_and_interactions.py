import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from nearbayes.auto.views.binned.interactions import _gains, shapley_values
from nearbayes.auto.views.gaussian.densities import ClassMoments, Shrinkage
from nearbayes.auto.views.neighbours.nca import _gradient
from nearbayes.features.projection import discriminant_axes, principal_axes

X, Y = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
ONES = np.ones(len(Y))


def cosines(ours, theirs):
    return np.abs((ours * theirs).sum(0)) / np.sqrt((ours**2).sum(0) * (theirs**2).sum(0))


def test_axes_are_those_of_scikit_learn():
    fisher = LinearDiscriminantAnalysis().fit(X, Y).scalings_
    assert cosines(discriminant_axes(X, Y, ONES, 2, shrinkage=0), fisher) == pytest.approx(1)
    assert cosines(principal_axes(X, 3), PCA(3).fit(X).components_.T) == pytest.approx(1)


def test_shared_axes_are_linear_discriminant_analysis():
    ours = Shrinkage(1e-9).densities(ClassMoments.count(X, Y, ONES, 3, False))(X)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, Y)
    np.testing.assert_allclose(ours + np.log(peer.priors_), peer.decision_function(X), atol=1e-4)


def test_the_slope_of_the_column_weights_matches_finite_differences():
    rows, labels = X[::2], Y[::2]

    def loss(logs):
        squares = (((rows[:, None] - rows) * np.exp(logs)) ** 2).sum(axis=2)
        picks = np.exp(-squares) * (1 - np.eye(len(rows)))
        right = (picks * (labels[:, None] == labels)).sum(axis=1) / picks.sum(axis=1)
        return -np.log(0.05 + right).mean()

    expected = [(loss(step - 1) - loss(-step - 1)) / 2e-5 for step in 1e-5 * np.eye(13)]
    points, table = (rows / np.e).astype(np.float32), np.empty((len(rows),) * 2, np.float32)
    slope = _gradient(points, labels, np.arange(len(rows)), ONES[::2], table)
    np.testing.assert_allclose(slope, expected, atol=1e-6)


@pytest.mark.parametrize("half", [1, 3, 11])
def test_the_gain_of_each_question_is_that_of_splitting_the_cells(half):
    random = np.random.default_rng(half)
    asked, cells = random.integers(6, size=(2, 300), dtype="u1"), np.arange(300, dtype="u1") % 4
    moments = np.zeros((300, 32), np.float32)
    moments[:, : 2 * half] = random.random((300, 2 * half)) - 0.5 * (np.arange(2 * half) < half)

    def merit(groups):
        sums = np.array([np.bincount(groups, moment) for moment in moments.T])
        return (sums[:half] ** 2 / (sums[half : 2 * half] + 2)).sum()

    gains, sums = np.zeros((2, 5), np.float32), np.empty((8, 4, 32), np.float32)
    _gains(asked, np.array([True, False]), np.array([5, 5]), cells, moments, half, sums, gains)
    answers = [[asked[0] <= level for level in range(5)], [asked[1] == level for level in range(5)]]
    expected = [[merit(cells + 4 * yes) - merit(cells) for yes in column] for column in answers]
    np.testing.assert_allclose(gains, expected, atol=1e-4)


def test_a_condition_that_changes_nothing_gets_no_share():
    answers = np.arange(27)[:, None] // 3 ** np.arange(3) % 3
    evidence = (3.0 * answers[:, 0] - answers[:, 2] - 1)[:, None]
    assert shapley_values(evidence, np.ones(8))[1 + 9].ravel() == pytest.approx([1.5, 0, -0.5])
