"""Put columns on one scale, so that no column outweighs another because of its unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.errors import InputError
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

SCALINGS = ("standard", "minmax", "rank")
_MAX_KNOTS = 256  # a rank read off this many quantiles is within 0.4% of the true one
_BLOCK = 1 << 16  # values at a time, so that temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Scaling(Stored, tag="scaling"):
    """(x - offset) * factor, column by column.

    standard   mean 0 and variance 1
    minmax     from 0 to 1
    rank       x is first replaced by the share of training values below it, counting equal
               values as half, so that skewed columns spread evenly from 0 to 1

    Missing values are ignored and stay missing. A constant column becomes 0, since it cannot
    separate rows. Sparse rows are not shifted, so they stay sparse and keep their distances.

    >>> rows = np.array([[1.0, 100.0], [2.0, np.nan], [5.0, 300.0]])
    >>> Scaling.fit(rows, "minmax").transform(rows)
    array([[0.  , 0.  ],
           [0.25,  nan],
           [1.  , 1.  ]])
    """

    offset: np.ndarray
    factor: np.ndarray
    knots: list[np.ndarray] | None = None  # for each column, a row of values and a row of ranks

    @classmethod
    def fit(cls, rows: Any, kind: str = "standard", weights: np.ndarray | None = None) -> "Scaling":
        """Measure a float array or CSR matrix. A row of weight w counts as w rows."""
        if kind not in SCALINGS:
            raise InputError(f"Unknown scaling {kind!r}. Choose from {', '.join(SCALINGS)}.")
        if weights is None:
            weights = np.ones(rows.shape[0])
        elif not weights.all():
            rows, weights = rows[weights > 0], weights[weights > 0]
        offset, factor = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        is_sparse = sparse.issparse(rows)
        if kind == "rank":
            knots = [_knots(*column) for column in _columns(rows, weights)]
            if is_sparse:
                offset = np.array([np.interp(0.0, *column) for column in knots])
            return cls(offset, factor, knots)

        low, high = _limits(rows)
        # Halves, and moments of values between 0 and 1, cannot overflow.
        offset, factor = low, _inverse(high / 2 - low / 2) / 2
        if kind == "standard":
            moments = _sparse_moments if is_sparse else _dense_moments
            mean, variance = moments(rows, weights, low, factor)
            offset, factor = low * (1 - mean) + high * mean, factor * _inverse(np.sqrt(variance))
        return cls(np.zeros_like(offset) if is_sparse else offset, factor)

    def transform(self, rows: Any, dtype: Any = None) -> Any:
        """A scaled copy. Arithmetic is in float64; the result has `dtype`, or that of `rows`."""
        dtype = dtype or (np.float32 if rows.dtype == np.float32 else np.float64)
        if sparse.issparse(rows):
            if self._keeps_zero():
                return self._transform_sparse(rows, dtype)
            rows = rows.toarray()
        scaled = np.empty(rows.shape, dtype)
        for block in _blocks(rows):
            values = rows[block]
            if self.knots is not None:
                values = np.transpose(list(map(_ranks, values.T, self.knots)))
            self._shift(values, scaled[block])
        return scaled

    def _shift(self, values: np.ndarray, out: np.ndarray) -> np.ndarray:
        if self._may_overflow:
            return np.multiply(values / 2 - self.offset / 2, self.factor * 2, out=out)
        return np.multiply(values - self.offset, self.factor, out=out)

    @cached_property
    def _may_overflow(self) -> bool:
        """Whether x - offset may be too large for a float."""
        return bool((np.abs(self.offset) > 1e290).any())

    def _keeps_zero(self) -> bool:
        if self.knots is None:
            return not self.offset.any()
        return np.array_equal(self.offset, [np.interp(0.0, *column) for column in self.knots])

    def _transform_sparse(self, rows: Any, dtype: Any) -> Any:
        scaled = rows.astype(np.float64)
        if self.knots is not None:
            scaled = scaled.tocsc()
            for column in np.flatnonzero(np.diff(scaled.indptr)):
                values = scaled.data[scaled.indptr[column] : scaled.indptr[column + 1]]
                values[:] = _ranks(values, self.knots[column]) - self.offset[column]
            scaled = scaled.tocsr()
        scaled.data *= self.factor[scaled.indices]
        return scaled.astype(dtype, copy=False)

    def _loaded(self) -> None:
        require(self.offset.ndim == 1 and self.offset.shape == self.factor.shape, "scaling")
        if self.knots is not None:
            require(len(self.knots) == len(self.offset), "rank scaling")
            require(all(k.ndim == 2 and len(k) == 2 and k.size for k in self.knots), "ranks")


def _blocks(rows: np.ndarray) -> Iterator[slice]:
    # At least 256 rows, so that a call for each column of a wide block is worth making.
    step = max(_BLOCK // max(rows.shape[1], 1), 256)
    return (slice(start, start + step) for start in range(0, len(rows), step))


def _inverse(values: np.ndarray) -> np.ndarray:
    """1 / x, or 0 where x is too small for that."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > np.finfo(float).tiny)


