"""A text column, or several joined: how it splits into words, and each class's top words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, get_args
from unicodedata import category

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.sources.term_frequencies import TermFrequencies, frequency_cutoff
from nearbayes.bayes import Multinomial
from nearbayes.features.columns import Batch
from nearbayes.features.matrices import presence
from nearbayes.features.text import StemTable, TermMatrix, Terms, Tokens, Vocabulary, tokenise
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.orthography import Orthography, orthography_of
from nearbayes.features.text.stop_words import stop_list
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_TOP_WORDS = 60  # kept for each class
_PRIOR_TEXTS = 2.0  # pseudo-texts that smooth a word's class shares
# The table of stems must fit in memory, however long a stream is. Past the first limit it takes
# only words that recur. Both limits are at least those of a bag's vocabulary.
_MAX_WORDS_WITH_SINGLETONS, _MAX_WORDS = 500_000, 2_000_000


class Tokenised(NamedTuple):
    """Texts without their stop words."""

    words: Tokens
    stems: Tokens


@dataclass(frozen=True, eq=False)
class TextColumn(Stored, tag="text_column"):
    name: str
    punctuation: bool  # whether punctuation marks are tokens
    orthography: Orthography
    stemmer: StemTable | None
    stop_words: tuple[str, ...]
    # For each class, its top words in their commonest spellings, joined by line breaks.
    top_words: list[str] = field(default_factory=list)

    @classmethod
    def fit(
        cls, name: str, texts: Sequence[str], options: Options, *, punctuation: bool
    ) -> tuple[Self, Tokenised]:
        """The column, as yet without top words, and its training texts tokenised."""
        language = (options.language or "english").lower()
        stemmer = None if language == "none" else StemTable(language)
        stop_words = options.stop_words or None
        if stop_words is True:
            stop_words = language if stemmer else "english"
        orthography = orthography_of(language)
        dropped = stop_list(stop_words, Folding(orthography=orthography))
        column = cls(name, punctuation, orthography, stemmer, dropped)
        return column.fitted_to(texts)

    def fitted_to(self, texts: Sequence[str]) -> tuple[Self, Tokenised]:
        """The column with the stems of these texts, and the texts tokenised."""
        words = self.words(texts)
        column = self.with_words(self._new_words(words))
        return column, Tokenised(words, words.stemmed(column.stemmer))

    @property
    def parts(self) -> list["TextColumn"]:
        """The user's columns that this one reads."""
        return [self]

    def texts(self, batch: Batch) -> Sequence[str]:
        return batch.texts[self.name]

    def words(self, texts: Sequence[str]) -> Tokens:
        """The texts' words, without the stop words."""
        folding = Folding(orthography=self.orthography)
        tokens = tokenise(texts, "punctuation" if self.punctuation else "words", folding)
        return self._stop_filter.words(tokens)

    def tokenise(self, texts: Sequence[str]) -> Tokenised:
        words = self.words(texts)
        return Tokenised(words, words.stemmed(self.stemmer))

    def transform(self, cache: FeatureCache) -> Tokenised:
        return self.tokenise(self.texts(cache.batch))

    def top_words_with(self, update: UpdateBatch) -> list[str]:
        """The top words of each class, with those that the update gives its new classes."""
        if len(self.top_words) in (0, update.n_classes):
            return self.top_words
        stems = update.get(self.transform).stems
        uniform = np.ones(update.n_classes)
        labelled = update.labels, update.weights, uniform / update.n_classes
        found = find_top_words(stems, Terms().count(stems), *labelled)
        old = dict(zip(update.old_classes.tolist(), self.top_words, strict=True))
        return [old.get(label, new) for label, new in enumerate(found)]

    def new_words(self, cache: FeatureCache) -> TermFrequencies:
        """The words of these rows that the table of stems lacks."""
        return self._new_words(cache.get(self.transform).words)

    def with_words(self, new: TermFrequencies) -> Self:
        """The column with the stems of these words fixed, the commonest first if room is short."""
        if self.stemmer is None:
            return self
        words, counts = new.vocabulary, new.frequency
        if len(self.stemmer.words) + len(words) > _MAX_WORDS_WITH_SINGLETONS:
            words = words.take(
                np.flatnonzero(counts >= max(frequency_cutoff(counts, self.room), 2))
            )
        return replace(self, stemmer=self.stemmer.extended(words))

    @property
    def room(self) -> int:
        """How many more words the table of stems can take."""
        return 0 if self.stemmer is None else max(_MAX_WORDS - len(self.stemmer.words), 0)

    def _new_words(self, tokens: Tokens) -> TermFrequencies:
        if self.stemmer is None:
            return TermFrequencies(Vocabulary.of([]), np.zeros(0))
        new = np.flatnonzero(self.stemmer.words.find(tokens.words) < 0)
        return TermFrequencies(tokens.words.take(new), tokens.word_counts()[new])

    @cached_property
    def _stop_filter(self) -> Terms:
        return Terms(stop_words=self.stop_words)

    def _loaded(self) -> None:
        require(
            isinstance(self.name, str) and self.orthography in get_args(Orthography), "a column"
        )
        require(isinstance(self.stemmer, StemTable | None), "a column's stemmer")
        require(all(isinstance(w, str) for w in (*self.stop_words, *self.top_words)), "words")


