"""Snowball stems that a later release of the library cannot change."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.text.strings import Strings, pack_bytes
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class StemTable(Stored, tag="stem_table"):
    """The words of training with the stems that they had then. The library stems other words.

    Snowball revises its algorithms: "international" is `intern` in 3.0 and `internat` in 3.1.
    """

    language: str
    words: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))
    stems: Vocabulary = field(default_factory=lambda: Vocabulary.of([]))
    stem_of: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # for each word

    def __post_init__(self) -> None:
        if not len(self.words):
            snowball([], self.language)  # refuses an unknown language before any work

    def stem(self, words: Strings) -> tuple[Vocabulary, np.ndarray]:
        """The distinct stems of these words, and the index of each word's stem among them."""
        rows, indices = self.words.find(words), np.empty(len(words), np.int32)
        known, unknown = rows >= 0, words.take((rows < 0).nonzero()[0]).encoded()
        stems, (indices[known], indices[~known]) = Vocabulary.distinct(
            self.stems.take(self.stem_of[rows[known]]),
            Strings(pack_bytes(unknown and snowball(unknown, self.language))),
        )
        return stems, indices

    def extended(self, words: Vocabulary, source: Self | None = None) -> Self:
        """With those of `words` that are new, stemmed as this table or `source` stems them."""
        new = words.take((self.words.find(words) < 0).nonzero()[0]).sorted()[0]
        if not len(new):
            return self
        new_stems, stem_of = (source or self).stem(new)
        stems, indices = self.stems.extended(new_stems)
        stem_of = np.concatenate([self.stem_of, indices[stem_of]])
        return replace(self, words=self.words.extended(new)[0], stems=stems, stem_of=stem_of)

    def restricted(self, kept_stems: np.ndarray) -> Self:
        """Only the words of the stems that a mask marks."""
        kept = self.words.take(kept_stems[self.stem_of].nonzero()[0])
        return type(self)(self.language).extended(kept, self)

    def _loaded(self) -> None:
        stem_of, parts = self.stem_of, (self.words, self.stems)
        require(isinstance(self.language, str), "a language")
        require(all(isinstance(part, Vocabulary) for part in parts), "the stemmed words")
        require(stem_of.dtype == np.int32 and stem_of.shape == (len(self.words),), "the stems")
        require(bool(((stem_of >= 0) & (stem_of < len(self.stems))).all()), "the stems")


def snowball(words: list, language: str) -> list:
    """The library's stems of strings, or of UTF-8 bytes. A word that is all suffix stays whole."""
    import Stemmer

    try:
        stemmer = Stemmer.Stemmer(language, 0)  # no cache: the words are distinct already
    except (KeyError, TypeError, AttributeError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise InputError(f"There is no stemmer for {language!r}. Choose from: {known}.") from None
    stems = stemmer.stemWords(words)
    return stems if all(stems) else [new or old for new, old in zip(stems, words, strict=True)]
