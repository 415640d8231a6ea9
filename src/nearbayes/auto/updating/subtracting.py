"""Take rows out of a model that holds only counts.

The sketch says whether a row was counted, with which label and at what weight. Its counts are
subtracted from each view. `erasing.py` then removes the names that are left without counts.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.auto.drift.reference import without_scores
from nearbayes.auto.model import Model
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.hashes import hash_rows, with_labels
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.updating.erasing import erase_classes, erase_names
from nearbayes.auto.updating.refitting import check_classes_left
from nearbayes.auto.views.binned.view import BinnedView, cells_of
from nearbayes.auto.views.gaussian.densities import ClassMoments
from nearbayes.auto.views.gaussian.view import GaussianView
from nearbayes.auto.views.likelihood.view import LikelihoodView, count_rows
from nearbayes.auto.views.protocol import View
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.bayes import Bernoulli, Categorical, Gaussian
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined, hash_names
from nearbayes.features.matrices import presence

_ROUNDING = 1e-6  # of a sum of float32 values
# A text's weights depend a little on the vocabulary of the moment, if that lacks some of its terms.
# What is left of a count is then nothing if it is under this share of one text's weight.
_UNKNOWN_TERMS_ERROR = 0.05
_FILTER_BITS = 22


def counted_labels(
    sketch: HashSketch, schema: Schema, batch: Batch, classes: np.ndarray
) -> np.ndarray:
    """The rows that the sketch has with any label, and those labels, as two rows of indices."""
    hashes, shift = hash_rows(schema, batch), np.uint64(64 - _FILTER_BITS)
    occupied, found = np.zeros(1 << _FILTER_BITS, bool), []  # spares most of the binary searches
    occupied[sketch.hashes >> shift] = True
    for label, name in enumerate(hash_names(classes.tolist())):
        labelled = combined(hashes, np.full(len(hashes), name))
        rows = np.flatnonzero(occupied[labelled >> shift])
        rows = rows[sketch.find(labelled[rows]) >= 0]
        found.append([rows, np.full(len(rows), label)])
    return np.hstack(found)


def subtract_rows(model: Model, batch: Batch, labels: np.ndarray, *, erases: bool) -> Model:
    """The model without those of these rows that it has counted.

    Every copy of a row goes, unless repeats are expected: then as many go as are given. With
    `erases`, the words and values that only these rows had go too.
    """
    sketch, summary = model.sketch, model.summary
    hashes = with_labels(hash_rows(model.schema, batch), model.classes, labels)
    found = sketch.may_hold(hashes)
    hashes, first, given = np.unique(hashes[found], return_index=True, return_counts=True)
    if not len(hashes):
        return model
    batch, labels = batch.take(np.flatnonzero(found)[first]), labels[found][first]
    at, (held, weights) = sketch.find(hashes), sketch.totals()
    held, weights = np.where(at >= 0, held[at], 0), np.where(at >= 0, weights[at], np.nan)
    held = np.where(held > 0, held, given if summary.copies else 1).astype(np.int64)
    counts = np.minimum(given, held) if model.expects_repeats else held
    weights = np.where(np.isnan(weights), 1 / model.row_weight, weights / held) * counts

    n_classes = len(model.classes)
    rows = (summary.class_rows - np.bincount(labels, counts, n_classes)).clip(0).astype(int)
    check_classes_left(int(np.count_nonzero(rows)))
    cache = FeatureCache(batch if model.screen is None else model.screen.without_outliers(batch))
    views = {view: _minus(view, cache, labels, n_classes, weights) for view in model.pool.views}
    removed = np.bincount(labels, weights, n_classes)

    def without_totals(pool: Pool) -> Pool:
        return replace(
            pool,
            uniform_share=min(pool.uniform_share * summary.rows / int(rows.sum()), 0.95),
            class_weights=np.maximum(pool.class_weights - removed, _ROUNDING * pool.class_weights),
        )

    smaller = replace(
        without_scores(model).with_views(views, without_totals),
        summary=replace(summary, rows=int(rows.sum()), class_rows=rows.tolist()),
        training=sketch.minus(hashes, counts),
        update_digests=[],  # or giving these rows again would count as a repeat
    )
    if erases:
        smaller = erase_names(model, smaller, batch, counts)
    return smaller if rows.all() else erase_classes(smaller, rows > 0)


def _minus(
    view: View, cache: FeatureCache, labels: np.ndarray, n_classes: int, weights: np.ndarray
) -> View:
    if isinstance(view, BinnedView):
        tables = []
        for table in view.tables:
            cells, size = cells_of(view.source, table.feature, cache.get(view.source.transform))
            less = np.bincount(labels * size + cells, weights, n_classes * size).reshape(-1, size)
            tables.append(replace(table, counts=_difference(table.counts, less)))
        return replace(view, tables=tables)
    if isinstance(view, GaussianView):
        points, by_class = view.features(cache).astype(float), view.shrinkage.class_share > 0
        points = points if view.axes is None else points @ view.axes
        moments = ClassMoments.count(points, labels, weights, n_classes, by_class)
        return replace(view, moments=view.moments.plus(moments, -1))
    if not isinstance(view, LikelihoodView):
        raise InputError(
            "This model has a view that is not made of counts, so rows cannot be taken out of it. "
            'Use the model that it came from, or train one with model="bayes".'
        )
    known, features = view.likelihood, view.features(cache)
    part = count_rows(type(known), view.source, features, labels, n_classes, weights)
    changes: dict[str, Any] = {"class_count": _difference(known.class_count, part.class_count)}
    if isinstance(known, Gaussian):
        changes |= _gaussian_difference(known, part)
    elif isinstance(known, Categorical):
        changes["counts"] = _difference(known.counts, part.counts)
    else:
        slack = 0 * part.counts
        bags = view.source.bags if isinstance(view.source, TermSource) else []
        if any(cache.get(bag.transform).coverage.min() < 1 for bag in bags):
            texts = count_rows(Bernoulli, view.source, presence(features), labels, n_classes).counts
            texts.eliminate_zeros()
            slack = _UNKNOWN_TERMS_ERROR * part.counts.multiply(texts.power(-1.0))
        changes["counts"] = _sparse_difference(known.counts, part.counts, slack)
        if isinstance(known, Bernoulli):
            changes["missing"] = _sparse_difference(known.missing, part.missing, 0 * part.missing)
    return replace(view, likelihood=replace(known, **changes))


def _difference(counts: np.ndarray, less: np.ndarray) -> np.ndarray:
    return np.where(counts - less > _ROUNDING * less, counts - less, 0.0)


def _sparse_difference(counts: csr_array, less: csr_array, slack: csr_array) -> csr_array:
    left = counts - less
    left = csr_array(left.multiply(left > _ROUNDING * less + slack))
    left.eliminate_zeros()
    left.sum_duplicates()
    return left


def _gaussian_difference(whole: Gaussian, part: Gaussian) -> dict[str, np.ndarray]:
    """The inverse of adding two sets of means and deviations."""
    counts = _difference(whole.counts, part.counts)
    ratio = np.divide(part.counts, counts, out=np.zeros_like(counts), where=counts > 0)
    gap = whole.means - part.means
    variances = (1 + ratio) * (whole.deviations**2 - ratio * gap**2) - ratio * part.deviations**2
    means, deviations = whole.means + ratio * gap, np.sqrt(variances.clip(0))
    return {
        "counts": counts,
        "means": means * (counts > 0),
        "deviations": deviations * (counts > 0),
    }
