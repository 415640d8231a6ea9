"""Find placeholders such as -999, and other outliers, among a column's training values."""

import numpy as np

from nearbayes.cells.placeholders import is_customary

_MIN_DISTINCT = 10  # among fewer values, one that lies apart is just another level
GROSSLY_OUT = 10  # widths of the range; an order of magnitude
_SIGNIFICANCE = 0.002
CLEARLY_OUT = 0.1  # widths of the range; ordinary new rows often pass it by less


def beyond_range(numbers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """How far numbers lie outside the limits, in units of the range. Negative inside."""
    low, high = limits / 2  # halves cannot overflow
    with np.errstate(all="ignore"):
        return np.maximum(low - numbers / 2, numbers / 2 - high) / (high - low)


def is_placeholder(numbers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A customary code for "missing" that is clearly outside the limits, or of another sign."""
    outside = (beyond_range(numbers, limits) > CLEARLY_OUT) | ((numbers < 0) & (limits[0] >= 0))
    outside[outside] = is_customary(numbers[outside])
    return outside


def is_informative(marked: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the marked rows' labels differ from the others', by a G-test."""
    from scipy.special import chdtri, xlogy

    totals = np.bincount(labels)
    counts = np.bincount(labels[marked], minlength=len(totals))
    observed = np.array([counts, totals - counts])
    expected = np.outer(observed.sum(axis=1), totals / len(labels))
    statistic = 2 * (xlogy(observed, observed) - xlogy(observed, expected)).sum()
    return bool(statistic > chdtri(max(len(totals) - 1, 1), _SIGNIFICANCE))


def ordinary_limits(
    numbers: np.ndarray, sample: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's range without its outliers; that with those which say something of the label;
    and at each end, the code for "missing" that other outliers are if they all have one value.

    `sample` has some of the rows, and spares most columns a closer look.
    """
    limits = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    ordinary, ordered = limits.copy(), np.sort(sample.T.copy()) / 2
    codes = np.full_like(limits, np.nan)
    with np.errstate(all="ignore"):
        gaps, width = np.diff(ordered), limits[1] / 2 - limits[0] / 2
        spanned = np.nansum(gaps, axis=1) - np.fmax.reduce(gaps, axis=1, initial=0)
        has_gap = (spanned < 0.7 * width) & (np.count_nonzero(gaps > 0, axis=1) >= _MIN_DISTINCT)
    for column in np.flatnonzero(has_gap | is_customary(limits).any(axis=0)):
        values = numbers[:, column]
        low, high = ordinary[:, column] = _ordinary_range(values[~np.isnan(values)])
        for side, outliers in enumerate((values < low, values > high)):
            if outliers.any() and not is_informative(outliers, labels):
                if np.count_nonzero(outliers) > 2 and not np.ptp(values[outliers]):
                    codes[side, column] = limits[side, column]
                limits[side, column] = ordinary[side, column]
    return ordinary, limits, codes


def _ordinary_range(values: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    plain = distinct[~is_customary(distinct)]
    if len(plain) > 1:
        coded = is_placeholder(distinct, plain[[0, -1]])
        if len(plain) < _MIN_DISTINCT:
            coded &= (np.abs(distinct) > 9) & (beyond_range(distinct, plain[[0, -1]]) > 1)
        distinct, counts = distinct[~coded], counts[~coded]
    if len(distinct) <= _MIN_DISTINCT:
        return distinct[[0, -1]]
    margin = max(len(distinct) // 20, 1)
    high = _last_ordinary(distinct[margin:], counts[margin:], margin)
    low = -_last_ordinary(-distinct[-margin - 1 :: -1], counts[-margin - 1 :: -1], margin)
    return np.array([low, high])


def _last_ordinary(ascending: np.ndarray, counts: np.ndarray, margin: int) -> float:
    """The value before the first wide gap among the last `margin` values.

    A value that is repeated at the very end needs a smaller gap: it is a code, not a long tail.
    """
    tail, first = ascending[-margin - 1 :] / 2, ascending[0] / 2
    ratios = np.full(margin, float(GROSSLY_OUT))
    ratios[-1] = 1.5 if counts[-1] > 2 else GROSSLY_OUT
    wide = np.diff(tail) / ratios > tail[:-1] - first
    return float(ascending[-margin - 1 + wide.argmax()] if wide.any() else ascending[-1])
