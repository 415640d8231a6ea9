"""A fitted tagger: one immutable value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nearbayes.auto.base_model import BaseModel, ExampleSearch
from nearbayes.auto.drift.reference import Assessment, is_unfamiliar
from nearbayes.auto.results.forward import Forward
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.features.columns import Batch
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require
from nearbayes.tagging.features import familiarity
from nearbayes.tagging.linear import TagWeights
from nearbayes.tagging.neighbours import TagNeighbours
from nearbayes.tagging.results import TagEvaluation, TagSummary
from nearbayes.tagging.stacking import N_INPUTS, Inputs
from nearbayes.tagging.tag_sets import TagSets, in_form

_FEW_ROWS, _RARE = 30, 5
_MIN_GAIN = 0.01  # the share of the base rates' log loss that a useful model saves


@dataclass(frozen=True, eq=False)
class TagViews(Stored, tag="tag_views"):
    linear: list[TagWeights]
    mean_scores: np.ndarray
    neighbours: TagNeighbours
    base_rates: np.ndarray

    def inputs(self, cache: FeatureCache) -> Inputs:
        linear = np.sum([view.scores(cache) for view in self.linear], axis=0, dtype=float)
        votes = self.neighbours.evidence(cache.get(self.neighbours.source.transform))
        known = [familiarity(view.source, cache) for view in self.linear]
        views = [linear, *(known[0][:, None] * evidence for evidence in votes)]
        return Inputs.of(views, self.mean_scores, logit(self.base_rates), np.max(known, axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class TagModel(BaseModel, tag="tag_model"):
    scorer: TagViews
    coefficients: np.ndarray  # (inputs, tags); see `stacking`
    thresholds: np.ndarray
    left_out_by: str
    estimate: TagEvaluation | None
    forward: Forward | None
    notes: list[str]  # on the rows and the periods

    @cached_property
    def tag_sets(self) -> TagSets:
        """Those of the rows that the model was trained on."""
        held: Any = self.training
        return held.labels[np.flatnonzero(held.metadata.weights)]

    @property
    def views(self) -> list[Any]:
        return [self.scorer.neighbours, *self.scorer.linear]

    @property
    def n_rows(self) -> int:
        return len(self.tag_sets)

    @property
    def class_rows(self) -> list[int]:
        return np.bincount(self.tag_sets.matrix.indices, minlength=len(self.classes)).tolist()

    @property
    def accuracy(self) -> float | None:
        return None if self.estimate is None else self.estimate.exact_match

    def probabilities(self, batch: Batch) -> Iterator[np.ndarray]:
        """Those of one block of rows after another, so that the memory is bounded."""
        for block in self.blocks(batch):
            yield expit(self.scorer.inputs(self.features(block)).log_odds(self.coefficients))

    def count_seen(self, batch: Batch, tag_sets: TagSets) -> int:
        """How many of these rows, with the same tags, were trained on."""
        return int(np.isin(tag_sets.with_rows(hash_rows(self.schema, batch)), self._hashes).sum())

    def labels_of(self, examples: np.ndarray) -> np.ndarray:
        lists = in_form(self.tag_sets.matrix[examples.ravel()], self.classes, "objects")
        return lists.reshape(examples.shape)

    def _assess(self, cache: FeatureCache) -> Assessment:
        inputs = self.scorer.inputs(cache)
        return assessment(expit(inputs.log_odds(self.coefficients)), self.thresholds, inputs)

    def _search(self) -> ExampleSearch:
        view = self.scorer.neighbours
        return ExampleSearch(view.nearest, view.indexed_rows())

    @cached_property
    def _hashes(self) -> np.ndarray:
        assert self.examples is not None
        return self.tag_sets.with_rows(hash_rows(self.schema, self.examples.batch))

    @cached_property
    def summary(self) -> TagSummary:
        rows, notes, estimate = np.array(self.class_rows), list(self.notes), self.estimate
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
        return TagSummary(
            rows=self.n_rows,
            tags=self.classes.tolist(),
            tag_rows=self.class_rows,
            left_out_by=self.left_out_by,
            estimate=estimate,
            notes=notes,
            forward=self.forward,
        )

    def _loaded(self) -> None:
        require(self.held is not None and isinstance(self.held.labels, TagSets), "the rows' tags")
        super()._loaded()
        scorer, n_tags = self.scorer, len(self.classes)
        by_tag = scorer.mean_scores, scorer.base_rates, self.thresholds, *self.coefficients
        require(len(self.coefficients) == N_INPUTS, "the tagger's settings")
        require(all(a.shape == (n_tags,) and np.isfinite(a).all() for a in by_tag), "the tags")
        require(((scorer.base_rates > 0) & (scorer.base_rates < 1)).all(), "the base rates")
        shapes = self.tag_sets.matrix.shape, scorer.neighbours.tag_weights.shape
        require(set(shapes) == {(self.n_rows, n_tags)}, "the rows' tags")
        require({view.weights.shape[1] for view in scorer.linear} == {n_tags}, "the tags' weights")
        for view in self.views:
            view.source.check(self.schema, n_tags + 1)  # top words have a last class for all rows


def assessment(probabilities: np.ndarray, thresholds: np.ndarray, inputs: Inputs) -> Assessment:
    """A row's confidence is the chance that all its tags are right, if they are independent."""
    right = np.where(probabilities >= thresholds, probabilities, 1 - probabilities)
    unfamiliar = is_unfamiliar([inputs.familiarity], len(right))
    return Assessment(probabilities, right.prod(axis=1, dtype=float), unfamiliar)
