"""N-grams of words or of characters: both are spans of a text's words written with spaces."""

from typing import Literal

import numpy as np

from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.strings import PADDING, Spans, Strings, is_lead_byte
from nearbayes.runtime.compile import kernel

Unit = Literal["word", "char", "char_wb"]


def ngrams(
    words: Strings, rows: Ragged, unit: Unit, shortest: int, longest: int
) -> tuple[np.ndarray, Spans]:
    """The number of n-grams before each row of words, and the n-grams.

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
    capacity = sizes * (len(offsets) + len(firsts))
    begins, ends = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    starts = np.zeros(len(rows.starts), np.int64)
    gap, whole = int(unit == "word"), unit == "char_wb"
    _ngrams(offsets, firsts, lasts, shortest, longest, gap, whole, starts, begins, ends)
    return starts, Spans(line, begins[: starts[-1]], ends[: starts[-1]])


@kernel
def _ngrams(
    offsets: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    shortest: int,
    longest: int,
    gap: int,
    whole: bool,
    starts: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Each row's n-grams. Word or character i is from `offsets[i]` to `offsets[i + 1] - gap`."""
    count = 0
    for row in range(len(firsts)):
        first, units = firsts[row], lasts[row] - firsts[row]
        for size in range(min(shortest, units) if whole else shortest, min(longest, units) + 1):
            for i in range(units - size + 1):
                begins[np.uint64(count + i)] = offsets[np.uint64(first + i)]
                ends[np.uint64(count + i)] = offsets[np.uint64(first + i + size)] - gap
            count += units - size + 1
        starts[row + 1] = count
