"""A fitted tagger: one immutable value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.features.columns import Batch, Schema
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require
from nearbayes.tagging.features import familiarity
from nearbayes.tagging.linear import TagWeights
from nearbayes.tagging.neighbours import TagNeighbours
from nearbayes.tagging.results import TagEvaluation, TagSummary
from nearbayes.tagging.stacking import N_INPUTS, Inputs
from nearbayes.tagging.tag_sets import FORMS, TagSets

_BLOCK_VALUES = 4_000_000  # letters, numbers and scores in one block of predictions
_FEW_ROWS, _RARE = 30, 5
_MIN_GAIN = 0.01  # the share of the base rates' log loss that a useful model saves


@dataclass(frozen=True, eq=False)
class TagModel(Stored, tag="tag_model"):
    schema: Schema
    screen: CellScreen | None
    examples: Examples  # its labels are strata, and not tags
    tags: np.ndarray
    tag_matrix: Any  # of the examples
    form: str  # that of the y in training
    linear: list[TagWeights]
    mean_scores: np.ndarray
    neighbours: TagNeighbours
    base_rates: np.ndarray
    coefficients: np.ndarray  # (inputs, tags); see `stacking`
    thresholds: np.ndarray
    left_out_by: str
    estimate: TagEvaluation | None

    @property
    def tag_sets(self) -> TagSets:
        return TagSets(self.tags, self.tag_matrix, self.form)

    def read(self, X: Any) -> Batch:
        """The rows to predict. A warning names the columns that seem to have changed."""
        batch = self.schema.read(X)
        if self.screen is not None:
            self.screen.warn(self.schema, batch, len(self.examples))
        return batch

    def features(self, batch: Batch) -> FeatureCache:
        return FeatureCache(batch) if self.screen is None else self.screen.apply(batch)

    def inputs(self, cache: FeatureCache) -> Inputs:
        linear = np.sum([view.scores(cache) for view in self.linear], axis=0, dtype=float)
        votes = self.neighbours.evidence(cache.get(self.neighbours.source.transform))
        known = [familiarity(view.source, cache) for view in self.linear]
        views = [linear, *(known[0][:, None] * evidence for evidence in votes)]
        return Inputs.of(views, self.mean_scores, logit(self.base_rates), np.max(known, axis=0))

    def probabilities(self, batch: Batch) -> Iterator[np.ndarray]:
        """Those of one block of rows after another, so that the memory is bounded."""
        size = 1 + int(_BLOCK_VALUES / (batch.row_size + 4 * len(self.tags)))
        for start in range(0, len(batch), size):
            block = batch if len(batch) <= size else batch.take(slice(start, start + size))
            yield expit(self.inputs(self.features(block)).log_odds(self.coefficients))

    def count_seen(self, batch: Batch, tag_sets: TagSets) -> int:
        """How many of these rows, with the same tags, were trained on."""
        return int(np.isin(tag_sets.hashes(hash_rows(self.schema, batch)), self._hashes).sum())

    @cached_property
    def expects_repeats(self) -> bool:
        """Whether the training rows were few distinct ones, which new rows will repeat."""
        return self.left_out_by == "row" and len(np.unique(self._hashes)) < len(self._hashes)

    @cached_property
    def _hashes(self) -> np.ndarray:
        return self.tag_sets.hashes(hash_rows(self.schema, self.examples.batch))

    @cached_property
    def summary(self) -> TagSummary:
        rows = np.bincount(self.tag_matrix.indices, minlength=len(self.tags))
        notes, estimate = list(self.schema.notes), self.estimate
        if n_rare := np.count_nonzero(rows < _RARE):
            notes.append(f"Tags with under {_RARE} rows, of which little is known: {n_rare:,}.")
        if estimate is None:
            notes.append("No row could be left out, so there is no estimate. Give more rows.")
        elif estimate.rows < _FEW_ROWS:
            notes.append(f"Little is known from {estimate.rows} rows, and the estimate is rough.")
        elif estimate.log_loss > (1 - _MIN_GAIN) * estimate.base_log_loss:
            notes.append(
                "The model is not clearly better than the tags' base rates. It needs more rows, "
                "or columns that say more about the tags."
            )
        counts = self.tags.tolist(), rows.tolist()
        return TagSummary(len(self.examples), *counts, self.left_out_by, estimate, notes)

    def _loaded(self) -> None:
        n_rows, n_tags = len(self.examples.batch), len(self.tags)
        self.schema.check(self.examples.batch)
        if self.screen is not None:
            self.screen.check(self.schema)
        by_tag = self.mean_scores, self.base_rates, self.thresholds, *self.coefficients
        require(len(self.coefficients) == N_INPUTS and self.form in FORMS, "the tagger's settings")
        require(all(a.shape == (n_tags,) and np.isfinite(a).all() for a in by_tag), "the tags")
        require(((self.base_rates > 0) & (self.base_rates < 1)).all(), "the base rates")
        shapes = self.tag_matrix.shape, self.neighbours.tag_weights.shape
        require(set(shapes) == {(n_rows, n_tags)}, "the rows' tags")
        require({view.weights.shape[1] for view in self.linear} == {n_tags}, "the tags' weights")
        for source in (self.neighbours.source, *(view.source for view in self.linear)):
            source.check(self.schema, n_tags + 1)  # top words have a last class for all rows