@dataclass(frozen=True, eq=False)
class JoinedColumn(TextColumn, tag="joined_column"):
    """Several text columns read as one text, so that a word means the same in each.

    It has no top words but those of its members.
    """

    members: list[TextColumn] = field(default_factory=list)

    @classmethod
    def of(cls, members: list[TextColumn], batch: Batch) -> tuple[Self, Tokenised]:
        """The column, and its training texts tokenised."""
        first = members[0]
        reading = first.punctuation, first.orthography, first.stemmer, first.stop_words
        column = cls("all texts", *reading, members=members)
        return column.fitted_to(column.texts(batch))

    @property
    def parts(self) -> list[TextColumn]:
        return self.members

    def texts(self, batch: Batch) -> Sequence[str]:
        return list(map("\n".join, zip(*(one.texts(batch) for one in self.members), strict=True)))

    def _loaded(self) -> None:
        super()._loaded()
        require({type(one) for one in self.members} == {TextColumn}, "the joined columns")


def find_top_words(
    stems: Tokens, counts: TermMatrix, labels: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> list[str]:
    """Each class's words, ranked by (its texts that have the word) x lift^1.5.

    The lift is the class's share of the texts that have the word, minus its prior.
    """
    texts = Multinomial.count(presence(counts.matrix), labels, len(prior), weights)
    entries, totals = texts.counts.tocoo(), texts.term_totals + _PRIOR_TEXTS
    (terms, classes), shares = entries.coords, prior[entries.col]
    lift = (entries.data + _PRIOR_TEXTS * shares) / totals[terms] - shares
    lifted = np.flatnonzero(lift > 0)
    ranks = (-entries.data[lifted] * lift[lifted] ** 1.5).astype(np.float32)
    ranked = lifted[np.lexsort((ranks, classes[lifted]))]
    best = ranked[
        np.arange(len(ranked)) - classes[ranked].searchsorted(classes[ranked]) < _TOP_WORDS
    ]
    chosen: list[list[str]] = [[] for _ in prior]
    for label, word in zip(
        classes[best], counts.vocabulary.take(terms[best]).tolist(), strict=True
    ):
        if not category(word[0]).startswith("P"):
            chosen[label].append(word)
    wanted = Vocabulary.of({word for words in chosen for word in words})
    spellings = stems.without(wanted.find(stems.words) < 0).commonest_spellings()
    return ["\n".join(map(spellings.__getitem__, words)) for words in chosen]
