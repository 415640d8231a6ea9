"""A fitted classifier."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from nearbayes.auto.base_model import BaseModel, ExampleSearch
from nearbayes.auto.drift.reference import Assessment, is_unfamiliar
from nearbayes.auto.pooling.decisions import choose_classes, class_costs
from nearbayes.auto.pooling.fading import fit_fading
from nearbayes.auto.pooling.pool import NEARLY_COMPLETE, Pool
from nearbayes.auto.pooling.scores import KeptScores
from nearbayes.auto.results.summary import Summary
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.counted import CountedRows
from nearbayes.auto.rows.hashes import hash_rows, with_labels
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.views.neighbours.view import NeighboursView
from nearbayes.auto.views.protocol import View
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads, thread_count
from nearbayes.storage.stored import require

_MIN_THREAD_SIZE = 15_000  # letters and numbers that make a thread worthwhile
_MAX_THREADS = 4  # each costs a millisecond or two of Python, which threads cannot share


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(BaseModel, tag="model"):
    summary: Summary
    pool: Pool
    best_by_family: dict[str, Pool]  # the best view of each family, on its own
    indexed_rows: np.ndarray | None  # each example's row in the KNN views, which merge duplicates
    absent_classes: list[Any] = field(default_factory=list)  # that the options name
    kept_scores: KeptScores | None = None  # if a model of counts has made a promise

    def log_probabilities(self, batch: Batch) -> np.ndarray:
        scores, start = np.empty((len(batch), len(self.classes))), 0
        for block in map(self.score_block, self.blocks(batch)):
            scores[start : start + len(block)] = block
            start += len(block)
        return scores

    def score_block(self, batch: Batch) -> np.ndarray:
        """Log-probabilities. A view's steps run one after another, so threads split the rows."""
        if len(batch) == 1:
            return self._score(batch)
        count = int(min(batch.size / _MIN_THREAD_SIZE, _MAX_THREADS, thread_count(), len(batch)))
        with one_blas_thread():
            if count < 2 or any(view.has_own_threads for view in self.pool.views):
                return self._score(batch)
            ends = np.linspace(0, len(batch), count + 1, dtype=int).tolist()
            parts = [batch.take(slice(*rows)) for rows in pairwise(ends)]
            return np.concatenate(map_threads(self._score, parts))

    def pool_for(self, cache: FeatureCache) -> Pool:
        """The pool, with its fading curves if these rows need them."""
        if cache.unknown is None or cache.get(self.pool.known_share).min() >= NEARLY_COMPLETE:
            return self.pool
        return self._pool_with_fading

    def _score(self, batch: Batch) -> np.ndarray:
        cache = self.features(batch)
        return self.pool_for(cache).log_probabilities(cache)

    @cached_property
    def _pool_with_fading(self) -> Pool:
        """Fitting the curves takes a slow search, so a model that holds its rows puts it off."""
        examples, indexed = self.examples, self.indexed_rows
        if examples is None or indexed is None or not self.pool.uses_familiarity:
            return self.pool
        hashes = hash_rows(self.schema, examples.batch)
        curves = fit_fading(self.pool, examples, indexed, hashes, self.features)
        return replace(self.pool, fading=curves)

    def choose_classes(self, probabilities: np.ndarray) -> np.ndarray:
        return choose_classes(probabilities, self.classes, self.summary.threshold, self.costs)

    @cached_property
    def costs(self) -> np.ndarray | None:
        asked, pool = (self.summary.costs, self.summary.balanced), self.pool
        return class_costs(self.classes, *asked, pool.log_prior, pool.uniform_share)

    @cached_property
    def sketch(self) -> HashSketch:
        """The hashes of the training rows with their labels."""
        if self.examples is None:
            return self.counted.sketch
        hashes = hash_rows(self.schema, self.examples.batch)
        return HashSketch.of(with_labels(hashes, self.classes, self.examples.labels), len(hashes))

    def count_seen(self, batch: Batch, labels: np.ndarray) -> float:
        """How many of these rows were trained on, unless repeats are to be expected."""
        if self.expects_repeats:
            return 0.0
        known = labels >= 0
        hashes = with_labels(hash_rows(self.schema, batch)[known], self.classes, labels[known])
        return self.sketch.count_seen(hashes)

    @property
    def counted(self) -> CountedRows:
        """Only a model of counts may be asked."""
        assert isinstance(self.training, CountedRows)
        return self.training

    @property
    def views(self) -> list[View]:
        return [view for pool in (self.pool, *self.best_by_family.values()) for view in pool.views]

    @property
    def n_rows(self) -> int:
        return self.summary.rows

    @property
    def class_rows(self) -> list[int]:
        return self.summary.class_rows

    @property
    def accuracy(self) -> float | None:
        return self.summary.accuracy

    @property
    def is_calibrated(self) -> bool:
        return self.pool.uses_familiarity

    def _search(self) -> ExampleSearch | None:
        """That of the KNN view with the most weight."""
        view = self.pool.first_view("knn")
        if not isinstance(view, NeighboursView) or self.indexed_rows is None:
            return None
        indexed = view.index.label_counts.duplicates.originals_of(self.indexed_rows)
        return ExampleSearch(partial(view.nearest, ties=False), indexed)

    def labels_of(self, examples: np.ndarray) -> np.ndarray:
        assert self.examples is not None
        return self.classes[self.examples.labels[examples]]

    def _assess(self, cache: FeatureCache) -> Assessment:
        pool = self.pool_for(cache)
        probabilities = np.exp(pool.log_probabilities(cache))
        chosen = self.choose_classes(probabilities)
        familiarity = [output.view.familiarity(cache) for output in pool.outputs(cache)]
        confidence = probabilities[np.arange(len(chosen)), chosen]
        return Assessment(probabilities, confidence, is_unfamiliar(familiarity, len(chosen)))

    def alone(self, family: str) -> Model:
        """One family's best view. The scores that drift is tested against were the pool's."""
        if family not in self.best_by_family:
            present = " and ".join(self.best_by_family)
            raise InputError(f"This model has no {family!r} view, only {present}.")
        line = next(line for line in self.summary.head_to_head if line.family == family)
        pool, training, indexed = self.best_by_family[family], self.training, self.indexed_rows
        if family == "bayes" and self.held is not None:
            training, indexed = self._as_counted(), None
        return replace(
            self,
            schema=pool.narrowed(self.schema),
            training=training,
            reference=self.reference and replace(self.reference, scores=None),
            summary=replace(self.summary, threshold=line.threshold, guarantee=None),
            pool=pool,
            best_by_family={family: pool},
            indexed_rows=indexed,
            kept_scores=None,
        )

    def _as_counted(self) -> CountedRows:
        row_weight = self.summary.rows / float(self.pool.class_weights.sum())
        sketch = self.sketch.plus(np.zeros(0, np.uint64))
        return CountedRows(sketch, row_weight, [], self.training.id_column)

    def _loaded(self) -> None:
        super()._loaded()
        pools, indexed = [self.pool, *self.best_by_family.values()], self.indexed_rows
        require(all(pool.bias.shape == self.classes.shape for pool in pools), "the classes")
        require((indexed is None) == (self.held is None), "the indexed rows")
        n_rows = 0
        if indexed is not None and self.held is not None:
            require(
                indexed.shape == (self.summary.rows,) and indexed.dtype.kind == "i", "row counts"
            )
            n_rows = int(indexed.max()) + 1
            require(n_rows <= len(indexed) and np.bincount(indexed).all(), "the indexed rows")
            found, weights = self.held.labels.as_classes, self.held.metadata.weights
            present = np.unique(found.labels[weights[found.rows] > 0])
            require(len(present) == len(self.classes), "the stored rows' labels")
        if (kept := self.kept_scores) is not None:
            require(kept.evidence.shape[1:] == self.classes.shape, "the kept scores")
        for view in set(self.views):
            view.check(self.schema, len(self.classes), n_rows)