def _limits(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    if sparse.issparse(rows):
        limits = [limit(axis=0).toarray().ravel() for limit in (rows.nanmin, rows.nanmax)]
    else:
        limits = [np.fmin.reduce(rows, axis=0), np.fmax.reduce(rows, axis=0)]
    low, high = np.array(limits, dtype=np.float64)
    if np.isinf(limits).any():
        column = np.flatnonzero(np.isinf(low) | np.isinf(high))[0]
        raise InputError(f"Column {column} contains infinity. Use NaN for a missing value.")
    return np.nan_to_num(low), np.nan_to_num(high)


def _dense_moments(
    rows: np.ndarray, weights: np.ndarray, low: np.ndarray, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of (x - low) * factor. The second pass is about the mean."""
    mean, unit = np.zeros_like(low), Scaling(low, factor)
    for _ in range(2):
        mass, total, squares = np.zeros((3, len(low)))
        for block in _blocks(rows):
            values, weight = unit.transform(rows[block], np.float64), weights[block]
            values -= mean
            missing = np.isnan(values)
            if missing.any():
                values[missing] = 0
                mass += weight @ ~missing
            else:
                mass += weight.sum()
            total += weight @ values
            squares += weight @ np.square(values, out=values)
        mean = mean + total * _inverse(mass)
    return mean, squares * _inverse(mass)


def _sparse_moments(
    rows: Any, weights: np.ndarray, low: np.ndarray, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.utils.sparsefuncs import mean_variance_axis

    scaled = rows.astype(np.float64)
    scaled.data *= factor[scaled.indices]
    mean, variance = np.nan_to_num(mean_variance_axis(scaled, axis=0, weights=weights))
    return mean - low * factor, variance


def _columns(rows: Any, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each column's values and their weights. The zeros of a sparse column come as one value."""
    if not sparse.issparse(rows):
        yield from ((column, weights) for column in rows.T)
        return
    columns, total = rows.tocsc(), weights.sum()
    for start, stop in zip(columns.indptr, columns.indptr[1:], strict=False):
        values, mass = columns.data[start:stop], weights[columns.indices[start:stop]]
        if stop - start < len(weights):
            values, mass = np.append(values, 0), np.append(mass, total - mass.sum())
        yield values, mass


def weighted_values(
    column: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct values in order, without NaN, and the positive weight of each."""
    known = (column == column) if weights is None else (column == column) & (weights > 0)
    values = column[known].astype(float, copy=False)
    if weights is None or (weights == 1).all():  # counting needs only a sort, several times faster
        return np.unique(values, return_counts=True)
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, np.bincount(indices, weights[known])


def _knots(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    distinct, mass = weighted_values(values, weights)
    if not len(distinct):
        return np.zeros((2, 1))
    below = np.cumsum(mass)
    knots = np.array([distinct, (below - mass / 2) / below[-1]])
    if len(distinct) > _MAX_KNOTS:
        return knots[:, np.unique(np.searchsorted(below, np.linspace(0, below[-1], _MAX_KNOTS)))]
    return knots


def _ranks(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    if knots.shape[1] == 1:  # given one knot, np.interp turns NaN into a number
        return values * 0.0 + knots[1, 0]
    return np.interp(values, knots[0], knots[1])
