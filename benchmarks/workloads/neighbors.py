"""The KNN estimators. A search is timed with its fit, since an index moves work between the two."""

from contextlib import suppress
from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

import nearbayes
from workloads import Race, calling, inputs, saving, versus

K = 10


def cases():
    name = "NearestNeighbors fit + kneighbors"
    for form in "float32", "float64":
        yield f"{name}, 64 columns, {form}", partial(searching, 64, form, "euclidean")
    yield f"{name}, 64 columns, cosine", partial(searching, 64, "float32", "cosine")
    yield f"{name}, 64 columns, Manhattan", partial(searching, 64, "float32", "manhattan")
    yield f"{name}, 3 columns", partial(searching, 3, "float64", "euclidean")
    for columns in 3, 64:
        deep = partial(searching, columns, "float32", "euclidean", k=1000)
        yield f"{name}, {columns} columns, k = 1,000", deep
    yield f"{name}, sparse cosine", sparse_search
    yield f"{name}, missing values", with_gaps
    yield f"{name}, Hamming", hamming
    yield "NearestNeighbors fit + kneighbors_graph", graph
    for method in "radius_neighbors", "radius_neighbors_graph":
        yield f"NearestNeighbors fit + {method}", partial(radius, method)
    name = "KNeighborsClassifier"
    for classes in 2, 1000:
        yield f"{name} fit + predict, {classes:,} classes", partial(voting, classes=classes)
    for form in "pandas", "Polars", "lists":
        yield f"{name} fit + predict, {form}", partial(voting, form=form)
    weighted = partial(voting, method="predict_proba", weights="distance")
    yield f"{name} fit + predict_proba, distance weights", weighted
    yield f"{name}.predict, one row", one_row
    yield f"{name}.partial_fit + remove + predict", changing
    yield f'{name}(n_neighbors="auto").fit', tuning
    yield f"{name} save and load", lambda size: saving(*fitted(size)[1:])


def pair(name, **parameters):
    """scikit-learn gets every core too."""
    return getattr(nearbayes, name)(**parameters), getattr(neighbors, name)(n_jobs=-1, **parameters)


def data(size, columns=32, classes=10, rows=50_000, queries=2000):
    queries = size.capped(queries)
    X, y = inputs.numbers(size.rows(rows) + queries, columns, size.capped(classes))
    return X[queries:], y[queries:], X[:queries]


def fitted(size):
    X, y, queries = data(size)
    return queries, *(model.fit(X, y) for model in pair("KNeighborsClassifier"))


def search_race(X, queries, metric, k=K, target=2):
    models = pair("NearestNeighbors", n_neighbors=k, metric=metric)
    return versus(lambda model: model.fit(X).kneighbors(queries), *models, target)


def searching(columns, form, metric, size, k=K):
    k = size.capped(k)
    many = 50_000 * K // k if columns < 10 else 200 if metric == "manhattan" else 1000
    X, _, queries = data(size, columns, rows=200_000 if columns < 10 else 50_000, queries=many)
    X, queries = X.astype(form), queries.astype(form)
    race = search_race(X, queries, metric, k)
    if columns < 10:
        race.peers["SciPy"] = lambda: cKDTree(X, balanced_tree=False).query(queries, k, workers=-1)
        with suppress(ImportError):
            from pykdtree.kdtree import KDTree

            race.peers["pykdtree"] = lambda: KDTree(X).query(queries, k)
        return race
    with suppress(ImportError):
        import faiss

        kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}.get(metric)
        ready = normalize if metric == "cosine" else partial(np.asarray, dtype=np.float32)
        kind = faiss.METRIC_INNER_PRODUCT if kind is None else kind
        race.peers["FAISS"] = lambda: faiss.knn(ready(queries), ready(X), k, kind)
    return race


def sparse_search(size):
    X = normalize(inputs.counts(size.rows(20_000), 30_000, 10)[0].log1p())
    queries = X[: size.capped(1000)]
    race = search_race(X, queries, "cosine")
    with suppress(ImportError):
        from sparse_dot_topn import sp_matmul_topn

        top = partial(sp_matmul_topn, top_n=K, sort=True, n_threads=-1)
        race.peers["sparse_dot_topn"] = lambda: top(queries, X.T.tocsr())
    return race


def with_gaps(size):
    X, _, queries = data(size, rows=20_000, queries=500)
    rng = np.random.default_rng(4)
    X, queries = (np.where(rng.random(rows.shape) < 0.05, np.nan, rows) for rows in (X, queries))
    return search_race(X, queries, "nan_euclidean")


def hamming(size):
    """We hand this to scikit-learn, and ask it for the ties too."""
    X, _, queries = data(size, rows=20_000, queries=500)
    return search_race(np.sign(X), np.sign(queries), "hamming", target=0.9)


def graph(size):
    X, _, queries = data(size)
    return versus(lambda model: model.fit(X).kneighbors_graph(queries), *pair("NearestNeighbors"))


def radius(method, size):
    """We hand this to scikit-learn."""
    X, _, queries = data(size, columns=3, queries=20_000)
    models = pair("NearestNeighbors", radius=0.3)
    return versus(lambda model: getattr(model.fit(X), method)(queries), *models, target=0.9)


def voting(size, classes=10, form="float64", method="predict", **parameters):
    X, y, queries = data(size, classes=classes)
    X, queries = map(inputs.CONTAINERS[form], (X, queries))
    models = pair("KNeighborsClassifier", **parameters)
    return versus(lambda model: getattr(model.fit(X, y), method)(queries), *models)


def one_row(size):
    queries, ours, theirs = fitted(size)
    race = calling("predict", queries[:1], ours, theirs, target=5)
    X, y, _ = data(size)
    alone = neighbors.KNeighborsClassifier().fit(X, y)
    race.peers["scikit-learn, default n_jobs"] = lambda: alone.predict(queries[:1])
    return race


def changing(size):
    X, y, queries = data(size)
    ours, theirs = pair("KNeighborsClassifier")
    ours.fit(X, y)
    oldest, labels = np.arange(len(queries)), y[: len(queries)]

    def refit():
        rows = np.concatenate([X[len(queries) :], queries])
        theirs.fit(rows, np.concatenate([y[len(queries) :], labels])).predict(queries)

    def change():
        ours.partial_fit(queries, labels)
        ours.remove(oldest)
        ours.predict(queries)

    return Race(change, {"scikit-learn, a new fit": refit})


def tuning(size):
    X, y = inputs.numbers(size.rows(2500), 20, 3)
    grid = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 26)}, cv=5)
    ours = nearbayes.KNeighborsClassifier(n_neighbors="auto")
    return versus(lambda model: model.fit(X, y), ours, grid, target=30)
