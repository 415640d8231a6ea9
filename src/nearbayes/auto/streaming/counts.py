"""Count the parts of some data apart, merge their counts, and add them to a model once.

Every part is read with the settings of the same model, so no part waits for another, and neither
their order nor their sizes matter. A part numbers its own terms and its own new categories, and
merging renumbers them. An update is a stream of one part.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.rows.hashes import hash_rows, with_labels
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.auto.rows.sketch import SIZE, HashSketch
from nearbayes.auto.rows.units import repeat_discounts
from nearbayes.auto.streaming.parts import merge_in_turn
from nearbayes.auto.views.sources.bags import TermBag
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.term_frequencies import TermFrequencies
from nearbayes.auto.views.sources.text_column import JoinedColumn, TextColumn
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.fitting import with_values
from nearbayes.features.labels import grow_classes
from nearbayes.runtime.forks import cached_property

_BLOCK_VALUES = 8_000_000  # letters and numbers whose features are held at once


@dataclass(frozen=True)
class Counts:
    """What some rows add to a model. The lists are in the order of those of `PartCounter`."""

    views: list[Any]  # as `View.count` gives them
    terms: list[TermFrequencies]  # of each bag
    words: list[TermFrequencies]  # of each text column: those that it has no stem for
    top_words: list[list[str]]  # of each text column, by class
    levels: list[Levels]  # with the rows' categories and ranges
    schema: Schema
    screen: CellScreen | None
    class_rows: np.ndarray
    class_weights: np.ndarray
    hashes: np.ndarray  # the lowest
    n_new_categories: int

    @property
    def size(self) -> int:
        return sum(len(one.vocabulary) for one in self.terms + self.words) + self.n_new_categories


@dataclass(frozen=True, eq=False)
class PartCounter:
    """Counts rows for a model that is made of counts, and that has all their classes."""

    model: Model

    @cached_property
    def _views(self) -> list[Any]:
        return self.model.pool.views

    @cached_property
    def _bags(self) -> list[TermBag]:
        bags = (bag for view in self._views for bag in getattr(view.source, "bags", ()))
        return list(dict.fromkeys(bags))

    @cached_property
    def _columns(self) -> list[TextColumn]:
        """A joined column comes after its members."""
        columns = (one for bag in self._bags for one in (*bag.column.parts, bag.column))
        return list(dict.fromkeys(columns))

    @cached_property
    def _levels(self) -> list[Levels]:
        sources = (getattr(view.source, "levels", view.source) for view in self._views)
        return [source for source in dict.fromkeys(sources) if isinstance(source, Levels)]

    def count(self, update: UpdateBatch) -> Counts:
        """The counts of at least one row."""
        n_blocks = min(int(update.batch.size // _BLOCK_VALUES) + 1, len(update.batch))
        block_of = np.arange(len(update.batch)) * n_blocks // len(update.batch)
        blocks = (update.repeated(block_of == block) for block in range(n_blocks))
        return merge_in_turn(PartCounter.merge, self, map(self._count_block, blocks))

    def _count_block(self, update: UpdateBatch) -> Counts:
        if (screen := self.model.screen) is not None:
            screen = screen.extended(update.batch, update.labels)
            update = replace(update, batch=screen.without_outliers(update.batch))
        return Counts(
            views=[view.count(update) for view in self._views],
            terms=[update.get(bag.count_apart)[1] for bag in self._bags],
            words=[column.new_words(update) for column in self._columns],
            top_words=[column.top_words_with(update) for column in self._columns],
            levels=[update.get(levels.extended) for levels in self._levels],
            schema=update.schema,
            screen=screen,
            class_rows=np.bincount(update.labels, update.counts, update.n_classes).astype(int),
            class_weights=np.bincount(update.labels, update.weights, update.n_classes),
            hashes=_lowest(update.hashes),
            n_new_categories=self._n_new_categories(update.schema),
        )

    def merge(self, parts: list[Counts]) -> Counts:
        schema = _merged_schema(self.model.schema, [part.schema for part in parts])
        numbering: dict[Any, Any] = {}
        terms, words, levels = [], [], []
        for at, bag in enumerate(self._bags):
            merged, indices = TermFrequencies.merged([p.terms[at] for p in parts], bag.max_terms)
            numbering[bag] = indices, len(merged.vocabulary)
            terms.append(merged)
        for at, column in enumerate(self._columns):
            words.append(TermFrequencies.merged([p.words[at] for p in parts], column.room)[0])
        for at, source in enumerate(self._levels):
            grown, maps = source.merged([part.levels[at] for part in parts], schema)
            numbering[source] = maps, grown
            levels.append(grown)
        by_view = zip(self._views, *(part.views for part in parts), strict=True)
        by_column = zip(*(part.top_words for part in parts), strict=True)
        return Counts(
            views=[view.merge_counts(counts, numbering) for view, *counts in by_view],
            terms=terms,
            words=words,
            top_words=[
                [max(one, key=len) for one in zip(*some, strict=True)] for some in by_column
            ],
            levels=levels,
            schema=schema,
            screen=_merged_screen([part.screen for part in parts if part.screen]),
            class_rows=np.sum([part.class_rows for part in parts], axis=0),
            class_weights=np.sum([part.class_weights for part in parts], axis=0),
            hashes=_lowest(np.concatenate([part.hashes for part in parts])),
            n_new_categories=self._n_new_categories(schema),
        )

    def added(self, counts: Counts) -> Model:
        """The model with these counts, under the same settings and weights."""
        model, counted = self.model, self.model.counted
        class_rows = model.summary.class_rows + counts.class_rows
        summary = replace(model.summary, rows=int(class_rows.sum()), class_rows=class_rows.tolist())

        def with_totals(pool: Pool) -> Pool:
            uniform_share = pool.uniform_share * model.summary.rows / summary.rows
            class_weights = pool.class_weights + counts.class_weights
            return replace(pool, uniform_share=uniform_share, class_weights=class_weights)

        return replace(
            _with_views(model, self._views_with(counts), with_totals),
            schema=counts.schema,
            screen=counts.screen,
            training=replace(counted, sketch=counted.sketch.plus(counts.hashes)),
            summary=summary,
        )

    def _views_with(self, counts: Counts) -> dict[Any, Any]:
        columns: dict[TextColumn, TextColumn] = {}
        for column, words, top in zip(self._columns, counts.words, counts.top_words, strict=True):
            larger = replace(column.with_words(words), top_words=top)
            if isinstance(larger, JoinedColumn):
                larger = replace(larger, members=[columns[member] for member in column.parts])
            columns[column] = larger
        # A source that is made of others extends itself from what this cache says of them.
        grown: Any = FeatureCache(Batch({}, np.empty((0, 0)), np.empty((0, 0), np.int32), {}))
        numbering: dict[Any, Any] = {}
        for bag, terms in zip(self._bags, counts.terms, strict=True):
            with_terms, indices = bag.with_terms(terms)
            grown.put(bag.extended, replace(with_terms, column=columns[bag.column]))
            numbering[bag] = indices, len(with_terms.vocabulary)
        for source, levels in zip(self._levels, counts.levels, strict=True):
            grown.put(source.extended, levels)
            numbering[source] = [list(map(np.arange, levels.sizes))], levels
        return {
            view: view.with_counts(
                view.merge_counts([more], numbering), grown.get(view.source.extended)
            )
            for view, more in zip(self._views, counts.views, strict=True)
        }

    def _n_new_categories(self, schema: Schema) -> int:
        pairs = zip(schema.categories, self.model.schema.categories, strict=True)
        return sum(len(new.values) - len(old.values) for new, old in pairs)


def read_update(model: Model, X: Any, y: Any) -> UpdateBatch:
    """Rows that the batch repeats very often are discounted, as they are in training."""
    schema, category_codes = model.schema.extended(X)
    read = read_labelled(schema, model.classes, X, y)
    classes, old_classes, indices = grow_classes(model.classes, read.classes)
    hashes, counts = hash_rows(schema, read.batch), np.ones(len(read.batch), np.int64)
    weights = counts / model.counted.row_weight
    if model.pool.uses_familiarity and not model.expects_repeats and len(hashes):
        usual = model.summary.rows / max(model.summary.rows - model.summary.copies, 1)
        weights *= repeat_discounts(np.unique(hashes, return_inverse=True)[1], usual)
    return UpdateBatch(
        read.batch,
        labels=indices[read.labels],
        weights=weights,
        counts=counts,
        hashes=with_labels(hashes, read.classes, read.labels),
        rows=read.rows,
        schema=schema,
        classes=classes,
        old_classes=old_classes,
        category_codes=category_codes,
    )


def add_counts(model: Model, update: UpdateBatch) -> Model:
    """A new model with the rows counted, under the same settings and weights."""
    if not len(update.batch):
        return model
    counter = PartCounter(_with_classes(model, update))
    return counter.added(counter.count(update))


def _with_classes(model: Model, update: UpdateBatch) -> Model:
    """The model with the update's new classes, which have no counts yet."""
    views = {view: view.with_classes(update) for view in model.pool.views}
    if update.n_classes == len(model.classes):
        return model
    summary, grown = model.summary, update.by_new_class

    def with_classes(pool: Pool) -> Pool:
        # A curve knows only the old classes. The weights still calibrate.
        bias, class_weights = grown(pool.bias), grown(pool.class_weights)
        return replace(pool, bias=bias, class_weights=class_weights, calibration=None)

    summary = replace(
        summary,
        classes=update.classes.tolist(),
        class_rows=grown(summary.class_rows, 0).tolist(),
        class_recall=grown(summary.class_recall, None).tolist(),
        calibration="temperature" if model.pool.calibration else summary.calibration,
    )
    return replace(_with_views(model, views, with_classes), classes=update.classes, summary=summary)


