"""The fitted view. Its counts add, so it can be updated and streamed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.likelihood.term_odds import term_odds
from nearbayes.auto.views.protocol import Contribution, against_rest
from nearbayes.auto.views.sources.protocol import FeatureSource, FeatureView
from nearbayes.auto.views.sources.table_columns import TableColumns
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.auto.views.sources.vectors import VectorColumn
from nearbayes.bayes import Bernoulli, TermCounts
from nearbayes.features.columns import Schema
from nearbayes.features.matrices import with_values
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_RANKED_COLUMNS = 5000  # the commonest columns of a sparse matrix, for `top_features`
_RANKED_VALUES, _BLOCK_VALUES = 1 << 24, 1 << 20  # columns x classes


@dataclass(frozen=True, eq=False)
class LikelihoodView(FeatureView, tag="likelihood_view"):
    """evidence = scale x log P(features | class)"""

    family = "bayes"

    likelihood: Any
    smoothing: float
    scale: float = 1.0
    cancels_prior: bool = False  # the textbook's complement rule uses no prior

    def score(self, features: Any) -> np.ndarray:
        scores = self._scorer(as_input(type(self.likelihood), features))
        scores *= self.scale
        return scores - np.log(self.likelihood.class_count) if self.cancels_prior else scores

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        """Bernoulli's evidence from absent terms belongs to the row as a whole."""
        features = self.features(cache)
        if not isinstance(self.likelihood, TermCounts):
            toward, against = (self._scorer.by_column(features, labels) for labels in contrast)
            return self.source.attributions(cache, self.scale * (toward - against))
        terms = sparse.csr_array(as_input(type(self.likelihood), features))
        if not terms.data.all():  # other views of these rows have no entries for stored zeros
            (terms := terms.copy()).eliminate_zeros()
        if isinstance(self.likelihood, Bernoulli):
            terms = with_values(terms, 1.0 * (terms.data > 0))
        return self.source.attributions(cache, term_odds(self._scorer, terms, contrast, self.scale))

    @property
    def column_information(self) -> np.ndarray | None:
        if not isinstance(source := self.source, TableColumns):
            return None
        return np.bincount(source.feature_columns, self.feature_importance, source.levels.width)

    @property
    def feature_importance(self) -> np.ndarray:
        """A column's information on the class, or a term's count x the variance of its weights."""
        prior = self.likelihood.class_count / self.likelihood.class_count.sum()
        if not isinstance(self.likelihood, TermCounts):
            return np.maximum(self._scorer.information(prior), 0)
        totals = self.likelihood.term_totals
        variances, used = np.zeros(len(totals)), np.flatnonzero(totals)
        for terms in np.array_split(used, len(used) * len(prior) // _BLOCK_VALUES + 1):
            weights = self._scorer.weights(terms)
            variances[terms] = (weights - (weights @ prior)[:, None]) ** 2 @ prior
        return totals * variances

    def top_features(self, count: int, prior: np.ndarray | None = None) -> list[list[Contribution]]:
        if not (isinstance(self.source, VectorColumn) and isinstance(self.likelihood, TermCounts)):
            return super().top_features(count, prior)
        totals = self.likelihood.term_totals
        terms = np.argsort(-totals, kind="stable")[:_RANKED_COLUMNS]
        terms = terms[: _RANKED_VALUES // len(self.likelihood.class_count)]
        evidence = self._scorer.weights(terms)
        evidence -= evidence.mean(axis=1, keepdims=True)
        ranked = np.argsort(-evidence.T * np.sqrt(totals[terms]), axis=1)[:, :count]
        odds = against_rest(evidence, prior, ranked, np.arange(len(ranked))[:, None])
        name = self.source.name
        return [
            [Contribution(name, f"column {t}", one) for t, one in zip(*row, strict=True)]
            for row in zip(terms[ranked].tolist(), odds.tolist(), strict=True)
        ]

    def with_classes(self, update: UpdateBatch) -> Self:
        if update.n_classes == len(self.likelihood.class_count):
            return self
        grown = self.likelihood.with_classes(update.old_classes, update.n_classes)
        return replace(self, likelihood=grown)

    def count(self, update: UpdateBatch) -> Any:
        source = update.get(self.source.extended)
        labelled = update.labels, update.n_classes, update.weights
        return count_rows(type(self.likelihood), source, update.get(source.transform), *labelled)

    def merge_counts(self, parts: list[Any], numbering: dict[Any, Any]) -> Any:
        if isinstance(source := self.source, TermSource):
            return parts[0].followed_by(parts[1:]).with_terms(*numbering[source.bags[0]])
        if isinstance(source, TableColumns) and source.variant == "categorical":
            maps, levels = numbering[source.levels]
            values = list(map(np.arange, replace(source, levels=levels).n_categories))
            codes = ([new_levels[at][1:] - 1 for at in source.indices] for new_levels in maps)
            parts = [part.with_values(new, values) for part, new in zip(parts, codes, strict=True)]
        if isinstance(source, TableColumns) and source.variant == "indicators":
            (maps, levels), step = numbering[source.levels], len(source.indices)
            indices = [np.full(part.n_terms, -1) for part in parts]
            for terms, new_levels in zip(indices, maps, strict=True):
                for position, new in enumerate(new_levels[at] for at in source.indices):
                    terms[position::step][1 : len(new)] = new[1:] * step + position
            width = replace(source, levels=levels).width
            return parts[0].followed_by(parts[1:]).with_terms(np.concatenate(indices), width)
        return sum(parts[1:], parts[0])

    def with_counts(self, counts: Any, source: FeatureSource) -> Self:
        return replace(self, source=source, likelihood=self.likelihood + counts)

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        shape = len(self.likelihood.class_count), self.likelihood.width
        require(shape == (n_classes, self.source.width), "the shape of a view")
        require(0 <= self.smoothing < np.inf and 0 < self.scale < np.inf, "a view's settings")

    @cached_property
    def _scorer(self) -> Any:
        return self.likelihood.scorer(self.smoothing)


def as_input(kind: type, features: Any) -> Any:
    """For Bernoulli, a stored value of either sign is present."""
    return abs(features) if kind is Bernoulli and sparse.issparse(features) else features


def count_rows(kind: Any, source: FeatureSource, features: Any, *labelled: Any) -> Any:
    """A likelihood of this kind, from features and (labels, number of classes, weights)."""
    if isinstance(source, TableColumns) and source.variant == "categorical":
        labelled += (source.n_categories,)
    return kind.count(as_input(kind, features), *labelled)
