"""Exact dense search at the speed of 8-bit arithmetic. `codes.py` has the bound."""

import numpy as np

from nearbayes.runtime.arrays import aligned
from nearbayes.runtime.lanes import BITS
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.codes import LENGTH, pack
from nearbayes.search.distances import MANHATTAN, DenseRows
from nearbayes.search.flat_scan import GROUP, RUN, scan
from nearbayes.search.index import Index
from nearbayes.search.limits import upper_bounds
from nearbayes.search.shortlist import Shortlist, bounds_buffer

MAX_COLUMNS = 100_000  # 127 x 127 x columns must fit a 32-bit sum
SAMPLE = 63  # rows that estimate the centre and the scale
MIN_PARALLEL_BYTES = 1 << 23  # codes worth splitting a lone query over threads for


class FlatIndex(Index):
    """Rows quantised to bytes, as offsets from one centre or from that of their cluster."""

    block, spare_capacity = 80 * GROUP, 256

    def __init__(
        self,
        points: DenseRows,
        centres: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
    ) -> None:
        self.points, self.size = points, len(points.members)
        word = np.int64 if points.metric == MANHATTAN else np.int32
        height, steps = BITS // 4 // word().itemsize, -(-points.width // word().itemsize)
        picks = np.linspace(0, self.size - 1, min(SAMPLE, self.size)).astype(np.intp)
        sample = points.prepare(points.rows[points.members[picks]])
        if centres is None or clusters is None:
            centres, clusters = _interquartile_mean(sample), np.zeros(self.size, np.uint8)
        self.centres = centres
        self.unit = _unit(sample - centres[clusters[picks]], points.metric)
        self.slots, self.bounds = _lay_out(points.members, clusters, len(centres), height)
        self.panels = aligned((self.bounds[-1], steps, height), word)
        self.stats = aligned((4, len(self.slots)), np.float32)
        panel_clusters = np.repeat(np.arange(len(centres)), np.diff(self.bounds))
        source = points.rows, points.lengths, points.metric
        layout = centres, self.unit, self.slots, panel_clusters

        def fill(start: int, stop: int) -> None:
            pack(source, layout, start, stop, self._scratch(), self.panels, self.stats)

        map_blocks(fill, len(self.panels), height * (20 + points.width / 2))
        starts = np.minimum(self.bounds[:-1] * height, len(self.slots) - 1)
        self.radii = np.fmax.reduceat(self.stats[LENGTH], starts)

    def cost(self, k: int) -> float:
        return self.size * (0.05 + self.points.width / 300) + k * (60 + self.points.width)

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared, visitors = self.points.prepare(queries), np.arange(len(queries))

        def part(start: int, stop: int) -> Shortlist:
            visits = np.array([[0, start, stop, len(queries)]])
            return self.points.measure(
                prepared, self._scan(prepared, visits, visitors, k, capacity)
            )

        if len(queries) > GROUP or self.panels.nbytes < MIN_PARALLEL_BYTES:
            return part(0, len(self.panels))
        return Shortlist.join(map_blocks(part, len(self.panels), self.panels[0].nbytes / 30))

    def mean_candidates(self, queries: np.ndarray, k: int) -> float:
        """How many rows the bound lets through for the average query."""
        capacity = min(self.capacity(k) + self.size // 16, 1 << 16)
        return float(self.shortlist(queries, k, capacity).counts.mean())

    def _scratch(self) -> tuple[np.ndarray, ...]:
        """Space to encode one row: its offsets, its codes as words and as bytes, its statistics."""
        words = np.zeros(self.panels.shape[1], self.panels.dtype)
        offsets = np.empty(self.points.width, np.float32)
        return offsets, words, words.view(np.uint8), np.zeros(5, np.float32)

    def _scan(
        self, prepared: np.ndarray, visits: np.ndarray, visitors: np.ndarray, k: int, capacity: int
    ) -> Shortlist:
        count, word = len(prepared), self.panels.dtype
        groups, found = -(-count // GROUP), Shortlist.empty(count, capacity)
        buffers = (
            np.zeros((groups, self.panels.shape[1], GROUP), word),
            np.zeros(groups * GROUP, word),
            np.empty((count, 5), np.float32),
            np.empty(count, np.int64),
            aligned((GROUP, RUN), np.float32),
            bounds_buffer(RUN),
            upper_bounds(count, k),
        )
        index = self.panels, self.stats, self.slots, self.centres, self.radii, self.unit
        scan(index, prepared, (visits, visitors), self._scratch(), buffers, k, tuple(found))
        return found


def _interquartile_mean(sample: np.ndarray) -> np.ndarray:
    """The mean of each column's middle half, which outliers do not move."""
    quarter = len(sample) // 4
    return np.sort(sample, axis=0)[quarter : len(sample) - quarter].mean(axis=0, keepdims=True)


def _unit(offsets: np.ndarray, metric: int) -> float:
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
