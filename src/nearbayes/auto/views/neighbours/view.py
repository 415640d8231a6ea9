"""The fitted view: the nearest training rows vote."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.views.cache import FeatureCache
from nearbayes.auto.views.neighbours.metrics import LinearMetric, TermGains
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.features.columns import Schema
from nearbayes.neighbors import LabelledIndex, NeighbourLabels, Voters, VotingRule
from nearbayes.neighbors.voting import log_shares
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

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        width = self.source.width
        width = width if self.metric is None else self.metric.checked_width(width)
        require(self.index.searcher.rows.shape == (n_rows, width), "the indexed rows")
        require(self.index.label_counts.classes == n_classes, "the indexed rows' labels")
        require(self.radius > 0, "the radius of the training rows")

    def _neighbours(self, cache: FeatureCache) -> NeighbourLabels:
        return self._search(self.features(cache))

    def _search(self, features: Any) -> NeighbourLabels:
        queries = features if self.metric is None else self.metric(features)
        return self.index.query(queries, self.voting.k)


def vote_evidence(voting: VotingRule, neighbours: NeighbourLabels) -> np.ndarray:
    return log_shares(voting.probabilities(neighbours), neighbours.prior)


def distance_familiarity(neighbours: NeighbourLabels, radius: float) -> np.ndarray:
    """(radius / distance to the nearest row)^2, and at most 1."""
    if radius == np.inf:
        return np.ones(len(neighbours))
    return np.maximum(neighbours.nearest / radius, 1) ** -2
