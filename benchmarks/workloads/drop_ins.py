"""The drop-in vectorizers, regressor and transformer, beside scikit-learn's of the same name."""

from functools import partial

from sklearn.feature_extraction import text

import nearbayes
from workloads import calling, inputs, versus
from workloads.neighbors import data, pair


def cases():
    for name in "CountVectorizer", "TfidfVectorizer":
        yield f"{name}.fit_transform", partial(vectorizing, name)
        yield f"{name}.transform", partial(vectorizing, name, method="transform")
    yield "KNeighborsRegressor fit + predict", regressing
    yield "KNeighborsTransformer.fit_transform", transforming


def vectorizing(name, size, method="fit_transform"):
    texts, _ = inputs.texts(size.rows(20_000))
    both = [getattr(library, name)().fit(texts[:5000]) for library in (nearbayes, text)]
    return calling(method, texts, *both)


def regressing(size):
    X, y, queries = data(size)
    both = pair("KNeighborsRegressor", weights="distance")
    return versus(lambda model: model.fit(X, X[:, 0] + y).predict(queries), *both)


def transforming(size):
    return calling("fit_transform", data(size, rows=4000)[0], *pair("KNeighborsTransformer"))
