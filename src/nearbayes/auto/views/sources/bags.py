"""A bag of terms: the words, word pairs or letter groups of one text column, with their weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.sources.term_frequencies import TermFrequencies, frequency_cutoff
from nearbayes.auto.views.sources.text_column import TextColumn, Tokenised, find_top_words
from nearbayes.features.matrices import frequencies
from nearbayes.features.text import StemTable, TermMatrix, Terms, Tokens, Vocabulary
from nearbayes.features.text.stem_matching import match_stems
from nearbayes.features.text.term_weights import TermWeights, Weighted
from nearbayes.storage.stored import Stored, require

NGRAMS = {"word": Terms("word"), "bigram": Terms("word", 2, 2), "char": Terms("char_wb", 2, 5)}
_NAMES = {"word": "words", "bigram": "word pairs", "char": "letter groups"}
# TermMatrix of terms by classes must fit in memory, however long a stream is.
_MAX_COUNTS, _MIN_TERMS, _MAX_TERMS = 2**23, 100_000, 500_000


@dataclass(frozen=True, eq=False)
class TermBag(Stored, tag="term_bag"):
    column: TextColumn
    kind: str  # a key of NGRAMS
    vocabulary: Vocabulary
    weights: TermWeights
    max_terms: int
    max_terms_with_singletons: int  # a larger vocabulary drops the terms of just one text

    def weigh(self, texts: Tokenised) -> Weighted:
        return self.weights.apply(count_terms(self.kind, texts, self.vocabulary).matrix)

    def transform(self, cache: FeatureCache) -> Weighted:
        return self.weigh(cache.get(self.column.transform))

    def extended(self, update: UpdateBatch) -> Self:
        return update.get(self.count_apart)[0]

    def count_apart(self, update: UpdateBatch) -> tuple[Self, TermFrequencies]:
        """A bag of just the update's terms, in which its views count them, and their frequencies.

        A new term weighs as an unknown one does, here and after `with_terms`. So a text's weights
        do not depend on which other texts are counted with it, or before it.
        """
        counts = count_terms(self.kind, update.get(self.column.transform))
        indices = self.vocabulary.find(counts.vocabulary)
        weights = replace(self.weights, idf=self.weights.with_unknown(1).idf[indices])
        own = replace(self, vocabulary=counts.vocabulary, weights=weights)
        frequency = np.where(indices < 0, frequencies(counts.matrix), np.inf)
        update.put(own.transform, weights.apply(counts.matrix))
        return own, TermFrequencies(counts.vocabulary, frequency)

    def with_terms(self, terms: TermFrequencies) -> tuple[Self, np.ndarray]:
        """The bag with the new terms that there is room for, and each term's index there, or -1."""
        new = np.flatnonzero(terms.frequency < np.inf)
        admitted = terms.vocabulary.take(new[self._admitted(terms.frequency[new])])
        vocabulary = self.vocabulary.extended(admitted.sorted()[0])[0]
        grown = replace(
            self, vocabulary=vocabulary, weights=self.weights.with_unknown(len(admitted))
        )
        return grown, vocabulary.find(terms.vocabulary)

    def _admitted(self, frequency: np.ndarray) -> np.ndarray:
        """The positions of those new terms that there is room for."""
        size = len(self.vocabulary)
        room = self.max_terms - size, self.max_terms_with_singletons - size
        return np.flatnonzero(frequency >= _min_frequency(frequency, *room))

    def matched_stems(self, texts: Sequence[str] | None) -> StemTable | None:
        """For a bag of words whose column has lost its table of stems, as much of it as is known.

        `texts` are the training texts. Without them, the top words are the known training words.
        """
        column, weights = self.column, self.weights
        if column.stemmer is None:
            return None
        complete = texts is not None and len(texts) == weights.n_texts
        words = Terms().count(column.words(texts if texts and complete else column.top_words))
        min_frequency = 1
        if weights.n_texts * weights.mean_length > self.max_terms_with_singletons:
            min_frequency = weights.min_frequency()  # rare words may have been dropped
        counted = frequencies(words.matrix) >= min_frequency
        return match_stems(
            column.stemmer.language, words.vocabulary, counted, self.vocabulary, complete=complete
        )

    def _loaded(self) -> None:
        require(isinstance(self.column, TextColumn) and self.kind in NGRAMS, "a kind of terms")
        require(len(self.weights.idf) == len(self.vocabulary), "one weight for each term")


