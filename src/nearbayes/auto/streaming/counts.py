"""Count the parts of some data apart, merge their counts, and add them to a model once.

Every part is read with the settings of the same model, so no part waits for another, and neither
their order nor their sizes matter. A part numbers its own terms and its own new categories, and
merging renumbers them. The model must know all the classes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.auto.rows.sketch import SIZE, HashSketch
from nearbayes.auto.streaming.parts import merge_in_turn
from nearbayes.auto.views.sources.bags import TermBag
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.term_frequencies import TermFrequencies
from nearbayes.auto.views.sources.text_column import JoinedColumn, TextColumn
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.fitting import with_values
from nearbayes.runtime.forks import cached_property

_BLOCK_VALUES = 8_000_000  # letters and numbers whose features are held at once


@dataclass(frozen=True)
class Counts:
    """What some rows add to a model. The lists are in the order of those of `PartCounter`."""

    views: list[Any]  # as `View.count` gives them
    terms: list[TermFrequencies]  # of each bag
    words: list[TermFrequencies]  # of each text column: those that it has no stem for
    levels: list[Levels]  # with the rows' categories and ranges
    schema: Schema
    screen: CellScreen | None
    class_rows: np.ndarray
    class_weights: np.ndarray
    hashes: tuple[np.ndarray, ...]  # the lowest, with their rows and weights
    n_new_categories: int

    @property
    def size(self) -> int:
        return sum(len(one.vocabulary) for one in self.terms + self.words) + self.n_new_categories


@dataclass(frozen=True, eq=False)
class PartCounter:
    """Counts rows for a model that is made of counts."""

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
        terms = [bag.count_apart(update) for bag in self._bags]
        return Counts(
            [view.count(update) for view in self._views],
            terms,
            [column.new_words(update) for column in self._columns],
            [update.get(levels.extended) for levels in self._levels],
            update.schema,
            screen,
            np.bincount(update.labels, update.counts, update.n_classes).astype(int),
            np.bincount(update.labels, update.weights, update.n_classes),
            _lowest(update.hashes, update.counts, update.weights),
            self._n_new_categories(update.schema),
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
        return Counts(
            [view.merge_counts(counts, numbering) for view, *counts in by_view],
            terms,
            words,
            levels,
            schema,
            _merged_screen([part.screen for part in parts if part.screen]),
            np.sum([part.class_rows for part in parts], axis=0),
            np.sum([part.class_weights for part in parts], axis=0),
            _lowest(*map(np.concatenate, zip(*(part.hashes for part in parts), strict=True))),
            self._n_new_categories(schema),
        )

    def added(self, counts: Counts) -> Model:
        """The model with these counts, under the same settings and weights."""
        model, views = self.model, self._views_with(counts)
        return replace(
            with_counted(model, views, counts.class_rows, counts.class_weights),
            schema=counts.schema,
            training=model.sketch.plus(counts.hashes[0], SIZE, *counts.hashes[1:]),
            screen=counts.screen,
        )

    def _views_with(self, counts: Counts) -> dict[Any, Any]:
        # A source that is made of others extends itself from what this cache says of them.
        grown: Any = FeatureCache(Batch({}, np.empty((0, 0)), np.empty((0, 0), np.int32), {}))
        numbering: dict[Any, Any] = {}
        for column, words in zip(self._columns, counts.words, strict=True):
            extended = column.with_words(words)
            if isinstance(extended, JoinedColumn):
                extended = replace(extended, members=[grown.get(m.extended) for m in column.parts])
            grown.put(column.extended, extended)
        for bag, terms in zip(self._bags, counts.terms, strict=True):
            larger, indices = bag.with_terms(terms)
            grown.put(bag.extended, replace(larger, column=grown.get(bag.column.extended)))
            numbering[bag] = indices, len(larger.vocabulary)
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


def with_counted(
    model: Model,
    views: dict[Any, Any],
    class_rows: np.ndarray,
    class_weights: np.ndarray,
    by_new_class: Callable[..., np.ndarray] = lambda values, fill=0: np.asarray(values),
) -> Model:
    """The model with these views in place of its own, and the totals of the rows that they added.

    `by_new_class` is that of the update, if the rows may have brought new classes.
    """
    rows = by_new_class(model.summary.class_rows, 0) + class_rows
    summary = replace(model.summary, rows=int(rows.sum()), class_rows=rows.tolist())

    def with_totals(pool: Pool) -> Pool:
        return replace(
            pool,
            uniform_share=pool.uniform_share * model.summary.rows / summary.rows,
            bias=by_new_class(pool.bias),
            class_weights=by_new_class(pool.class_weights) + class_weights,
        )

    return replace(model.with_views(views, with_totals), summary=summary)


def _lowest(hashes: np.ndarray, *totals: np.ndarray) -> tuple[np.ndarray, ...]:
    """One more than a sketch keeps, since the first that it drops tells it its coverage."""
    sketch = HashSketch(hashes[:0]).plus(hashes, SIZE + 1, *totals)
    return sketch.hashes, *sketch.totals()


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
