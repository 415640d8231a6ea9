"""The terms of one kind in one column, and their weights."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearbayes.auto.term_weights import TermWeights, Weighted
from nearbayes.auto.texts.columns import TextColumn, Words
from nearbayes.auto.view import Lesson, Reading, Task
from nearbayes.features.matrices import canonical_matrix, frequencies
from nearbayes.features.text import Counts, Terms, Vocabulary
from nearbayes.features.text.strings import Strings
from nearbayes.files.stored import Stored, require

WORDS, PAIRS, LETTERS = "words", "word pairs", "letter groups"
KINDS = {WORDS: Terms("word"), PAIRS: Terms("word", 2, 2), LETTERS: Terms("char_wb", 2, 5)}

# Counts of terms by classes must fit in memory however long a stream is.
_MOST_CELLS, _FEWEST_TERMS, _MOST_TERMS, _MOST_TEXTBOOK_TERMS = 2**23, 100_000, 500_000, 2_000_000


class Growth(NamedTuple):
    matrix: Any
    places: np.ndarray  # of its columns in the vocabulary


@dataclass(eq=False)
class Bag(Stored):
    column: TextColumn
    kind: str
    vocabulary: Vocabulary
    weights: TermWeights
    most: int  # terms
    roomy: int  # in a vocabulary up to this size, even the terms of a single text are kept

    def weigh(self, words: Words) -> Weighted:
        return self.weights.apply(count_terms(self.kind, words, self.vocabulary).matrix)

    def read(self, reading: Reading) -> Weighted:
        return self.weigh(reading.shared(self.column.read))

    def locate(self, text: str) -> tuple[np.ndarray, list[str]]:
        """Each word of each occurrence of a known term: the term's place, and the spelling."""
        column = self.column
        language = None if self.kind == LETTERS else column.language
        terms = replace(KINDS[self.kind], language=language, stop_words=column.stop_words)
        places, begins, ends = terms.locate(text, self.vocabulary, punctuation=column.punctuation)
        written = [text[begin:end] for begin, end in zip(begins, ends, strict=True)]
        if self.kind != PAIRS:
            return places, written
        return places.repeat(2), [word for pair in written for word in column.ends_of(pair)]

    def learn(self, lesson: Lesson) -> Growth:
        """Take in the lesson's new terms, while there is room."""
        counts = count_terms(self.kind, lesson.shared(self.column.learn))
        places, size = self.vocabulary.find(counts.vocabulary), len(self.vocabulary)
        new = np.flatnonzero(places < 0)
        frequency = frequencies(counts.matrix)[new]
        admitted = np.flatnonzero(frequency >= _bar(frequency, self.most - size, self.roomy - size))
        if len(admitted):
            fresh = counts.vocabulary.take(new[admitted])
            self.vocabulary, places[new[admitted]] = self.vocabulary.extended(fresh)
        self.weights = self.weights.extended(frequency[admitted], counts.matrix.shape[0])
        idf = self.weights.with_unknown[places]
        replace(self.weights, idf=idf).apply(counts.matrix)
        kept = np.flatnonzero(places >= 0)
        return Growth(counts.matrix[:, kept], places[kept])

    def _loaded(self) -> None:
        require(isinstance(self.column, TextColumn) and self.kind in KINDS, "a kind of terms")
        require(len(self.weights.idf) == len(self.vocabulary), "one weight for each term")


@dataclass(frozen=True, eq=False)
class Filled:
    """A bag, with the training rows."""

    bag: Bag
    name: str
    matrix: Any
    frequency: np.ndarray
    known: np.ndarray  # of the sample, left out
    # Whether each term would still be in the vocabulary without one of its texts. If a left-out
    # text could use the others, it would know more words than a new text does.
    lasting: np.ndarray

    @property
    def cost(self) -> float:
        """Rough microseconds to read and score one text."""
        return 1 + 0.05 * self.matrix.nnz / self.matrix.shape[0]


def fill(task: Task, column: TextColumn, kind: str, counts: Counts, scheme: str) -> Filled:
    """Make a bag of the training rows' counts, which become their weights."""
    matrix, vocabulary = counts.matrix, counts.vocabulary
    frequency = frequencies(matrix)
    weights = TermWeights.fit(scheme, matrix, frequency)
    most = min(max(_MOST_CELLS // task.classes, _FEWEST_TERMS), _MOST_TERMS)
    # A rare word tells more than a rare pair does.
    roomy = max(most // 2, _FEWEST_TERMS) if kind == WORDS else _FEWEST_TERMS
    limits = (_MOST_TEXTBOOK_TERMS,) * 2 if task.settings.textbook else (most, roomy)
    least = _bar(frequency, *limits)
    known = _left_out_known(task, matrix, frequency > least, weights)
    weights.apply(matrix)
    if least > 1:
        kept = np.flatnonzero(frequency >= least)
        matrix, vocabulary, frequency = matrix[:, kept], vocabulary.take(kept), frequency[kept]
        weights = replace(weights, idf=weights.idf[kept])
    bag = Bag(column, kind, vocabulary, weights, *limits)
    name = kind if len(task.schema.kinds) == 1 else f"{kind} of {column.name}"
    return Filled(bag, name, matrix, frequency, known, frequency > least)


def least_frequency(frequency: np.ndarray, most: int) -> int:
    """The bar that at most `most` terms reach. Equally common terms stay or go together."""
    return int(np.partition(frequency, -most - 1)[-most - 1]) + 1 if len(frequency) > most else 1


def _bar(frequency: np.ndarray, most: int, roomy: int) -> int:
    """In how many texts a term must occur to be kept."""
    return max(least_frequency(frequency, max(most, 0)), 1 if len(frequency) <= roomy else 2)


def count_terms(kind: str, words: Words, vocabulary: Vocabulary | None = None) -> Counts:
    tokens = words.whole if kind == LETTERS else words.stems
    if vocabulary is None or not isinstance(tokens, list):
        return KINDS[kind].count(tokens, vocabulary, unknown=True)
    tally = Counter(KINDS[kind].listed(tokens))
    places = vocabulary.find(Strings.of(tally))
    width = len(vocabulary) + len(places)
    places = np.where(places < 0, np.arange(len(vocabulary), width, dtype=np.int32), places)
    order, counts = places.argsort(), np.fromiter(tally.values(), np.float32, len(tally))
    starts = np.array([0, len(places)], np.int32)
    return Counts(canonical_matrix(starts, places[order], counts[order], width), vocabulary)


def _left_out_known(
    task: Task, counts: Any, shared: np.ndarray, weights: TermWeights
) -> np.ndarray:
    """How much of each sampled text is made of `shared` terms that some other unit has too."""
    if task.units is not None:
        units = task.units.astype(np.int32).repeat(np.diff(counts.indptr))
        some_unit, elsewhere = np.empty(len(shared), np.int32), np.zeros_like(shared)
        some_unit[counts.indices] = units
        elsewhere[counts.indices[units != some_unit[counts.indices]]] = True
        shared = shared & elsewhere
    sample = counts if len(task.sample) == counts.shape[0] else counts[task.sample]
    unknown = np.int32(len(shared))
    terms = np.where(shared, np.arange(unknown), unknown).astype(np.int32).take(sample.indices)
    parts = sample.data.copy(), terms, sample.indptr
    return weights.apply(csr_array(parts, (sample.shape[0], unknown + 1))).known
