"""From the log-odds of each term of a text to those of each of its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.attribution import Attribution, Naming, named_by
from nearbayes.auto.views.sources.bags import NGRAMS, TermBag
from nearbayes.auto.views.sources.text_column import TextColumn
from nearbayes.features.text import Tokens, Vocabulary
from nearbayes.features.text.ngrams import ngrams
from nearbayes.features.text.ragged import Ragged
from nearbayes.runtime.compile import vector_kernel


def attribute_words(
    cache: FeatureCache, bags: Sequence[TermBag], matrices: Sequence[Any]
) -> list[Attribution]:
    """Split each term's log-odds evenly among the words that it occurs in.

    There is one CSR matrix of log-odds for each bag. The items are the words as they are spelt.
    """
    found = []
    for bag, matrix in zip(bags, matrices, strict=True):
        (starts, keys), terms = cache.get(_TermsOfWords(bag))
        log_odds, scratch = np.zeros(len(keys)), np.zeros((len(bag.vocabulary), 2))
        entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        _spread(*entries, matrix.data, starts, keys, *terms, scratch, log_odds)
        found += _by_column(cache, bag.column.parts, log_odds)
    return found


def _by_column(
    cache: FeatureCache, columns: Sequence[TextColumn], log_odds: np.ndarray
) -> list[Attribution]:
    """In each row, `log_odds` has the words of these columns, one column after another."""
    words = [cache.get(column.transform).words for column in columns]
    items = [
        one.rows.mapped(np.where(one.word_of < 0, -1, np.arange(len(one.word_of), dtype=np.int32)))
        for one in words
    ]
    lengths = np.column_stack([np.diff(one.starts) for one in items])
    owners = np.tile(np.arange(len(columns), dtype=np.int16), len(lengths)).repeat(lengths.ravel())
    parts = np.split(log_odds[owners.argsort(kind="stable")], lengths.sum(axis=0).cumsum()[:-1])
    return [
        Attribution(column.name, items[at], parts[at], _naming(column.name, words[at]))
        for at, column in enumerate(columns)
    ]


def _naming(column: str, tokens: Tokens) -> Naming:
    return named_by(column, lambda spellings: tokens.spellings.take(spellings).tolist())


@dataclass(frozen=True)
class _TermsOfWords:
    """Gives a key for each word of each text, and each key's terms, with -1 for unknown ones.

    It is hashed by its bag, so the views that share a bag find this in the cache.
    """

    bag: TermBag

    def __call__(self, cache: FeatureCache) -> tuple[Ragged, Ragged]:
        kind, texts = self.bag.kind, cache.get(self.bag.column.transform)
        tokens = texts.words if kind == "char" else texts.stems
        rows = tokens.rows.mapped(tokens.word_of)
        if kind != "bigram":  # the terms within a word are looked up once for each distinct word
            alone = Ragged.singletons(np.arange(len(tokens.words), dtype=np.int32))
            return rows, self._terms(tokens.words, alone)
        begins_pair = np.ones(len(rows.items) + 1, bool)  # shifted by one word
        begins_pair[rows.starts] = False
        pairs = np.full(len(begins_pair), -1, np.int32)
        pairs[begins_pair] = self._terms(tokens.words, rows).items
        keys = np.arange(len(rows.items), dtype=np.int32)
        before_and_after = Ragged(np.arange(len(pairs)) * 2, pairs.repeat(2)[1:-1])
        return Ragged(rows.starts, keys), before_and_after

    def _terms(self, words: Vocabulary, rows: Ragged) -> Ragged:
        terms = NGRAMS[self.bag.kind]
        starts, pieces = ngrams(words, rows, terms.unit, terms.shortest, terms.longest)
        return Ragged.filled(starts, map(self.bag.vocabulary.interner.find, pieces))


@vector_kernel
def _spread(
    entry_starts: np.ndarray,
    entry_terms: np.ndarray,
    entry_odds: np.ndarray,
    word_starts: np.ndarray,
    keys: np.ndarray,
    term_starts: np.ndarray,
    terms: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each term of the current text, `scratch` has its occurrences and the share of each."""
    for row in range(len(word_starts) - 1):
        words = range(np.uint64(word_starts[row]), np.uint64(word_starts[row + 1]))
        for word in words:
            for at in range(
                np.uint64(term_starts[keys[word]]), np.uint64(term_starts[keys[word] + 1])
            ):
                if terms[at] >= 0:
                    scratch[np.uint64(terms[at]), 0] += 1
        for entry in range(np.uint64(entry_starts[row]), np.uint64(entry_starts[row + 1])):
            term = np.uint64(entry_terms[entry])
            scratch[term, 1], scratch[term, 0] = entry_odds[entry] / scratch[term, 0], 0
        for word in words:
            total = 0.0
            for at in range(
                np.uint64(term_starts[keys[word]]), np.uint64(term_starts[keys[word] + 1])
            ):
                if terms[at] >= 0:
                    total += scratch[np.uint64(terms[at]), 1]
            out[word] = total
