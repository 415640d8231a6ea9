"""The fitted view: the nearest training rows vote."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.neighbours.metrics import LinearMetric, TermGains
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.features.columns import Schema
from nearbayes.neighbors import LabelledIndex, NeighbourLabels, Voters, VotingRule
from nearbayes.neighbors.voting import log_shares
from nearbayes.runtime.forks import cached_property
from nearbayes.search import Neighbours
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class NeighboursView(FeatureView, tag="neighbours_view"):
    family = "knn"

    metric: LinearMetric | TermGains | None  # maps features to the space that is searched
    index: LabelledIndex
    voting: VotingRule
    radius: float = np.inf  # a query whose nearest row is farther than this is unfamiliar

    def score(self, features: Any) -> np.ndarray:
        return vote_evidence(self.voting, self._search(features))

    def evidence(self, cache: FeatureCache) -> np.ndarray:
        return vote_evidence(self.voting, cache.get(self._neighbours))

    def familiarity(self, cache: FeatureCache) -> np.ndarray | None:
        of_features = super().familiarity(cache)
        if self.radius == np.inf:
            return of_features
        of_distance = distance_familiarity(cache.get(self._neighbours), self.radius)
        return of_distance if of_features is None else np.minimum(of_distance, of_features)

    def voters(self, cache: FeatureCache) -> Voters:
        """The index knows duplicates by their first row, so find one that has the voter's label."""
        voters, counts = self.voting.voters(cache.get(self._neighbours)), self.index.label_counts
        rows = voters.rows.copy()
        for at in np.flatnonzero((rows >= 0) & (counts.labels[rows] != voters.labels)):
            alike = counts.duplicates.originals == rows[at]
            rows[at] = (alike & (counts.labels == voters.labels[at])).argmax()
        return replace(voters, rows=rows)

    @cached_property
    def columns(self) -> set[str] | None:
        if isinstance(self.source, TableSpace) and self.importance is not None:
            return {self.source.levels.names[at] for at in np.flatnonzero(self.importance)}
        return self.source.columns

    @cached_property
    def importance(self) -> np.ndarray | None:
        if not (isinstance(self.source, TableSpace) and isinstance(self.metric, LinearMetric)):
            return None
        columns, factors = self.metric.columns, self.metric.factors.astype(float)
        squares = (factors**2).reshape(len(columns), -1).sum(axis=1)
        # An indicator varies less than a standardised number does.
        return self.source.by_column(squares * self.source.variances[columns], columns)

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        width = self.source.width
        width = width if self.metric is None else self.metric.checked_width(width)
        require(self.index.searcher.rows.shape == (n_rows, width), "the indexed rows")
        require(self.index.label_counts.classes == n_classes, "the indexed rows' labels")
        require(self.radius > 0, "the radius of the training rows")

    def nearest(self, cache: FeatureCache, count: int, *, ties: bool) -> Neighbours:
        """The nearest distinct rows, however few of them vote."""
        features = self._known_features(cache)
        queries = features if self.metric is None else self.metric(features)
        return self.index.searcher.search(queries, count, ties=ties)

    def _known_features(self, cache: FeatureCache) -> Any:
        """The distance skips unknown features, unless the metric mixes them with the others."""
        features, unknown = self.features(cache), self.source.unknown_features(cache)
        if unknown is not None and not self._mixes_features:
            features = np.where(unknown, np.float32(np.nan), features)
        return features

    def _neighbours(self, cache: FeatureCache) -> NeighbourLabels:
        features = self._known_features(cache)
        if cache.left_out is None:
            return self._search(features)
        found = self._search(features, extra=1)
        own = self.index.label_counts.duplicates.originals_of(cache.left_out).repeat(found.sizes)
        return found.where(found.rows != own)

    @property
    def _mixes_features(self) -> bool:
        return isinstance(self.metric, LinearMetric) and self.metric.factors.ndim == 2

    def _search(self, features: Any, extra: int = 0) -> NeighbourLabels:
        queries = features if self.metric is None else self.metric(features)
        return self.index.query(queries, self.voting.k + extra)


def vote_evidence(voting: VotingRule, neighbours: NeighbourLabels) -> np.ndarray:
    return log_shares(voting.probabilities(neighbours), neighbours.prior)


def distance_familiarity(neighbours: NeighbourLabels, radius: float) -> np.ndarray:
    """(radius / distance to the nearest row)^2, and at most 1."""
    if radius == np.inf:
        return np.ones(len(neighbours))
    return np.maximum(neighbours.nearest / radius, 1) ** -2
