"""A multinomial over the words of a text column, with a vocabulary that grows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.features.text import Terms, Vocabulary, tokenise
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.orthography import Orthography
from nearbayes.storage.stored import require

_WORDS = Terms()


@dataclass(frozen=True, eq=False)
class Words(Multinomial, tag="words_likelihood"):
    vocabulary: Vocabulary
    orthography: Orthography = "general"

    @classmethod
    def count_texts(
        cls, texts: list[str], labels: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> Self:
        if weights is not None:  # a row of no weight brings no words
            texts = [text if used else "" for text, used in zip(texts, weights > 0, strict=True)]
        found = _WORDS.count(tokenise(texts, folding=Folding(orthography=cls.orthography)))
        counted = Multinomial.count(found.matrix, labels, n_classes, weights)
        return cls(counted.class_count, counted.counts, found.vocabulary)

    def read(self, X: list[str]) -> csr_array:
        return _WORDS.count(
            tokenise(X, folding=Folding(orthography=self.orthography)), self.vocabulary
        ).matrix

    def __add__(self, other: Self) -> Self:
        vocabulary, indices = self.vocabulary.extended(other.vocabulary)
        total = super().__add__(other.with_terms(indices, len(vocabulary)))
        return replace(total, vocabulary=vocabulary)

    def _loaded(self) -> None:
        super()._loaded()
        require(len(self.vocabulary) == self.n_terms, "the vocabulary's size")
