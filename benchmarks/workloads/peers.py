"""The peers that several rows share. Each is imported only when it is used."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict


def for_trees(frame):
    """LightGBM reads categories, but no strings."""
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def boosted_trees(**parameters):
    """Without some `reg_lambda`, LightGBM can diverge on many classes."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1, reg_lambda=1, **parameters)


def label_issues(X, y):
    """Which rows cleanlab flags, and their suspicion. X is a list of texts or a frame."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    if isinstance(X, list):
        model, X = LogisticRegression(C=5), TfidfVectorizer(sublinear_tf=True).fit_transform(X)
    else:
        model, X = boosted_trees(), for_trees(X)
    y = np.unique(y, return_inverse=True)[1]
    probabilities = cross_val_predict(model, X, y, method="predict_proba")
    flagged = find_label_issues(y, probabilities, n_jobs=1)  # its worker processes only slow it
    return flagged, 1 - get_label_quality_scores(y, probabilities)
