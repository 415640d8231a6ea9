"""Finding wrong labels, correcting and forgetting rows, and choosing rows to label."""

from copy import copy
from functools import lru_cache, partial

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from nearbayes import AutoClassifier, diagnose
from workloads import Race, if_installed
from workloads.auto import data, fitted, peers
from workloads.commands import OURS, THEIRS, Process, folder, line
from workloads.peers import label_issues


def cases():
    for kind in "texts", "table":
        yield f"diagnose, {kind}", partial(diagnosing, kind)
    yield "nearbayes diagnose -o", reviewing
    yield "AutoClassifier.similar, texts", similar
    yield "AutoClassifier.forget, texts", forgetting
    yield "AutoClassifier.update, corrections, texts", correcting
    yield "AutoClassifier.to_label, texts", choosing


def cleanlab_peer(work):
    return if_installed("cleanlab", lambda: work, "cleanlab.filter", "cleanlab.rank", "lightgbm")


def diagnosing(kind, size):
    """The peer only looks for wrong labels, and we run all the other checks too."""
    X, y, _, _ = data(kind, size)
    return Race(partial(diagnose, X, y), cleanlab_peer(partial(label_issues, X, y)))


def reviewing(size):
    ours = Process(line(OURS, "diagnose train.csv -o review.csv", folder(size)))
    return Race(
        ours, cleanlab_peer(Process(line(THEIRS, "review issues.csv train.csv", folder(size))))
    )


@lru_cache(maxsize=1)
def with_ids(size):
    X, y, _, _ = data("texts", size)
    return AutoClassifier().fit(X, y, ids=np.arange(len(y)))


def similar(size):
    X, _, new, _ = data("texts", size)
    new, vectorizer = new[:2000], TfidfVectorizer(sublinear_tf=True)
    search = NearestNeighbors(metric="cosine", n_jobs=-1).fit(vectorizer.fit_transform(X))
    peer = {"scikit-learn": lambda: search.kneighbors(vectorizer.transform(new), 5)}
    return Race(partial(with_ids(size).similar, new, 5), peer)


def refitting(X, y):
    """scikit-learn can forget or correct a row only by training again. This is its faster model."""
    return {"scikit-learn, a new Naive Bayes": partial(peers("texts")[-1].fit, X, y)}


def forgetting(size):
    """A twentieth of the rows. A fitted model is immutable, so a shallow copy is enough."""
    X, y, _, _ = data("texts", size)
    ours, cut = with_ids(size), len(y) // 20
    rows = {"ids": list(range(cut))}
    return Race(lambda: copy(ours).forget(**rows), refitting(X[cut:], y[cut:]), target=1)


def correcting(size):
    X, y, _, _ = data("texts", size)
    ours, cut = with_ids(size), len(y) // 20
    y = np.r_[(y[:cut] + 1) % 5, y[cut:]]
    rows = {"X": X[:cut], "y": y[:cut], "ids": np.arange(cut)}
    return Race(lambda: copy(ours).update(**rows), refitting(X, y), target=1)


def choosing(size):
    """The peer takes the smallest margins. It does not keep its picks apart, so it sets no goal."""
    new, (ours, theirs) = data("texts", size)[2], fitted("texts", size)

    def smallest_margins():
        top = np.sort(theirs.predict_proba(new))[:, -2:]
        return np.argsort(top[:, 1] - top[:, 0])[:20]

    return Race(partial(ours.to_label, new, 20), {"scikit-learn": smallest_margins}, target=0)
