"""A few short texts. Here the calls cost more than the work, so one kernel does all of it."""

from typing import Any

import numpy as np

from nearbayes.features.matrices import canonical_matrix
from nearbayes.features.text.analysis import Analysis
from nearbayes.features.text.characters import ROLES, character_at, is_single_letter, learn
from nearbayes.features.text.folding import fold, fold_table
from nearbayes.features.text.interning import intern
from nearbayes.features.text.scanning import find_tokens
from nearbayes.features.text.strings import pack
from nearbayes.features.text.terms import Terms
from nearbayes.features.text.tokens import words_of
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.runtime.compile import kernel

_MOST_TEXTS = 64
_MOST_TERMS = 500  # roughly; the kernel's insertion sort is quadratic
_NEEDS_PYTHON = 2**62
_NO_FOLDING = np.empty(0, np.int32)


class ShortTexts:
    """Gives the matrix that `terms.count(analysis.tokens(texts), vocabulary)` gives."""

    def __init__(
        self, analysis: Analysis, terms: Terms, vocabulary: Vocabulary, fixed: bool
    ) -> None:
        self._analysis, self._terms, self._vocabulary = analysis, terms, vocabulary
        self._width = len(vocabulary)
        by_words = terms.unit == "word"
        # A learned vocabulary lacks the stop words and single letters already.
        self._only_words = by_words and terms.longest == 1 and not terms.language and not fixed
        terms_per_character = (terms.longest - terms.shortest + 1) * (0.2 if by_words else 1)
        self._most_characters = _MOST_TERMS / terms_per_character

    def count(self, texts: list[Any], dtype: np.dtype) -> Any:
        """None unless these are a few short strings."""
        try:
            if len(texts) > _MOST_TEXTS or sum(map(str.__len__, texts)) > self._most_characters:
                return None
        except TypeError:
            return None
        if self._only_words:
            folding = self._analysis.folding
            table = fold_table(folding.lowercase, folding.strip_accents)
            if (matrix := self._counted(texts, self._analysis.split, table, dtype)) is not None:
                return matrix
        return self._counted(list(map(self._term_lines, texts)), "lines", _NO_FOLDING, dtype)

    def _counted(self, texts: list[str], split: Any, table: np.ndarray, dtype: np.dtype) -> Any:
        data, rows = pack(texts), len(texts)
        work, indices = np.empty(4 * len(data), np.int64), np.empty(2 * len(data), np.int32)
        slots, store = self._vocabulary.index.tables
        while (size := _count(data, rows, ROLES[split], table, slots, store, work, indices)) < 0:
            character, data = character_at(data, ~size), pack(texts)  # some of it is folded now
            learn(character, split)
            if len(table):
                self._analysis.folding.learn(character)
        if size == _NEEDS_PYTHON:
            return None
        starts, columns = indices[: rows + 1], indices[rows + 1 : rows + 1 + size]
        return canonical_matrix(starts, columns, work[:size].astype(dtype), self._width)

    def _term_lines(self, text: str) -> str:
        analysis = self._analysis
        words = words_of(text, analysis.split, analysis.folding)
        if analysis.drops_letters and 1 in map(len, words):
            words = [word for word in words if len(word) > 1 or not is_single_letter(word)]
        return "\n".join(self._terms.listed(words))


@kernel
def _count(
    data: np.ndarray,
    rows: int,
    roles: np.ndarray,
    table: np.ndarray,
    slots: np.ndarray,
    store: np.ndarray,
    work: np.ndarray,
    indices: np.ndarray,
) -> int:
    """Fill `indices` with CSR starts and then columns, and `work` with counts; return how many."""
    room, zero = len(data), np.int64(0)
    starts, spare = work[2 * room : 3 * room], work[3 * room :]
    found = find_tokens(data, roles, starts, work[:room], work[room : 2 * room])
    if found < 0:
        return found
    begins, ends, columns = work[:found], work[room : room + found], indices[rows + 1 :]
    hard = fold(data, begins, ends, table, spare.view(np.bool_)) if len(table) else 0
    if hard:
        return hard if hard < 0 else _NEEDS_PYTHON
    keys = spare[:found].view(np.uint64)
    intern(data, begins, ends, zero, keys, columns, slots, store, zero - 1, zero)
    size = first = indices[0] = 0
    for row in range(rows):
        for i in range(first, starts[row + 1]):
            column, at = columns[i], i
            while at > first and columns[at - 1] > column:
                columns[at] = columns[at - 1]
                at -= 1
            columns[at] = column
        previous = -1
        for i in range(first, starts[row + 1]):
            if columns[i] != previous:
                previous = columns[size] = columns[i]
                work[size] = 1
                size += 1
            elif previous >= 0:
                work[size - 1] += 1
        indices[row + 1], first = size, starts[row + 1]
    return size
