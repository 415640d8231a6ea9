"""Each row's strongest reasons, for many rows at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options, check_count
from nearbayes.auto.pooling.decisions import positive_index
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.training.selection import tune_views
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.protocol import View
from nearbayes.features.columns import Batch
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.threads import map_blocks

MAX_REASONS = 100
# A reason must reach the odds ratio that is commonly called a small effect. A row of many words
# or cells divides its evidence among them, so its minimum falls in proportion, down to a floor.
_SMALL_EFFECT, _FLOOR = math.log(1.5), math.log(1.02)
_FEW_ITEMS = 5
_BLOCK_VALUES = 1_000_000  # letters, numbers and class scores
_SURROGATE_ROWS = 5000
# Some rows' probabilities, the classes that are compared in each, and what speaks for the first.
Attributed = tuple[np.ndarray, Contrast, list[Attribution]]
_SURROGATES: WeakKeyDictionary[Model, list[View]] = WeakKeyDictionary()


def find_reasons(
    model: Model, batch: Batch, count: int, positive: Any = None
) -> tuple[np.ndarray, Reasons]:
    """The rows' probabilities, which come from the same features, and their reasons."""
    index = None if positive is None else positive_index(model.classes, positive)
    speakers = {view: explaining_view(model, view) for view in weighted_views(model)}

    def attribute(cache: FeatureCache) -> Attributed:
        pool = model.pool_for(cache)
        scores = pool.log_probabilities(cache)
        probabilities = np.exp(scores)
        toward = model.choose_classes(probabilities) if index is None else index
        contrast = Contrast.with_runner_up(scores, np.broadcast_to(toward, len(scores)))
        weights = [(speakers[output.view], output.weight) for output in pool.outputs(cache)]
        return probabilities, contrast, list(_weighted(cache, contrast, weights))

    return strongest_reasons(model, batch, count, attribute)


def strongest_reasons(
    model: BaseModel, batch: Batch, count: int, attribute: Callable[[FeatureCache], Attributed]
) -> tuple[np.ndarray, Reasons]:
    check_count(count, 1, MAX_REASONS)
    probabilities, shape = np.empty((len(batch), len(model.classes))), (len(batch), count)
    classes, log_odds = np.empty((2, len(batch)), int), np.zeros(shape)
    columns, values = np.empty(shape, object), np.empty(shape, object)

    def fill(start: int, stop: int) -> None:
        rows = slice(start, stop)
        cache = model.features(batch.take(rows))
        probabilities[rows], classes[:, rows], found = attribute(cache)
        _pick(_summed(model, cache.batch, found), log_odds[rows], columns[rows], values[rows])

    if len(batch):
        size = batch.row_size + 4 * len(model.classes)
        with one_blas_thread():
            map_blocks(fill, len(batch), 20 * size, 1 + int(_BLOCK_VALUES / size))
    texts = [column.name for column in model.schema.texts]
    (toward, against), several = model.classes[classes], len(model.schema.used) > 1
    return probabilities, Reasons(toward, against, columns, values, log_odds, texts, several)


def weighted_views(model: Model) -> list[View]:
    return [
        view for view, weight in zip(model.pool.views, model.pool.weights, strict=True) if weight
    ]


def explaining_view(model: Model, view: View) -> View | None:
    """The view whose parts stand for this one's evidence, or None if others do that already.

    Votes of neighbours do not split among columns. If no Naive Bayes view with weight reads the
    same columns, one without weight stands in.
    """
    if view.family == "bayes":
        return view
    other = bayes_view_beside(model, view)
    return None if other in weighted_views(model) else other


def bayes_view_beside(model: Model, view: View) -> View | None:
    """The Naive Bayes view with the most weight that reads any of this view's columns."""
    everything = set(model.schema.kinds)
    others = [other for other in model.pool.views if other.family == "bayes"] or _surrogates(model)
    wanted = view.columns or everything
    return next((other for other in others if wanted & (other.columns or everything)), None)


