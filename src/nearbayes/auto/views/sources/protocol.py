"""What a view asks of the features that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.protocol import Contribution, View
from nearbayes.features.columns import Schema
from nearbayes.storage.stored import Stored

Score = Callable[[Any], np.ndarray]  # from features to evidence
PointsOf = Callable[[np.ndarray], Any]  # from indices of training rows to their features


class FeatureSource(Stored, ABC):
    """Turns a batch into a matrix of features, without using labels. Views may share one."""

    has_own_threads: ClassVar[bool] = False
    reads_table: ClassVar[bool] = False

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    def columns(self) -> set[str] | None:
        """As `View.columns`."""
        return None

    @abstractmethod
    def transform(self, cache: FeatureCache) -> Any:
        """A dense or CSR matrix of (rows, features). Call it through `cache.get`."""

    def unknown_features(self, cache: FeatureCache) -> np.ndarray | None:
        """A mask of the features that come from unknown cells, and hold a neutral value."""
        return None

    def familiarity(self, cache: FeatureCache) -> np.ndarray | None:
        """As `View.familiarity`."""
        return None

    def attributions(self, cache: FeatureCache, log_odds: Any) -> list[Attribution]:
        """From the log-odds of each feature, in the form that `transform` gives, to named items."""
        return []

    def top_features(
        self, score: Score, count: int, prior: np.ndarray | None
    ) -> list[list[Contribution]]:
        """As `View.top_features`, for the view that scores features with `score`."""
        return []

    def extended(self, update: UpdateBatch) -> Self:
        """The source with the update's new words and values. Old features keep their indices."""
        return self

    @abstractmethod
    def check(self, schema: Schema, n_classes: int) -> None:
        """After loading, `require` that the source fits the model's columns and classes."""


@dataclass(frozen=True, eq=False)
class FeatureView(View):
    """A view that scores the features of one source."""

    source: FeatureSource

    @abstractmethod
    def score(self, features: Any) -> np.ndarray:
        """The evidence of each row of features."""

    def features(self, cache: FeatureCache) -> Any:
        return cache.get(self.source.transform)

    def evidence(self, cache: FeatureCache) -> np.ndarray:
        return self.score(self.features(cache))

    def familiarity(self, cache: FeatureCache) -> np.ndarray | None:
        return cache.get(self.source.familiarity)

    def top_features(self, count: int, prior: np.ndarray | None = None) -> list[list[Contribution]]:
        return self.source.top_features(self.score, count, prior)

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        self.source.check(schema, n_classes)

    @property
    def columns(self) -> set[str] | None:
        return self.source.columns

    @property
    def reads_table(self) -> bool:
        return self.source.reads_table

    @property
    def has_own_threads(self) -> bool:
        return self.source.has_own_threads
