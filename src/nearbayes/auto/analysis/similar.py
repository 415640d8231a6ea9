"""Find the training rows that are nearest to new ones, whether or not they vote."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.options import check_count
from nearbayes.auto.results.similar import Similar
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.views.neighbours.view import NeighboursView
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.neighbors.duplicates import Duplicates


class ExampleSearch:
    """The search of the highest-weight KNN view, over the user's rows.

    The index knows only the first of equal rows, and the held batch has merged some of them.
    """

    def __init__(self, view: NeighboursView, held: Examples) -> None:
        self.view, self.held, self.names = view, held, held.names
        # For each example, the row of the batch that the index knows it by.
        self.indexed = view.index.label_counts.duplicates.originals_of(held.batch_rows)
        rows, first = np.unique(self.indexed, return_index=True)
        self._first = np.zeros(len(held.batch), np.int32)
        self._first[rows] = first
        self._copies = Duplicates(len(held), self._first[self.indexed])
        self._own_values = None if held.merged_rows is None else held.every_row()

    def nearest(self, cache: FeatureCache, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and indices of the nearest examples, in the shape (rows, count)."""
        found = self.view.nearest(cache, count, ties=False)
        return self._copies.nearest(replace(found, rows=self._first[found.rows]), count)

    def locate(self, example: int) -> tuple[Batch, int]:
        """The batch that has an example's own values, and its index there."""
        if self._own_values is not None:
            return self._own_values, example
        return self.held.batch, int(self.held.batch_rows[example])


_SEARCHES: WeakKeyDictionary[Model, ExampleSearch] = WeakKeyDictionary()


def search_of(model: Model) -> ExampleSearch | None:
    """None for a model that holds no rows."""
    view, held = model.pool.first_view("knn"), model.training
    if model not in _SEARCHES and isinstance(view, NeighboursView) and isinstance(held, Examples):
        _SEARCHES[model] = ExampleSearch(view, held)
    return _SEARCHES.get(model)


def find_similar(model: Model, batch: Batch, count: int) -> Similar:
    check_count(count, 1)
    if (search := search_of(model)) is None:
        raise InputError(
            "A Naive Bayes model keeps counts and no rows, so it cannot find similar ones. "
            "Train with --model auto or knn (model=)."
        )
    held, size = search.held, min(int(count), len(search.held))
    blocks = [(np.zeros((0, size)), np.zeros((0, size), int))]
    blocks += [search.nearest(model.features(block), size) for block in model.blocks(batch)]
    distances, rows = map(np.concatenate, zip(*blocks, strict=True))
    labels = model.classes[held.labels[rows]]
    return Similar(search.names[rows], held.row_numbers[rows], labels, distances)
