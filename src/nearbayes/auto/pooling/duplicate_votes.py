"""The vote of training rows that are identical to the query, or nearly so.

The pool is tuned with duplicates left out, so it never learns how far to trust one. Training rows
that have a duplicate show that. With n such rows, of which n_c are in class c:

    P(c) = (n_c + pool_weight x the pool's P(c)) / (n + pool_weight)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.auto.rows.hashes import RowHasher
from nearbayes.auto.rows.near_duplicates import Linkage
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.validation.task import Task
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.runs import ranges
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_POOL_WEIGHTS = np.geomspace(0.01, 100, 17)
_MIN_ROWS = 20  # that have a duplicate
_MIN_GAIN = 3.0  # in total log loss; less is within chance


@dataclass(frozen=True, eq=False)
class DuplicateVotes(Stored, tag="duplicate_votes"):
    schema: Schema  # rows are compared in its required columns
    hashes: np.ndarray  # of the distinct rows, or of the clusters of `linkage`; ascending
    votes: Any  # CSR, (hashes, classes)
    pool_weight: float
    linkage: Linkage | None

    @classmethod
    def fit(
        cls, task: Task, schema: Schema, validating: np.ndarray, probabilities: np.ndarray
    ) -> Self | None:
        """From the pool's left-out probabilities of some rows. None if duplicates add nothing."""
        row_hashes = task.unit_hashes
        if task.linkage is None:
            row_hashes = RowHasher(schema, schema.optional)(task.examples.batch)[
                task.first_examples
            ]
        # These votes are not discounted: a row that comes often is the likeliest to come again.
        ordinary = task.row_weight * np.median(task.examples.weights)
        weights = np.bincount(task.batch_rows, task.examples.weights) / ordinary
        hashes, distinct = np.unique(row_hashes, return_inverse=True)
        votes = csr_array((weights, (distinct, task.labels)), (len(hashes), task.n_classes))
        # A file that was pasted twice shows nothing of how often true repeats agree.
        repeats = np.bincount(task.batch_rows)
        own = weights[validating] / (repeats // np.gcd.reduce(repeats))[validating]
        distinct, labels = distinct[validating], task.labels[validating]
        others = votes.sum(axis=1)[distinct] - own
        rows = np.flatnonzero(others > 1e-9 * own)
        if len(rows) < _MIN_ROWS:
            return None
        agreeing = np.maximum(votes[distinct[rows], labels[rows]] - own[rows], 0)
        pooled = np.maximum(probabilities[rows, labels[rows]], 1e-15)
        tried = _POOL_WEIGHTS[:, None]
        gains = np.log((agreeing / pooled + tried) / (others[rows] + tried)).sum(axis=1)
        # One pseudo-row that disagrees keeps a few agreeing duplicates from meaning certainty.
        best = np.argmax(gains + np.log(_POOL_WEIGHTS / (1 + _POOL_WEIGHTS)))
        if gains[best] < _MIN_GAIN:
            return None
        return cls(schema, hashes, votes, float(_POOL_WEIGHTS[best]), task.linkage)

    def apply(self, batch: Batch, log_probabilities: np.ndarray) -> np.ndarray:
        hashes = self.linkage.find(self.schema, batch) if self.linkage else self._hasher(batch)
        found = HashSketch(self.hashes).find(hashes)
        (rows,) = (found >= 0).nonzero()
        if not len(rows):
            return log_probabilities
        starts, found = self.votes.indptr, found[rows]
        # SciPy's row indexing alone would cost a single query a tenth of a millisecond.
        sizes = starts[found + 1] - starts[found]
        firsts, entries = ranges(starts[found], sizes)
        voted = rows.repeat(sizes), self.votes.indices[entries]
        votes = self.votes.data[entries] / self.pool_weight
        result = log_probabilities.copy()
        result[voted] = np.logaddexp(result[voted], np.log(votes))
        result[rows] -= np.log1p(np.add.reduceat(votes, firsts[:-1]))[:, None]
        return result

    @cached_property
    def _hasher(self) -> RowHasher:
        return RowHasher(self.schema, self.schema.optional)

    def _loaded(self) -> None:
        sizes = np.diff(self.votes.indptr)
        require(self.hashes.shape == sizes.shape and sizes.min() > 0, "duplicates' votes")
        require(self.pool_weight > 0 and self.votes.data.min() > 0, "duplicates' votes")
