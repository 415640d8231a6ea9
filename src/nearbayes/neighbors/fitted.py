"""What fitting finds. An estimator swaps it whole, and queries never change it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearbayes.features.scaling import Scaling
from nearbayes.neighbors.curves import TuningGrid
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.labelled_index import LabelledIndex, search_blocks
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.voting import VotingRule
from nearbayes.runtime.threads import map_blocks
from nearbayes.search import Neighbours, Searcher
from nearbayes.storage.stored import Stored, require

_BLOCK = 1 << 16  # neighbours and classes at a time, so that a vote works in the cache

Reducer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class IndexedRows(Stored, tag="indexed_rows"):
    """The training rows and their index. Without scaling, both use the caller's array."""

    training: TrainingRows
    scaling: Scaling | None
    duplicates: Duplicates
    searcher: Searcher

    def _loaded(self) -> None:
        count, width = self.training.rows.shape
        require(self.searcher.rows.shape == (count, width), "indexed rows")
        require(self.duplicates.count == count, "copies")
        require(self.scaling is None or len(self.scaling.factor) == width, "scaling")


@dataclass(frozen=True, eq=False)
class OutputLabels(Stored, tag="output_labels"):
    """The labels of one column of y."""

    label_counts: LabelCounts
    class_weights: np.ndarray | None

    def vote(self, neighbours: NeighbourLabels, voting: VotingRule) -> np.ndarray:
        return voting.probabilities(neighbours.weighted(self.class_weights))

    def _loaded(self) -> None:
        weights = self.class_weights
        require(weights is None or weights.shape == (self.label_counts.classes,), "class weights")


@dataclass(frozen=True, eq=False)
class LabelledRows(IndexedRows, tag="labelled_rows"):
    """A classifier's fitted state. `tuned` and `curves` are set if a parameter was "auto"."""

    outputs: list[OutputLabels]
    tuned: VotingRule | None = None
    curves: TuningGrid | None = None

    def vote(self, queries: Any, voting: VotingRule, reduce: Reducer) -> list[np.ndarray]:
        """For each output, what `reduce` keeps of the probabilities. It sees a block at a time."""

        def block(found: Neighbours, start: int, stop: int) -> list[np.ndarray]:
            found = found.block(start, stop)
            return [reduce(o.vote(o.label_counts.labelled(found), voting)) for o in self.outputs]

        parts, classes = [], sum(map(len, self.training.classes))
        for _, found in search_blocks(self.searcher, queries, voting.k):
            count = len(found.rest)
            size = len(found.rows) // count + classes
            parts += map_blocks(partial(block, found), count, 10 * size, _BLOCK // size + 1)
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def left_out(
        self, voting: VotingRule, rows: Any = None, without: Any = "row"
    ) -> list[np.ndarray]:
        """For each output, the probabilities of training rows, as in `LabelledIndex.left_out`."""
        shares = []
        for output in self.outputs:
            index = LabelledIndex(self.searcher, output.label_counts)
            shares.append(output.vote(index.left_out(voting.k, rows, without), voting))
        return shares

    def _loaded(self) -> None:
        super()._loaded()
        sizes = [output.label_counts.classes for output in self.outputs]
        require(sizes == list(map(len, self.training.classes)) and len(sizes) > 0, "classes")
        require(all(o.label_counts.duplicates is self.duplicates for o in self.outputs), "labels")
