"""The task that views are tuned on: the rows, which of them leave together, and which validate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.near_duplicates import Linkage
from nearbayes.auto.rows.sampling import affordable_rows, stratified_sample
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.auto.rows.units import Units
from nearbayes.auto.validation.folds import Folds
from nearbayes.auto.validation.scoring import Targets
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import Item, Result, map_threads

MAX_VALIDATION_ROWS = 20_000
_MAX_VALIDATION_SCORES = 2_000_000  # rows x classes, which each candidate holds in float32
_MAX_MERGED_SIZE = 20_000_000  # larger vector data is not copied just to merge duplicates
_MAX_PARALLEL_SIZE = 5_000_000  # numbers and letters


@dataclass(frozen=True)
class Task:
    """Training rows. Every class has at least one, and every weight is positive.

    A *unit* is a set of rows that are left out together: a user's group, or a row with its
    duplicates and near-duplicates. The *validation rows* are those whose left-out scores tune and
    weigh the views.
    """

    options: Options
    schema: Schema
    batch: Batch
    labels: np.ndarray  # int64, from 0 to n_classes - 1
    n_classes: int
    weights: np.ndarray  # float64, about 1 for an ordinary row
    row_hashes: np.ndarray
    # Folds and subsamples are drawn by these, so that the order of the rows does not matter.
    unit_hashes: np.ndarray
    units: np.ndarray | None  # numbered from 0 without gaps; None if each row is its own unit
    validation_rows: np.ndarray  # ascending; on tiny data there may be none
    sampling_factors: np.ndarray  # for each row, what its weight is multiplied by when it validates
    single_unit_classes: np.ndarray  # a mask of the classes that vanish when a unit is left out
    left_out_by: str  # "row", "copies" or "group"
    n_duplicates: int
    near_duplicates: float  # the share of the distinct rows that share a unit for being alike
    linkage: Linkage | None  # if the units are clusters of near-duplicates
    expects_repeats: bool  # whether the rows are few distinct ones, which new rows will repeat
    examples: Examples  # the user's rows, of which `batch` may hold duplicates once
    example_hashes: np.ndarray
    batch_rows: np.ndarray  # each example's row of `batch`
    first_examples: np.ndarray  # for each row of `batch`, the first example that it stands for
    row_weight: float  # how many of the user's ordinary rows have weight 1 here
    screen: CellScreen | None  # `batch` has been through it; None without a table or calibration
    ordinary_limits: np.ndarray | None  # of each number column, without codes such as -999

    @cached_property
    def prior(self) -> np.ndarray:
        totals = np.bincount(self.labels, self.weights, self.n_classes)
        return totals / totals.sum()

    @cached_property
    def folds(self) -> Folds:
        return Folds.stratified(self.labels, self.unit_hashes, self.validation_rows)

    @cached_property
    def features(self) -> FeatureCache:
        """Of the training rows, so that no text is encoded twice."""
        return FeatureCache(self.batch)

    @cached_property
    def is_ordinary(self) -> np.ndarray:
        """A mask of the validation rows that stand for new rows, since they were not picked."""
        return np.bincount(self.batch_rows, self.examples.ordinary)[self.validation_rows] > 0

    @property
    def is_for_next_period(self) -> bool:
        """Whether the estimate will come from forward scores, and not from left-out ones."""
        return self.schema.time is not None

    def targets(self, rows: np.ndarray) -> Targets:
        units = rows if self.units is None else self.units[rows]
        weights = self.weights[rows] * self.sampling_factors[rows]
        known = self.labels[rows], weights, units, self.unit_hashes[rows]
        return Targets(
            *known, np.log(self.prior), float(self.prior[self.single_unit_classes].sum())
        )

    def random_positions(self, count: int) -> np.ndarray:
        """Up to `count` positions among the validation rows, drawn by whole units."""
        hashes = self.unit_hashes[self.validation_rows]
        if len(hashes) <= count:
            return np.arange(len(hashes))
        return np.argpartition(hashes, count)[:count]

    def subsample(self, shuffled: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The first of some shuffled rows, with more of the rare classes, and their weights."""
        chosen, factors = stratified_sample(np.arange(len(shuffled)), self.labels[shuffled], size)
        return shuffled[chosen], self.weights[shuffled[chosen]] * factors

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map work that copies the rows, in parallel only if the data is small.

        On large data one item fills the threads, and several would multiply the memory.
        """
        if self.batch.size < _MAX_PARALLEL_SIZE:
            return map_threads(work, items)
        return list(map(work, items))


def make_task(
    options: Options, schema: Schema, examples: Examples, *, normalise: bool = True
) -> Task:
    """With `normalise`, duplicates become one weighted row and an ordinary row gets weight 1, so
    that writing every row twice changes nothing. Much-repeated rows are discounted."""
    batch, labels, n_classes = examples.batch, examples.labels, len(examples.classes)
    if examples.groups is not None and len(batch) > 1 and not np.ptp(examples.groups):
        raise InputError("All rows are in one group, so none can be left out. Drop the groups.")
    row_hashes, rows = hash_rows(schema, batch), np.arange(len(batch))
    batch_rows = rows
    can_vote = normalise and options.calibrates and options.wants("knn") and schema.time is None
    row_units, example_hashes = Units(schema, examples, row_hashes, can_vote=can_vote), row_hashes
    unit_hashes, n_duplicates = row_units.hashes, len(batch) - len(row_units.repeats)
    discounts = row_units.discounts if normalise else np.ones(len(batch))
    weights = examples.weights * discounts
    recency_weights = weights * examples.recency()  # the latest rows stay ordinary ones

    can_merge = not batch.vectors or batch.size < _MAX_MERGED_SIZE
    if (
        normalise
        and can_merge
        and row_units.left_out_by != "row"
        and (n_duplicates or discounts.min() < 1)
    ):
        # A cluster of near-duplicates that is large enough to be discounted is merged too.
        merge_keys = row_hashes * ((discounts == 1) | (row_units.left_out_by == "group"))
        rows, batch_rows = _representatives(combined(merge_keys, labels, unit_hashes), row_hashes)
        batch, labels, weights = batch.take(rows), labels[rows], np.bincount(batch_rows, weights)
        row_hashes, unit_hashes, discounts = row_hashes[rows], unit_hashes[rows], discounts[rows]
        recency_weights = np.bincount(batch_rows, recency_weights)
    repeats = (
        np.median(row_units.repeats) if row_units.left_out_by == "copies" and not can_merge else 1
    )
    ordinary_weight = float(np.median(weights / discounts) * repeats) if normalise else 1.0

    screens = options.calibrates and (schema.numbers or schema.categories)
    screen, limits = CellScreen.fit(batch, labels, row_hashes) if screens else (None,) * 2
    units = (
        rows if row_units.left_out_by == "row" else np.unique(unit_hashes, return_inverse=True)[1]
    )
    single_unit_classes = _single_unit_classes(labels, units, n_classes)
    by_row = row_units.left_out_by == "group" or row_units.near_share > 0
    keys = combined(row_hashes, unit_hashes) if by_row else unit_hashes
    factors = np.ones(len(labels))
    eligible = np.flatnonzero(~single_unit_classes[labels])
    size = validation_size(n_classes, options)
    size = affordable_rows(size, schema, n_classes)
    chosen, factors_of_chosen = stratified_sample(keys[eligible], labels[eligible], size)
    factors[eligible[chosen]] = factors_of_chosen
    return Task(
        options=options,
        schema=schema,
        batch=batch if screen is None else screen.without_outliers(batch),
        labels=labels,
        n_classes=n_classes,
        weights=recency_weights / ordinary_weight,
        row_hashes=row_hashes,
        unit_hashes=unit_hashes,
        units=units if units.max() + 1 < len(units) else None,
        validation_rows=eligible[chosen],
        sampling_factors=factors,
        single_unit_classes=single_unit_classes,
        left_out_by=row_units.left_out_by,
        n_duplicates=n_duplicates,
        near_duplicates=row_units.near_share,
        linkage=row_units.linkage,
        expects_repeats=row_units.expects_repeats,
        examples=examples,
        example_hashes=example_hashes,
        batch_rows=batch_rows,
        first_examples=rows,
        row_weight=ordinary_weight / float(np.median(examples.weights)),
        screen=screen,
        ordinary_limits=limits,
    )


def validation_size(n_classes: int, options: Options) -> int:
    """A target precision or a very low error rests on few of the rows, and so needs more rows."""
    needs_more = options.precision is not None or (options.max_error or 1) < 0.01
    limit = MAX_VALIDATION_ROWS * (20 if needs_more else 1)
    return max(min(limit, _MAX_VALIDATION_SCORES // n_classes), 500)


def _representatives(keys: np.ndarray, row_hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's row with the lowest hash, ascending, and each row's index among those."""
    by_hash = np.argsort(row_hashes, kind="stable")
    _, first, inverse = np.unique(keys[by_hash], return_index=True, return_inverse=True)
    order, indices = np.argsort(by_hash[first]), np.empty(len(keys), np.int64)
    indices[by_hash] = np.argsort(order)[inverse]
    return by_hash[first][order], indices


def _single_unit_classes(labels: np.ndarray, units: np.ndarray, n_classes: int) -> np.ndarray:
    some_unit = np.zeros(n_classes, np.int64)
    some_unit[labels] = units
    return np.bincount(labels[units != some_unit[labels]], minlength=n_classes) == 0
