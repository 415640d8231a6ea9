"""A fitted model: one immutable value, which training and updating produce."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import DriftReference, without_scores
from nearbayes.auto.history import History
from nearbayes.auto.pooling.decisions import choose_classes, class_costs
from nearbayes.auto.pooling.fading import NEARLY_COMPLETE, fit_fading
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.results.summary import LeftOut, Summary
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows, with_labels
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.unlabelled.rows import UnlabelledRows
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads, thread_count
from nearbayes.storage.stored import Stored, require

_BLOCK_VALUES = 4_000_000  # letters, numbers and class scores in one block of predictions
_MIN_THREAD_SIZE = 15_000  # letters and numbers that make a thread worthwhile
_MAX_THREADS = 4  # each costs a millisecond or two of Python, which threads cannot share


@dataclass(frozen=True, eq=False)
class Model(Stored, tag="model"):
    schema: Schema
    classes: np.ndarray
    summary: Summary
    pool: Pool
    best_by_family: dict[str, Pool]  # the best view of each family, on its own
    training: Examples | HashSketch  # the rows if a KNN view needs them, or else their hashes
    row_weight: float  # how many of the user's ordinary rows the views count as 1
    screen: CellScreen | None  # None without a table or calibration
    update_digests: list[int]  # one for each set of rows that was given; see `digest`
    reference: DriftReference | None = None  # None in a format-1 file
    unlabelled: UnlabelledRows | None = None  # if labels are few; updates use them again
    history: History = field(default_factory=History)

    def read(self, X: Any) -> Batch:
        """The rows to predict. A warning names the columns that seem to have changed."""
        batch = self.schema.read(X)
        if self.screen is not None:
            self.screen.warn(self.schema, batch, self.summary.rows)
        return batch

    def features(self, batch: Batch) -> FeatureCache:
        return FeatureCache(batch) if self.screen is None else self.screen.apply(batch)

    def log_probabilities(self, batch: Batch) -> np.ndarray:
        scores, start = np.empty((len(batch), len(self.classes))), 0
        for block in map(self.score_block, self.blocks(batch)):
            scores[start : start + len(block)] = block
            start += len(block)
        return scores

    def blocks(self, batch: Batch) -> Iterator[Batch]:
        """The batch in blocks, so that the memory for features and scores is bounded."""
        size = 1 + int(_BLOCK_VALUES / (batch.row_size + 4 * len(self.classes)))
        for start in range(0, len(batch), size):
            yield batch if len(batch) <= size else batch.take(slice(start, start + size))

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
        held = self.training
        if not (isinstance(held, Examples) and self.pool.uses_familiarity):
            return self.pool
        curves = fit_fading(self.pool, held, hash_rows(self.schema, held.batch), self.features)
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
        if isinstance(held := self.training, HashSketch):
            return held
        hashes = hash_rows(self.schema, held.every_row())
        return HashSketch.of(with_labels(hashes, self.classes, held.labels), size=len(hashes))

    @property
    def expects_repeats(self) -> bool:
        """Whether the training rows were few distinct ones, which new rows will repeat."""
        summary = self.summary
        by_group = summary.left_out_by == "group" and summary.copies > 0.75 * summary.rows
        return by_group or (summary.left_out_by == "row" and summary.copies > 0)

    def count_seen(self, batch: Batch, labels: np.ndarray) -> float:
        """How many of these rows were trained on, unless repeats are to be expected."""
        if self.expects_repeats:
            return 0.0
        known = labels >= 0
        hashes = with_labels(hash_rows(self.schema, batch)[known], self.classes, labels[known])
        return self.sketch.count_seen(hashes)

    def with_views(
        self, views: dict[Any, Any], change: Callable[[Pool], Pool] = lambda pool: pool
    ) -> Model:
        """A counts-only model with each view replaced, and with this `change` to its two pools."""
        pool, best = (
            change(replace(one, views=[views[view] for view in one.views]))
            for one in (self.pool, self.best_by_family["bayes"])
        )
        return replace(self, pool=pool, best_by_family={"bayes": best})

    def alone(self, family: str) -> Model:
        if family not in self.best_by_family:
            present = " and ".join(self.best_by_family)
            raise InputError(f"This model has no {family!r} view, only {present}.")
        line = next(line for line in self.summary.head_to_head if line.family == family)
        return replace(
            without_scores(self),
            summary=replace(self.summary, threshold=line.threshold, guarantee=None),
            schema=self.best_by_family[family].narrowed(self.schema),
            pool=self.best_by_family[family],
            best_by_family={family: self.best_by_family[family]},
            unlabelled=None,
            history=replace(self.history, outcomes=None),
            training=self.sketch.plus(np.zeros(0, np.uint64))
            if family == "bayes"
            else self.training,
        )

    def _loaded(self) -> None:
        pools, held = [self.pool, *self.best_by_family.values()], self.training
        require(isinstance(self.schema, Schema) and isinstance(self.summary, Summary), "the model")
        require(all(pool.bias.shape == self.classes.shape for pool in pools), "the classes")
        require(
            isinstance(held, Examples | HashSketch) and self.row_weight > 0, "the training rows"
        )
        if self.screen is not None:
            self.screen.check(self.schema)
        if self.reference is not None:
            self.reference.check(self.schema, len(self.classes))
        if self.unlabelled is not None:
            self.schema.check(self.unlabelled.batch)
        n_rows = 0
        if isinstance(held, Examples):
            self.schema.check(held.batch)
            require(held.labels.max() < len(self.classes), "the stored rows' labels")
            if held.merged_rows is not None:
                self.schema.check(held.merged_rows)
            outcomes = self.history.outcomes
            require(outcomes is None or len(outcomes) == len(held), "the stored rows' outcomes")
            n_rows = len(held.batch)
        for view in {view for pool in pools for view in pool.views}:
            view.check(self.schema, len(self.classes), n_rows)


Fitted = tuple[Model, LeftOut]  # what a fit returns
