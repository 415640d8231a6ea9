"""Which rows are left out together, and how much repeated rows may weigh."""

import numpy as np

from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.near_duplicates import find_near_duplicates
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined
from nearbayes.search.duplicates import repeats_are_the_population

_MAX_REPEATS = 4  # times those of the median row
_MAX_SHARE = 0.002  # of all distinct rows; on large data this allows more


class Units:
    """The units of some examples.

    Attributes: `left_out_by` ("row", "copies" or "group"); `hashes`, of each row's unit;
    `repeats`, how often each distinct row occurs; `near_share`, the share of the distinct rows
    that have a near-duplicate; and `discounts`, the factors that keep a much-repeated row, or a
    cluster of near-duplicates, from dominating.
    """

    def __init__(self, schema: Schema, examples: Examples, row_hashes: np.ndarray) -> None:
        _, first, distinct, self.repeats = np.unique(row_hashes, True, True, True)
        self.left_out_by = "copies" if len(first) < len(distinct) else "row"
        self.hashes, self.near_share = row_hashes, 0.0
        self.discounts = np.ones(len(distinct))
        self.expects_repeats = is_population(self.repeats)
        if self.expects_repeats:
            self.left_out_by = "row"
            self.hashes = made_distinct(combined(row_hashes, examples.labels))
        else:
            clusters = None
            if examples.groups is None:
                # Copying is only needed if there are duplicates.
                rows = np.sort(first)
                batch = (
                    examples.batch.take(rows) if self.left_out_by == "copies" else examples.batch
                )
                clusters = find_near_duplicates(schema, batch, row_hashes[rows])
            if clusters is not None and not _are_classes(clusters, examples.labels[rows]):
                sizes = np.bincount(clusters)
                self.left_out_by, self.near_share = "copies", float(np.mean(sizes[clusters] > 1))
                distinct = clusters[rows.searchsorted(first[distinct])]
                lowest = np.full(len(sizes), np.iinfo(np.uint64).max)
                np.minimum.at(lowest, distinct, row_hashes)
                self.hashes = combined(lowest, sizes)[distinct]
            self.discounts = repeat_discounts(distinct)
        if examples.groups is not None:
            self.left_out_by, self.hashes = "group", combined(0 * row_hashes, examples.groups)


def _are_classes(clusters: np.ndarray, labels: np.ndarray) -> bool:
    """Whether most rows are in a class that is one cluster, as when records are to be matched.

    A new row of such a class is a near-duplicate too, and without them the class would vanish.
    """
    some_cluster = np.zeros(labels.max() + 1, clusters.dtype)
    some_cluster[labels] = clusters
    is_split = np.bincount(labels, clusters != some_cluster[labels]) > 0
    return bool(np.mean((~is_split & (np.bincount(labels) > 1))[labels]) > 0.5)


def is_population(repeats: np.ndarray) -> bool:
    """Whether new rows will repeat these. A few rows that are repeated very often do not decide."""
    return repeats_are_the_population(
        np.minimum(repeats, np.quantile(repeats, 0.98, method="higher"))
    )


def repeat_discounts(distinct: np.ndarray, usual: float = np.inf) -> np.ndarray:
    """For each row, 1 or else the factor that brings its number of repeats down to the limit.

    Repeats have the same number in `distinct`, which counts from 0 without gaps. `usual` is
    how often the rows of a model that these will join are repeated.
    """
    sizes = np.bincount(distinct)
    limit = min(np.median(sizes), usual) * max(_MAX_REPEATS, _MAX_SHARE * len(sizes))
    return np.minimum(limit / sizes, 1)[distinct]


def made_distinct(hashes: np.ndarray) -> np.ndarray:
    """Each hash combined with the number of equal hashes before it."""
    order = np.argsort(hashes, kind="stable")
    ordered, before = hashes[order], np.empty(len(hashes), np.int64)
    before[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return combined(hashes, before)
