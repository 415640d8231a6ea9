"""Fit on partitions: counts are merged into one model, and rows stay where they are."""

from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import dask
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from nearbayes.auto.classifier import AutoClassifier
from nearbayes.bayes.column_estimators import MixedNB
from nearbayes.bayes.estimator import NaiveBayes
from nearbayes.bayes.tuning import spaced_rows
from nearbayes.distributed.auto import fit_auto
from nearbayes.distributed.neighbors import ClusterNeighbors
from nearbayes.distributed.partitions import (
    LabelledPartitions,
    constant,
    merge_tree,
    stack,
    task,
)
from nearbayes.errors import InputError
from nearbayes.features.text.vectorizer import TextVectorizer
from nearbayes.neighbors.classifier import KNeighborsClassifier

_SAMPLE = 100_000  # rows that choose alpha and the bins


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, max_rows: int | None = None
) -> Any:
    """Fit a copy of an estimator on the partitions of a Dask collection.

    Parameters
    ----------
    estimator : AutoClassifier, Naive Bayes classifier, KNeighborsClassifier or Pipeline
        In a pipeline, Naive Bayes or KNN follows one `TextVectorizer`.
    X : Dask array, frame or series of texts
        The rows.
    y : Dask collection, array-like of shape (n_rows,) or str
        The labels, partitioned in any way, or the name of their column in X.
    sample_weight : Dask collection or array-like of shape (n_rows,), optional
        The weight of each row.
    max_rows : int, optional
        The most rows that an `AutoClassifier` with KNN brings to this machine. By default that is
        a million, or fewer if they would hold more than 100 million letters and numbers.

    Returns
    -------
    estimator
        `AutoClassifier` and Naive Bayes come back as ordinary models, and `KNeighborsClassifier`
        as a `ClusterNeighbors`. A pipeline comes back as a pipeline.
    """
    is_auto = isinstance(estimator, AutoClassifier)
    if max_rows is not None and not (is_auto and estimator.model != "bayes"):
        raise InputError(
            'max_rows is for an AutoClassifier with model="auto" or "knn". This estimator uses '
            "all the rows, so drop it."
        )
    if is_auto:
        return fit_auto(estimator, LabelledPartitions.of(X, y, sample_weight), max_rows)
    steps = estimator.steps if isinstance(estimator, Pipeline) else [("", estimator)]
    *vectorizers, classifier = (step for _, step in steps)
    supported = isinstance(classifier, NaiveBayes | KNeighborsClassifier)
    if not supported or [isinstance(step, TextVectorizer) for step in vectorizers] not in (
        [],
        [True],
    ):
        raise InputError(
            f"Cannot fit {estimator!r} on partitions. Use AutoClassifier, or else a Naive Bayes "
            "classifier or KNeighborsClassifier, alone or in a pipeline after one TextVectorizer."
        )
    data, fitted = LabelledPartitions.of(X, y, sample_weight), []
    for vectorizer in vectorizers:
        counted = [task(_count_terms, constant(vectorizer), texts) for texts in data.rows]
        fitted += dask.compute(merge_tree(_merge_vocabularies, counted))
        shared = constant(fitted[-1])
        data = replace(data, rows=[task(TextVectorizer.transform, shared, t) for t in data.rows])
    if isinstance(classifier, KNeighborsClassifier):
        fitted.append(ClusterNeighbors(classifier, data))
    else:
        fitted.append(_fit_bayes(classifier, data))
    if not isinstance(estimator, Pipeline):
        return fitted[0]
    return Pipeline([(name, step) for (name, _), step in zip(steps, fitted, strict=True)])


def _count_terms(vectorizer: TextVectorizer, texts: Any) -> TextVectorizer:
    return clone(vectorizer).partial_fit(texts)


def _merge_vocabularies(counted: list[TextVectorizer]) -> TextVectorizer:
    return copy(counted[0]).merge(*counted[1:])  # Dask may hand the same input out again


def _fit_bayes(estimator: NaiveBayes, data: LabelledPartitions) -> NaiveBayes:
    configured, classes = clone(estimator), constant(data.classes)
    if isinstance(estimator, MixedNB) or isinstance(getattr(estimator, "alpha", None), str):
        share = _SAMPLE / sum(data.lengths)
        samples = [task(_sample, share, *part) for part in data]
        configured.set_params(
            **task(_choose_settings, constant(estimator), classes, samples).compute()
        )
    shared = constant(configured)
    model = merge_tree(_merge_counts, [task(_count, shared, classes, *p) for p in data]).compute()
    if not model.class_count_.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return model.set_params(**clone(estimator).get_params())


def _count(estimator: NaiveBayes, classes: np.ndarray, X: Any, y: Any, weights: Any) -> Any:
    return clone(estimator).partial_fit(X, y, classes, weights)


def _merge_counts(models: list[NaiveBayes]) -> NaiveBayes:
    return reduce(type(models[0]).merge, models[1:], copy(models[0]))


def _sample(share: float, X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    rows = spaced_rows(len(y), int(np.ceil(share * len(y))))
    return tuple(None if part is None else _safe_indexing(part, rows) for part in (X, y, weights))


def _choose_settings(estimator: NaiveBayes, classes: np.ndarray, samples: list[Any]) -> dict:
    """Counts add up only if every partition has the same bins, so these are chosen first."""
    model = _count(estimator, classes, *map(stack, zip(*samples, strict=True)))
    if isinstance(model, MixedNB):
        return {"alpha": model.alpha_, "kinds": model.kinds_, "bins": model.bin_edges_}
    return {"alpha": model.alpha_}
