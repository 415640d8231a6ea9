"""N-grams of words or of characters: both are spans of a text's words written with spaces."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal

import numpy as np

from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.strings import PADDING, Spans, Strings, is_lead_byte
from nearbayes.runtime.compile import kernel

Unit = Literal["word", "char", "char_wb"]

_PIECE = 500_000  # n-grams whose spans are held at once, however long one text or word is


def ngrams(
    words: Strings, rows: Ragged, unit: Unit, shortest: int, longest: int
) -> tuple[np.ndarray, Iterator[Spans]]:
    """The number of n-grams before each row of words, and the n-grams, in one piece or more.

    With "char_wb" a row has a space at each end, and counts whole if it is too short.
    """
    line, offsets = words.join(rows.items, ord(" "), indent=1)
    firsts, lasts = rows.starts[:-1], rows.starts[1:]
    if unit != "word":
        row_begins = offsets[rows.starts]
        offsets = is_lead_byte(line[: 1 - PADDING]).nonzero()[0]
        bounds, padded = offsets.searchsorted(row_begins), int(unit == "char_wb")
        firsts, lasts = bounds[:-1] - padded, bounds[1:] - 1 + padded
    sizes = max(min(longest, int((lasts - firsts).max(initial=0))) - shortest + 1, 1)
    capacity = min(sizes * (len(offsets) + len(firsts)), _PIECE)
    starts = np.zeros(len(rows.starts), np.int64)
    rule = shortest, longest, int(unit == "word"), unit == "char_wb"

    def piece(skipped: int) -> Spans:
        begins, ends = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
        _ngrams(offsets, firsts, lasts, *rule, skipped, starts, begins, ends)
        return Spans(line, begins[: starts[-1] - skipped], ends[: starts[-1] - skipped])

    first = piece(0)  # which also fills `starts`
    return starts, chain([first], map(piece, range(_PIECE, starts[-1], _PIECE)))


@kernel
def _ngrams(
    offsets: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    shortest: int,
    longest: int,
    gap: int,
    whole: bool,
    skipped: int,
    starts: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
) -> None:
    """As many n-grams as fit, after the `skipped` ones.

    Word or character i is from `offsets[i]` to `offsets[i + 1] - gap`.
    """
    count = -skipped
    for row in range(len(firsts)):
        first, units = firsts[row], lasts[row] - firsts[row]
        for size in range(min(shortest, units) if whole else shortest, min(longest, units) + 1):
            for i in range(max(-count, 0), min(units - size + 1, len(ends) - count)):
                begins[np.uint64(count + i)] = offsets[np.uint64(first + i)]
                ends[np.uint64(count + i)] = offsets[np.uint64(first + i + size)] - gap
            count += units - size + 1
        starts[row + 1] = count + skipped
