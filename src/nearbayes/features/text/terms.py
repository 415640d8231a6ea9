"""Which terms to count in tokenised texts: words or stems, their n-grams, or their letters'."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike

from nearbayes.features.matrices import canonical_matrix
from nearbayes.features.text.grams import Unit, grams
from nearbayes.features.text.rows import Rows
from nearbayes.features.text.scanning import scan
from nearbayes.features.text.strings import Spans
from nearbayes.features.text.tally import Stack, Tally, tally
from nearbayes.features.text.tokens import Tokens, follow, stem, tokenise
from nearbayes.features.text.vocabulary import Vocabulary, intern_blocks
from nearbayes.runtime.threads import map_threads
from nearbayes.storage.stored import Stored, require

_BLOCK = 32_000  # terms; a block's spans and keys stay in the second-level cache
_WAVE = 64  # blocks counted before their rows are gathered
_LETTERS = 5  # in a typical word, to size blocks of character n-grams


@dataclass(frozen=True, eq=False)
class Counts:
    """Texts by terms, as a canonical CSR matrix."""

    matrix: Any
    vocabulary: Vocabulary


class _Found(NamedTuple):
    """Blocks of texts. Their items are places in `terms`, or lead to one or to several."""

    terms: Vocabulary
    blocks: list[Rows]
    term_of: np.ndarray | None = None
    terms_of: Rows | None = None

    def occurrences(self, block: Rows) -> int:
        if self.terms_of is None:
            return len(block.items)
        starts = self.terms_of.starts
        return int(starts[1:].take(block.items).sum() - starts.take(block.items).sum())

    def expanded(self, block: Rows) -> Rows:
        if self.terms_of is None:
            return block
        listed = self.terms_of.take(block.items)
        return Rows(listed.starts[block.starts], listed.items)


@dataclass(frozen=True)
class Terms(Stored, tag="ngrams"):
    """N-grams of words, of characters ("char"), or of characters within a word ("char_wb").

    Stop words go first, then words become stems if there is a language.

    >>> counts = Terms("word", 1, 2, language="english").count(tokenise(["Cats chase cats"]))
    >>> counts.vocabulary.tolist(), counts.matrix.toarray().tolist()
    (['cat', 'cat chase', 'chase', 'chase cat'], [[2.0, 1.0, 1.0, 1.0]])
    """

    unit: Unit = "word"
    shortest: int = 1
    longest: int = 1
    language: str | None = None
    stop_words: tuple[str, ...] = ()

    def count(
        self,
        tokens: Tokens,
        vocabulary: Vocabulary | None = None,
        dtype: DTypeLike = np.float32,
        *,
        unknown: bool = False,
    ) -> Counts:
        """Count the terms of a vocabulary; or all terms, which then form a sorted vocabulary.

        With `unknown`, terms outside the vocabulary get further columns, which have no names.
        """
        found = self._find(self.words(tokens))
        if vocabulary is None:
            vocabulary, columns = found.terms.sorted()
            return Counts(_matrix(found, columns, len(vocabulary), dtype), vocabulary)
        columns, width = vocabulary.find(found.terms), len(vocabulary)
        if unknown:
            (outside,) = (columns < 0).nonzero()
            width += len(outside)
            columns[outside] = np.arange(len(vocabulary), width)
        return Counts(_matrix(found, columns, width, dtype), vocabulary)

    def words(self, tokens: Tokens) -> Tokens:
        """The tokens without stop words, and stemmed."""
        if self.stop_words:
            tokens = tokens.without(self._stop_list.find(tokens.words) >= 0)
        return tokens.stemmed(self.language) if self.language else tokens

    def listed(self, words: list[str]) -> list[str]:
        """Each occurrence of a term among one text's words. For a few words, Python is quickest."""
        if self.stop_words or "" in words:
            words = [word for word in words if word and word not in self._stop_set]
        words = stem(words, self.language) if self.language else words
        if self.unit == "word":
            terms = words.copy() if self.shortest == 1 else []
            for size in range(max(self.shortest, 2), min(self.longest, len(words)) + 1):
                terms += map(" ".join, zip(*[words[at:] for at in range(size)], strict=False))
            return terms
        if self.unit == "char":
            return self._runs(" ".join(words))
        return [gram for word in words for gram in self._runs(f" {word} ") or [f" {word} "]]

    def _runs(self, units: str) -> list[str]:
        sizes = range(self.shortest, min(self.longest, len(units)) + 1)
        return [units[at : at + size] for size in sizes for at in range(len(units) - size + 1)]

    def locate(
        self, text: str, vocabulary: Vocabulary, *, punctuation: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each occurrence of a known term: its column, and `text[begin:end]`, its words."""
        tokens = self.words(tokenise([text], punctuation=punctuation))
        _, written = scan([text], "punctuation" if punctuation else "words")
        kept = (tokens.word_of[tokens.rows.items] >= 0).nonzero()[0]
        rows = tokens.rows.mapped(tokens.word_of)
        if self.unit == "char_wb":
            rows = Rows(np.arange(len(kept) + 1), rows.items)
        _, spans = self._grams(tokens.words, rows)
        columns = vocabulary.index.find(spans)
        known = columns >= 0
        lengths = tokens.words.lengths()[rows.items]
        word_ends = (lengths + 1).cumsum()
        first = word_ends.searchsorted(spans.begins[known], "right").clip(max=len(kept) - 1)
        last = np.maximum((word_ends - lengths).searchsorted(spans.ends[known]) - 1, first)
        characters = (written.data & 0xC0 != 0x80).cumsum() - 1
        begins, ends = written.begins[kept[first]], written.ends[kept[last]]
        return columns[known], characters[begins], characters[ends]

    @cached_property
    def _stop_set(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    @cached_property
    def _stop_list(self) -> Vocabulary:
        return Vocabulary.of(self._stop_set)

    def _grams(self, words: Vocabulary, rows: Rows) -> tuple[np.ndarray, Spans]:
        return grams(words, rows, self.unit, self.shortest, self.longest)

    def _find(self, tokens: Tokens) -> _Found:
        words, word_of = tokens.words, tokens.word_of
        if self.unit == "word" and self.longest == 1:
            return _Found(words, tokens.rows.blocks(_BLOCK), term_of=word_of)
        per_word = (self.longest - self.shortest + 1) * (1 if self.unit == "word" else _LETTERS)
        size = max(_BLOCK // per_word, 1)
        blocks = tokens.rows.blocks(size)
        if self.unit != "char_wb":
            return _Found(*intern_blocks(lambda b: self._grams(words, b.mapped(word_of)), blocks))

        # N-grams within a word are found once per distinct word, and then only copied.
        alone = Rows(np.arange(len(words) + 1), np.arange(len(words), dtype=np.int32))
        terms, parts = intern_blocks(lambda block: self._grams(words, block), alone.blocks(size))
        return _Found(terms, [block.mapped(word_of) for block in blocks], terms_of=Rows.join(parts))

    def _loaded(self) -> None:
        require(self.unit in get_args(Unit), "the unit of some terms")
        sizes = self.shortest, self.longest
        require(all(type(size) is int for size in sizes), "the length of some terms")
        require(1 <= self.shortest <= self.longest < 2**31, "the length of some terms")
        require(isinstance(self.language, str | None), "a language")
        require(all(isinstance(word, str) for word in self.stop_words), "a stop word")


def _matrix(found: _Found, columns: np.ndarray, width: int, dtype: DTypeLike) -> Any:
    """`columns` has the column of each term, or -1."""
    column_of = columns if found.term_of is None else follow(found.term_of, columns)

    def count(block: Rows) -> Tally:
        return tally(found.expanded(block), column_of, width, dtype)

    if len(found.blocks) == 1:
        return canonical_matrix(*count(*found.blocks), width)
    stack = Stack(sum(map(found.occurrences, found.blocks)), dtype)
    for first in range(0, len(found.blocks), _WAVE):
        for rows in map_threads(count, found.blocks[first : first + _WAVE]):
            stack.add(rows)
    return stack.matrix(width)
