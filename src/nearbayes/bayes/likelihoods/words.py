"""A multinomial over the words of a text column, with a vocabulary that grows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.features.text import Terms, Tokens, Vocabulary, tokenise
from nearbayes.io.spelling import is_missing
from nearbayes.storage.stored import require

_WORDS = Terms()


@dataclass(frozen=True, eq=False)
class Words(Multinomial, tag="words_likelihood"):
    vocabulary: Vocabulary

    @classmethod
    def count_texts(
        cls, texts: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> Self:
        if weights is not None:  # a row of no weight brings no words
            texts = np.where(weights > 0, texts, "")
        found = _WORDS.count(_tokens(texts))
        counted = Multinomial.count(found.matrix, labels, n_classes, weights)
        return cls(counted.class_count, counted.counts, found.vocabulary)

    def read(self, X: np.ndarray) -> csr_array:
        return _WORDS.count(_tokens(X), self.vocabulary).matrix

    def __add__(self, other: Self) -> Self:
        vocabulary, places = self.vocabulary.extended(other.vocabulary)
        total = super().__add__(other.with_terms(places, len(vocabulary)))
        return replace(total, vocabulary=vocabulary)

    def _loaded(self) -> None:
        super()._loaded()
        require(len(self.vocabulary) == self.n_terms, "the vocabulary's size")


def _tokens(texts: np.ndarray) -> Tokens:
    cells = texts.tolist()
    return tokenise([t if type(t) is str else "" if is_missing(t) else str(t) for t in cells])
