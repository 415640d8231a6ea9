"""The vote of training rows that are identical to the query.

The pool is tuned with copies left out, so it never learns how far to trust one. Rows that have a
copy show that. With n identical rows, of which n_c are in class c:

    P(c) = (n_c + doubt x pool's P(c)) / (n + doubt)
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.auto.fingerprints import Fingerprints
from nearbayes.auto.sketch import Sketch
from nearbayes.auto.task import Setup
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.runs import ranges
from nearbayes.files.stored import Stored, require

_DOUBTS = np.geomspace(0.01, 100, 17)
_FEWEST_ROWS = 20  # with a copy
_LEAST_GAIN = 3.0  # in total log loss; less is within chance


@dataclass(frozen=True, eq=False)
class Twins(Stored):
    schema: Schema
    hashes: np.ndarray  # ascending
    votes: Any  # CSR, (hashes, classes)
    doubt: float

    @classmethod
    def fit(cls, setup: Setup, probabilities: np.ndarray) -> Twins | None:
        """From the pool's left-out probabilities on the sample. None if copies tell no more."""
        task, examples = setup.task, setup.examples
        hashes, places = np.unique(setup.task.hashes, return_inverse=True)
        votes = csr_array((task.weights, (places, task.labels)), (len(hashes), task.classes))
        # A file that was pasted twice shows nothing of how often true repeats agree.
        repeats = np.bincount(examples.places)
        repeats = (repeats // np.gcd.reduce(repeats))[task.sample]
        place, label = places[task.sample], task.labels[task.sample]
        own = task.weights[task.sample] / repeats
        others = votes.sum(axis=1)[place] - own
        rows = np.flatnonzero(others > 1e-9 * own)
        if len(rows) < _FEWEST_ROWS:
            return None
        agreeing = np.maximum(votes[place[rows], label[rows]] - own[rows], 0)
        pooled = np.maximum(probabilities[rows, label[rows]], 1e-15)
        doubts = _DOUBTS[:, None]
        gains = np.log((agreeing / pooled + doubts) / (others[rows] + doubts)).sum(axis=1)
        # One imagined disagreement keeps a short run of agreeing copies from meaning certainty.
        best = np.argmax(gains + np.log(_DOUBTS / (1 + _DOUBTS)))
        if gains[best] < _LEAST_GAIN:
            return None
        return cls(task.schema, hashes, votes, float(_DOUBTS[best]))

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return Fingerprints(self.schema)

    def vote(self, batch: Batch, log_probabilities: np.ndarray) -> np.ndarray:
        places = Sketch(self.hashes).find(self._fingerprints(batch))
        (rows,) = (places >= 0).nonzero()
        if not len(rows):
            return log_probabilities
        starts, found = self.votes.indptr, places[rows]
        # SciPy's row indexing alone would cost a single query a tenth of a millisecond.
        sizes = starts[found + 1] - starts[found]
        firsts, cells = ranges(starts[found], sizes)
        voted = rows.repeat(sizes), self.votes.indices[cells]
        votes = self.votes.data[cells] / self.doubt
        result = log_probabilities.copy()
        result[voted] = np.logaddexp(result[voted], np.log(votes))
        result[rows] -= np.log1p(np.add.reduceat(votes, firsts[:-1]))[:, None]
        return result

    def _loaded(self) -> None:
        sizes = np.diff(self.votes.indptr)
        require(self.hashes.shape == sizes.shape and sizes.min() > 0, "the votes of copies")
        require(self.doubt > 0 and self.votes.data.min() > 0, "the votes of copies")
