"""Experiments with plain KNN and Naive Bayes on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from nearbayes.auto.analysis.plain_features import PlainFeatures
from nearbayes.bayes import LeaveOutPlan
from nearbayes.insight.dependence import informative_columns
from nearbayes.neighbors import LabelledIndex, NeighbourLabels, VotingRule
from nearbayes.runtime.forks import cached_property

USUAL_K = 5
MAX_QUERIES = 2000  # enough to measure an error to about a point


@dataclass(frozen=True, eq=False)
class ExperimentSample:
    """Rows in random order. The first are the queries, each left out with its copies or group."""

    features: PlainFeatures
    labels: np.ndarray
    n_classes: int
    units: np.ndarray | None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def queries(self) -> np.ndarray:
        return np.arange(min(len(self), MAX_QUERIES))

    def neighbours(self, rows: Any, k: int, queries: np.ndarray) -> NeighbourLabels:
        metric = "cosine" if sparse.issparse(rows) else "euclidean"
        rows = rows if sparse.issparse(rows) else np.ascontiguousarray(rows)
        labelled_index = LabelledIndex.fit(rows, self.labels, self.n_classes, None, metric, k=k)
        return labelled_index.left_out(k, queries, "row" if self.units is None else self.units)

    def misses(self, neighbours: NeighbourLabels, k: int, queries: np.ndarray) -> np.ndarray:
        """Which queries an equal vote of k neighbours gets wrong."""
        return VotingRule(k).probabilities(neighbours).argmax(axis=1) != self.labels[queries]

    def knn_misses(self, rows: Any) -> np.ndarray:
        """Which queries the usual KNN gets wrong, if the sample is given as `rows`."""
        return self.misses(self.neighbours(rows, USUAL_K, self.queries), USUAL_K, self.queries)

    def bayes_scores(self, likelihood: Any, rows: Any, alphas: Sequence[float]) -> np.ndarray:
        """Plain Naive Bayes' log-probabilities, as (alphas, queries, classes)."""
        counts = likelihood.count(rows, self.labels, self.n_classes)
        plan = LeaveOutPlan.of(self.labels, None, self.units, self.queries)
        prior = np.log(np.maximum(plan.remaining(counts.class_count), 1e-9))
        return log_softmax(counts.left_out(rows, plan, alphas) + prior, axis=2)

    @cached_property
    def table_misses(self) -> np.ndarray:
        return self.knn_misses(self.features.table)

    @cached_property
    def informative(self) -> np.ndarray:
        return informative_columns(self.features, self.labels)

    @cached_property
    def informative_misses(self) -> np.ndarray:
        return self.knn_misses(
            self.features.table[:, self.informative[self.features.source_columns]]
        )


def significant_gain(before: np.ndarray, after: np.ndarray) -> float:
    """The fall in error between two sets of misses; 0 if it is under a point or within chance."""
    changes = before.astype(float) - after
    gain = float(changes.mean())
    return gain if gain >= max(0.01, 2.5 * changes.std() / len(changes) ** 0.5) else 0.0
