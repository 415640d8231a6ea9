"""A text column: how it splits into words, and which words best identify each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self
from unicodedata import category

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.views.cache import FeatureCache, UpdateBatch
from nearbayes.bayes import Multinomial
from nearbayes.features.matrices import presence
from nearbayes.features.text import TermMatrix, Terms, Tokens, Vocabulary, stem, tokenise
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.stop_words import stop_list
from nearbayes.storage.stored import Stored, require

_TOP_WORDS = 60  # kept for each class
_PRIOR_TEXTS = 2.0  # pseudo-texts that smooth a word's class shares


class Tokenised(NamedTuple):
    """Texts without their stop words."""

    words: Tokens
    stems: Tokens


@dataclass(frozen=True, eq=False)
class TextColumn(Stored, tag="text_column"):
    name: str
    punctuation: bool  # whether punctuation marks are tokens
    language: str | None  # of the stemmer
    stop_words: tuple[str, ...]
    # For each class, its top words in their commonest spellings, joined by line breaks.
    top_words: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, options: Options, *, punctuation: bool) -> Self:
        language = (options.language or "english").lower()
        stop_words = language if options.stop_words is True else options.stop_words or None
        stemmer = None if language == "none" else language
        if stemmer:
            stem([], stemmer)  # refuses an unknown language before any work
        return cls(name, punctuation, stemmer, stop_list(stop_words, Folding()))

    def tokenise(self, texts: Sequence[str]) -> Tokenised:
        words = self._stop_filter.words(
            tokenise(texts, "punctuation" if self.punctuation else "words")
        )
        return Tokenised(words, words.stemmed(self.language) if self.language else words)

    def transform(self, cache: FeatureCache) -> Tokenised:
        return self.tokenise(cache.batch.texts[self.name])

    def extended(self, update: UpdateBatch) -> Self:
        """With top words for the update's new classes."""
        if update.n_classes == len(self.top_words):
            return self
        stems, uniform = update.get(self.transform).stems, np.ones(update.n_classes)
        labelled = update.labels, update.weights, uniform / update.n_classes
        found = find_top_words(stems, Terms().count(stems), *labelled)
        old = dict(zip(update.old_classes.tolist(), self.top_words, strict=True))
        return replace(self, top_words=[old.get(label, new) for label, new in enumerate(found)])

    @cached_property
    def _stop_filter(self) -> Terms:
        return Terms(stop_words=self.stop_words)

    def _loaded(self) -> None:
        require(isinstance(self.name, str) and isinstance(self.language, str | None), "a column")
        require(all(isinstance(w, str) for w in (*self.stop_words, *self.top_words)), "words")


def find_top_words(
    stems: Tokens, counts: TermMatrix, labels: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> list[str]:
    """Each class's words, ranked by (its texts that have the word) x lift^1.5.

    The lift is the class's share of the texts that have the word, minus its prior.
    """
    texts = Multinomial.count(presence(counts.matrix), labels, len(prior), weights)
    by_class, totals = texts.counts.T.tocsr(), texts.term_totals + _PRIOR_TEXTS
    chosen = []
    for label, share in enumerate(prior):
        entries = slice(*by_class.indptr[label : label + 2])
        terms, frequency = by_class.indices[entries], by_class.data[entries]
        lift = (frequency + _PRIOR_TEXTS * share) / totals[terms] - share
        lifted = np.flatnonzero(lift > 0)
        ranks = -frequency[lifted] * lift[lifted] ** 1.5
        best = ranks.astype(np.float32).argsort(kind="stable")[:_TOP_WORDS]
        words = counts.vocabulary.take(terms[lifted[best]]).tolist()
        chosen.append([word for word in words if not category(word[0]).startswith("P")])
    wanted = Vocabulary.of({word for words in chosen for word in words})
    spellings = stems.without(wanted.find(stems.words) < 0).commonest_spellings()
    return ["\n".join(map(spellings.__getitem__, words)) for words in chosen]
