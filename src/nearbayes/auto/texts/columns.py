"""A text column: how it splits into words, and how people write the commonest of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearbayes.auto.view import Lesson, Reading, Settings
from nearbayes.features.text import Terms, TextVectorizer, Tokens, Vocabulary, tokenise
from nearbayes.features.text.analysis import Analysis
from nearbayes.files.stored import Stored, require

_COMMON_WORDS = 5000  # among which the telling ones are sought
_WORDS_OF_A_NEW_CLASS = 200


class Words(NamedTuple):
    """Texts without their stop words."""

    whole: Tokens
    stems: Tokens


@dataclass(eq=False)
class TextColumn(Stored):
    name: str
    punctuation: bool
    language: str | None
    stop_words: tuple[str, ...]
    common: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))  # as usually written
    occurrences: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, name: str, settings: Settings) -> Self:
        language = (settings.language or "english").lower()
        stop_words = language if settings.stop_words is True else settings.stop_words or None
        parameters = TextVectorizer(
            stop_words=stop_words, stem=None if language == "none" else language
        ).get_params()
        terms = Analysis(parameters).terms()
        return cls(name, not settings.textbook, terms.language, terms.stop_words)

    def split(self, texts: Sequence[str]) -> Words:
        whole = self._stopper.words(tokenise(texts, punctuation=self.punctuation))
        return Words(whole, whole.stemmed(self.language) if self.language else whole)

    def read(self, reading: Reading) -> Words:
        return self.split(reading.batch.texts[self.name])

    def note_common(self, stems: Tokens, most: int = _COMMON_WORDS) -> None:
        """Add the commonest of these words that are not yet noted, up to `most` in all."""
        if (room := most - len(self.common)) <= 0:
            return
        words = stems.word_of[stems.rows.items]
        counts = np.bincount(words[words >= 0], minlength=len(stems.words))
        if len(self.common):
            counts[self.split(self.common.tolist()).stems.words.find(stems.words) >= 0] = 0
        too_few = np.partition(counts, -room - 1)[-room - 1] if len(counts) > room else 0
        written = stems.without(counts <= too_few).commonest_spellings()
        chosen = sorted(written)
        self.common = Vocabulary.of([*self.common.tolist(), *map(written.get, chosen)])
        self.occurrences = np.r_[self.occurrences, counts[stems.words.find(Vocabulary.of(chosen))]]

    def learn(self, lesson: Lesson) -> Words:
        words = self.read(lesson)
        extra = _WORDS_OF_A_NEW_CLASS * (lesson.classes - len(lesson.class_places))
        self.note_common(words.stems, max(_COMMON_WORDS, len(self.common) + extra))
        return words

    @cached_property
    def _stopper(self) -> Terms:
        return Terms(stop_words=self.stop_words)

    def _loaded(self) -> None:
        require(isinstance(self.name, str) and isinstance(self.language, str | None), "a column")
        require(all(isinstance(word, str) for word in self.stop_words), "a stop word")
        require(self.occurrences.shape == (len(self.common),), "a column's common words")
