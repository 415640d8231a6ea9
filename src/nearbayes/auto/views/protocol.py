"""What the pool asks of a view.

A *view* is one classifier on one representation of some columns. Its output is *evidence*:
log P(class | row) - log prior(class), up to a constant in each row. Zeros therefore mean that the
view knows nothing of the row, and the evidence of several views can be added.

A recipe offers each tuned view to the pool as a `Candidate`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from nearbayes.auto.options import Family
from nearbayes.auto.results.summary import TuningCurve
from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.storage.stored import Stored

if TYPE_CHECKING:
    from nearbayes.neighbors import Voters


@dataclass(frozen=True)
class Contribution:
    """A word or a value, and its evidence for one class against all the others."""

    column: str
    value: str  # as people write it: "arrived", "37", "30 to 40"
    log_odds: float


def against_rest(
    evidence: np.ndarray, prior: np.ndarray | None, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """For each feature and its label: log P(feature | class) - log P(feature | any other class).

    `evidence` is (features, classes). Without a prior, the classes are equally common.
    """
    prior = np.ones(evidence.shape[1]) if prior is None else prior
    # The best class is kept out of the sums, since subtracting it would leave only rounding.
    top = np.arange(len(evidence)), evidence.argmax(axis=1)
    odds = evidence - evidence[top][:, None]
    own, odds[top] = odds[features, labels], -np.inf
    others, best = (np.exp(odds, out=odds) @ prior)[features], top[1][features]
    others = others + (labels != best) * (prior[best] - np.exp(own) * prior[labels])
    return own - np.log(
        np.maximum(others, 1e-300) / np.maximum(prior.sum() - prior[labels], 1e-300)
    )


class View(Stored, ABC):
    """A fitted view. It is immutable, and leaves the raw training rows to the model."""

    family: ClassVar[Family]

    @abstractmethod
    def evidence(self, cache: FeatureCache) -> np.ndarray:
        """Finite evidence of the shape (rows, classes). The caller does not change it.

        Cells that `cache.unknown` marks must add no evidence.
        """

    def familiarity(self, cache: FeatureCache) -> np.ndarray | None:
        """For each row, from 1 if it is like the training rows down to 0. None means all 1."""
        return None

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        """Each row's evidence for one class against another, split among its words and values.

        Unknown cells get none. What the parts leave over belongs to the row as a whole.
        """
        return []

    def voters(self, cache: FeatureCache) -> Voters | None:
        """For a batch of one row, the training rows that voted on it."""
        return None

    def top_features(self, count: int, prior: np.ndarray | None = None) -> list[list[Contribution]]:
        """For each class, up to `count` words or values that best identify it, best first."""
        return []

    # A view that is made of counts has the next four methods, so that parts of the data can be
    # counted apart and added to it. `auto/streaming/counts.py` calls them.

    def with_classes(self, update: UpdateBatch) -> View:
        """A new view that also has the update's new classes, with no counts yet."""
        raise InputError(
            "This model has a view that is not made of counts, so rows cannot be added to it. "
            'Update the model that it came from, or train one with model="bayes".'
        )

    def count(self, update: UpdateBatch) -> Any:
        """The counts of these rows alone, on the features of the source that they extend."""
        raise NotImplementedError

    def merge_counts(self, parts: list[Any], numbering: dict[Any, Any]) -> Any:
        """The sum of several results of `count`, whose features are numbered differently.

        For a bag, `numbering` has the new index of all the parts' terms in turn, or -1, and the
        number of terms. For `Levels`, it has the second and first result of `Levels.merged`.
        """
        raise NotImplementedError

    def with_counts(self, counts: Any, source: Any) -> View:
        """A new view on an extended source, with these counts of its features added."""
        raise NotImplementedError

    @abstractmethod
    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        """After loading, `require` that the view fits the model's columns, classes and rows."""

    @property
    def columns(self) -> set[str] | None:
        """The names of the columns that the view reads. None means all."""
        return None

    @property
    def reads_table(self) -> bool:
        """Whether the view reads number or category columns, whose cells may be unknown."""
        return False

    @property
    def importance(self) -> np.ndarray | None:
        """How much each number and category column counts, on any scale, if the view can tell."""
        return None

    @property
    def column_information(self) -> np.ndarray | None:
        """As `importance`, but only to rank the columns for people: no prediction depends on it."""
        return self.importance

    @property
    def feature_importance(self) -> np.ndarray | None:
        """How much each feature of the view's source counts, on any scale, if the view can tell."""
        return None

    @property
    def has_own_threads(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Candidate:
    """A tuned view on offer to the pool.

    Its evidence on a row must owe nothing to the labels of that row's unit. Whatever is learned
    from labels is either subtracted again or fitted out of fold. The few settings that are tuned
    on the validation rows themselves are counted in `n_tuned`.
    """

    family: Family
    name: str  # for people, and unique: "word pairs", "weighted columns, manhattan"
    settings: dict[str, Any]  # plain JSON values: {"k": 9, "width": 0.1}
    cost: float  # rough microseconds to score one row, its features included
    evidence: np.ndarray  # left out, float32, finite, (validation rows, classes)
    build: Callable[[], View]  # called only if the pool keeps this candidate
    familiarity: np.ndarray | None = None  # left out, of each validation row; None means all 1
    n_tuned: int = 1
    # The pool's weights are shrunk toward these, scaled to add up to 1. With 0, a view gets
    # weight only where the data shows that it helps.
    default_weight: float = 1.0
    lists_top_features: bool = False
    # By-products of tuning, for the summary.
    curves: tuple[TuningCurve, ...] = ()
    nearest_rows: np.ndarray | None = None  # left out, of each validation row; -1 if it has none
    column_accuracy: dict[str, float] = field(default_factory=dict)  # of single columns, left out
