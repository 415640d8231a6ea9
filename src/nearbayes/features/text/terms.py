"""The terms to count in tokenised texts: words or stems, their n-grams, or character n-grams."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import DTypeLike

from nearbayes.features.text.counting import CsrBlock, CsrBuilder, count_block
from nearbayes.features.text.ngrams import Unit, ngrams
from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.stemming import StemTable
from nearbayes.features.text.strings import Spans
from nearbayes.features.text.tokens import Tokens, compose, tokenise
from nearbayes.features.text.vocabulary import Vocabulary, intern_blocks
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Stored, require

_BLOCK = 32_000  # terms; a block's spans and keys stay in the second-level cache
_MAX_PENDING_BLOCKS = 64  # counted but not yet copied into the matrix
_WORD_LENGTH = 5  # a typical one, to size blocks of character n-grams


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """Texts by terms, as a canonical CSR matrix."""

    matrix: Any
    vocabulary: Vocabulary


class _TermBlocks(NamedTuple):
    """The terms of some blocks of texts, before they are counted.

    An item of a block is an index into `terms`, unless `term_of` maps it to one such index or
    `terms_of` to several.
    """

    terms: Vocabulary
    blocks: list[Ragged]
    term_of: np.ndarray | None = None
    terms_of: Ragged | None = None

    def occurrences(self, block: Ragged) -> int:
        if self.terms_of is None:
            return len(block.items)
        starts = self.terms_of.starts
        return int(starts[1:].take(block.items).sum() - starts.take(block.items).sum())

    def expanded(self, block: Ragged) -> Ragged:
        if self.terms_of is None:
            return block
        listed = self.terms_of.take(block.items)
        return Ragged(listed.starts[block.starts], listed.items)


@dataclass(frozen=True)
class Terms(Stored, tag="ngrams"):
    """N-grams of words, of characters ("char"), or of characters within a word ("char_wb").

    Stop words go first, then words become stems if there is a stemmer.

    >>> counts = Terms("word", 1, 2, StemTable("english")).count(tokenise(["Cats chase cats"]))
    >>> counts.vocabulary.tolist(), counts.matrix.toarray().tolist()
    (['cat', 'cat chase', 'chase', 'chase cat'], [[2.0, 1.0, 1.0, 1.0]])
    """

    unit: Unit = "word"
    shortest: int = 1
    longest: int = 1
    stemmer: StemTable | None = None
    stop_words: tuple[str, ...] = ()

    def count(
        self,
        tokens: Tokens,
        vocabulary: Vocabulary | None = None,
        dtype: DTypeLike = np.float32,
        *,
        unknown: bool = False,
    ) -> TermMatrix:
        """Count the terms of a vocabulary; or all terms, which then form a sorted vocabulary.

        With `unknown`, terms outside the vocabulary get further columns, which have no names.
        """
        found = self._find(self.words(tokens))
        if vocabulary is None:
            vocabulary, columns = found.terms.sorted()
            return TermMatrix(_matrix(found, columns, len(vocabulary), dtype), vocabulary)
        columns, width = vocabulary.find(found.terms), len(vocabulary)
        if unknown:
            (outside,) = (columns < 0).nonzero()
            width += len(outside)
            columns[outside] = np.arange(len(vocabulary), width)
        return TermMatrix(_matrix(found, columns, width, dtype), vocabulary)

    def words(self, tokens: Tokens) -> Tokens:
        """The tokens without stop words, and stemmed."""
        return self._without_stop_words(tokens).stemmed(self.stemmer)

    def remembering(self, tokens: Tokens) -> Self:
        """These terms, with the stems of the tokens' words fixed from now on."""
        stemmer = self.stemmer and self.stemmer.extended(self._without_stop_words(tokens).words)
        return replace(self, stemmer=stemmer)

    def restricted(self, vocabulary: Vocabulary) -> Self:
        """These terms, without the remembered words that are in no term of the vocabulary."""
        if self.stemmer is None or self.unit != "word":
            return self
        stems, parts = self.stemmer.stems, tokenise(vocabulary.tolist(), "spaces", None).words
        used = (vocabulary.find(stems) >= 0) | (parts.find(stems) >= 0)
        return replace(self, stemmer=self.stemmer.restricted(used))

    def listed(self, tokens: Tokens) -> list[str]:
        """Each occurrence of a term, in the order of scikit-learn's analyzers."""
        return [
            data[begin:end].tobytes().decode()
            for data, begins, ends in self._occurrences(self.words(tokens))
            for begin, end in zip(begins, ends, strict=True)
        ]

    @cached_property
    def _stop_list(self) -> Vocabulary:
        return Vocabulary.of(set(self.stop_words))

    def _without_stop_words(self, tokens: Tokens) -> Tokens:
        return (
            tokens.without(self._stop_list.find(tokens.words) >= 0) if self.stop_words else tokens
        )

    def _occurrences(self, tokens: Tokens) -> Iterator[Spans]:
        rows = tokens.rows.mapped(tokens.word_of)
        rows = Ragged.singletons(rows.items) if self.unit == "char_wb" else rows
        return self._ngrams(tokens.words, rows)[1]

    def _ngrams(self, words: Vocabulary, rows: Ragged) -> tuple[np.ndarray, Iterator[Spans]]:
        return ngrams(words, rows, self.unit, self.shortest, self.longest)

    def _find(self, tokens: Tokens) -> _TermBlocks:
        words, word_of = tokens.words, tokens.word_of
        if self.unit == "word" and self.longest == 1:
            return _TermBlocks(words, tokens.rows.blocks(_BLOCK), term_of=word_of)
        per_word = (self.longest - self.shortest + 1) * (1 if self.unit == "word" else _WORD_LENGTH)
        size = max(_BLOCK // per_word, 1)
        blocks = tokens.rows.blocks(size)
        if self.unit != "char_wb":
            return _TermBlocks(
                *intern_blocks(lambda b: self._ngrams(words, b.mapped(word_of)), blocks)
            )

        # N-grams within a word are found once per distinct word, and then only copied.
        alone = Ragged.singletons(np.arange(len(words), dtype=np.int32))
        terms, parts = intern_blocks(lambda block: self._ngrams(words, block), alone.blocks(size))
        return _TermBlocks(
            terms, [block.mapped(word_of) for block in blocks], terms_of=Ragged.concatenate(parts)
        )

    def _loaded(self) -> None:
        require(self.unit in get_args(Unit), "the unit of some terms")
        sizes = self.shortest, self.longest
        require(all(type(size) is int for size in sizes), "the length of some terms")
        require(1 <= self.shortest <= self.longest < 2**31, "the length of some terms")
        require(isinstance(self.stemmer, StemTable | None), "a stemmer")
        require(all(isinstance(word, str) for word in self.stop_words), "a stop word")


def _matrix(found: _TermBlocks, columns: np.ndarray, width: int, dtype: DTypeLike) -> Any:
    """`columns` has the column of each term, or -1."""
    column_of = columns if found.term_of is None else compose(found.term_of, columns)

    def count(block: Ragged) -> CsrBlock:
        return count_block(found.expanded(block), column_of, width, dtype)

    builder = CsrBuilder(sum(map(found.occurrences, found.blocks)), dtype)
    for first in range(0, len(found.blocks), _MAX_PENDING_BLOCKS):
        for rows in map_threads(count, found.blocks[first : first + _MAX_PENDING_BLOCKS]):
            builder.add(rows)
    return builder.matrix(width)
