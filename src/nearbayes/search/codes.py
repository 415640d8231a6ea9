"""Rows and queries as bytes, with the size of the quantisation error.

A row x is stored as x', its offset from its cluster's centre rounded to bytes. By the triangle
inequality |q - x| lies within |q - q'| + |x - x'| of |q' - x'|, which integer instructions
compute. Each encoded row has five float32 statistics, whose meaning depends on the metric:

              Euclidean and cosine       Manhattan
    SCALE     the step of its bytes      unused: all rows share a step of 1
    NORM      |x'|^2                     how far it reaches beyond the bytes' range
    ERROR     |x - x'|                   the same, within that range
    LENGTH    |x|                        |x|
    FLOOR     NORM - ERROR^2, or less    unused

Codes are read in words, of four bytes or of eight under Manhattan. Arrays of words are int32.

An approximate index may hold *narrow* codes, of four bits, in panels of uint32. Their worst case
is too far off to be of use, but an error seldom points along a query. So their ERROR is a few
standard deviations of its effect, as in RaBitQ, and their NORM is |x|^2.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from nearbayes.runtime.arrays import aligned
from nearbayes.runtime.bytewise import (
    CHUNK,
    FIELDS,
    HALF_SUMS,
    NARROW_BITS,
    STORED_NORM,
    STORED_SHIFT,
)
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES, prefetch
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.distances import COSINE, MANHATTAN, DenseRows

SCALE, NORM, ERROR, LENGTH, FLOOR = range(5)
RELATIVE_ERROR = 5  # a sixth statistic, the same for all rows: the relative error of a LENGTH
ROUNDING = 2e-6  # covers float32's rounding, 6e-8 a step, throughout a bound
TINY, HUGE = 1e-15, 1e15  # offsets whose squares stay within float32
DOWN = np.float32(1 - ROUNDING)
SAMPLE = 63  # rows that estimate the centre and the scale
NARROW_MIDDLE = (2**NARROW_BITS - 1) / 2
NARROW_STEP = 0.335  # standard deviations, which rounds normal values with the least error
NARROW_CONFIDENCE = 2.5  # standard deviations


class Codes(NamedTuple):
    """All the rows of an index. Kernels take it as a plain tuple, which they read faster."""

    panels: np.ndarray  # int32 (panels, words of a row, two registers)
    stats: np.ndarray  # float32 (statistics, slots)
    slots: np.ndarray  # the row at each position of each panel, or -1
    centres: np.ndarray
    radii: np.ndarray  # the greatest LENGTH in each cluster
    unit: float  # what offsets are multiplied by
    manhattan: bool

    @classmethod
    def of(
        cls, points: DenseRows, centres: Any, clusters: Any, narrow: bool = False
    ) -> tuple["Codes", np.ndarray]:
        """The codes, and each cluster's first panel. By default all rows are one cluster."""
        size, manhattan = len(points.members), points.metric == MANHATTAN
        height, steps = (
            2 * LANES >> manhattan,
            -(-points.width // (4 * FIELDS if narrow else 4 << manhattan)),
        )
        picks = np.linspace(0, size - 1, min(SAMPLE, size)).astype(np.intp)
        sample = points.prepare(points.rows[points.members[picks]])
        if centres is None or clusters is None:
            centres, clusters = centre_of(sample), np.zeros(size, np.uint8)
        unit = unit_of(sample - centres[clusters[picks]], points.metric)
        slots, bounds = _lay_out(points.members, clusters, len(centres), height)
        panels = aligned((bounds[-1], steps, 2 * LANES), np.uint32 if narrow else np.int32)
        stats = aligned((RELATIVE_ERROR, len(slots)), np.float32)
        layout = centres, unit, slots, np.repeat(np.arange(len(centres)), np.diff(bounds))

        def fill(start: int, stop: int) -> None:
            _pack(points.source, layout, start, stop, _row_buffers(points.width), panels, stats)

        map_blocks(fill, len(panels), height * (20 + points.width / 2))
        radii = np.fmax.reduceat(stats[LENGTH], np.minimum(bounds[:-1] * height, len(slots) - 1))
        return cls(panels, stats, slots, centres, radii, unit, manhattan), bounds


@intrinsic
def is_narrow(_: Any, panels: Any) -> Any:
    """A constant, so that the other branch is not compiled."""
    narrow = not panels.dtype.signed
    return types.boolean(panels), lambda context, *_: context.get_constant(types.boolean, narrow)


@inline
def _largest_half_norm(offsets: Any) -> Any:
    """Of the columns that one 16-bit sum covers. `bytewise.py` explains the limit on it."""
    largest = np.float32(0)
    for first in range(0, len(offsets), 4 * CHUNK):
        low = high = np.float32(0)
        for j in range(np.uint64(first), np.uint64(min(first + 4 * CHUNK, len(offsets)))):
            square, in_high = offsets[j] * offsets[j], np.float32(np.int32(j) >> 1 & 1)
            low, high = low + square * (np.float32(1) - in_high), high + square * in_high
        largest = max(largest, low, high)
    return np.sqrt(largest)


@inline
def encode(offsets: Any, manhattan: bool, byte_range: Any, codes: Any, stats: Any) -> None:
    """Round one row of float32 offsets into `codes`.

    `byte_range` is the largest code, the largest norm of half a chunk, and what is added to codes.
    """
    width, (levels, max_norm, shift) = np.uint64(len(offsets)), byte_range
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
        if HALF_SUMS:
            peak = max(peak, _largest_half_norm(offsets) * np.float32(levels / max_norm))
        scale, inverse, squares = peak / np.float32(levels), np.float32(levels) / peak, np.int32(0)
        for j in range(width):
            code = np.rint(offsets[j] * inverse)
            whole = np.int32(code)
            codes[j] = whole + shift
            squares = np.int32(squares + whole * whole)
            lost += (offsets[j] - code * scale) ** 2
            length += offsets[j] * offsets[j]
        kept, lost, length = np.float32(squares) * scale * scale, np.sqrt(lost), np.sqrt(length)
    # The float32 sums above are off by at most one rounding for each column.
    stats[RELATIVE_ERROR] = relative_error = 1e-7 * width + ROUNDING
    stats[ERROR] = lost + (lost + manhattan * kept) * relative_error + length * ROUNDING + TINY
    stats[SCALE], stats[NORM], stats[LENGTH] = scale, kept, length
    _finish(stats)


@inline
def _finish(stats: Any) -> None:
    if not stats[LENGTH] < HUGE:  # too far out to bound, so it is always measured
        stats[SCALE] = stats[NORM] = 0
        stats[ERROR] = stats[LENGTH] = np.inf
    stats[FLOOR] = stats[NORM] * DOWN - stats[ERROR] * stats[ERROR]


@inline
def offset_from(centre: Any, row: Any, factor: float, unit: float, offsets: Any) -> None:
    """Clips well past HUGE, so that a clipped offset is still too far out once it is rounded."""
    for j in range(np.uint64(len(offsets))):
        offsets[j] = min(max((row[j] * factor - centre[j]) * unit, -2 * HUGE), 2 * HUGE)


def _row_buffers(width: int) -> tuple[np.ndarray, ...]:
    """Space to encode one row: its offsets, its codes as words and as bytes, its statistics."""
    words = np.zeros((width + 7) // 8 * 2, np.int32)
    return np.empty(width, np.float32), words, words.view(np.uint8), np.zeros(6, np.float32)


@inline
def _encode_narrow(offsets: Any, codes: Any, words: Any, stats: Any) -> None:
    """As `encode`. The scale makes the error orthogonal to the row, so products are unbiased."""
    width, squares = np.uint64(len(offsets)), np.float32(TINY * TINY)
    for j in range(width):
        squares += offsets[j] * offsets[j]
    inverse, middle = np.float32(np.sqrt(width / squares) / NARROW_STEP), np.float32(NARROW_MIDDLE)
    product = code_squares = np.float32(0)
    for j in range(width):
        code = np.rint(min(max(offsets[j] * inverse + middle, np.float32(0)), middle + middle))
        codes[j] = np.int32(code)
        product += (code - middle) * offsets[j]
        code_squares += (code - middle) * (code - middle)
    for j in range(np.int64(width), len(codes)):
        codes[j] = 0
    for j in range(len(words) // FIELDS):
        packed = 0
        for field in range(FIELDS):
            packed |= words[j * FIELDS + field] << field * NARROW_BITS
        words[j] = packed
    divisor: Any = max(product, np.float32(TINY))
    scale, length = squares / divisor, np.sqrt(squares)
    lost = np.sqrt(max(code_squares * scale * scale - squares, 0) / width)
    stats[SCALE], stats[NORM], stats[LENGTH] = scale, squares, length
    stats[ERROR] = NARROW_CONFIDENCE * lost + length * ROUNDING
    _finish(stats)


@vector_kernel
def _pack(
    source: Any, layout: Any, start: int, stop: int, buffers: Any, panels: Any, stats: Any
) -> None:
    """Encode the rows of some panels. In a panel, the j-th words of all rows lie side by side."""
    (rows, lengths, metric), (centres, unit, slots, clusters) = source, layout
    (offsets, words, codes, row_stats), wide = buffers, np.int64(metric == MANHATTAN)
    height, byte_range = panels.shape[2] >> wide, (127, STORED_NORM, STORED_SHIFT)
    for panel in range(start, stop):
        for position in range(height):
            slot = panel * height + position
            row, ahead = slots[slot], slots[min(slot + 3, len(slots) - 1)] * rows.shape[1]
            for j in range(0, min(rows.shape[1], 256), 64 // rows.itemsize):
                prefetch(rows, ahead + j)
            if row >= 0:
                factor = 1 / lengths[row] if metric == COSINE else 1.0
                offset_from(centres[clusters[panel]], rows[row], factor, unit, offsets)
                if is_narrow(panels):
                    _encode_narrow(offsets, codes, words, row_stats)
                else:
                    encode(offsets, metric == MANHATTAN, byte_range, codes, row_stats)
            for stat in range(len(stats)):
                stats[stat, slot] = row_stats[stat] if row >= 0 else np.nan  # padding is never near
            for j in range(panels.shape[1] << wide):
                column = (position << wide) + (j & wide)
                panels[np.uint64(panel), np.uint64(j >> wide), np.uint64(column)] = words[j]


def centre_of(sample: np.ndarray) -> np.ndarray:
    """The mean of each column's middle half, which outliers do not move."""
    quarter = len(sample) // 4
    return np.sort(sample, axis=0)[quarter : len(sample) - quarter].mean(axis=0, keepdims=True)


def unit_of(offsets: np.ndarray, metric: int) -> float:
    """The factor that takes most offsets into a byte's range, and so well within float32's."""
    peaks = np.sort(np.abs(offsets).max(axis=1))
    extent = peaks[len(peaks) // 2] or peaks[-1]
    if metric == MANHATTAN and extent:  # one step serves all rows: wide tails must not stretch it
        sizes = np.abs(offsets[offsets != 0])
        extent = min(peaks[-1], 2 * extent, 60 * np.median(sizes))
    return float(127 / max(extent, 1e-150)) if extent else 1.0


def _lay_out(
    members: np.ndarray, clusters: np.ndarray, count: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The row in each slot, or -1, and each cluster's first panel. Clusters fill whole panels."""
    groups = [members]
    if count > 1:
        ends = np.cumsum(np.bincount(clusters, minlength=count))
        groups = np.split(members[np.argsort(clusters, kind="stable")], ends[:-1])
    bounds = np.cumsum([0, *(-(-len(group) // height) for group in groups)])
    slots = np.full(bounds[-1] * height, -1, np.int32)
    for group, first in zip(groups, bounds * height, strict=False):
        slots[first : first + len(group)] = group
    return slots, bounds
