"""Rows on their leading principal axes, where a first pass has fewer columns to scan.

The axes are orthonormal, so no distance grows. What a distance loses lies in the residuals, and is
about a fixed multiple of the query's own squared residual. A scan allows that much slack, and the
rows that it lists are measured in full.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.compile import inline, jitable, vector_kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.codes import HUGE, TINY, centre_of, offset_from, unit_of
from nearbayes.search.distances import COSINE, EUCLIDEAN, MANHATTAN, NO_LENGTHS, DenseRows
from nearbayes.search.flat_scan import DRIFT, SLACK, scan_cost
from nearbayes.search.recall import RecallTest
from nearbayes.storage.stored import Stored, require

AXIS_COUNTS = np.array([8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])
MAX_WIDTH = 8192  # which bounds the sample's memory, and the rounding error
SAMPLE = 4096  # rows; half of them give the axes, and all estimate how many would be measured
TRIAL_QUERIES = 128
MIN_SAVING = 0.3  # of the estimated time


@inline
def _project(parts: Any, row: Any, factor: float, offsets: Any, out: Any) -> tuple[Any, Any]:
    """Returns the squared lengths of the row's offset and of its projection."""
    mean, axes, unit = parts
    offset_from(mean, row, factor, unit, offsets)
    whole = kept = np.float32(0)
    for j in range(np.uint64(len(offsets))):
        whole += offsets[j] * offsets[j]
    for first in range(0, len(axes), 4):
        a = b = c = d = np.float32(0)
        four = axes[first : first + 4]
        for j in range(np.uint64(len(offsets))):
            a, b = a + four[0, j] * offsets[j], b + four[1, j] * offsets[j]
            c, d = c + four[2, j] * offsets[j], d + four[3, j] * offsets[j]
        out[first], out[first + 1], out[first + 2], out[first + 3] = a, b, c, d
        kept += a * a + b * b + c * c + d * d
    return whole, kept


@vector_kernel
def _project_rows(parts: Any, source: Any, members: Any, offsets: Any, out: Any) -> None:
    rows, lengths, metric = source
    for row in members:
        _project(parts, rows[row], 1 / lengths[row] if metric == COSINE else 1.0, offsets, out[row])


@vector_kernel
def _project_queries(
    parts: Any, prepared: Any, weights: Any, offsets: Any, out: Any, allowances: Any
) -> None:
    slack, drift = weights
    for q in range(len(prepared)):
        whole, kept = _project(parts, prepared[q], 1.0, offsets, out[q])
        allowances[q, SLACK] = slack * max(whole - kept, 1e-5 * whole, TINY * TINY)
        allowances[q, DRIFT] = drift * (np.sqrt(whole) + TINY)


