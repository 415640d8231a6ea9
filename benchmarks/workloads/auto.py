"""AutoClassifier, beside tuned KNN and Naive Bayes pipelines. accuracy.py has the full grids."""

from copy import deepcopy
from functools import lru_cache, partial

import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import classification_report, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearbayes
from workloads import Race, calling, inputs, saving, versus

ROWS = 3000


def cases():
    for kind in "texts", "table":
        yield f"AutoClassifier.fit, {kind}", partial(fitting, kind)
        yield f"AutoClassifier.predict_proba, {kind}", partial(predicting, kind)
        yield f"AutoClassifier.predict, one row, {kind}", partial(one_row, kind)
        yield f"AutoClassifier.explain, one row, {kind}", partial(explaining, kind)
    yield "AutoClassifier.predict_proba, texts, beside both pipelines", beside_both
    yield 'AutoClassifier("bayes").predict_proba, texts', predicting_by_bayes
    yield 'AutoClassifier("bayes").fit_batches, texts', streaming
    yield "AutoClassifier.decide", lambda size: alone(size, "decide", data("table", size)[2])
    yield "AutoClassifier.overview", lambda size: alone(size, "overview", 10)
    yield "AutoClassifier.predict, Polars", partial(predicting, "table", container=pl.from_pandas)
    yield "AutoClassifier.evaluate", evaluating
    yield "AutoClassifier.update", updating
    yield "AutoClassifier save and load", lambda size: saving(*fitted("table", size))


def data(kind, size):
    """Rows and labels to fit, and as many again."""
    rows = size.rows(ROWS)
    X, y = inputs.texts(2 * rows) if kind == "texts" else inputs.mixed(2 * rows)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def peers(kind):
    """Pipelines that tune their last step only, which spares them most of their usual time."""
    metric = "cosine" if kind == "texts" else "euclidean"
    knn = KNeighborsClassifier(metric=metric, weights="distance")
    knn = GridSearchCV(knn, {"n_neighbors": [1, 5, 9, 15, 25, 51]}, error_score=0)
    if kind == "table":
        kinds = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        numbers = StandardScaler(), [f"number{i}" for i in range(8)]
        return [make_pipeline(make_column_transformer(numbers, remainder=kinds), knn)]
    bayes = GridSearchCV(MultinomialNB(), {"alpha": [0.003, 0.01, 0.03, 0.1, 0.3, 1]})
    return [
        make_pipeline(TfidfVectorizer(sublinear_tf=True), knn),
        make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)), bayes),
    ]


@lru_cache(maxsize=2)
def fitted(kind, size):
    """Our model and the faster pipeline: Naive Bayes for texts, KNN for a table."""
    X, y, _, _ = data(kind, size)
    return nearbayes.AutoClassifier().fit(X, y), peers(kind)[-1].fit(X, y)


def fitting(kind, size):
    X, y, _, _ = data(kind, size)
    ours = [nearbayes.AutoClassifier()]
    return versus(lambda models: [model.fit(X, y) for model in models], ours, peers(kind))


def predicting(kind, size, container=None):
    X = data(kind, size)[2]
    ours, theirs = fitted(kind, size)
    if container:
        return Race(
            partial(ours.predict, container(X)), {"scikit-learn": lambda: theirs.predict(X)}
        )
    return calling("predict_proba", X, ours, theirs)


def beside_both(size):
    """Our pool searches for neighbours as well, which the Naive Bayes pipeline does not."""
    X, y, new, _ = data("texts", size)
    ours, bayes = fitted("texts", size)
    knn = peers("texts")[0]
    knn = make_pipeline(knn[0], knn[1].estimator.set_params(n_neighbors=25)).fit(X, y)
    return versus(lambda models: [m.predict_proba(new) for m in models], [ours], [bayes, knn])


def predicting_by_bayes(size):
    X, y, new, _ = data("texts", size)
    ours = nearbayes.AutoClassifier("bayes").fit(X, y)
    return calling("predict_proba", new, ours, fitted("texts", size)[1])


def streaming(size):
    X, y, _, _ = data("texts", size)
    batches = [(X[first::10], y[first::10]) for first in range(10)]
    ours, theirs = nearbayes.AutoClassifier("bayes"), peers("texts")[-1]
    peer = {"scikit-learn, one fit": lambda: theirs.fit(X, y)}
    return Race(lambda: ours.fit_batches(lambda: batches), peer)


def alone(size, method, argument):
    return Race(partial(getattr(fitted("table", size)[0], method), argument))


def one_row(kind, size):
    row = data(kind, size)[2][:1]
    ours, theirs = fitted(kind, size)
    plain = row if kind == "texts" else row.to_dict("records")
    return Race(lambda: ours.predict(plain), {"scikit-learn": lambda: theirs.predict(row)})


def explaining(kind, size):
    return Race(partial(fitted(kind, size)[0].explain, data(kind, size)[2][:1]))


def evaluating(size):
    _, _, X, y = data("table", size)
    ours, theirs = fitted("table", size)

    def report():
        probabilities = theirs.predict_proba(X)
        return log_loss(y, probabilities), classification_report(y, probabilities.argmax(axis=1))

    return Race(lambda: ours.evaluate(X, y), {"scikit-learn": report})


def updating(size):
    _, _, X, y = data("table", size)
    model = fitted("table", size)[0]
    return Race(lambda: deepcopy(model).update(X, y))
