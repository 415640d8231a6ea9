"""The words of one short text. Here the calls cost more than the work, so there is one kernel."""

from typing import Any

import numpy as np

from nearbayes.features.text.analysis import Analysis
from nearbayes.features.text.characters import Split, is_single_letter, roles
from nearbayes.features.text.interning import intern
from nearbayes.features.text.scanning import find_tokens, learn_at, scan
from nearbayes.features.text.strings import TAIL
from nearbayes.features.text.tally import canonical_matrix
from nearbayes.features.text.terms import Terms
from nearbayes.features.text.tokens import stem
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.simd.compile import kernel

SHORT = 1000  # characters; the kernel's insertion sort is quadratic


class SingleText:
    """Gives the row that `terms.count(analysis.tokens([text]), vocabulary)` gives."""

    def __init__(
        self, analysis: Analysis, terms: Terms, vocabulary: Vocabulary, fixed: bool
    ) -> None:
        self._analysis, self._terms, self._vocabulary = analysis, terms, vocabulary
        self._stop_words = frozenset({"", *terms.stop_words})
        self._width = len(vocabulary)
        # A vocabulary of single words that was learned lacks the dropped words already.
        self._only_splits = terms.longest == 1 and not terms.language and not fixed

    def count(self, text: str, dtype: np.dtype) -> Any:
        analysis = self._analysis
        split: Split = analysis.split
        if self._only_splits and text.isascii():
            text = text.lower() if analysis.folding.lowercase else text
        else:
            text, split = self._term_lines(text), "lines"
        data = np.frombuffer(bytearray(text.encode() + TAIL), np.uint8)
        work, row = np.empty(3 * len(data), np.int64), np.empty(len(data), np.int32)
        slots, store = self._vocabulary.index.tables
        while (size := _count(data, roles(split), slots, store, work, row)) < 0:
            learn_at(data, ~size, split)
        counts = work[:size].astype(dtype)
        return canonical_matrix(row[:2], row[2 : 2 + size], counts, self._width)

    def _term_lines(self, text: str) -> str:
        analysis, terms = self._analysis, self._terms
        _, (data, begins, ends) = scan([text], analysis.split)
        spellings = map(data.tobytes().__getitem__, map(slice, begins.tolist(), ends.tolist()))
        lines = analysis.folding(b"\n".join(spellings).decode())
        if self._only_splits:
            return lines
        words = [word for word in lines.split("\n") if word not in self._stop_words]
        if analysis.drops_letters:
            words = [word for word in words if len(word) > 1 or not is_single_letter(word)]
        if terms.language:
            words = stem(words, terms.language)
        return "\n".join(
            " ".join(words[first : first + size])
            for size in range(terms.shortest, min(terms.longest, len(words)) + 1)
            for first in range(len(words) - size + 1)
        )


@kernel
def _count(
    data: np.ndarray,
    table: np.ndarray,
    slots: np.ndarray,
    store: np.ndarray,
    work: np.ndarray,
    row: np.ndarray,
) -> int:
    """Fill `row` with a CSR row's two starts and its columns, and `work` with the counts."""
    room = len(data)
    begins, ends, spare = work[:room], work[room : 2 * room], work[2 * room :]
    found = find_tokens(data, table, spare, begins, ends)
    if found < 0:
        return found
    columns, zero = row[2:], np.int64(0)
    keys = spare[:found].view(np.uint64)
    intern(data, begins, ends, zero, keys, columns, slots, store, zero - 1, zero)
    for i in range(1, found):
        column, at = columns[i], i
        while at and columns[at - 1] > column:
            columns[at] = columns[at - 1]
            at -= 1
        columns[at] = column
    size = 0
    for i in range(found):
        if size and columns[i] == columns[size - 1]:
            work[size - 1] += 1
        elif columns[i] >= 0:
            columns[size], work[size] = columns[i], 1
            size += 1
    row[0], row[1] = 0, size
    return size
