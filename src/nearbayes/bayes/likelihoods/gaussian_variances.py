"""One column's smoothed variances, for the whole model or for the model without a group.

Values are standardised. `moments` has a row each for the classes' counts, means and variances.
"""

import numpy as np

from nearbayes.bayes.smoothing import subtract_count
from nearbayes.runtime.compile import inline, kernel

MIN_RELATIVE_DEVIATION = 2e-15  # a column is constant if its deviation / mean is smaller
_CONSTANT_CLASS_SHARE = 1e-6  # of the column's variance, for a class of equal values
_COUNT, _MEAN, _VARIANCE = range(3)


@inline
def _smooth(moments: np.ndarray, overall: float, share: float, tied: bool, out: np.ndarray) -> None:
    """A class with no values takes the column's variance."""
    pooled = total = 0.0
    for c in range(len(out) if tied else 0):
        pooled += moments[_COUNT, c] * moments[_VARIANCE, c]
        total += moments[_COUNT, c]
    pooled = pooled / total if total > 0 else 0.0
    for c in range(np.uint64(len(out))):
        own = moments[_VARIANCE, c]
        variance = pooled if tied else own if moments[_COUNT, c] > 0 else overall
        varies = variance > MIN_RELATIVE_DEVIATION**2
        out[c] = (variance if varies else _CONSTANT_CLASS_SHARE * overall) + share * overall


@kernel
def smooth_columns(moments: np.ndarray, share: float, tied: bool, out: np.ndarray) -> None:
    for j in range(len(out)):
        _smooth(moments[j], 1.0, share, tied, out[j])


@inline
def _without(
    count: float, mean: float, variance: float, members: tuple, first: int, last: int
) -> tuple[float, float, float]:
    """The count, mean and variance once a range of parts is taken out."""
    values, weights, starts = members
    removed = sums = squares = 0.0
    for member in range(starts[first], starts[last]):
        residual, weight = values[member] - mean, weights[member]
        if residual == residual:
            removed += weight
            sums += weight * residual
            squares += weight * residual**2
    rest = subtract_count(count, removed)
    if rest == 0:
        return 0.0, mean, 0.0
    shift = sums / rest
    return rest, mean - shift, subtract_count(count * variance, squares + sums * shift) / rest


@kernel
def leave_values_out(
    members: tuple,
    groups: tuple,
    queries: np.ndarray,
    moments: np.ndarray,
    settings: tuple,
    scratch: tuple,
    scores: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Add to `scores` minus twice the log density, all but the logarithm of `variances`, which
    NumPy takes faster. `scratch` is a copy of `moments` and room for one row of variances."""
    part_starts, part_classes, group_queries, group_query_starts = groups
    (share, tied, constant), (rest, smoothed), total = settings, scratch, 0.0
    for count in moments[_COUNT]:
        total += count
    for group in range(len(part_starts) - 1):
        first, last = part_starts[group], part_starts[group + 1]
        _, centre, overall = _without(total, 0.0, 1.0, members, first, last)
        for part in range(first, last):
            c = part_classes[part]
            count, mean, variance = moments[_COUNT, c], moments[_MEAN, c], moments[_VARIANCE, c]
            found = _without(count, mean, variance, members, part, part + 1)
            rest[_COUNT, c], rest[_MEAN, c], rest[_VARIANCE, c] = found
        _smooth(rest, overall, share, tied, smoothed)
        for row in group_queries[group_query_starts[group] : group_query_starts[group + 1]]:
            value, sums, row_variances = queries[row], scores[row], variances[row]
            if overall == 0 or value != value:
                row_variances[:] = 1.0
                continue
            for k in range(np.uint64(len(smoothed))):
                mean = rest[_MEAN, k]
                residual = value - (mean if rest[_COUNT, k] > 0 else centre)
                sums[k] += residual * residual / smoothed[k] + constant
                row_variances[k] = smoothed[k]
        for c in part_classes[first:last]:
            for moment in range(3):
                rest[moment, c] = moments[moment, c]
