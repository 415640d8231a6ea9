"""Bags of terms as a source of features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import merge
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.protocol import Contribution, against_rest
from nearbayes.auto.views.sources.bags import TermBag, TrainingBag
from nearbayes.auto.views.sources.protocol import FeatureSource, Score
from nearbayes.auto.views.sources.text_column import TextColumn
from nearbayes.auto.views.sources.word_attribution import attribute_words
from nearbayes.features.columns import Schema
from nearbayes.features.columns.cells import Cells
from nearbayes.storage.stored import require

_UNFAMILIAR_SHARE = 0.02  # of the training texts, which count as less than fully familiar
_MIN_FULL_COVERAGE = 0.1
_BLOCK_SCORES = 1 << 20  # words x classes


@dataclass(frozen=True, eq=False)
class TermSource(FeatureSource, tag="term_source"):
    """The features are one bag's matrix or, if there are several bags, a list of matrices.

    A text's *coverage* is the share of its squared tf-idf weight that lies on known terms. Its
    familiarity is coverage / full_coverage, and at most 1.
    """

    bags: list[TermBag]
    full_coverage: float

    @classmethod
    def fit(cls, bags: Sequence[TrainingBag]) -> tuple[Self, np.ndarray]:
        """The source, and the left-out familiarity of the validation rows."""
        coverage = np.mean([one.coverage for one in bags], axis=0)
        some = coverage[coverage > 0]
        full = float(np.quantile(some, _UNFAMILIAR_SHARE)) if len(some) else 0.0
        full = max(full, _MIN_FULL_COVERAGE)
        return cls([one.bag for one in bags], full), np.minimum(coverage / full, 1)

    @property
    def width(self) -> int:
        return sum(len(bag.vocabulary) for bag in self.bags)

    @property
    def columns(self) -> set[str]:
        return {part.name for bag in self.bags for part in bag.column.parts}

    def transform(self, cache: FeatureCache) -> Any:
        return _features([cache.get(bag.transform).matrix for bag in self.bags])

    def familiarity(self, cache: FeatureCache) -> np.ndarray:
        coverage = sum(cache.get(bag.transform).coverage for bag in self.bags)
        return np.minimum(coverage / (self.full_coverage * len(self.bags)), 1)

    def attributions(self, cache: FeatureCache, log_odds: Any) -> list[Attribution]:
        return attribute_words(
            cache, self.bags, log_odds if isinstance(log_odds, list) else [log_odds]
        )

    def top_features(
        self, score: Score, count: int, prior: np.ndarray | None
    ) -> list[list[Contribution]]:
        """Those of each class's top words that, as texts of their own, favour the class."""
        columns = dict.fromkeys(bag.column for bag in self.bags)
        lists = (self._top_words(score, one, part, prior) for one in columns for part in one.parts)
        return [_merged(by_column)[:count] for by_column in zip(*lists, strict=True)]

    def extended(self, update: UpdateBatch) -> Self:
        return replace(self, bags=[update.get(bag.extended) for bag in self.bags])

    def check(self, schema: Schema, n_classes: int) -> None:
        require(bool(self.bags) and 0 < self.full_coverage <= 1, "a view of terms")
        for part in (part for bag in self.bags for part in bag.column.parts):
            require(schema.kinds.get(part.name) == "text", "a text column")
            require(len(part.top_words) == n_classes, "the classes' top words")

    def _top_words(
        self, score: Score, column: TextColumn, part: TextColumn, prior: np.ndarray | None
    ) -> list[list[tuple[float, Contribution]]]:
        """Each with its evidence for the class, above its mean over the classes."""
        lines = [line.split("\n") if line else [] for line in part.top_words]
        labels = np.arange(len(lines)).repeat(list(map(len, lines)))
        texts, indices = Cells(list(chain(*lines))).distinct()
        odds, leads = np.zeros((2, len(labels)))
        step = _BLOCK_SCORES // len(lines) + 1
        for start in range(0, len(texts), step):
            evidence = self._score_alone(score, column, ["", *texts[start : start + step]])
            evidence = np.subtract(evidence[1:], evidence[0], out=evidence[1:])
            found = np.flatnonzero((indices >= start) & (indices < start + step))
            cells = indices[found] - start, labels[found]
            odds[found] = against_rest(evidence, prior, *cells)
            leads[found] = evidence[cells] - evidence.mean(axis=1)[cells[0]]
        by_class: list[list[tuple[float, Contribution]]] = [[] for _ in lines]
        for at in np.flatnonzero(leads > 0):
            word = Contribution(part.name, texts[indices[at]], odds[at])
            by_class[labels[at]].append((leads[at], word))
        return by_class

    def _score_alone(self, score: Score, column: TextColumn, texts: list[str]) -> np.ndarray:
        """The evidence of these texts in one column, with the other columns blank."""
        words = column.tokenise(texts)
        matrices = [
            bag.weigh(words).matrix
            if bag.column is column
            else sparse.csr_array((len(texts), len(bag.vocabulary)), dtype=np.float32)
            for bag in self.bags
        ]
        return score(_features(matrices))


def _features(matrices: list[Any]) -> Any:
    return matrices[0] if len(matrices) == 1 else matrices


def _merged(lists: Sequence[list[tuple[float, Contribution]]]) -> list[Contribution]:
    """Several columns' words, the strongest first, with each column's kept in its own order."""
    return [word for _, word in merge(*lists, key=lambda pair: -pair[0])]