@jitable
def project(parts: Any, weights: Any, prepared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Projected queries and their allowances, for `scan`. Without axes, the queries themselves."""
    count, axes = len(prepared), len(parts[1])
    allowances = np.zeros((count, 2), np.float32)
    if not axes:
        return prepared, allowances
    out, offsets = np.empty((count, axes)), np.empty(prepared.shape[1], np.float32)
    _project_queries(parts, prepared, weights, offsets, out, allowances)
    return out, allowances


@dataclass(frozen=True, eq=False)
class Projection(Stored, tag="projection"):
    """A row x becomes `axes @ (x - mean) * unit`. With no axes, rows stay as they are."""

    mean: np.ndarray
    axes: np.ndarray  # float32 (axes, columns)
    unit: float = 1.0
    slack: float = 1.0  # times the query's squared residual

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), np.zeros((0, 0), np.float32))

    @classmethod
    @one_blas_thread()
    def fastest(cls, points: DenseRows, trial: RecallTest, scanned: float, exact: bool) -> Self:
        """With as many axes as make a query fastest that scans this many rows; perhaps none.

        The rows must be `suitable`.
        """
        counts, rows = cls.axis_counts(points), points.sample(SAMPLE)
        sample = points.prepare(points.rows[rows])
        mean = centre_of(sample[::8])
        unit = unit_of(sample[::8] - mean, EUCLIDEAN)

        def offsets(prepared: np.ndarray) -> np.ndarray:
            return np.clip((prepared - mean) * unit, -HUGE, HUGE).astype(np.float32)

        sample = offsets(sample)
        axes = _principal_axes(sample[::2], counts[-1])
        some = slice(None, None, -(-len(trial.rows) // TRIAL_QUERIES))
        queries, truth = offsets(points.prepare(trial.queries[some])), trial.truth[some, -10:]
        neighbours = offsets(points.prepare(points.rows[truth.ravel()])).reshape(*truth.shape, -1)
        gaps = neighbours - queries[:, None]
        # An exact search measures the rows that seem as near as the k-th really is. An approximate
        # one need only reach the neighbours themselves.
        reach = np.cumsum((gaps @ axes.T) ** 2, axis=2).max(axis=1)
        if exact:
            reach[:] = (gaps**2).sum(axis=2).max(axis=1, keepdims=True)
        left, right = ((part @ axes.T).astype(float) for part in (queries, sample))
        squares, costs = np.where(trial.rows[some, None] == rows, np.inf, 0), []
        k, per_row = trial.truth.shape[1], 60 + points.width / 3  # nanoseconds to measure one
        for start, stop in zip([0, *counts], counts, strict=False):
            a, b = left[:, start:stop], right[:, start:stop]
            squares += (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
            # The bytes' error and the slack let over twice as many more rows through.
            more = 2.5 * max((squares <= reach[:, [stop - 1]]).mean() * len(points.members) - k, 0)
            own = points.width * stop / 30 + (1.5 * k + more) * per_row
            costs.append(scan_cost(scanned, stop) + own)
        unprojected = scan_cost(scanned, points.width) + 1.5 * k * per_row
        if not min(costs) < (1 - MIN_SAVING) * unprojected:
            return cls.none()
        # Turned at random, the axes share the variance evenly, and codes of one step fit them all.
        count = counts[np.argmin(costs)]
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((count, count)))[0]
        return cls(mean[0], (rotation @ axes[:count]).astype(np.float32), unit)

    @classmethod
    def suitable(cls, points: DenseRows) -> bool:
        """A quick test. Rows spread evenly over n axes have a mean squared cosine of 1 / n."""
        if not len(counts := cls.axis_counts(points)):
            return False
        sample = points.prepare(points.rows[points.sample(64)])
        offsets = sample - centre_of(sample)
        rows = _unit_rows(np.clip(offsets * unit_of(offsets, EUCLIDEAN), -HUGE, HUGE))
        cosines = np.einsum("ik,jk", rows[::2], rows[1::2])
        return bool(np.mean(cosines**2) * counts[-1] > 0.8)

    @staticmethod
    def axis_counts(points: DenseRows) -> np.ndarray:
        """Those worth trying. Manhattan distance does not survive a rotation."""
        fits = points.metric != MANHATTAN and points.width <= MAX_WIDTH
        return AXIS_COUNTS[
            (points.width // 2 >= AXIS_COUNTS) & fits & (len(points.members) > SAMPLE)
        ]

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray, float]:
        return self.mean, self.axes, self.unit

    @property
    def error(self) -> float:
        """A bound on float32's error in a projected row, relative to the row's offset."""
        return 6e-8 * (self.axes.shape[1] + 4) * len(self.axes) ** 0.5

    def weights(self, unit: float) -> tuple[float, float]:
        """What makes allowances in the codes' `unit`. A row at distance d lies within d of the
        query's offset, so the two are off by at most error x (2 x offset + d) together."""
        return self.slack * unit**2, 2 * self.error * unit

    def bound_unit(self, unit: float) -> float:
        """What a true distance is multiplied by, to compare with bounds in the codes' `unit`."""
        return unit * self.unit * (1 + self.error)

    def rows(self, points: DenseRows) -> DenseRows:
        if not len(self.axes):
            return points
        out = np.zeros((len(points.rows), len(self.axes)), np.float32)

        def fill(start: int, stop: int) -> None:
            offsets = np.empty(points.width, np.float32)
            _project_rows(self.parts, points.source, points.members[start:stop], offsets, out)

        map_blocks(fill, len(points.members), 20 + self.axes.size / 40)
        return DenseRows(read_only(out), points.members, EUCLIDEAN, NO_LENGTHS)

    def slack_needed(self, prepared: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The `slack` at which each query's allowance reaches these squared distances."""
        return squares / project(self.parts, (1.0, 0.0), prepared)[1][:, [SLACK]]

    def check(self, width: int) -> None:
        require(self.mean.shape == (width,) and self.axes.shape[1:] == (width,), "the axes")
        require(len(self.axes) in AXIS_COUNTS and width <= MAX_WIDTH, "the axes")
        require(
            (np.abs(self.axes) <= 1.001).all() and (np.abs(self.mean) < 1e150).all(), "the axes"
        )
        require(0 < self.unit < 1e160 and 0 <= self.slack < np.inf, "the axes")

    def _loaded(self) -> None:
        for name, dtype in ("mean", np.float64), ("axes", np.float32):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype, order="C"))


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(TINY))


def _principal_axes(offsets: np.ndarray, count: int) -> np.ndarray:
    """By randomised subspace iteration, on rows of length 1 so that outliers do not decide."""
    rows = _unit_rows(offsets)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], count))
    for _ in range(2):
        basis = np.linalg.qr((rows.T @ (rows @ basis.astype(np.float32))).astype(float))[0]
    scores = (rows @ basis.astype(np.float32)).astype(float)
    return (basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]).T.astype(np.float32, order="C")
