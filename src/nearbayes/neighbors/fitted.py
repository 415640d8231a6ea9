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
from nearbayes.neighbors.labelled_index import FEW_QUERIES, LabelledIndex, search_blocks
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.voting import VotingRule
from nearbayes.runtime.threads import map_blocks
from nearbayes.search import Neighbours, Searcher
from nearbayes.storage.stored import Stored, require

_BLOCK = 1 << 16  # neighbours and classes at a time, so that a vote works in the cache

Reading = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class IndexedRows(Stored, tag="indexed_rows"):
    """Without scaling, all the parts share the caller's rows."""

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
    """One column of y."""

    label_counts: LabelCounts
    class_weights: np.ndarray | None

    def probabilities(self, poll: NeighbourLabels, voting: VotingRule) -> np.ndarray:
        return voting.probabilities(poll.weighted(self.class_weights))

    def _loaded(self) -> None:
        weights = self.class_weights
        require(weights is None or weights.shape == (self.label_counts.classes,), "class weights")


@dataclass(frozen=True, eq=False)
class LabelledRows(IndexedRows, tag="labelled_rows"):
    outputs: list[OutputLabels]
    tuned: VotingRule | None = None
    curves: TuningGrid | None = None

    def vote(self, queries: Any, voting: VotingRule, read: Reading) -> list[np.ndarray]:
        """For each output, what `read` keeps of the probabilities. It sees a block at a time."""
        if queries.shape[0] <= FEW_QUERIES:
            found = self.searcher.search(queries, voting.k)
            return [read(o.probabilities(o.label_counts.poll(found), voting)) for o in self.outputs]
        parts: list[list[np.ndarray]] = [[] for _ in self.outputs]
        for _, found in search_blocks(self.searcher, queries, voting.k):
            count = len(found.rest)
            for part, output in zip(parts, self.outputs, strict=True):
                size = len(found.rows) // count + output.label_counts.classes
                block = partial(_vote_block, found, output, voting, read)
                part += map_blocks(block, count, 10 * size, _BLOCK // size + 1)
        return [np.concatenate(part) for part in parts]

    def left_out(
        self, voting: VotingRule, rows: Any = None, without: Any = "row"
    ) -> list[np.ndarray]:
        """For each output, the probabilities of training rows, as in `LabelledIndex.left_out`."""
        polls = (
            LabelledIndex(self.searcher, output.label_counts).left_out(voting.k, rows, without)
            for output in self.outputs
        )
        return [o.probabilities(poll, voting) for o, poll in zip(self.outputs, polls, strict=True)]

    def _loaded(self) -> None:
        super()._loaded()
        sizes = [output.label_counts.classes for output in self.outputs]
        require(sizes == list(map(len, self.training.classes)) and len(sizes) > 0, "classes")
        require(
            all(output.label_counts.duplicates is self.duplicates for output in self.outputs),
            "label_counts",
        )


def _vote_block(
    found: Neighbours,
    output: OutputLabels,
    voting: VotingRule,
    read: Reading,
    start: int,
    stop: int,
) -> np.ndarray:
    starts, rest = found.starts[start : stop + 1], found.rest[start:stop]
    listed = slice(starts[0], starts[-1])
    some = Neighbours(starts - starts[0], found.rows[listed], found.distances[listed], rest)
    return read(output.probabilities(output.label_counts.poll(some), voting))
