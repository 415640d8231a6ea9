"""The Naive Bayes estimators, and their calibration."""

from copy import deepcopy
from functools import partial

import numpy as np
import polars as pl
from sklearn import naive_bayes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder

import nearbayes
from workloads import Race, calling, inputs, saving, versus

KINDS = ("Multinomial", "Bernoulli", "Complement", "Categorical", "Gaussian")


def cases():
    for kind in KINDS:
        for classes in 2, 1000:
            yield f"{kind}NB fit + predict, {classes:,} classes", partial(whole, kind, classes)
        yield f"{kind}NB.predict_proba, 20 classes", partial(predicting, kind, "predict_proba")
        yield f"{kind}NB.predict, one row", partial(one_row, kind)
        yield f"{kind}NB.partial_fit, 10 batches", partial(batches, kind)
        yield f"{kind}NB fit + left_out_log_scores", partial(leaving_out, kind)
    for container in list(inputs.CONTAINERS)[1:]:
        yield (
            f"GaussianNB fit + predict, {container}",
            partial(whole, "Gaussian", 10, form=container),
        )
    yield "MultinomialNB fit + predict, dense float32", dense_counts
    for method in "predict_log_proba", "predict_joint_log_proba":
        yield f"MultinomialNB.{method}", partial(predicting, "Multinomial", method)
    yield "MultinomialNB.score", scoring
    yield 'MultinomialNB(alpha="auto").fit', tuning
    yield "MultinomialNB.merge", merging
    yield "MultinomialNB save and load", lambda size: saving(*fitted("Multinomial", size)[1:])
    yield "MixedNB fit + predict, pandas", mixed
    yield "MixedNB fit + predict, Polars", partial(mixed, container=pl.from_pandas)
    yield "MixedNB.predict, one row", mixed_row
    for method in "temperature", "platt", "isotonic":
        yield f"Calibrated fit + predict_proba, {method}", partial(calibrating, method)


def pair(kind):
    # The peer fails on a value that it has not seen, unless it is told how many there are.
    parameters = {"min_categories": 10} if kind == "Categorical" else {}
    return [getattr(library, f"{kind}NB")(**parameters) for library in (nearbayes, naive_bayes)]


def data(kind, size, classes, share=1):
    """The peer's time grows with the classes, so more classes get fewer rows."""
    classes, rows = size.capped(classes), size.rows(int(share * 2_000_000 / (classes + 8)))
    if kind == "Gaussian":
        return inputs.numbers(rows, 40, classes)
    if kind == "Categorical":
        return inputs.categories(rows, 20, classes)
    return inputs.counts(
        rows, 500 if not size.factor else 10_000 if classes > 100 else 50_000, classes
    )


def fitted(kind, size, share=1):
    X, y = data(kind, size, 20, share)
    return X, *(model.fit(X, y) for model in pair(kind))


def fit_and_predict(X, y, ours, theirs, target=2):
    return versus(lambda model: model.fit(X, y).predict(X), ours, theirs, target)


def whole(kind, classes, size, form=None):
    X, y = data(kind, size, classes, share=0.5 if form else 1)
    X = inputs.CONTAINERS[form](X) if form else X
    target = 2 if form == "lists" else 10 if kind == "Gaussian" else 3
    return fit_and_predict(X, y, *pair(kind), target)


def dense_counts(size):
    X, y = inputs.counts(size.rows(100_000), 200, 10)
    return fit_and_predict(X.astype(np.float32).toarray(), y, *pair("Multinomial"), target=3)


def predicting(kind, method, size):
    return calling(method, *fitted(kind, size))


def scoring(size):
    X, y = data("Multinomial", size, 20)
    return versus(lambda model: model.score(X, y), *fitted("Multinomial", size)[1:])


def leaving_out(kind, size):
    X, y = data(kind, size, 20)
    ours, theirs = pair(kind)
    folds = partial(cross_val_predict, theirs, X, y, method="predict_log_proba")
    return Race(lambda: ours.fit(X, y).left_out_log_scores(X, y), {"scikit-learn, 5 folds": folds})


def one_row(kind, size):
    X, *models = fitted(kind, size, share=0.1)
    return calling("predict", X[:1], *models, target=5)


def batches(kind, size):
    X, y = data(kind, size, 20)
    parts, classes = [(X[first::10].copy(), y[first::10]) for first in range(10)], np.unique(y)

    def learn(make):
        model = make()
        for part in parts:
            model.partial_fit(*part, classes=classes)
        model.predict(X[:1])  # so that work which is put off is counted

    return versus(learn, *(partial(type(model), **model.get_params()) for model in pair(kind)))


def tuning(size):
    X, y = data("Multinomial", size, 10, share=0.2)
    grid = GridSearchCV(naive_bayes.MultinomialNB(), {"alpha": np.geomspace(0.003, 1, 6)})
    return versus(lambda model: model.fit(X, y), nearbayes.MultinomialNB(alpha="auto"), grid)


def merging(size):
    _, model, _ = fitted("Multinomial", size)
    return Race(lambda: deepcopy(model).merge(model))


def mixed_pair():
    columns = make_column_transformer(
        (KBinsDiscretizer(10, encode="ordinal"), [f"number{i}" for i in range(8)]),
        remainder=OrdinalEncoder(),
    )
    return nearbayes.MixedNB(), make_pipeline(columns, naive_bayes.CategoricalNB())


def mixed(size, container=None):
    X, y = inputs.mixed(size.rows(50_000))
    return fit_and_predict(container(X) if container else X, y, *mixed_pair())


def mixed_row(size):
    X, y = inputs.mixed(size.rows(5000))
    return calling("predict", X[:1], *(model.fit(X, y) for model in mixed_pair()), target=5)


def calibrating(method, size):
    X, y = data("Multinomial", size, 5, share=0.2)
    ours, theirs = pair("Multinomial")
    theirs = CalibratedClassifierCV(
        theirs, method="sigmoid" if method == "platt" else method, ensemble=False
    )
    ours = nearbayes.Calibrated(ours, method=method)
    return versus(lambda model: model.fit(X, y).predict_proba(X), ours, theirs)
