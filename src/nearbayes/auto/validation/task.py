"""The task that views are tuned on: the rows, which of them leave together, and which validate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.row_hashes import hash_rows
from nearbayes.auto.validation.examples import Examples
from nearbayes.auto.validation.folds import Folds
from nearbayes.auto.validation.scoring import Targets
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined
from nearbayes.runtime.threads import Item, Result, map_threads
from nearbayes.search.duplicates import repeats_are_the_population

MAX_VALIDATION_ROWS = 20_000
_MAX_VALIDATION_SCORES = 2_000_000  # rows x classes, which each candidate holds in float32
_MAX_MERGED_SIZE = 20_000_000  # larger vector data is not copied just to merge duplicates
_MAX_PARALLEL_SIZE = 5_000_000  # numbers and letters


@dataclass(frozen=True)
class Task:
    """Training rows. Every class has at least one, and every weight is positive.

    A *unit* is a set of rows that are left out together: a user's group, or a row with its
    duplicates. The *validation rows* are those whose left-out scores tune and weigh the views.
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
    single_unit_classes: np.ndarray  # a mask of the classes that vanish when a unit is left out
    left_out_by: str  # "row", "copies" or "group"
    n_duplicates: int
    examples: Examples  # the user's rows, of which `batch` may hold duplicates once
    first_examples: np.ndarray  # for each row of `batch`, the first example that it stands for
    row_weight: float  # how many of the user's ordinary rows have weight 1 here

    @cached_property
    def prior(self) -> np.ndarray:
        totals = np.bincount(self.labels, self.weights, self.n_classes)
        return totals / totals.sum()

    @cached_property
    def folds(self) -> Folds:
        return Folds.stratified(self.labels, self.unit_hashes, self.validation_rows)

    def targets(self, rows: np.ndarray) -> Targets:
        units = rows if self.units is None else self.units[rows]
        known = self.labels[rows], self.weights[rows], units, self.unit_hashes[rows]
        return Targets(
            *known, np.log(self.prior), float(self.prior[self.single_unit_classes].sum())
        )

    def random_positions(self, count: int) -> np.ndarray:
        """Up to `count` positions among the validation rows, drawn by whole units."""
        hashes = self.unit_hashes[self.validation_rows]
        if len(hashes) <= count:
            return np.arange(len(hashes))
        return np.argpartition(hashes, count)[:count]

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map work that copies the rows, in parallel only if the data is small.

        On large data one item fills the threads, and several would multiply the memory.
        """
        if self.batch.size < _MAX_PARALLEL_SIZE:
            return map_threads(work, items)
        return list(map(work, items))


def make_task(
    options: Options,
    schema: Schema,
    examples: Examples,
    n_classes: int,
    *,
    normalise: bool = True,
) -> Task:
    """With `normalise`, duplicates become one weighted row and an ordinary row gets weight 1, so
    that writing every row twice changes nothing."""
    batch, labels, weights = examples.batch, examples.labels, examples.weights
    row_hashes = hash_rows(schema, batch)
    counts = np.unique(row_hashes, return_counts=True)[1]
    left_out_by, unit_hashes = _units(examples, row_hashes, counts)

    rows, n_duplicates = np.arange(len(batch)), len(batch) - len(counts)
    can_merge = not batch.vectors or batch.size < _MAX_MERGED_SIZE
    if normalise and can_merge and n_duplicates and left_out_by != "row":
        rows, batch_rows = _first_occurrences(combined(row_hashes, labels, unit_hashes))
        batch, labels, weights = batch.take(rows), labels[rows], np.bincount(batch_rows, weights)
        row_hashes, unit_hashes = row_hashes[rows], unit_hashes[rows]
        examples = replace(examples, batch=batch, batch_rows=batch_rows)
    repeats = float(np.median(counts)) if left_out_by == "copies" and not can_merge else 1.0
    ordinary_weight = float(np.median(weights)) * repeats if normalise else 1.0

    units = rows if left_out_by == "row" else np.unique(unit_hashes, return_inverse=True)[1]
    single_unit_classes = _single_unit_classes(labels, units, n_classes)
    order = combined(row_hashes, unit_hashes) if left_out_by == "group" else unit_hashes
    return Task(
        options,
        schema,
        batch,
        labels,
        n_classes,
        weights / ordinary_weight,
        row_hashes,
        unit_hashes,
        units if units.max() + 1 < len(units) else None,
        _validation_rows(order, ~single_unit_classes[labels], n_classes),
        single_unit_classes,
        left_out_by,
        n_duplicates,
        examples,
        rows,
        ordinary_weight / float(np.median(examples.weights)),
    )


def validation_size(n_classes: int) -> int:
    return max(min(MAX_VALIDATION_ROWS, _MAX_VALIDATION_SCORES // n_classes), 500)


def _units(examples: Examples, hashes: np.ndarray, counts: np.ndarray) -> tuple[str, np.ndarray]:
    """What is left out together, and a hash of each row's unit."""
    if examples.groups is not None:
        return "group", combined(np.zeros_like(hashes), examples.groups)
    if len(counts) == len(hashes):
        return "row", hashes
    if repeats_are_the_population(counts):
        return "row", _made_distinct(combined(hashes, examples.labels))
    return "copies", hashes


def _made_distinct(hashes: np.ndarray) -> np.ndarray:
    """Each hash combined with the number of equal hashes before it."""
    order = np.argsort(hashes, kind="stable")
    ordered, before = hashes[order], np.empty(len(hashes), np.int64)
    before[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return combined(hashes, before)


def _first_occurrences(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each hash, ascending, and each row's index among those."""
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def _single_unit_classes(labels: np.ndarray, units: np.ndarray, n_classes: int) -> np.ndarray:
    some_unit = np.zeros(n_classes, np.int64)
    some_unit[labels] = units
    return np.bincount(labels[units != some_unit[labels]], minlength=n_classes) == 0


def _validation_rows(order: np.ndarray, eligible: np.ndarray, n_classes: int) -> np.ndarray:
    rows, size = np.flatnonzero(eligible), validation_size(n_classes)
    return rows if len(rows) <= size else np.sort(rows[np.argpartition(order[rows], size)[:size]])
