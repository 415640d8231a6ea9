"""A text column: how it splits into words, and which of them mark out its classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self
from unicodedata import category

import numpy as np

from nearbayes.auto.view import Lesson, Reading, Settings
from nearbayes.bayes import Multinomial
from nearbayes.features.matrices import presence
from nearbayes.features.text import Counts, Terms, Tokens, Vocabulary, stem, tokenise, words_of
from nearbayes.features.text.analysis import stop_list
from nearbayes.features.text.characters import Split
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.scanning import scan
from nearbayes.files.stored import Stored, require

_SHORT = 400  # characters, up to which one text is quicker to read in plain Python
_MARKERS = 60  # kept for each class
_PRIOR_TEXTS = 2.0


class Words(NamedTuple):
    """Texts without their stop words. One short text is a plain list."""

    whole: Any
    stems: Any


@dataclass(eq=False)
class TextColumn(Stored):
    name: str
    punctuation: bool
    language: str | None
    stop_words: tuple[str, ...]
    # For each class, its most telling words as they are usually written, a line each.
    markers: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, settings: Settings) -> Self:
        language = (settings.language or "english").lower()
        stop_words = language if settings.stop_words is True else settings.stop_words or None
        stemmer = None if language == "none" else language
        if stemmer:
            stem([], stemmer)  # refuses an unknown language before any work
        return cls(name, not settings.textbook, stemmer, stop_list(stop_words, Folding()))

    def split(self, texts: Sequence[str]) -> Words:
        whole = self._stopper.words(tokenise(texts, punctuation=self.punctuation))
        return Words(whole, whole.stemmed(self.language) if self.language else whole)

    def read(self, reading: Reading) -> Words:
        texts = reading.batch.texts[self.name]
        if len(texts) != 1 or len(texts[0]) > _SHORT:
            return self.split(texts)
        words = words_of(texts[0], self._split)
        whole = self._stopper.listed(words)
        return Words(whole, stem(whole, self.language) if self.language else whole)

    def ends_of(self, phrase: str) -> list[str]:
        """The first and the last word, as they are written."""
        _, (data, begins, ends) = scan([phrase], self._split)
        return [data[begins[at] : ends[at]].tobytes().decode() for at in (0, -1)]

    def learn(self, lesson: Lesson) -> Words:
        words = self.split(lesson.batch.texts[self.name])
        if lesson.classes > len(self.markers):
            old = dict(zip(lesson.class_places.tolist(), self.markers, strict=True))
            even = np.full(lesson.classes, 1 / lesson.classes)
            counts = Terms().count(words.stems)
            new = find_markers(words.stems, counts, lesson.labels, lesson.weights, even)
            self.markers = [old.get(label, found) for label, found in enumerate(new)]
        return words

    @property
    def _split(self) -> Split:
        return "punctuation" if self.punctuation else "words"

    @cached_property
    def _stopper(self) -> Terms:
        return Terms(stop_words=self.stop_words)

    def _loaded(self) -> None:
        require(isinstance(self.name, str) and isinstance(self.language, str | None), "a column")
        require(all(isinstance(w, str) for w in (*self.stop_words, *self.markers)), "listed words")


def find_markers(
    stems: Tokens, counts: Counts, labels: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> list[str]:
    """Each class's words, ranked by (its texts that have the word) x lift^1.5.

    The lift is how far the word moves the class's share from its prior toward 1.
    """
    texts = Multinomial.count(presence(counts.matrix), labels, len(prior), weights)
    by_class, totals = texts.counts.T.tocsr(), texts.term_totals + _PRIOR_TEXTS
    chosen = []
    for label, share in enumerate(prior):
        cells = slice(*by_class.indptr[label : label + 2])
        terms, held = by_class.indices[cells], by_class.data[cells]
        lift = (held + _PRIOR_TEXTS * share) / totals[terms] - share
        lifted = np.flatnonzero(lift > 0)
        ranks = -held[lifted] * lift[lifted] ** 1.5
        best = ranks.astype(np.float32).argsort(kind="stable")[:_MARKERS]
        words = counts.vocabulary.take(terms[lifted[best]]).tolist()
        chosen.append([word for word in words if not category(word[0]).startswith("P")])
    wanted = Vocabulary.of({word for words in chosen for word in words})
    written = stems.without(wanted.find(stems.words) < 0).commonest_spellings()
    return ["\n".join(map(written.__getitem__, words)) for words in chosen]
