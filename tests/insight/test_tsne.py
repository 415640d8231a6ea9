import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness

from nearbayes.insight.report.tsne import tsne


def test_neighbours_are_kept_as_well_as_by_scikit_learn():
    rows = load_digits().data[:250]
    ours = tsne(cdist(rows, rows, "sqeuclidean"), 30)
    theirs = TSNE(max_iter=500, init="random", random_state=0).fit_transform(rows)
    assert trustworthiness(rows, ours) > trustworthiness(rows, theirs) - 0.005


def test_identical_rows_get_finite_positions():
    assert np.isfinite(tsne(np.zeros((12, 12)), 3)).all()
