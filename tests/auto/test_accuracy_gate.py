"""The default model stays accurate and calibrated on real data that installs with the tests.

Each bound is about a point of accuracy, or a tenth of the log loss, short of today's figure.
Texts are the docstrings of scikit-learn's functions and classes, labelled by their subpackage.
"""

import inspect
from importlib import import_module

import numpy as np
import pytest
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from nearbayes import AutoClassifier

SUBPACKAGES = "cluster datasets ensemble linear_model metrics model_selection preprocessing"


def cross_validated(model, X, y):
    for training, test in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y):
        yield model.fit(X[training], y[training]), X[test], y[test]


def figures(family, X, y):
    folds = cross_validated(AutoClassifier(family), X, y)
    scores = [model.evaluate(*test) for model, *test in folds]
    return np.mean([(one.accuracy, one.log_loss) for one in scores], axis=0)


@pytest.mark.parametrize(
    ("name", "family", "min_accuracy", "max_loss"),
    [
        ("digits", "auto", 0.972, 0.054),
        ("digits", "bayes", 0.964, 0.102),
        ("digits", "knn", 0.975, 0.059),
        ("breast_cancer", "auto", 0.962, 0.097),
        ("breast_cancer", "bayes", 0.960, 0.093),
        ("breast_cancer", "knn", 0.956, 0.105),
        ("wine", "auto", 0.977, 0.072),
        ("wine", "bayes", 0.971, 0.051),
        ("wine", "knn", 0.971, 0.085),
        ("iris", "auto", 0.961, 0.085),
        ("iris", "bayes", 0.968, 0.067),
        ("iris", "knn", 0.941, 0.116),
    ],
)
def test_tables(name, family, min_accuracy, max_loss):
    accuracy, loss = figures(family, *getattr(datasets, f"load_{name}")(return_X_y=True))
    assert accuracy >= min_accuracy
    assert loss <= max_loss


@pytest.mark.parametrize(("family", "margin"), [("auto", 0.015), ("bayes", 0.03), ("knn", 0.05)])
def test_texts_against_a_linear_svm(family, margin):
    """The texts change with scikit-learn's version, so the bound is a peer's accuracy."""
    labelled = {}
    for name in SUBPACKAGES.split():
        module = import_module(f"sklearn.{name}")
        for member in filter(None, (vars(module).get(public) for public in module.__all__)):
            labelled[" ".join((inspect.getdoc(member) or "").split()[:40])] = name
    texts, y = np.array(list(labelled), object), np.array(list(labelled.values()))
    svm = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    peer = np.mean([model.score(*test) for model, *test in cross_validated(svm, texts, y)])
    assert figures(family, texts, y)[0] >= peer - margin
