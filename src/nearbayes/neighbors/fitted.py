"""What fitting finds. An estimator swaps it whole, and queries never change it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearbayes.features.scaling import Scaling
from nearbayes.files.stored import Stored, require
from nearbayes.neighbors.ballots import Ballots
from nearbayes.neighbors.copies import Copies
from nearbayes.neighbors.curves import Curves
from nearbayes.neighbors.electorate import FEW_QUERIES, Electorate, search_blocks
from nearbayes.neighbors.poll import Poll
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.voting import Voting
from nearbayes.search import Neighbours, Searcher
from nearbayes.simd.threads import map_blocks

_BLOCK = 1 << 16  # neighbours and classes at a time, so that a vote works in the cache

Reading = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class IndexedRows(Stored):
    """Without scaling, all the parts share the caller's rows."""

    training: TrainingRows
    scaling: Scaling | None
    copies: Copies
    searcher: Searcher

    def _loaded(self) -> None:
        count, width = self.training.rows.shape
        require(self.searcher.rows.shape == (count, width), "indexed rows")
        require(self.copies.count == count, "copies")
        require(self.scaling is None or len(self.scaling.factor) == width, "scaling")


@dataclass(frozen=True, eq=False)
class OutputLabels(Stored):
    """One column of y."""

    ballots: Ballots
    class_weights: np.ndarray | None

    def probabilities(self, poll: Poll, voting: Voting) -> np.ndarray:
        return voting.probabilities(poll.weighted(self.class_weights))

    def _loaded(self) -> None:
        weights = self.class_weights
        require(weights is None or weights.shape == (self.ballots.classes,), "class weights")


@dataclass(frozen=True, eq=False)
class LabelledRows(IndexedRows):
    outputs: list[OutputLabels]
    tuned: Voting | None = None
    curves: Curves | None = None

    def vote(self, queries: Any, voting: Voting, read: Reading) -> list[np.ndarray]:
        """For each output, what `read` keeps of the probabilities. It sees a block at a time."""
        if queries.shape[0] <= FEW_QUERIES:
            found = self.searcher.search(queries, voting.k)
            return [read(o.probabilities(o.ballots.poll(found), voting)) for o in self.outputs]
        parts: list[list[np.ndarray]] = [[] for _ in self.outputs]
        for _, found in search_blocks(self.searcher, queries, voting.k):
            count = len(found.rest)
            for part, output in zip(parts, self.outputs, strict=True):
                size = len(found.rows) // count + output.ballots.classes
                block = partial(_vote_block, found, output, voting, read)
                part += map_blocks(block, count, 10 * size, _BLOCK // size + 1)
        return [np.concatenate(part) for part in parts]

    def left_out(self, voting: Voting, rows: Any = None, without: Any = "row") -> list[np.ndarray]:
        """For each output, the probabilities of training rows, as in `Electorate.left_out`."""
        polls = (
            Electorate(self.searcher, output.ballots).left_out(voting.k, rows, without)
            for output in self.outputs
        )
        return [o.probabilities(poll, voting) for o, poll in zip(self.outputs, polls, strict=True)]

    def _loaded(self) -> None:
        super()._loaded()
        sizes = [output.ballots.classes for output in self.outputs]
        require(sizes == list(map(len, self.training.classes)) and len(sizes) > 0, "classes")
        require(all(output.ballots.copies is self.copies for output in self.outputs), "ballots")


def _vote_block(
    found: Neighbours, output: OutputLabels, voting: Voting, read: Reading, start: int, stop: int
) -> np.ndarray:
    starts, rest = found.starts[start : stop + 1], found.rest[start:stop]
    listed = slice(starts[0], starts[-1])
    some = Neighbours(starts - starts[0], found.rows[listed], found.distances[listed], rest)
    return read(output.probabilities(output.ballots.poll(some), voting))
