"""Which rows are left out together, and how much repeated rows may weigh."""

from typing import Any

import numpy as np

from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.near_duplicates import Linkage, scaled_columns
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined
from nearbayes.search.duplicates import repeats_are_the_population

_MAX_REPEATS = 4  # times those of the median row
_MAX_SHARE = 0.002  # of all distinct rows; on large data this allows more
_RELIABLE, _RELATED = 0.8, 0.5  # Krippendorff's bound on alpha; and halfway from chance to equality


class Units:
    """The units of some examples. `can_vote` is whether the model will have `DuplicateVotes`.

    Attributes: `expects_repeats`, whether new rows will repeat these exactly; `left_out_by` ("row",
    "copies" or "group"); `hashes`, of each row's unit; `repeats`, how often each distinct row
    occurs; `linkage`, if units are clusters of near-duplicates; `near_share`, the share of the
    distinct rows in those; and `discounts`, which keep any one row or cluster from dominating.
    """

    def __init__(
        self, schema: Schema, examples: Examples, row_hashes: np.ndarray, *, can_vote: bool
    ) -> None:
        _, first, distinct, self.repeats = np.unique(row_hashes, True, True, True)
        self.expects_repeats = is_population(self.repeats)
        self.left_out_by = "copies" if len(first) < len(distinct) else "row"
        self.hashes, self.near_share, self.linkage = row_hashes, 0.0, None
        if examples.groups is not None:
            self.left_out_by, self.hashes = "group", combined(0 * row_hashes, examples.groups)
        elif self.expects_repeats:
            self.left_out_by = "row"
            self.hashes = made_distinct(combined(row_hashes, examples.labels))
        elif linkage := Linkage.fit(schema, examples.batch, row_hashes, first):
            _, clusters, sizes = np.unique(linkage.clusters, False, True, True)
            # Where identical rows disagree, their order must not choose the label.
            order = np.lexsort((combined(row_hashes, examples.labels), distinct))
            labels = examples.labels[order[self.repeats.cumsum() - 1]]
            if _are_copies(
                scaled_columns(schema, examples.batch, first), clusters, labels, can_vote
            ):
                self.left_out_by, self.linkage = "copies", linkage
                self.near_share = float(np.mean(sizes[clusters] > 1))
                self.hashes, distinct = linkage.clusters[distinct], clusters[distinct]
        self.discounts = np.where(self.expects_repeats, 1.0, repeat_discounts(distinct))


def _are_copies(columns: Any, clusters: np.ndarray, labels: np.ndarray, can_vote: bool) -> bool:
    """Whether each cluster is one case written several times, and not several cases of one thing.

    Orders of one product differ in other columns and in their labels. If only the columns differ,
    the rows could be either. Taking them for copies is cautious, and their vote keeps the accuracy.
    A model that cannot vote does so only if all the clusters are as small as stacked exports make
    them. A join makes some larger, since some products sell more often.
    """
    if _agreement(clusters, labels) > _RELATED:
        return False  # as when records are matched: without its cluster, a class would vanish
    if sum(weight for values, weight in columns if _agreement(values, clusters) < _RELATED) < 1:
        return True  # the rows differ in less than one whole column
    are_small = _usual_most(np.bincount(clusters)) < _MAX_REPEATS
    return _agreement(labels, clusters) >= _RELIABLE and bool(can_vote or are_small)


def _agreement(values: np.ndarray, clusters: np.ndarray) -> float:
    """Krippendorff's alpha, 1 - (disagreement within clusters) / (that of any two rows).

    Each row is paired with the next, as the order is random. A gap of 1 is full disagreement.
    """
    order = clusters.argsort(kind="stable")
    gaps = np.diff(values[order])[np.diff(clusters[order]) == 0], np.diff(values)
    within, by_chance = (np.sum(one.clip(-1, 1) ** 2) / max(len(one), 1) for one in gaps)
    return float(1 - within / by_chance) if by_chance else 1.0


def is_population(repeats: np.ndarray) -> bool:
    """Whether new rows will repeat these. A few rows that are repeated very often do not decide."""
    return repeats_are_the_population(np.minimum(repeats, _usual_most(repeats)))


def _usual_most(counts: np.ndarray) -> int:
    """The highest count, but for a few."""
    return int(np.quantile(counts, 0.98, method="higher"))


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
