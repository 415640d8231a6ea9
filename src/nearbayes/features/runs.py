"""Runs of unequal length, laid end to end in one array."""

import numpy as np


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def ranges(begins: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the ranges [begin, begin + size). Returns their starts, and the integers."""
    starts = starts_of(sizes)
    return starts, np.arange(starts[-1]) + (begins - starts[:-1]).repeat(sizes)
