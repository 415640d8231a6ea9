"""Exact dense search at the speed of 8-bit arithmetic. `codes.py` has the bound."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.codes import Codes
from nearbayes.search.distances import COSINE, DenseRows, bound_of
from nearbayes.search.flat_scan import DRIFT, GROUP, all_visit, scan, scan_cost
from nearbayes.search.index import Index
from nearbayes.search.projection import TRIAL_QUERIES, Projection, project
from nearbayes.search.recall import RecallTest
from nearbayes.search.shortlist import Shortlist

MAX_COLUMNS = 100_000  # 127 x 127 x columns must fit a 32-bit sum
MIN_PARALLEL_BYTES = 1 << 23  # codes worth splitting a lone query over threads for
LONE_QUERY = 6  # costs as much as this many in a batch, since it has memory to itself
PROVEN_SHARE = 0.97  # of the queries, which a first pass on principal axes should settle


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
        self.codes, self.bounds = Codes.of(points, centres, clusters)
        self._spent = 0.0  # nanoseconds
        self._faster: list[Index | None] = []  # what trying principal axes gave

    def cost(self, k: int) -> float:
        return scan_cost(self.size, self.points.width) + k * (60 + self.points.width)

    def for_batch(self, queries: int, k: int) -> Index:
        """Principal axes are tried once the searches have taken as long as that will take."""
        if not self._faster:
            self._spent += max(queries, LONE_QUERY) * scan_cost(self.size, self.points.width)
            if self._spent < ProjectedIndex.building_cost(self):
                return self
            self._faster = [ProjectedIndex.tuned(self, k)]
        return self._faster[0] or self

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared, panels = self.points.prepare(queries), self.codes.panels

        def part(start: int, stop: int) -> Shortlist:
            found = self._candidates(prepared, all_visit(len(queries), start, stop), k, capacity)
            return self.points.measure(prepared, found, k, self.codes.unit)

        if len(queries) > GROUP or panels.nbytes < MIN_PARALLEL_BYTES:
            return part(0, len(panels))
        return Shortlist.join(map_blocks(part, len(panels), panels[0].nbytes / 30))

    def mean_candidates(self, queries: np.ndarray, k: int) -> float:
        """How many rows the bound lets through for the average query."""
        prepared, capacity = self.points.prepare(queries), self.capacity(k) + self.size // 16
        found = self._candidates(prepared, self._schedule(prepared), k, min(capacity, 1 << 16))
        return float(found.counts.mean())

    def _schedule(self, prepared: np.ndarray) -> Any:
        return all_visit(len(prepared), 0, len(self.codes.panels))

    def _candidates(self, prepared: np.ndarray, schedule: Any, k: int, capacity: int) -> Shortlist:
        allowances = np.zeros((len(prepared), 2), np.float32)
        return Shortlist(*scan(tuple(self.codes), prepared, allowances, schedule, k, capacity)[0])


class ProjectedIndex(Index):
    """An exact search whose first pass scans only the leading principal axes.

    The pass lists every row that seems within some limit. If k of them really are, no other row
    can be a neighbour. Any other query goes to the `full` index.
    """

    block, spare_capacity = FlatIndex.block, 4000

    def __init__(self, full: FlatIndex, projection: Projection, codes: Codes) -> None:
        self.full, self.projection, self.codes = full, projection, codes
        self.points, self.size = full.points, full.size

    @staticmethod
    def building_cost(full: FlatIndex) -> float:
        """In nanoseconds of searching. Most of the building has only one thread."""
        return 4e7 + 3e5 * full.points.width + 500 * scan_cost(full.size, full.points.width)

    @classmethod
    def tuned(cls, full: FlatIndex, k: int) -> "ProjectedIndex | None":
        """None if the rows spread over too many axes."""
        if not Projection.suitable(points := full.points):
            return None
        trial = RecallTest.of(points, full, k, TRIAL_QUERIES)
        projection = Projection.fastest(points, trial, full.size, exact=True)
        if not len(projection.axes):
            return None
        first_pass = FlatIndex(projection.rows(points))
        seeming = RecallTest.of(first_pass.points, first_pass, k, TRIAL_QUERIES).kth_distance
        true = np.sqrt(2 * trial.kth_distance) if points.metric == COSINE else trial.kth_distance
        missing = (true * projection.unit) ** 2 - seeming**2
        needed = projection.slack_needed(points.prepare(trial.queries), missing)
        slack = max(float(np.quantile(needed, PROVEN_SHARE)), 0)
        return cls(full, replace(projection, slack=slack), first_pass.codes)

    def cost(self, k: int) -> float:
        return scan_cost(self.size, len(self.projection.axes)) + 3 * k * (60 + self.points.width)

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared, projection, unit = self.points.prepare(queries), self.projection, self.codes.unit
        projected, allowances = project(projection.parts, projection.weights(unit), prepared)
        schedule = all_visit(len(queries), 0, len(self.codes.panels))
        lists, limits = scan(tuple(self.codes), projected, allowances, schedule, k, capacity)
        unit = projection.bound_unit(unit)
        found = self.points.measure(prepared, Shortlist(*lists), k, unit)
        _drop_unproven(tuple(found), self.points.metric, k, unit, limits - allowances[:, DRIFT])
        return found.completed(k, lambda short: self.full.shortlist(queries[short], k, capacity))


@vector_kernel
def _drop_unproven(found: Any, metric: int, k: int, unit: float, limits: Any) -> None:
    """Empty each list that overflowed, or has under k distances within its limit."""
    _, distances, counts = found
    for q in range(len(counts)):
        within = 0
        for position in range(counts[q] if counts[q] <= distances.shape[1] else 0):
            within += bound_of(distances[q, position], metric, unit) < limits[q]
        counts[q] *= within >= k