@dataclass(frozen=True, eq=False)
class TrainingBag:
    """A bag, with the weighted terms of the training rows."""

    bag: TermBag
    name: str
    matrix: Any
    frequency: np.ndarray  # in how many texts each term occurs
    coverage: np.ndarray  # of the validation rows, left out
    # Whether each term would stay in the vocabulary without one of its texts. A left-out text
    # that could use the other terms would know more words than a new text does.
    robust: np.ndarray

    @classmethod
    def fit(
        cls,
        task: Task,
        column: TextColumn,
        kind: str,
        counts: TermMatrix,
        scheme: str,
        max_terms: int | None = None,
    ) -> Self:
        """`counts` are of the training rows, and are overwritten with their weights."""
        matrix, vocabulary = counts.matrix, counts.vocabulary
        frequency = frequencies(matrix)
        weights = TermWeights.fit(scheme, matrix, frequency)
        limits = (max_terms, max_terms) if max_terms else _vocabulary_limits(kind, task.n_classes)
        min_frequency = _min_frequency(frequency, *limits)
        coverage = _left_out_coverage(task, matrix, frequency > min_frequency, weights)
        weights.apply(matrix)
        if min_frequency > 1:
            kept = np.flatnonzero(frequency >= min_frequency)
            matrix, vocabulary, frequency = matrix[:, kept], vocabulary.take(kept), frequency[kept]
            weights = replace(weights, idf=weights.idf[kept])
        bag = TermBag(column, kind, vocabulary, weights, *limits)
        name = _NAMES[kind] + f" of {column.name}" * (len(task.schema.kinds) > 1)
        return cls(bag, name, matrix, frequency, coverage, frequency > min_frequency)

    @property
    def cost(self) -> float:
        """Rough microseconds to read and score one text."""
        return 1 + 0.05 * self.matrix.nnz / self.matrix.shape[0]


def count_words(
    task: Task, name: str, *, punctuation: bool
) -> tuple[TextColumn, Tokenised, TermMatrix]:
    """Tokenise a text column of the training rows, and count its words."""
    column, texts = TextColumn.fit(
        name, task.batch.texts[name], task.options, punctuation=punctuation
    )
    counts = count_terms("word", texts)
    top_words = find_top_words(texts.stems, counts, task.labels, task.weights, task.prior)
    return replace(column, top_words=top_words), texts, counts


def count_terms(kind: str, texts: Tokenised, vocabulary: Vocabulary | None = None) -> TermMatrix:
    return NGRAMS[kind].count(_tokens_for(kind, texts), vocabulary, unknown=True)


def _tokens_for(kind: str, texts: Tokenised) -> Tokens:
    return texts.words if kind == "char" else texts.stems


def _vocabulary_limits(kind: str, n_classes: int) -> tuple[int, int]:
    max_terms = min(max(_MAX_COUNTS // n_classes, _MIN_TERMS), _MAX_TERMS)
    # A rare word says more than a rare pair or letter group does.
    return max_terms, max(max_terms // 2, _MIN_TERMS) if kind == "word" else _MIN_TERMS


def _min_frequency(frequency: np.ndarray, max_terms: int, max_with_singletons: int) -> int:
    """In how many texts a term must occur to be kept."""
    cutoff = frequency_cutoff(frequency, max(max_terms, 0))
    return max(cutoff, 1 if len(frequency) <= max_with_singletons else 2)


def _left_out_coverage(
    task: Task, counts: Any, robust: np.ndarray, weights: TermWeights
) -> np.ndarray:
    """How much of each validation text consists of robust terms that another unit has too."""
    if task.units is not None:
        units = task.units.astype(np.int32).repeat(np.diff(counts.indptr))
        some_unit, elsewhere = np.empty(len(robust), np.int32), np.zeros_like(robust)
        some_unit[counts.indices] = units
        elsewhere[counts.indices[units != some_unit[counts.indices]]] = True
        robust = robust & elsewhere
    rows = task.validation_rows
    counts, unknown = counts if len(rows) == counts.shape[0] else counts[rows], len(robust)
    terms = np.where(robust, np.arange(unknown), unknown).astype(np.int32).take(counts.indices)
    parts = counts.data.copy(), terms, counts.indptr
    return weights.apply(csr_array(parts, (len(rows), unknown + 1))).coverage
