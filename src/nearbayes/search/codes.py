"""Rows and queries as bytes, with the size of the quantisation error.

A row x is stored as x', its offset from its cluster's centre rounded to bytes. By the triangle
inequality |q - x| lies within |q - q'| + |x - x'| of |q' - x'|, which integer instructions
compute. Each encoded row has four float32 statistics, whose meaning depends on the metric:

              Euclidean and cosine       Manhattan
    SCALE     the step of its bytes      unused: all rows share a step of 1
    NORM      |x'|^2                     how far it reaches beyond the bytes' range
    ERROR     |x - x'|                   the same, within that range
    LENGTH    |x|                        |x|
"""

from typing import Any

import numpy as np

from nearbayes.runtime.bytewise import STORED_SHIFT
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import prefetch
from nearbayes.search.distances import COSINE, MANHATTAN

SCALE, NORM, ERROR, LENGTH = range(4)
RELATIVE_ERROR = 4  # a fifth statistic, the same for all rows: the relative error of a LENGTH
ROUNDING = 2e-6  # covers float32's rounding, 6e-8 a step, throughout a bound
TINY, HUGE = 1e-15, 1e15  # offsets whose squares stay within float32


@vector_kernel
def encode(offsets: Any, manhattan: bool, levels: int, shift: int, codes: Any, stats: Any) -> Any:
    """Round one row of float32 offsets into `codes`. Returns the sum of the unshifted codes."""
    width, total = np.uint64(len(offsets)), np.int32(0)
    kept = lost = length = np.float32(0)
    if manhattan:
        scale = np.float32(1)
        for j in range(width):
            inside = min(max(offsets[j], np.float32(-127)), np.float32(127))
            code = np.rint(inside)
            codes[j] = np.int32(code) + 128
            kept, lost = kept + abs(offsets[j] - inside), lost + abs(inside - code)
            length += abs(offsets[j])
    else:
        # Sizes of floats order as their bits do, and an integer maximum vectorises.
        bits = np.int32(0)
        for j in range(width):
            bits = max(bits, np.float32(abs(offsets[j])).view(np.int32))
        peak = max(np.int32(bits).view(np.float32), np.float32(TINY))
        scale, inverse, squares = peak / np.float32(levels), np.float32(levels) / peak, np.int32(0)
        for j in range(width):
            code = np.rint(offsets[j] * inverse)
            whole = np.int32(code)
            codes[j] = whole + shift
            total, squares = np.int32(total + whole), np.int32(squares + whole * whole)
            lost += (offsets[j] - code * scale) ** 2
            length += offsets[j] * offsets[j]
        kept, lost, length = np.float32(squares) * scale * scale, np.sqrt(lost), np.sqrt(length)
    # The float32 sums above are off by at most one rounding for each column.
    stats[RELATIVE_ERROR] = relative_error = 1e-7 * width + ROUNDING
    stats[ERROR] = lost + (lost + manhattan * kept) * relative_error + length * ROUNDING + TINY
    stats[SCALE], stats[NORM], stats[LENGTH] = scale, kept, length
    if not length < HUGE:  # too far out to bound, so it is always measured
        stats[SCALE] = stats[NORM] = 0
        stats[ERROR] = stats[LENGTH] = np.inf
    return total


@inline
def offset_from(centre: Any, row: Any, factor: float, unit: float, offsets: Any) -> None:
    """Clips well past HUGE, so that a clipped offset is still too far out once it is rounded."""
    for j in range(np.uint64(len(offsets))):
        offsets[j] = min(max((row[j] * factor - centre[j]) * unit, -2 * HUGE), 2 * HUGE)


@vector_kernel
def pack(
    source: Any, layout: Any, start: int, stop: int, scratch: Any, panels: Any, stats: Any
) -> None:
    """Encode the rows of some panels. In a panel, the j-th words of all rows lie side by side.

    `words` and `codes` are one scratch row, seen as words and as bytes.
    """
    (rows, lengths, metric), (centres, unit, slots, clusters) = source, layout
    offsets, words, codes, row_stats = scratch
    steps, height = panels.shape[1:]
    levels, shift = np.int64(127), np.int64(STORED_SHIFT)
    for panel in range(start, stop):
        for position in range(height):
            slot = panel * height + position
            row, ahead = slots[slot], slots[min(slot + 3, len(slots) - 1)] * rows.shape[1]
            for j in range(0, min(rows.shape[1], 256), 64 // rows.itemsize):
                prefetch(rows, ahead + j)
            if row >= 0:
                factor = 1 / lengths[row] if metric == COSINE else 1.0
                offset_from(centres[clusters[panel]], rows[row], factor, unit, offsets)
                encode(offsets, metric == MANHATTAN, levels, shift, codes, row_stats)
            for stat in range(4):
                stats[stat, slot] = row_stats[stat] if row >= 0 else np.nan  # padding is never near
            for j in range(np.uint64(steps)):
                panels[np.uint64(panel), j, np.uint64(position)] = words[j]
