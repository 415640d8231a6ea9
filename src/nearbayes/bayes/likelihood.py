"""What every likelihood offers: statistics that add, and log-likelihoods from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.scorer import Scorer
from nearbayes.runtime.threads import WORTH_A_THREAD, map_threads, thread_count
from nearbayes.storage.stored import Uncached, require

Table = TypeVar("Table")


@dataclass(frozen=True, eq=False)
class Likelihood(Uncached, ABC):
    """Sufficient statistics of labelled rows. Each kind has a class method
    `count(X, labels, n_classes, weights)` that makes them from integer labels."""

    smooths_by_column: ClassVar[bool] = False  # whether alpha may differ between columns
    class_count: np.ndarray

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    def read(self, X: Any) -> Any:
        """Convert an estimator's checked rows to the form that the other methods take."""
        return X

    @abstractmethod
    def __add__(self, other: Self) -> Self:
        """The statistics of both sets of rows, which have the same classes."""

    @abstractmethod
    def with_classes(self, indices: np.ndarray, n_classes: int) -> Self:
        """The same statistics among more classes, in which class c is now `indices[c]`."""

    @abstractmethod
    def scorer(self, *settings: Any, **named: Any) -> Scorer:
        """Log-likelihoods under the given smoothing."""

    @abstractmethod
    def left_out(self, X: Any, plan: LeaveOutPlan, *settings: Any, **named: Any) -> np.ndarray:
        """(smoothings, queries, classes): log-likelihoods of rows of X that were counted,
        each from the statistics without its group. The first setting lists the smoothings."""

    def _loaded(self) -> None:
        require_counts(self.class_count, (len(self.class_count),))
        require(len(self.class_count) > 0, "the classes")


def require_counts(counts: np.ndarray, shape: Sequence[int]) -> None:
    require(counts.dtype == np.float64 and counts.shape == tuple(shape), "the shape of the counts")
    require(bool(((counts >= 0) & (counts < np.inf)).all()), "the counts")


def class_counts(labels: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount(labels, weights, n_classes).astype(float)


def expand_axis(values: np.ndarray, indices: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """`values` moved to `indices` along an axis of the given size, among zeros."""
    wider = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]))
    wider[(slice(None),) * axis + (indices,)] = values
    return wider


def count_in_blocks(
    count_block: Callable[[int, int], Table], rows: int, n_values: int, table_size: int
) -> list[Table]:
    """Count in threads. Each has its own table, so small inputs get fewer threads."""
    n = max(min(thread_count(), n_values // WORTH_A_THREAD, n_values // (4 * table_size + 1)), 1)
    return map_threads(lambda b: count_block(rows * b // n, rows * (b + 1) // n), range(n))