def _with_views(model: Model, views: dict[Any, Any], change: Callable[[Pool], Pool]) -> Model:
    """The model with each view replaced, and with this `change` to its two pools."""
    pool, best = (
        change(replace(one, views=[views[view] for view in one.views]))
        for one in (model.pool, model.best_by_family["bayes"])
    )
    return replace(model, pool=pool, best_by_family={"bayes": best})


def _lowest(hashes: np.ndarray) -> np.ndarray:
    """One more than a sketch keeps, since the first that it drops tells it its coverage."""
    return HashSketch.of(hashes, SIZE + 1).hashes


def _merged_schema(old: Schema, parts: Sequence[Schema]) -> Schema:
    grown = {}
    for column, *others in zip(old.categories, *(part.categories for part in parts), strict=True):
        larger = (other.values for other in others if len(other.values) > len(column.values))
        if new := set().union(*larger).difference(column.values):
            grown[column.name] = with_values(column, dict.fromkeys(sorted(new), 1))[0]
    return replace(old, columns=tuple(grown.get(c.name, c) for c in old.columns))


def _merged_screen(screens: Sequence[CellScreen]) -> CellScreen | None:
    if not screens:
        return None
    seen = np.vstack([screen.limits for screen in screens])
    return replace(
        screens[0],
        limits=np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)]),
        max_deviation=max(screen.max_deviation for screen in screens),
    )
