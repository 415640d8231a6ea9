"""Pick the fastest exact index for dense rows, by trying a few queries."""

from dataclasses import replace

import numpy as np

from nearbayes.search.clusters import ClusteredIndex, k_means
from nearbayes.search.distances import MANHATTAN, DenseRows
from nearbayes.search.flat import FlatIndex
from nearbayes.search.flat_scan import GROUP
from nearbayes.search.kd_build import LEAF_SIZE
from nearbayes.search.kd_tree import KDTree

NARROW, WIDE = 5, 64  # columns
FEW_ROWS = 4096  # any index is quick, and a trial would cost more than it saves
TRIAL_ROWS, TRIAL_QUERIES = 4096, 24
ROWS_PER_CLUSTER, MAX_CLUSTERS = 1024, 256


def tree_is_faster(points: DenseRows, k: int) -> bool:
    """How many rows a tree measures depends on the data's true dimension, not on its width."""
    size = len(points.members)
    if points.width >= WIDE or (k > size / 8 > LEAF_SIZE):  # too little is left to prune
        return False
    if points.width <= NARROW:
        return True
    if size < FEW_ROWS:  # a tree prunes little, but lists rows more cheaply
        return points.width <= NARROW + 2 and k > 3
    large = min(max(TRIAL_ROWS, size // 32), size)
    sample = points.sample(large)
    queries = points.rows[sample[:: large // TRIAL_QUERIES]]
    k = min(k + 1, large // 16)  # each query finds itself first
    few, many = (
        KDTree(replace(points, members=members)).search_and_count(queries, k, 3 * k + 128)[1]
        / len(queries)
        for members in (sample[::4].copy(), sample)
    )
    # The count grows as a power of the rows, and the power itself falls slowly.
    power = 0.75 * np.clip(np.log(many / few) / np.log(4), 0, 1)
    measured = many * (size / large) ** power
    per_row = 0.08 + points.width / (150 if points.metric == MANHATTAN else 400)  # nanoseconds
    return bool(measured * (0.6 + points.width / 10) < size * per_row + 100 * k)


def flat_or_clustered(points: DenseRows, k: int) -> FlatIndex:
    """A flat index, or a clustered one if the flat bounds leave too many rows to measure."""
    flat = FlatIndex(points)
    if flat.size < FEW_ROWS:
        return flat
    queries = points.rows[points.members[flat.size // (2 * GROUP) :: flat.size // GROUP][:GROUP]]
    passed = flat.mean_candidates(queries, k + 1)
    if passed > 4 * k + 100 + flat.size / 200:
        del flat
        count = min(len(points.members) // ROWS_PER_CLUSTER, MAX_CLUSTERS)
        flat = ClusteredIndex(points, k_means(points, count))
        passed = flat.mean_candidates(queries, k + 1)
    flat.spare_capacity = max(flat.spare_capacity, int(3 * passed))
    return flat
