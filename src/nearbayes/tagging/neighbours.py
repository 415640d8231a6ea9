"""The KNN view of a tagger: one search, whose neighbours vote on every tag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.neighbours.metrics import LinearMetric, TermGains
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.search import Neighbours, Searcher
from nearbayes.storage.stored import Stored, require

K = 40
# A vote falls from 1 at the nearest row to 0 at the K-th, as in Dudani's rule, and is raised to
# each of these powers: a wide and a narrow kernel. Rows that tie with the K-th have no vote.
POWERS = 1, 6
_PRIOR_VOTES = 1.0  # cast as the base rates
_MIN_ROWS = 12  # to learn a metric from


@dataclass(frozen=True, eq=False)
class TagNeighbours(Stored, tag="tag_neighbours"):
    """Equal rows are searched once, as the first of them."""

    source: FeatureSource
    metric: LinearMetric | TermGains | None
    searcher: Searcher
    tag_weights: Any  # CSR of (rows, tags): the weight of a row's copies that have the tag
    row_weights: np.ndarray  # that of all its copies

    def search(self, features: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest rows, their distances and their votes, each of the shape (queries, k)."""
        found = self.searcher.search(_points(features, self.metric), K, ties=False)
        shape = len(found.starts) - 1, -1
        rows, distances = found.rows.reshape(shape), found.distances.reshape(shape)
        gaps = distances[:, -1:] - distances
        votes = np.divide(gaps, gaps[:, :1], out=np.zeros(gaps.shape), where=gaps[:, :1] > 1e-6)
        return rows, distances, votes

    def nearest(self, cache: FeatureCache, count: int) -> Neighbours:
        points = _points(cache.get(self.source.transform), self.metric)
        return self.searcher.search(points, count, ties=False)

    def indexed_rows(self) -> np.ndarray:
        """For each training row, the first of its copies."""
        rows = np.arange(len(self.row_weights))
        originals = Duplicates.find(self.searcher.rows, None).originals_of(rows)
        return np.where(self.row_weights > 0, rows, originals)

    def evidence(self, features: Any) -> list[np.ndarray]:
        """For each of POWERS, the log-odds of the votes less those of the base rates."""
        rows, _, votes = self.search(features)
        rates = base_rates(self.tag_weights.sum(axis=0), self.row_weights.sum())
        starts, found = np.arange(len(rows) + 1) * rows.shape[1], []
        for power in POWERS:
            parts = votes.ravel() ** power, rows.ravel(), starts
            kernel = sparse.csr_array(parts, (len(rows), len(self.row_weights)))
            totals = (kernel @ self.row_weights)[:, None] + _PRIOR_VOTES
            shares = ((kernel @ self.tag_weights).toarray() + _PRIOR_VOTES * rates) / totals
            found.append(logit(np.minimum(shares, 1 - 1e-12)) - logit(rates))
        return found

    def _loaded(self) -> None:
        n_rows = self.searcher.rows.shape[0]
        require(self.row_weights.shape == (n_rows,) == self.tag_weights.shape[:1], "the voters")
        if isinstance(self.metric, TermGains) and isinstance(self.source, TermSource):
            self.metric.checked_width(len(self.source.bags[0].vocabulary))
        else:
            require(self.metric is None or self.metric.checked_width(self.source.width) > 0, "axes")


def base_rates(tag_weights: np.ndarray, total: float) -> np.ndarray:
    """Each tag's share of the rows, kept a tenth of a row away from 0 and 1."""
    margin = 0.1 / max(total, 1)
    return np.clip(tag_weights / total, margin, 1 - margin)


def fit_neighbours(
    task: Task, cache: FeatureCache, source: FeatureSource, tags: Any
) -> tuple[TagNeighbours, np.ndarray]:
    """The view, and its evidence (POWERS, validation rows, tags), each row searched out of fold."""
    if isinstance(source, Levels):
        source = TableSpace.fit(task, source, cache.get(source.transform), "blend")
    features = cache.get(source.transform)
    features = features[0] if isinstance(features, list) else features  # the bag of words
    is_table = isinstance(source, TableSpace)

    def fit(rows: np.ndarray) -> TagNeighbours:
        metric = _metric(task, source, features, rows)
        points = _points(features, metric)
        originals = Duplicates.find(points, None).originals_of(rows)
        copies = sparse.csr_array((task.weights[rows], (originals, rows)), (len(task.batch),) * 2)
        distance, members = "manhattan" if is_table else "cosine", np.unique(originals)
        searcher = Searcher(points, distance, members=members, k=K)
        return TagNeighbours(source, metric, searcher, copies @ tags, copies.sum(axis=1))

    evidence = np.zeros((len(POWERS), len(task.validation_rows), tags.shape[1]), np.float32)
    for split in task.folds.refit_splits():
        queries = features[task.validation_rows[split.positions]]
        evidence[:, split.positions] = fit(split.training_rows).evidence(queries)
    return fit(task.folds.shuffled), evidence


def _metric(
    task: Task, source: FeatureSource, features: Any, rows: np.ndarray
) -> LinearMetric | TermGains | None:
    """Rare words count for more. A table's columns are weighted, by the tags of these rows only."""
    # Imported here, because predicting needs none of the code that tunes views.
    from nearbayes.auto.views.neighbours.nca import MAX_DRAWN_ROWS, nca_weights, pruned

    if isinstance(source, TermSource):
        return TermGains(np.sqrt(source.bags[0].weights.idf, dtype=np.float32), 0.2)
    if not isinstance(source, TableSpace) or len(rows) < _MIN_ROWS:
        return None
    rows = rows[:MAX_DRAWN_ROWS]
    known = task.labels[rows], task.unit_hashes[rows], task.weights[rows]
    points = features[rows]
    return LinearMetric.diagonal(pruned(nca_weights(points, *known), points.var(0, dtype=float)))


def _points(features: Any, metric: LinearMetric | TermGains | None) -> Any:
    features = features[0] if isinstance(features, list) else features
    return features if metric is None else metric(features)
