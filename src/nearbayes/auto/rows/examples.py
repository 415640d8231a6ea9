"""The rows of a fit once a schema has read them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.held import HeldRows
from nearbayes.auto.rows.metadata import RowMetadata
from nearbayes.features.columns import Batch, Schema

_MAX_HALF_LIVES = 10  # so that a class with only old rows is still known
MIN_ORDINARY_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Examples:
    """The rows that have a label and a weight. Each array but `classes` has an item for each."""

    batch: Batch
    classes: np.ndarray
    labels: np.ndarray  # indices into `classes`
    weights: np.ndarray  # positive
    positions: np.ndarray  # among all the rows of the fit
    groups: np.ndarray | None = None  # hashes
    times: np.ndarray | None = None  # days since 1970, or any numbers in order; NaN if missing
    half_life: float | None = None  # a row's weight halves with every so many later rows
    picked: np.ndarray | None = None  # a mask of the rows that were chosen for being hard
    tags: Any = None  # the `TagSets` of a tagger, whose classes are only strata

    @classmethod
    def of(
        cls,
        batch: Batch,
        classes: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        **others: Any,
    ) -> Self:
        """Rows that are all that a fit has."""
        return cls(
            batch=batch,
            classes=classes,
            labels=labels,
            weights=np.ones(len(batch)) if weights is None else weights,
            positions=np.arange(len(batch)),
            **others,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        taken: dict[str, Any] = {
            field.name: array[rows]
            for field in fields(self)
            if isinstance(array := getattr(self, field.name), np.ndarray)
            and field.name != "classes"
        }
        tags = None if self.tags is None else self.tags[rows]
        return replace(self, batch=self.batch.take(rows), tags=tags, **taken)

    def with_present_classes(self) -> Self:
        """Without the classes that have no rows."""
        present, labels = np.unique(self.labels, return_inverse=True)
        return replace(self, classes=self.classes[present], labels=labels)

    @property
    def ordinary(self) -> np.ndarray:
        """A mask of the rows that stand for new ones. All do, if too few were not picked."""
        if self.picked is None or np.count_nonzero(~self.picked) < MIN_ORDINARY_ROWS:
            return np.ones(len(self), bool)
        return ~self.picked

    def recency(self) -> np.ndarray:
        """A factor for each weight: 1 for the latest rows, and the mean for one with no time."""
        if self.times is None or self.half_life is None:
            return np.ones(len(self))
        dated = ~np.isnan(self.times)
        n_later = dated.sum() - np.sort(self.times[dated]).searchsorted(self.times, "right")
        factors = 0.5 ** np.minimum(n_later / self.half_life, _MAX_HALF_LIVES)
        return np.where(dated, factors, factors[dated].mean())


@dataclass(frozen=True)
class UnlabelledRows:
    batch: Batch
    groups: np.ndarray | None  # hashes

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.batch.take(rows), None if self.groups is None else self.groups[rows])


@dataclass(frozen=True)
class TrainingSet:
    schema: Schema
    examples: Examples
    unlabelled: UnlabelledRows | None = None
    metadata: RowMetadata | None = None  # of all the rows
    held: HeldRows | None = None  # if the model is to hold them

    def narrowed(self, schema: Schema, examples: Examples) -> Self:
        """With these examples, whose schema has left out some columns of the table."""
        unlabelled = self.unlabelled
        if unlabelled is not None:
            dropped = self.schema.kinds.keys() - schema.kinds.keys()
            batch = self.schema.without(dropped, "period", unlabelled.batch)[1]
            unlabelled = replace(unlabelled, batch=batch)
        return replace(self, schema=schema, examples=examples, unlabelled=unlabelled)
