"""A batch of rows together with the features that views have computed from it."""

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from nearbayes.features.columns import Batch, Schema

Value = TypeVar("Value")


@dataclass(eq=False)
class FeatureCache:
    batch: Batch
    _: KW_ONLY
    # A mask of the number and category cells that say nothing, or None; see `CellScreen`.
    unknown: np.ndarray | None = None
    original: Batch | None = None  # the batch before its numbers were clipped or blanked
    left_out: np.ndarray | None = None  # if the rows are training rows, their indices
    _values: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def get(self, compute: Callable[[Self], Value]) -> Value:
        """`compute(self)`, run once however many views ask.

        Pass a bound method, such as `source.transform`: the same method of the same object is
        one key.
        """
        if compute not in self._values:
            self._values[compute] = compute(self)
        return self._values[compute]

    def known_share(self, importance: np.ndarray) -> np.ndarray:
        """A column: for each row, the share of the columns' importance that lies in known cells."""
        if self.unknown is None:
            return np.ones((len(self.batch), 1))
        return 1 - (self.unknown * importance).sum(axis=1, keepdims=True) / importance.sum()

    def put(self, compute: Callable[[Self], Value], value: Value) -> None:
        """Record a result that came as a by-product of other work."""
        self._values[compute] = value


@dataclass(eq=False)
class UpdateBatch(FeatureCache):
    """New labelled rows, under a schema and classes that have grown to hold them."""

    labels: np.ndarray  # indices into `classes`
    weights: np.ndarray
    counts: np.ndarray  # how many of the user's rows each stands for
    hashes: np.ndarray  # of values and label
    rows: np.ndarray  # indices into the X that the user gave
    schema: Schema
    classes: np.ndarray
    old_classes: np.ndarray  # the new index of each old class
    category_codes: list[np.ndarray]  # for each category column, the new code of each old code

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def by_new_class(self, values: Any, fill: Any = 0.0) -> np.ndarray:
        """Values of the old classes at their new indices, with `fill` for the new classes."""
        grown = np.full((self.n_classes, *np.shape(values)[1:]), fill)
        grown[self.old_classes] = values
        return grown

    def repeated(self, times: np.ndarray) -> Self:
        """Each row so many times, which may be none."""
        rows = np.flatnonzero(times)
        return replace(
            self,
            batch=self.batch if len(rows) == len(times) else self.batch.take(rows),
            labels=self.labels[rows],
            weights=(self.weights * times)[rows],
            counts=(self.counts * times)[rows],
            hashes=self.hashes[rows],
            rows=self.rows[rows],
        )
