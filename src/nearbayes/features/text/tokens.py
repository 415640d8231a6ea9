"""Texts as sequences of words. All work on a word's letters is done once per distinct word."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from nearbayes.features.runs import starts_of
from nearbayes.features.text.characters import Split
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.ragged import Ragged, block_bounds
from nearbayes.features.text.scanning import scan
from nearbayes.features.text.stemming import StemTable
from nearbayes.features.text.strings import Spans, Strings
from nearbayes.features.text.vocabulary import Vocabulary, intern_blocks

_BLOCK = 100_000  # characters; a block's bytes and spans stay in the second-level cache
_FOLDING = Folding()


@dataclass(frozen=True, eq=False)
class Tokens:
    """Each text is a row of spellings, and each spelling stands for a word or is dropped.

    Every word occurs in some text. The order of `spellings` and `words` means nothing.
    """

    rows: Ragged
    spellings: Vocabulary
    word_of: np.ndarray  # per spelling; -1 where dropped
    words: Vocabulary

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[str]]) -> Self:
        """Tokens that a user's function has split and folded."""
        starts = starts_of(np.fromiter(map(len, lists), np.int64, len(lists)))
        words, (items,) = Vocabulary.distinct(Strings.of(chain.from_iterable(lists)))
        return cls.unfolded(Ragged(starts, items), words)

    @classmethod
    def unfolded(cls, rows: Ragged, spellings: Vocabulary) -> Self:
        """Each spelling is a word of its own."""
        return cls(rows, spellings, np.arange(len(spellings), dtype=np.int32), spellings)

    def __len__(self) -> int:
        return len(self.rows.starts) - 1

    def without(self, dropped: np.ndarray) -> Self:
        """Drop the words that a mask marks."""
        if not dropped.any():
            return self
        kept = (~dropped).nonzero()[0]
        indices = np.full(len(dropped), -1, np.int32)
        indices[kept] = np.arange(len(kept), dtype=np.int32)
        return self._mapped(self.words.take(kept), indices)

    def stemmed(self, stemmer: StemTable | None) -> Self:
        return self._mapped(*stemmer.stem(self.words)) if stemmer else self

    def word_counts(self) -> np.ndarray:
        """How often each word occurs."""
        return np.bincount(self.rows.mapped(self.word_of).items, minlength=len(self.words))

    def _mapped(self, words: Vocabulary, indices: np.ndarray) -> Self:
        return type(self)(self.rows, self.spellings, compose(self.word_of, indices), words)

    def tolist(self) -> list[str]:
        """The words of all the texts, in order."""
        return self.words.take(self.rows.mapped(self.word_of).items).tolist()

    def commonest_spellings(self) -> dict[str, str]:
        """How each word is most often written. Ties go to the spelling that sorts last."""
        counts = np.bincount(self.rows.items, minlength=len(self.spellings))
        by_spelling = self.spellings.order()
        by_count = by_spelling[counts[by_spelling].argsort(kind="stable")]
        best = np.zeros(len(self.words) + 1, np.int64)
        np.maximum.at(best, self.word_of[by_count], np.arange(len(by_count)))
        written = self.spellings.take(by_count[best[:-1]])
        return dict(zip(self.words.tolist(), written.tolist(), strict=True))


def tokenise(
    texts: Sequence[str], split: Split = "words", folding: Folding | None = _FOLDING
) -> Tokens:
    """Split texts into tokens, and fold those into words, by the folding's orthography.

    >>> tokenise(["Don't PANIC, 猫!"], "punctuation").tolist()
    ["don't", 'panic', ',', '猫', '!']
    """
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    bounds = block_bounds(starts_of(lengths + 1), _BLOCK)
    rules = folding.orthography if folding else None

    def scanned(rows: tuple[int, int]) -> tuple[np.ndarray, list[Spans]]:
        starts, spans = scan(texts[slice(*rows)], split, rules)
        return starts, [spans]

    spellings, blocks = intern_blocks(scanned, bounds)
    rows = Ragged.concatenate(blocks)
    if folding is None:
        return Tokens.unfolded(rows, spellings)
    words, word_of = folding.words(spellings)
    tokens = Tokens(rows, spellings, word_of, words)
    return tokens.without(words.lengths() == 0)  # folding can remove a whole token


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`second[first]`, where -1 stays -1."""
    return np.append(second, np.int32(-1)).take(first)
