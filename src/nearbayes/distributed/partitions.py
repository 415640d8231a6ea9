"""Dask collections as lists of lazy partitions, and the ways to put partitions back together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pandas as pd

from nearbayes.distributed.shuffles import in_repeatable_order, is_shuffled, is_shuffled_on_disk
from nearbayes.errors import InputError
from nearbayes.features import matrices
from nearbayes.features.labels import encode_labels, grow_classes
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import using_threads

_FAN_IN = 8  # results that one task merges, and so holds at once


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A lazy call on one thread, unless `n_jobs` asks for more: Dask runs a task on each core."""
    return dask.delayed(_on_one_thread)(
        function, *arguments, dask_key_name=f"{function.__name__.strip('_')}-{uuid4().hex}"
    )


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with using_threads(1):
        return function(*arguments)


def constant(value: Any) -> Any:
    """A value that travels to each worker once, however many tasks use it."""
    return dask.delayed(value, traverse=False)


def partitions(collection: Any) -> list[Any]:
    """Whole rows, in order. Anything that is not a Dask collection is one partition."""
    if not dask.is_dask_collection(collection):
        return [constant(collection)]
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection
        return in_repeatable_order(list(whole_rows.to_delayed().ravel()))
    # The optimiser plans each choice of columns apart, and could shuffle X and y differently.
    return in_repeatable_order(collection.to_delayed(optimize_graph=not is_shuffled(collection)))


def count(part: Any) -> int:
    return part.shape[0] if hasattr(part, "shape") else len(part)


def known_lengths(collection: Any) -> tuple[Any, ...]:
    """The rows of each partition, or NaN where only computing it would tell."""
    if not dask.is_dask_collection(collection):
        return (count(collection),)
    if isinstance(collection, da.Array):
        return collection.chunks[0]
    return (np.nan,) * len(partitions(collection))


def cut_like(X: Any, lengths: Sequence[int], values: Any, name: str) -> list[Any]:
    """One value for each row of X, in partitions of these lengths however they were cut before."""
    if values is None:
        return [None] * len(lengths)
    unpaired = InputError(
        f"Cannot tell which row of X each value of {name} belongs to, because Dask has shuffled "
        f"the rows. Take X and {name} as columns of one Dask frame, or call persist() on the "
        "shuffled frame and take them from the result."
    )
    if is_shuffled_on_disk(X) != is_shuffled_on_disk(values):
        raise unpaired
    if dask.is_dask_collection(values):
        parts = partitions(values)
    else:
        # NumPy would write a NaN among strings as "nan".
        mixed = isinstance(values, list | tuple) and len(set(map(type, values))) > 1
        values = np.asarray(
            values, object if mixed and np.asarray(values).dtype.kind == "U" else None
        )
        parts = [constant(part) for part in np.split(values, np.cumsum(lengths)[:-1])]
    have, want = np.cumsum([0, *compute_lengths(parts)]), np.cumsum([0, *lengths])
    if have[-1] != want[-1]:
        raise InputError(f"X has {want[-1]} rows and {name} has {have[-1]}. Give one for each row.")
    if np.array_equal(have, want):
        return parts
    if any(isinstance(part, da.Array) and is_shuffled(part) for part in (X, values)):
        raise unpaired  # an array's shuffle was planned when the array was made
    cut = []
    for start, stop in pairwise(want):
        first = min(np.searchsorted(have, start, "right"), len(parts)) - 1
        last = max(np.searchsorted(have, stop), first + 1)
        cut.append(task(_slice, parts[first:last], start - have[first], stop - have[first]))
    return cut


def _slice(parts: list[Any], start: int, stop: int) -> np.ndarray:
    return np.asarray(stack(parts))[start:stop]


def stack(parts: Sequence[Any]) -> Any:
    """Computed partitions as one."""
    if parts[0] is None:
        return None
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return pd.concat(parts)
    return matrices.stack(parts)


def compute_lengths(parts: Sequence[Any]) -> list[int]:
    return list(dask.compute(*(task(count, part) for part in parts)))


def merge_tree(merge: Callable[..., Any], parts: list[Any], *arguments: Any) -> Any:
    """`merge(parts, *arguments)`, a few parts at a time. It runs at least once."""
    merged = [
        task(merge, parts[start : start + _FAN_IN], *arguments)
        for start in range(0, len(parts), _FAN_IN)
    ]
    return merged[0] if len(merged) == 1 else merge_tree(merge, merged, *arguments)


@dataclass(frozen=True)
class LabelledPartitions:
    """The partitions that have rows, as lazy X, y and weights."""

    rows: list[Any]
    labels: list[Any]
    weights: list[Any]
    lengths: list[int]

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> "LabelledPartitions":
        if y is None:
            raise InputError("Fitting needs labels, but y is None.")
        if isinstance(y, str):
            X, y = _without_column(X, y), X[y]
        rows, lengths = partitions(X), list(known_lengths(X))
        if np.isnan(lengths).any():
            lengths = compute_lengths(rows)
        if not any(lengths):
            raise InputError("X has no rows.")
        labels = cut_like(X, lengths, y, "y")
        weights = cut_like(X, lengths, sample_weight, "sample_weight")
        rows, labels, weights, lengths = (
            list(compress(parts, lengths)) for parts in (rows, labels, weights, lengths)
        )
        return cls(rows, labels, weights, lengths)

    @cached_property
    def classes(self) -> np.ndarray:
        return merge_tree(_union, [task(_classes, part) for part in self.labels]).compute()

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        return zip(self.rows, self.labels, self.weights, strict=True)


def _without_column(X: Any, name: str) -> Any:
    if name not in getattr(X, "columns", ()):
        raise InputError(f"y is {name!r}, but X has no such column. Name one, or give the labels.")
    return X.drop(columns=name)


def _classes(labels: Any) -> np.ndarray:
    return encode_labels(labels, warn=False)[0]


def _union(classes: list[np.ndarray]) -> np.ndarray:
    return reduce(lambda known, new: grow_classes(known, new)[0], classes)
