"""Bags of terms as a source of features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import merge
from typing import Any, Self

import numpy as np

from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.protocol import Contribution
from nearbayes.auto.views.sources.bags import TermBag, TrainingBag
from nearbayes.auto.views.sources.protocol import FeatureSource, Score
from nearbayes.auto.views.sources.text_column import TextColumn
from nearbayes.auto.views.sources.word_attribution import attribute_words
from nearbayes.features.columns import Schema
from nearbayes.storage.stored import require

_UNFAMILIAR_SHARE = 0.02  # of the training texts, which count as less than fully familiar
_MIN_FULL_COVERAGE = 0.1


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

    def top_features(self, score: Score, count: int) -> list[list[Contribution]]:
        """Those of each class's top words that, as texts of their own, favour the class."""
        columns = dict.fromkeys(bag.column for bag in self.bags)
        lists = (self._top_words(score, one, part) for one in columns for part in one.parts)
        by_class = zip(*lists, strict=True)
        return [_merged(lists, label)[:count] for label, lists in enumerate(by_class)]

    def extended(self, update: UpdateBatch) -> Self:
        return replace(self, bags=[update.get(bag.extended) for bag in self.bags])

    def check(self, schema: Schema, n_classes: int) -> None:
        require(bool(self.bags) and 0 < self.full_coverage <= 1, "a view of terms")
        for part in (part for bag in self.bags for part in bag.column.parts):
            require(schema.kinds.get(part.name) == "text", "a text column")
            require(len(part.top_words) == n_classes, "the classes' top words")

    def _top_words(
        self, score: Score, column: TextColumn, part: TextColumn
    ) -> list[list[Contribution]]:
        texts = sorted({"", *"\n".join(part.top_words).split("\n")})
        words, blank = column.tokenise(texts), column.tokenise([""] * len(texts))
        matrices = [bag.weigh(words if bag.column is column else blank).matrix for bag in self.bags]
        evidence = score(_features(matrices))
        evidence = evidence - evidence[0]  # that of the empty text
        by_word = dict(zip(texts, evidence - evidence.mean(axis=1, keepdims=True), strict=True))
        return [
            [
                Contribution(part.name, word, by_word[word])
                for word in line.split("\n")
                if by_word[word][label] > 0
            ]
            for label, line in enumerate(part.top_words)
        ]


def _features(matrices: list[Any]) -> Any:
    return matrices[0] if len(matrices) == 1 else matrices


def _merged(lists: Sequence[list[Contribution]], label: int) -> list[Contribution]:
    """Several columns' words, the strongest first, with each column's kept in its own order."""
    return list(merge(*lists, key=lambda word: -word.evidence[label]))
