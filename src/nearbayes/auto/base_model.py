"""What a fitted classifier and a fitted tagger share. Each is one immutable value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import Assessment, DriftReference
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.counted import CountedRows
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.held import HeldRows
from nearbayes.auto.rows.reading import read_held
from nearbayes.auto.rows.screening import CellScreen, screened
from nearbayes.features.columns import Batch, Schema
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.runtime.forks import cached_property
from nearbayes.search import Neighbours
from nearbayes.storage.stored import Stored, require

_BLOCK_VALUES = 4_000_000  # letters, numbers and class scores in one block of predictions


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseModel(Stored, ABC):
    schema: Schema
    screen: CellScreen | None  # None without a table or calibration
    training: HeldRows | CountedRows
    expects_repeats: bool  # whether the rows were few distinct ones, which new rows will repeat
    reference: DriftReference | None
    classes: np.ndarray  # or tags

    @property
    def held(self) -> HeldRows | None:
        return self.training if isinstance(self.training, HeldRows) else None

    @cached_property
    def examples(self) -> Examples | None:
        """The rows that the model was trained on, if it holds them."""
        return None if self.held is None else read_held(self.schema, self.held)

    def read(self, X: Any) -> Batch:
        """The rows to predict. A warning names the columns that seem to have changed."""
        batch = self.schema.read(X)
        if self.screen is not None:
            self.screen.warn(self.schema, batch, self.n_rows)
        return batch

    def features(self, batch: Batch) -> FeatureCache:
        return screened(self.screen, batch)

    def blocks(self, batch: Batch) -> Iterator[Batch]:
        return blocks_of(batch, len(self.classes))

    def assess(self, batch: Batch) -> Assessment:
        return Assessment.join([self._assess(self.features(one)) for one in self.blocks(batch)])

    @abstractmethod
    def _assess(self, cache: FeatureCache) -> Assessment: ...

    @property
    @abstractmethod
    def views(self) -> Sequence[Any]:
        """Each has a `source`."""

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """How many rows the model was trained on."""

    @property
    @abstractmethod
    def class_rows(self) -> list[int]:
        """How many training rows have each class or tag."""

    @property
    @abstractmethod
    def accuracy(self) -> float | None:
        """The estimated share of new rows whose prediction is wholly right."""

    @property
    def is_calibrated(self) -> bool:
        return True

    @cached_property
    def search(self) -> "ExampleSearch | None":
        """A search of the examples, if the model holds them."""
        return self._search() if self.held else None

    @abstractmethod
    def _search(self) -> "ExampleSearch | None": ...

    @abstractmethod
    def labels_of(self, examples: np.ndarray) -> np.ndarray:
        """The labels of the examples at these indices, as the user gets them."""

    def _loaded(self) -> None:
        if self.screen is not None:
            self.screen.check(self.schema)
        if self.reference is not None:
            self.reference.check(self.schema, len(self.classes))
        if self.held is not None:
            self.held.check(self.schema)
            require(self.held.n_examples == self.n_rows, "the number of rows")


class ExampleSearch:
    """A search whose index knows only the first of equal rows, made to list each example."""

    def __init__(
        self, search: Callable[[FeatureCache, int], Neighbours], indexed: np.ndarray
    ) -> None:
        """`indexed` has, for each example, the row that the index knows it by."""
        self._search, self.indexed = search, indexed
        rows, first = np.unique(indexed, return_index=True)
        self._first = np.zeros(rows[-1] + 1, np.int32)
        self._first[rows] = first
        self._copies = Duplicates(len(indexed), self._first[indexed])

    def nearest(self, cache: FeatureCache, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and indices of the nearest examples, in the shape (rows, count)."""
        found = self._search(cache, count)
        return self._copies.nearest(replace(found, rows=self._first[found.rows]), count)


def blocks_of(batch: Batch, n_classes: int) -> Iterator[Batch]:
    """The batch in blocks, so that the memory for features and scores is bounded."""
    size = 1 + int(_BLOCK_VALUES / (batch.row_size + 4 * n_classes))
    for start in range(0, len(batch), size):
        yield batch if len(batch) <= size else batch.take(slice(start, start + size))