def _surrogates(model: Model) -> list[View]:
    """For a model of KNN alone: Naive Bayes views, trained once on a sample of its rows."""
    if model not in _SURROGATES and (held := model.examples) is not None:
        size = max(_SURROGATE_ROWS, 20 * len(model.classes))
        rows, factors = stratified_sample(hash_rows(model.schema, held.batch), held.labels, size)
        sample = replace(held.take(rows), weights=held.weights[rows] * factors)
        if len(np.unique(sample.labels)) < len(model.classes):
            sample = held
        with one_blas_thread():
            selection, _ = tune_views(Options("bayes"), model.schema, replace(sample, groups=None))
        _SURROGATES[model] = selection.pool.views
    return _SURROGATES.get(model, [])


def _weighted(
    cache: FeatureCache, contrast: Contrast, weights: list[tuple[View | None, Any]]
) -> Iterator[Attribution]:
    for view, weight in weights:
        for one in view.attributions(cache, contrast) if view else ():
            factors = np.ravel(weight)
            factors = factors.repeat(np.diff(one.items.starts)) if len(factors) > 1 else factors
            yield replace(one, log_odds=one.log_odds * factors)


def _summed(model: BaseModel, batch: Batch, found: list[Attribution]) -> list[Attribution]:
    """One attribution for each column's items, with nothing for cells that say nothing."""
    schema, totals = model.schema, dict[tuple[str | None, bool], Attribution]()
    for one in found:
        if (key := (one.column, one.is_dense)) in totals:
            one = replace(one, log_odds=one.log_odds + totals[key].log_odds)
        totals[key] = one
    if table := totals.get((None, True)):
        cells = table.log_odds.reshape(len(batch), -1)
        cells[:, [c.name in schema.optional for c in schema.numbers + schema.categories]] = 0
        if model.screen is None:  # then no view has been told which cells are unknown
            cells[np.hstack([np.isnan(batch.numbers), batch.categories < 0])] = 0
    return [one for one in totals.values() if one.column not in schema.optional]


def _pick(
    found: list[Attribution], log_odds: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Fill the three arrays of (rows, reasons). Only the chosen items are named."""
    owners, items = np.full(log_odds.shape, -1, np.int32), np.zeros(log_odds.shape, np.int32)
    counts = np.zeros(len(log_odds), np.int64)
    for number, one in enumerate(found):
        starts, listed = (
            one.items.starts.astype(np.int64),
            one.items.items.astype(np.int32, copy=False),
        )
        scratch = np.zeros(listed.max(initial=0) + 1)
        _keep_largest(
            starts, listed, one.log_odds, number, scratch, counts, log_odds, owners, items
        )
    minimum = np.maximum(_SMALL_EFFECT * _FEW_ITEMS / np.maximum(counts, _FEW_ITEMS), _FLOOR)
    weak = log_odds < minimum[:, None]
    owners[weak], log_odds[weak] = -1, 0
    for number, one in enumerate(found):
        chosen = owners == number
        columns[chosen], values[chosen] = one.name(chosen.nonzero()[0], items[chosen])


@vector_kernel
def _keep_largest(
    starts: np.ndarray,
    items: np.ndarray,
    odds: np.ndarray,
    owner: int,
    sums: np.ndarray,
    counts: np.ndarray,
    best_odds: np.ndarray,
    best_owners: np.ndarray,
    best_items: np.ndarray,
) -> None:
    """Add up each item's occurrences in a row, and insert it into the row's descending list.

    `counts` gains the number of each row's items that have any evidence.
    """
    last = best_odds.shape[1] - 1
    for row in range(len(best_odds)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        for entry in entries:
            sums[np.uint64(items[entry])] += odds[entry]
        for entry in entries:
            item = np.uint64(items[entry])
            # Rounding keeps the order of equal items, whatever the order of their sums.
            total, sums[item] = np.float32(sums[item]), 0
            counts[row] += total != 0
            if total > best_odds[row, last]:
                at = last
                while at and total > best_odds[row, at - 1]:
                    best_odds[row, at] = best_odds[row, at - 1]
                    best_owners[row, at] = best_owners[row, at - 1]
                    best_items[row, at] = best_items[row, at - 1]
                    at -= 1
                best_odds[row, at], best_owners[row, at], best_items[row, at] = total, owner, item
