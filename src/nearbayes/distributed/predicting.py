"""Lazy predictions, one block for each partition of the queries."""

import warnings
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import optimize
from sklearn.pipeline import Pipeline

from nearbayes.auto.classifier import AutoClassifier
from nearbayes.distributed.neighbors import ClusterNeighbors
from nearbayes.distributed.partitions import constant, count, known_lengths, partitions, task
from nearbayes.distributed.shuffles import is_shuffled_on_disk
from nearbayes.errors import InputError


def predict(model: Any, X: Any) -> Any:
    """Predict the label of each row.

    Parameters
    ----------
    model : classifier
        The result of `fit`, or any fitted classifier with one output.
    X : Dask array, frame or series of texts
        The rows.

    Returns
    -------
    dask.array.Array of shape (n_rows,)
        Lazy, with one block for each partition of X.
    """
    classes, parts = _classes(model), partitions(X)
    if (blocks := _cluster_votes(model, parts)) is not None:
        blocks = [task(_winners, block, classes) for block in blocks]
    else:
        if isinstance(model, AutoClassifier) and (
            model.min_confidence is not None or model.summary_.guarantee
        ):
            classes = classes.astype(object)  # a withheld prediction is None
        blocks = _local(model, "predict", parts, classes[:0])
    return _array(blocks, X, (), classes.dtype)


def predict_proba(model: Any, X: Any) -> Any:
    """Predict the probability of each of `model.classes_` for each row.

    Parameters
    ----------
    model : classifier
        The result of `fit`, or any fitted classifier with one output.
    X : Dask array, frame or series of texts
        The rows.

    Returns
    -------
    dask.array.Array of shape (n_rows, n_classes)
        Lazy, with one block for each partition of X.
    """
    shape, parts = (len(_classes(model)),), partitions(X)
    blocks = _cluster_votes(model, parts) or _local(
        model, "predict_proba", parts, np.empty((0, *shape))
    )
    return _array(blocks, X, shape, np.float64)


def _classes(model: Any) -> np.ndarray:
    classes = getattr(model, "classes_", None)
    if not isinstance(classes, np.ndarray):
        raise InputError("This needs a fitted classifier with one output. Call fit first.")
    return classes


def _cluster_votes(model: Any, parts: list[Any]) -> list[Any] | None:
    """Lazy probabilities, if the model's rows are on the workers."""
    *vectorizers, last = (
        [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    )
    if not isinstance(last, ClusterNeighbors):
        return None
    for vectorizer in vectorizers:
        parts = _local(vectorizer, "transform", parts, [])
    return [last.lazy_probabilities(part) for part in parts]


def _local(model: Any, method: str, parts: list[Any], nothing: Any) -> list[Any]:
    shared = constant(model)
    return [task(_apply, shared, method, part, nothing) for part in parts]


def _apply(model: Any, method: str, X: Any, nothing: Any) -> Any:
    return getattr(model, method)(X) if count(X) else nothing


def _winners(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[probabilities.argmax(axis=1)]


def _array(blocks: list[Any], X: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    if is_shuffled_on_disk(X):
        warnings.warn(
            "X comes from a shuffle, whose rows Dask may order differently each time you compute "
            "it. To match predictions to rows by position, call persist() on the frame first.",
            stacklevel=3,
        )
    sized = zip(blocks, known_lengths(X), strict=True)
    array = da.concatenate([da.from_delayed(block, (rows, *shape), dtype) for block, rows in sized])
    return _PlacedArray(array.dask, array.name, array.chunks, array.dtype)


class _PlacedArray(da.Array):
    """An array whose tasks are not fused, since fusing forgets on which workers they belong."""

    __dask_optimize__ = staticmethod(optimize)
