"""The fitted view: one weight for each term and class, over all the bags of all text columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.likelihood.term_odds import term_odds
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.bayes.terms.linear import LinearScorer
from nearbayes.bayes.terms.padded_csr import PaddedCsr
from nearbayes.features.columns import Schema
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class MarginView(FeatureView, tag="margin_view"):
    """Its weights are log ratios of counts, so it is listed with the Naive Bayes family."""

    family = "bayes"

    source: TermSource
    weights: list[Any]  # for each bag, a CSR matrix of (terms, classes)

    def score(self, features: Any) -> np.ndarray:
        first, *others = (scorer(matrix) for scorer, matrix in self._by_bag(features))
        return sum(others, first)

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        bags = self._by_bag(self.features(cache))
        return self.source.attributions(cache, [term_odds(*bag, contrast) for bag in bags])

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        for bag, table in zip(self.source.bags, self.weights, strict=True):
            shaped = table.shape == (len(bag.vocabulary), n_classes) and table.has_canonical_format
            require(shaped and bool(np.isfinite(table.data).all()), "the weights of the terms")

    def _by_bag(self, features: Any) -> list[tuple[LinearScorer, Any]]:
        matrices = features if isinstance(features, list) else [features]
        return list(zip(self._scorers, matrices, strict=True))

    @cached_property
    def _scorers(self) -> list[LinearScorer]:
        tables = [PaddedCsr.of(table.astype(np.float64)) for table in self.weights]
        zeros = np.zeros(tables[0].n_classes)
        return [LinearScorer(table, table.counts, 0.0, zeros, zeros) for table in tables]
