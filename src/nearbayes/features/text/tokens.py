"""Texts as sequences of words. All work on a word's letters is done once per distinct word."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.runs import starts_of
from nearbayes.features.text.characters import Split
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.rows import Rows, cut
from nearbayes.features.text.scanning import scan
from nearbayes.features.text.strings import Spans, Strings, pack_bytes
from nearbayes.features.text.vocabulary import Vocabulary, intern_blocks

_BLOCK = 100_000  # characters; a block's bytes and spans stay in the second-level cache
_FOLDING = Folding()
_NOWHERE = np.array([-1], np.int32)


@dataclass(frozen=True, eq=False)
class Tokens:
    """Each text is a row of spellings, and each spelling stands for a word or is dropped.

    Every word occurs in some text. The order of `spellings` and `words` means nothing.
    """

    rows: Rows
    spellings: Vocabulary
    word_of: np.ndarray  # per spelling; -1 where dropped
    words: Vocabulary

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[str]]) -> Self:
        """Tokens that someone else has split and folded."""
        starts = starts_of(np.fromiter(map(len, lists), np.int64, len(lists)))
        words, (items,) = Vocabulary.distinct(Strings.of(chain.from_iterable(lists)))
        return cls(Rows(starts, items), words, np.arange(len(words), dtype=np.int32), words)

    def __len__(self) -> int:
        return len(self.rows.starts) - 1

    def without(self, dropped: np.ndarray) -> Self:
        """Drop the words that a mask marks."""
        if not dropped.any():
            return self
        kept = (~dropped).nonzero()[0]
        places = np.full(len(dropped), -1, np.int32)
        places[kept] = np.arange(len(kept), dtype=np.int32)
        return self._renamed(self.words.take(kept), places)

    def stemmed(self, language: str) -> Self:
        stems = stem(self.words.encoded(), language)
        words, (places,) = Vocabulary.distinct(Strings(pack_bytes(stems)))
        return self._renamed(words, places)

    def _renamed(self, words: Vocabulary, places: np.ndarray) -> Self:
        return type(self)(self.rows, self.spellings, follow(self.word_of, places), words)

    def tolist(self) -> list[str]:
        """The words of all the texts, in order."""
        return self.words.take(self.rows.mapped(self.word_of).items).tolist()

    def commonest_spellings(self) -> dict[str, str]:
        """How each word is most often written. Ties go to the spelling that sorts last."""
        counts = np.bincount(self.rows.items, minlength=len(self.spellings))
        by_spelling = self.spellings.order()
        rising = by_spelling[counts[by_spelling].argsort(kind="stable")]
        best = np.zeros(len(self.words) + 1, np.int64)
        np.maximum.at(best, self.word_of[rising], np.arange(len(rising)))
        written = self.spellings.take(rising[best[:-1]])
        return dict(zip(self.words.tolist(), written.tolist(), strict=True))


def tokenise(
    texts: Sequence[str],
    *,
    punctuation: bool = False,
    spaces_only: bool = False,
    folding: Folding = _FOLDING,
) -> Tokens:
    """Split texts into words. With `punctuation`, each mark and symbol is a word too.

    >>> sorted(tokenise(["Don't PANIC, 猫!"], punctuation=True).words.tolist())
    ['!', ',', "don't", 'panic', '猫']
    """
    split: Split = "spaces" if spaces_only else "punctuation" if punctuation else "words"
    if len(texts) <= 1:
        bounds = [(0, len(texts))]
    else:
        bounds = cut(starts_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1), _BLOCK)

    def spans_of(block: tuple[int, int]) -> tuple[np.ndarray, Spans]:
        return scan(texts[block[0] : block[1]], split)

    spellings, blocks = intern_blocks(spans_of, bounds)
    words, word_of = folding.words(spellings)
    tokens = Tokens(Rows.join(blocks), spellings, word_of, words)
    return tokens.without(words.lengths() == 0)  # folding can remove a whole token


def words_of(text: str, split: Split, folding: Folding = _FOLDING) -> list[str]:
    """The words that `tokenise` finds in one text, sooner if the text is short."""
    _, (data, begins, ends) = scan([text], split)
    spellings = map(data.tobytes().__getitem__, map(slice, begins.tolist(), ends.tolist()))
    return list(filter(None, folding(b"\n".join(spellings).decode()).split("\n")))


def follow(places: np.ndarray, onward: np.ndarray) -> np.ndarray:
    """`onward[places]`, where -1 stays -1."""
    return np.concatenate((onward, _NOWHERE)).take(places)


def stem(words: list, language: str) -> list:
    """Snowball stems of strings, or of UTF-8 bytes. A word that is all suffix stays whole."""
    import Stemmer

    try:
        stemmer = Stemmer.Stemmer(language, 0)  # no cache: the words are distinct already
    except (KeyError, TypeError, AttributeError):
        known = ", ".join(Stemmer.algorithms())
        raise InputError(f"There is no stemmer for {language!r}. Choose from: {known}.") from None
    stems = stemmer.stemWords(words)
    return stems if all(stems) else [new or old for new, old in zip(stems, words, strict=True)]
